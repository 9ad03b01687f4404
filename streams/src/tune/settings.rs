//! The options that vary between trials.

use std::fmt;

use ripplestream_errors::{Result, Spelling};
use ripplestream_settings::{Options, Value};
use serde::{Serialize, Serializer};

/// Some options of a write, by their keys. It displays as flags of `ingest`, quoted for a shell.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings(Vec<(&'static str, Value)>);

impl Settings {
    /// Adds an option.
    #[must_use]
    pub fn with(mut self, key: &'static str, value: Value) -> Self {
        self.0.push((key, value));
        self
    }

    /// Sets these options in those of a write, such as `IngestOptions` or `series::Options`.
    pub fn apply(&self, options: &mut dyn Options) -> Result<()> {
        self.0.iter().try_for_each(|(key, value)| Ok(options.set(key, value.given()).map(drop)?))
    }

    /// An option that is one number.
    pub fn number(&self, key: &str) -> Option<f64> {
        self.0.iter().find(|(own, _)| *own == key)?.1.given().parsed().ok()
    }

    /// The settings as this caller would give them.
    pub fn spelled(&self, spelling: Spelling) -> String {
        if spelling == Spelling::Flag {
            return self.to_string();
        }
        let keywords = self.0.iter().map(|(key, value)| format!("{key}={}", literal(value)));
        keywords.collect::<Vec<_>>().join(", ")
    }

    /// The options that are one number each.
    pub(super) fn numbers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.0.iter().filter_map(|(key, value)| match value {
            Value::Number(number) => Some((*key, number.as_str())),
            _ => None,
        })
    }

    /// The limit of a column, if there is an option that has one for each.
    pub(super) fn limit_of(&self, column: &str) -> Option<&str> {
        let limits = self
            .0
            .iter()
            .find_map(|(_, value)| if let Value::Map(map) = value { Some(map) } else { None })?;
        let own = limits.iter().find(|(name, _)| name == column);
        Some(own.and_then(|(_, limit)| limit.given().text().ok()).unwrap_or("0"))
    }
}

fn literal(value: &Value) -> String {
    match value {
        Value::Number(number) => number.clone(),
        Value::Map(entries) => {
            let entries = entries
                .iter()
                .map(|(key, value)| format!("{}: {}", literal(&Value::text(key)), literal(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        other => serde_json::json!(other).to_string(),
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |value: &Value| value.given().text().unwrap_or_default().to_owned();
        let mut flags = Vec::new();
        for (key, value) in &self.0 {
            let words = match value {
                Value::Map(entries) => {
                    entries.iter().map(|(name, value)| format!("{name}={}", text(value))).collect()
                }
                single => vec![text(single)],
            };
            flags.extend(words.iter().map(|word| format!("--{} {}", key.replace('_', "-"), quoted(word))));
        }
        f.write_str(&flags.join(" "))
    }
}

fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "=%._-".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// The keys are the keywords of Python's writes, and of the agent's configuration.
impl Serialize for Settings {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}
