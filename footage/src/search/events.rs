//! When a camera saw motion, or an object of some class.

use std::path::PathBuf;
use std::time::Duration;

use ripplestream_errors::{Error, Result};
use ripplestream_settings::Given;
use ripplestream_store::{Observer, Stream};
use ripplestream_video::{Detector, Mask, Rule, SECOND, Shots};
use serde::Serialize;

use super::sighter::{FAINTEST, Sighter};
use crate::pictures::Pictures;
use crate::read::Selection;
use crate::records::Entry;
use crate::survey::{FRAME_WORK, Surveys, digest_of, survey};
use crate::{KIND, Plugins};

const MOTION: &str = "motion";

/// What counts as seeing something.
#[derive(Clone, Debug, ripplestream_settings::Options)]
#[non_exhaustive]
pub struct FindOptions {
    /// Start at this time: ISO 8601, or seconds into the stream.
    #[option(value = "TIME")]
    pub from: Option<String>,
    /// Stop before this time.
    #[option(value = "TIME")]
    pub to: Option<String>,
    /// Join two events that are at most this far apart. The default is 1s.
    #[option(value = "DURATION", with = Given::duration)]
    pub gap: Duration,
    /// A region that is not looked at, such as a burnt-in clock, in pixels.
    #[option(key = "mask", value = "X,Y,WIDTH,HEIGHT", set = Self::set_masks)]
    pub masks: Vec<Mask>,
    /// The score from which a detection counts. The default is 0.5.
    pub score: f32,
    /// The model to look with, in place of the objects that were stored. By default, frames without any are shown
    /// to the ingest's own detector, or to the one that `RIPPLESTREAM_DETECTOR` names, or else to one that is downloaded.
    #[option(value = "MODEL")]
    pub detector: Option<PathBuf>,
    /// Models of your own.
    #[option(skip)]
    pub plugins: Plugins,
    /// Where what has been found is kept. By default `RIPPLESTREAM_CACHE`, or else the user's cache.
    #[option(skip)]
    pub cache: Option<PathBuf>,
}

impl Default for FindOptions {
    fn default() -> Self {
        Self {
            from: None,
            to: None,
            gap: Duration::from_secs(1),
            masks: Vec::new(),
            score: Rule::default().score,
            detector: None,
            plugins: Plugins::default(),
            cache: None,
        }
    }
}

impl FindOptions {
    pub(super) fn check(&self) -> Result<()> {
        if !(FAINTEST..=1.0).contains(&self.score) {
            return Err(Error::Usage(format!("the score must be from {FAINTEST} to 1, not {}", self.score)));
        }
        Ok(())
    }

    fn set_masks(&mut self, given: Given) -> ripplestream_settings::Result<()> {
        Mask::list(given).map(|masks| self.masks = masks)
    }
}

/// A range of time in which a camera saw what was asked for.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// The name of the stream.
    pub stream: String,
    /// The seconds into the stream at which its first frame is shown.
    pub start: f64,
    /// Those at which its last frame ends.
    pub stop: f64,
    /// How many of its frames show it.
    pub frames: u64,
    /// Its start in ISO 8601, if the recording has a date.
    pub date: Option<String>,
}

/// The events in those of some named streams that hold frames. `what` is `motion`, or classes between commas.
pub fn find(
    streams: &[(String, Stream)],
    what: &str,
    options: &FindOptions,
    observer: &dyn Observer,
) -> Result<Vec<Event>> {
    options.check()?;
    let cameras = Vec::from_iter(streams.iter().filter(|(_, stream)| stream.kind() == KIND));
    if cameras.is_empty() {
        streams.iter().try_for_each(|(_, stream)| stream.require_kind(KIND))?;
    }
    let (detector, mut events) = (options.plugins.detector_or(&options.detector), Vec::new());
    for (name, stream) in cameras {
        let selection = Selection::new(stream.clone(), options.from.as_deref(), options.to.as_deref())?;
        observer.expect(selection.candidates()?.iter().map(|it| it.view.items * FRAME_WORK).sum());
        let pictures = Pictures::new(selection.stream.clone());
        let mut watch =
            Watch { selection, pictures, options, observer, name, events: Vec::new(), end: i64::MIN };
        if what.trim().eq_ignore_ascii_case(MOTION) {
            watch.for_motion()?;
        } else {
            watch.for_classes(&Vec::from_iter(what.split(',')), &detector)?;
        }
        events.extend(watch.events);
    }
    Ok(events)
}

/// Going through one stream.
struct Watch<'a> {
    selection: Selection,
    pictures: Pictures,
    options: &'a FindOptions,
    observer: &'a dyn Observer,
    name: &'a str,
    events: Vec<Event>,
    /// That of the last event, in nanoseconds.
    end: i64,
}

impl Watch<'_> {
    fn for_motion(&mut self) -> Result<()> {
        let (options, stream) = (self.options, self.selection.stream.clone());
        let mut surveys = Surveys::<()>::open(options.cache.as_deref(), &stream, &(MOTION, &options.masks));
        let mut before: Option<Entry> = None;
        let watched = self.selection.snippets().try_for_each(|snippet| {
            // The frame before a snippet is what its first is compared with.
            let frames = Vec::from_iter(before.take().into_iter().chain(snippet?.1.frames));
            let shots = surveys.get(digest_of(&stream, frames.iter().map(|frame| frame.place))?, || {
                let shots = &mut Shots::between_motions(&options.masks);
                survey(&frames, &mut self.pictures, shots, self.observer, |_| Ok(()))
            })?;
            shots.iter().skip(1).for_each(|(first, ())| self.note(&frames[*first]));
            before = frames.last().cloned();
            Ok(self.observer.step(frames.len() as u64 * FRAME_WORK)?)
        });
        surveys.save(watched.is_ok() && self.is_whole(), self.observer);
        watched
    }

    fn for_classes(&mut self, classes: &[&str], detector: &Detector) -> Result<()> {
        let (stream, options) = (self.selection.stream.clone(), self.options);
        let mut sighter = Sighter::new(&stream, classes, detector, options, self.observer);
        let watched = self.selection.snippets().try_for_each(|snippet| {
            let frames = snippet?.1.frames;
            let seen = sighter.which_show(&frames, &mut self.pictures)?;
            frames.iter().zip(seen).filter(|(_, shows)| *shows).for_each(|(frame, _)| self.note(frame));
            Ok(self.observer.step(frames.len() as u64 * FRAME_WORK)?)
        });
        sighter.finish(watched.is_ok() && self.is_whole());
        watched
    }

    /// Adds a frame that shows what is looked for.
    fn note(&mut self, frame: &Entry) {
        let seconds = |time: i64| time as f64 / SECOND as f64;
        let is_near = i128::from(frame.time) - i128::from(self.end) <= self.options.gap.as_nanos() as i128;
        if !is_near || self.events.last().is_none_or(|last| seconds(frame.time) < last.start) {
            let (start, date) = (seconds(frame.time), frame.date.map(|date| date.to_string()));
            self.events.push(Event { stream: self.name.into(), start, stop: start, frames: 0, date });
            self.end = frame.time;
        }
        self.end = self.end.max(frame.time.saturating_add(frame.duration));
        if let Some(event) = self.events.last_mut() {
            (event.stop, event.frames) = (seconds(self.end), event.frames + 1);
        }
    }

    fn is_whole(&self) -> bool {
        self.options.from.is_none() && self.options.to.is_none()
    }
}
