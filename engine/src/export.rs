use std::path::Path;

use ripplestream_errors::{Error, Result};
use ripplestream_settings::Options;
use ripplestream_store::{Observer, Store};
use ripplestream_streams::output::refuse_inside;
use ripplestream_streams::{Export, Exported, gaps};

use crate::Engine;

/// What an export writes.
#[derive(Clone, Debug, Default, Options)]
#[non_exhaustive]
pub struct ExportOptions {
    /// Overwrite the output if it exists.
    pub force: bool,
    /// Start at this time: ISO 8601 or, for video, seconds into the stream.
    #[option(value = "TIME")]
    pub from: Option<String>,
    /// Stop before this time.
    #[option(value = "TIME")]
    pub to: Option<String>,
    /// Write the originals, or fail if the exact layer for them is not here.
    pub exact: bool,
    /// What is written of a series.
    #[option(flatten)]
    pub series: ripplestream_series::ExportOptions,
    /// How a stream of frames is written.
    #[cfg(feature = "video")]
    #[option(flatten)]
    pub video: ripplestream_footage::ExportOptions,
}

impl Engine {
    /// Writes a stream to a file or folder, in the form that the name's extension asks for.
    ///
    /// The output appears whole or not at all.
    pub fn export(
        &self,
        store: &Store,
        stream: &str,
        output: impl AsRef<Path>,
        options: &ExportOptions,
        observer: &dyn Observer,
    ) -> Result<Exported> {
        let stream = store.stream(stream)?;
        let path = output.as_ref();
        refuse_inside(store.path(), path)?;
        gaps(stream.chain()).for_each(|gap| observer.tell(&gap));
        let (name, kind) = (stream.name(), stream.kind());
        let others = self.kinds.iter().filter(|other| other.name() != kind);
        let mut foreign =
            others.filter_map(|other| other.export_options(options)).flat_map(Options::declarations);
        if let Some(option) = foreign.find(|option| option.is_set) {
            return Err(Error::Usage(format!(
                "--{} does not apply to {name:?}, which holds {kind}",
                option.flag()
            )));
        }
        let ExportOptions { force, from, to, exact, .. } = options;
        let export =
            Export { path, force: *force, from: from.as_deref(), to: to.as_deref(), exact: *exact, options };
        self.kinds.of(kind).export(stream, &export, observer)
    }
}
