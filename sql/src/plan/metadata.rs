//! The schema of an answer: its columns' spellings, units and bounds.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};
use ripplestream_errors::Result;
use ripplestream_series::Bound;
use ripplestream_timeseries::schema::{BOUND, UNIT};

use super::lineage::{column_in, find, series_of, step};
use crate::series::{Fleet, SeriesTable};
use crate::syntax::Spellings;

/// The schema's metadata has under this key the bounds of each stored column that was read, as a JSON object.
pub(crate) const BOUNDS: &str = "ripplestream.bounds";

/// With names as the user and the streams spell them, and in types that every reader of Arrow has.
pub(crate) fn plain_schema(planned: &Schema, spellings: &Spellings) -> SchemaRef {
    let names = spellings.columns(planned.fields().iter().map(|field| field.name()));
    let field = |(field, name): (&Arc<Field>, String)| match field.data_type() {
        DataType::Utf8View | DataType::Dictionary(..) => Field::new(name, DataType::Utf8, true),
        kind => Field::new(name, kind.clone(), true),
    };
    Arc::new(Schema::new(Vec::from_iter(planned.fields().iter().zip(names).map(field))))
}

/// The schema with units and bounds, once the plan's scans have been planned.
pub(crate) fn described(schema: &Schema, plan: &LogicalPlan) -> Result<SchemaRef> {
    let mut tables = Vec::new();
    let _ = plan.apply_with_subqueries(|node| {
        tables.extend(series_of(node));
        Ok(TreeNodeRecursion::Continue)
    });
    let mut bounds = HashMap::<*const Fleet, BTreeMap<usize, Vec<Bound>>>::new();
    let mut by_name = BTreeMap::<&str, Vec<Bound>>::new();
    for table in &tables {
        let own = table.bounds()?;
        own.iter().for_each(|(&column, own)| {
            by_name.entry(&table.fleet.columns[column].name).or_default().extend(own)
        });
        bounds.insert(Arc::as_ptr(&table.fleet), own);
    }

    let field = |(place, field): (usize, &Arc<Field>)| {
        let (mut all, mut units, mut metadata) = (Vec::new(), Vec::new(), HashMap::new());
        let sources = sources(plan, place).unwrap_or_default();
        for Source { table, column, .. } in &sources {
            all.extend(bounds[&Arc::as_ptr(&table.fleet)].get(column).into_iter().flatten());
            units.push(&table.fleet.columns[*column].unit);
        }
        // A mean of values that are each within a share need not be within that share, where their signs differ.
        let holds =
            !sources.iter().any(|it| it.is_mixed) || all.iter().all(|it| matches!(it, Bound::Absolute(_)));
        metadata.extend((holds && !all.is_empty()).then(|| (BOUND.to_owned(), spelled(&all))));
        units.dedup();
        if let [Some(unit)] = units[..] {
            metadata.insert(UNIT.to_owned(), unit.clone());
        }
        Field::clone(field).with_metadata(metadata)
    };
    let fields = Vec::from_iter(schema.fields().iter().enumerate().map(field));
    let by_name = BTreeMap::from_iter(by_name.iter().map(|(name, own)| (name, spelled(own))));
    let metadata = (!by_name.is_empty()).then(|| (BOUNDS.to_owned(), serde_json::json!(by_name).to_string()));
    Ok(Arc::new(Schema::new_with_metadata(fields, HashMap::from_iter(metadata))))
}

/// Each different one, as in `0.5, 2%`.
pub(crate) fn spelled(bounds: &[Bound]) -> String {
    let firsts = bounds.iter().enumerate().filter(|(place, bound)| !bounds[..*place].contains(bound));
    Vec::from_iter(firsts.map(|(_, bound)| bound.to_string())).join(", ")
}

struct Source {
    table: Arc<SeriesTable>,
    column: usize,
    /// Whether several of its values have been averaged.
    is_mixed: bool,
}

/// The stored columns whose values one of a plan's columns picks from or averages, unless it is made in another way.
fn sources(plan: &LogicalPlan, place: usize) -> Option<Vec<Source>> {
    if let Some(table) = series_of(plan) {
        return Some(vec![Source { column: table.value_at(place)?, table, is_mixed: false }]);
    }
    match plan {
        LogicalPlan::Union(union) => {
            let all = union.inputs.iter().map(|input| sources(input, place)).collect::<Option<Vec<_>>>()?;
            Some(all.into_iter().flatten().collect())
        }
        LogicalPlan::Distinct(Distinct::All(input)) => sources(input, place),
        LogicalPlan::Distinct(Distinct::On(distinct)) => sources_of(plan, distinct.select_expr.get(place)?),
        LogicalPlan::Aggregate(it)
            if it.group_expr.len() + it.aggr_expr.len() == it.schema.fields().len() =>
        {
            sources_of(plan, it.group_expr.iter().chain(&it.aggr_expr).nth(place)?)
        }
        _ => step(plan, place).and_then(|(input, place)| sources(plan.inputs()[input], place)),
    }
}

/// As [`sources`], for an expression of a node's.
fn sources_of(node: &LogicalPlan, expr: &Expr) -> Option<Vec<Source>> {
    let Expr::AggregateFunction(call) = expr.clone().unalias() else {
        let (input, place) = find(node, column_in(expr)?)?;
        return sources(node.inputs()[input], place);
    };
    let is_mixed = match call.func.name() {
        "min" | "max" | "first_value" | "last_value" => false,
        "avg" | "median" if !call.params.distinct => true,
        _ => return None,
    };
    let mut sources = sources_of(node, call.params.args.first()?)?;
    sources.iter_mut().for_each(|source| source.is_mixed |= is_mixed);
    Some(sources)
}
