//! A watched folder: finding the files that are new or have grown, once their writer has paused.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use globset::{Glob, GlobSet};
use ripplestream_errors::{At, Error, Result, Spelling};
use ripplestream_store::Observer;
use ripplestream_streams::Kind;
use ripplestream_streams::inputs::{has_extension, natural};
use serde::{Deserialize, Serialize};
use tracing::{info, warn};
use walkdir::WalkDir;

use super::config::Inlet;
use super::metrics::SOURCE_UP;
use super::names::Names;
use super::renames::{Content, Renames};
use super::signal::{Retry, Signal, lock};
use super::{Shared, frames};

/// A file that does not show where it ends is taken once it has stayed the same for this long.
const SETTLE: Duration = Duration::from_secs(5);
/// A logger's buffer may end in the middle of a line and be written out much later.
const SETTLE_LINE: Duration = Duration::from_secs(600);
/// What programs call a file until it is whole.
const UNFINISHED: [&str; 6] = ["tmp", "temp", "part", "partial", "filepart", "crdownload"];
const MAX_TOLD: usize = 1000;

/// A file's length and the time of its last change.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Version(u64, SystemTime);

/// What is known of a file that has not been dealt with as it is now.
struct Pending {
    version: Version,
    since: Instant,
    /// Whether it was ever seen to change. A file that appears whole is no log.
    has_grown: bool,
    /// Whether all but its last line has been offered.
    is_started: bool,
    /// It is of no use as it is. A restart tries again, since the settings may have been put right.
    has_failed: bool,
}

/// A file to store.
pub(super) struct Find {
    pub path: PathBuf,
    pub stream: String,
    /// Its kind, unless the file could not be looked into.
    pub kind: Option<String>,
    /// For a table of text, how much of it to take.
    pub length: Option<u64>,
    key: String,
    version: Version,
    content: Option<Content>,
}

pub(super) struct Watch {
    folder: PathBuf,
    include: GlobSet,
    stream: Option<String>,
    /// The store and the replica, in case they are in the folder.
    own: Vec<PathBuf>,
    /// By path within the folder. It is saved, so that a restart does not read every file again.
    done: BTreeMap<String, Version>,
    renames: Renames,
    saved_at: PathBuf,
    is_saved: bool,
    pending: BTreeMap<String, Pending>,
    retry: Retry,
    is_up: bool,
    pub told: Told,
}

impl Watch {
    pub fn new(shared: &Shared, source: &Inlet, folder: &Path) -> Result<Self> {
        let saved_at = shared.path_for(source);
        let globs = source.options.include.iter().filter_map(|glob| Glob::new(glob).ok());
        Ok(Self {
            folder: folder.into(),
            include: GlobSet::new(globs).map_err(|error| Error::Usage(error.to_string()))?,
            stream: source.options.stream.clone(),
            own: shared.config.push.iter().map(PathBuf::from).chain([shared.config.store.clone()]).collect(),
            done: frames::load(&saved_at)?.pop().unwrap_or_default(),
            renames: Renames::open(saved_at.with_extension("contents"))?,
            saved_at,
            is_saved: true,
            pending: BTreeMap::new(),
            retry: Retry::up_to(Duration::ZERO),
            is_up: false,
            told: Told::default(),
        })
    }

    /// Claims the streams of the files that have been stored, in case that was before claims were kept.
    pub fn claim_stored(&self, names: &mut Names) {
        for plain in self.stored_names() {
            names.claim(&self.folder, &plain);
        }
    }

    /// What the streams of the stored files that are still there would be called, if this were the only folder.
    pub fn stored_names(&self) -> impl Iterator<Item = String> {
        self.done.keys().filter(|_| self.stream.is_none()).map(|key| plain_name(Path::new(key)))
    }

    /// Gives a file the stream that it had under another name, or one that no other folder has, unless the user has
    /// named one.
    pub fn set_apart(&self, find: &mut Find, names: &mut Names) -> Result<()> {
        if self.stream.is_none() {
            find.content = self.renames.recognise(&find.key, &find.path, find.length);
            let earlier =
                find.content.as_ref().map(|content| content.stream.clone()).filter(|name| !name.is_empty());
            find.stream = earlier.unwrap_or_else(|| names.claim(&self.folder, &find.stream));
        }
        names.save()
    }

    /// The files that are ready, in natural order. A folder that is away is waited for.
    pub fn look(&mut self, shared: &Shared, source: &Inlet) -> Vec<Find> {
        let finds = self.scan(|file| shared.config.engine.kind_of(file, &source.options));
        shared.metrics.set(SOURCE_UP, &source.name, finds.is_ok());
        match (&finds, std::mem::replace(&mut self.is_up, finds.is_ok())) {
            (Ok(_), false) => {
                self.retry.succeed();
                info!(source = source.name, "connected");
            }
            (Err(fault), _) if self.retry.fail(fault) => {
                warn!(
                    source = source.name,
                    error = fault.to_string(),
                    "cannot read the source; trying again"
                );
            }
            _ => {}
        }
        finds.unwrap_or_default()
    }

    fn scan(&mut self, kind_of: impl Fn(&Path) -> Result<Option<Arc<dyn Kind>>>) -> Result<Vec<Find>> {
        fs::read_dir(&self.folder).at(&self.folder)?;
        let is_wanted = |entry: &walkdir::DirEntry| {
            let is_hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
            !is_hidden && !self.own.iter().any(|own| own == entry.path())
        };
        let walk = WalkDir::new(&self.folder).follow_links(true).sort_by(|a, b| natural(a.path(), b.path()));
        let (mut done, mut pending, mut finds) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for entry in walk.into_iter().filter_entry(is_wanted).flatten() {
            let (path, relative) =
                (entry.path(), entry.path().strip_prefix(&self.folder).unwrap_or(entry.path()));
            let is_included = if self.include.is_empty() {
                !has_extension(path, &UNFINISHED)
            } else {
                self.include.is_match(relative) || self.include.is_match(entry.file_name())
            };
            let Some(file) = entry.metadata().ok().filter(|file| file.is_file() && is_included) else {
                continue;
            };
            let (key, version) =
                (relative.to_string_lossy().into_owned(), Version(file.len(), file.modified().at(path)?));
            let before = self.done.get(&key).inspect(|&&before| _ = done.insert(key.clone(), before));
            if before == Some(&version) || file.len() == 0 {
                continue;
            }
            let state = match self.pending.remove(&key) {
                Some(state) if state.version == version => state,
                earlier => {
                    let has_grown = earlier.is_some() || before.is_some();
                    Pending {
                        version,
                        since: Instant::now(),
                        has_grown,
                        is_started: false,
                        has_failed: false,
                    }
                }
            };
            let kind = kind_of(path);
            let stream = self.stream_of(relative, kind.as_ref().ok().and_then(Option::as_deref));
            let offer = |kind, length| Find {
                path: path.into(),
                stream,
                kind,
                length,
                key: key.clone(),
                version,
                content: None,
            };
            match kind {
                Ok(None) if state.since.elapsed() > SETTLE => _ = done.insert(key.clone(), version),
                Ok(None) => {}
                _ if state.has_failed => {}
                Ok(Some(kind)) => {
                    let length = state.readiness(path, &*kind).unwrap_or(Some(None));
                    finds.extend(length.map(|length| offer(Some(kind.name().into()), length)));
                }
                // A file that cannot be looked into is offered, so that its fault is reported.
                Err(_) => finds.push(offer(None, None)),
            }
            pending.insert(key, state);
        }
        if !finds.is_empty() {
            self.renames.review(&self.folder, |key| pending.contains_key(key) || !done.contains_key(key));
        }
        self.is_saved &= done == self.done;
        (self.done, self.pending) = (done, pending);
        Ok(finds)
    }

    fn stream_of(&self, relative: &Path, kind: Option<&dyn Kind>) -> String {
        let shared = kind.and_then(|kind| kind.stream_in_folder(relative)).map(|name| {
            let own = self.folder.file_name().filter(|_| name.as_os_str().is_empty());
            own.unwrap_or(name.as_os_str()).to_string_lossy().into_owned()
        });
        self.stream.clone().or(shared).unwrap_or_else(|| plain_name(relative))
    }

    /// Notes that a file has been stored, or is of no use as it is.
    pub fn finish(&mut self, find: Find, is_stored: bool) {
        if let Some(content) = find.content.filter(|_| is_stored) {
            self.renames.note(find.key.clone(), content.in_stream(find.stream));
        }
        match self.pending.get_mut(&find.key) {
            Some(state) if !is_stored => state.has_failed = true,
            Some(state) if find.length.is_some_and(|length| length < find.version.0) => {
                state.is_started = true
            }
            _ => {
                self.done.insert(find.key, find.version);
                self.is_saved = false;
            }
        }
    }

    pub fn save(&mut self) -> Result<()> {
        self.renames.save()?;
        if !self.is_saved {
            frames::replace(&self.saved_at, &self.done)?;
            self.is_saved = true;
        }
        Ok(())
    }
}

impl Pending {
    /// Whether to take the file now and, if it is a table of text, how much of it.
    fn readiness(&self, path: &Path, kind: &dyn Kind) -> Result<Option<Option<u64>>> {
        let quiet = self.since.elapsed();
        let Version(size, _) = self.version;
        let whole = if kind.reads_lines() { whole_lines(path, size).at(path)? } else { None };
        let Some(whole) = whole else { return Ok((quiet > SETTLE).then_some(None)) };
        let may_go_on = self.has_grown || size.is_multiple_of(512);
        if whole == size || quiet > if may_go_on { SETTLE_LINE } else { SETTLE } {
            return Ok(Some(Some(size)));
        }
        Ok((may_go_on && !self.is_started).then_some(Some(whole)))
    }
}

fn plain_name(relative: &Path) -> String {
    relative.with_extension("").to_string_lossy().into()
}

/// The length up to the last line break, unless the file is Parquet or UTF-16.
fn whole_lines(path: &Path, size: u64) -> io::Result<Option<u64>> {
    let (mut file, mut head, mut tail) = (File::open(path)?, Vec::new(), Vec::new());
    (&file).take(8).read_to_end(&mut head)?;
    if head.starts_with(b"PAR1") || head.contains(&0) {
        return Ok(None);
    }
    let start =
        file.seek(SeekFrom::Start(size.saturating_sub(ripplestream_timeseries::MAX_LINE_BYTES as u64)))?;
    file.take(size - start).read_to_end(&mut tail)?;
    Ok(tail.iter().rposition(|byte| b"\r\n".contains(byte)).map(|last| start + last as u64 + 1))
}

impl Find {
    /// Copies what is to be taken of a table, since its writer may add half a line at any moment.
    pub fn copy_into(&self, folder: &Path) -> Result<Option<PathBuf>> {
        let Some(length) = self.length else { return Ok(None) };
        let copy = folder.join("table.csv");
        let mut table = File::open(&self.path).at(&self.path)?.take(length);
        if let Err(error) = io::copy(&mut table, &mut frames::create(&copy)?) {
            // What fitted would keep the disk full.
            let _ = fs::remove_file(&copy);
            return Err(error).at(&copy);
        }
        Ok(Some(copy))
    }
}

/// The notices that have been logged, without their numbers. A table that grows would repeat its own for ever.
pub(super) type Told = Mutex<HashSet<String>>;

/// Hears the reading of a file, which may be a copy of the one that the user knows.
pub(super) struct Reader<'a> {
    pub read: &'a Path,
    pub shown: &'a Path,
    pub told: &'a Told,
    pub stop: &'a Signal,
}

impl Reader<'_> {
    pub fn reword(&self, message: &str) -> String {
        message.replace(&*self.read.to_string_lossy(), &self.shown.to_string_lossy())
    }
}

impl Observer for Reader<'_> {
    fn tell(&self, message: &str) {
        let (notice, mut told) = (self.reword(message), lock(self.told));
        if told.len() >= MAX_TOLD {
            told.clear();
        }
        if told.insert(notice.replace(|c: char| c.is_ascii_digit(), "")) {
            info!(notice = Spelling::Key.of(&notice));
        }
    }

    fn is_cancelled(&self) -> bool {
        self.stop.is_raised()
    }
}
