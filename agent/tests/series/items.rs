//! A third plugin, stored through the public interface.

use ripplestream::{Store, items};

use crate::plugin::WithinOne;
use crate::support::Desk;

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
