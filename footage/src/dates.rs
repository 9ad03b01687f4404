//! When a video file was recorded, and by which camera, as its path or its container says.

use std::ops::Range;
use std::path::{self, Path, PathBuf};

use jiff::civil::DateTime;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;
use ripplestream_errors::{At, Error, Result};
use ripplestream_video::source::{Timestamp, VideoFile};

const NONE: &str = "none";
const CONTAINER: &str = "container";
/// A device that does not know the date gives one from before these years.
const YEARS: Range<i16> = 2001..2100;
/// What may stand between the parts of a date and time, and around them.
const SEPARATORS: [char; 5] = ['-', '_', '.', ' ', ':'];

/// The time of a video file's first frame, if anything tells it.
pub(super) fn of(file: &Path, pattern: Option<&str>) -> Result<Option<Timestamp>> {
    let path = path::absolute(file).at(file)?.with_extension("");
    let path = path.to_string_lossy();
    // A file that does not open is reported when it is read.
    let created = || VideoFile::open(file, &|_| ()).ok()?.created().filter(is_plausible);
    match pattern {
        None => Ok(in_frigates(&path).or_else(|| in_name(&path)).map(|(date, _)| date).or_else(created)),
        Some(NONE) => Ok(None),
        Some(CONTAINER) => Ok(created()),
        Some(pattern) => by_pattern(&file_with_folders(file, pattern)?, pattern).map(Some).ok_or_else(|| {
            Error::Usage(format!(
                "{}: its path has no date and time that fit --time-pattern {pattern:?}",
                file.display()
            ))
        }),
    }
}

pub(super) fn check_pattern(pattern: &str) -> Result<()> {
    let example = BrokenDownTime::parse("%F %T%z", "2026-03-01 08:59:30+0000");
    let written = example.and_then(|example| example.to_string(pattern)).unwrap_or_default();
    if [NONE, CONTAINER].contains(&pattern) || by_pattern(&written, pattern).is_some() {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "--time-pattern {pattern:?} gives no date and time; write one such as \"%Y-%m-%d/*_%H%M%S\", or \"%s\""
    )))
}

/// What is left of a segment's path in an archive without its time. It is the same for all segments of one camera,
/// and may be empty. A path without a time has none.
pub(super) fn camera(relative: &Path) -> Option<PathBuf> {
    let path = relative.with_extension("");
    let path = path.to_str()?;
    let (time, folders, name) = match in_frigates(path) {
        Some((_, time)) => (time.clone(), &path[..time.start], path[time].split('/').nth(2)?.to_owned()),
        None => {
            let (_, time) = in_name(path)?;
            let (folders, before) = path[..time.start].rsplit_once('/').unwrap_or(("", &path[..time.start]));
            (time, folders, before.trim_matches(SEPARATORS).to_owned())
        }
    };
    let words = [&*name].into_iter().chain(path[time.end..].split(SEPARATORS).filter_map(lasting));
    let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
    let is_date = |folder: &str| {
        folder.chars().all(|c| c.is_ascii_digit() || SEPARATORS.contains(&c)) && folder.len() >= 4
    };
    let folders = folders.split('/').scan(false, |is_dated, folder| {
        // The months, days and hours below a year are dates too.
        *is_dated = is_date(folder) || (*is_dated && folder.parse::<u8>().is_ok());
        Some((!*is_dated).then_some(folder))
    });
    Some(folders.flatten().chain([&*name]).filter(|part| !part.is_empty()).collect())
}

/// What of a word after the time tells cameras apart, as `rear`, `ch2` and the `F` of `0012F` do. A count, a size or
/// the time of the end does not.
fn lasting(word: &str) -> Option<&str> {
    let letters = word.trim_start_matches(|c: char| c.is_ascii_digit());
    if word.len() <= 2 {
        Some(word)
    } else if letters.len() <= 2 && letters.chars().all(|c| c.is_ascii_alphabetic()) {
        Some(letters)
    } else {
        (letters == word && !(word.len() >= 6 && word.chars().all(|c| c.is_ascii_hexdigit()))).then_some(word)
    }
}

/// Frigate writes `2026-03-01/08/CAMERA/59.30`, in UTC.
fn in_frigates(path: &str) -> Option<(Timestamp, Range<usize>)> {
    let [minute, camera, hour, day] = *Vec::from_iter(path.rsplit('/').take(4)) else { return None };
    let civil = DateTime::strptime("%Y-%m-%d %H %M.%S", format!("{day} {hour} {minute}")).ok()?;
    let length = [day, hour, camera, minute].join("/").len();
    Some((stamp(civil, Some(Offset::UTC)).filter(|_| minute.len() == 5)?, path.len() - length..path.len()))
}

/// The first date and time that ends in the file's name, from the year down to the second, and where it stands.
fn in_name(path: &str) -> Option<(Timestamp, Range<usize>)> {
    let name = path.rfind('/').map_or(0, |slash| slash + 1);
    starts(path).find_map(|start| {
        let (mut digits, mut rest) = (String::new(), &path[start..]);
        while digits.len() < 14 {
            if !digits.is_empty() {
                let is_separator = |c| SEPARATORS.contains(&c) || "T/".contains(c);
                rest = rest.strip_prefix(" at ").or_else(|| rest.strip_prefix(is_separator))?;
            }
            let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            digits += &rest[..rest.len() - after.len()];
            // Each part has two digits, but for the year's four. Thousandths may follow.
            if after.len() == rest.len() || digits.len() < 4 || (digits.len() % 2 == 1 && digits.len() != 17)
            {
                return None;
            }
            rest = after;
        }
        let (whole, fraction) = digits.split_at(14);
        let text = format!("{}T{}.{fraction}0", &whole[..8], &whole[8..]);
        let after_zone = rest.strip_prefix('Z');
        let date = stamp(text.parse().ok()?, after_zone.map(|_| Offset::UTC))?;
        let end = path.len() - after_zone.unwrap_or(rest).len();
        (end > name && [0, 3].contains(&fraction.len())).then_some((date, start..end))
    })
}

/// The file's name, after as many of its folders as a pattern has.
fn file_with_folders(file: &Path, pattern: &str) -> Result<String> {
    let path = path::absolute(file).at(file)?;
    let above = path.components().count().saturating_sub(pattern.split('/').count());
    Ok(PathBuf::from_iter(path.components().skip(above)).to_string_lossy().into_owned())
}

/// Reads `strftime`'s fields, anywhere in the text. A `*` stands for anything.
fn by_pattern(mut text: &str, pattern: &str) -> Option<Timestamp> {
    let (pieces, mut found) = (Vec::from_iter(pattern.split('*')), Vec::new());
    for piece in &pieces {
        let fits = |start: usize| {
            let end = start + BrokenDownTime::parse_prefix(piece, &text[start..]).ok()?.1;
            let cuts_number =
                text.get(..end)?.ends_with(char::is_numeric) && text[end..].starts_with(char::is_numeric);
            (!cuts_number).then_some(start..end)
        };
        let span = starts(text).chain([text.len()]).find_map(fits)?;
        found.push(&text[span.clone()]);
        text = &text[span.end..];
    }
    let time = BrokenDownTime::parse(pieces.join("|"), found.join("|")).ok()?;
    match time.timestamp() {
        Some(instant) => stamp(Offset::UTC.to_datetime(instant), Some(Offset::UTC)),
        None => stamp(time.to_datetime().ok().filter(|_| time.minute().is_some())?, time.offset()),
    }
}

/// The places in a text that are not inside a number.
fn starts(text: &str) -> impl Iterator<Item = usize> {
    let is_inside = |place: usize| {
        text[..place].ends_with(char::is_numeric) && text[place..].starts_with(char::is_numeric)
    };
    text.char_indices().map(|(place, _)| place).filter(move |place| !is_inside(*place))
}

fn stamp(civil: DateTime, offset: Option<Offset>) -> Option<Timestamp> {
    let nanoseconds =
        offset.unwrap_or(Offset::UTC).to_timestamp(civil).ok()?.as_nanosecond().try_into().ok()?;
    Some(Timestamp { nanoseconds, offset: offset.map(Offset::seconds) }).filter(is_plausible)
}

fn is_plausible(date: &Timestamp) -> bool {
    let instant = jiff::Timestamp::from_nanosecond(date.nanoseconds.into());
    instant.is_ok_and(|instant| YEARS.contains(&Offset::UTC.to_datetime(instant).year()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recorders_paths_give_a_time_and_a_camera() {
        for (path, time, name) in [
            ("2026-03-01/08/door/59.30.mp4", "2026-03-01T08:59:30+00:00", "door"),
            ("site/2026-03-01/08/cam2/59.30.mp4", "2026-03-01T08:59:30+00:00", "site/cam2"),
            ("door_20260301_085930.mp4", "2026-03-01T08:59:30", "door"),
            ("yard/2026/03/01/Yard_01_20260301085930.mp4", "2026-03-01T08:59:30", "yard/Yard_01"),
            ("3/2026-03-01/08-59-30.mkv", "2026-03-01T08:59:30", "3"),
            ("2026_0301_085930_012F.MP4", "2026-03-01T08:59:30", "F"),
            (
                "2026-03-01_09-00-00/2026-03-01_08-59-30-left_repeater.mp4",
                "2026-03-01T08:59:30",
                "left_repeater",
            ),
            ("RecM01_20260301_085930_090030_6D28808_A468F9.mp4", "2026-03-01T08:59:30", "RecM01"),
            ("PXL_20260301_085930250.mp4", "2026-03-01T08:59:30.25", "PXL"),
            ("20260301T085930Z.ts", "2026-03-01T08:59:30+00:00", ""),
            ("Tür 2026-03-01 at 08.59.30.mov", "2026-03-01T08:59:30", "Tür"),
        ] {
            assert_eq!(of(Path::new(path), None).unwrap().unwrap().to_string(), time, "{path}");
            assert_eq!(camera(Path::new(path)).unwrap(), Path::new(name), "{path}");
        }
    }

    #[test]
    fn other_numbers_are_no_time() {
        for path in [
            "2026-03-01/clip_000123.mp4",
            "20260301_085930/a.mp4",
            "19700101_000012.mp4",
            "20261301_085930.mp4",
            "2026-03-01.mp4",
        ] {
            assert!(
                of(Path::new(path), None).unwrap().is_none() && camera(Path::new(path)).is_none(),
                "{path}"
            );
        }
    }

    #[test]
    fn a_pattern_is_looked_for_and_must_fit() {
        let read = |path, pattern| check_pattern(pattern).and_then(|()| of(Path::new(path), Some(pattern)));
        let time = |path, pattern| read(path, pattern).unwrap().unwrap().to_string();
        assert_eq!(time("01.03.2026/cam7_085930.avi", "%d.%m.%Y/*_%H%M%S"), "2026-03-01T08:59:30");
        assert_eq!(time("door-1772355570.ts", "door-%s"), "2026-03-01T08:59:30+00:00");
        assert_eq!(time("260301-0859+0100.ts", "%y%m%d-%H%M%z"), "2026-03-01T08:59:00+01:00");
        assert!(read("a.mp4", "%Y%m%d%H%M").is_err() && read("20260301.mp4", "%Y%m%d").is_err());
        assert!(read("20260301_085930.mp4", "none").unwrap().is_none());
    }
}
