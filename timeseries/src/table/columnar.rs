//! Parquet files. They state their own types, though a time may be given as text or as a count from 1970.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use ripplestream_cells::is_time_name;

use super::recipe::{Parse, Reading, Recipe};
use super::survey::{Survey, SurveyedColumn};
use super::timeline::{self, TimeReading};
use super::unpack::Unpacker;
use super::{Batches, Context, Digests, Progress, ReadOptions, build};
use crate::Result;
use crate::bound::find_column;
use crate::column_type::ColumnType;
use crate::schema::{ATTRS, TAGS, TIME, is_time, own_metadata, time_column};

/// A file that has been read through.
#[derive(Debug)]
pub(super) struct Parquet {
    schema: SchemaRef,
    /// The places of the columns that may spell the time, and what their cells say when they are taken as text.
    spelled: Vec<usize>,
    survey: Survey,
}

/// The schema with its time column marked, and how to read that column if it is not typed as times.
struct Timed {
    schema: SchemaRef,
    reading: Option<Reading>,
    notices: Vec<String>,
}

impl Parquet {
    /// Reads the whole file once, to check it and to take its digests.
    pub fn survey(
        path: &Path,
        options: &ReadOptions,
        digests: &mut Digests,
        progress: Progress,
    ) -> Result<Self> {
        let batches = Unpacker::open(path)?;
        let schema = batches.schema.clone();
        let has_typed_time = schema.fields().iter().any(|field| is_time(field));
        let is_named = |field: &Field| {
            options.time.as_ref().is_some_and(|name| name.to_lowercase() == field.name().to_lowercase())
        };
        let may_spell_time = |field: &Field| {
            let is_likely = is_time_name(field.name())
                && (field.data_type().is_numeric() || *field.data_type() == DataType::Utf8);
            !is_time(field) && (is_named(field) || (is_likely && (!has_typed_time || options.time.is_some())))
        };
        let spelled: Vec<usize> =
            (0..schema.fields().len()).filter(|&place| may_spell_time(schema.field(place))).collect();
        let surveyed = |&place: &usize| SurveyedColumn {
            name: schema.field(place).name().clone(),
            is_named: true,
            evidence: Default::default(),
        };
        let mut survey = Survey { columns: spelled.iter().map(surveyed).collect(), ..Survey::default() };

        schema.fields().iter().for_each(|field| digests.add_cell(field.name().to_lowercase().as_bytes()));
        for rows in batches {
            let rows = rows?;
            for (column, cells) in survey.columns.iter_mut().zip(as_text(&rows, &spelled)?) {
                for (row, cell) in
                    (0..rows.num_rows()).filter_map(|row| Some((row, build::cell_of(&cells, row)?)))
                {
                    column.evidence.add(cell, || digests.rows + row as u64 + 1);
                }
            }
            add_digests(&rows, digests)?;
            progress(0)?;
        }
        digests.finish(false);
        progress(path.metadata()?.len())?;
        Ok(Self { schema, spelled, survey: Survey { rows: digests.rows, ..survey } })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.schema.fields().iter().map(|field| field.name().as_str())
    }

    pub fn schema(&self, context: &Context) -> Result<(SchemaRef, Vec<String>)> {
        self.timed(context).map(|timed| (timed.schema, timed.notices))
    }

    pub fn rows(&self, path: &Path, context: &Context) -> Result<Batches> {
        let (Timed { schema, reading, .. }, spelled) = (self.timed(context)?, self.spelled.clone());
        Ok(Box::new(Unpacker::open(path)?.map(move |rows| {
            let rows = rows?;
            let mut columns = rows.columns().to_vec();
            if let Some(reading) = &reading {
                let times = build::arrays(reading, &as_text(&rows, &spelled)?, rows.num_rows())?;
                replace(&mut columns, reading, &spelled, times);
            }
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        })))
    }

    fn timed(&self, context: &Context) -> Result<Timed> {
        let mut fields: Vec<Field> = self.schema.fields().iter().map(|field| (**field).clone()).collect();
        let (mut recipe, mut reading) = (Recipe::default(), None);
        recipe.time = self.typed_time(context)?.map(Into::into);
        if recipe.time.is_none() {
            timeline::add_times(&mut recipe, &self.survey, context)?;
            reading = recipe.readings.into_iter().find(|reading| Some(&reading.name) == recipe.time.as_ref());
            reading
                .iter()
                .for_each(|reading| replace(&mut fields, reading, &self.spelled, reading.fields().collect()));
        }
        let others = own_metadata(self.schema.metadata()).into_iter().filter(|(key, _)| key != TIME);
        let described = [TAGS, ATTRS].map(|key| Some((key.into(), self.schema.metadata().get(key)?.clone())));
        let metadata: HashMap<String, String> = others
            .chain(described.into_iter().flatten())
            .chain(recipe.time.map(|name| (TIME.into(), name)))
            .collect();
        Ok(Timed {
            schema: Arc::new(Schema::new_with_metadata(fields, metadata)),
            reading,
            notices: recipe.notices,
        })
    }

    /// The name of the time column, if it is typed as times.
    fn typed_time(&self, context: &Context) -> Result<Option<&str>> {
        let fields = self.schema.fields();
        let field = match (&context.options.time, time_column(&self.schema)) {
            _ if context.options.has_no_time() => None,
            (Some(name), _) => match find_column(fields.iter().map(|field| field.name().as_str()), name) {
                Ok(place) => Some(&fields[place]).filter(|field| is_time(field)),
                // It may name a date and a time of day together.
                Err(_) if name.contains(' ') && self.spelled.len() > 1 => None,
                Err(absent) => return Err(absent),
            },
            (None, Some(marked)) => Some(&fields[marked]),
            (None, None) => {
                let times: Vec<_> = fields.iter().filter(|field| is_time(field)).collect();
                let candidates: Vec<_> = times.iter().map(|field| (field.name().as_str(), true)).collect();
                timeline::choose(&candidates, context)?.map(|chosen| times[chosen])
            }
        };
        Ok(field.map(|field| field.name().as_str()))
    }
}

fn as_text(rows: &RecordBatch, places: &[usize]) -> Result<Vec<StringArray>> {
    places
        .iter()
        .map(|&place| Ok(arrow_cast::cast(rows.column(place), &DataType::Utf8)?.as_string().clone()))
        .collect()
}

/// Puts what a reading gives in the place of the one or two columns that it is read from.
fn replace<T>(columns: &mut Vec<T>, reading: &Reading, spelled: &[usize], read: Vec<T>) {
    let mut place = spelled[reading.column];
    if let Parse::Time(TimeReading::Written { clock_column: Some(clock), .. }) = reading.parse {
        columns.remove(spelled[clock]);
        place -= usize::from(spelled[clock] < place);
    }
    columns.splice(place..=place, read);
}

fn add_digests(rows: &RecordBatch, digests: &mut Digests) -> Result<()> {
    let columns = rows.schema_ref().fields().iter().zip(rows.columns());
    let words = columns
        .map(|(field, array)| ColumnType::of(field.name(), field.data_type())?.words(array))
        .collect::<Result<Vec<_>>>()?;
    for row in 0..rows.num_rows() {
        for (array, words) in rows.columns().iter().zip(&words) {
            match array.as_string_opt::<i32>() {
                _ if array.is_null(row) => digests.add_length(255),
                Some(texts) => digests.add_cell(texts.value(row).as_bytes()),
                None => digests.add_cell(&words[row].to_le_bytes()),
            }
        }
        digests.add_row(&[]);
    }
    Ok(())
}
