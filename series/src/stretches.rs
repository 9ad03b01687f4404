//! Which bounds each stretch of a series has. A block's layout records them.

use std::collections::BTreeMap;
use std::fmt;

use ripplestream_errors::Result;
use ripplestream_store::{Chain, Segment, Store};
use ripplestream_streams::tally::Tally;
use ripplestream_timeseries::block::Decoder;
use serde::{Serialize, Serializer};

use super::correction::Corrections;
use super::correction::record::Correction;
use super::offsets::with_offsets;
use super::times::{self, Seconds};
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
    let (chain, mut decoder) = (stream.chain(), Decoder::default());
    let corrections = Corrections::of(&stream)?;
    let mut all = Vec::<(BoundStretch, Option<Seconds>)>::new();
    for (first_row, segment) in with_offsets(&stream)? {
        let bounds = bounds_of(chain, &segment, &corrections, &mut decoder)?;
        match all
            .last_mut()
            .filter(|(last, _)| last.bounds == bounds && last.first_row + last.rows == first_row)
        {
            Some((last, seconds)) => {
                last.rows += segment.items;
                *seconds = times::union(*seconds, segment.seconds);
            }
            None => all.push((
                BoundStretch { first_row, rows: segment.items, times: None, bounds },
                segment.seconds,
            )),
        }
    }
    let has_zone = !all.is_empty() && times::has_zone(&*blocks::last_schema(&stream, ROWS, &mut decoder)?);
    let finish = |(stretch, seconds): (_, Option<Seconds>)| BoundStretch {
        times: seconds.and_then(|seconds| times::spelled(seconds, has_zone)),
        ..stretch
    };
    Ok(all.into_iter().map(finish).collect())
}

/// The bound of each of a segment's columns that has one.
pub(crate) fn bounds_of(
    chain: &Chain,
    segment: &Segment,
    corrections: &Corrections,
    decoder: &mut Decoder,
) -> Result<BTreeMap<String, Bound>> {
    Ok(all_bounds_of(chain, segment, corrections, decoder)?.into_iter().collect())
}

/// Those of its block, and then those under which corrections have put values into that.
pub(crate) fn all_bounds_of(
    chain: &Chain,
    segment: &Segment,
    corrections: &Corrections,
    decoder: &mut Decoder,
) -> Result<Vec<(String, Bound)>> {
    let layout = blocks::layout_for(chain, segment.record, decoder)?;
    let mut bounds = BTreeMap::from_iter(layout.bounds().map(|(name, bound)| (name.to_owned(), bound)));
    let carried = blocks::carried_errors(chain, segment.record)?;
    let errors =
        Tally::of(chain, segment.record)?.errors.into_iter().filter(|(name, _)| carried.contains(name));
    bounds.extend(errors.map(|(name, error)| (name, Bound::Absolute(error))));
    let mut bounds = Vec::from_iter(bounds);
    for record in corrections.naming(segment) {
        if Tally::of(chain, record)?.altered
            && let Correction::Edit(edit) = Correction::read(chain, record)?
        {
            bounds.extend(edit.bounds);
        }
    }
    Ok(bounds)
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
