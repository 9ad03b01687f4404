//! A folder of images as one recording.

use std::path::{Path, PathBuf};

use image::ImageFormat;
use ripplestream_video::source::{Timestamp, Timestamps};

use crate::error::{at, in_file};
use crate::files::files;
use crate::{Error, Result};

/// The frames of a folder, in the order and at the times that `ingest` gives them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frames {
    /// The folder.
    pub folder: PathBuf,
    /// Its images, in natural order. There is at least one.
    pub files: Vec<PathBuf>,
    /// The time of each, if a `timestamps.txt` gives them.
    pub times: Option<Vec<Timestamp>>,
}

impl Frames {
    /// Lists a folder. No image is read.
    pub fn open(folder: &Path) -> Result<Self> {
        if !folder.exists() {
            return Err(Error::Absent(format!("{} does not exist", folder.display())));
        }
        folder.read_dir().map_err(at(folder))?;
        let mut files = files(folder, 1)?;
        files.retain(|file| ImageFormat::from_path(file).is_ok_and(|format| format.reading_enabled()));
        if files.is_empty() {
            return Err(in_file(folder, "this folder has no images; name the one that holds them"));
        }
        let times = Timestamps::find(&files).map_err(|error| Error::Data(error.to_string()))?;
        let times = times.map(|Timestamps { start, offsets }| {
            offsets
                .iter()
                .map(|offset| Timestamp { nanoseconds: start.nanoseconds + offset, ..start })
                .collect()
        });
        Ok(Self { folder: folder.into(), files, times })
    }
}
