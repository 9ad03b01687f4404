use std::path::PathBuf;

use clap::Args;
use ripplestream_engine::Engine;
use ripplestream_errors::Result;
use ripplestream_streams::text::count;

use super::flags::Flags;
use super::terminal::{Reply, Terminal};
use crate::ReportOptions;

#[derive(Args)]
pub(super) struct Report {
    /// The store's folder
    store: PathBuf,
    /// The page to write
    #[arg(short, long, value_name = "OUT.html")]
    output: PathBuf,
    #[command(flatten)]
    flags: Flags<ReportOptions>,
}

impl Report {
    pub fn run(self, engine: &Engine, terminal: &Terminal) -> Result<Reply> {
        let options = self.flags.options()?;
        let reported = engine.report(
            &terminal.open(&self.store)?,
            &self.output,
            &options,
            terminal.catching_signals()?,
        )?;
        let streams = count(reported.streams as u64, "stream");
        Ok(Reply::new(format!("wrote a report on {streams} to {}", reported.path.display()), &reported))
    }
}
