//! The ways in: `ingest` for files, and `write` for one recording.

use std::fs::File;
use std::path::Path;

use ripplestream_store::{Input, Transaction};
use ripplestream_video::Detector;

use super::footage::{Origin, bytes_of, source_at};
use super::writer::Writer;
use super::{Footage, KIND, Options};
use crate::error::At;
use crate::inputs::{Feed, Kind, Source};
use crate::stats::count;
use crate::{Error, Mode, Observer, Result, Stats, Store, Stream};

/// A live stream links only to what its last snippets show, so that a commit does not cost more with age.
const RECALLED_SNIPPETS: usize = 8192;

/// Deduplicates one recording and adds it to a stream, in one commit.
///
/// Returns the figures of what was added. On any error the store stays as it was.
pub fn write(
    store: &mut Store,
    stream: &str,
    footage: Footage,
    mode: Mode,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Stats> {
    options.check()?;
    let mut transaction = store.begin()?;
    mode.open(&mut transaction, stream, KIND)?;
    let mut writer = Writer::open(
        &mut transaction,
        stream,
        None,
        options,
        &Detector::new(options.detector.clone()),
        observer,
    )?;
    let Footage { origin, annotations, .. } = footage;
    let frames = match origin {
        Origin::Path(path) => {
            let source = source_at(&path)?;
            observer.expect(bytes_of(source.files()));
            let footage = Footage {
                annotations: annotations.map(|it| it as _),
                ..Footage::of(Origin::Source(&source, 0))
            };
            append_source(&mut writer, footage, &source, 0, &digests(&source, observer)?)?
        }
        origin => {
            let (frames, bytes) = writer.append(Footage { annotations, ..Footage::of(origin) })?;
            writer.add_input(Input { bytes, digest: None, items: frames })?;
            frames
        }
    };
    if frames == 0 {
        return Err(Error::Data("there are no frames to write".into()));
    }
    writer.finish();
    crate::write::commit(transaction)
}

/// Appends a piece of a live stream. It is not noted by its digest, since the pieces never end.
pub(crate) fn append_piece(
    transaction: &mut Transaction,
    stream: &str,
    path: &Path,
    options: &Options,
    observer: &dyn Observer,
) -> Result<()> {
    let source = Source { path: path.into(), kind: Kind::Video };
    let first_recent = |stream: Stream| {
        let recent = stream.track(0).rev().take(RECALLED_SNIPPETS).map(|segment| Ok(segment?.items));
        recent.sum::<Result<u64>>().map(|frames| stream.items() - frames)
    };
    let since = transaction.stream(stream).map(first_recent).transpose()?;
    let mut writer = Writer::open(
        transaction,
        stream,
        since,
        options,
        &Detector::new(options.detector.clone()),
        observer,
    )?;
    let (frames, _) = writer.append(Footage::of(Origin::Source(&source, 0)))?;
    writer.add_input(Input { bytes: bytes_of(source.files()), digest: None, items: frames })?;
    writer.finish();
    Ok(())
}

/// Appends the footage of an `ingest`. It advances the observer by the bytes of the files.
pub(crate) fn ingest(
    transaction: &mut Transaction,
    feeds: &[Feed],
    again: bool,
    options: &Options,
    observer: &dyn Observer,
) -> Result<()> {
    options.check()?;
    if options.annotations.is_some() && feeds.iter().map(|feed| feed.sources.len()).sum::<usize>() != 1 {
        return Err(Error::Usage("--annotations describes the frames of exactly one input".into()));
    }
    let detector = Detector::new(options.detector.clone());
    for feed in feeds {
        let mut writer = Writer::open(transaction, &feed.stream, None, options, &detector, observer)?;
        for source in &feed.sources {
            let digests = digests(source, observer)?;
            let held = if again { 0 } else { files_held(&writer.inputs(), &digests) };
            let path = source.path.display();
            observer.step(bytes_of(&source.files()[..held]))?;
            if held == digests.len() {
                observer.notice(&format!(
                    "skipped {path}: stream {:?} already holds it; --again adds it again",
                    feed.stream
                ));
                continue;
            } else if held > 0 {
                observer.notice(&format!(
                    "{path}: skipped {} that the stream already holds",
                    count(held as u64, "frame")
                ));
            }
            let footage = Footage::of(Origin::Source(source, held));
            append_source(&mut writer, footage, source, held, &digests)?;
        }
        writer.finish();
    }
    Ok(())
}

/// Appends a source whose first files are `held` already, and notes it as an input. Returns its frames.
fn append_source(
    writer: &mut Writer,
    footage: Footage,
    source: &Source,
    held: usize,
    digests: &[[u8; 8]],
) -> Result<u64> {
    let (frames, _) = writer.append(footage)?;
    let files = if source.kind == Kind::Video { 1 } else { held + frames as usize };
    if frames > 0 {
        let bytes = bytes_of(&source.files()[held..files]);
        writer.add_input(Input { bytes, digest: Some(digests[files - 1]), items: files as u64 })?;
    }
    Ok(frames)
}

/// For each of a source's files, a digest of it and all before it, so that a folder that has grown is known.
fn digests(source: &Source, observer: &dyn Observer) -> Result<Vec<[u8; 8]>> {
    let mut hasher = blake3::Hasher::new();
    let digest = |path: &std::path::PathBuf| {
        observer.step(0)?;
        if source.kind != Kind::Video {
            hasher.update(path.file_name().unwrap_or_default().as_encoded_bytes());
        }
        let hash = File::open(path).and_then(|file| hasher.update_reader(file)).at(path)?.finalize();
        Ok(std::array::from_fn(|i| hash.as_bytes()[i]))
    };
    source.files().iter().map(digest).collect()
}

fn files_held(inputs: &[Input], digests: &[[u8; 8]]) -> usize {
    let is_held = |input: &&Input| {
        input.digest.is_some() && digests.get((input.items as usize).wrapping_sub(1)) == input.digest.as_ref()
    };
    inputs.iter().filter(is_held).map(|input| input.items as usize).max().unwrap_or(0)
}
