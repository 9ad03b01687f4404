//! An option's value, whoever gave it.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

use crate::{Fault, Result, resolve, units};

/// What follows a flag, a keyword or a key.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// True or false.
    Switch(bool),
    /// A number, as it was written.
    Number(String),
    /// Text, or a path.
    Text(OsString),
    /// Several values.
    List(Vec<Value>),
    /// Values by name.
    Map(Vec<(String, Value)>),
}

impl Value {
    /// Anything that displays, as text.
    pub fn text(text: impl Display) -> Self {
        Self::Text(text.to_string().into())
    }

    /// A number.
    pub fn number(number: impl Display) -> Self {
        Self::Number(number.to_string())
    }

    /// The value, with its paths starting at the current folder.
    pub fn given(&self) -> Given<'_> {
        Given { value: self, folder: None }
    }
}

/// A value on its way into an option. Its methods convert it, or say what to give instead.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    /// The value.
    pub value: &'a Value,
    /// Where relative paths start, if it is from a file.
    pub folder: Option<&'a Path>,
}

impl<'a> Given<'a> {
    /// The items of a list, or else the value itself.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let items = match self.value {
            Value::List(items) => &items[..],
            single => std::slice::from_ref(single),
        };
        items.iter().map(move |value| Self { value, ..self })
    }

    /// True or false.
    pub fn switch(self) -> Result<bool> {
        match self.value {
            Value::Switch(is_on) => Ok(*is_on),
            _ => Err(Fault::new("give true or false, without quotes")),
        }
    }

    /// Text, or a number as it was written.
    pub fn text(self) -> Result<&'a str> {
        match self.value {
            Value::Number(number) => Ok(number),
            Value::Text(text) => text.to_str().ok_or_else(|| Fault::new("give text in UTF-8")),
            _ => Err(Fault::new("give one number, or text in quotes")),
        }
    }

    /// Whatever parses from text.
    pub fn parsed<T: FromStr<Err: Display>>(self) -> Result<T> {
        self.text()?.parse().map_err(Fault::new)
    }

    /// Whatever parses from text, of which several may stand between commas.
    pub fn separated<T: FromStr<Err: Display>>(self) -> Result<Vec<T>> {
        let texts = self.items().map(Self::text).collect::<Result<Vec<_>>>()?;
        texts.iter().flat_map(|text| text.split(',')).map(|text| text.parse().map_err(Fault::new)).collect()
    }

    /// A file or a folder.
    pub fn path(self) -> Result<PathBuf> {
        match (self.value, self.folder) {
            (Value::Text(path), None) => Ok(path.into()),
            (Value::Text(path), Some(_)) if path.is_empty() => Err(Fault::new("it is empty")),
            (Value::Text(_), Some(folder)) => resolve(folder, self.text()?).map_err(Fault::new),
            _ => Err(Fault::new("give a path, in quotes")),
        }
    }

    /// Bytes, from such as `500MB`.
    pub fn size<T: TryFrom<u64>>(self) -> Result<T> {
        units::parse_size(self.text()?)?.try_into().map_err(|_| Fault::new("it is too large"))
    }

    /// Bytes a second, from such as `2Mbit/s`.
    pub fn rate(self) -> Result<NonZero<u64>> {
        units::parse_rate(self.text()?)
    }

    /// From such as `15m`.
    pub fn duration(self) -> Result<Duration> {
        match self.value {
            Value::Number(number) if number != "0" => {
                Err(Fault::new(r#"give a length of time with its unit, in quotes, such as "30s" or "7d""#))
            }
            _ => units::parse_duration(self.text()?),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        match self {
            Self::Switch(is_on) => serializer.serialize_bool(*is_on),
            Self::Number(number) => match number.parse() {
                Ok(whole) => serializer.serialize_i64(whole),
                Err(_) => serializer.serialize_f64(number.parse().unwrap_or(f64::NAN)),
            },
            Self::Text(text) => serializer.serialize_str(&text.to_string_lossy()),
            Self::List(items) => serializer.collect_seq(items),
            Self::Map(entries) => serializer.collect_map(entries.iter().map(|(key, value)| (key, value))),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("true, false, a number, text, a list or a map")
    }

    fn visit_bool<E: de::Error>(self, is_on: bool) -> std::result::Result<Value, E> {
        Ok(Value::Switch(is_on))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> std::result::Result<Value, E> {
        Ok(Value::number(number))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> std::result::Result<Value, E> {
        Ok(Value::number(number))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> std::result::Result<Value, E> {
        Ok(Value::number(number))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> std::result::Result<Value, E> {
        Ok(Value::text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<Value, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<std::result::Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> std::result::Result<Value, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose());
        entries.collect::<std::result::Result<_, _>>().map(Value::Map)
    }
}
