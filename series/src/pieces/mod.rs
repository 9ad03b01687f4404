//! Series as a query engine takes them: the pieces that many streams have in blocks, to be read, outlined or skipped.

mod reader;

use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use ripplestream_errors::Result;
use ripplestream_store::{Place, RecordId, Segment, Stream};
use ripplestream_timeseries::block::Decoder;

use crate::correction::Corrections;
use crate::description::{DESCRIPTION, Description};
use crate::{KIND, ROWS, blocks};

pub use self::reader::{Decoded, Reader};

/// The schema of each series, with its units and tags. Streams that are alike share one.
pub fn schemas<'a>(streams: impl IntoIterator<Item = &'a Stream>) -> Result<Vec<SchemaRef>> {
    let mut known = HashMap::<_, SchemaRef>::new();
    let schema = |stream: &'a Stream| {
        stream.require_kind(KIND)?;
        let key = (stream.chain().writer(), stream.pinned(ROWS), stream.pinned(DESCRIPTION));
        if let Some(schema) = known.get(&key).filter(|_| key.1.is_some()) {
            return Ok(schema.clone());
        }
        let schema = blocks::last_schema(&stream.clone().with_remnants(), ROWS, &mut Decoder::default())?;
        let schema = Description::of(stream)?.on(&schema);
        known.insert(key, schema.clone());
        Ok(schema)
    };
    streams.into_iter().map(schema).collect()
}

/// One stream's rows in one block.
#[derive(Clone)]
pub struct Piece {
    source: Arc<Source>,
    segment: Segment,
    place: Place,
}

struct Source {
    number: usize,
    stream: Stream,
    corrections: Corrections,
}

impl Piece {
    /// The number that its stream was given.
    pub fn stream(&self) -> usize {
        self.source.number
    }

    /// The number of its rows, with any that are deleted.
    pub fn rows(&self) -> u64 {
        self.segment.items
    }

    /// Its least and greatest time, rounded down to whole seconds.
    pub fn seconds(&self) -> Option<(i64, i64)> {
        self.segment.seconds
    }

    /// Whether they are in one block.
    pub fn shares_block(&self, other: &Self) -> bool {
        self.segment.record == other.segment.record && self.has_writer_of(other)
    }

    /// Whether the next can be [read](Reader::decode) with it as one run of rows.
    pub fn joins(&self, next: &Self) -> bool {
        self.shares_block(next)
            && self.segment.offset + self.segment.items == next.segment.offset
            && !self.is_corrected()
            && !next.is_corrected()
    }

    fn has_writer_of(&self, other: &Self) -> bool {
        self.source.stream.chain().writer() == other.source.stream.chain().writer()
    }

    /// Whether corrections may have changed or deleted any of its rows.
    pub fn is_corrected(&self) -> bool {
        self.source.corrections.concern(&self.segment)
    }

    /// The same rows as the store has them now, in the order of their blocks. It is for pieces that have been folded.
    pub fn find_again(pieces: &[Self]) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for Self { source, segment, place } in pieces {
            let now = source.stream.find_again(segment, *place)?;
            found.extend(now.into_iter().map(|(segment, place)| Self {
                source: source.clone(),
                segment,
                place,
            }));
        }
        for own in found.chunk_by_mut(Self::has_writer_of) {
            own.sort_by_key(|piece| (piece.segment.record, piece.segment.offset));
        }
        Ok(found)
    }
}

/// The pieces of many streams, writer by writer and in the order of their blocks, so that each commit is read once and
/// each block decoded once. Commits are read as they are reached.
pub struct Pieces {
    cursors: Vec<Cursor>,
    /// The place of each stream's cursor, by the stream's number.
    places: HashMap<usize, usize>,
    /// The next piece of each cursor, the first to come being the greatest.
    heads: BinaryHeap<(Rank, usize)>,
    is_backward: bool,
}

/// A writer, a block and an offset in it.
type Rank = (i64, i128, i128);

struct Cursor {
    source: Arc<Source>,
    writer: i64,
    seconds: Option<RangeInclusive<i64>>,
    /// The commits and folds that are still to come, and what is left of the one that the head is in.
    spans: Box<dyn DoubleEndedIterator<Item = ripplestream_store::Result<Vec<(Segment, Place)>>> + Send>,
    pending: VecDeque<(Segment, Place)>,
    head: Option<Piece>,
}

impl Pieces {
    /// Each stream comes after a number of the caller's, and before the seconds that its pieces must reach into. With
    /// `is_backward` the pieces that were written last come first.
    pub fn new<'a>(
        streams: impl IntoIterator<Item = (usize, &'a Stream, Option<RangeInclusive<i64>>)>,
        is_backward: bool,
    ) -> Result<Self> {
        let mut pieces =
            Self { cursors: Vec::new(), places: HashMap::new(), heads: BinaryHeap::new(), is_backward };
        let mut writers = HashMap::new();
        for (place, (number, stream, seconds)) in streams.into_iter().enumerate() {
            let count = writers.len() as i64;
            let writer = *writers.entry(stream.chain().writer()).or_insert(count);
            let stream = stream.clone().with_remnants();
            let source = Arc::new(Source { number, corrections: Corrections::of(&stream)?, stream });
            let spans = Box::new(source.near(seconds.clone()).placed(ROWS));
            pieces.cursors.push(Cursor {
                source,
                writer,
                seconds,
                spans,
                pending: VecDeque::new(),
                head: None,
            });
            pieces.places.insert(number, place);
            pieces.advance(place)?;
        }
        Ok(pieces)
    }

    /// From now on a stream's pieces must reach this second. It is for pieces that come backward.
    pub fn raise(&mut self, stream: usize, second: i64) {
        let Some(cursor) = self.places.get(&stream).map(|&place| &mut self.cursors[place]) else { return };
        let (first, last) = cursor.seconds.clone().map_or((i64::MIN, i64::MAX), RangeInclusive::into_inner);
        if let Some(head) = cursor.head.as_ref().filter(|_| second > first) {
            cursor.seconds = Some(second..=last);
            cursor.spans =
                Box::new(cursor.source.near(cursor.seconds.clone()).before(head.place).placed(ROWS));
        }
    }

    /// Whether the next piece is in the same block as this one.
    pub fn continues(&self, piece: &Piece) -> bool {
        let next = self.heads.peek().and_then(|(_, place)| self.cursors[*place].head.as_ref());
        next.is_some_and(|next| piece.shares_block(next))
    }

    fn advance(&mut self, place: usize) -> Result<()> {
        let cursor = &mut self.cursors[place];
        cursor.head = cursor.next(self.is_backward)?;
        if let Some(Piece { segment: Segment { record: RecordId(block), offset, .. }, .. }) = cursor.head {
            let sign = if self.is_backward { 1 } else { -1 };
            self.heads.push(((-cursor.writer, sign * i128::from(block), sign * i128::from(offset)), place));
        }
        Ok(())
    }
}

impl Iterator for Pieces {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (_, place) = self.heads.pop()?;
            let cursor = &mut self.cursors[place];
            let piece = cursor.head.take().filter(|head| cursor.wants(&head.segment));
            if let Some(outcome) = self.advance(place).map(|()| piece).transpose() {
                return Some(outcome);
            }
        }
    }
}

impl Source {
    fn near(&self, seconds: Option<RangeInclusive<i64>>) -> Stream {
        seconds.map_or_else(|| self.stream.clone(), |seconds| self.stream.around(seconds))
    }
}

impl Cursor {
    fn next(&mut self, is_backward: bool) -> Result<Option<Piece>> {
        loop {
            match if is_backward { self.pending.pop_back() } else { self.pending.pop_front() } {
                Some((segment, place)) if self.wants(&segment) => {
                    return Ok(Some(Piece { source: self.source.clone(), segment, place }));
                }
                Some(_) => {}
                None => match if is_backward { self.spans.next_back() } else { self.spans.next() } {
                    Some(segments) => self.pending = segments?.into(),
                    None => return Ok(None),
                },
            }
        }
    }

    fn wants(&self, segment: &Segment) -> bool {
        let reaches = |wanted: &RangeInclusive<i64>| {
            segment.seconds.is_some_and(|(first, last)| first <= *wanted.end() && last >= *wanted.start())
        };
        segment.items > 0 && self.seconds.as_ref().is_none_or(reaches)
    }
}
