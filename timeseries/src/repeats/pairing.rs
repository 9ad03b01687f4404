//! Pairing new rows with held ones that have the same key.

/// Among very many rows of one key, each new row gets this many tries on average.
const TRIES: usize = 1024;

/// A row's time and a hash of some of its values, and then its place.
pub(super) type Key = ((i64, u64), usize);

/// Offers each new row the free held rows of its key, until it `accepts` one. Both lists are in order.
///
/// The search starts after the last row that was accepted, since a table mostly repeats rows in their order.
pub(super) fn pair(
    new: &[Key],
    mut held: &[Key],
    is_taken: &mut [bool],
    mut accepts: impl FnMut(usize, usize) -> bool,
) {
    for group in new.chunk_by(|a, b| a.0 == b.0) {
        let key = group[0].0;
        held = &held[held.iter().take_while(|other| other.0 < key).count()..];
        let candidates = &held[..held.iter().take_while(|other| other.0 == key).count()];
        let (mut start, mut free, mut tries) = (0, candidates.len(), candidates.len());
        for &(_, row) in group {
            tries += TRIES;
            for place in (start..candidates.len()).chain(0..start) {
                if free == 0 || tries == 0 {
                    break;
                }
                tries -= 1;
                let (_, other) = candidates[place];
                if !is_taken[other] && accepts(row, other) {
                    is_taken[other] = true;
                    (start, free) = (place + 1, free - 1);
                    break;
                }
            }
        }
    }
}

/// For each of so many new rows, the held row of its key, if each is the only one with that key. Those new rows, and
/// any without a candidate, leave the list.
pub(super) fn lone_pairs(new: &mut Vec<Key>, held: &[Key], rows: usize) -> Vec<Option<u32>> {
    let (mut partners, mut others) = (vec![None; rows], Vec::new());
    let mut candidates = held.chunk_by(|a, b| a.0 == b.0).peekable();
    for group in new.chunk_by(|a, b| a.0 == b.0) {
        while candidates.next_if(|same| same[0].0 < group[0].0).is_some() {}
        match (group, candidates.next_if(|same| same[0].0 == group[0].0)) {
            ([(_, row)], Some([(_, other)])) => partners[*row] = Some(*other as u32),
            (_, Some(_)) => others.extend(group),
            (_, None) => {}
        }
    }
    *new = others;
    partners
}
