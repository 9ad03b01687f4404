//! What each record says of itself, so that figures need no decoding.

use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId};
use serde::{Deserialize, Serialize};

/// The note of each record that a segment points at, whatever the kind of stream. The summary
/// of a write and `stats` both add these up, so they describe what was really stored.
///
/// Postcard encodes it, so the order and types of the fields are part of the format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// The rows, frames or other items in the record.
    pub items: u64,
    /// What was decided about: streamlets, frames or items.
    pub decided: u64,
    /// How many of those became links.
    pub linked: u64,
    /// Whether anything reads back other than it was written.
    pub altered: bool,
    /// The worst error of each column or measure that has one.
    pub errors: Vec<(String, f64)>,
}

impl Tally {
    /// Adds the errors that values had before they were written.
    pub fn carry(&mut self, errors: &[(String, f64)]) {
        for (name, carried) in errors {
            match self.errors.iter_mut().find(|(own, _)| own == name) {
                Some((_, error)) => *error += carried,
                None => self.errors.push((name.clone(), *carried)),
            }
            self.altered = true;
        }
    }

    /// Its bytes.
    pub fn to_note(&self) -> Vec<u8> {
        to_bytes(self)
    }

    /// That of a record.
    pub fn of(chain: &Chain, record: RecordId) -> Result<Self> {
        Ok(postcard::from_bytes(&chain.record(record)?.note)
            .map_err(|error| chain.undecodable(record, error))?)
    }
}

/// Encodes one of our own types.
pub fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always encodes")
}
