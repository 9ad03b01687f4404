//! A third plugin, stored through the public interface.

use ripplestream::similarity_core::{GridIndex, Plugin};
use ripplestream::{Store, items};

use crate::support::Desk;

/// Numbers within 1 of each other are alike.
struct WithinOne;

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

#[test]
fn items_link_across_blocks_and_restarts_and_read_back_as_their_representatives() {
    let (desk, options) = (Desk::new(), items::Options::new("count"));
    let write = |items: &[i32]| {
        let mut store = Store::open_as(desk.path("store"), "edge").unwrap();
        items::write(&mut store, "counts", WithinOne, items.iter().copied(), &options).unwrap().total
    };
    let kept: Vec<i32> = (0..50_000).map(|item| 10 * item).collect();
    assert_eq!(write(&kept).linked, 0);
    // These jump between all the earlier blocks, of which one block may name only a few.
    let again: Vec<i32> = (0..200).map(|item| kept[item * 7919 % kept.len()]).collect();
    let figures = write(&again.iter().map(|item| item + 1).collect::<Vec<_>>());
    assert_eq!((figures.linked, figures.recoverable), (200, false));

    let store = Store::open(desk.path("store")).unwrap();
    let read: Vec<i32> = items::read(&store, "counts", "count").unwrap().map(Result::unwrap).collect();
    assert_eq!(read, [kept, again].concat());
    assert!(items::read::<i32>(&store, "counts", "geo-track").is_err());
}
