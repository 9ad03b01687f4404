//! Finding a stream's latest representatives, so that new items link to those of earlier writes.

use std::collections::BTreeMap;

use ripplestream_errors::{Result, unless_lost};
use ripplestream_store::{RecordId, Stream};

use super::block::Block;

/// The last blocks of a stream and those that they link into, oldest first. Blocks that are damaged are passed over.
///
/// It goes back by at most `reach` blocks, and reads about as much as `memory` can hold.
pub(super) fn latest_blocks(stream: &Stream, reach: usize, memory: usize) -> Result<Vec<(RecordId, Block)>> {
    let chain = stream.chain();
    let mut blocks = BTreeMap::new();
    let mut bytes = 0;
    for segment in stream.track(0).rev().take(reach) {
        let Some(last) = unless_lost(segment)?.map(|segment| segment.record) else { continue };
        let needs = unless_lost(chain.record(last))?.map(|record| record.needs.to_vec());
        for record in needs.into_iter().flatten().chain([last]) {
            if !blocks.contains_key(&record)
                && let Some(mut block) = unless_lost(Block::read(chain, record))?
            {
                block.labels = Vec::new();
                bytes += block.items.kept.iter().map(|item| size_of::<Vec<u8>>() + item.len()).sum::<usize>();
                bytes += size_of_val(&block.items.links[..]);
                blocks.insert(record, block);
            }
        }
        if bytes >= memory {
            break;
        }
    }
    Ok(blocks.into_iter().collect())
}

/// Those of some blocks that follow the last at which positions start again, as they may after a commit is lost.
pub(super) fn with_distinct_positions(blocks: &[(RecordId, Block)]) -> &[(RecordId, Block)] {
    let overlap = blocks.windows(2).rposition(|pair| pair[1].1.items.first < pair[0].1.end());
    &blocks[overlap.map_or(0, |place| place + 1)..]
}
