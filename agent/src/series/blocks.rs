//! Fetching a chain's layouts and blocks for the decoder.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::RecordBatch;
use ripplestream_store::{Chain, RecordId, Segment, Stream, Transaction};
use ripplestream_timeseries::block::{Decoder, Layout};

use super::{KIND, ROWS, SUMMARIES};
use crate::Result;
use crate::exact::EXACT;
use crate::tally::Tally;

/// The roles of a series' records.
pub(super) const BLOCK: u8 = 0;
pub(super) const LAYOUT: u8 = 1;

/// The layout of a track's last block, which is pinned to it, and has every column that the track has ever had.
pub(super) fn last_layout(
    stream: &Stream,
    track: u8,
    decoder: &mut Decoder,
) -> Result<Option<(RecordId, Arc<Layout>)>> {
    let Some(record) = stream.pinned(track) else { return Ok(None) };
    if let Some(layout) = decoder.layout(record.0) {
        return Ok(Some((record, layout.clone())));
    }
    let layout = Layout::from_bytes(&stream.chain().read(record)?)
        .map_err(|error| stream.chain().undecodable(record, error))?;
    Ok(Some((record, decoder.add_layout(record.0, layout))))
}

/// A block's layout is the first record that it needs.
pub(super) fn layout_of(chain: &Chain, block: RecordId) -> Result<Option<RecordId>> {
    Ok(chain.record(block)?.needs.first().copied())
}

/// Loads a block and all that it needs, and returns those records, oldest first.
pub(super) fn load(chain: &Chain, block: RecordId, decoder: &mut Decoder) -> Result<Vec<u64>> {
    let wanted: Vec<u64> = chain.record(block)?.needs.iter().chain([&block]).map(|record| record.0).collect();
    for record in decoder.make_room(&wanted).into_iter().map(RecordId) {
        let bytes = chain.read(record)?;
        let loaded = match chain.record(record)?.role {
            LAYOUT => Layout::from_bytes(&bytes).map(|layout| drop(decoder.add_layout(record.0, layout))),
            _ => decoder.load(record.0, &bytes),
        };
        loaded.map_err(|error| chain.undecodable(record, error))?;
    }
    Ok(wanted)
}

/// A segment's rows, in its block's layout.
pub(super) fn rows(chain: &Chain, segment: &Segment, decoder: &mut Decoder) -> Result<RecordBatch> {
    load(chain, segment.record, decoder)?;
    let block = decoder.rows(segment.record.0).map_err(|error| chain.undecodable(segment.record, error))?;
    part_of(&block, chain, segment)
}

/// Reads the segments of one chain's commits, where thousands in a row may be of one block.
#[derive(Default)]
pub(crate) struct Segments {
    decoder: Decoder,
    block: Option<(RecordId, RecordBatch)>,
}

impl Segments {
    /// A segment's rows, in its block's layout.
    pub fn read(&mut self, chain: &Chain, segment: &Segment) -> Result<RecordBatch> {
        let (record, block) = match self.block.take().filter(|(record, _)| *record == segment.record) {
            Some(same) => same,
            None => {
                let whole = Segment::whole(segment.record, Tally::of(chain, segment.record)?.items);
                (segment.record, rows(chain, &whole, &mut self.decoder)?)
            }
        };
        part_of(&self.block.insert((record, block)).1, chain, segment)
    }
}

pub(super) fn part_of(block: &RecordBatch, chain: &Chain, segment: &Segment) -> Result<RecordBatch> {
    if segment.offset.saturating_add(segment.items) > block.num_rows() as u64 {
        return Err(chain.undecodable(segment.record, "it has too few rows").into());
    }
    Ok(block.slice(segment.offset as usize, segment.items as usize))
}

/// The layouts that a chain has, so that streams which are alike share one record.
pub(super) struct Layouts(HashMap<Vec<u8>, RecordId>);

impl Layouts {
    pub fn new(transaction: &Transaction, decoder: &mut Decoder) -> Result<Self> {
        let (mut in_use, mut layouts) = (BTreeMap::new(), HashMap::new());
        for stream in transaction.streams().filter(|stream| stream.kind() == KIND) {
            // Damage to a stream that is not being written to is no reason to refuse.
            let tracks = [ROWS, SUMMARIES, EXACT].into_iter();
            in_use.extend(tracks.filter_map(|track| last_layout(&stream, track, decoder).ok()?));
        }
        for (record, layout) in in_use {
            layouts.entry(layout.to_bytes()?).or_insert(record);
        }
        Ok(Self(layouts))
    }

    /// The record of a layout, which is put if it is new.
    pub fn record(
        &mut self,
        layout: Layout,
        transaction: &mut Transaction,
        decoder: &mut Decoder,
    ) -> Result<RecordId> {
        let record = match self.0.entry(layout.to_bytes()?) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let record = transaction.put(LAYOUT, new.key(), &[], &[])?;
                *new.insert(record)
            }
        };
        decoder.add_layout(record.0, layout);
        Ok(record)
    }
}
