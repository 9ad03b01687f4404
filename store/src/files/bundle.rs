//! Bundles: many small files in one, byte for byte, so that compacting them changes nothing.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::pack::{self, Pack};
use super::record::RecordFile;
use super::seal::Sealed;
use super::{BundleName, Cargo, Name, commit, name_hash};
use crate::{Error, FORMAT_VERSION, Result};

const MAGIC: &[u8; 4] = b"RPLB";
/// The magic, and the length of the table.
pub(crate) const HEADER_BYTES: u64 = 8;
/// A bundle is closed once it has this many bytes.
pub(crate) const FULL: u64 = 2 << 20;

/// A file and its bytes.
pub(crate) type Member = (Name, Vec<u8>);

/// Where each file is in a bundle.
pub(crate) type Contents = BTreeMap<Name, Range<u64>>;

/// Each file's name and length.
#[derive(Serialize, Deserialize)]
struct Table(Vec<(String, u64)>);

impl Sealed for Table {
    const MAGIC: &[u8; 4] = b"RPLT";
}

/// Bundles some files, in order of their commits.
pub(crate) fn make(cargo: Cargo, mut members: Vec<Member>, folder: &Path) -> Result<Member> {
    members.sort_by_key(|(name, _)| name.commit());
    let table = Table(members.iter().map(|(name, bytes)| (name.to_string(), bytes.len() as u64)).collect());
    let (table, _) = table.seal(folder)?;
    let mut bytes = [MAGIC, &(table.len() as u32).to_le_bytes(), &table[..]].concat();
    bytes.reserve_exact(members.iter().map(|(_, member)| member.len()).sum());
    let [first, last] = [members.first(), members.last()].map(|end| end.map_or(0, |(name, _)| name.commit()));
    members.into_iter().for_each(|(_, member)| bytes.extend(member));
    Ok((Name::Bundle(BundleName { cargo, last, first, hash: name_hash(&bytes) }), bytes))
}

pub(crate) fn table_length(path: &Path, header: &[u8]) -> Result<u64> {
    let length = header.strip_prefix(MAGIC).and_then(|length| length.try_into().ok());
    Ok(u32::from_le_bytes(length.ok_or_else(|| Error::damaged(path, "is damaged or cut short"))?).into())
}

pub(crate) fn contents(path: &Path, table: &[u8]) -> Result<Contents> {
    let mut end = HEADER_BYTES + table.len() as u64;
    let place = |(name, length): (String, u64)| {
        let start = end;
        end = end.checked_add(length)?;
        Some((Name::parse(&name)?, start..end))
    };
    let (Table(members), _) = Table::unseal(path, table)?;
    members.into_iter().map(place).collect::<Option<_>>().ok_or_else(|| Error::damaged(path, "is not valid"))
}

/// The sound files in a bundle whose table cannot be read, told by the letters that each starts with.
#[derive(Default)]
pub(crate) struct Carved {
    sealed: BTreeMap<Name, Vec<u8>>,
    /// A pack does not say which it is, but its name has its hash.
    packs: BTreeMap<u64, Vec<u8>>,
}

impl Carved {
    pub fn add(&mut self, bundle: &[u8]) {
        let is_start = |start: &usize| {
            matches!(bundle[*start..], [b'R', b'P', b'L', b'C' | b'P' | b'R', 1..=FORMAT_VERSION, ..])
        };
        let starts: Vec<usize> = (0..bundle.len()).filter(is_start).chain([bundle.len()]).collect();
        for piece in starts.windows(2).map(|pair| &bundle[pair[0]..pair[1]]) {
            if piece.starts_with(pack::MAGIC) {
                self.packs.insert(Pack::of(piece).hash(), piece.into());
            } else if let Some(number) = commit::number_of(piece) {
                self.sealed.insert(Name::Commit(number), piece.into());
            } else if let Ok((file, _)) = RecordFile::unseal(Path::new(""), piece) {
                self.sealed.insert(Name::Record(file.id), piece.into());
            }
        }
    }

    pub fn get(&self, name: Name) -> Option<&Vec<u8>> {
        match name {
            Name::Pack(_, hash) => self.packs.get(&hash),
            _ => self.sealed.get(&name),
        }
    }

    /// The commits and the records.
    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.sealed.keys().copied()
    }
}
