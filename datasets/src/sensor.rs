//! Reading a sensor's files with the table reader, and holding the result to what the publisher describes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::concat::concat_batches;
use ripplestream_timeseries::schema::{TIME, conform, time_column, unify};
use ripplestream_timeseries::table::{Context, DateOrder, ReadOptions, Table};
use ripplestream_timeseries::{self as timeseries, Bounds};

use crate::error::{at, in_file, step, unknown};
use crate::files::name_of;
use crate::{Observer, Result, Set, greend};

/// What every sensor's time column is called.
const TIME_NAME: &str = "time";
const TRAFFIC: &[&str] = &[
    "status",
    "avgMeasuredTime",
    "avgSpeed",
    "extID",
    "medianMeasuredTime",
    TIME_NAME,
    "vehicleCount",
    "_id",
    "REPORT_ID",
];
const POLLUTION: &[&str] = &[
    "ozone",
    "particullate_matter",
    "carbon_monoxide",
    "sulfure_dioxide",
    "nitrogen_dioxide",
    "longitude",
    "latitude",
    TIME_NAME,
];
/// Columns that say which sensor or row it is.
const IDENTIFIERS: &[&str] = &["status", "extID", "_id", "REPORT_ID", "longitude", "latitude", TIME_NAME];

/// One series of a [`Set`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sensor {
    pub(crate) set: Set,
    /// Its name within the set.
    pub name: String,
    /// Its files, in natural order.
    pub files: Vec<PathBuf>,
}

impl Sensor {
    /// Those that are `wanted`, in that order. A part of a name, such as `Lamp` or `72882E`, will do.
    pub fn choose(sensors: &[Self], wanted: &[String]) -> Result<Vec<Self>> {
        let mut chosen: Vec<Self> = Vec::new();
        for name in wanted {
            let is_named = |sensor: &&Self| {
                let building = sensor.name.strip_prefix("building").and_then(|rest| rest.split('-').next());
                let mut names = sensor.name.split('/').chain([&*sensor.name]).chain(building);
                names.any(|own| own.eq_ignore_ascii_case(name))
            };
            if !sensors.iter().any(|sensor| is_named(&sensor)) {
                return Err(unknown("sensor", name, sensors.iter().map(|sensor| &*sensor.name)));
            }
            for sensor in sensors.iter().filter(is_named) {
                if chosen.iter().all(|other| other.name != sensor.name) {
                    chosen.push(sensor.clone());
                }
            }
        }
        Ok(chosen)
    }

    /// The size of its files. Reading reports its progress in these.
    pub fn bytes(&self) -> u64 {
        self.files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
    }

    /// Whether a column of its rows holds measurements, and not times, identifiers or text.
    pub fn is_measurement(field: &Field) -> bool {
        field.data_type().is_numeric() && !IDENTIFIERS.contains(&&**field.name())
    }

    /// Every row, in the order of the files. The time column is called `time`.
    pub fn read(&self, observer: &dyn Observer) -> Result<RecordBatch> {
        let tables = self.tables(observer).collect::<Result<Vec<_>>>()?;
        let join = || -> timeseries::Result<_> {
            let mut schema: Option<SchemaRef> = None;
            for table in &tables {
                schema = Some(unify(schema.as_deref(), &table.schema())?);
            }
            let schema = schema.ok_or_else(|| timeseries::Error::Data("it has no rows".into()))?;
            let alike =
                tables.iter().map(|table| conform(table, &schema)).collect::<timeseries::Result<Vec<_>>>()?;
            Ok(concat_batches(&schema, &alike)?)
        };
        join().map_err(|error| crate::Error::Data(format!("{} {}: {error}", self.set, self.name)))
    }

    /// The rows of each file that has any, for a sensor that is too large to [`read`](Self::read) at once.
    pub fn tables(&self, observer: &dyn Observer) -> impl Iterator<Item = Result<RecordBatch>> {
        self.files.iter().filter_map(move |file| self.table(file, observer).transpose())
    }

    fn table(&self, file: &Path, observer: &dyn Observer) -> Result<Option<RecordBatch>> {
        let notice = |message: &str| observer.tell(&format!("{}: {message}", file.display()));
        let mut options = ReadOptions::default();
        options.date_order = (self.set == Set::Tracebase).then_some(DateOrder::DayFirst);
        let sound = (self.set == Set::Greend)
            .then(|| greend::sound_lines(file, &mut options, &notice))
            .transpose()?;
        let rows = read_table(sound.as_ref().map_or(file, |copy| copy.path()), &options, &notice)
            .and_then(|rows| rows.map(|rows| self.as_published(&rows)).transpose())
            .map_err(|error| match error.to_string() {
                cause if cause.contains(" --") => {
                    in_file(file, format!("{cause}; for that, read it with ingest"))
                }
                cause => in_file(file, cause),
            })?;
        match &rows {
            None => notice("it has no rows"),
            Some(rows) if self.set == Set::Tracebase => check_day(file, rows, &notice),
            Some(_) => {}
        }
        step(observer, file.metadata().map_err(at(file))?.len())?;
        Ok(rows)
    }

    /// Gives the columns the publisher's names, whether the file spells them otherwise or has no header.
    fn as_published(&self, rows: &RecordBatch) -> timeseries::Result<RecordBatch> {
        let expected: &[&str] = match self.set {
            Set::CityPulseTraffic => TRAFFIC,
            Set::CityPulsePollution => POLLUTION,
            Set::Tracebase => &[TIME_NAME, "watts_1s", "watts_8s"],
            Set::Nab => &[TIME_NAME, "value"],
            Set::Greend | Set::Kitti => &[TIME_NAME],
        };
        let time = time_column(&rows.schema());
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (place, (field, column)) in rows.schema().fields().iter().zip(rows.columns()).enumerate() {
            let unnamed = field.name().strip_prefix("column").and_then(|number| number.parse::<usize>().ok());
            let name = match unnamed {
                _ if time == Some(place) => Some(&TIME_NAME),
                Some(number) => expected.get(number.wrapping_sub(1)),
                None => expected.iter().find(|name| name.eq_ignore_ascii_case(field.name())),
            };
            // A plug that was off or away for a whole day holds floats all the same.
            let is_plug =
                self.set == Set::Greend && matches!(field.data_type(), DataType::Null | DataType::Int64);
            let column = if is_plug { arrow_cast::cast(column, &DataType::Float64)? } else { column.clone() };
            let field = (**field).clone().with_name(name.map_or(&**field.name(), |name| name));
            fields.push(field.with_data_type(column.data_type().clone()));
            columns.push(column);
        }
        let schema = Schema::new_with_metadata(fields, [(TIME.to_owned(), TIME_NAME.to_owned())]);
        for &name in expected {
            let is_sound = schema.field_with_name(name).is_ok_and(|field| match name {
                TIME_NAME => time_column(&schema).is_some(),
                _ => {
                    IDENTIFIERS.contains(&name)
                        || field.data_type().is_numeric()
                        || field.data_type().is_null()
                }
            });
            if !is_sound {
                let what = match name {
                    TIME_NAME => "of times".into(),
                    _ if IDENTIFIERS.contains(&name) => format!("{name:?}"),
                    _ => format!("of numbers for {name:?}"),
                };
                return Err(timeseries::Error::Data(format!("it has no column {what}, as {} has", self.set)));
            }
        }
        Ok(RecordBatch::try_new(Arc::new(schema), columns)?)
    }
}

fn read_table(
    path: &Path,
    options: &ReadOptions,
    notice: &dyn Fn(&str),
) -> timeseries::Result<Option<RecordBatch>> {
    let table = Table::survey(path, options, Vec::new(), &|_| Ok(()))?;
    if table.length() == 0 {
        return Ok(None);
    }
    let alone = || std::iter::once(&table);
    let context = Context::of_run(alone(), options, &Bounds::default()).for_stream(alone(), None);
    let (schema, notices) = table.schema(&context)?;
    // These are how the sets are published.
    let is_usual =
        |message: &str| ["has no header", "with a header again"].iter().any(|words| message.contains(words));
    notices.iter().filter(|message| !is_usual(message)).for_each(|message| notice(message));
    let batches = table.rows(&context)?.collect::<timeseries::Result<Vec<_>>>()?;
    Ok(Some(concat_batches(&schema, &batches)?))
}

/// tracebase's dates have the day first. A spreadsheet may have saved them otherwise, which the file's name shows.
fn check_day(file: &Path, rows: &RecordBatch, notice: &dyn Fn(&str)) {
    let name = name_of(file);
    let day =
        name.rsplit('_').next().and_then(|day| jiff::civil::Date::strptime("%Y.%m.%d", day.get(..10)?).ok());
    let middle =
        rows.column_by_name(TIME_NAME).and_then(|times| array_value_to_string(times, times.len() / 2).ok());
    if let (Some(day), Some(time)) = (day, middle)
        && !time.starts_with(&day.to_string())
    {
        notice(&format!(
            "it is named for {day} but has rows of {time}; its dates were read with the day first"
        ));
    }
}
