//! Deleting the rows of a time range, or some of their values.

use std::collections::HashSet;

use arrow_schema::Schema;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Observer, Segment, Store, Stream};
use ripplestream_streams::text::count;
use ripplestream_timeseries::block::Decoder;
use ripplestream_timeseries::schema::{principal, time_column};
use ripplestream_timeseries::summary;
use ripplestream_timeseries::table::TimeRange;

use super::record::{Correction, Deletion};
use super::{Corrections, summaries};
use crate::periods::Summaries;
use crate::times::common;
use crate::{KIND, ROWS, Selection, blocks, ledger};

/// What is deleted from a series. At least one of these must be set.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[non_exhaustive]
pub struct DeleteOptions {
    /// Delete from this ISO 8601 time on. Without an offset it is in the stream's own time.
    #[option(value = "TIME")]
    pub from: Option<String>,
    /// Delete up to this time, and not the rows that have it.
    #[option(value = "TIME")]
    pub to: Option<String>,
    /// Delete only the values of these columns, and leave the rows.
    #[option(value = "COLUMN,...")]
    pub columns: Vec<String>,
}

/// Deletes rows or values of a series in one commit, which reaches replicas as any other. The other rows keep their
/// values and offsets. Returns how many rows of this copy it has deleted or changed.
///
/// Their bytes stay until the store is compacted.
pub fn delete(
    store: &mut Store,
    stream: &str,
    options: &DeleteOptions,
    observer: &dyn Observer,
) -> Result<u64> {
    if options.from.is_none() && options.to.is_none() {
        return Err(Error::Usage(
            "give a time range with --from, --to or both; `remove` takes a whole stream".into(),
        ));
    }
    let stream = store.own_stream(stream)?;
    stream.require_kind(KIND)?;
    let name = stream.full_name();
    let mut transaction = store.begin()?;
    let stream =
        transaction.stream(&name).ok_or_else(|| Error::Data(format!("stream {name:?} is absent")))?;

    let mut decoder = Decoder::default();
    let schema = blocks::last_schema(&stream, ROWS, &mut decoder)?;
    let range =
        TimeRange::new(&schema, options.from.as_deref(), options.to.as_deref())?.expect("it has an end");
    let columns = columns(&schema, &options.columns)?;
    let Some(seconds) = common(Some(range.interval().seconds()), stream.seconds(ROWS)) else { return Ok(0) };
    let mut deletion = Deletion {
        interval: range.interval(),
        from: options.from.clone(),
        to: options.to.clone(),
        seconds,
        columns,
        figures: None,
    };
    let (changed, rows) = find(&stream, &deletion, &range, &mut decoder, observer)?;
    if stream.may_lack(seconds) {
        deletion.figures = figures(&stream, &range, &deletion.columns, &mut decoder)?;
        observer.tell(
            "this copy has pruned some of the stream; its replicas delete what they have of the range too",
        );
    } else if rows == 0 {
        return Ok(0);
    }

    ledger::forget(&stream)?;
    let (id, has_whole_periods) = (stream.id(), deletion.figures.is_some());
    drop(stream);
    let record = Correction::Deletion(deletion).put(&mut transaction, id, Vec::new())?;
    let changed = if has_whole_periods { &[][..] } else { &changed };
    if let periods @ 1.. =
        summaries::correct(&mut transaction, &name, (record, changed), &Default::default())?
    {
        observer.tell(&approximate(periods));
    }
    observer.step(0)?;
    transaction.commit()?;
    Ok(rows)
}

/// The notice about periods whose summaries are no longer exact.
pub(crate) fn approximate(periods: u64) -> String {
    format!(
        "the summaries of {} are marked as approximate, because the originals of their other rows were not kept",
        count(periods, "period")
    )
}

/// The chosen columns as the stream spells them, with those of their stray words.
fn columns(schema: &Schema, chosen: &[String]) -> Result<Vec<String>> {
    let selection = Selection { columns: chosen.into(), ..Selection::default() };
    let places = selection.resolve(schema.fields().iter().map(|field| field.name().as_str()))?;
    let named: HashSet<&String> = places.iter().map(|&place| schema.field(place).name()).collect();
    let time = time_column(schema).map(|time| schema.field(time).name());
    let mut columns = Vec::new();
    for field in schema.fields() {
        let owner = principal(field).unwrap_or(field.name());
        if named.contains(field.name()) && Some(owner) == time {
            return Err(Error::Usage(format!(
                "rows cannot lose their time; without --columns, they are deleted whole, with {owner:?}"
            )));
        } else if named.contains(field.name()) || named.contains(owner) {
            columns.push(field.name().clone());
        }
    }
    Ok(columns)
}

/// The segments in which a deletion would change anything, and the number of those rows.
fn find(
    stream: &Stream,
    deletion: &Deletion,
    range: &TimeRange,
    decoder: &mut Decoder,
    observer: &dyn Observer,
) -> Result<(Vec<Segment>, u64)> {
    let (corrections, chain) = (Corrections::of(stream)?, stream.chain());
    let (mut changed, mut total) = (Vec::new(), 0);
    for segment in stream.around(range.seconds()).track(ROWS) {
        let segment = segment?;
        if !range.overlaps(segment.seconds) {
            continue;
        }
        observer.step(0)?;
        let rows =
            corrections.apply(chain, &segment, blocks::part(chain, &segment, decoder)?)?.remaining()?;
        let Some(own) = TimeRange::between(rows.schema_ref(), deletion.interval)? else { continue };
        let rows = own.filter(&rows)?;
        let cleared = deletion.columns.iter().filter_map(|name| rows.column_by_name(name));
        let nulls = Vec::from_iter(cleared.map(|column| column.logical_nulls()));
        let has_value =
            |row: &usize| nulls.iter().any(|nulls| nulls.as_ref().is_none_or(|it| it.is_valid(*row)));
        let count = (0..rows.num_rows()).filter(|row| deletion.columns.is_empty() || has_value(row)).count();
        changed.extend((count > 0).then_some(segment));
        total += count as u64;
    }
    Ok((changed, total))
}

/// What is to go of the summaries, where the rows are not here to summarise again.
fn figures(
    stream: &Stream,
    range: &TimeRange,
    columns: &[String],
    decoder: &mut Decoder,
) -> Result<Option<Vec<String>>> {
    match Summaries::of(stream, decoder)?.period() {
        None => Ok(None),
        Some(period) if range.has_whole(period) => {
            Ok(Some(columns.iter().flat_map(|column| summary::figures_of(column)).collect()))
        }
        Some(period) => Err(Error::Usage(format!(
            "this copy may have pruned rows of that range, so it could not keep their summaries exact; give --from \
             and --to at which periods of {period} start, or pull those rows back first"
        ))),
    }
}
