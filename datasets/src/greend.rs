//! Leaving out the lines that GREEND's loggers damaged when they lost power.
//!
//! The table reader follows a header that repeats or changes. But it keeps what there is of a row that was
//! cut, where here the last cell may have lost digits, and it refuses a row that runs into the next.

use std::fs;
use std::path::Path;

use ripplestream_timeseries::table::{ReadOptions, TimeUnit};
use tempfile::NamedTempFile;

use crate::Result;
use crate::error::{at, in_file};
use crate::files::read_text;

const TIME: &str = "timestamp";

/// A copy of the file in which damaged lines are empty, so that the others keep their numbers. `options`
/// learns how to read it.
pub(crate) fn sound_lines(
    file: &Path,
    options: &mut ReadOptions,
    notice: &dyn Fn(&str),
) -> Result<NamedTempFile> {
    let text = read_text(file)?.replace("\r\n", "\n").replace('\r', "\n");
    let (mut kept, mut damaged) = (Vec::<&str>::new(), Vec::new());
    let mut header: Option<Header> = None;
    for (index, whole) in text.split_inclusive('\n').enumerate() {
        kept.push("");
        // What comes before NUL padding or a header was being written when the logger stopped.
        let line = whole.rsplit('\0').next().unwrap_or_default();
        let start = header_start(line);
        let line = &line[start.unwrap_or(0)..];
        let mut is_sound = is_blank(&whole[..whole.len() - line.len()]);
        let (line, is_finished) = (line.trim_end_matches('\n'), line.ends_with('\n'));
        if start.is_some() {
            header = Header::new(line, index);
            is_sound &= header.is_some();
        } else if let Some(header) = header.as_ref().filter(|header| is_finished && header.fits(line)) {
            // A header counts once it has a row.
            (kept[header.index], kept[index]) = (header.line, line);
            options.header.get_or_insert(header.index as u64 + 1);
            options.delimiter.get_or_insert(header.delimiter);
        } else {
            is_sound &= is_blank(line);
            header.take_if(|_| is_cut_header(line));
        }
        damaged.extend((!is_sound).then_some(index + 1));
    }
    match (damaged.first(), options.header) {
        (None, _) => {}
        (Some(_), None) if damaged.len() > 2 => {
            return Err(in_file(
                file,
                format!("it has no whole rows under a header that starts with {TIME:?}"),
            ));
        }
        (Some(first), _) => notice(&format!(
            "left out what is cut short, run together or under no header, on {} of its lines from line {first}",
            damaged.len()
        )),
    }
    options.time_unit = Some(TimeUnit::Seconds);
    let copy = NamedTempFile::new().map_err(at(&std::env::temp_dir()))?;
    fs::write(&copy, kept.join("\n") + "\n").map_err(at(copy.path()))?;
    Ok(copy)
}

struct Header<'a> {
    line: &'a str,
    index: usize,
    delimiter: char,
    width: usize,
}

impl<'a> Header<'a> {
    /// `None` if it is damaged, so that nothing says whose the values below it are.
    fn new(line: &'a str, index: usize) -> Option<Self> {
        let delimiter = line.chars().find(|mark| ",;\t|".contains(*mark))?;
        let is_whole = cells(line, delimiter).all(|name| !name.contains('.') && name != "NULL");
        is_whole.then(|| Self { line, index, delimiter, width: line.split(delimiter).count() })
    }

    fn fits(&self, line: &str) -> bool {
        let mut cells = cells(line, self.delimiter);
        let seconds = cells.next().and_then(|time| time.split(['.', ',']).next()).unwrap_or_default();
        // A clock that had not been set gives the year 2000, which has nine digits.
        let is_time = (9..=10).contains(&seconds.len()) && seconds.bytes().all(|byte| byte.is_ascii_digit());
        is_time
            && line.split(self.delimiter).count() == self.width
            && line.split(self.delimiter).all(|cell| cell.bytes().filter(|&byte| byte == b'.').count() < 2)
            && !cells.any(is_run_together)
    }
}

/// Whether a cell is a piece of `NULL`, or a value that runs into the next row's time.
fn is_run_together(cell: &str) -> bool {
    let is_null_piece =
        cell.contains(['N', 'U', 'L']) && !["NULL", "NaN", "NA", "N/A", "#N/A"].contains(&cell);
    is_null_piece || cell.bytes().take_while(u8::is_ascii_digit).count() >= 9
}

fn cells(line: &str, delimiter: char) -> impl Iterator<Item = &str> {
    line.split(delimiter).map(|cell| cell.trim_matches([' ', '"']))
}

/// Where the line's last header starts, with any quotation mark.
fn header_start(line: &str) -> Option<usize> {
    let mut letters = line.rmatch_indices(['t', 'T']).map(|(start, _)| start);
    let start = letters.find(|&start| {
        line.get(start..start + TIME.len()).is_some_and(|word| word.eq_ignore_ascii_case(TIME))
    })?;
    Some(line[..start].trim_end_matches('"').len())
}

fn is_cut_header(line: &str) -> bool {
    line.starts_with(&TIME[..2])
}

fn is_blank(text: &str) -> bool {
    text.chars().all(|mark| mark.is_whitespace() || "\0,;\"\u{feff}".contains(mark))
}
