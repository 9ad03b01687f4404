use std::path::Path;

use ripplestream_errors::{Error, Result};
use ripplestream_series::Series;
use ripplestream_settings::Options;
use ripplestream_store::{Observer, Store, Stream};
use ripplestream_streams::output::refuse_inside;
use ripplestream_streams::{Export, Exported, Kind, gaps};

use crate::Engine;
use crate::patterns::named;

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
    /// The output appears whole or not at all. A `stream` that is no stream's name is a glob, and the series that match
    /// it go into one table, with their names in a first column.
    pub fn export(
        &self,
        store: &Store,
        stream: &str,
        output: impl AsRef<Path>,
        options: &ExportOptions,
        observer: &dyn Observer,
    ) -> Result<Exported> {
        let (streams, is_pattern) = choose(store, stream)?;
        let path = output.as_ref();
        let (name, kind) = (&streams[0].0, streams[0].1.kind());
        if path != "-" {
            refuse_inside(store.path(), path)?;
        } else if kind != Series.name() {
            return Err(Error::Usage(format!(
                "only series go to standard output, and {name:?} holds {kind}"
            )));
        }
        for own in streams.chunk_by(|a, b| a.1.chain().writer() == b.1.chain().writer()) {
            gaps(own[0].1.chain()).for_each(|gap| observer.tell(&gap));
        }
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
        if is_pattern {
            return self.kinds.of(kind).export_together(&streams, &export, observer);
        }
        self.kinds.of(kind).export(streams[0].1.clone(), &export, observer)
    }
}

/// The stream of a name, or else the series that match it, each after its name; and whether it was taken as a glob.
fn choose(store: &Store, name: &str) -> Result<(Vec<(String, Stream)>, bool)> {
    let mut streams = named(store, name)?;
    if streams.iter().any(|(_, stream)| Series.holds(stream)) {
        streams.retain(|(_, stream)| Series.holds(stream));
    }
    Ok((streams, store.stream(name).is_err()))
}
