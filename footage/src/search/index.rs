//! A stream's signatures as a file in the cache, of which a query reads only a few cells.
//!
//! Its entries are a header, the centres, each cell, and the digests of the snippets that it covers.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;

use ripplestream_streams::cache::{ENTRY_HEAD, Stamp, read_entry, read_value, write_entry};
use ripplestream_streams::tally::to_bytes;
use ripplestream_video::Direction;
use serde::{Deserialize, Serialize};

use crate::records::Digest;

/// A query reads the nearest cells until it has seen one shot in so many, and so many shots for each that is wanted.
const SHARE: usize = 80;
const CANDIDATES: usize = 64;
/// In a cell, a shot is its number, its time and its count of frames in eight bytes each, and then its signature.
const SHOT_HEAD: usize = 24;

/// Some frames in a row that look the same.
#[derive(Clone)]
pub(super) struct Shot {
    /// Those of its first frame.
    pub number: u64,
    pub time: i64,
    pub frames: u64,
    pub signature: Direction,
}

/// All that an index holds.
#[derive(Default)]
pub(super) struct Content {
    pub centres: Vec<Direction>,
    /// How many shots there were when the centres were found.
    pub trained_on: usize,
    pub cells: Vec<Vec<Shot>>,
    /// Each snippet's digest, after the number of its first frame.
    pub snippets: Vec<(u64, Digest)>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    /// There is none if the work was stopped before the end of the stream.
    stamp: Option<Stamp>,
    signature_bytes: usize,
    trained_on: usize,
    /// The number of shots in each cell.
    sizes: Vec<usize>,
}

trait Source: Read + Seek {}

impl<T: Read + Seek> Source for T {}

pub(super) struct Index {
    source: Box<dyn Source>,
    header: Header,
    centres: Vec<u8>,
    /// Where each cell starts, and then where the digests do.
    starts: Vec<u64>,
}

impl Shot {
    /// Whether any of its frames is at least `window` from this one.
    pub fn reaches(&self, number: u64, window: u64) -> bool {
        [self.number, self.number + self.frames - 1].iter().any(|own| own.abs_diff(number) >= window)
    }

    fn to_bytes(&self) -> Vec<u8> {
        let head = [self.number, self.time as u64, self.frames].map(u64::to_le_bytes);
        [head.as_flattened(), &self.signature.to_bytes()].concat()
    }

    fn from_bytes(bytes: &[u8]) -> Self {
        let (head, signature) = bytes.split_at(SHOT_HEAD);
        let [number, time, frames] =
            std::array::from_fn(|field| u64::from_le_bytes(head.as_chunks().0[field]));
        Self { number, time: time as i64, frames, signature: Direction::from_bytes(signature) }
    }
}

impl Content {
    pub fn write(&self, stamp: Option<Stamp>, file: &mut impl Write) -> io::Result<()> {
        let signature_bytes =
            self.cells.iter().flatten().next().map_or(0, |shot| shot.signature.to_bytes().len());
        let sizes = self.cells.iter().map(Vec::len).collect();
        write_entry(file, &to_bytes(&Header { stamp, signature_bytes, trained_on: self.trained_on, sizes }))?;
        write_entry(file, &Vec::from_iter(self.centres.iter().flat_map(Direction::to_bytes)))?;
        for cell in &self.cells {
            write_entry(file, &Vec::from_iter(cell.iter().flat_map(Shot::to_bytes)))?;
        }
        write_entry(file, &to_bytes(&self.snippets))
    }
}

impl Index {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of(Box::new(File::open(path)?))
    }

    /// One that is only in memory.
    pub fn holding(content: &Content) -> io::Result<Self> {
        let mut bytes = Vec::new();
        content.write(None, &mut bytes)?;
        Self::of(Box::new(Cursor::new(bytes)))
    }

    fn of(mut source: Box<dyn Source>) -> io::Result<Self> {
        let header: Header = read_value(&mut source)?;
        let centres = read_entry(&mut source)?;
        let mut starts = vec![source.stream_position()?];
        for size in &header.sizes {
            starts.push(
                starts[starts.len() - 1] + (ENTRY_HEAD + size * (SHOT_HEAD + header.signature_bytes)) as u64,
            );
        }
        Ok(Self { source, header, centres, starts })
    }

    pub fn stamp(&self) -> Option<&Stamp> {
        self.header.stamp.as_ref()
    }

    /// The `k` nearest shots in the likeliest cells, or in all.
    pub fn nearest(&mut self, like: &Direction, k: usize, is_exhaustive: bool) -> io::Result<Vec<Shot>> {
        let cosine = |cell: usize| like.cosine_to_bytes(self.centre(cell));
        let mut cells = Vec::from_iter((0..self.header.sizes.len()).map(|cell| (cosine(cell), cell)));
        cells.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let all: usize = self.header.sizes.iter().sum();
        let enough = if is_exhaustive { all } else { (all / SHARE).max(CANDIDATES.saturating_mul(k)) };

        let (mut best, mut seen) = (Vec::<(f32, Shot)>::new(), 0);
        for (_, cell) in cells {
            if seen >= enough {
                break;
            }
            seen += self.header.sizes[cell];
            for bytes in self.cell(cell)?.chunks_exact(SHOT_HEAD + self.header.signature_bytes) {
                // Rounding blurs the cosines of near signatures, so those are told apart by their distances.
                let roughly = 2.0 - 2.0 * like.cosine_to_bytes(&bytes[SHOT_HEAD..]);
                if best.get(k - 1).is_none_or(|(worst, _)| roughly < worst * worst + 1e-3) {
                    let shot = Shot::from_bytes(bytes);
                    let rank = (shot.signature.distance(like), shot.number);
                    best.insert(
                        best.partition_point(|(other, it)| (*other, it.number) < rank),
                        (rank.0, shot),
                    );
                    best.truncate(k);
                }
            }
        }
        Ok(best.into_iter().map(|(_, shot)| shot).collect())
    }

    pub fn cells(&mut self) -> io::Result<Vec<Vec<Shot>>> {
        let length = SHOT_HEAD + self.header.signature_bytes;
        let shots = |bytes: Vec<u8>| bytes.chunks_exact(length).map(Shot::from_bytes).collect();
        (0..self.header.sizes.len()).map(|cell| self.cell(cell).map(shots)).collect()
    }

    pub fn into_content(mut self) -> io::Result<Content> {
        let cells = self.cells()?;
        let centres = (0..cells.len()).map(|cell| Direction::from_bytes(self.centre(cell))).collect();
        Ok(Content {
            centres,
            trained_on: self.header.trained_on,
            cells,
            snippets: read_value(&mut self.source)?,
        })
    }

    /// The only cell of a small index has an empty one.
    fn centre(&self, cell: usize) -> &[u8] {
        let length = self.header.signature_bytes;
        self.centres.get(cell * length..(cell + 1) * length).unwrap_or_default()
    }

    fn cell(&mut self, cell: usize) -> io::Result<Vec<u8>> {
        self.source.seek(SeekFrom::Start(*self.starts.get(cell).ok_or(ErrorKind::InvalidData)?))?;
        read_entry(&mut self.source)
    }
}
