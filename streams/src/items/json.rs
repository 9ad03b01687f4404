//! Entries as JSON, for files and messages.
//!
//! An object's field `item` has the item, its time field the time, and all the others are metadata. An object without
//! that field is itself the item, less its time, and any other JSON is a bare item.

use ripplestream_cells::{Time, is_surely_the_time, time_field};
use ripplestream_errors::{Error, Result};
use serde_json::Value;

use super::{Entry, ItemPlugin, Metadata};
use crate::messages::Clock;

const ITEM: &str = "item";
const METADATA: &str = "metadata";

/// An object's fields, each with its JSON.
type Fields<'a> = Vec<(String, &'a str)>;

/// How a plugin's entries are read.
pub(super) struct Parser<'a, P> {
    pub plugin: &'a P,
    pub item_field: Option<&'a str>,
}

impl<P: ItemPlugin> Parser<'_, P> {
    /// `extra` is one more field of the metadata, with its JSON.
    pub fn parse(&self, json: &str, clock: &Clock, extra: Option<(&str, &str)>) -> Result<Entry<P::Item>> {
        let is_object = json.starts_with('{');
        let mut fields = if is_object { fields_of(json)? } else { Vec::new() };
        let time = take_time(&mut fields, clock)?;
        let item =
            match take(&mut fields, self.item_field.unwrap_or(ITEM)).or_else(|| take(&mut fields, ITEM)) {
                Some(item) => self.item(item)?,
                None if is_object => self.take_item(&mut fields)?,
                None => self.item(json)?,
            };
        fields.extend(extra.map(|(name, json)| (name.into(), json)));
        let metadata = match &fields[..] {
            [] => None,
            [(name, json)] if name == METADATA => Some(Metadata::from_json(json)?),
            _ => Some(Metadata::from_json(&object(&fields))?),
        };
        Ok(Entry { item, time, metadata })
    }

    fn item(&self, json: &str) -> Result<P::Item> {
        let item = self.plugin.parse_json(json);
        item.map_err(|error| error.about(format_args!("it has no item of {}", self.plugin.kind())))
    }

    /// Makes the item of all the fields, and leaves those that it has no place for, so that none is lost.
    fn take_item(&self, fields: &mut Fields) -> Result<P::Item> {
        let item = self.item(&object(fields))?;
        let json = self.plugin.to_json(&item)?;
        let own = fields_of(&json).unwrap_or_default();
        fields.retain(|(name, _)| own.iter().all(|(taken, _)| taken != name));
        Ok(item)
    }
}

/// An entry as one line, without its end.
pub(super) fn line<P: ItemPlugin>(plugin: &P, entry: &Entry<P::Item>) -> Result<String> {
    let time = entry.time.map(|time| format!("\"{time}\""));
    let item = plugin.to_json(&entry.item)?;
    let fields = [
        ("time", time.as_deref()),
        (ITEM, Some(&*item)),
        (METADATA, entry.metadata.as_ref().map(Metadata::as_json)),
    ];
    Ok(object(&fields.into_iter().filter_map(|(name, json)| Some((name.into(), json?))).collect()))
}

fn fields_of(json: &str) -> Result<Fields<'_>> {
    let members = ripplestream_cells::fields(json.as_bytes())
        .map_err(|error| Error::Data(format!("it is not JSON: {error}")))?;
    Ok(members.into_iter().map(|(name, value)| (name, value.get())).collect())
}

fn take<'a>(fields: &mut Fields<'a>, name: &str) -> Option<&'a str> {
    let exact = fields.iter().position(|(own, _)| own == name);
    let place = exact.or_else(|| fields.iter().position(|(own, _)| own.eq_ignore_ascii_case(name)))?;
    Some(fields.remove(place).1)
}

fn take_time(fields: &mut Fields, clock: &Clock) -> Result<Option<Time>> {
    let name = match &clock.field {
        Some(name) if name.eq_ignore_ascii_case("none") => None,
        Some(name) => Some(name.clone()),
        None => {
            let likely = time_field(fields.iter().map(|(name, _)| name.as_str())).map(|place| &fields[place]);
            let is_it = |(name, json): &&(String, &str)| {
                is_surely_the_time(name) || Time::from_json(json, clock.unit).is_ok()
            };
            likely.filter(is_it).map(|(name, _)| name.clone())
        }
    };
    let Some(json) = name.as_ref().and_then(|name| take(fields, name)).filter(|json| *json != "null") else {
        return Ok(None);
    };
    let misread = |fault| Error::Data(format!("its field {:?} {fault}", name.unwrap_or_default()));
    Time::from_json(json, clock.unit).map(Some).map_err(misread)
}

fn object(fields: &Fields) -> String {
    let members: Vec<String> =
        fields.iter().map(|(name, json)| format!("{}:{json}", Value::from(&**name))).collect();
    format!("{{{}}}", members.join(","))
}
