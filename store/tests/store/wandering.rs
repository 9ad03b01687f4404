//! Seeded walks through everything that can be done to an edge and two replicas, in any order.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use ripplestream_store::{Exact, Store, Unreplicated};

use crate::log::{Site, all, append, exact, grow, prune_to, pruning, pull, push, sound};

#[test]
fn whatever_is_done_each_copy_shows_sound_items_and_the_core_misses_none() {
    for seed in 0..30 {
        let (site, mut luck) = (Site::new(), StdRng::seed_from_u64(seed));
        let mut edge = site.edge(1);
        push(&edge, site.at("core"), Exact::Nothing).unwrap();
        let (mut core_first, mut steps) = (0, Vec::new());
        for _ in 0..40 {
            let core = || Store::open(site.at("core")).unwrap();
            steps.push(luck.random_range(0..12));
            let done = match steps[steps.len() - 1] {
                0 | 1 => append(&mut edge, if luck.random_ratio(1, 20) { 65_535 } else { 1 }),
                2 => (0..luck.random_range(2..45)).try_for_each(|_| append(&mut edge, 1)),
                3 => push(&edge, site.at("core"), Exact::Nothing).map(drop),
                4 => push(&edge, site.at("core"), Exact::All).map(drop),
                5 => edge.compact(&()).map(drop),
                6 => core().compact(&()).map(drop),
                7 => edge.prune(&pruning(Unreplicated::Nothing), &()).map(drop),
                8 => {
                    core_first = luck.random_range(core_first..=core().chains().next().unwrap().commits());
                    prune_to(&mut core(), core_first).map(drop)
                }
                9 => pull(site.at("core"), site.at("far")).map(drop),
                10 => pull(site.at("edge"), site.at("far")).map(drop),
                _ => Store::create(site.at("far")).and_then(|mut far| far.compact(&())).map(drop),
            };
            done.unwrap_or_else(|error| panic!("seed {seed}, steps {steps:?}: {error}"));
        }
        grow(&mut edge, 1);
        push(&edge, site.at("core"), Exact::All).unwrap();
        pull(site.at("core"), site.at("far")).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let (expected, far) = (all(core_first..edge.stream("s").unwrap().items()), sound(site.at("far")));
        assert_eq!(sound(site.at("core")), expected, "seed {seed}");
        assert_eq!(exact(&Store::open(site.at("core")).unwrap()).unwrap(), expected, "seed {seed}");
        assert!(far.is_sorted_by(|a, b| a < b) && far.last() == expected.last(), "seed {seed}");
        assert_eq!(sound(site.at("edge")).last(), expected.last());
    }
}
