//! KITTI's `timestamps.txt`: one date and time on each line, for each frame of a folder.

use std::fmt;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A date and time. One that was given without a zone stays without one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timestamp {
    /// Nanoseconds since 1970, with a time that has no zone read as UTC.
    pub nanoseconds: i64,
    /// The zone's offset from UTC, in seconds.
    pub offset: Option<i32>,
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let pieces = Pieces::parse(text).ok()?;
            let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
            let offset = pieces.to_numeric_offset();
            let instant = offset.unwrap_or(Offset::UTC).to_timestamp(civil).ok()?;
            // Within this range, from 1897 to 2116, the difference of two times fits too.
            let nanoseconds =
                instant.as_nanosecond().try_into().ok().filter(|n| (-1 << 61..1 << 62).contains(n))?;
            Some(Self { nanoseconds, offset: offset.map(Offset::seconds) })
        };
        let shown: String = text.chars().take(60).collect();
        parse().ok_or_else(|| Error::Footage(format!("{shown:?} is not a time like 2011-09-26 13:02:25.961")))
    }
}

/// ISO 8601.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let instant = jiff::Timestamp::from_nanosecond(self.nanoseconds.into()).map_err(|_| fmt::Error)?;
        match self.offset.and_then(|seconds| Offset::from_seconds(seconds).ok()) {
            Some(offset) => write!(f, "{}", instant.display_with_offset(offset)),
            None => write!(f, "{}", Offset::UTC.to_datetime(instant)),
        }
    }
}

/// The times of some image files.
#[derive(Clone, Debug)]
pub struct Timestamps {
    /// The time of the first.
    pub start: Timestamp,
    /// Nanoseconds from the first to each.
    pub offsets: Vec<i64>,
}

impl Timestamps {
    /// Looks for `timestamps.txt` among the files, or beside their folder if that is called `data`.
    ///
    /// It must have a line for each file, unless the files are named by their line's number from 0, as
    /// KITTI's are. Then any selection of them can be read.
    pub fn find(files: &[PathBuf]) -> Result<Option<Self>> {
        let Some(path) = Self::path(files) else { return Ok(None) };
        let mut times = read(&path)?;
        if times.len() != files.len() {
            let line = |file: &PathBuf| {
                file.file_stem()?.to_str().filter(|stem| stem.len() == 10)?.parse::<usize>().ok()
            };
            let selected: Option<Vec<_>> = files.iter().map(|file| times.get(line(file)?).copied()).collect();
            let fault = format!(
                "it has {} times for {} frames; mend it, or give a frame rate",
                times.len(),
                files.len()
            );
            times = selected.ok_or_else(|| Error::in_file(&path, fault))?;
        }
        let start = times[0];
        Ok(Some(Self {
            start,
            offsets: times.iter().map(|time| time.nanoseconds - start.nanoseconds).collect(),
        }))
    }

    /// Leaves out the times of the files that are not `kept`.
    #[must_use]
    pub fn of_only(mut self, files: &[PathBuf], kept: &[PathBuf]) -> Self {
        let (mut files, mut kept) = (files.iter(), kept.iter().peekable());
        self.offsets.retain(|_| files.next().is_some_and(|file| kept.next_if_eq(&file).is_some()));
        self
    }

    /// The file that [`find`](Self::find) reads.
    pub fn path(files: &[PathBuf]) -> Option<PathBuf> {
        let folder = files.first()?.parent()?;
        let is_data = folder.join(".").canonicalize().is_ok_and(|folder| folder.ends_with("data"));
        let above = if folder.ends_with("data") { folder.with_file_name("") } else { folder.join("..") };
        let places = [Some(folder), is_data.then_some(&*above)].into_iter().flatten();
        places.map(|place| place.join("timestamps.txt")).find(|path| path.is_file())
    }
}

fn read(path: &Path) -> Result<Vec<Timestamp>> {
    let decoded = File::open(path).map(|file| DecodeReaderBytesBuilder::new().strip_bom(true).build(file));
    let text = decoded.and_then(io::read_to_string).map_err(|error| Error::in_file(path, error))?;
    let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim));
    let mut times: Vec<Timestamp> = Vec::new();
    for (number, line) in lines.filter(|(_, line)| !line.is_empty()) {
        let place = || format!("{}, line {number}", path.display());
        let time: Timestamp = line.parse().map_err(|error: Error| error.at(place()))?;
        let fault = match times.last() {
            Some(last) if last.offset.is_some() != time.offset.is_some() => {
                "only some of the times have a zone"
            }
            Some(last) if last.nanoseconds > time.nanoseconds => "the time steps back",
            _ => {
                times.push(time);
                continue;
            }
        };
        return Err(Error::Footage(fault.into()).at(place()));
    }
    Ok(times)
}
