use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ripplestream_errors::{At, Error, Result};
use ripplestream_store::{Chain, Observer, Store, resolve};
use serde::Serialize;

use super::KIND;
use super::chunks::Reader;
use super::manifest::{Content, Entry, Manifest, as_path, kept_bits};
use crate::output::{refuse_inside, scratch_in};
use crate::text::count;

/// The mode of a folder until it is finished, and of one whose snapshot does not say.
const PRIVATE: u32 = 0o700;
/// A message names so many lost files.
const NAMED_FILES: usize = 20;

/// Which snapshot [`restore`] writes.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[non_exhaustive]
pub struct RestoreOptions {
    /// The snapshot, counted from 0. The default is the latest.
    #[option(value = "N")]
    pub number: Option<u64>,
    /// Replace all that the folder holds. Otherwise it must be empty or absent.
    pub force: bool,
}

/// What [`restore`] wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Restored {
    /// The folder.
    pub path: PathBuf,
    /// The snapshot's offset in the stream.
    pub number: u64,
    /// When it was taken, in ISO 8601.
    pub taken: String,
    /// The number of files.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

/// Makes a folder hold what a snapshot does, and nothing else. It writes nowhere but in that folder, and
/// follows no link there. What the folder held is replaced only once the whole snapshot is on disk.
///
/// If damage has taken some of the files, an empty folder gets the others, and then the error names what is lost.
pub fn restore(
    store: &Store,
    stream: &str,
    folder: impl AsRef<Path>,
    options: &RestoreOptions,
    observer: &dyn Observer,
) -> Result<Restored> {
    let (stream, folder) = (store.stream(stream)?.with_remnants(), folder.as_ref());
    stream.require_kind(KIND)?;
    let number = options.number.unwrap_or(stream.items().saturating_sub(1));
    let segment = stream.since(Some(number))?.1.track(0).next().transpose()?;
    let absent = || {
        Error::Data(format!(
            "stream {:?} has no snapshot {number}; its last is {}",
            stream.name(),
            stream.items().saturating_sub(1)
        ))
    };
    let mut manifest = Manifest::read(stream.chain(), segment.ok_or_else(absent)?.record)?;
    let loss = take_lost(&mut manifest, stream.chain())?;

    refuse_inside(store.path(), folder)?;
    let (given, folder) = (folder, &resolve(folder)?);
    let is_occupied = fs::read_dir(folder).is_ok_and(|mut names| names.next().is_some());
    if resolve(store.path())?.starts_with(folder) {
        return Err(Error::Usage(format!("the store is inside {}; choose another place", given.display())));
    } else if let Some(loss) = loss.as_ref().filter(|_| is_occupied) {
        return Err(Error::Data(format!("{loss}; restore the others to an empty folder")));
    } else if is_occupied && !options.force {
        return Err(Error::in_file(given, "it is not empty; --force replaces all that it holds"));
    }
    let permissions = prepare(folder, manifest.permissions).at(given)?;

    let files = || manifest.entries.iter().filter(|entry| matches!(entry.content, Content::File(_)));
    let bytes = files().fold(0u64, |sum, file| sum.saturating_add(file.stamp.length));
    observer.expect(bytes);
    let new = scratch_in(folder)?;
    let old = scratch_in(folder)?;
    let mut reader = Reader::new(stream.chain());
    manifest.entries.iter().try_for_each(|entry| create(&mut reader, entry, new.path(), observer))?;
    // The files may have counted on their folder to keep others out, so that comes first.
    let set_mode = |mode| fs::set_permissions(folder, Permissions::from_mode(mode)).at(given);
    permissions.map(|mode| set_mode(mode | PRIVATE)).transpose()?;
    // Should the exchange fail halfway, what was moved aside must not be deleted.
    let old = old.keep();
    move_all(folder, &old, &[new.path(), &old])?;
    move_all(new.path(), folder, &[])?;
    drop(new);
    fs::remove_dir_all(&old).at(&old)?;
    // Folders come last, since they may not be writable, and since filling one changes its time.
    for entry in manifest.entries.iter().rev().filter(|entry| matches!(entry.content, Content::Folder)) {
        let path = folder.join(as_path(&entry.path));
        File::open(&path).and_then(|folder| finish(&folder, entry)).at(&path)?;
    }
    File::open(folder).and_then(|folder| folder.sync_all()).at(folder)?;
    permissions.map(set_mode).transpose()?;
    if let Some(loss) = loss {
        return Err(Error::Data(format!("{loss}; the others are in {}", given.display())));
    }
    let taken = jiff::Timestamp::from_second(manifest.started).unwrap_or_default().to_string();
    Ok(Restored { path: given.into(), number, taken, files: files().count() as u64, bytes })
}

/// Takes out the files that have a chunk in a lost batch, and says which they are.
fn take_lost(manifest: &mut Manifest, chain: &Chain) -> Result<Option<String>> {
    let batches: BTreeSet<_> =
        manifest.entries.iter().flat_map(Entry::chunks).map(|chunk| chunk.batch).collect();
    let mut lost = BTreeSet::new();
    for batch in batches {
        if chain.is_lost(batch)? {
            lost.insert(batch);
        }
    }
    let is_lost = |entry: &mut Entry| entry.chunks().iter().any(|chunk| lost.contains(&chunk.batch));
    let files: Vec<Entry> = manifest.entries.extract_if(.., is_lost).collect();
    let named: Vec<String> =
        files.iter().take(NAMED_FILES).map(|it| format!("{:?}", as_path(&it.path))).collect();
    let more = if files.len() > named.len() { " and more" } else { "" };
    let count = count(files.len() as u64, "file");
    Ok((!files.is_empty())
        .then(|| format!("damage has taken {count} of the snapshot: {}{more}", named.join(", "))))
}

/// Makes the folder if it is absent, and returns the mode that it is to get, if that is to change. One that exists
/// is never opened further, and is closed to those whom the snapshot's folder kept out.
fn prepare(folder: &Path, stored: Option<u32>) -> std::io::Result<Option<u32>> {
    if let Ok(existing) = folder.metadata() {
        let mode = existing.permissions().mode() & 0o7777;
        let closed = stored.map_or(0, |stored| !stored & 0o077);
        return Ok((mode & closed != 0).then_some(mode & !closed));
    }
    folder.parent().map(fs::create_dir_all).transpose()?;
    DirBuilder::new().mode(PRIVATE).create(folder)?;
    Ok(stored.map(|stored| stored & kept_bits(true)))
}

/// Each call fails if the name is taken, so nothing is written through a link.
fn create(reader: &mut Reader, entry: &Entry, root: &Path, observer: &dyn Observer) -> Result<()> {
    let path = root.join(as_path(&entry.path));
    let chunks = match &entry.content {
        Content::Folder => return DirBuilder::new().mode(PRIVATE).create(&path).at(&path),
        Content::Link(to) => return symlink(as_path(to), &path).at(&path),
        Content::File(chunks) => chunks,
    };
    let file = File::options().write(true).create_new(true).mode(0o600).open(&path).at(&path)?;
    // In order of their batches, so that each is decompressed once.
    let positions = chunks
        .iter()
        .scan(0u64, |end, chunk| Some(std::mem::replace(end, end.saturating_add(chunk.length as u64))));
    for (chunk, position) in chunks.iter().zip(positions).collect::<BTreeSet<_>>() {
        file.write_all_at(reader.read(*chunk)?, position).at(&path)?;
        observer.step(chunk.length as u64)?;
    }
    finish(&file, entry).at(&path)
}

fn finish(file: &File, Entry { stamp, content, .. }: &Entry) -> std::io::Result<()> {
    let (seconds, nanoseconds) = stamp.modified;
    if let Ok(time) = jiff::Timestamp::new(seconds, nanoseconds as i32).and_then(SystemTime::try_from) {
        file.set_modified(time)?;
    }
    let mode = stamp.permissions & kept_bits(matches!(content, Content::Folder));
    file.set_permissions(Permissions::from_mode(mode))?;
    file.sync_all()
}

fn move_all(from: &Path, to: &Path, except: &[&Path]) -> Result<()> {
    let names = fs::read_dir(from)
        .and_then(|all| all.map(|it| Ok(it?.file_name())).collect::<std::io::Result<Vec<_>>>());
    let is_moved = |name: &std::ffi::OsString| !except.iter().any(|path| path.file_name() == Some(name));
    names
        .at(from)?
        .into_iter()
        .filter(is_moved)
        .try_for_each(|name| fs::rename(from.join(&name), to.join(&name)).at(&from.join(name)))
}
