//! Keeps the order that a window needs evident after its plan is cut into stages.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    ChildrenPropertiesMode, ExecutionPlan, ExecutionPlanProperties, ReplaceChildrenOptions,
};

/// DataFusion does not sort by a partition key that a filter has made constant, or that a join has made
/// equal to another. An executor knows neither of a stage's input, and its window would refuse to run.
#[derive(Debug)]
pub(crate) struct SpellOutWindowSorts;

impl PhysicalOptimizerRule for SpellOutWindowSorts {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let spelled_out = plan.transform_up(|node| {
            Ok(match full_sort(&node)? {
                Some(sort) => {
                    let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
                    Transformed::yes(node.replace_children(vec![Arc::new(sort)], options)?)
                }
                None => Transformed::no(node),
            })
        });
        Ok(spelled_out?.data)
    }

    fn name(&self) -> &str {
        "spell_out_window_sorts"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A new input for `node`, if it is a window with a key that may have been left out.
fn full_sort(node: &Arc<dyn ExecutionPlan>) -> Result<Option<SortExec>> {
    let (input, calls, mut keys) = if let Some(window) = node.downcast_ref::<BoundedWindowAggExec>() {
        (window.input(), window.window_expr(), window.partition_by_sort_keys()?)
    } else if let Some(window) = node.downcast_ref::<WindowAggExec>() {
        (window.input(), window.window_expr(), window.partition_by_sort_keys()?)
    } else {
        return Ok(None);
    };
    let known = input.equivalence_properties();
    let is_implied = |key: &PhysicalSortExpr| {
        known.is_expr_constant(&key.expr).is_some()
            || known.eq_group().get_equivalence_class(&key.expr).is_some()
    };
    if !keys.iter().any(is_implied) {
        return Ok(None);
    }
    // Nodes further up may count on the rest of the present order.
    let (input, present) = match input.downcast_ref::<SortExec>().filter(|sort| sort.fetch().is_none()) {
        Some(sort) => (sort.input(), Some(sort.expr())),
        None => (input, input.output_ordering()),
    };
    keys.extend(
        calls.iter().take(1).flat_map(|call| call.order_by()).chain(present.into_iter().flatten()).cloned(),
    );
    Ok(LexOrdering::new(keys)
        .map(|keys| SortExec::new(keys, Arc::clone(input)).with_preserve_partitioning(true)))
}
