//! The starts of recordings, in a form that can be written and read again and again.

use std::sync::OnceLock;

use ripplestream_errors::{Error, Result};
use ripplestream_store::{Input, Observer, Store};
use ripplestream_streams::inputs::{Feed, Source, bytes_of};
use ripplestream_streams::{Deviation, Figures};
use ripplestream_video::{Difference, Picture};

use super::files::Provenance;
use super::footage::{Limit, Origin, Recording};
use super::models::Models;
use super::run::Run;
use super::writer::Writer;
use super::{Annotation, Footage, Frames, Options};
use crate::claims::source_at;

/// Of many recordings, one is taken for each so many frames that are wanted.
const CLIP_FRAMES: u64 = 240;
/// Frames from memory are held, and may have this many pixels between them.
const HELD_PIXELS: usize = 400 << 20;

pub(crate) struct Clips {
    clips: Vec<Clip>,
    /// The size of all of the recordings, whole, if that is known.
    bytes_in: Option<u64>,
    models: OnceLock<Models>,
}

struct Clip {
    stream: String,
    content: Content,
    annotations: Option<Vec<Annotation>>,
    limit: Limit,
}

enum Content {
    Source(Source),
    Pictures(Vec<Picture>),
}

impl Clips {
    /// About so many frames in all, from recordings that are evenly spread.
    pub fn of_feeds(feeds: Vec<Feed>, frames: u64) -> Self {
        let bytes_in = Some(feeds.iter().map(Feed::bytes).sum());
        let named =
            |Feed { stream, sources, .. }| sources.into_iter().map(move |source| (stream.clone(), source));
        let all: Vec<(String, Source)> = feeds.into_iter().flat_map(named).collect();
        let stride = (all.len() as u64).div_ceil((frames / CLIP_FRAMES).max(1)).max(1) as usize;
        let frames = frames / all.len().div_ceil(stride).max(1) as u64;
        let clip = |(stream, source)| Clip::new(stream, Content::Source(source), None, frames);
        Self { clips: all.into_iter().step_by(stride).map(clip).collect(), bytes_in, models: OnceLock::new() }
    }

    /// The first frames of one recording.
    pub fn of(Footage { origin, annotations, .. }: Footage, frames: u64) -> Result<Self> {
        let of_source =
            |source: Source| (Some(bytes_of(source.files())), usize::MAX, Content::Source(source));
        let (bytes_in, annotated, content) = match origin {
            Origin::Path(path) => of_source(source_at(&path)?),
            Origin::Source(source, _) => of_source(source.clone()),
            Origin::Pictures(mut pictures) => {
                let (all, mut held, mut pixels) = (pictures.size_hint(), Vec::new(), 0);
                while (held.len() as u64) < frames
                    && pixels < HELD_PIXELS
                    && let Some(picture) = pictures.next().transpose()?
                {
                    pixels += picture.pixels();
                    held.push(picture);
                }
                let is_whole = pictures.next().is_none();
                let all = if is_whole { Some(held.len()) } else { all.1.filter(|most| *most == all.0) };
                let bytes =
                    held.iter().map(|it| it.file().map_or(3 * it.pixels(), |file| file.len())).sum::<usize>();
                let bytes_in = all.map(|all| (bytes as f64 * (all as f64 / held.len() as f64)) as u64);
                (bytes_in, if is_whole { usize::MAX } else { held.len() }, Content::Pictures(held))
            }
        };
        let annotations = annotations.map(|all| all.take(annotated).collect()).transpose()?;
        Ok(Self {
            clips: vec![Clip::new("sample".into(), content, annotations, frames)],
            bytes_in,
            models: OnceLock::new(),
        })
    }

    /// Whether any of their frames would be encoded, as image files never are.
    pub fn are_coded(&self) -> bool {
        self.clips.iter().any(|clip| match &clip.content {
            Content::Source(source) => source.members.is_none(),
            Content::Pictures(pictures) => pictures.iter().any(|picture| picture.file().is_none()),
        })
    }

    pub fn bytes_in(&self) -> Option<u64> {
        self.bytes_in
    }

    /// Writes them to a new store, in one commit.
    pub fn write(&self, store: &mut Store, options: &Options, observer: &dyn Observer) -> Result<Figures> {
        let models = self.models.get_or_init(|| {
            let models = options.models();
            Models { detector: models.detector.remembering(), ..models }
        });
        let mut transaction = store.begin()?;
        let run = Run { models: models.clone(), ..Run::new(&transaction, options, observer)? };
        for clip in &self.clips {
            let mut writer = Writer::open(&mut transaction, &clip.stream, None, &run)?;
            writer.timeline.is_in_order = true;
            let appended = writer.append(clip.footage())?;
            let bytes = match &clip.content {
                Content::Source(source) if !clip.limit.has_cut.get() => {
                    writer.add_files(&appended, &Provenance::of(source))?;
                    bytes_of(source.files())
                }
                _ => {
                    writer.add_frames(&appended)?;
                    appended.bytes
                }
            };
            writer.add_input(Input { bytes, digest: None, items: appended.frames() })?;
        }
        let figures = ripplestream_streams::commit(transaction)?.total;
        if figures.items == 0 {
            Err(Error::Data("there are no frames to tune for".into()))
        } else {
            Ok(figures)
        }
    }

    /// How the frames of a store that they were written to differ from them.
    pub fn compare(&self, store: &Store, options: &Options, observer: &dyn Observer) -> Result<Deviation> {
        let mut deviation = Deviation::default();
        for clips in self.clips.chunk_by(|a, b| a.stream == b.stream) {
            let mut stored = Frames::new(store.stream(&clips[0].stream)?, None, None)?;
            for clip in clips {
                clip.footage().read(options, observer, |Recording { frames, .. }| {
                    for (frame, stored) in frames.zip(&mut stored) {
                        let Difference { worst, mean, bias, .. } =
                            Difference::between(&frame?.picture, &stored?.picture, &options.rule.masks)?;
                        deviation.add(worst, mean, bias);
                        observer.step(0)?;
                    }
                    Ok(())
                })?;
            }
        }
        Ok(deviation)
    }
}

impl Clip {
    fn new(stream: String, content: Content, annotations: Option<Vec<Annotation>>, frames: u64) -> Self {
        Self { stream, content, annotations, limit: Limit { frames, has_cut: false.into() } }
    }

    fn footage(&self) -> Footage<'_> {
        let mut footage = match &self.content {
            Content::Source(source) => Footage::of(Origin::Source(source, 0)),
            Content::Pictures(pictures) => Footage::pictures(pictures.iter().cloned().map(Ok)),
        };
        footage.limit = Some(&self.limit);
        match &self.annotations {
            Some(annotations) => footage.annotated(annotations.iter().cloned().map(Ok)),
            None => footage,
        }
    }
}
