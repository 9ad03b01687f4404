//! Fetching a chain's layouts and blocks for the decoder.

use std::sync::Arc;

use ripplestream_store::{Chain, RecordId, Stream};
use ripplestream_timeseries::block::{Decoder, Layout};

use crate::Result;

/// The roles of a series' records.
pub(super) const BLOCK: u8 = 0;
pub(super) const LAYOUT: u8 = 1;

/// The layout of a track's last block, which has every column that the track has ever had.
pub(super) fn last_layout(
    stream: &Stream,
    track: u8,
    decoder: &mut Decoder,
) -> Result<Option<(RecordId, Arc<Layout>)>> {
    let Some(record) =
        stream.track(track).next_back().and_then(|segment| layout_of(stream.chain(), segment.record))
    else {
        return Ok(None);
    };
    if let Some(layout) = decoder.layout(record.0) {
        return Ok(Some((record, layout.clone())));
    }
    let layout = Layout::from_bytes(&stream.chain().read(record)?)
        .map_err(|error| stream.chain().undecodable(record, error))?;
    Ok(Some((record, decoder.add_layout(record.0, layout))))
}

/// A block's layout is the first record that it needs.
pub(super) fn layout_of(chain: &Chain, block: RecordId) -> Option<RecordId> {
    chain.record(block)?.needs.first().copied()
}

/// Loads a block and all that it needs, and returns those records, oldest first.
pub(super) fn load(chain: &Chain, block: RecordId, decoder: &mut Decoder) -> Result<Vec<u64>> {
    let needs = chain.record(block).into_iter().flat_map(|record| &record.needs);
    let wanted: Vec<u64> = needs.chain([&block]).map(|record| record.0).collect();
    for record in decoder.make_room(&wanted).into_iter().map(RecordId) {
        let bytes = chain.read(record)?;
        let loaded = match chain.record(record).map(|record| record.role) {
            Some(LAYOUT) => {
                Layout::from_bytes(&bytes).map(|layout| drop(decoder.add_layout(record.0, layout)))
            }
            _ => decoder.load(record.0, &bytes),
        };
        loaded.map_err(|error| chain.undecodable(record, error))?;
    }
    Ok(wanted)
}
