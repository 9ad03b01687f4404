//! The files that are kept of streams outside their store, because they can be rebuilt.
//!
//! Their names start with the stream's, so whatever kind made them, they go when it is replaced.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ripplestream_errors::{At, Result};
use ripplestream_settings::cache_folder;
use ripplestream_store::Stream;
use serde::Serialize;

use crate::tally::to_bytes;

/// Their folder, in this cache or else in the user's.
pub fn folder(cache: Option<&Path>) -> PathBuf {
    cache.map_or_else(cache_folder, Path::to_owned).join("dictionaries")
}

/// How the names of a stream's files start: with the hash of its chain, and then with that of its own name.
pub fn prefix(stream: &Stream) -> String {
    format!("{}-{}-", short_hash(&stream.chain().identity()), short_hash(&stream.name()))
}

/// A value as a part of a file's name.
pub fn short_hash(value: &impl Serialize) -> String {
    blake3::hash(&to_bytes(value)).to_hex()[..16].into()
}

/// Deletes a stream's own files, and the others that are `is_tainted`, given their names and paths.
pub fn forget(cache: Option<&Path>, stream: &Stream, is_tainted: impl Fn(&str, &Path) -> bool) -> Result<()> {
    let own = prefix(stream);
    for file in fs::read_dir(folder(cache)).into_iter().flatten().flatten() {
        let name = file.file_name().to_string_lossy().into_owned();
        let path = file.path();
        if name.starts_with(&own) || is_tainted(&name, &path) {
            match fs::remove_file(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => removed.at(&path)?,
            }
        }
    }
    Ok(())
}
