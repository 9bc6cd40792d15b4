//! Whether a plan is shallow enough to be sent. Stages travel as protobuf, whose decoder refuses messages
//! nested more than 100 deep, and a sum of fifty columns is deeper.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::{DistributedExec, NetworkBoundaryExt};

/// The decoder's limit, less the messages that hold an expression in its node and a type in its expression.
const MAX_MESSAGES: usize = 90;

/// It takes the deepest expression to be at the bottom of the deepest stage.
pub(super) fn can_send(logical: &LogicalPlan, physical: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    if !physical.is::<DistributedExec>() {
        return Ok(true);
    }
    let mut deepest = 0;
    logical.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            deepest = deepest.max(expr_messages(expr)?);
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(stage_messages(physical, 0) + deepest <= MAX_MESSAGES)
}

fn stage_messages(node: &Arc<dyn ExecutionPlan>, above: usize) -> usize {
    let here = above + 2;
    let start = if node.is_network_boundary() { 0 } else { here };
    node.children().into_iter().map(|child| stage_messages(child, start)).fold(here, usize::max)
}

fn expr_messages(expr: &Expr) -> Result<usize> {
    let own = if matches!(expr, Expr::Case(_)) { 3 } else { 2 };
    let mut deepest = own;
    expr.apply_children(|child| {
        // A chain such as `a OR b OR c` is sent as one list.
        let chained = matches!((expr, child), (Expr::BinaryExpr(outer), Expr::BinaryExpr(inner))
            if outer.op == inner.op && std::ptr::eq(&*outer.left, child));
        deepest = deepest.max(expr_messages(child)? + if chained { 0 } else { own });
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(deepest)
}
