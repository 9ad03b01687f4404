mod grid;
mod hnsw;

pub use grid::GridIndex;
pub use hnsw::HnswIndex;

use crate::Id;

/// Finds the signatures that lie within a fixed Euclidean radius of another.
///
/// A signature that holds NaN or an infinity is near nothing.
pub trait Index {
    /// Adds a signature under an `id` that is not in the index.
    fn insert(&mut self, id: Id, signature: &[f64]);

    /// Removes a signature, if it is there.
    fn remove(&mut self, id: Id);

    /// Up to `limit` ids within the radius, nearest first. Of two that are equally near, the greater id
    /// comes first.
    fn nearest(&mut self, signature: &[f64], limit: usize) -> Vec<Id>;

    /// How far a signature lies from the one under `id`. An index that cannot tell, or lacks `id`, gives `None`.
    fn distance(&self, _id: Id, _signature: &[f64]) -> Option<f64> {
        None
    }

    /// The memory that one signature of this length takes in the index.
    fn entry_bytes(&self, dimensions: usize) -> usize;
}

/// The ids of the `limit` nearest of some (distance, id) pairs, in the order that `Index::nearest` promises.
fn rank(mut found: Vec<(f64, Id)>, limit: usize) -> Vec<Id> {
    let order = |a: &(f64, Id), b: &(f64, Id)| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1));
    if found.len() > limit {
        found.select_nth_unstable_by(limit, order);
        found.truncate(limit);
    }
    found.sort_unstable_by(order);
    found.into_iter().map(|(_, id)| id).collect()
}
