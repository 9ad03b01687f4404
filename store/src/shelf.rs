//! Finding a writer's files by name, whether they are on their own or in a bundle.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;

use crate::error::catch;
use crate::files::bundle::{self, Contents};
use crate::files::{BundleName, Cargo, Name};
use crate::folder::Folder;
use crate::history::History;
use crate::listing::Listing;
use crate::{Error, Layer, Result};

const CACHED_TABLES: NonZero<usize> = NonZero::new(6).unwrap();

/// Files move into bundles while they are read, so one that is not where it was listed is looked for again.
#[derive(Debug)]
pub(crate) struct Shelf {
    pub folder: Arc<dyn Folder>,
    pub history: History,
    listing: Mutex<Arc<Listing>>,
    tables: Mutex<LruCache<BundleName, Arc<Contents>>>,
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
        Ok(Arc::new(Self { folder, history: History::default(), listing, tables, ahead: Mutex::default() }))
    }

    pub fn listing(&self) -> Arc<Listing> {
        locked(&self.listing).clone()
    }

    pub fn relist(&self) -> Result<Arc<Listing>> {
        let listing = Arc::new(list(&*self.folder, self.listing().unlisted)?);
        *locked(&self.listing) = listing.clone();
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

    /// The file that holds this one, for messages.
    pub fn path(&self, name: Name) -> PathBuf {
        let listing = self.listing();
        let bundle = bundles_for(&listing, name).next().filter(|_| !listing.names.contains(&name));
        self.folder.path(&bundle.map_or(name, Name::Bundle).to_string())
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

    /// The first commit from this one on that has an exact pack here.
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
        Ok(commits.into_iter().min())
    }

    /// The size of the folder's files.
    pub fn bytes(&self) -> Result<u64> {
        self.listing().names.iter().map(|name| Ok(self.folder.length(&name.to_string())?.unwrap_or(0))).sum()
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
