//! The page around the charts: the totals, the table of streams, and a section for each.

use maud::{Markup, html};
use ripplestream_streams::report::{Section, page};
use ripplestream_streams::text::{count, grouped, percent, saved, size};
use ripplestream_streams::{Figures, Nouns, Stats};

use super::{Entry, health};

pub(super) fn render<'a>(
    title: &str,
    stats: &Stats,
    notes: &[String],
    entries: impl Iterator<Item = &'a Entry> + Clone,
) -> Markup {
    let Figures { items, bytes_in, bytes_stored, bytes_exact, .. } = &stats.total;
    let Nouns { item, unit } = stats.nouns();
    let fleet =
        Vec::from_iter(entries.clone().filter_map(|it| Some((it.name.as_str(), it.health.as_ref()?))));
    let body = html! {
        header {
            p.kind { "RippleStream report" }
            h1 { (title) }
            p { (count(*items, item)) " in " (count(stats.streams.len() as u64, "stream")) }
        }
        dl.totals {
            div { dt { "Input" } dd { (size(*bytes_in)) } }
            div { dt { "Stored" } dd { (size(bytes_stored.saturating_sub(*bytes_exact))) } }
            div { dt { "Saved" } dd { (saving(&stats.total)) } }
            div { dt { "Linked " (unit) "s" } dd { (linked(&stats.total)) } }
            @if *bytes_exact > 0 { div { dt { "Exact layer, besides" } dd { (size(*bytes_exact)) } } }
        }
        @for note in notes { p.note { "Note: " (note) "." } }
        (health::render(&fleet))
        h2 #streams { "Streams" }
        div.scroll { (table(entries.clone())) }
        @for (number, entry) in entries.enumerate() {
            @if let Some(detail) = &entry.detail { (section(number, entry, detail)) }
        }
    };
    page(&format!("{title}: RippleStream report"), body)
}

fn table<'a>(entries: impl Iterator<Item = &'a Entry>) -> Markup {
    html! {
        table {
            thead {
                tr {
                    th.text { "Stream" } th { "Items" } th { "Input" } th { "Stored" } th { "Saved" } th { "Linked" }
                    th.text { "Over time" } th.text { "Worst error" }
                }
            }
            tbody {
                @for (number, Entry { name, section: Section { figures, .. }, savings, detail, .. }) in entries.enumerate() {
                    tr {
                        td.text.name { @if detail.is_some() { a href={ "#s" (number) } { (name) } } @else { (name) } }
                        td { (grouped(figures.items)) }
                        td { (size(figures.bytes_in)) }
                        td { (size(figures.bytes_stored - figures.bytes_exact)) }
                        td { (saving(figures)) }
                        td { (linked(figures)) }
                        td.text { (savings.sparkline()) }
                        td.text.errors { (figures.describe_errors()) }
                    }
                }
            }
        }
    }
}

fn section(
    number: usize,
    Entry { section: Section { stream, figures, pruned, .. }, name, savings, .. }: &Entry,
    detail: &Markup,
) -> Markup {
    html! {
        section id={ "s" (number) } {
            a.back href="#streams" { "All streams" }
            p.kind { (stream.kind()) ", written by " (stream.chain().writer()) }
            h3 { (name) }
            p {
                (size(figures.bytes_in)) " is stored in " (size(figures.bytes_stored - figures.bytes_exact))
                @if figures.bytes_exact > 0 { ", and an exact layer of " (size(figures.bytes_exact)) }
                ". "
                @if *pruned > 0 { "This copy has pruned " (count(*pruned, "earlier item")) ". " }
            }
            @if figures.items > 0 { (savings.chart()) (detail) }
        }
    }
}

/// The exact layer is left out, since it travels only when it is asked for.
fn saving(figures: &Figures) -> String {
    let stored = figures.bytes_stored.saturating_sub(figures.bytes_exact);
    if stored < figures.bytes_in { saved(figures.bytes_in, stored) } else { "none".into() }
}

fn linked(figures: &Figures) -> String {
    percent(figures.linked_share())
}
