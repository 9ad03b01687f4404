//! Bundles: many small files in one, byte for byte, so that compacting them changes nothing.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::seal::Sealed;
use super::{BundleName, Cargo, Name, name_hash};
use crate::{Error, Result};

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

/// Bundles some files, which are in order of their commits.
pub(crate) fn make(cargo: Cargo, members: Vec<Member>, folder: &Path) -> Result<Member> {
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
