//! Topics that each send one message and are never heard of again, as those with a serial number do.
//!
//! The agent reads them from Mosquitto, commits each second, pushes to SeaweedFS, and keeps only a second's data.

use anyhow::{Result, ensure};
use ripplestream::{Replica, Store};
use ripplestream_brokers::Protocol;
use ripplestream_testing::replicas::{Daemon, s3_settings};
use serde_json::{Value, json};

use crate::rig::{Rig, Sensors, until};

const CORE: &str = "s3://core/churn";
const TOPICS_A_SECOND: u64 = 2_500;
/// A round is one line of the table. It brings twice as many topics as a store may have.
const ROUND_SECONDS: u64 = 40;
const ROUNDS: u64 = 10;

pub fn run() -> Result<Vec<Value>> {
    let folder = tempfile::tempdir()?;
    let server = Daemon::s3(folder.path(), &[])?;
    let settings = s3_settings(server.port, "admin");
    let top = format!("push = {CORE:?}\nkeep = \"1s\"");
    let mut rig = Rig::pushing_to(&top, settings.clone().into(), Protocol::Mqtt, 1, "")?;
    let topics = ROUNDS * ROUND_SECONDS * TOPICS_A_SECOND;
    let mut sensors = Sensors::new(Protocol::Mqtt, topics as usize);
    let rows = (0..ROUNDS).map(|_| round(&rig, &mut sensors)).collect::<Result<_>>()?;

    until(|| rig.metric("messages_total").is_ok_and(|count| count >= topics as f64))?;
    rig.stop()?;
    let streams = Replica::open_with(CORE, settings)?.streams(None, &())?;
    let arrived = streams.iter().filter(|it| it.name().starts_with("sensors/") && it.items() == 1).count();
    ensure!(arrived as u64 == topics, "the core has {arrived} of {topics} topics");
    Ok(rows)
}

fn round(rig: &Rig, sensors: &mut Sensors) -> Result<Value> {
    let (busy_before, _) = rig.usage()?;
    let (mut most_bytes, mut most_streams) = (0, 0);
    for _ in 0..ROUND_SECONDS {
        sensors.publish(&rig.broker, TOPICS_A_SECOND, 1, |_| {})?;
        let edge = Store::open(rig.path("edge"))?;
        most_bytes = edge.bytes()?.max(most_bytes);
        most_streams = edge.streams().count().max(most_streams);
    }
    let (busy, peak) = rig.usage()?;
    Ok(json!({
        "topics so far": sensors.sent,
        "most streams at the edge": most_streams,
        "its most bytes": most_bytes,
        "processor seconds": busy - busy_before,
        "peak MB": peak,
    }))
}
