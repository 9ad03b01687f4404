//! Checking the page headers of a Parquet file.
//!
//! The parquet crate allocates whatever a header asks for, and does not show the header first. So they are read here
//! too. They are in Thrift's compact protocol.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use parquet::file::metadata::ParquetMetaData;

use crate::{Error, Result};

/// A page may unpack to this much, and to so many times its size more.
const FREE_BYTES: u64 = 256 << 20;
const MAX_RATIO: u64 = 100;
/// What the reader sets aside for each entry of a dictionary.
const ENTRY_BYTES: u64 = 16;
const MAX_DEPTH: usize = 4;

/// Refuses a file that has a page whose header asks for too much memory.
pub(super) fn check(file: &File, metadata: &ParquetMetaData) -> Result<()> {
    let mut unclaimed = file.metadata()?.len();
    let mut reader = BufReader::new(file);
    for column in metadata.row_groups().iter().flat_map(|group| group.columns()) {
        let (start, length) = column.byte_range();
        // Columns do not overlap, which bounds both the packed size of a page and the work here.
        unclaimed = unclaimed.checked_sub(length).ok_or_else(damaged)?;
        reader.seek(SeekFrom::Start(start))?;
        let mut left = length;
        while left > 0 {
            let mut bytes = (&mut reader).take(left);
            let mut header = Header::default();
            header.read_struct(&mut bytes, &[]).ok_or_else(damaged)?;
            left = bytes.limit().checked_sub(header.packed).ok_or_else(damaged)?;
            if header.unpacked.max(ENTRY_BYTES * header.entries) > FREE_BYTES + MAX_RATIO * header.packed {
                return Err(Error::Data(format!(
                    "a page of column {:?} unpacks to more than the limit, which is {} MiB and {MAX_RATIO} times its size",
                    column.column_path().string(),
                    FREE_BYTES >> 20
                )));
            }
            reader.seek_relative(header.packed as i64)?;
        }
    }
    Ok(())
}

pub(super) fn damaged() -> Error {
    Error::Data("the Parquet file is damaged".into())
}

/// The sizes that a page's header states.
#[derive(Default)]
struct Header {
    unpacked: u64,
    packed: u64,
    /// Those of a dictionary.
    entries: u64,
}

/// The types of Thrift that page headers use.
#[derive(Clone, Copy, PartialEq)]
enum Wire {
    Boolean,
    Integer,
    Binary,
    Struct,
}

impl Wire {
    fn of_code(code: u8) -> Option<Self> {
        match code {
            1 | 2 => Some(Self::Boolean),
            4..=6 => Some(Self::Integer),
            8 => Some(Self::Binary),
            12 => Some(Self::Struct),
            _ => None,
        }
    }

    /// The type that the format gives the field at this path of numbers. The parquet crate reads it as that, whatever
    /// the file says, so a file that says otherwise could show it other sizes than it shows us.
    fn of_field(path: &[u64]) -> Option<Self> {
        match path {
            [1..=4] | [5, 1..=4] | [7, 1 | 2] | [8, 1..=6] => Some(Self::Integer),
            [5..=8] => Some(Self::Struct),
            [7, 3] | [8, 7] => Some(Self::Boolean),
            _ => None,
        }
    }
}

impl Header {
    /// Reads the struct at this path, unless it is malformed.
    fn read_struct(&mut self, bytes: &mut impl BufRead, parent: &[u64]) -> Option<()> {
        let mut number = 0;
        loop {
            let tag = byte(bytes)?;
            if tag == 0 {
                return Some(());
            }
            number = match tag >> 4 {
                0 => natural(bytes)?,
                step => number + u64::from(step),
            };
            let path = [parent, &[number]].concat();
            let wire = Wire::of_code(tag & 0xF)?;
            let is_as_specified = Wire::of_field(&path).is_none_or(|specified| specified == wire);
            if !is_as_specified || number > i16::MAX as u64 || path.len() > MAX_DEPTH {
                return None;
            }
            match (wire, &path[..]) {
                (Wire::Integer, [2]) => self.unpacked = natural(bytes)?,
                (Wire::Integer, [3]) => self.packed = natural(bytes)?,
                (Wire::Integer, [7, 1]) => self.entries = natural(bytes)?,
                (Wire::Integer, _) => _ = varint(bytes)?,
                (Wire::Binary, _) => {
                    let length = varint(bytes)?;
                    std::io::copy(&mut bytes.take(length), &mut std::io::sink()).ok()?;
                }
                (Wire::Struct, _) => self.read_struct(bytes, &path)?,
                (Wire::Boolean, _) => {}
            }
        }
    }
}

fn byte(bytes: &mut impl BufRead) -> Option<u8> {
    bytes.bytes().next()?.ok()
}

fn varint(bytes: &mut impl BufRead) -> Option<u64> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let next = byte(bytes)?;
        value |= u64::from(next & 0x7F) << shift;
        if next < 0x80 {
            return Some(value);
        }
    }
    None
}

/// A signed integer of 32 bits that must not be negative. Its lowest bit is the sign.
fn natural(bytes: &mut impl BufRead) -> Option<u64> {
    varint(bytes).filter(|&zigzag| zigzag & 1 == 0 && zigzag <= u32::MAX.into()).map(|zigzag| zigzag >> 1)
}
