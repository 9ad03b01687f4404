use std::path::PathBuf;

use clap::Args;

use super::terminal::{Reply, Terminal};
use crate::series::Bound;
use crate::tune::{self, Options, Size};
use crate::{IngestOptions, Result};

#[derive(Args)]
pub(super) struct Tune {
    /// Tables, or videos and folders of frames, as for ingest
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Recommend the tightest setting that fits in this size, such as 20MB, or share of the input, such as 5%
    #[arg(long, value_name = "SIZE")]
    size: Option<Size>,
    /// Sweep only these columns [default: all measurements that --error does not name]
    #[arg(long, value_name = "COLUMN,...")]
    columns: Vec<String>,
    /// The bounds to try; for footage, block limits or under semantic thresholds [default: to suit the data]
    #[arg(long, value_name = "E,...", value_delimiter = ',', allow_hyphen_values = true)]
    bounds: Vec<Bound>,
    /// The windows to try with each bound [default: 8,32,128]
    #[arg(long, value_name = "VALUES,...", value_delimiter = ',')]
    windows: Vec<usize>,
    /// The most rows or frames to try them on [default: two million values, or 720 frames]
    #[arg(long, value_name = "NUMBER")]
    sample: Option<u64>,
    /// Take the inputs as one stream of this name, in natural order
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
    /// In folders, read only the files that match
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    #[command(flatten)]
    series: super::series::SeriesIn,
    #[cfg(feature = "video")]
    #[command(flatten)]
    video: super::video::VideoIn,
}

impl Tune {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let Self { size, columns, bounds, windows, sample, stream, include, .. } = self;
        let ingest = IngestOptions {
            stream,
            include,
            again: false,
            series: self.series.options()?,
            #[cfg(feature = "video")]
            video: self.video.into(),
        };
        let options = Options { ingest, columns, bounds, windows, sample, size };
        let tuning = tune::files(&self.inputs, &options, None, terminal.catching_signals()?)?;
        let mut reply = Reply::new(tuning.to_string(), &tuning);
        reply.status = u8::from(size.is_some() && tuning.recommended().is_none());
        Ok(reply)
    }
}
