use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;

use crate::error::catch;
use crate::files::{FoldName, Mark, Name};
use crate::folds::Spans;
use crate::load::foreign;
use crate::{Chain, Commit, Error, Layer, Observer, Problem, RecordId, Result, Store};

/// How often a check is begun before it gives way to upkeep that keeps deleting what it reads.
const ATTEMPTS: usize = 8;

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

/// A problem, with what a repair needs to know of it.
pub(crate) struct Flaw {
    pub problem: Problem,
    /// The commits whose files are affected.
    pub commits: BTreeSet<u64>,
    pub records: BTreeSet<RecordId>,
}

impl Flaw {
    /// That of its file.
    pub fn name(&self) -> Option<Name> {
        Name::parse(self.problem.path.file_name()?.to_str()?)
    }
}

/// A file's fault, and what cannot be read for it.
#[derive(Default)]
struct Fault {
    text: String,
    commits: BTreeSet<u64>,
    /// Whether a repair may yet find something to do.
    is_new: bool,
    records: BTreeSet<RecordId>,
    /// A commit that cannot be read does not say what it was about, so any stream may lack something.
    hides_commits: bool,
}

struct Check<'a> {
    chain: &'a Chain,
    found: Verification,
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
        for chain in self.chains.values() {
            let (counts, flaws) = chain.verify(observer)?;
            found.commits += counts.commits;
            found.packs += counts.packs;
            found.exact_packs_absent += counts.exact_packs_absent;
            found.problems.extend(flaws.into_iter().map(|flaw| flaw.problem));
        }
        Ok(found)
    }
}

impl Chain {
    /// Checks the chain as it is on disk now.
    pub(crate) fn verify(&self, observer: &dyn Observer) -> Result<(Verification, Vec<Flaw>)> {
        // Upkeep may delete files meanwhile, so what is found wanting beside it is looked at again.
        for _ in 0..ATTEMPTS {
            let chain = self.reopened()?;
            let before = chain.shelf.listing();
            match chain.verify_once(observer) {
                Ok((found, flaws)) if flaws.is_empty() => return Ok((found, flaws)),
                outcome if before.names.is_subset(&chain.shelf.relist()?.names) => return outcome,
                Ok(_) | Err(Error::PrunedCommit { .. } | Error::Folded { .. } | Error::Damaged(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Err(Error::PrunedCommit { folder: self.shelf.folder.path(""), commit: self.runs.floor() })
    }

    fn verify_once(&self, observer: &dyn Observer) -> Result<(Verification, Vec<Flaw>)> {
        let found = Verification::default();
        let mut check = Check { chain: self, found, observer, faults: BTreeMap::new(), later: Vec::new() };
        check.commits()?;
        self.shelf.listing().folds(1..=u64::MAX).try_for_each(|fold| check.fold(fold))?;
        check.other_files()?;
        check.lost_commits();
        if let Some(problem) = self.problem.clone().or(self.missing_tail()?) {
            let is_commit = problem.path.extension().is_none_or(|extension| extension != "pack");
            let fault =
                check.faults.entry(problem.path).or_insert(Fault { text: problem.fault, ..Fault::default() });
            fault.hides_commits |= is_commit;
            fault.is_new = true;
        }
        check.report()
    }
}

impl Check<'_> {
    /// Notes a problem with a file of a commit.
    fn note(&mut self, problem: Problem, commit: u64) -> &mut Fault {
        let fault =
            self.faults.entry(problem.path).or_insert(Fault { text: problem.fault, ..Fault::default() });
        fault.commits.insert(commit);
        fault.is_new |= !self.chain.doubts(commit);
        fault
    }

    fn commits(&mut self) -> Result<()> {
        let (chain, listing) = (self.chain, self.chain.shelf.listing());
        let shown = listing.runs();
        // Past a missing commit, only those that are there are looked at.
        let beyond = listing.commits(shown.top() + 1..=u64::MAX);
        let pins = chain.index.pins().filter(|(stream, _)| chain.index.is_live(*stream));
        let mut needs: BTreeMap<RecordId, Layer> = pins.map(|(_, id)| (id, Layer::View)).collect();
        let has_moved =
            |id: RecordId| !shown.shows(id.commit()) || listing.is_marked(Mark::Purged, id.commit());
        let mut previous = None;
        let last = if chain.problem.is_some() { u64::MAX } else { chain.commits() };
        let runs = shown.parts(1..=last).chain(beyond.map(|number| number..number + 1));
        for span in runs.flat_map(|run| Spans::new(&*chain.shelf, run)) {
            let number = span.first();
            let commit = match chain.shelf.commit_over(&span) {
                Err(Error::PrunedCommit { .. }) => continue,
                // Folds are reported by themselves.
                Err(Error::Damaged(_)) if span.fold.is_some() => continue,
                commit => catch(commit)?,
            };
            if commit.is_ok() && chain.shelf.history.was_flawed(number) {
                let problem = Problem::new(chain.shelf.path(Name::Commit(number)), "has a flipped bit");
                let fault = self.note(problem, number);
                fault.is_new = true;
            }
            let linked = commit.and_then(|commit| match previous.replace((commit.number, commit.digest)) {
                Some((before, digest)) if before + 1 == number && !commit.follows(digest) => {
                    previous = None;
                    Err(foreign(&chain.shelf, number))
                }
                _ => Ok(commit),
            });
            match linked {
                Ok(commit) if number <= chain.commits() => {
                    self.found.commits += commit.number - number + 1;
                    self.packs(&commit)?;
                    self.add_needs(&commit, has_moved, &mut needs);
                }
                Ok(commit) if chain.problem.is_some() => {
                    self.packs(&commit)?;
                    self.later.push(commit);
                }
                Ok(_) => {}
                Err(problem) => {
                    let fault = self.note(problem, number);
                    fault.hides_commits = true;
                    fault.is_new = true;
                }
            }
        }
        let mut moved = needs.into_iter().filter(|(id, _)| has_moved(*id) && !id.is_folded());
        moved.try_for_each(|(id, layer)| self.moved_record(id, layer))
    }

    /// Adds the records that a commit needs, each with the most urgent layer that it is needed for.
    fn add_needs(
        &self,
        commit: &Commit,
        is_wanted: impl Fn(RecordId) -> bool,
        needs: &mut BTreeMap<RecordId, Layer>,
    ) {
        let live = commit.segments.iter().filter(|(stream, _)| self.chain.index.is_live(*stream));
        let used: BTreeSet<_> = live.map(|(_, segment)| (segment.record, segment.track == 0)).collect();
        for (id, has_items) in used {
            // A record that cannot be looked up is reported with its own commit.
            let record = self.chain.record(id).ok();
            let guess = if has_items { Layer::View } else { Layer::Exact };
            let layer = record.as_ref().map_or(guess, |record| record.layer);
            for &id in
                record.iter().flat_map(|record| &record.needs).chain([&id]).filter(|id| is_wanted(**id))
            {
                needs.entry(id).and_modify(|known| *known = layer.min(*known)).or_insert(layer);
            }
        }
    }

    fn lost_commits(&mut self) {
        let (chain, listing) = (self.chain, self.chain.shelf.listing());
        let gaps: Vec<_> = listing.runs().gaps().collect();
        for marked in listing.marks(Mark::Lost) {
            let lost: Vec<u64> =
                marked.filter(|commit| gaps.iter().any(|gap| gap.contains(commit))).collect();
            let text = match lost[..] {
                [] => continue,
                [_] => "is lost".into(),
                _ => format!("is lost, with {} more after it", lost.len() - 1),
            };
            let fault = self.note(Problem::new(chain.shelf.path(Name::Commit(lost[0])), text), lost[0]);
            fault.commits.extend(lost);
            fault.hides_commits = true;
        }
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
                Ok(None) if id.commit < shelf.listing().runs().floor() => continue,
                Ok(None) if shelf.listing().is_marked(Mark::Purged, id.commit) => continue,
                Ok(None) => (Problem::new(shelf.folder.path(&name.to_string()), "is missing"), vec![all]),
                Err(problem) => (problem, vec![all]),
            };
            let is_hit = |index: &usize| {
                let record = &commit.records[*index];
                let touches = |start: u64| {
                    bad.iter().any(|page| page.start < start + record.length && start < page.end)
                };
                let is_all = commit.squeezed == Some(id.index) && !bad.is_empty();
                record.place.is_some_and(|(pack, start)| pack == id.index && (is_all || touches(start)))
            };
            let hit =
                (0..commit.records.len()).filter(is_hit).filter_map(|index| RecordId::new(id.commit, index));
            self.note(problem, id.commit).records.extend(hit);
        }
        Ok(())
    }

    fn fold(&mut self, name: FoldName) -> Result<()> {
        let shelf = &self.chain.shelf;
        let Some(bytes) = shelf.unchecked(Name::Fold(name))? else { return Ok(()) };
        self.found.packs += 1;
        self.observer.step(bytes.len() as u64)?;
        if Name::Fold(name).vouches_for(&bytes) {
            return Ok(());
        }
        let fault =
            self.note(Problem::new(shelf.path(Name::Fold(name)), "is damaged or cut short"), name.middle());
        match catch(shelf.fold(name))? {
            Ok(fold) => {
                let hit = (0..fold.records.len()).filter(|place| fold.pieces[*place].of(&bytes).is_none());
                fault.records.extend(hit.filter_map(|place| fold.id_of(place)));
            }
            Err(_) => (fault.hides_commits, fault.is_new) = (true, true),
        }
        Ok(())
    }

    /// A record of a commit that was pruned, purged or folded. Only the exact layer's may be absent.
    fn moved_record(&mut self, id: RecordId, layer: Layer) -> Result<()> {
        let shelf = &self.chain.shelf;
        let problem = match shelf.read_record(id) {
            Ok(_) | Err(Error::NoExact(_)) => return Ok(()),
            Err(Error::PrunedCommit { .. } | Error::Folded { .. }) if layer == Layer::Exact => return Ok(()),
            Err(Error::PrunedCommit { .. } | Error::Folded { .. }) => {
                Problem::new(shelf.path(Name::Record(id)), "is missing")
            }
            Err(Error::Damaged(problem)) => problem,
            Err(error) => return Err(error),
        };
        self.note(problem, id.commit()).records.insert(id);
        Ok(())
    }

    /// Bundles, indexes, and what no commit that is shown leads to.
    fn other_files(&mut self) -> Result<()> {
        let (chain, listing) = (self.chain, self.chain.shelf.listing());
        let is_other = |name: &&Name| match name {
            Name::Commit(commit) => !chain.runs.shows(*commit),
            Name::Pack(..) | Name::Fold(_) => false,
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
                let is_record = matches!(name, Name::Record(_));
                self.note(problem, name.commit()).is_new |= !is_record;
            }
        }
        Ok(())
    }

    fn report(self) -> Result<(Verification, Vec<Flaw>)> {
        let Self { chain, found, faults, later, .. } = self;
        // The streams of the commits that are past the damage are known too, as far as those can be added up.
        let mut whole = chain.clone();
        for commit in &later {
            if *commit.numbers().start() == whole.commits() + 1 && whole.index.apply(commit).is_ok() {
                whole.runs = whole.runs.ending_at(commit.number);
            }
        }
        let mut users = BTreeMap::<RecordId, BTreeSet<_>>::new();
        let hit: BTreeSet<&RecordId> = faults.values().flat_map(|fault| &fault.records).collect();
        for commit in whole.stored_after(0).take_while(|_| !hit.is_empty()).flatten() {
            let note =
                |stream, id| _ = hit.contains(&id).then(|| users.entry(id).or_default().insert(stream));
            let _ = whole.visit_needs(&commit, |stream| whole.has_stream(stream), note);
        }
        let all = whole
            .index
            .names
            .keys()
            .chain(later.iter().flat_map(|commit| &commit.streams).map(|(name, _)| name));
        let all: BTreeSet<&str> = all.map(String::as_str).collect();
        let mut flaws = Vec::new();
        for (path, fault) in faults {
            let is_hit = |id: RecordId| fault.records.contains(&id);
            let names: Vec<&str> = match fault.hides_commits {
                true if all.is_empty() => vec!["*"],
                true => all.iter().copied().collect(),
                false => {
                    let using: BTreeSet<_> =
                        fault.records.iter().filter_map(|id| users.get(id)).flatten().collect();
                    let pins = |id: &crate::StreamId| {
                        whole.index.stream(*id).tracks.iter().filter_map(|it| it.pinned).any(is_hit)
                    };
                    whole
                        .index
                        .names
                        .iter()
                        .chain(&whole.archived.ids)
                        .filter(|(_, id)| using.contains(id) || pins(id))
                        .map(|(name, _)| &**name)
                        .collect()
                }
            };
            let streams = names.into_iter().map(|name| format!("{}/{name}", chain.writer)).collect();
            let problem = Problem { path, fault: fault.text, streams, is_lost: !fault.is_new };
            flaws.push(Flaw { problem, commits: fault.commits, records: fault.records });
        }
        Ok((found, flaws))
    }
}
