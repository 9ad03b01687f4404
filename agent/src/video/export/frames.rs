//! Every frame as a file.

use std::path::Path;

use super::folder::{Folder, text_cell, time_cells};
use crate::video::read::{Frames, Selection};
use crate::{Observer, Result};

const HEADER: [&str; 7] =
    ["frame", "file", "seconds", "time", "replaced", "representative", "representative_stream"];

pub(super) fn write(selection: &Selection, path: &Path, observer: &dyn Observer) -> Result<u64> {
    let mut folder = Folder::create(path, selection, &HEADER)?;
    let (mut frames, total) = (Frames::of(selection), folder.frames);
    observer.expect(total);
    let mut previous = None;
    while let Some((frame, shown)) = frames.next_entry()? {
        let bytes = match previous.take() {
            Some((place, bytes)) if place == frame.place => bytes,
            _ => shown.picture.to_file()?,
        };
        let file = folder.add_file(&frame, &bytes)?;
        let [seconds, time] = time_cells(&frame);
        let (representative, stream) =
            (shown.label.frames[frame.place.picture], text_cell(&shown.label.stream));
        let replaced = frame.is_link.to_string();
        folder.add_row(&[
            frame.number.to_string(),
            file,
            seconds,
            time,
            replaced,
            representative.to_string(),
            stream,
        ])?;
        previous = Some((frame.place, bytes));
        observer.step(1)?;
    }
    folder.finish()?;
    Ok(total)
}
