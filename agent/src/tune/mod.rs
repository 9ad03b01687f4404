//! Trying settings on a sample of some data, to see what each saves and what it changes.
//!
//! Each trial is a real write to a scratch store, which is read back and compared with the sample.
//!
//! ```
//! use ripplestream::tune::{self, Size};
//!
//! # let folder = tempfile::tempdir()?;
//! # let table = folder.path().join("tank.csv");
//! # let level = |row: u32| format!("{:.3}\n", (f64::from(row) / 40.0).sin() + f64::from(row * row % 97) / 900.0);
//! # std::fs::write(&table, "level\n".to_owned() + &(0..5000).map(level).collect::<String>())?;
//! let mut options = tune::Options::default();
//! options.size = Some(Size::Share(0.05));
//! let tuning = tune::files(&[table], &options, None, &())?;
//! assert!(tuning.recommended().is_some_and(|trial| trial.bytes * 20 <= tuning.bytes_in));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod columns;
mod ladder;
mod progress;
mod sample;
mod series;
mod sweep;
mod tuning;
#[cfg(feature = "video")]
mod video;

use std::path::Path;
use std::str::FromStr;

use arrow_array::RecordBatch;
use arrow_schema::Schema;

use self::sample::Sample;
use self::series::Tables;
use self::sweep::Sweep;
pub use self::tuning::{Settings, Trial, Tuning};
pub use crate::deviation::Deviation;
use crate::inputs::{Feed, Plan};
use crate::series::Bound;
use crate::{Error, IngestOptions, Observer, Result, Store};

/// The most bounds or windows that can be listed.
const MAX_LISTED: usize = 64;

/// What is tried, and to what end.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// How the data is read and stored in every trial. A column that has a bound here keeps it.
    pub ingest: IngestOptions,
    /// The columns whose bounds are swept. By default all that hold measurements, but for identifiers,
    /// coordinates and constants.
    pub columns: Vec<String>,
    /// The bounds to try or, for footage, the block limits of `guarded` or the thresholds of `semantic`. By
    /// default they are chosen to suit the data.
    pub bounds: Vec<Bound>,
    /// The windows to try with each bound. By default 8, 32 and 128, unless `ingest` has one of its own.
    pub windows: Vec<usize>,
    /// The most rows or frames to try them on. By default two million values, or 720 frames.
    pub sample: Option<u64>,
    /// Recommends the tightest setting with which all of the data fits in this size.
    pub size: Option<Size>,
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

/// Tunes for tables, or for footage, as [`ingest`](crate::ingest) would read them.
pub fn files(
    inputs: &[impl AsRef<Path>],
    options: &Options,
    judge: Option<Judge>,
    observer: &dyn Observer,
) -> Result<Tuning> {
    let sweep = Sweep::new(options, observer)?;
    let (inputs, IngestOptions { include, stream, .. }) =
        (inputs.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &options.ingest);
    let plan = Plan::new(&inputs, include, stream.as_deref(), sweep.folder())?;
    let (tables, footage): (Vec<Feed>, Vec<Feed>) = plan.feeds.into_iter().partition(Feed::is_series);
    let path = |feed: &Feed| feed.sources[0].path.display().to_string();
    match (tables.first(), footage.first()) {
        (None, None) => Err(Error::Usage("there are no inputs to tune for".into())),
        (Some(table), Some(footage)) => Err(Error::Usage(format!(
            "tables, such as {}, and footage, such as {}, have different settings; tune them apart, as with --include",
            path(table),
            path(footage)
        ))),
        (Some(_), None) => sweep.run(&Tables::new(Sample::of_files(tables, &sweep)?, &sweep)?, judge),
        #[cfg(feature = "video")]
        (None, Some(_)) => sweep.run(&video::Recordings::of_files(footage, options)?, judge),
        #[cfg(not(feature = "video"))]
        (None, Some(feed)) => {
            Err(Error::Data(format!("{}: this is not a table, and this build cannot read video", path(feed))))
        }
    }
}

/// Tunes for rows, as [`series::write`](crate::series::write) takes them.
pub fn rows(
    schema: &Schema,
    batches: impl IntoIterator<Item = Result<RecordBatch>>,
    options: &Options,
    judge: Option<Judge>,
    observer: &dyn Observer,
) -> Result<Tuning> {
    let sweep = Sweep::new(options, observer)?;
    sweep.run(&Tables::new(Sample::of_rows(schema, batches, &sweep)?, &sweep)?, judge)
}

/// Tunes for one recording, as [`video::write`](crate::video::write) takes it.
#[cfg(feature = "video")]
pub fn frames(
    footage: crate::video::Footage,
    options: &Options,
    judge: Option<Judge>,
    observer: &dyn Observer,
) -> Result<Tuning> {
    Sweep::new(options, observer)?.run(&video::Recordings::of(footage, options)?, judge)
}

impl Options {
    fn check(&self) -> Result<()> {
        let is_share = |bound: &Bound| matches!(bound, Bound::Relative(_));
        let mut bounds = self.bounds.iter().filter(|bound| **bound != Bound::EXACT);
        let fault = if self.bounds.len().max(self.windows.len()) > MAX_LISTED {
            format!("at most {MAX_LISTED} bounds and {MAX_LISTED} windows can be tried")
        } else if bounds.clone().any(is_share) && !bounds.all(is_share) {
            "the bounds to try must be all numbers or all percentages".into()
        } else if self.sample == Some(0) {
            "a sample must have at least one row or frame".into()
        } else {
            return Ok(self.bounds.iter().try_for_each(|bound| bound.checked().map(drop))?);
        };
        Err(Error::Usage(fault))
    }
}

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
            None => crate::units::parse_size(text).ok().filter(|&bytes| bytes > 0).map(Self::Bytes),
        };
        size.ok_or_else(|| {
            Error::Usage(format!("{text:?} is not a size, such as 20MB, or a share of the input, such as 5%"))
        })
    }
}
