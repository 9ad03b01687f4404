//! `snapshot` and `restore`.

use std::path::PathBuf;

use clap::Args;
use ripplestream_errors::{At, Result};
use ripplestream_streams::text::{count, size};

use super::Writer;
use super::flags::Flags;
use super::terminal::{Reply, Terminal};
use crate::snapshot::{self, Options, RestoreOptions};

#[derive(Args)]
pub(super) struct Snapshot {
    /// The store's folder, which is created if absent
    store: PathBuf,
    /// The folder to store
    folder: PathBuf,
    /// The stream [default: the folder's name]
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
    #[command(flatten)]
    flags: Flags<Options>,
    #[command(flatten)]
    writer: Writer,
}

#[derive(Args)]
pub(super) struct Restore {
    /// The store's folder
    store: PathBuf,
    /// The stream, as NAME or WRITER/NAME
    #[arg(long, value_name = "NAME")]
    stream: String,
    /// The folder to write
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
    #[command(flatten)]
    flags: Flags<RestoreOptions>,
}

impl Snapshot {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let real = self.folder.canonicalize().at(&self.folder)?;
        let own_name = self.folder.file_name().or(real.file_name()).unwrap_or_default().to_string_lossy();
        let stream = self.stream.unwrap_or(own_name.into());
        let options = self.flags.options()?;
        let stats = self
            .writer
            .write(&self.store, |store| snapshot::take(store, &stream, &self.folder, &options, terminal))?;
        Ok(Reply::new(format!("stored {stats}"), &stats))
    }
}

impl Restore {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let options = self.flags.options()?;
        let restored =
            snapshot::restore(&terminal.open(&self.store)?, &self.stream, &self.output, &options, terminal)?;
        let (number, taken, path) = (restored.number, &restored.taken, restored.path.display());
        let text = format!(
            "restored snapshot {number}, of {taken}, to {path}: {}, {}",
            count(restored.files, "file"),
            size(restored.bytes)
        );
        Ok(Reply::new(text, &restored))
    }
}
