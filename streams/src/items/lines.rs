//! Reading a file of JSON Lines.

use std::io::{self, BufRead, BufReader};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use ripplestream_errors::{At, Error, Result};

use super::json::Parser;
use super::{Entry, ItemPlugin};
use crate::inputs;
use crate::messages::Clock;

const MAX_LINE_BYTES: usize = 64 << 20;

/// The lines of a file that are not empty, with a digest of those so far.
pub(super) struct JsonLines<'a> {
    pub name: &'a Path,
    text: Box<dyn BufRead>,
    hasher: blake3::Hasher,
    number: u64,
    /// How many lines it has given, and the bytes that it has read.
    pub given: u64,
    pub bytes: u64,
}

impl<'a> JsonLines<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(inputs::open(path)?);
        let text = Box::new(BufReader::new(text));
        Ok(Self {
            name: inputs::shown(path),
            text,
            hasher: blake3::Hasher::new(),
            number: 0,
            given: 0,
            bytes: 0,
        })
    }

    pub fn next(&mut self) -> Result<Option<String>> {
        loop {
            let line = self.read_line().at(self.name)?;
            self.number += 1;
            self.bytes += line.len() as u64;
            if line.is_empty() {
                return Ok(None);
            } else if line.len() > MAX_LINE_BYTES {
                return Err(self.locate(Error::Data("it is longer than the limit of 64 MiB".into())));
            }
            let line = str::from_utf8(line.trim_ascii())
                .map_err(|_| self.locate(Error::Data("it is not UTF-8 text".into())))?;
            if !line.is_empty() {
                self.hasher.update(line.as_bytes()).update(b"\n");
                self.given += 1;
                return Ok(Some(line.into()));
            }
        }
    }

    /// The bytes up to a line's end, which is LF, CR or both, with that end. It stops once past the limit.
    fn read_line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        while line.len() <= MAX_LINE_BYTES {
            let ready = self.text.fill_buf()?;
            let end = ready.iter().position(|byte| b"\r\n".contains(byte));
            let length = end.map_or(ready.len(), |end| end + 1);
            line.extend_from_slice(&ready[..length]);
            self.text.consume(length);
            if end.is_some() || length == 0 {
                break;
            }
        }
        if line.ends_with(b"\r") && self.text.fill_buf()?.starts_with(b"\n") {
            line.push(b'\n');
            self.text.consume(1);
        }
        Ok(line)
    }

    /// The next line as an entry.
    pub fn next_entry<P: ItemPlugin>(
        &mut self,
        parser: &Parser<P>,
        clock: &Clock,
    ) -> Result<Option<Entry<P::Item>>> {
        let entry = self.next()?.map(|line| parser.parse(&line, clock, None));
        entry.transpose().map_err(|error| self.locate(error))
    }

    pub fn digest(&self) -> Option<[u8; 8]> {
        self.hasher.finalize().as_bytes().first_chunk().copied()
    }

    pub fn locate(&self, error: Error) -> Error {
        error.about(format_args!("{}: line {}", self.name.display(), self.number))
    }
}
