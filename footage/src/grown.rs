//! Recognising an input that starts with what the stream has: a video file that has grown, or a folder that gains
//! frames as it drops its oldest.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use ripplestream_errors::{At, Result};
use ripplestream_store::{RecordId, Stream};
use ripplestream_video::SECOND;
use ripplestream_video::source::Known;

use super::files::name_of;
use super::held::{Digest, shortened};
use super::records::{FILES, InputKind, InputRecord, SnippetRecord, Span};

/// An input is looked for among so many of the stream's last, so that a write does not cost more with age.
const RECENT_INPUTS: usize = 64;
/// No frame is decoded more than this after one that is shown later.
const REORDERING: i64 = 5 * SECOND;

/// What a stream has of a video file from when that was shorter.
pub(super) struct Grown {
    /// All frames that it has given.
    pub span: Span,
    pub known: Known,
    pub digest: Digest,
    pub bytes: u64,
    /// Its parts, if it was kept.
    pub parts: Vec<RecordId>,
}

impl Grown {
    pub fn find(stream: &Stream, path: &Path) -> Result<Option<Self>> {
        let is_it = |input: &InputRecord| {
            input.kind == InputKind::Video && input.files.iter().any(|it| it.name == name_of(path))
        };
        let length = path.metadata().at(path)?.len();
        for input in
            newest_first(stream).take(RECENT_INPUTS).filter(|input| is_it(input) && input.bytes < length)
        {
            let mut hasher = blake3::Hasher::new();
            File::open(path).and_then(|file| hasher.update_reader(file.take(input.bytes))).at(path)?;
            let digest = shortened(&hasher);
            if input.digest == Some(digest) {
                let (span, parts) = (input.whole_span(), input.parts().collect());
                return Ok(Some(Self {
                    span,
                    known: known(stream, span),
                    digest,
                    bytes: input.bytes,
                    parts,
                }));
            }
        }
        Ok(None)
    }
}

fn known(stream: &Stream, Span { frames, times: (first, last), .. }: Span) -> Known {
    let until = last.saturating_sub(REORDERING).max(first);
    let seconds = until.div_euclid(SECOND)..=last.div_euclid(SECOND);
    let near = stream.around(seconds.clone()).track(0).flatten();
    let near = near.filter(|segment| {
        segment.seconds.is_some_and(|(from, to)| to >= *seconds.start() && from <= *seconds.end())
    });
    let entries =
        near.flat_map(|segment| SnippetRecord::read(stream.chain(), segment.record)).flat_map(|it| it.frames);
    let times = entries.map(|frame| frame.time).filter(|time| (until..=last).contains(time)).chain([last]);
    Known { frames, until: until - first, times: times.map(|time| time - first).collect() }
}

/// How many of a folder's first images the stream has as the end of an earlier input, and that input's digest.
pub(super) fn overlap(
    stream: &Stream,
    images: &[Digest],
    is_whole: impl Fn(&Digest) -> bool,
) -> Option<(usize, Digest)> {
    let ends_in = |input: &InputRecord| images.iter().position(|image| input.images.last() == Some(image));
    let (held, latest) =
        newest_first(stream).take(RECENT_INPUTS).find_map(|input| Some((ends_in(&input)? + 1, input)))?;
    let mut sought: HashSet<&Digest> = images[..held].iter().collect();
    for input in newest_first(stream).filter(|input| input.digest.as_ref().is_some_and(&is_whole)) {
        input.images.iter().for_each(|image| _ = sought.remove(image));
        if sought.is_empty() {
            return Some((held, latest.digest?));
        }
    }
    None
}

fn newest_first(stream: &Stream) -> impl Iterator<Item = InputRecord> {
    stream
        .track(FILES)
        .rev()
        .flatten()
        .filter_map(|segment| InputRecord::read(stream.chain(), segment.record).ok()?)
}
