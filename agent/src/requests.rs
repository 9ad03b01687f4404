//! What the core asks of an edge. Requests travel through the replica, so the edge needs no open port.
//!
//! Those to one edge are a chain of their own, whose memo has all that are in force. The edge pulls that chain,
//! and applies them within its own limits.

use std::fmt;

use ripplestream_brokers::matches_stars;
use ripplestream_errors::{Error, Result};
use ripplestream_series::{Bound, Bounds};
use ripplestream_store::{Observer, PullOptions, PushOptions, Replica, Store};
use serde::{Deserialize, Serialize};

const MEMO: &str = "requests";
const WRITER_PREFIX: &str = "requests-to-";
/// The oldest request for the exact layer makes way for a new one.
const MAX_RANGES: usize = 32;
const MAX_PATTERNS: usize = 1000;

/// The requests to one edge that are in force. It displays as a list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    /// By pattern of streams. The last that has a bound for a field counts.
    errors: Vec<(String, Bounds)>,
    /// In bytes an hour.
    pub(crate) budget: Option<u64>,
    pub(crate) exact: Vec<Range>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Range {
    pub streams: String,
    pub from: String,
    pub to: String,
}

/// Changes what is asked of an edge, and returns the result. Without any change it writes nothing.
pub fn request(
    replica: &mut Replica,
    edge: &str,
    change: impl FnOnce(&mut Requests) -> Result<()>,
    observer: &dyn Observer,
) -> Result<Requests> {
    let scratch = ripplestream_streams::output::scratch()?;
    let before = Requests::fetch(replica, &mut Store::create(scratch.path())?, edge, observer)?;
    let mut after = before.clone();
    change(&mut after)?;
    if after != before {
        let mut store = Store::open_as(scratch.path(), &writer_for(edge))?;
        let mut transaction = store.begin()?;
        transaction.set_memo(MEMO, &serde_json::to_vec(&after).expect("plain data always encodes"));
        transaction.commit()?;
        replica.push(&store, &PushOptions::default(), observer)?;
    }
    Ok(after)
}

impl Requests {
    /// Asks for a bound in the streams that match, where `*` stands for any text. It is for one field, for
    /// every field with `*`, or with none for `value` or a stream's only numeric field.
    pub fn set_error(&mut self, streams: &str, field: Option<&str>, bound: Bound) -> Result<()> {
        let bound = bound.checked()?;
        let place = self.errors.iter().position(|(pattern, _)| pattern == streams);
        if place.is_none() && self.errors.len() >= MAX_PATTERNS {
            return Err(Error::Usage(format!(
                "there are bounds for {MAX_PATTERNS} patterns already; reset some"
            )));
        }
        let errors = place.map(|place| self.errors.remove(place).1).unwrap_or_default();
        let errors = match field {
            Some(field) => errors.with(field, bound),
            None => errors.with_bare(bound),
        };
        self.errors.push((streams.into(), errors));
        Ok(())
    }

    /// Sets the bytes an hour that the edge should steer toward, or with `None` lifts the budget.
    pub fn set_budget(&mut self, bytes_per_hour: Option<u64>) {
        self.budget = bytes_per_hour.map(|bytes| bytes.max(1));
    }

    /// Asks for the exact layer of the streams that match, from one ISO 8601 time and before another.
    pub fn add_exact(&mut self, streams: &str, from: &str, to: &str) -> Result<()> {
        let parse = |text: &str| {
            let is_iso = jiff::fmt::temporal::Pieces::parse(text).is_ok();
            let time = ripplestream_cells::parse_time(text).filter(|_| is_iso);
            time.ok_or_else(|| Error::Usage(format!("{text:?} is not a time such as 2026-01-31T08:00:00Z")))
        };
        if parse(from)?.0 >= parse(to)?.0 {
            return Err(Error::Usage(format!("the range from {from} to {to} is empty")));
        }
        let range = Range { streams: streams.into(), from: from.into(), to: to.into() };
        self.exact.retain(|other| *other != range);
        self.exact.push(range);
        self.exact.drain(..self.exact.len().saturating_sub(MAX_RANGES));
        Ok(())
    }

    /// Withdraws the requests that were made for this pattern, or with `None` all.
    pub fn reset(&mut self, streams: Option<&str>) {
        let Some(streams) = streams else { return *self = Self::default() };
        self.errors.retain(|(pattern, _)| pattern != streams);
        self.exact.retain(|range| range.streams != streams);
    }

    /// The bounds asked for a stream, the latest first.
    pub(crate) fn errors_for(&self, stream: &str) -> impl Iterator<Item = &Bounds> {
        self.errors
            .iter()
            .rev()
            .filter(move |(pattern, _)| matches_stars(pattern, stream))
            .map(|(_, errors)| errors)
    }

    /// Brings a store's copy of an edge's requests up to date, and reads them.
    pub(crate) fn fetch(
        replica: &mut Replica,
        store: &mut Store,
        edge: &str,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut options = PullOptions::default();
        options.writers = vec![writer_for(edge)];
        replica.pull(store, &options, observer)?;
        Self::read(store)
    }

    /// From a store that holds nothing else.
    pub(crate) fn read(store: &Store) -> Result<Self> {
        let memo = store.chains().find_map(|chain| chain.memos().get(MEMO));
        let requests = memo.map_or(Ok(Self::default()), |json| serde_json::from_slice(json));
        requests.map_err(|error| Error::Data(format!("the core's requests cannot be read: {error}")))
    }
}

impl fmt::Display for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors = self.errors.iter().map(|(streams, errors)| format!("{streams:?} within {errors}"));
        let budget = self
            .budget
            .map(|bytes| format!("a budget of {} an hour", ripplestream_streams::text::size(bytes)));
        let exact = self
            .exact
            .iter()
            .map(|it| format!("the exact layer of {:?} from {} to {}", it.streams, it.from, it.to));
        match errors.chain(budget).chain(exact).collect::<Vec<_>>() {
            all if all.is_empty() => f.write_str("nothing"),
            all => f.write_str(&all.join("; ")),
        }
    }
}

/// Whether a chain holds requests, and so is no edge.
pub(crate) fn is_requests(writer: &str) -> bool {
    writer.starts_with(WRITER_PREFIX)
}

/// A writer's name has at most 64 bytes.
fn writer_for(edge: &str) -> String {
    match edge.len() + WRITER_PREFIX.len() {
        ..=64 => format!("{WRITER_PREFIX}{edge}"),
        _ => format!("{WRITER_PREFIX}{}", &blake3::hash(edge.as_bytes()).to_hex()[..32]),
    }
}
