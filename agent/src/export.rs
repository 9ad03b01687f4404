use std::path::{Path, PathBuf};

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

impl ExportOptions {
    /// An option that is set, and belongs to another kind of stream.
    fn foreign_to(&self, kind: &str) -> Option<&'static str> {
        let crate::series::ExportOptions { columns, summary, blocks } = &self.series;
        #[cfg(feature = "video")]
        let crate::video::ExportOptions { files, representatives, detector, smooth, no_sound, crf } =
            &self.video;
        let options = [
            ("series", "--columns", !columns.is_empty()),
            ("series", "--summary", *summary),
            ("series", "--blocks", blocks.is_some()),
            #[cfg(feature = "video")]
            ("video", "--files", *files),
            #[cfg(feature = "video")]
            ("video", "--representatives", *representatives),
            #[cfg(feature = "video")]
            ("video", "--detector", detector.is_some()),
            #[cfg(feature = "video")]
            ("video", "--smooth or --no-sound", *smooth || *no_sound),
            #[cfg(feature = "video")]
            ("video", "--crf", crf.is_some()),
        ];
        options.into_iter().find(|&(own, _, is_set)| is_set && own != kind).map(|(_, name, _)| name)
    }
}

/// What [`export`] wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// The file or folder.
    pub path: PathBuf,
    /// The number of rows, frames or input files.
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
    crate::shortfall::gaps(stream.chain()).for_each(|gap| observer.notice(&gap));
    if let Some(option) = options.foreign_to(stream.kind()) {
        let (name, kind) = (stream.name(), stream.kind());
        return Err(Error::Usage(format!("{option} does not apply to {name:?}, which holds {kind}")));
    }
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
