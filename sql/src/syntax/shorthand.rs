//! What users write and DataFusion lacks, in terms of what it has.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    Ident, NullTreatment, ObjectName, OrderByExpr, OrderByOptions, OrderBySort, Statement, Value,
    visit_expressions_mut,
};
use ripplestream_errors::{Error, Result};

use super::{parse, parse_expression};

/// Rewrites a statement whose names are in lower case. A parameter that `has_value` becomes a call of the function `$N`.
pub(crate) fn expand(statement: &mut Statement, has_value: impl Fn(&str) -> bool) {
    let _ = visit_expressions_mut(statement, |expr| {
        match expr {
            Expr::Function(function) => {
                rename(function);
                if function.over.is_none() {
                    expand_aggregate(function);
                }
            }
            Expr::Value(value) => match &value.value {
                Value::Placeholder(name) if has_value(name) => {
                    *expr = parse_expression(&format!("\"{name}\"()"))
                }
                _ => {}
            },
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
}

/// The query that a statement stands for. It fails for any that would change something.
pub(crate) fn as_query(statement: Statement) -> Result<Statement> {
    let text = match &statement {
        Statement::Query(_) => return Ok(statement),
        Statement::Explain { statement: inner, .. } if matches!(**inner, Statement::Query(_)) => {
            return Ok(statement);
        }
        Statement::ShowTables { .. } => "SELECT stream, kind FROM streams()".into(),
        Statement::ExplainTable { table_name, .. } => {
            let name = table_name.0.last().and_then(|part| part.as_ident()).map_or("", |name| &name.value);
            format!("SELECT name, type, unit, bound FROM columns('{}')", name.replace('\'', "''"))
        }
        _ => return Err(read_only()),
    };
    Ok(parse(&text)?.remove(0))
}

pub(crate) fn read_only() -> Error {
    Error::Usage("SQL only reads the store: give a SELECT, an EXPLAIN, a DESCRIBE or SHOW TABLES".into())
}

/// The names that DuckDB and TimescaleDB have for what is done with times.
fn rename(function: &mut Function) {
    let FunctionArguments::List(list) = &mut function.args else { return };
    let argument = |text: &str| FunctionArg::Unnamed(FunctionArgExpr::Expr(parse_expression(text)));
    let own = match (function.name.to_string().as_str(), &list.args[..]) {
        ("time_bucket", [_, _]) => {
            // It is both a Monday and the start of a year.
            list.args.push(argument("TIMESTAMP '2001-01-01 00:00:00'"));
            "date_bin"
        }
        (part @ ("year" | "month" | "day" | "hour" | "minute"), [_]) => {
            list.args.insert(0, argument(&format!("'{part}'")));
            "date_part"
        }
        ("strftime", [_, _]) => "to_char",
        ("first", [_, _]) => "arg_min",
        ("last", [_, _]) => "arg_max",
        ("first", _) => "first_value",
        ("last", _) => "last_value",
        _ => return,
    };
    function.name = ObjectName::from(vec![Ident::new(own)]);
}

/// `arg_max(value, key)` is the value of the row with the greatest key, of the rows that have both. In
/// `last_value(value ORDER BY key)` too, a row without a key is not the last.
fn expand_aggregate(function: &mut Function) {
    let FunctionArguments::List(list) = &mut function.args else { return };
    let name = function.name.to_string();
    if let (
        "arg_max" | "max_by" | "arg_min" | "min_by",
        [_, FunctionArg::Unnamed(FunctionArgExpr::Expr(key))],
    ) = (name.as_str(), &list.args[..])
    {
        let has_key = Expr::IsNotNull(Box::new(key.clone()));
        function.filter = Some(Box::new(match function.filter.take() {
            Some(own) => Expr::BinaryOp { left: own, op: BinaryOperator::And, right: Box::new(has_key) },
            None => has_key,
        }));
        let sort = Some(if name.contains("max") { OrderBySort::Asc } else { OrderBySort::Desc });
        let options = OrderByOptions { sort, nulls_first: Some(true) };
        list.clauses.push(FunctionArgumentClause::OrderBy(vec![OrderByExpr {
            expr: key.clone(),
            options,
            with_fill: None,
        }]));
        list.args.pop();
        function.name = ObjectName::from(vec![Ident::new("last_value")]);
        function.null_treatment = Some(NullTreatment::IgnoreNulls);
    } else if name == "last_value" {
        for clause in &mut list.clauses {
            if let FunctionArgumentClause::OrderBy(keys) = clause {
                keys.iter_mut().for_each(|key| _ = key.options.nulls_first.get_or_insert(true));
            }
        }
    }
}
