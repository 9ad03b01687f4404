//! One column of a block, between Arrow's arrays and words.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray};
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
    /// For text: the distinct values, whose places are the words.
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
            if *column_type != ColumnType::Text {
                let mut flags = present.iter();
                words.retain(|_| flags.next() == Some(&true));
            }
            frame.present = Some(present);
        }
        Ok(Self { words, frame })
    }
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
        if *column_type != ColumnType::Text {
            return column_type.array(words, nulls);
        }
        let text = |(row, &place): (usize, &i64)| match self.texts.get(place as usize) {
            _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Ok(None),
            text => text.map(|text| Some(text.as_str())).ok_or(Error::Corrupt("a text is out of range")),
        };
        let texts = words.iter().enumerate().map(text).collect::<Result<Vec<_>>>()?;
        ensure(
            texts.iter().flatten().map(|text| text.len()).sum::<usize>() < 1 << 31,
            "it has too much text",
        )?;
        Ok(Arc::new(StringArray::from(texts)))
    }
}
