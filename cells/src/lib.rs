//! The rules by which RippleStream reads times, numbers and missing values.
//!
//! Tables, messages and a plugin's items all use these. A table weighs all the cells of a column, with [`Numeral`] and
//! [`Stamp`]. A message has one value to go by, so [`Numeral::alone`] and [`Time`] take only what needs no other.
//!
//! ```
//! use ripplestream_cells::{Time, time_field};
//!
//! assert_eq!(time_field(["value", "ts"].into_iter()), Some(1));
//! let time = Time::from_json("1767225600500", None)?;
//! assert_eq!(time.to_string(), "2026-01-01T00:00:00.5Z");
//! # Ok::<(), &str>(())
//! ```

mod choices;
mod names;
mod number;
mod object;
mod stamp;
mod time;
mod words;

pub use choices::{DateOrder, PLAUSIBLE_SECONDS, TimeUnit};
pub use names::{is_clock_name, is_surely_the_time, is_the_time_name, is_time_name, time_field};
pub use number::{MARKS, Numeral, has_unit, plain_integer, split_unit};
pub use object::fields;
pub use stamp::{Clock, Day, Stamp, Zone};
pub use time::{Time, parse_time};
pub use words::{boolean, is_formula, is_missing, is_placeholder, non_finite, unescaped};

/// Text that is not the time, unit of time or date order that it should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} {fault}")]
pub struct ParseError {
    text: String,
    fault: &'static str,
}

impl ParseError {
    fn new(text: &str, fault: &'static str) -> Self {
        Self { text: text.chars().take(60).collect(), fault }
    }
}

impl From<ParseError> for ripplestream_errors::Error {
    fn from(error: ParseError) -> Self {
        Self::Usage(error.to_string())
    }
}
