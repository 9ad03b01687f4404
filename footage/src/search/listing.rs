//! A stream's frames as the rows of a table.

use std::collections::hash_map::{Entry as Slot, HashMap};

use ripplestream_errors::Result;
use ripplestream_store::{Observer, Stream};
use ripplestream_video::Object;

use super::FindOptions;
use super::sighter::{Sighter, stored_objects};
use crate::pictures::Pictures;
use crate::read::Selection;
use crate::records::{Entry, ReelLabel};

/// A frame without its picture.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListedFrame {
    /// Its place in the stream, from 0, in the order in which frames were written.
    pub number: u64,
    /// Nanoseconds since the first frame that was written to the stream.
    pub time: i64,
    /// For how many nanoseconds it is shown.
    pub duration: i64,
    /// Nanoseconds since 1970, if the recording has a date. One without a zone is read as UTC.
    pub date: Option<i64>,
    /// The name of the image file that it was.
    pub file: Option<String>,
    /// Whether it was replaced.
    pub is_link: bool,
    /// If so, the stream that its representative was written to, and its number there.
    pub representative: Option<(String, u64)>,
    /// What is in the picture that it shows.
    pub objects: Vec<Object>,
}

/// What is wanted of frames beyond their times and names. Each takes more reading.
#[derive(Clone, Copy)]
pub enum Listing<'a> {
    /// Nothing.
    Times,
    /// Their representatives.
    Representatives,
    /// Their objects, as [`find`](super::find) sees them.
    Objects {
        /// The least score, and the detector for the frames that were stored without objects.
        options: &'a FindOptions,
        /// Without this, those frames get none, and the observer is told.
        may_detect: bool,
    },
}

/// Shows `visit` a stream's frames in order of time, a snippet at a time.
pub fn list_frames(
    stream: &Stream,
    listing: Listing,
    observer: &dyn Observer,
    visit: &mut dyn FnMut(Vec<ListedFrame>) -> Result<()>,
) -> Result<()> {
    let selection = Selection::new(stream.clone(), None, None)?;
    let (stream, mut snippets) = (&selection.stream, selection.snippets());
    let Listing::Objects { options, may_detect } = listing else {
        return snippets.try_for_each(|snippet| visit(listed(stream, snippet?.1.frames, listing)?));
    };
    options.check()?;
    let (detector, mut pictures) =
        (options.plugins.detector_or(&options.detector), Pictures::new(stream.clone()));
    let mut sighter = Sighter::new(stream, &[], &detector, options, observer);
    let mut has_unexamined = false;
    let outcome = snippets.try_for_each(|snippet| {
        let entries = snippet?.1.frames;
        let objects = if may_detect {
            sighter.objects(&entries, &mut pictures)?
        } else {
            let (stored, _) = stored_objects(stream, &entries)?;
            has_unexamined |= stored.contains(&None);
            stored.into_iter().map(Option::unwrap_or_default).collect()
        };
        let mut frames = listed(stream, entries, listing)?;
        for (frame, objects) in frames.iter_mut().zip(objects) {
            frame.objects.extend(objects.into_iter().filter(|object| object.score >= options.score));
        }
        visit(frames)
    });
    sighter.finish(outcome.is_ok());
    if has_unexamined {
        observer.tell(&format!(
            "some frames of {:?} were stored without their objects, and have none here",
            stream.name()
        ));
    }
    outcome
}

fn listed(stream: &Stream, entries: Vec<Entry>, listing: Listing) -> Result<Vec<ListedFrame>> {
    let mut labels = HashMap::new();
    let listed = |Entry { number, time, duration, date, name: file, place, is_link, .. }| {
        let mut representative = None;
        if is_link && matches!(listing, Listing::Representatives) {
            let label = match labels.entry(place.reel) {
                Slot::Occupied(known) => known.into_mut(),
                Slot::Vacant(new) => new.insert(ReelLabel::read(stream.chain(), place.reel)?.0),
            };
            representative = label.frames.get(place.picture).map(|&number| (label.stream.clone(), number));
        }
        let date = date.map(|date| date.nanoseconds);
        Ok(ListedFrame { number, time, duration, date, file, is_link, representative, objects: Vec::new() })
    };
    entries.into_iter().map(listed).collect()
}
