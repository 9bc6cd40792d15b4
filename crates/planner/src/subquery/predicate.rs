//! `EXISTS`, `IN` and `ANY` as joins.

use datafusion::common::{JoinType, NullEquality, ScalarValue, TableReference};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, lit, when,
};
use itertools::Itertools;

use super::{Correlation, Host, Subquery, Test};
use crate::Result;
use crate::binder::Binder;
use crate::nodes::{self, exprs_of};

/// The two sides of the join, and what makes a row on the right match one on the left.
struct Sides {
    left: LogicalPlan,
    right: LogicalPlan,
    correlation: Vec<Expr>,
    /// One for each column of `IN`. Any of them may be NULL.
    comparisons: Vec<Expr>,
}

impl Sides {
    fn matches(&self) -> Vec<Expr> {
        [self.correlation.as_slice(), &self.comparisons].concat()
    }

    /// The rows that match, or might but for a NULL.
    fn may_match(&self) -> Result<Vec<Expr>> {
        let schema = self.left.schema().join(self.right.schema())?;
        let relaxed = self.comparisons.iter().map(|comparison| match comparison.nullable(&schema) {
            Ok(false) => comparison.clone(),
            _ => comparison.clone().is_not_false(),
        });
        Ok(self.correlation.iter().cloned().chain(relaxed).collect())
    }

    /// The left and the right value, if a match is nothing but their being equal.
    fn lone_equality(&self) -> Option<(Expr, Expr)> {
        let ([], [Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })]) =
            (self.correlation.as_slice(), self.comparisons.as_slice())
        else {
            return None;
        };
        let is_right =
            |expr: &Expr| expr.column_refs().iter().any(|column| self.right.schema().has_column(column));
        (!is_right(left) && is_right(right) && !left.contains_outer())
            .then(|| (*left.clone(), *right.clone()))
    }
}

impl Binder<'_> {
    /// The rows of `input` for which `condition`, which holds a stand-in, is true.
    pub(super) fn filter_by_subquery(&mut self, input: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
        let (negated, positive) = match &condition {
            Expr::Not(inner) => (true, &**inner),
            _ => (false, &condition),
        };
        let Some((subquery, operands)) = self.subquery_of(positive).filter(|(it, _)| it.test != Test::Value)
        else {
            let (input, condition) = self.settle_condition(input, condition)?;
            return nodes::filter(input, vec![condition]);
        };
        let sides = self.sides(input, &subquery, operands)?;
        if !negated {
            let matches = sides.matches();
            return nodes::join(sides.left, sides.right, JoinType::LeftSemi, matches);
        }
        let may_match = sides.may_match()?;
        let Some((left_key, right_key)) = sides.lone_equality().filter(|_| may_match != sides.comparisons)
        else {
            return nodes::join(sides.left, sides.right, JoinType::LeftAnti, may_match);
        };
        // A hash join can do this NOT IN, where the general form compares every pair of rows.
        let (left, left_key) = self.extend_by(sides.left, "key", left_key)?;
        let (right, right_key) = self.extend_by(sides.right, "key", right_key)?;
        let on = vec![(left_key, right_key)];
        let mut join =
            nodes::join_node(left, right, JoinType::LeftAnti, on, None, NullEquality::NullEqualsNothing)?;
        join.null_aware = true;
        Ok(LogicalPlan::Join(join))
    }

    /// Under nothing but AND and OR a filter treats NULL as false, which saves `IN` a second join.
    fn settle_condition(&mut self, input: LogicalPlan, mut condition: Expr) -> Result<(LogicalPlan, Expr)> {
        if let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) =
            condition
        {
            let (input, left) = self.settle_condition(input, *left)?;
            let (input, right) = self.settle_condition(input, *right)?;
            return Ok((input, Expr::BinaryExpr(BinaryExpr::new(left.into(), op, right.into()))));
        }
        if let Some((subquery, operands)) =
            self.subquery_of(&condition).filter(|(it, _)| it.test != Test::Value)
        {
            let sides = self.sides(input, &subquery, operands)?;
            let matches = sides.matches();
            return self.mark(sides.left, sides.right, matches);
        }
        Ok((self.settle(input, vec![&mut condition], Host::Row)?, condition))
    }

    /// `input` with the subquery's truth value for each row.
    pub(super) fn join_truth(
        &mut self,
        input: LogicalPlan,
        subquery: &Subquery,
        operands: Vec<Expr>,
    ) -> Result<(LogicalPlan, Expr)> {
        let sides = self.sides(input, subquery, operands)?;
        let (matches, may_match, equality) = (sides.matches(), sides.may_match()?, sides.lone_equality());
        let is_two_valued = matches == may_match;
        let (plan, matched) = self.mark(sides.left, sides.right.clone(), matches)?;
        if is_two_valued {
            return Ok((plan, matched));
        }
        let (plan, unknown) = match equality {
            // Only whether the subquery has rows, and whether one is NULL, matters here.
            Some((left, right)) => {
                let (nulls, is_null) =
                    self.compute(sides.right, Vec::new(), [("is_null", right.is_null())])?;
                let either_is_null = exprs_of(&is_null).into_iter().fold(left.is_null(), Expr::or);
                self.mark(plan, nodes::distinct(nulls, &is_null)?, vec![either_is_null])?
            }
            None => self.mark(plan, sides.right, may_match)?,
        };
        Ok((
            plan,
            when(matched, lit(true)).when(unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(false))?,
        ))
    }

    fn sides(&mut self, input: LogicalPlan, subquery: &Subquery, mut operands: Vec<Expr>) -> Result<Sides> {
        let mut left = self.settle(input, operands.iter_mut().collect(), Host::Other)?;
        for operand in
            operands.iter_mut().filter(|operand| operand.is_volatile() || !operand.any_column_refs())
        {
            (left, *operand) = self.extend_by(left, "operand", operand.clone())?;
        }
        let (right, correlation) =
            Correlation::new(self, &left, &subquery.plan).lift_to_join(subquery.plan.clone())?;
        let schema = left.schema().join(right.schema())?;
        let comparisons = match &subquery.test {
            Test::Any(op) => {
                let pairs = operands.into_iter().zip(exprs_of(&subquery.columns));
                pairs.map(|(operand, column)| self.binary(operand, op, column, &schema)).try_collect()?
            }
            _ => Vec::new(),
        };
        Ok(Sides { left, right, correlation, comparisons })
    }

    /// `left` with a column that says whether any row of `right` meets the `conditions`.
    fn mark(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        mut conditions: Vec<Expr>,
    ) -> Result<(LogicalPlan, Expr)> {
        // DataFusion calls the column `mark`, under the right side's qualifier, which must be new.
        let qualifier = TableReference::bare(self.fresh_qualifier("$subquery"));
        let used =
            conditions.iter().flat_map(Expr::column_refs).filter(|column| right.schema().has_column(column));
        let used = used.cloned().sorted().dedup().collect_vec();
        if used.is_empty() {
            let first_row = LogicalPlanBuilder::from(right).limit(0, Some(1))?.build()?;
            let (right, found) = self.compute(first_row, Vec::new(), [("found", lit(true))])?;
            let found = exprs_of(&found).pop().unwrap_or_default();
            return Ok((nodes::join(left, right, JoinType::Left, conditions)?, found.is_not_null()));
        }
        let (right, _) = self.rename(right, &used)?;
        let right = LogicalPlanBuilder::from(right).alias(qualifier)?.build()?;
        let renamed = used.into_iter().zip(exprs_of(&right.schema().columns())).collect();
        conditions.iter_mut().try_for_each(|condition| nodes::substitute(condition, &renamed))?;
        let plan = nodes::join(left, right, JoinType::LeftMark, conditions)?;
        let mut columns = exprs_of(&plan.schema().columns());
        let found = self.fresh_column("found");
        let mark = columns.pop().unwrap_or_default().alias(&found.name);
        Ok((nodes::project(plan, columns.into_iter().chain([mark]).collect())?, Expr::Column(found)))
    }
}
