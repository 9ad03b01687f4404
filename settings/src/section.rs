//! Taking values out of a TOML table, so that every fault names its key and line.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{Fault, Given, Options, Result, Value};

/// The advice for a number that has a comma.
pub const NO_COMMAS: &str = "write numbers without commas, as in 0.5 or 12000";

/// A file's text. No message quotes a line of it, since that may hold a password.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    /// The TOML.
    pub text: &'a str,
    /// What messages call it.
    pub name: &'a str,
    /// Where relative paths start.
    pub folder: &'a Path,
    /// The keys that belong above the first table.
    pub top_keys: &'a [&'a str],
}

/// One table of a [`Document`].
pub struct Section<'a> {
    document: Document<'a>,
    table: DeTable<'a>,
    /// The key in its header. The top has none.
    header: Option<&'a str>,
    /// Where its header is.
    start: usize,
    /// The keys that have been asked for, whether or not they were there.
    known: Vec<String>,
}

/// The text of a file that messages call `name`, without its byte-order mark.
pub fn utf8(bytes: Vec<u8>, name: &str) -> Result<String> {
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| Fault(format!("{name}: this is not UTF-8 text; save it as UTF-8")))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

impl<'a> Document<'a> {
    /// Parses the text, and returns what is at its top.
    pub fn root(self) -> Result<Section<'a>> {
        let table = DeTable::parse(self.text).map_err(|error| {
            let at = error.span().map_or(0, |span| span.start).min(self.text.len());
            let line = self.text.split('\n').nth(self.line(at) - 1).unwrap_or_default();
            let key = line.split_once('=').map(|(key, _)| key.trim());
            let key = key.filter(|key| key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)));
            let reason = match self.text.as_bytes().get(at.saturating_sub(1)..) {
                Some([b'0'..=b'9', b',', b'0'..=b'9', ..]) => NO_COMMAS,
                _ => error.message().trim(),
            };
            self.fault(at, key, format!("this is not TOML: {reason}"))
        })?;
        Ok(Section { document: self, table: table.into_inner(), header: None, start: 0, known: Vec::new() })
    }

    fn line(self, at: usize) -> usize {
        1 + self.text.bytes().take(at).filter(|&byte| byte == b'\n').count()
    }

    fn fault(self, at: usize, key: Option<&str>, message: impl Display) -> Fault {
        let key = key.map_or(String::new(), |key| format!("`{}`: ", key.escape_debug()));
        Fault(format!("{}, line {}: {key}{message}", self.name, self.line(at)))
    }
}

impl<'a> Section<'a> {
    /// A fault of this key, or of the whole table if it lacks the key.
    pub fn fault(&self, key: &str, message: impl Display) -> Fault {
        self.document.fault(self.start_of(key), Some(key), message)
    }

    /// The key's line, or the header's if the table lacks the key.
    pub fn line(&self, key: &str) -> usize {
        self.document.line(self.start_of(key))
    }

    fn start_of(&self, key: &str) -> usize {
        self.table.keys().find(|name| name.get_ref() == key).map_or(self.start, |name| name.span().start)
    }

    /// Whether the key is there.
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

    /// Sets the options that are `is_wanted` from the keys of their names.
    pub fn read(&mut self, options: &mut dyn Options, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let folder = Some(self.document.folder);
        for key in options.declarations().into_iter().map(|it| it.key).filter(|key| is_wanted(key)) {
            self.get(key, |value| options.set(key, Given { value: &value_of(value)?, folder }))?;
        }
        Ok(())
    }

    /// Parses a value that must be text.
    pub fn parsed<T, E: Display>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        self.get(key, |value| parse(&text(value)?).map_err(|fault| fault.to_string()))
    }

    /// Text that is not empty.
    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        self.get(key, text)
    }

    /// One text, or an array of them.
    pub fn texts(&mut self, key: &str) -> Result<Vec<String>> {
        Ok(self.get(key, |value| items(value).map(text).collect())?.unwrap_or_default())
    }

    /// True or false.
    pub fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        self.get(key, |value| value.as_bool().ok_or("give true or false, without quotes"))
    }

    /// A path, which starts at the document's folder if it is relative.
    pub fn path(&mut self, key: &str) -> Result<Option<PathBuf>> {
        let folder = self.document.folder;
        self.parsed(key, |path| resolve(folder, path))
    }

    /// Where relative paths start.
    pub fn folder(&self) -> &'a Path {
        self.document.folder
    }

    /// The tables under `[[key]]`.
    pub fn sections(&mut self, key: &'a str) -> Result<Vec<Section<'a>>> {
        let document = self.document;
        let section = |value: &Spanned<DeValue<'a>>| {
            let table = value.get_ref().as_table()?.clone();
            Some(Section { document, table, header: Some(key), start: value.span().start, known: Vec::new() })
        };
        let sections = self.get(key, |value| {
            let sections = value.as_array().and_then(|array| array.iter().map(section).collect());
            sections.ok_or(format!("start each with [[{key}]], in double brackets"))
        })?;
        Ok(sections.unwrap_or_default())
    }

    /// The table under `[key]`.
    pub fn section(&mut self, key: &'a str) -> Result<Option<Section<'a>>> {
        let (document, start) = (self.document, self.start_of(key));
        let table = self.get(key, |value| {
            value.as_table().cloned().ok_or(format!("start it with [{key}], in single brackets"))
        })?;
        Ok(table.map(|table| Section { document, table, header: Some(key), start, known: Vec::new() }))
    }

    /// Fails at the first key that nothing has asked for. `place` says where it is, such as "in a source".
    pub fn finish(&self, place: &str) -> Result<()> {
        let keys = self.table.keys().filter(|key| !self.known.iter().any(|known| known == key.get_ref()));
        let Some(key) = keys.min_by_key(|key| key.span().start).map(Spanned::get_ref) else { return Ok(()) };
        let plain = key.to_lowercase().replace('-', "_");
        let advice = match nearest(&plain, self.known.iter().map(String::as_str)) {
            _ if let Some(header) = self.header.filter(|_| self.document.top_keys.contains(&&*plain)) => {
                format!("move it above the first [[{header}]]")
            }
            Some(known) => format!("did you mean `{known}`?"),
            None => format!("the keys are {}", self.known.join(", ")),
        };
        Err(self.fault(key, format!("there is no such key {place}; {advice}")))
    }
}

/// The name that a misspelt one was probably meant to be.
pub fn nearest<'a>(given: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = given.to_lowercase();
    let likeness = |name: &&str| (1000.0 * strsim::jaro_winkler(&name.to_lowercase(), &given)) as u32;
    names.into_iter().max_by_key(likeness).filter(|name| likeness(name) > 840)
}

/// A path as it was typed, starting at `folder` if it is relative.
pub fn resolve(folder: &Path, path: &str) -> std::result::Result<PathBuf, &'static str> {
    match path {
        _ if path.starts_with('~') => Err("give the whole path, since ~ is not expanded"),
        _ if path.contains("://") => Err("give a path, and not a URL"),
        _ if path.contains(char::is_control) => Err("a path cannot hold control characters"),
        _ => Ok(folder.join(path)),
    }
}

fn value_of(value: &DeValue) -> Result<Value> {
    Ok(match value {
        DeValue::Boolean(is_on) => Value::Switch(*is_on),
        DeValue::String(text) => Value::text(text),
        DeValue::Array(_) => Value::List(items(value).map(value_of).collect::<Result<_>>()?),
        DeValue::Table(table) => {
            let entries =
                table.iter().map(|(key, value)| Ok((key.get_ref().to_string(), value_of(value.get_ref())?)));
            Value::Map(entries.collect::<Result<_>>()?)
        }
        _ => Value::Number(spelled(value).map_err(Fault)?),
    })
}

fn text(value: &DeValue) -> std::result::Result<String, String> {
    match value.as_str() {
        Some(text) if text.trim().is_empty() => Err("it is empty".into()),
        Some(text) => Ok(text.into()),
        None => Err("give text, in quotes".into()),
    }
}

/// The items of an array, or else the value itself.
pub fn items<'v, 'a>(value: &'v DeValue<'a>) -> impl Iterator<Item = &'v DeValue<'a>> {
    let array = value.as_array();
    array
        .into_iter()
        .flat_map(|array| array.iter().map(Spanned::get_ref))
        .chain(array.is_none().then_some(value))
}

/// Text or a number, as it would be typed after a flag.
pub fn spelled(value: &DeValue) -> std::result::Result<String, String> {
    match value {
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map(|it| it.to_string())
            .map_err(|it| it.to_string()),
        DeValue::Float(number) => Ok(number.as_str().into()),
        DeValue::String(text) => Ok(text.to_string()),
        _ => Err("give a number, or text in quotes".into()),
    }
}
