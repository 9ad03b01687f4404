//! Brokers of each kind behind one face, and agents as processes.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use ripplestream::Store;
use ripplestream::agent::{Agent, Config};
use ripplestream::series::{self, Selection};
use ripplestream_brokers::{Broker, Consumer, Message, Outgoing, Protocol};
use ripplestream_testing::program;
use ripplestream_testing::servers::{Server, ask_jetstream, terminate};
use serde_json::Value;

pub use crate::common::Desk;

/// A time in the messages of these tests: 2026-01-01T00:00:00Z.
pub const START: u64 = 1_767_225_600;

/// Waits for something to come true. The limit is only there to end a test that has failed.
#[track_caller]
pub fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// A broker with the topics `sensors/a` and `sensors/b`, as its protocol spells those.
pub struct Hub {
    pub url: String,
    pub protocol: Protocol,
    backing: Backing,
}

enum Backing {
    Process(Box<Server>),
    #[cfg(feature = "kafka")]
    Mock(rdkafka::mocking::MockCluster<'static, rdkafka::producer::DefaultProducerContext>),
}

impl Hub {
    pub fn mqtt(desk: &Desk) -> Option<Self> {
        program("mosquitto").filter(|_| cfg!(feature = "mqtt"))?;
        Some(Self::of("mqtt", Server::mosquitto(&desk.path(""), "").unwrap()))
    }

    pub fn nats(desk: &Desk) -> Option<Self> {
        program("nats-server").filter(|_| cfg!(feature = "nats"))?;
        let hub = Self::of("nats", Server::nats(&desk.path(""), "").unwrap());
        hub.ask_jetstream(
            "STREAM.CREATE.SENSORS",
            r#"{"name": "SENSORS", "subjects": ["sensors.>", "other.>"]}"#,
        );
        Some(hub)
    }

    pub fn kafka(_: &Desk) -> Option<Self> {
        #[cfg(feature = "kafka")]
        {
            let cluster = rdkafka::mocking::MockCluster::new(1).unwrap();
            ["sensors.a", "sensors.b"].iter().for_each(|topic| cluster.create_topic(topic, 2, 1).unwrap());
            let url = format!("kafka://{}", cluster.bootstrap_servers());
            Some(Self { url, protocol: Protocol::Kafka, backing: Backing::Mock(cluster) })
        }
        #[cfg(not(feature = "kafka"))]
        None
    }

    pub fn of(scheme: &str, server: Server) -> Self {
        let url = format!("{scheme}://127.0.0.1:{}", server.port);
        Self { protocol: Protocol::of(&url).unwrap(), url, backing: Backing::Process(Box::new(server)) }
    }

    pub fn topic(&self, leaf: &str) -> String {
        self.protocol.topic(Some("sensors"), leaf)
    }

    /// All that starts with `sensors`.
    pub fn filter(&self) -> &'static str {
        match self.protocol {
            Protocol::Mqtt => "sensors/#",
            Protocol::Kafka => "sensors.*",
            Protocol::Nats => "sensors.>",
        }
    }

    /// The start of a `[[source]]` for it.
    pub fn source(&self) -> String {
        format!("[[source]]\nurl = {:?}\ntopic = {:?}\n", self.url, self.filter())
    }

    pub fn broker(&self) -> Broker {
        self.url.parse().unwrap()
    }

    pub fn publish(&self, leaf: &str, payloads: impl IntoIterator<Item = impl Into<Vec<u8>>>) {
        send(&self.broker(), &self.topic(leaf), payloads);
    }

    /// An application's subscription, in place by the time that this returns.
    pub fn listen(&self, filter: &str) -> Box<dyn Consumer> {
        let mut consumer = self.broker().subscribe(filter, "application").unwrap();
        assert!(consumer.receive(Duration::from_millis(300)).unwrap().is_none());
        consumer
    }

    pub fn set_up(&mut self, is_up: bool) {
        match &mut self.backing {
            Backing::Process(server) => if is_up { server.resume() } else { server.stop() }.unwrap(),
            #[cfg(feature = "kafka")]
            Backing::Mock(cluster) => {
                if is_up { cluster.broker_up(1) } else { cluster.broker_down(1) }.unwrap()
            }
        }
    }

    pub fn port(&self) -> u16 {
        self.url.rsplit(':').next().unwrap().parse().unwrap()
    }

    pub fn ask_jetstream(&self, request: &str, body: &str) {
        ask_jetstream(self.port(), request, body).unwrap();
    }
}

pub fn send(broker: &Broker, topic: &str, payloads: impl IntoIterator<Item = impl Into<Vec<u8>>>) {
    let message = |payload| Outgoing { topic: topic.into(), payload, ..Outgoing::default() };
    let messages: Vec<Outgoing> = payloads.into_iter().map(Into::into).map(message).collect();
    broker.publisher(&format!("sensor-{topic}")).unwrap().publish(&messages).unwrap();
}

/// The next messages, which are acknowledged.
pub fn take(consumer: &mut dyn Consumer, count: usize) -> Vec<Message> {
    let mut messages = Vec::new();
    until("the messages came", || {
        while messages.len() < count
            && let Some(message) = consumer.receive(Duration::from_millis(50)).unwrap()
        {
            messages.push(message);
        }
        consumer.acknowledge().unwrap();
        messages.len() == count
    });
    messages
}

/// Messages whose times and values count up.
pub fn readings(numbers: std::ops::Range<u64>) -> impl Iterator<Item = String> {
    numbers.map(|number| format!(r#"{{"time":{},"value":{number}}}"#, START + number))
}

/// A `ripplestream` process, which is killed when this is dropped.
pub struct Process(pub Child);

impl Process {
    /// Sends SIGTERM, and expects a clean exit.
    pub fn terminate(mut self) {
        assert!(terminate(&mut self.0).unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Desk {
    /// Writes `agent.toml`, for an agent that keeps `edge` and pushes to `core`.
    pub fn configure(&self, rest: &str) {
        let interval = if rest.contains("interval") { "" } else { "interval = \"200ms\"\n" };
        let top = "store = \"edge\"\npush = \"core\"\nwriter = \"gate\"\n";
        fs::write(self.path("agent.toml"), format!("{top}{interval}{rest}")).unwrap();
    }

    /// Starts a program, whose log is added to the file `log`.
    pub fn spawn_command(&self, mut command: Command) -> Process {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        Process(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().unwrap())
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        self.spawn_command(self.command(env!("CARGO_BIN_EXE_ripplestream"), arguments))
    }

    /// Starts the agent, and waits until this many sources are connected.
    pub fn agent(&self, sources: usize) -> Process {
        let before = self.log().matches("connected").count();
        let process = self.spawn("agent agent.toml");
        until("the agent connected", || self.log().matches("connected").count() >= before + sources);
        process
    }

    /// Starts the agent in this process.
    pub fn embed(&self) -> Agent {
        Agent::start(Config::load(self.path("agent.toml")).unwrap()).unwrap()
    }

    /// Commits and pushes messages through an agent of their own.
    pub fn submit(&self, messages: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) {
        self.configure("interval = \"1h\"\n[[source]]\nembedded = true");
        let agent = self.embed();
        agent.submit(messages).and_then(|()| agent.stop()).unwrap();
    }

    /// Runs the agent until the core has this many rows of a stream.
    #[track_caller]
    pub fn run_agent_until(&self, stream: &str, rows: u64) {
        let agent = self.agent(1);
        self.until_at_core(stream, rows);
        agent.terminate();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    #[track_caller]
    pub fn until_logged(&self, words: &str) {
        until(&format!("the log said {words:?}"), || self.log().contains(words));
    }

    /// How many rows or frames a stream has had. An absent store or stream has had none.
    pub fn count(&self, store: &str, stream: &str) -> u64 {
        Store::open(self.path(store))
            .and_then(|store| store.stream(stream))
            .map_or(0, |stream| stream.items())
    }

    #[track_caller]
    pub fn until_at_core(&self, stream: &str, rows: u64) {
        until(&format!("the core had {rows} rows of {stream}"), || self.count("core", stream) >= rows);
    }

    /// A stream's rows, as `export` spells them in JSON Lines.
    pub fn rows(&self, store: &str, stream: &str) -> Vec<Value> {
        let rows =
            series::read(&Store::open(self.path(store)).unwrap(), stream, &Selection::default()).unwrap();
        let mut lines = Vec::new();
        ripplestream_timeseries::table::write_json_lines(
            &mut lines,
            &rows.schema(),
            rows.map(Result::unwrap),
        )
        .unwrap();
        serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
    }

    pub fn column(&self, store: &str, stream: &str, name: &str) -> Vec<Value> {
        self.rows(store, stream).iter().map(|row| row[name].clone()).collect()
    }

    /// Asserts that the core has exactly the first of [`readings`], in order.
    #[track_caller]
    pub fn assert_readings(&self, stream: &str, count: u64) {
        assert_eq!(
            self.column("core", stream, "value"),
            (0..count).map(Value::from).collect::<Vec<_>>(),
            "{stream}"
        );
    }
}

/// The whole answer of an agent's metrics port.
pub fn scrape(port: u16) -> String {
    let (mut socket, mut text) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    socket.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    socket.read_to_string(&mut text).map(|_| text).unwrap()
}

/// The sum of a metric's samples.
pub fn metric(text: &str, name: &str) -> f64 {
    let samples = text.lines().filter_map(|line| line.strip_prefix("ripplestream_")?.strip_prefix(name));
    let samples: Vec<&str> = samples.filter(|rest| rest.starts_with([' ', '{'])).collect();
    samples.iter().map(|rest| rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}
