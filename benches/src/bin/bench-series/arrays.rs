//! One array at one bound: our bytes and speed beside those of the peers.

use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};
use ripplestream::series::arrow_array::cast::AsArray;
use ripplestream::series::arrow_array::types::Float64Type;
use ripplestream::series::{self, Form, Selection};
use ripplestream::{Mode, Store};
use ripplestream_benches::values::{table_of, within};
use ripplestream_benches::{Bench, number, percent};
use serde_json::json;

use crate::cases::Case;

struct Run {
    bytes: u64,
    linked: f64,
    write: f64,
    read: f64,
}

pub fn measure(bench: &mut Bench, title: &str, cases: Vec<Case>) -> Result<()> {
    let one_core = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let (mut sizes, mut speeds, mut logarithms) = (Vec::new(), Vec::new(), 0.0);
    for case @ Case { name, values, error } in &cases {
        let run = |form| one_core.install(|| run(bench, case, form));
        let runs = (0..5).map(|_| run(Form::Cheapest)).collect::<Result<Vec<_>>>()?;
        let fastest = |seconds: fn(&Run) -> f64| runs.iter().map(seconds).fold(f64::MAX, f64::min);
        let (write, read) = (fastest(|run| run.write), fastest(|run| run.read));

        fs::write(
            bench.path("values.f64"),
            values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>(),
        )?;
        let peers = bench.python("series.py", &format!("codecs values.f64 {error}"))?;
        let (sz3, pcodec, xz) = (&peers["sz3"], &peers["pcodec"], &peers["xz"]);
        let ratio = [sz3, pcodec, xz].map(|peer| number(&peer["bytes"])).into_iter().fold(f64::MAX, f64::min)
            / runs[0].bytes as f64;
        logarithms += ratio.ln();
        sizes.push(json!({
            "case": name, "values": values.len(), "error": error.to_string(),
            "SZ3": sz3["bytes"], "pcodec": pcodec["bytes"], "xz": xz["bytes"],
            "ours": runs[0].bytes, "best peer / ours": ratio, "% linked": runs[0].linked,
            "no links": run(Form::Coded)?.bytes, "signatures": run(Form::Signature)?.bytes,
        }));
        let each = 1e9 / values.len() as f64;
        speeds.push(json!({
            "case": name, "error": error.to_string(), "write, ns a value": write * each, "read, ns a value": read * each,
            "write / xz write": number(&xz["write"]) / write, "read / xz write": number(&xz["write"]) / read,
            "write / SZ3": number(&sz3["write"]) / write, "read / SZ3": number(&sz3["read"]) / read,
        }));
    }
    if cases.len() > 1 {
        sizes.push(
            json!({ "case": "geometric mean", "best peer / ours": (logarithms / cases.len() as f64).exp() }),
        );
    }
    bench.report(&format!("{title}: bytes"), sizes);
    bench.report(&format!("{title}: speed on one core, as a multiple of the peer's"), speeds);
    Ok(())
}

/// Writes a new store and reads it back, from opening it to closing it, and checks the bound.
fn run(bench: &Bench, Case { values, error, .. }: &Case, form: Form) -> Result<Run> {
    let (rows, mut options) = (table_of(values)?, within(*error));
    options.form = form;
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

    let read_back: Vec<f64> = batches
        .iter()
        .flat_map(|rows| rows.column(0).as_primitive::<Float64Type>().values())
        .copied()
        .collect();
    ensure!(
        read_back.len() == values.len() && values.iter().zip(read_back).all(|(a, b)| (a - b).abs() <= *error),
        "the bound is broken"
    );
    Ok(Run {
        bytes: bench.size("store")?,
        linked: percent(figures.linked as f64, figures.decided as f64),
        write,
        read,
    })
}
