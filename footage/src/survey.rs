//! Asking a model about stored frames: once for each shot, and once for all runs.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use ripplestream_errors::Result;
use ripplestream_store::{Observer, Stream};
use ripplestream_streams::cache::{self, read_value, write_entry};
use ripplestream_streams::tally::to_bytes;
use ripplestream_video::{Picture, Shots};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::pictures::Pictures;
use crate::records::{Digest, Entry, Place, digest};

/// Goes into the files' names. Raise it when their layout, or what makes a shot, changes.
pub(crate) const VERSION: u8 = 1;
/// What a frame counts for as work, beside the bytes of a model's download.
pub(crate) const FRAME_WORK: u64 = 1 << 18;
/// The pictures that wait for a model may have this many pixels between them.
const WAITING_PIXELS: usize = 16 << 20;

/// The place of each shot's first frame among some frames, and what was found in that.
pub(crate) type Surveyed<T> = Vec<(usize, T)>;

/// Divides a stream's frames into shots, and measures the first picture of each on all cores.
pub(crate) fn survey<T: Send>(
    frames: &[Entry],
    pictures: &mut Pictures,
    shots: &mut Shots,
    observer: &dyn Observer,
    measure: impl Fn(&Picture) -> Result<T> + Sync,
) -> Result<Surveyed<T>> {
    let runs = Vec::from_iter(frames.chunk_by(|a, b| a.place == b.place));
    pictures.expect(runs.iter().map(|run| run[0].place));
    let (mut surveyed, mut waiting, mut first) = (Vec::new(), Vec::new(), 0);
    for run in runs {
        let picture = Picture::of_image(pictures.get(run[0].place)?.picture.to_visible()?);
        let room = (WAITING_PIXELS / picture.pixels()).clamp(2, 8 * rayon::current_num_threads());
        if shots.starts(&picture)? {
            waiting.push((first, picture));
        }
        first += run.len();
        if waiting.len() >= room || first == frames.len() {
            let measured = waiting.par_drain(..).map(|(first, picture)| Ok((first, measure(&picture)?)));
            surveyed.extend(measured.collect::<Result<Vec<_>>>()?);
        }
        observer.step(0)?;
    }
    Ok(surveyed)
}

/// Stands for the pictures at some places, whatever their records' numbers are.
pub(crate) fn digest_of(stream: &Stream, places: impl Iterator<Item = Place>) -> Result<Digest> {
    let mut bytes = Vec::new();
    for Place { reel, picture } in places {
        bytes.extend(to_bytes(&(stream.chain().record(reel)?.note.first_chunk::<16>(), picture)));
    }
    Ok(digest(&bytes))
}

/// What one model has found in a stream's snippets: a file in the cache.
pub(crate) struct Surveys<T> {
    path: PathBuf,
    /// By the digests of their pictures, each with whether this run has asked for it.
    all: HashMap<Digest, (Surveyed<T>, bool)>,
    has_news: bool,
}

impl<T: Serialize + DeserializeOwned> Surveys<T> {
    /// The `key` stands for the model, and for whatever else its findings depend on.
    pub fn open(cache: Option<&Path>, stream: &Stream, key: &impl Serialize) -> Self {
        let path = cache::index_path(cache, stream, &(VERSION, key));
        let mut file = File::open(&path).map(BufReader::new).ok();
        let entries = std::iter::from_fn(|| read_value::<(Digest, Surveyed<T>)>(file.as_mut()?).ok());
        Self { all: entries.map(|(digest, found)| (digest, (found, false))).collect(), path, has_news: false }
    }

    /// What is known of some pictures, or else what `survey` finds now.
    pub fn get(
        &mut self,
        digest: Digest,
        survey: impl FnOnce() -> Result<Surveyed<T>>,
    ) -> Result<&Surveyed<T>> {
        let known = self.all.remove(&digest).map(|(found, _)| found);
        self.has_news |= known.is_none();
        let found = known.map_or_else(survey, Ok)?;
        Ok(&self.all.entry(digest).or_insert((found, true)).0)
    }

    /// Writes the file if there is anything new. If the whole stream was asked for, what it no longer has is left out.
    pub fn save(&self, is_whole: bool, observer: &dyn Observer) {
        if !self.has_news {
            return;
        }
        let mut kept = self.all.iter().filter(|(_, (_, is_used))| *is_used || !is_whole);
        let saved = cache::save(&self.path, |file| {
            kept.try_for_each(|(digest, (found, _))| write_entry(file, &to_bytes(&(digest, found))))
        });
        if let Err(error) = saved.and_then(|()| self.path.parent().map_or(Ok(()), cache::trim)) {
            observer.tell(&not_cached(&self.path, &error));
        }
    }
}

pub(crate) fn not_cached(path: &Path, error: &std::io::Error) -> String {
    format!("the index is not cached, so the next run is slow too: {}: {error}", path.display())
}
