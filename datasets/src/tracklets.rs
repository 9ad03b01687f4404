//! KITTI's labels, which are cuboids around the laser scanner, as boxes in a camera's picture.

use std::collections::HashMap;
use std::path::Path;
use std::str::FromStr;

use roxmltree::{Document, Node, ParsingOptions};

use crate::error::in_file;
use crate::files::read_text;
use crate::{Error, Result};

/// What is nearer to the camera than this many metres is cut off, as what is behind it must be.
const NEAR: f64 = 0.1;

type Point = [f64; 3];

/// An object in one frame, as KITTI labelled it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Label {
    /// The object's number, which is the same in every frame of the drive.
    pub tracklet: usize,
    /// `Car`, `Cyclist`, `Tram` and so on.
    pub label: String,
    /// Its left, top, right and bottom, as shares of the frame.
    pub bounds: [f64; 4],
}

pub(crate) struct Camera {
    rotation: [f64; 9],
    translation: Point,
    rectification: [f64; 9],
    projection: [f64; 12],
    size: [f64; 2],
}

impl Camera {
    /// `folder` has the day's calibration.
    pub fn read(folder: &Path, camera: u8) -> Result<Self> {
        let (scanner, cameras) = (folder.join("calib_velo_to_cam.txt"), folder.join("calib_cam_to_cam.txt"));
        Ok(Self {
            rotation: calibration(&scanner, "R")?,
            translation: calibration(&scanner, "T")?,
            rectification: calibration(&cameras, "R_rect_00")?,
            projection: calibration(&cameras, &format!("P_rect_0{camera}"))?,
            size: calibration(&cameras, &format!("S_rect_0{camera}"))?,
        })
    }

    /// A point's pixel times its depth, and its depth.
    fn project(&self, point: Point) -> Point {
        let turned = multiply(&self.rotation, point);
        let [x, y, z] =
            multiply(&self.rectification, [0, 1, 2].map(|axis| turned[axis] + self.translation[axis]));
        multiply(&self.projection, [x, y, z, 1.0])
    }

    /// The box around what is in view of a cuboid.
    fn bounds(&self, corners: [Point; 8]) -> Option<[f64; 4]> {
        let corners = corners.map(|corner| self.project(corner));
        let mut points: Vec<Point> = corners.into_iter().filter(|corner| corner[2] >= NEAR).collect();
        for front in points.clone() {
            for behind in corners.iter().filter(|corner| corner[2] < NEAR) {
                let share = (front[2] - NEAR) / (front[2] - behind[2]);
                points.push([0, 1, 2].map(|axis| front[axis] + share * (behind[axis] - front[axis])));
            }
        }
        let along = |axis: usize| {
            points.iter().map(move |point| (point[axis] / point[2] / self.size[axis]).clamp(0.0, 1.0))
        };
        let [left, top] = [0, 1].map(|axis| along(axis).fold(1.0, f64::min));
        let [right, bottom] = [0, 1].map(|axis| along(axis).fold(0.0, f64::max));
        (left < right && top < bottom).then_some([left, top, right, bottom])
    }
}

/// A matrix of three rows, times a vector.
fn multiply<const N: usize>(matrix: &[f64], vector: [f64; N]) -> Point {
    [0, 1, 2].map(|row| matrix[row * N..].iter().zip(vector).map(|(a, b)| a * b).sum())
}

/// The numbers on the line `KEY: ...`.
fn calibration<const N: usize>(file: &Path, key: &str) -> Result<[f64; N]> {
    if !file.exists() {
        return Err(Error::Absent(format!(
            "{} does not exist; the labels need the day's calibration",
            file.display()
        )));
    }
    let text = read_text(file)?;
    let line = text.split(['\r', '\n']).find_map(|line| line.trim().strip_prefix(key)?.strip_prefix(':'));
    let number = |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite());
    let numbers = line
        .and_then(|line| line.split_whitespace().map(number).collect::<Option<Vec<_>>>()?.try_into().ok());
    numbers.ok_or_else(|| in_file(file, format!("it has no line \"{key}:\" with {N} numbers")))
}

/// The labels of each frame that has any, by its number.
pub(crate) fn read(file: &Path, camera: &Camera) -> Result<HashMap<u64, Vec<Label>>> {
    let text = read_text(file)?;
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(&text, options).map_err(|error| in_file(file, error))?;
    labels(document.root_element(), camera).map_err(|fault| in_file(file, fault))
}

type Parsed<T> = std::result::Result<T, String>;

fn labels(root: Node, camera: &Camera) -> Parsed<HashMap<u64, Vec<Label>>> {
    let mut labels = HashMap::<_, Vec<_>>::new();
    for (tracklet, object) in items(root, "tracklets")?.enumerate() {
        let label: String = value(object, "objectType")?;
        let size = [number(object, "l")?, number(object, "w")?, number(object, "h")?];
        let first = u64::from(value::<u32>(object, "first_frame")?);
        for (frame, pose) in (first..).zip(items(object, "poses")?) {
            let place = [number(pose, "tx")?, number(pose, "ty")?, number(pose, "tz")?];
            if let Some(bounds) = camera.bounds(cuboid(size, place, number(pose, "rz")?)) {
                labels.entry(frame).or_default().push(Label { tracklet, label: label.clone(), bounds });
            }
        }
    }
    Ok(labels)
}

/// The corners of a cuboid that stands on `place`, turned about the vertical.
fn cuboid([length, width, height]: Point, place: Point, yaw: f64) -> [Point; 8] {
    let (sin, cos) = yaw.sin_cos();
    std::array::from_fn(|corner| {
        let side = |axis: usize| ((corner >> axis) & 1) as f64;
        let (x, y) = (length * (side(0) - 0.5), width * (side(1) - 0.5));
        [place[0] + x * cos - y * sin, place[1] + x * sin + y * cos, place[2] + height * side(2)]
    })
}

fn child<'a>(parent: Node<'a, 'a>, name: &str) -> Parsed<Node<'a, 'a>> {
    parent.children().find(|node| node.has_tag_name(name)).ok_or_else(|| fault(parent, name, "is missing"))
}

fn items<'a>(parent: Node<'a, 'a>, list: &str) -> Parsed<impl Iterator<Item = Node<'a, 'a>>> {
    Ok(child(parent, list)?.children().filter(|node| node.has_tag_name("item")))
}

fn value<T: FromStr>(parent: Node, name: &str) -> Parsed<T> {
    let node = child(parent, name)?;
    node.text()
        .and_then(|text| text.trim().parse().ok())
        .ok_or_else(|| fault(node, name, "has no valid value"))
}

fn number(parent: Node, name: &str) -> Parsed<f64> {
    Some(value::<f64>(parent, name)?)
        .filter(|number| number.is_finite())
        .ok_or_else(|| fault(parent, name, "is not finite"))
}

fn fault(node: Node, name: &str, what: &str) -> String {
    format!("line {}: <{name}> {what}", node.document().text_pos_at(node.range().start).row)
}
