//! A broker, an agent in a process of its own, and sensors.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rdkafka::mocking::MockCluster;
use ripplestream_benches::{command, number_after};
use ripplestream_brokers::{Broker, Outgoing, Protocol};
use ripplestream_testing::servers::{Server, ask_jetstream, free_port, terminate};
use tempfile::TempDir;

pub const SENSORS: usize = 450;
/// The time of the first messages: the start of 2026.
pub const START: i64 = 1_767_225_600;
/// Linux counts processor time in these.
const TICKS_PER_SECOND: f64 = 100.0;

pub struct Rig {
    pub broker: Broker,
    metrics_port: u16,
    variables: Vec<(String, String)>,
    agent: Option<Child>,
    _server: Box<dyn std::any::Any>,
    folder: TempDir,
}

impl Rig {
    /// Starts a broker, and an agent that reads all its sensors. `settings` end the agent's `[[source]]`.
    pub fn new(protocol: Protocol, interval: u64, settings: &str) -> Result<Self> {
        Self::pushing_to("push = \"core\"", Vec::new(), protocol, interval, settings)
    }

    /// The same for the core that the keys in `top` name, which the agent reaches with these `variables`.
    pub fn pushing_to(
        top: &str,
        variables: Vec<(String, String)>,
        protocol: Protocol,
        interval: u64,
        settings: &str,
    ) -> Result<Self> {
        let (folder, metrics_port) = (tempfile::tempdir()?, free_port());
        let (url, filter, server): (_, _, Box<dyn std::any::Any>) = match protocol {
            Protocol::Mqtt => {
                let server = Server::mosquitto(folder.path(), "")?;
                (format!("mqtt://127.0.0.1:{}", server.port), "sensors/#", Box::new(server))
            }
            Protocol::Nats => {
                let server = Server::nats(folder.path(), "")?;
                ask_jetstream(server.port, "STREAM.CREATE.S", r#"{"name": "S", "subjects": ["sensors.>"]}"#)?;
                (format!("nats://127.0.0.1:{}", server.port), "sensors.>", Box::new(server))
            }
            Protocol::Kafka => {
                let cluster = MockCluster::new(1)?;
                (0..SENSORS)
                    .try_for_each(|sensor| cluster.create_topic(&format!("sensors.{sensor}"), 1, 1))?;
                (format!("kafka://{}", cluster.bootstrap_servers()), "sensors.*", Box::new(cluster))
            }
        };
        let top = format!("store = \"edge\"\n{top}\ninterval = \"{interval}s\"\nmetrics = {metrics_port}");
        fs::write(
            folder.path().join("agent.toml"),
            format!("{top}\n[[source]]\nurl = {url:?}\ntopic = {filter:?}\n{settings}"),
        )?;
        let mut rig =
            Self { broker: url.parse()?, metrics_port, variables, agent: None, _server: server, folder };
        rig.start()?;
        until(|| rig.metric("source_up").is_ok_and(|up| up == 1.0))?;
        Ok(rig)
    }

    pub fn start(&mut self) -> Result<()> {
        let mut command = command()?;
        command
            .arg("agent")
            .arg(self.path("agent.toml"))
            .envs(self.variables.clone())
            .stdout(Stdio::null())
            .stderr(fs::File::create(self.path("log"))?);
        self.agent = Some(command.spawn()?);
        Ok(())
    }

    pub fn stop(&mut self) -> Result<()> {
        ensure!(terminate(&mut self.agent.take().context("no agent runs")?)?.success(), "the agent failed");
        Ok(())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A metric that has one sample.
    pub fn metric(&self, name: &str) -> Result<f64> {
        let (mut socket, mut text) = (TcpStream::connect(("127.0.0.1", self.metrics_port))?, String::new());
        socket.write_all(b"GET /metrics HTTP/1.1\r\n\r\n")?;
        socket.read_to_string(&mut text)?;
        let line = text
            .lines()
            .find(|line| line.starts_with(&format!("ripplestream_{name}")))
            .context("no such metric")?;
        Ok(line.rsplit(' ').next().unwrap_or_default().parse()?)
    }

    /// The agent's processor time so far, in seconds, and its peak memory, in MB.
    pub fn usage(&self) -> Result<(f64, f64)> {
        let folder = PathBuf::from(format!("/proc/{}", self.agent.as_ref().context("no agent runs")?.id()));
        let stat = fs::read_to_string(folder.join("stat"))?;
        let ticks =
            stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2).map(str::parse::<f64>);
        let peak = number_after("VmHWM:", &fs::read(folder.join("status"))?).context("no peak")?;
        Ok((ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND, peak as f64 * 1024.0 / 1e6))
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if let Some(agent) = &mut self.agent {
            let _ = agent.kill().and_then(|()| agent.wait());
        }
    }
}

pub fn until(mut is_so: impl FnMut() -> bool) -> Result<()> {
    let start = Instant::now();
    while !is_so() {
        ensure!(start.elapsed() < Duration::from_secs(300), "the agent makes no progress");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// Sensors that report in turn. Each value is a random walk.
pub struct Sensors {
    topics: Vec<String>,
    values: Vec<f64>,
    random: ChaCha8Rng,
    /// The seconds between a sensor's times.
    step: i64,
    pub sent: u64,
}

impl Sensors {
    pub fn new(protocol: Protocol, count: usize) -> Self {
        let topics = (0..count).map(|sensor| protocol.topic(Some("sensors"), &sensor.to_string())).collect();
        Self { topics, values: vec![20.0; count], random: ChaCha8Rng::seed_from_u64(1), step: 1, sent: 0 }
    }

    /// A sensor's times are so many seconds apart, and not one.
    pub fn every(self, step: i64) -> Self {
        Self { step, ..self }
    }

    /// A message of each sensor.
    pub fn round(&mut self) -> Vec<Outgoing> {
        self.next(self.topics.len() as u64)
    }

    /// The next messages.
    pub fn next(&mut self, count: u64) -> Vec<Outgoing> {
        let message = |_| {
            let (sensor, round) =
                (self.sent as usize % self.topics.len(), self.sent as usize / self.topics.len());
            let time = jiff::Timestamp::from_second(START + self.step * round as i64).unwrap_or_default();
            self.values[sensor] += self.random.random_range(-0.3..0.3);
            self.sent += 1;
            let payload = format!(r#"{{"time": "{time}", "value": {:.2}}}"#, self.values[sensor]).into();
            Outgoing { topic: self.topics[sensor].clone(), payload, ..Outgoing::default() }
        };
        (0..count).map(message).collect()
    }

    /// Publishes evenly at this rate for so long. `sending` hears each message's number before it goes.
    pub fn publish(
        &mut self,
        broker: &Broker,
        rate: u64,
        seconds: u64,
        mut sending: impl FnMut(u64),
    ) -> Result<()> {
        let (mut publisher, start, first) = (broker.publisher("sensors")?, Instant::now(), self.sent);
        while self.sent - first < rate * seconds {
            let due = ((start.elapsed().as_secs_f64() * rate as f64) as u64).min(rate * seconds)
                - (self.sent - first);
            if due > 0 {
                (self.sent..self.sent + due.min(1000)).for_each(&mut sending);
                publisher.publish(&self.next(due.min(1000)))?;
            }
            std::thread::sleep(Duration::from_micros(500));
        }
        Ok(())
    }
}
