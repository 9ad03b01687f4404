//! Replication: copying the files that another copy of a store lacks.

#[cfg(feature = "s3")]
mod bucket;
#[cfg(feature = "s3")]
mod bucket_disk;
mod compare;
mod confirm;
mod copy;
mod folds;
#[cfg(feature = "s3")]
mod http;
mod meter;
mod pull;
mod push;
mod read;
mod records;
mod send;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;

pub(crate) use self::confirm::{Claim, Verdict};
pub(crate) use self::meter::Meter;
pub use self::pull::PullOptions;
pub use self::push::PushOptions;
use crate::disk::{Disk, RealDisk, resolve};
use crate::error::refuse_login;
use crate::files::index::Fingerprint;
use crate::folder::{Directory, Folder};
use crate::shelf::Shelf;
use crate::{Chain, Error, Observer, Repaired, Result, Store};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// Another copy of a store: a directory, or a prefix in an S3-compatible bucket.
///
/// Keep it between transfers, and they reuse its connection and need fewer requests.
#[derive(Clone, Debug)]
pub struct Replica {
    name: String,
    place: Place,
    meter: Arc<Meter>,
    retries: u32,
    /// For each writer, the last commit that was seen to be the same on both sides.
    agreed: BTreeMap<String, (u64, Fingerprint)>,
    /// For each writer's folder that has been pulled into, the commit up to which it got all of the exact layer.
    exact_pulled: BTreeMap<PathBuf, u64>,
    /// For each writer, what a bucket was last listed to have and has been sent since, and when that listing was.
    listed: BTreeMap<String, (Arc<Shelf>, Instant)>,
    /// The chains that have been read in place.
    chains: BTreeMap<String, Arc<Chain>>,
}

#[derive(Clone, Debug)]
enum Place {
    Directory(Directory),
    #[cfg(feature = "s3")]
    Bucket(bucket::Bucket),
}

/// What a push or a pull moved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Transferred {
    /// The number of commits.
    pub commits: u64,
    /// The number of files written.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// How many of those bytes are of the exact layer.
    pub exact_bytes: u64,
    /// The number of files of the exact layer that were asked for, and that neither side has.
    pub exact_files_absent: u64,
    /// The number of damaged or missing files that were restored.
    pub repaired: u64,
    /// The number that were found damaged or missing, and that neither side has sound. The rest went on.
    pub lost: u64,
}

impl Transferred {
    fn add_repair(&mut self, repaired: &Repaired) {
        self.files += repaired.files;
        self.bytes += repaired.bytes;
        self.repaired += repaired.files;
    }
}

impl std::ops::Add for Transferred {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            commits: self.commits + other.commits,
            files: self.files + other.files,
            bytes: self.bytes + other.bytes,
            exact_bytes: self.exact_bytes + other.exact_bytes,
            exact_files_absent: self.exact_files_absent + other.exact_files_absent,
            repaired: self.repaired + other.repaired,
            lost: self.lost + other.lost,
        }
    }
}

/// How much of the exact layer to move.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exact {
    /// None of it.
    #[default]
    Nothing,
    /// All that the sender has.
    All,
    /// What reading these records takes, by writer. It moves in whole files, so somewhat more may.
    Records(BTreeMap<String, Vec<crate::RecordId>>),
}

impl Replica {
    /// A directory, or `s3://BUCKET/PREFIX` with the endpoint and keys that the `AWS_` variables give.
    /// Nothing is contacted yet.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(
            location,
            std::env::vars_os()
                .filter_map(|(key, value)| key.into_string().ok().zip(value.into_string().ok())),
        )
    }

    /// As [`open`](Self::open), with these settings in place of the environment, such as `AWS_ENDPOINT_URL`.
    pub fn open_with(
        location: impl AsRef<Path>,
        settings: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        let (text, meter) = (location.as_ref().to_string_lossy(), Arc::<Meter>::default());
        let is_remote =
            |path: &str| path.split('/').next().is_some_and(|host| host.contains('@') && host.contains(':'));
        match text.split_once("://") {
            #[cfg(feature = "s3")]
            Some((scheme, path)) if scheme.eq_ignore_ascii_case("s3") => {
                let bucket = bucket::Bucket::open(path, settings, &meter)?;
                Ok(Self::new(bucket.to_string(), Place::Bucket(bucket), meter))
            }
            Some((scheme, path))
                if scheme.eq_ignore_ascii_case("file") && (path.starts_with('/') || !path.contains('@')) =>
            {
                Self::open_on(Arc::new(RealDisk), path)
            }
            None if !text.is_empty() && !is_remote(&text) => Self::open_on(Arc::new(RealDisk), location),
            _ => {
                let _ = (settings, meter);
                let buckets =
                    if cfg!(feature = "s3") { "or s3://BUCKET/PREFIX" } else { "since this build has no S3" };
                Err(Error::Usage(format!(
                    "a replica must be a directory, {buckets}; for another host, mount it or use rsync"
                )))
            }
        }
    }

    /// A directory on any file system.
    pub fn open_on(disk: Arc<dyn Disk>, path: impl AsRef<Path>) -> Result<Self> {
        refuse_login(path.as_ref())?;
        let (path, meter) = (resolve(path.as_ref())?, Arc::<Meter>::default());
        let directory = Directory::root(disk, path, Some(meter.clone()));
        Ok(Self::new(directory.path.to_string_lossy().into(), Place::Directory(directory), meter))
    }

    /// Keeps transfers under this many bytes a second.
    pub fn with_limit(self, bytes_per_second: Option<std::num::NonZero<u64>>) -> Self {
        self.meter.limit.store(bytes_per_second.map_or(0, u64::from), Relaxed);
        self
    }

    /// How often a failed link is tried again while nothing gets through. The waits double, from half a
    /// second to half a minute. The default is 5.
    pub fn with_retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Its absolute path or its URL.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// It as a store of no writer, to be pruned, compacted or checked. Edges may push to it meanwhile, and cores pull.
    pub fn as_store(&self) -> Result<Store> {
        match &self.place {
            Place::Directory(root) => Store::open_on(root.disk.clone(), &root.path, None),
            #[cfg(feature = "s3")]
            Place::Bucket(bucket) => {
                bucket.writers()?;
                let disk = Arc::new(bucket_disk::BucketDisk::new(bucket.clone()));
                Store::open_in(Directory::root(disk, self.name.as_str().into(), None), None)
            }
        }
    }

    fn new(name: String, place: Place, meter: Arc<Meter>) -> Self {
        let (agreed, exact_pulled, listed, chains) = Default::default();
        Self { name, place, meter, retries: 5, agreed, exact_pulled, listed, chains }
    }

    fn folder(&self, writer: &str) -> Arc<dyn Folder> {
        match &self.place {
            Place::Directory(root) => Arc::new(root.join(writer)),
            #[cfg(feature = "s3")]
            Place::Bucket(bucket) => Arc::new(bucket.folder(writer)),
        }
    }

    fn directory(&self) -> Option<&Directory> {
        match &self.place {
            Place::Directory(root) => Some(root),
            #[cfg(feature = "s3")]
            Place::Bucket(_) => None,
        }
    }

    fn writers(&self) -> Result<Vec<String>> {
        match &self.place {
            Place::Directory(root) if !root.exists() => Err(Error::NoStore(root.path.clone())),
            Place::Directory(root) => root.writers(),
            #[cfg(feature = "s3")]
            Place::Bucket(bucket) => bucket.writers(),
        }
    }

    /// Whether an earlier transfer saw this commit to be the same on both sides.
    fn agrees_at(&self, chain: &Chain, commit: u64) -> bool {
        chain
            .index
            .fingerprint_of(commit)
            .is_some_and(|ours| self.agreed.get(chain.writer()) == Some(&(commit, ours)))
    }

    fn unproven(&self, writer: &str) -> Error {
        Error::Unproven { writer: writer.into(), replica: self.name.clone() }
    }

    fn vanished(&self, writer: &str) -> Error {
        Error::Vanished { writer: writer.into(), replica: self.name.clone() }
    }

    fn refuse_nesting(&self, store: &Store) -> Result<()> {
        let (store, replica) = (resolve(store.path())?, Path::new(&self.name));
        match store.starts_with(replica) || replica.starts_with(&store) {
            true => Err(Error::Usage(format!(
                "{} and the store must be apart, and neither inside the other",
                self.name
            ))),
            false => Ok(()),
        }
    }

    /// Does the work for each writer, again after a failure of the link. One chain's refusal or damage does not
    /// hold up the others.
    fn for_each(
        &mut self,
        writers: &[String],
        moved: &mut Transferred,
        observer: &dyn Observer,
        mut work: impl FnMut(&mut Self, &str, &mut Transferred) -> Result<()>,
    ) -> Result<()> {
        let mut first_failure = None;
        for writer in writers {
            let failure = match self.persist(moved, observer, |replica, moved| work(replica, writer, moved)) {
                Ok(()) => continue,
                Err(Error::Forked(_)) => {
                    Error::Diverged { writer: writer.clone(), replica: self.name.clone() }
                }
                Err(
                    error @ (Error::Damaged(_)
                    | Error::Unproven { .. }
                    | Error::Vanished { .. }
                    | Error::Incomplete(_)
                    | Error::Locked(_)
                    | Error::NewerFormat { .. }),
                ) => error,
                Err(error) => return Err(error),
            };
            match first_failure {
                Some(_) => observer.tell(&failure.to_string()),
                None => first_failure = Some(failure),
            }
        }
        first_failure.map_or(Ok(()), Err)
    }

    /// Each attempt finds out what is still missing, so trying again is resuming.
    fn persist<T>(
        &mut self,
        moved: &mut Transferred,
        observer: &dyn Observer,
        mut attempt: impl FnMut(&mut Self, &mut Transferred) -> Result<T>,
    ) -> Result<T> {
        let (meter, mut failures) = (self.meter.clone(), 0);
        watch(&meter, observer, || {
            loop {
                let files = moved.files;
                let error = match attempt(self, moved) {
                    Err(error) if is_transient(&error) => error,
                    done => return done,
                };
                failures = if moved.files > files { 0 } else { failures };
                if failures >= self.retries {
                    return Err(error);
                }
                // Edges that lost the core together should not come back together.
                let longest = FIRST_BACKOFF.saturating_mul(1 << failures.min(16)).min(LONGEST_BACKOFF);
                let wait = longest.mul_f64(rand::random_range(0.75..=1.0));
                observer.tell(&format!("{error}; trying again in {:.1} s", wait.as_secs_f64()));
                meter.wait_until(Instant::now() + wait).map_err(|_| Error::Cancelled)?;
                failures += 1;
            }
        })
    }
}

/// Keeps the observer and the meter in touch, since one slow file can take minutes.
fn watch<T>(meter: &Meter, observer: &dyn Observer, work: impl FnOnce() -> Result<T>) -> Result<T> {
    meter.is_cancelled.store(observer.is_cancelled(), Relaxed);
    let (done, is_done) = mpsc::channel::<()>();
    let outcome = thread::scope(|scope| {
        scope.spawn(move || {
            while is_done.recv_timeout(Duration::from_millis(50)) == Err(mpsc::RecvTimeoutError::Timeout) {
                meter.is_cancelled.store(observer.is_cancelled(), Relaxed);
                observer.advance(meter.bytes.swap(0, Relaxed));
            }
        });
        let _done = done;
        work()
    });
    outcome.map_err(|error| if meter.is_cancelled.load(Relaxed) { Error::Cancelled } else { error })
}

fn is_transient(error: &Error) -> bool {
    use ErrorKind::*;
    match error {
        Error::Replica { is_transient, .. } => *is_transient,
        Error::Folded { .. } => true,
        // What a network file system reports.
        Error::Io { source, .. } => matches!(
            source.kind(),
            TimedOut
                | StaleNetworkFileHandle
                | NetworkDown
                | NetworkUnreachable
                | HostUnreachable
                | NotConnected
                | ConnectionReset
                | ConnectionAborted
        ),
        _ => false,
    }
}
