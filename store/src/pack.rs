//! Pack files: records end to end, checked in pages so that a record can be read alone.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::At;
use crate::layout::Layout;
use crate::{Error, FORMAT_VERSION, Problem, Result};

pub(crate) const HEADER: [u8; 5] = [b'R', b'P', b'L', b'P', FORMAT_VERSION];
const PAGE: u64 = 64 << 10;
/// A pack is closed once it has this many bytes, which bounds what a broken transfer repeats.
const FULL: u64 = 16 << 20;

type Checksum = [u8; 8];

/// What a commit says about a pack.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Pack {
    pub length: u64,
    pages: Vec<Checksum>,
}

impl Pack {
    /// The name depends on the content, so a commit that is abandoned and made again cannot give one name
    /// to two different files.
    pub fn path(&self, layout: &Layout, number: usize) -> PathBuf {
        let digest = blake3::hash(self.pages.as_flattened()).to_hex();
        layout.packs().join(format!("{number:012}-{}.pack", &digest[..16]))
    }

    pub fn is_consistent(&self) -> bool {
        self.length.div_ceil(PAGE) == self.pages.len() as u64
    }

    /// Whether the file is there and has its full length.
    pub fn find(&self, path: &Path) -> Result<Option<Problem>> {
        match fs::metadata(path) {
            Ok(file) if file.len() == self.length => Ok(None),
            Ok(file) => {
                Ok(Some(Problem::new(path, format!("has {} bytes, not {}", file.len(), self.length))))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Some(Problem::new(path, "is missing"))),
            Err(error) => Err(error).at(path),
        }
    }

    /// Reads a range of the pack, having checked each page that it touches.
    pub fn read(&self, path: &Path, position: u64, length: u64) -> Result<Vec<u8>> {
        let start = position - position % PAGE;
        let end = (position + length).next_multiple_of(PAGE).min(self.length);
        let mut bytes = match read_range(path, start, end - start) {
            Err(error) => return Err(self.find(path)?.map_or(error, Error::Damaged)),
            Ok(bytes) => bytes,
        };
        for (page, number) in bytes.chunks(PAGE as usize).zip(start / PAGE..) {
            if checksum(blake3::hash(page)) != self.pages[number as usize] {
                let fault = format!("is damaged in the page at byte {}", number * PAGE);
                return Err(Error::Damaged(Problem::new(path, fault)));
            }
        }
        bytes.drain(..(position - start) as usize);
        bytes.truncate(length as usize);
        Ok(bytes)
    }

    /// The byte ranges of the pages, as (position, length).
    pub fn pages(&self) -> impl Iterator<Item = (u64, u64)> {
        (0..self.length).step_by(PAGE as usize).map(|position| (position, PAGE.min(self.length - position)))
    }
}

pub(crate) fn read_range(path: &Path, position: u64, length: u64) -> Result<Vec<u8>> {
    let read = || -> io::Result<Vec<u8>> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(position))?;
        let mut bytes = vec![0; length as usize];
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    };
    read().at(path)
}

fn checksum(hash: blake3::Hash) -> Checksum {
    std::array::from_fn(|i| hash.as_bytes()[i])
}

/// A pack that is being written in the staging folder.
pub(crate) struct PackWriter {
    path: PathBuf,
    file: File,
    pack: Pack,
    page: blake3::Hasher,
}

impl PackWriter {
    pub fn create(path: PathBuf) -> Result<Self> {
        let file = File::create(&path).at(&path)?;
        let mut writer = Self { path, file, pack: Pack::default(), page: blake3::Hasher::new() };
        writer.write(&HEADER)?;
        Ok(writer)
    }

    pub fn is_full(&self) -> bool {
        self.pack.length >= FULL
    }

    /// Returns the position at which the bytes start.
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<u64> {
        let position = self.pack.length;
        self.file.write_all(bytes).at(&self.path)?;
        self.pack.length += bytes.len() as u64;
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min((PAGE - self.page.count()) as usize));
            if self.page.update(now).count() == PAGE {
                self.close_page();
            }
            bytes = later;
        }
        Ok(position)
    }

    pub fn finish(mut self) -> Result<Pack> {
        if self.page.count() > 0 {
            self.close_page();
        }
        self.file.sync_all().at(&self.path)?;
        Ok(self.pack)
    }

    fn close_page(&mut self) {
        self.pack.pages.push(checksum(self.page.finalize()));
        self.page.reset();
    }
}
