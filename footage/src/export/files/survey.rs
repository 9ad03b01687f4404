//! Which inputs a time range has, which files those come to, and whether the store can give them back.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use ripplestream_errors::{Error, Result};
use ripplestream_store::{Chain, Layer, Observer, RecordId};
use ripplestream_streams::exact::Layered;
use ripplestream_streams::tally::Tally;

use super::names::plain;
use crate::exact;
use crate::read::Selection;
use crate::records::{Content, InputKind, InputRecord, Place, SnippetRecord, Span};

/// An input that is to be written.
pub(super) struct Wanted {
    pub record: InputRecord,
    pub files: Vec<(OsString, Origin)>,
    pub fault: Option<Fault>,
    /// Where its files go, within the output.
    pub folder: PathBuf,
    /// The frames that have been found for it so far, and how many those are.
    found: Option<(Span, u64)>,
}

pub(super) enum Origin {
    Parts(Content),
    Image(Place),
    /// A frame that had no name.
    Memory(Place),
}

pub(super) enum Fault {
    NeverKept,
    PredatesFiles,
    NotHere,
    Lost(String),
}

/// The inputs that have any frame in the range, in order, and the damage that belongs to none of them.
pub(super) fn inputs(selection: &Selection, observer: &dyn Observer) -> Result<(Vec<Wanted>, Vec<String>)> {
    let (mut inputs, mut lost) = (Vec::new(), Vec::new());
    for record in InputRecord::all(&selection.stream) {
        match record {
            Ok(record) => {
                let range = selection.range_after(&record.span)?;
                if range.start <= length(&record.span) && range.end > 0 {
                    inputs.push(Wanted::new(record));
                }
            }
            Err(error) => lost.push(error.to_string()),
        }
    }
    let recorded = inputs.len();
    add_frames(selection, &mut inputs, &mut lost, observer)?;
    for input in &mut inputs[..recorded] {
        input.complete(selection)?;
    }
    inputs.sort_by_key(|input| input.record.span.first);
    Ok((inputs, lost))
}

/// Gives each input its frames. Those that no input has, as in a store of the first format, make inputs of their own.
fn add_frames(
    selection: &Selection,
    inputs: &mut Vec<Wanted>,
    lost: &mut Vec<String>,
    observer: &dyn Observer,
) -> Result<()> {
    let with_frames = inputs.iter().enumerate().filter(|(_, input)| input.record.span.frames > 0);
    let by_first: BTreeMap<u64, usize> =
        with_frames.map(|(index, it)| (it.record.span.first, index)).collect();
    let (stream, recorded) = (&selection.stream, inputs.len());
    let may_have_videos = stream.inputs().iter().any(|input| input.items == 1);
    let mut next = None;
    for layered in selection.candidates()? {
        observer.step(0)?;
        let snippet = match selection.read(&layered) {
            Ok(Some((_, snippet))) => snippet,
            Ok(None) => continue,
            Err(Error::Store(error)) => {
                // An input that has these seconds will find that it lacks frames, if it needs them.
                let (first, last) = layered.view.seconds.unwrap_or_default();
                let has_them = |(from, to)| from <= first && last <= to;
                if !inputs[..recorded].iter().any(|input| has_them(input.record.span.seconds())) {
                    lost.push(format!("the frames of seconds {first} to {last}: {error}"));
                }
                continue;
            }
            Err(error) => return Err(error),
        };
        let first = snippet.first();
        if let Some(next) = next.replace(snippet.last().number + 1).filter(|next| *next < first.number) {
            observer.tell(&format!("frames {next} to {} are not in the store", first.number - 1));
        }
        let owner = by_first.range(..=first.number).next_back().map(|(_, index)| *index);
        let owner = owner.filter(|index| inputs[*index].record.span.numbers().contains(&first.number));
        if owner.is_none() && (snippet.lead.is_some() || inputs.len() == recorded) {
            let kind = match first.name {
                Some(_) => InputKind::Images,
                None if may_have_videos => InputKind::Video,
                None => InputKind::Memory,
            };
            let fault = (kind == InputKind::Video).then_some(Fault::PredatesFiles);
            inputs.push(Wanted { fault, ..Wanted::new(InputRecord::new(kind, Span::of(first))) });
        }
        let index = owner.unwrap_or(inputs.len() - 1);
        let input = &mut inputs[index];
        if owner.is_none() {
            input.record.span = input.record.span.until(snippet.last());
        }
        if input.record.kind != InputKind::Video && input.fault.is_none() {
            input.fault = input.add_snippet(snippet, &layered, stream.chain()).err();
        }
    }
    Ok(())
}

impl Wanted {
    fn new(record: InputRecord) -> Self {
        Self { record, files: Vec::new(), fault: None, folder: PathBuf::new(), found: None }
    }

    pub fn describe_fault(&self) -> Option<String> {
        let reason = match self.fault.as_ref()? {
            Fault::NeverKept => {
                "it was stored under a preset without --keep-exact, so its originals are gone"
            }
            Fault::PredatesFiles => "an earlier release stored its frames and sound, and not the file",
            Fault::NotHere => {
                "its exact layer is not here; `push --exact` sends it and `pull --exact` fetches it, \
                 given no time range or one that covers all of it"
            }
            Fault::Lost(reason) => reason,
        };
        Some(format!("{self}: {reason}"))
    }

    fn add_snippet(
        &mut self,
        mut snippet: SnippetRecord,
        layered: &Layered,
        chain: &Chain,
    ) -> std::result::Result<(), Fault> {
        if Tally::of(chain, layered.view.record)?.altered {
            if layered.exact.is_empty() {
                return Err(Fault::NeverKept);
            }
            exact::restore(chain, &mut snippet.frames, &layered.exact)?;
        }
        let odd_names: HashMap<u64, &[u8]> =
            self.record.odd_names.iter().map(|(number, name)| (*number, &name[..])).collect();
        for frames in snippet.frames.chunk_by(|a, b| a.place.reel == b.place.reel) {
            require(chain, frames[0].place.reel)?;
        }
        for frame in &snippet.frames {
            let (span, frames) = self.found.unwrap_or((Span::of(frame), 0));
            self.found = Some((span.until(frame), frames + 1));
            let name = odd_names.get(&frame.number).copied().or(frame.name.as_deref().map(str::as_bytes));
            self.files.push(match name.and_then(plain) {
                Some(name) => (name, Origin::Image(frame.place)),
                None => (format!("{:06}.png", frame.number).into(), Origin::Memory(frame.place)),
            });
        }
        match self.found {
            Some((span, frames)) if span.frames != frames => Err(Fault::frames_lost()),
            _ => Ok(()),
        }
    }

    /// Checks that no frame is missing at either end, and adds the files that are not frames.
    fn complete(&mut self, selection: &Selection) -> Result<()> {
        let (span, range) = (self.record.span, selection.range_after(&self.record.span)?);
        let (has_start, has_end) = (range.start <= 0, range.end > length(&span));
        if self.record.kind != InputKind::Video {
            let found = self.found.map(|(found, _)| found.numbers());
            let lacks_start = has_start && found.as_ref().is_none_or(|found| found.start != span.first);
            let lacks_end = has_end && found.is_none_or(|found| found.end != span.numbers().end);
            if span.frames > 0 && (lacks_start || lacks_end) {
                self.fault.get_or_insert_with(Fault::frames_lost);
            }
            // A folder's times would not fit only some of its frames.
            if !(has_start && has_end) {
                return Ok(());
            }
        }
        if self.fault.is_none() {
            self.fault = self.add_files(selection.stream.chain()).err();
        }
        Ok(())
    }

    fn add_files(&mut self, chain: &Chain) -> std::result::Result<(), Fault> {
        for (number, file) in self.record.files.iter().enumerate() {
            let content = file.content.clone().ok_or(Fault::NeverKept)?;
            content.parts.iter().try_for_each(|part| require(chain, *part))?;
            let name = plain(&file.name).unwrap_or_else(|| format!("file-{number}").into());
            self.files.push((name, Origin::Parts(content)));
        }
        Ok(())
    }
}

/// Fails if a record of the exact layer has not arrived. Damage shows when it is read.
fn require(chain: &Chain, record: RecordId) -> std::result::Result<(), Fault> {
    let is_absent = || Ok::<_, Error>(chain.record(record)?.layer == Layer::Exact && !chain.holds(record)?);
    if is_absent()? { Err(Fault::NotHere) } else { Ok(()) }
}

fn length(span: &Span) -> i64 {
    span.times.1.saturating_sub(span.times.0)
}

impl Fault {
    fn frames_lost() -> Self {
        Self::Lost("some of its frames are lost".into())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Lost(error.to_string())
    }
}

/// Names the input, and says which seconds select it.
impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let InputRecord { kind, span, files, .. } = &self.record;
        let (first, last) = span.seconds();
        let name = match (kind, files.first(), self.files.first()) {
            (InputKind::Video, Some(file), _) => String::from_utf8_lossy(&file.name).into_owned(),
            (InputKind::Video, None, _) => "a video".into(),
            (InputKind::Images, _, Some((name, _))) => format!("the folder with {}", name.display()),
            (InputKind::Images, ..) => "a folder of images".into(),
            (InputKind::Memory, ..) => "frames from memory".into(),
        };
        write!(f, "{}, at seconds {first} to {}", name.escape_debug(), last + 1)
    }
}
