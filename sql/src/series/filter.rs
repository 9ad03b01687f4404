//! What a query's conditions say of the streams and the times to read.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, StringViewArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::arrow::temporal_conversions::date32_to_datetime;
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator};
use datafusion::scalar::ScalarValue;

use super::cells::LABEL_TYPE;
use super::{Fleet, STREAM};

pub(crate) const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;
/// No cast to a date or to another zone moves a time further.
const SLACK: i128 = 2 * DAY;

#[derive(Debug)]
pub(crate) struct Filter {
    /// The members whose names pass.
    pub members: Vec<usize>,
    /// By column, the times outside which no row passes.
    pub windows: HashMap<usize, Window>,
    /// The conditions that say more than those two.
    pub others: Vec<Expr>,
}

/// Nanoseconds since 1970. Both ends are inside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Window {
    pub first: i128,
    pub last: i128,
}

impl Filter {
    pub fn new(fleet: &Fleet, conditions: &[Expr], session: &dyn Session) -> Result<Self> {
        let (on_stream, rest): (Vec<Expr>, _) = conditions
            .iter()
            .cloned()
            .map(unnormalize_col)
            .partition(|it| fleet.has_labels && is_on_stream(it));
        let members = Self::passing(fleet.members.iter().map(|member| &member.name), on_stream, session)?;
        Ok(Self::of(fleet, members, &rest))
    }

    /// That of some members, and of the conditions that are not on their names.
    pub fn of(fleet: &Fleet, members: Vec<usize>, conditions: &[Expr]) -> Self {
        let mut filter = Self { members, windows: HashMap::new(), others: Vec::new() };
        for condition in conditions {
            let found = window_of(condition, fleet);
            if let Some((column, window, _)) = found {
                let known = filter.windows.entry(column).or_insert(window);
                *known = Window { first: known.first.max(window.first), last: known.last.min(window.last) };
            }
            if !found.is_some_and(|(.., is_exact)| is_exact) {
                filter.others.push(condition.clone());
            }
        }
        filter
    }

    /// The places of the names that meet some conditions on the column `stream`.
    pub fn passing<'a>(
        names: impl Iterator<Item = &'a String>,
        conditions: impl IntoIterator<Item = Expr>,
        session: &dyn Session,
    ) -> Result<Vec<usize>> {
        let Some(condition) = conditions.into_iter().map(unnormalize_col).reduce(Expr::and) else {
            return Ok((0..names.count()).collect());
        };
        let schema = Arc::new(Schema::new(vec![Field::new(STREAM, LABEL_TYPE, false)]));
        let test = session.create_physical_expr(condition, &DFSchema::try_from(schema.clone())?)?;
        let names = RecordBatch::try_new(
            schema,
            vec![cast(&StringViewArray::from_iter_values(names), &LABEL_TYPE)?],
        )?;
        let passes = test.evaluate(&names)?.into_array(names.num_rows())?;
        Ok(passes
            .as_boolean()
            .iter()
            .enumerate()
            .filter(|(_, it)| *it == Some(true))
            .map(|(place, _)| place)
            .collect())
    }

    /// The window on a member's own time column.
    pub fn window(&self, fleet: &Fleet, member: usize) -> Option<Window> {
        self.windows.get(&fleet.shape(member).time?).copied()
    }

    /// Whether every row of a member's that is in that window passes.
    pub fn is_only_time(&self, fleet: &Fleet, member: usize) -> bool {
        self.others.is_empty() && self.windows.keys().all(|&column| Some(column) == fleet.shape(member).time)
    }
}

impl Window {
    const ALL: Self = Self { first: i64::MIN as i128 * SECOND, last: i64::MAX as i128 * SECOND };

    /// The whole seconds that it reaches into.
    pub fn seconds(self) -> RangeInclusive<i64> {
        let second = |time: i128| time.div_euclid(SECOND).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        second(self.first)..=second(self.last)
    }

    /// A date before it and one after, in any zone. There is none for an end that is open.
    pub fn days_around(self) -> (Option<String>, Option<String>) {
        let date = |time: i128| {
            let days = i32::try_from(time.div_euclid(DAY)).ok().filter(|days| days.abs() < 700_000)?;
            Some(date32_to_datetime(days)?.date().to_string())
        };
        (date(self.first - SLACK), date(self.last.max(self.first) + SLACK))
    }

    pub fn has(self, time: i128) -> bool {
        (self.first..=self.last).contains(&time)
    }
}

/// Whether a condition can be settled by a stream's name alone.
pub(crate) fn is_on_stream(condition: &Expr) -> bool {
    let columns = condition.column_refs();
    !columns.is_empty()
        && columns.iter().all(|column| column.name == STREAM)
        && crate::plan::is_plain(condition)
}

/// The nanoseconds in a step of a type of time.
pub(crate) fn tick(kind: &DataType) -> Option<i128> {
    Some(match kind {
        DataType::Date32 => DAY,
        DataType::Timestamp(TimeUnit::Second, _) => SECOND,
        DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000_000,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 1,
        _ => return None,
    })
}

/// The column of times that a condition is about, the window outside which it fails, and whether it holds all through that.
fn window_of(condition: &Expr, fleet: &Fleet) -> Option<(usize, Window, bool)> {
    match condition {
        Expr::IsNotNull(time) => time_in(time, fleet).map(|(column, _)| (column, Window::ALL, true)),
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let ((column, a, _), (other, b, _)) = (window_of(left, fleet)?, window_of(right, fleet)?);
            let window = match op {
                Operator::And => Window { first: a.first.max(b.first), last: a.last.min(b.last) },
                _ => Window { first: a.first.min(b.first), last: a.last.max(b.last) },
            };
            (column == other).then_some((column, window, false))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let (time, op, value) = match (left.as_literal(), right.as_literal()) {
                (None, Some(value)) => (left, *op, value),
                (Some(value), None) => (right, op.swap()?, value),
                _ => return None,
            };
            let ((column, slack), at) = (time_in(time, fleet)?, nanoseconds(value)?);
            let Window { first, last } = Window::ALL;
            let (first, last) = match op {
                Operator::Eq => (at, at),
                Operator::Gt => (at + 1, last),
                Operator::GtEq => (at, last),
                Operator::Lt => (first, at - 1),
                Operator::LtEq => (first, at),
                _ => return None,
            };
            Some((column, Window { first: first - slack, last: last + slack }, slack == 0))
        }
        _ => None,
    }
}

/// The column of times that an expression is, and how far a cast of it may have moved them.
fn time_in(expr: &Expr, fleet: &Fleet) -> Option<(usize, i128)> {
    let (column, target) = match expr {
        Expr::Cast(Cast { expr, field }) => (expr.try_as_col()?, Some(field.data_type())),
        _ => (expr.try_as_col()?, None),
    };
    let place = fleet.place_of(&column.name)?;
    let own = &fleet.columns[place].kind;
    let target = target.unwrap_or(own);
    let has_zone = |kind: &DataType| matches!(kind, DataType::Timestamp(_, Some(_)));
    let is_utc = matches!(target, DataType::Timestamp(_, Some(zone)) if ["UTC", "+00:00"].contains(&&**zone));
    let is_same = tick(target)? <= tick(own)? && (has_zone(own) == has_zone(target) || is_utc);
    Some((place, if is_same { 0 } else { SLACK }))
}

pub(crate) fn nanoseconds(time: &ScalarValue) -> Option<i128> {
    let count = match *time {
        ScalarValue::Date32(days) => days?.into(),
        ScalarValue::TimestampSecond(count, _)
        | ScalarValue::TimestampMillisecond(count, _)
        | ScalarValue::TimestampMicrosecond(count, _)
        | ScalarValue::TimestampNanosecond(count, _) => count?,
        _ => return None,
    };
    Some(i128::from(count) * tick(&time.data_type())?)
}
