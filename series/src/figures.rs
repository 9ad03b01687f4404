//! What `stats` says of a series beyond the sums of its commits.

use arrow_schema::FieldRef;
use ripplestream_errors::{Result, unless_lost};
use ripplestream_store::Stream;
use ripplestream_streams::StreamStats;
use ripplestream_timeseries::block::Decoder;
use ripplestream_timeseries::schema::{principal, time_column};

use super::correction::Corrections;
use super::description::Description;
use super::{ROWS, blocks, times};

/// Adds its units, tags and time range, and leaves out the rows that are deleted.
pub(crate) fn amend(stream: &Stream, stats: &mut StreamStats) -> Result<()> {
    Description { units: stats.units, tags: stats.tags, .. } = Description::of(stream)?;
    let mut decoder = Decoder::default();
    let Some(schema) = unless_lost(blocks::last_schema(stream, ROWS, &mut decoder))? else { return Ok(()) };
    let corrections = unless_lost(Corrections::of(stream))?.unwrap_or_default();
    let mut seconds = stats.figures.seconds;
    if !corrections.is_empty() {
        let time = time_column(&schema).map(|time| schema.field(time).name());
        let is_of_time = |field: &&FieldRef| Some(principal(field).unwrap_or(field.name())) == time;
        decoder.restrict_to(schema.fields().iter().filter(is_of_time).map(|field| field.name().clone()));
        seconds = None;
        for segment in stream.track(ROWS) {
            let (segment, chain) = (segment?, stream.chain());
            let mut read = || {
                corrections.apply(chain, &segment, blocks::part(chain, &segment, &mut decoder)?)?.remaining()
            };
            let remaining = if corrections.concern(&segment) { unless_lost(read())? } else { None };
            stats.deleted += remaining.as_ref().map_or(0, |rows| segment.items - rows.num_rows() as u64);
            seconds = times::union(seconds, remaining.as_ref().map_or(Ok(segment.seconds), times::seconds)?);
        }
        stats.figures.items -= stats.deleted.min(stats.figures.items);
    }
    (stats.first_time, stats.last_time) =
        seconds.and_then(|it| times::spelled(it, times::has_zone(&schema))).unzip();
    Ok(())
}
