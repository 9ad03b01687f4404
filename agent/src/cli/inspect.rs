//! The commands that only look at a store: `stats` and `verify`.

use std::ops::Range;
use std::path::Path;

use ripplestream_engine::Engine;
use ripplestream_errors::Result;
use ripplestream_store::{Observer, Store};
use ripplestream_streams::StreamStats;
use ripplestream_streams::text::{count, grouped, percent, size};

use super::terminal::{Reply, Terminal};

const HEADER: [&str; 9] =
    ["stream", "kind", "items", "linked", "in", "stored", "first", "last", "worst error"];
/// The columns that are set to the right.
const NUMBERS: Range<usize> = 2..6;

pub(super) fn stats(engine: &Engine, path: &Path, terminal: &Terminal) -> Result<Reply> {
    let store = terminal.open(path)?;
    let stats = engine.stats(&store)?;
    if stats.streams.is_empty() {
        return Ok(Reply::new("the store has no streams".into(), &stats));
    }
    let names = Vec::from_iter(store.streams().map(|stream| store.short_name(&stream)));
    let mut rows = vec![HEADER.map(String::from)];
    rows.extend(names.iter().zip(&stats.streams).map(|(name, stream)| cells(name, stream)));
    let widths: [usize; HEADER.len()] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let is_shown = |&column: &usize| rows[1..].iter().any(|row| !row[column].is_empty());
    let columns = Vec::from_iter((0..HEADER.len()).filter(is_shown));
    let mut text = String::new();
    for row in &rows {
        let padded = |&column: &usize| match (&row[column], widths[column]) {
            (cell, width) if NUMBERS.contains(&column) => format!("{cell:>width$}"),
            (cell, width) => format!("{cell:width$}"),
        };
        text += columns.iter().map(padded).collect::<Vec<_>>().join("  ").trim_end();
        text += "\n";
    }
    if let [only] = &stats.streams[..] {
        for (what, pairs) in
            [("units", &only.units), ("tags", &only.tags)].into_iter().filter(|it| !it.1.is_empty())
        {
            let pairs =
                pairs.iter().map(|(name, value)| format!("{}={}", name.escape_debug(), value.escape_debug()));
            text += &format!("  {what}: {}\n", pairs.collect::<Vec<_>>().join(", "));
        }
    }
    Ok(Reply::new(format!("{text}\n{stats}"), &stats))
}

fn cells(
    name: &str,
    StreamStats { kind, figures, first_time, last_time, .. }: &StreamStats,
) -> [String; HEADER.len()] {
    [
        name.into(),
        kind.clone(),
        grouped(figures.items),
        percent(figures.linked_share()),
        size(figures.bytes_in),
        size(figures.bytes_stored),
        first_time.clone().unwrap_or_default(),
        last_time.clone().unwrap_or_default(),
        figures.describe_errors(),
    ]
}

pub(super) fn verify(path: &Path, repair: bool, terminal: &Terminal) -> Result<Reply> {
    let (mut store, mut text) = (Store::open(path)?, String::new());
    if repair {
        text += &format!("repaired {}\n", count(store.repair(terminal)?.files, "file"));
    }
    store.chains().flat_map(ripplestream_streams::gaps).for_each(|gap| terminal.tell(&gap));
    let found = store.verify(terminal)?;
    for problem in &found.problems {
        text += &format!("{problem}\n");
        if !problem.streams.is_empty() {
            text += &format!("  affects {}\n", problem.streams.join(", "));
        }
    }
    let files = count(found.problems.len() as u64, "file");
    text += &if found.problems.is_empty() {
        format!(
            "ok: {}, {}, {}",
            count(found.commits, "commit"),
            count(found.packs, "pack"),
            size(found.bytes)
        )
    } else if found.problems.iter().all(|problem| problem.is_lost) {
        format!(
            "failed: {files} lost, and readers go on without that data; `pull` restores it from any copy that has it"
        )
    } else {
        format!("failed: {files} to restore, which --repair does, or `pull` from a replica")
    };
    if found.exact_packs_absent > 0 {
        text += &format!(
            "\nthe exact layer has {} that {} not here",
            count(found.exact_packs_absent, "pack"),
            if found.exact_packs_absent == 1 { "is" } else { "are" }
        );
    }
    let mut reply = Reply::new(text, &found);
    reply.status = u8::from(!found.problems.is_empty());
    Ok(reply)
}
