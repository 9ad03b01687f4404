//! Running either layout of the model.

use image::RgbImage;
use ort::environment::Environment;
use ort::session::{Session, SessionOutputs};
use ort::value::TensorRef;

use super::labels::label;
use crate::Object;
use crate::picture::resize;

pub const SIDE: u32 = 300;
/// Of two boxes that overlap by more than this share of their union, only the better is an object.
const OVERLAP: f32 = 0.6;
pub const MAX_OBJECTS: usize = 100;

/// A fault is worded to follow the model's name.
type Result<T> = std::result::Result<T, String>;

pub(super) struct Network {
    session: Session,
    outputs: Outputs,
}

#[derive(Clone, Copy)]
enum Outputs {
    /// `boxes` and `scores` for every anchor, which are ours to sift.
    Anchors,
    /// The Model Zoo's finished detections, whose names end in this.
    Detections(&'static str),
}

impl Network {
    pub fn load(environment: &Environment, model: &[u8]) -> Result<Self> {
        let load = || -> ort::Result<Session> {
            Session::builder(environment)?.with_intra_threads(1)?.commit_from_memory(model)
        };
        let session = load().map_err(|error| format!("ONNX Runtime cannot load this model ({error})"))?;
        if session.inputs().len() != 1 {
            return Err("this is not an SSD model: it does not take one image".into());
        }
        let has = |name: &str| session.outputs().iter().any(|output| output.name() == name);
        let outputs =
            match ["", ":0"].into_iter().find(|suffix| has(&format!("detection_boxes{suffix}"))) {
                Some(suffix) => Outputs::Detections(suffix),
                None if has("boxes") && has("scores") => Outputs::Anchors,
                None => return Err(
                    "this is not an SSD model: it gives neither `boxes` and `scores` nor `detection_boxes`"
                        .into(),
                ),
            };
        Ok(Self { session, outputs })
    }

    pub fn run(&mut self, image: &RgbImage, least_score: f32) -> Result<Vec<Object>> {
        let pixels = resize(image, SIDE, SIDE);
        let failed = |error| format!("this model does not run on a 300x300 RGB image of bytes ({error})");
        let input =
            TensorRef::from_array_view(([1, SIDE as usize, SIDE as usize, 3], &*pixels)).map_err(failed)?;
        let outputs = self.session.run(ort::inputs![input]).map_err(failed)?;
        match self.outputs {
            Outputs::Anchors => sift(values(&outputs, "boxes")?, values(&outputs, "scores")?, least_score),
            Outputs::Detections(suffix) => {
                let [boxes, classes, scores, count] =
                    ["detection_boxes", "detection_classes", "detection_scores", "num_detections"]
                        .map(|name| values(&outputs, &format!("{name}{suffix}")));
                let found = boxes?.as_chunks().0.iter().zip(classes?).zip(scores?);
                let found = found.take(count?.first().map_or(0, |&count| count as usize));
                let found = found.filter(|(_, score)| **score >= least_score);
                Ok(found
                    .filter_map(|((corners, class), score)| object(*class as usize, *score, corners))
                    .collect())
            }
        }
    }
}

fn values<'a>(outputs: &'a SessionOutputs, name: &str) -> Result<&'a [f32]> {
    let tensor = outputs.get(name).and_then(|output| output.try_extract_tensor().ok());
    tensor.map(|(_, values)| values).ok_or_else(|| format!("this model has no output `{name}` of floats"))
}

/// Takes each anchor's best class, and then suppresses overlaps whatever their classes.
fn sift(boxes: &[f32], scores: &[f32], least_score: f32) -> Result<Vec<Object>> {
    let (boxes, (scores, rest)) = (boxes.as_chunks::<4>().0, scores.as_chunks::<91>());
    if boxes.len() != scores.len() || !rest.is_empty() {
        return Err("this model does not give 91 scores for each box".into());
    }
    let best = |(corners, scores): (&[f32; 4], &[f32; 91])| {
        // Class 0 is the background.
        let score = scores[1..].iter().fold(0.0, |best, &score| if score > best { score } else { best });
        let class =
            (score >= least_score).then(|| scores[1..].iter().position(|&other| other == score))??;
        object(1 + class, score, corners)
    };
    let mut candidates: Vec<Object> = boxes.iter().zip(scores).filter_map(best).collect();
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut objects: Vec<Object> = Vec::new();
    for candidate in candidates {
        let hides = |better: &Object| {
            better.bounds.zip(candidate.bounds).is_some_and(|(a, b)| overlap(a, b) > OVERLAP)
        };
        if objects.len() < MAX_OBJECTS && !objects.iter().any(hides) {
            objects.push(candidate);
        }
    }
    Ok(objects)
}

fn object(class: usize, score: f32, &[top, left, bottom, right]: &[f32; 4]) -> Option<Object> {
    let bounds = Some([left, top, right, bottom].map(|edge| edge.clamp(0.0, 1.0)));
    Some(Object { label: label(class)?.into(), score: score.min(1.0), bounds })
}

fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let area = |[left, top, right, bottom]: [f32; 4]| (right - left).max(0.0) * (bottom - top).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    shared / (area(a) + area(b) - shared)
}
