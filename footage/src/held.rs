//! Telling what a stream already holds of a source.

use std::collections::{HashMap, HashSet};
use std::fs::File;

use ripplestream_errors::{At, Result};
use ripplestream_store::{Chain, Layer, Observer, Stream};
use ripplestream_streams::exact::layered;
use ripplestream_streams::inputs::Source;

use super::files::{Provenance, name_of, predates_files};
use super::grown::overlap;
use super::records::{InputKind, InputRecord};

pub(super) type Digest = [u8; 8];

/// A stream's inputs. Their records are read only once a source has been recognised.
#[derive(Default)]
pub(super) struct Held {
    /// How many inputs the stream had when they were read.
    read_at: usize,
    by_digest: HashMap<Digest, Vec<InputRecord>>,
    /// Those that damage has taken part of.
    lost: HashSet<Digest>,
}

/// What a source is recognised by.
#[derive(Default)]
pub(super) struct Digests {
    /// For each of its files, a digest of it and all before it, so that a folder that has grown is known.
    pub so_far: Vec<Digest>,
    /// For each of its images, a digest of that alone.
    pub images: Vec<Digest>,
}

impl Digests {
    pub fn of(source: &Source, observer: &dyn Observer) -> Result<Self> {
        let (mut digests, mut hasher) = (Self::default(), blake3::Hasher::new());
        for path in source.files() {
            observer.step(0)?;
            let read = |hasher: &mut blake3::Hasher| {
                if source.members.is_some() {
                    hasher.update(&name_of(path));
                }
                File::open(path)
                    .and_then(|file| hasher.update_reader(file))
                    .map(|hasher| shortened(hasher))
                    .at(path)
            };
            digests.so_far.push(read(&mut hasher)?);
            if source.members.is_some() {
                digests.images.push(read(&mut blake3::Hasher::new())?);
            }
        }
        Ok(digests)
    }
}

pub(super) fn shortened(hasher: &blake3::Hasher) -> Digest {
    let hash = hasher.finalize();
    std::array::from_fn(|i| hash.as_bytes()[i])
}

/// Whether any of a stream's footage was stored without its originals.
pub(super) fn lacks_originals(stream: &Stream) -> bool {
    let snippets = layered(stream, 0, |_| true).unwrap_or_default();
    snippets.iter().any(|snippet| snippet.needs_exact(stream).is_err())
        || InputRecord::all(stream).flatten().flat_map(|input| input.files).any(|file| file.content.is_none())
        || predates_files(stream)
}

impl Held {
    /// How many of a source's first files the stream has had and has not lost, and the digest of the last input of those.
    pub fn files(&mut self, stream: &Stream, digests: &Digests) -> Option<(usize, Digest)> {
        let known = stream.inputs().iter().filter_map(|input| {
            let digest = *digests.so_far.get((input.items as usize).checked_sub(1)?)?;
            (input.digest == Some(digest)).then_some((input.items as usize, digest))
        });
        let known = Vec::from_iter(known);
        let may_overlap = digests.images.len() > 1 && overlap(stream, &digests.images, |_| true).is_some();
        if (may_overlap || !known.is_empty()) && self.read_at != stream.inputs().len() {
            *self = Self::read(stream);
        }
        let is_whole = |digest: &Digest| !self.lost.contains(digest);
        let rolled = may_overlap.then(|| overlap(stream, &digests.images, is_whole)).flatten();
        rolled.into_iter().chain(known).filter(|(_, digest)| is_whole(digest)).max_by_key(|(files, _)| *files)
    }

    /// Whether a video that is held is from another time than any with its bytes. A scene that stands still can give
    /// a recorder the same bytes again.
    pub fn is_of_other_time(&self, from: &Provenance) -> bool {
        let same = from.digests.so_far.first().and_then(|digest| self.by_digest.get(digest));
        let is_other =
            |input: &InputRecord| input.claimed.zip(from.hints.date).is_some_and(|(its, own)| its != own);
        same.is_some_and(|same| same.iter().all(is_other))
    }

    /// The video with the same bytes as a source that is held, unless the stream has those under the source's name.
    pub fn under_other_name(&self, from: &Provenance) -> Option<&InputRecord> {
        let same =
            self.by_digest.get(from.digests.so_far.first().filter(|_| from.source.members.is_none())?)?;
        // How much of a folder's path is kept depends on what was ingested with it.
        let is_it = |input: &InputRecord| {
            input.files.iter().any(|file| file.name == name_of(&from.source.path))
                && (input.folder().ends_with(from.folder) || from.folder.ends_with(input.folder()))
        };
        same.last().filter(|_| !same.iter().any(is_it))
    }

    fn read(stream: &Stream) -> Self {
        let mut held = Self { read_at: stream.inputs().len(), ..Self::default() };
        let mut frames = 0;
        for segment in stream.segments().flatten() {
            if segment.track == 0 {
                frames += segment.items;
            } else if let Ok(Some(input)) = InputRecord::read(stream.chain(), segment.record) {
                held.add(input, std::mem::take(&mut frames), stream.chain());
            }
        }
        held
    }

    /// Adds an input that comes after so many frames.
    fn add(&mut self, input: InputRecord, frames: u64, chain: &Chain) {
        let Some(digest) = input.digest else { return };
        let is_here = |part| {
            chain.record(part).is_ok_and(|it| it.layer == Layer::Exact) || chain.holds(part).unwrap_or(false)
        };
        let is_whole = input.parts().all(is_here)
            && (input.kind == InputKind::Video || frames >= input.span.frames)
            && input.continues.is_none_or(|earlier| !self.lost.contains(&earlier));
        if is_whole {
            self.lost.remove(&digest);
        } else {
            self.lost.insert(digest);
        }
        self.by_digest.entry(digest).or_default().push(input);
    }
}
