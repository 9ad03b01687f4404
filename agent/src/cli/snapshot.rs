//! `snapshot` and `restore`.

use std::path::PathBuf;

use clap::Args;

use super::Writer;
use super::terminal::{Reply, Terminal};
use crate::Result;
use crate::error::At;
use crate::snapshot::{self, Options, RestoreOptions};
use crate::stats::{count, size};

#[derive(Args)]
pub(super) struct Snapshot {
    /// The store's folder, which is created if absent
    store: PathBuf,
    /// The folder to store
    folder: PathBuf,
    /// The stream [default: the folder's name]
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
    /// A shell command that makes the application flush or pause first
    #[arg(long, value_name = "COMMAND")]
    before: Option<String>,
    /// A shell command that lets it go on; it runs after a failure too
    #[arg(long, value_name = "COMMAND")]
    after: Option<String>,
    /// Store nothing if any file changes meanwhile
    #[arg(long)]
    strict: bool,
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
    /// The snapshot, counted from 0 [default: the latest]
    #[arg(long, value_name = "N")]
    number: Option<u64>,
    /// Replace all that the folder holds
    #[arg(long)]
    force: bool,
}

impl Snapshot {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let real = self.folder.canonicalize().at(&self.folder)?;
        let own_name = self.folder.file_name().or(real.file_name()).unwrap_or_default().to_string_lossy();
        let stream = self.stream.unwrap_or(own_name.into());
        let options = Options { before: self.before, after: self.after, strict: self.strict };
        let stats = self
            .writer
            .write(&self.store, |store| snapshot::take(store, &stream, &self.folder, &options, terminal))?;
        Ok(Reply::new(format!("stored {stats}"), &stats))
    }
}

impl Restore {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let options = RestoreOptions { number: self.number, force: self.force };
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
