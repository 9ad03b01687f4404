//! A year's commits, pushes and compactions, without the waits between them.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use ripplestream::series::{self, Selection};
use ripplestream::{Engine, PushOptions, Replica, Store};
use serde_json::{Value, json};

use crate::rig::START;
use crate::site::{Site, median_ms};

const DAYS: [u64; 6] = [1, 7, 30, 91, 182, 365];
const COMMITS_A_DAY: u64 = 24 * 60;
/// Each figure is the mean of this many commits at the end of a day. That is one turn of the agent's compaction.
const MEASURED: u64 = 256;

pub fn run(sensors: usize, days: u64) -> Result<Vec<Value>> {
    let mut site = Site::new(sensors, "", "error = 0.5")?;
    let (mut core, mut rows) = (None, Vec::new());
    for day in DAYS.into_iter().filter(|day| *day <= days) {
        while site.commits + MEASURED < day * COMMITS_A_DAY {
            site.commit()?;
            if site.commits.is_multiple_of(MEASURED) {
                Core::push(&mut core, &site)?;
            }
        }
        Core::push(&mut core, &site)?;
        let mut sums = [0.0; 4];
        for _ in 0..MEASURED {
            sums.iter_mut().zip(measure(&mut site, &mut core)?).for_each(|(sum, ms)| *sum += ms);
        }
        let [appending, pushing, opening, reading] = sums.map(|sum| sum / MEASURED as f64);
        let (files, bytes) = files(&site.path("core"));
        rows.push(json!({
            "sensors": sensors,
            "day": day,
            "files at the core": files,
            "its MB": bytes as f64 / 1e6,
            "appending, ms": appending,
            "pushing, ms": pushing,
            "opening, ms": opening,
            "reading the last hour, ms": reading,
        }));
        eprintln!("{}", rows[rows.len() - 1]);
    }
    site.stop().map(|_| rows)
}

/// A directory that is pushed to and compacted as the agent does it, but in this thread, so that it can be timed.
struct Core {
    replica: Replica,
    edge: Store,
}

impl Core {
    /// Returns the milliseconds.
    fn push(core: &mut Option<Self>, site: &Site) -> Result<f64> {
        let Self { replica, edge } = match core {
            Some(core) => core,
            None => core.insert(Self {
                replica: Replica::open(site.path("core"))?,
                edge: Store::open(site.path("edge"))?,
            }),
        };
        median_ms(1, || {
            edge.refresh()?;
            replica.push(edge, &PushOptions::default(), &())?;
            if site.commits.is_multiple_of(MEASURED) {
                Engine::default().compact_but_for(MEASURED / 4, &mut Store::open(site.path("core"))?, &())?;
            }
            Ok(())
        })
    }
}

/// The milliseconds of a commit, of its push, of opening the core, and of reading a stream's last hour there.
fn measure(site: &mut Site, core: &mut Option<Core>) -> Result<[f64; 4]> {
    let appending = median_ms(1, || site.commit())?;
    let (pushing, start) = (Core::push(core, site)?, Instant::now());
    let (store, opening) = (Store::open(site.path("core"))?, 1e3 * start.elapsed().as_secs_f64());
    let mut selection = Selection::default();
    selection.from = Some(jiff::Timestamp::from_second(START + 60 * (site.commits as i64 - 60))?.to_string());
    let reading = median_ms(1, || {
        let batches = series::read(&store, "sensors/7", &selection)?;
        let rows = batches.map(|rows| Ok(rows?.num_rows())).sum::<Result<usize>>()?;
        ensure!(rows == 60, "the last hour has {rows} rows");
        Ok(())
    })?;
    Ok([appending, pushing, opening, reading])
}

/// The number of files in a folder, and their size.
fn files(folder: &Path) -> (u64, u64) {
    let files = walkdir::WalkDir::new(folder).into_iter().filter_map(|file| file.ok()?.metadata().ok());
    files.filter(|file| file.is_file()).fold((0, 0), |(count, bytes), file| (count + 1, bytes + file.len()))
}
