//! Fetching a chain's layouts and blocks for the decoder.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use ripplestream_errors::{Error, Result, unless_lost};
use ripplestream_store::{Chain, RecordId, Segment, Stream};
use ripplestream_streams::tally::{Tally, to_bytes};
use ripplestream_timeseries::block::{BlockRows, Decoder, Layout, parent_of};

/// The roles of a series' records.
pub(super) const BLOCK: u8 = 0;
pub(super) const LAYOUT: u8 = 1;

/// Streams that were written together each have segments in a few blocks that they share. So many of those stay decoded.
const SHARED_BLOCKS: usize = 3;

/// Where the pinned layout is lost, another is sought among so many of the last blocks.
const SOUGHT_BLOCKS: usize = 16;

/// The layout of a track's last block, which is pinned to it, and has every column that the track has had. If that
/// is lost, it is the last layout that is not.
pub(super) fn last_layout(
    stream: &Stream,
    track: u8,
    decoder: &mut Decoder,
) -> Result<Option<(RecordId, Arc<Layout>)>> {
    let chain = stream.chain();
    let pinned = stream.pinned(track).map(|record| Ok(Some(record)));
    let last = std::iter::once_with(|| stream.track(track).rev().take(SOUGHT_BLOCKS)).flatten();
    for record in pinned.into_iter().chain(last.map(|segment| layout_of(chain, segment?.record))) {
        if let Some(record) = unless_lost(record)?.flatten()
            && let Some(layout) = unless_lost(layout(chain, record, decoder))?
        {
            return Ok(Some((record, layout)));
        }
    }
    Ok(None)
}

/// The schema of [`last_layout`]. Where there is none, the error tells of the damage.
pub(super) fn last_schema(stream: &Stream, track: u8, decoder: &mut Decoder) -> Result<SchemaRef> {
    let layout = match (last_layout(stream, track, decoder)?, stream.pinned(track)) {
        (Some((_, layout)), _) => layout,
        (None, Some(pinned)) => layout(stream.chain(), pinned, decoder)?,
        (None, None) => return Err(Error::Data(format!("stream {:?} has no columns", stream.name()))),
    };
    Ok(layout.schema())
}

pub(super) fn layout(chain: &Chain, record: RecordId, decoder: &mut Decoder) -> Result<Arc<Layout>> {
    if let Some(layout) = decoder.layout(record.0) {
        return Ok(layout.clone());
    }
    let layout =
        Layout::from_bytes(&chain.read(record)?).map_err(|error| chain.undecodable(record, error))?;
    Ok(decoder.add_layout(record.0, layout))
}

/// A block's layout is the first record that it needs.
pub(super) fn layout_of(chain: &Chain, block: RecordId) -> Result<Option<RecordId>> {
    Ok(chain.record(block)?.needs.first().copied())
}

/// That layout itself.
pub(super) fn layout_for(chain: &Chain, block: RecordId, decoder: &mut Decoder) -> Result<Arc<Layout>> {
    layout(
        chain,
        layout_of(chain, block)?.ok_or_else(|| chain.undecodable(block, "it has no layout"))?,
        decoder,
    )
}

/// A block's note. Its tally is followed by the columns that had errors before they were written, if there are any.
pub(super) fn note(tally: &Tally, carried: &[&String]) -> Vec<u8> {
    if carried.is_empty() { tally.to_note() } else { to_bytes(&(tally, carried)) }
}

/// The columns of a block whose errors are not only those of their bounds.
pub(super) fn carried_errors(chain: &Chain, block: RecordId) -> Result<Vec<String>> {
    let note = postcard::from_bytes::<(Tally, Vec<String>)>(&chain.record(block)?.note);
    Ok(note.map(|(_, carried)| carried).unwrap_or_default())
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

/// Loads a block with its layout and any that it carries on from, which its kept values take. What it links to may be gone.
pub(super) fn load_kept(chain: &Chain, block: RecordId, decoder: &mut Decoder) -> Result<()> {
    let record = chain.record(block)?;
    let wanted: Vec<u64> = record.needs.iter().chain([&block]).map(|record| record.0).collect();
    let absent = decoder.make_room(&wanted);
    add_kept(chain, block, decoder, |id| absent.contains(id))
}

fn add_kept(
    chain: &Chain,
    block: RecordId,
    decoder: &mut Decoder,
    is_absent: impl Fn(&u64) -> bool,
) -> Result<()> {
    layout_for(chain, block, decoder)?;
    let mut lineage = Vec::new();
    let mut next = Some(block.0);
    while let Some(id) = next.filter(&is_absent) {
        let bytes = chain.read(RecordId(id))?;
        let parent = parent_of(&bytes).map_err(|error| chain.undecodable(RecordId(id), error))?;
        lineage.push((id, bytes));
        next = parent.filter(|&parent| parent < id);
    }
    for (id, bytes) in lineage.into_iter().rev() {
        decoder.load(id, &bytes).map_err(|error| chain.undecodable(RecordId(id), error))?;
    }
    Ok(())
}

/// As [`load`], but it gives `None` if the block or anything that it needs is damaged or not here.
pub(super) fn load_if_sound(
    chain: &Chain,
    block: RecordId,
    decoder: &mut Decoder,
) -> Result<Option<Vec<u64>>> {
    if unless_lost(chain.holds(block))? != Some(true) {
        return Ok(None);
    }
    unless_lost(load(chain, block, decoder))
}

/// Whether a new block may link into this one. It may not if any copy of the store could hold it redacted.
pub(super) fn may_link_into(chain: &Chain, block: RecordId) -> Result<bool> {
    Ok(unless_lost(chain.may_hold_removed(block))? == Some(false))
}

/// The rows of a block, in its layout.
pub(super) fn whole(chain: &Chain, block: RecordId, decoder: &mut Decoder) -> Result<BlockRows> {
    load(chain, block, decoder)?;
    Ok(decoder.rows(block.0).map_err(|error| chain.undecodable(block, error))?)
}

/// A segment's rows as its block has them, without any corrections.
#[derive(Clone)]
pub(crate) struct Part {
    pub rows: RecordBatch,
    /// Those that were deleted and have been purged. They have no values.
    pub purged: Vec<Range<usize>>,
}

pub(super) fn part(chain: &Chain, segment: &Segment, decoder: &mut Decoder) -> Result<Part> {
    part_of(&whole(chain, segment.record, decoder)?, chain, segment)
}

/// As [`part`], for a segment that may be a remnant. The values that link into lost blocks are missing. It gives
/// `None` if the block's layout is lost, or one that it carries on from.
pub(super) fn remaining_part(
    chain: &Chain,
    segment: &Segment,
    decoder: &mut Decoder,
) -> Result<Option<Part>> {
    let (mut lost, mut sound) = (Vec::new(), Vec::new());
    for &need in &chain.record(segment.record)?.needs {
        if chain.is_lost(need)? {
            lost.push(need.0);
        } else {
            sound.push(need);
        }
    }
    if lost.is_empty() {
        return part(chain, segment, decoder).map(Some);
    }
    // A decoder of its own holds all of them at once.
    let mut own = Decoder::default();
    for block in sound.into_iter().chain([segment.record]) {
        let is_block = block == segment.record || chain.record(block)?.role == BLOCK;
        if is_block && unless_lost(add_kept(chain, block, &mut own, |_| true))?.is_none() {
            lost.push(block.0);
        }
    }
    if lost.contains(&segment.record.0) {
        return Ok(None);
    }
    let block = own
        .rows_without(segment.record.0, &lost)
        .map_err(|error| chain.undecodable(segment.record, error))?;
    part_of(&block, chain, segment).map(Some)
}

/// Reads the segments of one chain's commits, where thousands may be of the same few blocks.
#[derive(Default)]
pub(crate) struct Segments {
    decoder: Decoder,
    /// The latest is last.
    blocks: Vec<(RecordId, BlockRows)>,
}

impl Segments {
    pub fn part(&mut self, chain: &Chain, segment: &Segment) -> Result<Part> {
        let latest = match self.blocks.iter().rposition(|(record, _)| *record == segment.record) {
            Some(place) => self.blocks.remove(place),
            None => (segment.record, whole(chain, segment.record, &mut self.decoder)?),
        };
        let part = part_of(&latest.1, chain, segment);
        // A block that is one segment will not be asked for again.
        self.blocks.retain(|(_, block)| block.is_shared());
        self.blocks.drain(..(self.blocks.len() + 1).saturating_sub(SHARED_BLOCKS));
        self.blocks.push(latest);
        part
    }
}

pub(super) fn part_of(block: &BlockRows, chain: &Chain, segment: &Segment) -> Result<Part> {
    let rows = block
        .slice(segment.offset, segment.items)
        .map_err(|error| chain.undecodable(segment.record, error))?;
    Ok(Part { rows, purged: block.purged(segment.offset, segment.items) })
}
