//! What a stream says of itself beside its rows: units, tags, a data frame's `attrs`, and its last bounds.
//!
//! It is one small record that is pinned to the stream, so it outlives pruning and goes with the stream.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};
use ripplestream_errors::{Error, Result, unless_lost};
use ripplestream_store::{RecordId, Stream, Transaction};
use ripplestream_streams::tally::to_bytes;
use ripplestream_timeseries::schema::{ATTRS, TAGS, UNIT, find_column};
use serde::{Deserialize, Serialize};

use super::{Bound, Options};

/// The track that the record is pinned to, and its role.
pub(crate) const DESCRIPTION: u8 = 4;
const MAX_BYTES: usize = 1 << 20;

/// Postcard encodes it, so the order of its fields is part of the format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Description {
    /// By column.
    pub units: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    /// A JSON object.
    attrs: Option<String>,
    /// Those of the last write that had any, if a write without any has followed.
    pub bounds: Vec<(String, Bound)>,
}

impl Description {
    pub fn of(stream: &Stream) -> Result<Self> {
        let Some(record) = stream.pinned(DESCRIPTION) else { return Ok(Self::default()) };
        let Some(bytes) = unless_lost(stream.chain().read(record))? else { return Ok(Self::default()) };
        Ok(postcard::from_bytes(&bytes).map_err(|error| stream.chain().undecodable(record, error))?)
    }

    /// What the metadata of a table says.
    pub fn of_table(schema: &Schema) -> Self {
        let unit = |field: &Arc<Field>| Some((field.name().clone(), field.metadata().get(UNIT)?.clone()));
        let tags = schema.metadata().get(TAGS).and_then(|json| serde_json::from_str(json).ok());
        Self {
            units: schema.fields().iter().filter_map(unit).collect(),
            tags: tags.unwrap_or_default(),
            attrs: schema.metadata().get(ATTRS).filter(|json| *json != "{}").cloned(),
            bounds: Vec::new(),
        }
    }

    /// Adds what a table says, for a stream that will have this schema.
    pub fn add(&mut self, table: &Self, schema: &Schema, options: &Options) -> Result<()> {
        self.tags.extend(table.tags.clone());
        self.attrs = table.attrs.clone().or(self.attrs.take());
        self.add_units(table, schema, &options.units)
    }

    /// Adds a table's units alone. A column cannot change its unit that way, unless the user has `given` one.
    pub fn add_units(&mut self, table: &Self, schema: &Schema, given: &[(String, String)]) -> Result<()> {
        for (column, unit) in &table.units {
            let name = spelled(schema, column)?;
            let is_given = given.iter().any(|(column, _)| column.to_lowercase() == name.to_lowercase());
            match self.units.get(name) {
                Some(own) if own != unit && !is_given => {
                    return Err(Error::Data(format!(
                        "column {name:?} is in {unit} here, and in {own} in the stream; if those are the same, say which to keep with --unit"
                    )));
                }
                _ => self.units.insert(name.clone(), unit.clone()),
            };
        }
        Ok(())
    }

    /// Sets the units and tags that the user has given. An empty one is taken off.
    pub fn set(&mut self, schema: &Schema, options: &Options) -> Result<()> {
        for (column, unit) in &options.units {
            self.units.insert(spelled(schema, column)?.clone(), unit.clone());
        }
        self.tags.extend(options.tags.iter().cloned());
        self.units.retain(|_, unit| !unit.is_empty());
        self.tags.retain(|_, value| !value.is_empty());
        Ok(())
    }

    /// A schema with it in its metadata.
    pub fn on(&self, schema: &SchemaRef) -> SchemaRef {
        let field = |field: &Arc<Field>| {
            let mut field = Field::clone(field);
            let unit = self.units.get(field.name()).cloned();
            field.metadata_mut().extend(unit.map(|unit| (UNIT.to_owned(), unit)));
            field
        };
        let mut metadata = schema.metadata().clone();
        metadata.extend(
            (!self.tags.is_empty()).then(|| (TAGS.to_owned(), serde_json::json!(self.tags).to_string())),
        );
        metadata.extend(self.attrs.clone().map(|attrs| (ATTRS.to_owned(), attrs)));
        Arc::new(Schema::new_with_metadata(Vec::from_iter(schema.fields().iter().map(field)), metadata))
    }
}

fn spelled<'a>(schema: &'a Schema, column: &str) -> Result<&'a String> {
    Ok(schema.field(find_column(schema.fields().iter().map(|field| field.name().as_str()), column)?).name())
}

/// The descriptions that a transaction has put, so that streams which are alike share one record.
#[derive(Default)]
pub(crate) struct Descriptions(HashMap<Vec<u8>, RecordId>);

impl Descriptions {
    /// Changes a stream's description. It writes nothing if that stays the same.
    pub fn change(
        &mut self,
        transaction: &mut Transaction,
        name: &str,
        change: impl FnOnce(&mut Description) -> Result<()>,
    ) -> Result<()> {
        let Some(stream) = transaction.stream(name) else { return Ok(()) };
        let (id, old) = (stream.id(), Description::of(&stream)?);
        drop(stream);
        let mut new = old.clone();
        change(&mut new)?;
        if new == old {
            return Ok(());
        }
        let bytes = to_bytes(&new);
        if bytes.len() > MAX_BYTES {
            return Err(Error::Data(format!(
                "the units, tags and attrs of {name:?} pass the limit of 1 MiB"
            )));
        }
        let record = match self.0.get(&bytes) {
            Some(&known) => known,
            None => transaction.put(DESCRIPTION, &bytes, &[], &[])?,
        };
        self.0.insert(bytes, record);
        Ok(transaction.pin(id, DESCRIPTION, record)?)
    }
}
