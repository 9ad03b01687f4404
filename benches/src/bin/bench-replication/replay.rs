//! CityPulse's traffic as messages, at the paper's rate of one row a second from every sensor.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use csv::StringRecord;
use serde_json::{Map, Value};

/// The longest replay.
const SECONDS: usize = 3_600;

#[derive(Clone, Copy, PartialEq)]
pub enum Payload {
    /// The sensor, the time and the vehicle count.
    Small,
    /// The table's nine fields.
    Row,
    /// Those, and the sensor's description from `trafficMetaData.csv`.
    Large,
}

type Object = Map<String, Value>;

/// Each sensor's description, and its first rows.
pub struct Traffic(Vec<(Object, Table)>);

struct Table {
    names: StringRecord,
    rows: Vec<StringRecord>,
}

pub struct Message {
    pub subject: String,
    pub json: String,
}

impl Table {
    fn read(path: &Path) -> Result<Self> {
        let mut reader = csv::Reader::from_path(path)?;
        Ok(Self {
            names: reader.headers()?.clone(),
            rows: reader.records().take(SECONDS).collect::<Result<_, _>>()?,
        })
    }

    fn row(&self, number: usize) -> Option<Object> {
        let value = |cell: &str| cell.parse().map_or_else(|_| cell.into(), Value::Number);
        Some(self.names.iter().map(String::from).zip(self.rows.get(number)?.iter().map(value)).collect())
    }
}

impl Traffic {
    pub fn load(folder: &Path) -> Result<Self> {
        let described = Table::read(&folder.join("trafficMetaData.csv"))?;
        let described = (0..).map_while(|number| described.row(number));
        let described: HashMap<String, Object> =
            described.map(|it| (it["REPORT_ID"].to_string(), it)).collect();
        let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "stream"));
        files.sort();
        let sensor = |table: Table| {
            let description = table.row(0).and_then(|row| described.get(&row["REPORT_ID"].to_string()));
            (description.cloned().unwrap_or_default(), table)
        };
        Ok(Self(files.iter().map(|file| Table::read(file).map(sensor)).collect::<Result<_>>()?))
    }

    /// The messages of some seconds, in the order in which they arrive.
    pub fn messages(
        &self,
        payload: Payload,
        seconds: std::ops::Range<usize>,
    ) -> impl Iterator<Item = Message> {
        let message = move |description: &Object, row: &Object| {
            let mut fields = row.clone();
            match payload {
                Payload::Small => {
                    fields.retain(|name, _| ["REPORT_ID", "TIMESTAMP", "vehicleCount"].contains(&&**name))
                }
                Payload::Row => {}
                Payload::Large => {
                    fields.extend(description.clone().into_iter().filter(|(name, _)| !row.contains_key(name)))
                }
            }
            Message {
                subject: format!("traffic.{}", row["REPORT_ID"]),
                json: Value::Object(fields).to_string(),
            }
        };
        seconds.flat_map(move |second| {
            self.0
                .iter()
                .filter_map(move |(description, rows)| Some(message(description, &rows.row(second)?)))
        })
    }
}

pub fn json_lines<'a>(messages: impl IntoIterator<Item = &'a Message>) -> String {
    messages.into_iter().flat_map(|message| [&message.json, "\n"]).collect()
}
