//! Telling that a file was cut short, where FFmpeg reads it to the end and says nothing.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

/// Whether a Matroska or WebM file ends inside one of its elements.
///
/// A recorder that is cut off never goes back to write the duration, so no header gives it away.
pub(super) fn is_matroska_cut(path: &Path) -> bool {
    let walk = || -> io::Result<bool> {
        let file = File::open(path)?;
        let (mut left, mut file) = (file.metadata()?.len(), BufReader::new(file));
        while left > 0 {
            let Some((id_bytes, _)) = read_number(&mut file)? else { return Ok(false) };
            let Some((size_bytes, size)) = read_number(&mut file)? else { return Ok(false) };
            // An element of unknown size has all its bits set, and its children follow.
            let size = if size == (1 << (7 * size_bytes)) - 1 { 0 } else { size };
            let Some(rest) = left.checked_sub(id_bytes + size_bytes + size) else { return Ok(true) };
            left = rest;
            file.seek_relative(size as i64)?;
        }
        Ok(false)
    };
    walk().unwrap_or_else(|error| error.kind() == io::ErrorKind::UnexpectedEof)
}

/// One of EBML's numbers, after its length in bytes. There is none in padding.
fn read_number(file: &mut impl Read) -> io::Result<Option<(u64, u64)>> {
    let mut first = [0];
    file.read_exact(&mut first)?;
    let Some(marker) = first[0].checked_ilog2() else { return Ok(None) };
    let (mut bytes, start) = ([0; 8], marker as usize);
    bytes[start] = first[0] ^ (1 << marker);
    file.read_exact(&mut bytes[start + 1..])?;
    Ok(Some((8 - u64::from(marker), u64::from_be_bytes(bytes))))
}
