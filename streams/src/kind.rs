use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use maud::Markup;
use ripplestream_errors::{Error, Result, StoreError};
use ripplestream_settings::Options;
use ripplestream_store::{
    Chain, FoldDraft, Observer, RecordId, Remains, Segment, Stream, StreamId, Transaction,
};
use serde::Serialize;

use crate::inputs::{Claim, Feed};
use crate::messages::{MessageReader, Refusal, Topic};
use crate::report::{Health, Section, Unit};
use crate::search::{Matches, Question, Search};
use crate::tune::{Subject, Sweep};
use crate::{Merged, Nouns, StreamStats};

/// Takes whole lines of text.
pub type Lines<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;
/// Takes the bytes that a record is to have from now on.
pub type Replace<'a> = &'a mut dyn FnMut(RecordId, Vec<u8>) -> std::result::Result<(), StoreError>;

/// A sort of data that a store can hold. Once it is registered, the command, the agent and the library all serve it.
///
/// Most plugins need not implement it, because [`Items`](crate::items::Items) does so for them. Only the name is
/// required: what a kind leaves out is refused with a message, or passed over. A method that takes `options` gets all
/// of the caller's, and finds the kind's own by their type.
#[allow(unused_variables, reason = "the defaults ignore what implementations need")]
pub trait Kind: Send + Sync {
    /// The name that its streams are stored under.
    fn name(&self) -> &str;

    /// Whether a stream is one of its own.
    fn holds(&self, stream: &Stream) -> bool {
        stream.kind() == self.name()
    }

    /// What figures call its items.
    fn nouns(&self) -> Nouns {
        Nouns::default()
    }

    /// Whether a file, or a pipe, is plainly its own. It is asked about every file in a folder, so it must be quick.
    fn claim(&self, file: &Path) -> Result<Option<Claim>> {
        Ok(None)
    }

    /// Whether it would read a file that no kind has claimed. One that the user has named deserves more of a try.
    fn recognises(&self, file: &Path, is_named: bool) -> Result<bool> {
        Ok(false)
    }

    /// The stream of a file in a folder, if it shares one with others, as the segments of a recorder do. Both paths
    /// are from that folder, and an empty one stands for the folder itself.
    fn stream_in_folder(&self, relative: &Path) -> Option<PathBuf> {
        None
    }

    /// Whether its files may be lines of text, which can be ingested while they grow.
    fn reads_lines(&self) -> bool {
        false
    }

    /// How far it lets an item move, if that needs no option.
    fn tolerance(&self) -> Option<f64> {
        None
    }

    /// Fails if the options of a write cannot work. The agent asks before it starts, and not when the data comes.
    fn check(&self, options: &dyn Options) -> Result<()> {
        Ok(())
    }

    /// Appends the inputs that it has claimed, but for what their streams hold already, unless that is wanted `again`.
    ///
    /// It is called in every ingest, with no feeds too, so that it can refuse options that would come to nothing.
    fn ingest(
        &self,
        transaction: &mut Transaction,
        feeds: &[Feed],
        again: bool,
        options: &dyn Options,
        observer: &dyn Observer,
    ) -> Result<Merged> {
        if feeds.is_empty() { Ok(Merged::default()) } else { Err(refusal(self.name(), "ingested")) }
    }

    /// How a write with these options could have saved more.
    fn advice(&self, options: &dyn Options) -> Option<String> {
        None
    }

    /// Appends a broker's messages, each topic to the stream of its name. Returns those that it cannot take.
    fn append_messages(
        &self,
        transaction: &mut Transaction,
        topics: &[Topic],
        options: &dyn Options,
        observer: &dyn Observer,
    ) -> Result<Vec<Refusal>> {
        let reason = refusal(self.name(), "written from messages").message();
        Ok(topics.iter().enumerate().flat_map(|(place, topic)| topic.refuse_all(place, &reason)).collect())
    }

    /// What spells one chain's streams as messages again, if they can be relayed.
    fn message_reader(&self) -> Option<Box<dyn MessageReader + '_>> {
        None
    }

    /// Its own options of an export, which are refused for streams of any other kind.
    fn export_options<'a>(&self, options: &'a dyn Options) -> Option<&'a dyn Options> {
        None
    }

    /// Writes a stream to a file or a folder, through an [`Output`](crate::output::Output).
    fn export(&self, stream: Stream, export: &Export, observer: &dyn Observer) -> Result<Exported> {
        Err(refusal(self.name(), "exported"))
    }

    /// Writes several of its streams to one file.
    fn export_together(
        &self,
        streams: &[(String, Stream)],
        export: &Export,
        observer: &dyn Observer,
    ) -> Result<Exported> {
        Err(refusal(self.name(), "exported together"))
    }

    /// Whether a question is one for its streams. Of the kinds that a glob takes in, the first that says so is searched.
    fn answers(&self, question: Question) -> bool {
        false
    }

    /// Ranks the stretches or the items of some of its streams.
    fn search(&self, search: &Search, observer: &dyn Observer) -> Result<Matches> {
        Err(refusal(self.name(), "searched"))
    }

    /// Spells as JSON Lines how the items before the `offsets` have been corrected, for `follow`.
    fn follow_corrections(&self, new: &Stream, offsets: &Range<u64>, lines: Lines) -> Result<()> {
        Ok(())
    }

    /// Spells what is new in a stream as JSON Lines, for `follow`. By default that is one line with the offsets.
    fn follow(&self, new: Stream, offsets: Range<u64>, lines: Lines) -> Result<()> {
        let line = serde_json::json!({ "offset": offsets.start, "items": offsets.end - offsets.start });
        lines(format!("{line}\n").as_bytes())
    }

    /// The records of the exact layer that restore a stream from one time and before another.
    fn exact_records(&self, stream: &Stream, from: Option<&str>, to: Option<&str>) -> Result<Vec<RecordId>> {
        Err(Error::Usage(format!("this build knows no exact layer of {}", self.name())))
    }

    /// Takes a sample of some inputs, on which settings can be tried.
    fn sample<'a>(&'a self, feeds: Vec<Feed>, sweep: &Sweep<'a>) -> Result<Box<dyn Subject + 'a>> {
        Err(refusal(self.name(), "tuned"))
    }

    /// What the seconds of its segments count from.
    fn time_unit(&self) -> Unit {
        Unit::Date
    }

    /// Draws the details of some streams of one chain, for the report.
    fn describe(&self, chain: &Chain, sections: &[&Section], observer: &dyn Observer) -> Result<Vec<Markup>> {
        Ok(vec![Markup::default(); sections.len()])
    }

    /// The health of each of some streams, if it has readings with dates.
    fn health(&self, streams: &[&Stream], observer: &dyn Observer) -> Result<Vec<Option<Health>>> {
        Ok(vec![None; streams.len()])
    }

    /// Adds to a stream's figures what its commits do not say.
    fn amend(&self, stream: &Stream, stats: &mut StreamStats) -> Result<()> {
        Ok(())
    }

    /// Deletes what it keeps outside the store of a stream that is about to be removed.
    fn forget(&self, stream: &Stream) -> Result<()> {
        Ok(())
    }

    /// Purges removed streams from the records that they share with others, and what corrections hide, as [`Redactor`](ripplestream_store::Redactor)
    /// describes. A kind whose records each belong to one stream has nothing to do.
    fn redact(&self, chain: &Chain, records: &BTreeMap<RecordId, Remains>, replace: Replace) -> Result<bool> {
        Ok(true)
    }

    /// Whether compaction may [`recode`](Self::recode) its small commits.
    fn recodes(&self) -> bool {
        false
    }

    /// Codes the items of many small records again as a few large ones, as [`Recoder`](ripplestream_store::Recoder)
    /// describes.
    fn recode(
        &self,
        chain: &Chain,
        segments: &[(StreamId, Segment)],
        fold: &mut FoldDraft,
        observer: &dyn Observer,
    ) -> Result<()> {
        Err(refusal(self.name(), "recoded"))
    }
}

fn refusal(kind: &str, done: &str) -> Error {
    Error::Unsupported(format!("streams of {kind} cannot be {done}"))
}

/// What an export is asked for.
#[derive(Clone, Copy)]
pub struct Export<'a> {
    /// The file or folder to write. For a series, `-` is standard output.
    pub path: &'a Path,
    /// Whether it may be overwritten.
    pub force: bool,
    /// The time to start at.
    pub from: Option<&'a str>,
    /// The time to stop before.
    pub to: Option<&'a str>,
    /// Whether the originals are wanted.
    pub exact: bool,
    /// All of the caller's options, among which are the kind's own.
    pub options: &'a dyn Options,
}

impl Export<'_> {
    /// The outcome of writing so many rows, frames or whatever else the noun says.
    pub fn done(&self, items: u64, noun: &'static str) -> Exported {
        Exported { path: self.path.into(), items, noun }
    }
}

/// What an export wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// The file or folder.
    pub path: PathBuf,
    /// The number of rows, frames, items or input files.
    pub items: u64,
    /// What one of those is called.
    #[serde(skip)]
    pub noun: &'static str,
}
