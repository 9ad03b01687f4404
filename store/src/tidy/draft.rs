//! Making one fold.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::files::fold::Fold;
use crate::files::roster::Roster;
use crate::files::seal::Sealed;
use crate::files::{FoldName, Name, digest, md5};
use crate::folds::{Span, Spans};
use crate::{Chain, Commit, Error, Input, Layer, Observer, Record, RecordId, Result, Segment, StreamId};

/// The role of the empty record that stands in for the items of streams which this copy has given up.
const VOID: u8 = 255;
/// About so many segments are in memory at once. More are coded in several rounds, each of some streams.
const SEGMENTS_AT_ONCE: usize = 1 << 17;

/// Codes the items of many small records again as a few large ones. Only a kind of stream knows how.
pub trait Recoder: Debug + Send + Sync {
    /// Whether it can do so for streams of a kind.
    fn recodes(&self, kind: &str) -> bool;

    /// Appends to a fold just the items that these segments have, in the same order on each track. They come stream
    /// by stream. The items of one segment must stay in one record.
    fn recode(
        &self,
        chain: &Chain,
        kind: &str,
        segments: &[(StreamId, Segment)],
        fold: &mut FoldDraft,
        observer: &dyn Observer,
    ) -> Result<()>;
}

/// A fold in the making.
pub struct FoldDraft {
    fold: Fold,
    /// The bytes of its records.
    pieces: Vec<Vec<u8>>,
    segments: Vec<(StreamId, Segment)>,
}

impl FoldDraft {
    /// The number that the next record will get.
    pub fn next_record(&self) -> Result<RecordId> {
        self.fold.id_of(self.pieces.len()).ok_or(Error::Invalid("a fold may have at most 65,536 records"))
    }

    /// Adds a record, which may need only the fold's own. See [`Record`] for the meaning of the arguments.
    pub fn put(&mut self, role: u8, bytes: Vec<u8>, needs: &[RecordId], note: Vec<u8>) -> Result<RecordId> {
        let id = self.next_record()?;
        if !needs.iter().all(|need| self.fold.has(*need)) {
            return Err(Error::Invalid("a fold needs a record that it does not have"));
        }
        let (length, needs) = (bytes.len() as u64, needs.into());
        self.fold.records.push(Arc::new(Record {
            layer: Layer::View,
            role,
            length,
            needs,
            note,
            place: None,
        }));
        self.pieces.push(bytes);
        Ok(id)
    }

    /// Appends some of a record's items to a stream.
    pub fn append(&mut self, stream: StreamId, segment: Segment) {
        self.segments.push((stream, segment));
    }

    /// Appends the items of some segments, which come stream by stream.
    fn recode(
        &mut self,
        chain: &Chain,
        mut segments: Vec<(StreamId, Segment)>,
        recoder: &dyn Recoder,
        observer: &dyn Observer,
    ) -> Result<()> {
        let (expected, before) = (items_by_track(&segments), self.segments.len());
        let kind_of =
            |stream: &StreamId| chain.has_stream(*stream).then(|| chain.index.stream(*stream).kind.as_str());
        for kind in BTreeSet::from_iter(expected.keys().map(|(stream, _)| kind_of(stream))) {
            let own = Vec::from_iter(segments.extract_if(.., |(stream, _)| kind_of(stream) == kind));
            segments.shrink_to_fit();
            match kind {
                Some(kind) => recoder.recode(chain, kind, &own, self, observer)?,
                None => self.append_void(&own)?,
            }
        }
        let made = &self.segments[before..];
        if items_by_track(made) != expected || !made.iter().all(|(_, segment)| self.fold.has(segment.record))
        {
            return Err(Error::Invalid("a fold does not have the items of its commits"));
        }
        Ok(())
    }

    /// Appends as many items as these segments have, which are not there.
    fn append_void(&mut self, segments: &[(StreamId, Segment)]) -> Result<()> {
        let record = self.put(VOID, Vec::new(), &[], Vec::new())?;
        for ((stream, track), items) in items_by_track(segments) {
            self.append(stream, Segment { track, ..Segment::whole(record, items) });
        }
        Ok(())
    }
}

/// Some commits as they add up, but for their segments.
struct Gathered {
    commit: Commit,
    /// The number of segments of each stream, and a hash of the records of those that this copy has.
    segments: BTreeMap<StreamId, usize>,
    records: u64,
    additions: Vec<u64>,
    inputs: BTreeMap<StreamId, Vec<Input>>,
    pins: BTreeMap<(StreamId, u8), RecordId>,
    memos: BTreeMap<String, Vec<u8>>,
    roster: Roster,
    md5: Option<u128>,
}

impl Gathered {
    fn new(commits: &RangeInclusive<u64>) -> Self {
        let (first, last) = commits.clone().into_inner();
        let commit = Commit { number: last, folded_from: Some(first), ..Commit::default() };
        let (segments, records, additions, inputs, pins, memos) = Default::default();
        Self {
            commit,
            segments,
            records,
            additions,
            inputs,
            pins,
            memos,
            roster: Roster::starting_at(first),
            md5: Some(0),
        }
    }

    fn add(&mut self, chain: &Chain, span: &Span) -> Result<()> {
        let commit = chain.commit_over(span)?;
        if self.commit.folded_from == Some(span.first()) {
            self.commit.parent = commit.parent;
        }
        (self.commit.digest, self.commit.unix_seconds) = (commit.digest, commit.unix_seconds);
        self.commit.streams.extend_from_slice(&commit.streams);
        for (stream, segment) in &commit.segments {
            *self.segments.entry(*stream).or_default() += 1;
            if chain.has_stream(*stream) {
                self.records = self.records.rotate_left(5).wrapping_add(segment.record.0);
            }
        }
        commit.inputs.iter().for_each(|&(stream, input)| self.add_input(stream, input));
        self.pins.extend(commit.pins.iter().map(|&(stream, (track, record))| ((stream, track), record)));
        self.memos.extend(commit.memos.iter().cloned());
        let md5 = match span.fold {
            Some(name) => {
                let fold = chain.shelf.fold(name)?;
                self.additions.extend(fold.additions.iter().filter(|commit| span.commits.contains(commit)));
                self.roster.add_part(&*chain.shelf.roster(name)?, &span.commits);
                fold.md5.filter(|_| name.commits() == span.commits)
            }
            None => {
                self.additions.extend(commit.streams.iter().map(|_| commit.number));
                self.roster.add_commit(&commit);
                md5_of_files(chain, &commit)?
            }
        };
        self.md5 = self.md5.zip(md5).map(|(earlier, own)| earlier ^ own);
        Ok(())
    }

    /// Inputs without a digest are only counted, so those that follow each other become one.
    fn add_input(&mut self, stream: StreamId, input: Input) {
        let own = self.inputs.entry(stream).or_insert_with(|| Vec::with_capacity(1));
        match own.last_mut().filter(|last| last.digest.is_none() && input.digest.is_none()) {
            Some(last) => (last.bytes, last.items) = (last.bytes + input.bytes, last.items + input.items),
            None => own.push(input),
        }
    }
}

fn md5_of_files(chain: &Chain, commit: &Commit) -> Result<Option<u128>> {
    let mut all = 0;
    for name in commit.named_packs().map(|(_, name, _)| name).chain([Name::Commit(commit.number)]) {
        let Some(bytes) =
            chain.shelf.length(name)?.map(|_| chain.shelf.unchecked(name)).transpose()?.flatten()
        else {
            return Ok(None);
        };
        all ^= md5(&bytes);
    }
    Ok(Some(all))
}

fn items_by_track(segments: &[(StreamId, Segment)]) -> BTreeMap<(StreamId, u8), u64> {
    let mut all = BTreeMap::new();
    for (stream, segment) in segments {
        *all.entry((*stream, segment.track)).or_default() += segment.items;
    }
    all
}

/// The name and the bytes of a fold of some commits. They need not all be shown, as long as they are here.
pub(super) fn make(
    chain: &Chain,
    commits: RangeInclusive<u64>,
    recoder: &dyn Recoder,
    observer: &dyn Observer,
) -> Result<(FoldName, Vec<u8>)> {
    let spans = Vec::from_iter(Spans::new(&*chain.shelf, *commits.start()..commits.end() + 1));
    let mut gathered = Gathered::new(&commits);
    for span in &spans {
        observer.step(0)?;
        gathered.add(chain, span)?;
    }
    let Gathered { mut commit, segments, records, additions, inputs, pins, memos, roster, md5 } = gathered;
    let (entries, (sealed_roster, _)) = (roster.entries(), roster.seal(&chain.directory.path)?);
    drop(roster);
    commit.inputs =
        inputs.into_iter().flat_map(|(id, own)| own.into_iter().map(move |it| (id, it))).collect();
    commit.pins = pins.into_iter().map(|((stream, track), record)| (stream, (track, record))).collect();
    commit.memos = memos.into_iter().collect();
    let is_lacking = |stream: &StreamId| !chain.has_stream(*stream) && chain.index.exists(*stream);
    let lacks = segments.keys().copied().filter(is_lacking).collect();
    // Copies that fold the same records alike give their folds the same bytes.
    let [salt] = digest(&[env!("CARGO_PKG_VERSION").as_bytes(), &records.to_le_bytes()].concat());

    let (records, pieces) = Default::default();
    let fold = Fold { commit: Arc::new(commit), additions, salt, records, pieces, lacks, entries, md5 };
    let mut draft = FoldDraft { fold, pieces: Vec::new(), segments: Vec::new() };
    for streams in rounds(segments) {
        let mut segments = Vec::new();
        for span in &spans {
            let commit = chain.commit_over(span)?;
            segments.extend(commit.segments.iter().filter(|(stream, _)| streams.contains(stream)));
        }
        chain.shelf.folds.forget_roster();
        segments.sort_by_key(|(stream, _)| *stream);
        draft.recode(chain, segments, recoder, observer)?;
    }
    let FoldDraft { mut fold, mut pieces, segments } = draft;
    let commit = Arc::make_mut(&mut fold.commit);
    commit.segments = segments;
    commit.sort();
    pieces.push(sealed_roster);
    fold.encode(&pieces, &chain.directory.path)
}

/// Divides streams that have so many segments into those that are coded together.
fn rounds(segments: BTreeMap<StreamId, usize>) -> Vec<RangeInclusive<StreamId>> {
    let (mut rounds, mut taken) = (Vec::<RangeInclusive<StreamId>>::new(), 0);
    for (stream, own) in segments {
        match rounds.last_mut().filter(|_| taken + own <= SEGMENTS_AT_ONCE) {
            Some(last) => (*last, taken) = (*last.start()..=stream, taken + own),
            None => {
                rounds.push(stream..=stream);
                taken = own;
            }
        }
    }
    rounds
}
