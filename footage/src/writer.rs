//! Appending recordings to one stream, a snippet at a time.

use std::collections::HashSet;
use std::ops::Range;

use globset::Glob;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Input, RecordId, Stream, StreamId, Transaction};
use ripplestream_video::source::{Snippet, Timestamp};
use ripplestream_video::{Analyser, Frame, Preset, SECOND};

use super::dictionary::Dictionary;
use super::draft::{Pictures, SnippetDraft, UNPLACED};
use super::exact::Originals;
use super::files::{Carrier, extent};
use super::footage::{Anchor, Recording};
use super::models::remember_detector;
use super::recall::Recall;
use super::records::{Digest, Entry, FILES, InputRecord, SnippetRecord, SoundRef, Span};
use super::routes::Routes;
use super::run::Run;
use super::timeline::{self, Timeline};
use super::{Footage, KIND};

pub(super) struct Writer<'a, 't> {
    pub transaction: &'a mut Transaction<'t>,
    pub run: &'a Run<'a>,
    pub id: StreamId,
    pub name: String,
    pub timeline: Timeline,
    /// The first frame of this stream whose representative may be used, unless all may.
    since: Option<u64>,
    /// The other streams whose representatives may be used.
    shared: Vec<String>,
    /// Restored when a frame first needs it.
    dictionary: Option<Dictionary>,
    /// Under `places`, the trips of the shared streams, once there has been a frame.
    routes: Option<Routes>,
}

/// What has been stored of a recording.
#[derive(Default)]
pub(super) struct Appended {
    pub span: Option<Span>,
    /// How many of the source's bytes its frames came from.
    pub bytes: u64,
    /// Whether any frame reads back other than it was.
    pub is_altered: bool,
    /// The records that hold a video file's packets.
    pub carriers: Vec<Carrier>,
    pub other_tracks: Vec<String>,
    /// The reels of the source's packets since decoding last started afresh.
    continued: Vec<RecordId>,
}

/// The snippet that is being written.
struct Open {
    draft: SnippetDraft,
    originals: Option<Originals>,
    /// Where its packets are in a video file.
    extent: Option<Range<u64>>,
}

impl<'a, 't> Writer<'a, 't> {
    pub fn open(
        transaction: &'a mut Transaction<'t>,
        name: &str,
        since: Option<u64>,
        run: &'a Run<'a>,
    ) -> Result<Self> {
        let id = transaction.open_stream(name, KIND)?;
        let name = transaction.stream(name).map_or(name.into(), |stream| stream.name().to_owned());
        let stream = transaction.stream(&name);
        let last = stream.as_ref().and_then(|stream| last_frame(stream, &run.recall));
        let writer = Self {
            shared: shared_streams(transaction, &name, &run.options.share_with)?,
            timeline: Timeline::new(last, stream.map_or(0, |stream| stream.items()), run.options.start()?),
            transaction,
            run,
            id,
            name,
            since,
            dictionary: None,
            routes: None,
        };
        if !run.options.is_exact() {
            run.recall.clear();
        }
        writer.streams().iter().for_each(|stream| run.recall.learn(stream));
        Ok(writer)
    }

    pub fn stream(&self) -> Stream {
        self.transaction.stream(&self.name).expect("the stream has been opened")
    }

    pub fn add_input(&mut self, input: Input) -> Result<()> {
        Ok(self.transaction.add_input(self.id, input)?)
    }

    /// Stores a recording's frames and sound.
    pub fn append(&mut self, footage: Footage) -> Result<Appended> {
        footage.read(self.run.options, self.run.observer, |recording| self.append_recording(recording))
    }

    /// Leaves the dictionary in the cache for the next run.
    pub fn finish(self) {
        if let Some((dictionary, stream)) = self.dictionary.as_ref().zip(self.streams().pop()) {
            dictionary.save(&stream, self.run.observer);
        }
    }

    fn append_recording(
        &mut self,
        Recording { mut frames, anchor, other_tracks }: Recording,
    ) -> Result<Appended> {
        let mut appended = Appended { other_tracks, ..Appended::default() };
        let Some(first) = frames.next().transpose()? else { return Ok(appended) };
        let run @ &Run { options, observer, ref recall, .. } = self.run;
        let analyser = options.analyser(&run.models, &first, observer)?;
        remember_detector(options.cache.as_deref(), &analyser);
        if self.routes.is_none() && options.rule.preset == Preset::Places && !self.shared.is_empty() {
            self.routes = Some(Routes::of(&self.streams()[..self.shared.len()], run)?);
        }
        let (start, date) = self.place(anchor, first.time)?;
        self.dictionary.iter_mut().for_each(|dictionary| dictionary.matcher.start_recording());
        let shift = start.saturating_sub(first.time);
        let mut lead = Some(lead_of(&first));

        // Frames of a snippet that repeats an earlier one are not analysed. That is settled here, in order of
        // reading, so that it does not depend on how far the analysis runs ahead of the writing.
        let links_key = analyser.links_key();
        let (mut seen, mut is_new) = (HashSet::new(), true);
        let is_wanted = |frame: &Frame| {
            if let Some(snippet) = &frame.opens {
                let key = run.key_of(snippet, links_key);
                is_new = key.is_none_or(|key| seen.insert(key) && recall.record(key).is_none());
            }
            is_new
        };

        let mut open = None;
        let frames = [Ok(first)].into_iter().chain(frames);
        for measured in run.measured(&analyser, frames, is_wanted, self.routes.as_ref())? {
            let (mut frame, measure) = measured?;
            frame.time = frame.time.saturating_add(shift);
            if let Some(snippet) = frame.opens.take() {
                self.seal(open.take(), Some(frame.time), &mut appended)?;
                if !snippet.continues {
                    appended.continued.clear();
                }
                let key = run.key_of(&snippet, links_key);
                let repeats = key.filter(|_| measure.is_none());
                let pictures = self.pictures_for(&snippet, repeats, &appended.continued, &analyser)?;
                let is_kept = options.keep_exact && pictures.may_differ();
                let sound = self.put_sound(&snippet, shift, &mut appended)?;
                let head =
                    SnippetRecord { timing: snippet.timing, lead: lead.take(), frames: Vec::new(), sound };
                let number = self.timeline.next_number;
                let date = date.map(|date| timeline::later(date, frame.time - start));
                open = Some(Open {
                    draft: SnippetDraft::new(head, number, date, key, pictures),
                    originals: is_kept.then(|| Originals::new(&snippet, &appended.continued, &self.name)),
                    extent: snippet.packets.and_then(|coded| extent(&coded.packets)),
                });
            }
            let Open { draft, originals, .. } = open.as_mut().expect("a recording starts with a snippet");
            let entry = draft.add(&frame, measure, self.dictionary.as_mut(), self.routes.as_mut(), recall)?;
            if let Some(originals) = originals {
                originals.add(&frame, entry, self.transaction)?;
            }
            appended.span = Some(appended.span.unwrap_or(Span::of(entry)).until(entry));
            appended.bytes += frame.bytes;
            observer.step(frame.bytes)?;
        }
        self.seal(open, None, &mut appended)?;
        Ok(appended)
    }

    /// The stream time and the date of a recording's first frame, which its own clock has at `time`.
    fn place(&mut self, anchor: Anchor, time: i64) -> Result<(i64, Option<Timestamp>)> {
        let own = match anchor {
            Anchor::None => None,
            Anchor::Start(date) => Some(date),
            Anchor::Epoch(epoch) => Some(timeline::later(epoch, time)),
            Anchor::Resumed { earlier, origin } => {
                let since = time.saturating_sub(origin);
                return Ok((
                    earlier.times.0.saturating_add(since),
                    earlier.date.map(|it| timeline::later(it, since)),
                ));
            }
        };
        let stream = self.stream();
        let is_taken = |time: i64, date| {
            let second = time.div_euclid(SECOND);
            let near = stream.around(second..=second).track(FILES).flatten();
            let starting = near.filter(|segment| segment.seconds.is_some_and(|(first, _)| first == second));
            let mut inputs =
                starting.flat_map(|segment| InputRecord::read(stream.chain(), segment.record)).flatten();
            inputs.any(|input| input.span.date == Some(date))
        };
        self.timeline.place(own, is_taken, self.run.observer)
    }

    /// Where a snippet's pictures will come from: the snippet with the key that it `repeats`, or its own frames.
    fn pictures_for(
        &mut self,
        snippet: &Snippet,
        repeats: Option<Digest>,
        continued: &[RecordId],
        analyser: &Analyser,
    ) -> Result<Pictures> {
        if let Some(record) = repeats.and_then(|key| self.run.recall.record(key)) {
            return Pictures::repeating(self.transaction.chain(), record);
        }
        if self.dictionary.is_none() && !self.run.options.is_exact() {
            self.dictionary = Some(Dictionary::restore(&self.streams(), analyser, self.run)?);
        }
        Ok(Pictures::new(snippet, continued, analyser, self.dictionary.as_ref(), self.run.options))
    }

    fn put_sound(&mut self, snippet: &Snippet, shift: i64, appended: &mut Appended) -> Result<Vec<SoundRef>> {
        let mut all = Vec::new();
        for sound in &snippet.sound {
            let stored = SoundRef::put(sound, shift, &self.run.recall, self.transaction)?;
            let carrier = extent(&sound.packets).map(|extent| Carrier { record: stored.record, extent });
            appended.carriers.extend(carrier);
            all.push(stored);
        }
        Ok(all)
    }

    /// Stores a snippet, whose last frame lasts until `next` if its recording goes on.
    fn seal(&mut self, open: Option<Open>, next: Option<i64>, appended: &mut Appended) -> Result<()> {
        let Some(Open { draft, originals, extent }) = open else { return Ok(()) };
        let (key, recall) = (draft.key, &self.run.recall);
        let (snippet, tally) =
            draft.finish(next, &self.name, self.dictionary.as_mut(), recall, self.transaction)?;
        let record = snippet.put(&tally, key, self.id, self.transaction)?;
        if let Some(key) = key {
            recall.add_record(key, record);
        }
        let reel_of_originals = match originals {
            _ if !tally.altered => Some(snippet.first().place.reel),
            Some(originals) => originals.append(self.id, self.transaction)?,
            None => None,
        };
        if let Some((record, extent)) = reel_of_originals.zip(extent) {
            appended.carriers.push(Carrier { record, extent });
            appended.continued.push(record);
        }
        appended.is_altered |= tally.altered;
        if self.timeline.add(snippet.last()) {
            self.transaction.pin(self.id, 0, record)?;
        }
        Ok(())
    }

    /// The shared streams, and then this one.
    fn streams(&self) -> Vec<Stream> {
        let own = self.stream();
        let recent = self.since.and_then(|since| self.run.recall.tolerate(own.since(Some(since))));
        let shared = self.shared.iter().filter_map(|name| self.transaction.stream(name));
        shared.chain([recent.map_or(own, |(_, recent)| recent)]).collect()
    }
}

impl Appended {
    pub fn frames(&self) -> u64 {
        self.span.map_or(0, |span| span.frames)
    }
}

/// The stream's last frame. If its snippet is lost, the commits still tell its number and its second.
fn last_frame(stream: &Stream, recall: &Recall) -> Option<Entry> {
    let number = stream.items().checked_sub(1)?;
    let pinned = stream.pinned(0).and_then(|last| recall.tolerate(SnippetRecord::read(stream.chain(), last)));
    pinned.and_then(|mut snippet| snippet.frames.pop()).or_else(|| {
        let second = stream.seconds(0).map_or(0, |(_, last)| last);
        let time = second.saturating_mul(SECOND).saturating_add(SECOND - 1);
        Some(Entry {
            number,
            time,
            duration: 1,
            date: None,
            name: None,
            place: UNPLACED,
            shape: None,
            is_link: false,
        })
    })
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
