//! A stream's dictionary: what can be matched, and where in the store each representative is.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use ripplestream_errors::{Error, Result};
use ripplestream_store::{Chain, Observer, RecordId, Stream};
use ripplestream_video::{Analyser, Background, Matcher, Player, Representative};
use similarity_core::Id;

use super::cache::Cache;
use super::key::Lender;
use super::pictures::unplayable;
use super::records::{Digest, Place, ReelLabel, reels_of};
use super::run::Run;

pub(super) struct Dictionary {
    pub matcher: Matcher,
    /// Covers every representative in the matcher, but for those of the snippet that is being written.
    pub places: BTreeMap<Id, Place>,
    pub background: Background,
    pub lender: Option<Lender>,
    cache: Cache,
}

impl Dictionary {
    /// Brings back the representatives of some streams, of which the last is the one being written.
    ///
    /// They come from the cache. What that lacks is decoded, newest first, until the dictionary is full.
    pub fn restore(streams: &[Stream], analyser: &Analyser, run: &Run) -> Result<Self> {
        let options = run.options;
        let cache = Cache::new(options.cache.as_deref(), analyser.features_key());
        let mut dictionary = Self {
            matcher: Matcher::new(&options.rule, options.memory),
            places: BTreeMap::new(),
            background: Background::default(),
            lender: None,
            cache,
        };
        let mut seen = HashSet::new();
        for (position, stream) in streams.iter().enumerate() {
            let mut add = |dictionary: &mut Self, place: Place, mut representative: Representative| {
                if seen.insert(place) {
                    representative.time = representative.time.filter(|_| position + 1 == streams.len());
                    dictionary.places.insert(dictionary.matcher.restore(representative), place);
                }
            };
            let reels = reels_of(stream);
            if position + 1 == streams.len() {
                let records = Vec::from_iter(reels.iter().map(|(_, reel)| *reel));
                dictionary.lender =
                    run.recall.tolerate(Lender::of_stream(stream, &records, analyser)).flatten();
            }
            let covered = dictionary.load_cached(stream, &reels, &mut add);
            let budget = options.memory / streams.len();
            for (place, representative) in
                dictionary.rebuild(stream, &reels[covered..], analyser, budget, run)?
            {
                add(&mut dictionary, place, representative);
            }
        }
        dictionary.forget_evicted();
        Ok(dictionary)
    }

    pub fn forget_evicted(&mut self) {
        self.places.retain(|id, _| self.matcher.representative(*id).is_some());
    }

    /// Leaves the representatives that `stream` holds or links to in the cache.
    pub fn save(&self, stream: &Stream, observer: &dyn Observer) {
        let reels = reels_of(stream);
        let Some(&(newest, _)) = reels.last() else { return };
        let digests: HashMap<RecordId, Digest> =
            reels.into_iter().map(|(digest, reel)| (reel, digest)).collect();
        let entries = self.matcher.representatives().filter_map(|(id, representative)| {
            let place = self.places.get(&id)?;
            Some((*digests.get(&place.reel)?, place.picture, representative))
        });
        if let Err(error) = self.cache.save(stream, newest, entries) {
            let folder = self.cache.folder().display();
            observer.tell(&format!(
                "the dictionary is not cached, so the next run starts slower: {folder}: {error}"
            ));
        }
    }

    /// Returns how many of the stream's reels the cache speaks for.
    fn load_cached(
        &mut self,
        stream: &Stream,
        reels: &[(Digest, RecordId)],
        add: &mut impl FnMut(&mut Self, Place, Representative),
    ) -> usize {
        let Some((newest, entries)) = self.cache.load(stream) else { return 0 };
        let by_digest: HashMap<Digest, RecordId> = reels.iter().copied().collect();
        for entry in entries {
            let Ok((digest, picture, representative)) = entry else { return 0 };
            if let Some(&reel) = by_digest.get(&digest) {
                add(self, Place { reel, picture }, representative);
            }
        }
        reels.iter().position(|(digest, _)| *digest == newest).map_or(0, |position| position + 1)
    }

    /// The newest representatives of some reels that fit in `budget` bytes, oldest first.
    fn rebuild(
        &self,
        stream: &Stream,
        reels: &[(Digest, RecordId)],
        analyser: &Analyser,
        mut budget: usize,
        run: &Run,
    ) -> Result<Vec<(Place, Representative)>> {
        let mut newest_first = Vec::new();
        for &(_, reel) in reels.iter().rev() {
            let Some((label, frames)) = run.recall.tolerate(frames_of(stream.chain(), reel, analyser)) else {
                continue;
            };
            // A reel that continues others cannot be decoded by itself.
            if !label.borrows_key && !stream.chain().record(reel)?.needs.is_empty() {
                continue;
            }
            let frames = frames.map_while(|frame| run.recall.tolerate(frame)).map(Ok::<_, Error>);
            let (mut latest, mut bytes, mut is_full) = (VecDeque::new(), 0, false);
            for (picture, analysed) in analyser.recall_ahead(frames).enumerate() {
                run.observer.step(0)?;
                let Some(features) = analysed?.1 else { continue };
                let (mut representative, size) = self.matcher.represent(&features);
                representative.time = (label.stream == stream.name()).then_some(label.time);
                latest.push_back((Place { reel, picture }, representative, size));
                bytes += size;
                while bytes > budget && latest.len() > 1 {
                    (bytes, is_full) = (bytes - latest.pop_front().map_or(0, |(.., size)| size), true);
                }
            }
            newest_first
                .extend(latest.into_iter().rev().map(|(place, representative, _)| (place, representative)));
            budget = budget.saturating_sub(bytes);
            if is_full || budget == 0 || bytes == 0 {
                break;
            }
        }
        newest_first.reverse();
        Ok(newest_first)
    }
}

/// A reel's pictures as frames to analyse. There are none if that would take the caller's own annotations.
fn frames_of<'a>(
    chain: &'a Chain,
    reel: RecordId,
    analyser: &'a Analyser,
) -> Result<(ReelLabel, impl Iterator<Item = Result<ripplestream_video::Frame>> + 'a)> {
    let (mut label, pictures) = ReelLabel::read(chain, reel)?;
    let found = label.found.take().filter(|found| found.key == analyser.objects_key());
    let mut objects = found.into_iter().flat_map(|found| found.objects);
    let mut player = Player::new(pictures);
    let frames = (0..label.frames.len()).map_while(move |number| match player.picture(number, |_, _| ()) {
        Ok(picture) => analyser.recall(picture, objects.next().flatten()).map(Ok),
        Err(error) => Some(Err(unplayable(chain, reel, error))),
    });
    Ok((label, frames))
}
