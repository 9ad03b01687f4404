//! Error bounds as a configuration gives them.

use ripplestream_settings::{Result, Section, spelled};
use toml::de::DeValue;

use crate::agent::limits::Errors;

/// A bound, or a table of them by field.
pub(super) fn read(section: &mut Section, key: &str) -> Result<Errors> {
    let mut errors = Errors::default();
    section.get(key, |value| add_errors(&mut errors, None, value))?;
    Ok(errors)
}

fn add_errors(
    errors: &mut Errors,
    field: Option<String>,
    value: &DeValue,
) -> std::result::Result<(), String> {
    if let Some(table) = value.as_table() {
        return table.iter().try_for_each(|(key, value)| {
            let name = field
                .as_ref()
                .map_or(key.get_ref().to_string(), |outer| format!("{outer}.{}", key.get_ref()));
            add_errors(errors, Some(name), value.get_ref())
        });
    }
    let text = spelled(value)
        .map_err(|_| r#"give a bound such as 0.5 or "2%", or a table such as { flow = 0.5 }"#)?;
    let bound = text.parse().map_err(|error: ripplestream_timeseries::Error| error.to_string())?;
    match field {
        Some(field) => errors.named.push((field, bound)),
        None => errors.bare = Some(bound),
    }
    Ok(())
}
