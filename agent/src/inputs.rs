//! Turning the paths that a user gives into named streams of tables and footage.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use globset::{Glob, GlobSet};
use ripplestream_timeseries::table::Table;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::error::At;
use crate::{Error, Result, without_secrets};

const IMAGES: &[&str] = &["bmp", "jpeg", "jpg", "pgm", "png", "pnm", "ppm", "tif", "tiff", "webp"];
const VIDEOS: &[&str] = &[
    "264", "3gp", "asf", "avi", "flv", "h264", "h265", "hevc", "m2ts", "m4v", "mjpeg", "mjpg", "mkv", "mov",
    "mp4", "mpeg", "mpg", "mts", "mxf", "ogv", "ts", "webm", "wmv", "y4m",
];
const TABLES: &[&str] = &["csv", "jsonl", "ndjson", "parquet", "tsv"];

/// One input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Source {
    /// The file or folder, as the user would recognise it. `-` is standard input.
    pub path: PathBuf,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Table,
    Video,
    /// The image files of a folder, in natural order; or one image file by itself.
    Frames(Vec<PathBuf>),
}

/// The inputs of one stream, in order. All are tables, or none is.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Feed {
    pub stream: String,
    pub sources: Vec<Source>,
}

/// What a list of paths comes to.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub feeds: Vec<Feed>,
    /// What lies in the folders below a folder of frames that was named itself. It is no part of that recording.
    pub below_frames: Vec<Feed>,
    /// Files in folders that are neither tables nor footage.
    pub skipped: Vec<PathBuf>,
}

impl Source {
    pub fn files(&self) -> &[PathBuf] {
        match &self.kind {
            Kind::Frames(files) => files,
            _ => std::slice::from_ref(&self.path),
        }
    }
}

impl Feed {
    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        let files = self.sources.iter().flat_map(Source::files);
        files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
    }

    pub fn is_series(&self) -> bool {
        self.sources.iter().any(|source| source.kind == Kind::Table)
    }
}

impl Plan {
    /// `store` is left out of any folder that contains it.
    pub fn new(paths: &[&Path], include: &[String], joined_as: Option<&str>, store: &Path) -> Result<Self> {
        let globs =
            include.iter().map(|pattern| Glob::new(pattern)).collect::<std::result::Result<Vec<_>, _>>();
        let filter =
            globs.and_then(GlobSet::new).map_err(|error| Error::Usage(format!("--include: {error}")))?;
        let mut plan = Self::default();
        for &path in paths {
            if path.is_dir() {
                let found = plan.feeds.len();
                plan.add_tree(path, &filter, store)?;
                if plan.feeds.len() == found {
                    let matching = if filter.is_empty() { "" } else { " that match --include" };
                    return Err(Error::in_file(
                        path,
                        format!("this folder has no tables, videos or frames{matching}"),
                    ));
                }
            } else if path == Path::new("-") && joined_as.is_none() {
                return Err(Error::Usage("standard input has no name; give it one with --stream".into()));
            } else {
                let name = path.file_stem().unwrap_or_default();
                plan.add(Path::new(name), path, kind_of_named_file(path)?);
            }
        }
        // A folder of frames reads its times itself.
        plan.skipped.retain(|file| !file.ends_with("timestamps.txt"));
        match joined_as {
            Some(stream) => plan.join(stream)?,
            None => plan.refuse_shared_names()?,
        }
        Ok(plan)
    }

    fn add(&mut self, name: &Path, path: &Path, kind: Kind) {
        let sources = vec![Source { path: path.into(), kind }];
        self.feeds.push(Feed { stream: without_secrets(&name.to_string_lossy()).into_owned(), sources });
    }

    fn add_tree(&mut self, root: &Path, filter: &GlobSet, store: &Path) -> Result<()> {
        let store = fs::canonicalize(store).at(store)?;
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
        let mut after_frames = None;
        for (folder, files) in &folders {
            let is_child = |(other, files): &&(PathBuf, Vec<PathBuf>)| {
                other.parent() == Some(folder) && !files.is_empty()
            };
            let has = |extensions| files.iter().filter(move |file| has_extension(file, extensions));
            let images = has(IMAGES).count();
            let others =
                || has(VIDEOS).count() + has(TABLES).count() + folders.iter().filter(is_child).count();
            if images > 0 && images > others() {
                let path = if folder.as_os_str().is_empty() { root.into() } else { root.join(folder) };
                let name = if path == root { name_as_typed(root)? } else { folder.clone() };
                self.add(&name, &path, Kind::Frames(has(IMAGES).cloned().collect()));
                self.skipped.extend(files.iter().filter(|file| !has_extension(file, IMAGES)).cloned());
                if path == root {
                    after_frames = Some(self.feeds.len());
                }
                continue;
            }
            for file in files {
                match kind_in_folder(file)? {
                    Some(kind) => self.add(&folder.join(file.file_stem().unwrap_or_default()), file, kind),
                    None => self.skipped.push(file.clone()),
                }
            }
        }
        self.below_frames.extend(self.feeds.drain(after_frames.unwrap_or(self.feeds.len())..));
        Ok(())
    }

    fn join(&mut self, stream: &str) -> Result<()> {
        let left_out = self.below_frames.drain(..).flat_map(|feed| feed.sources);
        self.skipped.extend(left_out.map(|source| source.path));
        let mut sources: Vec<Source> = self.feeds.drain(..).flat_map(|feed| feed.sources).collect();
        sources.sort_by(|a, b| natural(&a.path, &b.path));
        let find = |is_table| sources.iter().find(|source| (source.kind == Kind::Table) == is_table);
        if let (Some(table), Some(footage)) = (find(true), find(false)) {
            let (table, footage) = (table.path.display(), footage.path.display());
            return Err(Error::Usage(format!(
                "one stream cannot hold both a table, {table}, and footage, {footage}"
            )));
        }
        self.feeds.push(Feed { stream: stream.into(), sources });
        Ok(())
    }

    fn refuse_shared_names(&self) -> Result<()> {
        let mut seen = HashMap::new();
        for Feed { stream, sources } in self.feeds.iter().chain(&self.below_frames) {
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

/// `2.jpg` comes before `10.jpg`.
pub(crate) fn natural(a: &Path, b: &Path) -> std::cmp::Ordering {
    natord::compare_ignore_case(&a.to_string_lossy(), &b.to_string_lossy()).then_with(|| a.cmp(b))
}

/// The path without `./` or a trailing `/`, which shells add or not as they please.
fn name_as_typed(folder: &Path) -> Result<PathBuf> {
    let name: PathBuf = folder.components().filter(|part| *part != Component::CurDir).collect();
    if name.as_os_str().is_empty() { std::env::current_dir().at(folder) } else { Ok(name) }
}

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default();
    extensions.iter().any(|known| known.eq_ignore_ascii_case(extension))
}

/// A file that the user named is always read: as a table if it starts like one, and otherwise as footage.
fn kind_of_named_file(path: &Path) -> Result<Kind> {
    // A pipe can be read only once, so it is not looked into.
    if path == Path::new("-") || !fs::metadata(path).at(path)?.is_file() || has_extension(path, TABLES) {
        return Ok(Kind::Table);
    }
    Ok(match starts_like_a_table(path)? {
        _ if has_extension(path, IMAGES) => Kind::Frames(vec![path.into()]),
        true => Kind::Table,
        false => Kind::Video,
    })
}

/// A file that was only found is read if its name or its first lines show what it is.
pub(crate) fn kind_in_folder(path: &Path) -> Result<Option<Kind>> {
    let is_frame_times = path.ends_with("timestamps.txt") && path.with_file_name("data").is_dir();
    let is_table = has_extension(path, TABLES)
        || (!is_frame_times && starts_like_a_table(path)? && Table::is_recognised(path));
    Ok(if is_table { Some(Kind::Table) } else { has_extension(path, VIDEOS).then_some(Kind::Video) })
}

fn starts_like_a_table(path: &Path) -> Result<bool> {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(128).read_to_end(&mut head)).at(path)?;
    let is_marked = [&b"PAR1"[..], b"\xFF\xFE", b"\xFE\xFF"].iter().any(|mark| head.starts_with(mark));
    let is_text = head.iter().all(|byte| !byte.is_ascii_control() || b"\t\r\n\0".contains(byte));
    let is_video =
        has_extension(path, VIDEOS) && (head.is_empty() || head.contains(&0) || head.starts_with(b"YUV4"));
    Ok(is_marked || (is_text && !is_video))
}
