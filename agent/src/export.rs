use std::path::{Path, PathBuf};

use ripplestream_store::Chain;
use serde::Serialize;

use crate::{Error, Observer, Result, Store};

/// What [`export`] writes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// Overwrites the output if it exists.
    pub force: bool,
    /// Leaves out what comes before this time: a date and time or, for video, seconds into the stream.
    pub from: Option<String>,
    /// Leaves out what comes at or after this time.
    pub to: Option<String>,
    /// Writes the originals, or fails if the exact layer for them is not in the store.
    pub exact: bool,
    /// What is written of a series.
    pub series: crate::series::ExportOptions,
    /// How a stream of frames is written.
    #[cfg(feature = "video")]
    pub video: crate::video::ExportOptions,
}

/// What [`export`] wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// The file or folder.
    pub path: PathBuf,
    /// The number of rows or frames.
    pub items: u64,
}

/// Writes a stream to a file or folder, in the form that the name's extension asks for.
///
/// The output appears whole or not at all.
pub fn export(
    store: &Store,
    stream: &str,
    output: impl AsRef<Path>,
    options: &ExportOptions,
    observer: &dyn Observer,
) -> Result<Exported> {
    let (stream, path) = (store.stream(stream)?, output.as_ref());
    crate::output::refuse_inside(store.path(), path)?;
    gaps(stream.chain()).for_each(|gap| observer.notice(&gap));
    let items = match stream.kind() {
        "series" => crate::series::export(stream, path, options, observer)?,
        #[cfg(feature = "video")]
        "video" => crate::video::export(stream, path, options, observer)?,
        crate::snapshot::KIND => {
            return Err(Error::Usage(format!(
                "{:?} holds snapshots of a folder; use restore",
                stream.name()
            )));
        }
        kind => {
            return Err(Error::Data(format!(
                "this build cannot export {:?}, which holds {kind}",
                stream.name()
            )));
        }
    };
    Ok(Exported { path: path.into(), items })
}

/// Says which commits a copy has missed.
pub(crate) fn gaps(chain: &Chain) -> impl Iterator<Item = String> {
    chain.gaps().map(|gap| {
        let (writer, first, last) = (chain.writer(), gap.start, gap.end - 1);
        format!("this copy lacks commits {first} to {last} of {writer:?}, which were pruned before they reached it")
    })
}
