//! Workers that come and go while frames flow.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ripplestream_benches::Bench;
use serde_json::{Value, json};

use crate::load::{Initiator, Load, median};
use crate::rig::{Kind, Rig, WIFI};

const TRIALS: usize = 7;
/// Longer than a lease and the handing on of an item.
const AFTERMATH: Duration = Duration::from_secs(6);

pub fn run(bench: &Bench, load: &Load) -> Result<Vec<Value>> {
    let mut rows = Vec::new();
    for (name, link) in [("loopback", None), ("Wi-Fi", Some(WIFI))] {
        let rig = Rig::new(bench, link)?;
        let _steady = rig.spawn(Kind::Emulated, "steady".into())?;
        let mut initiator = Initiator::start(load, &rig.server()?, 1)?;
        let mut next = || initiator.next(initiator.pipeline.window());
        let (mut joins, mut stalls) = (Vec::new(), Vec::new());
        for trial in 0..TRIALS {
            let (start, worker) = (Instant::now(), rig.spawn(Kind::Real, format!("new{trial}"))?);
            while next()?.0.workers != [Some(worker.name.clone())] {
                ensure!(start.elapsed() < 10 * AFTERMATH, "a new worker gets no frame");
            }
            joins.push(start.elapsed().as_secs_f64());
            drop(worker);
            let (killed, mut longest) = (Instant::now(), Duration::ZERO);
            while killed.elapsed() < AFTERMATH {
                longest = longest.max(next()?.1);
            }
            stalls.push(longest.as_secs_f64());
        }
        for (event, times) in
            [("from a worker's start to its first reply", joins), ("slowest frame after a kill", stalls)]
        {
            let worst = times.iter().copied().fold(0.0, f64::max);
            rows.push(json!({ "link": name, "time": event, "median": median(times), "worst": worst }));
        }
    }
    Ok(rows)
}
