//! What a user tells of an ONNX model: how it takes a picture, and what it gives. `model.toml` explains the keys.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ripplestream_settings::{Document, Fault, Given, Options, utf8};
use serde::Serialize;

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Options)]
pub(super) struct Description {
    /// The ONNX file.
    #[serde(skip)]
    pub model: Option<PathBuf>,
    /// What it gives.
    pub output: Option<Output>,
    /// The width and height of its input, unless the model fixes them.
    #[option(commas)]
    pub size: Vec<u32>,
    /// It takes blue, green and red, in that order.
    pub bgr: bool,
    /// The number that white is, before the mean and the deviation apply.
    pub white: f32,
    /// What is taken from each channel.
    #[option(commas)]
    pub mean: Vec<f32>,
    /// What each channel is then divided by.
    #[option(commas)]
    pub std: Vec<f32>,
    /// The picture keeps its proportions, between grey bars.
    #[option(set = Self::set_letterbox)]
    pub letterbox: Option<bool>,
    /// The names of the outputs that are read.
    #[option(commas)]
    pub outputs: Vec<String>,
    /// A detector's classes, in its order.
    #[option(commas)]
    pub classes: Vec<String>,
    /// The side of a vision transformer's patches, in pixels.
    pub patch: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) enum Output {
    Ssd,
    Yolov5,
    Yolov8,
    Yolov10,
    Embedding,
}

const OUTPUTS: &str = "ssd, yolov5, yolov8, yolov10 or embedding";

impl FromStr for Output {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Self, String> {
        Ok(match &*name.to_lowercase() {
            "ssd" => Self::Ssd,
            "yolov5" => Self::Yolov5,
            "yolov8" => Self::Yolov8,
            "yolov10" => Self::Yolov10,
            "embedding" => Self::Embedding,
            _ => return Err(format!("give {OUTPUTS}, not {name:?}")),
        })
    }
}

impl Default for Description {
    fn default() -> Self {
        Self {
            model: None,
            output: None,
            size: Vec::new(),
            bgr: false,
            white: 1.0,
            mean: vec![0.0; 3],
            std: vec![1.0; 3],
            letterbox: None,
            outputs: Vec::new(),
            classes: Vec::new(),
            patch: None,
        }
    }
}

impl Description {
    pub fn is_one(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    }

    /// Reads a description, and returns it after the path of its model.
    pub fn read(path: &Path) -> Result<(PathBuf, Self)> {
        let (bytes, name) = (read(path)?, path.display().to_string());
        let parse = || {
            let (text, folder) = (utf8(bytes, &name)?, path.parent().unwrap_or(path));
            let mut keys = Document { text: &text, name: &name, folder, top_keys: &[] }.root()?;
            let mut description = Self::default();
            keys.read(&mut description, |_| true)?;
            keys.finish("a model's description")?;
            match description.fault() {
                Some((key, fault)) => Err(keys.fault(key, fault)),
                None => Ok(description),
            }
        };
        let description = parse().map_err(|fault: Fault| Error::Setting(fault.0))?;
        Ok((description.model.clone().unwrap_or_else(|| path.with_extension("onnx")), description))
    }

    fn set_letterbox(&mut self, given: Given) -> ripplestream_settings::Result<()> {
        given.switch().map(|is_on| self.letterbox = Some(is_on))
    }

    /// The first key that is wrong, and what to give for it.
    fn fault(&self) -> Option<(&'static str, String)> {
        let are_three = |values: &[f32], is_sound: fn(f32) -> bool| {
            values.len() == 3 && values.iter().copied().all(is_sound)
        };
        let checks = [
            ("output", self.output.is_some(), OUTPUTS),
            ("size", [0, 2].contains(&self.size.len()), "a width and a height"),
            ("white", self.white.is_normal(), "a number such as 1 or 255"),
            ("mean", are_three(&self.mean, f32::is_finite), "a number for each of three channels"),
            ("std", are_three(&self.std, f32::is_normal), "a number other than 0 for each of three channels"),
            ("patch", self.patch != Some(0), "a number of pixels"),
        ];
        checks
            .into_iter()
            .find(|(_, holds, _)| !holds)
            .map(|(key, _, wanted)| (key, format!("give {wanted}")))
    }

    pub fn is_yolo(&self) -> bool {
        matches!(self.output, Some(Output::Yolov5 | Output::Yolov8 | Output::Yolov10))
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path)
        .map_err(|error| Error::Model(format!("the model {} cannot be read: {error}", path.display())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_description_with_every_key_is_sound() {
        let (model, description) =
            Description::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("model.toml")).unwrap();
        assert!(model.ends_with("video/best.onnx") && description.is_yolo());
        assert_eq!(description.classes, ["fox", "hen"]);
    }
}
