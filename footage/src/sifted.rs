//! Images that cannot be decoded: leaving them out, or naming them all at once.

use std::borrow::Cow;
use std::path::PathBuf;

use ripplestream_errors::{Error, Result};
use ripplestream_store::Observer;
use ripplestream_streams::inputs::Source;
use ripplestream_streams::text::count;
use ripplestream_video::source::Images;

use super::Options;

/// A source without the bad images that the user wants left out.
pub(super) struct Sifted<'a> {
    pub source: Cow<'a, Source>,
    /// All of its images, if any are left out.
    pub listed: Option<&'a [PathBuf]>,
}

impl<'a> Sifted<'a> {
    pub fn of(source: &'a Source, options: &Options, observer: &dyn Observer) -> Result<Self> {
        let listed = source.members.as_deref().filter(|_| options.skip_bad).unwrap_or_default();
        let faults = Images::faults(listed);
        if faults.is_empty() {
            return Ok(Self { source: Cow::Borrowed(source), listed: None });
        } else if faults.len() == listed.len() {
            return Err(Error::in_file(
                &source.path,
                format!("none of its images can be read:{}", list(&faults)),
            ));
        }
        observer.tell(&format!(
            "skipped {} that cannot be read:{}",
            count(faults.len() as u64, "image"),
            list(&faults)
        ));
        let is_sound = |place: usize| faults.binary_search_by_key(&place, |(place, _)| *place).is_err();
        let members =
            listed.iter().enumerate().filter(|(place, _)| is_sound(*place)).map(|(_, file)| file.clone());
        let source = Source { path: source.path.clone(), members: Some(members.collect()) };
        Ok(Self { source: Cow::Owned(source), listed: Some(listed) })
    }

    /// An error about one bad image becomes one about all of them.
    pub fn explain(&self, error: Error) -> Error {
        let files = self.source.members.as_deref().unwrap_or_default();
        let Error::Data(message) = &error else { return error };
        let faults = if files.len() > 1 { Images::faults(files) } else { Vec::new() };
        if !faults.iter().any(|(place, _)| message.contains(&*files[*place].to_string_lossy())) {
            return error;
        }
        let images = count(faults.len() as u64, "image");
        Error::Data(format!("{images} cannot be read; --skip-bad leaves such files out:{}", list(&faults)))
    }
}

fn list(faults: &[(usize, ripplestream_video::Error)]) -> String {
    faults.iter().map(|(_, fault)| format!("\n  {fault}")).collect()
}
