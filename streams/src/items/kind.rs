//! A plugin as a kind of stream.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use maud::Markup;
use ripplestream_cells::TimeUnit;
use ripplestream_errors::{At, Error, Result};
use ripplestream_settings::Options;
use ripplestream_store::{Chain, Observer, RecordId, Segment, Stream, Transaction};

use super::block::decode_item;
use super::ingest;
use super::json::{self, Parser};
use super::lines::JsonLines;
use super::{IngestOptions, ItemPlugin, RESERVED, Sample, Selection, read_entries, reader, report};
use crate::inputs::{Claim, Feed, has_extension, is_pipe};
use crate::messages::{Clock, MessageReader, Refusal, Restored, Topic};
use crate::output::Output;
use crate::report::Section;
use crate::tune::{Subject, Sweep};
use crate::{Export, Exported, Kind, Lines};

const EXTENSIONS: [&str; 2] = ["jsonl", "ndjson"];

/// The kind of a plugin's streams. Its files are JSON Lines, and its messages are JSON.
pub struct Items<P>(pub P);

impl<P: ItemPlugin> Items<P> {
    /// Spells the selected entries as lines, and returns how many there were.
    fn write_lines(&self, stream: Stream, selection: &Selection, lines: Lines) -> Result<u64> {
        let mut count = 0;
        for entry in read_entries(stream, self.name(), selection)? {
            lines((json::line(&self.0, &entry?)? + "\n").as_bytes())?;
            count += 1;
        }
        Ok(count)
    }
}

impl<P: ItemPlugin> Kind for Items<P> {
    fn name(&self) -> &str {
        self.0.kind()
    }

    /// Tables come as JSON Lines too, so the first line has to be an item.
    fn claim(&self, file: &Path) -> Result<Option<Claim>> {
        if is_pipe(file)? {
            return Ok(Some(Claim::Content));
        } else if !has_extension(file, &EXTENSIONS) {
            return Ok(None);
        }
        // The options are not known here, and in this unit any count is a time.
        let clock = Clock { field: None, unit: Some(TimeUnit::Nanoseconds) };
        let Ok(Some(first)) = JsonLines::open(file)?.next() else { return Ok(None) };
        if (Parser { plugin: &self.0, item_field: None }).parse(&first, &clock, None).is_ok() {
            return Ok(Some(Claim::Content));
        }
        // It may be a faulty item or a table's row. This claim ties with that of tables, so the user is asked.
        Ok(first.contains(r#""item""#).then_some(Claim::Name))
    }

    fn recognises(&self, file: &Path, _: bool) -> Result<bool> {
        Ok(has_extension(file, &EXTENSIONS))
    }

    fn reads_lines(&self) -> bool {
        true
    }

    fn tolerance(&self) -> Option<f64> {
        self.0.tolerance()
    }

    fn check(&self, options: &dyn Options) -> Result<()> {
        options.get::<IngestOptions>().adjust(&self.0).map(drop)
    }

    fn ingest(
        &self,
        transaction: &mut Transaction,
        feeds: &[Feed],
        again: bool,
        options: &dyn Options,
        observer: &dyn Observer,
    ) -> Result<crate::Merged> {
        ingest::files(&self.0, transaction, feeds, again, options, observer).map(|()| Default::default())
    }

    fn append_messages(
        &self,
        transaction: &mut Transaction,
        topics: &[Topic],
        options: &dyn Options,
        observer: &dyn Observer,
    ) -> Result<Vec<Refusal>> {
        ingest::messages(&self.0, transaction, topics, &options.get(), observer)
    }

    fn message_reader(&self) -> Option<Box<dyn MessageReader + '_>> {
        Some(Box::new(self))
    }

    fn export(&self, stream: Stream, export: &Export, observer: &dyn Observer) -> Result<Exported> {
        let Export { path, force, from, to, exact, .. } = *export;
        if !has_extension(path, &EXTENSIONS) {
            return Err(Error::Usage(format!("{}: a plugin's items go to a .jsonl file", path.display())));
        }
        let selection = Selection { from: from.map(Into::into), to: to.map(Into::into), exact };
        let output = Output::new(path, force)?;
        let mut file = BufWriter::new(File::create(output.path()).at(path)?);
        observer.expect(stream.items());
        let items = self.write_lines(stream, &selection, &mut |line| {
            observer.step(1)?;
            file.write_all(line).at(path)
        })?;
        file.flush().at(path)?;
        output.finish()?;
        Ok(export.done(items, "item"))
    }

    fn follow(&self, new: Stream, _: Range<u64>, lines: Lines) -> Result<()> {
        self.write_lines(new, &Selection::default(), lines).map(drop)
    }

    fn exact_records(&self, stream: &Stream, from: Option<&str>, to: Option<&str>) -> Result<Vec<RecordId>> {
        reader::exact_records(stream, from, to)
    }

    fn sample<'a>(&'a self, feeds: Vec<Feed>, sweep: &Sweep<'a>) -> Result<Box<dyn Subject + 'a>> {
        Ok(Box::new(Sample::of_files(&self.0, &feeds, sweep)?))
    }

    fn describe(&self, _: &Chain, sections: &[&Section], observer: &dyn Observer) -> Result<Vec<Markup>> {
        let spell = |bytes: &[u8]| self.0.to_json(&decode_item(bytes).ok()?).ok();
        sections.iter().map(|section| report::describe(section, &spell, observer)).collect()
    }
}

impl<P: ItemPlugin> MessageReader for &Items<P> {
    fn read(&mut self, stream: &Stream, segment: &Segment) -> Result<Vec<Option<Restored>>> {
        let restore = |entry: super::Entry<reader::Encoded>| {
            let payload = json::line(&self.0, &entry.holding(decode_item(&entry.item)?))?.into();
            Ok(Some(Restored {
                time: entry.time.map(|time| time.nanoseconds),
                topic: None,
                key: None,
                payload,
            }))
        };
        reader::stored(stream.chain(), segment)?.into_iter().map(restore).collect()
    }
}

/// A kind whose plugin is not here. Times, links and the exact layer need none, so a core can serve them.
pub(crate) struct Unregistered(pub String);

impl Unregistered {
    fn holds_items(&self) -> bool {
        !RESERVED.contains(&self.name())
    }

    fn absence(&self, stream: &Stream) -> String {
        let (name, kind) = (stream.name(), self.name());
        if self.holds_items() {
            format!(
                "{name:?} holds {kind}, whose plugin is not registered; the Python package's command takes `--plugin MODULE:CLASS`"
            )
        } else {
            format!("{name:?} holds {kind}, which this build cannot read")
        }
    }
}

impl Kind for Unregistered {
    fn name(&self) -> &str {
        &self.0
    }

    fn export(&self, stream: Stream, _: &Export, _: &dyn Observer) -> Result<Exported> {
        Err(Error::Unsupported(self.absence(&stream)))
    }

    fn exact_records(&self, stream: &Stream, from: Option<&str>, to: Option<&str>) -> Result<Vec<RecordId>> {
        if self.holds_items() {
            reader::exact_records(stream, from, to)
        } else {
            Err(Error::Usage(self.absence(stream)))
        }
    }

    fn describe(&self, _: &Chain, sections: &[&Section], observer: &dyn Observer) -> Result<Vec<Markup>> {
        let describe = |section: &&Section| {
            if self.holds_items() {
                report::describe(section, &|_| None, observer)
            } else {
                Ok(Markup::default())
            }
        };
        sections.iter().map(describe).collect()
    }
}
