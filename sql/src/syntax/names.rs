//! Names in any letter case. DataFusion sees them all in lower case, and the answer gets their spellings back.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectName, Query, Select, SelectItem, SetExpr, Statement, VisitMut, VisitorMut,
};
use ripplestream_errors::{Error, Result};

/// How the names of one query are spelled, each by its lower case.
#[derive(Default)]
pub(crate) struct Spellings {
    tables: HashMap<String, String>,
    columns: HashMap<String, String>,
}

impl Spellings {
    /// Names each of the answer's columns that has no name by its SQL, and puts every name in lower case.
    pub fn fold(statement: &mut Statement) -> Result<Self> {
        if let Statement::Query(query) = statement
            && let Some(select) = first_select(query)
        {
            name_columns(select);
        }
        let mut spellings = Self::default();
        statement.visit(&mut spellings).break_value().map_or(Ok(spellings), Err)
    }

    /// Notes how a table spells a column. The query's own names come first.
    pub fn learn(&mut self, column: &str) {
        self.columns.entry(column.to_lowercase()).or_insert_with(|| column.into());
    }

    /// A table's name as the query has it.
    pub fn table<'a>(&'a self, name: &'a str) -> &'a str {
        self.tables.get(name).map_or(name, String::as_str)
    }

    /// The names of the answer's columns. One that is taken gets a number.
    pub fn columns<'a>(&self, names: impl Iterator<Item = &'a String>) -> Vec<String> {
        let mut taken = HashSet::new();
        names.map(|name| free_name(self.columns.get(name).unwrap_or(name), &mut taken)).collect()
    }
}

impl VisitorMut for Spellings {
    type Break = Error;

    fn pre_visit_relation(&mut self, relation: &mut ObjectName) -> ControlFlow<Error> {
        if let [only] = &relation.0[..]
            && let Some(Ident { value, quote_style, .. }) = only.as_ident()
            && let Some(other) = self.tables.insert(value.to_lowercase(), value.clone())
            && other != *value
            && quote_style.is_some()
        {
            let advice = "to tell them apart, read each through series()";
            return ControlFlow::Break(Error::Usage(format!(
                "{other:?} and {value:?} differ only in case; {advice}"
            )));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                self.learn(&alias.value);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_ident(&mut self, ident: &mut Ident) -> ControlFlow<Error> {
        ident.value = ident.value.to_lowercase();
        ControlFlow::Continue(())
    }
}

/// The one whose names the answer gets.
fn first_select(query: &mut Query) -> Option<&mut Select> {
    let mut body = &mut *query.body;
    loop {
        body = match body {
            SetExpr::Select(select) => return Some(select),
            SetExpr::Query(query) => &mut query.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => return None,
        };
    }
}

fn name_columns(select: &mut Select) {
    let mut taken = HashSet::new();
    for item in &mut select.projection {
        let (expr, name) = match &*item {
            SelectItem::UnnamedExpr(expr) => match column_in(expr) {
                Some(column) if taken.insert(column.to_lowercase()) => continue,
                column => (expr, column.map_or_else(|| expr.to_string(), String::from)),
            },
            SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.clone()),
            _ => continue,
        };
        let alias = Ident::with_quote('"', free_name(&name, &mut taken));
        *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
    }
}

fn column_in(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(only) => Some(&only.value),
        Expr::CompoundIdentifier(parts) => Some(&parts.last()?.value),
        _ => None,
    }
}

/// The name, or else the first of `NAME_1`, `NAME_2` and so on, whose lower case is not yet `taken`.
pub(crate) fn free_name(name: &str, taken: &mut HashSet<String>) -> String {
    let mut names = std::iter::once(name.to_owned()).chain((1..).map(|number| format!("{name}_{number}")));
    names.find(|name| taken.insert(name.to_lowercase())).expect("some number is free")
}
