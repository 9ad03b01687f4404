//! The representatives alone, as a training set.

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use ripplestream_errors::{At, Result};
use ripplestream_store::Observer;
use ripplestream_streams::text::count;
use ripplestream_video::{Detector, Object, Rule};
use serde_json::{Value, json};

use super::folder::{Folder, origin_cells, text_cell, time_cells};
use crate::ExportOptions;
use crate::models::remembered_detector;
use crate::pictures::{Pictures, Shown};
use crate::read::Selection;
use crate::records::{Entry, Place};

const HEADER: [&str; 9] = [
    "frame",
    "file",
    "seconds",
    "time",
    "frames",
    "stands_for",
    "objects",
    "representative",
    "representative_stream",
];

/// The first selected frame that shows a picture, and the numbers of all that do.
type Uses = (Entry, Vec<RangeInclusive<u64>>);

pub(super) fn write(
    selection: &Selection,
    path: &Path,
    options: &ExportOptions,
    observer: &dyn Observer,
) -> Result<u64> {
    let mut folder = Folder::create(path, selection, &HEADER)?;
    let uses = uses(selection)?;
    observer.expect(uses.len() as u64);
    let detector = Detector::new(options.detector.clone());
    let mut remembered = BTreeMap::new();
    let (mut pictures, mut coco, mut unexamined) =
        (Pictures::new(selection.stream.clone()), Coco::default(), 0);
    for (place, (frame, runs)) in &uses {
        let shown = pictures.get_as(*place, frame.shape)?;
        let objects = match stored_objects(&shown, place) {
            Some(objects) => objects,
            None => {
                // The ingest left its detector out wherever no decision needed it.
                let found = shown.label.found.as_ref();
                let of_ingest = found.filter(|_| options.detector.is_none()).and_then(|found| {
                    remembered
                        .entry(found.key)
                        .or_insert_with(|| remembered_detector(None, found.key))
                        .as_ref()
                });
                let score = found.map_or(Rule::default().score, |found| found.score);
                let model = of_ingest.or(detector.is_named().then_some(&detector));
                unexamined += u64::from(model.is_none());
                model.map_or(Ok(Vec::new()), |model| model.detect(&shown.picture, score))?
            }
        };
        let file = folder.add_file(frame, shown.picture.extension(), &shown.picture.to_file()?)?;
        coco.add(frame.number, &file, shown.picture.size()?, &objects);

        let frames: u64 = runs.iter().map(|run| run.end() - run.start() + 1).sum();
        // Not "3-5", which a spreadsheet would turn into a date.
        let runs = runs.iter().map(|run| match run.clone().into_inner() {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}..{last}"),
        });
        let labels: Vec<&str> = objects.iter().map(|object| &*object.label).collect();
        let [seconds, time] = time_cells(frame);
        let (runs, labels) = (runs.collect::<Vec<_>>().join(" "), text_cell(&labels.join(";")));
        let [origin, stream] = origin_cells(&shown, *place);
        let (number, frames) = (frame.number.to_string(), frames.to_string());
        folder.add_row(&[number, file, seconds, time, frames, runs, labels, origin, stream])?;
        observer.step(1)?;
    }
    if unexamined > 0 {
        let pictures = count(unexamined, "representative");
        observer
            .tell(&format!("no objects are listed for {pictures} stored without any; --detector finds them"));
    }
    let file = path.join("coco.json");
    fs::write(&file, coco.into_json().to_string()).at(&file)?;
    folder.finish()?;
    Ok(uses.len() as u64)
}

/// In order of storage, so that each reel is decoded once.
fn uses(selection: &Selection) -> Result<BTreeMap<Place, Uses>> {
    let mut uses = BTreeMap::<Place, Uses>::new();
    for snippet in selection.snippets() {
        for frame in snippet?.1.frames {
            let number = frame.number;
            let (_, runs) = uses.entry(frame.place).or_insert((frame, Vec::new()));
            let first = runs.pop_if(|run| run.end() + 1 == number).map_or(number, |run| *run.start());
            runs.push(first..=number);
        }
    }
    Ok(uses)
}

fn stored_objects(shown: &Shown, place: &Place) -> Option<Vec<Object>> {
    let (least, objects) = (shown.label.found.as_ref()?.score, shown.label.objects(place.picture)?);
    Some(objects.iter().filter(|object| object.score >= least).cloned().collect())
}

/// Detections in the COCO data set's JSON layout, which training tools read.
#[derive(Default)]
struct Coco {
    images: Vec<Value>,
    annotations: Vec<Value>,
    categories: Vec<String>,
}

impl Coco {
    fn add(&mut self, id: u64, file: &str, (width, height): (u32, u32), objects: &[Object]) {
        self.images.push(json!({ "id": id, "file_name": file, "width": width, "height": height }));
        for Object { label, score, bounds } in objects {
            let Some([left, top, right, bottom]) = *bounds else { continue };
            if !self.categories.contains(label) {
                self.categories.push(label.clone());
            }
            let pixels = |share: f32, side: u32| (f64::from(share) * f64::from(side) * 10.0).round() / 10.0;
            let size = [pixels(right - left, width), pixels(bottom - top, height)];
            self.annotations.push(json!({
                "id": self.annotations.len() + 1,
                "image_id": id,
                "category_id": self.categories.iter().position(|known| known == label).map(|index| index + 1),
                "bbox": [pixels(left, width), pixels(top, height), size[0], size[1]],
                "area": (size[0] * size[1]).round(),
                "score": (f64::from(*score) * 1000.0).round() / 1000.0,
                "iscrowd": 0,
            }));
        }
    }

    fn into_json(self) -> Value {
        let categories: Vec<Value> =
            (1..).zip(self.categories).map(|(id, name)| json!({ "id": id, "name": name })).collect();
        json!({ "info": {}, "images": self.images, "annotations": self.annotations, "categories": categories })
    }
}
