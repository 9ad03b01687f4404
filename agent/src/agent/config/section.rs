//! Taking values out of a TOML table, so that every fault names its key and line.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::agent::limits::Errors;
use crate::{Error, Result};

/// A configuration's text. No message quotes a line of it, since that may hold a password.
#[derive(Clone, Copy)]
pub(super) struct Document<'a> {
    pub text: &'a str,
    /// What messages call it.
    pub name: &'a str,
    /// Where relative paths start.
    pub folder: &'a Path,
}

pub(super) type Value<'a> = Spanned<DeValue<'a>>;

pub(super) struct Section<'a> {
    document: Document<'a>,
    table: DeTable<'a>,
    /// Where its header is.
    start: usize,
    /// The keys that have been asked for, whether or not they were there.
    known: Vec<String>,
}

impl<'a> Document<'a> {
    pub fn root(self) -> Result<Section<'a>> {
        let table = DeTable::parse(self.text).map_err(|error| {
            let at = error.span().map_or(0, |span| span.start).min(self.text.len());
            let line = self.text.split('\n').nth(self.line(at) - 1).unwrap_or_default();
            let key = line.split_once('=').map(|(key, _)| key.trim());
            let key = key.filter(|key| key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)));
            self.fault(at, key, format!("this is not TOML: {}", error.message().trim()))
        })?;
        Ok(Section { document: self, table: table.into_inner(), start: 0, known: Vec::new() })
    }

    fn line(self, at: usize) -> usize {
        1 + self.text.bytes().take(at).filter(|&byte| byte == b'\n').count()
    }

    fn fault(self, at: usize, key: Option<&str>, message: impl Display) -> Error {
        let key = key.map_or(String::new(), |key| format!("`{}`: ", key.escape_debug()));
        Error::Usage(format!("{}, line {}: {key}{message}", self.name, self.line(at)))
    }
}

impl<'a> Section<'a> {
    /// A fault of this key, or of the whole table if it lacks the key.
    pub fn fault(&self, key: &str, message: impl Display) -> Error {
        let at = self.table.iter().find(|(name, _)| name.get_ref() == key).map(|(name, _)| name.span().start);
        self.document.fault(at.unwrap_or(self.start), Some(key), message)
    }

    pub fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    /// Converts the key's value, if it is there.
    pub fn get<T, E: Display>(
        &mut self,
        key: &str,
        convert: impl FnOnce(&DeValue<'a>) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        self.known.push(key.into());
        let converted = self.table.get(key).map(|value| convert(value.get_ref()));
        converted.transpose().map_err(|fault| self.fault(key, fault))
    }

    /// Parses a value that must be text.
    pub fn parsed<T, E: Display>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        self.get(key, |value| parse(&text(value)?).map_err(|fault| fault.to_string()))
    }

    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        self.get(key, text)
    }

    /// One text, or an array of them.
    pub fn texts(&mut self, key: &str) -> Result<Vec<String>> {
        Ok(self.get(key, |value| items(value).map(text).collect())?.unwrap_or_default())
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        self.get(key, |value| value.as_bool().ok_or("give true or false, without quotes"))
    }

    pub fn path(&mut self, key: &str) -> Result<Option<PathBuf>> {
        let folder = self.document.folder;
        self.parsed(key, |path| resolve(folder, path))
    }

    pub fn folder(&self) -> &'a Path {
        self.document.folder
    }

    /// A bound, or a table of them by field.
    pub fn errors(&mut self, key: &str) -> Result<Errors> {
        let mut errors = Errors::default();
        self.get(key, |value| add_errors(&mut errors, None, value))?;
        Ok(errors)
    }

    /// The tables under `[[key]]`.
    pub fn sections(&mut self, key: &str) -> Result<Vec<Section<'a>>> {
        let document = self.document;
        let section = |value: &Value<'a>| {
            let table = value.get_ref().as_table()?.clone();
            Some(Section { document, table, start: value.span().start, known: Vec::new() })
        };
        let sections = self.get(key, |value| {
            let sections = value.as_array().and_then(|array| array.iter().map(section).collect());
            sections.ok_or(format!("start each with [[{key}]], in double brackets"))
        })?;
        Ok(sections.unwrap_or_default())
    }

    /// Fails at the first key that nothing has asked for. `place` says where it is, such as "in a source".
    pub fn finish(&self, place: &str) -> Result<()> {
        let keys = self.table.keys().filter(|key| !self.known.iter().any(|known| known == key.get_ref()));
        let Some(key) = keys.min_by_key(|key| key.span().start).map(Spanned::get_ref) else { return Ok(()) };
        let plain = key.to_lowercase().replace('-', "_");
        let likeness = |known: &&String| (1000.0 * strsim::jaro_winkler(known, &plain)) as u32;
        let advice = match self.known.iter().max_by_key(likeness).filter(|known| likeness(known) > 840) {
            _ if self.start > 0 && super::TOP_KEYS.contains(&&*plain) => {
                "move it above the first [[source]]".into()
            }
            Some(known) => format!("did you mean `{known}`?"),
            None => format!("the keys are {}", self.known.join(", ")),
        };
        Err(self.fault(key, format!("there is no such key {place}; {advice}")))
    }
}

pub(super) fn resolve(folder: &Path, path: &str) -> std::result::Result<PathBuf, &'static str> {
    match path {
        _ if path.starts_with('~') => Err("give the whole path, since ~ is not expanded"),
        _ if path.contains("://") => Err("give a path, and not a URL"),
        _ if path.contains(char::is_control) => Err("a path cannot hold control characters"),
        _ => Ok(folder.join(path)),
    }
}

fn text(value: &DeValue) -> std::result::Result<String, String> {
    match value.as_str() {
        Some(text) if text.trim().is_empty() => Err("it is empty".into()),
        Some(text) => Ok(text.into()),
        None => Err("give text, in quotes".into()),
    }
}

/// The items of an array, or else the value itself.
pub(super) fn items<'v, 'a>(value: &'v DeValue<'a>) -> impl Iterator<Item = &'v DeValue<'a>> {
    let array = value.as_array();
    array
        .into_iter()
        .flat_map(|array| array.iter().map(Spanned::get_ref))
        .chain(array.is_none().then_some(value))
}

/// Text or a number, as it would be typed after a flag.
pub(super) fn spelled(value: &DeValue) -> std::result::Result<String, String> {
    match value {
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map(|it| it.to_string())
            .map_err(|it| it.to_string()),
        DeValue::Float(number) => Ok(number.as_str().into()),
        DeValue::String(text) => Ok(text.to_string()),
        _ => Err("give a number, or text in quotes".into()),
    }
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
