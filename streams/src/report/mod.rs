//! What a kind draws its section of the report with. `maud` escapes all text that goes into it.

mod chart;
mod health;
mod page;
mod span;
mod ticks;

pub use self::page::page;
pub use maud::{Markup, html};
use ripplestream_store::Stream;

pub use self::chart::{Chart, Point, sparkline, thumbnail};
pub use self::health::Health;
pub use self::span::{Span, Unit, range_of, ratios};
pub use self::ticks::label;
use crate::Figures;

/// The number of stretches into which a bar chart divides a stream.
pub const BINS: usize = 48;

/// A stream in the report.
pub struct Section {
    /// The stream.
    pub stream: Stream,
    /// What it holds and costs.
    pub figures: Figures,
    /// How many earlier items are not in this copy.
    pub pruned: u64,
    /// The times that it covers, or else its offsets.
    pub span: Span,
}
