//! Telling which files are footage.

use std::path::Path;

use ripplestream_errors::{Error, Result};
use ripplestream_streams::inputs::{Claim, Finder, Source, has_extension, head, is_pipe, is_text};

use ripplestream_video::is_image;

use crate::Video;

pub(crate) const IMAGES: &[&str] =
    &["bmp", "jfif", "jpe", "jpeg", "jpg", "pgm", "png", "pnm", "ppm", "tif", "tiff", "webp"];
const VIDEOS: &[&str] = &[
    "264", "3gp", "asf", "avi", "flv", "h264", "h265", "hevc", "m2ts", "m4v", "mjpeg", "mjpg", "mkv", "mov",
    "mp4", "mpeg", "mpg", "mts", "mxf", "ogv", "ts", "webm", "wmv", "y4m",
];

pub(crate) fn is_named_as_video(file: &Path) -> bool {
    has_extension(file, VIDEOS)
}

pub(crate) fn claim(file: &Path) -> Result<Option<Claim>> {
    Ok(if is_pipe(file)? {
        None
    } else if has_extension(file, IMAGES) {
        Some(Claim::Member)
    } else if is_named_as_video(file) && !starts_as_text(file)? {
        Some(Claim::Name)
    } else if is_frame_times(file) {
        Some(Claim::Companion)
    } else {
        head(file).is_ok_and(|head| is_image(&head)).then_some(Claim::Likeness)
    })
}

/// A `.ts` file may be a table too.
fn starts_as_text(file: &Path) -> Result<bool> {
    let head = head(file)?;
    Ok(is_text(&head) && !head.is_empty() && !head.contains(&0) && !head.starts_with(b"YUV4"))
}

/// A folder of frames reads its times itself. They lie among the frames or, as in KITTI, beside their folder.
fn is_frame_times(file: &Path) -> bool {
    let siblings = || file.with_file_name(".").read_dir().into_iter().flatten().flatten();
    file.ends_with("timestamps.txt")
        && (file.with_file_name("data").is_dir()
            || siblings().any(|sibling| has_extension(&sibling.path(), IMAGES)))
}

/// The one recording at a path.
pub(crate) fn source_at(path: &Path) -> Result<Source> {
    let finder = Finder { kinds: &[&Video], include: &[], joined_as: Some(""), store: Path::new("/") };
    let mut sources = finder.find(&[path])?.feeds.into_iter().flat_map(|feed| feed.sources);
    match (sources.next(), sources.next()) {
        (Some(source), None) if source.members.is_some() => Ok(source),
        (Some(source), None) if !is_pipe(&source.path)? && !starts_as_text(&source.path)? => Ok(source),
        _ => Err(Error::in_file(path, "this is not one video file or one folder of frames")),
    }
}
