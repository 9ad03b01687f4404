//! Keeping a stream's index up with the stream. Only snippets that it lacks go through the model.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use rayon::prelude::*;
use ripplestream_errors::{At, Result};
use ripplestream_store::{Observer, Stream};
use ripplestream_streams::cache::{self, Stamp};
use ripplestream_streams::tally::to_bytes;
use ripplestream_video::{Direction, Embedder, Picture, Shots};

use super::cells::{FEW, cell_of, centres};
use super::index::{Content, Index, Shot};
use crate::pictures::Pictures;
use crate::read::Selection;
use crate::records::{Digest, Entry, digest};
use crate::survey::{FRAME_WORK, VERSION, digest_of, not_cached, survey};

pub(super) struct Indexer<'a> {
    pub embedder: &'a Embedder,
    /// The digest of the embedder's fingerprint.
    pub model: [u8; 32],
    pub cache: Option<&'a Path>,
    pub observer: &'a dyn Observer,
}

impl Indexer<'_> {
    pub fn signature(&self, picture: &Picture) -> Result<Direction> {
        Ok(Direction::of(self.embedder.embed(&*picture.to_visible()?)?.content))
    }

    /// Reads a stream's index, which is first made or mended if it has to be.
    pub fn ask<T>(&self, stream: &Stream, read: impl Fn(&mut Index) -> io::Result<T>) -> Result<T> {
        let path = cache::index_path(self.cache, stream, &(VERSION, "contents", self.model));
        let mut old = Index::open(&path).ok();
        let current = old.as_mut().filter(|index| index.stamp().is_some_and(|stamp| stamp.is_all_of(stream)));
        if let Some(Ok(answer)) = current.map(&read) {
            return Ok(answer);
        }
        let mut content = old.and_then(|index| index.into_content().ok()).unwrap_or_default();
        // What has been found out is kept even if the work is stopped.
        let updated = self.update(stream, &mut content);
        let saved =
            cache::save(&path, |file| content.write(updated.is_ok().then(|| Stamp::of(stream)), file));
        let opened = saved.and_then(|()| Index::open(&path));
        if let Err(error) = opened.as_ref().map(|_| cache::trim(&cache::folder(self.cache))) {
            self.observer.tell(&not_cached(&path, error));
        }
        updated?;
        opened.or_else(|_| Index::holding(&content)).and_then(|mut index| read(&mut index)).at(&path)
    }

    fn update(&self, stream: &Stream, content: &mut Content) -> Result<()> {
        let mut snippets = Vec::new();
        for snippet in Selection::new(stream.clone(), None, None)?.snippets() {
            let frames = snippet?.1.frames;
            snippets.push(((frames[0].number, identify(stream, &frames)?), frames));
        }
        let current: HashSet<_> = snippets.iter().map(|(key, _)| *key).collect();
        let stays = BTreeMap::from_iter(content.snippets.iter().map(|key| (key.0, current.contains(key))));
        content.snippets.retain(|key| current.contains(key));
        for cell in &mut content.cells {
            cell.retain(|shot| stays.range(..=shot.number).next_back().is_some_and(|(_, stays)| *stays));
        }
        let known: HashSet<_> = content.snippets.iter().copied().collect();
        snippets.retain(|(key, _)| !known.contains(key));

        self.observer.expect(snippets.iter().map(|(_, frames)| frames.len() as u64 * FRAME_WORK).sum());
        let (mut pictures, mut new) = (Pictures::new(stream.clone()), Vec::new());
        let surveyed = snippets.iter().try_for_each(|(key, frames)| {
            new.extend(self.shots(frames, &mut pictures)?);
            content.snippets.push(*key);
            Ok(self.observer.step(frames.len() as u64 * FRAME_WORK)?)
        });
        add(content, new);
        surveyed
    }

    fn shots(&self, frames: &[Entry], pictures: &mut Pictures) -> Result<Vec<Shot>> {
        let surveyed =
            survey(frames, pictures, &mut Shots::default(), self.observer, |it| self.signature(it))?;
        let ends = Vec::from_iter(surveyed.iter().skip(1).map(|(first, _)| *first).chain([frames.len()]));
        let shot = |((first, signature), end): ((usize, Direction), usize)| {
            let Entry { number, time, .. } = frames[first];
            Shot { number, time, frames: (end - first) as u64, signature }
        };
        Ok(surveyed.into_iter().zip(ends).map(shot).collect())
    }
}

/// Stands for some frames' pictures, numbers and times.
fn identify(stream: &Stream, frames: &[Entry]) -> Result<Digest> {
    let pictures = digest_of(stream, frames.iter().map(|frame| frame.place))?;
    Ok(digest(&to_bytes(&(pictures, Vec::from_iter(frames.iter().map(|frame| (frame.number, frame.time)))))))
}

/// Puts shots in their cells. The centres are found anew once there are twice as many shots as they were found for.
fn add(content: &mut Content, mut shots: Vec<Shot>) {
    let all = shots.len() + content.cells.iter().map(Vec::len).sum::<usize>();
    if all <= FEW || all > 2 * content.trained_on {
        shots.extend(content.cells.drain(..).flatten());
        shots.sort_by_key(|shot| shot.number);
        (content.centres, content.trained_on) = (centres(&shots), if all <= FEW { 0 } else { all });
        content.cells = vec![Vec::new(); content.centres.len()];
    }
    let cells: Vec<usize> = shots.par_iter().map(|shot| cell_of(&shot.signature, &content.centres)).collect();
    shots.into_iter().zip(cells).for_each(|(shot, cell)| content.cells[cell].push(shot));
}
