//! Reading a worker's options.

use ripplestream_settings::units::parse_quantity;
use ripplestream_settings::{Fault, Given, Result, Value};
use serde_json::json;

use super::Worker;

pub fn share(given: Given) -> Result<f64> {
    let share = parse_quantity(given.text()?, &[("%", 0.01), ("", 1.0)]);
    share
        .filter(|share| (0.01..=1.0).contains(share))
        .ok_or_else(|| Fault::new("give from 1% to 100%, or from 0.01 to 1"))
}

pub fn charge(given: Given) -> Result<f64> {
    let charge = parse_quantity(given.text()?, &[("%", 1.0), ("", 1.0)]);
    charge
        .filter(|charge| (0.0..=100.0).contains(charge))
        .ok_or_else(|| Fault::new("give a percentage, such as 20%"))
}

/// They are a map, or each is `NAME=VALUE`.
pub fn add_properties(worker: &mut Worker, given: Given) -> Result<()> {
    if let Value::Map(entries) = given.value {
        worker.properties.extend(entries.iter().map(|(name, value)| (name.clone(), json!(value))));
        return Ok(());
    }
    for pair in given.items() {
        let (name, value) = pair.text()?.split_once('=').ok_or_else(|| Fault::new("give NAME=VALUE"))?;
        worker.properties.insert(name.trim().into(), typed(value.trim()));
    }
    Ok(())
}

/// A number, `true`, `false` or a list if the text is one in JSON, and else the text. A number that would be spelled
/// otherwise, as the version 1.10 would, stays text.
fn typed(text: &str) -> serde_json::Value {
    let is_same =
        |parsed: &serde_json::Value| parsed.as_number().is_none_or(|number| number.to_string() == text);
    text.parse().ok().filter(is_same).unwrap_or_else(|| text.into())
}
