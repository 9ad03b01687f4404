//! Copying a table that comes through a pipe, since a table is read twice.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use ripplestream_timeseries::MAX_LINE_BYTES;
use ripplestream_timeseries::table::starts_as_parquet;
use tempfile::NamedTempFile;

use crate::error::At;
use crate::{Error, Observer, Result};

const PIECE_BYTES: u64 = 64 << 10;
/// A logger's crash leaves NULs, which are no part of a line. More than this in one place is no table.
const MAX_PADDING_BYTES: usize = 64 << 20;

/// Copies a pipe, or for `-` standard input, to a file that only its owner can read. `name` is for messages.
pub(super) fn spool(path: &Path, name: &Path, observer: &dyn Observer) -> Result<NamedTempFile> {
    let mut pipe: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path).at(name)?) };
    let folder = std::env::temp_dir();
    let mut copy = NamedTempFile::new_in(&folder).at(&folder)?;
    let mut piece = Vec::new();
    let mut line = Line::default();
    let mut is_parquet = None;
    while pipe.by_ref().take(PIECE_BYTES).read_to_end(&mut piece).at(name)? > 0 {
        if !*is_parquet.get_or_insert_with(|| starts_as_parquet(&piece)) {
            line.extend(&piece).map_err(|fault| Error::in_file(name, fault))?;
        }
        copy.write_all(&piece).at(&folder)?;
        observer.expect(2 * piece.len() as u64);
        observer.step(0)?;
        piece.clear();
    }
    Ok(copy)
}

/// The line that has not ended yet. The table's reader has the exact limit, and this only stops a line without end.
#[derive(Default)]
struct Line {
    lines_before: usize,
    text_bytes: usize,
    nuls: usize,
}

impl Line {
    fn extend(&mut self, mut piece: &[u8]) -> std::result::Result<(), String> {
        if let Some(end) = piece.iter().rposition(|byte| b"\r\n".contains(byte)) {
            let feeds = piece.iter().filter(|&&byte| byte == b'\n').count();
            *self = Self { lines_before: self.lines_before + feeds, ..Self::default() };
            piece = &piece[end + 1..];
        }
        let nuls = piece.iter().filter(|&&byte| byte == 0).count();
        self.nuls += nuls;
        self.text_bytes += piece.len() - nuls;
        let line = self.lines_before + 1;
        if self.text_bytes > 2 * MAX_LINE_BYTES {
            Err(format!("line {line}: it is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20))
        } else if self.nuls > MAX_PADDING_BYTES {
            Err(format!(
                "line {line}: it has more NUL bytes than the limit of {} MiB",
                MAX_PADDING_BYTES >> 20
            ))
        } else {
            Ok(())
        }
    }
}
