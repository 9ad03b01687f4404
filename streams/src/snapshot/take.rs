use std::collections::BTreeMap;
use std::fs::{self, File, FileType};
use std::io::{self, ErrorKind, Read, Seek};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use ripplestream_errors::{At, Error, Result, unless_lost};
use ripplestream_store::{Input, Observer, Store};
use walkdir::WalkDir;

use super::KIND;
use super::chunks::Chunker;
use super::manifest::{Content, Entry, Manifest, Stamp, as_path};
use crate::Stats;

/// A file that is rewritten while it is read is read this many times.
const ATTEMPTS: usize = 3;

/// How a folder is snapshotted.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[non_exhaustive]
pub struct Options {
    /// A shell command that makes the application flush or pause. If it fails, nothing is stored.
    #[option(value = "COMMAND")]
    pub before: Option<String>,
    /// A shell command that lets it go on. It runs once the folder has been read, and after any failure or signal.
    #[option(value = "COMMAND")]
    pub after: Option<String>,
    /// Store nothing if anything in the folder changes meanwhile. Otherwise that is a notice.
    pub strict: bool,
}

/// A folder's entries by their paths in it, in which order a folder comes before what is in it.
type Survey = BTreeMap<Vec<u8>, (FileType, Stamp)>;

/// Appends a snapshot of a folder to a stream, in one commit: its files, folders and symbolic links, with their
/// permissions and times of modification.
///
/// Each file is stored as it was at one moment. One that grows is stored up to where it ended then, and one that
/// is rewritten is read again; if it never holds still, that is an error.
pub fn take(
    store: &mut Store,
    stream: &str,
    folder: impl AsRef<Path>,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Stats> {
    let folder = folder.as_ref();
    let (real, own) = (folder.canonicalize().at(folder)?, store.path().canonicalize().at(store.path())?);
    if !real.is_dir() {
        return Err(Error::in_file(folder, "this is not a folder"));
    } else if own.starts_with(&real) || real.starts_with(&own) {
        return Err(Error::Usage(format!(
            "{} and the store must be apart, and neither inside the other",
            folder.display()
        )));
    }
    let mut transaction = store.begin()?;
    let id = transaction.open_stream(stream, KIND)?;
    let last = transaction.stream(stream).and_then(|stream| stream.track(0).next_back());
    let previous = last.map(|last| Manifest::read(transaction.chain(), last?.record)).transpose();
    let previous = unless_lost(previous)?.flatten().unwrap_or_default();

    let mut chunker = Chunker::new(&mut transaction, stream, observer)?;
    let after = options.after.as_deref().map(Hook::arm).transpose()?;
    let before = options.before.as_deref().map_or(Ok(()), |command| Hook::arm(command)?.run());
    let read = before.and_then(|()| read(&real, &previous, &mut chunker, observer));
    let resumed = after.map_or(Ok(()), Hook::run);
    let (manifest, changed) = read?;
    resumed?;
    if !changed.is_empty() {
        let list =
            changed.iter().take(10).map(|path| format!("{:?}", as_path(path))).collect::<Vec<_>>().join(", ");
        let message = format!(
            "{} changed during the snapshot: {list}",
            crate::text::count(changed.len() as u64, "file")
        );
        if options.strict {
            return Err(Error::in_file(folder, message));
        }
        observer
            .tell(&format!("{message}; each is stored as it was at one moment, and not all at the same one"));
    }
    manifest.put(id, &mut chunker)?;
    let files = manifest.entries.iter().filter(|entry| matches!(entry.content, Content::File(_)));
    transaction
        .add_input(id, Input { bytes: files.map(|file| file.stamp.length).sum(), digest: None, items: 1 })?;
    Ok(crate::commit(transaction)?.of(super::NOUNS))
}

/// A shell command that runs once its pipe is closed. So it runs even if this process is killed, and an
/// application that was paused goes on.
struct Hook<'a>(&'a str, Child);

impl<'a> Hook<'a> {
    /// What the command prints goes to standard error, since standard output may be JSON.
    fn arm(command: &'a str) -> Result<Self> {
        let script = r#"trap '' HUP INT TERM; read -r _; trap - HUP INT TERM; eval "$0""#;
        let shell = Command::new("sh")
            .args(["-c", script, command])
            .stdin(Stdio::piped())
            .stdout(io::stderr())
            .spawn();
        Ok(Self(command, shell.at(Path::new("sh"))?))
    }

    fn run(mut self) -> Result<()> {
        match self.1.wait().at(Path::new("sh"))? {
            status if status.success() => Ok(()),
            status => {
                Err(Error::Data(format!("the hook {:?} failed with {status}, so nothing was stored", self.0)))
            }
        }
    }
}

/// Also returns the paths that changed meanwhile.
fn read(
    folder: &Path,
    previous: &Manifest,
    chunker: &mut Chunker,
    observer: &dyn Observer,
) -> Result<(Manifest, Vec<Vec<u8>>)> {
    let (started, before) = (jiff::Timestamp::now().as_second(), survey(folder)?);
    observer.expect(before.values().filter(|(kind, _)| kind.is_file()).map(|(_, stamp)| stamp.length).sum());
    // A change within the tick of the clock in which a file was last read would not show in its times.
    let settled = previous.entries.iter().filter(|entry| entry.stamp.changed.0 + 2 < previous.started);
    let settled = settled.filter(|entry| chunker.has(entry.chunks()));
    let settled: BTreeMap<&[u8], &Entry> = settled.map(|entry| (&entry.path[..], entry)).collect();
    let mut entries = Vec::new();
    for (name, &(kind, stamp)) in &before {
        let path = folder.join(as_path(name));
        let found = match settled.get(&name[..]).filter(|same| same.stamp == stamp) {
            Some(same) => {
                observer.step(if kind.is_file() { stamp.length } else { 0 })?;
                Ok((stamp, same.content.clone()))
            }
            None if kind.is_dir() => Ok((stamp, Content::Folder)),
            None if kind.is_symlink() => {
                fs::read_link(&path).map(|to| (stamp, Content::Link(to.into_os_string().into_vec())))
            }
            None if kind.is_file() => read_file(&path, chunker)?,
            None => {
                observer.tell(&format!("skipped {}, which is a socket, a pipe or a device", path.display()));
                continue;
            }
        };
        match found {
            Err(error) if is_gone(&error) => {}
            found => entries
                .push(found.map(|(stamp, content)| Entry { path: name.clone(), stamp, content }).at(&path)?),
        }
    }
    let after = survey(folder)?;
    let is_changed = |name: &&Vec<u8>| match (before.get(*name), after.get(*name)) {
        (Some((kind, old)), Some((_, new))) => kind.is_file() && old != new,
        _ => true,
    };
    let changed =
        before.keys().chain(after.keys().filter(|name| !before.contains_key(*name))).filter(is_changed);
    let permissions = Some(Stamp::from(&folder.metadata().at(folder)?).permissions);
    Ok((Manifest { started, permissions, entries }, changed.cloned().collect()))
}

/// A file that is deleted meanwhile is left out, and reported as changed.
fn is_gone(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound
}

fn survey(folder: &Path) -> Result<Survey> {
    let mut survey = Survey::new();
    for entry in WalkDir::new(folder).min_depth(1) {
        let path = match entry {
            Err(error) if error.depth() > 0 && error.io_error().is_some_and(is_gone) => continue,
            entry => entry.map_err(|error| Error::Data(error.to_string()))?.into_path(),
        };
        let metadata = match path.symlink_metadata() {
            Err(error) if is_gone(&error) => continue,
            metadata => metadata.at(&path)?,
        };
        let name = path.strip_prefix(folder).unwrap_or(&path).as_os_str().as_encoded_bytes().into();
        survey.insert(name, (metadata.file_type(), Stamp::from(&metadata)));
    }
    Ok(survey)
}

/// The inner result is that of reading.
fn read_file(path: &Path, chunker: &mut Chunker) -> Result<io::Result<(Stamp, Content)>> {
    for _ in 0..ATTEMPTS {
        let (mut file, stamp) =
            match File::open(path).and_then(|file| Ok((Stamp::from(&file.metadata()?), file))) {
                Ok((stamp, file)) => (file, stamp),
                Err(error) => return Ok(Err(error)),
            };
        let stored = chunker.add((&file).take(stamp.length))?.at(path)?;
        // If the same bytes are there a second time, the file has at most grown.
        let mut is_same = || {
            file.rewind()?;
            let mut hasher = blake3::Hasher::new();
            let is_untouched = Stamp::from(&file.metadata()?) == stamp;
            Ok(is_untouched || hasher.update_reader((&file).take(stamp.length))?.finalize() == stored.hash)
        };
        if stored.length == stamp.length && is_same().at(path)? {
            return Ok(Ok((stamp, Content::File(stored.chunks))));
        }
    }
    Err(Error::in_file(
        path,
        "it kept changing while it was read; pause its writer with --before and --after",
    ))
}
