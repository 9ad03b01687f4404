use serde::Serialize;

use crate::{Chain, Error, Problem, Record, Result, Store};

/// What [`Store::verify`] found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The number of whole commits.
    pub commits: u64,
    /// The number of packs that were read.
    pub packs: u64,
    /// The size of those commits and packs.
    pub bytes: u64,
    /// The files that are missing or damaged. The store is sound if there are none.
    pub problems: Vec<Problem>,
}

impl Store {
    /// Checks every byte of every pack against the commits, which were checked when they were opened.
    /// `progress` is told of each run of bytes that has been read.
    pub fn verify(&self, mut progress: impl FnMut(u64)) -> Result<Verification> {
        let mut found =
            Verification { problems: self.problems().cloned().collect(), ..Verification::default() };
        for chain in self.chains() {
            found.commits += chain.commits;
            found.bytes += chain.bytes();
            for (number, pack) in chain.live_packs() {
                found.packs += 1;
                let path = pack.path(&chain.layout, number);
                let (mut first_problem, mut damaged) = (None, Vec::new());
                for (position, length) in pack.pages() {
                    match pack.read(&path, position, length) {
                        Ok(_) => {}
                        Err(Error::Damaged(problem)) => {
                            first_problem.get_or_insert(problem);
                            damaged.push(position..position + length);
                        }
                        Err(error) => return Err(error),
                    }
                    progress(length);
                }
                let is_hit = |record: &Record| {
                    let end = record.position + record.length;
                    record.pack == number
                        && damaged.iter().any(|page| page.start < end && record.position < page.end)
                };
                found.problems.extend(
                    first_problem.map(|first| Problem { streams: chain.streams_using(is_hit), ..first }),
                );
            }
        }
        Ok(found)
    }
}

impl Chain {
    /// The full names of the streams that need any of these records.
    pub(crate) fn streams_using(&self, is_chosen: impl Fn(&Record) -> bool) -> Vec<String> {
        let users = self.names.iter().filter(|(_, stream)| self.records_of(**stream).any(&is_chosen));
        users.map(|(name, _)| format!("{}/{name}", self.writer)).collect()
    }
}
