//! Whole numbers that pass 64 bits. DataFusion lets them wrap in silence, and here they are an error.

use std::sync::Arc;

use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_expr_common::datum::apply;

/// Holds any whole number of 64 bits, and is summed in 128.
const WIDE: DataType = DataType::Decimal128(20, 0);

/// It must run after types have been coerced.
#[derive(Debug)]
pub(crate) struct CheckOverflow;

impl AnalyzerRule for CheckOverflow {
    fn name(&self) -> &str {
        "check_overflow"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(check_node).data()
    }
}

fn check_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (inputs, outputs) = (merge_schema(&node.inputs()), node.schema().clone());
    let names = NamePreserver::new(&node);
    let checked = node.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(|expr| Ok(check(expr, &inputs)))?.update_data(|expr| name.restore(expr)))
    })?;
    match &checked.data {
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) if checked.transformed => {
            checked.map_data(|node| narrowed(node.recompute_schema()?, &outputs))
        }
        _ => Ok(checked),
    }
}

fn check(mut expr: Expr, inputs: &DFSchema) -> Transformed<Expr> {
    let is_whole = |expr: &Expr| expr.get_type(inputs).is_ok_and(|kind| kind.is_integer());
    let summed = match &mut expr {
        Expr::AggregateFunction(call) if call.func.name() == "sum" => call.params.args.first_mut(),
        Expr::WindowFunction(call) if call.fun.name() == "sum" => call.params.args.first_mut(),
        _ => None,
    };
    if let Some(argument) = summed.filter(|argument| is_whole(argument)) {
        *argument = cast(argument.clone(), WIDE);
        return Transformed::yes(expr);
    }
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if matches!(op, Operator::Plus | Operator::Minus | Operator::Multiply)
                && is_whole(&left)
                && is_whole(&right) =>
        {
            let function = Checked { op, signature: Signature::any(2, Volatility::Immutable) };
            Transformed::yes(ScalarUDF::from(function).call(vec![*left, *right]))
        }
        other => Transformed::no(other),
    }
}

/// Gives the wide sums their own types again, which fails for one that does not fit.
fn narrowed(node: LogicalPlan, outputs: &Arc<DFSchema>) -> Result<LogicalPlan> {
    let columns = node.schema().iter().zip(outputs.fields()).map(|((table, wide), own)| {
        let column = Expr::from((table, wide));
        if wide.data_type() == own.data_type() {
            return column;
        }
        cast(column, own.data_type().clone()).alias_qualified(table.cloned(), own.name())
    });
    let columns = Vec::from_iter(columns);
    LogicalPlanBuilder::from(node).project(columns)?.build()
}

/// An operator on two whole numbers of one type.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    op: Operator,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.op {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            _ => "multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let kernel = match self.op {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            _ => numeric::mul,
        };
        apply(&call.args[0], &call.args[1], kernel)
    }
}
