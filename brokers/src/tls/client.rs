//! From PEM files to the settings of a client.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::{Error, Result, Tls};

impl Tls {
    /// Reads the files, for a client of another crate.
    #[doc(hidden)]
    pub fn client(&self) -> Result<ClientConfig> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::of)?;
        let builder = match &self.ca {
            Some(path) => {
                let mut roots = RootCertStore::empty();
                for certificate in certificates(path)? {
                    roots.add(certificate).map_err(|error| about(path, error))?;
                }
                builder.with_root_certificates(roots)
            }
            None => builder.with_platform_verifier().map_err(Error::of)?,
        };
        let Some((certificate, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        // The parser's own message may quote the key.
        let secret = PrivateKeyDer::from_pem_slice(&read(key)?)
            .map_err(|_| about(key, "it has no unencrypted private key in PEM form"))?;
        builder.with_client_auth_cert(certificates(certificate)?, secret).map_err(|error| match error {
            rustls::Error::InvalidCertificate(_) => about(certificate, error),
            _ => about(key, error),
        })
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(&read(path)?).collect::<std::result::Result<Vec<_>, _>>();
    found.ok().filter(|all| !all.is_empty()).ok_or_else(|| about(path, "it has no certificate in PEM form"))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| about(path, error))
}

fn about(path: &Path, fault: impl std::fmt::Display) -> Error {
    Error::of(format!("{}: {fault}", path.display()))
}
