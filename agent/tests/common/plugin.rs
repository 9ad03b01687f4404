//! A third plugin.

use ripplestream::similarity_core::{GridIndex, Plugin};

/// Numbers within 1 of each other are alike.
pub struct WithinOne;

impl Plugin for WithinOne {
    type Item = i32;
    type Representative = i32;
    type Index = GridIndex;

    fn index(&self) -> GridIndex {
        GridIndex::new(1.0)
    }

    fn signature(&self, item: &i32) -> Vec<f64> {
        vec![f64::from(*item)]
    }

    fn accept(&self, item: &i32, kept: &i32) -> bool {
        item.abs_diff(*kept) <= 1
    }

    fn keep(&self, item: &i32) -> i32 {
        *item
    }
}
