//! The paper's Figure 2: the bytes that it takes to get the same messages to the core, in each way.
//!
//! Consumers each subscribe to nats-server over a line of their own, and send no acknowledgements. `rsync -az` and
//! snapshots copy that server's JetStream directory at each interval. Batches are each interval's messages at zstd's
//! level 19, or 12 past 10 MiB, in arrival order or by sensor, whichever is smaller. Ours is `ingest --key`, pushed
//! over a connection that is kept. Nothing uses TLS.
//!
//! The replay lasts 2 minutes at an interval of a second, 10 at a minute, and an hour at an hour. It does not wait
//! between commits, so pushes list the bucket less often than they would in real time.

use std::fs;

use anyhow::{Result, ensure};
use ripplestream::series::Bounds;
use ripplestream::{Figures, IngestOptions, PushOptions, Replica, Store, snapshot};
use ripplestream_benches::{Bench, percent};
use ripplestream_testing::proxy::Proxy;
use ripplestream_testing::replicas::s3_settings;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::peers::{Broker, batched};
use crate::replay::{Message, Payload, Traffic, json_lines};

const BOUNDS: [&str; 4] = ["vehicleCount=1", "avgSpeed=2", "avgMeasuredTime=5", "medianMeasuredTime=5"];
/// The payload, and the seconds of an interval and of the whole replay.
const CASES: [(Payload, usize, usize); 7] = [
    (Payload::Row, 1, 120),
    (Payload::Row, 60, 600),
    (Payload::Row, 3_600, 3_600),
    (Payload::Small, 1, 120),
    (Payload::Small, 60, 600),
    (Payload::Large, 1, 120),
    (Payload::Large, 60, 600),
];

/// An edge with a line of its own to the S3 server.
struct Edge {
    store: Store,
    line: Proxy,
    replica: Replica,
    _folder: TempDir,
}

impl Edge {
    fn new(s3: u16, name: String) -> Result<Self> {
        let (folder, line) = (tempfile::tempdir()?, Proxy::to(s3)?);
        let replica = Replica::open_with(format!("s3://core/{name}"), s3_settings(line.port, "admin"))?;
        Ok(Self { store: Store::open_as(folder.path(), "edge")?, line, replica, _folder: folder })
    }

    /// Over one connection, as `push --every` does.
    fn push(&mut self) -> Result<()> {
        Ok(self.replica.push(&self.store, &PushOptions::default(), &()).map(drop)?)
    }
}

pub fn measure(bench: &mut Bench, s3: u16) -> Result<()> {
    let traffic = Traffic::load(&bench.path("data/citypulse-traffic"))?;
    let cases = CASES.into_iter().enumerate().map(|(number, case)| {
        replay(bench, &traffic, case, |name| Edge::new(s3, format!("{name}-{number}")))
    });
    let (rates, details) = cases.collect::<Result<(Vec<_>, Vec<_>)>>()?;
    bench.report("Kilobits a second on the line", rates);
    bench.report("Our commits", details.concat());
    Ok(())
}

fn replay(
    bench: &Bench,
    traffic: &Traffic,
    (payload, interval, seconds): (Payload, usize, usize),
    edge: impl Fn(&str) -> Result<Edge>,
) -> Result<(Value, [Value; 2])> {
    let mut options = [(); 2].map(|()| IngestOptions::default());
    options.iter_mut().for_each(|options| options.series.key = Some("REPORT_ID".into()));
    let bounds = &BOUNDS[..if payload == Payload::Small { 1 } else { 4 }];
    options[1].series.error = bounds.iter().try_fold(Bounds::default(), |all, one| all.with_text(one))?;
    let (mut broker, mut edges, mut log) =
        (Broker::start(8)?, [edge("lossless")?, edge("bounded")?], edge("log")?);
    let (mut zstd, mut count, mut payload_bytes) = (0, 0, 0);
    for start in (0..seconds).step_by(interval) {
        let messages: Vec<Message> = traffic.messages(payload, start..start + interval).collect();
        broker.publish(&messages)?;
        broker.rsync()?;
        snapshot::take(&mut log.store, "broker", broker.log(), &Default::default(), &())?;
        log.push()?;
        zstd += batched(&messages)?;
        fs::write(bench.path("traffic.jsonl"), json_lines(&messages))?;
        for (edge, options) in edges.iter_mut().zip(&options) {
            ripplestream::ingest(&mut edge.store, &[bench.path("traffic.jsonl")], options, &())?;
            edge.push()?;
        }
        count += messages.len() as u64;
        payload_bytes += messages.iter().map(|message| message.json.len() as u64).sum::<u64>();
    }
    let [lossless, bounded] =
        [&edges[0], &edges[1]].map(|edge| ripplestream::stats(&edge.store).map(|stats| stats.total));
    let (stored, commits) = ([lossless?, bounded?], (seconds / interval) as u64);
    ensure!(stored.iter().all(|stored| stored.items == count), "rows were lost");

    let rate = |bytes: u64| 8.0 * bytes as f64 / seconds as f64 / 1_000.0;
    let [one, two, four, eight] = [1, 2, 4, 8].map(|consumers| broker.bytes_to_consumers(consumers));
    let [lossless, bounded] = [&edges[0], &edges[1]].map(|edge| edge.line.bytes());
    let rates = json!({
        "payload": payload_bytes / count, "interval": interval,
        "1 consumer": rate(one), "2": rate(two), "4": rate(four), "8": rate(eight),
        "rsync -z": rate(broker.bytes_by_rsync()), "zstd batches": rate(zstd),
        "our snapshots": rate(log.line.bytes()), "lossless": rate(lossless), "bounded": rate(bounded),
    });
    let detail = |(name, edge, stored): (&str, &Edge, &Figures)| {
        json!({
            "payload": payload_bytes / count, "interval": interval, "store": name,
            "requests a commit": edge.line.requests() as f64 / commits as f64,
            "bytes a commit": edge.line.bytes() / commits, "of which files": stored.bytes_stored / commits,
            "% linked": percent(stored.linked as f64, stored.decided as f64),
            "% less than 1 consumer": 100.0 - percent(edge.line.bytes() as f64, one as f64),
        })
    };
    let details = [("lossless", &edges[0], &stored[0]), ("bounded", &edges[1], &stored[1])].map(detail);
    Ok((rates, details))
}
