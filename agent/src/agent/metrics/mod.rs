//! What the agent counts, for Prometheus.

mod endpoint;

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use prometheus::core::{MetricVec, MetricVecBuilder};
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};

pub(super) use self::endpoint::serve;
use super::signal::lock;

/// Fields come from messages, so a label could have any number of values.
const MAX_SAMPLES: usize = 2000;

/// A name, the label that it has if any, and what it means.
#[derive(Clone, Copy)]
pub(super) struct Counter(&'static str, Option<&'static str>, &'static str);

/// The same for a metric that can fall.
#[derive(Clone, Copy)]
pub(super) struct Gauge(&'static str, Option<&'static str>, &'static str);

const SOURCE: Option<&str> = Some("source");
pub(super) const SOURCE_UP: Gauge = Gauge("source_up", SOURCE, "Whether the source is being read.");
pub(super) const MESSAGES: Counter =
    Counter("messages_total", SOURCE, "New messages, files or recordings on disk.");
pub(super) const BYTES_IN: Counter = Counter("bytes_in_total", SOURCE, "Their bytes.");
pub(super) const DUPLICATES: Counter =
    Counter("duplicate_messages_total", SOURCE, "Messages that had come before.");
pub(super) const REJECTED: Counter =
    Counter("rejected_messages_total", SOURCE, "Messages, files or recordings kept aside.");
pub(super) const SKIPPED: Counter =
    Counter("skipped_rows_total", SOURCE, "Rows of files that were stored or deleted already.");
pub(super) const CONFLICTS: Counter = Counter(
    "conflicting_rows_total",
    SOURCE,
    "Rows of files with the time of a stored row, and other values.",
);
pub(super) const GAPS: Counter = Counter("gaps_total", SOURCE, "Places where messages are lost, or may be.");
pub(super) const LOST: Counter =
    Counter("lost_messages_total", SOURCE, "The messages in those, where that is known.");
pub(super) const BYTES_STORED: Counter =
    Counter("bytes_stored_total", None, "Bytes that commits added to the store.");
pub(super) const BYTES_OUT: Counter = Counter("bytes_out_total", None, "Bytes pushed to the core.");
pub(super) const LINK_RATE: Gauge =
    Gauge("link_rate", None, "The share of streamlets and frames that became links.");
pub(super) const WORST_ERROR: Gauge =
    Gauge("worst_error", Some("field"), "The most that any value has moved.");
pub(super) const COMMIT_LAG: Gauge =
    Gauge("commit_lag_seconds", None, "The age of the oldest message that is in no commit.");
pub(super) const LAG: Gauge =
    Gauge("replication_lag_seconds", None, "The age of the oldest data that the core lacks.");
pub(super) const CORE_UP: Gauge = Gauge("core_up", None, "Whether the last push succeeded.");
const PLACE: Option<&str> = Some("place");
pub(super) const DAMAGED: Gauge = Gauge("damaged_files", PLACE, "Files that no copy has sound.");
pub(super) const REPAIRED: Counter =
    Counter("repaired_files_total", PLACE, "Damaged or missing files that were restored.");
pub(super) const DISK_BYTES: Gauge = Gauge("disk_bytes", None, "What counts toward the quota.");
pub(super) const FULL: Gauge = Gauge("full", None, "Whether the agent takes nothing in, for want of room.");
pub(super) const FAULTS: Counter =
    Counter("commit_failures_total", None, "Commits that failed, and will be tried again.");

/// Values by metric and label. A metric without a label has the empty one.
#[derive(Default)]
pub(super) struct Metrics {
    registry: Registry,
    counters: Mutex<HashMap<&'static str, Family<CounterVec>>>,
    gauges: Mutex<HashMap<&'static str, Family<GaugeVec>>>,
}

impl Metrics {
    /// Zeros for all that will be counted, so that a rate shows from the first event.
    pub fn new<'a>(sources: impl Iterator<Item = &'a str>) -> Self {
        let metrics = Self::default();
        for source in sources {
            metrics.set(SOURCE_UP, source, 0.0);
            for counter in [MESSAGES, BYTES_IN, DUPLICATES, REJECTED, SKIPPED, CONFLICTS, GAPS, LOST] {
                metrics.add(counter, source, 0);
            }
        }
        metrics.set(LINK_RATE, "", 0.0);
        for counter in [BYTES_STORED, BYTES_OUT, FAULTS] {
            metrics.add(counter, "", 0);
        }
        metrics
    }

    pub fn add(&self, Counter(name, key, help): Counter, label: &str, amount: u64) {
        let mut counters = lock(&self.counters);
        let family = counters
            .entry(name)
            .or_insert_with(|| self.register(CounterVec::new(options(name, help), key.as_slice())));
        if let Some(counter) = family.sample(key.map(|_| label)) {
            counter.inc_by(amount as f64);
        }
    }

    pub fn set(&self, gauge: Gauge, label: &str, value: impl Into<f64>) {
        self.change(gauge, label, |_| value.into());
    }

    pub fn change(&self, Gauge(name, key, help): Gauge, label: &str, change: impl FnOnce(f64) -> f64) {
        let mut gauges = lock(&self.gauges);
        let family = gauges
            .entry(name)
            .or_insert_with(|| self.register(GaugeVec::new(options(name, help), key.as_slice())));
        if let Some(gauge) = family.sample(key.map(|_| label)) {
            gauge.set(change(gauge.get()));
        }
    }

    /// All of them, in Prometheus's text format.
    pub fn text(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).expect("what is gathered can be encoded")
    }

    fn register<T: MetricVecBuilder + 'static>(
        &self,
        samples: prometheus::Result<MetricVec<T>>,
    ) -> Family<MetricVec<T>> {
        let samples = samples.expect("the names above are valid");
        self.registry.register(Box::new(samples.clone())).expect("the names above differ");
        Family { samples, labels: HashSet::new() }
    }
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("ripplestream")
}

/// A metric's samples, and the values that its label has had.
struct Family<V> {
    samples: V,
    labels: HashSet<String>,
}

impl<T: MetricVecBuilder> Family<MetricVec<T>> {
    /// The sample with this label, unless it would be one too many.
    fn sample(&mut self, label: Option<&str>) -> Option<T::M> {
        if let Some(new) = label.filter(|label| !self.labels.contains(*label)) {
            if self.labels.len() == MAX_SAMPLES {
                return None;
            }
            self.labels.insert(new.into());
        }
        Some(self.samples.with_label_values(label.as_slice()))
    }
}
