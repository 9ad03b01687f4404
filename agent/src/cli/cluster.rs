//! The commands that are about the cluster. Were clap to parse a URL, its message would quote the password.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use ripplestream_errors::Result;
use ripplestream_store::Observer;
use ripplestream_streams::text::count;
use serde_json::{Value, json};

use super::flags::Flags;
use super::service::Service;
use super::terminal::{Reply, Terminal};
use crate::cluster::{self, Device, Server};
use crate::units::parse_duration;
use crate::video;

const URL_HELP: &str = "A cluster's URL is nats://[USER:PASSWORD@]HOST[:PORT], or ws://, or for TLS natss:// or wss://. \
                        It may end in ?creds_file=FILE&ca_file=FILE&cert_file=FILE&key_file=FILE. The password may \
                        also be in RIPPLESTREAM_CLUSTER_PASSWORD.";

#[derive(Args)]
#[command(after_help = URL_HELP)]
pub(super) struct Worker {
    /// The cluster's NATS server
    #[arg(long, value_name = "URL")]
    server: String,
    /// An SSD-MobileNet in ONNX, or the .toml description of another model [default: $RIPPLESTREAM_DETECTOR, or a download]
    #[arg(long, value_name = "MODEL")]
    detector: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags<cluster::Worker>,
}

impl Worker {
    pub fn run(self, wants_json: bool, terminal: &Terminal) -> Result<Reply> {
        let server: Server = self.server.parse()?;
        // A wrong flag is refused before any model is fetched.
        self.flags.options()?;
        let worker = self.flags.over(video::worker(self.detector, terminal)?)?;
        let service = Service::start(wants_json)?;
        let departure = worker.run(&server, || service.is_cancelled())?;
        let reason = if departure.battery_low { ", since the battery is low" } else { "" };
        Ok(Reply::new(format!("left after {}{reason}", count(departure.items, "item")), &departure))
    }
}

#[derive(Args)]
#[command(after_help = URL_HELP)]
pub(super) struct Devices {
    /// The cluster's NATS server
    #[arg(long, value_name = "URL")]
    server: String,
    /// How long to wait for answers
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration)]
    wait: Duration,
}

impl Devices {
    pub fn run(self) -> Result<Reply> {
        let devices = cluster::devices(&self.server.parse()?, self.wait)?;
        let header = ["device", "cores", "memory", "power", "round trip", "items", "busy", "tasks"];
        let table = ripplestream_placement::Table::new(header, devices.iter().map(row));
        let text = if devices.is_empty() { "no device answered".into() } else { table.to_string() };
        Ok(Reply::new(text.trim_end().into(), &json!({ "devices": devices })))
    }
}

fn row(device: &Device) -> [String; 8] {
    let get = |name: &str| device.properties.get(name).unwrap_or(&Value::Null);
    let figure = |name: &str, digits: usize, unit: &str| {
        get(name).as_f64().map_or(String::new(), |number| format!("{number:.digits$}{unit}"))
    };
    let power = match get("power").as_str().unwrap_or_default() {
        "battery" => format!("battery {}", figure("battery_percent", 0, "%")),
        other => other.escape_debug().to_string(),
    };
    let tasks = get("tasks").as_object().into_iter().flat_map(|tasks| tasks.keys());
    [
        format!("{}{}", device.name, if get("coordinator") == true { " (coordinator)" } else { "" }),
        figure("cores", 0, ""),
        figure("memory_gb", 1, " GB"),
        power,
        figure("round_trip_ms", 1, " ms"),
        figure("items", 0, ""),
        figure("busy_seconds", 1, " s"),
        tasks.map(|task| task.escape_debug().to_string()).collect::<Vec<_>>().join(", "),
    ]
}
