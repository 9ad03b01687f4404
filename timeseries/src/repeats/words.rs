//! Rows as words, in which equal values are equal.

use std::hash::Hasher;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHasher};

use super::pairing::Key;
use super::{Column, PIECE};
use crate::Result;
use crate::column_type::ColumnType;

/// The word of a missing value, and of a text that no new row has.
const NONE: i64 = i64::MIN;

/// A word for each text of the new rows.
#[derive(Default)]
pub(super) struct Texts(FxHashMap<String, i64>);

impl Texts {
    pub fn learn(&mut self, rows: &RecordBatch) {
        for text in rows.columns().iter().filter_map(|array| array.as_string_opt::<i32>()).flatten().flatten()
        {
            if !self.0.contains_key(text) {
                self.0.insert(text.into(), self.0.len() as i64);
            }
        }
    }

    pub fn words(&self, column_type: &ColumnType, array: &dyn Array) -> Result<Vec<i64>> {
        if let Some(texts) = array.as_string_opt::<i32>() {
            return Ok(texts
                .iter()
                .map(|text| text.and_then(|it| self.0.get(it).copied()).unwrap_or(NONE))
                .collect());
        }
        let (mut words, domain) = (column_type.words(array)?, column_type.domain());
        words.resize(array.len(), NONE);
        if domain.is_float() {
            // Adding 0 takes the sign off a zero.
            let plain = |number: f64| domain.word(if number.is_nan() { f64::NAN } else { number + 0.0 });
            words.iter_mut().for_each(|word| *word = plain(domain.number(*word)));
        }
        if let Some(nulls) = array.logical_nulls() {
            words.iter_mut().zip(&nulls).filter(|(_, is_valid)| !is_valid).for_each(|(word, _)| *word = NONE);
        }
        Ok(words)
    }
}

/// For each column, its words and whether each row has a value.
#[derive(Default)]
pub(super) struct Words(Vec<(Vec<i64>, Vec<bool>)>);

impl Words {
    pub fn extend(&mut self, rows: &RecordBatch, columns: &[Column], texts: &Texts) -> Result<()> {
        self.0.resize_with(columns.len(), Default::default);
        let each = self.0.par_iter_mut().zip(rows.columns()).zip(columns);
        each.with_min_len(PIECE.div_ceil(rows.num_rows().max(1))).try_for_each(
            |(((words, present), array), column)| {
                words.extend(texts.words(&column.column_type, array)?);
                match array.logical_nulls() {
                    Some(nulls) => present.extend(&nulls),
                    None => present.resize(words.len(), true),
                }
                Ok(())
            },
        )
    }

    pub fn rows(&self) -> usize {
        self.0.first().map_or(0, |(words, _)| words.len())
    }

    pub fn column(&self, column: usize) -> &[i64] {
        &self.0[column].0
    }

    pub fn has(&self, column: usize, row: usize) -> bool {
        self.0[column].1[row]
    }

    pub fn is_full(&self, column: usize) -> bool {
        !self.0[column].1.contains(&false)
    }

    /// The keys of some rows by their time and these columns, in order.
    pub fn keys(&self, rows: impl Iterator<Item = usize>, time: usize, columns: &[usize]) -> Vec<Key> {
        let key = |row: usize| {
            let mut hasher = FxHasher::default();
            columns.iter().for_each(|&column| hasher.write_i64(self.column(column)[row]));
            ((self.column(time)[row], hasher.finish()), row)
        };
        let mut keys: Vec<Key> = rows.map(key).collect();
        keys.sort_unstable();
        keys
    }
}
