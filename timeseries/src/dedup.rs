//! Rewriting a series in memory.

use similarity_core::{Decision, Deduplicator, Unmatched, Verdict};

use crate::rule::Rule;
use crate::{Balance, Bound, Error, Result, StreamletPlugin, Streamlets, Value};

/// Progress is told after this many streamlets.
const STEP: usize = 256;

/// The settings of [`dedup_series`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DedupOptions {
    /// How far any value may move.
    pub error: Bound,
    /// The window and the signature.
    pub streamlets: Streamlets,
    /// Holds only each value to its bound. Totals may then drift, a zero may become something else, and a meter may fall.
    pub pointwise: bool,
    /// Uses the paper's rule, under which `error` only sets how near two signatures must be.
    /// See [`StreamletPlugin::without_value_check`], and look at [`Deduplicated::worst_error`].
    pub unchecked: bool,
}

/// A series in which near-duplicate streamlets have become exact duplicates.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Deduplicated<T> {
    /// The series, with each linked streamlet a bit-exact copy of its representative.
    pub values: Vec<T>,
    /// For each streamlet, the index of the one that it copies, or its own if it was kept.
    /// A last streamlet that is shorter than the window is always kept.
    pub links: Vec<usize>,
    /// The most that any value moved.
    pub worst_error: f64,
}

/// Replaces each streamlet that is near an earlier one with a copy of it, as far as the series' totals allow.
///
/// ```
/// use ripplestream_timeseries::{Bound, DedupOptions, dedup_series};
///
/// let mut options = DedupOptions::default();
/// (options.error, options.streamlets.window) = (Bound::Absolute(1.0), 2);
/// let result = dedup_series(&[10, 20, 50, 50, 11, 19], &options)?;
/// assert_eq!((result.values, result.links), (vec![10, 20, 50, 50, 10, 20], vec![0, 1, 0]));
/// # Ok::<(), ripplestream_timeseries::Error>(())
/// ```
pub fn dedup_series<T: Value>(values: &[T], options: &DedupOptions) -> Result<Deduplicated<T>> {
    dedup_series_with(values, options, |_| Ok(()))
}

/// As [`dedup_series`], and tells `step` now and then how many more values are done. Its error stops the work.
pub fn dedup_series_with<T: Value, E: From<Error>>(
    values: &[T],
    options: &DedupOptions,
    mut step: impl FnMut(u64) -> std::result::Result<(), E>,
) -> std::result::Result<Deduplicated<T>, E> {
    let plugin = StreamletPlugin::new(options.error, &options.streamlets)?;
    let plugin = if options.unchecked { plugin.without_value_check() } else { plugin };
    let mut deduplicator = Deduplicator::new(plugin, options.streamlets.memory);
    let window = options.streamlets.window;
    let rule = Rule { keeps_totals: true, ..Rule::new(T::DOMAIN, options.error, &[]) };
    let is_free = options.pointwise || options.unchecked || rule.bound.is_exact();
    let words = |values: &[T]| values.iter().map(|value| value.word()).collect::<Vec<_>>();
    let mut balance = Balance::NEW;

    let (mut rewritten, mut links, mut told) = (Vec::with_capacity(values.len()), Vec::new(), 0);
    for (index, streamlet) in values.chunks(window).enumerate() {
        let written = words(streamlet);
        let mut admits = |read: &[T]| {
            is_free || {
                let read = words(read);
                rule.allows_all(&written, &read) && balance.admits(&rule, &written, &read)
            }
        };
        let decision =
            deduplicator.offer_weighing(index as u64, streamlet, Unmatched::Remember, |candidate| {
                if admits(candidate.representative) { Verdict::Take } else { Verdict::Refuse }
            });
        let source = match decision {
            Decision::Keep => {
                admits(streamlet);
                index
            }
            Decision::Link(representative) => representative as usize,
        };
        rewritten.extend_from_slice(&values[source * window..][..streamlet.len()]);
        links.push(source);
        if links.len() % STEP == 0 || rewritten.len() == values.len() {
            step((rewritten.len() - told) as u64)?;
            told = rewritten.len();
        }
    }
    let worst_error = deduplicator.worst_error().unwrap_or(0.0);
    Ok(Deduplicated { values: rewritten, links, worst_error })
}
