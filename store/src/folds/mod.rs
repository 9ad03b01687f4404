//! Reading folds, each of which stands for a run of small commits in one copy of a chain.
//!
//! Compaction may fold commits while they are read. So readers go through a chain by [spans](Span), which are chosen
//! as they are reached, and a fold can be read from or up to any of its commits.

mod files;
mod places;
mod portions;
mod spans;

pub(crate) use self::files::FoldCache;
pub use self::places::Place;
pub use self::portions::Portion;
pub(crate) use self::spans::{Span, Spans};
