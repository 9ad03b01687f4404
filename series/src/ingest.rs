//! Ingesting tables: survey them all, settle how to read them, then parse and code side by side.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::mpsc;
use std::{io, thread};

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use rayon::prelude::*;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Input, Observer, Transaction};
use ripplestream_streams::Mode;
use ripplestream_streams::inputs::{Feed, is_pipe, shown};
use ripplestream_streams::text::count;
use ripplestream_timeseries::block::{Decoder, Layout};
use ripplestream_timeseries::schema::{time_column, unify, with_label};
use ripplestream_timeseries::table::{Context, Table};
use tempfile::NamedTempFile;

use super::keys::{self, MAX_KEYS};
use super::notices::Notices;
use super::periods::Summaries;
use super::spool::spool;
use super::writer::{Target, Writer};
use super::{KIND, Options, Period, ROWS, about, blocks};

/// A table that has been surveyed.
struct Surveyed<'a> {
    path: &'a Path,
    table: Table,
    /// The copy of a table that came through a pipe, since a table is read twice.
    _spool: Option<NamedTempFile>,
}

impl Surveyed<'_> {
    /// What the table's first rows are remembered by, in a stream of this schema.
    fn digest(&self, rows: u64, schema: &Schema) -> Option<[u8; 8]> {
        if time_column(schema).is_some() { self.table.digest(rows) } else { self.named_digest(rows) }
    }

    /// Rows without times may be equal by chance, so they are the same rows only in a file of the same name.
    fn named_digest(&self, rows: u64) -> Option<[u8; 8]> {
        let name = self.path.file_name().unwrap_or_default().as_encoded_bytes();
        let hash = blake3::Hasher::new().update(&self.table.digest(rows)?).update(name).finalize();
        hash.as_bytes().first_chunk().copied()
    }

    /// Whether its first rows are those of an earlier input.
    fn starts_with(&self, rows: u64, digest: [u8; 8]) -> bool {
        [self.table.digest(rows), self.named_digest(rows)].contains(&Some(digest))
            && (rows > 0 || self.table.length() == 0)
    }
}

/// One stream, or with a key one family of streams, and what it holds already.
struct Destination<'a> {
    feed: &'a Feed,
    stored: Option<SchemaRef>,
    period: Option<Period>,
    /// The rows and the digest of each earlier input.
    inputs: Vec<(u64, [u8; 8])>,
    /// Whether some of the rows that it has had are not in this copy.
    lacks_rows: bool,
}

/// The new rows of one stream's tables.
struct Job<'a> {
    stream: &'a str,
    context: Context,
    schema: SchemaRef,
    /// That of the summaries which the streams of earlier keys have.
    period: Option<Period>,
    /// Each table, with the number of its first rows that are stored already.
    tables: Vec<(&'a Surveyed<'a>, u64)>,
}

/// What the parsing thread sends: a table's batches, then `None`.
type Parsed = Result<Option<RecordBatch>>;

pub(crate) fn ingest(
    transaction: &mut Transaction,
    feeds: &[Feed],
    again: bool,
    options: &Options,
    observer: &dyn Observer,
) -> Result<()> {
    if feeds.is_empty() {
        return Ok(());
    }
    let mut decoder = Decoder::default();
    let destinations = feeds
        .iter()
        .map(|feed| Destination::new(transaction, feed, options, &mut decoder))
        .collect::<Result<Vec<_>>>()?;
    observer.expect(2 * feeds.iter().map(Feed::bytes).sum::<u64>());

    let surveys: Vec<Vec<Result<Surveyed>>> =
        destinations.par_iter().map(|destination| destination.survey(options, observer)).collect();
    observer.step(0)?;
    let surveys = surveys
        .into_iter()
        .map(|tables| tables.into_iter().collect())
        .collect::<Result<Vec<Vec<Surveyed>>>>()?;
    if let Some(only) =
        surveys.iter().flatten().next().filter(|_| surveys.iter().flatten().all(|each| each.table.is_blank()))
    {
        return Err(Error::in_file(only.path, "it is empty"));
    }
    // Read as numbers, the keys 1.1 and 1.10 would be one.
    let mut reading = options.table.clone();
    reading.text.extend(options.key.clone());
    let context = Context::of_run(surveys.iter().flatten().map(|each| &each.table), &reading, &options.error);
    let (mut jobs, mut notices) = (Vec::new(), Notices::default());
    for (destination, tables) in destinations.into_iter().zip(&surveys) {
        jobs.extend(destination.job(tables, &context, again, options, &mut notices)?);
    }
    notices.tell(observer);
    let unread = surveys.iter().flatten().map(|each| each.table.bytes()).sum::<u64>();
    observer.advance(
        unread - jobs.iter().flat_map(|job| &job.tables).map(|(each, _)| each.table.bytes()).sum::<u64>(),
    );

    let mut writer = Writer::new(transaction, options)?;
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(4);
        // If the writer fails, the receiver goes, and the next send stops this thread.
        scope.spawn(|| parse(&jobs, sender));
        let mut parsed = receiver.into_iter();
        jobs.iter().try_for_each(|job| job.write(&mut parsed, &mut writer, options, observer))
    })?;
    writer.finish()?;
    let mut overlapping = writer.overlapping().filter(|_| !again);
    if let Some(first) = overlapping.next() {
        let others = Some(overlapping.count() as u64)
            .filter(|&others| others > 0)
            .map(|others| format!(" and {}", count(others, "other")));
        observer.tell(&format!(
            "stream {first:?}{} got rows from a time that was stored already; rows are never merged, so any repeats are there twice",
            others.unwrap_or_default()
        ));
    }
    Ok(())
}

fn parse(jobs: &[Job], sender: mpsc::SyncSender<Parsed>) -> Option<()> {
    for (job, (surveyed, _)) in jobs.iter().flat_map(|job| job.tables.iter().map(move |table| (job, table))) {
        let batches =
            surveyed.table.rows(&job.context).unwrap_or_else(|error| Box::new([Err(error)].into_iter()));
        for parsed in batches.map(|rows| Ok(Some(rows?))).chain([Ok(None)]) {
            sender.send(parsed).ok()?;
        }
    }
    Some(())
}

impl<'a> Destination<'a> {
    fn new(
        transaction: &Transaction,
        feed: &'a Feed,
        options: &Options,
        decoder: &mut Decoder,
    ) -> Result<Self> {
        let prefix = format!("{}/", feed.stream);
        let streams: Vec<_> = match options.key {
            Some(_) => transaction
                .streams()
                .filter(|stream| stream.name().starts_with(&prefix) && stream.kind() == KIND)
                .collect(),
            None => transaction.stream(&feed.stream).into_iter().collect(),
        };
        let mut inputs: Vec<_> = streams
            .iter()
            .flat_map(|stream| stream.inputs())
            .filter_map(|input| Some((input.items, input.digest?)))
            .collect();
        inputs.sort_unstable();
        inputs.dedup();
        let stored = match streams.first() {
            Some(stream) => stream
                .require_kind(KIND)
                .map_err(Error::from)
                .and_then(|()| blocks::last_layout(stream, ROWS, decoder))?,
            None => None,
        };
        let summaries = streams.first().map(|stream| Summaries::of(stream, decoder)).transpose()?;
        let period = summaries.and_then(Summaries::period);
        let lacks_rows = !inputs.is_empty()
            && streams.first().is_some_and(|stream| {
                stream.since(None).is_ok_and(|(offsets, _)| offsets != (0..stream.items()))
            });
        Ok(Self { feed, stored: stored.map(|(_, layout)| layout.schema()), period, inputs, lacks_rows })
    }

    fn survey(&self, options: &Options, observer: &dyn Observer) -> Vec<Result<Surveyed<'a>>> {
        let progress =
            |bytes| observer.step(bytes).map_err(|_| io::Error::from(io::ErrorKind::Interrupted).into());
        let survey = |path: &'a Path| {
            let name = shown(path);
            let spool = is_pipe(path)?.then(|| spool(path, observer)).transpose()?;
            let prefixes = self.inputs.iter().map(|(rows, _)| *rows).collect();
            let table = Table::survey(
                spool.as_ref().map_or(path, NamedTempFile::path),
                &options.table,
                prefixes,
                &progress,
            );
            Ok(Surveyed { path: name, table: table.map_err(about(name))?, _spool: spool })
        };
        self.feed.sources.par_iter().map(|source| survey(&source.path)).collect()
    }

    /// Checks the settings against each table, and finds which rows are new.
    fn job(
        mut self,
        tables: &'a [Surveyed],
        run: &Context,
        again: bool,
        options: &Options,
        notices: &mut Notices<'a>,
    ) -> Result<Option<Job<'a>>> {
        let stream = self.feed.stream.as_str();
        let context = run.for_stream(tables.iter().map(|each| &each.table), self.stored.as_deref());
        let mut job: Option<Job> = None;
        for surveyed @ Surveyed { path, table, .. } in tables {
            let mut notice = |message: &str| notices.add(path, message);
            let is_held = |&&(rows, digest): &&(u64, [u8; 8])| !again && surveyed.starts_with(rows, digest);
            let held = self.inputs.iter().filter(is_held).map(|(rows, _)| *rows).max();
            if table.is_blank() || held == Some(table.length()) {
                notice(if table.is_blank() {
                    "skipped, because it is empty"
                } else if self.lacks_rows {
                    "skipped, because its stream has had it, though this copy has since pruned or lost some \
                         rows; give --again to add it once more"
                } else {
                    "skipped, because its stream holds it already; give --again to add it once more"
                });
                continue;
            }
            let (mut schema, remarks) = table.schema(&context).map_err(about(path))?;
            if let Some(key) = &options.key {
                schema = with_label(&schema, key).map_err(about(path))?;
            }
            Layout::new(&schema, &options.error, &options.missing, &options.streamlets)
                .map_err(about(path))?;
            let before = job.as_ref().map(|job| job.schema.clone()).or(self.stored.clone());
            let after = unify(before.as_deref(), &schema).map_err(about(path))?;

            remarks.iter().for_each(|message| notice(message));
            if let Some(added) = before
                .map(|before| &after.fields()[before.fields().len()..])
                .filter(|added| !added.is_empty())
            {
                notice(&format!(
                    "adds {} to stream {stream:?}, from {:?}",
                    count(added.len() as u64, "column"),
                    added[0].name()
                ));
            }
            if let Some(held) = held {
                notice(&format!(
                    "it has grown; the stream holds its first {}, and gets the rest",
                    count(held, "row")
                ));
            }
            self.inputs
                .extend(surveyed.digest(table.length(), &after).map(|digest| (table.length(), digest)));
            let job = job.get_or_insert_with(|| Job {
                stream,
                context: context.clone(),
                schema: after.clone(),
                period: self.period,
                tables: Vec::new(),
            });
            job.schema = after;
            job.tables.push((surveyed, held.unwrap_or(0)));
        }
        Ok(job)
    }
}

impl Job<'_> {
    fn write(
        &self,
        parsed: &mut impl Iterator<Item = Parsed>,
        writer: &mut Writer,
        options: &Options,
        observer: &dyn Observer,
    ) -> Result<()> {
        let mut targets = HashMap::<String, Target>::new();
        let mut open = |writer: &mut Writer, name: String| match targets.get(&name) {
            Some(&target) => Ok(target),
            None if targets.len() == MAX_KEYS => {
                Err(Error::Data(format!("its key column passes the limit of {MAX_KEYS} different values")))
            }
            None => writer
                .open(&name, Mode::Append, &self.schema, self.period)
                .inspect(|&target| _ = targets.insert(name, target)),
        };
        for &(surveyed @ Surveyed { path, table, .. }, held) in &self.tables {
            let mut write = || {
                let mut added = BTreeMap::<Target, u64>::new();
                if options.key.is_none() {
                    added.insert(open(writer, self.stream.into())?, 0);
                }
                let mut read = 0;
                while let Some(rows) = parsed.next().transpose()?.flatten() {
                    let (old, before) =
                        (held.saturating_sub(read).min(rows.num_rows() as u64) as usize, read);
                    read += rows.num_rows() as u64;
                    let new = rows.slice(old, rows.num_rows() - old);
                    let parts = match &options.key {
                        Some(key) => keys::split(&new, key)?
                            .into_iter()
                            .map(|(key, rows)| (format!("{}/{key}", self.stream), rows))
                            .collect(),
                        None => vec![(self.stream.into(), new)],
                    };
                    for (name, rows) in parts {
                        let target = open(writer, name)?;
                        *added.entry(target).or_default() += rows.num_rows() as u64;
                        writer.push(target, &rows)?;
                    }
                    observer.step(bytes_in(table, read) - bytes_in(table, before))?;
                }
                if read != table.length() {
                    return Err(Error::Data("it changed while it was being read".into()));
                }
                self.note_inputs(surveyed, held, &added, writer)
            };
            write().map_err(about(path))?;
        }
        let mut opened: Vec<Target> = targets.into_values().collect();
        opened.sort();
        opened.into_iter().try_for_each(|target| writer.pause(target))
    }

    /// Notes the table in each stream that got rows from it, so that it is still known if one is removed.
    fn note_inputs(
        &self,
        surveyed: &Surveyed,
        held: u64,
        added: &BTreeMap<Target, u64>,
        writer: &mut Writer,
    ) -> Result<()> {
        let (table, digest) = (&surveyed.table, |rows| surveyed.digest(rows, &self.schema));
        let (mut before, items) = (held, table.length());
        for (&target, &rows) in added {
            // If the last line was still being written, the rows before it are what a longer file will share.
            if table.is_cut() {
                writer.add_input(target, Input { bytes: 0, digest: digest(items - 1), items: items - 1 })?;
            }
            let bytes = bytes_in(table, before + rows) - bytes_in(table, before);
            writer.add_input(target, Input { bytes, digest: digest(items), items })?;
            before += rows;
        }
        Ok(())
    }
}

/// The share of a table's file that its first rows stand for.
fn bytes_in(table: &Table, rows: u64) -> u64 {
    (u128::from(table.bytes()) * u128::from(rows))
        .checked_div(table.length().into())
        .map_or(0, |bytes| bytes as u64)
}
