//! PostgreSQL's dialect in DataFusion's, as far as its clients use it to find their way about.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    JoinOperator, ObjectName, Query, Select, SelectItem, SetExpr, Statement, TableAlias, TableFactor, Value,
    VisitMut, VisitorMut,
};
use ripplestream_errors::{Error, Result};
use ripplestream_sql::dialect::{parse, parse_expression};

use crate::catalog::{self, DATABASE};

/// Returns the number of each parameter that stands in `ANY`.
pub(crate) fn rewrite(statement: &mut Statement) -> Result<Vec<usize>> {
    let mut rewriter = Rewriter { arrays: Vec::new() };
    statement.visit(&mut rewriter).break_value().map_or(Ok(rewriter.arrays), Err)
}

struct Rewriter {
    arrays: Vec<usize>,
}

impl VisitorMut for Rewriter {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let Some(select) = without_rows(&query.body) {
            let name = |(place, item): (usize, &SelectItem)| match item {
                SelectItem::ExprWithAlias { alias, .. }
                | SelectItem::UnnamedExpr(Expr::Identifier(alias)) => alias.value.clone(),
                _ => format!("column{}", place + 1),
            };
            let names = select.projection.iter().enumerate().map(name);
            let columns =
                Vec::from_iter(names.map(|name| format!("NULL AS \"{}\"", name.replace('"', "\"\""))));
            *query = *query_of(&format!("SELECT {} WHERE false", columns.join(", ")))?;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table { name, alias, args: None, .. } = factor
            && let (schema, table) = split(name)
            && let Some(definition) = catalog::definition(schema.as_deref(), &table)
        {
            let own = TableAlias { explicit: true, name: Ident::new(table), columns: Vec::new(), at: None };
            let alias = alias.take().or(Some(own));
            *factor = TableFactor::Derived {
                lateral: false,
                subquery: query_of(&definition)?,
                alias,
                sample: None,
            };
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        // PostgreSQL names such a column after its function.
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr @ Expr::Function(Function { name, .. })) = &*item
                && matches!(constant(expr), Ok(Some(_)))
            {
                *item = SelectItem::ExprWithAlias { alias: Ident::new(split(name).1), expr: expr.clone() };
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match constant(expr) {
            Ok(Some(value)) => *expr = parse_expression(&value),
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            Expr::Function(Function { name, .. }) if split(name).0.as_deref() == Some("pg_catalog") => {
                _ = name.0.remove(0)
            }
            Expr::Collate { expr: inner, .. } => *expr = (**inner).clone(),
            Expr::Cast { expr: inner, data_type: DataType::Regclass, .. } => *expr = (**inner).clone(),
            Expr::Cast { expr: inner, data_type, .. } => {
                let DataType::Custom(name, _) = data_type else { return ControlFlow::Continue(()) };
                match split(name).1.as_str() {
                    "text" | "name" | "varchar" => *data_type = DataType::Text,
                    "oid" | "regclass" | "regtype" | "regnamespace" => *expr = (**inner).clone(),
                    _ => {}
                }
            }
            Expr::BinaryOp { op, .. } => {
                if let BinaryOperator::PGCustomBinaryOperator(parts) = op {
                    match parts.last().map(String::as_str) {
                        Some("~") => *op = BinaryOperator::PGRegexMatch,
                        Some("=") => *op = BinaryOperator::Eq,
                        _ => {}
                    }
                }
            }
            // Grafana asks in this way whether a schema is on the search path.
            Expr::InSubquery { expr: schema, subquery, negated }
                if subquery.to_string().contains("array_lower(string_to_array(") =>
            {
                *expr = Expr::InList {
                    expr: schema.clone(),
                    list: vec![parse_expression("'public'")],
                    negated: *negated,
                };
            }
            Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => {
                if let Expr::Value(value) = &**right
                    && let Value::Placeholder(name) = &value.value
                {
                    self.arrays.extend(name.trim_start_matches('$').parse::<usize>());
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// The SQL of an expression whose value is the same for every store.
fn constant(expr: &Expr) -> Result<Option<String>> {
    let function = match expr {
        Expr::Subquery(query) if without_rows(&query.body).is_some() => return Ok(Some("NULL".into())),
        Expr::Function(function) => function,
        _ => return Ok(None),
    };
    Ok(Some(match split(&function.name).1.as_str() {
        "version" => format!(
            "'PostgreSQL {} (RippleStream {})'",
            catalog::setting("server_version")?,
            env!("CARGO_PKG_VERSION")
        ),
        "current_schema" => "'public'".into(),
        "current_database" | "current_catalog" | "current_user" | "session_user" | "user"
        | "pg_get_userbyid" => {
            format!("'{DATABASE}'")
        }
        "pg_table_is_visible" | "pg_type_is_visible" | "has_schema_privilege" | "has_table_privilege" => {
            "true".into()
        }
        "obj_description" | "col_description" | "pg_get_expr" | "to_regtype" => "CAST(NULL AS TEXT)".into(),
        "current_setting" => {
            format!("'{}'", catalog::setting(&first_text(function).unwrap_or_default().to_lowercase())?)
        }
        _ => return Ok(None),
    }))
}

fn first_text(function: &Function) -> Option<String> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(value))) = list.args.first()? else {
        return None;
    };
    value.value.clone().into_string()
}

/// The first `SELECT` of a query that can have no rows, because each of its own is from a table that is empty.
fn without_rows(body: &SetExpr) -> Option<&Select> {
    let is_empty = |factor: &TableFactor| {
        let TableFactor::Table { name, args: None, .. } = factor else { return false };
        let (schema, table) = split(name);
        catalog::is_empty(schema.as_deref(), &table)
    };
    match body {
        SetExpr::SetOperation { left, right, .. } => without_rows(right).and(without_rows(left)),
        SetExpr::Select(select) => {
            let has_none = select.from.iter().any(|from| {
                let mut inner = from
                    .joins
                    .iter()
                    .filter(|it| matches!(it.join_operator, JoinOperator::Join(_) | JoinOperator::Inner(_)));
                is_empty(&from.relation) || inner.any(|join| is_empty(&join.relation))
            });
            has_none.then_some(select)
        }
        _ => None,
    }
}

/// A name's schema, if it has one, and its last part. Both are in lower case.
fn split(name: &ObjectName) -> (Option<String>, String) {
    let mut parts = name.0.iter().rev().filter_map(|part| Some(part.as_ident()?.value.to_lowercase()));
    let last = parts.next().unwrap_or_default();
    (parts.next(), last)
}

fn query_of(text: &str) -> ControlFlow<Error, Box<Query>> {
    match parse(text).map(|mut statements| statements.pop()) {
        Ok(Some(Statement::Query(query))) => ControlFlow::Continue(query),
        Ok(_) => ControlFlow::Break(Error::Usage("a SELECT needs a column".into())),
        Err(error) => ControlFlow::Break(error),
    }
}
