//! The envelope of every file but a pack: its kind, the format, a compressed body and a checksum.

use std::cell::RefCell;
use std::io;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{digest, flip};
use crate::error::At;
use crate::{Error, FORMAT_VERSION, MAX_RECORD_BYTES, Result};

/// Room for the largest record and what is said about it.
const MAX_BODY_BYTES: usize = MAX_RECORD_BYTES + (1 << 20);

thread_local! {
    /// Making one asks the processor for its features, which in a virtual machine takes longer than a small file does.
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// The checksum that ends a file. The next commit names a commit by it.
pub(crate) type Digest = [u8; 16];

/// A structure that is stored as a file.
///
/// What format 2 adds to one is an optional last field. A structure without it is written as format 1, so that
/// an edge of that format can still push to a core that a later release has compacted.
pub(crate) trait Sealed: Serialize + DeserializeOwned {
    const MAGIC: &[u8; 4];

    fn has_additions(&self) -> bool {
        false
    }

    /// The bytes of the file, and their digest.
    fn seal(&self, path: &Path) -> Result<(Vec<u8>, Digest)> {
        let body = postcard::to_stdvec(self).map_err(io::Error::other).at(path)?;
        if body.len() > MAX_BODY_BYTES {
            return Err(Error::Invalid("a list of changes may take at most 1 GiB"));
        }
        let level = if body.len() < 1 << 16 { 12 } else { 3 };
        let version = if self.has_additions() { FORMAT_VERSION } else { 1 };
        let mut bytes =
            [&Self::MAGIC[..], &[version], &zstd::bulk::compress(&body, level).at(path)?].concat();
        let digest = digest(&bytes);
        bytes.extend(digest);
        Ok((bytes, digest))
    }

    fn unseal(path: &Path, bytes: &[u8]) -> Result<(Self, Digest)> {
        let version = bytes.strip_prefix(Self::MAGIC).and_then(<[u8]>::first).copied();
        let (content, digest) = match (check(bytes), version) {
            (Some(_), Some(version)) if version > FORMAT_VERSION => {
                return Err(Error::NewerFormat { path: path.into(), version, newest: FORMAT_VERSION });
            }
            (Some(checked), Some(1..)) => checked,
            (None, Some(version)) if version > FORMAT_VERSION => {
                let fault =
                    format!("is damaged, or else in format {version}, which is newer than this release");
                return Err(Error::damaged(path, fault));
            }
            _ => return Err(Error::damaged(path, "is damaged or cut short")),
        };
        let decode = || {
            let frame = content.get(Self::MAGIC.len() + 1..)?;
            let size = zstd::zstd_safe::get_frame_content_size(frame).ok()??;
            let size = usize::try_from(size).ok().filter(|size| *size <= MAX_BODY_BYTES)?;
            let mut body = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(frame, size)).ok()?;
            // An optional last field that is not there at all reads as absent.
            body.push(0);
            postcard::from_bytes(&body).ok()
        };
        Ok((decode().ok_or_else(|| Error::damaged(path, "is not valid"))?, digest))
    }
}

/// A file without its digest, and the digest, if the two agree.
pub(crate) fn check(bytes: &[u8]) -> Option<(&[u8], Digest)> {
    let (content, stored) = bytes.split_last_chunk()?;
    (digest(content) == *stored).then_some((content, *stored))
}

/// Puts a file right if one bit of it is wrong, and it has at most `limit` bytes. Returns whether it is sound.
pub(crate) fn correct(bytes: &mut [u8], limit: usize) -> bool {
    let Some((content, stored)) = bytes.split_last_chunk_mut::<{ size_of::<Digest>() }>() else {
        return false;
    };
    let actual: Digest = digest(content);
    if (u128::from_le_bytes(actual) ^ u128::from_le_bytes(*stored)).count_ones() <= 1 {
        *stored = actual;
        return true;
    }
    content.len() <= limit && flip::correct(content, stored)
}
