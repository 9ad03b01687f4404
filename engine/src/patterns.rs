//! Choosing streams by a glob.

use globset::Glob;
use ripplestream_store::Stream;

/// Whether each stream has this name or matches it as a glob, with or without its writer's name.
pub(crate) fn matching(pattern: &str, streams: &[Stream]) -> Vec<bool> {
    let glob = Glob::new(pattern).ok().map(|glob| glob.compile_matcher());
    let matches = |name: &str| name == pattern || glob.as_ref().is_some_and(|glob| glob.is_match(name));
    streams.iter().map(|stream| matches(stream.name()) || matches(&stream.full_name())).collect()
}
