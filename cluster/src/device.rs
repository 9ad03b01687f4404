//! Devices, as W3C Web of Things Thing Descriptions.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::wire::{DESCRIBE, Id, PROPERTY};
use crate::{Properties, Result, Server, block_on, check_name, failed};

const URN: &str = "urn:ripplestream:device:";
const UNITS: [(&str, &str); 5] = [
    ("_ghz", "gigahertz"),
    ("_gb", "gigabyte"),
    ("_ms", "millisecond"),
    ("_seconds", "second"),
    ("_percent", "percent"),
];

/// A worker, as it describes itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Device {
    /// Its name, which need not be unique.
    pub name: String,
    /// What requirements, policies and attributes are held against.
    pub properties: Properties,
    pub(crate) id: Id,
}

impl Device {
    /// Reads a worker's Thing Description.
    pub fn from_description(description: &Value) -> Option<Self> {
        let value =
            |(name, property): (&String, &Value)| Some((name.clone(), property.get("const")?.clone()));
        Some(Self {
            name: description["title"].as_str().filter(|name| check_name("", name).is_ok())?.into(),
            properties: description["properties"].as_object()?.iter().filter_map(value).collect(),
            id: Id::parse(description["id"].as_str()?.strip_prefix(URN)?)?,
        })
    }

    /// Its Thing Description. Each property has its present value as `const`, and a subject at which to read it again.
    pub fn description(&self) -> Value {
        let property = |(name, value): (&String, &Value)| {
            let form = json!({ "href": format!("nats:{}", self.subject_of(name)), "op": "readproperty" });
            let mut property = json!({ "const": value, "readOnly": true, "forms": [form] });
            property["type"] = match value {
                Value::Null => "null",
                Value::Bool(_) => "boolean",
                Value::Number(_) => "number",
                Value::String(_) => "string",
                Value::Array(_) => "array",
                Value::Object(_) => "object",
            }
            .into();
            if let Some((_, unit)) = UNITS.iter().find(|(ending, _)| name.ends_with(ending)) {
                property["unit"] = (*unit).into();
            }
            (name.clone(), property)
        };
        json!({
            "@context": "https://www.w3.org/2022/wot/td/v1.1",
            "id": format!("{URN}{}", self.id),
            "title": self.name,
            "securityDefinitions": { "nats": { "scheme": "auto" } },
            "security": "nats",
            "properties": self.properties.iter().map(property).collect::<Properties>(),
        })
    }

    pub(crate) fn parse(body: &[u8]) -> Option<Self> {
        Self::from_description(&serde_json::from_slice(body).ok()?)
    }

    /// The name is in hexadecimal, so that a dot or a star in it means nothing to NATS.
    pub(crate) fn subject_of(&self, property: &str) -> String {
        let name: String = property.bytes().map(|byte| format!("{byte:02x}")).collect();
        format!("{PROPERTY}.{}.{name}", self.id)
    }

    pub(crate) fn number(&self, property: &str) -> f64 {
        self.properties.get(property).and_then(Value::as_f64).unwrap_or(0.0)
    }
}

/// Its name, its properties and its description.
impl serde::Serialize for Device {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        json!({ "name": self.name, "properties": self.properties, "description": self.description() })
            .serialize(serializer)
    }
}

/// The devices that answer within `wait`, by name. The `round_trip_ms` of each is from here to it and back.
pub fn devices(server: &Server, wait: Duration) -> Result<Vec<Device>> {
    block_on(async {
        let client = server.connect().await?;
        let inbox = client.new_inbox();
        let mut answers = client.subscribe(inbox.clone()).await.map_err(failed)?;
        let (start, mut devices) = (Instant::now(), Vec::new());
        client.publish_with_reply(DESCRIBE, inbox, "".into()).await.map_err(failed)?;
        // An answer with a status is the server's own: nobody listens.
        while let Ok(Some(answer)) =
            tokio::time::timeout(wait.saturating_sub(start.elapsed()), answers.next()).await
            && answer.status.is_none()
        {
            let round_trip = milliseconds(start.elapsed());
            devices.extend(Device::parse(&answer.payload).map(|mut device| {
                device.properties.insert("round_trip_ms".into(), round_trip.into());
                device
            }));
        }
        sort(&mut devices);
        Ok(devices)
    })
}

pub(crate) fn sort(devices: &mut [Device]) {
    devices.sort_by(|a, b| (&a.name, a.id).cmp(&(&b.name, b.id)));
}

pub(crate) fn milliseconds(time: Duration) -> f64 {
    (time.as_micros() / 10) as f64 / 100.0
}
