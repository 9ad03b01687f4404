//! What the names in a query stand for. Nothing else is within its reach: no file, and no URL.

use std::cell::RefCell;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, TableReference};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    AggregateUDF, ColumnarValue, Expr, HigherOrderUDF, ScalarUDF, TableSource, Volatility, WindowUDF,
    create_udf,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use crate::Parameter;
use crate::error::{misuse, to_engine};
use crate::plan::intervals;
use crate::syntax::Spellings;
use crate::tables::{Table, Tables};

/// A few bytes of SQL make a value of any size with these, which no limit on a query's memory would see.
const UNBOUNDED: [&str; 7] =
    ["repeat", "lpad", "rpad", "range", "generate_series", "array_repeat", "array_resize"];

/// The functions of another dialect, by their names in lower case.
pub type Functions = fn(&str) -> Option<Arc<ScalarUDF>>;

pub(crate) struct Context<'a> {
    pub state: &'a SessionState,
    pub tables: &'a Tables,
    pub parameters: &'a [Parameter],
    pub functions: Functions,
    pub spellings: RefCell<Spellings>,
}

/// The value of a parameter such as `$1`.
pub(crate) fn parameter<'a>(parameters: &'a [Parameter], name: &str) -> Option<&'a Parameter> {
    parameters.get(name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)?)
}

impl Context<'_> {
    fn source(&self, table: Table) -> Arc<dyn TableSource> {
        table.spellings.iter().for_each(|name| self.spellings.borrow_mut().learn(name));
        provider_as_source(table.provider)
    }

    /// The arguments of a table function, worked out.
    fn constants(&self, arguments: Vec<Expr>) -> Result<Vec<Expr>> {
        let context = SimplifyContext::builder()
            .with_config_options(self.state.config_options().clone())
            .with_query_execution_start_time(self.state.execution_props().query_execution_start_time);
        let simplifier = ExprSimplifier::new(context.build());
        arguments
            .into_iter()
            .map(|it| simplifier.simplify(simplifier.coerce(it, &DFSchema::empty())?))
            .collect()
    }
}

impl ContextProvider for Context<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        let typed = self.spellings.borrow().table(name.table()).to_owned();
        if name.schema().is_some_and(|schema| schema != "public") {
            return Err(misuse(format!(
                "there is no table {name}; put a stream's name in double quotes if it has a dot"
            )));
        }
        let table = self.tables.named(&typed).map_err(to_engine)?;
        Ok(self.source(table.ok_or_else(|| to_engine(self.tables.catalog.absent(&typed, None)))?))
    }

    fn get_table_function_source(&self, name: &str, arguments: Vec<Expr>) -> Result<Arc<dyn TableSource>> {
        let arguments = self.constants(arguments)?;
        if let Some(table) = self.tables.called(name, &arguments).map_err(to_engine)? {
            return Ok(self.source(table));
        }
        let function = self.state.table_functions().get(name).ok_or_else(|| {
            misuse(format!("there is no table function {name:?}; there are {}", Tables::FUNCTIONS.join(", ")))
        })?;
        Ok(provider_as_source(
            function.create_table_provider_with_args(TableFunctionArgs::new(&arguments, self.state))?,
        ))
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        if let Some(value) = parameter(self.parameters, name).cloned() {
            let kind = value.data_type();
            let constant = Arc::new(move |_: &[ColumnarValue]| Ok(ColumnarValue::Scalar(value.clone())));
            return Some(Arc::new(create_udf(name, Vec::new(), kind, Volatility::Immutable, constant)));
        }
        let is_allowed =
            |it: &&Arc<ScalarUDF>| !(self.tables.options.is_confined && UNBOUNDED.contains(&it.name()));
        intervals::function(name)
            .or_else(|| (self.functions)(name))
            .or_else(|| self.state.scalar_functions().get(name).filter(is_allowed).cloned())
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.state.expr_planners()
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.state.higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.state.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.state.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.state
            .scalar_functions()
            .keys()
            .filter(|name| self.get_function_meta(name).is_some())
            .cloned()
            .collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.state.higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.state.window_functions().keys().cloned().collect()
    }
}
