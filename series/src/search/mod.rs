//! Finding the stretches of series that are nearest to a pattern, or furthest from any other.

mod columns;
mod index;

use std::io;

use rayon::prelude::*;
use ripplestream_errors::{Error, Result};
use ripplestream_settings::Options;
use ripplestream_store::{Observer, Stream};
use ripplestream_streams::cache;
use ripplestream_streams::search::{Match, Matches, Question, Search, When};
use ripplestream_timeseries::schema::time_column;
use ripplestream_timeseries::search::{Nearest, Pattern, discords};

use self::columns::{Searched, choose, pattern_of};
use self::index::{each_page, stored_pages};
use crate::{ROWS, Rows, Selection, times};

/// `unusual` holds all of its rows in memory, at about 70 bytes each.
const MAX_UNUSUAL_ROWS: u64 = 20_000_000;
/// A search gathers so many rows before it looks at them, since a commit may have only one.
const BATCH_ROWS: usize = 1 << 14;

/// How series are searched.
#[derive(Clone, Debug, Default, Options)]
#[options(heading = "Series")]
#[non_exhaustive]
pub struct SearchOptions {
    /// The column to search, where there are several of numbers.
    #[option(value = "NAME")]
    pub column: Option<String>,
    /// Compare shapes: bring each stretch to a mean of 0 and a standard deviation of 1 first.
    pub normalize: bool,
}

/// Where the values that were searched lie in their stream. Deleted rows have offsets, but no place among them.
#[derive(Default)]
struct Offsets {
    /// The place and the offset at which each page starts.
    pages: Vec<(usize, u64)>,
    rows: usize,
}

impl Offsets {
    fn add(&mut self, offset: u64, rows: usize) {
        self.pages.push((self.rows, offset));
        self.rows += rows;
    }

    fn of(&self, row: usize) -> u64 {
        let (first, offset) = self.pages[self.pages.partition_point(|(first, _)| *first <= row) - 1];
        offset + (row - first) as u64
    }
}

/// A stretch: which of the searched streams has it, its offset, and its distance.
type Found = (usize, u64, f64);

pub(crate) fn search(search: &Search, observer: &dyn Observer) -> Result<Matches> {
    let options: SearchOptions = search.options.get();
    let (like, hint) = match search.question {
        Question::Similar(like) => pattern_of(like, options.column.as_deref())?,
        Question::Unusual(_) => (Vec::new(), None),
    };
    let searched = choose(search.streams, options.column.as_deref(), hint.as_deref(), observer)?;
    let rows = if let Question::Unusual(window) = search.question { window } else { like.len() };
    if rows < 1 + usize::from(options.normalize) {
        return Err(Error::Usage("a stretch needs at least one row, or two to have a shape".into()));
    }
    observer.expect(searched.iter().map(|it| it.stream.items()).sum());
    let (found, saves) = match search.question {
        Question::Similar(_) => similar(&searched, &like, search.k, options.normalize, observer)?,
        Question::Unusual(window) => unusual(&searched, window, search.k, options.normalize, observer)?,
    };
    let folder = cache::folder(None);
    let trimmed = saves
        .into_iter()
        .collect::<io::Result<Vec<bool>>>()
        .and_then(|written| if written.contains(&true) { cache::trim(&folder) } else { Ok(()) });
    if let Err(error) = trimmed {
        observer.tell(&format!(
            "the index is not cached, so the next search is slow too: {}: {error}",
            folder.display()
        ));
    }
    let describe = |&(series, offset, distance): &Found| {
        let Searched { name, stream, .. } = &searched[series];
        Ok(Match { stream: (*name).into(), offset, time: time_at(stream, offset)?, distance })
    };
    let column = searched[found.first().map_or(0, |(series, ..)| *series)].column.clone();
    let matches = found.par_iter().map(describe).collect::<Result<_>>()?;
    Ok(Matches { matches, column: Some(column), rows: Some(rows) })
}

/// Each of these also returns what became of each stream's index.
fn similar(
    searched: &[Searched],
    like: &[f64],
    k: usize,
    normalize: bool,
    observer: &dyn Observer,
) -> Result<(Vec<Found>, Vec<io::Result<bool>>)> {
    let pattern = Pattern::new(like, normalize);
    let nearest = Nearest::new(&pattern, k);
    let scan = |(series, Searched { stream, column, .. }): (usize, &Searched)| {
        let (mut offsets, mut batch) = (Offsets::default(), Vec::new());
        let saved = each_page(stream, column, observer, |page| {
            offsets.add(page.offset, page.values.len());
            batch.extend(page.values);
            if batch.len() >= BATCH_ROWS.max(4 * like.len()) {
                nearest.scan(series, offsets.rows - batch.len(), &batch);
                batch.drain(..=batch.len() - like.len());
            }
        })?;
        nearest.scan(series, offsets.rows - batch.len(), &batch);
        Ok((offsets, saved))
    };
    let (offsets, saves): (Vec<_>, _) = searched.par_iter().enumerate().map(scan).collect::<Result<_>>()?;
    let found = nearest
        .finish()
        .into_iter()
        .map(|hit| (hit.series, offsets[hit.series].of(hit.row), hit.square.sqrt()));
    Ok((found.collect(), saves))
}

fn unusual(
    searched: &[Searched],
    window: usize,
    k: usize,
    normalize: bool,
    observer: &dyn Observer,
) -> Result<(Vec<Found>, Vec<io::Result<bool>>)> {
    let mut rows = 0;
    for Searched { stream, .. } in searched {
        rows += stream.items() - stream.since(None)?.0.start;
    }
    if rows > MAX_UNUSUAL_ROWS {
        let advice = "name fewer streams";
        return Err(Error::Usage(format!(
            "{rows} rows are past the limit of {MAX_UNUSUAL_ROWS} to compare; {advice}"
        )));
    }
    let (mut values, mut starts, mut saves) = (Vec::new(), Vec::new(), Vec::new());
    for Searched { stream, column, .. } in searched {
        let (start, mut offsets) = (values.len(), Offsets::default());
        saves.push(each_page(stream, column, observer, |page| {
            offsets.add(page.offset, page.values.len());
            values.extend(page.values);
        })?);
        values.push(f64::NAN);
        starts.push((start, offsets));
    }
    let place = |(row, distance): (usize, f64)| {
        let series = starts.partition_point(|(start, _)| *start <= row) - 1;
        let (start, offsets) = &starts[series];
        (series, offsets.of(row - start), distance)
    };
    let found = discords(&values, window.min(values.len()), normalize, k, || observer.step(0))?;
    Ok((found.into_iter().map(place).collect(), saves))
}

/// The time of a row that has not been deleted, if it has one.
fn time_at(stream: &Stream, offset: u64) -> Result<Option<When>> {
    let (_, rest) = stream.since(Some(offset))?;
    let schema = columns::schema(stream)?;
    let Some(time) = time_column(&schema) else { return Ok(None) };
    let selection = Selection { columns: vec![schema.field(time).name().clone()], ..Selection::default() };
    let mut rows = Rows::new(rest, ROWS, &selection)?;
    while let Some(corrected) = rows.next_segment().transpose()? {
        if corrected.rows.num_rows() > 0 {
            let time = times::times(&corrected.rows.slice(0, 1))?.and_then(|times| times[0]);
            return Ok(time.and_then(|time| times::in_iso(time, times::has_zone(&schema))).map(When::Date));
        }
    }
    Ok(None)
}

/// The values of a stretch that a search has found: so many of a column's, from an offset on. A missing one is NaN.
pub fn values_at(stream: &Stream, column: Option<&str>, offset: u64, rows: usize) -> Result<Vec<f64>> {
    let column = columns::find(&*columns::schema(stream)?, None, column)?;
    let (mut pages, mut values) = (stored_pages(stream, &column, offset)?, Vec::new());
    while values.len() < rows
        && let Some(page) = pages.next().transpose()?
    {
        values.extend(page.values.into_iter().take(rows - values.len()));
    }
    Ok(values)
}
