//! The options of a push and a pull.

use std::num::NonZero;
use std::path::Path;

use ripplestream_errors::{Error, Result};
use ripplestream_settings::{Given, Options};
use ripplestream_store::{PullOptions, PushOptions, Replica};

use crate::Stretch;

/// What a push or a pull moves, and how.
#[derive(Clone, Debug, Default, Options)]
#[non_exhaustive]
pub struct TransferOptions {
    /// Only this writer's commits, and not every writer's.
    #[option(key = "writer", value = "NAME")]
    pub writers: Vec<String>,
    /// Keep under this rate, such as 200kB/s or 2Mbit/s.
    #[option(alias = "bwlimit", value = "RATE", with = Given::rate)]
    pub limit: Option<NonZero<u64>>,
    /// How often to try a failed link again while nothing gets through. The default is 5.
    #[option(value = "TIMES")]
    pub retries: Option<u32>,
    /// Take the two for one history where too much has been pruned to check that.
    pub trust: bool,
    /// After the view, the exact layer too.
    #[option(heading = "Exact layer")]
    pub exact: bool,
    /// Which part of it.
    #[option(flatten)]
    pub stretch: Stretch,
}

impl TransferOptions {
    /// Opens a replica with this limit and these retries.
    pub fn replica(&self, location: &Path) -> Result<Replica> {
        if !self.exact && self.stretch != Stretch::default() {
            return Err(Error::Usage(
                "--stream, --from and --to choose from the exact layer, so they need --exact".into(),
            ));
        }
        let replica = Replica::open(location)?.with_limit(self.limit);
        Ok(self.retries.into_iter().fold(replica, Replica::with_retries))
    }

    /// The part of the exact layer that is wanted, if any is.
    pub fn exact(&self) -> Option<&Stretch> {
        self.exact.then_some(&self.stretch)
    }
}

/// The options of a push.
#[derive(Clone, Debug, Default, Options)]
#[non_exhaustive]
pub struct Pushing {
    /// Read all of both copies, and repair each from the other.
    pub verify: bool,
    /// Those that a pull has too.
    #[option(flatten)]
    pub transfer: TransferOptions,
}

impl Pushing {
    /// Those that are the store's.
    pub fn of_store(&self) -> PushOptions {
        let mut options = PushOptions::default();
        options.writers = self.transfer.writers.clone();
        options.trust = self.transfer.trust;
        options.verify = self.verify;
        options
    }
}

/// The options of a pull.
#[derive(Clone, Debug, Options)]
#[non_exhaustive]
pub struct Pulling {
    /// Read the whole store first to find damage.
    pub verify: bool,
    /// Fetch only what it takes to go on writing under the writer's name, for a gateway that replaces another.
    pub take_over: bool,
    /// Those that a push has too.
    #[option(flatten)]
    pub transfer: TransferOptions,
}

impl Default for Pulling {
    fn default() -> Self {
        Self { verify: true, take_over: false, transfer: TransferOptions::default() }
    }
}

impl Pulling {
    /// Those that are the store's.
    pub fn of_store(&self) -> PullOptions {
        let mut options = PullOptions::default();
        options.writers = self.transfer.writers.clone();
        options.trust = self.transfer.trust;
        options.verify = self.verify;
        options.take_over = self.take_over;
        options
    }
}
