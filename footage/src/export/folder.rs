//! A folder of image files with a manifest.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use ripplestream_cells::is_formula;
use ripplestream_errors::{At, Error, Result};
use ripplestream_video::SECOND;

use crate::pictures::Shown;
use crate::read::Selection;
use crate::records::{Entry, Place};

pub(super) struct Folder {
    root: PathBuf,
    manifest: csv::Writer<File>,
    /// The number of each recording's first frame, if their files' names collide.
    recordings: Vec<u64>,
    /// How many frames are selected.
    pub frames: u64,
}

impl Folder {
    pub fn create(root: &Path, selection: &Selection, header: &[&str]) -> Result<Self> {
        let (mut names, mut recordings, mut frames) = (HashSet::new(), Vec::new(), 0);
        for snippet in selection.snippets() {
            let (_, snippet) = snippet?;
            if snippet.lead.is_some() || recordings.is_empty() {
                recordings.push(snippet.first().number);
            }
            names.extend(snippet.frames.iter().map(|frame| file_name(frame, "png")));
            frames += snippet.frames.len();
        }
        if names.len() == frames {
            recordings.clear();
        }
        recordings.sort_unstable();
        fs::create_dir(root).at(root)?;
        let path = root.join("manifest.csv");
        let manifest = csv::Writer::from_writer(File::create(&path).at(&path)?);
        let mut folder = Self { root: root.into(), manifest, recordings, frames: frames as u64 };
        folder.add_row(header)?;
        Ok(folder)
    }

    /// Writes a frame's file, and returns its path within the folder. The `extension` is for a frame with no name.
    pub fn add_file(&self, frame: &Entry, extension: &str, bytes: &[u8]) -> Result<String> {
        let name = file_name(frame, extension);
        let name = match self.recordings.partition_point(|&first| first <= frame.number) {
            0 => name,
            recording => format!("recording-{recording}/{name}"),
        };
        let path = self.root.join(&name);
        fs::create_dir_all(path.parent().unwrap_or(&self.root)).at(&path)?;
        File::create_new(&path).and_then(|mut file| file.write_all(bytes)).at(&path)?;
        // This keeps it the same path, and keeps a spreadsheet from running it.
        Ok(if is_formula(&name) { format!("./{name}") } else { name })
    }

    pub fn add_row(&mut self, row: &[impl AsRef<[u8]>]) -> Result<()> {
        self.manifest.write_record(row).map_err(|error| Error::in_file(&self.root, error))
    }

    pub fn finish(mut self) -> Result<()> {
        self.manifest.flush().at(&self.root)
    }
}

/// The frame's own name, unless that would lead out of the folder.
fn file_name(frame: &Entry, extension: &str) -> String {
    let is_plain = |name: &String| Path::new(name).file_name().is_some_and(|plain| plain == &**name);
    frame.name.clone().filter(is_plain).unwrap_or_else(|| format!("{:06}.{extension}", frame.number))
}

/// A user's text as a cell that a spreadsheet shows and does not run.
pub(super) fn text_cell(text: &str) -> String {
    if is_formula(text) { format!("'{text}") } else { text.into() }
}

/// A frame's `seconds` and `time` cells, exact to the nanosecond.
pub(super) fn time_cells(frame: &Entry) -> [String; 2] {
    let sign = if frame.time < 0 { "-" } else { "" };
    let seconds = format!("{sign}{}.{:09}", frame.time.abs() / SECOND, frame.time.abs() % SECOND);
    let seconds = seconds.trim_end_matches('0').trim_end_matches('.');
    [seconds.into(), frame.date.map_or(String::new(), |date| date.to_string())]
}

/// The `representative` and `representative_stream` cells: which frame of which stream a picture really is.
pub(super) fn origin_cells(shown: &Shown, place: Place) -> [String; 2] {
    [shown.label.frames[place.picture].to_string(), text_cell(&shown.label.stream)]
}
