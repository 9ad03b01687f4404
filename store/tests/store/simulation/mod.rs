//! Seeded random histories of an edge, a core and a consumer, beside a model.
//!
//! Nothing that was acknowledged may be lost while one good copy of it existed, and no reader may get wrong data.
//! `RIPPLESTREAM_HISTORIES=0..10000` runs other seeds than the usual few.

mod blocks;
mod mishaps;
mod model;
mod world;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use self::world::{FIRST_THAT_FORGETS, World};

const STEPS: usize = 40;

/// Histories in which several faults meet in a rare way.
const RARE: [u64; 19] = [
    809, 2052, 4137, 4453, 4464, 4493, 4829, 5096, 5340, 5589, 5696, 5733, 5878, 6266, 6400, 6771, 8192,
    8472, 10_247,
];

fn seeds() -> Vec<u64> {
    let Ok(range) = std::env::var("RIPPLESTREAM_HISTORIES") else {
        return (0..120).chain(FIRST_THAT_FORGETS..FIRST_THAT_FORGETS + 60).chain(RARE).collect();
    };
    let (first, end) = range.split_once("..").expect("a range such as 0..10000");
    (first.parse().unwrap()..end.parse().unwrap()).collect()
}

#[test]
fn nothing_acknowledged_is_lost_while_a_good_copy_exists_and_no_reader_is_misled() {
    let (mut failed, mut totals) = (Vec::new(), BTreeMap::<&str, usize>::new());
    for seed in seeds() {
        let mut world = World::new(seed);
        let history = AssertUnwindSafe(|| {
            (0..STEPS).for_each(|_| world.step());
            world.settle()
        });
        match catch_unwind(history) {
            Ok(counts) => {
                counts.into_iter().for_each(|(what, count)| *totals.entry(what).or_default() += count)
            }
            Err(_) => {
                eprintln!("seed {seed} fails after:\n  {}", world.story());
                failed.push(seed);
            }
        }
    }
    println!("{totals:#?}");
    assert_eq!(failed, [0; 0]);
    // A model that excused everything would pass too.
    assert!(2 * totals["items owed"] > totals["items acknowledged"], "{totals:?}");
}
