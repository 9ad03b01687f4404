//! Corrections: deletions and new values that are laid over a stream's rows as those are read.
//!
//! The rows keep their blocks and offsets, so what is not corrected is never coded again.

pub(crate) mod delete;
mod effect;
pub(crate) mod record;
pub(crate) mod summaries;
mod target;

use std::collections::BTreeMap;

use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId, Segment, Stream, StreamId};
use ripplestream_timeseries::table::TimeRange;

pub(crate) use self::effect::{Corrected, Effect, overlay};
use self::record::{Correction, Deletion};
pub(crate) use self::target::Target;
use crate::SUMMARIES;
use crate::blocks::Part;
use crate::times::common;

/// Those of one stream.
#[derive(Default)]
pub(crate) struct Corrections {
    deletions: Vec<(RecordId, Deletion)>,
    /// The others, by the commit whose rows they name. They are read when those are.
    by_commit: BTreeMap<u64, Vec<(RecordId, Target)>>,
    /// It is known once there are any.
    stream: Option<StreamId>,
}

impl Corrections {
    pub fn of(stream: &Stream) -> Result<Self> {
        let mut all = Self::default();
        stream.corrections().try_for_each(|segment| all.add(stream.chain(), stream.id(), segment?.record))?;
        Ok(all)
    }

    /// Adds one that is later than the rest.
    pub fn add(&mut self, chain: &Chain, stream: StreamId, record: RecordId) -> Result<()> {
        self.stream = Some(stream);
        if let Some(target) = Correction::target_of(chain, record)? {
            self.by_commit.entry(target.commit).or_default().push((record, target));
        } else if let Correction::Deletion(deletion) = Correction::read(chain, record)? {
            self.deletions.push((record, deletion));
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.deletions.is_empty() && self.by_commit.is_empty()
    }

    pub fn deletions(&self) -> impl Iterator<Item = &Deletion> {
        self.deletions.iter().map(|(_, deletion)| deletion)
    }

    /// Whether any of them may change a segment.
    pub fn concern(&self, segment: &Segment) -> bool {
        self.naming(segment).next().is_some() || self.deletions_of(segment).next().is_some()
    }

    /// Those that may name rows of a segment.
    pub fn naming(&self, segment: &Segment) -> impl Iterator<Item = RecordId> {
        let near = self.by_commit.range(segment.record.commits()).flat_map(|(_, own)| own);
        near.filter(|(_, target)| target.may_be_in(segment)).map(|(record, _)| *record)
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
        if let Some(stream) = self.stream.filter(|_| self.naming(segment).next().is_some()) {
            let portions = chain.portions(stream, segment)?;
            let near = portions.iter().filter_map(|portion| self.by_commit.get(&portion.commit)).flatten();
            for &(record, target) in near.filter(|(_, target)| target.may_be_in(segment)) {
                let places = target.places_in(segment, &portions);
                effects.push(Effect::of_rows(record, Correction::read(chain, record)?, places));
            }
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
