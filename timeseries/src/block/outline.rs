//! What a block says of each of its parts without being decoded: every column's count, extremes, sum and latest value.
//!
//! The outlines follow the block in its record, so a purge that replaces the block takes them away too. Postcard
//! encodes them, so the order of their fields is part of the format.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use serde::{Deserialize, Serialize};

use super::Layout;
use super::cells::Frame;
use super::format::Block;
use super::layout::MAX_ROWS;
use crate::Result;
use crate::column_type::ColumnType;
use crate::error::ensure;
use crate::rule::{Domain, Rule};

/// A block has outlines only if they take no more than one part in so many of its bytes.
const SHARE: usize = 50;
/// Nor does it if its parts have fewer rows than this on average, since those are decoded as quickly.
const LEAST_ROWS: usize = 512;

/// One column of one part.
#[derive(Serialize, Deserialize)]
struct Entry {
    /// The rows without a value, or with one that means "missing".
    missing: usize,
    /// There are none for text, for decimals, and without any value.
    figures: Option<Figures>,
}

#[derive(Serialize, Deserialize)]
struct Figures {
    least: i64,
    /// These two are steps from the least word. The latest is that of the last row with the greatest time.
    greatest: i64,
    latest: Option<i64>,
    /// For floats, the bits of an `f64`. For integers, the sum of their steps from the least, and for the rest 0.
    sum: i128,
}

/// The figures of one stream's rows in a block, as a reader gets those rows.
pub struct Outline {
    /// The offset of the first of them in the block.
    pub offset: u64,
    /// Their number.
    pub rows: u64,
    layout: Arc<Layout>,
    entries: Vec<Entry>,
}

/// What an [`Outline`] has of one column.
pub struct ColumnOutline {
    /// The number of its values, without NaN and any that mean "missing".
    pub count: u64,
    /// The least value, the greatest, and that of the row with the greatest time. Text and decimals have none.
    pub values: Option<ArrayRef>,
    /// The sum of a column of numbers.
    pub sum: Sum,
}

/// The sum of a column.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Sum {
    Integer(i128),
    Float(f64),
}

impl Outline {
    /// Those in a block's record: one for each part, or none.
    pub fn all(record: &[u8], layout: &Arc<Layout>) -> Result<Vec<Self>> {
        let (block, rest): (Block, _) = postcard::take_from_bytes(record)?;
        if rest.is_empty() {
            return Ok(Vec::new());
        }
        let (lengths, parts): (_, Vec<Vec<Entry>>) =
            (block.parts.decode(MAX_ROWS)?, postcard::from_bytes(rest)?);
        let (mut outlines, mut offset) = (Vec::new(), 0);
        for (rows, entries) in lengths.into_iter().zip(parts) {
            let rows = rows.clamp(0, MAX_ROWS as i64) as u64;
            let are_sound =
                entries.len() == layout.columns.len() && entries.iter().all(|it| it.missing as u64 <= rows);
            ensure(are_sound, "its outlines do not fit it")?;
            outlines.push(Self { offset, rows, layout: layout.clone(), entries });
            offset += rows;
        }
        Ok(outlines)
    }

    /// That of the column of this name, unless the block has no such column.
    pub fn column(&self, name: &str) -> Result<Option<ColumnOutline>> {
        let Some(place) = self.layout.columns.iter().position(|column| column.name == name) else {
            return Ok(None);
        };
        let (column_type, entry) = (&self.layout.columns[place].column_type, &self.entries[place]);
        let count = self.rows - entry.missing as u64;
        let Some(Figures { least, greatest, latest, sum }) = entry.figures else {
            return Ok(Some(ColumnOutline { count, values: None, sum: Sum::Integer(0) }));
        };
        let words = [0, greatest, latest.unwrap_or(0)].map(|step| least.wrapping_add(step));
        let values = column_type
            .array(words.to_vec().into(), Some(NullBuffer::from(&[true, true, latest.is_some()])))?;
        let sum = match column_type.domain() {
            Domain::F32 | Domain::F64 => Sum::Float(f64::from_bits(sum as u64)),
            domain => Sum::Integer(sum.wrapping_add(whole(domain, least) * i128::from(count))),
        };
        Ok(Some(ColumnOutline { count, values: Some(values), sum }))
    }
}

/// Adds the outlines to a block's bytes, if they are worth their own. `columns` has the values that a reader gets.
pub(super) fn append(
    bytes: &mut Vec<u8>,
    layout: &Layout,
    parts: &[usize],
    columns: &[(&Frame, &[i64])],
) -> Result<()> {
    if parts.iter().sum::<usize>() < LEAST_ROWS * parts.len() {
        return Ok(());
    }
    let mut outlines: Vec<Vec<Entry>> = parts.iter().map(|_| Vec::new()).collect();
    let latest_rows: Vec<Option<usize>> = match layout.time() {
        Some(time) => split(columns[time], parts).map(|part| part.row_of_greatest()).collect(),
        None => repeat_n(None, parts.len()).collect(),
    };
    for (described, &column) in layout.columns.iter().zip(columns) {
        let rule = layout.rule(described);
        for ((part, &latest), outline) in split(column, parts).zip(&latest_rows).zip(&mut outlines) {
            outline.push(part.entry(&described.column_type, &rule, latest));
        }
    }
    let outlines = postcard::to_stdvec(&outlines)?;
    if outlines.len() * SHARE <= bytes.len() {
        bytes.extend(outlines);
    }
    Ok(())
}

/// One column's values in one part.
struct Part<'a> {
    rows: usize,
    present: Option<&'a [bool]>,
    words: &'a [i64],
}

fn split<'a>(
    (frame, mut words): (&'a Frame, &'a [i64]),
    parts: &'a [usize],
) -> impl Iterator<Item = Part<'a>> {
    let mut present = frame.present.as_deref();
    parts.iter().zip(frame.lengths(parts)).map(move |(&rows, length)| Part {
        rows,
        present: present.as_mut().and_then(|flags| flags.split_off(..rows)),
        words: words.split_off(..length).unwrap_or_default(),
    })
}

impl Part<'_> {
    fn row_of_greatest(&self) -> Option<usize> {
        let (place, _) = self.words.iter().enumerate().max_by_key(|(_, word)| **word)?;
        match self.present {
            Some(flags) => (0..self.rows).filter(|&row| flags[row]).nth(place),
            None => Some(place),
        }
    }

    fn word_at(&self, row: usize) -> Option<i64> {
        match self.present {
            Some(flags) => flags[row].then(|| self.words[flags[..row].iter().filter(|&&flag| flag).count()]),
            None => Some(self.words[row]),
        }
    }

    fn entry(&self, column_type: &ColumnType, rule: &Rule, latest_row: Option<usize>) -> Entry {
        let domain = rule.domain;
        let counts = |word: &i64| {
            let number = domain.number(*word);
            !number.is_nan() && !rule.sentinels.contains(&number)
        };
        let filtered: Vec<i64>;
        let mut words = self.words;
        if (domain.is_float() || !rule.sentinels.is_empty()) && !words.iter().all(counts) {
            filtered = words.iter().copied().filter(counts).collect();
            words = &filtered;
        }
        let missing = self.rows - words.len();
        let Some(&first) =
            words.first().filter(|_| !matches!(column_type, ColumnType::Text | ColumnType::Decimal(..)))
        else {
            return Entry { missing, figures: None };
        };
        let (mut least, mut greatest) = (first, first);
        for &word in words {
            least = if domain.is_less(word, least) { word } else { least };
            greatest = if domain.is_less(greatest, word) { word } else { greatest };
        }
        let sum = if domain.is_float() {
            words.iter().map(|&word| domain.number(word)).sum::<f64>().to_bits().into()
        } else if column_type.is_number() {
            words.iter().map(|&word| i128::from(word.wrapping_sub(least) as u64)).sum()
        } else {
            0
        };
        let latest = latest_row.and_then(|row| self.word_at(row)).filter(counts);
        let step = |word: i64| word.wrapping_sub(least);
        Entry {
            missing,
            figures: Some(Figures { least, greatest: step(greatest), latest: latest.map(step), sum }),
        }
    }
}

fn whole(domain: Domain, word: i64) -> i128 {
    if domain == Domain::U64 { (word as u64).into() } else { word.into() }
}
