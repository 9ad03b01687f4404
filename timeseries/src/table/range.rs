//! Choosing rows by their time.

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, BooleanArray, RecordBatch};
use arrow_schema::Schema;
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use ripplestream_cells::{Clock, Day, Stamp, Zone};
use serde::{Deserialize, Serialize};

use crate::column_type::ColumnType;
use crate::schema::{OFFSET_OF, companion, time_column};
use crate::summary::Period;
use crate::{Error, Result};

/// Whole seconds and nanoseconds since 1970.
type Instant = (i64, u32);

/// No offset from UTC is as great.
const DAY: i64 = 86_400;

/// The rows from one time up to, and not including, another.
#[derive(Clone, Debug)]
pub struct TimeRange {
    column: usize,
    column_type: ColumnType,
    offsets: Option<usize>,
    ends: [End; 2],
}

/// The two ends of a [`TimeRange`], apart from any schema. A deletion stores them, so their fields are part of the format.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Interval([End; 2]);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct End {
    time: Instant,
    /// Whether it is a time on each row's own clock, as that row's offset gives it.
    is_local: bool,
}

impl End {
    fn at(self, offset: i64) -> Instant {
        (self.time.0.saturating_sub(if self.is_local { offset } else { 0 }), self.time.1)
    }
}

impl Interval {
    /// The whole seconds that it may reach into.
    pub fn seconds(self) -> (i64, i64) {
        (self.0[0].at(DAY).0, self.0[1].at(-DAY).0)
    }
}

impl TimeRange {
    /// The range between two ISO 8601 times, in a table with this schema. With neither, there is none.
    ///
    /// A time without an offset is in the column's zone, or on each row's own clock if rows have offsets. One with an offset needs a column that has a zone.
    pub fn new(schema: &Schema, from: Option<&str>, to: Option<&str>) -> Result<Option<Self>> {
        if from.is_none() && to.is_none() {
            return Ok(None);
        }
        let column = time_column(schema)
            .ok_or_else(|| Error::Usage("the stream has no time column, so it has no time range".into()))?;
        let field = schema.field(column);
        let column_type = ColumnType::of(field.name(), field.data_type())?;
        let offsets = companion(schema, OFFSET_OF, field.name());
        let end = |text: Option<&str>, open: i64| {
            text.map_or(Ok(End { time: (open, 0), is_local: false }), |text| {
                parse(text, &column_type, offsets.is_some())
            })
        };
        let ends = [end(from, i64::MIN)?, end(to, i64::MAX)?];
        let slack = if ends[0].is_local == ends[1].is_local { 0 } else { DAY };
        if ends[0].at(slack) > ends[1].at(-slack) {
            return Err(Error::Usage("the time range ends before it starts".into()));
        }
        Ok(Some(Self { column, column_type, offsets, ends }))
    }

    /// Its ends.
    pub fn interval(&self) -> Interval {
        Interval(self.ends)
    }

    /// The range between these ends, unless the schema has no time column.
    pub fn between(schema: &Schema, Interval(ends): Interval) -> Result<Option<Self>> {
        let Some(column) = time_column(schema) else { return Ok(None) };
        let field = schema.field(column);
        let column_type = ColumnType::of(field.name(), field.data_type())?;
        Ok(Some(Self { column, column_type, offsets: companion(schema, OFFSET_OF, field.name()), ends }))
    }

    /// Whether each of its ends is open, or is where a period starts.
    pub fn has_whole(&self, period: Period) -> bool {
        let zone = match &self.column_type {
            ColumnType::Timestamp(_, Some(name)) if self.offsets.is_none() => time_zone(name),
            _ => Some(TimeZone::UTC),
        };
        let starts_one = |End { time: (second, nanosecond), is_local }: End| {
            let is_on_its_clock = is_local == (period.is_local() && self.offsets.is_some());
            let start = zone.as_ref().and_then(|zone| period.start(second, zone));
            [i64::MIN, i64::MAX].contains(&second)
                || (is_on_its_clock && nanosecond == 0 && start == Some(second))
        };
        !matches!(period, Period::Rows(_)) && self.ends.into_iter().all(starts_one)
    }

    /// The places of the columns that it looks at.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        [self.column].into_iter().chain(self.offsets)
    }

    /// Whether rows whose times lie within these whole seconds may be in the range.
    pub fn overlaps(&self, seconds: Option<(i64, i64)>) -> bool {
        seconds
            .is_some_and(|(first, last)| (first, 0) < self.ends[1].at(-DAY) && last >= self.ends[0].at(DAY).0)
    }

    /// The whole seconds that the range may reach into.
    pub fn seconds(&self) -> std::ops::RangeInclusive<i64> {
        let (first, last) = self.interval().seconds();
        first..=last
    }

    /// The rows that are in the range, in their order.
    pub fn filter(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        Ok(arrow_select::filter::filter_record_batch(rows, &BooleanArray::from(self.contains(rows)?))?)
    }

    /// Whether each row is in the range.
    pub fn contains(&self, rows: &RecordBatch) -> Result<Vec<bool>> {
        let times = rows.column(self.column);
        let offsets = self.offsets.and_then(|offsets| rows.column(offsets).as_primitive_opt::<Int32Type>());
        let is_inside = |(row, word)| {
            let offset = offsets
                .filter(|offsets| offsets.is_valid(row))
                .map_or(0, |offsets| offsets.value(row).into());
            let [from, to] = self.ends.map(|end| end.at(offset));
            times.is_valid(row)
                && self.column_type.instant(word).is_some_and(|time| (from..to).contains(&time))
        };
        Ok(self.column_type.words(times)?.into_iter().enumerate().map(is_inside).collect())
    }
}

fn parse(text: &str, column_type: &ColumnType, has_offsets: bool) -> Result<End> {
    let refuse = |why: &str| Error::Usage(format!("{text:?} {why}"));
    let Some(Stamp { day: Day::Known(days), clock }) = Stamp::parse(text.trim().as_bytes()) else {
        return Err(refuse(
            "is not a time; write it as 2014-08-01 or 2014-08-01T07:50:00, with an offset if need be",
        ));
    };
    let Clock { seconds, nanoseconds, zone, .. } = clock.unwrap_or_default();
    let on_the_clock = i64::from(days) * 86_400 + i64::from(seconds);
    let seconds = match (zone, column_type) {
        (Some(Zone::Utc), ColumnType::Timestamp(_, Some(_))) => on_the_clock,
        (Some(Zone::Offset(east)), ColumnType::Timestamp(_, Some(_))) => on_the_clock - i64::from(east),
        (Some(_), _) => return Err(refuse("has a zone, and the stream's times have none")),
        (None, _) if has_offsets => on_the_clock,
        (None, ColumnType::Timestamp(_, Some(name))) => {
            let zone = time_zone(name).ok_or_else(|| {
                refuse(&format!("needs an offset, because the zone {name} is unknown here"))
            })?;
            let local = Timestamp::from_second(on_the_clock)
                .and_then(|time| zone.to_timestamp(Offset::UTC.to_datetime(time)));
            local.map_err(|_| refuse("is out of range"))?.as_second()
        }
        (None, _) => on_the_clock,
    };
    Ok(End { time: (seconds, nanoseconds), is_local: has_offsets && zone.is_none() })
}

/// The zone of an Arrow timestamp: a name, or an offset such as `+01:00`.
pub(crate) fn time_zone(name: &str) -> Option<TimeZone> {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).ok()
}
