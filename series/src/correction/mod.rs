//! Corrections: deletions and new values that are laid over a stream's rows as those are read.
//!
//! The rows keep their blocks and offsets, so what is not corrected is never coded again.

pub(crate) mod delete;
mod effect;
pub(crate) mod record;
pub(crate) mod summaries;

use std::collections::HashMap;

use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId, Segment, Stream};
use ripplestream_timeseries::table::TimeRange;

pub(crate) use self::effect::{Corrected, Effect, overlay};
use self::record::{Correction, Deletion};
use crate::SUMMARIES;
use crate::blocks::Part;
use crate::times::common;

/// Those of one stream.
#[derive(Default)]
pub(crate) struct Corrections {
    deletions: Vec<(RecordId, Deletion)>,
    /// The others, by the block that they concern. They are read when that is.
    by_block: HashMap<RecordId, Vec<RecordId>>,
}

impl Corrections {
    pub fn of(stream: &Stream) -> Result<Self> {
        let mut all = Self::default();
        stream.corrections().try_for_each(|segment| all.add(stream.chain(), segment?.record))?;
        Ok(all)
    }

    /// Adds one that is later than the rest.
    pub fn add(&mut self, chain: &Chain, record: RecordId) -> Result<()> {
        if let Some(block) = Correction::block_of(chain, record)? {
            self.by_block.entry(block).or_default().push(record);
        } else if let Correction::Deletion(deletion) = Correction::read(chain, record)? {
            self.deletions.push((record, deletion));
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.deletions.is_empty() && self.by_block.is_empty()
    }

    pub fn deletions(&self) -> impl Iterator<Item = &Deletion> {
        self.deletions.iter().map(|(_, deletion)| deletion)
    }

    /// Whether any of them may change a segment.
    pub fn concern(&self, segment: &Segment) -> bool {
        self.by_block.contains_key(&segment.record) || self.deletions_of(segment).next().is_some()
    }

    /// Those that name a block.
    pub fn of_block(&self, block: RecordId) -> &[RecordId] {
        self.by_block.get(&block).map_or(&[], Vec::as_slice)
    }

    /// A segment's rows as readers get them. Its time column must have been decoded.
    pub fn apply(&self, chain: &Chain, segment: &Segment, part: Part) -> Result<Corrected> {
        let effects = self.effects(chain, segment, &part)?;
        Corrected::new(chain, part, &effects)
    }

    /// What each does to a segment, oldest first.
    pub fn effects(&self, chain: &Chain, segment: &Segment, part: &Part) -> Result<Vec<Effect>> {
        let mut effects = Vec::new();
        for (record, deletion, columns) in self.deletions_of(segment) {
            if let Some(range) = TimeRange::between(part.rows.schema_ref(), deletion.interval)? {
                effects.push(Effect::of_deletion(record, range.contains(&part.rows)?, columns, part));
            }
        }
        for &record in self.of_block(segment.record) {
            effects.push(Effect::of_block(record, Correction::read(chain, record)?, segment));
        }
        effects.sort_by_key(|effect| effect.record);
        Ok(effects)
    }

    /// The deletions that may reach into a segment, each with the columns that it names on that track.
    fn deletions_of(&self, segment: &Segment) -> impl Iterator<Item = (RecordId, &Deletion, &[String])> {
        self.deletions.iter().filter(|(record, _)| *record > segment.record).filter_map(
            |(record, deletion)| {
                let (columns, seconds) = match segment.track {
                    SUMMARIES => (deletion.figures.as_ref()?, deletion.interval.seconds()),
                    _ => (&deletion.columns, deletion.seconds),
                };
                common(Some(seconds), segment.seconds).map(|_| (*record, deletion, &columns[..]))
            },
        )
    }
}
