use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;

use crate::error::catch;
use crate::files::Name;
use crate::load::foreign;
use crate::{Chain, Commit, Error, Layer, Observer, Problem, RecordId, Result, Store};

/// What [`Store::verify`] found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The number of whole commits that have not been pruned.
    pub commits: u64,
    /// The number of packs that were read.
    pub packs: u64,
    /// The size of the store's files.
    pub bytes: u64,
    /// The number of packs of the exact layer that are not here. That is no fault.
    pub exact_packs_absent: u64,
    /// The files that are missing or damaged. The store is sound if there are none.
    pub problems: Vec<Problem>,
}

/// A file's fault, and what cannot be read for it.
#[derive(Default)]
struct Fault {
    text: String,
    records: BTreeSet<RecordId>,
    /// A commit that cannot be read does not say what it was about, so any stream may lack something.
    hides_commits: bool,
}

struct Check<'a> {
    chain: &'a Chain,
    found: &'a mut Verification,
    observer: &'a dyn Observer,
    faults: BTreeMap<PathBuf, Fault>,
    /// The sound commits that are past the last whole one.
    later: Vec<std::sync::Arc<Commit>>,
}

impl Store {
    /// Checks every byte, and that each record has all that it needs. The observer is told of the bytes read.
    pub fn verify(&self, observer: &dyn Observer) -> Result<Verification> {
        let mut found = Verification { bytes: self.bytes()?, ..Verification::default() };
        observer.expect(found.bytes);
        self.chains().try_for_each(|chain| chain.verify(&mut found, observer))?;
        Ok(found)
    }
}

impl Chain {
    pub(crate) fn verify(&self, found: &mut Verification, observer: &dyn Observer) -> Result<()> {
        // A shelf of its own has nothing cached, so all that is checked comes from the disk.
        let chain = &Self { shelf: crate::shelf::Shelf::open(self.shelf.folder.clone())?, ..self.clone() };
        let mut check = Check { chain, found, observer, faults: BTreeMap::new(), later: Vec::new() };
        check.commits()?;
        check.other_files()?;
        if let Some(problem) = &self.problem {
            let is_commit = problem.path.extension().is_none_or(|extension| extension != "pack");
            check.note(problem.clone()).hides_commits |= is_commit;
        }
        check.report()
    }
}

impl Check<'_> {
    fn note(&mut self, problem: Problem) -> &mut Fault {
        self.faults.entry(problem.path).or_insert(Fault { text: problem.fault, ..Fault::default() })
    }

    fn commits(&mut self) -> Result<()> {
        let (chain, listing) = (self.chain, self.chain.shelf.listing());
        let shown = listing.runs();
        // Past a missing commit, only those that are there are looked at.
        let beyond = listing.commits(shown.top() + 1..=u64::MAX);
        let (mut previous, mut old_needs) = (None, BTreeSet::from_iter(chain.index.pins()));
        for number in
            shown.within(1..=if chain.problem.is_some() { u64::MAX } else { chain.commits() }).chain(beyond)
        {
            let commit = match chain.shelf.commit(number) {
                Err(Error::PrunedCommit { .. }) => continue,
                commit => catch(commit)?,
            };
            let linked = commit.and_then(|commit| match previous.replace((number, commit.digest)) {
                Some((before, digest)) if before + 1 == number && digest != commit.parent => {
                    previous = None;
                    Err(foreign(&chain.shelf, number))
                }
                _ => Ok(commit),
            });
            match linked {
                Ok(commit) if number <= chain.commits() => {
                    self.found.commits += 1;
                    self.packs(&commit)?;
                    // A record that cannot be looked up is reported with its own commit.
                    let _ = chain.visit_needs(&commit, |_, id| {
                        old_needs.extend((!shown.shows(id.commit())).then_some(id))
                    });
                }
                Ok(commit) if chain.problem.is_some() => {
                    self.packs(&commit)?;
                    self.later.push(commit);
                }
                Ok(_) => {}
                Err(problem) => self.note(problem).hides_commits = true,
            }
        }
        old_needs.into_iter().filter(|id| !shown.shows(id.commit())).try_for_each(|id| self.old_record(id))
    }

    fn packs(&mut self, commit: &Commit) -> Result<()> {
        let shelf = &self.chain.shelf;
        for (id, name, pack) in commit.named_packs().filter(|(id, ..)| !self.chain.index.dropped.contains(id))
        {
            let all = 0..pack.length;
            let is_here = id.layer == Layer::View || catch(shelf.length(name))? != Ok(None);
            let read = if is_here { catch(shelf.read(name, 0, pack.length + 1))? } else { Ok(None) };
            let (problem, bad) = match read {
                Ok(Some(bytes)) => {
                    self.found.packs += 1;
                    self.observer.step(pack.length)?;
                    let bad: Vec<_> =
                        pack.bad_pages(all, &bytes[..bytes.len().min(pack.length as usize)]).collect();
                    let fault = match bad.first() {
                        _ if bytes.len() as u64 > pack.length => "has more bytes than it should".into(),
                        _ if (bytes.len() as u64) < pack.length => {
                            format!("has {} bytes, not {}", bytes.len(), pack.length)
                        }
                        Some(page) => format!("is damaged in the page at byte {}", page.start),
                        None => continue,
                    };
                    (Problem::new(shelf.path(name), fault), bad)
                }
                Ok(None) if id.layer == Layer::Exact => {
                    self.found.exact_packs_absent += 1;
                    continue;
                }
                // It has been pruned meanwhile.
                Ok(None) if id.commit < shelf.listing().runs().0[0].start => continue,
                Ok(None) => (Problem::new(shelf.folder.path(&name.to_string()), "is missing"), vec![all]),
                Err(problem) => (problem, vec![all]),
            };
            let is_hit = |index: &usize| {
                let record = &commit.records[*index];
                let touches = |start: u64| {
                    bad.iter().any(|page| page.start < start + record.length && start < page.end)
                };
                record.place.is_some_and(|(pack, start)| pack == id.index && touches(start))
            };
            let hit =
                (0..commit.records.len()).filter(is_hit).filter_map(|index| RecordId::new(id.commit, index));
            self.note(problem).records.extend(hit);
        }
        Ok(())
    }

    /// A record of a pruned commit. One that is gone without trace was of the exact layer, unless the view needs it.
    fn old_record(&mut self, id: RecordId) -> Result<()> {
        let shelf = &self.chain.shelf;
        let problem = match shelf.read_record(id) {
            Ok(_) | Err(Error::NoExact(_)) => return Ok(()),
            Err(Error::PrunedCommit { .. }) if !self.is_in_view(id) => return Ok(()),
            Err(Error::PrunedCommit { .. }) => Problem::new(shelf.path(Name::Record(id)), "is missing"),
            Err(Error::Damaged(problem)) => problem,
            Err(error) => return Err(error),
        };
        self.note(problem).records.insert(id);
        Ok(())
    }

    fn is_in_view(&self, id: RecordId) -> bool {
        let needs = |commit: std::sync::Arc<Commit>| {
            commit.records.iter().any(|record| record.layer == Layer::View && record.needs.contains(&id))
                || commit.segments.iter().any(|(_, segment)| segment.record == id && segment.track == 0)
        };
        self.chain.index.pins().any(|pin| pin == id) || self.chain.commits_after(0).flatten().any(needs)
    }

    /// Bundles, indexes, and what no commit that is shown leads to.
    fn other_files(&mut self) -> Result<()> {
        let (chain, listing) = (self.chain, self.chain.shelf.listing());
        let is_other = |name: &&Name| match name {
            Name::Commit(commit) => !chain.runs.shows(*commit),
            Name::Pack(..) => false,
            _ => true,
        };
        for &name in listing.names.iter().filter(is_other) {
            self.observer.step(0)?;
            let read = match name {
                Name::Index(commits) => chain.shelf.index(commits).map(drop),
                _ => chain.shelf.fetch(name).map(drop),
            };
            // Upkeep may have replaced it meanwhile.
            if let Err(problem) = catch(read)?
                && chain.shelf.length(name)?.is_some()
            {
                self.note(problem);
            }
        }
        Ok(())
    }

    fn report(self) -> Result<()> {
        let Self { chain, found, faults, later, .. } = self;
        // The streams of the commits that are past the damage are known too, as far as those can be added up.
        let mut whole = chain.clone();
        for commit in &later {
            if commit.number == whole.commits() + 1 && whole.index.apply(commit).is_ok() {
                whole.runs = whole.runs.ending_at(commit.number);
            }
        }
        let mut users = BTreeMap::<RecordId, BTreeSet<_>>::new();
        let hit: BTreeSet<&RecordId> = faults.values().flat_map(|fault| &fault.records).collect();
        for commit in whole.commits_after(0).take_while(|_| !hit.is_empty()).flatten() {
            let note =
                |stream, id| _ = hit.contains(&id).then(|| users.entry(id).or_default().insert(stream));
            let _ = whole.visit_needs(&commit, note);
        }
        let all = whole
            .index
            .names
            .keys()
            .chain(later.iter().flat_map(|commit| &commit.streams).map(|(name, _)| name));
        let all: BTreeSet<&str> = all.map(String::as_str).collect();
        for (path, fault) in &faults {
            let is_hit = |id: RecordId| fault.records.contains(&id);
            let names: Vec<&str> = match fault.hides_commits {
                true if all.is_empty() => vec!["*"],
                true => all.iter().copied().collect(),
                false => {
                    let using: BTreeSet<_> =
                        fault.records.iter().filter_map(|id| users.get(id)).flatten().collect();
                    let pins = |id: &crate::StreamId| {
                        whole.index.streams[id.0].tracks.iter().filter_map(|it| it.pinned).any(is_hit)
                    };
                    whole
                        .index
                        .names
                        .iter()
                        .filter(|(_, id)| using.contains(id) || pins(id))
                        .map(|(name, _)| &**name)
                        .collect()
                }
            };
            let streams = names.into_iter().map(|name| format!("{}/{name}", chain.writer)).collect();
            found.problems.push(Problem { path: path.clone(), fault: fault.text.clone(), streams });
        }
        Ok(())
    }
}
