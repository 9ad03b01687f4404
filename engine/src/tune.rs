//! Trying settings on a sample of some data, to see what each saves and what it changes.
//!
//! Each trial is a real write to a scratch store, which is read back and compared with the sample.
//!
//! ```
//! use ripplestream_engine::tune::{self, Size};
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

use std::path::Path;

use ripplestream_errors::{Error, Result};
use ripplestream_series::arrow_array::RecordBatch;
use ripplestream_series::arrow_schema::Schema;
use ripplestream_series::{Bound, sample_of_rows};
use ripplestream_store::Observer;
pub use ripplestream_streams::Deviation;
use ripplestream_streams::items::{Entry, ItemPlugin, Sample};
pub use ripplestream_streams::tune::{Judge, Settings, Size, Trial, Tuning};
use ripplestream_streams::tune::{Request, Sweep};

use crate::{Engine, IngestOptions};

/// The most bounds or windows that can be listed.
const MAX_LISTED: usize = 64;

/// What is tried, and to what end.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[non_exhaustive]
pub struct Options {
    /// Recommend the tightest setting that fits in this size, such as 20MB, or share of the input, such as 5%.
    pub size: Option<Size>,
    /// Sweep only these columns. By default all measurements that have no bound are, but for identifiers,
    /// coordinates and constants.
    #[option(value = "COLUMN,...")]
    pub columns: Vec<String>,
    /// The bounds to try: for footage block limits, or under `semantic` thresholds, and for a plugin tolerances. By
    /// default they are chosen to suit the data.
    #[option(value = "E,...", commas, signed)]
    pub bounds: Vec<Bound>,
    /// The windows to try with each bound. By default 8, 32 and 128, unless a window is given.
    #[option(value = "VALUES,...", commas)]
    pub windows: Vec<usize>,
    /// The most rows, frames or items to try them on. By default two million values, 720 frames or 20,000 items.
    #[option(value = "NUMBER")]
    pub sample: Option<u64>,
    /// How the data is read and stored in every trial. A column that has a bound here keeps it.
    #[option(flatten, without = "again")]
    pub ingest: IngestOptions,
}

impl Engine {
    /// Tunes for files of one kind, as [`ingest`](Self::ingest) would read them.
    pub fn tune(
        &self,
        inputs: &[impl AsRef<Path>],
        options: &Options,
        judge: Option<Judge>,
        observer: &dyn Observer,
    ) -> Result<Tuning> {
        let request = options.request()?;
        let sweep = Sweep::new(&request, observer)?;
        let feeds = self.find(sweep.folder(), inputs, &options.ingest)?.feeds;
        let first = feeds.first().ok_or_else(|| Error::Usage("there are no inputs to tune for".into()))?;
        if let Some(other) = feeds.iter().find(|feed| feed.kind != first.kind) {
            let [one, other] = [first, other]
                .map(|feed| format!("{}, such as {}", feed.kind, feed.sources[0].path.display()));
            return Err(Error::Usage(format!(
                "{one}, and {other}, have different settings; tune them apart, as with --include"
            )));
        }
        let kind = self.kinds.of(&first.kind);
        sweep.run(&*kind.sample(feeds, &sweep)?, judge)
    }
}

/// [`Engine::tune`], with the built-in kinds.
pub fn files(
    inputs: &[impl AsRef<Path>],
    options: &Options,
    judge: Option<Judge>,
    observer: &dyn Observer,
) -> Result<Tuning> {
    Engine::default().tune(inputs, options, judge, observer)
}

/// Tunes for rows, as `series::write` takes them.
pub fn rows(
    schema: &Schema,
    batches: impl IntoIterator<Item = Result<RecordBatch>>,
    options: &Options,
    judge: Option<Judge>,
    observer: &dyn Observer,
) -> Result<Tuning> {
    let request = options.request()?;
    let sweep = Sweep::new(&request, observer)?;
    sweep.run(&*sample_of_rows(schema, batches, &sweep)?, judge)
}

/// Tunes for one recording, as `video::write` takes it.
#[cfg(feature = "video")]
pub fn frames(
    footage: ripplestream_footage::Footage,
    options: &Options,
    judge: Option<Judge>,
    observer: &dyn Observer,
) -> Result<Tuning> {
    let request = options.request()?;
    Sweep::new(&request, observer)?.run(&*ripplestream_footage::sample_of_footage(footage, &request)?, judge)
}

/// Tunes a plugin's tolerance for some entries, as `items::write_entries` takes them.
pub fn items<P: ItemPlugin>(
    plugin: &P,
    entries: impl IntoIterator<Item = Result<Entry<P::Item>>>,
    options: &Options,
    judge: Option<Judge>,
    observer: &dyn Observer,
) -> Result<Tuning> {
    let request = options.request()?;
    let sweep = Sweep::new(&request, observer)?;
    sweep.run(&Sample::of(plugin, entries, &sweep)?, judge)
}

impl Options {
    fn request(&self) -> Result<Request<'_>> {
        self.check()?;
        let size_of = |bound: &Bound| match *bound {
            Bound::Absolute(size) | Bound::Relative(size) => size,
            _ => 0.0,
        };
        Ok(Request {
            options: &self.ingest,
            columns: &self.columns,
            limits: self.bounds.iter().map(size_of).collect(),
            are_shares: self.bounds.iter().any(|bound| matches!(bound, Bound::Relative(_))),
            windows: &self.windows,
            sample: self.sample,
            size: self.size,
        })
    }

    fn check(&self) -> Result<()> {
        let is_share = |bound: &Bound| matches!(bound, Bound::Relative(_));
        let mut bounds = self.bounds.iter().filter(|bound| **bound != Bound::EXACT);
        let fault = if self.bounds.len().max(self.windows.len()) > MAX_LISTED {
            format!("at most {MAX_LISTED} bounds and {MAX_LISTED} windows can be tried")
        } else if bounds.clone().any(is_share) && !bounds.all(is_share) {
            "the bounds to try must be all numbers or all percentages".into()
        } else if self.sample == Some(0) {
            "a sample must have at least one row, frame or item".into()
        } else {
            return Ok(self.bounds.iter().try_for_each(|bound| bound.checked().map(drop))?);
        };
        Err(Error::Usage(fault))
    }
}
