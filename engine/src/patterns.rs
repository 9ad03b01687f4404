//! Choosing streams by a glob.

use globset::Glob;
use ripplestream_errors::{Result, StoreError};
use ripplestream_store::{Store, Stream};

/// Whether each stream has this name or matches it as a glob, with or without its writer's name.
pub fn matching(pattern: &str, streams: &[Stream]) -> Vec<bool> {
    let glob = Glob::new(pattern).ok().map(|glob| glob.compile_matcher());
    let matches = |name: &str| name == pattern || glob.as_ref().is_some_and(|glob| glob.is_match(name));
    streams.iter().map(|stream| matches(stream.name()) || matches(&stream.full_name())).collect()
}

/// The stream of a name, or else those that match it as a glob, each after a name that finds it. There is at least one.
pub(crate) fn named(store: &Store, name: &str) -> Result<Vec<(String, Stream)>> {
    let absent = match store.stream(name) {
        Err(absent @ StoreError::NoStream { .. }) => absent,
        found => return Ok(found.map(|stream| vec![(store.short_name(&stream), stream)])?),
    };
    let all: Vec<Stream> = store.streams().collect();
    let chosen = matching(name, &all).into_iter().zip(all).filter(|(is_match, _)| *is_match);
    let streams = Vec::from_iter(chosen.map(|(_, stream)| (store.short_name(&stream), stream)));
    if streams.is_empty() { Err(absent.into()) } else { Ok(streams) }
}
