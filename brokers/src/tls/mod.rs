//! Whom to trust, and who we are.

#[cfg(feature = "tls")]
mod client;

use std::path::PathBuf;

use crate::Result;

/// PEM files. They are read at each connection, so a renewed certificate needs no restart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tls {
    /// The authorities that may vouch for the broker. By default, those that the system trusts.
    pub ca: Option<PathBuf>,
    /// Our own certificate and its key, for a broker that asks for one.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    /// Fails if a file cannot be used. A build without any protocol reads none.
    pub fn check(&self) -> Result<()> {
        #[cfg(feature = "tls")]
        self.client()?;
        Ok(())
    }
}
