//! One web page that shows what a store has saved and changed.
//!
//! The page has no script and loads nothing. `maud` escapes all text that goes into it.

mod chart;
mod page;
mod savings;
mod series;
mod span;
mod ticks;
mod trace;
#[cfg(feature = "video")]
mod video;

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use globset::Glob;
use maud::Markup;
use serde::Serialize;

use self::savings::Savings;
use crate::error::At;
use crate::inputs::has_extension;
use crate::output::{Output, refuse_inside};
use crate::stats::count;
use crate::{Error, Figures, Observer, Result, Stats, Store, Stream, stats};

/// The page lists so many streams, and shows so many in detail. The largest come first.
const LISTED: usize = 2000;
const DETAILED: usize = 50;

/// What [`report`] shows.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReportOptions {
    /// Overwrites the output if it exists.
    pub force: bool,
    /// Only these streams, each a name or a glob. By default all.
    pub streams: Vec<String>,
}

/// What [`report`] wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Reported {
    /// The file.
    pub path: PathBuf,
    /// The number of streams that it covers.
    pub streams: usize,
    /// How many of those it shows in detail.
    pub detailed: usize,
}

/// A stream's line in the table.
struct Entry {
    stream: Stream,
    name: String,
    figures: Figures,
    pruned: u64,
    savings: Savings,
    /// The pictures of its values or frames, if it is among those that are shown in detail.
    detail: Option<Markup>,
}

/// Writes one HTML file, which needs no network, about a store's savings, values and replacements.
pub fn report(
    store: &Store,
    output: impl AsRef<Path>,
    options: &ReportOptions,
    observer: &dyn Observer,
) -> Result<Reported> {
    let path = output.as_ref();
    if path.is_dir() || !has_extension(path, &["html", "htm"]) {
        return Err(Error::Usage(format!(
            "a report is a file whose name ends in .html, and {} is not",
            path.display()
        )));
    }
    refuse_inside(store.path(), path)?;
    let output = Output::new(path, options.force)?;

    let (mut entries, totals) = choose(store, &options.streams)?;
    let mut by_size: Vec<&mut Entry> = entries.iter_mut().collect();
    by_size.sort_by_key(|entry| Reverse(entry.figures.bytes_stored));
    by_size.iter_mut().take(DETAILED).for_each(|entry| entry.detail = Some(Markup::default()));
    by_size.truncate(LISTED);
    observer.expect(by_size.iter().take(DETAILED).map(|entry| entry.figures.items).sum());
    for chain in store.chains() {
        let own = by_size.iter_mut().filter(|entry| entry.stream.chain().writer() == chain.writer());
        let mut own: Vec<&mut Entry> = own.map(|entry| &mut **entry).collect();
        savings::measure(chain, &mut own, observer)?;
        own.retain(|entry| entry.detail.is_some());
        series::describe(chain, &mut own, observer)?;
        #[cfg(feature = "video")]
        own.into_iter().try_for_each(|entry| video::describe(entry, observer))?;
    }

    let (streams, detailed) = (totals.streams.len(), by_size.len().min(DETAILED));
    let mut notes: Vec<String> = store.chains().filter_map(crate::shortfall).collect();
    let told = notes.len();
    notes.extend(store.chains().flat_map(crate::shortfall::gaps));
    if detailed < streams {
        let listed =
            if streams > LISTED { format!(", and the largest {LISTED} are listed") } else { String::new() };
        let all = count(streams as u64, "stream");
        notes.push(format!(
            "the largest {DETAILED} of {all} are shown in detail{listed}; --stream chooses others"
        ));
    }
    notes[told..].iter().for_each(|note| observer.notice(note));

    by_size.sort_by(|a, b| natord::compare_ignore_case(&a.name, &b.name));
    let title = store.path().canonicalize().at(store.path())?.file_name().unwrap_or_default().to_owned();
    let page = page::render(&title.to_string_lossy(), &totals, &notes, by_size.iter().map(|entry| &**entry));
    fs::write(output.path(), page.into_string()).at(path)?;
    output.finish()?;
    Ok(Reported { path: path.into(), streams, detailed })
}

/// The streams that match, and their figures together.
fn choose(store: &Store, patterns: &[String]) -> Result<(Vec<Entry>, Stats)> {
    let (all, streams) = (stats(store)?, store.streams().collect::<Vec<_>>());
    let mut is_chosen = vec![patterns.is_empty(); streams.len()];
    for pattern in patterns {
        let glob = Glob::new(pattern).ok().map(|glob| glob.compile_matcher());
        let matches = |name: &str| name == pattern || glob.as_ref().is_some_and(|glob| glob.is_match(name));
        let found: Vec<bool> =
            streams.iter().map(|it| matches(it.name()) || matches(&it.full_name())).collect();
        if !found.contains(&true) {
            store.stream(pattern)?;
        }
        is_chosen.iter_mut().zip(found).for_each(|(is_chosen, found)| *is_chosen |= found);
    }
    let (mut entries, mut totals) = (Vec::new(), Stats::default());
    for ((stream, own), _) in streams.into_iter().zip(all.streams).zip(is_chosen).filter(|it| it.1) {
        totals.add(&stream, own.figures.clone(), own.pruned);
        let (name, savings) = (store.short_name(&stream), Savings::default());
        entries.push(Entry { stream, name, figures: own.figures, pruned: own.pruned, savings, detail: None });
    }
    if patterns.is_empty() {
        totals.total.bytes_stored = all.total.bytes_stored;
    }
    Ok((entries, totals))
}
