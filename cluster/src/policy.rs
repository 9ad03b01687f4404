//! What a task asks of a device, and what an initiator asks of all of them.

use std::fmt;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Properties, Result};

const OPERATORS: [&str; 8] = ["=", "!=", "<", "<=", ">", ">=", "in", "has"];
const MAX_FILE_BYTES: u64 = 16 << 20;

/// A condition on one of a device's properties. In JSON it is `[property, operator, value]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Requirement(String, String, Value);

impl Requirement {
    /// The operators are `=`, `!=`, `<`, `<=`, `>`, `>=`, `in` (a list of values) and `has` (a member of a list, a key
    /// of a map, or a part of a text). Text is compared without regard to case. A device that lacks the property meets
    /// no requirement on it.
    pub fn new(property: &str, operator: &str, value: impl Into<Value>) -> Result<Self> {
        let operator = match operator.trim().to_lowercase() {
            operator if operator == "==" => "=".into(),
            operator => operator,
        };
        let requirement = Self(property.trim().into(), operator, value.into());
        let fault = match (requirement.1.as_str(), &requirement.2) {
            (operator, _) if !OPERATORS.contains(&operator) => {
                format!("the operators are {}", OPERATORS.join(" "))
            }
            ("<" | "<=" | ">" | ">=", value) if !value.is_number() => {
                "give a number, without quotes or unit".into()
            }
            ("in", value) if !value.is_array() => "give a list of values".into(),
            (operator, value) if operator != "in" && !is_plain(value) => {
                "give text, a number, true or false".into()
            }
            _ => return Ok(requirement),
        };
        Err(Error::Usage(format!("{requirement}: {fault}")))
    }

    /// Says why a device does not meet it.
    pub(crate) fn check(&self, properties: &Properties) -> std::result::Result<(), String> {
        let Self(property, operator, wanted) = self;
        let actual = properties.get(property).ok_or_else(|| format!("it has no property {property:?}"))?;
        let order = || {
            let number = actual.as_f64().or_else(|| actual.as_str()?.parse().ok());
            let order = number.zip(wanted.as_f64()).and_then(|(a, b)| a.partial_cmp(&b));
            order.ok_or_else(|| format!("its {property:?} is {actual}, which is no number"))
        };
        let holds = match operator.as_str() {
            "=" => is_same(actual, wanted),
            "!=" => !is_same(actual, wanted),
            "<" => order()?.is_lt(),
            "<=" => order()?.is_le(),
            ">" => order()?.is_gt(),
            ">=" => order()?.is_ge(),
            "in" => has(wanted, actual),
            _ => has(actual, wanted),
        };
        if holds { Ok(()) } else { Err(format!("it fails {self}")) }
    }
}

fn has(whole: &Value, part: &Value) -> bool {
    match whole {
        Value::Array(members) => members.iter().any(|member| is_same(member, part)),
        Value::Object(map) => map.keys().any(|key| is_same(&key.as_str().into(), part)),
        Value::String(text) => {
            text.to_lowercase().contains(&part.as_str().map_or_else(|| part.to_string(), str::to_lowercase))
        }
        _ => is_same(whole, part),
    }
}

pub(crate) fn is_plain(value: &Value) -> bool {
    value.is_string() || value.is_number() || value.is_boolean()
}

/// A number typed as text is that number, since a flag cannot tell the two apart.
pub(crate) fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::String(a), Value::String(b)) => a.to_lowercase() == b.to_lowercase(),
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::String(text), other) | (other, Value::String(text)) => text
            .to_lowercase()
            .parse::<Value>()
            .is_ok_and(|value| !value.is_string() && is_same(&value, other)),
        _ => a == b,
    }
}

impl TryFrom<Value> for Requirement {
    type Error = Error;

    fn try_from(json: Value) -> Result<Self> {
        match json.as_array().map(Vec::as_slice) {
            Some([Value::String(property), Value::String(operator), value]) => {
                Self::new(property, operator, value.clone())
            }
            _ => {
                Err(Error::Usage(r#"give a list of requirements, such as [["power", "=", "mains"]]"#.into()))
            }
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.0.escape_debug(), self.1.escape_debug(), self.2)
    }
}

/// Requirements that a device must meet to be used for any task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = r#"a policy, such as {"name": "near", "require": [["round_trip_ms", "<", 50]]}"#
)]
pub struct Policy {
    name: String,
    require: Vec<Requirement>,
}

impl Policy {
    /// A policy, with a name for messages.
    pub fn new(name: &str, require: Vec<Requirement>) -> Self {
        Self { name: name.into(), require }
    }

    /// Reads a JSON file that holds one policy, or a list of them.
    pub fn load(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        let (path, text) = (path.as_ref(), read_text(path.as_ref())?);
        match text.trim_start().strip_prefix('[') {
            Some(rest) if rest.trim_start().starts_with('[') => {
                Err(Error::Usage(format!(r#"{}: give {{"name": "...", "require": [...]}}"#, path.display())))
            }
            Some(_) => parse_json(path, &text),
            None => parse_json(path, &text).map(|policy| vec![policy]),
        }
    }

    pub(crate) fn check(&self, properties: &Properties) -> std::result::Result<(), String> {
        let verdict = self.require.iter().try_for_each(|requirement| requirement.check(properties));
        verdict.map_err(|reason| format!("{reason}, of the policy {:?}", self.name))
    }
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    use std::io::Read;
    let (name, mut bytes) = (path.display().to_string(), Vec::new());
    let read =
        std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Error::Usage(format!("{name}: {error}")))? as u64 > MAX_FILE_BYTES {
        return Err(Error::Usage(format!("{name}: this is larger than 16 MiB")));
    }
    ripplestream_settings::utf8(bytes, &name).map_err(|fault| Error::Usage(fault.0))
}

pub(crate) fn parse_json<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Error::Usage(format!("{}: {error}", path.display())))
}
