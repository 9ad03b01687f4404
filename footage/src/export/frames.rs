//! Every frame as a file.

use std::path::Path;

use ripplestream_errors::Result;
use ripplestream_store::Observer;

use super::folder::{Folder, origin_cells, time_cells};
use crate::read::{Frames, Selection};

const HEADER: [&str; 7] =
    ["frame", "file", "seconds", "time", "replaced", "representative", "representative_stream"];

pub(super) fn write(selection: &Selection, path: &Path, observer: &dyn Observer) -> Result<u64> {
    let mut folder = Folder::create(path, selection, &HEADER)?;
    let (mut frames, total) = (Frames::of(selection), folder.frames);
    observer.expect(total);
    let mut previous = None;
    while let Some((frame, shown)) = frames.next_entry()? {
        let bytes = match previous.take() {
            Some((shown, bytes)) if shown == (frame.place, frame.shape) => bytes,
            _ => shown.picture.to_file()?,
        };
        let file = folder.add_file(&frame, shown.picture.extension(), &bytes)?;
        let [seconds, time] = time_cells(&frame);
        let [origin, stream] = origin_cells(&shown, frame.place);
        let (number, replaced) = (frame.number.to_string(), frame.is_link.to_string());
        folder.add_row(&[number, file, seconds, time, replaced, origin, stream])?;
        previous = Some(((frame.place, frame.shape), bytes));
        observer.step(1)?;
    }
    folder.finish()?;
    Ok(total)
}
