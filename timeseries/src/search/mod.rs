//! Exact search among the windows of series, which may start at any row.
//!
//! Distances are Euclidean. A window with a value that is not finite matches nothing.

mod discords;
mod nearest;
mod pattern;
mod piece;
#[cfg(test)]
mod tests;

pub use discords::discords;
pub use nearest::{Hit, Nearest};
pub use pattern::Pattern;
