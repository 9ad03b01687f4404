//! The ways in: `ingest` for files, and `write` for one recording.

use std::path::{Path, PathBuf};

use ripplestream_errors::{Error, Result};
use ripplestream_store::{Input, Observer, Store, Stream, Transaction};
use ripplestream_streams::inputs::{Feed, Source, bytes_of};
use ripplestream_streams::text::count;
use ripplestream_streams::{Mode, Stats};
use ripplestream_video::source::Timestamp;

use super::annotations::Annotations;
use super::files::Provenance;
use super::footage::{Hints, Origin};
use super::grown::Grown;
use super::held::{Digests, Held, lacks_originals};
use super::run::Run;
use super::sifted::Sifted;
use super::writer::Writer;
use super::{Footage, KIND, NOUNS, Options, cache, dates};
use crate::claims::source_at;

/// A live stream links only to what its last snippets show, so that a commit does not cost more with age.
const RECALLED_SNIPPETS: usize = 8192;

/// Adds one recording to a stream, in one commit. It is kept exactly, unless the options ask for loss.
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
    if let Some(old) = transaction.stream(stream).filter(|_| mode == Mode::Replace) {
        cache::forget(options.cache.as_deref(), &old)?;
    }
    mode.open(&mut transaction, stream, KIND)?;
    let run = Run::across_streams(&transaction, options, observer)?;
    let mut writer = Writer::open(&mut transaction, stream, None, &run)?;
    let Footage { origin, annotations, .. } = footage;
    let frames = match origin {
        Origin::Path(path) => {
            let source = source_at(&path)?;
            observer.expect(bytes_of(source.files()));
            let sifted = Sifted::of(&source, options, observer)?;
            let digests = Digests::of(&sifted.source, observer)?;
            let hints = Hints { date: date_of(&source, options)?, listed: sifted.listed, grown: None };
            let from = Provenance { digests: &digests, hints, ..Provenance::of(&sifted.source) };
            append_source(&mut writer, &from, annotations).map_err(|error| sifted.explain(error))?
        }
        origin => {
            let appended = writer.append(Footage { annotations, ..Footage::of(origin) })?;
            writer.add_frames(&appended)?;
            writer.add_input(Input { bytes: appended.bytes, digest: None, items: appended.frames() })?;
            appended.frames()
        }
    };
    if frames == 0 {
        return Err(Error::Data("there are no frames to write".into()));
    }
    writer.finish();
    let mut stats = ripplestream_streams::commit(transaction)?.of(NOUNS);
    stats.advice = options.advice();
    Ok(stats)
}

/// Appends a piece of a live stream, in a transaction that is under way. It is not noted by its digest, since the pieces never end.
pub fn append_piece(
    transaction: &mut Transaction,
    stream: &str,
    path: &Path,
    options: &Options,
    observer: &dyn Observer,
) -> Result<()> {
    let source = Source { path: path.into(), members: None };
    let first_recent = |stream: Stream| {
        let recent = stream.track(0).flatten().rev().take(RECALLED_SNIPPETS);
        stream.items() - recent.map(|segment| segment.items).sum::<u64>()
    };
    let since = transaction.stream(stream).map(first_recent);
    let run = Run::new(transaction, options, observer)?;
    let mut writer = Writer::open(transaction, stream, since, &run)?;
    writer.timeline.is_in_order = true;
    append_source(&mut writer, &Provenance::of(&source), None)?;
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
    } else if feeds.is_empty() {
        return Ok(());
    }
    observer.expect(feeds.iter().map(Feed::bytes).sum());
    let run = Run::across_streams(transaction, options, observer)?;
    for feed in feeds {
        let mut writer = Writer::open(transaction, &feed.stream, None, &run)?;
        ingest_feed(&mut writer, feed, again)?;
        writer.finish();
    }
    Ok(())
}

fn ingest_feed(writer: &mut Writer, feed: &Feed, again: bool) -> Result<()> {
    let &Run { options, observer, .. } = writer.run;
    let dates = feed.sources.iter().map(|source| date_of(source, options)).collect::<Result<Vec<_>>>()?;
    let mut sources = Vec::from_iter(feed.sources.iter().zip(folders(&feed.sources)).zip(dates));
    if sources.iter().all(|(_, date)| date.is_some()) {
        sources.sort_by_key(|(_, date)| date.map(|date| date.nanoseconds));
    }
    let (mut held, mut has_skipped) = (Held::default(), false);
    for ((source, folder), date) in sources {
        let sifted = Sifted::of(source, options, observer)?;
        let digests = Digests::of(&sifted.source, observer)?;
        let hints = Hints { date, listed: sifted.listed, grown: None };
        let from = Provenance { digests: &digests, hints, folder: &folder, ..Provenance::of(&sifted.source) };
        let outcome = if again {
            append_source(writer, &from, None).map(|_| false)
        } else {
            append_new(writer, from, &mut held)
        };
        has_skipped |= outcome.map_err(|error| sifted.explain(error))?;
    }
    if has_skipped && (options.is_exact() || options.keep_exact) && lacks_originals(&writer.stream()) {
        observer.tell(&format!(
            "stream {:?} lacks the originals of some of what it holds; --again stores a skipped input anew",
            feed.stream
        ));
    }
    Ok(())
}

/// Appends what the stream lacks of a source. Returns whether it had any of its files.
fn append_new(writer: &mut Writer, from: Provenance, inputs: &mut Held) -> Result<bool> {
    let (observer, source) = (writer.run.observer, from.source);
    let (path, stream) = (source.path.display(), writer.name.clone());
    let Some((held, continues)) = inputs.files(&writer.stream(), from.digests) else {
        let grown =
            if source.members.is_none() { Grown::find(&writer.stream(), &source.path)? } else { None };
        if let Some(grown) = &grown {
            observer.tell(&format!(
                "{path}: skipped {} that the stream already holds",
                count(grown.span.frames, "frame")
            ));
        }
        let hints = Hints { grown: grown.as_ref(), ..from.hints };
        let from = Provenance { continues: grown.as_ref().map(|grown| grown.digest), hints, ..from };
        return append_source(writer, &from, None).map(|_| false);
    };
    observer.step(bytes_of(&source.files()[..held]))?;
    if held < source.files().len() {
        observer
            .tell(&format!("{path}: skipped {} that the stream already holds", count(held as u64, "frame")));
        append_source(writer, &Provenance { held, continues: Some(continues), ..from }, None)?;
    } else if inputs.is_of_other_time(&from) {
        append_source(writer, &from, None)?;
    } else if let Some(earlier) = inputs.under_other_name(&from) {
        if !writer.add_copy(earlier, &from)? {
            return append_source(writer, &from, None).map(|_| true);
        }
        writer.add_input(Input { bytes: bytes_of(source.files()), digest: None, items: 0 })?;
        observer.tell(&format!(
            "{path}: stream {stream:?} already holds its bytes, so only its name is added; --again adds its frames again"
        ));
    } else {
        observer.tell(&format!("skipped {path}: stream {stream:?} already holds it; --again adds it again"));
    }
    Ok(true)
}

/// Appends a source's frames and its files, and notes it as an input. Returns its frames.
fn append_source(writer: &mut Writer, from: &Provenance, annotations: Option<Annotations>) -> Result<u64> {
    let footage = Footage::of(Origin::Source(from.source, from.held));
    let appended = writer.append(Footage {
        annotations: annotations.map(|it| it as _),
        hints: from.hints,
        ..footage
    })?;
    writer.add_files(&appended, from)?;
    let files = from.files_read(appended.frames());
    if appended.frames() > 0 || from.hints.grown.is_some() {
        let known = from.hints.grown.map_or(0, |grown| grown.bytes);
        let bytes = bytes_of(&from.source.files()[from.held..files]).saturating_sub(known);
        writer.add_input(Input { bytes, digest: from.digest_of(files), items: files as u64 })?;
    }
    Ok(appended.frames())
}

fn date_of(source: &Source, options: &Options) -> Result<Option<Timestamp>> {
    if source.members.is_some() { Ok(None) } else { dates::of(&source.path, options.time_pattern.as_deref()) }
}

/// Each source's folder, from the deepest one that they are all in.
fn folders(sources: &[Source]) -> Vec<PathBuf> {
    let folder = |source: &Source| {
        let file = source.files().first().unwrap_or(&source.path);
        file.with_file_name(".").canonicalize().unwrap_or_default()
    };
    let folders: Vec<PathBuf> = sources.iter().map(folder).collect();
    let is_common = |above: &&Path| folders.iter().all(|folder| folder.starts_with(above));
    let common = folders.first().and_then(|first| first.ancestors().find(is_common));
    let depth = common.map_or(0, |common| common.components().count());
    folders.iter().map(|folder| folder.components().skip(depth).collect()).collect()
}
