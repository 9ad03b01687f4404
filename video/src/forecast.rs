//! Foreseeing which frames a decision will need the detector for, so that other threads or devices can run it.
//!
//! A wrong forecast costs only time: [`Matcher::vet`](crate::Matcher::vet) runs the detector wherever it is still needed.

use similarity_core::Plugin;

use crate::plugin::looks_the_same;
use crate::{Analyser, Frame, FramePlugin, Representative, Sketch};

/// A frame, with its sketch if it is wanted.
type Sketched<E> = Result<(Frame, Option<Sketch>), E>;

struct Forecast {
    plugin: FramePlugin,
    /// The last frame that looked different from the one before.
    distinct: Option<Representative>,
    /// The last frame that was too far from the one before it here to be linked, whatever its objects.
    anchor: Option<Representative>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It shares the objects of an earlier frame.
    Same,
    /// Its objects will decide whether it is linked.
    Near,
    /// It will be kept, and its objects matter only if a later frame is near it.
    Anchor,
}

/// Passes on some frames in order, and gives a request to the sketches of those whose objects will be needed.
pub(crate) fn forecast<E>(
    analyser: &Analyser,
    frames: impl Iterator<Item = Sketched<E>>,
) -> impl Iterator<Item = Sketched<E>> {
    let mut forecast =
        Forecast { plugin: FramePlugin(analyser.rule().clone()), distinct: None, anchor: None };
    let has_model = analyser.detector().is_some();
    let mut frames = frames
        .map(move |mut next| {
            let sketch = next.as_mut().ok().and_then(|(_, sketch)| sketch.as_mut()).filter(|_| has_model);
            (sketch.map(|sketch| forecast.role_of(sketch)), next)
        })
        .peekable();
    std::iter::from_fn(move || {
        let (role, mut next) = frames.next()?;
        let is_needed = match role {
            Some(Role::Anchor) => frames.peek().is_some_and(|(role, _)| *role == Some(Role::Near)),
            role => role == Some(Role::Near),
        };
        if is_needed && let Ok((_, Some(sketch))) = &mut next {
            sketch.request = sketch.features.sighting.as_ref().and_then(|sighting| sighting.request());
        }
        Some(next)
    })
}

impl Forecast {
    fn role_of(&mut self, Sketch { features: frame, .. }: &mut Sketch) -> Role {
        let rule = &self.plugin.0;
        // Whoever names classes or counts wants each frame to be looked at.
        let may_share =
            !rule.names_objects() && frame.sighting.as_ref().is_some_and(|it| it.request().is_some());
        let is_same = |last: &&Representative| last.shape == frame.shape && looks_the_same(frame, last, rule);
        if may_share && let Some(last) = self.distinct.as_ref().filter(is_same) {
            frame.sighting = last.sighting.clone();
            return Role::Same;
        }
        self.distinct = Some(self.plugin.keep(frame));
        if self.anchor.as_ref().is_some_and(|anchor| self.plugin.pictures_agree(frame, anchor)) {
            return Role::Near;
        }
        self.anchor = self.distinct.clone();
        Role::Anchor
    }
}
