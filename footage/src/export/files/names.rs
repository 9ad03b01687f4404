//! Where files go: never out of the folder, and never in one another's place.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::survey::Wanted;

/// The paths that have been given out.
#[derive(Default)]
struct Taken {
    files: HashSet<PathBuf>,
    folders: HashSet<PathBuf>,
}

/// A stored name, unless it is more or less than the name of a file.
pub(super) fn plain(name: &[u8]) -> Option<OsString> {
    let is_text = !name.contains(&0);
    let name = OsStr::from_bytes(name);
    (is_text && Path::new(name).file_name() == Some(name)).then(|| name.into())
}

/// Gives each input its folder.
///
/// While no two files have one name, all go side by side. Otherwise the inputs go in the folders that they were
/// ingested from, and one that still meets another goes in a folder of its own.
pub(super) fn place(inputs: &mut [Wanted]) {
    let groups = group(inputs);
    let mut seen = HashSet::new();
    if inputs.iter().flat_map(|input| &input.files).all(|(name, _)| seen.insert(name)) {
        return;
    }
    let mut taken = Taken::default();
    for (number, group) in (1..).zip(groups) {
        let names: Vec<&OsString> =
            group.iter().flat_map(|&index| &inputs[index].files).map(|(name, _)| name).collect();
        let stored = inputs[group[0]].record.folder.split(|byte| *byte == b'/').filter_map(plain).collect();
        let numbered = (number..).map(|number| format!("recording-{number}").into());
        let mut folders = [stored].into_iter().chain(numbered);
        let folder = folders.find(|folder: &PathBuf| taken.claim(folder, &names)).expect("numbers never end");
        group.into_iter().for_each(|index| inputs[index].folder.clone_from(&folder));
    }
}

/// Joins the inputs that one folder gave as it grew. Of its times, and of an image that was cut short and is now
/// whole, only the latest is left.
fn group(inputs: &mut [Wanted]) -> Vec<Vec<usize>> {
    let (mut groups, mut by_digest) = (Vec::<Vec<usize>>::new(), HashMap::new());
    for (index, Wanted { record, .. }) in inputs.iter().enumerate() {
        let group = record.continues.and_then(|digest| by_digest.remove(&digest)).unwrap_or_else(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[group].push(index);
        by_digest.extend(record.digest.map(|digest| (digest, group)));
    }
    for group in &groups {
        let mut later = HashSet::new();
        for &index in group.iter().rev() {
            inputs[index].files.retain(|(name, _)| !later.contains(name));
            later.extend(inputs[index].files.iter().map(|(name, _)| name.clone()));
        }
    }
    groups
}

impl Taken {
    /// Takes these names in a folder, if all are free.
    fn claim(&mut self, folder: &Path, names: &[&OsString]) -> bool {
        let paths = names.iter().map(|name| folder.join(name));
        let is_taken = |path: PathBuf| self.files.contains(&path) || self.folders.contains(&path);
        if folder.ancestors().any(|above| self.files.contains(above)) || paths.clone().any(is_taken) {
            return false;
        }
        self.files.extend(paths);
        self.folders.extend(folder.ancestors().map(PathBuf::from));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_stored_name_leads_out_of_the_folder() {
        for name in ["", ".", "..", "../a", "/a", "a/b", "a/", "a/.", "a\0b"] {
            assert_eq!(plain(name.as_bytes()), None, "{name:?}");
        }
        assert_eq!(plain(b"..a \xFF.mp4").as_deref(), Some(OsStr::from_bytes(b"..a \xFF.mp4")));
    }
}
