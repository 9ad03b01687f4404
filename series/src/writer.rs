//! Gathering the rows of many streams into blocks.
//!
//! A stream with many rows gets blocks of its own. Streams with few share one, so that a commit of a
//! row or an hour from each of thousands of sensors pays for one block, not for thousands.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Input, Observer, RecordId, Segment, StreamId, Transaction};
use ripplestream_streams::Mode;
use ripplestream_streams::tally::Tally;
use ripplestream_streams::text::count;
use ripplestream_timeseries::Balance;
use ripplestream_timeseries::block::{Decoder, Encoder, Layout, SMALL_PART, Slice, Style};
use ripplestream_timeseries::schema::{conform, unify};
use ripplestream_timeseries::summary::{Period, period_of, summarize};

use super::blocks::{self, BLOCK, Segments};
use super::description::{Description, Descriptions};
use super::dictionary::{Dictionary, Reach};
use super::layouts::Layouts;
use super::ledger::{self, Entry, Ledger};
use super::periods::Summaries;
use super::replaced::Replaced;
use super::track::Track;
use super::{Bound, Bounds, Effort, Form, KIND, Options, ROWS, SUMMARIES, exact, widening};

/// Past this much, everything that waits is written.
const MAX_WAITING_BYTES: usize = 40 << 20;
/// The most rows of summaries that streams share a block of. Reading one stream's takes the whole block.
const SHARED_SUMMARIES: usize = 1024;
/// Each layout's encoder has a dictionary, so only the latest few are kept.
const MAX_ENCODERS: usize = 2;
/// Once a write has recalled earlier blocks for so many layouts, it does so only for tracks with many new rows.
const RECALLED_LAYOUTS: usize = 8;
const ROWS_WORTH_RECALLING: usize = 1024;

/// An open stream.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target(usize);

pub(super) struct Writer<'t, 'a> {
    pub transaction: &'t mut Transaction<'a>,
    pub options: &'t Options,
    /// Recalling stops once its blocks have this many rows, of any stream.
    pub recalled_rows: u64,
    /// Whether the schemas of new rows are our own, and so can vouch for their values.
    pub has_messages: bool,
    pub decoder: Decoder,
    /// For reading back what streams hold.
    pub segments: Segments,
    descriptions: Descriptions,
    /// The streams that get no bounds by default, with those that they had.
    unbounded: Vec<(String, Bounds)>,
    layouts: Layouts,
    ledger: Ledger,
    tracks: Vec<Track>,
    /// The tracks that have something to write.
    due: Vec<usize>,
    waiting_bytes: usize,
    /// The latest last.
    dictionaries: Vec<Dictionary>,
    /// The layouts whose earlier blocks have been recalled.
    recalled: HashSet<RecordId>,
}

/// The bytes that rows take in memory.
pub(super) fn size(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(|array| array.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}

impl<'t, 'a> Writer<'t, 'a> {
    pub fn new(transaction: &'t mut Transaction<'a>, options: &'t Options) -> Self {
        Self {
            ledger: Ledger::new(transaction.chain()),
            transaction,
            options,
            recalled_rows: u64::MAX,
            has_messages: false,
            decoder: Decoder::default(),
            segments: Segments::default(),
            descriptions: Descriptions::default(),
            unbounded: Vec::new(),
            layouts: Layouts::default(),
            tracks: Vec::new(),
            due: Vec::new(),
            waiting_bytes: 0,
            dictionaries: Vec::new(),
            recalled: HashSet::new(),
        }
    }

    /// Opens a stream for rows of this schema. If it is new, and the options ask for no summaries, it gets the `usual` ones.
    pub fn open(
        &mut self,
        name: &str,
        mode: Mode,
        schema: &SchemaRef,
        usual: Option<Period>,
    ) -> Result<Target> {
        let replaced = self.transaction.stream(name).filter(|_| mode == Mode::Replace).map(Replaced::new);
        let stream = mode.open(self.transaction, name, KIND)?;
        let found = self.transaction.stream(name);
        let kept = found.map_or(Ok(Summaries::None), |stream| Summaries::of(&stream, &mut self.decoder))?;
        let target = self.open_track(name, stream, None, schema)?;
        self.tracks[target.0].replaced = replaced.transpose()?.flatten().map(Box::new);
        let refuse = |why: String| {
            Err(Error::Usage(format!(
                "stream {name:?} {why}; summaries are settled when a stream is first written"
            )))
        };
        let has_rows = self.tracks[target.0].rows > 0;
        let period = match (kept, self.options.summary) {
            (Summaries::Every(kept), Some(asked)) if !kept.is_as_long_as(asked) => {
                return refuse(format!("has summaries of {kept}"));
            }
            (Summaries::Every(kept), _) => Some(kept),
            (Summaries::None, Some(_)) if has_rows => return refuse("has rows without summaries".into()),
            (Summaries::None, asked) => asked.or(usual.filter(|_| !has_rows)),
            (Summaries::Unknown, asked) => asked.or(usual),
            (Summaries::Ended, _) => None,
        };
        if kept == Summaries::Unknown && period.is_none() {
            self.transaction.pin(stream, SUMMARIES, self.tracks[target.0].layout)?;
        }
        if let Some(period) = period {
            let none =
                summarize(&RecordBatch::new_empty(self.tracks[target.0].schema.clone()), 0, period, &[])?;
            self.tracks[target.0].summary =
                Some((period, self.open_track(name, stream, Some(target), none.schema_ref())?));
        }
        Ok(target)
    }

    pub fn push(&mut self, target: Target, rows: &RecordBatch) -> Result<()> {
        let track = &mut self.tracks[target.0];
        let (rows, first_row, summary) = (conform(rows, &track.schema)?, track.rows, track.summary);
        if track.waiting.is_empty() && track.has_layout {
            self.due.push(target.0);
        }
        track.rows += rows.num_rows() as u64;
        track.waiting_rows += rows.num_rows();
        track.waiting.push_back(rows.clone());
        // Each slice of a batch has some hundred bytes of bookkeeping for each column.
        self.waiting_bytes += size(&rows) + 128 * rows.num_columns();
        while self.tracks[target.0].waiting_rows >= self.tracks[target.0].block_rows {
            self.write_block(&[target.0])?;
        }
        if let Some((period, summaries)) = summary {
            self.push(summaries, &summarize(&rows, first_row, period, &self.tracks[target.0].sentinels)?)?;
        }
        if self.waiting_bytes > MAX_WAITING_BYTES { self.write_waiting() } else { Ok(()) }
    }

    /// Says that no more rows are coming for now, so that a stream with enough for a block need not wait.
    pub fn pause(&mut self, target: Target) -> Result<()> {
        if self.tracks[target.0].waiting_rows >= SMALL_PART { self.write_block(&[target.0]) } else { Ok(()) }
    }

    pub fn add_input(&mut self, target: Target, input: Input) -> Result<()> {
        Ok(self.transaction.add_input(self.tracks[target.0].stream, input)?)
    }

    pub fn track(&self, target: Target) -> &Track {
        &self.tracks[target.0]
    }

    /// Gives a stream what its table says of it, and the units and tags of the options.
    pub fn describe(&mut self, target: Target, table: &Description) -> Result<()> {
        let Track { name, schema, .. } = &self.tracks[target.0];
        self.descriptions.change(self.transaction, name, |own| {
            own.add(table, schema, self.options)?;
            own.set(schema, self.options)
        })
    }

    /// Gives a stream the tags of the options, and their units for the columns that it has.
    pub fn label(&mut self, target: Target) -> Result<()> {
        if self.options.units.is_empty() && self.options.tags.is_empty() {
            return Ok(());
        }
        let Track { name, schema, .. } = &self.tracks[target.0];
        let mut own = self.options.clone();
        own.units.retain(|(column, _)| schema.column_with_name(column).is_some());
        self.descriptions.change(self.transaction, name, |description| description.set(schema, &own))
    }

    /// Pins a stream's layouts now, and not with its next block.
    pub fn pin_layouts(&mut self, target: Target) -> Result<()> {
        for Target(index) in [target].into_iter().chain(self.tracks[target.0].summary.map(|(_, own)| own)) {
            let track = &mut self.tracks[index];
            if !std::mem::replace(&mut track.has_layout, true) {
                self.transaction.pin(track.stream, track.number, track.layout)?;
            }
        }
        Ok(())
    }

    /// The bound under which a column that this write adds may be filled in for stored rows. What those values leave to
    /// the next rows is not kept, so these assume the worst.
    pub fn bound_of_new_column(&mut self, target: Target, column: usize) -> Option<Bound> {
        let track = &mut self.tracks[target.0];
        let layout = self
            .decoder
            .layout(track.layout.0)
            .filter(|_| column >= track.old_columns && !self.options.keep_exact)?;
        let name = track.schema.field(column).name();
        let (place, (_, bound)) = layout.bounds().enumerate().find(|(_, (bounded, _))| bounded == name)?;
        track.balances.get_mut(place).into_iter().for_each(|balance| *balance = Balance::UNKNOWN);
        Some(bound)
    }

    /// Tells of the streams that have been written without the bounds that they had.
    pub fn tell(&self, observer: &dyn Observer) {
        let Some((name, bounds)) = self.unbounded.first() else { return };
        let others = match self.unbounded.len() as u64 - 1 {
            0 => String::new(),
            others => format!(", and likewise for {}", count(others, "other stream")),
        };
        observer.tell(&format!(
            "stream {name:?} was last written with the bounds {bounds}{others}; without any, these rows are stored \
             without loss, which takes more bytes; give --reuse-bounds to go on as before"
        ));
    }

    /// The bounds of a stream's new rows, where the options choose them. `last` is the layout that it has.
    fn bounds(&mut self, name: &str, last: Option<&Layout>, schema: &SchemaRef) -> Result<Bounds> {
        let Options { error, reuse_bounds, streamlets, .. } = self.options;
        let named =
            |layout: &Layout| Vec::from_iter(layout.bounds().map(|(name, bound)| (name.to_owned(), bound)));
        let Some(mut earlier) = last.map(named) else { return Ok(error.clone()) };
        let is_lossless = named(&Layout::new(schema, error, &[], streamlets)?).is_empty();
        if is_lossless || *reuse_bounds {
            self.descriptions.change(self.transaction, name, |own| {
                if earlier.is_empty() {
                    earlier.clone_from(&own.bounds);
                } else if !reuse_bounds {
                    own.bounds.clone_from(&earlier);
                }
                Ok(())
            })?;
        }
        let with = |bounds: Bounds, (column, bound): &(String, Bound)| bounds.with(column, *bound);
        let earlier = earlier.iter().fold(Bounds::default(), with);
        if *reuse_bounds && error.bare().is_none() && error.named().iter().all(|(column, _)| column != "*") {
            return Ok(error.named().iter().fold(earlier, with));
        } else if *error == Bounds::default() && earlier != Bounds::default() {
            self.unbounded.push((name.into(), earlier));
        }
        Ok(error.clone())
    }

    /// Writes all that is waiting.
    pub fn finish(&mut self) -> Result<()> {
        self.write_waiting().map(|()| self.ledger.save())
    }

    /// Writes all that is waiting, and forgets its streams. No earlier [`Target`] may be used again.
    pub fn close_streams(&mut self) -> Result<()> {
        self.write_waiting()?;
        self.tracks.clear();
        self.dictionaries.clear();
        Ok(())
    }

    pub fn write_waiting(&mut self) -> Result<()> {
        let mut due = std::mem::take(&mut self.due);
        due.sort_by_key(|&index| (self.tracks[index].layout, self.tracks[index].stream));
        due.dedup();
        let (mut shared, mut rows) = (Vec::<usize>::new(), 0);
        for index in due {
            let Track { number, layout, block_rows, waiting_rows, has_layout, .. } = self.tracks[index];
            let block_rows = if number == SUMMARIES { block_rows.min(SHARED_SUMMARIES) } else { block_rows };
            if shared.first().is_some_and(|&first| {
                self.tracks[first].layout != layout || rows + waiting_rows.max(1) > block_rows
            }) {
                self.write_block(&std::mem::take(&mut shared))?;
                rows = 0;
            }
            if waiting_rows >= SMALL_PART {
                self.write_block(&[index])?;
            } else if waiting_rows > 0 || !has_layout {
                shared.push(index);
                rows += waiting_rows.max(1);
            } else {
                self.tracks[index].waiting.clear();
            }
        }
        self.write_block(&shared)?;
        self.waiting_bytes = 0;
        Ok(())
    }

    /// Opens a stream's track of rows, or that of the summaries of some.
    fn open_track(
        &mut self,
        name: &str,
        stream: StreamId,
        summarised: Option<Target>,
        incoming: &SchemaRef,
    ) -> Result<Target> {
        let number = if summarised.is_some() { SUMMARIES } else { ROWS };
        let found =
            self.transaction.stream(name).ok_or_else(|| Error::Data(format!("stream {name:?} is absent")))?;
        let stored = blocks::last_layout(&found, number, &mut self.decoder)?;
        let stored_schema = stored.as_ref().map(|(_, layout)| layout.schema());
        let schema = unify(stored_schema.as_deref(), incoming)?;
        let schema = widening::with_marks(schema, self.has_messages.then_some(incoming));
        let rows = found.items();
        let pinned = found.pinned(number);
        if let Some(old) = &stored_schema {
            let of_rows = summarised.map_or(&schema, |rows| &self.track(rows).schema);
            widening::check(&found, number, old, &schema, of_rows)?;
        }
        let own_name = found.name().to_owned();
        drop(found);
        let bounds = match &self.options.chooser {
            _ if number != ROWS => Bounds::default(),
            Some(chooser) => chooser.bounds(&own_name, &schema),
            None => self.bounds(name, stored.as_ref().map(|(_, layout)| &**layout), &schema)?,
        };
        let found = self.transaction.stream(name).expect("it was there just now");

        let Options { missing, streamlets, .. } = self.options;
        let sentinels = match &stored {
            Some((_, layout)) if missing.is_empty() => layout.sentinels(),
            _ => missing.clone(),
        };
        let layout = match number {
            ROWS => Layout::new(&schema, &bounds, &sentinels, streamlets)?,
            _ => Layout::new(&schema, &Bounds::default(), &[], streamlets)?,
        };
        let block_rows = layout.block_rows();
        let held = layout.bounds().map(|(column, _)| column).filter(|_| !self.options.pointwise);
        let balances = self.ledger.balances(&found, held);
        let name_in_ledger = ledger::hash(own_name);
        drop(found);
        let record = self.layouts.record(layout, pinned, self.transaction, &mut self.decoder)?;
        // Thousands of streams may have one schema.
        let schema = self
            .tracks
            .iter()
            .rev()
            .take(2)
            .map(|track| &track.schema)
            .find(|other| **other == schema)
            .cloned()
            .unwrap_or(schema);
        let has_layout = pinned == Some(record);
        self.due.extend((!has_layout).then_some(self.tracks.len()));
        // Most tracks of a wide commit get one batch and one segment.
        let (name, waiting) = (name.into(), VecDeque::with_capacity(1));
        self.tracks.push(Track {
            name,
            stream,
            name_in_ledger,
            number,
            layout: record,
            schema,
            block_rows,
            rows,
            waiting,
            waiting_rows: 0,
            has_layout,
            summary: None,
            sentinels,
            balances,
            old_columns: stored_schema.map_or(0, |stored| stored.fields().len()),
            written: Vec::with_capacity(1),
            replaced: None,
        });
        Ok(Target(self.tracks.len() - 1))
    }

    /// Writes up to a block's worth of the waiting rows of these tracks, which have one layout.
    fn write_block(&mut self, tracks: &[usize]) -> Result<()> {
        let Some(&first) = tracks.first() else { return Ok(()) };
        let mut dictionary = self.dictionary(self.tracks[first].layout)?;
        let slices: Vec<Slice> = tracks.iter().map(|&index| self.tracks[index].take_slice()).collect();
        for (&index, slice) in tracks.iter().zip(&slices) {
            self.waiting_bytes = self.waiting_bytes.saturating_sub(slice.rows.iter().map(size).sum());
            if self.is_worth_recalling(dictionary.layout, slice.length())
                && dictionary.tracks.insert(index)
                && let Some(stream) = self.transaction.stream(&self.tracks[index].name)
            {
                let Track { number, block_rows, .. } = self.tracks[index];
                let reach = Reach { own_rows: 2 * block_rows as u64, all_rows: self.recalled_rows };
                dictionary.recall(&stream, number, reach, &mut self.decoder)?;
            }
        }
        let encoded = dictionary.encoder.encode(&slices)?;
        let changes = encoded.changes.iter();
        let mut tally = Tally {
            items: slices.iter().map(Slice::length).sum::<usize>() as u64,
            decided: encoded.streamlets,
            linked: encoded.linked,
            altered: changes.len() > 0,
            errors: changes.clone().map(|(column, change)| (column.clone(), change.worst)).collect(),
            totals: changes.map(|(_, change)| [change.moved as f32, change.magnitude as f32]).collect(),
            are_totals_shared: false,
        };
        let keeps_exact = tally.altered && self.options.keep_exact;
        let mut carried = Vec::new();
        for (&index, slice) in tracks.iter().zip(&slices) {
            carried.extend(self.tracks[index].carried_errors(slice, keeps_exact)?);
        }
        tally.carry(&carried);
        let note = blocks::note(&tally, &Vec::from_iter(carried.iter().map(|(column, _)| column)));
        let needs: Vec<RecordId> = encoded.needs.iter().copied().map(RecordId).collect();
        let record = self.transaction.put(BLOCK, &encoded.bytes, &needs, &note)?;

        let mut offset = 0;
        for ((&index, slice), &seconds) in tracks.iter().zip(&slices).zip(&encoded.seconds) {
            let track = &mut self.tracks[index];
            let segment =
                Segment { track: track.number, record, offset, items: slice.length() as u64, seconds };
            self.transaction.append(track.stream, segment)?;
            if !track.has_layout {
                self.transaction.pin(track.stream, track.number, track.layout)?;
            }
            track.written.push(segment);
            track.has_layout = true;
            offset += segment.items;
        }
        self.carry_balances(tracks, &encoded.balances, record, &note);
        dictionary.encoder.stored_as(record.0, encoded);
        dictionary.blocks.insert(record.0);
        self.dictionaries.push(dictionary);
        if keeps_exact {
            let parts = tracks.iter().map(|&index| self.tracks[index].name.as_str()).zip(&slices);
            exact::write(
                self.tracks[first].layout,
                parts,
                self.transaction,
                &mut self.layouts,
                &mut self.decoder,
            )?;
        }
        Ok(())
    }

    /// Whether so many new rows of a track are worth reading its earlier blocks for, to link to them.
    fn is_worth_recalling(&mut self, layout: RecordId, rows: usize) -> bool {
        if self.options.form != Form::Cheapest || rows < self.options.streamlets.window {
            return false;
        } else if self.recalled.len() < RECALLED_LAYOUTS {
            self.recalled.insert(layout);
        }
        rows >= ROWS_WORTH_RECALLING || self.recalled.contains(&layout)
    }

    /// Notes what a block that has just been appended leaves to the next rows of these tracks.
    fn carry_balances(&mut self, tracks: &[usize], balances: &[Vec<Balance>], block: RecordId, note: &[u8]) {
        let layout = tracks.first().and_then(|&first| self.decoder.layout(self.tracks[first].layout.0));
        let columns: Vec<u64> =
            layout.iter().flat_map(|it| it.bounds()).map(|(name, _)| ledger::hash(name)).collect();
        let note = ledger::hash(note);
        for (&index, balances) in tracks.iter().zip(balances).filter(|(_, balances)| !balances.is_empty()) {
            let track = &mut self.tracks[index];
            track.balances.clone_from(balances);
            let balances = columns.iter().copied().zip(balances.iter().copied()).collect();
            let rows = track.rows - track.waiting_rows as u64;
            self.ledger.note(track.name_in_ledger, Entry { rows, block: block.0, note, balances });
        }
    }

    /// Takes a layout's dictionary out of the list, or makes one.
    fn dictionary(&mut self, layout: RecordId) -> Result<Dictionary> {
        if let Some(place) = self.dictionaries.iter().position(|dictionary| dictionary.layout == layout) {
            return Ok(self.dictionaries.remove(place));
        }
        self.dictionaries.drain(..self.dictionaries.len().saturating_sub(MAX_ENCODERS - 1));
        let described = self
            .decoder
            .layout(layout.0)
            .map(Arc::clone)
            .expect("a track's layout is added when it is opened");
        // Summaries are there to be read quickly.
        let is_summary = period_of(&described.schema()).is_ok();
        let style = Style {
            form: self.options.form,
            effort: if is_summary { Effort::Low } else { self.options.effort },
        };
        let encoder = Encoder::new(described, layout.0, &self.options.streamlets, style);
        Ok(Dictionary::new(layout, encoder))
    }
}
