//! Unpacking an archive that is not trusted. Only plain files are written, and no link is ever made, so no
//! path within the folder can lead out of it.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Component, Path};

use flate2::bufread::GzDecoder;

use crate::error::{at, step};
use crate::{Error, Observer, Result};

pub(crate) const MAX_BYTES: u64 = 64 << 30;
const MAX_FILES: u64 = 1_000_000;

pub(crate) fn too_large() -> Error {
    Error::Data(format!("it is larger than the limit of {} GiB", MAX_BYTES >> 30))
}

/// Unpacks a `.tar.gz` or `.zip` file, whatever its name, into a new folder.
pub(crate) fn unpack(archive: &Path, folder: &Path, observer: &dyn Observer) -> Result<()> {
    let (mut file, mut magic) = (BufReader::new(File::open(archive).map_err(at(archive))?), Vec::new());
    file.by_ref().take(2).read_to_end(&mut magic).and_then(|_| file.rewind()).map_err(at(archive))?;
    fs::create_dir(folder).map_err(at(folder))?;
    let mut unpacker = Unpacker { folder, observer, bytes: 0, files: 0 };
    match &magic[..] {
        b"\x1f\x8b" => unpacker.tar(GzDecoder::new(file)),
        b"PK" => unpacker.zip(file),
        _ => Err(Error::Data("this is not a .tar.gz or .zip file; it may be a web page".into())),
    }
}

struct Unpacker<'a> {
    folder: &'a Path,
    observer: &'a dyn Observer,
    bytes: u64,
    files: u64,
}

impl Unpacker<'_> {
    fn tar(&mut self, stream: impl Read) -> Result<()> {
        let mut archive = tar::Archive::new(stream);
        for entry in archive.entries().map_err(damaged)? {
            let entry = entry.map_err(damaged)?;
            let (name, kind) = (entry.path().map_err(damaged)?.into_owned(), entry.header().entry_type());
            if kind.is_file() || kind.is_contiguous() {
                self.write(&name, entry.size(), entry)?;
            } else if !kind.is_dir() && !kind.is_pax_global_extensions() {
                self.leave_out(&name);
            }
        }
        // gzip's checksum comes after the end of the tar file.
        io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop).map_err(damaged)
    }

    fn zip(&mut self, file: impl Read + Seek) -> Result<()> {
        let mut archive = zip::ZipArchive::new(file).map_err(damaged)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index).map_err(damaged)?;
            let name = entry.name().map_err(damaged)?.replace('\\', "/");
            if entry.is_symlink() {
                self.leave_out(name.as_ref());
            } else if !entry.is_dir() {
                self.write(name.as_ref(), entry.size(), entry)?;
            }
        }
        Ok(())
    }

    fn leave_out(&self, name: &Path) {
        self.observer.tell(&format!("left out {name:?}, which is not a plain file"));
    }

    fn write(&mut self, name: &Path, size: u64, mut content: impl Read) -> Result<()> {
        if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(Error::Data(format!("the archive has {name:?}, which leads out of its folder")));
        }
        (self.bytes, self.files) = (self.bytes.saturating_add(size), self.files + 1);
        if self.bytes > MAX_BYTES {
            return Err(too_large());
        }
        if self.files > MAX_FILES {
            return Err(Error::Data(format!("the archive passes the limit of {MAX_FILES} files")));
        }
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.folder)).map_err(at(&path))?;
        let mut file = File::create(&path).map_err(at(&path))?;
        let (mut buffer, mut written) = (vec![0; 1 << 16], 0);
        while let length @ 1.. = content.read(&mut buffer).map_err(damaged)?
            && written <= size
        {
            file.write_all(&buffer[..length]).map_err(at(&path))?;
            written += length as u64;
            step(self.observer, 0)?;
        }
        if written != size {
            return Err(damaged(format!("{name:?} does not have its stated size")));
        }
        file.sync_all().map_err(at(&path))
    }
}

fn damaged(cause: impl Display) -> Error {
    Error::Data(format!("the archive is damaged ({cause})"))
}
