//! The agent under a steady load, in real time.
//!
//! A delay runs from just before a message is published until its commit can be read at the core. A backlog is
//! 100,000 messages, timed from starting the agent until all are there. Each budget gets 45 seconds to settle, and
//! the next 15 are measured.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ripplestream::series::{self, Selection};
use ripplestream::{Replica, Store};
use ripplestream_benches::percent;
use ripplestream_brokers::Protocol;
use serde_json::{Value, json};

use crate::rig::{Rig, SENSORS, Sensors, until};

const RATE: u64 = 10_000;
const BACKLOG: u64 = 100_000;

/// A row takes a minute or more, so each is shown as it comes.
fn show(row: &Result<Value>) {
    row.iter().for_each(|row| eprintln!("{row}"));
}

pub fn sensors() -> Result<Vec<Value>> {
    [(60, 175), (5, 30), (1, 60)]
        .into_iter()
        .map(|(interval, seconds)| paced(interval, seconds))
        .inspect(show)
        .collect()
}

fn paced(interval: u64, seconds: u64) -> Result<Value> {
    let (rig, mut sensors) =
        (Rig::new(Protocol::Mqtt, interval, "error = 0.5")?, Sensors::new(Protocol::Mqtt, SENSORS));
    let (core, mut sent, is_over) = (rig.path("core"), Vec::new(), AtomicBool::new(false));
    let (before, start) = (rig.usage()?.0, Instant::now());
    let (usage, elapsed, seen) = thread::scope(|scope| {
        let reader = scope.spawn(|| watch(&core, seconds, &is_over));
        let outcome = sensors.publish(&rig.broker, SENSORS as u64, seconds, |_| sent.push(Instant::now()));
        is_over.store(outcome.is_err(), Ordering::Relaxed);
        let (usage, elapsed) = (rig.usage(), start.elapsed());
        anyhow::Ok((outcome.and(usage)?, elapsed, reader.join().ok().context("the reader failed")??))
    })?;
    let delay =
        |(number, sent): (usize, &Instant)| (seen[number % SENSORS][number / SENSORS] - *sent).as_secs_f64();
    let mut delays: Vec<f64> = sent.iter().enumerate().map(delay).collect();
    delays.sort_by(f64::total_cmp);
    Ok(json!({
        "interval, s": interval,
        "messages": delays.len(),
        "% of a core": percent(usage.0 - before, elapsed.as_secs_f64()),
        "peak MB": rig.usage()?.1,
        "median delay, s": delays[delays.len() / 2],
        "worst delay, s": delays[delays.len() - 1],
        "bytes in": rig.metric("bytes_in_total")? as u64,
        "bytes out": rig.metric("bytes_out_total")? as u64,
    }))
}

/// When each row of each sensor could first be read at the core. At each change one stream is decoded.
fn watch(core: &std::path::Path, rows: u64, is_over: &AtomicBool) -> Result<Vec<Vec<Instant>>> {
    let mut seen = vec![Vec::new(); SENSORS];
    until(|| {
        is_over.load(Ordering::Relaxed)
            || Store::open(core).is_ok_and(|store| store.streams().next().is_some())
    })?;
    let (mut store, mut commits, start) = (Store::open(core)?, 0, Instant::now());
    while seen.iter().any(|times| (times.len() as u64) < rows) && !is_over.load(Ordering::Relaxed) {
        ensure!(start.elapsed().as_secs() < rows + 300, "rows are missing at the core");
        store.refresh()?;
        let latest = store.chains().map(|chain| chain.commits()).sum();
        if std::mem::replace(&mut commits, latest) != latest {
            let first = store.streams().next().context("the core is empty")?;
            let last =
                series::read(&store, first.name(), &Selection::default())?.last().context("no rows")?;
            let now = last.map(|_| Instant::now())?;
            for stream in store.streams() {
                seen[stream.name().trim_start_matches("sensors/").parse::<usize>()?]
                    .resize(stream.items() as usize, now);
            }
        }
        thread::sleep(Duration::from_millis(10));
    }
    Ok(seen)
}

pub fn throughput() -> Result<Vec<Value>> {
    [Protocol::Mqtt, Protocol::Nats, Protocol::Kafka].into_iter().map(flood).inspect(show).collect()
}

fn flood(protocol: Protocol) -> Result<Value> {
    let (mut rig, mut sensors) = (Rig::new(protocol, 5, "error = 0.5")?, Sensors::new(protocol, SENSORS));
    let (before, start, mut behind) = (rig.usage()?.0, Instant::now(), 0.0f64);
    sensors.publish(&rig.broker, RATE, 30, |number| {
        if number % RATE == 0 {
            behind = behind.max(number as f64 - rig.metric("messages_total").unwrap_or(0.0));
        }
    })?;
    until(|| rig.metric("messages_total").is_ok_and(|count| count >= sensors.sent as f64))?;
    let (elapsed, usage, steady) = (start.elapsed().as_secs_f64(), rig.usage()?, sensors.sent);

    rig.stop()?;
    sensors.publish(&rig.broker, BACKLOG, 1, |_| {})?;
    let start = Instant::now();
    rig.start()?;
    until(|| rig.metric("messages_total").is_ok_and(|count| count >= BACKLOG as f64))?;
    rig.stop()?;
    let caught_up = start.elapsed().as_secs_f64();
    let stored: u64 = Store::open(rig.path("core"))?.streams().map(|stream| stream.items()).sum();
    ensure!(stored == sensors.sent, "{stored} rows for {} messages", sensors.sent);
    Ok(json!({
        "broker": format!("{protocol:?}"),
        "messages/s": (steady as f64 / elapsed) as u64,
        "most behind": behind as u64,
        "% of a core": percent(usage.0 - before, elapsed),
        "peak MB": usage.1,
        "backlog, messages/s": (BACKLOG as f64 / caught_up) as u64,
    }))
}

/// Measures the rate without a budget, and then under shares of that, each after time to settle.
pub fn budget() -> Result<Vec<Value>> {
    let rig = Rig::new(Protocol::Mqtt, 1, "error = 0.05\nmin_error = 0.005\nmax_error = 5")?;
    let (mut sensors, mut rows, mut free) = (Sensors::new(Protocol::Mqtt, 10), Vec::new(), 0.0);
    for share in [None, Some(0.5), Some(1.5)] {
        let budget = share.map(|share: f64| (share * free) as u64);
        if budget.is_some() {
            let change = |requests: &mut ripplestream::Requests| {
                requests.set_budget(budget);
                Ok(())
            };
            ripplestream::request(
                &mut Replica::open(rig.path("core"))?,
                &ripplestream::default_writer(),
                change,
                &(),
            )?;
        }
        sensors.publish(&rig.broker, RATE / 2, if budget.is_some() { 45 } else { 5 }, |_| {})?;
        let before = rig.metric("bytes_out_total")?;
        sensors.publish(&rig.broker, RATE / 2, 15, |_| {})?;
        let rate = (rig.metric("bytes_out_total")? - before) * 3600.0 / 15.0;
        free = if budget.is_none() { rate } else { free };
        let stretches = series::stretches(&Store::open(rig.path("core"))?, "sensors/0")?;
        let bound = stretches.last().and_then(|stretch| stretch.bounds.get("value"));
        let bound = bound.map(ToString::to_string);
        rows.push(json!({ "budget, bytes/h": budget, "sent, bytes/h": rate as u64, "last bound": bound }));
    }
    Ok(rows)
}
