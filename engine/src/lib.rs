//! What is done with streams of any kind: ingest, export, figures, tuning, reports, replication and upkeep.
//!
//! An [`Engine`] does these for the kinds that it has. Each function of the same name is that method of an engine
//! with the built-in kinds alone.

mod builtin;
mod compaction;
mod exact;
mod export;
mod ingest;
mod origins;
mod patterns;
mod planned;
mod removal;
mod report;
mod retention;
mod search;
mod stats;
mod transfer;
pub mod tune;
pub mod writer;

use std::sync::Arc;

use ripplestream_errors::Result;
use ripplestream_streams::{Kind, Kinds};

pub use self::builtin::{
    compact, export, ingest, ingest_planned, plan_ingest, pull, push, remove, report, similar, stats, unusual,
};
pub use self::exact::Stretch;
pub use self::export::ExportOptions;
pub use self::ingest::IngestOptions;
#[doc(hidden)]
pub use self::patterns::matching;
pub use self::planned::Planned;
pub use self::removal::Reach;
pub use self::report::{ReportOptions, Reported};
pub use self::retention::Retention;
pub use self::search::SearchOptions;
#[cfg(feature = "video")]
pub use self::search::find;
pub use self::transfer::{Pulling, Pushing, TransferOptions};

/// The kinds of stream that a program knows, and what it can do with them. The default has the built-in ones.
#[derive(Clone, Debug)]
pub struct Engine {
    kinds: Kinds,
}

impl Engine {
    /// Adds a kind, unless its name is taken.
    pub fn with(mut self, kind: impl Kind + 'static) -> Result<Self> {
        self.kinds.register(Arc::new(kind))?;
        Ok(self)
    }

    /// Its kinds.
    pub fn kinds(&self) -> &Kinds {
        &self.kinds
    }
}

impl Default for Engine {
    fn default() -> Self {
        let engine = Self { kinds: Kinds::default() }.with(ripplestream_series::Series);
        #[cfg(feature = "video")]
        let engine = engine.and_then(|engine| engine.with(ripplestream_footage::Video));
        let engine = engine.and_then(|engine| engine.with(ripplestream_streams::snapshot::Snapshots));
        engine.expect("the built-in kinds have different names")
    }
}
