//! Opening a chain at its last whole commit.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;

use crate::commit::Commit;
use crate::error::At;
use crate::layout::Layout;
use crate::{Chain, Error, Problem, Result};

/// A commit is whole when it and all before it are sound, and every pack that has not been dropped by then
/// is there at its full length.
pub(crate) fn load(writer: &str, layout: &Layout) -> Result<Chain> {
    let (chain, mut problem, last_whole) = replay(writer, layout, layout.last_commit()?)?;
    if problem.is_none() {
        return Ok(chain);
    }
    // The replay went past the last whole commit, which shows what the missing data belongs to.
    if let Some(problem) = &mut problem
        && let Some((pack, _)) =
            chain.live_packs().find(|(number, pack)| pack.path(layout, *number) == problem.path)
    {
        problem.streams = chain.streams_using(|record| record.pack == pack);
    }
    Ok(Chain { problem, ..replay(writer, layout, last_whole)?.0 })
}

/// Replays as many of the first `commits` as can be read. Returns the result, the first problem, and the
/// number of the last whole commit.
fn replay(writer: &str, layout: &Layout, commits: u64) -> Result<(Chain, Option<Problem>, u64)> {
    let mut chain = Chain::empty(writer, layout.clone());
    let mut absent_packs = BTreeMap::new();
    let (mut last_whole, mut unreadable) = (0, None);
    for number in 1..=commits {
        let first_pack = chain.packs.len();
        let commit = match replay_one(&mut chain, number) {
            Err(Error::Damaged(problem)) => {
                unreadable = Some(problem);
                break;
            }
            commit => commit?,
        };
        for (number, (pack, _)) in (first_pack..).zip(&commit.packs) {
            absent_packs.extend(pack.find(&pack.path(layout, number))?.map(|problem| (number, problem)));
        }
        for number in &commit.dropped_packs {
            absent_packs.remove(number);
        }
        if absent_packs.is_empty() {
            last_whole = number;
        }
    }
    // An unreadable commit comes first: it may be the one that drops the absent packs.
    Ok((chain, unreadable.or(absent_packs.into_values().next()), last_whole))
}

fn replay_one(chain: &mut Chain, number: u64) -> Result<Commit> {
    let path = chain.layout.commit(number);
    let damaged = |fault: &str| Error::Damaged(Problem::new(&path, fault));
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(damaged("is missing")),
        bytes => bytes.at(&path)?,
    };
    let (commit, digest) = Commit::decode(&path, &bytes)?;
    if commit.number != number || (number > 1 && commit.parent != chain.head) {
        return Err(damaged("does not follow the commit before it: it comes from another copy of the store"));
    }
    chain.apply(&commit).map_err(|_| damaged("is not a valid commit"))?;
    chain.advance(&commit, digest, bytes.len());
    Ok(commit)
}
