//! The embedding models that come with RippleStream: GIST, and whatever an ONNX model gives.

use image::RgbImage;
use ndarray::{ArrayView3, Axis, s};

use super::description::{Description, Output};
use super::network::Network;
use super::{Answer, Embed, Embedding};
use crate::vectors::to_unit_length;
use crate::{gist, to_bytes};

/// A layout has so many cells across, and down.
const CELLS: (usize, usize) = (4, 3);

pub(super) struct Gist;

impl Embed for Gist {
    fn fingerprint(&self) -> String {
        "gist".into()
    }

    fn embed(&self, image: &RgbImage) -> Answer<Embedding> {
        Ok(Embedding { content: gist::of_image(image), layout: Vec::new() })
    }
}

pub(super) struct OnnxEmbedder {
    network: Network,
    output: String,
    fingerprint: String,
}

impl OnnxEmbedder {
    pub fn load(model: Vec<u8>, description: Description) -> Answer<Self> {
        if description.output != Some(Output::Embedding) {
            return Err("this is a detector, and no embedding model".into());
        }
        let fingerprint = blake3::Hasher::new().update(&model).update(&to_bytes(&description)).finalize();
        let network = Network::load(model, description, (224, 224))?;
        let output = network.description.outputs.first().or(network.outputs.first());
        let output = output.ok_or("this model gives nothing")?.clone();
        Ok(Self { network, output, fingerprint: fingerprint.to_string() })
    }

    /// Takes a vector, a transformer's tokens with the class token first, or a map of features for each channel.
    fn pool(&self, shape: &[usize], values: &[f32]) -> Answer<Embedding> {
        match *shape {
            _ if values.is_empty() => Err("its output is empty".into()),
            [_] | [1, _] | [1, _, 1, 1] => Ok(Embedding { content: values.into(), layout: Vec::new() }),
            [1, tokens, length] => {
                let content = values[..length].into();
                let Some(patch) = self.network.description.patch else {
                    return Ok(Embedding { content, layout: Vec::new() });
                };
                let [across, down] = <[u32; 2]>::from(self.network.size).map(|side| (side / patch) as usize);
                let first = tokens.checked_sub(across * down).filter(|first| *first < tokens);
                let first = first.ok_or("it does not give a token for each patch; check `patch`")?;
                let patches = ArrayView3::from_shape((down, across, length), &values[first * length..])?;
                Ok(Embedding { content, layout: layout(patches) })
            }
            [1, channels, down, across] => {
                let map = ArrayView3::from_shape((channels, down, across), values)?.permuted_axes([1, 2, 0]);
                Ok(Embedding { content: direction(map), layout: layout(map) })
            }
            _ => Err(format!("its output of shape {shape:?} is no vector, tokens or map of features").into()),
        }
    }
}

impl Embed for OnnxEmbedder {
    fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }

    fn embed(&self, image: &RgbImage) -> Answer<Embedding> {
        self.network.run(image, |given| {
            let (shape, values) = given.floats(&self.output)?;
            self.pool(&shape, values)
        })
    }
}

/// The direction of the features in each cell. The map's axes are its rows, its columns and the features.
fn layout(map: ArrayView3<f32>) -> Vec<f32> {
    let (down, across, _) = map.dim();
    let span = |cell: usize, cells: usize, all: usize| cell * all / cells..((cell + 1) * all).div_ceil(cells);
    let cell = |number: usize| {
        let (rows, columns) =
            (span(number / CELLS.0, CELLS.1, down), span(number % CELLS.0, CELLS.0, across));
        direction(map.slice(s![rows, columns, ..]))
    };
    (0..CELLS.0 * CELLS.1).flat_map(cell).collect()
}

fn direction(map: ArrayView3<f32>) -> Vec<f32> {
    let mut sum = map.sum_axis(Axis(0)).sum_axis(Axis(0)).to_vec();
    to_unit_length(&mut sum);
    sum
}
