//! What befalls the stores. Each mishap excuses only the items that it leaves without a good copy.
//!
//! A hidden file is harmed only by a crash, and the second copy of a last commit is taken to be on the disk by the
//! time that commit is damaged.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use rand::RngExt;
use rand::seq::IteratorRandom;
use ripplestream_store::Disk;

use super::world::{CORE, EDGE, ROOTS, World};

/// The commits that a file's name says it belongs to.
fn commits_of(name: &str) -> RangeInclusive<u64> {
    let last = name[..12].parse().unwrap();
    let is_bundle = [".commits", ".exacts", ".records"].iter().any(|kind| name.ends_with(kind));
    if is_bundle { name[13..25].parse().unwrap()..=last } else { last..=last }
}

impl World {
    pub fn suffer(&mut self) {
        match self.luck.random_range(0..10) {
            0 => self.replace_core(None),
            1 | 2 if self.backup.is_some() => self.replace_core(self.backup.clone()),
            1..=3 => {
                self.log.push("back the core up".into());
                self.backup = Some(self.disks[CORE].fork());
            }
            _ => self.damage(),
        }
    }

    fn replace_core(&mut self, backup: Option<crate::disk::Simulated>) {
        let what = if backup.is_some() { "cores restored from a backup" } else { "cores emptied" };
        self.log.push(what.into());
        self.count(what, 1);
        let files = backup.map(|backup| backup.files(ROOTS[CORE])).unwrap_or_default();
        self.disks[CORE].set_files(ROOTS[CORE], &files);
        let [mut safe, core] = [EDGE, CORE].map(|side| self.readable(side));
        safe.iter_mut().zip(core).for_each(|(safe, core)| safe.extend(core));
        self.model.excuse(&self.model.needing(1..=u64::MAX, false), &safe);
        self.mishaps[CORE] += 1;
    }

    /// Whether a file is the last commit, and has a second copy. The system writes that back by the time damage strikes.
    fn has_head_of(&self, side: usize, path: &Path) -> bool {
        let disk = &self.disks[side];
        let files = disk.files(ROOTS[side]);
        let is_copy =
            |other: &&PathBuf| other.to_str().unwrap().contains("/.head-") && files[*other] == files[path];
        let Some(head) = files.keys().find(is_copy) else { return false };
        head.ancestors().try_for_each(|path| disk.sync(path)).unwrap();
        // Where an index stands for the commit, a writer goes on without reading it.
        !files.contains_key(&path.with_extension("index"))
    }

    fn damage(&mut self) {
        let side = self.luck.random_range(0..2);
        let mut files = self.disks[side].files(ROOTS[side]);
        let name_of = |path: &Path| path.file_name().unwrap().to_str().unwrap().to_owned();
        let is_data = |path: &&PathBuf| name_of(path).starts_with(|first: char| first.is_ascii_digit());
        let Some(path) = files.keys().filter(is_data).choose(&mut self.luck).cloned() else { return };
        let is_in_head = self.has_head_of(side, &path);
        let bytes = files.get_mut(&path).unwrap();
        let place = self.luck.random_range(0..bytes.len().max(1));
        let what = match self.luck.random_range(0..6) {
            0..=2 if !bytes.is_empty() => {
                bytes[place] ^= 1 << self.luck.random_range(0..8);
                "bits flipped"
            }
            3 => {
                bytes.iter_mut().skip(place).take(30).for_each(|byte| *byte = !*byte);
                "files scrambled"
            }
            4 => {
                bytes.truncate(place);
                "files cut short"
            }
            _ => {
                files.remove(&path);
                "files deleted"
            }
        };
        self.disks[side].set_files(ROOTS[side], &files);
        self.log.push(format!("{what}: {path:?}"));
        self.count(what, 1);

        // One flipped bit needs no other copy, and an index, a layout and the last commit have a second behind them.
        let name = name_of(&path);
        let is_index = name.ends_with(".index");
        let is_harmless = (what == "bits flipped" && self.mishaps[side] == 0)
            || ((is_index || is_in_head) && self.mishaps == [0, 0]);
        if !is_harmless {
            let commits = if is_index { 1..=u64::MAX } else { commits_of(&name) };
            self.model.excuse(&self.model.needing(commits, self.mishaps == [0, 0]), &self.readable(1 - side));
            self.model.offsets_may_move |= side == EDGE;
        }
        self.mishaps[side] += 1;
    }
}
