//! Fetching stored pictures with as little decoding as a bounded memory allows.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use ripplestream_errors::{Error, Result};
use ripplestream_store::{Chain, RecordId, Stream};
use ripplestream_video::{Picture, Player, Shape};

use super::records::{Place, ReelLabel};

const OPEN_REELS: usize = 4;
/// The pictures that are held for later may have this many pixels between them.
const HELD_PIXELS: usize = 64 << 20;

/// A stored picture, with the label of its reel.
#[derive(Clone)]
pub(super) struct Shown {
    pub picture: Picture,
    pub label: Arc<ReelLabel>,
}

pub(super) struct Pictures {
    stream: Stream,
    /// The most recently used comes first.
    open: VecDeque<(RecordId, Arc<ReelLabel>, Player)>,
    /// How many more times each picture will be asked for.
    expected: HashMap<Place, usize>,
    held: HashMap<Place, Shown>,
    last: Option<(Place, Shown)>,
}

impl Pictures {
    pub fn new(stream: Stream) -> Self {
        Self { stream, open: VecDeque::new(), expected: HashMap::new(), held: HashMap::new(), last: None }
    }

    /// Says what will be asked for next, so that a picture that goes by before its turn can be held.
    pub fn expect(&mut self, places: impl Iterator<Item = Place>) {
        places.for_each(|place| *self.expected.entry(place).or_default() += 1);
    }

    pub fn get(&mut self, place: Place) -> Result<Shown> {
        let last = self.last.take().filter(|(last, _)| *last == place).map(|(_, shown)| shown);
        let shown = match self.held.remove(&place).or(last) {
            Some(shown) => shown,
            None => self.decode(place)?,
        };
        if let Some(times @ 2..) = self.expected.remove(&place) {
            self.expected.insert(place, times - 1);
            hold(&mut self.held, place, shown.clone());
        }
        self.last = Some((place, shown.clone()));
        Ok(shown)
    }

    /// As [`get`](Self::get), made to fit a frame's own shape if it has one.
    pub fn get_as(&mut self, place: Place, shape: Option<Shape>) -> Result<Shown> {
        let shown = self.get(place)?;
        let Some(shape) = shape else { return Ok(shown) };
        let fitted = shown.picture.in_shape(shape);
        Ok(Shown {
            picture: fitted.map_err(|error| unplayable(self.stream.chain(), place.reel, error))?,
            ..shown
        })
    }

    fn decode(&mut self, Place { reel, picture }: Place) -> Result<Shown> {
        let open = self.take_open(reel).filter(|(_, player)| player.can_reach(picture));
        let (label, mut player) = open.map_or_else(|| self.start(reel), Ok)?;
        let chain = self.stream.chain();
        if picture >= label.frames.len() {
            return Err(chain.undecodable(reel, format!("it has no picture {picture}")).into());
        }
        let decoded = player.picture(picture, |number, picture| {
            let place = Place { reel, picture: number };
            if self.expected.contains_key(&place) {
                hold(&mut self.held, place, Shown { picture, label: label.clone() });
            }
        });
        let picture = decoded.map_err(|error| unplayable(chain, reel, error))?;
        self.open.truncate(OPEN_REELS - 1);
        self.open.push_front((reel, label.clone(), player));
        Ok(Shown { picture, label })
    }

    /// Opens a reel, after decoding what is left of any that it continues.
    fn start(&mut self, reel: RecordId) -> Result<(Arc<ReelLabel>, Player)> {
        let (label, pictures) = ReelLabel::read(self.stream.chain(), reel)?;
        let earlier =
            if label.borrows_key { Vec::new() } else { self.stream.chain().record(reel)?.needs.clone() };
        let mut player = earlier.last().and_then(|last| self.take_open(*last)).map(|(_, player)| player);
        let chain = self.stream.chain();
        let play = |before: Option<Player>, record, pictures| match before {
            Some(before) => before.into_sequel(pictures).map_err(|error| unplayable(chain, record, error)),
            None => Ok(Player::new(pictures)),
        };
        if player.is_none() {
            for record in earlier {
                player = Some(play(player, record, ReelLabel::read(chain, record)?.1)?);
            }
        }
        Ok((Arc::new(label), play(player, reel, pictures)?))
    }

    fn take_open(&mut self, reel: RecordId) -> Option<(Arc<ReelLabel>, Player)> {
        let position = self.open.iter().position(|(open, ..)| *open == reel)?;
        self.open.remove(position).map(|(_, label, player)| (label, player))
    }
}

fn hold(held: &mut HashMap<Place, Shown>, place: Place, shown: Shown) {
    if held.values().map(|other| other.picture.pixels()).sum::<usize>() + shown.picture.pixels()
        <= HELD_PIXELS
    {
        held.insert(place, shown);
    }
}

/// Why a reel gave no picture. The store is to blame, unless there is no FFmpeg to decode it with.
pub(super) fn unplayable(chain: &Chain, reel: RecordId, error: ripplestream_video::Error) -> Error {
    match error {
        ripplestream_video::Error::Library(_) => error.into(),
        _ => chain.undecodable(reel, error).into(),
    }
}
