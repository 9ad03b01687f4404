//! Knowing a frame's exact duplicates.

use crate::ahead::on_wanted;
use crate::analyser::UNEVEN_DETECTIONS;
use crate::lossless::hash_pixels;
use crate::picture::Form;
use crate::{Analyser, Error, Frame, Object, Result, to_bytes};

/// What tells an exact duplicate of a frame.
pub struct Identity {
    /// Of its image file or its pixels, and of its objects. A frame of a video file has none.
    pub digest: Option<[u8; 32]>,
    /// The caller's detections.
    pub objects: Option<Vec<Object>>,
}

impl Analyser {
    /// As [`analyse_ahead`](Self::analyse_ahead), for frames that are stored exactly. Nothing is measured, but
    /// an image that cannot be decoded and a faulty annotation are refused just the same.
    pub fn identify_ahead<E: From<Error>>(
        &self,
        frames: impl Iterator<Item = std::result::Result<Frame, E>>,
        is_wanted: impl FnMut(&Frame) -> bool,
    ) -> impl Iterator<Item = std::result::Result<(Frame, Option<Identity>), E>> {
        on_wanted(self, frames, is_wanted, |this, frame| {
            this.identify(frame).map_err(|error| error.at(frame))
        })
    }

    fn identify(&self, frame: &Frame) -> Result<Identity> {
        if frame.objects.is_some() != self.has_callers_objects() {
            return Err(Error::Footage(UNEVEN_DETECTIONS.into()));
        }
        let objects = frame.objects.as_deref().map(|objects| self.checked_objects(objects)).transpose()?;
        self.checked_embedding(frame)?;
        let hash = match &frame.picture.form {
            Form::File(bytes, _) => Some(frame.picture.to_rgb().map(|_| blake3::hash(bytes))?),
            Form::Rgb(image) => Some(hash_pixels(image)),
            Form::Decoded(_) => None,
        };
        let digest = hash.map(|hash| blake3::hash(&to_bytes(&(hash.as_bytes(), &objects))).into());
        Ok(Identity { digest, objects })
    }
}
