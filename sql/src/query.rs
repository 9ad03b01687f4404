//! A statement with its parameters, and its way to a plan.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::execution::context::SQLOptions;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast::Statement;
use ripplestream_errors::{Error, Result};
use ripplestream_store::Observer;

use crate::answer::Running;
use crate::context::{Context, Functions, parameter};
use crate::error::from_engine;
use crate::syntax::{self, Spellings};
use crate::tables::Tables;
use crate::{Answer, Catalog, Options, Parameter, memory, plan, session};

/// One statement of SQL that reads.
#[derive(Clone)]
pub struct Query {
    statement: Arc<Statement>,
    parameters: Vec<Parameter>,
    functions: Functions,
}

impl Query {
    /// Reads a query's text. It may have parameters, each written `?` or as in `$1`.
    pub fn new(text: &str) -> Result<Self> {
        match <[Statement; 1]>::try_from(syntax::parse(text)?) {
            Ok([only]) => Self::in_dialect(only, |_| None),
            Err(all) => Err(Error::Usage(format!("give one statement of SQL, not {}", all.len()))),
        }
    }

    #[doc(hidden)]
    pub fn in_dialect(statement: Statement, functions: Functions) -> Result<Self> {
        Ok(Self { statement: Arc::new(syntax::as_query(statement)?), parameters: Vec::new(), functions })
    }

    /// Gives the next parameter its value.
    #[must_use]
    pub fn bind(mut self, value: impl Into<Parameter>) -> Self {
        self.parameters.push(value.into());
        self
    }

    /// Plans the query and starts it. It stops when the answer is dropped.
    pub fn run(&self, catalog: &Catalog, options: &Options, observer: &dyn Observer) -> Result<Answer> {
        Answer::wait_for(self.start(catalog, options), observer)
    }

    #[doc(hidden)]
    pub fn start(&self, catalog: &Catalog, options: &Options) -> Running {
        Running::start(self.clone(), Tables::new(catalog, options))
    }

    /// The type of each parameter, where the query shows it.
    #[doc(hidden)]
    pub fn parameter_types(&self, catalog: &Catalog, options: &Options) -> Result<Vec<Option<DataType>>> {
        let (plan, _) = self.logical(&session::start(), &Tables::new(catalog, options))?;
        let mut types = plan.get_parameter_types().map_err(from_engine)?;
        Ok((1..).map_while(|number| types.remove(&format!("${number}"))).collect())
    }

    /// The columns of its answer, without running it.
    #[doc(hidden)]
    pub fn schema(&self, catalog: &Catalog, options: &Options) -> Result<SchemaRef> {
        let state = session::start();
        let (logical, spellings) = self.logical(&state, &Tables::new(catalog, options))?;
        let analysed = state.analyzer().execute_and_check(logical, state.config_options(), |_, _| {});
        Ok(plan::plain_schema(analysed.map_err(from_engine)?.schema().as_arrow(), &spellings))
    }

    /// The answer's schema, and its rows in DataFusion's.
    pub(crate) async fn execute(&self, tables: &Tables) -> Result<(SchemaRef, SendableRecordBatchStream)> {
        let mut state = session::start();
        let (logical, spellings) = self.logical(&state, tables)?;
        if let Some(name) = logical.get_parameter_names().map_err(from_engine)?.iter().min() {
            return Err(Error::Usage(format!("the parameter {name} has no value")));
        }
        let physical = plan::physical(logical.clone(), &mut state).await.map_err(from_engine)?;
        let schema = plan::plain_schema(&physical.schema(), &spellings);
        let schema = if tables.options.skips_bounds { schema } else { plan::described(&schema, &logical)? };
        let environment = memory::environment(&tables.options).map_err(from_engine)?;
        let task = Arc::new(TaskContext::from(&state).with_runtime(environment));
        Ok((schema, execute_stream(physical, task).map_err(from_engine)?))
    }

    fn logical(&self, state: &SessionState, tables: &Tables) -> Result<(LogicalPlan, Spellings)> {
        let mut statement = Statement::clone(&self.statement);
        let spellings = Spellings::fold(&mut statement)?.into();
        syntax::expand(&mut statement, |name| parameter(&self.parameters, name).is_some());
        let context =
            Context { state, tables, parameters: &self.parameters, functions: self.functions, spellings };
        let logical = SqlToRel::new(&context).sql_statement_to_plan(statement).map_err(from_engine)?;
        let reading =
            SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        reading.verify_plan(&logical).map_err(|_| syntax::read_only())?;
        Ok((plan::intervals::resolve(logical).map_err(from_engine)?, context.spellings.into_inner()))
    }
}
