//! Keeping input files byte for byte, without storing their packets a second time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use ripplestream_errors::{At, Result};
use ripplestream_store::{Layer, RecordId, Segment, Stream};
use ripplestream_streams::exact::EXACT;
use ripplestream_streams::inputs::{Source, bytes_of};
use ripplestream_streams::tally::{Tally, to_bytes};
use ripplestream_video::source::Timestamps;
use ripplestream_video::{Base, Packet, Patch};

use super::footage::Hints;
use super::held::{Digest, Digests};
use super::records::{
    Content, FILES, InputKind, InputRecord, PART, PART_BYTES, Part, SnippetRecord, Span, StoredFile, digest,
    payload,
};
use super::writer::{Appended, Writer};

/// One part copies from at most this many bytes of records. It is passed only by a file in no order at all.
const MAX_BASE_BYTES: usize = 256 << 20;

/// A record that holds some of a video file's packets.
#[derive(Clone)]
pub(super) struct Carrier {
    pub record: RecordId,
    /// The stretch of the file that they lie in.
    pub extent: Range<u64>,
}

/// The files that a recording was read from.
pub(super) struct Provenance<'a> {
    pub source: &'a Source,
    /// How many of its files the stream had already.
    pub held: usize,
    /// The digest of the input that had those, or the start of a video file.
    pub continues: Option<Digest>,
    /// A source that is never recognised has none.
    pub digests: &'a Digests,
    pub hints: Hints<'a>,
    /// What is kept of the path of its folder.
    pub folder: &'a Path,
}

impl<'a> Provenance<'a> {
    /// Of a source that is read whole, and is never recognised.
    pub fn of(source: &'a Source) -> Self {
        static NONE: Digests = Digests { so_far: Vec::new(), images: Vec::new() };
        Self {
            source,
            held: 0,
            continues: None,
            digests: &NONE,
            hints: Hints::default(),
            folder: Path::new(""),
        }
    }

    /// How many of the source's files have been read, once a recording has given so many frames.
    pub fn files_read(&self, frames: u64) -> usize {
        if self.source.members.is_none() { 1 } else { self.held + frames as usize }
    }

    pub fn digest_of(&self, files: usize) -> Option<Digest> {
        self.digests.so_far.get(files.checked_sub(1)?).copied()
    }
}

/// The stretch of a file in which some packets lie, with room for the headers that a container puts among them.
pub(super) fn extent(packets: &[Packet]) -> Option<Range<u64>> {
    let start = packets.iter().map(|packet| packet.position).min()?;
    let end = packets.iter().map(|packet| packet.position.saturating_add(packet.data.len() as u64)).max()?;
    let margin = (64 << 10) + (end - start) / 16;
    Some(start.saturating_sub(margin)..end.saturating_add(margin))
}

/// Whether a stream has frames of a video file that was stored before files were kept.
pub(crate) fn predates_files(stream: &Stream) -> bool {
    // Only a video file, or a lone image, is an input of one item.
    if !stream.inputs().iter().any(|input| input.items == 1) {
        return false;
    }
    let first_kept = InputRecord::all(stream).flatten().next().map_or(u64::MAX, |input| input.span.first);
    let snippets = stream.track(0).flatten().flat_map(|it| SnippetRecord::read(stream.chain(), it.record));
    let mut earlier = snippets.take_while(|snippet| snippet.first().number < first_kept);
    earlier.any(|snippet| snippet.first().name.is_none())
}

impl Writer<'_, '_> {
    /// Notes that a recording's frames came from memory.
    pub fn add_frames(&mut self, appended: &Appended) -> Result<()> {
        let Some(span) = appended.span else { return Ok(()) };
        InputRecord::new(InputKind::Memory, span).put(&[], self.id, self.transaction)
    }

    /// Notes which files a recording came from, and keeps them unless a preset has let them go.
    pub fn add_files(&mut self, appended: &Appended, from: &Provenance) -> Result<()> {
        // A folder may have grown by nothing but an image that is cut short.
        let empty = |last| Span { frames: 0, ..Span::of(last) };
        let Some(span) = appended.span.or(self.timeline.last.as_ref().map(empty)) else { return Ok(()) };
        let read = from.files_read(span.frames);
        let mut input = InputRecord::new(InputKind::Video, span);
        input.digest = from.digest_of(read);
        input.continues = from.continues;
        input.claimed = from.hints.date;
        input.earlier = from.hints.grown.map(|grown| grown.span);
        input.images = from.digests.images.get(from.held..read).unwrap_or_default().into();
        input.folder = from.folder.as_os_str().as_encoded_bytes().into();
        let mut paths = vec![from.source.path.clone()];
        if let Some(images) = &from.source.members {
            input.kind = InputKind::Images;
            let names = span.numbers().zip(images[from.held..].iter().map(|image| name_of(image)));
            input.odd_names = names.filter(|(_, name)| str::from_utf8(name).is_err()).collect();
            paths = images[read..].iter().cloned().chain(Timestamps::path(images)).collect();
        } else {
            input.bytes = bytes_of(&paths);
        }

        let (options, mut segments) = (self.run.options, Vec::new());
        let mut carriers = self.earlier_carriers(from.hints.grown.map_or(&[], |grown| &grown.parts));
        let is_in_view = |carrier: &Carrier| {
            self.transaction.chain().record(carrier.record).is_ok_and(|it| it.layer == Layer::View)
        };
        let is_start_in_view =
            from.hints.grown.is_none() || (!carriers.is_empty() && carriers.iter().all(is_in_view));
        let is_unchanged = is_start_in_view && !appended.is_altered && appended.other_tracks.is_empty();
        let is_all_in_view = options.is_exact() || is_unchanged;
        carriers.retain(|carrier| !is_all_in_view || is_in_view(carrier));
        carriers.extend(appended.carriers.iter().cloned());
        let layer =
            if is_all_in_view { Some(Layer::View) } else { options.keep_exact.then_some(Layer::Exact) };
        for path in paths {
            let content = layer.map(|layer| self.put_file(&path, &carriers, layer, &mut segments));
            input.files.push(StoredFile { name: name_of(&path), content: content.transpose()? });
        }
        for track in appended.other_tracks.iter().filter(|_| layer.is_none()) {
            let path = from.source.path.display();
            self.run.observer.tell(&format!("{path}: {track} is not stored; --keep-exact keeps it"));
        }
        input.put(&segments, self.id, self.transaction)
    }

    /// Notes a video file as a copy of an `earlier` one. Returns false if that cannot be read back.
    pub fn add_copy(&mut self, earlier: &InputRecord, from: &Provenance) -> Result<bool> {
        let mut segments = Vec::new();
        for part in earlier.parts() {
            let record = self.run.recall.tolerate(self.transaction.chain().record(part));
            if record.is_some_and(|record| record.layer == Layer::Exact) {
                continue;
            } else if !self.run.recall.is_sound(part) {
                return Ok(false);
            }
            segments.push(shared(part));
        }
        let mut copy = earlier.clone();
        copy.folder = from.folder.as_os_str().as_encoded_bytes().into();
        copy.files.iter_mut().for_each(|file| file.name = name_of(&from.source.path));
        copy.put(&segments, self.id, self.transaction).map(|()| true)
    }

    /// The records that hold the packets of these parts, with which a file starts.
    fn earlier_carriers(&self, parts: &[RecordId]) -> Vec<Carrier> {
        let mut carriers = Vec::new();
        for (start, &part) in (0..).step_by(PART_BYTES).zip(parts) {
            let needs =
                self.transaction.chain().record(part).map(|part| part.needs.clone()).unwrap_or_default();
            let sound = needs.into_iter().filter(|record| self.run.recall.is_sound(*record));
            carriers.extend(sound.map(|record| Carrier { record, extent: start..start + PART_BYTES as u64 }));
        }
        carriers
    }

    /// The packets are read back from their records, so a part copies only bytes that a reader will have.
    fn put_file(
        &mut self,
        path: &Path,
        carriers: &[Carrier],
        layer: Layer,
        segments: &mut Vec<Segment>,
    ) -> Result<Content> {
        let file = File::open(path).at(path)?;
        let length = file.metadata().at(path)?.len();
        let mut file = file.take(length);
        let (mut hasher, mut parts, mut bases) = (blake3::Hasher::new(), Vec::new(), BTreeMap::new());
        loop {
            let (start, mut bytes) = (hasher.count(), Vec::new());
            if file.by_ref().take(PART_BYTES as u64).read_to_end(&mut bytes).at(path)? == 0 {
                return Ok(Content { hash: hasher.finalize().into(), parts });
            }
            hasher.update(&bytes);
            let is_near = |it: &&Carrier| it.extent.start < hasher.count() && start < it.extent.end;
            let near: Vec<RecordId> = carriers.iter().filter(is_near).map(|it| it.record).collect();
            self.load_bases(&near, &mut bases)?;
            let (records, indexed): (Vec<RecordId>, Vec<&Base>) = bases.iter().unzip();
            let (patch, used) = Patch::between(&indexed, &bytes);
            let part = Part { bases: used.into_iter().map(|base| records[base]).collect(), patch };
            let segment = self.put_part(&part, layer)?;
            parts.push(segment.record);
            segments.push(segment);
            self.run.observer.step(0)?;
        }
    }

    fn load_bases(&self, records: &[RecordId], bases: &mut BTreeMap<RecordId, Base>) -> Result<()> {
        bases.retain(|record, _| records.contains(record));
        for &record in records {
            let bytes: usize = bases.values().map(Base::bytes).sum();
            if !bases.contains_key(&record) && bytes < MAX_BASE_BYTES {
                bases.insert(record, Base::new(payload(self.transaction.chain(), record)?));
            }
        }
        Ok(())
    }

    fn put_part(&mut self, part: &Part, layer: Layer) -> Result<Segment> {
        let bytes = part.to_bytes()?;
        let key = (layer == Layer::View).then(|| digest(&bytes));
        if let Some(known) = key.and_then(|key| self.run.recall.record(key)) {
            return Ok(shared(known));
        }
        let note = to_bytes(&(Tally { items: 1, ..Tally::default() }, key));
        let record = self.transaction.put_in(layer, PART, &bytes, &part.bases, &note)?;
        let Some(key) = key else { return Ok(Segment { track: EXACT, ..Segment::whole(record, 1) }) };
        self.run.recall.add_record(key, record);
        Ok(Segment { track: FILES, ..Segment::whole(record, 1) })
    }
}

/// A segment of no items keeps another file's part from being pruned, and does not count its bytes again.
fn shared(part: RecordId) -> Segment {
    Segment { track: FILES, ..Segment::whole(part, 0) }
}

pub(super) fn name_of(path: &Path) -> Vec<u8> {
    path.file_name().unwrap_or_default().as_encoded_bytes().into()
}
