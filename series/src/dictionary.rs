//! What the new blocks of one layout may link to.

use std::collections::HashSet;

use ripplestream_errors::{Result, unless_lost};
use ripplestream_store::{RecordId, Segment, Stream};
use ripplestream_streams::tally::Tally;
use ripplestream_timeseries::block::{Decoder, Encoder};

use super::blocks;

/// The dictionary starts from at most this many of a stream's last blocks, and those they link to.
const RECALLED_BLOCKS: usize = 16;

pub(super) struct Dictionary {
    pub layout: RecordId,
    pub encoder: Encoder,
    /// The blocks that it has been given or has turned down, and the tracks whose last blocks those include.
    pub blocks: HashSet<u64>,
    pub tracks: HashSet<usize>,
}

/// How far back a dictionary starts.
pub(super) struct Reach {
    /// So many rows of the track itself.
    pub own_rows: u64,
    /// So many rows in its blocks, of any stream.
    pub all_rows: u64,
}

impl Dictionary {
    pub fn new(layout: RecordId, encoder: Encoder) -> Self {
        Self { layout, encoder, blocks: HashSet::new(), tracks: HashSet::new() }
    }

    /// Adds the end of a track, so that new rows link to those of earlier runs. What is damaged is passed over.
    pub fn recall(&mut self, stream: &Stream, track: u8, reach: Reach, decoder: &mut Decoder) -> Result<()> {
        let chain = stream.chain();
        let describe = |segment: Segment| -> Result<_> {
            Ok((segment, blocks::layout_of(chain, segment.record)?, Tally::of(chain, segment.record)?))
        };
        let mut recent = Vec::new();
        let mut rows = 0;
        let mut room = reach.all_rows;
        for segment in stream.track(track).rev().take(RECALLED_BLOCKS) {
            let described = unless_lost(segment.map_err(Into::into).and_then(describe))?;
            if let Some((segment, _, tally)) = described.filter(|(_, layout, _)| *layout == Some(self.layout))
            {
                recent.extend((rows < reach.own_rows).then_some(segment.record));
                rows += segment.items;
                room = room.saturating_sub(tally.items);
            }
            if room == 0 {
                break;
            }
        }
        for block in recent.into_iter().rev() {
            if self.blocks.contains(&block.0) {
                continue;
            }
            for record in blocks::load_if_sound(chain, block, decoder)?.into_iter().flatten().skip(1) {
                if self.blocks.insert(record) && blocks::may_link_into(chain, RecordId(record))? {
                    self.encoder.remember(record, decoder)?;
                }
            }
            self.blocks.insert(block.0);
        }
        Ok(())
    }
}
