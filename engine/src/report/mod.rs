//! One web page that shows what a store has saved and changed.
//!
//! The page has no script and loads nothing. `maud` escapes all text that goes into it.

mod health;
mod page;
mod savings;

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use maud::Markup;
use ripplestream_errors::{At, Error, Result};
use ripplestream_settings::Options;
use ripplestream_store::{Chain, Observer, Store};
use ripplestream_streams::inputs::has_extension;
use ripplestream_streams::output::{Output, refuse_inside};
use ripplestream_streams::report::{Health, Section, Span, Unit};
use ripplestream_streams::text::count;
use ripplestream_streams::{Stats, gaps, shortfall};
use serde::Serialize;

use self::savings::Savings;
use crate::Engine;
use crate::patterns::matching;

/// The page lists so many streams, and shows so many in detail. The largest come first.
const LISTED: usize = 2000;
const DETAILED: usize = 50;

/// What a report shows.
#[derive(Clone, Debug, Default, Options)]
#[non_exhaustive]
pub struct ReportOptions {
    /// Overwrite the output if it exists.
    pub force: bool,
    /// Only this stream, or those that match a glob.
    #[option(key = "stream", value = "NAME")]
    pub streams: Vec<String>,
}

/// What a report covers.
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
    section: Section,
    name: String,
    savings: Savings,
    health: Option<Health>,
    /// The pictures of its values or frames, if it is among those that are shown in detail.
    detail: Option<Markup>,
}

impl Engine {
    /// Writes one HTML file, which needs no network, about a store's savings, values and replacements.
    pub fn report(
        &self,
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

        let (mut entries, totals) = self.choose(store, &options.streams)?;
        let mut by_size: Vec<&mut Entry> = entries.iter_mut().collect();
        by_size.sort_by_key(|entry| Reverse(entry.section.figures.bytes_stored));
        by_size.iter_mut().take(DETAILED).for_each(|entry| entry.detail = Some(Markup::default()));
        by_size.truncate(LISTED);
        observer.expect(by_size.iter().take(DETAILED).map(|entry| entry.section.figures.items).sum());
        let dated =
            by_size.iter().filter(|it| self.kinds.of(it.section.stream.kind()).time_unit() == Unit::Date);
        observer.expect(dated.map(|entry| entry.section.figures.items).sum());
        for chain in store.chains() {
            let own =
                by_size.iter_mut().filter(|entry| entry.section.stream.chain().writer() == chain.writer());
            let mut own: Vec<&mut Entry> = own.map(|entry| &mut **entry).collect();
            savings::measure(chain, &mut own, &self.kinds, observer)?;
            own.sort_by(|a, b| a.section.stream.kind().cmp(b.section.stream.kind()));
            self.examine(&mut own, observer)?;
            own.retain(|entry| entry.detail.is_some());
            self.describe(chain, &mut own, observer)?;
        }

        let (streams, detailed) = (totals.streams.len(), by_size.len().min(DETAILED));
        let mut notes: Vec<String> = store.chains().filter_map(shortfall).collect();
        let told = notes.len();
        notes.extend(store.chains().flat_map(gaps));
        if detailed < streams {
            let listed = if streams > LISTED {
                format!(", and the largest {LISTED} are listed")
            } else {
                String::new()
            };
            let all = count(streams as u64, "stream");
            notes.push(format!(
                "the largest {DETAILED} of {all} are shown in detail{listed}; --stream chooses others"
            ));
        }
        notes[told..].iter().for_each(|note| observer.tell(note));

        by_size.sort_by(|a, b| natord::compare_ignore_case(&a.name, &b.name));
        let title = store.path().canonicalize().at(store.path())?.file_name().unwrap_or_default().to_owned();
        let page =
            page::render(&title.to_string_lossy(), &totals, &notes, by_size.iter().map(|entry| &**entry));
        fs::write(output.path(), page.into_string()).at(path)?;
        output.finish()?;
        Ok(Reported { path: path.into(), streams, detailed })
    }

    /// Has each kind find the health of its streams, which come in order of their kinds.
    fn examine(&self, entries: &mut [&mut Entry], observer: &dyn Observer) -> Result<()> {
        for alike in entries.chunk_by_mut(|a, b| a.section.stream.kind() == b.section.stream.kind()) {
            let streams = Vec::from_iter(alike.iter().map(|entry| &entry.section.stream));
            let found = self.kinds.of(streams[0].kind()).health(&streams, observer)?;
            alike.iter_mut().zip(found).for_each(|(entry, health)| entry.health = health);
        }
        Ok(())
    }

    /// Has each kind draw its streams of a chain. They come in the same order.
    fn describe(&self, chain: &Chain, entries: &mut [&mut Entry], observer: &dyn Observer) -> Result<()> {
        for alike in entries.chunk_by_mut(|a, b| a.section.stream.kind() == b.section.stream.kind()) {
            let sections: Vec<&Section> = alike.iter().map(|entry| &entry.section).collect();
            let details = self.kinds.of(sections[0].stream.kind()).describe(chain, &sections, observer)?;
            alike.iter_mut().zip(details).for_each(|(entry, detail)| entry.detail = Some(detail));
        }
        Ok(())
    }

    /// The streams that match, and their figures together.
    fn choose(&self, store: &Store, patterns: &[String]) -> Result<(Vec<Entry>, Stats)> {
        let (all, streams) = (self.stats(store)?, store.streams().collect::<Vec<_>>());
        let mut is_chosen = vec![patterns.is_empty(); streams.len()];
        for pattern in patterns {
            let found = matching(pattern, &streams);
            if !found.contains(&true) {
                store.stream(pattern)?;
            }
            is_chosen.iter_mut().zip(found).for_each(|(is_chosen, found)| *is_chosen |= found);
        }
        let (mut entries, mut totals) = (Vec::new(), Stats::default());
        for ((stream, own), _) in streams.into_iter().zip(all.streams).zip(is_chosen).filter(|it| it.1) {
            totals.add(own.clone());
            let name = store.short_name(&stream);
            let section = Section { stream, figures: own.figures, pruned: own.pruned, span: Span::default() };
            entries.push(Entry { section, name, savings: Savings::default(), health: None, detail: None });
        }
        if patterns.is_empty() {
            totals.total.bytes_stored = all.total.bytes_stored;
        }
        Ok((entries, self.kinds.name_items(totals)))
    }
}
