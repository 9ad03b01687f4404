//! The comparison of Amarasinghe et al.

use anyhow::{Result, ensure};
use ripplestream_benches::{Bench, number};
use serde_json::{Value, json};

use crate::prepare;

const SEEDS: u32 = 5;

/// An example, the paper's latency ratios for edge-only and cloud-only, and for each Pi its millijoules when
/// optimised, edge-only and cloud-only. It gives the ratios for both Pis together.
type Published = (&'static str, [&'static str; 2], [[f64; 3]; 2]);

const PUBLISHED: [Published; 4] = [
    ("linear", ["1.2", "1.8-2"], [[21.4362, 22.1533, 22.7619], [20.3342, 20.7647, 21.3810]]),
    ("diamond", ["1.01", "1.8-2"], [[21.8161, 21.4727, 22.7619], [20.1787, 20.0504, 21.3810]]),
    ("tree", ["1.08", "1.8-2"], [[18.8651, 18.7650, 19.7412], [17.5840, 17.8063, 18.5737]]),
    ("etl-stats", ["1.68-1.72", "1.54-1.57"], [[22.1537, 23.0263, 23.1165], [21.0578, 21.2247, 21.376]]),
];

/// The tables of latency and of energy.
pub fn run(bench: &Bench) -> Result<(Vec<Value>, Vec<Value>)> {
    let (mut latencies, mut energies) = (Vec::new(), Vec::new());
    for (example, ratios, millijoules) in PUBLISHED {
        for (pi, published) in ["pi-b", "pi-3b"].into_iter().zip(millijoules) {
            prepare(bench, example, &[(r#"preset = "pi-3b""#, &format!(r#"preset = "{pi}""#))])?;
            let simulate = |seed| bench.ours(&format!("simulate model.toml --seed {seed}"));
            let runs: Vec<Value> = (0..SEEDS).map(simulate).collect::<Result<_>>()?;
            for (run, naive) in
                runs.iter().flat_map(|run| [(run, &run["edge_only"]), (run, &run["cloud_only"])])
            {
                let is_no_slower = number(&run["optimised"]["latency_ms"]) <= number(&naive["latency_ms"]);
                ensure!(
                    is_no_slower || naive["feasible"] == false,
                    "a naive placement of {example} is faster"
                );
            }
            let means = |key: &str| {
                let mean = |name: &str| {
                    runs.iter().map(|run| number(&run[name][key])).sum::<f64>() / f64::from(SEEDS)
                };
                ["optimised", "edge_only", "cloud_only"].map(mean)
            };
            let ([ours, edge, cloud], energy) = (means("latency_ms"), means("energy_mj"));
            let unrefined = bench.ours("simulate model.toml --no-refine")?;
            latencies.push(json!({
                "graph": example,
                "edge": pi,
                "solver's, ms": unrefined["optimised"]["latency_ms"],
                "optimised, ms": ours,
                "edge-only ratio": ratio(edge, ours),
                "paper's edge-only": ratios[0],
                "cloud-only ratio": ratio(cloud, ours),
                "paper's cloud-only": ratios[1],
            }));
            energies.push(json!({
                "graph": example,
                "edge": pi,
                "optimised, mJ": energy[0],
                "paper's, mJ": published[0],
                "edge-only ratio": ratio(energy[1], energy[0]),
                "paper's edge-only": ratio(published[1], published[0]),
                "cloud-only ratio": ratio(energy[2], energy[0]),
                "paper's cloud-only": ratio(published[2], published[0]),
            }));
        }
    }
    Ok((latencies, energies))
}

fn ratio(naive: f64, optimised: f64) -> Value {
    if naive.is_nan() { "overloaded".into() } else { (naive / optimised).into() }
}
