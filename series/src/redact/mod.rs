//! Purging removed streams out of the blocks that they share with others or that others link to, and purging what
//! corrections hide.

mod hidden;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use ripplestream_errors::{Result, StoreError, unless_lost};
use ripplestream_store::{Chain, RecordId, Remains};
use ripplestream_timeseries::block::{Decoder, Redactor, Remaining, parent_of};

use self::hidden::Hidden;
use super::blocks::{self, BLOCK};

/// What becomes of one record.
#[derive(Debug, PartialEq)]
pub(crate) enum Redaction {
    /// These bytes take the place of the record's, under the same number, role, note and needs.
    Replace(RecordId, Vec<u8>),
    /// It still holds what was to be purged, because it is damaged, or a block that needs it is damaged or not here.
    Postpone(RecordId),
}

/// Makes new bytes for the blocks of one copy of a chain, so that they hold no value, time or text of a removed
/// stream, nor any that is deleted or replaced, but for the values that a remaining row links to. Every remaining row reads back the same, at the same
/// offset. Layouts, and blocks that need no change, give nothing, so a second run gives no replacements.
///
/// `records` must have every record that the remaining series still take in this copy: those of their segments, in
/// both layers and whether or not the bytes are here, and all that those need. It must have none of another kind
/// of stream. The dirty blocks are replaced, and so are the blocks of format 1 that carry on from them, since
/// their models learned from the removed rows.
///
/// Replacements come newest first, and must take effect in that order. Everything stays readable after each, so
/// the caller may stop anywhere. A record is never read again once it has been given, but older ones are.
///
/// # Other copies
///
/// A replaced block reads the same whether the blocks that it needs are original or replaced, so it can be sent to
/// any replica. An original block that needs a replaced one reads the same or fails, and never gives other values.
/// Hence a repair or a transfer that brings an original block from before the removal must bring what it needs in
/// the original form too.
///
/// Blocks that are written after the removal do not depend on the form, because a writer links into no block that
/// [may hold removed rows](Chain::may_hold_removed), nor into one that carries on from another.
pub(crate) fn redact<'a>(
    chain: &'a Chain,
    records: &'a BTreeMap<RecordId, Remains>,
) -> Result<impl Iterator<Item = Result<Redaction>> + 'a> {
    let hidden = Hidden::find(chain, records)?;
    let mut purge = Purge {
        chain,
        records,
        affected: affected(chain, records, &hidden)?,
        hidden,
        postponed: BTreeSet::new(),
        decoder: Decoder::default(),
        redactor: Redactor::default(),
    };
    let mut has_failed = false;
    let outcomes = records.keys().rev().filter_map(move |&record| purge.visit(record).transpose());
    // What a block that could not be visited needs must stay as it is.
    Ok(outcomes.take_while(move |outcome| !std::mem::replace(&mut has_failed, outcome.is_err())))
}

/// The dirty blocks, and those that carry on from one or may do so.
fn affected(
    chain: &Chain,
    records: &BTreeMap<RecordId, Remains>,
    hidden: &Hidden,
) -> Result<BTreeSet<RecordId>> {
    let mut affected = BTreeSet::new();
    for (&id, remaining) in records {
        let Some(record) = unless_lost(chain.record(id))?.filter(|record| record.role == BLOCK) else {
            continue;
        };
        if remaining.is_dirty || hidden.has(id) {
            affected.insert(id);
        } else if record.needs.iter().any(|need| affected.contains(need)) {
            let parent = unless_lost(chain.read(id))?.and_then(|bytes| parent_of(&bytes).ok());
            if parent.is_none_or(|parent| parent.is_some_and(|parent| affected.contains(&RecordId(parent)))) {
                affected.insert(id);
            }
        }
    }
    Ok(affected)
}

struct Purge<'a> {
    chain: &'a Chain,
    records: &'a BTreeMap<RecordId, Remains>,
    affected: BTreeSet<RecordId>,
    hidden: Hidden,
    /// The records that an affected block which stays as it is needs.
    postponed: BTreeSet<RecordId>,
    decoder: Decoder,
    redactor: Redactor,
}

impl Purge<'_> {
    fn visit(&mut self, id: RecordId) -> Result<Option<Redaction>> {
        let Some(record) = unless_lost(self.chain.record(id))? else { return Ok(None) };
        if let Some(bytes) = self.hidden.edits.remove(&id) {
            return Ok(Some(Redaction::Replace(id, bytes)));
        } else if self.hidden.unread.contains(&id) {
            self.postponed.extend(&record.needs);
            return Ok(Some(Redaction::Postpone(id)));
        }
        let Remains { items: rows, is_dirty } = &self.records[&id];
        let is_dirty = *is_dirty || self.hidden.has(id);
        let is_affected = self.affected.contains(&id);
        let may_link = !rows.is_empty() && record.needs.iter().any(|need| self.affected.contains(need));
        if !is_affected && !may_link {
            return Ok(None);
        }
        let must_stay = is_affected && self.postponed.contains(&id);
        if must_stay || unless_lost(blocks::load_kept(self.chain, id, &mut self.decoder))?.is_none() {
            self.postponed.extend(&record.needs);
            let is_here = !matches!(self.chain.read(id), Err(StoreError::NoExact(_)));
            return Ok((is_dirty && is_here).then_some(Redaction::Postpone(id)));
        }
        let undecodable = |error| self.chain.undecodable(id, error);
        if !is_affected {
            // A block is read whole, so all of its links must hold.
            let all = Remaining { rows: std::iter::once(0..u64::MAX).collect(), ..Remaining::default() };
            self.redactor.keep_links(&self.decoder, id.0, &all).map_err(undecodable)?;
            return Ok(None);
        }
        let rows = &self.hidden.remaining(id, rows);
        self.redactor.keep_links(&self.decoder, id.0, rows).map_err(undecodable)?;
        let bytes = self.redactor.redact(&self.decoder, id.0, rows).map_err(undecodable)?;
        Ok(bytes.map(|bytes| Redaction::Replace(id, bytes)))
    }
}
