//! What each record says of itself, so that figures need no decoding.

use std::collections::BTreeMap;

use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId};
use serde::{Deserialize, Serialize};

/// The note of each record that a segment points at, whatever the kind of stream. The summary
/// of a write and `stats` both add these up, so they describe what was really stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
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
    /// For each of those, how far its total moved and the sum of its magnitudes. It is empty if they are not known.
    pub totals: Vec<[f32; 2]>,
    /// Whether those are shares, by their rows, of the totals of records that had other streams too.
    pub are_totals_shared: bool,
}

/// Postcard encodes these two, so the order and types of their fields and variants are part of the format.
#[derive(Serialize, Deserialize)]
struct Stored(u64, u64, u64, Alteration, Vec<(String, f64)>);

#[derive(PartialEq, Serialize, Deserialize)]
enum Alteration {
    None,
    Some,
    WithTotals(Vec<[f32; 2]>),
    WithShares(Vec<[f32; 2]>),
}

impl From<Tally> for Stored {
    fn from(Tally { items, decided, linked, altered, errors, totals, are_totals_shared }: Tally) -> Self {
        let alteration = match altered {
            false => Alteration::None,
            true if totals.is_empty() => Alteration::Some,
            true if are_totals_shared => Alteration::WithShares(totals),
            true => Alteration::WithTotals(totals),
        };
        Self(items, decided, linked, alteration, errors)
    }
}

impl From<Stored> for Tally {
    fn from(Stored(items, decided, linked, alteration, errors): Stored) -> Self {
        let altered = alteration != Alteration::None;
        let (totals, are_totals_shared) = match alteration {
            Alteration::None | Alteration::Some => (Vec::new(), false),
            Alteration::WithTotals(totals) => (totals, false),
            Alteration::WithShares(totals) => (totals, true),
        };
        Self { items, decided, linked, altered, errors, totals, are_totals_shared }
    }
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
            self.totals.clear();
        }
    }

    /// That of items which are taken as they are from other records, each with so many. Nothing has been decided yet.
    pub fn gathered<'a>(parts: impl Iterator<Item = (&'a Self, u64)>) -> Self {
        let (mut all, mut columns) = (Self::default(), BTreeMap::<&str, (f64, [f64; 2])>::new());
        let mut knows_totals = true;
        for (tally, items) in parts {
            all.items += items;
            all.altered |= tally.altered;
            all.are_totals_shared |= tally.altered && (tally.are_totals_shared || items < tally.items);
            knows_totals &= tally.totals.len() == tally.errors.len();
            let share = items as f64 / tally.items.max(1) as f64;
            for (place, (name, error)) in tally.errors.iter().enumerate() {
                let (worst, sums) = columns.entry(name).or_default();
                let own = tally.totals.get(place).copied().unwrap_or_default();
                *worst = error.max(*worst);
                *sums = [0, 1].map(|figure| sums[figure] + share * f64::from(own[figure]));
            }
        }
        all.errors.extend(columns.iter().map(|(name, (worst, _))| (name.to_string(), *worst)));
        all.totals
            .extend(columns.values().filter(|_| knows_totals).map(|(_, sums)| sums.map(|sum| sum as f32)));
        all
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
