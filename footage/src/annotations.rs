//! What a caller already knows about frames.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use ripplestream_errors::{At, Error, Result};
use ripplestream_store::Observer;
use ripplestream_video::{Frame, Object, Rule, SECOND};
use serde::Deserialize;

/// One frame's detections, embedding or time. Every frame of a recording must bring the same fields.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Annotation {
    /// Takes the place of the detector.
    pub objects: Option<Vec<Object>>,
    /// Takes the place of GIST, and of the detector unless the rule names classes or counts.
    pub embedding: Option<Vec<f32>>,
    /// The frame's time, from any origin. Video files have their own.
    pub seconds: Option<f64>,
}

pub(super) type Annotations<'a> = Box<dyn Iterator<Item = Result<Annotation>> + 'a>;

/// Reads a JSON Lines file.
pub(super) fn read(path: &Path) -> Result<Annotations<'_>> {
    let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(File::open(path).at(path)?);
    let lines = (1..).zip(BufReader::new(text).lines());
    let lines = lines.filter(|(_, line)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
    Ok(Box::new(lines.map(move |(number, line)| {
        serde_json::from_str(&line.at(path)?).map_err(|error| {
            let fault = error.to_string().replace(" at line 1 column ", " at column ");
            Error::Data(format!("{}, line {number}: {fault}", path.display()))
        })
    })))
}

/// Gives each frame its annotation, and fails if either runs out before the other.
pub(super) fn attach<'a>(
    mut frames: impl Iterator<Item = Result<Frame>> + 'a,
    mut annotations: Annotations<'a>,
    rule: &'a Rule,
    observer: &'a dyn Observer,
) -> impl Iterator<Item = Result<Frame>> + 'a {
    let (mut clock, mut has_objects) = (Clock::default(), false);
    // A caller's classes cannot be checked beforehand, and a misspelt one would match nothing.
    let mut unseen: Vec<&String> = rule.classes.iter().chain(&rule.always_keep).collect();
    std::iter::from_fn(move || match (frames.next(), annotations.next()) {
        (None, None) => {
            for class in unseen.drain(..).filter(|_| has_objects) {
                observer.tell(&format!("none of the detections is of the class {class:?}"));
            }
            None
        }
        (Some(Err(error)), _) | (_, Some(Err(error))) => Some(Err(error)),
        (None, Some(_)) => Some(Err(Error::Data("there are more annotations than frames".into()))),
        (Some(Ok(frame)), None) => Some(Err(Error::Data(format!("{frame}: the annotations end before it")))),
        (Some(Ok(mut frame)), Some(Ok(annotation))) => {
            (frame.objects, frame.embedding) = (annotation.objects, annotation.embedding);
            has_objects |= frame.objects.is_some();
            unseen.retain(|class| !frame.objects.iter().flatten().any(|object| object.is(class)));
            let timed = clock.set(&mut frame, annotation.seconds);
            Some(timed.map_err(|fault| Error::Data(format!("{frame}: {fault}"))).map(|()| frame))
        }
    })
}

/// The first and latest of the caller's times, once there has been a frame.
#[derive(Default)]
struct Clock(Option<Option<(f64, i64)>>);

impl Clock {
    fn set(&mut self, frame: &mut Frame, seconds: Option<f64>) -> std::result::Result<(), &'static str> {
        let known = self.0.get_or_insert(seconds.map(|first| (first, 0)));
        match (known, seconds) {
            (None, None) => Ok(()),
            (Some(_), _) if frame.path.is_some() && frame.picture.file().is_none() => {
                Err("a video file has its own times")
            }
            (Some((first, latest)), Some(seconds)) => {
                let time = ((seconds - *first) * SECOND as f64).round();
                if !(*latest as f64..1e18).contains(&time) {
                    return Err("its time is not a number, or steps back");
                }
                frame.time = time as i64;
                if frame.time > *latest {
                    frame.duration = frame.time - *latest;
                }
                *latest = frame.time;
                Ok(())
            }
            _ => Err("only some of the frames have times"),
        }
    }
}
