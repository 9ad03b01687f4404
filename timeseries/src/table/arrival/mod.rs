//! Files as they arrive. What is packed, or is no table of lines, becomes one in a temporary file that only its owner can read.

mod json_array;
mod line_protocol;
mod packed;
mod workbook;

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::sync::Arc;

use tempfile::{NamedTempFile, TempPath};

pub use self::packed::is_packed;
use super::records::Extent;
use super::{Progress, ReadOptions};
use crate::Result;

/// The table that a file holds.
pub(super) fn open(path: &Path, options: &ReadOptions, progress: Progress) -> Result<Extent> {
    let mut extent = Extent::of(path, options.encoding)?;
    let mut head = head_of(&extent)?;
    if packed::is_zip(&head) && packed::is_workbook(path)? {
        packed::check_size(path, progress)?;
        let sheet = temporary(|output| workbook::to_csv(path, options.sheet.as_deref(), output, progress))?;
        return Extent::temporary(sheet, None);
    }
    if is_packed(&head) {
        extent =
            Extent::temporary(temporary(|output| packed::unpack(path, output, progress))?, options.encoding)?;
        head = head_of(&extent)?;
    }
    let convert = match &head {
        head if json_array::starts(head) => json_array::to_json_lines,
        head if line_protocol::starts(head) => line_protocol::to_json_lines,
        _ => return Ok(extent),
    };
    Extent::temporary(temporary(|output| convert(&mut extent.text()?, output, progress))?, None)
}

/// Writes what a file of gzip or zstd unpacks to, within the limit on that. Returns false for any other file.
pub fn unpack(path: &Path, output: &mut impl Write) -> Result<bool> {
    let head = head_of(&Extent::of(path, None)?)?;
    let is_compressed = is_packed(&head) && !packed::is_zip(&head);
    if is_compressed {
        packed::unpack(path, output, &|_| Ok(()))?;
    }
    Ok(is_compressed)
}

/// Enough of the start for a first line, as text if it has a byte-order mark.
fn head_of(extent: &Extent) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    Extent { encoding: None, ..extent.clone() }.text()?.take(16 << 10).read_to_end(&mut head)?;
    Ok(head)
}

fn temporary(write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<Arc<TempPath>> {
    let (file, path) = NamedTempFile::new()?.into_parts();
    let mut output = BufWriter::new(file);
    write(&mut output)?;
    output.flush()?;
    Ok(Arc::new(path))
}
