//! Timing each stage of deduplication by itself.

use std::path::Path;
use std::time::Duration;

use cpu_time::{ProcessTime, ThreadTime};
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Observer, PushOptions, Replica, Store};
use ripplestream_streams::inputs::bytes_of;
use ripplestream_streams::{Mode, Stats};
use ripplestream_video::source::Snippet;
use ripplestream_video::{Analyser, Background, Features, Matcher, Picture, Recorder, SECOND};
use similarity_core::Decision;

use super::footage::{Origin, Recording};
use super::{Footage, Options};
use crate::claims::source_at;

/// Encoding is timed on the first kept frames, which wait in memory until nothing else is running.
const SAMPLE_FRAMES: usize = 240;
const SAMPLE_PIXELS: usize = 128 << 20;

/// Processor time, on all threads, and what came of it.
#[derive(Default)]
pub struct Stages {
    /// The recording's mean rate.
    pub frames_per_second: f64,
    /// Of a frame, on average.
    pub pixels: f64,
    /// Decoding each frame.
    pub decode: Duration,
    /// Finding its objects, if the rule needs them.
    pub detect: Option<Duration>,
    /// Computing its signature.
    pub gist: Duration,
    /// Deciding about it.
    pub look_up: Duration,
    /// Encoding each frame that is kept.
    pub encode: Duration,
    /// Pushing that.
    pub push: Duration,
}

/// The frames that encoding is timed on.
struct Sample {
    analyser: Analyser,
    snippet: Snippet,
    frames: Vec<(Picture, Features)>,
}

/// Passes on progress, for a second reading whose notices have been given.
struct Again<'a>(&'a dyn Observer);

/// Reads a recording twice: into a store under `scratch`, for the true links and bytes, and then stage by stage.
pub fn time_stages(
    path: &Path,
    scratch: &Path,
    options: &Options,
    observer: &dyn Observer,
) -> Result<(Stats, Stages)> {
    let source = source_at(path)?;
    observer.expect(bytes_of(source.files()));
    let mut options = Options { cache: Some(scratch.join("cache")), ..options.clone() };
    options.name_a_preset();
    let mut store = Store::open_as(scratch.join("edge"), "edge")?;
    let stats = super::write(&mut store, "camera", Footage::path(path), Mode::Create, &options, observer)?;

    let (footage, again) = (Footage::of(Origin::Source(&source, 0)), Again(observer));
    let (mut stages, sample) = footage.read(&options, &again, |it| time_decisions(it, &options, &again))?;
    stages.encode = time_encoding(&sample, &options)?;
    let (mut replica, start) = (Replica::open(scratch.join("core"))?, ProcessTime::now());
    replica.push(&store, &PushOptions::default(), &())?;
    stages.push = start.elapsed().div_f64((stats.total.items - stats.total.linked).max(1) as f64);
    Ok((stats, stages))
}

fn time_decisions(
    recording: Recording,
    options: &Options,
    observer: &dyn Observer,
) -> Result<(Stages, Sample)> {
    let (mut frames, rule) = (recording.frames, &options.rule);
    let first = frames.next().transpose()?.ok_or_else(|| Error::Data("there are no frames".into()))?;
    // This also loads the model, which is no part of a frame's cost.
    let models = options.models();
    let (analyser, detector) = (options.analyser(&models, &first, observer)?, &models.detector);
    let detects = analyser.analyse(&first)?.sighting.is_some() && first.objects.is_none();
    let snippet =
        Snippet { packets: None, ..first.opens.clone().expect("a recording starts with a snippet") };
    let mut sample = Sample { analyser, snippet, frames: Vec::new() };
    let mut matcher = Matcher::new(rule, options.memory);

    let (start, mut end, mut count, mut pixels) = (first.time, first.time, 0, 0);
    let [mut copy, mut detect, mut gist, mut look_up] = [Duration::ZERO; 4];
    let clock = ProcessTime::now();
    for frame in [Ok(first)].into_iter().chain(frames) {
        let mut frame = frame?;
        let image = frame.picture.to_rgb()?;
        let rgb = timed(&mut copy, || Picture::from_rgb(image.width(), image.height(), image.to_vec()))?;
        let picture = std::mem::replace(&mut frame.picture, rgb);
        if detects {
            let least = (rule.score - rule.score_margin).max(0.1);
            frame.objects = Some(timed(&mut detect, || detector.detect(&frame.picture, least))?);
        }
        let features = timed(&mut gist, || sample.analyser.analyse(&frame))?;
        let is_kept = timed(&mut look_up, || matcher.offer(&features)) == Decision::Keep;
        (end, count, pixels) =
            (frame.time.saturating_add(frame.duration), count + 1, pixels + picture.pixels());
        if is_kept && sample.frames.len() < SAMPLE_FRAMES.min(SAMPLE_PIXELS / picture.pixels()) {
            sample.frames.push((picture, features));
        }
        observer.step(frame.bytes)?;
    }
    // A video file is decoded on other threads.
    let decode = clock.elapsed().saturating_sub(copy + detect + gist + look_up);
    let stages = Stages {
        frames_per_second: f64::from(count) * SECOND as f64 / (end - start).max(1) as f64,
        pixels: pixels as f64 / f64::from(count),
        decode: decode / count,
        detect: detects.then_some(detect / count),
        gist: gist / count,
        look_up: look_up / count,
        ..Stages::default()
    };
    Ok((stages, sample))
}

fn time_encoding(Sample { analyser, snippet, frames }: &Sample, options: &Options) -> Result<Duration> {
    // With no memory, the matcher has next to nothing to search.
    let (mut recorder, mut matcher) =
        (Recorder::new(snippet, analyser, options.coding(), None), Matcher::new(&options.rule, 0));
    let (mut background, start) = (Background::default(), ProcessTime::now());
    for (picture, features) in frames {
        recorder.offer(picture, features, &mut matcher, &mut background)?;
    }
    recorder.finish(&mut matcher)?;
    Ok(start.elapsed() / frames.len().max(1) as u32)
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = ThreadTime::now();
    let result = work();
    *total += start.elapsed();
    result
}

impl Observer for Again<'_> {
    fn advance(&self, work: u64) {
        self.0.advance(work);
    }

    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}
