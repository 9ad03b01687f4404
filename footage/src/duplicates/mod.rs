//! Finding the copies in sets of image files. No store is involved.

mod coco;
mod export;
mod files;
mod page;
mod photos;

use std::fmt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use ripplestream_cells::is_formula;
use ripplestream_errors::{Error, Result};
use ripplestream_store::Observer;
use ripplestream_streams::inputs::has_extension;
use ripplestream_streams::output::Output;
use ripplestream_streams::text::count;
use serde::{Serialize, Serializer};
use similarity_core::{HnswIndex, Index};

use self::photos::{Photo, Photos, SIFTING_WORK};
use crate::Plugins;
use crate::models::Told;

/// A picture is laid over so many of the nearest originals. Few copies are further than this from theirs.
const CANDIDATES: usize = 12;
const FURTHEST: f64 = 1.1;

/// What counts as a duplicate, and what is written.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[non_exhaustive]
pub struct DuplicatesOptions {
    /// Write the duplicates to this .csv file, or to an .html page that shows each group.
    #[option(skip)]
    pub output: Option<PathBuf>,
    /// Also count other pictures as duplicates, if their embeddings are within this distance. Neighbouring frames of
    /// a video are about 0.25 apart.
    #[option(value = "DISTANCE")]
    pub threshold: Option<f32>,
    /// Copy the set to this folder without its duplicates, and with its YOLO, COCO or VOC labels.
    #[option(value = "FOLDER")]
    pub export: Option<PathBuf>,
    /// Export only so many images: those that differ most from each other.
    #[option(value = "N")]
    pub most_different: Option<usize>,
    /// A COCO file to export, besides any that lie with the images or in an `annotations` folder near them.
    #[option(value = "FILE.json")]
    pub labels: Vec<PathBuf>,
    /// Overwrite what exists.
    pub force: bool,
    /// The .toml description of an embedding model, a folder with DINOv2's weights, or `gist`. By default
    /// `RIPPLESTREAM_EMBEDDER` names it, or else DINOv2 is downloaded.
    #[option(value = "MODEL")]
    pub embedder: Option<PathBuf>,
    /// Models of your own.
    #[option(skip)]
    pub plugins: Plugins,
}

/// A file that is a copy of another.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Duplicate {
    /// The copy.
    #[serde(serialize_with = "as_text")]
    pub file: PathBuf,
    /// Its group's original, which is no copy itself: the largest picture of the earliest input.
    #[serde(serialize_with = "as_text")]
    pub duplicate_of: PathBuf,
    /// Between their embeddings, from 0 to 2.
    pub distance: f32,
    /// Whether the two are in different inputs, such as a training and a validation folder.
    pub is_leak: bool,
}

/// What [`find_duplicates`] found. It displays as one line.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Duplicates {
    /// How many images were read.
    pub images: usize,
    /// One for each copy. Those of a group are together, nearest first.
    pub duplicates: Vec<Duplicate>,
    /// How many images were exported.
    pub exported: Option<usize>,
}

fn as_text<S: Serializer>(path: &Path, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// Finds the images that are copies of others: resized, cropped, mirrored, recoloured or coded again.
///
/// Each input is a tree of folders, an image, or a text file that lists images. One that cannot be decoded is left
/// out with a notice.
pub fn find_duplicates(
    inputs: &[impl AsRef<Path>],
    options: &DuplicatesOptions,
    observer: &dyn Observer,
) -> Result<Duplicates> {
    options.check()?;
    let files = files::list(inputs)?;
    let output = options.output.as_deref().map(|path| Output::new(path, options.force)).transpose()?;
    let export =
        options.export.as_deref().map(|path| export::Export::prepare(path, &files, options)).transpose()?;
    let embedder = options.plugins.embedder_or(&options.embedder);
    embedder.prepare(&Told(observer))?;
    let photos = Photos::read(files, &embedder, observer)?;

    let (originals, duplicates) = sift(&photos, options.threshold, observer)?;
    let mut found = Duplicates { images: photos.all.len(), duplicates, exported: None };
    if let Some(export) = export {
        let chosen = most_different(originals, options.most_different);
        export.write(&Vec::from_iter(chosen.iter().map(|photo| &*photo.path)), observer)?;
        found.exported = Some(chosen.len());
    }
    if let Some(output) = output {
        let is_table = has_extension(&output.path(), &["csv"]);
        output.write(if is_table {
            found.to_csv()?
        } else {
            page::render(&found, observer)?.into_string().into()
        })?;
    }
    Ok(found)
}

impl DuplicatesOptions {
    fn check(&self) -> Result<()> {
        let misuse = if self.output.as_ref().is_some_and(|path| !has_extension(path, &["csv", "html", "htm"]))
        {
            "the duplicates go to a .csv or an .html file"
        } else if self.threshold.is_some_and(|distance| !(0.0..=2.0).contains(&distance)) {
            "--threshold must be from 0 to 2"
        } else if self.export.is_none() && (self.most_different.is_some() || !self.labels.is_empty()) {
            "--most-different and --labels need --export"
        } else if self.most_different == Some(0) {
            "--most-different must be at least 1"
        } else {
            return Ok(());
        };
        Err(Error::Usage(misuse.into()))
    }
}

/// Divides the photos into originals and their copies. Each is compared with originals alone, so that a row of small
/// changes does not make one group of unlike pictures.
fn sift<'a>(
    photos: &'a Photos,
    threshold: Option<f32>,
    observer: &dyn Observer,
) -> Result<(Vec<&'a Photo>, Vec<Duplicate>)> {
    let mut index = HnswIndex::new(FURTHEST.max(threshold.map_or(0.0, f64::from)));
    let (mut originals, mut copies) = (Vec::<&Photo>::new(), Vec::new());
    for photo in &photos.all {
        let key = Vec::from_iter(photo.content.values().map(f64::from));
        let miniature = photos.miniature(photo)?;
        let judge = |&id: &u64| {
            let original = originals[id as usize];
            let distance = photo.content.distance(&original.content);
            let is_near = threshold.is_some_and(|limit| distance <= limit);
            let is_copy = photos.miniature(original).map(|other| is_near || miniature.is_copy_of(&other));
            is_copy.map(|is_copy| is_copy.then_some((id, distance))).transpose()
        };
        match index.nearest(&key, CANDIDATES).par_iter().find_map_first(judge).transpose()? {
            Some((id, distance)) => copies.push((id, distance, photo)),
            None => {
                index.insert(originals.len() as u64, &key);
                originals.push(photo);
            }
        }
        observer.step(SIFTING_WORK)?;
    }
    copies.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let describe = |(id, distance, copy): (u64, f32, &Photo)| {
        let original = originals[id as usize];
        let (file, duplicate_of) = (copy.path.clone(), original.path.clone());
        Duplicate { file, duplicate_of, distance, is_leak: copy.set != original.set }
    };
    let duplicates = copies.into_iter().map(describe).collect();
    Ok((originals, duplicates))
}

/// So many of the photos: the first, and then again and again the one that is furthest from all that have been chosen.
fn most_different(photos: Vec<&Photo>, wanted: Option<usize>) -> Vec<&Photo> {
    let Some(wanted) = wanted.filter(|wanted| *wanted < photos.len()) else { return photos };
    // Each with its cosine to the nearest that has been chosen.
    let mut rest = Vec::from_iter(photos.into_iter().map(|photo| (f32::MIN, photo)));
    let mut chosen = Vec::new();
    while chosen.len() < wanted {
        let furthest = (0..rest.len()).min_by(|&a, &b| rest[a].0.total_cmp(&rest[b].0));
        let (_, next) = rest.swap_remove(furthest.unwrap_or(0));
        rest.par_iter_mut()
            .for_each(|(cosine, photo)| *cosine = cosine.max(photo.content.cosine(&next.content)));
        chosen.push(next);
    }
    chosen
}

impl Duplicates {
    fn groups(&self) -> impl Iterator<Item = &[Duplicate]> {
        self.duplicates.chunk_by(|a, b| a.duplicate_of == b.duplicate_of)
    }

    fn to_csv(&self) -> Result<Vec<u8>> {
        // This keeps it the same path, and keeps a spreadsheet from running it.
        let cell = |path: &Path| match path.to_string_lossy() {
            text if is_formula(&text) => format!("./{text}"),
            text => text.into_owned(),
        };
        let row = |it: &Duplicate| [cell(&it.file), cell(&it.duplicate_of), format!("{:.4}", it.distance)];
        let header = ["file", "duplicate_of", "distance"].map(String::from);
        let mut table = csv::Writer::from_writer(Vec::new());
        let written = [header]
            .into_iter()
            .chain(self.duplicates.iter().map(row))
            .try_for_each(|row| table.write_record(row));
        written
            .ok()
            .and_then(|()| table.into_inner().ok())
            .ok_or_else(|| Error::Data("the table cannot be made".into()))
    }
}

impl fmt::Display for Duplicates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} among {}",
            count(self.duplicates.len() as u64, "duplicate"),
            count(self.images as u64, "image")
        )?;
        if !self.duplicates.is_empty() {
            write!(f, ", in {}", count(self.groups().count() as u64, "group"))?;
        }
        match self.duplicates.iter().filter(|it| it.is_leak).count() {
            0 => Ok(()),
            leaks => write!(f, ", with {} from one input to another", count(leaks as u64, "leak")),
        }
    }
}
