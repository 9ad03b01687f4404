//! Following a column of a plan back to the series that it comes from, and bringing new columns up from there.

use std::any::Any;
use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection};

use crate::series::SeriesTable;

/// The series that a node scans.
pub(super) fn series_of(plan: &LogicalPlan) -> Option<Arc<SeriesTable>> {
    let LogicalPlan::TableScan(scan) = plan else { return None };
    let provider: Arc<dyn Any + Send + Sync> = source_as_provider(&scan.source).ok()?;
    provider.downcast().ok()
}

/// The column that an expression merely names.
pub(super) fn column_in(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Alias(alias) => column_in(&alias.expr),
        _ => expr.try_as_col(),
    }
}

/// Which of a node's inputs has a column, and where.
pub(super) fn find(plan: &LogicalPlan, column: &Column) -> Option<(usize, usize)> {
    let mut inputs = plan.inputs().into_iter().enumerate();
    inputs.find_map(|(number, input)| Some((number, input.schema().maybe_index_of_column(column)?)))
}

/// The input and its column that one of a node's columns is, row for row.
pub(super) fn step(plan: &LogicalPlan, place: usize) -> Option<(usize, usize)> {
    match plan {
        LogicalPlan::Projection(projection) => find(plan, column_in(&projection.expr[place])?),
        LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_) => Some((0, place)),
        LogicalPlan::Join(_) | LogicalPlan::Window(_) => {
            find(plan, &plan.schema().qualified_field(place).into())
        }
        _ => None,
    }
}

/// The series that a column comes from, and its place in that table.
pub(super) fn origin(plan: &LogicalPlan, place: usize) -> Option<(Arc<SeriesTable>, usize)> {
    if let Some(table) = series_of(plan) {
        return Some((table, place));
    }
    let (input, place) = step(plan, place)?;
    origin(plan.inputs()[input], place)
}

/// The plan with another table in place of the [`origin`] of a column. It also gives the columns that this adds.
pub(super) fn with_table(plan: &LogicalPlan, place: usize, table: SeriesTable) -> Result<LogicalPlan> {
    if let LogicalPlan::TableScan(scan) = plan {
        return LogicalPlanBuilder::scan(scan.table_name.clone(), provider_as_source(Arc::new(table)), None)?
            .build();
    }
    let (input, place) = step(plan, place).expect("the column has an origin");
    let mut inputs = Vec::from_iter(plan.inputs().into_iter().cloned());
    let old = inputs[input].schema().clone();
    inputs[input] = with_table(&inputs[input], place, table)?;
    let LogicalPlan::Projection(projection) = plan else {
        return with_inputs(plan.clone(), inputs);
    };
    let added = inputs[0].schema().columns().into_iter().filter(|column| !old.has_column(column));
    let exprs = projection.expr.iter().cloned().chain(added.map(Expr::Column)).collect();
    Projection::try_new(exprs, Arc::new(inputs.remove(0))).map(LogicalPlan::Projection)
}

/// A node over other inputs, which may have more columns.
pub(super) fn with_inputs(node: LogicalPlan, inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    let mut inputs = inputs.into_iter();
    node.map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?.data.recompute_schema()
}

/// A column that has been added to a table, as a plan gives it.
pub(super) fn added(plan: &LogicalPlan, name: &str) -> Result<Expr> {
    Ok(Expr::Column(plan.schema().qualified_field_with_unqualified_name(name)?.into()))
}
