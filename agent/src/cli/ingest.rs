use std::path::PathBuf;

use clap::Args;
use ripplestream_engine::Engine;
use ripplestream_errors::{Result, Spelling};
use ripplestream_streams::text::count;

use super::Writer;
use super::flags::Flags;
use super::terminal::{Reply, Terminal};
use crate::IngestOptions;

#[derive(Args)]
pub(super) struct Ingest {
    /// The store's folder, which is created if absent
    store: PathBuf,
    /// Tables, videos, a plugin's JSON Lines, folders of frames, or folder trees; - is a table on standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    flags: Flags<IngestOptions>,
    #[command(flatten)]
    writer: Writer,
}

impl Ingest {
    pub fn run(self, engine: &Engine, terminal: &Terminal) -> Result<Reply> {
        let options = self.flags.options()?;
        let mut stats =
            self.writer.write(&self.store, |store| engine.ingest(store, &self.inputs, &options, terminal))?;
        stats.advice = stats.advice.map(|advice| Spelling::Flag.of(&advice));
        let text = match (stats.total.items, stats.merged.corrected) {
            (0, 0) if stats.streams.is_empty() || stats.merged.skipped > 0 => "nothing new to store".into(),
            (0, corrected @ 1..) => format!("corrected {}", count(corrected, stats.nouns().item)),
            _ => format!("stored {stats}"),
        };
        Ok(Reply::new(text, &stats))
    }
}
