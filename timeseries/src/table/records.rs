//! A text file as records of cells, with their line numbers and within the limits.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Take};
use std::path::Path;
use std::sync::Arc;

use csv::ByteRecord;
use encoding_rs::Encoding;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use tempfile::TempPath;

use crate::{Error, MAX_COLUMNS, MAX_LINE_BYTES, Result};

/// Splits nothing, in a file that has one cell or one JSON object to a line.
pub(super) const NO_DELIMITER: u8 = 0;

/// What to do about text that is not UTF-8.
pub(super) const NOT_UTF8: &str = "is not UTF-8 text; say what it is, as with --encoding=windows-1252";

pub(super) fn at_line(line: u64, message: impl std::fmt::Display) -> Error {
    Error::Data(format!("line {line}: {message}"))
}

/// A file's first `length` bytes. A log that grows while it is read is read as it was at the start.
#[derive(Clone, Debug)]
pub(super) struct Extent {
    pub path: Box<Path>,
    pub length: u64,
    /// Without one it is UTF-8, or what its byte-order mark says.
    pub encoding: Option<&'static Encoding>,
    /// A temporary file goes with the last of these.
    pub _temporary: Option<Arc<TempPath>>,
}

impl Extent {
    pub fn of(path: &Path, encoding: Option<&'static Encoding>) -> Result<Self> {
        Ok(Self { path: path.into(), length: path.metadata()?.len(), encoding, _temporary: None })
    }

    pub fn temporary(path: Arc<TempPath>, encoding: Option<&'static Encoding>) -> Result<Self> {
        Ok(Self { _temporary: Some(path.clone()), ..Self::of(&path, encoding)? })
    }

    /// Its bytes, in UTF-8 if it is text.
    pub fn text(&self) -> Result<DecodeReaderBytes<Take<File>, Vec<u8>>> {
        let file = File::open(&self.path)?.take(self.length);
        // UTF-8 is passed on as it is, so that a byte that is none is refused and not replaced.
        let encoding = self.encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
        let mut builder = DecodeReaderBytesBuilder::new();
        Ok(builder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true).build(file))
    }
}

pub(super) struct Records {
    reader: csv::Reader<Text>,
    splits_on_spaces: bool,
    pub record: ByteRecord,
}

impl Records {
    pub fn open(extent: &Extent, delimiter: u8, has_quotes: bool) -> Result<Self> {
        let text = Text {
            decoded: extent.text()?,
            bytes: 0,
            record_bytes: 0,
            last: b'\n',
            nuls: 0,
            has_lone_nul: false,
            line_end: None,
            is_cut: false,
            is_exhausted: false,
            recent: Recent::default(),
        };
        let mut builder = csv::ReaderBuilder::new();
        builder
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .quoting(has_quotes)
            .buffer_capacity(32 << 10);
        Ok(Self {
            reader: builder.from_reader(text),
            splits_on_spaces: delimiter == b' ',
            record: ByteRecord::new(),
        })
    }

    /// Moves to the next record, and says whether there is one. Empty lines are not records.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        let line_before = self.reader.position().line();
        self.reader.get_mut().recent.record_start = self.reader.position().byte();
        let found = self.reader.read_byte_record(&mut self.record).map_err(|error| match error.kind() {
            csv::ErrorKind::Io(cause) if cause.kind() == ErrorKind::InvalidData => {
                at_line(self.first_line(line_before), cause)
            }
            _ => io::Error::from(error).into(),
        })?;
        self.reader.get_mut().record_bytes = 0;
        if found && self.reader.get_ref().is_exhausted {
            return Err(at_line(
                self.first_line(line_before),
                "a quotation mark opens a cell, and none closes it",
            ));
        }
        if self.splits_on_spaces {
            self.record = self.record.iter().filter(|cell| !cell.is_empty()).collect();
        }
        if self.record.len() > MAX_COLUMNS {
            return Err(at_line(
                self.line(),
                format!("it has {} cells, and the limit is {MAX_COLUMNS} columns", self.record.len()),
            ));
        }
        Ok(found)
    }

    /// The text from the record on as it was written, unless that is known to have no quotes.
    #[inline]
    pub fn with_quotes(&self) -> Option<&[u8]> {
        let Recent { bytes, start, record_start, has_quotes } = &self.reader.get_ref().recent;
        has_quotes.then(|| &bytes[(record_start - start) as usize..])
    }

    /// The line on which the record ends.
    pub fn line(&self) -> u64 {
        // The reader counts line feeds, and stops at a carriage return without taking the line feed.
        let position = self.reader.position();
        match self.reader.get_ref().line_end {
            Some(LineEnd::Return) => position.record(),
            Some(LineEnd::ReturnFeed) => position.line(),
            _ => position.line() - 1,
        }
    }

    /// The number of bytes of text that have been read.
    pub fn bytes(&self) -> u64 {
        self.reader.get_ref().bytes
    }

    /// Whether the file ended in the middle of a line.
    pub fn is_cut(&self) -> bool {
        self.reader.get_ref().is_cut
    }

    fn first_line(&self, line_before: u64) -> u64 {
        line_before
            + u64::from(
                self.reader.position().record() > 1
                    && self.reader.get_ref().line_end == Some(LineEnd::ReturnFeed),
            )
    }
}

#[derive(Clone, Copy, PartialEq)]
enum LineEnd {
    Feed,
    ReturnFeed,
    Return,
}

/// The file as UTF-8 that ends with a line break, without the NUL padding that a logger's crash leaves.
struct Text {
    decoded: DecodeReaderBytes<Take<File>, Vec<u8>>,
    bytes: u64,
    record_bytes: usize,
    last: u8,
    /// The length of the run of NULs that was read last.
    nuls: usize,
    has_lone_nul: bool,
    line_end: Option<LineEnd>,
    is_cut: bool,
    is_exhausted: bool,
    recent: Recent,
}

/// What has been handed on since the start of the current record, and a little more.
#[derive(Default)]
struct Recent {
    bytes: Vec<u8>,
    /// Where those start in the text, and where the record does.
    start: u64,
    record_start: u64,
    has_quotes: bool,
}

impl Recent {
    fn extend(&mut self, bytes: &[u8]) {
        self.bytes.drain(..(self.record_start - self.start) as usize);
        self.start = self.record_start;
        self.bytes.extend_from_slice(bytes);
        self.has_quotes = self.bytes.contains(&b'"');
    }
}

impl Text {
    /// Padding ends a line, since what comes after it was written later.
    fn remove_padding(&mut self, bytes: &mut [u8]) -> usize {
        let mut kept = 0usize;
        for index in 0..bytes.len() {
            if bytes[index] != 0 && self.nuls == 1 {
                // The lines before it are handed on, so that the error names the right one.
                self.has_lone_nul = true;
                return kept.saturating_sub(1);
            }
            self.nuls = if bytes[index] == 0 { self.nuls + 1 } else { 0 };
            if bytes[index] != 0 || self.last != b'\n' {
                self.last = if bytes[index] == 0 { b'\n' } else { bytes[index] };
                bytes[kept] = self.last;
                kept += 1;
            }
        }
        kept
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.record_bytes > MAX_LINE_BYTES {
            let message = format!(
                "it is longer than the limit of {} MiB, or a quotation mark is not closed",
                MAX_LINE_BYTES >> 20
            );
            return Err(io::Error::new(ErrorKind::InvalidData, message));
        }
        let length = loop {
            if self.has_lone_nul {
                let message =
                    "this is not UTF-8 text: it has a NUL byte; say what it is, as with --encoding=utf-16le";
                return Err(io::Error::new(ErrorKind::InvalidData, message));
            }
            let length = self.decoded.read(buffer)?;
            self.bytes += length as u64;
            if length == 0 {
                self.is_exhausted = b"\r\n".contains(&self.last);
                self.is_cut |= !self.is_exhausted;
                buffer[0] = if self.line_end.is_some_and(|end| end != LineEnd::Feed) { b'\r' } else { b'\n' };
                break usize::from(!self.is_exhausted);
            }
            match self.nuls > 0 || buffer[..length].contains(&0) {
                false => break length,
                true => match self.remove_padding(&mut buffer[..length]) {
                    0 => {}
                    kept => break kept,
                },
            }
        };
        let read = &buffer[..length];
        if self.line_end.is_none() {
            self.line_end =
                read.iter().position(|byte| b"\r\n".contains(byte)).map(|end| match read[end..] {
                    [b'\n', ..] => LineEnd::Feed,
                    [_, b'\n', ..] | [_] => LineEnd::ReturnFeed,
                    _ => LineEnd::Return,
                });
        }
        self.last = read.last().copied().unwrap_or(self.last);
        self.record_bytes += length;
        self.recent.extend(read);
        Ok(length)
    }
}
