//! The conformance check, which a plugin's author runs on some typical items.

use std::fmt;

use ripplestream_errors::{Error, Result};
use ripplestream_store::Store;
use similarity_core::Index;

use super::block::{decode_item, encode};
use super::plugin::adjusted;
use super::{Entry, ItemPlugin, Options, Selection, check_name, read_entries, try_write};
use crate::text::count;
use crate::{Figures, output};

/// Each of so many first items is compared with all the others.
const PAIRED: usize = 200;

/// What [`check`] found of a plugin that passes. It displays as a short summary.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conformance {
    /// What storing the items gave.
    pub figures: Figures,
    /// The pairs of different items, among the first 200, that the plugin accepts.
    pub accepted_pairs: u64,
    /// Those whose signatures are too far apart for the index to propose them. They cost links, and break no limit.
    pub missed_pairs: u64,
}

/// Checks that a plugin keeps the rules which the store relies on. The error names the first that it breaks.
///
/// Give it some hundred items as they really come, of which some are alike. It stores them in a temporary folder.
pub fn check<P: ItemPlugin>(plugin: &P, items: impl IntoIterator<Item = P::Item>) -> Result<Conformance> {
    check_name(plugin.kind())?;
    let items: Vec<P::Item> = items.into_iter().collect();
    let Some(first) = items.first() else {
        return Err(Error::Usage("the check needs some items".into()));
    };
    let length = plugin.signature(first).len();
    for (number, item) in items.iter().enumerate() {
        let outcome = check_item(plugin, item, length);
        plugin.take_fault().and(outcome).map_err(|error| error.about(format_args!("item {number}")))?;
    }
    let pairs = check_pairs(plugin, &items[..items.len().min(PAIRED)]);
    let (accepted_pairs, missed_pairs) = plugin.take_fault().and(pairs)?;
    if let Some(tolerance) = plugin.tolerance() {
        let halved = adjusted(plugin, Some(tolerance / 2.0));
        let halved = halved.map_err(|_| broken("a plugin with a tolerance must be able to take another"))?;
        plugin.take_fault().and(check_pairs(&halved, &items[..items.len().min(PAIRED)]))?;
    }
    let figures = check_store(plugin, &items);
    Ok(Conformance { figures: plugin.take_fault().and(figures)?, accepted_pairs, missed_pairs })
}

fn broken(rule: &str) -> Error {
    Error::Usage(rule.into())
}

fn require(holds: bool, rule: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(broken(rule)) }
}

fn check_item<P: ItemPlugin>(plugin: &P, item: &P::Item, length: usize) -> Result<()> {
    let bytes = encode(item)?;
    let stored: P::Item =
        decode_item(&bytes).map_err(|_| broken("an item must decode from its own bytes"))?;
    require(encode(&stored)? == bytes, "an item must be the same after it has been stored")?;

    let json = plugin.to_json(item)?;
    let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&json).is_ok() && !json.contains('\n');
    require(is_json, "an item must be spelled as JSON, on one line")?;
    let parsed =
        plugin.parse_json(&json).map_err(|error| error.about("an item must be read from its own JSON"))?;
    require(plugin.to_json(&parsed)? == json, "an item must be the same after it has been JSON")?;

    let signature = plugin.signature(item);
    require(
        length > 0 && signature.len() == length,
        "every signature must have the same number of coordinates",
    )?;
    require(
        signature.iter().all(|it| it.is_finite()),
        "a signature must be finite, or its item is never found",
    )?;
    require(plugin.signature(&stored) == signature, "an item must always have the same signature")?;

    let kept = plugin.keep(&stored);
    require(
        plugin.accept(item, &kept) && plugin.accept(&parsed, &kept),
        "an item must be accepted in place of itself",
    )?;
    require(
        plugin.error(item, &kept).is_none_or(|error| error == 0.0),
        "an item's error from itself must be 0",
    )
}

/// Returns how many pairs the plugin accepts, and how many of those its index misses.
fn check_pairs<P: ItemPlugin>(plugin: &P, items: &[P::Item]) -> Result<(u64, u64)> {
    let mut index = plugin.index();
    let mut kept = Vec::new();
    let mut accepted = 0;
    let mut missed = 0;
    for (number, item) in (0..).zip(items) {
        let signature = plugin.signature(item);
        let proposed = index.nearest(&signature, PAIRED);
        for (other, representative) in (0..).zip(&kept) {
            let is_accepted = plugin.accept(item, representative);
            let rules = || {
                require(
                    plugin.accept(item, representative) == is_accepted,
                    "the same pair must get the same answer",
                )?;
                let error = plugin.error(item, representative).filter(|_| is_accepted);
                let is_within = |error| (0.0..=plugin.tolerance().unwrap_or(f64::MAX)).contains(&error);
                require(
                    error.is_none_or(is_within),
                    "an accepted pair's error must be from 0 to the tolerance",
                )
            };
            rules().map_err(|error| error.about(format_args!("items {other} and {number}")))?;
            accepted += u64::from(is_accepted);
            missed += u64::from(is_accepted && !proposed.contains(&other));
        }
        index.insert(number, &signature);
        kept.push(plugin.keep(item));
    }
    Ok((accepted, missed))
}

/// Writes the items in two commits, as across a restart, and reads them back both ways.
fn check_store<P: ItemPlugin>(plugin: &P, items: &[P::Item]) -> Result<Figures> {
    let folder = output::scratch()?;
    let mut store = Store::open_as(folder.path(), "check")?;
    let options = Options { keep_exact: true, ..Options::new(plugin.kind()) };
    let mut writes = Vec::new();
    for half in items.chunks(items.len().div_ceil(2)) {
        let copies = half.iter().map(|item| decode_item(&encode(item)?));
        writes.push(try_write(&mut store, "items", plugin.clone(), copies, &options)?);
    }
    let read = |exact| {
        read_entries(store.stream("items")?, plugin.kind(), &Selection { exact, ..Selection::default() })
    };
    for (number, (item, (stored, original))) in items.iter().zip(read(false)?.zip(read(true)?)).enumerate() {
        let (stored, original): (Entry<P::Item>, Entry<P::Item>) = (stored?, original?);
        require(
            plugin.accept(item, &plugin.keep(&stored.item)),
            "what is read back must be accepted in its place",
        )
        .and(require(encode(&original.item)? == encode(item)?, "its original must come back"))
        .map_err(|error| error.about(format_args!("item {number}")))?;
    }
    Ok(writes.into_iter().sum::<crate::Stats>().total)
}

impl fmt::Display for Conformance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { figures, accepted_pairs, missed_pairs } = self;
        let (items, links) = (count(figures.items, "item"), count(figures.linked, "link"));
        write!(f, "the plugin conforms: {items}, {links}, worst error {}", figures.describe_errors())?;
        if *accepted_pairs == 0 {
            write!(f, "\nno two of the first items are alike, so the check says little about links")?;
        } else if *missed_pairs > 0 {
            write!(
                f,
                "\nthe index misses {missed_pairs} of {accepted_pairs} pairs that are alike; widen its radius"
            )?;
        }
        Ok(())
    }
}
