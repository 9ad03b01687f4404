//! The input files, under their names and byte for byte.

mod names;
mod survey;

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use ripplestream_errors::{At, Error, Result};
use ripplestream_store::{Chain, Observer, RecordId};
use ripplestream_streams::output::Output;
use ripplestream_streams::text::count;

use self::survey::{Fault, Origin, Wanted};
use crate::pictures::Pictures;
use crate::read::Selection;
use crate::records::{Content, PART_BYTES, Part, payload};

/// Returns the number of files written.
///
/// If any originals were not kept or have not arrived, nothing is written. An input that damage has taken is left
/// out, and is an error once the others are in place.
pub(super) fn write(selection: &Selection, path: &Path, force: bool, observer: &dyn Observer) -> Result<u64> {
    let (mut inputs, mut lost) = survey::inputs(selection, observer)?;
    let absent = inputs.iter().filter(|input| !matches!(input.fault, Some(Fault::Lost(_))));
    let absent: Vec<String> = absent.filter_map(Wanted::describe_fault).collect();
    if !absent.is_empty() {
        let name = selection.stream.name();
        let advice = "--from and --to select other inputs";
        return Err(Error::Data(format!("stream {name:?} lacks originals; {advice}:{}", list(&absent))));
    } else if inputs.is_empty() && lost.is_empty() {
        return Err(super::no_frames(selection));
    }
    lost.extend(
        inputs.extract_if(.., |input| input.fault.is_some()).filter_map(|input| input.describe_fault()),
    );
    names::place(&mut inputs);
    observer.expect(inputs.iter().map(|input| input.files.len() as u64).sum());

    let output = Output::new(path, force)?;
    let (mut pictures, mut files) = (Pictures::new(selection.stream.clone()), 0);
    for input in &inputs {
        let mut written = Vec::new();
        let folder = output.path().join(&input.folder);
        match write_input(input, &folder, selection.stream.chain(), &mut pictures, &mut written, observer) {
            Ok(()) => files += written.len() as u64,
            Err(Error::Store(error)) => {
                written.iter().try_for_each(|file| fs::remove_file(file).at(file))?;
                lost.push(format!("{input}: {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    if files > 0 {
        output.finish()?;
    }
    if lost.is_empty() {
        return Ok(files);
    }
    let written = count(files, "file");
    Err(Error::Data(format!("wrote {written}, and left out what is no longer whole:{}", list(&lost))))
}

fn list(lines: &[String]) -> String {
    lines.iter().flat_map(|line| ["\n  ", line]).collect()
}

fn write_input(
    input: &Wanted,
    folder: &Path,
    chain: &Chain,
    pictures: &mut Pictures,
    written: &mut Vec<PathBuf>,
    observer: &dyn Observer,
) -> Result<()> {
    fs::create_dir_all(folder).at(folder)?;
    let mut create = |path: &Path| File::create_new(path).inspect(|_| written.push(path.into())).at(path);
    for (name, origin) in &input.files {
        let mut path = folder.join(name);
        match origin {
            Origin::Parts(content) => write_parts(content, chain, create(&path)?, &path, observer)?,
            Origin::Image(place) | Origin::Memory(place) => {
                let picture = pictures.get(*place)?.picture;
                if matches!(origin, Origin::Memory(_)) {
                    path.set_extension(picture.extension());
                }
                create(&path)?.write_all(&picture.to_file()?).at(&path)?;
            }
        }
        observer.step(1)?;
    }
    Ok(())
}

fn write_parts(
    content: &Content,
    chain: &Chain,
    mut file: File,
    path: &Path,
    observer: &dyn Observer,
) -> Result<()> {
    let (mut hasher, mut payloads) = (blake3::Hasher::new(), BTreeMap::<RecordId, Vec<u8>>::new());
    for &record in &content.parts {
        let Part { bases, patch } = Part::read(chain, record)?;
        payloads.retain(|held, _| bases.contains(held));
        for &base in &bases {
            if let Entry::Vacant(unread) = payloads.entry(base) {
                unread.insert(payload(chain, base)?);
            }
        }
        let bases: Vec<&[u8]> = bases.iter().map(|base| &*payloads[base]).collect();
        let bytes = patch.apply(&bases, PART_BYTES);
        let bytes =
            bytes.ok_or_else(|| chain.undecodable(record, "it does not fit the records that it needs"))?;
        file.write_all(&bytes).at(path)?;
        hasher.update(&bytes);
        observer.step(0)?;
    }
    match content.parts.last() {
        Some(&last) if hasher.finalize() != content.hash => {
            Err(chain.undecodable(last, "the file that it ends has another hash than the input had").into())
        }
        _ => Ok(()),
    }
}
