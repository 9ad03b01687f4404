//! Restoring damaged files from another copy. Nothing is deleted until all that it held is safe elsewhere.

use std::collections::BTreeSet;

use crate::error::catch;
use crate::files::Name;
use crate::files::pack::LARGE;
use crate::load::state_at;
use crate::shelf::Shelf;
use crate::{Chain, Commit, Error, Layer, Observer, Problem, RecordId, Result, Store, tidy};

/// Restores what it can.
pub(super) fn repair(
    store: &mut Store,
    writer: &str,
    source: &Shelf,
    problems: &[Problem],
    observer: &dyn Observer,
) -> Result<()> {
    let named = |problem: &Problem| Name::parse(problem.path.file_name()?.to_str()?);
    let damaged: Vec<Name> = problems.iter().filter_map(named).collect();
    let target = &store.chains[writer].shelf.clone();
    let mut members = restore_commits(source, target, &damaged, observer)?;
    store.reopen(writer)?;
    if store.chains[writer].commits() + 1 < target.listing().runs().last().start {
        // The index that stood for the pruned commits is gone, and the source's state stands for them as well.
        let runs = target.listing().runs();
        let last = runs.top().min(source.listing().runs().top());
        if let Some(state) = state_at(source, last)?.filter(|_| last + 1 >= runs.last().start) {
            target.put_index(&state)?;
            store.reopen(writer)?;
        }
    }
    let chain = store.chains[writer].clone();
    if chain.problem.is_some() {
        return Ok(());
    }
    restore_records(source, &chain, &mut members)?;
    for &name in &damaged {
        match name {
            Name::Index(commits) => {
                tidy::index(&chain)?;
                (commits != chain.commits()).then(|| chain.delete(name)).transpose()?;
            }
            Name::Bundle(bundle) => {
                let is_dropped =
                    |name: &Name| name.pack().is_some_and(|pack| chain.index.dropped.contains(&pack));
                let members = members.iter().filter(|name| bundle.may_hold(name) && !is_dropped(name));
                let members: Vec<Name> = members.copied().collect();
                let restored = members.iter().filter(|name| chain.shelf.listing().names.contains(name));
                let files: Vec<Name> = restored.copied().chain([name]).collect();
                // If one of its files is sound in neither copy, the bundle stays, and is reported.
                let _ = catch(chain.replace(&files, members))?;
            }
            _ => {}
        }
    }
    // The replica may have given back packs of a stream that was removed.
    catch(tidy::sweep(&chain, tidy::Scope::Dropped))?.ok();
    store.reopen(writer)
}

/// Restores the commits that are shown or damaged, and their packs. Returns the names of those that a bundle
/// may hold.
fn restore_commits(
    source: &Shelf,
    target: &Shelf,
    damaged: &[Name],
    observer: &dyn Observer,
) -> Result<Vec<Name>> {
    let (listing, mut members) = (target.listing(), Vec::new());
    let runs = listing.runs();
    let is_suspect = |name: Name| {
        let holds = |file: &Name| matches!(file, Name::Bundle(bundle) if bundle.may_hold(&name));
        damaged.contains(&name) || damaged.iter().any(holds)
    };
    let hidden = listing.commits(1..=u64::MAX).filter(|commit| *commit <= runs.top() && !runs.shows(*commit));
    for number in hidden.chain(runs.within(1..=u64::MAX)).chain(runs.top() + 1..=listing.last_commit()) {
        observer.step(0)?;
        let name = Name::Commit(number);
        // One that is sound and still reported comes from another history.
        let bytes = restore(source, target, name, damaged.contains(&name))?;
        members.push(name);
        let Some(commit) =
            bytes.map(|bytes| Commit::decode(&target.path(name), number, &bytes)).transpose()?
        else {
            if number > source.listing().last_commit() && number > runs.top() {
                break;
            }
            continue;
        };
        for (id, name, pack) in commit.named_packs().filter(|_| number >= runs.0[0].start) {
            let is_absent = catch(target.length(name))? == Ok(None);
            let is_due = is_suspect(name) || (id.layer == Layer::View && is_absent);
            let is_restored = is_due && restore(source, target, name, false)?.is_some();
            members.extend(((is_restored || !is_absent) && pack.length < LARGE).then_some(name));
        }
    }
    Ok(members)
}

/// Restores the records of pruned commits that the chain needs.
fn restore_records(source: &Shelf, chain: &Chain, members: &mut Vec<Name>) -> Result<()> {
    let is_pruned = |id: RecordId| !chain.runs.shows(id.commit());
    // A record that is restored may turn out to need others.
    for _ in 0..2 {
        let mut needed: BTreeSet<_> = chain.index.pins().filter(|id| is_pruned(*id)).collect();
        for commit in chain.commits_after(0).take_while(|_| chain.runs.is_pruned()).flatten() {
            let _ = chain.visit_needs(&commit, |_, id| needed.extend(is_pruned(id).then_some(id)));
        }
        for id in needed {
            if chain.shelf.read_record(id).is_err() {
                match source.record_file(id) {
                    Err(Error::NoExact(_) | Error::PrunedCommit { .. } | Error::Damaged(_)) => continue,
                    bytes => chain.shelf.put(Name::Record(id), &bytes?, true)?,
                };
            }
            members.extend(chain.shelf.has_record_file(id)?.then_some(Name::Record(id)));
        }
    }
    chain.shelf.folder.sync()
}

/// A file's sound bytes, if either side has them. Afterwards they are what the target reads.
fn restore(source: &Shelf, target: &Shelf, name: Name, distrust: bool) -> Result<Option<Vec<u8>>> {
    let own = catch(target.read(name, 0, u64::MAX))?.ok().flatten().filter(|bytes| name.vouches_for(bytes));
    if own.is_some() && !distrust {
        return Ok(own);
    }
    let sound = |shelf: &Shelf| Ok::<_, Error>(catch(shelf.fetch(name))?.ok().flatten());
    let Some(bytes) = sound(source)?.map_or_else(|| sound(target), |bytes| Ok(Some(bytes)))? else {
        return Ok(None);
    };
    target.put(name, &bytes, true)?;
    target.folder.sync().map(|()| Some(bytes))
}
