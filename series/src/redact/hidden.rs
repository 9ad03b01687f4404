//! Finding what corrections hide, in blocks and in earlier corrections.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use ripplestream_errors::{Result, unless_lost};
use ripplestream_store::{CORRECTIONS, Chain, RecordId, Remains, Segment, StreamId};
use ripplestream_streams::exact::{Layered, layered_in};
use ripplestream_streams::tally::to_bytes;
use ripplestream_timeseries::block::{Decoder, Remaining};

use crate::correction::record::{Correction, ranges};
use crate::correction::{Corrections, Effect, overlay};
use crate::{ROWS, SUMMARIES, blocks, exact};

#[derive(Default)]
pub(super) struct Hidden {
    blocks: BTreeMap<RecordId, InBlock>,
    /// The bytes of each edit that has values which do not show, without those.
    pub edits: BTreeMap<RecordId, Vec<u8>>,
    /// The blocks that could not be looked into.
    pub unread: Vec<RecordId>,
}

#[derive(Default)]
struct InBlock {
    deleted: Vec<Range<u64>>,
    /// By column, the rows whose value does not show.
    cleared: BTreeMap<String, Vec<Range<u64>>>,
}

impl Hidden {
    /// Of the streams that have these records.
    pub fn find(chain: &Chain, records: &BTreeMap<RecordId, Remains>) -> Result<Self> {
        let mut corrections = HashMap::<StreamId, Corrections>::new();
        for commit in chain.commits_after(0) {
            for (stream, segment) in commit?.segments() {
                if segment.track == CORRECTIONS
                    && chain.has_stream(*stream)
                    && records.contains_key(&segment.record)
                {
                    corrections.entry(*stream).or_default().add(chain, *stream, segment.record)?;
                }
            }
        }
        let (mut hidden, mut decoder) = (Self::default(), Decoder::default());
        for commit in chain.commits_after(0).take_while(|_| !corrections.is_empty()) {
            let commit = commit?;
            for own in commit.segments().chunk_by(|a, b| a.0 == b.0) {
                let Some(corrections) = corrections.get(&own[0].0) else { continue };
                for track in [ROWS, SUMMARIES] {
                    let segments = own.iter().map(|(_, segment)| Ok(*segment));
                    for layered in layered_in(segments, track, |segment| corrections.concern(segment))? {
                        if unless_lost(hidden.add(chain, &layered, corrections, &mut decoder))?.is_none() {
                            hidden.unread.push(layered.view.record);
                        }
                    }
                }
            }
        }
        Ok(hidden)
    }

    pub fn has(&self, block: RecordId) -> bool {
        self.blocks.contains_key(&block)
    }

    /// What is to stay of a block in which the remaining streams have these rows.
    pub fn remaining(&self, block: RecordId, rows: &[Range<u64>]) -> Remaining {
        let Some(InBlock { deleted, cleared }) = self.blocks.get(&block) else {
            return Remaining { rows: rows.into(), ..Remaining::default() };
        };
        let mut stays =
            vec![false; rows.iter().chain(deleted).map(|rows| rows.end).max().unwrap_or(0) as usize];
        for (runs, flag) in [(rows, true), (deleted, false)] {
            runs.iter().for_each(|run| stays[run.start as usize..run.end as usize].fill(flag));
        }
        let rows = ranges((0..).zip(stays).filter(|(_, stays)| *stays).map(|(row, _)| row));
        Remaining { rows, cleared: cleared.clone() }
    }

    fn add(
        &mut self,
        chain: &Chain,
        layered: &Layered,
        corrections: &Corrections,
        decoder: &mut Decoder,
    ) -> Result<()> {
        let part = blocks::part(chain, &layered.view, decoder)?;
        let effects = corrections.effects(chain, &layered.view, &part)?;
        for (start, segment) in std::iter::once((0, layered.view)).chain(exact::pieces(chain, layered)?) {
            effects.iter().for_each(|effect| self.hide(effect, start, &segment));
        }
        (0..effects.len()).try_for_each(|place| {
            self.purge_edit(chain, &effects[place], &effects[place + 1..], &layered.view)
        })
    }

    /// Notes an effect for a segment that has the rows of the one that it is on, from a `start` on.
    fn hide(&mut self, effect: &Effect, start: usize, segment: &Segment) {
        let offsets = |rows: &mut dyn Iterator<Item = usize>| {
            let own = rows.filter_map(|row| row.checked_sub(start)).map(|row| row as u64);
            ranges(own.filter(|&row| row < segment.items).map(|row| segment.offset + row))
        };
        let deleted = offsets(&mut effect.deleted.iter().copied());
        if !deleted.is_empty() {
            self.blocks.entry(segment.record).or_default().deleted.extend(deleted);
        }
        for (column, _) in &effect.cells {
            let cleared = offsets(&mut effect.rows_of(column));
            if !cleared.is_empty() {
                self.blocks
                    .entry(segment.record)
                    .or_default()
                    .cleared
                    .entry(column.clone())
                    .or_default()
                    .extend(cleared);
            }
        }
    }

    fn purge_edit(
        &mut self,
        chain: &Chain,
        effect: &Effect,
        later: &[Effect],
        segment: &Segment,
    ) -> Result<()> {
        let Some(edit) = effect.edit.as_ref().filter(|_| !later.is_empty()) else { return Ok(()) };
        let mut cleared = Vec::new();
        for (column, cells) in &effect.cells {
            let mut is_hidden = vec![false; segment.items as usize];
            let rows =
                later.iter().flat_map(|later| later.deleted.iter().copied().chain(later.rows_of(column)));
            rows.for_each(|row| is_hidden[row] = true);
            cleared.push((
                column.clone(),
                cells.iter().filter(|(row, _)| is_hidden[*row]).map(|&(_, own)| (own, 0)).collect(),
            ));
        }
        let values = edit.values(chain, effect.record)?;
        let purged = overlay(&values, None, &cleared)?;
        if purged != values {
            self.edits.insert(effect.record, to_bytes(&Correction::Edit(edit.with_values(&purged)?)));
        }
        Ok(())
    }
}
