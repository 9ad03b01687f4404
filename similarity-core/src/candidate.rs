//! What a caller is shown, and answers, when it chooses among representatives.

use std::cell::OnceCell;

use crate::{Id, Index, Plugin};

/// A representative that the plugin has accepted for an item.
pub struct Candidate<'a, P: Plugin> {
    /// Its id.
    pub id: Id,
    /// What the dictionary holds of it.
    pub representative: &'a P::Representative,
    pub(crate) query: &'a Query<'a, P>,
    pub(crate) index: &'a P::Index,
}

impl<P: Plugin> Candidate<'_, P> {
    /// How far its signature lies from the item's, if the [index can tell](Index::distance).
    pub fn distance(&self) -> Option<f64> {
        self.index.distance(self.id, self.query.signature())
    }

    /// The [error](Plugin::error) that a link to it would have.
    pub fn error(&self) -> Option<f64> {
        self.query.plugin.error(self.query.item, self.representative)
    }
}

/// What a caller makes of a [`Candidate`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// Link to it, and look no further.
    Take,
    /// Link to it, unless another costs less. Of two that cost the same, the first wins.
    Cost(f64),
    /// Do not link to it.
    Refuse,
    /// Keep the item in its place, and look no further. It has gone stale, or the item would serve better.
    Replace,
}

/// What becomes of an item for which no candidate is chosen. The caller stores it either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unmatched {
    /// It becomes a representative.
    Remember,
    /// It stays out of the dictionary, which saves time and room where it is unlikely to come again.
    Forget,
}

/// An item, with its signature from when that is first needed.
pub(crate) struct Query<'a, P: Plugin> {
    pub plugin: &'a P,
    pub item: &'a P::Item,
    pub signature: &'a OnceCell<Vec<f64>>,
}

impl<P: Plugin> Query<'_, P> {
    pub fn signature(&self) -> &[f64] {
        self.signature.get_or_init(|| self.plugin.signature(self.item))
    }
}
