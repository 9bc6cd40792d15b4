//! Subqueries in expressions.
//!
//! Binding leaves a stand-in for each. When the node that holds the expression is built, the
//! subquery is joined to that node's input: as a semi or anti join if it is a whole condition, as a
//! mark join if it is part of one, and as a left join if it is a value. DataFusion's own rules take
//! only some of the shapes that Spark does, and lose the NULL of `IN`, so it is left just the scalar
//! subqueries that are constant for the statement.

mod decorrelate;
mod predicate;
mod scalar;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, ExprSchema};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use itertools::Itertools;
use sqlparser::ast::{self, BinaryOperator, Spanned};

pub(crate) use self::decorrelate::{Correlation, outer_references};
use crate::binder::Binder;
use crate::expr::deferred::{Deferred, is_deferred};
use crate::expr::{members_of, negate_if};
use crate::nodes::{self, contains, exprs_of};
use crate::scope::Scope;
use crate::{PlanError, Result};

/// A subquery as it was written, and what it became.
pub(crate) struct Written {
    query: ast::Query,
    test: Test,
    /// The columns of the query in which it stands.
    input: Vec<Column>,
    subquery: Arc<Subquery>,
}

#[derive(Debug)]
struct Subquery {
    plan: LogicalPlan,
    /// The columns that are compared or used as the value.
    columns: Vec<Column>,
    test: Test,
}

#[derive(Debug, Clone, PartialEq)]
enum Test {
    Value,
    Exists,
    /// Whether the comparison holds for any row; `IN` is `= ANY`.
    Any(BinaryOperator),
}

/// Where an expression is about to go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Host {
    /// A filter or a projection, in which DataFusion evaluates a constant subquery itself.
    Row,
    /// Any other node.
    Other,
}

impl Binder<'_> {
    pub(crate) fn subquery(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Expr> {
        use ast::Expr as Sql;
        match expr {
            Sql::Subquery(query) => self.stand_in(query, Test::Value, &[], scope),
            Sql::Exists { subquery, negated } => {
                Ok(negate_if(*negated, self.stand_in(subquery, Test::Exists, &[], scope)?))
            }
            Sql::InSubquery { expr, subquery, negated } => Ok(negate_if(
                *negated,
                self.stand_in(subquery, Test::Any(BinaryOperator::Eq), members_of(expr), scope)?,
            )),
            Sql::AnyOp { left, compare_op, right, .. } if let Sql::Subquery(query) = &**right => {
                self.stand_in(query, Test::Any(compare_op.clone()), std::slice::from_ref(left), scope)
            }
            Sql::AllOp { left, compare_op, right } if let Sql::Subquery(query) = &**right => Ok(
                !self.stand_in(query, Test::Any(opposite(compare_op)), std::slice::from_ref(left), scope)?
            ),
            Sql::Lambda(_) => Err(PlanError::invalid(
                "A lambda is an argument of a function such as transform()",
                expr.span(),
            )),
            other => {
                Err(PlanError::unsupported(format!("The expression {:.60}", other.to_string()), other.span()))
            }
        }
    }

    fn stand_in(
        &mut self,
        query: &ast::Query,
        test: Test,
        operands: &[ast::Expr],
        scope: &Scope,
    ) -> Result<Expr> {
        let index = self.bind_subquery(query, test, scope)?;
        let subquery = Arc::clone(&self.subqueries[index].subquery);
        let Subquery { plan, columns, test } = &*subquery;
        let wanted = operands.len().max(1);
        if *test != Test::Exists && columns.len() != wanted {
            let message = format!("The subquery has {} columns where {wanted} should be", columns.len());
            return Err(PlanError::invalid(message, query.span()));
        }
        let types: Vec<_> =
            columns.iter().map(|column| plan.schema().data_type(column).cloned()).try_collect()?;
        let mut arguments: Vec<_> =
            operands.iter().zip(&types).map(|(it, hint)| self.expr_like(it, hint, scope)).try_collect()?;
        let references = outer_references(plan).into_iter().map(|(_, column)| column);
        arguments.extend(references.filter(|column| scope.schema.has_column(column)).map(Expr::Column));
        let data_type =
            types.into_iter().next().filter(|_| *test == Test::Value).unwrap_or(DataType::Boolean);
        Ok(Deferred::Subquery(index).call(arguments, data_type))
    }

    /// The subquery's index in the binder. The same text over the same columns has the same index, so
    /// that an item of the select list can equal a key of GROUP BY.
    fn bind_subquery(&mut self, query: &ast::Query, test: Test, scope: &Scope) -> Result<usize> {
        let input = scope.attributes.iter().map(|attribute| attribute.column.clone()).collect_vec();
        let is_same = |known: &Written| {
            !input.is_empty() && known.input == input && known.test == test && known.query == *query
        };
        if let Some(index) = self.subqueries.iter().position(is_same) {
            return Ok(index);
        }
        let bound = self.query(query, Some(scope))?;
        let mut subquery = Subquery { columns: bound.columns(), plan: bound.plan, test: test.clone() };
        if test == Test::Exists && outer_references(&subquery.plan).is_empty() {
            let first_row = LogicalPlanBuilder::from(subquery.plan).limit(0, Some(1))?.build()?;
            let (counted, count) = self.group(first_row, Vec::new(), vec![self.count_rows()?])?;
            let has_rows = exprs_of(&count).into_iter().map(|count| ("exists", count.gt(lit(0_i64))));
            let (plan, columns) = self.compute(counted, Vec::new(), has_rows)?;
            subquery = Subquery { plan, columns, test: Test::Value };
        }
        self.subqueries.push(Written { query: query.clone(), test, input, subquery: Arc::new(subquery) });
        Ok(self.subqueries.len() - 1)
    }

    /// The subquery that `expr` stands in for, and the values that are compared with its rows.
    fn subquery_of(&self, expr: &Expr) -> Option<(Arc<Subquery>, Vec<Expr>)> {
        let (Deferred::Subquery(index), arguments, _) = Deferred::of(expr)? else { return None };
        let subquery = Arc::clone(&self.subqueries.get(index)?.subquery);
        let operands = if matches!(subquery.test, Test::Any(_)) { subquery.columns.len() } else { 0 };
        Some((subquery, arguments.iter().take(operands).cloned().collect()))
    }

    /// Replaces the stand-ins in `exprs`, and adds to `input` whatever they need.
    pub fn settle(
        &mut self,
        mut input: LogicalPlan,
        exprs: Vec<&mut Expr>,
        host: Host,
    ) -> Result<LogicalPlan> {
        let mut settled: HashMap<Expr, Expr> = HashMap::new();
        for expr in exprs {
            while let Some(stand_in) = innermost_stand_in(expr) {
                if !settled.contains_key(&stand_in) {
                    let value;
                    (input, value) = self.settle_one(input, &stand_in, host)?;
                    settled.insert(stand_in.clone(), value);
                }
                nodes::replace(expr, |part| Ok((*part == stand_in).then(|| settled[&stand_in].clone())))?;
            }
        }
        Ok(input)
    }

    fn settle_one(&mut self, input: LogicalPlan, stand_in: &Expr, host: Host) -> Result<(LogicalPlan, Expr)> {
        let (plan, value) = match (self.subquery_of(stand_in), Deferred::of(stand_in)) {
            (Some((subquery, _)), _) if subquery.test == Test::Value => self.join_value(input, &subquery)?,
            (Some((subquery, operands)), _) => self.join_truth(input, &subquery, operands)?,
            (None, Some((Deferred::Once(_), [random], _))) => {
                return self.extend_by(input, "random", random.clone());
            }
            _ => return Err(crate::query::misplaced_grouping()),
        };
        if host == Host::Row { Ok((plan, value)) } else { self.extend_by(plan, "subquery", value) }
    }

    /// The rows of `input` for which `condition` holds.
    pub fn filter(&mut self, input: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
        let (deferred, plain): (Vec<_>, _) =
            split_conjunction_owned(condition).into_iter().partition(|it| contains(it, &is_deferred));
        // Directly above the FROM clause, where DataFusion looks for the conditions of its joins.
        let input = nodes::filter(input, plain)?;
        deferred.into_iter().try_fold(input, |input, condition| self.filter_by_subquery(input, condition))
    }
}

fn innermost_stand_in(expr: &Expr) -> Option<Expr> {
    let holds_none = |arguments: &[Expr]| !arguments.iter().any(|argument| contains(argument, &is_deferred));
    nodes::find(expr, &|part| Deferred::of(part).is_some_and(|(_, arguments, _)| holds_none(arguments)))
        .cloned()
}

fn opposite(comparison: &BinaryOperator) -> BinaryOperator {
    match comparison {
        BinaryOperator::Eq => BinaryOperator::NotEq,
        BinaryOperator::Lt => BinaryOperator::GtEq,
        BinaryOperator::LtEq => BinaryOperator::Gt,
        BinaryOperator::Gt => BinaryOperator::LtEq,
        BinaryOperator::GtEq => BinaryOperator::Lt,
        _ => BinaryOperator::Eq,
    }
}
