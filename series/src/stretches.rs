//! Which bounds each stretch of a series has. A block's layout records them.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use jiff::Timestamp;
use ripplestream_errors::Result;
use ripplestream_store::Store;
use ripplestream_streams::tally::Tally;
use ripplestream_timeseries::block::Layout;
use ripplestream_timeseries::schema::time_column;
use serde::{Serialize, Serializer};

use super::{Bound, KIND, ROWS, blocks};

/// Consecutive rows that were stored with the same bounds. It displays as one line.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BoundStretch {
    /// The offset of its first row, counting any that have been pruned.
    pub first_row: u64,
    /// The number of its rows.
    pub rows: u64,
    /// Its least and greatest time in ISO 8601, rounded down to the second.
    pub times: Option<(String, String)>,
    /// By column. The others are exact. Where rows were read from a stream and written back in its place, this is
    /// the sum of the errors of both writes.
    #[serde(serialize_with = "as_text")]
    pub bounds: BTreeMap<String, Bound>,
}

fn as_text<S: Serializer>(
    bounds: &BTreeMap<String, Bound>,
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_map(bounds.iter().map(|(column, bound)| (column, bound.to_string())))
}

/// A series' stretches, in order. It decodes no rows.
pub fn stretches(store: &Store, stream: &str) -> Result<Vec<BoundStretch>> {
    let stream = store.stream(stream)?;
    stream.require_kind(KIND)?;
    let (chain, mut layouts, mut has_zone) = (stream.chain(), HashMap::new(), false);
    let mut all = Vec::<(BoundStretch, Option<(i64, i64)>)>::new();
    let (mut offsets, mut part) = stream.since(None)?;
    while !offsets.is_empty() {
        let mut first_row = offsets.start;
        for segment in part.track(ROWS) {
            let segment = segment?;
            let Some(record) = blocks::layout_of(chain, segment.record)?.filter(|_| segment.items > 0) else {
                continue;
            };
            if let Entry::Vacant(unknown) = layouts.entry(record) {
                let layout = Layout::from_bytes(&chain.read(record)?)
                    .map_err(|error| chain.undecodable(record, error))?;
                let schema = layout.schema();
                has_zone |= time_column(&schema).is_some_and(|time| {
                    matches!(schema.field(time).data_type(), arrow_schema::DataType::Timestamp(_, Some(_)))
                });
                unknown.insert(BTreeMap::from_iter(
                    layout.bounds().map(|(name, bound)| (name.to_owned(), bound)),
                ));
            }
            let mut bounds = layouts[&record].clone();
            for column in blocks::carried_errors(chain, segment.record)? {
                let errors = Tally::of(chain, segment.record)?.errors.into_iter();
                bounds.extend(
                    errors
                        .filter(|(name, _)| *name == column)
                        .map(|(name, error)| (name, Bound::Absolute(error))),
                );
            }
            match all
                .last_mut()
                .filter(|(last, _)| last.bounds == bounds && last.first_row + last.rows == first_row)
            {
                Some((last, seconds)) => {
                    last.rows += segment.items;
                    *seconds = seconds
                        .iter()
                        .chain(&segment.seconds)
                        .copied()
                        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
                }
                None => all.push((
                    BoundStretch { first_row, rows: segment.items, times: None, bounds },
                    segment.seconds,
                )),
            }
            first_row += segment.items;
        }
        // A replica has a gap where the edge dropped what it could not push.
        (offsets, part) = match stream.since(Some(offsets.end)) {
            Err(ripplestream_errors::StoreError::PrunedOffset { next, .. }) => stream.since(Some(next))?,
            rest => rest?,
        };
    }
    let spell = |second| {
        Some(Timestamp::from_second(second).ok()?.to_string().replace('Z', if has_zone { "Z" } else { "" }))
    };
    let finish = |(stretch, seconds): (_, Option<(i64, i64)>)| BoundStretch {
        times: seconds.and_then(|(first, last)| spell(first).zip(spell(last))),
        ..stretch
    };
    Ok(all.into_iter().map(finish).collect())
}

impl fmt::Display for BoundStretch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rows {} to {}", self.first_row, self.first_row + self.rows - 1)?;
        if let Some((first, last)) = &self.times {
            write!(f, ", {first} to {last}")?;
        }
        let bounds: Vec<String> = self
            .bounds
            .iter()
            .map(|(column, bound)| format!("{} within {bound}", column.escape_debug()))
            .collect();
        write!(f, ": {}", if bounds.is_empty() { "exact".into() } else { bounds.join(", ") })
    }
}
