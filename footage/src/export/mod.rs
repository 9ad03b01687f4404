//! The ways out: the input files, a file that plays, a folder of every frame, and the representatives alone.

mod copy;
mod files;
mod folder;
mod frames;
mod movie;
mod representatives;
mod schedule;

use ripplestream_errors::{Error, Result};
use ripplestream_store::{Observer, Stream};
use ripplestream_streams::Export;
use ripplestream_streams::inputs::has_extension;
use ripplestream_streams::output::Output;

use super::read::Selection;
use crate::ExportOptions;

/// What users may ask for that is neither of our two containers, and surely no folder.
const OTHER_FILES: &[&str] = &[
    "avi", "csv", "gif", "jpeg", "jpg", "json", "jsonl", "m4v", "mov", "parquet", "png", "ts", "tsv", "webm",
    "zip",
];

/// Returns the number of frames or files written.
pub(crate) fn export(
    stream: Stream,
    request: &Export,
    video: &ExportOptions,
    observer: &dyn Observer,
) -> Result<u64> {
    let Export { path, force, from, to, exact, .. } = *request;
    if video.detector.is_some() && !video.representatives {
        return Err(Error::Usage("--detector needs --representatives".into()));
    }
    let is_movie = has_extension(path, &["mp4", "mkv"]);
    let changes =
        video.smooth || video.skip_gaps || video.no_sound || video.representatives || video.crf.is_some();
    let misuse = match is_movie {
        _ if video.files && changes => {
            Some("the input files come back as they were, and take no other setting")
        }
        _ if video.files => {
            (is_movie || has_extension(path, OTHER_FILES)).then_some("the input files go to a folder")
        }
        _ if exact && (video.smooth || video.representatives || video.crf.is_some_and(|crf| crf > 0)) => {
            Some("exact frames cannot be smoothed, given a CRF, or cut down to the representatives")
        }
        true => video.representatives.then_some("the representatives go to a folder, not to a video file"),
        false if has_extension(path, OTHER_FILES) => {
            Some("video goes to an .mp4 or .mkv file, or to a folder")
        }
        false => (video.smooth || video.skip_gaps || video.crf.is_some())
            .then_some("smoothing, skipping gaps and a CRF need an .mp4 or .mkv file"),
    };
    if let Some(misuse) = misuse {
        return Err(Error::Usage(format!("{}: {misuse}", path.display())));
    }
    video.crf.map_or(Ok(()), super::options::check_crf)?;

    let selection = Selection::new(stream, from, to)?;
    if video.files {
        return files::write(&selection, path, force, observer);
    }
    let selection = Selection { exact, ..selection };
    if selection.snippets().next().transpose()?.is_none() {
        return Err(no_frames(&selection));
    }
    let output = Output::new(path, force)?;
    let written = match (is_movie, video.representatives) {
        (true, _) => movie::write(&selection, &output.path(), video, observer)?,
        (false, true) => representatives::write(&selection, &output.path(), video, observer)?,
        (false, false) => frames::write(&selection, &output.path(), observer)?,
    };
    output.finish()?;
    Ok(written)
}

fn no_frames(selection: &Selection) -> Error {
    Error::Data(format!("stream {:?} has no frames in that time range", selection.stream.name()))
}
