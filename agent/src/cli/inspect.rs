//! The commands that only look at a store: `stats` and `verify`.

use std::path::Path;

use ripplestream_engine::Engine;
use ripplestream_errors::Result;
use ripplestream_store::{Observer, Store};
use ripplestream_streams::StreamStats;
use ripplestream_streams::text::{count, grouped, percent, size};

use super::terminal::{Reply, Terminal};

pub(super) fn stats(engine: &Engine, path: &Path, terminal: &Terminal) -> Result<Reply> {
    let store = terminal.open(path)?;
    let stats = engine.stats(&store)?;
    if stats.streams.is_empty() {
        return Ok(Reply::new("the store has no streams".into(), &stats));
    }
    let row = |(name, StreamStats { kind, figures, .. }): (String, &StreamStats)| {
        let linked = percent(figures.linked_share());
        let (bytes_in, stored) = (size(figures.bytes_in), size(figures.bytes_stored));
        [name, kind.clone(), grouped(figures.items), linked, bytes_in, stored, figures.describe_errors()]
    };
    let header = ["stream", "kind", "items", "linked", "in", "stored", "worst error"].map(String::from);
    let names = store.streams().map(|stream| store.short_name(&stream));
    let rows: Vec<[String; 7]> = [header].into_iter().chain(names.zip(&stats.streams).map(row)).collect();
    let [a, b, c, d, e, f] =
        std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    let line = |[name, kind, items, linked, bytes_in, stored, errors]: &[String; 7]| {
        format!("{name:a$}  {kind:b$}  {items:>c$}  {linked:>d$}  {bytes_in:>e$}  {stored:>f$}  {errors}\n")
    };
    Ok(Reply::new(format!("{}\n{stats}", rows.iter().map(line).collect::<String>()), &stats))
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
