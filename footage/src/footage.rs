//! Opening a recording, wherever it is.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use ripplestream_errors::{Error, Result};
use ripplestream_store::Observer;
use ripplestream_streams::inputs::{Source, bytes_of};
use ripplestream_video::source::{Images, Memory, Timestamp, Timestamps, VideoFile};
use ripplestream_video::{Frame, Picture};

use super::Options;
use super::annotations::{self, Annotation, Annotations};
use super::grown::Grown;
use super::records::Span;
use super::sifted::Sifted;
use crate::claims::source_at;

/// How many decoded frames of a video file may wait to be analysed.
const FRAMES_AHEAD: usize = 4;

/// One recording, with whatever the caller knows about its frames.
pub struct Footage<'a> {
    pub(super) origin: Origin<'a>,
    pub(super) annotations: Option<Annotations<'a>>,
    pub(super) limit: Option<&'a Limit>,
    pub(super) hints: Hints<'a>,
}

/// What has been found out about a source before it is read.
#[derive(Clone, Copy, Default)]
pub(super) struct Hints<'a> {
    /// When a video file starts.
    pub date: Option<Timestamp>,
    /// What the stream has of a video file that has grown.
    pub grown: Option<&'a Grown>,
    /// All of a folder's images, if some have been left out. Its `timestamps.txt` still counts those.
    pub listed: Option<&'a [PathBuf]>,
}

/// How a recording's clock relates to dates, or to its stream.
#[derive(Clone, Copy)]
pub(super) enum Anchor {
    None,
    /// The date of the first frame.
    Start(Timestamp),
    /// The date at which the clock reads 0.
    Epoch(Timestamp),
    /// The stream has the file's `earlier` frames, the first of which is at `origin` on the clock.
    Resumed {
        earlier: Span,
        origin: i64,
    },
}

/// Reading stops after so many frames or, in a video file, at the end of the snippet that has the last.
pub(super) struct Limit {
    pub frames: u64,
    /// Whether any frame has been left unread.
    pub has_cut: Cell<bool>,
}

pub(super) enum Origin<'a> {
    Path(PathBuf),
    /// With the number of its images to leave out.
    Source(&'a Source, usize),
    Pictures(Box<dyn Iterator<Item = Result<Picture>> + 'a>),
}

/// A recording that is being read.
pub(super) struct Recording<'a> {
    pub frames: Box<dyn Iterator<Item = Result<Frame>> + 'a>,
    pub anchor: Anchor,
    /// A video file's tracks that are neither its frames nor its sound.
    pub other_tracks: Vec<String>,
}

impl<'a> Footage<'a> {
    /// A video file, an image, or a folder of frames.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self::of(Origin::Path(path.into()))
    }

    /// Frames from memory. The iterator is advanced on the caller's thread, a few frames ahead at most.
    pub fn pictures(pictures: impl Iterator<Item = Result<Picture>> + 'a) -> Self {
        Self::of(Origin::Pictures(Box::new(pictures)))
    }

    /// Adds an annotation for each frame.
    #[must_use]
    pub fn annotated(self, annotations: impl Iterator<Item = Result<Annotation>> + 'a) -> Self {
        Self { annotations: Some(Box::new(annotations)), ..self }
    }

    pub(super) fn of(origin: Origin<'a>) -> Self {
        Self { origin, annotations: None, limit: None, hints: Hints::default() }
    }

    /// Hands the recording to `consume`. A video file is decoded on a thread of its own meanwhile.
    pub(super) fn read<T>(
        self,
        options: &Options,
        observer: &dyn Observer,
        consume: impl FnOnce(Recording) -> Result<T>,
    ) -> Result<T> {
        let from_file = options.annotations.as_deref().map(annotations::read).transpose()?;
        let skipped = if let Origin::Source(_, skipped) = self.origin { skipped } else { 0 };
        let annotations = self.annotations.or(from_file).map(|all| Box::new(all.skip(skipped)));
        let is_annotated = annotations.is_some();
        let consume = |recording: Recording| match self.limit {
            Some(limit) => {
                consume(Recording { frames: Box::new(limit.apply(recording.frames)), ..recording })
            }
            None => consume(recording),
        };
        let consume = |recording: Recording| match annotations {
            Some(annotations) => {
                let frames = annotations::attach(recording.frames, annotations, &options.rule, observer);
                consume(Recording { frames: Box::new(frames), ..recording })
            }
            None => consume(recording),
        };
        let period = options.period()?;
        match self.origin {
            Origin::Source(source, skipped) => {
                read_source(source, skipped, self.hints, is_annotated, options, observer, consume)
            }
            Origin::Path(path) => {
                let source = source_at(&path)?;
                observer.expect(bytes_of(source.files()));
                let sifted = Sifted::of(&source, options, observer)?;
                let hints = Hints { listed: sifted.listed, ..self.hints };
                read_source(&sifted.source, 0, hints, true, options, observer, consume)
                    .map_err(|error| sifted.explain(error))
            }
            Origin::Pictures(pictures) => {
                let mut memory =
                    Memory::new(period, options.coding().is_lossless(&options.rule) || options.is_exact());
                let frames = pictures.map(move |picture| Ok(memory.frame(picture?)?));
                consume(Recording {
                    frames: Box::new(frames),
                    anchor: Anchor::None,
                    other_tracks: Vec::new(),
                })
            }
        }
    }
}

impl Limit {
    /// A snippet of a video file is never cut, since its packets may be stored in place of its frames.
    ///
    /// The frames' bytes include their sound's, so that they tell how much of a file has been read.
    fn apply(&self, frames: impl Iterator<Item = Result<Frame>>) -> impl Iterator<Item = Result<Frame>> {
        let mut has_packets = false;
        frames.map_while(move |mut next| {
            let Ok(frame) = &mut next else { return Some(next) };
            if let Some(snippet) = &frame.opens {
                has_packets = snippet.lone_packets().is_some();
                let sound = snippet.sound.iter().flat_map(|sound| &sound.packets);
                frame.bytes += sound.map(|packet| packet.data.len() as u64).sum::<u64>();
            }
            self.has_cut.set(frame.number >= self.frames && (!has_packets || frame.opens.is_some()));
            (!self.has_cut.get()).then_some(next)
        })
    }
}

fn read_source<T>(
    source: &Source,
    skipped: usize,
    hints: Hints,
    is_quiet: bool,
    options: &Options,
    observer: &dyn Observer,
    consume: impl FnOnce(Recording) -> Result<T>,
) -> Result<T> {
    let notice = |message: &str| observer.tell(message);
    let Some(files) = &source.members else {
        let mut video = VideoFile::open(&source.path, &notice)?;
        let anchor = match hints.grown {
            Some(grown) => {
                Anchor::Resumed { earlier: grown.span, origin: video.resume(grown.known.clone())? }
            }
            None => hints.date.map_or(Anchor::None, Anchor::Start),
        };
        let other_tracks = video.other_tracks().into();
        let (sender, receiver) = mpsc::sync_channel(FRAMES_AHEAD);
        return thread::scope(|scope| {
            scope.spawn(move || {
                video.map(|frame| frame.map_err(Error::from)).try_for_each(|frame| sender.send(frame).ok())
            });
            consume(Recording { frames: Box::new(receiver.into_iter()), anchor, other_tracks })
        });
    };
    let listed = hints.listed.unwrap_or(files);
    let times = if options.fps.is_none() { Timestamps::find(listed)? } else { None };
    let times = times.map(|times| times.of_only(listed, files));
    let images = match &times {
        Some(times) => Images::at_times(files, times, options.period()?, &notice),
        None => Images::at_rate(files, options.period()?, &notice),
    };
    if times.is_none() && options.fps.is_none() && files.len() > 1 && !is_quiet {
        notice(&format!("{}: {}", source.path.display(), Options::default_rate_notice()));
    }
    let frames = Box::new(images.after(skipped).map(|frame| Ok(frame?)));
    consume(Recording {
        frames,
        anchor: times.map_or(Anchor::None, |times| Anchor::Epoch(times.start)),
        other_tracks: Vec::new(),
    })
}
