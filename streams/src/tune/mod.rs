//! Trying settings on a sample of some data. A kind supplies a [`Subject`], and a [`Sweep`] runs the trials.

mod progress;
mod settings;
mod sweep;
mod tuning;

use std::str::FromStr;

use ripplestream_errors::{Error, Result};
use ripplestream_settings::Options;
use ripplestream_settings::units::parse_size;
use ripplestream_store::Store;

pub use self::settings::Settings;
pub use self::sweep::{Scope, Scratch, Subject, Sweep};
pub use self::tuning::{Alternative, Trial, Tuning};

/// What is to be tried, and to what end. A list that is empty leaves the choice to the kind.
pub struct Request<'a> {
    /// How the data is read and stored in every trial.
    pub options: &'a dyn Options,
    /// The columns whose limits are swept.
    pub columns: &'a [String],
    /// The limits to try.
    pub limits: Vec<f64>,
    /// Whether those are shares of each value, from 0 to 1.
    pub are_shares: bool,
    /// The windows to try with each limit.
    pub windows: &'a [usize],
    /// The most items to try them on.
    pub sample: Option<u64>,
    /// The size that all of the data is to fit in.
    pub size: Option<Size>,
}

impl Request<'_> {
    /// The limits, for a kind whose data has one number as its limit and nothing else to try.
    pub fn plain_limits(&self, data: &str) -> Result<&[f64]> {
        if !self.columns.is_empty() || !self.windows.is_empty() {
            Err(Error::Usage(format!("{data} has no columns or windows to try")))
        } else if self.are_shares {
            Err(Error::Usage(format!("the bounds to try on {data} are numbers, and not percentages")))
        } else {
            Ok(&self.limits)
        }
    }
}

/// A size to stay within. It parses from text such as `20MB` or `5%`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Size {
    /// In bytes.
    Bytes(u64),
    /// As a share of the input's size: 0.05 is 5%.
    Share(f64),
}

/// Says whether an answer that is computed from a store has stayed the same.
///
/// It is first given a store whose exact reads are the sample as it was, and then each trial's store. The
/// loosest setting up to which it always says yes is recommended.
pub type Judge<'a> = &'a mut dyn FnMut(&Store) -> Result<bool>;

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let size = match text.trim().strip_suffix('%') {
            Some(percent) => {
                let percent = percent.trim().parse::<f64>().ok().filter(|it| it.is_finite() && *it > 0.0);
                percent.map(|percent| Self::Share(percent / 100.0))
            }
            // A fraction of a byte is a share without its sign.
            None if text.trim().parse::<f64>().is_ok_and(|bytes| bytes.fract() != 0.0) => None,
            None => parse_size(text).ok().filter(|&bytes| bytes > 0).map(Self::Bytes),
        };
        size.ok_or_else(|| {
            Error::Usage(format!("{text:?} is not a size, such as 20MB, or a share of the input, such as 5%"))
        })
    }
}
