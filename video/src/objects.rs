//! What a detector sees in a frame, and when two frames show the same things.

use serde::{Deserialize, Serialize};

use crate::Rule;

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

impl Rule {
    /// Whether two frames have the same object set.
    ///
    /// Scores flicker around any threshold. So what one frame shows clearly need only be faint in the other.
    /// Unlike hysteresis over time, this depends on the two frames alone, however far apart they are.
    pub(crate) fn same_objects(&self, a: &[Object], b: &[Object]) -> bool {
        self.are_among(a, b) && self.are_among(b, a)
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
