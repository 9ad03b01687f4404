//! Copying some of a set's images to another folder, in the same tree and with their labels.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use ripplestream_errors::{At, Error, Result};
use ripplestream_store::{Observer, resolve};
use ripplestream_streams::inputs::has_extension;
use ripplestream_streams::output::Output;

use super::DuplicatesOptions;
use super::coco::Coco;
use super::files::{ImageFile, absolute};

/// One image's labels lie beside it under its own name: YOLO's, VOC's or LabelMe's.
const SIDECARS: [&str; 3] = ["txt", "xml", "json"];
/// The files that name a YOLO set's classes.
const CLASS_LISTS: [&str; 5] = ["classes.txt", "data.yaml", "data.yml", "dataset.yaml", "obj.names"];

pub(super) struct Export {
    output: Output,
    /// The deepest folder that has all of the images and labels.
    root: PathBuf,
    class_lists: BTreeSet<PathBuf>,
    cocos: Vec<Coco>,
}

impl Export {
    /// Finds the labels, and fails now if the export would.
    pub fn prepare(target: &Path, files: &[ImageFile], options: &DuplicatesOptions) -> Result<Self> {
        let images: Vec<PathBuf> = files.iter().map(|file| absolute(&file.path)).collect::<Result<_>>()?;
        let labels = Vec::from_iter(images.iter().flat_map(|image| labels_of(image)));
        let inner = common_folder(images.iter().chain(&labels));
        let folders = images.iter().chain(&labels).flat_map(|file| file.ancestors().skip(1));
        let folders = BTreeSet::from_iter(folders.filter(|folder| folder.starts_with(&inner)));

        // A set's own files may lie above `images/train`.
        let near = Vec::from_iter(folders.iter().copied().chain(inner.ancestors().skip(1).take(2)));
        let cocos = Coco::find(&near, &options.labels, &images, &labels)?;
        let has_yolo = labels.iter().any(|label| has_extension(label, &["txt"]));
        let lists = folders
            .iter()
            .copied()
            .chain(inner.parent())
            .flat_map(|it| CLASS_LISTS.map(|name| it.join(name)));
        let class_lists = BTreeSet::from_iter(lists.filter(|list| has_yolo && list.is_file()));
        let others = class_lists.iter().chain(cocos.iter().map(|coco| &coco.path));
        let root = common_folder(images.iter().chain(&labels).chain(others));

        if root.starts_with(resolve(target)?) || folders.contains(&*resolve(target)?) {
            return Err(Error::Usage(format!(
                "{} has the set itself; export it to another folder",
                target.display()
            )));
        }
        Ok(Self { output: Output::new(target, options.force)?, root, class_lists, cocos })
    }

    pub fn write(self, chosen: &[&Path], observer: &dyn Observer) -> Result<()> {
        let chosen: HashSet<PathBuf> = chosen.iter().map(|path| absolute(path)).collect::<Result<_>>()?;
        let labels = chosen.iter().flat_map(|image| labels_of(image));
        for file in chosen.iter().cloned().chain(labels).chain(self.class_lists.iter().cloned()) {
            fs::copy(&file, self.place_for(&file)?).at(&file)?;
            observer.step(0)?;
        }
        for coco in &self.cocos {
            let path = self.place_for(&coco.path)?;
            fs::write(&path, coco.with_only(&chosen).to_string()).at(&path)?;
        }
        for list in self.class_lists.iter().filter(|list| has_extension(list, &["yaml", "yml"])) {
            let name = list.strip_prefix(&self.root).unwrap_or(list).display();
            observer.tell(&format!(
                "{name} is copied as it is; check that its paths lead to the exported images"
            ));
        }
        self.output.finish()
    }

    /// Where a file goes. Its folder is made.
    fn place_for(&self, file: &Path) -> Result<PathBuf> {
        let path = self.output.path().join(file.strip_prefix(&self.root).expect("the root has every file"));
        fs::create_dir_all(path.parent().unwrap_or(&path)).at(&path)?;
        Ok(path)
    }
}

/// The files with an image's labels. YOLO also keeps them in a tree `labels`, beside the last folder called `images`.
fn labels_of(image: &Path) -> Vec<PathBuf> {
    let tree = image.ancestors().skip(1).find(|folder| folder.ends_with("images"));
    let in_labels =
        tree.and_then(|tree| Some(tree.with_file_name("labels").join(image.strip_prefix(tree).ok()?)));
    let beside = SIDECARS.map(|extension| image.with_extension(extension));
    beside
        .into_iter()
        .chain(in_labels.map(|path| path.with_extension("txt")))
        .filter(|path| path.is_file())
        .collect()
}

fn common_folder<'a>(files: impl Iterator<Item = &'a PathBuf>) -> PathBuf {
    let shared = |a: &'a Path, b: &'a Path| a.ancestors().find(|above| b.starts_with(above)).unwrap_or(a);
    files.filter_map(|file| file.parent()).reduce(shared).map(Path::to_owned).unwrap_or_default()
}
