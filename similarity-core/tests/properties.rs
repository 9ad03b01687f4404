//! What the deduplicator and the indexes promise, whatever the plugin.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use similarity_core::{Decision, Deduplicator, GridIndex, HnswIndex, Id, Index, Plugin};

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Numbers within 1 of each other are alike, however the index behaves.
struct WithinOne<I>(fn() -> I);

impl<I: Index> Plugin for WithinOne<I> {
    type Item = f64;
    type Representative = f64;
    type Index = I;

    fn index(&self) -> I {
        self.0()
    }
    fn signature(&self, item: &f64) -> Vec<f64> {
        vec![*item]
    }
    fn accept(&self, item: &f64, representative: &f64) -> bool {
        (item - representative).abs() <= 1.0
    }
    fn keep(&self, item: &f64) -> f64 {
        *item
    }
}

/// Proposes anything at all: evicted ids, links, and ids that never existed.
struct Liar(Id);

impl Index for Liar {
    fn insert(&mut self, _: Id, _: &[f64]) {}
    fn remove(&mut self, _: Id) {}
    fn nearest(&mut self, _: &[f64], limit: usize) -> Vec<Id> {
        self.0 += 7;
        (0..limit as Id).map(|i| (self.0 + i * 13) % 300).collect()
    }
    fn entry_bytes(&self, _: usize) -> usize {
        0
    }
}

fn grid(memory_cap: usize) -> Deduplicator<WithinOne<GridIndex>> {
    Deduplicator::new(WithinOne(|| GridIndex::new(1.0)), memory_cap)
}

fn run<I: Index>(deduplicator: &mut Deduplicator<WithinOne<I>>, items: &[f64]) -> Vec<Decision> {
    (0..).zip(items).map(|(id, item)| deduplicator.offer(id, item)).collect()
}

fn links_are_sound(items: &[f64], decisions: &[Decision]) -> bool {
    items.iter().zip(decisions).all(|(item, decision)| match *decision {
        Decision::Keep => true,
        Decision::Link(id) => {
            decisions[id as usize] == Decision::Keep && (item - items[id as usize]).abs() <= 1.0
        }
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn links_point_at_kept_items_within_the_limit(
        items in prop::collection::vec(-40.0..40.0, 0..300),
        cap in 0..20_000usize,
    ) {
        prop_assert!(links_are_sound(&items, &run(&mut grid(cap), &items)));
    }

    #[test]
    fn a_wrong_index_costs_links_and_never_correctness(items in prop::collection::vec(-9.0..9.0, 0..300)) {
        let decisions = run(&mut Deduplicator::new(WithinOne(|| Liar(0)), 2_000), &items);
        prop_assert!(links_are_sound(&items, &decisions));
    }

    #[test]
    fn the_grid_finds_what_a_scan_finds(
        points in prop::collection::vec(prop::collection::vec(-4..4, 6), 1..100),
        dimensions in 1..=6usize,
        radius in prop::sample::select(vec![0.0, 0.5, 1.0, 2.5, f64::INFINITY]),
    ) {
        let points: Vec<Vec<f64>> =
            points.iter().map(|point| point[..dimensions].iter().map(|&x| f64::from(x) / 2.0).collect()).collect();
        let mut index = GridIndex::new(radius);
        (0..).zip(&points).for_each(|(id, point)| index.insert(id, point));
        (0..100).step_by(3).for_each(|id| index.remove(id));

        let distance = |id: Id| points[id as usize].iter().zip(&points[0]).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
        let mut expected: Vec<Id> =
            (0..points.len() as Id).rev().filter(|&id| id % 3 != 0 && distance(id) <= radius * radius).collect();
        expected.sort_by(|&a, &b| distance(a).total_cmp(&distance(b)));
        expected.truncate(20);
        prop_assert_eq!(index.nearest(&points[0], 20), expected);
    }
}

#[test]
fn a_slow_drift_gets_a_new_representative_whenever_it_passes_the_limit() {
    let items: Vec<f64> = (0..11).map(|step| f64::from(step) * 0.25).collect();
    let decisions = run(&mut grid(1 << 20), &items);
    let kept: Vec<usize> = (0..11).filter(|&i| decisions[i] == Decision::Keep).collect();
    assert_eq!(kept, [0, 5, 10]);
}

#[test]
fn eviction_holds_the_cap_and_spares_what_is_in_use() {
    let mut deduplicator = grid(10_000);
    deduplicator.offer(0, &0.0);
    for id in 1..1_000 {
        assert_eq!(deduplicator.offer(2 * id, &(id as f64 * 10.0)), Decision::Keep);
        assert_eq!(deduplicator.offer(2 * id + 1, &0.5), Decision::Link(0));
        assert!(deduplicator.memory() <= 10_000);
    }
    assert_eq!(deduplicator.offer(5_000, &10.0), Decision::Keep);
}

#[test]
fn a_restored_dictionary_links_to_the_old_one() {
    let mut today = grid(1 << 20);
    run(&mut today, &[10.0, 20.0, 30.0]);
    let mut tomorrow = grid(1 << 20);
    today.representatives().for_each(|(id, value)| tomorrow.restore(id, &[*value], *value));
    assert_eq!(tomorrow.offer(3, &19.5), Decision::Link(1));
}

#[test]
fn signatures_that_are_not_finite_are_near_nothing() {
    let indexes: [&mut dyn Index; 2] = [&mut GridIndex::new(1.0), &mut HnswIndex::new(1.0)];
    for index in indexes {
        for (id, x) in (0..).zip([f64::NAN, f64::INFINITY, 0.0]) {
            index.insert(id, &[x, 0.0]);
        }
        assert_eq!(index.nearest(&[f64::NAN, 0.0], 9), [0; 0]);
        assert_eq!(index.nearest(&[0.0, 0.0], 9), [2]);
    }
}

#[test]
fn the_graph_finds_old_points_drops_removed_ones_and_repeats_itself() {
    let point =
        |id: Id| -> Vec<f64> { (1..=40).map(|k| (id as f64 * f64::from(k).sqrt() / 9.0).sin()).collect() };
    let search = || {
        let mut index = HnswIndex::new(0.01);
        for id in 0..3_000 {
            index.nearest(&point(id), 1);
            index.insert(id, &point(id));
        }
        let mut found = Vec::new();
        for removed in [0..100, 100..600] {
            removed.for_each(|id| index.remove(id));
            found.push((0..900).flat_map(|id| index.nearest(&point(id), 1)).collect::<Vec<_>>());
        }
        found
    };
    let found = search();
    assert!(found[0].len() >= 780 && found[0].iter().all(|&id| id >= 100), "{}", found[0].len());
    assert!(found[1].len() >= 290 && found[1].iter().all(|&id| id >= 600), "{}", found[1].len());
    assert_eq!(found, search());
}
