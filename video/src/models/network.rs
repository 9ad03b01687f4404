//! An ONNX model that takes one picture, on any number of threads.

use std::sync::{Mutex, PoisonError};

use image::{Rgb, RgbImage, imageops};
use ort::session::{Session, SessionOutputs};
use ort::value::{DynValue, Tensor, TensorElementType};

use super::description::Description;
use super::{Answer, runtime};
use crate::picture::resize;

/// Each session has its own copy of the weights, and those may take this much between them.
const SESSION_BYTES: usize = 1 << 30;
const MAX_SIDE: u32 = 4096;
/// The bars around a picture, as YOLO was trained with them.
const BARS: Rgb<u8> = Rgb([114; 3]);

/// Its faults are worded to follow the model's name.
pub(super) struct Network {
    model: Vec<u8>,
    /// Each runs on one thread: a frame to a core is faster than two cores to a frame, and the results do
    /// not depend on how many cores there are.
    sessions: Vec<Mutex<Option<Session>>>,
    pub description: Description,
    pub size: (u32, u32),
    has_channels_first: bool,
    takes_bytes: bool,
    /// The names of its outputs.
    pub outputs: Vec<String>,
}

/// What a model gave.
pub(super) struct Outputs<'a>(SessionOutputs<'a>);

impl Network {
    /// `usual_size` is for a model that does not fix its size, and whose description names none.
    pub fn load(model: Vec<u8>, description: Description, usual_size: (u32, u32)) -> Answer<Self> {
        let session = start(&model)?;
        let [input] = session.inputs() else { return Err("this model does not take one image".into()) };
        let shape = input.dtype().tensor_shape().map_or(Vec::new(), |shape| shape.to_vec());
        let takes_bytes = input.dtype().tensor_type() == Some(TensorElementType::Uint8);
        let (has_channels_first, fixed) = match shape[..] {
            [_, 3, height, width] => (true, [width, height]),
            [_, height, width, 3] => (false, [width, height]),
            [] | [_, -1, _, _] => (!takes_bytes, [-1; 2]),
            _ => return Err(format!("its input has the shape {shape:?}, which is no RGB image's").into()),
        };
        let size = match (&description.size[..], fixed.map(u32::try_from)) {
            (&[width, height], _) | (_, [Ok(width), Ok(height)]) => (width, height),
            _ => usual_size,
        };
        if ![size.0, size.1].iter().all(|side| (1..=MAX_SIDE).contains(side)) {
            return Err(format!("the sides of its input must be from 1 to {MAX_SIDE} pixels").into());
        }
        let outputs = session.outputs().iter().map(|output| output.name().into()).collect();
        let count = (SESSION_BYTES / model.len().max(1)).clamp(1, rayon::current_num_threads() + 1);
        let mut first = Some(session);
        let sessions = (0..count).map(|_| Mutex::new(first.take())).collect();
        Ok(Self { model, sessions, description, size, has_channels_first, takes_bytes, outputs })
    }

    /// The size that a picture has within the input.
    pub fn view(&self, (width, height): (u32, u32)) -> (u32, u32) {
        if !self.description.letterbox.unwrap_or(self.description.is_yolo()) {
            return self.size;
        }
        let scale =
            f64::min(f64::from(self.size.0) / f64::from(width), f64::from(self.size.1) / f64::from(height));
        [width, height].map(|side| ((f64::from(side) * scale).round() as u32).max(1)).into()
    }

    /// Turns a box in shares of the input, left, top, right and bottom, into shares of a picture of this size.
    pub fn in_picture(&self, bounds: [f32; 4], picture: (u32, u32)) -> [f32; 4] {
        let (whole, part) = (<[u32; 2]>::from(self.size), <[u32; 2]>::from(self.view(picture)));
        std::array::from_fn(|edge| {
            let (whole, part) = (whole[edge % 2], part[edge % 2]);
            let bar = ((whole - part) / 2) as f32 / whole as f32;
            ((bounds[edge] - bar) * (whole as f32 / part as f32)).clamp(0.0, 1.0)
        })
    }

    /// Runs it on a picture, and has `read` take what it gives.
    pub fn run<T>(&self, image: &RgbImage, read: impl FnOnce(&Outputs) -> Answer<T>) -> Answer<T> {
        let input = self.input(image)?;
        let own = &self.sessions[rayon::current_thread_index().unwrap_or(0) % self.sessions.len()];
        let idle = self.sessions.iter().find_map(|session| session.try_lock().ok());
        let mut slot = idle.unwrap_or_else(|| own.lock().unwrap_or_else(PoisonError::into_inner));
        let session = match &mut *slot {
            Some(session) => session,
            none => none.insert(start(&self.model)?),
        };
        let (width, height) = self.size;
        let failed = |error| format!("this model does not run on a {width}x{height} RGB image ({error})");
        read(&Outputs(session.run(ort::inputs![input]).map_err(failed)?))
    }

    fn input(&self, image: &RgbImage) -> Answer<DynValue> {
        let (width, height) = self.view(image.dimensions());
        let mut framed = resize(image, width, height);
        if (width, height) != self.size {
            let picture =
                std::mem::replace(&mut framed, RgbImage::from_pixel(self.size.0, self.size.1, BARS));
            let corner = [self.size.0 - width, self.size.1 - height].map(|spare| i64::from(spare / 2));
            imageops::replace(&mut framed, &picture, corner[0], corner[1]);
        }
        let Description { bgr, white, mean, std, .. } = &self.description;
        if *bgr {
            framed.pixels_mut().for_each(|pixel| pixel.0.reverse());
        }
        Ok(if self.takes_bytes {
            Tensor::from_array(self.arranged(&framed, |level, _| level))?.into_dyn()
        } else {
            let scaled =
                |level: u8, channel: usize| (f32::from(level) / 255.0 * white - mean[channel]) / std[channel];
            Tensor::from_array(self.arranged(&framed, scaled))?.into_dyn()
        })
    }

    /// The input's shape, and its values in that order.
    fn arranged<T>(&self, image: &RgbImage, value: impl Fn(u8, usize) -> T) -> ([usize; 4], Vec<T>) {
        let (width, height) = (image.width() as usize, image.height() as usize);
        let (pixels, value) = (image.as_chunks::<3>().0, &value);
        if self.has_channels_first {
            let plane = |channel: usize| pixels.iter().map(move |pixel| value(pixel[channel], channel));
            ([1, 3, height, width], (0..3).flat_map(plane).collect())
        } else {
            let channels = |pixel: &[u8; 3]| [0, 1, 2].map(|channel| value(pixel[channel], channel));
            ([1, height, width, 3], pixels.iter().flat_map(channels).collect())
        }
    }
}

fn start(model: &[u8]) -> Answer<Session> {
    let environment = runtime::environment()?;
    let load = || -> ort::Result<Session> {
        Session::builder(environment)?.with_intra_threads(1)?.commit_from_memory(model)
    };
    Ok(load().map_err(|error| format!("ONNX Runtime cannot load this model ({error})"))?)
}

impl Outputs<'_> {
    /// An output's shape and values.
    pub fn floats(&self, name: &str) -> Answer<(Vec<usize>, &[f32])> {
        let tensor = self.0.get(name).and_then(|output| output.try_extract_tensor().ok());
        let (shape, values) = tensor.ok_or_else(|| format!("this model has no output `{name}` of floats"))?;
        Ok((shape.iter().map(|&length| length as usize).collect(), values))
    }
}
