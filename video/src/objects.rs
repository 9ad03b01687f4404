//! What a detector sees in a frame, and when two frames show the same things.

use serde::{Deserialize, Serialize};

use crate::Rule;

/// A model gives at most so many for one frame.
pub(crate) const MAX_OBJECTS: usize = 100;

/// Something that a detector found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Object {
    /// Its class, such as `person`.
    pub label: String,
    /// The detector's confidence, from 0 to 1.
    pub score: f32,
    /// Its left, top, right and bottom, as shares of the frame's width and height.
    #[serde(rename = "box")]
    pub bounds: Option<[f32; 4]>,
}

impl Object {
    /// Whether it is of a class. Case and surrounding spaces make no difference.
    pub fn is(&self, class: &str) -> bool {
        is_same_class(&self.label, class)
    }

    fn is_among(&self, classes: &[String]) -> bool {
        classes.iter().any(|class| self.is(class))
    }
}

pub(crate) fn is_same_class(a: &str, b: &str) -> bool {
    a.trim().eq_ignore_ascii_case(b.trim())
}

/// The share of two boxes' union that both cover.
pub(crate) fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let area = |[left, top, right, bottom]: [f32; 4]| (right - left).max(0.0) * (bottom - top).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    if a == b { 1.0 } else { shared / (area(a) + area(b) - shared).max(f32::MIN_POSITIVE) }
}

impl Rule {
    /// Whether two frames have the same object set.
    ///
    /// Scores flicker around any threshold. So what one frame shows clearly need only be faint in the other.
    /// Unlike hysteresis over time, this depends on the two frames alone, however far apart they are.
    pub(crate) fn same_objects(&self, a: &[Object], b: &[Object]) -> bool {
        self.are_among(a, b) && self.are_among(b, a) && self.same_boxes(a, b)
    }

    /// Whether each object that counts in one frame is at about the same place in the other.
    fn same_boxes(&self, a: &[Object], b: &[Object]) -> bool {
        let Some(least) = self.box_overlap else { return true };
        let stays = |object: &Object, those: &[Object]| {
            let is_near =
                |other: &Object| object.bounds.zip(other.bounds).is_none_or(|(a, b)| overlap(a, b) >= least);
            those.iter().any(|other| other.is(&object.label) && is_near(other))
        };
        let all_stay = |these: &[Object], those| these.iter().all(|it| !self.counts(it) || stays(it, those));
        all_stay(a, b) && all_stay(b, a)
    }

    fn are_among(&self, these: &[Object], those: &[Object]) -> bool {
        let count = |objects: &[Object], label: &str, score: f32| {
            objects.iter().filter(|object| object.is(label) && object.score >= score).count()
        };
        these.iter().filter(|object| self.counts(object)).all(|object| {
            let needed = if self.match_counts { count(these, &object.label, self.score) } else { 1 };
            count(those, &object.label, self.faint_score()) >= needed
        })
    }

    /// Whether an object is clear enough to count, and of a class that matters.
    pub(crate) fn counts(&self, object: &Object) -> bool {
        object.score >= self.score && (self.classes.is_empty() || object.is_among(&self.classes))
    }

    pub(crate) fn must_keep(&self, objects: &[Object]) -> bool {
        objects.iter().any(|object| object.score >= self.score && object.is_among(&self.always_keep))
    }
}
