//! Keeping the streams of watched folders apart.
//!
//! A file's stream is named after its path within its folder. The first folder to need a name keeps it, and any
//! other puts as much of its own path in front as it takes.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use ripplestream_errors::Result;
use serde::{Deserialize, Serialize};

use super::frames::{self, FrameFile};

/// Postcard encodes it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Claim {
    folder: String,
    /// The name that the stream would have if its folder were the only one.
    plain: String,
}

pub(super) struct Names {
    path: PathBuf,
    /// By stream.
    claims: HashMap<String, Claim>,
    unsaved: Vec<(String, Claim)>,
    /// The claim of a folder that is not among these passes on, since it may only have been moved.
    watched: Vec<String>,
}

impl Names {
    pub fn open<'a>(home: &Path, watched: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let path = home.join("streams");
        let claims = frames::load::<Vec<(String, Claim)>>(&path)?.into_iter().flatten().collect();
        let watched = watched.map(|folder| folder.to_string_lossy().into()).collect();
        Ok(Self { path, claims, unsaved: Vec::new(), watched })
    }

    /// The stream for a file of this folder. [`save`](Self::save) before writing to it.
    pub fn claim(&mut self, folder: &Path, plain: &str) -> String {
        let claim = Claim { folder: folder.to_string_lossy().into(), plain: plain.into() };
        let mut names = vec![claim.plain.clone()];
        for part in folder.components().rev().filter(|part| matches!(part, Component::Normal(_))) {
            names.push(format!("{}/{}", part.as_os_str().to_string_lossy(), names[names.len() - 1]));
        }
        // No path within a folder starts with a slash.
        let whole = format!("{}/{plain}", claim.folder);
        names.push(whole.clone());

        if let Some(own) = names.iter().find(|name| self.claims.get(*name) == Some(&claim)) {
            return own.clone();
        }
        let is_left = |name: &&String| {
            self.claims.get(*name).is_some_and(|it| it.plain == plain && !self.watched.contains(&it.folder))
        };
        let is_free = |name: &&String| !self.claims.contains_key(*name);
        let name = names.iter().rfind(is_left).or_else(|| names.iter().find(is_free)).unwrap_or(&whole);
        self.claims.insert(name.clone(), claim.clone());
        self.unsaved.push((name.clone(), claim));
        name.clone()
    }

    /// Keeps only the claims that `is_kept` holds for, given the stream and its plain name.
    pub fn retain(&mut self, is_kept: impl Fn(&str, &str) -> bool) -> Result<()> {
        let before = self.claims.len();
        self.claims.retain(|stream, claim| is_kept(stream, &claim.plain));
        if self.claims.len() < before {
            frames::replace(&self.path, &Vec::from_iter(&self.claims))?;
            self.unsaved.clear();
        }
        Ok(())
    }

    pub fn save(&mut self) -> Result<()> {
        if !self.unsaved.is_empty() {
            FrameFile::open(&self.path)?.append(&frames::frame(&self.unsaved))?;
            self.unsaved.clear();
        }
        Ok(())
    }
}
