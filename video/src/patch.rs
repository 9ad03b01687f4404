//! A stretch of a video file as what it has besides its packets.
//!
//! This knows no container. It looks for the packets' bytes in the file's, however they are interleaved or cut up,
//! and keeps whatever it does not find. So a container that it cannot see through costs bytes and nothing else.

use serde::{Deserialize, Serialize};

/// A base is indexed by this many bytes, at every `STRIDE`.
const KEY: usize = 16;
const STRIDE: usize = 32;
/// A shorter run costs less to keep than to copy.
const LEAST_RUN: usize = 8;
/// How many bases are expected to go on where they left off: one for each track that is interleaved.
const FOLLOWED: usize = 4;

/// Bytes that a patch may copy from, indexed for searching.
pub struct Base {
    bytes: Vec<u8>,
    /// By the hash of a key, a place that may have it.
    places: Vec<u32>,
}

/// Some bytes, as runs that are copied from bases and the bytes between those.
#[derive(Debug, Default)]
pub struct Patch {
    /// In order.
    pub steps: Vec<Step>,
    /// The bytes that are in no base. What the steps leave of them comes last.
    pub rest: Vec<u8>,
}

/// Some of a patch's own bytes, and then a run of a base's.
///
/// The order and types of the fields are part of the store's format.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Step {
    own: usize,
    base: usize,
    /// From the end of the last run of that base, or from its start.
    skip: isize,
    length: usize,
}

/// Bytes that are the same in a base and in what is being patched.
struct Run {
    at: usize,
    base: usize,
    place: usize,
    length: usize,
}

impl Base {
    /// Indexes the bytes, which takes up to a half more memory.
    pub fn new(bytes: Vec<u8>) -> Self {
        let mut places = vec![0; (2 * bytes.len() / STRIDE).next_power_of_two()];
        for (number, stride) in bytes.chunks(STRIDE).enumerate().rev() {
            if let Some(key) = stride.first_chunk() {
                let slot = slot(key, places.len());
                places[slot] = (number * STRIDE) as u32;
            }
        }
        Self { bytes, places }
    }

    /// How many bytes it has.
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    fn find(&self, key: &[u8; KEY]) -> Option<usize> {
        let place = self.places[slot(key, self.places.len())] as usize;
        (self.bytes[place..].first_chunk() == Some(key)).then_some(place)
    }
}

impl Patch {
    /// The patch that makes `bytes`, and the bases that it copies from, in the order in which it numbers them.
    pub fn between(bases: &[&Base], bytes: &[u8]) -> (Self, Vec<usize>) {
        let (mut patch, mut used) = (Self::default(), Vec::new());
        let mut ends = vec![0; bases.len()];
        // The most recently copied from comes first.
        let mut recent: Vec<usize> = (0..bases.len()).collect();
        let (mut done, mut at) = (0, 0);
        while at < bytes.len() {
            let Some(mut run) = find_run(bases, &recent, &ends, bytes, at) else {
                at += 1;
                continue;
            };
            let base = &bases[run.base].bytes;
            while run.at > done && run.place > 0 && bytes[run.at - 1] == base[run.place - 1] {
                run = Run { at: run.at - 1, place: run.place - 1, length: run.length + 1, ..run };
            }
            let number = used.iter().position(|base| *base == run.base).unwrap_or_else(|| {
                used.push(run.base);
                used.len() - 1
            });
            let skip = run.place as isize - ends[run.base] as isize;
            patch.steps.push(Step { own: run.at - done, base: number, skip, length: run.length });
            patch.rest.extend_from_slice(&bytes[done..run.at]);
            ends[run.base] = run.place + run.length;
            let rank = recent.iter().position(|base| *base == run.base).unwrap_or(0);
            recent[..=rank].rotate_right(1);
            done = run.at + run.length;
            at = done;
        }
        patch.rest.extend_from_slice(&bytes[done..]);
        (patch, used)
    }

    /// The bytes that the patch makes, unless it does not fit the bases or makes more than `most`.
    pub fn apply(&self, bases: &[&[u8]], most: usize) -> Option<Vec<u8>> {
        let (mut bytes, mut rest) = (Vec::new(), &self.rest[..]);
        let mut ends = vec![0usize; bases.len()];
        for step in &self.steps {
            let place = ends.get(step.base)?.checked_add_signed(step.skip)?;
            bytes.extend_from_slice(rest.split_off(..step.own)?);
            bytes.extend_from_slice(bases[step.base].get(place..)?.get(..step.length)?);
            ends[step.base] = place + step.length;
            if bytes.len() > most {
                return None;
            }
        }
        bytes.extend_from_slice(rest);
        (bytes.len() <= most).then_some(bytes)
    }
}

/// A run that starts here: where a recent base left off, or else wherever an index has it.
fn find_run(bases: &[&Base], recent: &[usize], ends: &[usize], bytes: &[u8], at: usize) -> Option<Run> {
    let ahead = &bytes[at..];
    let run_at = |base: usize, place: usize| Run {
        at,
        base,
        place,
        length: common_length(ahead, &bases[base].bytes[place..]),
    };
    let followed = recent.iter().take(FOLLOWED).map(|&base| run_at(base, ends[base]));
    followed.filter(|run| run.length >= LEAST_RUN).max_by_key(|run| run.length).or_else(|| {
        let key = ahead.first_chunk()?;
        recent.iter().find_map(|&base| Some(run_at(base, bases[base].find(key)?)))
    })
}

fn common_length(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let whole = 8 * words.take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

/// `slots` is a power of two.
fn slot(key: &[u8; KEY], slots: usize) -> usize {
    const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
    let key = u128::from_le_bytes(*key);
    let mixed = ((key as u64).wrapping_mul(ODD).rotate_left(32) ^ (key >> 64) as u64).wrapping_mul(ODD);
    (mixed >> 32) as usize & (slots - 1)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn round_trip(tracks: &[Vec<u8>], file: &[u8]) -> Patch {
        let bases: Vec<Base> = tracks.iter().cloned().map(Base::new).collect();
        let (patch, used) = Patch::between(&Vec::from_iter(&bases), file);
        let used: Vec<&[u8]> = used.into_iter().map(|base| &*tracks[base]).collect();
        assert_eq!(patch.apply(&used, file.len()).as_deref(), Some(file));
        patch
    }

    #[test]
    fn any_bytes_come_back_whatever_the_bases() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..300 {
            let levels = random.random_range(1..5u8);
            let mut bytes = || -> Vec<u8> {
                (0..random.random_range(0..600)).map(|_| random.random_range(0..levels) / 2).collect()
            };
            round_trip(&[bytes(), bytes(), Vec::new()], &bytes());
        }
    }

    #[test]
    fn interleaved_tracks_leave_only_the_headers() {
        let mut random = ChaCha8Rng::seed_from_u64(2);
        let tracks = [(); 2].map(|()| (0..18_400).map(|_| random.random()).collect::<Vec<u8>>());
        let pieces = tracks[0].chunks(184).zip(tracks[1].chunks(184));
        let file: Vec<u8> = pieces.flat_map(|(a, b)| [b"head", a, b"head", b].concat()).collect();
        let patch = round_trip(&tracks, &file);
        assert!(patch.rest.len() <= 4 * 200);
        assert_eq!(patch.apply(&[&tracks[0]], file.len()), None);
        assert_eq!(patch.apply(&[&tracks[0], &tracks[1]], file.len() - 1), None);
    }
}
