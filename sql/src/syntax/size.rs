//! Refusing a statement that would take long to plan, since planning cannot be stopped.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, ObjectName, Query, Statement, Visit, Visitor};
use ripplestream_errors::{Error, Result};

const MAX_DEPTH: usize = 300;
/// A few `WITH` clauses that each name the one before twice make a plan of any size.
const MAX_SIZE: usize = 500_000;
/// A table counts for this many expressions.
const TABLE_SIZE: usize = 1000;

pub(super) fn check(statements: &Vec<Statement>) -> Result<()> {
    let fault = statements.visit(&mut Measure::default()).break_value();
    fault.map_or(Ok(()), |fault| Err(Error::Usage(fault)))
}

#[derive(Default)]
struct Measure {
    depth: usize,
    /// That of all so far, with each `WITH` clause written out wherever it is named.
    size: usize,
    /// What that was at the start of each query that is open.
    starts: Vec<usize>,
    /// The name of each clause's query, and the size of each clause that has been seen.
    names: HashMap<*const Query, String>,
    clauses: HashMap<String, usize>,
}

impl Measure {
    fn add(&mut self, levels: isize, size: usize) -> ControlFlow<String> {
        self.depth = self.depth.saturating_add_signed(levels);
        self.size += size;
        if self.depth > MAX_DEPTH {
            ControlFlow::Break(format!("the query has more than {MAX_DEPTH} levels; for a long OR, use IN"))
        } else if self.size > MAX_SIZE {
            let tables = MAX_SIZE / TABLE_SIZE;
            ControlFlow::Break(format!(
                "the query is too large: with its WITH clauses written out, it may have {tables} tables"
            ))
        } else {
            ControlFlow::Continue(())
        }
    }
}

impl Visitor for Measure {
    type Break = String;

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<String> {
        self.add(1, 1)
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<String> {
        self.add(-1, 0)
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<String> {
        let name = name.0.last().and_then(|part| part.as_ident()).map(|name| name.value.to_lowercase());
        self.add(0, name.and_then(|name| self.clauses.get(&name).copied()).unwrap_or(0).max(TABLE_SIZE))
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<String> {
        for clause in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.names.insert(&raw const *clause.query, clause.alias.name.value.to_lowercase());
        }
        self.starts.push(self.size);
        self.add(1, 0)
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<String> {
        let size = self.size - self.starts.pop().unwrap_or(0);
        if let Some(name) = self.names.remove(&std::ptr::from_ref(query)) {
            let known = self.clauses.entry(name).or_default();
            *known = size.max(*known);
        }
        self.add(-1, 0)
    }
}
