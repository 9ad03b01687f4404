use std::path::PathBuf;

use clap::Args;

use super::terminal::{Reply, Terminal};
use crate::stats::count;
use crate::{ExportOptions, Result, export};

#[derive(Args)]
pub(super) struct Export {
    /// The store's folder
    store: PathBuf,
    /// The stream, as NAME or WRITER/NAME
    #[arg(long, value_name = "NAME")]
    stream: String,
    /// A .csv, .tsv, .jsonl or .parquet file for a series; an .mp4 or .mkv file, or a folder, for video
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Overwrite the output if it exists
    #[arg(long)]
    force: bool,
    /// Start at this time: ISO 8601 or, for video, seconds into the stream
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Stop before this time
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// Write the originals, or fail if the exact layer for them is not here
    #[arg(long)]
    exact: bool,
    #[command(flatten)]
    series: super::series::SeriesOut,
    #[cfg(feature = "video")]
    #[command(flatten)]
    video: super::video::VideoOut,
}

impl Export {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let options = ExportOptions {
            force: self.force,
            from: self.from,
            to: self.to,
            exact: self.exact,
            series: self.series.into(),
            #[cfg(feature = "video")]
            video: self.video.into(),
        };
        let store = terminal.open(&self.store)?;
        let exported = export(&store, &self.stream, &self.output, &options, terminal)?;
        let noun = if store.stream(&self.stream)?.kind() == "series" { "row" } else { "frame" };
        #[cfg(feature = "video")]
        let noun = if options.video.files { "file" } else { noun };
        Ok(Reply::new(
            format!("wrote {} to {}", count(exported.items, noun), exported.path.display()),
            &exported,
        ))
    }
}
