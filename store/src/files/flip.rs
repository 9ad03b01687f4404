//! Putting one flipped bit right, from the checksum alone.
//!
//! Each bit is tried in turn. BLAKE3 is a tree of 1 KiB chunks, so a try costs one chunk and a few parents. The
//! shortest checksum has 64 bits, so a wrong bit passes for the right one less than once in 10^13 pages.

use blake3::hazmat::{
    ChainingValue, HasherExt, Mode, left_subtree_len, merge_subtrees_non_root, merge_subtrees_root,
};
use blake3::{CHUNK_LEN, Hasher};

/// Flips the one bit that makes the hash of `bytes` start with `checksum`. Returns false, and changes nothing,
/// if there is none. It takes about 10 ms for each KiB.
pub(super) fn correct(bytes: &mut [u8], checksum: &[u8]) -> bool {
    if bytes.len() <= CHUNK_LEN {
        return try_each_bit(bytes, |bytes| blake3::hash(bytes).as_bytes().starts_with(checksum));
    }
    search_halves(bytes, 0, &|left, right| {
        merge_subtrees_root(left, right, Mode::Hash).as_bytes().starts_with(checksum)
    })
}

fn search(bytes: &mut [u8], offset: u64, is_right: &dyn Fn(&ChainingValue) -> bool) -> bool {
    if bytes.len() <= CHUNK_LEN {
        return try_each_bit(bytes, |bytes| is_right(&hash_subtree(bytes, offset)));
    }
    search_halves(bytes, offset, &|left, right| is_right(&merge_subtrees_non_root(left, right, Mode::Hash)))
}

fn search_halves(
    bytes: &mut [u8],
    offset: u64,
    are_right: &dyn Fn(&ChainingValue, &ChainingValue) -> bool,
) -> bool {
    let middle = left_subtree_len(bytes.len() as u64);
    let (left, right) = bytes.split_at_mut(middle as usize);
    let left_hash = hash_subtree(left, offset);
    let right_hash = hash_subtree(right, offset + middle);
    search(left, offset, &|hash| are_right(hash, &right_hash))
        || search(right, offset + middle, &|hash| are_right(&left_hash, hash))
}

fn hash_subtree(bytes: &[u8], offset: u64) -> ChainingValue {
    Hasher::new().set_input_offset(offset).update(bytes).finalize_non_root()
}

fn try_each_bit(bytes: &mut [u8], is_right: impl Fn(&[u8]) -> bool) -> bool {
    for bit in 0..8 * bytes.len() {
        bytes[bit / 8] ^= 1 << (bit % 8);
        if is_right(bytes) {
            return true;
        }
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_bit_is_put_right_wherever_it_is_and_two_are_left() {
        for length in [1, 1024, 1025, 5000] {
            let sound: Vec<u8> = (0..length).map(|place| (place * 7 % 251) as u8).collect();
            let checksum = &blake3::hash(&sound).as_bytes()[..8].to_vec();
            for place in [0, length / 2, length - 1] {
                let mut bytes = sound.clone();
                bytes[place] ^= 16;
                assert!(correct(&mut bytes, checksum) && bytes == sound, "{length}, {place}");
                bytes[place] ^= 3;
                assert!(!correct(&mut bytes, checksum) && bytes[place] == sound[place] ^ 3);
            }
        }
    }
}
