//! Telling what a stream already holds of a source.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;

use ripplestream_errors::{At, Result};
use ripplestream_store::{Chain, Layer, Observer, Stream};
use ripplestream_streams::exact::layered;
use ripplestream_streams::inputs::Source;

use super::files::{Provenance, name_of, predates_files};
use super::records::{InputKind, InputRecord};

type Digest = [u8; 8];

/// A stream's inputs. Their records are read only once a source has been recognised.
#[derive(Default)]
pub(super) struct Held {
    /// How many inputs the stream had when they were read.
    read_at: usize,
    by_digest: HashMap<Digest, Vec<InputRecord>>,
    /// Those that damage has taken part of.
    lost: HashSet<Digest>,
}

/// For each of a source's files, a digest of it and all before it, so that a folder that has grown is known.
pub(super) fn digests(source: &Source, observer: &dyn Observer) -> Result<Vec<Digest>> {
    let mut hasher = blake3::Hasher::new();
    let digest = |path: &PathBuf| {
        observer.step(0)?;
        if source.members.is_some() {
            hasher.update(path.file_name().unwrap_or_default().as_encoded_bytes());
        }
        let hash = File::open(path).and_then(|file| hasher.update_reader(file)).at(path)?.finalize();
        Ok(std::array::from_fn(|i| hash.as_bytes()[i]))
    };
    source.files().iter().map(digest).collect()
}

/// Whether any of a stream's footage was stored without its originals.
pub(super) fn lacks_originals(stream: &Stream) -> bool {
    let snippets = layered(stream, 0, |_| true).unwrap_or_default();
    snippets.iter().any(|snippet| snippet.needs_exact(stream).is_err())
        || InputRecord::all(stream).flatten().flat_map(|input| input.files).any(|file| file.content.is_none())
        || predates_files(stream)
}

impl Held {
    /// How many of a source's first files the stream has had, and has not lost.
    pub fn files(&mut self, stream: &Stream, digests: &[Digest]) -> usize {
        let known = stream.inputs().iter().filter_map(|input| {
            let digest = digests.get((input.items as usize).checked_sub(1)?)?;
            (input.digest == Some(*digest)).then_some((input.items as usize, digest))
        });
        let known = Vec::from_iter(known);
        if !known.is_empty() && self.read_at != stream.inputs().len() {
            *self = Self::read(stream);
        }
        let whole = known.into_iter().filter(|(_, digest)| !self.lost.contains(*digest));
        whole.map(|(files, _)| files).max().unwrap_or(0)
    }

    /// The video with the same bytes as a source that is held, unless the stream has those under the source's name.
    pub fn under_other_name(&self, from: &Provenance) -> Option<&InputRecord> {
        let same = self.by_digest.get(from.digests.first().filter(|_| from.source.members.is_none())?)?;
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
