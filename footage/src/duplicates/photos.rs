//! What is known of each image: its embedding in memory, and its miniature in a file that has no name.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use ripplestream_errors::{At, Error, Result};
use ripplestream_store::Observer;
use ripplestream_streams::text::count;
use ripplestream_video::{Direction, Embedder, Miniature, Picture};

use super::files::ImageFile;
use crate::survey::FRAME_WORK;

/// Comparing an image takes about a quarter of the time of reading it.
pub(super) const SIFTING_WORK: u64 = FRAME_WORK / 4;
/// A notice names so many of the files that were left out.
const NAMED: usize = 5;

pub(super) struct Photo {
    pub path: PathBuf,
    pub set: usize,
    pub content: Direction,
    pixels: usize,
    /// Where its miniature is.
    at: u64,
}

pub(super) struct Photos {
    /// The likelier originals come first: those of an earlier set, and then the larger.
    pub all: Vec<Photo>,
    miniatures: File,
}

impl Photos {
    pub fn read(files: Vec<ImageFile>, embedder: &Embedder, observer: &dyn Observer) -> Result<Self> {
        let folder = std::env::temp_dir();
        let miniatures = tempfile::tempfile_in(&folder).at(&folder)?;
        observer.expect(files.len() as u64 * (FRAME_WORK + SIFTING_WORK));
        // The outer result stops the work, and the inner one leaves a file out.
        let read = |(number, ImageFile { path, set }): (usize, ImageFile)| {
            observer.step(FRAME_WORK)?;
            let image = match open(&path)
                .and_then(|picture| Ok(picture.to_visible().map_err(|it| it.at(path.display()))?))
            {
                Ok(image) => image,
                Err(fault) => return Ok(Err(fault)),
            };
            let at = (number * Miniature::BYTES) as u64;
            miniatures.write_all_at(&Miniature::of(&image).to_bytes(), at).at(&folder)?;
            let content = Direction::of(embedder.embed(&image)?.content);
            Ok(Ok(Photo { path, set, content, pixels: image.len(), at }))
        };
        let read: Vec<Result<Photo>> = files.into_par_iter().enumerate().map(read).collect::<Result<_>>()?;
        let faults = Vec::from_iter(read.iter().filter_map(|photo| photo.as_ref().err()).map(Error::message));
        let named = faults[..faults.len().min(NAMED)].join("; ");
        if faults.len() == read.len() {
            return Err(Error::Data(format!("no image can be read: {named}")));
        } else if !faults.is_empty() {
            observer.tell(&format!(
                "left out {} that cannot be read: {named}",
                count(faults.len() as u64, "image")
            ));
        }
        let mut all = Vec::from_iter(read.into_iter().flatten());
        all.sort_by_key(|photo| (photo.set, Reverse(photo.pixels)));
        Ok(Self { all, miniatures })
    }

    pub fn miniature(&self, photo: &Photo) -> Result<Miniature> {
        let mut bytes = [0; Miniature::BYTES];
        self.miniatures.read_exact_at(&mut bytes, photo.at).at(&std::env::temp_dir())?;
        Ok(Miniature::from_bytes(&bytes))
    }
}

pub(super) fn open(path: &Path) -> Result<Picture> {
    Ok(Picture::from_file(fs::read(path).at(path)?.into()).map_err(|error| error.at(path.display()))?)
}
