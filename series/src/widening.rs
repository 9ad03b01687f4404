//! Making sure that a stream's stored values stay readable when a column's type widens.

use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};
use ripplestream_errors::{Result, unless_lost};
use ripplestream_store::Stream;
use ripplestream_timeseries::schema::{conform, time_column};

use super::{ROWS, Rows, Selection};

/// All the values of a column with this key came in messages, and fit any type that messages can widen it to.
pub(super) const MODEST: &str = "ripplestream.modest";
/// Its integers are below this, so that even their sums in summaries are exact as floats.
pub(super) const MODEST_INTEGERS: u64 = 1 << 34;

fn is_modest(field: &Field) -> bool {
    field.metadata().contains_key(MODEST)
}

/// A stream's new schema, in which a column stays modest only if the schema of its new `messages` says so too.
pub(super) fn with_marks(schema: SchemaRef, messages: Option<&Schema>) -> SchemaRef {
    let has_lost_mark = |field: &Field| {
        is_modest(field)
            && !messages.is_some_and(|new| new.field_with_name(field.name()).is_ok_and(is_modest))
    };
    if !schema.fields().iter().any(|field| has_lost_mark(field)) {
        return schema;
    }
    let mut fields: Vec<Field> = schema.fields().iter().map(|field| (**field).clone()).collect();
    for field in fields.iter_mut().filter(|field| has_lost_mark(field)) {
        field.metadata_mut().remove(MODEST);
    }
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

/// Fails unless all of a track reads back the same in a new schema. `rows` is the new schema of the stream's rows.
///
/// That takes reading it, unless each column that has widened is modest or summarises one that is.
pub(super) fn check(stream: &Stream, track: u8, old: &Schema, new: &SchemaRef, rows: &Schema) -> Result<()> {
    let source = |field: &Field| match field.name().rsplit_once('_') {
        _ if track == ROWS => rows.index_of(field.name()).ok(),
        Some((column, _figure)) => rows.index_of(column).ok(),
        None => time_column(rows),
    };
    let is_in_doubt = |(old, new): (&Arc<Field>, &Arc<Field>)| {
        let has_widened = old.data_type() != new.data_type() && !old.data_type().is_null();
        has_widened && !source(new).is_some_and(|column| is_modest(rows.field(column)))
    };
    if old.fields().iter().zip(new.fields()).any(is_in_doubt) {
        for rows in
            unless_lost(Rows::new(stream.clone(), track, &Selection::default()))?.into_iter().flatten()
        {
            unless_lost(rows)?.map(|rows| conform(&rows, new)).transpose()?;
        }
    }
    Ok(())
}
