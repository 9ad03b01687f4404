//! Trials of a plugin's tolerance on the first of its items.

use ripplestream_errors::{Error, Result};
use ripplestream_settings::Value;
use ripplestream_store::{Input, Observer, Store};

use super::block::{decode_item, encode};
use super::json::Parser;
use super::lines::JsonLines;
use super::plugin::adjusted;
use super::writer::Writer;
use super::{Entry, IngestOptions, ItemPlugin, MEASURE, read};
use crate::inputs::Feed;
use crate::text::{rounded, short};
use crate::tune::{Scope, Settings, Subject, Sweep};
use crate::{Deviation, Figures, commit};

/// The usual size of a sample, and the most that it may take.
const ITEMS: u64 = 20_000;
const MAX_BYTES: usize = 256 << 20;
/// The multiples of the plugin's own tolerance that are tried.
const FACTORS: [f64; 7] = [0.0, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0];
const KEY: &str = "tolerance";

/// Some entries on which a plugin's tolerances can be tried.
pub struct Sample<'a, P> {
    plugin: &'a P,
    options: IngestOptions,
    tolerances: Vec<f64>,
    /// Each stream's name and entries.
    streams: Vec<(String, Vec<Entry<Vec<u8>>>)>,
    held_bytes: usize,
    /// The size of the input that was taken, and of all of it if that is known.
    bytes_in: u64,
    all_bytes: Option<u64>,
}

impl<'a, P: ItemPlugin> Sample<'a, P> {
    /// The first of some entries.
    pub fn of(
        plugin: &'a P,
        entries: impl IntoIterator<Item = Result<Entry<P::Item>>>,
        sweep: &Sweep,
    ) -> Result<Self> {
        let mut entries = entries.into_iter();
        let (least, most) = entries.size_hint();
        let mut sample = Self::new(plugin, sweep)?;
        let taken =
            sample.take("sample", sweep.request.sample.unwrap_or(ITEMS), || entries.next().transpose())?;
        let all = if entries.next().transpose()?.is_none() {
            Some(taken)
        } else {
            most.filter(|most| *most == least)
        };
        sample.bytes_in = sample.held_bytes as u64;
        sample.all_bytes = all.map(|all| (sample.bytes_in as f64 * (all as f64 / taken as f64)) as u64);
        sample.checked()
    }

    /// The start of each stream's files.
    pub(super) fn of_files(plugin: &'a P, feeds: &[Feed], sweep: &Sweep) -> Result<Self> {
        let mut sample = Self::new(plugin, sweep)?;
        let clock = sample.options.clock();
        let item_field = sample.options.item_field.clone();
        let parser = Parser { plugin, item_field: item_field.as_deref() };
        for feed in feeds {
            let mut wanted = sweep.request.sample.unwrap_or(ITEMS).div_ceil(feeds.len() as u64);
            for source in &feed.sources {
                let mut lines = JsonLines::open(&source.path)?;
                wanted -= sample.take(&feed.stream, wanted, || lines.next_entry(&parser, &clock))? as u64;
                sample.bytes_in += lines.bytes;
                sweep.observer().step(0)?;
            }
        }
        sample.all_bytes = Some(feeds.iter().map(Feed::bytes).sum()).filter(|bytes| *bytes > 0);
        sample.checked()
    }

    fn new(plugin: &'a P, sweep: &Sweep) -> Result<Self> {
        let options: IngestOptions = sweep.request.options.get();
        let mut tolerances = sweep.request.plain_limits(plugin.kind())?.to_vec();
        if let Some(own) = options.adjust(plugin)?.tolerance().filter(|_| tolerances.is_empty()) {
            tolerances.extend(FACTORS.map(|factor| rounded(factor * own, 12)));
        }
        tolerances.sort_by(f64::total_cmp);
        tolerances.dedup();
        Ok(Self {
            plugin,
            options,
            tolerances,
            streams: Vec::new(),
            held_bytes: 0,
            bytes_in: 0,
            all_bytes: None,
        })
    }

    /// Adds up to `wanted` entries to a stream, and returns how many.
    fn take(
        &mut self,
        stream: &str,
        wanted: u64,
        mut next: impl FnMut() -> Result<Option<Entry<P::Item>>>,
    ) -> Result<usize> {
        let mut entries = Vec::new();
        while (entries.len() as u64) < wanted
            && self.held_bytes < MAX_BYTES
            && let Some(entry) = next()?
        {
            let entry = entry.holding(encode(&entry.item)?);
            self.held_bytes += entry.size(entry.item.len());
            entries.push(entry);
        }
        let taken = entries.len();
        match self.streams.last_mut().filter(|(last, _)| last == stream) {
            Some((_, earlier)) => earlier.extend(entries),
            None => self.streams.push((stream.into(), entries)),
        }
        Ok(taken)
    }

    fn checked(self) -> Result<Self> {
        if self.held_bytes == 0 {
            Err(Error::Data("there are no items to tune for".into()))
        } else {
            Ok(self)
        }
    }
}

fn setting(tolerance: f64) -> Settings {
    Settings::default().with(KEY, Value::Number(short(tolerance, 17)))
}

impl<P: ItemPlugin> Subject for Sample<'_, P> {
    /// A plugin without a tolerance is tried as it is.
    fn ladder(&self) -> Vec<Settings> {
        if self.tolerances.is_empty() {
            vec![Settings::default()]
        } else {
            self.tolerances.iter().copied().map(setting).collect()
        }
    }

    fn between(&self, tight: &Settings, loose: &Settings) -> Option<Settings> {
        let (tight, loose) = tight.number(KEY).zip(loose.number(KEY))?;
        let middle = rounded(tight.midpoint(loose), 2);
        (tight < middle && middle < loose).then(|| setting(middle))
    }

    fn write(
        &self,
        setting: Option<&Settings>,
        store: &mut Store,
        observer: &dyn Observer,
    ) -> Result<Figures> {
        let plugin = adjusted(self.plugin, setting.and_then(|setting| setting.number(KEY)))?;
        let mut options = self.options.of(plugin.kind());
        options.keep_exact |= setting.is_none();
        let mut transaction = store.begin()?;
        observer.expect(self.streams.iter().map(|(_, entries)| entries.len() as u64).sum());
        for (name, entries) in &self.streams {
            let id = transaction.open_stream(name, plugin.kind())?;
            let mut writer = Writer::resume(id, None, plugin.clone(), &options, 0)?;
            let mut bytes = 0;
            for entry in entries {
                bytes += writer.push(&mut transaction, entry.holding(decode_item(&entry.item)?))?;
                plugin.take_fault()?;
                observer.step(1)?;
            }
            writer.flush(&mut transaction)?;
            transaction.add_input(id, Input { bytes, digest: None, items: entries.len() as u64 })?;
        }
        Ok(commit(transaction)?.total)
    }

    fn errors(
        &self,
        _: &Settings,
        store: &Store,
        observer: &dyn Observer,
    ) -> Result<Vec<(String, Deviation)>> {
        let mut deviation = Deviation::default();
        for (name, entries) in &self.streams {
            for (entry, stored) in entries.iter().zip(read(store, name, self.plugin.kind())?) {
                let error = self.plugin.error(&decode_item(&entry.item)?, &self.plugin.keep(&stored?));
                self.plugin.take_fault()?;
                let Some(error) = error else { return Ok(Vec::new()) };
                deviation.add(error, error, 0.0);
                observer.step(0)?;
            }
        }
        Ok(vec![(MEASURE.into(), deviation)])
    }

    fn scope(&self, _: &Figures) -> Scope {
        Scope::by_bytes(
            "item",
            "errors are as the plugin measures them, and have no sign",
            self.bytes_in,
            self.all_bytes,
        )
    }
}
