//! What we are compared with: a broker's consumers, rsync of its log, and compressed batches.

use std::path::PathBuf;
use std::process::Command;
use std::thread;

use anyhow::{Result, ensure};
use ripplestream_testing::nats::Client;
use ripplestream_testing::proxy::Proxy;
use ripplestream_testing::replicas::Daemon;
use ripplestream_testing::servers::{Server, ask_jetstream};
use tempfile::TempDir;

use crate::replay::{Message, json_lines};

/// The most messages that are published before the consumers have caught up.
const AHEAD: usize = 20_000;

/// A NATS server that logs the messages, and consumers that each have a line of their own to it.
pub struct Broker {
    producer: Client,
    consumers: Vec<(Proxy, Client)>,
    rsync: (Proxy, Daemon),
    server: Server,
    folder: TempDir,
}

impl Broker {
    pub fn start(consumers: usize) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let server = Server::nats(folder.path(), "")?;
        ask_jetstream(
            server.port,
            "STREAM.CREATE.traffic",
            r#"{"name": "traffic", "subjects": ["traffic.>", "checkpoint"]}"#,
        )?;
        let consumer =
            |_| Proxy::to(server.port).and_then(|line| Ok((Client::connect(line.port, "traffic.>")?, line)));
        let consumers = (0..consumers).map(consumer).map(|it| Ok(it.map(|(client, line)| (line, client))?));
        let daemon = Daemon::rsync(&folder.path().join("core"))?;
        let (producer, rsync) = (Client::connect(server.port, "acks")?, (Proxy::to(daemon.port)?, daemon));
        Ok(Self { producer, consumers: consumers.collect::<Result<_>>()?, rsync, server, folder })
    }

    /// Returns once the messages are in the log and with every consumer.
    pub fn publish(&mut self, messages: &[Message]) -> Result<()> {
        for messages in messages.chunks(AHEAD) {
            thread::scope(|scope| {
                let receive = |client: &mut Client| {
                    messages.iter().try_for_each(|sent| {
                        ensure!(client.receive()? == sent.json, "a consumer got another message");
                        Ok(())
                    })
                };
                let consumers: Vec<_> = self
                    .consumers
                    .iter_mut()
                    .map(|(_, client)| scope.spawn(move || receive(client)))
                    .collect();
                messages
                    .iter()
                    .try_for_each(|message| self.producer.publish(&message.subject, &message.json))?;
                self.producer.request("checkpoint", "acks", "")?;
                consumers.into_iter().try_for_each(|consumer| consumer.join().expect("it does not panic"))
            })?;
        }
        Ok(())
    }

    pub fn log(&self) -> PathBuf {
        self.folder.path().join(format!("nats-{}", self.server.port))
    }

    pub fn rsync(&self) -> Result<()> {
        let core = format!("rsync://127.0.0.1:{}/core", self.rsync.0.port);
        let output = Command::new("rsync").args(["-az", "./", &core]).current_dir(self.log()).output()?;
        ensure!(matches!(output.status.code(), Some(0 | 24)), "{output:?}");
        Ok(())
    }

    pub fn bytes_to_consumers(&self, consumers: usize) -> u64 {
        self.consumers[..consumers].iter().map(|(line, _)| line.bytes()).sum()
    }

    pub fn bytes_by_rsync(&self) -> u64 {
        self.rsync.0.bytes()
    }
}

/// The size of one batch, in the better of two orders: as they arrived, and by sensor. No protocol is counted.
pub fn batched(messages: &[Message]) -> Result<u64> {
    let mut by_sensor: Vec<&Message> = messages.iter().collect();
    by_sensor.sort_by_key(|message| &message.subject);
    let compress =
        |lines: String| zstd::bulk::compress(lines.as_bytes(), if lines.len() < 10 << 20 { 19 } else { 12 });
    let (arrived, sorted) =
        rayon::join(|| compress(json_lines(messages)), || compress(json_lines(by_sensor)));
    Ok(arrived?.len().min(sorted?.len()) as u64)
}
