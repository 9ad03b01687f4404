//! The RippleStream paper's central claim: that rewriting helps a store which only knows exact duplicates.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use ripplestream::series::{self, Bound, DedupOptions};
use ripplestream_benches::values::{floats, table_of, within};
use ripplestream_benches::{Bench, number, percent};
use ripplestream_datasets::{Drive, Error, Frames, Set, series as generated};
use serde_json::{Value, json};

/// A day of the generated series, and long enough for a block to outweigh restic's record of its file.
const BLOCK: usize = 1440;

/// The bytes that a backup adds to an empty repository, without compression and with it.
type Kept = [u64; 2];

pub fn measure(bench: &mut Bench) -> Result<()> {
    // Every backup goes into a copy of this, so that all are cut into chunks by the same polynomial.
    restic(bench, "--repo empty init")?;
    let frames = frames(bench)?;
    bench.report("restic: frames", frames);
    let series = series(bench)?;
    bench.report(&format!("restic: series in blocks of {BLOCK} values"), series);
    let layouts = layouts(bench)?;
    bench.report("restic: a pump's whole table", layouts);
    Ok(())
}

fn frames(bench: &Bench) -> Result<Vec<Value>> {
    let mut recordings = Vec::new();
    for drive in present(Drive::all(Some(&bench.path("data/kitti")), 2))?.unwrap_or_default() {
        recordings.push((format!("KITTI {}", drive.name), drive.frames()?, "semantic"));
    }
    let cdnet = present(Frames::open(&bench.path("data/cdnet-traffic/input")))?;
    recordings.extend(cdnet.map(|frames| ("cdnet-traffic".into(), frames, "guarded")));

    let mut rows = Vec::new();
    for (index, (name, frames, preset)) in recordings.iter().enumerate() {
        ensure!(*preset == "guarded" || bench.path("detector.onnx").exists(), "{name} needs --detector");
        bench.clear()?;
        bench.link(&format!("frames-{index}"), &frames.folder)?;
        let summary = bench.ours(&format!("ingest store frames-{index} --stream case --preset {preset}"))?;
        bench.ours("export store --stream case -o out/rewritten")?;
        bench.run(Command::new("cp"), &format!("-rL frames-{index} out/original"))?;
        let (before, after) = (keep(bench, "out/original")?, keep(bench, "out/rewritten")?);
        let replaced = percent(number(&summary["linked"]), number(&summary["items"]));
        for (which, compression) in ["off", "on"].into_iter().enumerate() {
            rows.push(json!({
                "recording": name, "preset": preset, "replaced %": replaced, "compression": compression,
                "original": before[which], "rewritten": after[which],
                "fewer %": 100.0 - percent(after[which] as f64, before[which] as f64), "our store": bench.size("store")?,
            }));
        }
    }
    Ok(rows)
}

fn series(bench: &Bench) -> Result<Vec<Value>> {
    let daily = generated::recurring(1, &generated::walk(1, BLOCK, 0.3), 365, 0.02);
    let mut cases = vec![("a daily walk", daily, 0.1)];
    for (set, column, step, error) in
        [(Set::Tracebase, "watts_1s", 1, 2.0), (Set::CityPulseTraffic, "vehicleCount", 8, 1.0)]
    {
        let Some(sensors) = present(set.sensors(Some(&bench.path("data").join(set.to_string()))))? else {
            continue;
        };
        let read = sensors.iter().step_by(step).map(|sensor| floats(&sensor.read(&())?, column));
        cases.push((column, read.collect::<Result<Vec<_>>>()?.concat(), error));
    }

    let mut rows = Vec::new();
    for (name, values, error) in cases {
        let mut options = DedupOptions::default();
        (options.error, options.streamlets.window) = (Bound::Absolute(error), BLOCK);
        let linked = series::dedup_series(&values, &options)?.values;
        let is_whole = values.iter().all(|value| value.fract() == 0.0);
        let step = if is_whole { 2.0 * error.floor() + 1.0 } else { 2.0 * error };
        let rounded = Vec::from_iter(values.iter().map(|value| (value / step).round() * step + 0.0));
        let mut original = None;
        for (way, values, error) in [
            ("original", &values, 0.0),
            ("rounded", &rounded, 0.0),
            ("dedup_series", &linked, 0.0),
            ("the store", &values, error),
        ] {
            bench.store(&table_of(values)?, &within(error))?;
            bench.ours(&format!("export store --stream case --blocks {BLOCK} -o out"))?;
            let kept = keep(bench, "out")?;
            rows.push(row(json!({ "series": name, "values": way }), kept, *original.get_or_insert(kept)));
        }
    }
    Ok(rows)
}

/// The same rows as a table and as blocks, with their times and text.
fn layouts(bench: &Bench) -> Result<Vec<Value>> {
    let (pump, mut rows, mut original) = (generated::pump(1, 90), Vec::new(), None);
    let mut bounded = series::Options::default();
    bounded.error = bounded.error.with_text("pressure=0.1")?.with_text("flow=5")?;
    bounded.streamlets.window = BLOCK;
    for (layout, flags) in [("CSV", "-o out/pump.csv".into()), ("blocks", format!("-o out --blocks {BLOCK}"))]
    {
        for (way, options) in [("original", &Default::default()), ("the store", &bounded)] {
            bench.store(&pump, options)?;
            bench.ours(&format!("export store --stream case {flags}"))?;
            let kept = keep(bench, "out")?;
            rows.push(row(json!({ "layout": layout, "values": way }), kept, *original.get_or_insert(kept)));
        }
    }
    Ok(rows)
}

fn row(mut row: Value, kept: Kept, original: Kept) -> Value {
    for (which, compression) in ["uncompressed", "compressed"].into_iter().enumerate() {
        row[compression] = kept[which].into();
        row[format!("{compression}: fewer %")] =
            (100.0 - percent(kept[which] as f64, original[which] as f64)).into();
    }
    row
}

fn keep(bench: &Bench, folder: &str) -> Result<Kept> {
    let backup = |compression: &str| -> Result<u64> {
        bench.run(Command::new("cp"), "-r empty repository")?;
        restic(bench, &format!("--repo repository backup --compression {compression} {folder}"))?;
        let bytes = bench.size("repository")? - bench.size("empty")?;
        fs::remove_dir_all(bench.path("repository"))?;
        Ok(bytes)
    };
    Ok([backup("off")?, backup("auto")?])
}

/// Runs restic without the user's own settings, which may name a real repository.
fn restic(bench: &Bench, arguments: &str) -> Result<()> {
    let mut command = Command::new("restic");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("RESTIC_PASSWORD", "bench").args(["--no-cache", "--quiet"]);
    bench.run(command, arguments).map(drop)
}

/// A set that is absent is left out, with a word.
fn present<T>(found: Result<T, Error>) -> Result<Option<T>> {
    if let Err(Error::Absent(message)) = &found {
        eprintln!("left out: {message}");
        return Ok(None);
    }
    Ok(Some(found?))
}
