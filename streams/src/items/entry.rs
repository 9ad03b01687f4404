//! An item with what belongs to it alone.

use ripplestream_cells::Time;
use ripplestream_errors::{Error, Result};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

/// An item, with a time and metadata that stay exact when it becomes a link.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry<T> {
    /// The item.
    pub item: T,
    /// When it was taken. Times may come in any order.
    pub time: Option<Time>,
    /// Anything else about it.
    pub metadata: Option<Metadata>,
}

impl<T> Entry<T> {
    /// One with no time and no metadata.
    pub fn new(item: T) -> Self {
        Self { item, time: None, metadata: None }
    }

    /// The same with a time.
    #[must_use]
    pub fn at(self, time: Time) -> Self {
        Self { time: Some(time), ..self }
    }

    /// The same with metadata.
    #[must_use]
    pub fn with(self, metadata: Metadata) -> Self {
        Self { metadata: Some(metadata), ..self }
    }

    /// Its size, given that of its encoded item.
    pub(super) fn size(&self, item_bytes: usize) -> usize {
        let time_bytes = self.time.map_or(0, |time| size_of_val(&time.nanoseconds));
        item_bytes + time_bytes + self.metadata.as_ref().map_or(0, |metadata| metadata.0.len())
    }

    /// The same time and metadata with another form of the item.
    pub(super) fn holding<U>(&self, item: U) -> Entry<U> {
        Entry { item, time: self.time, metadata: self.metadata.clone() }
    }
}

/// JSON on one line, with its numbers as they were written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metadata(pub(super) String);

impl Metadata {
    /// Any value that JSON can hold.
    pub fn new(value: &impl Serialize) -> Result<Self> {
        serde_json::to_string(value).map(Self).map_err(misfit)
    }

    /// Text that is JSON already.
    pub fn from_json(json: &str) -> Result<Self> {
        serde_json::from_str::<IgnoredAny>(json).map_err(misfit)?;
        // JSON has line breaks only between its tokens.
        Ok(Self(json.trim().replace(['\n', '\r'], "")))
    }

    /// The value.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.0).map_err(misfit)
    }

    /// The JSON.
    pub fn as_json(&self) -> &str {
        &self.0
    }
}

fn misfit(error: serde_json::Error) -> Error {
    Error::Data(format!("an item's metadata: {error}"))
}
