//! The bytes that cross the line to a bucket at commits of a second, beside zstd batches of the same messages.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ripplestream_brokers::Protocol;
use ripplestream_testing::proxy::Proxy;
use ripplestream_testing::replicas::{Daemon, s3_settings};
use serde_json::{Value, json};

use crate::rig::{Rig, SENSORS, Sensors};

/// The first commits, which name the streams, are left out.
const SETTLING: u64 = 4;
const SECONDS: u64 = 40;

pub fn run() -> Result<Vec<Value>> {
    let folder = tempfile::tempdir()?;
    let server = Daemon::s3(folder.path(), &[])?;
    [(SENSORS, "0"), (SENSORS, "0.5"), (10 * SENSORS, "0")]
        .into_iter()
        .map(|(sensors, bound)| measure(&server, sensors, bound))
        .collect()
}

fn measure(server: &Daemon, count: usize, bound: &str) -> Result<Value> {
    let line = Proxy::to(server.port)?;
    let top = format!("push = \"s3://core/{count}-{bound}\"");
    let rig = Rig::pushing_to(
        &top,
        s3_settings(line.port, "admin").into(),
        Protocol::Mqtt,
        1,
        &format!("error = {bound}"),
    )?;
    let (mut sensors, mut same) = (Sensors::new(Protocol::Mqtt, count), Sensors::new(Protocol::Mqtt, count));
    sensors.publish(&rig.broker, count as u64, SETTLING, |_| {})?;
    let counts = || anyhow::Ok([line.bytes() as f64, line.requests() as f64, rig.metric("bytes_out_total")?]);
    let (before, start) = (counts()?, Instant::now());
    sensors.publish(&rig.broker, count as u64, SECONDS, |_| {})?;
    ensure!(start.elapsed() < Duration::from_secs(SECONDS + 2), "the sensors fell behind");
    let after = counts()?;
    let [bytes, requests, files] = [0, 1, 2].map(|place| (after[place] - before[place]) / SECONDS as f64);

    let mut batches = 0;
    for _ in 0..SECONDS {
        let lines = same
            .round()
            .into_iter()
            .flat_map(|it| [it.topic.into_bytes(), b" ".into(), it.payload, b"\n".into()]);
        batches += zstd::bulk::compress(&lines.flatten().collect::<Vec<u8>>(), 19)?.len();
    }
    let batch = batches as f64 / SECONDS as f64;
    Ok(json!({
        "sensors": count,
        "bound": bound,
        "bytes a second on the line": bytes,
        "of which files": files,
        "requests a second": requests,
        "a zstd batch": batch,
        "times that": bytes / batch,
    }))
}
