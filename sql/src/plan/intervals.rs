//! `bound(column)`, `low(column)` and `high(column)`: where the value that was written lies.
//!
//! Only a row's block knows that, so each call becomes a column that the table adds.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, LogicalPlanBuilder, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};

use super::lineage::{added, column_in, find, origin, with_inputs, with_table};
use crate::error::misuse;
use crate::series::{Aspect, Content, SeriesTable};

const FUNCTIONS: [(&str, Aspect); 3] =
    [("bound", Aspect::Bound), ("low", Aspect::Low), ("high", Aspect::High)];

/// The function of this name, which stands in a plan until that is [resolved](resolve).
pub(crate) fn function(name: &str) -> Option<Arc<ScalarUDF>> {
    let (name, _) = FUNCTIONS.into_iter().find(|(own, _)| *own == name)?;
    Some(Arc::new(Marker { name, signature: Signature::any(1, Volatility::Immutable) }.into()))
}

pub(crate) fn resolve(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut count = 0;
    plan.transform_up_with_subqueries(|node| resolve_in(node, &mut count)).data()
}

/// `count` is that of the calls that have been resolved, so that each gets a column of another name.
fn resolve_in(node: LogicalPlan, count: &mut usize) -> Result<Transformed<LogicalPlan>> {
    let mut calls = Vec::new();
    node.apply_expressions(|expr| {
        expr.apply(|expr| {
            calls.extend((call_in(expr).is_some() && !calls.contains(expr)).then(|| expr.clone()));
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    if calls.is_empty() {
        return Ok(Transformed::no(node));
    }
    let (mut inputs, mut columns) = (Vec::from_iter(node.inputs().into_iter().cloned()), Vec::new());
    for (function, aspect, argument) in calls.iter().filter_map(call_in) {
        let refusal = || {
            misuse(format!(
                "{function}() takes a column of numbers as a series stores it, and nothing made from one"
            ))
        };
        let column = column_in(argument).ok_or_else(refusal)?;
        let (input, _) = find(&node, column).ok_or_else(refusal)?;
        let place = inputs[input].schema().index_of_column(column)?;
        let (table, own) = origin(&inputs[input], place).ok_or_else(refusal)?;
        let stored = table
            .value_at(own)
            .filter(|&it| table.fleet.columns[it].kind.is_numeric())
            .ok_or_else(refusal)?;
        *count += 1;
        let name = format!("{function}({}) #{count}", column.name);
        let table = SeriesTable::clone(&table).with(&name, Content::Of(stored, aspect));
        inputs[input] = with_table(&inputs[input], place, table)?;
        columns.push(added(&inputs[input], &name)?);
    }

    let replace = |expr: Expr| match calls.iter().position(|call| *call == expr) {
        Some(place) => Ok(Transformed::yes(columns[place].clone())),
        None => Ok(Transformed::no(expr)),
    };
    let names = NamePreserver::new(&node);
    let rewritten = with_inputs(node.clone(), inputs)?.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(replace)?.update_data(|expr| name.restore(expr)))
    })?;
    let rewritten = rewritten.data.recompute_schema()?;
    if rewritten.schema().fields().len() == node.schema().fields().len() {
        return Ok(Transformed::yes(rewritten));
    }
    let own = node.schema().columns().into_iter().map(Expr::Column);
    LogicalPlanBuilder::from(rewritten).project(own)?.build().map(Transformed::yes)
}

fn call_in(expr: &Expr) -> Option<(&'static str, Aspect, &Expr)> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let (name, aspect) = FUNCTIONS.into_iter().find(|(name, _)| *name == call.name())?;
    Some((name, aspect, call.args.first()?))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Marker {
    name: &'static str,
    signature: Signature,
}

impl ScalarUDFImpl for Marker {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Err(misuse(format!("{}() takes a column of a series", self.name)))
    }
}
