//! Reading what SSD and YOLO models give.

use image::RgbImage;

use super::description::{Description, Output};
use super::network::{Network, Outputs};
use super::{Answer, Detect, labels};
use crate::objects::{MAX_OBJECTS, overlap};
use crate::{Object, to_bytes};

/// Of two boxes that overlap by more than this share of their union, only the better is an object.
const OVERLAP: f32 = 0.6;

pub(super) struct OnnxDetector {
    network: Network,
    /// The outputs that are read.
    outputs: Vec<String>,
    /// By their numbers from 0. One that is not used is empty.
    numbered: Vec<String>,
    classes: Vec<String>,
    fingerprint: String,
}

/// A box in shares of the model's input.
struct Candidate {
    class: usize,
    score: f32,
    bounds: [f32; 4],
}

impl OnnxDetector {
    /// Without a description, it is an SSD of COCO's classes.
    pub fn load(model: Vec<u8>, description: Option<Description>) -> Answer<Self> {
        let mut fingerprint = blake3::Hasher::new();
        fingerprint.update(&model).update(&description.as_ref().map(to_bytes).unwrap_or_default());
        let description = description.unwrap_or_default();
        if description.output == Some(Output::Embedding) {
            return Err("this is an embedding model, and no detector".into());
        }
        let is_yolo = description.is_yolo();
        let numbered = match description.classes.clone() {
            own if !own.is_empty() => own,
            _ => labels::coco().filter(|label| !is_yolo || !label.is_empty()).map(String::from).collect(),
        };
        let network = Network::load(model, description, if is_yolo { (640, 640) } else { (300, 300) })?;
        let outputs = match network.description.outputs.clone() {
            named if !named.is_empty() => named,
            _ if is_yolo => network.outputs.iter().take(1).cloned().collect(),
            _ => ssd_outputs(&network.outputs)?,
        };
        let classes = numbered.iter().filter(|label| !label.is_empty()).cloned().collect();
        Ok(Self { network, outputs, numbered, classes, fingerprint: fingerprint.finalize().to_string() })
    }

    fn candidates(&self, given: &Outputs, least_score: f32) -> Answer<Vec<Candidate>> {
        let values = |name: &str| given.floats(name).map(|(_, values)| values);
        let mut found = match (self.network.description.is_yolo(), &self.outputs[..]) {
            (true, [name]) => self.of_yolo(given.floats(name)?)?,
            (false, [boxes, scores]) => self.of_anchors(values(boxes)?, values(scores)?)?,
            (false, [boxes, classes, scores, count @ ..]) => {
                let count = count.first().map(|name| values(name)).transpose()?.and_then(<[f32]>::first);
                let all = values(boxes)?.as_chunks().0.iter().zip(values(classes)?).zip(values(scores)?);
                let all = all.take(count.map_or(usize::MAX, |&count| count as usize));
                all.filter_map(|((corners, &class), &score)| of_ssd(class as usize, score, corners)).collect()
            }
            _ => {
                return Err("`outputs` must name one output of a YOLO model, or two to four of an SSD".into());
            }
        };
        found.retain(|it| it.score >= least_score && it.bounds.iter().all(|edge| edge.is_finite()));
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(found)
    }

    /// Each anchor's best class, after the background's.
    fn of_anchors(&self, boxes: &[f32], scores: &[f32]) -> Answer<Vec<Candidate>> {
        let (boxes, width) = (boxes.as_chunks::<4>().0, self.numbered.len() + 1);
        if boxes.len() * width != scores.len() {
            return Err(
                format!("this model does not give {width} scores for each box; list its `classes`").into()
            );
        }
        let candidate = |(corners, scores): (_, &[f32])| {
            let (class, score) = best(scores[1..].iter().copied());
            of_ssd(class + 1, score, corners)
        };
        Ok(boxes.iter().zip(scores.chunks_exact(width)).filter_map(candidate).collect())
    }

    fn of_yolo(&self, (shape, values): (Vec<usize>, &[f32])) -> Answer<Vec<Candidate>> {
        let (output, classes) = (self.network.description.output, self.numbered.len());
        let fields = match output {
            Some(Output::Yolov5) => 5 + classes,
            Some(Output::Yolov8) => 4 + classes,
            _ => 6,
        };
        // The steps from one box to the next, and from one field to the next.
        let (boxes, down, across) = match shape[..] {
            [.., rows, boxes] if rows == fields && output == Some(Output::Yolov8) => (boxes, 1, boxes),
            [.., boxes, columns] if columns == fields => (boxes, fields, 1),
            _ => {
                let advice = "check `output` and `classes`";
                return Err(format!(
                    "its output of shape {shape:?} lacks {fields} numbers for a box; {advice}"
                )
                .into());
            }
        };
        let sides = <[u32; 2]>::from(self.network.size).map(|side| side as f32);
        let candidate = |number: usize| {
            let field = |field: usize| values[number * down + field * across];
            let [a, b, c, d] = [0, 1, 2, 3].map(|edge| field(edge) / sides[edge % 2]);
            if output == Some(Output::Yolov10) {
                return Candidate { class: field(5) as usize, score: field(4), bounds: [a, b, c, d] };
            }
            let (class, score) = best((fields - classes..fields).map(field));
            let score = if output == Some(Output::Yolov5) { score * field(4) } else { score };
            Candidate { class, score, bounds: [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0] }
        };
        Ok((0..boxes.min(values.len() / fields)).map(candidate).collect())
    }

    /// Whether it gives every anchor's box, and leaves the overlaps to us.
    fn gives_anchors(&self) -> bool {
        self.outputs.len() <= 2 && self.network.description.output != Some(Output::Yolov10)
    }
}

impl Detect for OnnxDetector {
    fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }

    fn classes(&self) -> &[String] {
        &self.classes
    }

    fn view(&self, size: (u32, u32)) -> (u32, u32) {
        self.network.view(size)
    }

    fn detect(&self, image: &RgbImage, least_score: f32) -> Answer<Vec<Object>> {
        let candidates = self.network.run(image, |given| self.candidates(given, least_score))?;
        let mut objects: Vec<Object> = Vec::new();
        for Candidate { class, score, bounds } in candidates {
            let Some(label) = self.numbered.get(class).filter(|label| !label.is_empty()) else { continue };
            let bounds = self.network.in_picture(bounds, image.dimensions());
            // SSD suppresses overlaps whatever their classes, and YOLO within each class.
            let hides = |better: &Object| {
                (better.label == *label || !self.network.description.is_yolo())
                    && better.bounds.is_some_and(|other| overlap(other, bounds) > OVERLAP)
            };
            if objects.len() < MAX_OBJECTS && !(self.gives_anchors() && objects.iter().any(hides)) {
                objects.push(Object { label: label.clone(), score: score.min(1.0), bounds: Some(bounds) });
            }
        }
        Ok(objects)
    }
}

/// The Model Zoo's finished detections, whose names may end in `:0`, or else a box and scores for every anchor.
fn ssd_outputs(all: &[String]) -> Answer<Vec<String>> {
    let finished = ["detection_boxes", "detection_classes", "detection_scores", "num_detections"];
    let [plain, older] = ["", ":0"].map(|suffix| finished.map(|name| format!("{name}{suffix}")).to_vec());
    let known = [plain, older, vec!["boxes".into(), "scores".into()]];
    let fault = "this is not an SSD model: it gives neither `boxes` and `scores` nor `detection_boxes`; \
                 describe another kind of model in a .toml file";
    Ok(known.into_iter().find(|names| names.iter().all(|name| all.contains(name))).ok_or(fault)?)
}

/// An SSD numbers its classes from 1, and starts a box with its top.
fn of_ssd(class: usize, score: f32, &[top, left, bottom, right]: &[f32; 4]) -> Option<Candidate> {
    Some(Candidate { class: class.checked_sub(1)?, score, bounds: [left, top, right, bottom] })
}

/// The first of the highest scores, after its place.
fn best(scores: impl Iterator<Item = f32>) -> (usize, f32) {
    scores.enumerate().fold((0, 0.0), |best, next| if next.1 > best.1 { next } else { best })
}
