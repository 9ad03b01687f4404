//! A series' rows as messages, for the relay.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use ripplestream_errors::{Result, unless_lost};
use ripplestream_store::{CORRECTIONS, Segment, Stream, StreamId};
use ripplestream_streams::messages::{MessageReader, Restored};

use super::ROWS;
use super::blocks::Segments;
use super::correction::record::Correction;
use super::correction::{Corrected, Corrections};
use super::message::{Parts, restore};

#[derive(Default)]
pub(super) struct Relayed {
    blocks: Segments,
    corrections: HashMap<StreamId, Corrections>,
}

impl Relayed {
    fn corrected(&mut self, stream: &Stream, segment: &Segment) -> Result<Corrected> {
        let corrections = match self.corrections.entry(stream.id()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(Corrections::of(stream)?),
        };
        corrections.apply(stream.chain(), segment, self.blocks.part(stream.chain(), segment)?)
    }

    fn messages(
        &mut self,
        stream: &Stream,
        segment: &Segment,
        parts: Parts,
    ) -> Result<Vec<Option<Restored>>> {
        let corrected = self.corrected(stream, segment)?;
        let mut messages = restore(stream.name(), &corrected.remaining()?, parts)?.into_iter();
        let message = |&is_deleted: &bool| if is_deleted { None } else { messages.next().flatten() };
        Ok(corrected.is_deleted.iter().map(message).collect())
    }

    /// The rows of earlier commits that an edit changes, as they are now. No message says that a row is deleted.
    fn edited(&mut self, stream: &Stream, correction: &Segment) -> Result<Vec<Option<Restored>>> {
        let Correction::Edit(edit) = Correction::read(stream.chain(), correction.record)? else {
            return Ok(Vec::new());
        };
        let (mut messages, commit) = (Vec::new(), edit.target.commit);
        for segment in stream.in_commit(commit).track(ROWS).filter(|_| commit < correction.record.commit()) {
            let Some(segment) = unless_lost(segment)?.filter(|segment| edit.target.may_be_in(segment)) else {
                continue;
            };
            let mut all = self.messages(stream, &segment, Parts::Apart)?;
            let places = edit.target.places_in(&segment, &stream.chain().portions(stream.id(), &segment)?);
            messages.extend(
                edit.rows.numbers().filter_map(places).filter_map(|row| all.get_mut(row).map(Option::take)),
            );
        }
        Ok(messages)
    }
}

impl MessageReader for Relayed {
    fn read(&mut self, stream: &Stream, segment: &Segment) -> Result<Vec<Option<Restored>>> {
        match segment.track {
            CORRECTIONS => self.edited(stream, segment),
            _ => self.messages(stream, segment, Parts::Joined),
        }
    }
}
