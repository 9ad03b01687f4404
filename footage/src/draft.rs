//! One snippet, from its first frame until it is stored.

use ripplestream_errors::{Error, Result};
use ripplestream_store::{Chain, RecordId, Transaction};
use ripplestream_streams::tally::{Tally, to_bytes};
use ripplestream_video::source::{Snippet, Timestamp};
use ripplestream_video::{
    Analyser, Changes, Features, Frame, Identity, Recorded, Recorder, Reel, Shape, Sighting, Spot,
};
use similarity_core::{Decision, Id};

use super::Options;
use super::dictionary::Dictionary;
use super::key::Lender;
use super::recall::Recall;
use super::records::{Digest, Entry, Found, Place, ReelLabel, SnippetRecord};
use super::routes::Routes;
use super::timeline::later;
use super::verbatim::Verbatim;

/// What a frame shows until its snippet's reel has a number.
pub(super) const UNPLACED: Place = Place { reel: RecordId(u64::MAX), picture: 0 };
/// The key of objects that a worker found, which a later dictionary must not take for the model's own.
const UNCONFIRMED: [u8; 8] = [0; 8];
/// The measure of what a reader gets, whatever the cause.
pub(crate) const TOTAL: &str = "block mean";
pub(super) const BY_LINKS: &str = "block mean by links";

pub(super) struct SnippetDraft {
    snippet: SnippetRecord,
    first_number: u64,
    first_date: Option<Timestamp>,
    pub key: Option<Digest>,
    pictures: Pictures,
}

/// Where a snippet's pictures come from.
pub(super) enum Pictures {
    /// The source repeats an earlier snippet's bytes, so each frame shows what that one's did.
    Repeated(Vec<(Place, Option<Shape>)>, Tally),
    New(Box<New>),
    Verbatim(Box<Verbatim>),
}

/// What has been found out about a frame: enough to compare it, or only to know an exact duplicate.
pub(super) enum Measure {
    /// With where it is on an earlier trip.
    Features(Features, Option<Spot>),
    Identity(Identity),
}

pub(super) struct New {
    recorder: Recorder,
    analyser: Analyser,
    /// Each frame's representative, unless it shows another trip's picture.
    ids: Vec<Option<Id>>,
    /// Each frame's, if the rule looks at objects.
    sightings: Vec<Sighting>,
    /// It has no objects until the reel is stored.
    found: Found,
    /// Whether a kept frame comes back as it was given.
    is_lossless: bool,
    source_bytes: u64,
}

impl Pictures {
    pub fn repeating(chain: &Chain, earlier: RecordId) -> Result<Self> {
        let frames = SnippetRecord::read(chain, earlier)?.frames;
        Ok(Self::Repeated(
            frames.iter().map(|frame| (frame.place, frame.shape)).collect(),
            Tally::of(chain, earlier)?,
        ))
    }

    /// Whether they can be other than the source's.
    pub fn may_differ(&self) -> bool {
        !matches!(self, Self::Verbatim(_) | Self::Repeated(_, Tally { altered: false, .. }))
    }

    /// For a snippet whose packets, if it has any, continue those of the `earlier` reels.
    pub fn new(
        snippet: &Snippet,
        earlier: &[RecordId],
        analyser: &Analyser,
        dictionary: Option<&Dictionary>,
        options: &Options,
    ) -> Self {
        let found = Found { key: analyser.objects_key(), score: options.rule.score, objects: Vec::new() };
        if options.is_exact() {
            return Self::Verbatim(Box::new(Verbatim::new(snippet, earlier.into(), found)));
        }
        // What a key frame shows is as old as that is.
        let lender = dictionary.and_then(|it| it.lender.as_ref()).filter(|_| options.rule.max_age.is_none());
        Self::New(Box::new(New {
            recorder: Recorder::new(snippet, analyser, options.coding(), lender.and_then(Lender::key)),
            analyser: analyser.clone(),
            ids: Vec::new(),
            sightings: Vec::new(),
            found,
            is_lossless: options.coding().is_lossless(&options.rule) && snippet.packets.is_none(),
            source_bytes: 0,
        }))
    }
}

impl SnippetDraft {
    /// Starts from a snippet that has no frames yet.
    pub fn new(
        snippet: SnippetRecord,
        first_number: u64,
        first_date: Option<Timestamp>,
        key: Option<Digest>,
        pictures: Pictures,
    ) -> Self {
        Self { snippet, first_number, first_date, key, pictures }
    }

    /// Adds a frame, whose time is the stream's. Only a repeat needs no measure.
    pub fn add(
        &mut self,
        frame: &Frame,
        measure: Option<Measure>,
        dictionary: Option<&mut Dictionary>,
        routes: Option<&mut Routes>,
        recall: &Recall,
    ) -> Result<&Entry> {
        let position = self.snippet.frames.len();
        let ((place, shape), is_link) = match (&mut self.pictures, measure, dictionary) {
            (Pictures::Repeated(places, _), ..) if position < places.len() => (places[position], true),
            (Pictures::New(new), Some(Measure::Features(features, spot)), Some(dictionary)) => new
                .add(frame, features, dictionary, routes.zip(spot), recall)
                .map_err(|error| error.at(frame))?,
            (Pictures::Verbatim(verbatim), Some(Measure::Identity(identity)), _) => {
                verbatim.add(frame, identity, recall).map(|(place, is_link)| ((place, None), is_link))?
            }
            _ => {
                return Err(Error::Data(format!(
                    "{frame}: it did not decode when the same bytes were stored before"
                )));
            }
        };
        let start = self.snippet.frames.first().map_or(frame.time, |first| first.time);
        let name = frame.picture.file().and(frame.path.as_deref()).and_then(|path| path.file_name());
        self.snippet.frames.push(Entry {
            number: self.first_number + position as u64,
            time: frame.time,
            duration: frame.duration,
            date: self.first_date.map(|date| later(date, frame.time - start)),
            name: name.map(|name| name.to_string_lossy().into_owned()),
            place,
            shape,
            is_link,
        });
        Ok(self.snippet.last())
    }

    /// Stores the reel, if there is one. Returns the snippet, whose last frame lasts until `next`.
    pub fn finish(
        mut self,
        next: Option<i64>,
        stream: &str,
        dictionary: Option<&mut Dictionary>,
        recall: &Recall,
        transaction: &mut Transaction,
    ) -> Result<(SnippetRecord, Tally)> {
        let frames = &mut self.snippet.frames;
        if let Some((last, next)) = frames.last_mut().zip(next) {
            last.duration = next - last.time;
        }
        let losses = match self.pictures {
            Pictures::Repeated(_, tally) => tally,
            Pictures::New(new) => {
                new.store(frames, stream, dictionary.expect("frames were added"), transaction)?
            }
            Pictures::Verbatim(verbatim) => {
                verbatim.store(frames, stream, recall, transaction)?;
                Tally::default()
            }
        };
        let (items, linked) =
            (frames.len() as u64, frames.iter().filter(|frame| frame.is_link).count() as u64);
        Ok((self.snippet, Tally { items, decided: items, linked, ..losses }))
    }
}

impl New {
    /// Returns the frame's place and shape, if it shows another trip's picture, and whether it became a link.
    fn add(
        &mut self,
        frame: &Frame,
        mut features: Features,
        dictionary: &mut Dictionary,
        on_route: Option<(&mut Routes, Spot)>,
        recall: &Recall,
    ) -> ripplestream_video::Result<((Place, Option<Shape>), bool)> {
        features.time = frame.time;
        self.sightings.extend(features.sighting.clone());
        self.source_bytes += frame.bytes;
        let is_sound = |id| dictionary.places.get(&id).is_none_or(|place| recall.is_sound(place.reel));
        // A representative that passes the checks of one trip is the better likeness.
        let has_match = dictionary.matcher.vet(&mut features, &self.analyser, is_sound)?;
        if let Some((routes, spot)) = on_route.filter(|_| !has_match)
            && let Some(link) = routes.link(spot, frame, &features, &self.analyser, recall)?
        {
            self.recorder.pass_over(link.change);
            self.ids.push(None);
            return Ok(((link.place, link.shape), true));
        }
        let next_id = dictionary.matcher.next_id();
        let decision = self.recorder.offer(
            &frame.picture,
            &features,
            &mut dictionary.matcher,
            &mut dictionary.background,
        )?;
        self.ids.push(Some(if let Decision::Link(id) = decision { id } else { next_id }));
        Ok(((UNPLACED, None), decision != Decision::Keep))
    }

    /// Puts the cheapest reel and gives every frame its place. Returns a tally with only the losses set.
    fn store(
        mut self,
        frames: &mut [Entry],
        stream: &str,
        dictionary: &mut Dictionary,
        transaction: &mut Transaction,
    ) -> Result<Tally> {
        let kept: Vec<bool> = frames.iter().map(|frame| !frame.is_link).collect();
        let (reel, borrows_key, changes, is_exact) = match self.recorder.finish(&mut dictionary.matcher)? {
            Recorded::Source(reel) => {
                frames.iter_mut().for_each(|frame| (frame.is_link, frame.shape) = (false, None));
                (Some(reel), false, Changes::default(), true)
            }
            Recorded::Kept { reel, uses_key, changes } => {
                let is_encoded = matches!(reel, Some(Reel::Coded(_)));
                let is_copy = !is_encoded || (self.is_lossless && changes.total == 0.0);
                (reel, uses_key, changes, is_copy && !changes.has_substitutes)
            }
        };
        let stored: Vec<usize> = (0..frames.len()).filter(|&i| !frames[i].is_link).collect();
        if let Some(reel) = reel {
            let sightings = || stored.iter().filter_map(|&i| self.sightings.get(i));
            let objects = Vec::from_iter(sightings().map(Sighting::objects));
            if sightings().any(Sighting::is_hearsay) {
                self.found.key = UNCONFIRMED;
            }
            // The model can find its objects again, so they must not make the store larger than the source.
            let room = (self.source_bytes + self.source_bytes / 200).saturating_sub(reel.bytes() as u64);
            let fits = self.analyser.has_callers_objects() || to_bytes(&objects).len() as u64 <= room;
            self.found.objects = if fits { objects } else { Vec::new() };
            let found = (!self.sightings.is_empty()).then_some(self.found);
            let label = ReelLabel { borrows_key, ..ReelLabel::of(stream, frames, found) };
            let reel = put_reel(label, &reel, &mut dictionary.lender, &self.analyser, transaction)?;
            for (picture, &i) in stored.iter().enumerate() {
                frames[i].place = Place { reel, picture };
                dictionary.places.extend(self.ids[i].filter(|_| kept[i]).map(|id| (id, frames[i].place)));
            }
        }
        for (frame, id) in frames.iter_mut().zip(&self.ids).filter(|(frame, _)| frame.is_link) {
            frame.place = id.map_or(frame.place, |id| dictionary.places[&id]);
        }
        dictionary.forget_evicted();

        let measures =
            [(TOTAL, changes.total), (BY_LINKS, changes.link), ("block mean by the codec", changes.codec)];
        // Frames can differ while every block's mean agrees, and then 0 is a measurement too.
        let errors =
            measures.into_iter().filter(|&(name, change)| change > 0.0 || (name == TOTAL && !is_exact));
        let errors = errors.map(|(name, change)| (name.into(), change.into())).collect();
        Ok(Tally { altered: !is_exact, errors, ..Tally::default() })
    }
}

/// Stores a reel, which then is the lender unless it borrows from that.
fn put_reel(
    label: ReelLabel,
    reel: &Reel,
    lender: &mut Option<Lender>,
    analyser: &Analyser,
    transaction: &mut Transaction,
) -> Result<RecordId> {
    if let Some(lender) = lender.as_mut().filter(|_| label.borrows_key) {
        lender.borrowers += 1;
        return label.put(reel, &[lender.reel], &[], transaction);
    }
    let record = label.put(reel, &[], &[], transaction)?;
    *lender = Lender::of(record, reel, analyser)?;
    Ok(record)
}
