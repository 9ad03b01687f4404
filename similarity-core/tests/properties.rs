//! What the deduplicator and the indexes promise, whatever the plugin.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use similarity_core::{
    Decision, Deduplicator, Eviction, GridIndex, HnswIndex, Id, Index, Plugin, Unmatched, Verdict,
};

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
    fn error(&self, item: &f64, representative: &f64) -> Option<f64> {
        Some((item - representative).abs())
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
fn a_burst_evicts_a_favourite_only_if_eviction_goes_by_last_use() {
    for (eviction, after) in
        [(Eviction::LeastRecentlyUsed, Decision::Keep), (Eviction::HardlyUsedFirst(2), Decision::Link(0))]
    {
        let mut deduplicator = grid(10_000).with_eviction(eviction);
        run(&mut deduplicator, &[0.0, 0.5, 0.5]);
        assert_eq!(deduplicator.uses(0), 2);
        for id in 3..1_000 {
            deduplicator.offer(id, &(id as f64 * 10.0));
            assert!(deduplicator.memory() <= 10_000);
        }
        assert_eq!(deduplicator.offer(1_000, &0.5), after);
    }
}

#[test]
fn favourites_that_are_the_majority_go_by_last_use() {
    let mut one = grid(1 << 20);
    one.offer(0, &0.0);
    let mut deduplicator = grid(3 * one.memory()).with_eviction(Eviction::HardlyUsedFirst(5));
    run(&mut deduplicator, &[10.0, 20.0, 30.0]);
    deduplicator.restore_uses(1, 5);
    deduplicator.restore_uses(2, 5);
    deduplicator.offer(3, &20.0);
    deduplicator.offer(4, &40.0);
    assert_eq!(deduplicator.representatives().map(|(id, _)| id).collect::<Vec<_>>(), [0, 1, 4]);
}

#[test]
fn a_representative_that_passes_the_cap_is_held_only_where_the_newest_is_spared() {
    let items = [0.0, 0.0, 9.0, 0.0];
    assert_eq!(run(&mut grid(1), &items), [Decision::Keep; 4]);
    let decisions = run(&mut grid(1).with_eviction(Eviction::HardlyUsedFirst(1)), &items);
    assert_eq!(decisions, [Decision::Keep, Decision::Link(0), Decision::Keep, Decision::Keep]);
}

#[test]
fn a_caller_sees_each_accepted_candidate_once_and_gets_the_cheapest() {
    let mut deduplicator = grid(1 << 20);
    (0..).zip([0.25, 1.5, 5.0, -0.5, 1.0]).for_each(|(id, item)| deduplicator.remember(id, &item));
    let mut seen = Vec::new();
    let decision = deduplicator.offer_weighing(5, &0.25, Unmatched::Remember, |candidate| {
        seen.push((candidate.id, *candidate.representative, candidate.distance(), candidate.error()));
        if candidate.id == 0 { Verdict::Refuse } else { Verdict::Cost(candidate.id as f64) }
    });
    let far = Some(0.75);
    assert_eq!(seen, [(4, 1.0, far, far), (0, 0.25, Some(0.0), Some(0.0)), (3, -0.5, far, far)]);
    assert_eq!((decision, deduplicator.last_error()), (Decision::Link(3), far));
}

#[test]
fn a_caller_can_turn_down_replace_and_leave_out() {
    let after = |unmatched, verdict| {
        let mut deduplicator = grid(1 << 20);
        deduplicator.offer(0, &0.0);
        assert_eq!(deduplicator.offer_weighing(1, &0.5, unmatched, |_| verdict), Decision::Keep);
        deduplicator.representatives().map(|(id, _)| id).collect::<Vec<_>>()
    };
    assert_eq!(after(Unmatched::Remember, Verdict::Refuse), [0, 1]);
    assert_eq!(after(Unmatched::Forget, Verdict::Refuse), [0]);
    assert_eq!(after(Unmatched::Forget, Verdict::Replace), [1]);
}

#[test]
fn errors_are_those_of_the_links_that_were_made() {
    let mut deduplicator = grid(1 << 20);
    let errors = [0.0, 0.5, 0.25, 9.0].map(|item| {
        deduplicator.offer(item as Id, &item);
        deduplicator.find(&1.0);
        (deduplicator.last_error(), deduplicator.worst_error())
    });
    assert_eq!(errors, [(None, None), (Some(0.5), Some(0.5)), (Some(0.25), Some(0.5)), (None, Some(0.5))]);
    let mut unmeasured = grid(1 << 20).without_errors();
    run(&mut unmeasured, &[0.0, 0.5]);
    assert_eq!(unmeasured.worst_error(), None);
}

#[test]
fn an_index_tells_the_distance_to_what_it_holds() {
    let indexes: [&mut dyn Index; 2] = [&mut GridIndex::new(1.0), &mut HnswIndex::new(1.0)];
    for index in indexes {
        index.insert(7, &[3.0, 0.0, 0.0, 0.0, 4.0]);
        assert_eq!([7, 8].map(|id| index.distance(id, &[0.0; 5])), [Some(5.0), None]);
        index.remove(7);
        assert_eq!(index.distance(7, &[0.0; 5]), None);
    }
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
