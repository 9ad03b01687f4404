//! KITTI's raw recordings: `DATE/DATE_drive_NNNN_sync/image_02/data`, with the calibration in `DATE`.

use std::path::{Path, PathBuf};

use crate::error::{at, in_file, unknown};
use crate::files::{name_of, walk};
use crate::set::DEPTH;
use crate::tracklets::{self, Camera};
use crate::{Error, Frames, Label, Result, Set};

/// One recording, as one of the car's four cameras saw it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Drive {
    /// The name of its folder.
    pub name: String,
    folder: PathBuf,
    camera: u8,
}

impl Drive {
    /// The drives that have frames from a camera: 0 and 1 are grey, 2 and 3 colour, and the even ones are on
    /// the left. There is at least one. `path` is as for [`Set::folder`], or a date's or a drive's folder.
    pub fn all(path: Option<&Path>, camera: u8) -> Result<Vec<Self>> {
        if camera > 3 {
            return Err(Error::Usage(format!("KITTI's cameras are 0 to 3, not {camera}")));
        }
        let root = Set::Kitti.folder(path)?;
        let root = root.canonicalize().map_err(at(&root))?;
        let folders = walk(&root, DEPTH - 2)?.into_iter().map(|entry| entry.into_path());
        let drives = folders.map(|folder| Self { name: name_of(&folder), folder, camera });
        let drives: Vec<Self> = drives.filter(|drive| drive.images().is_dir()).collect();
        match drives.is_empty() {
            true if camera != 2 => {
                Err(Error::Absent(format!("{} has no image_0{camera}/data", root.display())))
            }
            true => Err(Set::Kitti.lacking(&root)),
            false => Ok(drives),
        }
    }

    /// The one drive that has this name or number.
    pub fn choose(drives: &[Self], name: &str) -> Result<Self> {
        let infix = name.parse::<u32>().map(|number| format!("_drive_{number:04}_"));
        let is_named =
            |drive: &&Self| drive.name == name || infix.as_ref().is_ok_and(|it| drive.name.contains(it));
        match drives.iter().filter(is_named).collect::<Vec<_>>()[..] {
            [drive] => Ok(drive.clone()),
            [] => Err(unknown("drive", name, drives.iter().map(|drive| &*drive.name))),
            [a, b, ..] => Err(Error::Usage(format!(
                "{name:?} may be {} or {}; give the whole name or path",
                a.folder.display(),
                b.folder.display()
            ))),
        }
    }

    /// Its frames and their times.
    pub fn frames(&self) -> Result<Frames> {
        Frames::open(&self.images())
    }

    /// The objects in view in each of its [`frames`](Self::frames), if the drive has `tracklet_labels.xml`.
    pub fn labels(&self) -> Result<Option<Vec<Vec<Label>>>> {
        let file = self.folder.join("tracklet_labels.xml");
        if !file.exists() {
            return Ok(None);
        }
        let camera = Camera::read(self.folder.parent().unwrap_or(&self.folder), self.camera)?;
        let mut labels = tracklets::read(&file, &camera)?;
        // By name and not by place, so that a drive may lack some frames.
        let of_frame = |file: &PathBuf| {
            let number = file.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            let number =
                number.ok_or_else(|| in_file(file, "a labelled frame must be named by its number"))?;
            Ok(labels.remove(&number).unwrap_or_default())
        };
        self.frames()?.files.iter().map(of_frame).collect::<Result<_>>().map(Some)
    }

    fn images(&self) -> PathBuf {
        self.folder.join(format!("image_0{}/data", self.camera))
    }
}
