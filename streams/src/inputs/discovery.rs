//! Walking folders, and asking the kinds whose each file is.

use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use globset::{Glob, GlobSet};
use ripplestream_errors::{At, Error, Result, without_secrets};
use walkdir::WalkDir;

use super::{Claim, Feed, Source, is_pipe, natural, uncompressed};
use crate::Kind;

/// How inputs are found.
pub struct Finder<'a> {
    /// The kinds that may take them. If there is only one, it gets every file that is named.
    pub kinds: &'a [&'a dyn Kind],
    /// In folders, only the files that match one of these globs count.
    pub include: &'a [String],
    /// The one stream that all of them go to.
    pub joined_as: Option<&'a str>,
    /// It is left out of any folder that contains it.
    pub store: &'a Path,
}

/// What a list of paths comes to.
#[derive(Debug, Default)]
pub struct Found {
    /// The streams.
    pub feeds: Vec<Feed>,
    /// What lies in the folders below a named one whose files are one input. It is no part of that input.
    pub below: Vec<Feed>,
    /// The files in folders that no kind takes.
    pub skipped: Vec<PathBuf>,
}

const MEMBERS: &[Claim] = &[Claim::Member, Claim::Likeness];

type Claimed<'a> = Option<(&'a dyn Kind, Claim)>;

impl<'a> Finder<'a> {
    /// The streams of some files and folders.
    pub fn find(&self, paths: &[&Path]) -> Result<Found> {
        let globs: std::result::Result<Vec<_>, _> =
            self.include.iter().map(|pattern| Glob::new(pattern)).collect();
        let filter =
            globs.and_then(GlobSet::new).map_err(|error| Error::Usage(format!("--include: {error}")))?;
        let mut found = Found::default();
        for &path in paths {
            if path.is_dir() {
                let before = found.feeds.len();
                self.add_tree(path, &filter, &mut found)?;
                if found.feeds.len() == before {
                    let matching = if filter.is_empty() { "" } else { " that match --include" };
                    return Err(Error::in_file(
                        path,
                        format!("this folder has no tables, videos or frames{matching}"),
                    ));
                }
            } else if path == Path::new("-") && self.joined_as.is_none() {
                return Err(Error::Usage("standard input has no name; give it one with --stream".into()));
            } else {
                self.add_named(path, &mut found)?;
            }
        }
        match self.joined_as {
            Some(stream) => found.join(stream)?,
            None => found.refuse_shared_names()?,
        }
        Ok(found)
    }

    /// The kind that takes a file in a folder as an input of its own.
    pub fn kind_of(&self, file: &Path) -> Result<Option<&'a dyn Kind>> {
        match self.claim(file)? {
            Some((kind, Claim::Name | Claim::Content)) => Ok(Some(kind)),
            Some((_, Claim::Member | Claim::Likeness | Claim::Companion)) => Ok(None),
            None => self.recogniser(file, false),
        }
    }

    fn claim(&self, file: &Path) -> Result<Claimed<'a>> {
        let mut claims = Vec::new();
        for &kind in self.kinds {
            claims.extend(kind.claim(file)?.map(|claim| (kind, claim)));
        }
        claims.sort_by_key(|(_, claim)| *claim);
        match claims[..] {
            [.., (one, claim), (other, same)] if claim == same => {
                let (file, one, other) = (file.display(), one.name(), other.name());
                Err(Error::Usage(format!("{file} may hold {one} or {other}; say which with --kind")))
            }
            _ => Ok(claims.pop()),
        }
    }

    fn recogniser(&self, file: &Path, is_named: bool) -> Result<Option<&'a dyn Kind>> {
        for &kind in self.kinds {
            if kind.recognises(file, is_named)? {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    fn add_named(&self, file: &Path, found: &mut Found) -> Result<()> {
        let can_be_looked_into = !is_pipe(file)?;
        let claimed = self.claim(file)?.filter(|(_, claim)| *claim > Claim::Likeness);
        let kind = match (claimed, self.kinds) {
            (Some((kind, _)), _) | (None, &[kind]) => Some(kind),
            (None, _) if can_be_looked_into => self.recogniser(file, true)?,
            (None, _) => None,
        };
        let unread =
            || Error::Unsupported(format!("{}: no kind of stream in this build reads it", file.display()));
        let members = matches!(claimed, Some((_, Claim::Member))).then(|| vec![file.into()]);
        let name = Path::new(uncompressed(file).file_stem().unwrap_or_default());
        found.add(name, kind.ok_or_else(unread)?, Source { path: file.into(), members });
        Ok(())
    }

    fn add_tree(&self, root: &Path, filter: &GlobSet, found: &mut Found) -> Result<()> {
        let folders = self.walk(root, filter)?;
        let (mut after_root, mut shared) = (None, HashMap::new());
        for (folder, files) in &folders {
            let claims = files.iter().map(|file| self.claim(file)).collect::<Result<Vec<_>>>()?;
            let with = |wanted: &'static [Claim]| {
                let claimed = files.iter().zip(&claims).filter_map(|(file, claim)| Some((file, (*claim)?)));
                claimed.filter(move |(_, (_, claim))| wanted.contains(claim))
            };
            let is_child = |(other, files): &&(PathBuf, Vec<PathBuf>)| {
                other.parent() == Some(folder) && !files.is_empty()
            };
            let others =
                || with(&[Claim::Name, Claim::Content]).count() + folders.iter().filter(is_child).count();
            let members: Vec<PathBuf> = with(MEMBERS).map(|(file, _)| file.clone()).collect();
            let owner = with(MEMBERS).next().filter(|_| members.len() > others());
            if let Some((_, (kind, _))) = owner {
                let is_root = folder.as_os_str().is_empty();
                let name = if is_root { name_as_typed(root)? } else { folder.clone() };
                let path = if is_root { root.into() } else { root.join(folder) };
                found.add(&name, kind, Source { path, members: Some(members) });
                after_root = after_root.or(is_root.then_some(found.feeds.len()));
            }
            for (file, claim) in files.iter().zip(&claims) {
                let kind = match (claim, owner) {
                    (Some((_, Claim::Companion)), _)
                    | (Some((_, Claim::Member | Claim::Likeness)), Some(_)) => continue,
                    (Some((_, Claim::Member | Claim::Likeness)), None) | (_, Some(_)) => None,
                    (Some((kind, _)), None) => Some(*kind),
                    (None, None) => self.recogniser(file, false)?,
                };
                let Some(kind) = kind else {
                    found.skipped.push(file.clone());
                    continue;
                };
                let source = Source { path: file.clone(), members: None };
                let Some(name) = kind.stream_in_folder(file.strip_prefix(root).unwrap_or(file)) else {
                    found.add(&folder.join(uncompressed(file).file_stem().unwrap_or_default()), kind, source);
                    continue;
                };
                let name = if name.as_os_str().is_empty() { name_as_typed(root)? } else { name };
                let feed = *shared.entry((kind.name(), name.clone())).or_insert(found.feeds.len());
                match found.feeds.get_mut(feed) {
                    Some(feed) => feed.sources.push(source),
                    None => found.add(&name, kind, source),
                }
            }
        }
        found.below.extend(found.feeds.drain(after_root.unwrap_or(found.feeds.len())..));
        Ok(())
    }

    /// Each folder's path from the root, with its files.
    fn walk(&self, root: &Path, filter: &GlobSet) -> Result<Vec<(PathBuf, Vec<PathBuf>)>> {
        let store = fs::canonicalize(self.store).at(self.store)?;
        let is_wanted = |entry: &walkdir::DirEntry| {
            let is_store =
                || entry.file_type().is_dir() && entry.path().canonicalize().is_ok_and(|path| path == store);
            entry.depth() == 0 || !(entry.file_name().as_encoded_bytes().starts_with(b".") || is_store())
        };
        let walk = WalkDir::new(root).follow_links(true).sort_by(|a, b| natural(a.path(), b.path()));
        let mut folders: Vec<(PathBuf, Vec<PathBuf>)> = Vec::new();
        for entry in walk.into_iter().filter_entry(is_wanted) {
            let entry = entry.map_err(|error| Error::Data(error.to_string()))?;
            let relative = entry.path().strip_prefix(root).unwrap_or(entry.path());
            let is_included =
                filter.is_empty() || filter.is_match(relative) || filter.is_match(entry.file_name());
            if entry.file_type().is_dir() {
                folders.push((relative.into(), Vec::new()));
            } else if entry.file_type().is_file()
                && is_included
                && let Some((_, files)) =
                    folders.iter_mut().rfind(|(folder, _)| Some(&**folder) == relative.parent())
            {
                files.push(entry.into_path());
            }
        }
        Ok(folders)
    }
}

impl Found {
    fn add(&mut self, name: &Path, kind: &dyn Kind, source: Source) {
        let stream = without_secrets(&name.to_string_lossy()).into_owned();
        self.feeds.push(Feed { stream, kind: kind.name().into(), sources: vec![source] });
    }

    fn join(&mut self, stream: &str) -> Result<()> {
        let left_out = self.below.drain(..).flat_map(|feed| feed.sources);
        self.skipped.extend(left_out.map(|source| source.path));
        let Some(first) = self.feeds.first() else { return Ok(()) };
        if let Some(other) = self.feeds.iter().find(|feed| feed.kind != first.kind) {
            let [one, other] =
                [first, other].map(|feed| format!("{}, {}", feed.kind, feed.sources[0].path.display()));
            return Err(Error::Usage(format!("one stream cannot hold both {one}, and {other}")));
        }
        let kind = first.kind.clone();
        let mut sources: Vec<Source> = self.feeds.drain(..).flat_map(|feed| feed.sources).collect();
        sources.sort_by(|a, b| natural(&a.path, &b.path));
        self.feeds.push(Feed { stream: stream.into(), kind, sources });
        Ok(())
    }

    fn refuse_shared_names(&self) -> Result<()> {
        let mut seen = HashMap::new();
        for Feed { stream, sources, .. } in self.feeds.iter().chain(&self.below) {
            let path = sources[0].path.display();
            if let Some(other) = seen.insert(stream, sources[0].path.display()) {
                let advice = "join them with --stream, or ingest them one at a time under different names";
                return Err(Error::Usage(format!(
                    "{other} and {path} would both be stream {stream:?}; {advice}"
                )));
            }
        }
        Ok(())
    }
}

/// The path without `./` or a trailing `/`, which shells add or not as they please.
fn name_as_typed(folder: &Path) -> Result<PathBuf> {
    let name: PathBuf = folder.components().filter(|part| *part != Component::CurDir).collect();
    if name.as_os_str().is_empty() { std::env::current_dir().at(folder) } else { Ok(name) }
}
