//! Appending to many streams in one commit, where one that cannot take its rows must not stop the rest.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use ripplestream_store::{Input, Stream, Transaction, check_stream};

use super::writer::Writer;
use super::{ChooseBounds, KIND, Options, Period, ROWS, blocks};
use crate::{Error, Mode, Result};

/// Each commit decodes these again, with the blocks that they need, so they set a gateway's memory.
const RECALLED_ROWS: u64 = 1 << 14;

/// The reason why one stream is refused. The transaction is as it was, and can go on.
type Refusable<T> = Result<std::result::Result<T, String>>;

/// Takes names as they are, and never as `WRITER/STREAM`.
pub(crate) struct Appender<'t, 'a> {
    writer: Writer<'t, 'a>,
    /// For the streams that are new.
    summary: Option<Period>,
}

impl<'t, 'a> Appender<'t, 'a> {
    pub fn new(
        transaction: &'t mut Transaction<'a>,
        options: &'t Options,
        summary: Option<Period>,
        choose_bounds: Option<ChooseBounds<'t>>,
    ) -> Result<Self> {
        let mut writer = Writer::new(transaction, options)?;
        (writer.choose_bounds, writer.recalled_rows) = (choose_bounds, RECALLED_ROWS);
        Ok(Self { writer, summary })
    }

    /// The stream's schema, unless it is new or its layout is lost.
    pub fn schema(&mut self, name: &str) -> Refusable<Option<SchemaRef>> {
        let Some(stream) = self.stream(name) else {
            return Ok(check_stream(name)
                .map(|()| None)
                .map_err(|_| "a stream's name has 1 to 1024 bytes and no control characters".into()));
        };
        if let Err(error) = stream.require_kind(KIND) {
            return Ok(Err(error.to_string()));
        }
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
        if let Err(reason) = self.schema(name)? {
            return Ok(Err(reason));
        }
        if self.stream(name).is_none() {
            self.writer.transaction.create_stream(name, KIND)?;
        }
        let target = match self.writer.open(&self.full_name(name), Mode::Append, schema, self.summary) {
            Err(Error::Data(reason)) => return Ok(Err(reason)),
            opened => opened?,
        };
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

    fn stream(&self, name: &str) -> Option<Stream> {
        self.writer.transaction.stream(&self.full_name(name)).filter(|stream| stream.name() == name)
    }

    fn full_name(&self, name: &str) -> String {
        format!("{}/{name}", self.writer.transaction.chain().writer())
    }
}
