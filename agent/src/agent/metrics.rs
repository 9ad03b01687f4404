//! What the agent counts, in Prometheus's text format, and the port that serves it.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;
use std::time::Duration;

use super::Shared;
use super::signal::lock;

/// Fields come from messages, so there could be any number of them.
const MAX_SAMPLES: usize = 2000;
const PATIENCE: Duration = Duration::from_secs(2);

/// A name, the label that it has if any, and what it means. The name of a counter ends in `_total`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Metric(&'static str, Option<&'static str>, &'static str);

const SOURCE: Option<&str> = Some("source");
pub(super) const SOURCE_UP: Metric = Metric("source_up", SOURCE, "Whether the source is being read.");
pub(super) const MESSAGES: Metric =
    Metric("messages_total", SOURCE, "New messages, files or recordings on disk.");
pub(super) const BYTES_IN: Metric = Metric("bytes_in_total", SOURCE, "Their bytes.");
pub(super) const DUPLICATES: Metric =
    Metric("duplicate_messages_total", SOURCE, "Messages that had come before.");
pub(super) const REJECTED: Metric =
    Metric("rejected_messages_total", SOURCE, "Messages, files or recordings kept aside.");
pub(super) const GAPS: Metric = Metric("gaps_total", SOURCE, "Places where messages are lost, or may be.");
pub(super) const LOST: Metric =
    Metric("lost_messages_total", SOURCE, "The messages in those, where that is known.");
pub(super) const BYTES_STORED: Metric =
    Metric("bytes_stored_total", None, "Bytes that commits added to the store.");
pub(super) const BYTES_OUT: Metric = Metric("bytes_out_total", None, "Bytes pushed to the core.");
pub(super) const LINK_RATE: Metric =
    Metric("link_rate", None, "The share of streamlets and frames that became links.");
pub(super) const WORST_ERROR: Metric =
    Metric("worst_error", Some("field"), "The most that any value has moved.");
pub(super) const COMMIT_LAG: Metric =
    Metric("commit_lag_seconds", None, "The age of the oldest message that is in no commit.");
pub(super) const LAG: Metric =
    Metric("replication_lag_seconds", None, "The age of the oldest data that the core lacks.");
pub(super) const CORE_UP: Metric = Metric("core_up", None, "Whether the last push succeeded.");
const PLACE: Option<&str> = Some("place");
pub(super) const DAMAGED: Metric = Metric("damaged_files", PLACE, "Files that no copy has sound.");
pub(super) const REPAIRED: Metric =
    Metric("repaired_files_total", PLACE, "Damaged or missing files that were restored.");
pub(super) const DISK_BYTES: Metric = Metric("disk_bytes", None, "What counts toward the quota.");
pub(super) const FULL: Metric = Metric("full", None, "Whether the agent takes nothing in, for want of room.");
pub(super) const FAULTS: Metric =
    Metric("commit_failures_total", None, "Commits that failed, and will be tried again.");

/// Values by metric and label. A metric without a label has the empty one.
#[derive(Default)]
pub(super) struct Metrics(Mutex<BTreeMap<Metric, BTreeMap<String, f64>>>);

impl Metrics {
    /// Zeros for all that will be counted, so that a rate shows from the first event.
    pub fn new<'a>(sources: impl Iterator<Item = &'a str>) -> Self {
        let metrics = Self::default();
        for source in sources {
            [SOURCE_UP, MESSAGES, BYTES_IN, DUPLICATES, REJECTED, GAPS, LOST]
                .into_iter()
                .for_each(|it| metrics.set(it, source, 0.0));
        }
        [BYTES_STORED, BYTES_OUT, LINK_RATE, FAULTS].into_iter().for_each(|it| metrics.set(it, "", 0.0));
        metrics
    }

    pub fn set(&self, metric: Metric, label: &str, value: impl Into<f64>) {
        self.change(metric, label, |_| value.into());
    }

    pub fn add(&self, metric: Metric, label: &str, amount: u64) {
        self.change(metric, label, |sum| sum + amount as f64);
    }

    pub fn change(&self, metric: Metric, label: &str, change: impl FnOnce(f64) -> f64) {
        let mut all = lock(&self.0);
        let samples = all.entry(metric).or_default();
        if let Some(value) = samples.get_mut(label) {
            *value = change(*value);
        } else if samples.len() < MAX_SAMPLES {
            samples.insert(label.into(), change(0.0));
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for (Metric(name, key, help), samples) in lock(&self.0).iter() {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let _ = writeln!(text, "# HELP ripplestream_{name} {help}\n# TYPE ripplestream_{name} {kind}");
            for (label, value) in samples {
                let label = label.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
                let label = key.map_or(String::new(), |key| format!("{{{key}=\"{label}\"}}"));
                let _ = writeln!(text, "ripplestream_{name}{label} {value}");
            }
        }
        text
    }
}

/// Answers until the agent stops. It takes a connection to make it notice that.
pub(super) fn serve(shared: &Shared, listener: &TcpListener) {
    for client in listener.incoming().take_while(|_| !shared.stop.is_raised()) {
        if client.and_then(|client| answer(shared, client)).is_err() {
            shared.stop.wait(Duration::from_millis(50));
        }
    }
}

fn answer(shared: &Shared, mut client: TcpStream) -> io::Result<()> {
    client.set_read_timeout(Some(PATIENCE))?;
    client.set_write_timeout(Some(PATIENCE))?;
    let lines = BufReader::new((&client).take(16 << 10)).lines();
    let head = lines
        .take_while(|line| !line.as_ref().is_ok_and(String::is_empty))
        .collect::<io::Result<Vec<_>>>()?;
    let (status, body) =
        match head.first().map(|line| line.split([' ', '?']).take(2).collect::<Vec<_>>()).as_deref() {
            Some(["GET", "/metrics" | "/"]) => ("200 OK", shared.metrics_text()),
            _ => ("404 Not Found", "Metrics are at /metrics.\n".into()),
        };
    let headers = "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nConnection: close";
    client.write_all(
        format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes(),
    )
}
