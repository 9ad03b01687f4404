//! A kind of stream that asks of the store all that series do: streams share blocks, a block needs some of the
//! ones before, as its links do, all need a pinned layout, and there is an exact layer.

use std::collections::{BTreeMap, BTreeSet};

use ripplestream_store::{Chain, Layer, RecordId, Redactor, Remains, Result, Segment, Stream, Transaction};

pub const EXACT: u8 = 2;
const BLOCK: u8 = 0;
const LAYOUT: u8 = 1;
const MAX_ANCESTORS: usize = 3;
/// A block is one of these, and then its items.
const ORIGINAL: u8 = b'o';
const REDACTED: u8 = b'r';

/// Random bytes, so that no two are alike and a search of the disk finds them.
pub type Item = [u8; 12];
const BLANK: Item = [0; 12];

/// The commits that reading a block takes.
#[derive(Clone, Debug)]
pub struct Needs {
    /// Its own, and those of the blocks that it needs.
    pub blocks: BTreeSet<u64>,
    pub layout: u64,
}

/// Appends items to some streams, in one block.
pub fn append(transaction: &mut Transaction, parts: &[(&str, Vec<Item>)], exact: bool) -> Result<Needs> {
    let streams: Vec<_> =
        parts.iter().map(|(name, _)| transaction.open_stream(name, "blocks")).collect::<Result<_>>()?;
    let first = transaction.stream(parts[0].0).unwrap();
    let pinned = first.pinned(0).filter(|layout| first.chain().read(*layout).is_ok());
    let ancestors = ancestors(&first).unwrap_or_default();
    drop(first);
    let layout = pinned.map_or_else(|| transaction.put(LAYOUT, b"layout", &[], &[]), Ok)?;
    let items = parts.iter().flat_map(|(_, items)| items.as_flattened());
    let bytes: Vec<u8> = [&ORIGINAL].into_iter().chain(items).copied().collect();
    let needs = [&[layout], &ancestors[..]].concat();
    let block = transaction.put(BLOCK, &bytes, &needs, &[])?;
    let originals =
        exact.then(|| transaction.put_in(Layer::Exact, BLOCK, &bytes, &[layout], &[])).transpose()?;
    let mut offset = 0;
    for ((name, items), stream) in parts.iter().zip(streams) {
        let segment = Segment { offset, ..Segment::whole(block, items.len() as u64) };
        transaction.append(stream, segment)?;
        if let Some(record) = originals {
            transaction.append(stream, Segment { track: EXACT, record, ..segment })?;
        }
        if transaction.stream(name).unwrap().pinned(0) != Some(layout) {
            transaction.pin(stream, 0, layout)?;
        }
        offset += segment.items;
    }
    let commit_of = |record: &RecordId| (record.0 >> 24) + 1;
    Ok(Needs {
        blocks: ancestors.iter().chain([&block]).map(commit_of).collect(),
        layout: commit_of(&layout),
    })
}

/// The blocks that a stream's next one carries on from, if it may.
fn ancestors(stream: &Stream) -> Option<Vec<RecordId>> {
    let (chain, parent) = (stream.chain(), stream.track(0).next_back()?.ok()?.record);
    let all = [&chain.record(parent).ok()?.needs[1..], &[parent]].concat();
    let is_usable = |id: &RecordId| {
        chain.may_hold_removed(*id).is_ok_and(|it| !it) && chain.read(*id).is_ok_and(|it| it[0] == ORIGINAL)
    };
    (all.len() <= MAX_ANCESTORS && all.iter().all(is_usable)).then_some(all)
}

/// A segment's items. An original block cannot be read with a redacted ancestor.
pub fn read(chain: &Chain, segment: &Segment) -> Result<Vec<Item>> {
    let bytes = chain.read(segment.record)?;
    for &need in &chain.record(segment.record)?.needs {
        if chain.read(need)?[0] == REDACTED && bytes[0] == ORIGINAL {
            return Err(chain.undecodable(segment.record, "an ancestor is redacted"));
        }
    }
    let items = &bytes[1..].as_chunks().0[segment.offset as usize..][..segment.items as usize];
    if items.contains(&BLANK) {
        return Err(chain.undecodable(segment.record, "those items are redacted"));
    }
    Ok(items.into())
}

pub fn read_all(stream: &Stream, track: u8) -> impl Iterator<Item = Result<Vec<Item>>> {
    stream.track(track).map(|segment| read(stream.chain(), &segment?))
}

pub struct Blanker;

impl Redactor for Blanker {
    fn redact(
        &self,
        chain: &Chain,
        _: &str,
        records: &BTreeMap<RecordId, Remains>,
        replace: &mut dyn FnMut(RecordId, Vec<u8>) -> Result<()>,
    ) -> Result<bool> {
        let mut affected = BTreeMap::new();
        for (&id, remains) in records {
            let Some(record) = chain.record(id).ok().filter(|record| record.role == BLOCK) else { continue };
            if remains.is_dirty || record.needs.iter().any(|need| affected.contains_key(need)) {
                affected.insert(id, record);
            }
        }
        let (mut postponed, mut is_complete) = (BTreeSet::<RecordId>::new(), true);
        for (id, record) in affected.into_iter().rev() {
            let Some(old) = chain.read(id).ok().filter(|_| !postponed.contains(&id)) else {
                postponed.extend(&record.needs);
                is_complete &= record.layer == Layer::Exact && !chain.holds(id)?;
                continue;
            };
            let is_kept = |place: usize| records[&id].items.iter().any(|kept| kept.contains(&(place as u64)));
            let items = old[1..].as_chunks().0.iter().enumerate();
            let items = items.flat_map(|(place, item)| if is_kept(place) { *item } else { BLANK });
            let new: Vec<u8> = [REDACTED].into_iter().chain(items).collect();
            if new != old {
                replace(id, new)?;
            }
        }
        Ok(is_complete)
    }
}
