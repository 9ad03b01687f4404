//! The plugin trait, the indexes and the deduplicator of RippleStream.
//!
//! A [`Plugin`] says what makes two items alike. A [`Deduplicator`] drives it over a stream and answers,
//! for each item, [`Decision::Keep`] or [`Decision::Link`]. This crate does no I/O.
//!
//! ```
//! use similarity_core::{Decision, Deduplicator, GridIndex, Plugin};
//!
//! /// Temperatures that differ by half a degree or less are alike.
//! struct Thermometer;
//!
//! impl Plugin for Thermometer {
//!     type Item = f64;
//!     type Representative = f64;
//!     type Index = GridIndex;
//!
//!     fn index(&self) -> GridIndex {
//!         GridIndex::new(0.5)
//!     }
//!     fn signature(&self, item: &f64) -> Vec<f64> {
//!         vec![*item]
//!     }
//!     fn accept(&self, item: &f64, representative: &f64) -> bool {
//!         (item - representative).abs() <= 0.5
//!     }
//!     fn error(&self, item: &f64, representative: &f64) -> Option<f64> {
//!         Some((item - representative).abs())
//!     }
//!     fn keep(&self, item: &f64) -> f64 {
//!         *item
//!     }
//! }
//!
//! let mut deduplicator = Deduplicator::new(Thermometer, 1 << 20);
//! assert_eq!(deduplicator.offer(0, &20.0), Decision::Keep);
//! assert_eq!(deduplicator.offer(1, &20.25), Decision::Link(0));
//! assert_eq!(deduplicator.offer(2, &20.8), Decision::Keep);
//! assert_eq!(deduplicator.worst_error(), Some(0.25));
//!
//! // Both representatives would do for this reading. The caller can weigh them, here by their errors.
//! use similarity_core::{Unmatched, Verdict};
//! let decision = deduplicator.offer_weighing(3, &20.35, Unmatched::Remember, |candidate| {
//!     candidate.error().map_or(Verdict::Refuse, Verdict::Cost)
//! });
//! assert_eq!(decision, Decision::Link(0));
//! ```

mod candidate;
mod deduplicator;
mod dictionary;
mod index;
mod plugin;

pub use candidate::{Candidate, Unmatched, Verdict};
pub use deduplicator::{Decision, Deduplicator};
pub use dictionary::Eviction;
pub use index::{GridIndex, HnswIndex, Index};
pub use plugin::Plugin;

/// The caller's name for an item, usually its position in the stream.
pub type Id = u64;
