use clap::Args;
use ripplestream_datasets::{DownloadOptions, download};
use ripplestream_errors::Result;
use serde_json::json;

use super::flags::Flags;
use super::terminal::{Reply, Terminal};

#[derive(Args)]
pub(super) struct Download {
    /// citypulse-traffic, citypulse-pollution, greend, tracebase or nab
    set: String,
    #[command(flatten)]
    flags: Flags<DownloadOptions>,
}

impl Download {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let options = self.flags.options()?;
        let folder =
            download(self.set.parse()?, &options, terminal.catching_signals()?)?.display().to_string();
        Ok(Reply::new(format!("unpacked {} into {folder}", self.set), &json!({ "path": folder })))
    }
}
