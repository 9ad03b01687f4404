//! A table that has been read through once, and how it is recognised when it comes again.

use std::io;
use std::path::Path;

use arrow_schema::Schema;
use ripplestream_errors::Result;
use ripplestream_store::Observer;
use ripplestream_streams::inputs::{is_pipe, shown};
use ripplestream_timeseries::schema::time_column;
use ripplestream_timeseries::table::{ReadOptions, Table};
use tempfile::NamedTempFile;

use super::spool::spool;
use crate::{about, ledger};

pub(super) type Digest = [u8; 8];

pub(super) struct Surveyed<'a> {
    pub path: &'a Path,
    pub table: Table,
    /// The copy of a table that came through a pipe, since a table is read twice.
    _spool: Option<NamedTempFile>,
}

impl<'a> Surveyed<'a> {
    /// `prefixes` are the numbers of rows that earlier inputs had.
    pub fn new(
        path: &'a Path,
        options: &ReadOptions,
        prefixes: Vec<u64>,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let progress =
            |bytes| observer.step(bytes).map_err(|_| io::Error::from(io::ErrorKind::Interrupted).into());
        let name = shown(path);
        let spool = is_pipe(path)?.then(|| spool(path, observer)).transpose()?;
        let table =
            Table::survey(spool.as_ref().map_or(path, NamedTempFile::path), options, prefixes, &progress);
        Ok(Self { path: name, table: table.map_err(about(name))?, _spool: spool })
    }

    /// What the table's first rows are remembered by, in a stream of this schema.
    pub fn digest(&self, rows: u64, schema: &Schema) -> Option<Digest> {
        let digest = self.table.digest(rows)?;
        Some(if time_column(schema).is_some() { digest } else { self.named(digest) })
    }

    /// Whether its first rows are those of an earlier input.
    pub fn starts_with(&self, rows: u64, digest: Digest) -> bool {
        self.table.digest(rows).is_some_and(|own| self.is(own, digest))
            && (rows > 0 || self.table.length() == 0)
    }

    /// Of some earlier inputs with so many rows, one that ended in the middle of this table's last of those.
    pub fn completes(&self, rows: u64, inputs: &[Digest]) -> Result<Option<Digest>> {
        let own = if inputs.is_empty() { Vec::new() } else { self.table.digests_when_cut(rows)? };
        Ok(inputs.iter().copied().find(|&input| own.iter().any(|&own| self.is(own, input))))
    }

    /// The share of the file that its first rows stand for.
    pub fn bytes_in(&self, rows: u64) -> u64 {
        let bytes =
            (u128::from(self.table.bytes()) * u128::from(rows)).checked_div(self.table.length().into());
        bytes.map_or(0, |bytes| bytes as u64)
    }

    fn is(&self, own: Digest, stored: Digest) -> bool {
        own == stored || self.named(own) == stored
    }

    /// Rows without times may be equal by chance, so they are the same rows only in a file of the same name.
    fn named(&self, digest: Digest) -> Digest {
        let name = self.path.file_name().unwrap_or_default().as_encoded_bytes();
        ledger::hash([&digest, name].concat()).to_le_bytes()
    }
}
