//! Choosing the models, and telling the user of their downloads.

use std::fs::File;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use ripplestream_store::Observer;
use ripplestream_streams::cache::{self, read_value, short_hash, write_entry};
use ripplestream_video::{Analyser, Detector, Embedder, Listener, Progress};

/// Models of a Rust program's own, which take the place of any that the options name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Plugins {
    /// Made by [`Detector::of`].
    pub detector: Option<Detector>,
    /// Made by [`Embedder::of`].
    pub embedder: Option<Embedder>,
}

impl Plugins {
    pub(crate) fn detector_or(&self, named: &Option<PathBuf>) -> Detector {
        self.detector.clone().unwrap_or_else(|| Detector::new(named.clone()))
    }

    pub(crate) fn embedder_or(&self, named: &Option<PathBuf>) -> Embedder {
        self.embedder.clone().unwrap_or_else(|| Embedder::new(named.clone()))
    }
}

/// Neither is touched until it is needed.
#[derive(Clone)]
pub(crate) struct Models {
    pub detector: Detector,
    pub embedder: Embedder,
}

/// Notes in the cache which file an analyser's detector is. The pictures that it is not asked about now can then be
/// shown to the same model later.
pub(crate) fn remember_detector(cache: Option<&Path>, analyser: &Analyser) {
    let Some(detector) = analyser.detector() else { return };
    let file = detector.file().and_then(|file| file.canonicalize().ok());
    if let Some(Ok(note)) = file.zip(detector.prepare(&()).ok()).as_ref().map(postcard::to_stdvec) {
        let _ = cache::save(&note_path(cache, analyser.objects_key()), |file| write_entry(file, &note));
    }
}

/// The detector that found the objects with this key, if this machine still has it.
pub(crate) fn remembered_detector(cache: Option<&Path>, key: [u8; 8]) -> Option<Detector> {
    let (file, digest): (PathBuf, [u8; 32]) =
        read_value(&mut File::open(note_path(cache, key)).ok()?).ok()?;
    Some(Detector::new(Some(file))).filter(|detector| detector.prepare(&()).ok() == Some(digest))
}

fn note_path(cache: Option<&Path>, key: [u8; 8]) -> PathBuf {
    cache::folder(cache).join(format!("detector-{}", short_hash(&key)))
}

/// Passes on what happens while a model is fetched. A download's work is counted in bytes.
pub(crate) struct Told<'a>(pub &'a dyn Observer);

impl Listener for Told<'_> {
    fn notice(&self, message: &str) {
        self.0.tell(message);
    }

    fn download(&self, progress: Progress) -> ControlFlow<()> {
        match progress {
            Progress::Expected(bytes) => self.0.expect(bytes),
            Progress::Received(bytes) => self.0.advance(bytes),
        }
        if self.0.is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
