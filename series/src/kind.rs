//! Series as a kind of stream.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use maud::Markup;
use ripplestream_errors::Result;
use ripplestream_settings::Options;
use ripplestream_store::{
    Chain, FoldDraft, Observer, RecordId, Remains, Segment, Stream, StreamId, Transaction,
};
use ripplestream_streams::inputs::{Claim, Feed, has_extension, head, is_pipe, is_text, uncompressed};
use ripplestream_streams::messages::{MessageReader, Refusal, Topic};
use ripplestream_streams::report::{Health, Section};
use ripplestream_streams::search::{Like, Matches, Question, Search};
use ripplestream_streams::tune::{Subject, Sweep};
use ripplestream_streams::{Export, Exported, Kind, Lines, Merged, Nouns, Replace, StreamStats};
use ripplestream_timeseries::table::{self, Format, Table};

use crate::redact::{Redaction, redact};
use crate::relayed::Relayed;
use crate::{
    ExportOptions, KIND, NOUNS, Selection, export, figures, follow, ingest, ledger, message, reader, report,
    tune,
};

const EXTENSIONS: [&str; 7] = ["csv", "jsonl", "lp", "ndjson", "parquet", "tsv", "xlsx"];
/// How Parquet starts, and text in UTF-16.
const MARKS: [&[u8]; 3] = [b"PAR1", b"\xFF\xFE", b"\xFE\xFF"];

/// The kind of a stream of rows. Its files are tables, and each of its messages is a row.
pub struct Series;

impl Kind for Series {
    fn name(&self) -> &str {
        KIND
    }

    fn nouns(&self) -> Nouns {
        NOUNS
    }

    fn claim(&self, file: &Path) -> Result<Option<Claim>> {
        // Excel keeps such a file beside a workbook that is open.
        let is_lock = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"~$"));
        Ok(((has_extension(uncompressed(file), &EXTENSIONS) && !is_lock) || is_pipe(file)?)
            .then_some(Claim::Name))
    }

    /// A file that was named need only start like a table. One that was found must show that it is one.
    fn recognises(&self, file: &Path, is_named: bool) -> Result<bool> {
        let head = head(file)?;
        let starts_so = is_text(&head) || MARKS.iter().any(|mark| head.starts_with(mark));
        Ok(if is_named {
            starts_so || table::is_packed(&head)
        } else {
            starts_so && Table::is_recognised(file)
        })
    }

    fn reads_lines(&self) -> bool {
        true
    }

    fn ingest(
        &self,
        transaction: &mut Transaction,
        feeds: &[Feed],
        again: bool,
        options: &dyn Options,
        observer: &dyn Observer,
    ) -> Result<Merged> {
        ingest::ingest(transaction, feeds, again, &options.get(), observer)
    }

    fn append_messages(
        &self,
        transaction: &mut Transaction,
        topics: &[Topic],
        options: &dyn Options,
        observer: &dyn Observer,
    ) -> Result<Vec<Refusal>> {
        message::append_messages(transaction, topics, options.get(), observer)
    }

    fn message_reader(&self) -> Option<Box<dyn MessageReader + '_>> {
        Some(Box::new(Relayed::default()))
    }

    fn export_options<'a>(&self, options: &'a dyn Options) -> Option<&'a dyn Options> {
        Some(options.find::<ExportOptions>()?)
    }

    fn export(&self, stream: Stream, request: &Export, observer: &dyn Observer) -> Result<Exported> {
        Ok(request.done(export::export(stream, request, observer)?, NOUNS.item))
    }

    fn export_together(
        &self,
        streams: &[(String, Stream)],
        request: &Export,
        observer: &dyn Observer,
    ) -> Result<Exported> {
        Ok(request.done(export::export_together(streams, request, observer)?, NOUNS.item))
    }

    fn follow_corrections(&self, new: &Stream, offsets: &Range<u64>, lines: Lines) -> Result<()> {
        follow::revisions(new, offsets)?.iter().try_for_each(|revision| lines(&revision.to_json_lines()?))
    }

    fn health(&self, streams: &[&Stream], observer: &dyn Observer) -> Result<Vec<Option<Health>>> {
        report::health(streams, observer)
    }

    fn amend(&self, stream: &Stream, stats: &mut StreamStats) -> Result<()> {
        figures::amend(stream, stats)
    }

    fn follow(&self, new: Stream, _: Range<u64>, lines: Lines) -> Result<()> {
        for rows in reader::read_stream(new, &Selection::default())? {
            let rows = rows?;
            let mut text = Vec::new();
            table::write(&mut text, Format::JsonLines, &rows.schema(), [rows].into_iter())?;
            lines(&text)?;
        }
        Ok(())
    }

    fn exact_records(&self, stream: &Stream, from: Option<&str>, to: Option<&str>) -> Result<Vec<RecordId>> {
        reader::exact_records(stream.clone(), from.map(Into::into), to.map(Into::into))
    }

    fn sample<'a>(&'a self, feeds: Vec<Feed>, sweep: &Sweep<'a>) -> Result<Box<dyn Subject + 'a>> {
        Ok(Box::new(tune::sample_of_files(feeds, sweep)?))
    }

    fn describe(&self, chain: &Chain, sections: &[&Section], observer: &dyn Observer) -> Result<Vec<Markup>> {
        report::describe(chain, sections, observer)
    }

    fn answers(&self, question: Question) -> bool {
        match question {
            Question::Similar(Like::File(path)) => self.claim(path).is_ok_and(|claim| claim.is_some()),
            Question::Similar(like) => matches!(like, Like::Values(..)),
            Question::Unusual(_) => true,
        }
    }

    fn search(&self, search: &Search, observer: &dyn Observer) -> Result<Matches> {
        crate::search::search(search, observer)
    }

    fn redact(&self, chain: &Chain, records: &BTreeMap<RecordId, Remains>, replace: Replace) -> Result<bool> {
        // They hold the values that are about to be purged.
        ripplestream_streams::cache::forget_indexes(chain, KIND)?;
        let mut is_complete = true;
        for redaction in redact(chain, records)? {
            match redaction? {
                Redaction::Replace(record, bytes) => replace(record, bytes)?,
                Redaction::Postpone(_) => is_complete = false,
            }
        }
        Ok(is_complete)
    }

    fn recodes(&self) -> bool {
        true
    }

    fn recode(
        &self,
        chain: &Chain,
        segments: &[(StreamId, Segment)],
        fold: &mut FoldDraft,
        observer: &dyn Observer,
    ) -> Result<()> {
        crate::recode::recode(chain, segments, fold, observer)
    }

    fn forget(&self, stream: &Stream) -> Result<()> {
        ledger::forget(stream)
    }
}
