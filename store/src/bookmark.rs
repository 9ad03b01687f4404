//! How far each replica and each named reader has got, which is how far a chain may be pruned.
//!
//! A bookmark is an empty hidden file whose name says it all, so that a push can be noted on a full disk. It
//! counts only in the folder that it was made in: a copy must not take the edge's replicas for its own. Only
//! where a replica's name is too long for that does the file hold it.

use crate::error::At;
use crate::files::index::Fingerprint;
use crate::files::{Name, name_hash};
use crate::folder::Folder;
use crate::{Chain, Error, Problem, Result, StreamId};

const PREFIX: &str = ".bookmark~";
/// So that a file's name stays under 255 bytes.
const MAX_NAME_BYTES: usize = 140;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    Replica,
    Reader,
    /// A reader of one stream. Its bookmark holds nothing once that is removed.
    Follower(StreamId),
}

/// A place in a chain that [pruning](crate::Store::prune) does not pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bookmark {
    /// Its holder needs nothing more of the commits up to this one.
    pub commit: u64,
    /// A number of the holder's own, such as an offset in a stream.
    pub position: u64,
}

/// A bookmark, and whose it is.
pub(crate) struct Held {
    pub holder: Holder,
    /// As it is shown, and as it is given to `forget`.
    pub name: String,
    pub bookmark: Bookmark,
    pub witness: Witness,
    key: String,
    file: String,
}

/// What a bookmark notes, by which its place is known again.
#[derive(Clone, Copy, Default)]
pub(crate) struct Witness {
    /// For a replica, that of the bookmark's commit. For a follower, how often the chain had been recounted.
    pub fingerprint: Fingerprint,
    /// A directory's [`mount_depth`](crate::folder::Directory::mount_depth).
    pub mount: Option<usize>,
}

impl Held {
    /// Whether its name is whole, and not just the end of one that was too long.
    pub fn has_whole_name(&self) -> bool {
        key(&self.name, "") == self.key
    }
}

impl Witness {
    fn parse(text: &str) -> Option<Self> {
        let (print, mount) = text.split_once('.').unwrap_or((text, ""));
        Some(Self {
            fingerprint: u32::from_str_radix(print, 16).ok()?.to_be_bytes(),
            mount: mount.parse().ok(),
        })
    }

    fn text(self) -> String {
        let mount = self.mount.map_or(String::new(), |mount| format!(".{mount}"));
        format!("{:x}{mount}", u32::from_be_bytes(self.fingerprint))
    }
}

fn key(name: &str, topic: &str) -> String {
    format!("{:016x}", name_hash(format!("{name}\0{topic}").as_bytes()))
}

/// A name that can be part of a file's. Of a long one it is the end.
fn escape(name: &str) -> String {
    let escaped = name.replace('%', "%25").replace('/', "%2F");
    escaped[escaped.ceil_char_boundary(escaped.len().saturating_sub(MAX_NAME_BYTES))..].into()
}

fn unescape(name: &str) -> String {
    name.replace("%2F", "/").replace("%25", "%")
}

impl Chain {
    /// Where a named reader is. One reader may keep a bookmark for each `topic`, such as a stream.
    pub fn bookmark(&self, reader: &str, topic: &str) -> Result<Option<Bookmark>> {
        Ok(self.held_by(Holder::Reader, reader, topic)?.map(|held| held.bookmark))
    }

    /// Moves a named reader's bookmark, durably. It takes no lock, and is the one way in which reading changes
    /// a store.
    pub fn set_bookmark(&self, reader: &str, topic: &str, bookmark: Bookmark) -> Result<()> {
        self.move_bookmark(Holder::Reader, reader, topic, bookmark, Witness::default())
    }

    pub(crate) fn held_by(&self, holder: Holder, name: &str, topic: &str) -> Result<Option<Held>> {
        let own = self
            .bookmarks()?
            .into_iter()
            .filter(|held| held.holder == holder && held.key == key(name, topic));
        Ok(own.min_by_key(|held| (held.bookmark.commit, held.bookmark.position)))
    }

    pub(crate) fn move_bookmark(
        &self,
        holder: Holder,
        name: &str,
        topic: &str,
        to: Bookmark,
        witness: Witness,
    ) -> Result<()> {
        if holder != Holder::Replica && (name.is_empty() || name.contains(char::is_control)) {
            return Err(Error::Usage(format!("{name:?} cannot name a consumer")));
        }
        self.write_bookmark(holder, name, &key(name, topic), to, witness)
    }

    /// Moves a bookmark that has been read back.
    pub(crate) fn rewind(&self, held: &Held, to: Bookmark) -> Result<()> {
        let mut witness = held.witness;
        if held.holder == Holder::Replica {
            witness.fingerprint = self.index.fingerprint_of(to.commit).unwrap_or_default();
        }
        self.write_bookmark(held.holder, &held.name, &held.key, to, witness)
    }

    /// The replicas that this copy has been pushed to, each with its lowest bookmark.
    pub(crate) fn replicas(&self) -> Result<Vec<Held>> {
        let mut all = self.bookmarks()?;
        all.retain(|held| held.holder == Holder::Replica);
        all.sort_by_key(|held| (held.key.clone(), held.bookmark.commit, held.bookmark.position));
        all.dedup_by(|later, earlier| later.key == earlier.key);
        Ok(all)
    }

    /// The problem of a chain that ends before a commit that it has pushed.
    pub(crate) fn missing_tail(&self) -> Result<Option<Problem>> {
        let is_short = self.replicas()?.iter().any(|held| held.bookmark.commit > self.commits());
        let next = || self.directory.path(&Name::Commit(self.commits() + 1).to_string());
        Ok(is_short.then(|| Problem::new(next(), "is missing")))
    }

    fn write_bookmark(
        &self,
        holder: Holder,
        name: &str,
        key: &str,
        to: Bookmark,
        witness: Witness,
    ) -> Result<()> {
        let kind = match holder {
            Holder::Replica => "replica".into(),
            Holder::Reader => "reader".into(),
            Holder::Follower(StreamId(number)) => number.to_string(),
        };
        let Bookmark { commit, position } = to;
        let file =
            format!("{}{kind}~{key}~{commit}~{position}~{}~{}", self.prefix()?, witness.text(), escape(name));
        let mut old = self.bookmarks()?;
        old.retain(|held| held.holder == holder && held.key == key);
        if !old.iter().any(|held| held.file == file) {
            self.directory.disk.append(&self.directory.path(&file), &[]).at(&self.directory.path)?;
            self.shelf.note(|listing| listing.hidden.push(file.clone()));
            if holder == Holder::Replica && unescape(&escape(name)) != name {
                // Without it the replica counts as away, which is safe.
                let path = self.directory.path(&file);
                let disk = &self.directory.disk;
                let _ = disk.append(&path, name.as_bytes()).and_then(|()| disk.sync(&path));
            }
        } else if old.len() == 1 {
            return Ok(());
        }
        // The old one must not be gone before the new one is durable. While both are there, the lower counts.
        self.directory.sync()?;
        self.delete_hidden(old.into_iter().map(|held| held.file).filter(|old| *old != file).collect())
    }

    pub(crate) fn bookmarks(&self) -> Result<Vec<Held>> {
        let listing = self.shelf.listing();
        if !listing.hidden.iter().any(|file| file.starts_with(PREFIX)) {
            return Ok(Vec::new());
        }
        let prefix = self.prefix()?;
        let parse = |file: &String| {
            let mut parts = file.strip_prefix(&prefix)?.splitn(6, '~');
            let holder = match parts.next()? {
                "replica" => Holder::Replica,
                "reader" => Holder::Reader,
                number => Holder::Follower(StreamId(number.parse().ok()?)),
            };
            let key: String = parts.next()?.into();
            let bookmark =
                Bookmark { commit: parts.next()?.parse().ok()?, position: parts.next()?.parse().ok()? };
            let witness = Witness::parse(parts.next()?)?;
            let mut name = unescape(parts.next()?);
            if holder == Holder::Replica && self::key(&name, "") != key {
                let whole = self.directory.read(file, 0, u64::MAX).ok().flatten().unwrap_or_default();
                name =
                    String::from_utf8(whole).ok().filter(|whole| self::key(whole, "") == key).unwrap_or(name);
            }
            Some(Held { holder, name, bookmark, witness, key, file: file.clone() })
        };
        Ok(listing.hidden.iter().filter_map(parse).collect())
    }

    /// Returns whether there was a replica or reader of this name.
    pub(crate) fn forget(&self, name: &str) -> Result<bool> {
        self.forget_if(|held| held.name == name || held.name == unescape(&escape(name)))
    }

    pub(crate) fn forget_replicas(&self) -> Result<bool> {
        self.forget_if(|held| held.holder == Holder::Replica)
    }

    /// Deletes those that were copied here from another folder, and those of streams that have been removed.
    pub(crate) fn delete_stale_bookmarks(&self) -> Result<()> {
        let (prefix, mut files) = (self.prefix()?, self.shelf.listing().hidden.clone());
        files.retain(|file| file.starts_with(PREFIX) && !file.starts_with(&prefix));
        self.delete_hidden(files)?;
        self.forget_if(|held| matches!(held.holder, Holder::Follower(stream) if !self.has_stream(stream)))
            .map(drop)
    }

    fn forget_if(&self, is_chosen: impl Fn(&Held) -> bool) -> Result<bool> {
        let files: Vec<String> =
            self.bookmarks()?.into_iter().filter(is_chosen).map(|held| held.file).collect();
        let is_any = !files.is_empty();
        self.delete_hidden(files).map(|()| is_any)
    }

    /// Creates an empty hidden file, durably.
    pub(crate) fn put_hidden(&self, file: String) -> Result<()> {
        self.directory.mark(&file)?;
        self.shelf.note(|listing| listing.hidden.push(file));
        Ok(())
    }

    pub(crate) fn delete_hidden(&self, files: Vec<String>) -> Result<()> {
        files.iter().try_for_each(|file| self.directory.remove(file))?;
        self.shelf.note(|listing| listing.hidden.retain(|file| !files.contains(file)));
        if files.is_empty() { Ok(()) } else { self.directory.sync() }
    }

    fn prefix(&self) -> Result<String> {
        let birthmark = self.directory.disk.birthmark(&self.directory.path).at(&self.directory.path)?;
        Ok(format!("{PREFIX}{:08x}~", name_hash(birthmark.as_bytes()) as u32))
    }
}
