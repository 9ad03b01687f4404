//! What every kind of stream has in common, and the two kinds that need nothing more.
//!
//! A [`Kind`] is all that the rest of RippleStream knows of a sort of data, and [`Kinds`] are those that have been
//! registered. [`items`] makes a kind of any plugin, and [`snapshot`] is the kind for folders. The other modules are
//! what a kind is built from.

pub mod cache;
mod deviation;
pub mod exact;
pub mod inputs;
pub mod items;
mod kind;
mod kinds;
pub mod messages;
pub mod output;
pub mod report;
pub mod search;
mod shortfall;
pub mod snapshot;
mod stats;
mod sums;
pub mod tally;
pub mod text;
pub mod tune;
mod write;

pub use deviation::Deviation;
pub use kind::{Export, Exported, Kind, Lines, Replace};
pub use kinds::Kinds;
pub use shortfall::{gaps, shortfall};
pub use stats::{Figures, Merged, Nouns, Stats, StreamStats, Total};
pub use sums::Sums;
pub use write::{Mode, commit, commit_pooled};
