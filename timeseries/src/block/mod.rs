//! Blocks: the records that hold a series' rows.
//!
//! A block has one *part* for each stream that has rows in it. Each column is a list of runs, and each
//! run is copied from *kept* values: the block's own, or an earlier block's. Kept values decode without
//! following any link, so a link never points at another link. `docs/formats/series.md` has the details.

mod cells;
mod column;
mod decoder;
mod draft;
mod encoder;
mod format;
mod guide;
mod layout;
mod links;
mod opening;
mod outline;
mod plan;
mod profile;
mod redact;
mod relations;
mod reuse;
mod rows;
mod sieve;
mod stored;

use arrow_array::RecordBatch;

use crate::Balance;

pub use self::decoder::Decoder;
pub use self::encoder::{Encoded, Encoder, Form, Style};
pub use self::format::parent_of;
pub use self::layout::Layout;
pub use self::outline::{ColumnOutline, Outline, Sum};
pub use self::redact::Redactor;
pub use self::reuse::{Representative, Reuse};
pub use self::rows::BlockRows;
pub use self::sieve::Remaining;

/// Parts with fewer rows than this are worth gathering into one block.
pub const SMALL_PART: usize = 4096;
/// The most earlier blocks that reading one block takes.
pub const MAX_NEEDS: usize = 32;

/// The fewest columns of so many rows that a thread takes. A small block is done before another thread could wake.
fn grain(rows: usize) -> usize {
    (SMALL_PART / rows.max(1)).max(1)
}

/// One stream's rows for a block.
#[derive(Clone, Debug)]
pub struct Slice {
    /// The rows, in the schema of the encoder's layout.
    pub rows: Vec<RecordBatch>,
    /// What the stream's earlier rows leave to each of the layout's [bounded columns](Layout::bounded_columns).
    /// Without them, totals need not hold.
    pub balances: Vec<Balance>,
}

impl Slice {
    /// Rows whose totals need not hold.
    pub fn new(rows: Vec<RecordBatch>) -> Self {
        Self { rows, balances: Vec::new() }
    }

    /// The number of rows.
    pub fn length(&self) -> usize {
        self.rows.iter().map(RecordBatch::num_rows).sum()
    }
}
