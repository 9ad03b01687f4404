//! A third plugin, stored through the public interface.

use ripplestream::items::{self, Entry, ItemPlugin, Metadata, Selection};
use ripplestream::similarity_core::{GridIndex, Plugin};
use ripplestream::{ErrorKind, Result, Store};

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

fn between(store: &Store, from: &str, to: &str, exact: bool) -> Result<Vec<Entry<i32>>> {
    let mut selection = Selection::default();
    (selection.from, selection.to, selection.exact) = (Some(from.into()), Some(to.into()), exact);
    items::read_entries(store.stream("counts")?, "count", &selection)?.collect()
}

#[test]
fn times_and_metadata_stay_exact_and_a_range_takes_just_its_items() {
    let desk = Desk::new();
    let mut store = Store::open_as(desk.path("store"), "edge").unwrap();
    // The times go backwards, over three blocks.
    let entry = |number: i32| {
        let time =
            items::Time { nanoseconds: i64::from(10_000 - number) * 1_000_000_000 + 7, offset: Some(3600) };
        Entry::new(number % 2).at(time).with(Metadata::new(&(number, u64::MAX)).unwrap())
    };
    let mut options = items::Options::new("count");
    options.keep_exact = true;
    let entries = (0..10_000).map(entry).chain([Entry::new(1)]).map(Ok);
    let figures = items::write_entries(&mut store, "counts", WithinOne, entries, &options).unwrap().total;
    assert_eq!((figures.linked, figures.recoverable), (10_000, true));

    let originals: Vec<_> = (4001..=5000).map(entry).collect();
    assert_eq!(between(&store, "5000", "6000", true).unwrap(), originals);
    // A time without an offset is on the items' own clock.
    let mut stored = between(&store, "1970-01-01 02:23:20", "1970-01-01T01:40:00Z", false).unwrap();
    assert!(stored.iter().all(|entry| entry.item == 0));
    stored.iter_mut().zip(&originals).for_each(|(entry, original)| entry.item = original.item);
    assert_eq!(stored, originals);

    options.keep_exact = false;
    items::write_entries(&mut store, "counts", WithinOne, [Ok(entry(1))], &options).unwrap();
    assert!(between(&store, "0", "20000", true).unwrap_err().to_string().contains("without `keep_exact`"));
    assert_eq!(between(&store, "5000", "6000", true).unwrap(), originals);
    assert_eq!(between(&store, "6000", "5000", false).unwrap_err().kind(), ErrorKind::Usage);
}

/// A plugin with one fault, or with none.
#[derive(Clone)]
struct Faulty(&'static str);

impl Plugin for Faulty {
    type Item = i32;
    type Representative = i32;
    type Index = GridIndex;

    fn index(&self) -> GridIndex {
        GridIndex::new(if self.0 == "radius" { 0.1 } else { 1.0 })
    }

    fn signature(&self, item: &i32) -> Vec<f64> {
        vec![f64::from(*item); if self.0 == "length" { 1 + *item as usize } else { 1 }]
    }

    fn accept(&self, item: &i32, kept: &i32) -> bool {
        item.abs_diff(*kept) <= 1 && !(self.0 == "itself" && item == kept)
    }

    fn error(&self, item: &i32, kept: &i32) -> Option<f64> {
        Some(f64::from(item.abs_diff(*kept)) * if self.0 == "error" { -1.0 } else { 1.0 })
    }

    fn keep(&self, item: &i32) -> i32 {
        *item
    }
}

impl ItemPlugin for Faulty {
    fn kind(&self) -> &str {
        "count"
    }

    fn tolerance(&self) -> Option<f64> {
        (self.0 == "fixed").then_some(1.0)
    }
}

#[test]
fn the_check_names_the_rule_that_a_plugin_breaks() {
    let check = |fault| items::check(&Faulty(fault), 0..20);
    assert_eq!(
        check("").unwrap().to_string(),
        "the plugin conforms: 20 items, 10 links, worst error 1 in item"
    );
    assert_eq!(check("radius").map(|it| (it.missed_pairs, it.accepted_pairs)).unwrap(), (19, 19));
    let faults = [
        ("length", "item 1: every signature must have the same number"),
        ("itself", "item 0: an item must be accepted in place of itself"),
        ("error", "items 0 and 1: an accepted pair's error"),
        ("fixed", "must be able to take another"),
    ];
    for (fault, rule) in faults {
        let broken = check(fault).unwrap_err().to_string();
        assert!(broken.contains(rule), "{broken}");
    }
}
