//! One array at one bound: our bytes, totals and speed beside those of the peers.
//!
//! Our bytes are all that the store's folder has, but for the writer's second copy of its last commit, which is about
//! 150 bytes and is not replicated. SZ3 has an absolute bound. For pcodec and `xz -6`, the values are first rounded
//! to steps of twice the bound, plus 1 for whole numbers, as 32- and 16-bit integers.
//!
//! Our time runs from opening a new store to closing it, with its syncs, and the peers work in memory. Each side
//! takes its fastest of five tries.

use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};
use ripplestream::series::{self, Effort, Form, Options, Selection};
use ripplestream::{Mode, Store};
use ripplestream_benches::values::{floats, table_of, within};
use ripplestream_benches::{Bench, number, percent};
use serde_json::{Value, json};

use crate::cases::Case;

/// The values of a short series.
const SHORT: usize = 2000;

struct Run {
    bytes: u64,
    linked: f64,
    /// How far the total moved, in percent of the magnitudes.
    moved: f64,
    write: f64,
    read: f64,
}

pub fn measure(bench: &mut Bench, title: &str, cases: Vec<Case>) -> Result<()> {
    let one_core = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let (mut sizes, mut totals, mut speeds, mut settings) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for case @ Case { name, values, error } in &cases {
        let fastest = |tries: usize, change: fn(&mut Options)| -> Result<Run> {
            let runs = (0..tries)
                .map(|_| one_core.install(|| run(bench, case, change)))
                .collect::<Result<Vec<_>>>()?;
            let least = |seconds: fn(&Run) -> f64| runs.iter().map(seconds).fold(f64::MAX, f64::min);
            Ok(Run { write: least(|run| run.write), read: least(|run| run.read), ..runs[0] })
        };
        let ours = fastest(5, |_| ())?;
        let peers = peers(bench, case)?;
        let (sz3, pcodec, xz) = (&peers["sz3"], &peers["pcodec"], &peers["xz"]);
        let best = [sz3, pcodec, xz].map(|peer| number(&peer["bytes"])).into_iter().fold(f64::MAX, f64::min);
        let others = [
            ("--effort low", fastest(3, |options| options.effort = Effort::Low)?),
            ("--effort high", fastest(1, |options| options.effort = Effort::High)?),
            ("--pointwise", fastest(3, |options| options.pointwise = true)?),
            (
                "--pointwise --effort high",
                fastest(1, |options| (options.pointwise, options.effort) = (true, Effort::High))?,
            ),
        ];
        let (pointwise, error) = (&others[2].1, error.to_string());
        sizes.push(json!({
            "case": name, "values": values.len(), "error": error,
            "SZ3": sz3["bytes"], "pcodec": pcodec["bytes"], "xz": xz["bytes"],
            "ours": ours.bytes, "best peer / ours": best / ours.bytes as f64, "% linked": ours.linked,
            "pointwise": pointwise.bytes, "best peer / pointwise": best / pointwise.bytes as f64,
            "no links": fastest(1, |options| options.form = Form::Coded)?.bytes,
            "signatures": fastest(1, |options| options.form = Form::Signature)?.bytes,
        }));
        totals.push(json!({
            "case": name, "error": error, "SZ3": sz3["moved"], "pcodec and xz": pcodec["moved"],
            "ours": ours.moved, "pointwise": pointwise.moved,
        }));
        let each = 1e9 / values.len() as f64;
        let [write, read] = ["write", "read"].map(|way| number(&sz3[way]));
        speeds.push(json!({
            "case": name, "error": error, "write, ns a value": ours.write * each, "read, ns a value": ours.read * each,
            "write / xz write": number(&xz["write"]) / ours.write,
            "write / SZ3": write / ours.write, "read / SZ3": read / ours.read,
        }));
        let ratios = |run: &Run| [best / run.bytes as f64, write / run.write, read / run.read];
        settings.push(("the defaults", ratios(&ours)));
        settings.extend(others.iter().map(|(flags, run)| (*flags, ratios(run))));
    }
    let means = |(flags, _): &(&str, _)| {
        let own = || settings.iter().filter(|(other, _)| other == flags).map(|(_, ratios)| ratios);
        let [size, write, read] = [0, 1, 2]
            .map(|place| (own().map(|ratios| ratios[place].ln()).sum::<f64>() / cases.len() as f64).exp());
        json!({ "setting": flags, "best peer / ours": size, "write / SZ3": write, "read / SZ3": read })
    };
    let means = settings.iter().take(settings.len() / cases.len().max(1)).map(means).collect();
    bench.report(&format!("{title}: bytes"), sizes);
    bench.report(&format!("{title}: how far the total moves, in percent"), totals);
    bench.report(&format!("{title}: speed on one core, as a multiple of the peer's"), speeds);
    bench.report(&format!("{title}: geometric means"), means);
    Ok(())
}

/// The first values of each case. What a store of one value takes is left out of ours.
pub fn short(bench: &mut Bench, cases: Vec<Case>) -> Result<()> {
    let mut rows = Vec::new();
    for Case { name, values, error } in cases {
        let case = |length: usize| Case { name: name.clone(), values: values[..length].into(), error };
        let mut one = case(1);
        one.values[0] = 0.0;
        let (fixed, case) = (run(bench, &one, |_| ())?.bytes, case(SHORT));
        let (pcodec, ours) =
            (number(&peers(bench, &case)?["pcodec"]["bytes"]), run(bench, &case, |_| ())?.bytes - fixed);
        let pointwise = run(bench, &case, |options| options.pointwise = true)?.bytes - fixed;
        rows.push(json!({
            "case": name, "error": error.to_string(), "pcodec": pcodec as u64, "fixed": fixed,
            "ours": ours, "pcodec / ours": pcodec / ours as f64, "pointwise": pointwise,
        }));
    }
    bench.report(&format!("The first {SHORT} values, without the store's fixed bytes"), rows);
    Ok(())
}

fn peers(bench: &Bench, Case { values, error, .. }: &Case) -> Result<Value> {
    fs::write(
        bench.path("values.f64"),
        values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>(),
    )?;
    bench.python("series.py", &format!("codecs values.f64 {error}"))
}

/// Writes a new store and reads it back, from opening it to closing it, and checks the bound and the total.
fn run(bench: &Bench, Case { values, error, .. }: &Case, change: fn(&mut Options)) -> Result<Run> {
    let (rows, mut options) = (table_of(values)?, within(*error));
    change(&mut options);
    bench.clear()?;

    let start = Instant::now();
    let mut store = Store::open_as(bench.path("store"), "bench")?;
    let figures =
        series::write(&mut store, "case", &rows.schema(), [Ok(rows)], Mode::Create, &options, &())?.total;
    drop(store);
    let (write, start) = (start.elapsed().as_secs_f64(), Instant::now());
    let batches = series::read(&Store::open(bench.path("store"))?, "case", &Selection::default())?
        .collect::<Result<Vec<_>, _>>()?;
    let read = start.elapsed().as_secs_f64();

    let read_back = batches.iter().map(|rows| floats(rows, "value")).collect::<Result<Vec<_>>>()?.concat();
    let errors = || read_back.iter().zip(values).map(|(read, written)| read - written);
    let (moved, magnitude) = (errors().sum::<f64>(), values.iter().map(|value| value.abs()).sum::<f64>());
    ensure!(read_back.len() == values.len() && errors().all(|it| it.abs() <= *error), "the bound is broken");
    ensure!(options.pointwise || moved.abs() <= 0.01 * magnitude + 16.0 * error, "the total has drifted");
    Ok(Run {
        bytes: bench.size("store")?,
        linked: percent(figures.linked as f64, figures.decided as f64),
        moved: percent(moved, magnitude),
        write,
        read,
    })
}
