//! The costly part of measuring a frame, as a function from bytes to bytes, so that another machine can do it.
//!
//! The layouts of requests and replies are in `docs/cluster-protocol.md`, and [`Measurer::version`] covers them.

use image::RgbImage;

use crate::detector::{MAX_OBJECTS, SIDE};
use crate::picture::resize;
use crate::{Detector, Error, Features, Notice, Object, Result, gist, to_bytes};

const GIST_SIDE: u32 = gist::SIDE as u32;

/// A frame squeezed to the sizes that GIST and the detector would squeeze it to, so that the answer is the same as
/// from the whole frame.
pub struct Request {
    for_gist: RgbImage,
    /// With the least score that is wanted.
    for_detector: Option<(f32, RgbImage)>,
}

/// Answers requests: with GIST, and if it has a detector, with objects too.
#[derive(Clone)]
pub struct Measurer(Option<(Detector, [u8; 32])>);

/// A frame's features, less those that a [`Measurer`] is to find.
pub struct Sketch {
    pub(crate) features: Features,
    /// The encoded [`Request`], unless the features are whole.
    pub request: Option<Vec<u8>>,
}

type Reply = (Vec<f32>, Option<Vec<Object>>);

impl Request {
    /// Squeezes a frame and packs it without loss, which halves even a busy street. On Wi-Fi the bytes set the frame
    /// rate.
    pub(crate) fn encode(image: &RgbImage, least_score: Option<f32>) -> Vec<u8> {
        let squeeze = |side| pack(&resize(image, side, side));
        to_bytes(&rayon::join(|| squeeze(GIST_SIDE), || least_score.map(|score| (score, squeeze(SIDE)))))
    }

    /// Reads what a [`Sketch`] asks.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let unpacked = |(for_gist, for_detector): Packed| {
            let for_detector = match for_detector {
                Some((score, packed)) => Some((score, unpack(packed, SIDE)?)),
                None => None,
            };
            Some(Self { for_gist: unpack(for_gist, GIST_SIDE)?, for_detector })
        };
        let request = postcard::from_bytes(bytes).ok().and_then(unpacked);
        request.ok_or_else(|| Error::Footage("this is not a request for a frame's signature".into()))
    }

    pub(crate) fn answer(&self, detector: Option<&Detector>) -> Result<Reply> {
        let objects = match (detector, &self.for_detector) {
            (Some(detector), Some((score, square))) => Some(detector.detect_in(square, *score)?),
            (None, Some(_)) => return Err(Error::Footage("this request needs a detector".into())),
            (_, None) => None,
        };
        Ok((gist::of_image(&self.for_gist), objects))
    }
}

type Packed<'a> = (&'a [u8], Option<(f32, &'a [u8])>);

impl Measurer {
    /// Finds the model and the runtime, if there is a detector, or fails.
    pub fn new(detector: Option<&Detector>, notice: Notice) -> Result<Self> {
        detector.map(|detector| Ok((detector.clone(), detector.prepare(notice)?))).transpose().map(Self)
    }

    /// `detect` or `gist`, as in a profile.
    pub fn name(&self) -> &'static str {
        if self.0.is_some() { "detect" } else { "gist" }
    }

    /// The start of the model's BLAKE3 digest.
    pub fn model(&self) -> Option<String> {
        self.0.as_ref().map(|(_, digest)| blake3::Hash::from(*digest).to_hex()[..16].into())
    }

    /// The release and the model. All settings come with each request.
    pub fn version(&self) -> String {
        [env!("CARGO_PKG_VERSION").into()].into_iter().chain(self.model()).collect::<Vec<_>>().join("+")
    }

    /// Returns the encoded reply.
    pub fn measure(&self, request: &Request) -> Result<Vec<u8>> {
        Ok(to_bytes(&request.answer(self.0.as_ref().map(|(detector, _)| detector))?))
    }

    /// Whether a reply has the form and the ranges of a true one. That does not show that it is true.
    pub fn is_sound(request: &[u8], reply: &[u8]) -> bool {
        let Ok((_, asked)) = postcard::from_bytes::<Packed>(request) else { return false };
        let Ok(((signature, objects), [])) = postcard::take_from_bytes::<Reply>(reply) else { return false };
        let is_share = |value: &f32| (0.0..=1.001).contains(value);
        let length: f32 = signature.iter().map(|value| value * value).sum();
        let are_objects_sound = match (asked, objects) {
            (Some((least_score, _)), Some(objects)) => {
                let is_sound = |object: &Object| {
                    (least_score..=1.0).contains(&object.score)
                        && object.bounds.is_some_and(|bounds| bounds.iter().all(is_share))
                        && Detector::is_label(&object.label)
                };
                objects.len() <= MAX_OBJECTS && objects.iter().all(is_sound)
            }
            (asked, given) => asked.is_none() && given.is_none(),
        };
        are_objects_sound
            && signature.len() == gist::LENGTH
            && signature.iter().all(is_share)
            && (length == 0.0 || (length - 1.0).abs() < 1e-3)
    }
}

impl Sketch {
    /// Adds the reply, if there was a request. Unless it `is_trusted`, [`Matcher::vet`](crate::Matcher::vet)
    /// measures the frame again before a link rests on it.
    pub fn complete(mut self, reply: Option<&[u8]>, is_trusted: bool) -> Result<Features> {
        if let Some(reply) = reply {
            let malformed = |_| Error::Footage("this is not a frame's signature".into());
            let (signature, objects): Reply = postcard::from_bytes(reply).map_err(malformed)?;
            self.features.signature = signature;
            self.features.objects = objects.or(self.features.objects);
            self.features.unconfirmed = self.request.filter(|_| !is_trusted).map(Into::into);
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

    #[test]
    fn a_request_keeps_every_pixel_and_a_cut_one_is_refused() {
        let frame = Street::new(1, 640, 360).frame(50);
        let bytes = Request::encode(&frame, Some(0.25));
        let Request { for_gist, for_detector } = Request::decode(&bytes).unwrap();
        assert!(
            for_gist == resize(&frame, 128, 128) && for_detector == Some((0.25, resize(&frame, 300, 300)))
        );
        assert!(bytes.len() < 3 * (300 * 300 + 128 * 128) / 2);
        assert!((0..bytes.len()).step_by(997).all(|length| Request::decode(&bytes[..length]).is_err()));
        for side in [127, 129] {
            let odd: Packed = (&pack(&RgbImage::new(side, side)), None);
            assert!(Request::decode(&to_bytes(&odd)).is_err());
        }
    }

    #[test]
    fn only_a_reply_that_could_be_true_is_sound() {
        let frame = Street::new(1, 160, 96).frame(0);
        let [plain, with_objects] = [None, Some(0.25)].map(|score| Request::encode(&frame, score));
        let signature = gist::of_image(&frame);
        let is_sound = |request: &[u8], reply: Reply| Measurer::is_sound(request, &to_bytes(&reply));
        assert!(is_sound(&plain, (signature.clone(), None)));
        assert!(!is_sound(&plain, (signature.clone(), Some(Vec::new()))));
        assert!(!is_sound(&with_objects, (signature.clone(), None)));
        for wrong in [vec![f32::NAN; 512], vec![0.5; 512], vec![1.0]] {
            assert!(!is_sound(&plain, (wrong, None)));
        }
        for (label, score, edge, is_true) in [
            ("car", 0.5, 1.0, true),
            ("dragon", 0.5, 1.0, false),
            ("car", 0.1, 1.0, false),
            ("car", f32::NAN, 1.0, false),
            ("car", 0.5, 7.0, false),
        ] {
            let object = Object { label: label.into(), score, bounds: Some([0.0, 0.0, edge, edge]) };
            assert_eq!(is_sound(&with_objects, (signature.clone(), Some(vec![object]))), is_true);
        }
    }
}
