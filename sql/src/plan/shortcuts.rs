//! Queries that need not decode every row: totals, extremes and latest values, of all streams or of each.
//!
//! Their table is told that one row may stand for a block's, and that only the latest rows matter. It decides block by
//! block, so the rest of the plan must be right for any mix of such rows and plain ones.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_aggregate::expr_fn::{max, min, sum};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{
    Aggregate, Distinct, DistinctOn, Expr, FetchType, Limit, LogicalPlan, LogicalPlanBuilder, SkipType,
    SortExpr, cast, lit,
};

use super::is_plain;
use super::lineage::{added, column_in, origin, series_of, with_inputs, with_table};
use crate::series::{Aspect, Content, Latest, SeriesTable};

/// Finding more of the latest rows than this takes reading most blocks anyway.
const MOST_LATEST: usize = 100_000;

pub(super) fn take(plan: LogicalPlan) -> Result<LogicalPlan> {
    let shorten = |node: LogicalPlan| {
        let shorter = match &node {
            LogicalPlan::Aggregate(aggregate) => totals(aggregate),
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                latest_of_each(distinct).map(|input| with_inputs(node.clone(), vec![input?]))
            }
            LogicalPlan::Limit(limit) => latest_of_all(limit),
            _ => None,
        };
        Ok(shorter.transpose()?.map_or(Transformed::no(node), Transformed::yes))
    };
    plan.transform_up_with_subqueries(shorten).data()
}

/// A plan that gives the rows of one series, and leaves out none but by conditions that the table gets to see.
struct Rows<'a> {
    plan: &'a LogicalPlan,
    table: SeriesTable,
    /// One of its columns that comes from that table.
    anchor: usize,
}

impl<'a> Rows<'a> {
    fn of(plan: &'a LogicalPlan) -> Option<Self> {
        let mut node = plan;
        // A condition on a column that has been computed might not reach the table.
        let mut is_filtered = false;
        while series_of(node).is_none() {
            node = match node {
                LogicalPlan::SubqueryAlias(alias) => &alias.input,
                LogicalPlan::Filter(filter) if is_plain(&filter.predicate) => {
                    is_filtered = true;
                    &filter.input
                }
                LogicalPlan::Projection(it)
                    if !is_filtered || it.expr.iter().all(|expr| column_in(expr).is_some()) =>
                {
                    &it.input
                }
                _ => return None,
            };
        }
        let mut places = 0..plan.schema().fields().len();
        let (anchor, (table, _)) = places.find_map(|place| Some((place, origin(plan, place)?)))?;
        (!table.may_outline && table.latest.is_none()).then(|| Self {
            plan,
            table: SeriesTable::clone(&table),
            anchor,
        })
    }

    fn content(&self, expr: &Expr) -> Option<Content> {
        let (table, place) = origin(self.plan, self.plan.schema().maybe_index_of_column(column_in(expr)?)?)?;
        Some(table.contents[place])
    }

    /// The fleet's column that an expression is.
    fn stored(&self, expr: &Expr) -> Option<usize> {
        if let Content::Of(column, Aspect::Value) = self.content(expr)? { Some(column) } else { None }
    }

    /// The column of times by which an order puts the latest row first, or else last.
    fn time_in(&self, order: &SortExpr, is_latest_first: bool) -> Option<usize> {
        let is_time =
            |&column: &usize| self.table.fleet.shapes.iter().any(|shape| shape.time == Some(column));
        self.stored(&order.expr)
            .filter(|_| order.asc != is_latest_first && order.nulls_first != is_latest_first)
            .filter(is_time)
    }

    /// Whether some keys make a group of each stream, or else one of all. They may do nothing else.
    fn is_by_stream(&self, keys: &[Expr]) -> Option<bool> {
        keys.iter().all(|key| self.content(key) == Some(Content::Stream)).then_some(!keys.is_empty())
    }

    fn into_plan(self) -> Result<LogicalPlan> {
        with_table(self.plan, self.anchor, self.table)
    }
}

/// What an aggregate asks of a series.
enum Wish {
    Count(Content),
    Sum(usize),
    Mean(usize),
    Min(usize),
    Max(usize),
    /// A column's value at the greatest of these times, and whether rows without a value are passed over.
    Latest {
        time: usize,
        column: Option<usize>,
        skips_missing: bool,
    },
}

fn wish_of(expr: &Expr, rows: &Rows) -> Option<Wish> {
    let AggregateFunction { func, params } = match expr {
        Expr::Alias(alias) => return wish_of(&alias.expr, rows),
        Expr::AggregateFunction(call) if !call.params.distinct => call,
        _ => return None,
    };
    let [argument] = &params.args[..] else { return None };
    if let ("first_value" | "last_value", [order]) = (func.name(), &params.order_by[..]) {
        let time = rows.time_in(order, func.name() == "first_value")?;
        let has_time =
            |filter: &Expr| matches!(filter, Expr::IsNotNull(own) if rows.stored(own) == Some(time));
        let skips_missing = params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let wish = Wish::Latest { time, column: Some(rows.stored(argument)?), skips_missing };
        return params.filter.as_deref().is_none_or(has_time).then_some(wish);
    } else if params.filter.is_some() || !params.order_by.is_empty() {
        return None;
    } else if func.name() == "count" && argument.as_literal().is_some_and(|value| !value.is_null()) {
        return Some(Wish::Count(Content::Rows));
    }
    let column = rows.stored(argument)?;
    let kind = &rows.table.fleet.columns[column].kind;
    let is_number = kind.is_integer() || kind.is_floating();
    match func.name() {
        "count" => Some(Wish::Count(Content::Of(column, Aspect::Count))),
        "sum" if is_number => Some(Wish::Sum(column)),
        "avg" if is_number => Some(Wish::Mean(column)),
        "min" => Some(Wish::Min(column)),
        "max" if rows.table.fleet.shapes.iter().all(|shape| shape.time == Some(column)) => {
            Some(Wish::Latest { time: column, column: None, skips_missing: false })
        }
        "max" => Some(Wish::Max(column)),
        _ => None,
    }
}

impl Wish {
    /// The columns that it adds to the table.
    fn contents(&self) -> Vec<Content> {
        match *self {
            Self::Count(content) => vec![content],
            Self::Sum(column) => vec![Content::Of(column, Aspect::Sum)],
            Self::Mean(column) => {
                vec![Content::Of(column, Aspect::Total), Content::Of(column, Aspect::Count)]
            }
            Self::Min(column) => vec![Content::Of(column, Aspect::Min)],
            Self::Max(column) => vec![Content::Of(column, Aspect::Max)],
            Self::Latest { .. } => Vec::new(),
        }
    }
}

/// The latest rows that some aggregates want, unless they go by different columns of times.
fn latest_in(wishes: &[Wish], is_by_stream: bool) -> Option<Option<Latest>> {
    let is_all = wishes.iter().all(|wish| matches!(wish, Wish::Latest { .. }));
    let mut latest = None;
    for wish in wishes {
        let &Wish::Latest { time, column, skips_missing } = wish else { continue };
        let latest = latest.get_or_insert(Latest { time, rows: 1, is_by_stream, needed: Vec::new(), is_all });
        latest.needed.extend(column.filter(|_| skips_missing));
        (latest.time == time).then_some(())?;
    }
    Some(latest)
}

fn totals(aggregate: &Aggregate) -> Option<Result<LogicalPlan>> {
    let mut rows = Rows::of(&aggregate.input)?;
    let is_by_stream = rows.is_by_stream(&aggregate.group_expr)?;
    let wishes = aggregate.aggr_expr.iter().map(|expr| wish_of(expr, &rows)).collect::<Option<Vec<_>>>()?;
    rows.table.latest = latest_in(&wishes, is_by_stream)?;
    rows.table.may_outline = true;
    for (number, wish) in wishes.iter().enumerate() {
        for (part, content) in wish.contents().into_iter().enumerate() {
            rows.table = rows.table.with(&figure_name(number, part), content);
        }
    }
    Some(rows.into_plan().and_then(|input| add_up(aggregate, &wishes, input)))
}

fn figure_name(wish: usize, part: usize) -> String {
    format!("figure #{wish}.{part}")
}

/// The aggregate's columns, from an input that has the figures which its wishes have added.
fn add_up(aggregate: &Aggregate, wishes: &[Wish], input: LogicalPlan) -> Result<LogicalPlan> {
    let columns = aggregate.schema.columns();
    let (keys, results) = columns.split_at(aggregate.group_expr.len());
    let (mut totals, mut outputs) = (Vec::new(), Vec::from_iter(keys.iter().cloned().map(Expr::Column)));
    for (number, ((wish, own), result)) in wishes.iter().zip(&aggregate.aggr_expr).zip(results).enumerate() {
        let mut total = |part: usize, combine: &dyn Fn(Expr) -> Expr| -> Result<Expr> {
            let name = format!("total #{number}.{part}");
            let figure = if let Wish::Latest { .. } = wish {
                own.clone().unalias()
            } else {
                added(&input, &figure_name(number, part))?
            };
            totals.push(combine(figure).alias(&name));
            Ok(Expr::Column(Column::new_unqualified(name)))
        };
        let output = match wish {
            Wish::Count(_) => coalesce(vec![total(0, &sum)?, lit(0i64)]),
            Wish::Sum(_) => total(0, &sum)?,
            Wish::Mean(_) => total(0, &sum)? / cast(total(1, &sum)?, DataType::Float64),
            Wish::Min(_) => total(0, &min)?,
            Wish::Max(_) => total(0, &max)?,
            Wish::Latest { .. } => total(0, &|own| own)?,
        };
        outputs.push(output.alias_qualified(result.relation.clone(), &result.name));
    }
    let totals = Aggregate::try_new(Arc::new(input), aggregate.group_expr.clone(), totals)?;
    LogicalPlanBuilder::from(LogicalPlan::Aggregate(totals)).project(outputs)?.build()
}

/// The input of `SELECT DISTINCT ON (stream) ... ORDER BY stream, time DESC`.
fn latest_of_each(distinct: &DistinctOn) -> Option<Result<LogicalPlan>> {
    let mut rows = Rows::of(&distinct.input)?;
    let is_by_stream = rows.is_by_stream(&distinct.on_expr)?;
    let [order] = distinct.sort_expr.as_ref()?.get(distinct.on_expr.len()..)? else { return None };
    let time = rows.time_in(order, true)?;
    rows.table.latest = Some(Latest { time, rows: 1, is_by_stream, needed: Vec::new(), is_all: true });
    rows.table.may_outline = true;
    Some(rows.into_plan())
}

/// `SELECT ... ORDER BY time DESC LIMIT n`.
fn latest_of_all(limit: &Limit) -> Option<Result<LogicalPlan>> {
    let (SkipType::Literal(skip), FetchType::Literal(Some(fetch))) =
        (limit.get_skip_type().ok()?, limit.get_fetch_type().ok()?)
    else {
        return None;
    };
    let wanted = skip.checked_add(fetch).filter(|wanted| (1..=MOST_LATEST).contains(wanted))?;
    let (projection, sorted) = match &*limit.input {
        LogicalPlan::Projection(projection) => (Some(&*limit.input), &*projection.input),
        other => (None, other),
    };
    let LogicalPlan::Sort(sort) = sorted else { return None };
    let mut rows = Rows::of(&sort.input)?;
    let time = rows.time_in(sort.expr.first()?, true)?;
    rows.table.latest =
        Some(Latest { time, rows: wanted, is_by_stream: false, needed: Vec::new(), is_all: true });
    rows.table.may_outline = wanted == 1 && sort.expr.len() == 1;
    let whole = LogicalPlan::Limit(limit.clone());
    let above = [Some(sorted), projection, Some(&whole)].into_iter().flatten();
    Some(above.fold(rows.into_plan(), |input, node| with_inputs(node.clone(), vec![input?])))
}
