//! A column's values, ready to be searched: a file in the cache, which grows as its stream does.
//!
//! After its stamp the file has an entry for each page, and then an empty one.

use std::fs::File;
use std::io::{self, BufReader, Seek, Write};
use std::ops::Range;
use std::path::Path;

use ripplestream_errors::{Error, Result};
use ripplestream_store::{Observer, Stream};
use ripplestream_streams::cache::{self, Stamp, read_entry, read_value, write_entry};
use ripplestream_streams::tally::to_bytes;

use crate::changes::numbers;
use crate::offsets::parts_since;
use crate::{ROWS, Rows, Selection};

/// Goes into the files' names. Raise it when their layout changes.
const VERSION: u8 = 1;

/// The values of some rows in a row, with NaN for those that are missing.
pub(super) struct Page {
    pub offset: u64,
    pub values: Vec<f64>,
}

/// Shows `visit` all of a column's pages in order. They come from the cache as far as that is sound, and then from the store.
///
/// Returns whether the file was written, or why it could not be.
pub(super) fn each_page(
    stream: &Stream,
    column: &str,
    observer: &dyn Observer,
    mut visit: impl FnMut(Page),
) -> Result<io::Result<bool>> {
    let path = cache::index_path(None, stream, &(VERSION, column));
    let mut old = open(&path).ok().filter(|(stamp, _)| stamp.is_start_of(stream));
    let (mut sound_pages, mut next) = (0, 0);
    while let Some((stamp, file)) = &mut old
        && let Ok(bytes) = read_entry(file)
    {
        let Some(page) = Page::from_bytes(&bytes) else {
            if stamp.items == stream.items() {
                return Ok(Ok(false));
            }
            break;
        };
        (sound_pages, next) = (sound_pages + 1, page.offset + page.values.len() as u64);
        observer.step(page.values.len() as u64)?;
        visit(page);
    }

    let mut pages = stored_pages(stream, column, next)?;
    let mut take = |mut file: Option<&mut dyn Write>| {
        let mut written = Ok(());
        for page in &mut pages {
            let page = page?;
            observer.step(page.values.len() as u64)?;
            if let Some(file) = &mut file {
                written = written.and_then(|()| write_entry(file, &page.to_bytes()));
            }
            visit(page);
        }
        Ok::<_, Error>(written)
    };
    let mut failure = None;
    let saved = cache::save(&path, |file| {
        write_entry(file, &to_bytes(&Stamp::of(stream)))?;
        if let Some((_, old)) = &mut old {
            old.rewind().and_then(|()| read_entry(old))?;
            (0..sound_pages).try_for_each(|_| write_entry(file, &read_entry(old)?))?;
        }
        take(Some(file)).map_err(|error| io::Error::other(failure.insert(error).to_string()))??;
        write_entry(file, &[])
    });
    // The search goes on without the cache, if that cannot be written.
    failure.map_or_else(|| take(None).map(|_| saved.map(|()| true)), Err)
}

fn open(path: &Path) -> io::Result<(Stamp, BufReader<File>)> {
    let mut file = BufReader::new(File::open(path)?);
    Ok((read_value(&mut file)?, file))
}

/// The pages of a column in the store, from an offset on. Deleted rows are in none.
pub(super) fn stored_pages(
    stream: &Stream,
    column: &str,
    offset: u64,
) -> Result<impl Iterator<Item = Result<Page>> + use<>> {
    let selection = Selection { columns: vec![column.into()], ..Selection::default() };
    let open =
        |(offsets, part): (Range<u64>, Stream)| Ok((offsets.start, Rows::new(part, ROWS, &selection)?));
    let parts: Vec<(u64, Rows)> =
        parts_since(stream, offset)?.into_iter().map(open).collect::<Result<_>>()?;
    let column = column.to_owned();
    let segments = parts.into_iter().flat_map(move |(mut first, mut rows)| {
        let column = column.clone();
        std::iter::from_fn(move || rows.next_segment()).map(move |corrected| {
            let corrected = corrected?;
            let values =
                corrected.rows.column_by_name(&column).map(|array| numbers(array, &[])).transpose()?;
            let values = values.unwrap_or_else(|| vec![f64::NAN; corrected.rows.num_rows()]);
            let page = |run: Range<u64>| Page {
                offset: first + run.start,
                values: values[run.start as usize..run.end as usize].into(),
            };
            let pages = Vec::from_iter(corrected.runs().into_iter().map(page));
            first += values.len() as u64;
            Ok(pages)
        })
    });
    Ok(segments.flat_map(|pages: Result<Vec<Page>>| match pages {
        Ok(pages) => pages.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    }))
}

impl Page {
    /// The offset, the bytes of a value, and the values: in four bytes each if that loses nothing.
    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::from(self.offset.to_le_bytes());
        if self.values.iter().all(|&value| value.is_nan() || f64::from(value as f32) == value) {
            bytes.push(4);
            bytes.extend(self.values.iter().flat_map(|&value| (value as f32).to_le_bytes()));
        } else {
            bytes.push(8);
            bytes.extend(self.values.iter().flat_map(|value| value.to_le_bytes()));
        }
        bytes
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (offset, rest) = bytes.split_first_chunk()?;
        let values = match rest.split_first()? {
            (4, values) => {
                values.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value).into()).collect()
            }
            (_, values) => values.as_chunks().0.iter().map(|&value| f64::from_le_bytes(value)).collect(),
        };
        Some(Self { offset: u64::from_le_bytes(*offset), values })
    }
}
