//! Appending recordings to one stream, a snippet at a time.

use std::collections::{HashMap, HashSet};

use globset::Glob;
use ripplestream_store::{Input, RecordId, Stream, StreamId, Transaction};
use ripplestream_video::source::Snippet;
use ripplestream_video::{Analyser, Detector, Features, Frame, Recorder};

use super::dictionary::Dictionary;
use super::draft::{Draft, Pictures};
use super::exact::Originals;
use super::footage::Recording;
use super::records::{Digest, Entry, SOUND, SnippetRecord, SoundRef, digest, needed};
use super::timeline::{self, Moment};
use super::{Footage, KIND, Options};
use crate::tally::to_bytes;
use crate::{Error, Observer, Result};

pub(super) struct Writer<'a, 't> {
    transaction: &'a mut Transaction<'t>,
    id: StreamId,
    name: String,
    /// The first frame of this stream whose representative may be used, unless all may.
    since: Option<u64>,
    /// The other streams whose representatives may be used.
    shared: Vec<String>,
    options: &'a Options,
    observer: &'a dyn Observer,
    detector: Detector,
    /// Applies to the first recording only.
    start: Option<Moment>,
    last: Option<Entry>,
    /// Restored when a frame first needs it.
    dictionary: Option<Dictionary>,
    /// Of the snippet that is being written, if they are to be kept.
    originals: Option<Originals>,
    /// The snippets and the sound that a repeat can reuse whole.
    snippets: HashMap<Digest, RecordId>,
    sound: HashMap<Digest, RecordId>,
}

impl<'a, 't> Writer<'a, 't> {
    pub fn open(
        transaction: &'a mut Transaction<'t>,
        name: &str,
        since: Option<u64>,
        options: &'a Options,
        detector: &Detector,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let id = transaction.open_stream(name, KIND)?;
        let name = transaction.stream(name).map_or(name.into(), |stream| stream.name().to_owned());
        let mut writer = Self {
            shared: shared_streams(transaction, &name, &options.share_with)?,
            transaction,
            id,
            name,
            since,
            options,
            observer,
            detector: detector.clone(),
            start: options.start()?,
            last: None,
            dictionary: None,
            originals: None,
            snippets: HashMap::new(),
            sound: HashMap::new(),
        };
        for stream in writer.streams()? {
            for segment in stream.track(0) {
                let record = segment?.record;
                writer.snippets.extend(SnippetRecord::key(stream.chain(), record)?.map(|key| (key, record)));
                writer.sound.extend(needed(stream.chain(), record, SOUND)?);
            }
            if let Some(last) = stream.pinned(0).filter(|_| stream.id() == id) {
                writer.last = SnippetRecord::read(stream.chain(), last)?.frames.pop();
            }
        }
        Ok(writer)
    }

    /// What has been written to the stream.
    pub fn inputs(&self) -> Vec<Input> {
        self.transaction.stream(&self.name).map_or(Vec::new(), |stream| stream.inputs().into())
    }

    pub fn add_input(&mut self, input: Input) -> Result<()> {
        Ok(self.transaction.add_input(self.id, input)?)
    }

    /// Returns the number of frames, and of the source's bytes that they came from.
    pub fn append(&mut self, footage: Footage) -> Result<(u64, u64)> {
        footage.read(self.options, self.observer, |recording| self.append_recording(recording))
    }

    /// Leaves the dictionary in the cache for the next run.
    pub fn finish(self) {
        if let (Some(dictionary), Some(stream)) =
            (&self.dictionary, self.streams().ok().and_then(|mut all| all.pop()))
        {
            dictionary.save(&stream, self.observer);
        }
    }

    fn append_recording(&mut self, Recording { mut frames, epoch }: Recording) -> Result<(u64, u64)> {
        let Some(first) = frames.next().transpose()? else { return Ok((0, 0)) };
        let observer = self.observer;
        let analyser =
            Analyser::new(&self.options.rule, &self.detector, &first, &|text| observer.notice(text))?;
        let own_date = epoch.map(|epoch| timeline::later(epoch, first.time));
        let (start, date) = timeline::place(self.last.as_ref(), self.start.take(), own_date, observer)?;
        let (shift, mut lead) = (start.saturating_sub(first.time), Some(lead_of(&first)));
        let first_number = self.last.as_ref().map_or(0, |last| last.number + 1);

        // Frames of a snippet that repeats an earlier one are not analysed. That is settled here, in order of
        // reading, so that it does not depend on how far the analysis runs ahead of the writing.
        let links_key = analyser.links_key().map(|key| (key, self.options.crf));
        let key_of = move |snippet: &Snippet| Some(digest(&to_bytes(&(snippet.digest?, links_key?))));
        let (mut known, mut is_new): (HashSet<Digest>, _) = (self.snippets.keys().copied().collect(), true);
        let is_wanted = |frame: &Frame| {
            is_new = frame
                .opens
                .as_ref()
                .map_or(is_new, |snippet| key_of(snippet).is_none_or(|key| known.insert(key)));
            is_new
        };

        let (mut draft, mut count, mut bytes) = (None::<Draft>, 0, 0);
        let frames = [Ok(first)].into_iter().chain(frames);
        for analysed in super::analysed(&analyser, frames, is_wanted, self.options, observer)? {
            let (mut frame, mut features): (Frame, Option<Features>) = analysed?;
            frame.time = frame.time.saturating_add(shift);
            features.iter_mut().for_each(|features| features.time = frame.time);
            if let Some(snippet) = frame.opens.take() {
                self.seal(draft.take(), Some(frame.time))?;
                let key = key_of(&snippet);
                let pictures = self.pictures_for(&snippet, key.filter(|_| features.is_none()), &analyser)?;
                let is_kept = self.options.keep_exact && pictures.may_differ();
                self.originals = is_kept.then(|| Originals::new(&snippet, &self.name));
                let put = |sound| SoundRef::put(sound, shift, &mut self.sound, self.transaction);
                let sound = snippet.sound.iter().map(put).collect::<Result<_>>()?;
                let date = date.map(|date| timeline::later(date, frame.time - start));
                let head =
                    SnippetRecord { timing: snippet.timing, lead: lead.take(), frames: Vec::new(), sound };
                draft = Some(Draft::new(head, first_number + count, date, key, pictures));
            }
            let draft = draft.as_mut().expect("a recording starts with a snippet");
            let entry = draft.add(&frame, features, self.dictionary.as_mut())?;
            if let Some(originals) = &mut self.originals {
                originals.add(&frame, entry, self.transaction)?;
            }
            (count, bytes) = (count + 1, bytes + frame.bytes);
            observer.step(frame.bytes)?;
        }
        self.seal(draft, None)?;
        Ok((count, bytes))
    }

    /// Where a snippet's pictures will come from: the snippet with the key that it `repeats`, or a recorder.
    fn pictures_for(
        &mut self,
        snippet: &Snippet,
        repeats: Option<Digest>,
        analyser: &Analyser,
    ) -> Result<Pictures> {
        if let Some(&record) = repeats.and_then(|key| self.snippets.get(&key)) {
            return Pictures::repeating(self.transaction.chain(), record);
        }
        if self.dictionary.is_none() {
            self.dictionary =
                Some(Dictionary::restore(&self.streams()?, analyser, self.options, self.observer)?);
        }
        Ok(Pictures::new(Recorder::new(snippet, analyser, self.options.crf), analyser, self.options))
    }

    /// Stores a snippet, whose last frame lasts until `next` if its recording goes on.
    fn seal(&mut self, draft: Option<Draft>, next: Option<i64>) -> Result<()> {
        let Some(draft) = draft else { return Ok(()) };
        let key = draft.key;
        let (mut snippet, tally) =
            draft.finish(next, &self.name, self.dictionary.as_mut(), self.transaction)?;
        let record = snippet.put(&tally, key, self.id, self.transaction)?;
        if let Some(originals) = self.originals.take().filter(|_| tally.altered) {
            originals.append(self.id, self.transaction)?;
        }
        self.snippets.extend(key.map(|key| (key, record)));
        self.last = snippet.frames.pop();
        Ok(())
    }

    /// The shared streams, and then this one.
    fn streams(&self) -> Result<Vec<Stream>> {
        let mut all: Vec<Stream> =
            self.shared.iter().chain([&self.name]).filter_map(|name| self.transaction.stream(name)).collect();
        if let Some(own) = all.last_mut().filter(|_| self.since.is_some()) {
            *own = own.since(self.since)?.1;
        }
        Ok(all)
    }
}

fn shared_streams(transaction: &Transaction, own: &str, patterns: &[String]) -> Result<Vec<String>> {
    let is_video = |stream: &Stream| stream.kind() == KIND;
    let names: Vec<String> =
        transaction.streams().filter(is_video).map(|stream| stream.name().into()).collect();
    let mut shared = std::collections::BTreeSet::new();
    for pattern in patterns {
        let glob = Glob::new(pattern).ok().map(|glob| glob.compile_matcher());
        let is_named =
            |name: &&String| *name == pattern || glob.as_ref().is_some_and(|glob| glob.is_match(name));
        if !names.iter().any(|name| is_named(&name)) {
            return Err(Error::Usage(format!("this writer has no video stream {pattern:?} to share with")));
        }
        shared.extend(names.iter().filter(is_named).filter(|name| *name != own).cloned());
    }
    Ok(shared.into_iter().collect())
}

/// How long before a recording's first frame its sound starts. Packets before time 0 only prime a decoder.
fn lead_of(first: &Frame) -> i64 {
    let sound = first.opens.iter().flat_map(|snippet| &snippet.sound);
    let start = sound.filter_map(|sound| Some(sound.span(sound.packets.first()?).0.max(0))).min();
    start.map_or(0, |start| (first.time - start).max(0))
}
