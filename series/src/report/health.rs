//! Finding each series' gaps and last values, in one pass over rows that may come in any order.

use std::collections::BTreeSet;
use std::ops::Range;

use ripplestream_errors::{Result, unless_lost};
use ripplestream_store::{Observer, Stream};
use ripplestream_streams::report::Health;
use ripplestream_timeseries::schema::time_column;

use super::seconds_in;
use crate::changes::numbers;
use crate::measured_columns;
use crate::pieces::{Piece, Pieces, Reader, schemas};

/// Of a wide stream, so many columns are looked at.
const COLUMNS: usize = 32;
/// A stream keeps up to so many stretches. Past that, its shorter gaps are closed.
const STRETCHES: usize = 1024;
/// A gap is so many times as long as the pause that nine in ten are within.
const GAP: f64 = 3.0;
/// A column is stuck or empty once it has been so for this many of its usual intervals, and this share of the stream.
const INTERVALS: f64 = 100.0;
const SHARE: f64 = 0.05;
/// It must have changed so often before, or it has no usual interval.
const LEAST_CHANGES: u64 = 20;

pub(crate) fn health(streams: &[&Stream], observer: &dyn Observer) -> Result<Vec<Option<Health>>> {
    let watch = |stream: &&Stream| {
        let Some(schema) = unless_lost(schemas([*stream]))?.and_then(|mut only| only.pop()) else {
            return Ok(None);
        };
        let Some(time) = time_column(&schema) else { return Ok(None) };
        let column = |place| Column { name: schema.field(place).name().clone(), ..Column::default() };
        let columns = measured_columns(&schema)?.into_iter().take(COLUMNS).map(column).collect();
        Ok(Some(Watch { time: schema.field(time).name().clone(), columns, cover: Cover::default() }))
    };
    let mut watches = streams.iter().map(watch).collect::<Result<Vec<_>>>()?;
    let names = watches
        .iter()
        .flatten()
        .flat_map(|it| it.columns.iter().map(|column| &column.name).chain([&it.time]));
    let names = BTreeSet::from_iter(names.cloned());
    let mut reader = Reader::new(names.into_iter().collect(), false);

    // The newest rows come first, so that a stream's usual step is the one that it has now.
    let watched = streams.iter().enumerate().filter(|(place, _)| watches[*place].is_some());
    for piece in Pieces::new(watched.map(|(place, stream)| (place, *stream, None)), true)? {
        let piece = piece?;
        observer.step(piece.rows())?;
        if let Some(watch) = &mut watches[piece.stream()] {
            unless_lost(watch.add(&piece, &mut reader))?;
        }
    }
    Ok(watches.into_iter().map(|watch| watch?.finish()).collect())
}

struct Watch {
    time: String,
    columns: Vec<Column>,
    cover: Cover,
}

impl Watch {
    fn add(&mut self, piece: &Piece, reader: &mut Reader) -> Result<()> {
        let Some(rows) = reader.decode(std::slice::from_ref(piece))? else { return Ok(()) };
        let Some(times) = rows.column(&self.time)?.as_ref().map(seconds_in).transpose()? else {
            return Ok(());
        };
        // A row without any measurement is no reading, unless the stream has only text.
        let mut is_reading = vec![self.columns.is_empty(); times.len()];
        for column in &mut self.columns {
            let values = rows.column(&column.name)?.map(|values| numbers(&values, &[])).transpose()?;
            for (row, value) in values.unwrap_or_default().into_iter().enumerate().rev() {
                if value.is_finite() && times[row].is_finite() {
                    is_reading[row] = true;
                    column.add(times[row], value);
                }
            }
        }
        let readings =
            times.into_iter().zip(is_reading).filter(|(time, is_reading)| *is_reading && time.is_finite());
        readings.rev().for_each(|(time, _)| self.cover.add(time));
        Ok(())
    }

    fn finish(mut self) -> Option<Health> {
        self.cover.join();
        let Cover { stretches, step, longest_pause, .. } = self.cover;
        let (first, last) = (stretches.first()?.start, stretches.last()?.end);
        let is_long = |since: f64, until: f64, events: u64| {
            let usual = (since - first) / events as f64;
            events >= LEAST_CHANGES && until - since > (INTERVALS * usual).max(SHARE * (last - first))
        };
        let (mut last_values, mut empty, mut stuck) = (Vec::new(), Vec::new(), Vec::new());
        for Column { name, latest, other, values, changes, .. } in self.columns {
            let Some((time, value)) = latest else { continue };
            if is_long(time, last, values) {
                empty.push((name.clone(), time));
            } else if let Some(other) = other.filter(|&other| is_long(other, time, changes)) {
                stuck.push((name.clone(), other));
            }
            last_values.push((name, value));
        }
        Some(Health { stretches, step, longest_pause, last_values, empty, stuck })
    }
}

#[derive(Default)]
struct Column {
    name: String,
    /// Its greatest time, and the value then.
    latest: Option<(f64, f64)>,
    /// The greatest time at which it had another value.
    other: Option<f64>,
    values: u64,
    changes: u64,
    previous: f64,
}

impl Column {
    fn add(&mut self, time: f64, value: f64) {
        self.values += 1;
        self.changes += u64::from(std::mem::replace(&mut self.previous, value) != value);
        let (latest_time, latest_value) = *self.latest.get_or_insert((time, value));
        if value != latest_value {
            self.other = Some(time.min(latest_time).max(self.other.unwrap_or(f64::MIN)));
        }
        if time > latest_time {
            self.latest = Some((time, value));
        }
    }
}

/// The stretches of time that have readings.
#[derive(Default)]
struct Cover {
    stretches: Vec<Range<f64>>,
    step: Option<f64>,
    longest_pause: f64,
}

impl Cover {
    fn add(&mut self, time: f64) {
        let pause = self.longest_pause;
        match self.stretches.last_mut().filter(|last| (last.start - pause..=last.end + pause).contains(&time))
        {
            Some(last) => *last = last.start.min(time)..last.end.max(time),
            None => self.stretches.push(time..time),
        }
        if self.stretches.len() >= 2 * STRETCHES {
            self.join();
        }
    }

    /// Puts the stretches in order, and joins those that no gap divides.
    fn join(&mut self) {
        self.stretches.sort_by(|a, b| a.start.total_cmp(&b.start));
        if self.step.is_none() {
            let pauses = self.stretches.windows(2).map(|pair| pair[1].start - pair[0].end);
            let mut pauses = Vec::from_iter(pauses.filter(|pause| *pause > 0.0));
            pauses.sort_by(f64::total_cmp);
            let within = |tenths: usize| pauses.get(pauses.len().saturating_sub(1) * tenths / 10).copied();
            (self.step, self.longest_pause) = (within(5), GAP * within(9).unwrap_or(0.0));
        }
        loop {
            self.stretches.dedup_by(|next, last| {
                let is_joined = next.start - last.end <= self.longest_pause;
                last.end = if is_joined { last.end.max(next.end) } else { last.end };
                is_joined
            });
            if self.stretches.len() <= STRETCHES {
                return;
            }
            self.longest_pause *= 2.0;
        }
    }
}
