//! Which rows go into which new block.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId, Segment, StreamId};
use ripplestream_streams::tally::Tally;
use ripplestream_timeseries::block::{Decoder, Layout};

use crate::blocks;

/// A stretch of so many rows gets a block of its own.
const OWN_ROWS: u64 = 1024;
/// The most rows that shorter ones share a block of. Reading one stream's takes the whole block.
const SHARED_ROWS: u64 = 4096;

/// Consecutive segments of one track that have the same layout, and fit in one block.
pub(super) struct Stretch<'a> {
    pub stream: StreamId,
    pub track: u8,
    /// Its place among the plan's layouts.
    pub layout: usize,
    /// The columns whose errors are not only those of their bounds.
    pub carried: Vec<String>,
    pub rows: u64,
    segments: Vec<&'a Segment>,
    /// How many stretches of its track come before it.
    rank: usize,
}

impl Stretch<'_> {
    /// Its segments that have rows.
    pub fn filled(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().copied().filter(|segment| segment.items > 0)
    }

    /// Those with the same can share a block.
    fn kind(&self) -> (usize, u8, usize, &[String]) {
        (self.rank, self.track, self.layout, &self.carried)
    }
}

/// What an old block's commit says of it.
struct Source {
    layout: usize,
    carried: Vec<String>,
    tally: Tally,
}

#[derive(Default)]
pub(super) struct Plan<'a> {
    /// No two are the same.
    pub layouts: Vec<Arc<Layout>>,
    /// The place of each, by its bytes and by the records that have it.
    by_bytes: HashMap<Vec<u8>, usize>,
    by_record: HashMap<Option<RecordId>, usize>,
    sources: HashMap<RecordId, Source>,
    /// In the order of their new blocks, which is also that of each track.
    stretches: Vec<Stretch<'a>>,
}

impl<'a> Plan<'a> {
    pub fn new(chain: &Chain, segments: &'a [(StreamId, Segment)]) -> Result<Self> {
        let (mut plan, mut decoder) = (Self::default(), Decoder::default());
        let mut latest = HashMap::<(StreamId, u8), usize>::new();
        for &(stream, ref segment) in segments {
            plan.add_source(chain, segment.record, &mut decoder)?;
            let Source { layout, carried, .. } = &plan.sources[&segment.record];
            let last = latest.get(&(stream, segment.track)).map(|&place| &mut plan.stretches[place]);
            let room = plan.layouts[*layout].block_rows() as u64;
            match last {
                Some(last)
                    if last.layout == *layout
                        && last.carried == *carried
                        && last.rows + segment.items <= room =>
                {
                    last.rows += segment.items;
                    last.segments.push(segment);
                }
                last => {
                    let rank = last.map_or(0, |last| last.rank + 1);
                    let (track, layout, carried, rows) =
                        (segment.track, *layout, carried.clone(), segment.items);
                    latest.insert((stream, track), plan.stretches.len());
                    plan.stretches.push(Stretch {
                        stream,
                        track,
                        layout,
                        carried,
                        rows,
                        segments: vec![segment],
                        rank,
                    });
                }
            }
        }
        plan.stretches.sort_by(|a, b| a.kind().cmp(&b.kind()));
        Ok(plan)
    }

    /// The stretches of each new block.
    pub fn blocks(&self) -> Vec<&[Stretch<'a>]> {
        let mut rows = 0;
        let shares = |last: &Stretch, next: &Stretch| {
            let room = SHARED_ROWS.min(self.layouts[next.layout].block_rows() as u64);
            rows += last.rows.max(1);
            let shares =
                last.kind() == next.kind() && last.rows.max(next.rows) < OWN_ROWS && rows + next.rows <= room;
            rows = if shares { rows } else { 0 };
            shares
        };
        self.stretches.chunk_by(shares).collect()
    }

    /// The number of values in a new block.
    pub fn values(&self, block: &[Stretch]) -> usize {
        block.iter().map(|stretch| stretch.rows as usize).sum::<usize>()
            * self.layouts[block[0].layout].width()
    }

    /// That of an old block.
    pub fn tally(&self, block: RecordId) -> &Tally {
        &self.sources[&block].tally
    }

    fn add_source(&mut self, chain: &Chain, block: RecordId, decoder: &mut Decoder) -> Result<()> {
        let Entry::Vacant(source) = self.sources.entry(block) else { return Ok(()) };
        let layout = match self.by_record.entry(blocks::layout_of(chain, block)?) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => {
                let layout = blocks::layout_for(chain, block, decoder)?;
                let place = *self.by_bytes.entry(layout.to_bytes()?).or_insert(self.layouts.len());
                self.layouts.extend((place == self.layouts.len()).then_some(layout));
                *unknown.insert(place)
            }
        };
        source.insert(Source {
            layout,
            carried: blocks::carried_errors(chain, block)?,
            tally: Tally::of(chain, block)?,
        });
        Ok(())
    }
}
