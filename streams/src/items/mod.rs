//! Storing any plugin's items: each representative once, and a link for each of the rest.
//!
//! [`write()`] and [`read`] need only a [`Plugin`]. An [`ItemPlugin`] also says what it is called and how strict it is,
//! and [`Items`] then makes it a kind of stream, which the command and the agent serve. `docs/plugins.md` is the guide.

mod block;
mod check;
mod entry;
mod ingest;
mod json;
mod kind;
mod lines;
mod plugin;
mod reader;
mod recall;
mod report;
mod tune;
mod writer;

use ripplestream_cells::TimeUnit;
use ripplestream_errors::{Error, Result};
use ripplestream_settings::Given;
use ripplestream_store::{Input, Store, Stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use similarity_core::Plugin;

use self::writer::Writer;
use crate::messages::Clock;
use crate::{Mode, Stats, commit};

pub use self::check::{Conformance, check};
pub use self::entry::{Entry, Metadata};
pub use self::kind::Items;
pub(crate) use self::kind::Unregistered;
pub use self::plugin::ItemPlugin;
pub use self::reader::{Selection, parse_time, read_entries};
pub use self::tune::Sample;
pub use ripplestream_cells::Time;

/// The kinds whose records the format specifies otherwise, in any build.
const RESERVED: [&str; 3] = ["series", "video", "files"];
/// The name under which a plugin's worst error is noted.
const MEASURE: &str = "item";
const DEFAULT_MEMORY: usize = 64 << 20;

/// How a plugin's items are written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Names the plugin and the encoding of its items. A stream is read and appended to under one kind.
    pub kind: String,
    /// What to do if the stream exists.
    pub mode: Mode,
    /// The dictionary's memory cap, in bytes.
    pub memory: usize,
    /// Also keeps the items that links replace, in the exact layer.
    pub keep_exact: bool,
}

impl Options {
    /// Appends to streams of this kind, with a dictionary of 64 MiB.
    pub fn new(kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), mode: Mode::Append, memory: DEFAULT_MEMORY, keep_exact: false }
    }
}

/// How a registered plugin's items are taken from files and messages.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[options(heading = "Plugins")]
#[non_exhaustive]
pub struct IngestOptions {
    /// How far an item may lie from its representative, in the plugin's unit. The default is the plugin's own.
    #[option(value = "E", with = tolerance, signed)]
    pub tolerance: Option<f64>,
    /// The field of each JSON object that has the item. The default is `item`.
    #[option(value = "FIELD")]
    pub item_field: Option<String>,
    /// In a file, the field that has the time, or `none`.
    #[option(value = "FIELD")]
    pub time: Option<String>,
    /// In a file, the unit of times that count from 1970.
    #[option(value = "UNIT")]
    pub time_unit: Option<TimeUnit>,
    /// The memory cap of the dictionary of items. The default is 64 MiB.
    #[option(key = "item_memory", value = "SIZE", with = Given::size)]
    pub memory: Option<usize>,
    /// Also keep the items that links replace, in the exact layer.
    pub keep_exact: bool,
}

impl IngestOptions {
    /// Those of a write that appends to streams of a kind.
    pub fn of(&self, kind: &str) -> Options {
        Options {
            memory: self.memory.unwrap_or(DEFAULT_MEMORY),
            keep_exact: self.keep_exact,
            ..Options::new(kind)
        }
    }

    /// The plugin, with this tolerance if there is one.
    pub fn adjust<P: ItemPlugin>(&self, plugin: &P) -> Result<P> {
        plugin::adjusted(plugin, self.tolerance)
    }

    fn clock(&self) -> Clock {
        Clock { field: self.time.clone(), unit: self.time_unit }
    }
}

fn tolerance(given: Given) -> ripplestream_settings::Result<f64> {
    let tolerance = given.parsed().ok().filter(|tolerance: &f64| *tolerance >= 0.0);
    tolerance.ok_or_else(|| ripplestream_settings::Fault::new("give a number of 0 or more"))
}

/// Deduplicates items with a plugin and adds them to a stream, in one commit.
///
/// The dictionary starts from the stream's latest representatives, so items link to those of earlier runs.
pub fn write<P>(
    store: &mut Store,
    stream: &str,
    plugin: P,
    items: impl IntoIterator<Item = P::Item>,
    options: &Options,
) -> Result<Stats>
where
    P: Plugin<Item: Serialize + DeserializeOwned + Sized>,
{
    try_write(store, stream, plugin, items.into_iter().map(Ok), options)
}

/// As [`write()`], for items that can fail to come. After an error nothing is stored.
pub fn try_write<P>(
    store: &mut Store,
    stream: &str,
    plugin: P,
    items: impl IntoIterator<Item = Result<P::Item>>,
    options: &Options,
) -> Result<Stats>
where
    P: Plugin<Item: Serialize + DeserializeOwned + Sized>,
{
    write_entries(store, stream, plugin, items.into_iter().map(|item| item.map(Entry::new)), options)
}

/// As [`try_write`], for items with times and metadata. Those stay exact when an item becomes a link.
pub fn write_entries<P>(
    store: &mut Store,
    stream: &str,
    plugin: P,
    entries: impl IntoIterator<Item = Result<Entry<P::Item>>>,
    options: &Options,
) -> Result<Stats>
where
    P: Plugin<Item: Serialize + DeserializeOwned + Sized>,
{
    check_name(&options.kind)?;
    let mut transaction = store.begin()?;
    let id = options.mode.open(&mut transaction, stream, &options.kind)?;
    let mut writer = Writer::resume(id, transaction.stream(stream), plugin, options, usize::MAX)?;
    let mut input = Input { bytes: 0, digest: None, items: 0 };
    for entry in entries {
        input.bytes += writer.push(&mut transaction, entry?)?;
        input.items += 1;
    }
    writer.flush(&mut transaction)?;
    transaction.add_input(id, input)?;
    commit(transaction)
}

/// Reads a stream's items, a block at a time, each link as a copy of its representative.
pub fn read<T: DeserializeOwned>(
    store: &Store,
    stream: &str,
    kind: &str,
) -> Result<impl Iterator<Item = Result<T>> + use<T>> {
    read_stream(store.stream(stream)?, kind)
}

/// As [`read`], for a stream that has been looked up, or the part of one that a `Follower` gives.
pub fn read_stream<T: DeserializeOwned>(
    stream: Stream,
    kind: &str,
) -> Result<impl Iterator<Item = Result<T>> + use<T>> {
    Ok(read_entries(stream, kind, &Selection::default())?.map(|entry| Ok(entry?.item)))
}

fn check_name(kind: &str) -> Result<()> {
    if RESERVED.contains(&kind) {
        return Err(Error::Usage(format!("the kind {kind:?} is taken by a built-in plugin")));
    }
    Ok(())
}
