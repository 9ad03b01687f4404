//! What is done to a query's plan beyond DataFusion's own rules.

pub(crate) mod intervals;
mod lineage;
mod metadata;
mod overflow;
mod shortcuts;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;

pub(crate) use self::metadata::{BOUNDS, described, plain_schema, spelled};
pub(crate) use self::overflow::CheckOverflow;

pub(crate) async fn physical(plan: LogicalPlan, state: &mut SessionState) -> Result<Arc<dyn ExecutionPlan>> {
    let plan = shortcuts::take(plan)?;
    // Rows that are only filtered and projected stay in the order in which they are stored.
    let loses_order = |node: &LogicalPlan| {
        Ok(matches!(
            node,
            LogicalPlan::Aggregate(_)
                | LogicalPlan::Sort(_)
                | LogicalPlan::Join(_)
                | LogicalPlan::Distinct(_)
        ))
    };
    state.config_mut().options_mut().optimizer.enable_round_robin_repartition = plan.exists(loses_order)?;
    state.create_physical_plan(&plan).await?.transform_up(make_stoppable).data()
}

/// A join can give rows for minutes without asking its tables for any, and only those would let a query be stopped.
fn make_stoppable(node: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    if node.children().len() < 2 {
        return Ok(Transformed::no(node));
    }
    Ok(Transformed::yes(Arc::new(CooperativeExec::new(node))))
}

/// Whether a condition depends on nothing but its row, so that DataFusion hands it to the table.
pub(crate) fn is_plain(condition: &Expr) -> bool {
    let reaches_out = |expr: &Expr| {
        Ok(matches!(
            expr,
            Expr::ScalarSubquery(_)
                | Expr::InSubquery(_)
                | Expr::Exists(_)
                | Expr::SetComparison(_)
                | Expr::OuterReferenceColumn(..)
        ))
    };
    !condition.is_volatile() && condition.exists(reaches_out).is_ok_and(|does| !does)
}
