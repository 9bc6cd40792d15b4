//! Keeps NULL in IN lists that only the optimizer brings together, as when it merges two projections.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::comparison::{connect, merged_value};

/// Must run just before DataFusion simplifies expressions.
#[derive(Debug)]
pub(crate) struct GuardLists;

impl OptimizerRule for GuardLists {
    fn name(&self) -> &str {
        "guard_lists"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let names = NamePreserver::new(&plan);
        let is_condition = matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::TableScan(_));
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            let guarded = if is_condition { guard_conjuncts(expr) } else { expr.transform_up(guard) };
            Ok(guarded?.update_data(|expr| name.restore(expr)))
        })
    }
}

/// Between the conjuncts of a filter NULL is as good as false, and a guard would only hinder pruning.
fn guard_conjuncts(condition: Expr) -> Result<Transformed<Expr>> {
    match condition {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => condition.map_children(guard_conjuncts),
        other => other.transform_up(guard),
    }
}

fn guard(expr: Expr) -> Result<Transformed<Expr>> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right })
            if merged_value(&left, op, &right).is_some() =>
        {
            connect(*left, op, *right).map(Transformed::yes)
        }
        other => Ok(Transformed::no(other)),
    }
}
