//! Deciding about frames without storing them.

use ripplestream_errors::Result;
use ripplestream_store::Observer;
use ripplestream_video::Matcher;
use similarity_core::Decision;

use super::footage::Recording;
use super::{Footage, Options};

/// What [`dedup`] decided.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Deduplicated {
    /// For each frame, the number of the frame that stands in for it: its own if it is kept.
    pub links: Vec<u64>,
    /// For each frame, the greatest change to the mean of an 8x8 block that this makes, out of 255.
    pub changes: Vec<f32>,
}

/// Finds which frames of a recording can stand in for which.
///
/// With no preset named, it applies `guarded`. A new stream under the same preset would get the same links, except
/// in snippets for which the source's packets are cheaper, and where the codec's error would take one past the limit.
pub fn dedup(footage: Footage, options: &Options, observer: &dyn Observer) -> Result<Deduplicated> {
    options.check()?;
    footage.read(options, observer, |Recording { mut frames, .. }| {
        let mut result = Deduplicated::default();
        let Some(first) = frames.next().transpose()? else { return Ok(result) };
        let analyser = options.analyser(&options.models(), &first, observer)?;
        let mut matcher = Matcher::new(&options.rule, options.memory);
        let mut kept = Vec::new();
        let frames = [Ok(first)].into_iter().chain(frames);
        for analysed in super::analysed(&analyser, frames, |_| true, options, observer)? {
            let (frame, Some(mut features)) = analysed? else { continue };
            matcher.vet(&mut features, &analyser, |_| true)?;
            let link = match matcher.offer(&features) {
                Decision::Link(id) => kept[id as usize],
                Decision::Keep => {
                    kept.push(frame.number);
                    frame.number
                }
            };
            result.links.push(link);
            result.changes.push(matcher.last_change());
            observer.step(frame.bytes)?;
        }
        Ok(result)
    })
}
