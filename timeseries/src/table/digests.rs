//! Recognising a table that has been stored before, or that has grown since.

use std::collections::BTreeMap;

/// A line that was cut off is recognised if it had no more bytes than this.
const LONGEST_CUT: usize = 1 << 14;

/// Digests of a table's first rows. They are of the cells, so quoting and line ends make no difference.
#[derive(Clone, Debug, Default)]
pub(super) struct Digests {
    hasher: blake3::Hasher,
    /// Hashing is much quicker in large pieces. The last row always waits here.
    pending: Vec<u8>,
    /// Where the last two rows end in `pending`.
    ends: [usize; 2],
    pub rows: u64,
    /// The numbers of rows for which a digest is wanted, greatest first.
    wanted: Vec<u64>,
    pub found: BTreeMap<u64, [u8; 8]>,
    /// Whether the last row may be only part of a line that was still being written.
    pub is_cut: bool,
}

impl Digests {
    pub fn new(mut wanted: Vec<u64>) -> Self {
        wanted.retain(|&rows| rows > 0);
        wanted.sort_unstable_by(|a, b| b.cmp(a));
        wanted.dedup();
        Self { wanted, ..Self::default() }
    }

    #[inline(always)]
    pub fn add_length(&mut self, length: usize) {
        self.pending.push(length as u8);
    }

    pub fn add_cell(&mut self, cell: &[u8]) {
        self.add_length(cell.len());
        self.pending.extend_from_slice(cell);
    }

    /// Ends a row with these bytes.
    #[inline]
    pub fn add_row(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
        self.ends = [self.ends[1], self.pending.len()];
        self.rows += 1;
        if self.wanted.pop_if(|rows| *rows == self.rows).is_some() {
            self.record(self.rows, self.ends[1]);
        }
        if self.ends[0] >= 1 << 16 {
            self.hasher.update(&self.pending[..self.ends[0]]);
            self.pending.drain(..self.ends[0]);
            self.ends = [0, self.pending.len()];
        }
    }

    pub fn finish(&mut self, is_cut: bool) {
        self.record(self.rows, self.pending.len());
        self.is_cut = is_cut && self.rows > 1;
        if self.is_cut {
            self.record(self.rows - 1, self.ends[0]);
        }
    }

    /// The digests that one more row would give, were it cut off at each of its first bytes. Its cells have these
    /// `lengths` without the spaces around them.
    pub fn when_cut(&self, lengths: &[usize], record: &csv::ByteRecord) -> Vec<[u8; 8]> {
        let mut before = self.hasher.clone();
        before.update(&self.pending);
        let (mut digests, mut start) = (Vec::new(), 0);
        for (column, cell) in record.iter().enumerate().take(lengths.len()) {
            for end in (0..cell.len()).take_while(|end| start + end < LONGEST_CUT) {
                let mut cut = vec![0; lengths.len()];
                cut.iter_mut().zip(&lengths[..column]).for_each(|(cut, whole)| *cut = *whole as u8);
                cut[column] = cell[..end].trim_ascii().len() as u8;
                let hash = before.clone().update(&cut).update(&record.as_slice()[..start + end]).finalize();
                digests.push(std::array::from_fn(|index| hash.as_bytes()[index]));
            }
            start += cell.len();
        }
        digests
    }

    fn record(&mut self, rows: u64, end: usize) {
        let hash = self.hasher.clone().update(&self.pending[..end]).finalize();
        self.found.insert(rows, std::array::from_fn(|index| hash.as_bytes()[index]));
    }
}
