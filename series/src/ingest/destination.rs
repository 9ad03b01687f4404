//! What a stream holds already, and so which of its tables are new.

use arrow_schema::SchemaRef;
use rayon::prelude::*;
use ripplestream_errors::Result;
use ripplestream_store::{Observer, Stream, Transaction};
use ripplestream_streams::inputs::Feed;
use ripplestream_streams::text::count;
use ripplestream_timeseries::block::{Decoder, Layout};
use ripplestream_timeseries::schema::{time_column, unify, with_label};
use ripplestream_timeseries::table::Context;

use super::Run;
use super::job::{Job, Share};
use super::notices::Notices;
use super::surveyed::{Digest, Surveyed};
use crate::description::Description;
use crate::periods::Summaries;
use crate::{KIND, OnConflict, Options, Period, ROWS, about, blocks};

/// One stream, or with a key one family of streams.
pub(super) struct Destination<'a> {
    feed: &'a Feed,
    stored: Option<SchemaRef>,
    description: Description,
    period: Option<Period>,
    /// The rows and the digest of each earlier input.
    inputs: Vec<(u64, Digest)>,
    /// That of the input which gave the stream its last row.
    last_input: Option<Digest>,
    /// Whether some of the rows that it has had are not in this copy.
    lacks_rows: bool,
}

/// The streams that a feed has written to.
pub(super) fn streams_of(transaction: &Transaction, feed: &Feed, options: &Options) -> Vec<Stream> {
    let prefix = format!("{}/", feed.stream);
    match options.key {
        Some(_) => transaction
            .streams()
            .filter(|stream| stream.name().starts_with(&prefix) && stream.kind() == KIND)
            .collect(),
        None => transaction.stream(&feed.stream).into_iter().collect(),
    }
}

fn input_of_last_row(stream: &Stream) -> Option<Digest> {
    let last =
        stream.track(ROWS).rev().map_while(|segment| segment.ok()).find(|segment| segment.items > 0)?;
    let commit = stream.chain().commits_in(last.record.commits()).next_back()?.ok()?;
    commit.inputs().iter().rfind(|(id, _)| *id == stream.id())?.1.digest
}

impl<'a> Destination<'a> {
    pub fn new(
        transaction: &Transaction,
        feed: &'a Feed,
        options: &Options,
        decoder: &mut Decoder,
    ) -> Result<Self> {
        let streams = streams_of(transaction, feed, options);
        let inputs = streams.iter().flat_map(|stream| stream.inputs());
        let mut inputs = Vec::from_iter(inputs.filter_map(|input| Some((input.items, input.digest?))));
        inputs.sort_unstable();
        inputs.dedup();
        let (stored, description, period, last_input) = Default::default();
        let mut own = Self { feed, stored, description, period, inputs, last_input, lacks_rows: false };
        if let Some(stream) = streams.first() {
            stream.require_kind(KIND)?;
            own.stored = blocks::last_layout(stream, ROWS, decoder)?.map(|(_, layout)| layout.schema());
            own.description.units = Description::of(stream)?.units;
            own.period = Summaries::of(stream, decoder)?.period();
            own.last_input = input_of_last_row(stream).filter(|_| options.key.is_none());
            own.lacks_rows = !own.inputs.is_empty()
                && stream.since(None).is_ok_and(|(offsets, _)| offsets != (0..stream.items()));
        }
        Ok(own)
    }

    pub fn survey(&self, options: &Options, observer: &dyn Observer) -> Vec<Result<Surveyed<'a>>> {
        let prefixes = || self.inputs.iter().map(|(rows, _)| *rows).collect();
        self.feed
            .sources
            .par_iter()
            .map(|source| Surveyed::new(&source.path, &options.table, prefixes(), observer))
            .collect()
    }

    /// Checks the settings against each table, and finds which of them have anything new.
    pub fn job(
        mut self,
        tables: &'a [Surveyed],
        context: &Context,
        run: &Run,
        notices: &mut Notices<'a>,
    ) -> Result<Option<Job<'a>>> {
        let (stream, options) = (self.feed.stream.as_str(), run.options);
        let context = context.for_stream(tables.iter().map(|each| &each.table), self.stored.as_deref());
        let (mut schema, mut shares) = (self.stored.clone(), Vec::new());
        let mut described = Description::default();
        for surveyed @ Surveyed { path, table, .. } in tables {
            let mut notice = |message: &str| notices.add(path, message);
            let held = self.held_rows(surveyed, run);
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
            let (mut own, remarks) = table.schema(&context).map_err(about(path))?;
            for key in &run.keys {
                own = with_label(&own, key).map_err(about(path))?;
            }
            Layout::new(&own, &options.error, &options.missing, &options.streamlets).map_err(about(path))?;
            let before = schema.as_ref().map(|schema| schema.fields().len());
            let after = schema.insert(unify(schema.as_deref(), &own).map_err(about(path))?);
            for description in [&mut self.description, &mut described] {
                description.add(&Description::of_table(&own), after, options).map_err(about(path))?;
            }

            remarks.iter().for_each(|message| notice(message));
            if let Some(added @ [first, ..]) = before.map(|before| &after.fields()[before..]) {
                notice(&format!(
                    "adds {} to stream {stream:?}, from {:?}",
                    count(added.len() as u64, "column"),
                    first.name()
                ));
            }
            let mut share = Share { surveyed, held: held.unwrap_or(0), completes: None };
            if let Some(held) = held {
                notice(&format!(
                    "it has grown; the stream holds its first {}, and gets the rest",
                    count(held, "row")
                ));
                let longer =
                    self.inputs.iter().filter(|(rows, _)| *rows == held + 1).map(|(_, digest)| *digest);
                let cut = surveyed.completes(held + 1, &longer.collect::<Vec<_>>()).map_err(about(path))?;
                share.completes = cut.map(|cut| self.last_input == Some(cut) && shares.is_empty());
            }
            self.inputs.extend(surveyed.digest(table.length(), after).map(|digest| (table.length(), digest)));
            shares.push(share);
        }
        let job =
            |schema| Job { stream, context, schema, description: described, period: self.period, shares };
        Ok(schema.map(job).filter(|job| !job.shares.is_empty()))
    }

    /// How many of a table's first rows are known by their digest to have been stored.
    fn held_rows(&self, surveyed: &Surveyed, Run { options, again, .. }: &Run) -> Option<u64> {
        // What the stream has of them may have been corrected since, and the user wants them as they are.
        let overrules = options.refill || options.on_conflict == Some(OnConflict::Replace);
        let is_compared =
            overrules && !self.lacks_rows && self.stored.as_deref().and_then(time_column).is_some();
        let held = self.inputs.iter().filter(|&&(rows, digest)| surveyed.starts_with(rows, digest));
        held.map(|(rows, _)| *rows).max().filter(|_| !again && !is_compared)
    }
}
