//! Finding, on a sample of a block's rows, the columns that predict others. It only proposes: the coder decides.

use rayon::prelude::*;

use super::draft::ColumnDraft;
use super::guide::{Given, Guide, ranks};
use super::profile::{LEAST_GAIN, Profile, median};
use crate::coding::sample::stretches;
use crate::coding::{self, Job, Part};
use crate::rule::{Domain, Rule};

/// A block with fewer rows could not pay for a guide.
const LEAST_ROWS: usize = 64;
const SAMPLE_ROWS: usize = 768;
/// A column is compared with so many on each side of it.
const REACH: usize = 16;
/// The share of a column's bits that a relation must seem to save.
const LEAST_SHARE: f64 = 0.05;

/// How a column follows from others.
#[derive(Clone)]
pub(super) enum Relation {
    /// Its steps are about the sum of these columns' steps, each times its weight.
    Sum(Vec<(usize, f64)>),
    /// It has about the same value wherever this column has.
    Function(usize),
}

impl Relation {
    pub fn columns(&self) -> Vec<usize> {
        match self {
            Self::Sum(terms) => terms.iter().map(|(column, _)| *column).collect(),
            Self::Function(column) => vec![*column],
        }
    }

    /// The guide for a column, given the relation's [`columns`](Self::columns) as a reader will get them.
    pub fn guide(&self, draft: &ColumnDraft, given: &[Given]) -> Option<Guide> {
        let (ColumnDraft { cells, rule, .. }, domain) = (draft, draft.rule.domain);
        match self {
            Self::Sum(terms) => {
                let terms: Vec<(usize, f32)> =
                    terms.iter().map(|&(column, weight)| (column, weight as f32)).collect();
                let sums = Guide::Sum { constant: 0.0, terms: terms.clone() };
                let sums = sums.expected(given, &cells.frame, Domain::F64).ok()?;
                let pairs = cells.words.iter().zip(sums).step_by(cells.words.len() / 256 + 1);
                let rests = pairs.filter(|(word, _)| rule.is_measurement(**word));
                let rests = rests.map(|(&word, sum)| domain.number(word) - f64::from_bits(sum as u64));
                Some(Guide::Sum { constant: median(rests.collect())?, terms })
            }
            &Self::Function(column) => {
                let (count, ranks) = ranks(&given.first()?.beside(&cells.frame));
                let table =
                    (4 * count <= ranks.len()).then(|| usual_words(rule, &cells.words, &ranks, count))?;
                Some(Guide::Table {
                    column,
                    words: coding::encode(Job::new(&table, &Part::alone(count), &loose(rule))).0,
                })
            }
        }
    }
}

/// The rule for a table's words. They need be no finer than a quarter of the bound.
fn loose(rule: &Rule) -> Rule {
    Rule { keeps_totals: false, ..rule.with_bound(rule.bound.times(0.25)) }
}

/// For each of so many ranks, the median of the measurements that have it.
fn usual_words(rule: &Rule, words: &[i64], ranks: &[u32], count: usize) -> Vec<i64> {
    /// More would hardly move a median.
    const ENOUGH: usize = 63;
    let mut groups = vec![Vec::new(); count];
    let stride = words.len() / 7 + 1;
    // The first of each rank are taken from all over the column.
    for place in (0..stride).flat_map(|first| (first..words.len()).step_by(stride)) {
        let group = &mut groups[ranks[place] as usize];
        if group.len() < ENOUGH && rule.is_measurement(words[place]) {
            group.push(words[place]);
        }
    }
    let mut last = 0;
    let usual = |mut group: Vec<i64>| {
        if let Some(middle) = group.len().checked_sub(1).map(|last| last / 2) {
            let number = |word: &i64| rule.domain.number(*word);
            last = *group.select_nth_unstable_by(middle, |a, b| number(a).total_cmp(&number(b))).1;
        }
        last
    };
    groups.into_iter().map(usual).collect()
}

/// For each column that has a draft here, how it follows from others. None of those follows from any itself.
/// Only the columns that are `is_number` take part in sums.
pub(super) fn find(
    drafts: &[Option<&ColumnDraft>],
    rows: &[usize],
    is_number: &[bool],
) -> Vec<Option<Relation>> {
    let mut relations = vec![None; drafts.len()];
    let parts: Vec<Part> = rows.iter().flat_map(|&rows| Part::alone(rows)).collect();
    if drafts.iter().flatten().count() < 2 || Part::total(&parts) < LEAST_ROWS {
        return relations;
    }
    let stretches = stretches(&parts, SAMPLE_ROWS);
    let profile = |draft: &Option<&ColumnDraft>| {
        draft.map(|it| Profile::new(it, &stretches)).filter(|it| it.changes > 1)
    };
    let grain = super::grain(Part::total(&parts));
    let profiles: Vec<Option<Profile>> = drafts.par_iter().with_min_len(grain).map(profile).collect();

    // The best relation of a column, and its gain, among those that are not `barred`.
    let best = |column: usize, barred: &[Option<Relation>]| {
        let own = profiles[column].as_ref().filter(|own| own.bits > LEAST_GAIN)?;
        let near = column.saturating_sub(REACH)..profiles.len().min(column + REACH + 1);
        let near = near.filter(|&other| other != column && barred[other].is_none());
        let mut others: Vec<(usize, &Profile)> =
            near.filter_map(|other| Some((other, profiles[other].as_ref()?))).collect();
        let tables =
            others.iter().map(|(other, profile)| (own.gain_by_table(profile), Relation::Function(*other)));
        let table = tables.max_by(|a, b| a.0.total_cmp(&b.0));
        others.retain(|(other, _)| is_number[column] && is_number[*other]);
        let (gain, terms) = own.gain_by_sum(&others);
        let best = table
            .filter(|(by_table, _)| *by_table > gain + LEAST_GAIN)
            .unwrap_or((gain, Relation::Sum(terms)));
        (best.0 > LEAST_GAIN.max(LEAST_SHARE * own.bits)).then_some(best)
    };
    let found = (0..drafts.len())
        .into_par_iter()
        .with_min_len(grain)
        .filter_map(|column| Some((column, best(column, &relations)?)));
    let mut found: Vec<(usize, (f64, Relation))> = found.collect();
    found.sort_by(|a, b| b.1.0.total_cmp(&a.1.0));

    let mut is_given = vec![false; drafts.len()];
    for (column, (_, relation)) in found {
        let relation = match relation.columns().iter().all(|&other| relations[other].is_none()) {
            _ if is_given[column] => None,
            true => Some(relation),
            false => best(column, &relations).map(|(_, other)| other),
        };
        relation.iter().flat_map(Relation::columns).for_each(|other| is_given[other] = true);
        relations[column] = relation;
    }
    relations
}
