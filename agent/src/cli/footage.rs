//! The questions that only footage is asked: `find` and `duplicates`.

use std::path::{Path, PathBuf};

use clap::Args;
use ripplestream_errors::Result;
use ripplestream_streams::text::count;
use serde_json::json;

use super::flags::Flags;
use super::search::{Streams, table};
use super::terminal::{Reply, Terminal};
use crate::video::{Duplicate, DuplicatesOptions, Event, FindOptions, find_duplicates};

#[derive(Args)]
pub(super) struct Find {
    #[command(flatten)]
    streams: Streams,
    /// motion, or a class such as person, or several classes between commas
    what: String,
    #[command(flatten)]
    flags: Flags<FindOptions>,
}

#[derive(Args)]
pub(super) struct Duplicates {
    /// Trees of images, images, or .txt files that list images. Originals are taken from the earliest
    #[arg(required = true, value_name = "FOLDER")]
    inputs: Vec<PathBuf>,
    /// A table of the duplicates, or a page that shows each group
    #[arg(short, long, value_name = "OUT.html|OUT.csv")]
    output: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags<DuplicatesOptions>,
}

impl Find {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let (options, store) = (self.flags.options()?, terminal.open(&self.streams.store)?);
        let events =
            crate::find(&store, &self.streams.stream, &self.what, &options, terminal.catching_signals()?)?;
        let row = |Event { stream, start, stop, frames, date, .. }: &Event| {
            let [start, stop] = [start, stop].map(|seconds| format!("{seconds:.3}"));
            [stream.clone(), start, stop, frames.to_string(), date.clone().unwrap_or_default()]
        };
        let date = if events.iter().any(|event| event.date.is_some()) { "date" } else { "" };
        let text = table(["stream", "start", "stop", "frames", date], events.iter().map(row), 1);
        Ok(Reply::new(text.unwrap_or(format!("no {} was seen", self.what)), &json!({ "events": events })))
    }
}

impl Duplicates {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let mut options = self.flags.options()?;
        options.output = self.output;
        let found = find_duplicates(&self.inputs, &options, terminal.catching_signals()?)?;
        let name = |path: &Path| path.to_string_lossy().replace(char::is_control, "?");
        let row = |it: &Duplicate| [name(&it.file), name(&it.duplicate_of), format!("{:.3}", it.distance)];
        let mut lines = match &options.output {
            Some(path) => vec![format!("wrote {}", path.display())],
            None => Vec::from_iter(table(
                ["file", "duplicate of", "distance"],
                found.duplicates.iter().map(row),
                2,
            )),
        };
        if let Some((images, folder)) = found.exported.zip(options.export) {
            lines.push(format!("exported {} to {}", count(images as u64, "image"), folder.display()));
        }
        lines.push(found.to_string());
        Ok(Reply::new(lines.join("\n"), &found))
    }
}
