//! COCO's files of labels, cut down to the images that are exported.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Component, Path, PathBuf};

use ripplestream_errors::{At, Error, Result};
use ripplestream_streams::inputs::has_extension;
use serde_json::Value;

use super::files::absolute;

pub(super) struct Coco {
    pub path: PathBuf,
    json: Value,
    /// The folder that its images' names start at.
    base: PathBuf,
}

impl Coco {
    /// Those that are `named`, and those in some folders or in their `annotations` that describe any of the images.
    pub fn find(
        folders: &[&Path],
        named: &[PathBuf],
        images: &[PathBuf],
        sidecars: &[PathBuf],
    ) -> Result<Vec<Self>> {
        let mut by_name = HashMap::<&OsStr, Vec<&Path>>::new();
        for image in images {
            by_name.entry(image.file_name().unwrap_or_default()).or_default().push(image);
        }
        let named: BTreeSet<PathBuf> = named.iter().map(|path| absolute(path)).collect::<Result<_>>()?;
        let folders = folders.iter().flat_map(|folder| [folder.to_path_buf(), folder.join("annotations")]);
        let files =
            folders.flat_map(|folder| folder.read_dir().into_iter().flatten().flatten()).map(|it| it.path());
        let sidecars: HashSet<&PathBuf> = sidecars.iter().collect();
        let nearby =
            files.filter(|path| has_extension(path, &["json"]) && path.is_file() && !sidecars.contains(path));

        let mut all = Vec::new();
        for path in BTreeSet::from_iter(nearby.chain(named.iter().cloned())) {
            let json = fs::read(&path).at(&path).and_then(|bytes| {
                let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
                serde_json::from_slice::<Value>(text).map_err(|error| Error::in_file(&path, error))
            });
            let json = if named.contains(&path) { json? } else { json.unwrap_or_default() };
            match base_of(&path, &json, &by_name)? {
                Some(base) => all.push(Self { path, json, base }),
                None if named.contains(&path) => {
                    return Err(Error::in_file(
                        &path,
                        "this is no COCO file that describes any of the images",
                    ));
                }
                None => {}
            }
        }
        Ok(all)
    }

    /// Its content, without the other images and their annotations.
    pub fn with_only(&self, chosen: &HashSet<PathBuf>) -> Value {
        let is_chosen =
            |image: &&Value| name_of(image).is_some_and(|name| chosen.contains(&self.base.join(name)));
        let images = Vec::from_iter(items(&self.json["images"]).filter(is_chosen).cloned());
        let ids: HashSet<&Value> = images.iter().map(|image| &image["id"]).collect();
        let mut json = self.json.clone();
        if let Some(annotations) = json.get_mut("annotations").and_then(Value::as_array_mut) {
            annotations.retain(|annotation| ids.contains(&annotation["image_id"]));
        }
        json["images"] = images.into();
        json
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn name_of(image: &Value) -> Option<PathBuf> {
    let name = image["file_name"].as_str()?.replace('\\', "/");
    Some(Path::new(&name).components().filter(|part| *part != Component::CurDir).collect())
}

/// The folder from which most of a file's names lead to images. Where `train` and `val` have the same names, the
/// file's own place or name tells which it is about.
fn base_of(path: &Path, json: &Value, by_name: &HashMap<&OsStr, Vec<&Path>>) -> Result<Option<PathBuf>> {
    let mut votes = BTreeMap::<&Path, usize>::new();
    for name in items(&json["images"]).filter_map(name_of) {
        let namesakes = name.file_name().and_then(|name| by_name.get(name)).into_iter().flatten();
        for image in namesakes.filter(|image| image.ends_with(&name)) {
            *votes
                .entry(image.ancestors().nth(name.components().count()).unwrap_or(Path::new("/")))
                .or_default() += 1;
        }
    }
    let own_name = path.file_name().unwrap_or_default().to_string_lossy();
    let rank = |(base, votes): (&Path, usize)| {
        let is_named = base.file_name().is_some_and(|name| own_name.contains(&*name.to_string_lossy()));
        let nearness = base.components().zip(path.components()).take_while(|(a, b)| a == b).count();
        (nearness, is_named, votes)
    };
    let mut ranked = Vec::from_iter(votes.into_iter().map(|entry| (rank(entry), entry.0)));
    ranked.sort();
    match ranked[..] {
        [.., (second, a), (first, b)] if first == second => {
            let (a, b) = (a.display(), b.display());
            Err(Error::in_file(
                path,
                format!("its images may be those of {a} or of {b}; put the folder's name in its own"),
            ))
        }
        _ => Ok(ranked.last().map(|(_, base)| base.into())),
    }
}
