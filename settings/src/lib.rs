//! Options, each declared once, and the ways in which people give them: values, TOML files and units.
//!
//! A struct that derives [`Options`] is the one declaration of its fields. The command's flag, Python's keyword and
//! the key of the agent's file all come from it, and it implements serde's `Deserialize` with the same keys.
//!
//! ```
//! use ripplestream_settings::{Options, Value};
//!
//! #[derive(Default, Options)]
//! struct Brew {
//!     /// How much water to use.
//!     #[option(value = "ML")]
//!     water: Option<u32>,
//!     /// Warm the pot first.
//!     warm_pot: bool,
//! }
//!
//! let mut brew = Brew::default();
//! assert!(brew.set("water", Value::text("250").given())?);
//! assert_eq!(brew.water, Some(250));
//! assert_eq!(brew.declarations()[1].flag(), "warm-pot");
//! # Ok::<(), ripplestream_settings::Fault>(())
//! ```

mod effort;
mod options;
mod section;
pub mod units;
mod value;

use std::fmt::Display;
use std::path::PathBuf;

pub use effort::Effort;
pub use options::{Arity, Declaration, Options, deserialize};
pub use ripplestream_settings_derive::Options;
pub use section::{Document, NO_COMMAS, Section, items, nearest, resolve, spelled, utf8};
#[doc(hidden)]
pub use serde;
pub use value::{Given, Value};

/// The result of reading a setting.
pub type Result<T> = std::result::Result<T, Fault>;

/// What is wrong with a setting, and what to give instead.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);

impl Fault {
    /// One with this message.
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

impl From<Fault> for ripplestream_errors::Error {
    fn from(fault: Fault) -> Self {
        Self::Usage(fault.0)
    }
}

/// Where the downloaded model and the dictionaries of streams are kept: `RIPPLESTREAM_CACHE`, or else
/// `ripplestream` in the user's cache folder. Deleting it costs only time.
pub fn cache_folder() -> PathBuf {
    let named = std::env::var_os("RIPPLESTREAM_CACHE").filter(|path| !path.is_empty());
    named
        .map_or_else(|| dirs::cache_dir().unwrap_or_else(|| ".cache".into()).join("ripplestream"), Into::into)
}
