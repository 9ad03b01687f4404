//! Appending to many streams in one commit, where one that cannot take its rows must not stop the rest.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Input, Transaction};
use ripplestream_streams::Mode;
use ripplestream_streams::messages::{check_topic, open_topic, stream_of};

use super::writer::Writer;
use super::{KIND, Options, Period, ROWS, blocks};

/// Each commit decodes these again, with the blocks that they need, so they set a gateway's memory.
const RECALLED_ROWS: u64 = 1 << 14;

/// So many streams are open at once, since each takes some kilobytes.
const OPEN_STREAMS: usize = 4096;

/// The reason why one stream is refused. The transaction is as it was, and can go on.
type Refusable<T> = Result<std::result::Result<T, String>>;

/// Appends rows without loss to the stream of just this name, in a transaction that is under way.
///
/// Returns false, and changes nothing, if the stream holds something that they do not fit.
pub fn append(transaction: &mut Transaction, stream: &str, rows: &RecordBatch) -> Result<bool> {
    let options = Options::default();
    let mut appender = Appender::new(transaction, &options, None);
    let outcome = appender.append(stream, rows.schema_ref(), [Ok(rows.clone())].into_iter(), 0)?;
    appender.finish()?;
    Ok(outcome.is_ok())
}

/// Takes names as they are, and never as `WRITER/STREAM`.
pub(crate) struct Appender<'t, 'a> {
    writer: Writer<'t, 'a>,
    /// For the streams that are new.
    summary: Option<Period>,
    open_streams: usize,
}

impl<'t, 'a> Appender<'t, 'a> {
    pub fn new(transaction: &'t mut Transaction<'a>, options: &'t Options, summary: Option<Period>) -> Self {
        let mut writer = Writer::new(transaction, options);
        writer.recalled_rows = RECALLED_ROWS;
        Self { writer, summary, open_streams: 0 }
    }

    /// For rows that we have made of messages.
    pub fn of_messages(mut self) -> Self {
        self.writer.has_messages = true;
        self
    }

    pub fn transaction(&mut self) -> &mut Transaction<'a> {
        self.writer.transaction
    }

    /// The stream's schema, unless it is new or its layout is lost.
    pub fn schema(&mut self, name: &str) -> Refusable<Option<SchemaRef>> {
        if let Err(reason) = check_topic(self.writer.transaction, name, KIND) {
            return Ok(Err(reason));
        }
        let Some(stream) = stream_of(self.writer.transaction, name) else { return Ok(Ok(None)) };
        Ok(Ok(
            blocks::last_layout(&stream, ROWS, &mut self.writer.decoder)?.map(|(_, layout)| layout.schema())
        ))
    }

    /// Appends rows that came from this many bytes. It may be called once for each stream.
    pub fn append(
        &mut self,
        name: &str,
        schema: &SchemaRef,
        rows: impl Iterator<Item = Result<RecordBatch>>,
        bytes: u64,
    ) -> Refusable<()> {
        if let Err(reason) = check_topic(self.writer.transaction, name, KIND) {
            return Ok(Err(reason));
        }
        if self.open_streams == OPEN_STREAMS {
            self.writer.close_streams()?;
            self.open_streams = 0;
        }
        self.open_streams += 1;
        open_topic(self.writer.transaction, name, KIND)?;
        let full_name = format!("{}/{name}", self.writer.transaction.chain().writer());
        let target = match self.writer.open(&full_name, Mode::Append, schema, self.summary) {
            Err(Error::Data(reason)) => return Ok(Err(reason)),
            opened => opened?,
        };
        self.writer.label(target)?;
        let mut items = 0;
        for rows in rows {
            let rows = rows?;
            self.writer.push(target, &rows)?;
            items += rows.num_rows() as u64;
        }
        self.writer.add_input(target, Input { bytes, digest: None, items }).map(Ok)
    }

    pub fn finish(mut self) -> Result<()> {
        self.writer.finish()
    }
}
