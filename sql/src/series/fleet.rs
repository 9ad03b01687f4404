//! Streams that are joined by the names of their columns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use ripplestream_errors::{Error, Result};
use ripplestream_store::Stream;
use ripplestream_timeseries::schema::{UNIT, time_column, widened};

use super::cells::LABEL_TYPE;
use super::{Content, is_on_stream};
use crate::catalog::Named;
use crate::syntax::free_name;
use crate::tables::Notices;

/// The column that has the name of each row's stream.
pub(crate) const STREAM: &str = "stream";

#[derive(Debug)]
pub(crate) struct Fleet {
    pub members: Vec<Member>,
    pub shapes: Vec<Shape>,
    pub columns: Vec<Column>,
    /// Whether its table starts with the column `stream`.
    pub has_labels: bool,
}

#[derive(Debug)]
pub(crate) struct Member {
    pub name: String,
    pub stream: Stream,
    pub shape: usize,
}

/// The columns that some members have alike.
#[derive(Debug)]
pub(crate) struct Shape {
    /// Each as it is stored, by its place in the fleet.
    pub fields: HashMap<usize, Arc<Field>>,
    /// The place in the fleet of its time column.
    pub time: Option<usize>,
    /// The columns whose type no other holds together with the fleet's.
    misfits: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Column {
    /// As the first stream that has it spells it.
    pub name: String,
    /// A type that holds its values in every stream.
    pub kind: DataType,
    /// Its unit, if the streams that give one agree.
    pub unit: Option<String>,
}

impl Fleet {
    /// Each stream comes with its schema.
    pub fn new(streams: Vec<Named>, schemas: &[SchemaRef], has_labels: bool) -> Self {
        let mut fleet = Self { members: Vec::new(), shapes: Vec::new(), columns: Vec::new(), has_labels };
        let (mut shapes, mut places) = (HashMap::new(), HashMap::new());
        for ((name, stream), schema) in streams.into_iter().zip(schemas) {
            let shape =
                *shapes.entry(Arc::as_ptr(schema)).or_insert_with(|| fleet.add_shape(schema, &mut places));
            fleet.members.push(Member { name, stream, shape });
        }
        for (place, column) in fleet.columns.iter_mut().enumerate() {
            let fields = fleet.shapes.iter().filter_map(|shape| shape.fields.get(&place));
            let units: HashSet<&String> = fields.filter_map(|field| field.metadata().get(UNIT)).collect();
            column.unit = units.iter().next().filter(|_| units.len() == 1).map(|unit| (*unit).clone());
            column.kind = in_sql(&column.kind);
        }
        fleet
    }

    /// `places` has the fleet's columns by their names in lower case.
    fn add_shape(&mut self, schema: &Schema, places: &mut HashMap<String, usize>) -> usize {
        let mut shape = Shape { fields: HashMap::new(), time: None, misfits: Vec::new() };
        let time = time_column(schema);
        for (own, (field, name)) in schema.fields().iter().zip(self.names_in_sql(schema)).enumerate() {
            let place = *places.entry(name.to_lowercase()).or_insert_with(|| {
                self.columns.push(Column { name, kind: DataType::Null, unit: None });
                self.columns.len() - 1
            });
            match widest(&self.columns[place].kind, field.data_type()) {
                Some(kind) => self.columns[place].kind = kind,
                None => shape.misfits.push(place),
            }
            shape.fields.insert(place, field.clone());
            shape.time = shape.time.or((time == Some(own)).then_some(place));
        }
        self.shapes.push(shape);
        self.shapes.len() - 1
    }

    /// Names that differ only in letter case all get numbers, so that none is taken for another. So does `stream`.
    fn names_in_sql(&self, schema: &Schema) -> Vec<String> {
        let mut counts = HashMap::<String, usize>::from_iter(self.has_labels.then(|| (STREAM.into(), 1)));
        schema.fields().iter().for_each(|field| *counts.entry(field.name().to_lowercase()).or_default() += 1);
        let mut taken = counts.keys().cloned().collect();
        let name = |field: &Arc<Field>| match counts[&field.name().to_lowercase()] {
            1 => field.name().clone(),
            _ => free_name(field.name(), &mut taken),
        };
        schema.fields().iter().map(name).collect()
    }

    /// That of its table, with names in lower case.
    pub fn schema(&self) -> SchemaRef {
        let label = self.has_labels.then(|| Field::new(STREAM, LABEL_TYPE, false));
        let columns = self.columns.iter().map(|it| Field::new(it.name.to_lowercase(), it.kind.clone(), true));
        Arc::new(Schema::new(Vec::from_iter(label.into_iter().chain(columns))))
    }

    pub fn shape(&self, member: usize) -> &Shape {
        &self.shapes[self.members[member].shape]
    }

    /// The place of the column that a plan calls so.
    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name.to_lowercase() == name)
    }

    /// Filters on the streams' names are settled here. The others only spare some reading.
    pub fn support_for(&self, filter: &Expr) -> TableProviderFilterPushDown {
        if self.has_labels && is_on_stream(filter) {
            TableProviderFilterPushDown::Exact
        } else {
            TableProviderFilterPushDown::Inexact
        }
    }

    /// Fails if these members cannot be read together in these columns, and tells of units that differ.
    pub fn check(&self, members: &[usize], contents: &[Content], notices: &Notices) -> Result<()> {
        let mut shapes = HashSet::new();
        let members =
            Vec::from_iter(members.iter().filter(|&&member| shapes.insert(self.members[member].shape)));
        for content in contents {
            let &Content::Of(place, _) = content else { continue };
            let (Column { name, kind, .. }, mut first_unit) = (&self.columns[place], None);
            for &&member in &members {
                let (stream, shape) = (&self.members[member].name, self.shape(member));
                let Some(field) = shape.fields.get(&place) else { continue };
                if shape.misfits.contains(&place) {
                    return Err(Error::Usage(format!(
                        "column {name:?} holds {} in stream {stream:?}, and {kind} in others; leave out the column or the stream",
                        field.data_type()
                    )));
                }
                let Some(unit) = field.metadata().get(UNIT) else { continue };
                let (other, other_unit) = *first_unit.get_or_insert((stream, unit));
                if unit != other_unit {
                    notices.add(format!(
                        "column {name:?} is in {other_unit} in stream {other:?}, and in {unit} in {stream:?}"
                    ));
                    break;
                }
            }
        }
        Ok(())
    }
}

impl Shape {
    /// The stored name of one of the fleet's columns.
    pub fn name_of(&self, column: usize) -> Option<&str> {
        self.fields.get(&column).map(|field| field.name().as_str())
    }
}

fn widest(a: &DataType, b: &DataType) -> Option<DataType> {
    if a == b || a.is_null() {
        return Some(b.clone());
    }
    let [a, b] = [a, b].map(|kind| Schema::new(vec![Field::new("", kind.clone(), true)]));
    Some(widened(&a, &b).ok()?.field(0).data_type().clone())
}

/// Arithmetic on small integers would wrap, and a column without values must still have a mean.
fn in_sql(kind: &DataType) -> DataType {
    match kind {
        DataType::Null => DataType::Float64,
        _ if kind.is_integer() && *kind != DataType::UInt64 => DataType::Int64,
        _ => kind.clone(),
    }
}
