use std::path::PathBuf;

use clap::Args;

use super::Writer;
use super::terminal::{Reply, Terminal};
use crate::{IngestOptions, Result, ingest};

#[derive(Args)]
pub(super) struct Ingest {
    /// The store's folder, which is created if absent
    store: PathBuf,
    /// Tables, videos, folders of frames, or folder trees; - is a table on standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Join the inputs into this one stream, in natural order [default: a stream for each]
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
    /// In folders, read only the files that match
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Read an input even if its stream already holds it
    #[arg(long)]
    again: bool,
    /// Under a bound or a preset, also keep the original values and files, as an exact layer
    #[arg(long)]
    keep_exact: bool,
    #[command(flatten)]
    writer: Writer,
    #[command(flatten)]
    series: super::series::SeriesIn,
    #[cfg(feature = "video")]
    #[command(flatten)]
    video: super::video::VideoIn,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    cluster: super::cluster::ClusterIn,
}

impl Ingest {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let options = IngestOptions {
            stream: self.stream,
            include: self.include,
            again: self.again,
            series: self.series.options()?,
            #[cfg(feature = "video")]
            video: self.video.into(),
        }
        .keeping_exact(self.keep_exact);
        #[cfg(feature = "cluster")]
        let options = IngestOptions { video: self.cluster.add_to(options.video)?, ..options };
        let stats =
            self.writer.write(&self.store, |store| ingest(store, &self.inputs, &options, terminal))?;
        let text =
            if stats.streams.is_empty() { "nothing new to store".into() } else { format!("stored {stats}") };
        Ok(Reply::new(text, &stats))
    }
}
