//! Reading what people type: TOML in which every fault names its key and line, and quantities with units.

mod section;
pub mod units;

pub use section::{Document, NO_COMMAS, Section, items, nearest, resolve, spelled, utf8};

/// The result of reading a setting.
pub type Result<T> = std::result::Result<T, Fault>;

/// What is wrong with a setting, and what to give instead.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);
