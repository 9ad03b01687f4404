use std::fmt;
use std::sync::Arc;

use ripplestream_errors::{Error, Result};

use crate::items::Unregistered;
use crate::{Kind, Nouns, Stats};

/// The kinds that have been registered, in that order.
#[derive(Clone, Default)]
pub struct Kinds(Vec<Arc<dyn Kind>>);

impl Kinds {
    /// Adds a kind, unless its name is taken.
    pub fn register(&mut self, kind: Arc<dyn Kind>) -> Result<()> {
        if self.find(kind.name()).is_some() {
            return Err(Error::Usage(format!("the kind {:?} is registered already", kind.name())));
        }
        self.0.push(kind);
        Ok(())
    }

    /// Each of them.
    pub fn iter(&self) -> impl Iterator<Item = &dyn Kind> + Clone {
        self.0.iter().map(|kind| &**kind)
    }

    /// The kind that a user has named.
    pub fn named(&self, name: &str) -> Result<Arc<dyn Kind>> {
        let unknown = || Error::Usage(format!("there is no kind {name:?}; the kinds are {self:?}"));
        self.find(name).ok_or_else(unknown)
    }

    /// The kind of a stream. If that is not registered, this one does what can be done without its plugin.
    pub fn of(&self, name: &str) -> Arc<dyn Kind> {
        self.find(name).unwrap_or_else(|| Arc::new(Unregistered(name.into())))
    }

    /// Makes figures call their items what their kind does, if they are all of one kind.
    pub fn name_items(&self, stats: Stats) -> Stats {
        let first = stats.streams.first().map(|stream| &stream.kind);
        let only = first.filter(|first| stats.streams.iter().all(|stream| stream.kind == **first));
        let nouns = only.map_or(Nouns::default(), |kind| self.of(kind).nouns());
        stats.of(nouns)
    }

    fn find(&self, name: &str) -> Option<Arc<dyn Kind>> {
        self.0.iter().find(|kind| kind.name() == name).cloned()
    }
}

impl fmt::Debug for Kinds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(Kind::name)).finish()
    }
}
