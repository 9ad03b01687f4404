//! The kinds of file in a writer's folder, and their bytes. `docs/formats/store.md` specifies them.
//!
//! Postcard encodes the structures in this module, so the order and types of their fields are the format.

pub(crate) mod bundle;
pub(crate) mod commit;
mod flip;
pub(crate) mod fold;
pub(crate) mod index;
mod name;
pub(crate) mod pack;
pub(crate) mod record;
pub(crate) mod roster;
pub(crate) mod seal;
mod steps;

pub(crate) use name::{BundleName, Cargo, FoldName, Mark, Name, PackId};

/// The first bytes of the BLAKE3 hash of something.
pub(crate) fn digest<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let hash = blake3::hash(bytes);
    std::array::from_fn(|i| hash.as_bytes()[i])
}

/// The hash in a file's name.
pub(crate) fn name_hash(bytes: &[u8]) -> u64 {
    u64::from_be_bytes(digest(bytes))
}

/// The checksum by which a bucket knows a file.
pub(crate) fn md5(bytes: &[u8]) -> u128 {
    u128::from_be_bytes(<md5::Md5 as md5::Digest>::digest(bytes).into())
}

impl Name {
    /// Whether these are the bytes of a file of this name. Every file can be checked with nothing else at hand.
    pub fn vouches_for(&self, bytes: &[u8]) -> bool {
        match self {
            Self::Commit(_) | Self::Index(_) | Self::Record(_) => seal::check(bytes).is_some(),
            Self::Pack(_, hash) => pack::Pack::of(bytes).hash() == *hash,
            Self::Bundle(bundle) => name_hash(bytes) == bundle.hash,
            Self::Fold(fold) => name_hash(bytes) == fold.hash,
            Self::Start(_) | Self::Mark(..) => true,
        }
    }
}
