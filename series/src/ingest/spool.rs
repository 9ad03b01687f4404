//! Copying a table that comes through a pipe, since a table is read twice.

use std::io::{self, Read, Write};
use std::path::Path;

use ripplestream_errors::{At, Error, Result};
use ripplestream_store::Observer;
use ripplestream_streams::inputs;
use ripplestream_streams::text::size;
use ripplestream_timeseries::MAX_LINE_BYTES;
use ripplestream_timeseries::table::starts_as_parquet;
use tempfile::NamedTempFile;

const PIECE_BYTES: u64 = 64 << 10;
/// A logger's crash leaves NULs, which are no part of a line. More than this in one place is no table.
const MAX_PADDING_BYTES: usize = 64 << 20;
/// A pipe may have this many bytes, and may take half of the room that the temporary folder has.
const MAX_BYTES: u64 = 8 << 30;

/// Copies a pipe, or for `-` standard input, to a file that only its owner can read.
pub(super) fn spool(path: &Path, observer: &dyn Observer) -> Result<NamedTempFile> {
    let folder = std::env::temp_dir();
    let disk = rustix::fs::statvfs(&folder).map_err(io::Error::from).at(&folder)?;
    let limit = MAX_BYTES.min(disk.f_bavail.saturating_mul(disk.f_frsize) / 2);
    copy_up_to(limit, inputs::open(path)?, inputs::shown(path), &folder, observer)
}

fn copy_up_to(
    limit: u64,
    mut pipe: impl Read,
    name: &Path,
    folder: &Path,
    observer: &dyn Observer,
) -> Result<NamedTempFile> {
    let mut copy = NamedTempFile::new_in(folder).at(folder)?;
    let mut bytes = 0;
    let mut piece = Vec::new();
    let mut line = Line::default();
    let mut is_parquet = None;
    while pipe.by_ref().take(PIECE_BYTES).read_to_end(&mut piece).at(name)? > 0 {
        if !*is_parquet.get_or_insert_with(|| starts_as_parquet(&piece)) {
            line.extend(&piece).map_err(|fault| Error::in_file(name, fault))?;
        }
        bytes += piece.len() as u64;
        if bytes > limit {
            let advice = "a table from a pipe is copied first, so give it as a file, or in parts";
            return Err(Error::in_file(
                name,
                format!("it has more than the limit of {}; {advice}", size(limit)),
            ));
        }
        copy.write_all(&piece).at(folder)?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pipe_of_lines_without_end_is_refused_and_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let refusal =
            copy_up_to(1_000_000, io::repeat(b'\n'), Path::new("pipe"), folder.path(), &()).unwrap_err();
        assert!(refusal.to_string().contains("pipe: it has more than the limit of 1.0 MB"), "{refusal}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
