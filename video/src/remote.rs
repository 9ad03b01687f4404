//! The costly part of measuring a frame, as a function from bytes to bytes, so that another machine can do it.
//!
//! The layouts of requests and replies are in `docs/formats/cluster.md`, and [`Measurer::version`] covers them.

use std::sync::Arc;

use image::RgbImage;
use serde::{Deserialize, Serialize};

use crate::objects::MAX_OBJECTS;
use crate::picture::{resize, to_jpeg};
use crate::{Detector, Error, Features, Listener, Object, Picture, Result, gist, to_bytes};

const GIST_SIDE: u32 = gist::SIDE as u32;
/// With colour at full resolution, the detector finds as much in such a JPEG as in the pixels.
const JPEG_QUALITY: u8 = 86;

/// A frame that has been shrunk for GIST or for the detector. This machine's own detector sees the same, so the
/// answer does not depend on who gives it.
#[derive(Serialize, Deserialize)]
pub struct Request<'a>(#[serde(borrow)] Question<'a>);

#[derive(Serialize, Deserialize)]
enum Question<'a> {
    Signature { packed: &'a [u8] },
    Objects { least_score: f32, jpeg: &'a [u8] },
}

/// Answers requests: for objects if it has a detector, and otherwise for GIST.
#[derive(Clone)]
pub struct Measurer(Option<(Detector, [u8; 32])>);

/// A frame's features, less those that a [`Measurer`] is to find.
pub struct Sketch {
    pub(crate) features: Features,
    /// The encoded [`Request`], unless the features will do as they are.
    pub request: Option<Arc<[u8]>>,
}

impl<'a> Request<'a> {
    pub(crate) fn for_signature(image: &RgbImage) -> Vec<u8> {
        to_bytes(&Question::Signature { packed: &pack(&resize(image, GIST_SIDE, GIST_SIDE)) })
    }

    pub(crate) fn for_objects(image: &RgbImage, detector: &Detector, least_score: f32) -> Result<Vec<u8>> {
        let (width, height) = detector.model(&())?.view(image.dimensions());
        crate::picture::check_size(width, height)?;
        let jpeg = &to_jpeg(&resize(image, width, height), JPEG_QUALITY)?;
        Ok(to_bytes(&Question::Objects { least_score, jpeg }))
    }

    /// Reads what a [`Sketch`] asks.
    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(|_| not_for("a frame"))
    }

    pub(crate) fn signature(&self) -> Result<Vec<f32>> {
        let square =
            if let Question::Signature { packed } = self.0 { unpack(packed, GIST_SIDE) } else { None };
        Ok(gist::of_image(&square.ok_or_else(|| not_for("a signature"))?))
    }

    pub(crate) fn objects(&self, detector: Option<&Detector>) -> Result<Vec<Object>> {
        let (&Question::Objects { least_score, jpeg }, Some(detector)) = (&self.0, detector) else {
            return Err(not_for("this detector"));
        };
        detector.detect(&Picture::from_file(jpeg.into())?, least_score)
    }
}

fn not_for(what: &str) -> Error {
    Error::Footage(format!("this is not a request for {what}"))
}

impl Measurer {
    /// Finds the model and the runtime, if there is a detector, or fails.
    pub fn new(detector: Option<&Detector>, listener: &dyn Listener) -> Result<Self> {
        detector.map(|detector| Ok((detector.clone(), detector.prepare(listener)?))).transpose().map(Self)
    }

    /// `detect` or `gist`, as in a profile.
    pub fn name(&self) -> &'static str {
        if self.0.is_some() { "detect" } else { "gist" }
    }

    /// The start of the digest of the model's fingerprint.
    pub fn model(&self) -> Option<String> {
        self.0.as_ref().map(|(_, digest)| blake3::Hash::from(*digest).to_hex()[..16].into())
    }

    /// The release and the model. All settings come with each request.
    pub fn version(&self) -> String {
        [env!("CARGO_PKG_VERSION").into()].into_iter().chain(self.model()).collect::<Vec<_>>().join("+")
    }

    /// Returns the encoded reply.
    pub fn measure(&self, request: &Request) -> Result<Vec<u8>> {
        Ok(match &self.0 {
            Some((detector, _)) => to_bytes(&request.objects(Some(detector))?),
            None => to_bytes(&request.signature()?),
        })
    }

    /// Whether a reply has the form and the ranges of a true one. That does not show that it is true.
    pub fn is_sound(&self, request: &[u8], reply: &[u8]) -> bool {
        let is_share = |value: &f32| (0.0..=1.001).contains(value);
        match (Request::decode(request).map(|request| request.0), &self.0) {
            (Ok(Question::Signature { .. }), None) => {
                let Ok((signature, [])) = postcard::take_from_bytes::<Vec<f32>>(reply) else { return false };
                let length: f32 = signature.iter().map(|value| value * value).sum();
                signature.len() == gist::LENGTH
                    && signature.iter().all(is_share)
                    && (length == 0.0 || (length - 1.0).abs() < 1e-3)
            }
            (Ok(Question::Objects { least_score, .. }), Some((detector, _))) => {
                let Ok((objects, [])) = postcard::take_from_bytes::<Vec<Object>>(reply) else { return false };
                let is_sound = |object: &Object| {
                    (least_score..=1.0).contains(&object.score)
                        && object.bounds.iter().flatten().all(is_share)
                        && detector.model(&()).is_ok_and(|model| model.classes().contains(&object.label))
                };
                objects.len() <= MAX_OBJECTS && objects.iter().all(is_sound)
            }
            _ => false,
        }
    }
}

impl Sketch {
    /// Adds the reply, if there was a request. Unless it `is_trusted`, [`Matcher::vet`](crate::Matcher::vet)
    /// measures the frame again before a link rests on it.
    pub fn complete(mut self, reply: Option<&[u8]>, is_trusted: bool) -> Result<Features> {
        let Some((request, reply)) = self.request.zip(reply) else { return Ok(self.features) };
        let malformed = |_| Error::Footage("this is not a reply about a frame".into());
        match (Request::decode(&request)?.0, &self.features.sighting) {
            (Question::Objects { .. }, Some(sighting)) => {
                sighting.hear(postcard::from_bytes(reply).map_err(malformed)?, is_trusted);
            }
            _ => {
                self.features.signature = postcard::from_bytes(reply).map_err(malformed)?;
                self.features.unconfirmed = (!is_trusted).then_some(request);
            }
        }
        Ok(self.features)
    }
}

/// Takes green from red and blue, and each row from the one below, and compresses what is left. PNG does not do the
/// first, and is a fifth larger.
fn pack(square: &RgbImage) -> Vec<u8> {
    let mut levels = square.as_raw().clone();
    shift_by_green(&mut levels, u8::wrapping_sub);
    let (first, rest) = levels.split_at(3 * square.width() as usize);
    let changes = rest.iter().zip(&levels).map(|(level, above)| level.wrapping_sub(*above));
    let residue: Vec<u8> = first.iter().copied().chain(changes).collect();
    zstd::bulk::compress(&residue, 1).expect("zstd takes any bytes")
}

fn unpack(packed: &[u8], side: u32) -> Option<RgbImage> {
    let row = 3 * side as usize;
    let mut levels = zstd::bulk::decompress(packed, row * side as usize).ok()?;
    levels.chunks_exact_mut(row).reduce(|above, row| {
        row.iter_mut().zip(&*above).for_each(|(level, above)| *level = level.wrapping_add(*above));
        row
    });
    shift_by_green(&mut levels, u8::wrapping_add);
    RgbImage::from_raw(side, side, levels)
}

fn shift_by_green(levels: &mut [u8], shift: impl Fn(u8, u8) -> u8) {
    for [red, green, blue] in levels.as_chunks_mut().0 {
        (*red, *blue) = (shift(*red, *green), shift(*blue, *green));
    }
}

#[cfg(test)]
mod tests {
    use ripplestream_datasets::footage::Street;

    use super::*;
    use crate::{Answer, Detect};

    struct Cars(Vec<String>);

    impl Detect for Cars {
        fn fingerprint(&self) -> String {
            "cars".into()
        }

        fn classes(&self) -> &[String] {
            &self.0
        }

        fn detect(&self, _: &RgbImage, _: f32) -> Answer<Vec<Object>> {
            Ok(Vec::new())
        }
    }

    #[test]
    fn a_request_gives_the_signature_of_the_whole_frame_and_a_cut_one_is_refused() {
        let frame = Street::new(1, 640, 360).frame(50);
        let bytes = Request::for_signature(&frame);
        assert_eq!(Request::decode(&bytes).unwrap().signature().unwrap(), gist::of_image(&frame));
        assert!(bytes.len() < 3 * 128 * 128 / 2);
        assert!((0..bytes.len()).step_by(997).all(|length| Request::decode(&bytes[..length]).is_err()));
        for side in [127, 129] {
            assert!(
                Request(Question::Signature { packed: &pack(&RgbImage::new(side, side)) })
                    .signature()
                    .is_err()
            );
        }
    }

    #[test]
    fn only_a_reply_that_could_be_true_is_sound() {
        let frame = Street::new(1, 160, 96).frame(0);
        let (measurer, request) = (Measurer::new(None, &()).unwrap(), Request::for_signature(&frame));
        assert!(measurer.is_sound(&request, &to_bytes(&gist::of_image(&frame))));
        for wrong in [vec![f32::NAN; 512], vec![0.5; 512], vec![1.0]] {
            assert!(!measurer.is_sound(&request, &to_bytes(&wrong)));
        }

        let detector = Detector::of(Cars(vec!["car".into()]));
        let measurer = Measurer::new(Some(&detector), &()).unwrap();
        let request = Request::for_objects(&frame, &detector, 0.25).unwrap();
        assert!(!measurer.is_sound(&request, &to_bytes(&gist::of_image(&frame))));
        for (label, score, edge, is_true) in [
            ("car", 0.5, 1.0, true),
            ("dragon", 0.5, 1.0, false),
            ("car", 0.1, 1.0, false),
            ("car", f32::NAN, 1.0, false),
            ("car", 0.5, 7.0, false),
        ] {
            let object = Object { label: label.into(), score, bounds: Some([0.0, 0.0, edge, edge]) };
            assert_eq!(measurer.is_sound(&request, &to_bytes(&vec![object])), is_true);
        }
    }
}
