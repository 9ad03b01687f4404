use std::io::ErrorKind;
use std::path::PathBuf;

use clap::Args;
use ripplestream_engine::Engine;
use ripplestream_errors::{Error, Result};
use ripplestream_streams::text::count;

use super::flags::Flags;
use super::terminal::{Reply, Terminal};
use crate::ExportOptions;

#[derive(Args)]
pub(super) struct Export {
    /// The store's folder
    store: PathBuf,
    /// The stream, as NAME or WRITER/NAME, or a glob of series that go into one table
    #[arg(long, value_name = "NAME")]
    stream: String,
    /// A .csv, .tsv, .jsonl or .parquet file for a series, or - for standard output; an .mp4 or .mkv file, or a folder, for video; .jsonl for items
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    flags: Flags<ExportOptions>,
}

impl Export {
    pub fn run(self, engine: &Engine, wants_json: bool, terminal: &Terminal) -> Result<Reply> {
        let options = self.flags.options()?;
        let is_piped = self.output.as_os_str() == "-";
        if is_piped && wants_json {
            return Err(Error::Usage(
                "the rows go to standard output, so --json cannot; try --format=jsonl".into(),
            ));
        }
        let store = terminal.open(&self.store)?;
        let exported = match engine.export(&store, &self.stream, &self.output, &options, terminal) {
            // A reader that has seen enough, such as `head`, is no failure.
            Err(Error::Io { source, .. }) if source.kind() == ErrorKind::BrokenPipe => None,
            outcome => Some(outcome?),
        };
        let Some(exported) = exported.filter(|_| !is_piped) else {
            return Ok(Reply::new(String::new(), &()));
        };
        Ok(Reply::new(
            format!("wrote {} to {}", count(exported.items, exported.noun), exported.path.display()),
            &exported,
        ))
    }
}
