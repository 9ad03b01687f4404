//! Messages as rows, and rows as messages again.
//!
//! The metadata keys and the JSON of a [`Form`] are part of the format, which `docs/formats/series.md` specifies.

mod intake;
mod json;
mod line;
mod payload;
mod reading;
mod rows;
mod sparkplug;
mod time;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use self::intake::append_messages;
pub(crate) use self::payload::{Parts, restore};
pub use self::rows::measurements;
pub use self::sparkplug::{forget_births, stream_for};
use self::time::Spelling;

/// The schema's metadata has the form of the stream's first message under this key.
const USUAL_FORM: &str = "ripplestream.form";
/// A column with this key holds the field at that JSON Pointer. Any other holds the field of its name.
const FIELD: &str = "ripplestream.field";
/// A column with this key holds JSON, and not the content of a string.
const JSON: &str = "ripplestream.json";
/// A column with this key holds Kafka's message keys.
const KEY: &str = "ripplestream.key";
/// A column with this key holds something that a message has beside its values, such as a tag or a sequence number.
const ENVELOPE: &str = "ripplestream.envelope";

/// The field that a bare value is stored as.
const BARE: &str = "/value";

/// What it takes, beside a row's values, to spell its message as it came.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Form {
    /// The payload is one value, and no object.
    #[serde(skip_serializing_if = "is_false")]
    bare: bool,
    /// That value is text, as a string of JSON.
    #[serde(skip_serializing_if = "is_false")]
    quoted: bool,
    /// The payload, if it is a boolean that is not in lower case.
    #[serde(skip_serializing_if = "Option::is_none")]
    literal: Option<String>,
    /// The field that has the time, unless the row's time is that of its arrival.
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<(String, Spelling)>,
    /// The fields that are `null`, as opposed to absent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    nulls: Vec<String>,
    /// The key is not text, and is stored in hexadecimal.
    #[serde(skip_serializing_if = "is_false")]
    hex_key: bool,
    /// The fields that are a word such as `nan` without quotes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unquoted: Vec<String>,
    /// The payload is a line of InfluxDB's protocol, whose fields of integers have these letters.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<BTreeMap<String, char>>,
    /// The payload is Sparkplug's, and is this without its values, in hexadecimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    sparkplug: Option<String>,
    /// The row is of the same message as the one before it.
    #[serde(skip_serializing_if = "is_false")]
    continues: bool,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl Form {
    /// What the next messages of the same sender are likely to share with this one.
    fn lasting(&self) -> Self {
        let Self { bare, quoted, time, hex_key, line, .. } = self.clone();
        Self { bare, quoted, time, hex_key, line, ..Self::default() }
    }

    fn to_json(&self) -> String {
        serde_json::to_string(self).expect("plain data always encodes")
    }
}

/// The JSON Pointer of a key in the object at `parent`.
fn pointer(parent: &str, key: &str) -> String {
    if key.contains(['~', '/']) {
        return [parent, "/", &key.replace('~', "~0").replace('/', "~1")].concat();
    }
    [parent, "/", key].concat()
}

/// The keys that lead to a field.
fn keys(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"))
}

/// A field's name as users give it, such as `energy.power`.
fn dotted(pointer: &str) -> String {
    keys(pointer).collect::<Vec<_>>().join(".")
}

/// The pointer of the field that a column holds.
fn pointer_of(column: &arrow_schema::Field) -> String {
    column.metadata().get(FIELD).cloned().unwrap_or_else(|| pointer("", column.name()))
}
