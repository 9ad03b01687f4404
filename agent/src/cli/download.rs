use std::path::PathBuf;

use clap::Args;
use ripplestream_datasets::{DownloadOptions, download};
use serde_json::json;

use super::terminal::{Reply, Terminal};
use crate::Result;

#[derive(Args)]
pub(super) struct Download {
    /// citypulse-traffic, citypulse-pollution, greend, tracebase or nab
    set: String,
    /// The folder in which the set gets one of its own [default: $RIPPLESTREAM_DATA]
    #[arg(long, value_name = "FOLDER")]
    data: Option<PathBuf>,
    /// The address of a .tar.gz or .zip file, in place of the publisher's
    #[arg(long)]
    url: Option<String>,
    /// Replace the set's folder if it exists
    #[arg(long)]
    force: bool,
}

impl Download {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let mut options = DownloadOptions::default();
        (options.data, options.url, options.force) = (self.data, self.url, self.force);
        let folder =
            download(self.set.parse()?, &options, terminal.catching_signals()?)?.display().to_string();
        Ok(Reply::new(format!("unpacked {} into {folder}", self.set), &json!({ "path": folder })))
    }
}
