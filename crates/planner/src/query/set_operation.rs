//! UNION, INTERSECT and EXCEPT. Columns pair by position and take their common type.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, ExprSchema, JoinType, NullEquality};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
use skep_functions::coercion::common_type;
use skep_functions::{cast_expr, types};
use sqlparser::ast::{SetExpr, SetOperator, SetQuantifier, Spanned};

use crate::binder::Binder;
use crate::nodes::{self, exprs_of};
use crate::scope::{Attribute, Bound, Scope};
use crate::{PlanError, Result};

impl Binder<'_> {
    /// Works along the chain in a loop, since generated queries have thousands of `UNION ALL`s.
    pub(super) fn set_operation(&mut self, mut first: &SetExpr, outer: Option<&Scope>) -> Result<Bound> {
        let mut steps = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = first {
            steps.push((*op, *set_quantifier == SetQuantifier::All, &**right));
            first = left;
        }
        let mut result = self.body(first, outer)?;
        while let Some((op, all, source)) = steps.pop() {
            let mut sources = vec![source];
            while let Some((.., next)) =
                steps.pop_if(|next| op == SetOperator::Union && (next.0, next.1) == (op, all))
            {
                sources.push(next);
            }
            let names = result.visible().map(|attribute| attribute.name.clone()).collect_vec();
            let mut inputs = vec![result];
            for source in sources {
                let input = self.body(source, outer)?;
                if input.visible().count() != names.len() {
                    let message =
                        format!("{op} of {} column(s) with {}", names.len(), input.visible().count());
                    return Err(PlanError::invalid(message, source.span()));
                }
                inputs.push(input);
            }
            let inputs = widen(inputs, &format!("of {op}"), source)?;
            let (plan, columns) = match op {
                SetOperator::Union => self.union(inputs, &names, all)?,
                SetOperator::Intersect => self.compare(inputs, JoinType::LeftSemi, all)?,
                SetOperator::Except | SetOperator::Minus => self.compare(inputs, JoinType::LeftAnti, all)?,
            };
            result = Bound::new(
                plan,
                names.into_iter().zip(columns).map(|(name, column)| Attribute::new(name, column)).collect(),
            );
        }
        Ok(result)
    }

    pub(super) fn union(
        &mut self,
        inputs: Vec<(LogicalPlan, Vec<Expr>)>,
        names: &[String],
        all: bool,
    ) -> Result<(LogicalPlan, Vec<Column>)> {
        let columns = names.iter().map(|name| self.fresh_column(name)).collect_vec();
        let plan = nodes::union(inputs, &columns)?;
        Ok((if all { plan } else { nodes::distinct(plan, &columns)? }, columns))
    }

    /// The rows of the first input that are, or are not, in the second. With `ALL`, the n-th copy of
    /// a row matches only the n-th copy on the other side.
    fn compare(
        &mut self,
        inputs: Vec<(LogicalPlan, Vec<Expr>)>,
        kind: JoinType,
        all: bool,
    ) -> Result<(LogicalPlan, Vec<Column>)> {
        let mut sides = Vec::new();
        for (input, exprs) in inputs {
            let (mut plan, columns) =
                self.compute(input, Vec::new(), exprs.into_iter().map(|expr| ("key", expr)))?;
            let mut keys = exprs_of(&columns);
            if all {
                let copy;
                (plan, copy) = self.number_rows(plan, keys.clone(), Vec::new())?;
                keys.push(copy);
            } else if sides.is_empty() {
                plan = nodes::distinct(plan, &columns)?;
            }
            sides.push((plan, columns, keys));
        }
        let Some(((left, columns, left_keys), (right, _, right_keys))) = sides.into_iter().collect_tuple()
        else {
            return Err(
                datafusion::common::internal_datafusion_err!("INTERSECT and EXCEPT have two inputs").into()
            );
        };
        let on = left_keys.into_iter().zip(right_keys).collect();
        Ok((
            LogicalPlan::Join(nodes::join_node(left, right, kind, on, None, NullEquality::NullEqualsNull)?),
            columns,
        ))
    }
}

/// Each input's plan, with its columns cast to the types that all inputs share.
fn widen(inputs: Vec<Bound>, what: &str, source: &dyn Spanned) -> Result<Vec<(LogicalPlan, Vec<Expr>)>> {
    let types_of = |input: &Bound| -> Result<Vec<_>> {
        Ok(input
            .visible()
            .map(|attribute| input.plan.schema().data_type(&attribute.column).cloned())
            .try_collect()?)
    };
    let common = common_types(&inputs.iter().map(types_of).collect::<Result<Vec<_>>>()?, what, source)?;
    let cast = |input: Bound| {
        let columns = exprs_of(&input.columns()).into_iter().zip(&common);
        let exprs = columns.map(|(column, to)| cast_expr(column, to, input.plan.schema())).try_collect()?;
        Ok((input.plan, exprs))
    };
    inputs.into_iter().map(cast).collect()
}

/// The type of each column of `rows`, which are equally long.
pub(super) fn common_types(
    rows: &[Vec<DataType>],
    what: &str,
    source: &dyn Spanned,
) -> Result<Vec<DataType>> {
    let column_type = |position: usize| {
        let candidates = rows.iter().filter_map(|row| row.get(position)).unique().cloned().collect_vec();
        common_type(&candidates).ok_or_else(|| {
            let names = candidates.iter().map(types::sql_name).join(", ");
            PlanError::invalid(
                format!("Column {} {what} mixes {names}; add a CAST", position + 1),
                source.span(),
            )
        })
    };
    (0..rows.first().map_or(0, Vec::len)).map(column_type).collect()
}
