use std::collections::BTreeMap;

use hnsw_rs::prelude::{Distance, Hnsw};
use rustc_hash::FxHashMap;

use super::{Index, rank};
use crate::Id;

/// Up to this many signatures are scanned, which is exact and quicker than inserting them in a graph.
const SCANNED: usize = 2048;
const CONNECTIONS: usize = 16;
const LAYERS: usize = 16;
const BUILD_WIDTH: usize = 64;
const SEARCH_WIDTH: usize = 48;

/// An approximate index for long signatures, on a hierarchical navigable small-world graph.
///
/// A new signature waits in a list that is scanned, and each search moves a few of the oldest into the
/// graph. So restoring a large dictionary takes no time, and the latest signatures are never missed.
pub struct HnswIndex {
    radius: f64,
    /// Signatures by arrival number. Those from `next_for_graph` on are not in the graph yet.
    points: BTreeMap<usize, (Id, Box<[f32]>)>,
    arrivals: FxHashMap<Id, usize>,
    next_arrival: usize,
    next_for_graph: usize,
    graph: Hnsw<'static, f32, SquaredEuclidean>,
    /// The graph cannot delete. It is started afresh once a third of its nodes are removed points.
    dead_nodes: usize,
}

struct SquaredEuclidean;

impl Distance<f32> for SquaredEuclidean {
    fn eval(&self, a: &[f32], b: &[f32]) -> f32 {
        // Separate sums let the compiler use vector instructions without reordering any addition.
        let mut sums = [0.0f32; 16];
        let ((a_lanes, a_rest), (b_lanes, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
        let mut add = |a: &[f32], b: &[f32]| {
            for ((sum, a), b) in sums.iter_mut().zip(a).zip(b) {
                *sum += (a - b) * (a - b);
            }
        };
        a_lanes.iter().zip(b_lanes).for_each(|(a, b)| add(a, b));
        add(a_rest, b_rest);
        sums.iter().sum::<f32>().min(f32::MAX)
    }
}

impl HnswIndex {
    /// An index that looks for signatures within `radius`. It holds them as 32-bit floats.
    pub fn new(radius: f64) -> Self {
        Self {
            radius,
            points: BTreeMap::new(),
            arrivals: FxHashMap::default(),
            next_arrival: 0,
            next_for_graph: 0,
            graph: empty_graph(),
            dead_nodes: 0,
        }
    }

    /// Inserts one at a time: the graph's parallel insertion is not deterministic.
    fn grow_graph(&mut self) {
        let waiting = self.points.len() + self.dead_nodes - self.graph.get_nb_point();
        let surplus = waiting.saturating_sub(SCANNED).min(2);
        for (&arrival, (_, point)) in self.points.range(self.next_for_graph..).take(surplus) {
            self.graph.insert((point, arrival));
            self.next_for_graph = arrival + 1;
        }
    }
}

fn empty_graph() -> Hnsw<'static, f32, SquaredEuclidean> {
    let mut graph = Hnsw::new(CONNECTIONS, SCANNED, LAYERS, BUILD_WIDTH, SquaredEuclidean);
    // Signatures of a stream lie along a path. Without the pruned edges, the graph falls into pieces.
    graph.set_keeping_pruned(true);
    graph
}

fn narrow(signature: &[f64]) -> Option<Box<[f32]>> {
    let point: Box<[f32]> = signature.iter().map(|&x| x as f32).collect();
    point.iter().all(|x| x.is_finite()).then_some(point)
}

impl Index for HnswIndex {
    fn insert(&mut self, id: Id, signature: &[f64]) {
        let Some(point) = narrow(signature) else { return };
        self.points.insert(self.next_arrival, (id, point));
        self.arrivals.insert(id, self.next_arrival);
        self.next_arrival += 1;
    }

    fn remove(&mut self, id: Id) {
        let Some(arrival) = self.arrivals.remove(&id) else { return };
        self.points.remove(&arrival);
        self.dead_nodes += usize::from(arrival < self.next_for_graph);
        if 3 * self.dead_nodes > self.graph.get_nb_point() {
            self.graph = empty_graph();
            self.dead_nodes = 0;
            self.next_for_graph = 0;
        }
    }

    fn nearest(&mut self, signature: &[f64], limit: usize) -> Vec<Id> {
        let Some(query) = narrow(signature) else { return Vec::new() };
        self.grow_graph();
        let width = SEARCH_WIDTH.max(limit.min(self.points.len()));
        let from_graph = self.graph.search(&query, width, width);
        let from_graph =
            from_graph.iter().filter_map(|node| Some((node.distance, self.points.get(&node.d_id)?.0)));
        let waiting = self.points.range(self.next_for_graph..);
        let scanned = waiting.map(|(_, (id, point))| (SquaredEuclidean.eval(&query, point), *id));
        let found = from_graph.chain(scanned).map(|(distance, id)| (f64::from(distance), id));
        rank(found.filter(|(distance, _)| *distance <= self.radius * self.radius).collect(), limit)
    }

    fn distance(&self, id: Id, signature: &[f64]) -> Option<f64> {
        let (_, point) = self.points.get(self.arrivals.get(&id)?)?;
        Some(f64::from(SquaredEuclidean.eval(&narrow(signature)?, point)).sqrt())
    }

    fn entry_bytes(&self, dimensions: usize) -> usize {
        // Our copy, and a node with its own copy and neighbour lists, of which every third may be dead.
        let copy = dimensions * size_of::<f32>();
        copy + (copy + 2048) * 3 / 2
    }
}
