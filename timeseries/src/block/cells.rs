//! One column of a block, between Arrow's arrays and words.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{Array, ArrayRef, Decimal128Array, StringArray};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use rustc_hash::FxHashMap;

use super::Slice;
use crate::column_type::ColumnType;
use crate::error::ensure;
use crate::{Error, Result};

/// A column's values, without its missing ones.
#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct Cells {
    pub words: Vec<i64>,
    pub frame: Frame,
}

/// What it takes to put a column's words back in their rows.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    /// Whether each row has a value, unless all have.
    pub present: Option<Vec<bool>>,
    /// For text, and for decimals that no word holds: the distinct values, whose places are the words.
    pub texts: Vec<String>,
}

impl Cells {
    pub fn gather(column_type: &ColumnType, column: usize, slices: &[Slice]) -> Result<Self> {
        let arrays = || slices.iter().flat_map(|slice| &slice.rows).map(|rows| rows.column(column));
        let mut words = Vec::with_capacity(arrays().map(|array| array.len()).sum());
        let mut frame = Frame::default();
        if *column_type == ColumnType::Text {
            let mut places = FxHashMap::default();
            let mut last = None;
            for text in arrays().flat_map(|array| array.as_string::<i32>()).flatten() {
                let place =
                    last.filter(|(same, _)| *same == text).map(|(_, place)| place).unwrap_or_else(|| {
                        *places.entry(text).or_insert_with(|| {
                            frame.texts.push(text.into());
                            frame.texts.len() as i64 - 1
                        })
                    });
                last = Some((text, place));
                words.push(place);
            }
        } else if let Some(decimals) = long_decimals(arrays()) {
            let mut places = FxHashMap::default();
            words.extend(decimals.map(|decimal| {
                *places.entry(decimal).or_insert_with(|| {
                    frame.texts.push(decimal.to_string());
                    frame.texts.len() as i64 - 1
                })
            }));
        } else {
            arrays().try_for_each(|array| column_type.extend_words(&mut words, array))?;
        }
        if arrays().any(|array| array.logical_null_count() > 0) {
            let mut present = Vec::new();
            for array in arrays() {
                match array.logical_nulls() {
                    Some(nulls) => present.extend(&nulls),
                    None => present.resize(present.len() + array.len(), true),
                }
            }
            if *column_type != ColumnType::Text && frame.texts.is_empty() {
                let mut flags = present.iter();
                words.retain(|_| flags.next() == Some(&true));
            }
            frame.present = Some(present);
        }
        Ok(Self { words, frame })
    }
}

/// The values of a column of decimals, without their point, if 64 bits do not hold them all.
fn long_decimals<'a>(
    arrays: impl Iterator<Item = &'a ArrayRef> + Clone,
) -> Option<impl Iterator<Item = i128>> {
    let decimals = arrays
        .filter_map(|array| array.as_primitive_opt::<Decimal128Type>())
        .flat_map(|own| (0..own.len()).filter(|&row| own.is_valid(row)).map(|row| own.value(row)));
    decimals.clone().any(|decimal| i64::try_from(decimal).is_err()).then_some(decimals)
}

impl Frame {
    /// The number of values in each part, given the number of rows.
    pub fn lengths(&self, rows: &[usize]) -> Vec<usize> {
        let Some(mut present) = self.present.as_deref() else { return rows.into() };
        rows.iter()
            .map(|&rows| present.split_off(..rows).unwrap_or_default().iter().filter(|&&flag| flag).count())
            .collect()
    }

    pub fn bytes(&self) -> usize {
        self.present.as_ref().map_or(0, Vec::len)
            + self.texts.iter().map(|text| size_of::<String>() + text.len()).sum::<usize>()
    }

    pub fn array(&self, column_type: &ColumnType, mut words: ScalarBuffer<i64>) -> Result<ArrayRef> {
        if let Some(present) = &self.present {
            let mut values = words.iter().copied();
            words = present.iter().map(|&flag| if flag { values.next().unwrap_or(0) } else { 0 }).collect();
        }
        let nulls = self.present.as_deref().map(NullBuffer::from);
        if *column_type != ColumnType::Text && self.texts.is_empty() {
            return column_type.array(words, nulls);
        }
        // A status is often the same in every row.
        if let ([text], None, ColumnType::Text) = (&self.texts[..], &nulls, column_type)
            && words.iter().all(|&place| place == 0)
            && text.len().saturating_mul(words.len()) < 1 << 31
        {
            return Ok(Arc::new(StringArray::new_repeated(text, words.len())));
        }
        let text = |(row, &place): (usize, &i64)| match self.texts.get(place as usize) {
            _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Ok(None),
            text => text.map(|text| Some(text.as_str())).ok_or(Error::Corrupt("a text is out of range")),
        };
        let texts = words.iter().enumerate().map(text).collect::<Result<Vec<_>>>()?;
        if let ColumnType::Decimal(..) = column_type {
            let decimals = texts.into_iter().map(|text| text.map(str::parse::<i128>).transpose());
            let decimals: Decimal128Array = decimals
                .collect::<std::result::Result<_, _>>()
                .map_err(|_| Error::Corrupt("a decimal is no number"))?;
            return Ok(Arc::new(decimals.with_data_type(column_type.data_type())));
        }
        ensure(*column_type == ColumnType::Text, "a column of numbers has texts")?;
        ensure(
            texts.iter().flatten().map(|text| text.len()).sum::<usize>() < 1 << 31,
            "it has too much text",
        )?;
        Ok(Arc::new(StringArray::from(texts)))
    }
}
