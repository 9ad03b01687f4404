//! Finding the record of a layout, so that streams which are alike share one.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use ripplestream_errors::Result;
use ripplestream_store::{RecordId, Transaction};
use ripplestream_streams::exact::EXACT;
use ripplestream_timeseries::block::{Decoder, Layout};

use super::blocks::{self, LAYOUT};
use super::{KIND, ROWS, SUMMARIES, periods};

/// The layouts that a chain has, by their bytes. They are read only once a track needs another than its own.
#[derive(Default)]
pub(super) struct Layouts(Option<HashMap<Vec<u8>, RecordId>>);

impl Layouts {
    /// The record of a layout for a track that has `pinned` so far. It is put if it is new.
    pub fn record(
        &mut self,
        layout: Layout,
        pinned: Option<RecordId>,
        transaction: &mut Transaction,
        decoder: &mut Decoder,
    ) -> Result<RecordId> {
        let bytes = layout.to_bytes()?;
        let is_same = |record: &RecordId| bytes_of(*record, transaction, decoder).as_ref() == Some(&bytes);
        if let Some(record) = pinned.filter(is_same) {
            return Ok(record);
        }
        let record = match self.0.get_or_insert_with(|| in_use(transaction, decoder)).entry(bytes) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let record = transaction.put(LAYOUT, new.key(), &[], &periods::note(&layout))?;
                *new.insert(record)
            }
        };
        decoder.add_layout(record.0, layout);
        Ok(record)
    }
}

/// A layout that cannot be read is put again by the stream that needs it.
fn bytes_of(record: RecordId, transaction: &Transaction, decoder: &mut Decoder) -> Option<Vec<u8>> {
    blocks::layout(transaction.chain(), record, decoder).ok()?.to_bytes().ok()
}

fn in_use(transaction: &Transaction, decoder: &mut Decoder) -> HashMap<Vec<u8>, RecordId> {
    let mut records = BTreeSet::new();
    for stream in transaction.streams().filter(|stream| stream.kind() == KIND) {
        records.extend([ROWS, SUMMARIES, EXACT].into_iter().filter_map(|track| stream.pinned(track)));
    }
    // Of those that are the same, the oldest stays.
    records
        .into_iter()
        .rev()
        .filter_map(|record| Some((bytes_of(record, transaction, decoder)?, record)))
        .collect()
}
