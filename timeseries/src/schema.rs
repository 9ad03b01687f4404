//! What a series adds to an Arrow schema, and how a stream's schema grows as tables are appended.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, make_array, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Schema, SchemaRef};

pub use crate::bound::find_column;
use crate::column_type::ColumnType;
use crate::error::list;
use crate::{Error, MAX_COLUMNS, Result};

/// Schema and field metadata is stored if its key starts with this.
pub const PREFIX: &str = "ripplestream.";
/// The schema's metadata names the time column under this key.
pub const TIME: &str = "ripplestream.time";
/// A field with this key holds each row's offset from UTC, in seconds, for the time column that it names.
pub const OFFSET_OF: &str = "ripplestream.offset_of";
/// A field with this key holds the text, such as `unavailable`, found in the numeric column that it names.
pub const TEXT_OF: &str = "ripplestream.text_of";
/// A field with this key says how the message of each row was spelled. It names the time column.
pub const FORM_OF: &str = "ripplestream.form_of";
/// A field with this key names its rows, as a key or an index does. It is no measurement, so it stays exact.
pub const LABEL: &str = "ripplestream.label";
/// A field with this key has that unit.
pub const UNIT: &str = "ripplestream.unit";
/// The schema of rows that are read has the stream's tags under this key, as a JSON object.
pub const TAGS: &str = "ripplestream.tags";
/// It has a data frame's `attrs` under this one, which is where pandas looks for them in Parquet.
pub const ATTRS: &str = "PANDAS_ATTRS";
/// An exported field with this key was stored within those bounds, such as `0.5` or `0.5, 2%`.
pub const BOUND: &str = "ripplestream.bound";
/// The schema's metadata gives under this key the order in which the stream's last table spelled its dates, if that was open.
pub(crate) const DATE_ORDER: &str = "ripplestream.date_order";

/// The index of a schema's time column.
pub fn time_column(schema: &Schema) -> Option<usize> {
    let column = schema.index_of(schema.metadata().get(TIME)?).ok()?;
    is_time(schema.field(column)).then_some(column)
}

/// The schema with a time column named: the first that can be one, unless it names one already.
pub fn with_time(schema: &Schema) -> Schema {
    let mut named = schema.clone();
    let time = schema.fields().iter().find(|field| is_time(field));
    if let Some(time) = time.filter(|_| !schema.metadata().contains_key(TIME)) {
        named.metadata.insert(TIME.to_owned(), time.name().clone());
    }
    named
}

/// Whether a field has a type that a table's time can have.
pub fn is_time(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Timestamp(..) | DataType::Date32)
}

/// The column that holds the offsets or the stray text of another.
pub(crate) fn companion(schema: &Schema, key: &str, of: &str) -> Option<usize> {
    schema.fields().iter().position(|field| field.metadata().get(key).is_some_and(|name| name == of))
}

/// The name of the column that this one goes with.
pub fn principal(field: &Field) -> Option<&String> {
    [OFFSET_OF, TEXT_OF, FORM_OF].into_iter().find_map(|key| field.metadata().get(key))
}

/// Whether numbers in this field are measurements, which can take a bound and have summaries.
pub(crate) fn is_measured(field: &Field) -> bool {
    principal(field).is_none() && !field.metadata().contains_key(LABEL)
}

/// The schema with this column marked as a [`LABEL`].
pub fn with_label(schema: &Schema, column: &str) -> Result<SchemaRef> {
    let mut fields: Vec<Field> = schema.fields().iter().map(|field| (**field).clone()).collect();
    let column = find_column(fields.iter().map(|field| field.name().as_str()), column)?;
    fields[column].metadata_mut().insert(LABEL.to_owned(), String::new());
    Ok(Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone())))
}

pub(crate) fn own_metadata<'a>(
    all: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> Vec<(String, String)> {
    let own = all
        .into_iter()
        .filter(|(key, _)| key.starts_with(PREFIX) && ![TAGS, BOUND, UNIT].contains(&key.as_str()));
    let mut pairs: Vec<_> = own.map(|(key, value)| (key.clone(), value.clone())).collect();
    pairs.sort();
    pairs
}

pub(crate) fn field(
    name: &str,
    column_type: &ColumnType,
    metadata: impl IntoIterator<Item = (String, String)>,
) -> Field {
    Field::new(name, column_type.data_type(), true).with_metadata(HashMap::from_iter(metadata))
}

/// The schema of a stream that has the schema `stored`, once a table is appended to it.
///
/// New columns go at the end. A column's type widens where both fit in a wider one, and otherwise the
/// table is refused. Names that differ only in letter case are the same column.
pub fn unify(stored: Option<&Schema>, table: &Schema) -> Result<SchemaRef> {
    if let Some((stored, time)) = stored.zip(stored.and_then(time_column))
        && !places(stored, table).contains(&Some(time))
    {
        return Err(Error::Data(format!(
            "the stream's time is in column {:?}, and this table has no such column",
            stored.field(time).name()
        )));
    }
    widen(stored, table)
}

/// As [`unify`], for columns that need not include the time.
pub fn widened(stored: &Schema, columns: &Schema) -> Result<SchemaRef> {
    widen(Some(stored), columns)
}

fn widen(stored: Option<&Schema>, table: &Schema) -> Result<SchemaRef> {
    let mut fields: Vec<Field> =
        stored.iter().flat_map(|stored| stored.fields()).map(|field| (**field).clone()).collect();
    let places = stored.map(|stored| places(stored, table)).unwrap_or_default();
    for (column, new) in table.fields().iter().enumerate() {
        let column_type = ColumnType::of(new.name(), new.data_type())?;
        match places.get(column).copied().flatten() {
            Some(place) => {
                let (name, old) = (fields[place].name(), fields[place].data_type());
                let conflict = || {
                    Error::Data(format!(
                        "column {name:?} holds {} here, and {} in the stream",
                        describe(new.data_type()),
                        describe(old)
                    ))
                };
                let column_type = widest(ColumnType::of(name, old)?, column_type).ok_or_else(conflict)?;
                fields[place].set_data_type(column_type.data_type());
            }
            None => {
                // A companion must name its column as the stream spells it.
                let spelled = |name: String| {
                    let place = table.index_of(&name).ok().and_then(|column| *places.get(column)?);
                    place.map_or(name, |place| fields[place].name().clone())
                };
                let metadata: Vec<_> = own_metadata(new.metadata())
                    .into_iter()
                    .map(|(key, name)| (key, spelled(name)))
                    .collect();
                fields.push(field(new.name(), &column_type, metadata));
            }
        }
    }
    let mut names: Vec<&String> = fields.iter().map(Field::name).collect();
    names.sort();
    if let Some(twice) = names.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(Error::Data(format!("two columns are called {}", list(&twice[..1]))));
    }
    if !(1..=MAX_COLUMNS).contains(&fields.len()) {
        return Err(Error::Data(format!(
            "a series has from 1 to {MAX_COLUMNS} columns, not {}",
            fields.len()
        )));
    }
    let metadata =
        [Some(table), stored].into_iter().flatten().flat_map(|schema| own_metadata(schema.metadata()));
    let order = table.metadata().get(DATE_ORDER).map(|order| (DATE_ORDER.into(), order.clone()));
    Ok(Arc::new(Schema::new_with_metadata(fields, HashMap::from_iter(metadata.chain(order)))))
}

/// For each of the table's columns, its place in the other schema.
fn places(schema: &Schema, table: &Schema) -> Vec<Option<usize>> {
    let exact: HashMap<&String, usize> = schema.fields().iter().map(|field| field.name()).zip(0..).collect();
    let mut places: Vec<_> = table.fields().iter().map(|field| exact.get(field.name()).copied()).collect();
    if places.contains(&None) {
        let free = exact.iter().filter(|(_, place)| !places.contains(&Some(**place)));
        let mut free: Vec<(usize, String)> =
            free.map(|(name, place)| (*place, name.to_lowercase())).collect();
        free.sort();
        for (place, field) in places.iter_mut().zip(table.fields()).filter(|(place, _)| place.is_none()) {
            let name = field.name().to_lowercase();
            *place = free.iter().position(|(_, other)| *other == name).map(|found| free.remove(found).0);
        }
    }
    places
}

fn widest(old: ColumnType, new: ColumnType) -> Option<ColumnType> {
    Some(match (old, new) {
        (old, new) if old == new => old,
        (ColumnType::Null, column_type) | (column_type, ColumnType::Null) => column_type,
        (ColumnType::Timestamp(a, zone), ColumnType::Timestamp(b, other))
            if zone.is_some() == other.is_some() =>
        {
            ColumnType::Timestamp(a.max(b), zone)
        }
        (ColumnType::Date, time @ ColumnType::Timestamp(_, None))
        | (time @ ColumnType::Timestamp(_, None), ColumnType::Date) => time,
        (ColumnType::Duration(a), ColumnType::Duration(b)) => ColumnType::Duration(a.max(b)),
        (old, new) if !old.is_number() || !new.is_number() => return None,
        (old, new) if old.domain().is_float() || new.domain().is_float() => ColumnType::F64,
        (ColumnType::U64, _) | (_, ColumnType::U64) => ColumnType::U64,
        _ => ColumnType::I64,
    })
}

fn describe(data_type: &DataType) -> String {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => "text".into(),
        DataType::Timestamp(_, None) => "times without a zone".into(),
        DataType::Timestamp(_, Some(_)) => "times with a zone".into(),
        _ if data_type.is_integer() || data_type.is_floating() => "numbers".into(),
        other => other.to_string(),
    }
}

/// Gives rows a schema that [`unify`] made from theirs. It fails if any value would change.
pub fn conform(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    if rows.schema_ref() == schema {
        // Thousands of batches then share one schema, where each had a copy.
        let count = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        return Ok(RecordBatch::try_new_with_options(schema.clone(), rows.columns().into(), &count)?);
    }
    let mut columns: Vec<Option<ArrayRef>> = vec![None; schema.fields().len()];
    for (array, place) in rows.columns().iter().zip(places(schema, rows.schema_ref())) {
        if let Some(place) = place {
            columns[place] = Some(convert(array, schema.field(place))?);
        }
    }
    let or_nulls = |(array, field): (Option<ArrayRef>, &Arc<Field>)| {
        array.unwrap_or_else(|| new_null_array(field.data_type(), rows.num_rows()))
    };
    let columns = columns.into_iter().zip(schema.fields()).map(or_nulls).collect();
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows.num_rows())),
    )?)
}

fn convert(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let (from, to) = (array.data_type(), field.data_type());
    let cast = |array: &ArrayRef, to: &DataType| {
        cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
    };
    let converted = match (from, to) {
        _ if from == to => return Ok(array.clone()),
        // The zone is only a label on instants, and Arrow would want to know its rules.
        (DataType::Timestamp(from_unit, Some(_)), DataType::Timestamp(to_unit, Some(_))) => {
            relabel(array, DataType::Timestamp(*from_unit, None))
                .and_then(|plain| cast(&plain, &DataType::Timestamp(*to_unit, None)))
                .and_then(|plain| relabel(&plain, to.clone()))
        }
        _ => cast(array, to),
    };
    let is_exact = |converted: &ArrayRef| {
        let magnitudes = || {
            ColumnType::F64
                .words(converted)
                .unwrap_or_default()
                .into_iter()
                .map(|word| f64::from_bits(word as u64).abs())
        };
        !(from.is_integer() && *to == DataType::Float64)
            || magnitudes().enumerate().all(|(row, size)| size < 2f64.powi(53) || array.is_null(row))
    };
    let (name, misfit) =
        (field.name(), "which the column needs in order to hold both what is stored and what is new");
    converted.ok().filter(is_exact).ok_or_else(|| {
        Error::Data(format!("column {name:?} has a {from} value that does not fit in {to}, {misfit}"))
    })
}

fn relabel(array: &ArrayRef, data_type: DataType) -> std::result::Result<ArrayRef, arrow_schema::ArrowError> {
    array.to_data().into_builder().data_type(data_type).build().map(make_array)
}
