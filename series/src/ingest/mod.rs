//! Ingesting tables: survey them all, settle how to read them, then parse and code side by side.

mod destination;
mod job;
mod keys;
mod notices;
mod spool;
mod surveyed;

use std::sync::mpsc;
use std::thread;

use arrow_array::RecordBatch;
use rayon::prelude::*;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Observer, Transaction};
use ripplestream_streams::Merged;
use ripplestream_streams::inputs::Feed;
use ripplestream_timeseries::block::Decoder;
use ripplestream_timeseries::table::Context;

use self::destination::{Destination, streams_of};
use self::job::Job;
use self::notices::Notices;
use self::surveyed::Surveyed;
use super::description::Descriptions;
use super::merge::Counts;
use super::writer::Writer;
use super::{Options, ROWS, blocks};

/// What holds for all of an ingest's tables.
struct Run<'a> {
    options: &'a Options,
    again: bool,
    /// The columns by which each table is split.
    keys: Vec<String>,
}

/// What the parsing thread sends: a table's batches, then `None`.
type Parsed = Result<Option<RecordBatch>>;

pub(crate) fn ingest(
    transaction: &mut Transaction,
    feeds: &[Feed],
    again: bool,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Merged> {
    if feeds.is_empty() {
        return Ok(Merged::default());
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
    let tables = || surveys.iter().flatten().map(|each| &each.table);
    if let Some(only) = surveys.iter().flatten().next().filter(|_| tables().all(|table| table.is_blank())) {
        return Err(Error::in_file(only.path, "it is empty"));
    }
    let keys =
        options.key.as_ref().map(|key| keys::columns(key, tables().any(|table| table.has_column(key))));
    let run = Run { options, again, keys: keys.unwrap_or_default() };
    // Read as numbers, the keys 1.1 and 1.10 would be one.
    let mut reading = options.table.clone();
    reading.text.extend(run.keys.clone());
    let context = Context::of_run(tables(), &reading, &options.error);
    let (mut jobs, mut notices, mut idle) = (Vec::new(), Notices::default(), Vec::new());
    for ((destination, tables), feed) in destinations.into_iter().zip(&surveys).zip(feeds) {
        match destination.job(tables, &context, &run, &mut notices)? {
            Some(job) => jobs.push(job),
            None => idle.push(feed),
        }
    }
    notices.tell(observer);
    let shares = || jobs.iter().flat_map(|job| &job.shares);
    let unread = tables().map(|table| table.bytes()).sum::<u64>();
    observer.advance(unread - shares().map(|share| share.surveyed.table.bytes()).sum::<u64>());
    describe(transaction, &idle, options)?;

    let (mut writer, mut counts) = (Writer::new(transaction, options), Counts::default());
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(4);
        // If the writer fails, the receiver goes, and the next send stops this thread.
        scope.spawn(|| parse(&jobs, sender));
        let mut parsed = receiver.into_iter();
        jobs.iter().try_for_each(|job| job.write(&mut parsed, &mut writer, (&run, &mut counts), observer))
    })?;
    writer.finish()?;
    writer.tell(observer);
    let mut merged = counts.tell(observer);
    let offered = shares().map(|share| share.surveyed.table.length() - share.held).sum::<u64>();
    merged.skipped += tables().map(|table| table.length()).sum::<u64>() - offered;
    Ok(merged)
}

/// Sets the units and tags of the options on streams that get no rows.
fn describe(transaction: &mut Transaction, feeds: &[&Feed], options: &Options) -> Result<()> {
    let (mut descriptions, mut decoder) = (Descriptions::default(), Decoder::default());
    for feed in feeds.iter().filter(|_| !options.units.is_empty() || !options.tags.is_empty()) {
        let streams = streams_of(transaction, feed, options).into_iter();
        let streams =
            streams.map(|stream| Ok((stream.full_name(), blocks::last_schema(&stream, ROWS, &mut decoder)?)));
        for (name, schema) in streams.collect::<Result<Vec<_>>>()? {
            descriptions.change(transaction, &name, |own| own.set(&schema, options))?;
        }
    }
    Ok(())
}

fn parse(jobs: &[Job], sender: mpsc::SyncSender<Parsed>) -> Option<()> {
    for (job, share) in jobs.iter().flat_map(|job| job.shares.iter().map(move |share| (job, share))) {
        let batches = share
            .surveyed
            .table
            .rows(&job.context)
            .unwrap_or_else(|error| Box::new([Err(error)].into_iter()));
        for parsed in batches.map(|rows| Ok(Some(rows?))).chain([Ok(None)]) {
            sender.send(parsed).ok()?;
        }
    }
    Some(())
}
