//! Packs: records end to end, checked in pages so that a record can be read alone.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{digest, flip, name_hash};

pub(crate) const MAGIC: &[u8; 4] = b"RPLP";
pub(crate) const HEADER: [u8; 5] = *b"RPLP\x01";
/// That of a *squeezed* pack, in which the steps between the records are one zstd frame.
const SQUEEZED_HEADER: [u8; 5] = *b"RPLP\x02";
/// The most bytes that such a pack stands for.
pub(crate) const MOST_SQUEEZED: u64 = 512 << 10;
pub(crate) const PAGE: u64 = 64 << 10;
/// A pack of this many bytes is never put in a bundle.
pub(crate) const LARGE: u64 = 1 << 20;
/// More bad pages than this are not the work of flipped bits, and each takes up to a second to try.
const CORRECTED_PAGES: usize = 4;

type Checksum = [u8; 8];

/// What a commit says about a pack's bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Pack {
    pub length: u64,
    pages: Vec<Checksum>,
}

impl Pack {
    pub fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len() as u64, pages: bytes.chunks(PAGE as usize).map(digest).collect() }
    }

    /// The hash in its name.
    pub fn hash(&self) -> u64 {
        name_hash(self.pages.as_flattened())
    }

    pub fn is_consistent(&self) -> bool {
        self.length.div_ceil(PAGE) == self.pages.len() as u64
    }

    /// The whole pages that some bytes lie in.
    pub fn pages_around(&self, position: u64, length: u64) -> Range<u64> {
        position - position % PAGE..(position + length).next_multiple_of(PAGE).min(self.length)
    }

    /// Those of some pages that `bytes`, as they were read, get wrong or lack.
    pub fn bad_pages(&self, pages: Range<u64>, bytes: &[u8]) -> impl Iterator<Item = Range<u64>> {
        let mut read = bytes.chunks(PAGE as usize).map(digest);
        let starts = pages.step_by(PAGE as usize);
        starts
            .filter(move |start| read.next() != Some(self.pages[(start / PAGE) as usize]))
            .map(|start| start..start + PAGE)
    }

    /// Puts together as much of the pack as some damaged copies have between them, a page at a time. If it is
    /// to `correct`, it also tries whether a page that none has is only one bit off.
    pub fn piece_together(&self, copies: &[Vec<u8>], correct: bool) -> Vec<u8> {
        let mut bytes = copies.first().cloned().unwrap_or_default();
        bytes.resize(self.length as usize, 0);
        let mut bad = Vec::new();
        for (number, (page, checksum)) in bytes.chunks_mut(PAGE as usize).zip(&self.pages).enumerate() {
            let place = number * PAGE as usize..number * PAGE as usize + page.len();
            let mut versions = copies.iter().filter_map(|copy| copy.get(place.clone()));
            match versions.find(|version| digest(version) == *checksum) {
                Some(sound) => page.copy_from_slice(sound),
                None => bad.push((page, checksum)),
            }
        }
        if correct && bad.len() <= CORRECTED_PAGES {
            for (page, checksum) in bad {
                flip::correct(page, checksum);
            }
        }
        bytes
    }
}

/// Whether a pack has so many and such small records that they are likely to be much alike, as those of many kinds
/// of device are. Each would otherwise spell out what they have in common.
pub(crate) fn is_worth_squeezing(records: u64, length: u64) -> bool {
    records >= 16 && length <= (256 * records).min(MOST_SQUEEZED)
}

/// A pack's bytes in squeezed form, if that saves a quarter of them. Its records have these lengths.
pub(crate) fn squeeze(plain: &[u8], lengths: impl Iterator<Item = u64>) -> Option<Vec<u8>> {
    let records = plain.strip_prefix(&HEADER)?;
    let step = |(own, earlier): (usize, Option<usize>)| {
        records[own].wrapping_sub(earlier.map_or(0, |it| records[it]))
    };
    let steps = Vec::from_iter(order(lengths).map(step));
    let bytes = [&SQUEEZED_HEADER[..], &zstd::bulk::compress(&steps, 9).ok()?].concat();
    Some(bytes).filter(|bytes| 4 * bytes.len() <= 3 * plain.len())
}

/// The bytes that a squeezed pack stands for.
pub(crate) fn expand(squeezed: &[u8], lengths: impl Iterator<Item = u64>) -> Option<Vec<u8>> {
    let frame = squeezed.strip_prefix(&SQUEEZED_HEADER)?;
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok()?.filter(|size| *size <= MOST_SQUEEZED)?;
    let steps = zstd::bulk::decompress(frame, size as usize).ok()?;
    let mut records = vec![0u8; steps.len()];
    for ((own, earlier), step) in order(lengths).zip(steps) {
        let earlier = earlier.map_or(0, |it| records[it]);
        *records.get_mut(own)? = step.wrapping_add(earlier);
    }
    Some([&HEADER[..], &records].concat())
}

/// The places of the records' bytes in the order in which they are squeezed, each with the place that it is a step from.
///
/// Records of one length are likely to be alike, so their first bytes come together, then their second, and so on.
fn order(lengths: impl Iterator<Item = u64>) -> impl Iterator<Item = (usize, Option<usize>)> {
    let (mut starts, mut end) = (BTreeMap::<usize, Vec<usize>>::new(), 0);
    for length in lengths.map(|length| length as usize) {
        starts.entry(length).or_default().push(end);
        end += length;
    }
    starts.into_iter().flat_map(|(length, starts)| {
        (0..length * starts.len()).map(move |place| {
            let (byte, record) = (place / starts.len(), place % starts.len());
            (starts[record] + byte, record.checked_sub(1).map(|earlier| starts[earlier] + byte))
        })
    })
}

/// Makes a [`Pack`] of bytes that come a few at a time.
#[derive(Debug, Default)]
pub(crate) struct PackHasher {
    pack: Pack,
    page: blake3::Hasher,
}

impl PackHasher {
    pub fn length(&self) -> u64 {
        self.pack.length
    }

    pub fn update(&mut self, mut bytes: &[u8]) {
        self.pack.length += bytes.len() as u64;
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min((PAGE - self.page.count()) as usize));
            if self.page.update(now).count() == PAGE {
                self.close_page();
            }
            bytes = later;
        }
    }

    pub fn finish(mut self) -> Pack {
        if self.page.count() > 0 {
            self.close_page();
        }
        self.pack
    }

    fn close_page(&mut self) {
        let hash = self.page.finalize();
        self.pack.pages.push(std::array::from_fn(|i| hash.as_bytes()[i]));
        self.page.reset();
    }
}
