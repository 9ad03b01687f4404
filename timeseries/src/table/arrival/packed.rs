//! Gzip, zstd and zip, within a limit on what they unpack to.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use zip::ZipArchive;

use crate::error::list;
use crate::table::Progress;
use crate::{Error, Result};

const GZIP: &[u8] = b"\x1F\x8B";
const ZSTD: &[u8] = b"\x28\xB5\x2F\xFD";
/// At any point a file may have unpacked to this much, and to so many times what has been read of it more.
const FREE_BYTES: u64 = 64 << 20;
const MAX_RATIO: u64 = 300;
const MAX_BYTES: u64 = 16 << 30;
const TABLES: [&str; 9] = ["csv", "dat", "json", "jsonl", "lp", "ndjson", "parquet", "tsv", "txt"];

/// Whether a file that starts with these bytes is of gzip, zstd or zip. A workbook is of the last.
pub fn is_packed(head: &[u8]) -> bool {
    head.starts_with(GZIP) || head.starts_with(ZSTD) || is_zip(head)
}

pub(super) fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04")
}

pub(super) fn is_workbook(path: &Path) -> Result<bool> {
    Ok(ZipArchive::new(File::open(path)?).map_err(broken)?.index_for_name("xl/workbook.xml").is_some())
}

fn broken(error: impl std::fmt::Display) -> Error {
    Error::Data(format!("it cannot be unpacked: {error}"))
}

/// Writes the one table that a file holds.
pub(super) fn unpack(path: &Path, output: &mut impl Write, progress: Progress) -> Result<()> {
    let (mut file, mut head) = (File::open(path)?, [0; 4]);
    file.read_exact(&mut head).map_err(broken)?;
    file.rewind()?;
    let mut limit = Limit { file: &file, unpacked: 0, progress };
    if head.starts_with(GZIP) {
        return limit.copy(flate2::read::MultiGzDecoder::new(&file), output);
    }
    if head.starts_with(ZSTD) {
        return limit.copy(zstd::Decoder::new(&file)?, output);
    }
    let mut archive = ZipArchive::new(&file).map_err(broken)?;
    let names = archive.file_names().collect::<std::result::Result<Vec<_>, _>>().map_err(broken)?;
    let name = only_table(names.iter().map(|name| &**name))?;
    limit.copy(archive.by_name(&name).map_err(broken)?, output)
}

/// Refuses a zip file whose members together pass the limit.
pub(super) fn check_size(path: &Path, progress: Progress) -> Result<()> {
    let file = File::open(path)?;
    let (mut archive, mut limit) =
        (ZipArchive::new(&file).map_err(broken)?, Limit { file: &file, unpacked: 0, progress });
    (0..archive.len())
        .try_for_each(|member| limit.copy(archive.by_index(member).map_err(broken)?, &mut io::sink()))
}

/// The name of a zip file's table. A note in `.txt` beside one of another sort is none.
fn only_table<'a>(names: impl Iterator<Item = &'a str>) -> Result<String> {
    let is_shown = |name: &&str| {
        !name.ends_with('/') && !name.split('/').any(|part| part.starts_with('.') || part == "__MACOSX")
    };
    let mut names: Vec<&str> = names.filter(is_shown).collect();
    let has = |name: &str, extensions: &[&str]| {
        name.rsplit_once('.').is_some_and(|(_, own)| extensions.iter().any(|it| it.eq_ignore_ascii_case(own)))
    };
    names.retain(|name| has(name, &TABLES));
    if !names.iter().all(|name| has(name, &["txt"])) {
        names.retain(|name| !has(name, &["txt"]));
    }
    match names[..] {
        [only] => Ok(only.into()),
        [] => Err(Error::Data("this zip file holds no table".into())),
        _ => Err(Error::Data(format!(
            "this zip file holds several tables: {}; unpack it, and give the folder",
            list(names)
        ))),
    }
}

struct Limit<'a> {
    /// Its position tells how much has been read.
    file: &'a File,
    unpacked: u64,
    progress: Progress<'a>,
}

impl Limit<'_> {
    fn copy(&mut self, mut input: impl Read, output: &mut impl Write) -> Result<()> {
        let mut piece = Vec::new();
        while input.by_ref().take(1 << 20).read_to_end(&mut piece).map_err(broken)? > 0 {
            self.unpacked += piece.len() as u64;
            if self.unpacked > MAX_BYTES.min(FREE_BYTES + MAX_RATIO * self.file.stream_position()?) {
                return Err(Error::Data(format!(
                    "it unpacks to more than the limit of {} MiB plus {MAX_RATIO} times its size, or {} GiB in all; \
                     if that is right, unpack it yourself",
                    FREE_BYTES >> 20,
                    MAX_BYTES >> 30
                )));
            }
            output.write_all(&piece)?;
            piece.clear();
            (self.progress)(0)?;
        }
        Ok(())
    }
}
