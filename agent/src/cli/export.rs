use std::path::PathBuf;

use clap::Args;
use ripplestream_engine::Engine;
use ripplestream_errors::Result;
use ripplestream_streams::text::count;

use super::flags::Flags;
use super::terminal::{Reply, Terminal};
use crate::ExportOptions;

#[derive(Args)]
pub(super) struct Export {
    /// The store's folder
    store: PathBuf,
    /// The stream, as NAME or WRITER/NAME
    #[arg(long, value_name = "NAME")]
    stream: String,
    /// A .csv, .tsv, .jsonl or .parquet file for a series; an .mp4 or .mkv file, or a folder, for video; .jsonl for items
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    flags: Flags<ExportOptions>,
}

impl Export {
    pub fn run(self, engine: &Engine, terminal: &Terminal) -> Result<Reply> {
        let options = self.flags.options()?;
        let store = terminal.open(&self.store)?;
        let exported = engine.export(&store, &self.stream, &self.output, &options, terminal)?;
        Ok(Reply::new(
            format!("wrote {} to {}", count(exported.items, exported.noun), exported.path.display()),
            &exported,
        ))
    }
}
