use std::path::PathBuf;

use clap::Args;

use super::terminal::{Reply, Terminal};
use crate::stats::count;
use crate::{ReportOptions, Result, report};

#[derive(Args)]
pub(super) struct Report {
    /// The store's folder
    store: PathBuf,
    /// The page to write
    #[arg(short, long, value_name = "OUT.html")]
    output: PathBuf,
    /// Only this stream, or those that match a glob [default: all]
    #[arg(long, value_name = "NAME")]
    stream: Vec<String>,
    /// Overwrite the output if it exists
    #[arg(long)]
    force: bool,
}

impl Report {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let options = ReportOptions { force: self.force, streams: self.stream };
        let reported =
            report(&terminal.open(&self.store)?, &self.output, &options, terminal.catching_signals()?)?;
        let streams = count(reported.streams as u64, "stream");
        Ok(Reply::new(format!("wrote a report on {streams} to {}", reported.path.display()), &reported))
    }
}
