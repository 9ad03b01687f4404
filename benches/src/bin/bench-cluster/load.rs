//! The frames, and the initiator that sends them.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use image::imageops;
use ripplestream::Observer;
use ripplestream::cluster::{Outcome, Pipeline, Server, Task, Workflow};
use ripplestream::video::{self, Footage, Options, Picture, Preset};
use ripplestream_benches::Bench;
use ripplestream_video::{Analyser, Detector, Frame, Measurer, Sketch};

const DRIVE: &str = "data/kitti/2011_09_26/2011_09_26_drive_0001_sync/image_02/data";
const PATIENCE: Duration = Duration::from_secs(60);

/// Decoded frames, as a camera would give them, under the preset `semantic`.
#[derive(Clone)]
pub struct Load {
    pictures: Vec<Picture>,
    pub options: Options,
    pub analyser: Analyser,
    pub measurer: Measurer,
}

impl Load {
    pub fn kitti(bench: &Bench) -> Result<Self> {
        let mut files =
            fs::read_dir(bench.path(DRIVE))?.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
        files.sort();
        let decode = |file| {
            let image = Picture::from_file(fs::read(file)?.into())?.to_rgb()?;
            Ok(Picture::from_rgb(image.width(), image.height(), image.to_vec())?)
        };
        let pictures = files.iter().map(decode).collect::<Result<Vec<_>>>()?;
        let mut options = Options::default();
        (options.rule.preset, options.detector) = (Preset::Semantic, Some(bench.path("detector.onnx")));
        // No frame is then too far from the others to need the detector.
        (options.rule.threshold, options.rule.match_counts) = (Some(2.0), true);
        let first = Frame::new(pictures.first().context("the drive has no frames")?.clone());
        let analyser =
            Analyser::new(&options.rule, &Detector::new(options.detector.clone()), None, &first, &())?;
        let measurer = analyser.measurer()?.context("the rule needs no worker")?;
        Ok(Self { pictures, options, analyser, measurer })
    }

    /// Its first 30 frames, stretched to the size of the paper's.
    pub fn in_full_hd(&self) -> Result<Self> {
        let stretch = |picture: Picture| {
            let image = imageops::resize(&*picture.to_rgb()?, 1920, 1080, imageops::Triangle);
            Ok(Picture::from_rgb(1920, 1080, image.into_raw())?)
        };
        let pictures = self.pictures().take(30).map(stretch).collect::<Result<_>>()?;
        Ok(Self { pictures, ..self.clone() })
    }

    /// The drive, again and again.
    pub fn pictures(&self) -> impl Iterator<Item = Picture> {
        self.pictures.iter().cycle().cloned()
    }

    /// Deduplicates this many frames, as `ingest` does. Returns their links, and the frames a second.
    pub fn dedup(&self, frames: usize, options: &Options) -> Result<(Vec<u64>, f64)> {
        let (start, notices) = (Instant::now(), Notices::default());
        let result =
            video::dedup(Footage::pictures(self.pictures().take(frames).map(Ok)), options, &notices)?;
        let notices = notices.0.into_inner()?;
        ensure!(notices.is_empty(), "the workers did not do all the work: {notices:?}");
        Ok((result.links, frames as f64 / start.elapsed().as_secs_f64()))
    }
}

#[derive(Default)]
struct Notices(Mutex<Vec<String>>);

impl Observer for Notices {
    fn notice(&self, message: &str) {
        self.0.lock().into_iter().for_each(|mut all| all.push(message.into()));
    }
}

/// Sends frames one by one, and times each from before it is resized until its reply has been checked and read.
pub struct Initiator<'a> {
    pub pipeline: Pipeline,
    load: &'a Load,
    pictures: Box<dyn Iterator<Item = Picture> + 'a>,
    away: HashMap<u64, (Sketch, Instant)>,
    /// Of all requests so far.
    pub bytes: usize,
}

impl<'a> Initiator<'a> {
    /// Waits until this many workers are mapped.
    pub fn start(load: &'a Load, server: &Server, workers: usize) -> Result<Self> {
        let (measurer, judge) = (load.measurer.clone(), load.measurer.clone());
        let task = Task::remote(measurer.name())
            .version(&measurer.version())
            .check(move |request, reply| Ok(reply.is_some_and(|reply| judge.is_sound(request, reply))));
        let (pipeline, start) = (Pipeline::start(server, Workflow::new([task]))?, Instant::now());
        while pipeline.mapping().is_none_or(|mapping| mapping.tasks[measurer.name()].len() != workers) {
            ensure!(start.elapsed() < PATIENCE, "the workers did not join: {:?}", pipeline.notices());
            thread::sleep(Duration::from_millis(10));
        }
        Ok(Self { pipeline, load, pictures: Box::new(load.pictures()), away: HashMap::new(), bytes: 0 })
    }

    /// Keeps this many frames in flight, and returns the next to finish, with its response time.
    pub fn next(&mut self, in_flight: usize) -> Result<(Outcome, Duration)> {
        while self.away.len() < in_flight {
            let (frame, start) = (Frame::new(self.pictures.next().context("no frames")?), Instant::now());
            let sketch = self.load.analyser.sketch(&frame)?;
            let request = sketch.request.clone().context("a frame needs no worker")?;
            self.bytes += request.len();
            self.away.insert(self.pipeline.submit(request.to_vec())?, (sketch, start));
        }
        let outcome = self.pipeline.receive(PATIENCE).context("no worker answers")?;
        let (sketch, start) = self.away.remove(&outcome.id).context("a frame came back twice")?;
        sketch.complete(outcome.output.clone()?.as_deref(), true)?;
        Ok((outcome, start.elapsed()))
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
