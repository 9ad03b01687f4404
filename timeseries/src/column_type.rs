//! The types that a column can have, and their words.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, Decimal128Array, PrimitiveArray, make_array,
};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::{DataType, TimeUnit};
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::bound::Fitness;
use crate::rule::{Domain, Value};
use crate::{Error, Result};

/// Postcard encodes this, so the order of the variants is part of the format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum ColumnType {
    /// No values, and so no type yet.
    Null,
    Boolean,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    Text,
    /// With the number of decimal digits of a second, and the zone if there is one.
    Timestamp(u8, Option<String>),
    Duration(u8),
    TimeOfDay(u8),
    /// Days since 1970.
    Date,
    /// Precision and scale.
    Decimal(u8, i8),
}

/// Calls a generic function with the Arrow type in which a column's values are held.
macro_rules! with_storage {
    ($column_type:expr, $function:ident $arguments:tt) => {
        match $column_type {
            ColumnType::I8 => $function::<Int8Type> $arguments,
            ColumnType::I16 => $function::<Int16Type> $arguments,
            ColumnType::I32 | ColumnType::Date | ColumnType::TimeOfDay(0..=3) => $function::<Int32Type> $arguments,
            ColumnType::U8 => $function::<UInt8Type> $arguments,
            ColumnType::U16 => $function::<UInt16Type> $arguments,
            ColumnType::U32 => $function::<UInt32Type> $arguments,
            ColumnType::U64 => $function::<UInt64Type> $arguments,
            ColumnType::F32 => $function::<Float32Type> $arguments,
            ColumnType::F64 => $function::<Float64Type> $arguments,
            _ => $function::<Int64Type> $arguments,
        }
    };
}

pub(crate) fn digits(unit: TimeUnit) -> u8 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

/// The coarsest unit that holds this many digits of a second.
pub(crate) fn unit(digits: u8) -> TimeUnit {
    match digits {
        0 => TimeUnit::Second,
        1..=3 => TimeUnit::Millisecond,
        4..=6 => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    }
}

impl ColumnType {
    /// The type in which a column of this Arrow type is stored, which holds all its values.
    pub fn of(name: &str, data_type: &DataType) -> Result<Self> {
        Ok(match data_type {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Boolean,
            DataType::Int8 => Self::I8,
            DataType::Int16 => Self::I16,
            DataType::Int32 => Self::I32,
            DataType::Int64 => Self::I64,
            DataType::UInt8 => Self::U8,
            DataType::UInt16 => Self::U16,
            DataType::UInt32 => Self::U32,
            DataType::UInt64 => Self::U64,
            DataType::Float16 | DataType::Float32 => Self::F32,
            DataType::Float64 => Self::F64,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Text,
            DataType::Timestamp(unit, zone) => {
                Self::Timestamp(digits(*unit), zone.as_deref().map(Into::into))
            }
            DataType::Duration(unit) => Self::Duration(digits(*unit)),
            DataType::Time32(unit) | DataType::Time64(unit) => Self::TimeOfDay(digits(*unit)),
            DataType::Date32 => Self::Date,
            DataType::Date64 => Self::Timestamp(3, None),
            DataType::Decimal32(precision, scale)
            | DataType::Decimal64(precision, scale)
            | DataType::Decimal128(precision, scale) => Self::Decimal(*precision, *scale),
            DataType::Dictionary(_, values) => return Self::of(name, values),
            other => {
                return Err(Error::Data(format!(
                    "column {name:?} holds {other}; a series holds numbers, booleans, text and times"
                )));
            }
        })
    }

    pub fn data_type(&self) -> DataType {
        match *self {
            Self::Null => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::I8 => DataType::Int8,
            Self::I16 => DataType::Int16,
            Self::I32 => DataType::Int32,
            Self::I64 => DataType::Int64,
            Self::U8 => DataType::UInt8,
            Self::U16 => DataType::UInt16,
            Self::U32 => DataType::UInt32,
            Self::U64 => DataType::UInt64,
            Self::F32 => DataType::Float32,
            Self::F64 => DataType::Float64,
            Self::Text => DataType::Utf8,
            Self::Timestamp(digits, ref zone) => {
                DataType::Timestamp(unit(digits), zone.as_deref().map(Into::into))
            }
            Self::Duration(digits) => DataType::Duration(unit(digits)),
            Self::TimeOfDay(digits @ 0..=3) => DataType::Time32(unit(digits)),
            Self::TimeOfDay(digits) => DataType::Time64(unit(digits)),
            Self::Date => DataType::Date32,
            Self::Decimal(precision, scale) => DataType::Decimal128(precision, scale),
        }
    }

    pub fn domain(&self) -> Domain {
        fn domain<T: ArrowPrimitiveType<Native: Value>>() -> Domain {
            T::Native::DOMAIN
        }
        with_storage!(self, domain())
    }

    pub fn is_number(&self) -> bool {
        let data_type = self.data_type();
        data_type.is_integer() || data_type.is_floating()
    }

    pub fn fitness(&self) -> Fitness {
        match self {
            Self::Null => Fitness::Empty,
            _ if self.is_number() => Fitness::Number,
            _ => Fitness::Other,
        }
    }

    /// For a type that can be a table's time: a word's whole seconds and nanoseconds since 1970.
    pub fn instant(&self, word: i64) -> Option<(i64, u32)> {
        match *self {
            Self::Date => Some((word.saturating_mul(86_400), 0)),
            Self::Timestamp(digits @ 0..=9, _) => {
                let per_second = 10i64.pow(digits.into());
                Some((
                    word.div_euclid(per_second),
                    (word.rem_euclid(per_second) * (1_000_000_000 / per_second)) as u32,
                ))
            }
            _ => None,
        }
    }

    /// Appends a word for each row of an array of this type, whether or not the row has a value.
    /// Text has no words of its own, and the word of a decimal that 64 bits do not hold is only a hash.
    pub fn extend_words(&self, words: &mut Vec<i64>, array: &dyn Array) -> Result<()> {
        fn extend<T: ArrowPrimitiveType<Native: Value>>(words: &mut Vec<i64>, array: &dyn Array) {
            words.extend(
                array.to_data().buffer::<T::Native>(0)[..array.len()].iter().map(|value| value.word()),
            );
        }
        match self {
            Self::Null | Self::Text => words.resize(words.len() + array.len(), 0),
            Self::Boolean => words.extend(array.as_boolean().values().iter().map(i64::from)),
            Self::Decimal(..) => {
                let hashed = |value: i128| FxBuildHasher.hash_one(value) as i64;
                let word = |value: i128| value.try_into().unwrap_or_else(|_| hashed(value));
                words.extend(
                    array.as_primitive::<Decimal128Type>().iter().map(|value| word(value.unwrap_or(0))),
                );
            }
            _ => with_storage!(self, extend(words, array)),
        }
        Ok(())
    }

    pub fn words(&self, array: &dyn Array) -> Result<Vec<i64>> {
        let mut words = Vec::with_capacity(array.len());
        self.extend_words(&mut words, array).map(|()| words)
    }

    /// The array of these words, one for each row. The type is not text.
    pub fn array(&self, words: ScalarBuffer<i64>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        fn build<T: ArrowPrimitiveType<Native: Value>>(
            words: ScalarBuffer<i64>,
            nulls: Option<NullBuffer>,
        ) -> ArrayRef {
            // A value of eight bytes is its own word, so the array can share them.
            let values = match size_of::<T::Native>() {
                8 => words.into_inner().into(),
                _ => words.iter().map(|&word| T::Native::from_word(word)).collect(),
            };
            Arc::new(PrimitiveArray::<T>::new(values, nulls))
        }
        let array: ArrayRef = match self {
            Self::Null | Self::Text => {
                return Ok(arrow_array::new_null_array(&self.data_type(), words.len()));
            }
            Self::Boolean => {
                Arc::new(BooleanArray::new(words.iter().map(|&word| word != 0).collect(), nulls))
            }
            Self::Decimal(..) => {
                Arc::new(Decimal128Array::new(words.iter().map(|&word| i128::from(word)).collect(), nulls))
            }
            _ => with_storage!(self, build(words, nulls)),
        };
        Ok(make_array(array.into_data().into_builder().data_type(self.data_type()).build()?))
    }
}
