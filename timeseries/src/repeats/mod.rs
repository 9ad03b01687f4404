//! Finding which of a table's rows a stream holds already.
//!
//! A new row is compared with the held rows of its time. Each of those stands for at most one new row, so rows that
//! repeat inside a table stay.

mod pairing;
mod words;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::{DataType, Field};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use self::pairing::{Key, lone_pairs, pair};
use self::words::{Texts, Words};
use crate::column_type::ColumnType;
use crate::rule::Rule;
use crate::schema::{TEXT_OF, companion, principal, time_column};
use crate::{Bound, Error, Result};

/// Text in a column with one of these words in its name says where a row comes from.
const SOURCES: [&str; 16] = [
    "channel",
    "device",
    "entity",
    "host",
    "location",
    "machine",
    "measurement",
    "meter",
    "name",
    "node",
    "room",
    "sensor",
    "serial",
    "site",
    "station",
    "topic",
];

/// Fewer rows than this are not worth another thread.
const PIECE: usize = 1 << 13;

/// What a new row is to a stream. The numbers are those of held rows, in the order in which they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No held row stands for it.
    New,
    /// That row has all its values.
    Held(usize),
    /// That row lacks some of its values, and has the rest.
    Fills(usize),
    /// That row has its time and other values.
    Conflicts(usize),
    /// The same where many rows share each time, and that row alone has its text and identifiers.
    Rivals(usize),
    /// The same where nothing says that the two rows are of one source.
    Joins(usize),
}

/// How some held rows were stored.
pub struct Precision {
    /// The bound of each column.
    pub bounds: Vec<Bound>,
    /// The values that mean "missing".
    pub sentinels: Vec<f64>,
}

/// Some new rows, and the held rows of their times. All have one schema, with a time column.
pub struct Comparison {
    columns: Vec<Column>,
    time: usize,
    texts: Texts,
    new: Words,
    held: Words,
    /// For each held row, its place in `rules`.
    rules_of: Vec<u32>,
    rules: Vec<Vec<Rule>>,
    /// The different times of the new rows in order, and how many held rows have each.
    times: Vec<i64>,
    held_at: Vec<u32>,
    /// Each column that says where every new row comes from, and its words if they are few.
    sources: Vec<(usize, Option<FxHashSet<i64>>)>,
}

struct Column {
    column_type: ColumnType,
    /// The other column of its cells, if numbers and stray words share those. Otherwise it is itself.
    partner: usize,
    /// The time and what only says how it was spelled are not.
    is_compared: bool,
}

/// How a new cell compares with a held one.
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    Absent,
    Same,
    Fills,
    Differs,
}

/// Whether a column tells one sensor's rows from another's.
fn names_a_source(field: &Field) -> bool {
    let name = field.name();
    let lower = name.to_lowercase();
    let is_id = lower.rsplit(|c: char| !c.is_alphanumeric()).next() == Some("id")
        || (name.contains(char::is_lowercase) && (name.ends_with("ID") || name.ends_with("Id")));
    match field.data_type() {
        _ if principal(field).is_some() => false,
        DataType::Utf8 => is_id || SOURCES.iter().any(|word| lower.contains(word)),
        other => is_id && other.is_integer(),
    }
}

/// The different ones of some words, in order.
fn distinct(words: &[i64]) -> Vec<i64> {
    let mut words = words.to_vec();
    // This sort is quick on runs that are in order already, as each sensor's times are.
    words.par_sort();
    words.dedup();
    words
}

/// The different ones of some words, unless there are very many, as in a column that numbers the rows.
fn few(words: &[i64]) -> Option<FxHashSet<i64>> {
    let mut set = FxHashSet::default();
    words.iter().all(|&word| !set.insert(word) || set.len() < PIECE).then_some(set)
}

/// Finds times among those that are `known`, in order. The next is most often the last again, or the one after it.
fn finder(known: &[i64]) -> impl FnMut(i64) -> Option<usize> {
    let mut last = 0;
    move |time| {
        if time < *known.first()? {
            return None;
        }
        let near = [last + 1, last].into_iter().find(|&place| known.get(place) == Some(&time));
        last = near.or_else(|| known.binary_search(&time).ok())?;
        Some(last)
    }
}

impl Comparison {
    /// Of these new rows, with no held ones yet.
    pub fn new(rows: &RecordBatch) -> Result<Self> {
        let schema = rows.schema_ref();
        let time =
            time_column(schema).ok_or_else(|| Error::Usage("rows are merged by their times".into()))?;
        let mut columns = Vec::new();
        for (place, field) in schema.fields().iter().enumerate() {
            let owner = field.metadata().get(TEXT_OF).and_then(|name| schema.index_of(name).ok());
            columns.push(Column {
                column_type: ColumnType::of(field.name(), field.data_type())?,
                partner: owner.or_else(|| companion(schema, TEXT_OF, field.name())).unwrap_or(place),
                is_compared: place != time && (owner.is_some() || principal(field).is_none()),
            });
        }
        let mut texts = Texts::default();
        texts.learn(rows);
        let mut new = Words::default();
        new.extend(rows, &columns, &texts)?;

        let times = distinct(new.column(time));
        let sources = (0..columns.len())
            .filter(|&column| names_a_source(schema.field(column)) && new.is_full(column))
            .map(|column| (column, few(new.column(column))))
            .collect();
        let held_at = vec![0; times.len()];
        let (held, rules_of, rules) = Default::default();
        Ok(Self { columns, time, texts, new, held, rules_of, rules, times, held_at, sources })
    }

    /// Adds the rows that could stand for a new one, of those that are `is_free`. Returns their places.
    pub fn add_held(
        &mut self,
        rows: &RecordBatch,
        is_free: impl Fn(usize) -> bool,
        precision: &Precision,
    ) -> Result<Vec<u32>> {
        let words = |column: usize| self.texts.words(&self.columns[column].column_type, rows.column(column));
        let (mut taken, mut find) = (Vec::new(), finder(&self.times));
        for (row, &time) in words(self.time)?.iter().enumerate().filter(|(row, _)| is_free(*row)) {
            if let Some(place) = find(time) {
                self.held_at[place] += 1;
                taken.push(row as u32);
            }
        }
        for (column, wanted) in self.sources.iter().filter_map(|(column, few)| Some((column, few.as_ref()?)))
        {
            let (own, nulls) = (words(*column)?, rows.column(*column).logical_nulls());
            let is_unknown = |row: usize| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            taken.retain(|&row| is_unknown(row as usize) || wanted.contains(&own[row as usize]));
        }
        if let Some((&first, &last)) = taken.first().zip(taken.last()) {
            let rows = match (last - first) as usize + 1 == taken.len() {
                true => rows.slice(first as usize, taken.len()),
                false => arrow_select::take::take_record_batch(rows, &UInt32Array::from(taken.clone()))?,
            };
            self.held.extend(&rows, &self.columns, &self.texts)?;
            self.rules_of.resize(self.held.rows(), self.rules.len() as u32);
            let rule = |(column, bound): (&Column, &Bound)| {
                Rule::new(column.column_type.domain(), *bound, &precision.sentinels)
            };
            self.rules.push(self.columns.iter().zip(&precision.bounds).map(rule).collect());
        }
        Ok(taken)
    }

    /// The verdict on each new row. `may_be_joined` says that the held rows may be another sensor's, though each
    /// time has only one.
    pub fn verdicts(&self, may_be_joined: bool) -> Vec<Verdict> {
        let mut verdicts = vec![Verdict::New; self.new.rows()];
        if self.held.rows() == 0 {
            return verdicts;
        }
        let shared_times = self.held_at.iter().filter(|&&rows| rows > 0).count();
        let is_long = 2 * self.new.rows() > 3 * self.times.len();
        let is_joined = 2 * self.held_at.iter().filter(|&&rows| rows > 1).count() > shared_times;
        let is_crowded = is_long || is_joined;

        let mut is_taken = vec![false; self.held.rows()];
        let exact = Vec::from_iter((0..self.columns.len()).filter(|&column| self.is_exact(column)));
        let [mut new, held] = self.keys(&exact, &verdicts, &is_taken);
        // Most rows have one candidate, and those are quickest to compare in the order of the table.
        let lone = lone_pairs(&mut new, &held, verdicts.len());
        verdicts.par_iter_mut().zip(&lone).enumerate().with_min_len(PIECE).for_each(
            |(new, (verdict, held))| {
                *verdict = held.map_or(Verdict::New, |held| self.agreement(new, held as usize, is_crowded));
            },
        );
        for (verdict, held) in verdicts.iter().zip(lone) {
            held.into_iter().for_each(|held| is_taken[held as usize] = *verdict != Verdict::New);
        }
        pair(&new, &held, &mut is_taken, |new, held| {
            verdicts[new] = self.agreement(new, held, is_crowded);
            verdicts[new] != Verdict::New
        });
        let agreeing = verdicts.iter().filter(|verdict| **verdict != Verdict::New).count();

        let sources = self.sources.iter().map(|(column, _)| *column);
        let sources = Vec::from_iter(sources.filter(|&column| self.held.is_full(column)));
        let is_text = |column: usize| self.columns[column].column_type == ColumnType::Text;
        let labels = Vec::from_iter(exact.iter().copied().filter(|&it| is_text(it) || sources.contains(&it)));
        if is_crowded && !sources.is_empty() && agreeing < verdicts.len() {
            let [new, held] = self.keys(&labels, &verdicts, &vec![false; is_taken.len()]);
            let alone = Vec::from_iter(
                held.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() == 1).map(|same| same[0]),
            );
            pair(&new, &alone, &mut is_taken, |new, held| {
                verdicts[new] = Verdict::Rivals(held);
                true
            });
        }
        let [new, held] = self.keys(&sources, &verdicts, &is_taken);
        let mut differing = 0;
        pair(&new, &held, &mut is_taken, |new, held| {
            let is_unsure = is_crowded || !self.new.has(self.time, new);
            verdicts[new] = if is_unsure { Verdict::Joins(held) } else { Verdict::Conflicts(held) };
            differing += 1;
            true
        });

        // Two sensors agree now and then by chance, and so do two logs in the second where one ends and one starts.
        let is_chance = match (is_long, is_joined) {
            (true, _) => shared_times == 1 && labels.is_empty() && differing > 0,
            (false, true) => 100 * differing > agreeing,
            (false, false) => may_be_joined && 10 * differing > agreeing,
        };
        if is_chance && sources.is_empty() {
            verdicts.fill(Verdict::New);
        }
        verdicts
    }

    /// The columns in which a new row has a value that a held one has not.
    pub fn changes(&self, new: usize, held: usize) -> impl Iterator<Item = usize> {
        let is_changed = move |&column: &usize| {
            matches!(self.likeness(column, new, held), Likeness::Fills | Likeness::Differs)
        };
        (0..self.columns.len()).filter(is_changed)
    }

    /// The first column in which the values of two rows disagree.
    pub fn disagreement(&self, new: usize, held: usize) -> Option<usize> {
        (0..self.columns.len()).find(|&column| self.likeness(column, new, held) == Likeness::Differs)
    }

    /// Whether a new row has a value that is near the held one, and not equal to it. A copy of what was read has none.
    pub fn is_finer(&self, new: usize, held: usize) -> bool {
        self.rules[self.rules_of[held] as usize].iter().enumerate().any(|(column, rule)| {
            !rule.bound.is_exact()
                && self.new.column(column)[new] != self.held.column(column)[held]
                && self.likeness(column, new, held) == Likeness::Same
        })
    }

    /// Whether two rows that agree must have the same word in a column.
    fn is_exact(&self, column: usize) -> bool {
        self.columns[column].is_compared
            && self.rules.iter().all(|rules| rules[column].bound.is_exact())
            && self.new.is_full(column)
            && self.held.is_full(column)
    }

    /// Those of the new rows without a verdict whose times are held, and of the held rows that are not taken.
    fn keys(&self, columns: &[usize], verdicts: &[Verdict], is_taken: &[bool]) -> [Vec<Key>; 2] {
        let (times, mut find) = (self.new.column(self.time), finder(&self.times));
        let is_open = |&row: &usize| {
            verdicts[row] == Verdict::New && find(times[row]).is_some_and(|place| self.held_at[place] > 0)
        };
        let open = Vec::from_iter((0..verdicts.len()).filter(is_open));
        if open.is_empty() {
            return Default::default();
        }
        let free = (0..is_taken.len()).filter(|&row| !is_taken[row]);
        let of_new = || self.new.keys(open.into_iter(), self.time, columns);
        rayon::join(of_new, || self.held.keys(free, self.time, columns)).into()
    }

    fn agreement(&self, new: usize, held: usize, is_crowded: bool) -> Verdict {
        let (mut fills, mut shares) = (false, false);
        for column in 0..self.columns.len() {
            match self.likeness(column, new, held) {
                Likeness::Differs => return Verdict::New,
                Likeness::Fills => fills = true,
                Likeness::Same => shares = true,
                Likeness::Absent => {}
            }
        }
        match fills {
            false => Verdict::Held(held),
            // Nothing tells which of the rows of its time it would fill.
            true if is_crowded && !shares => Verdict::New,
            true => Verdict::Fills(held),
        }
    }

    fn likeness(&self, column: usize, new: usize, held: usize) -> Likeness {
        let Column { partner, is_compared, .. } = self.columns[column];
        let (is_new, is_held) = (self.new.has(column, new), self.held.has(column, held));
        if !is_compared || !(is_new || self.new.has(partner, new)) {
            return Likeness::Absent;
        } else if !(is_held || self.held.has(partner, held)) {
            return Likeness::Fills;
        }
        let rule = &self.rules[self.rules_of[held] as usize][column];
        let (own, other) = (self.new.column(column)[new], self.held.column(column)[held]);
        let is_near = || own == other || rule.allows(own, other);
        if is_new == is_held && (!is_new || is_near()) { Likeness::Same } else { Likeness::Differs }
    }
}
