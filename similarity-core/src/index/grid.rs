use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::{Index, rank};
use crate::Id;

/// The leading coordinates that choose a cell. A search visits up to two cells along each.
const AXES: usize = 3;
/// The leading coordinates that are held without an allocation.
const INLINE: usize = 4;

type Cell = [i64; AXES];

/// An exact index for short signatures whose first coordinates vary most, as a transform's do.
pub struct GridIndex {
    radius: f64,
    scan_limit: usize,
    /// Each cell's points, oldest first.
    cells: FxHashMap<Cell, VecDeque<(Id, Point)>>,
    homes: FxHashMap<Id, Cell>,
}

struct Point {
    head: [f64; INLINE],
    tail: Box<[f64]>,
}

impl GridIndex {
    /// An index that finds every signature within `radius`. At 0 it finds equal signatures.
    pub fn new(radius: f64) -> Self {
        Self { radius, scan_limit: usize::MAX, cells: FxHashMap::default(), homes: FxHashMap::default() }
    }

    /// Looks only at the newest `points` of each cell. That bounds the time of a search where signatures
    /// crowd together, and may miss older neighbours there.
    pub fn with_scan_limit(self, points: usize) -> Self {
        Self { scan_limit: points, ..self }
    }

    /// The cell of `point` moved by `shift` along every axis.
    fn cell(&self, point: &Point, shift: f64) -> Cell {
        std::array::from_fn(|axis| {
            let coordinate = point.head[axis] + shift;
            if self.radius > 0.0 {
                // Cells are a little wider than a search, so rounding cannot make it span three.
                (coordinate / self.radius * 0.49 + 0.5).floor() as i64
            } else {
                (coordinate + 0.0).to_bits() as i64
            }
        })
    }
}

impl Point {
    fn new(signature: &[f64]) -> Option<Self> {
        signature.iter().all(|x| x.is_finite()).then(|| Self {
            head: std::array::from_fn(|i| signature.get(i).copied().unwrap_or(0.0)),
            tail: signature.get(INLINE..).unwrap_or_default().into(),
        })
    }

    fn squared_distance(&self, other: &Self) -> f64 {
        let sum = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f64>();
        sum(&self.head, &other.head) + sum(&self.tail, &other.tail)
    }
}

impl Index for GridIndex {
    fn insert(&mut self, id: Id, signature: &[f64]) {
        let Some(point) = Point::new(signature) else { return };
        let cell = self.cell(&point, 0.0);
        self.cells.entry(cell).or_insert_with(|| VecDeque::with_capacity(1)).push_back((id, point));
        self.homes.insert(id, cell);
    }

    fn remove(&mut self, id: Id) {
        let Some(cell) = self.homes.remove(&id) else { return };
        let Some(points) = self.cells.get_mut(&cell) else { return };
        if let Some(position) = points.iter().position(|(other, _)| *other == id) {
            points.remove(position);
        }
        if points.is_empty() {
            self.cells.remove(&cell);
        }
    }

    fn nearest(&mut self, signature: &[f64], limit: usize) -> Vec<Id> {
        let Some(query) = Point::new(signature) else { return Vec::new() };
        let (low, high) = (self.cell(&query, -self.radius), self.cell(&query, self.radius));
        let mut found = Vec::new();
        for corner in 0..1 << AXES {
            let is_high = |axis: usize| corner >> axis & 1 == 1;
            if (0..AXES).any(|axis| is_high(axis) && low[axis] == high[axis]) {
                continue;
            }
            let cell: Cell = std::array::from_fn(|axis| if is_high(axis) { high[axis] } else { low[axis] });
            let Some(points) = self.cells.get(&cell) else { continue };
            for (id, point) in points.iter().rev().take(self.scan_limit) {
                let distance = query.squared_distance(point);
                if distance <= self.radius * self.radius {
                    found.push((distance, *id));
                }
            }
        }
        rank(found, limit)
    }

    fn distance(&self, id: Id, signature: &[f64]) -> Option<f64> {
        let neighbours = self.cells.get(self.homes.get(&id)?)?;
        let (_, point) = neighbours.iter().rfind(|(other, _)| *other == id)?;
        Some(Point::new(signature)?.squared_distance(point).sqrt())
    }

    fn entry_bytes(&self, dimensions: usize) -> usize {
        let in_maps = size_of::<(Cell, VecDeque<()>)>() + size_of::<(Id, Cell)>();
        2 * in_maps + size_of::<(Id, Point)>() + dimensions.saturating_sub(INLINE) * size_of::<f64>()
    }
}
