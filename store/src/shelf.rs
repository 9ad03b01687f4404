//! Finding a writer's files by name, whether they are on their own or in a bundle.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZero;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;

use crate::error::catch;
use crate::files::bundle::{self, Contents};
use crate::files::{BundleName, Cargo, Mark, Name};
use crate::folder::Folder;
use crate::folds::FoldCache;
use crate::history::History;
use crate::listing::Listing;
use crate::{Error, Layer, RecordId, Result};

const CACHED_TABLES: NonZero<usize> = NonZero::new(6).unwrap();

/// Files move into bundles while they are read, so one that is not where it was listed is looked for again.
#[derive(Debug)]
pub(crate) struct Shelf {
    pub folder: Arc<dyn Folder>,
    pub history: History,
    pub folds: FoldCache,
    listing: Mutex<Arc<Listing>>,
    tables: Mutex<LruCache<BundleName, Arc<Contents>>>,
    /// Those of the commits and packs that were there when the files were last added up.
    sizes: Mutex<HashMap<Name, u64>>,
    /// The rest of the bundle that a file was last fetched from, and where that starts.
    ahead: Mutex<Option<(BundleName, u64, Vec<u8>)>>,
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shelf {
    pub fn open(folder: Arc<dyn Folder>) -> Result<Arc<Self>> {
        Self::open_from(folder, 0)
    }

    /// For a folder that is known to have held this commit. What is older is listed only if that is free.
    pub fn open_from(folder: Arc<dyn Folder>, commit: u64) -> Result<Arc<Self>> {
        let mut listing = list(&*folder, commit)?;
        if listing.unlisted > 0 && !listing.has_commit(commit) {
            listing = list(&*folder, 0)?;
        }
        let (listing, tables) = (Mutex::new(Arc::new(listing)), Mutex::new(LruCache::new(CACHED_TABLES)));
        let (history, folds, sizes, ahead) = Default::default();
        Ok(Arc::new(Self { folder, history, folds, listing, tables, sizes, ahead }))
    }

    pub fn listing(&self) -> Arc<Listing> {
        locked(&self.listing).clone()
    }

    pub fn relist(&self) -> Result<Arc<Listing>> {
        let listing = Arc::new(list(&*self.folder, self.listing().unlisted)?);
        if std::mem::replace(&mut *locked(&self.listing), listing.clone()).names != listing.names {
            self.history.forget_losses();
        }
        Ok(listing)
    }

    /// Keeps the listing up with a change that was made through the folder.
    pub fn note(&self, change: impl FnOnce(&mut Listing)) {
        change(Arc::make_mut(&mut locked(&self.listing)));
    }

    /// Writes a file. Returns false if the name is taken, unless it may `replace` that file.
    pub fn put(&self, name: Name, bytes: &[u8], replace: bool) -> Result<bool> {
        let is_new = self.folder.put(&name.to_string(), bytes, replace)?;
        self.note(|listing| _ = listing.names.insert(name));
        Ok(is_new)
    }

    pub fn delete(&self, name: Name) -> Result<()> {
        self.folder.remove(&name.to_string())?;
        self.history.forget_packs();
        self.note(|listing| _ = listing.names.remove(&name));
        Ok(())
    }

    /// Marks some commits, durably, unless one mark covers them already.
    pub fn mark(&self, mark: Mark, commits: RangeInclusive<u64>) -> Result<()> {
        let (first, last) = commits.into_inner();
        if self.listing().marks(mark).any(|marked| marked.contains(&first) && marked.contains(&last)) {
            return Ok(());
        }
        self.put(Name::Mark(mark, first, last), &[], true)?;
        self.folder.sync()
    }

    /// The file that holds this one: itself, or a bundle.
    pub fn holder(&self, name: Name) -> Name {
        let listing = self.listing();
        if listing.names.contains(&name) {
            return name;
        }
        // A bundle whose table cannot be read may hold anything.
        let holds = |bundle: &BundleName| {
            self.contents(*bundle).map_or(true, |table| table.is_some_and(|table| table.contains_key(&name)))
        };
        bundles_for(&listing, name).find(holds).map_or(name, Name::Bundle)
    }

    /// The path of the file that holds this one, for messages.
    pub fn path(&self, name: Name) -> PathBuf {
        self.folder.path(&self.holder(name).to_string())
    }

    /// The same for a commit, which may be in a fold.
    pub fn path_of(&self, commit: u64) -> PathBuf {
        self.path(self.fold_of(commit).map_or(Name::Commit(commit), Name::Fold))
    }

    /// Whether a file is here and sound. It is read only if a server's checksum does not tell.
    pub fn has_sound(&self, name: Name, local: &Shelf) -> Result<bool> {
        if catch(self.length(name))? == Ok(None) {
            return Ok(false);
        }
        Ok(self.is_vouched_for(name, local)? || self.sound(name)?.is_some())
    }

    /// Whether a bucket's checksum of a file agrees with that file in a copy that is cheap to read.
    pub fn is_vouched_for(&self, name: Name, local: &Shelf) -> Result<bool> {
        let holder = self.holder(name);
        let expected = || if holder == name { local.sound(name).ok().flatten() } else { None };
        self.folder.vouches_for(&holder.to_string(), &expected)
    }

    /// As [`fetch`](Self::fetch), where a damaged file is as good as none.
    pub fn sound(&self, name: Name) -> Result<Option<Vec<u8>>> {
        Ok(catch(self.fetch(name))?.ok().flatten())
    }

    /// A whole file as it is, if it can be found.
    pub fn unchecked(&self, name: Name) -> Result<Option<Vec<u8>>> {
        Ok(catch(self.read(name, 0, u64::MAX))?.ok().flatten())
    }

    pub fn missing(&self, name: Name) -> Error {
        Error::damaged(self.folder.path(&name.to_string()), "is missing")
    }

    /// A file's size, if it is there.
    pub fn length(&self, name: Name) -> Result<Option<u64>> {
        let listing = self.listing();
        let own = || self.folder.length(&name.to_string());
        if listing.names.contains(&name)
            && let Some(length) = own()?
        {
            return Ok(Some(length));
        }
        for bundle in bundles_for(&listing, name) {
            if let Some(place) = self.contents(bundle)?.and_then(|contents| contents.get(&name).cloned()) {
                return Ok(Some(place.end - place.start));
            }
        }
        own()
    }

    /// Up to `length` bytes of a file, unchecked, if it is there.
    pub fn read(&self, name: Name, position: u64, length: u64) -> Result<Option<Vec<u8>>> {
        self.persist(|listing| {
            let own = || self.folder.read(&name.to_string(), position, length);
            if listing.names.contains(&name) {
                return own();
            }
            for bundle in bundles_for(listing, name) {
                if let Some(place) = self.contents(bundle)?.and_then(|contents| contents.get(&name).cloned())
                {
                    let start = place.start.saturating_add(position).min(place.end);
                    return self.folder.read(
                        &Name::Bundle(bundle).to_string(),
                        start,
                        length.min(place.end - start),
                    );
                }
            }
            own()
        })
    }

    /// A whole file that has been checked, from any sound copy of it. It reads ahead, for files taken in order.
    pub fn fetch(&self, name: Name) -> Result<Option<Vec<u8>>> {
        self.persist(|listing| {
            let mut damage = None;
            let own = (listing.names.contains(&name) || name.commit() <= listing.unlisted).then_some(name);
            for holder in own.into_iter().chain(bundles_for(listing, name).map(Name::Bundle)) {
                let bytes = match holder {
                    Name::Bundle(bundle) if holder != name => catch(self.fetch_member(bundle, name))?,
                    _ => Ok(self.folder.read(&name.to_string(), 0, u64::MAX)?),
                };
                match bytes {
                    Ok(None) => {}
                    Ok(Some(bytes)) if name.vouches_for(&bytes) => return Ok(Some(bytes)),
                    _ => damage = Some(self.folder.path(&holder.to_string())),
                }
            }
            damage.map_or(Ok(None), |path| Err(Error::damaged(path, "is damaged or cut short")))
        })
    }

    /// What a bundle holds, if it is there.
    pub fn contents(&self, bundle: BundleName) -> Result<Option<Arc<Contents>>> {
        if let Some(contents) = locked(&self.tables).get(&bundle) {
            return Ok(Some(contents.clone()));
        }
        let file = Name::Bundle(bundle).to_string();
        let path = self.folder.path(&file);
        let Some(header) = self.folder.read(&file, 0, bundle::HEADER_BYTES)? else { return Ok(None) };
        let table = self.folder.read(&file, bundle::HEADER_BYTES, bundle::table_length(&path, &header)?)?;
        let contents = table.map(|table| bundle::contents(&path, &table).map(Arc::new)).transpose()?;
        contents.iter().for_each(|contents| _ = locked(&self.tables).put(bundle, contents.clone()));
        Ok(contents)
    }

    /// The files in a bundle, or the file itself.
    pub fn members(&self, name: Name) -> Result<Vec<Name>> {
        match name {
            Name::Bundle(bundle) => {
                Ok(self.contents(bundle)?.iter().flat_map(|it| it.keys().copied()).collect())
            }
            _ => Ok(vec![name]),
        }
    }

    /// The records of some commits that have files of their own.
    pub fn record_files(&self, commits: RangeInclusive<u64>) -> Result<BTreeSet<RecordId>> {
        let listing = self.listing();
        let mut files: Vec<Name> = listing.records().map(Name::Record).collect();
        for bundle in listing.bundles(Cargo::Records, commits.clone()) {
            files.extend(self.members(Name::Bundle(bundle))?);
        }
        let record = |name: Name| if let Name::Record(id) = name { Some(id) } else { None };
        Ok(files.into_iter().filter(|name| commits.contains(&name.commit())).filter_map(record).collect())
    }

    /// Those of them whose commits are here, and whose packs may have been purged.
    pub fn purged_records(&self, commits: RangeInclusive<u64>) -> Result<BTreeSet<RecordId>> {
        let (listing, mut records) = (self.listing(), BTreeSet::new());
        for marked in listing.marks(Mark::Purged) {
            let both = *marked.start().max(commits.start())..=*marked.end().min(commits.end());
            if !both.is_empty() {
                records.extend(
                    self.record_files(both)?.into_iter().filter(|id| listing.has_commit(id.commit())),
                );
            }
        }
        Ok(records)
    }

    /// The first commit from this one on that has some of its exact layer here.
    pub fn first_exact(&self, from: u64) -> Result<Option<u64>> {
        let listing = self.listing();
        let mut commits =
            Vec::from_iter(listing.packs(Layer::Exact, from..=u64::MAX).next().map(Name::commit));
        for bundle in listing.bundles(Cargo::Exact, from..=u64::MAX) {
            let members = if bundle.first < from { self.members(Name::Bundle(bundle))? } else { Vec::new() };
            commits.extend(
                members.iter().map(Name::commit).chain([bundle.first]).filter(|commit| *commit >= from),
            );
        }
        for id in self.purged_records(from..=u64::MAX)? {
            if self.record(id)?.layer == Layer::Exact {
                commits.push(id.commit());
                break;
            }
        }
        Ok(commits.into_iter().min())
    }

    /// The size of the folder's files.
    pub fn bytes(&self) -> Result<u64> {
        let (listing, mut sizes, mut sum) = (self.listing(), locked(&self.sizes), 0);
        let known = std::mem::take(&mut *sizes);
        for name in &listing.names {
            let size =
                known.get(name).map_or_else(|| self.folder.length(&name.to_string()), |it| Ok(Some(*it)))?;
            if let (Name::Commit(_) | Name::Pack(..), Some(size)) = (name, size) {
                sizes.insert(*name, size);
            }
            sum += size.unwrap_or(0);
        }
        Ok(sum)
    }

    fn fetch_member(&self, bundle: BundleName, name: Name) -> Result<Option<Vec<u8>>> {
        let Some(place) = self.contents(bundle)?.and_then(|it| it.get(&name).cloned()) else {
            return Ok(None);
        };
        let mut ahead = locked(&self.ahead);
        if !ahead.as_ref().is_some_and(|(held, start, _)| *held == bundle && *start <= place.start) {
            let rest = self.folder.read(&Name::Bundle(bundle).to_string(), place.start, u64::MAX)?;
            *ahead = rest.map(|rest| (bundle, place.start, rest));
        }
        let cut = |(_, start, rest): &(_, u64, Vec<u8>)| {
            rest.get((place.start - start) as usize..(place.end - start) as usize)
                .unwrap_or_default()
                .to_vec()
        };
        let member = ahead.as_ref().map(cut);
        ahead.take_if(|(_, start, rest)| place.end >= *start + rest.len() as u64);
        Ok(member)
    }

    /// Looks until it finds, or until the folder has stopped changing.
    fn persist<T>(&self, look: impl Fn(&Listing) -> Result<Option<T>>) -> Result<Option<T>> {
        let mut listing = self.listing();
        for _ in 0..3 {
            if let Some(found) = look(&listing)? {
                return Ok(Some(found));
            }
            if std::mem::replace(&mut listing, self.relist()?).names == listing.names {
                break;
            }
        }
        Ok(None)
    }
}

fn list(folder: &dyn Folder, from: u64) -> Result<Listing> {
    let (names, is_all) = folder.list(&if from == 0 { String::new() } else { format!("{from:012}") })?;
    Ok(Listing::new(names, if is_all { 0 } else { from }))
}

fn bundles_for(listing: &Listing, name: Name) -> impl Iterator<Item = BundleName> {
    name.cargo().into_iter().flat_map(move |cargo| listing.bundles(cargo, name.commit()..=name.commit()))
}
