//! Vectors of unit length, in two bytes a value.

use multiversion::multiversion;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What stands for 1.
const UNIT: f32 = i16::MAX as f32;

/// A vector of unit length, or of zeros. Sums of its products are exact, so they do not depend on the processor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Direction(Box<[i16]>);

impl Direction {
    /// That of any finite vector.
    pub fn of(mut values: Vec<f32>) -> Self {
        to_unit_length(&mut values);
        Self(values.iter().map(|value| (value * UNIT).round() as i16).collect())
    }

    /// Takes what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.as_chunks().0.iter().map(|pair| i16::from_le_bytes(*pair)).collect())
    }

    /// Two for each value.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|value| value.to_le_bytes()).collect()
    }

    /// Its values.
    pub fn values(&self) -> impl ExactSizeIterator<Item = f32> {
        self.0.iter().map(|&value| f32::from(value) / UNIT)
    }

    /// The cosine of the angle to another.
    pub fn cosine(&self, other: &Self) -> f32 {
        product(&self.0, &other.0) as f32 / (UNIT * UNIT)
    }

    /// The Euclidean distance to another, from 0 to 2.
    pub fn distance(&self, other: &Self) -> f32 {
        let [own, others, shared] = [(self, self), (other, other), (self, other)];
        let [own, others, shared] = [own, others, shared].map(|(a, b)| i64::from(product(&a.0, &b.0)));
        ((own + others - 2 * shared).max(0) as f32).sqrt() / UNIT
    }

    /// As [`cosine`](Self::cosine), to one that is still in bytes.
    pub fn cosine_to_bytes(&self, other: &[u8]) -> f32 {
        product_with_bytes(&self.0, other.as_chunks().0) as f32 / (UNIT * UNIT)
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn product(a: &[i16], b: &[i16]) -> i32 {
    a.iter().zip(b).fold(0, |sum, (&a, &b)| sum.wrapping_add(i32::from(a).wrapping_mul(b.into())))
}

#[multiversion(targets("x86_64+avx2"))]
fn product_with_bytes(a: &[i16], b: &[[u8; 2]]) -> i32 {
    let term = |(&a, &b): (&i16, &[u8; 2])| i32::from(a).wrapping_mul(i16::from_le_bytes(b).into());
    a.iter().zip(b).map(term).fold(0, i32::wrapping_add)
}

impl Serialize for Direction {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.to_bytes())
    }
}

impl<'de> Deserialize<'de> for Direction {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Self::from_bytes)
    }
}

/// Scales a vector, unless it is all zeros.
pub(crate) fn to_unit_length(values: &mut [f32]) {
    let length = values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    if length > 0.0 {
        values.iter_mut().for_each(|value| *value = (f64::from(*value) / length) as f32);
    }
}
