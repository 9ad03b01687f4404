//! The streams that a query sees, and finding them by name or glob.

use std::collections::HashMap;
use std::sync::Arc;

use ripplestream_engine::matching;
use ripplestream_errors::{Error, Result, StoreError};
use ripplestream_store::{Observer, Replica, Store, Stream};
use ripplestream_streams::shortfall;

/// The streams of a store or a replica, as they were at one commit of each writer. Later commits do not show in it.
#[derive(Clone, Debug)]
pub struct Catalog {
    streams: Arc<[Stream]>,
    /// The shortest name that finds each.
    names: Arc<[String]>,
}

/// A stream after the shortest name that finds it.
pub(crate) type Named = (String, Stream);

impl Catalog {
    /// That of a store.
    pub fn of(store: &Store) -> Self {
        Self::new(store.streams().collect())
    }

    /// That of a directory or a bucket, which is read where it is. A later call reads only the new commits.
    pub fn of_replica(replica: &mut Replica, observer: &dyn Observer) -> Result<Self> {
        let catalog = Self::new(replica.streams(None, observer)?);
        catalog.shortfalls().for_each(|shortfall| observer.tell(&shortfall));
        Ok(catalog)
    }

    fn new(streams: Vec<Stream>) -> Self {
        let mut counts = HashMap::<&str, usize>::new();
        streams.iter().for_each(|stream| *counts.entry(stream.name()).or_default() += 1);
        let name = |stream: &Stream| {
            if counts[stream.name()] > 1 { stream.full_name() } else { stream.name().into() }
        };
        Self { names: streams.iter().map(name).collect(), streams: streams.into() }
    }

    fn shortfalls(&self) -> impl Iterator<Item = String> {
        let chains = self.streams.chunk_by(|a, b| a.chain().writer() == b.chain().writer());
        chains.filter_map(|streams| shortfall(streams[0].chain()))
    }

    /// The stream of a name, in any letter case if no stream is spelled so.
    pub(crate) fn find(&self, name: &str) -> Result<Option<Named>> {
        let lower = name.to_lowercase();
        let is_full_name =
            |stream: &Stream| name.split_once('/') == Some((stream.chain().writer(), stream.name()));
        let tests: [&dyn Fn(&Stream) -> bool; 3] =
            [&|stream| stream.name() == name, &is_full_name, &|stream| stream.name().to_lowercase() == lower];
        for test in tests {
            let mut found = self.those(self.streams.iter().map(test));
            if found.len() > 1 {
                let candidates = found.iter().map(|(_, stream)| stream.full_name()).collect();
                return Err(StoreError::AmbiguousStream { name: name.into(), candidates }.into());
            } else if let Some(only) = found.pop() {
                return Ok(Some(only));
            }
        }
        Ok(None)
    }

    /// The streams that have this name, or else those that match it as a glob. It fails if there is none, but for `*`
    /// of any kind.
    pub(crate) fn matching(&self, glob: &str, kind: Option<&str>) -> Result<Vec<Named>> {
        let mut found = self.those(self.streams.iter().map(|stream| stream.name() == glob));
        if found.is_empty() {
            found = self.those(matching(glob, &self.streams).into_iter());
        }
        if found.is_empty() {
            found.extend(self.find(glob)?);
        }
        let Some(kind) = kind else {
            return if found.is_empty() && glob != "*" { Err(self.absent(glob, None)) } else { Ok(found) };
        };
        if let [(_, only)] = &found[..] {
            only.require_kind(kind)?;
        }
        found.retain(|(_, stream)| stream.kind() == kind);
        if found.is_empty() { Err(self.absent(glob, Some(kind))) } else { Ok(found) }
    }

    /// The error for a name that finds nothing.
    pub(crate) fn absent(&self, name: &str, kind: Option<&str>) -> Error {
        let others =
            self.those(self.streams.iter().map(|stream| kind.is_none_or(|kind| stream.kind() == kind)));
        let some = Vec::from_iter(others.iter().take(5).map(|(name, _)| format!("{name:?}"))).join(", ");
        let noun = kind.map_or("streams".into(), |kind| format!("streams of {kind}"));
        let hint = match others.len() {
            0 => format!("the store has no {noun}"),
            1..=5 => format!("the {noun} are {some}"),
            count => format!("the {noun} are {some} and {} more", count - 5),
        };
        StoreError::NoStream { name: name.chars().take(200).collect(), hint }.into()
    }

    fn those(&self, is_chosen: impl Iterator<Item = bool>) -> Vec<Named> {
        let chosen = is_chosen.enumerate().filter(|(_, is_chosen)| *is_chosen);
        chosen.map(|(place, _)| (self.names[place].clone(), self.streams[place].clone())).collect()
    }
}
