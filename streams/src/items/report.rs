//! A plugin's stream in detail: where its links are, and its most reused representatives.

use std::cmp::Reverse;
use std::collections::HashMap;

use maud::{Markup, html};
use ripplestream_errors::Result;
use ripplestream_store::{Observer, RecordId};
use serde_json::Value;
use similarity_core::Id;

use super::block::{Block, SECOND};
use super::reader::representatives;
use crate::report::{BINS, Chart, Section, Span, Unit, ratios, thumbnail};
use crate::text::{count, grouped};

const REPRESENTATIVES: usize = 4;
/// An item is drawn if it is a list of up to so many numbers. Otherwise so much of its JSON is shown.
const MOST_POINTS: usize = 8192;
const MOST_TEXT: usize = 240;

/// `spell` gives an item's JSON, if its plugin is here.
pub(super) fn describe(
    section: &Section,
    spell: &dyn Fn(&[u8]) -> Option<String>,
    observer: &dyn Observer,
) -> Result<Markup> {
    let Section { stream, figures, pruned, span } = section;
    let chain = stream.chain();
    let mut bins = vec![[0.0; 2]; BINS];
    // How often each representative is linked to, and one block that does so.
    let mut uses = HashMap::<Id, (u64, RecordId)>::new();
    let mut offsets = *pruned..;
    for segment in stream.track(0) {
        let record = segment?.record;
        let block = Block::read(chain, record)?;
        for ((target, label), offset) in block.targets().zip(&block.labels).zip(&mut offsets) {
            let seconds = label.time.map(|time| time.nanoseconds as f64 / SECOND as f64);
            if let Some(place) = if span.unit == Unit::Number { Some(offset as f64) } else { seconds } {
                span.spread(place..place, [if target.is_some() { 100.0 } else { 0.0 }, 1.0], &mut bins);
            }
            if let Some(target) = target {
                uses.entry(target).or_insert((0, record)).0 += 1;
            }
        }
        observer.step(block.labels.len() as u64)?;
    }
    let mut uses = Vec::from_iter(uses);
    uses.sort_by_key(|&(position, (uses, _))| (Reverse(uses), position));
    let mut reused = Vec::new();
    for (position, (uses, user)) in uses.into_iter().take(REPRESENTATIVES) {
        let json = representatives(chain, user, &Block::read(chain, user)?)?
            .get(&position)
            .and_then(|bytes| spell(bytes));
        reused.push(figure(
            json,
            html! { "Item " (grouped(position)) " stands in for " (count(uses, "other")) },
        ));
    }

    let chart = Chart::new((960, 110), *span, Span::numbers(0.0, 100.0), "%");
    let replaced = ratios(&bins);
    let all: Vec<Option<f64>> = replaced.iter().map(|bin| bin.and(Some(100.0))).collect();
    Ok(html! {
        figure {
            figcaption { b { "Timeline" } " The share of items that are " span.key.replaced { "replaced" } " and " span.key.kept { "kept" } }
            (chart.draw("The share of items replaced", html! { (chart.bars(&all, "kept")) (chart.bars(&replaced, "replaced")) }))
        }
        p.remarks { "Worst error: " (figures.describe_errors()) ". Times and metadata are exact." }
        @if !reused.is_empty() {
            h4 { "Most reused representatives" }
            div.gallery { @for figure in &reused { (figure) } }
        }
    })
}

fn figure(json: Option<String>, caption: Markup) -> Markup {
    let value = json.as_deref().and_then(|json| serde_json::from_str::<Value>(json).ok());
    let numbers =
        value.and_then(|value| value.as_array()?.iter().map(Value::as_f64).collect::<Option<Vec<_>>>());
    if let Some(numbers) = numbers.filter(|numbers| (2..=MOST_POINTS).contains(&numbers.len())) {
        return thumbnail("A representative item", &numbers, caption);
    }
    html! {
        figure {
            @if let Some(json) = json {
                p.json { code { (json[..json.floor_char_boundary(MOST_TEXT)]) @if json.len() > MOST_TEXT { "…" } } }
            }
            p.under { (caption) }
        }
    }
}
