//! VALUES. Its columns are `col1`, `col2`, .., each with the common type of its values.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Values, lit};
use itertools::Itertools;
use skep_functions::cast_expr;
use sqlparser::ast;

use super::from::one_row;
use super::set_operation::common_types;
use crate::binder::Binder;

use crate::expr::require_row_level;

use crate::scope::{Attribute, Bound, Scope};
use crate::subquery::Host;
use crate::{PlanError, Result};

impl Binder<'_> {
    pub(super) fn values(&mut self, values: &ast::Values, outer: Option<&Scope>) -> Result<Bound> {
        let empty = DFSchema::empty();
        let scope = Scope { outer, ..Scope::empty(&empty) };
        let width = values.rows.first().map_or(0, |row| row.content.len());
        let mut rows = Vec::with_capacity(values.rows.len());
        for row in &values.rows {
            if row.content.len() != width {
                let message = format!(
                    "This row of VALUES has {} value(s), and the first has {width}",
                    row.content.len()
                );
                return Err(PlanError::invalid(message, row.opening_token.0.span));
            }
            let cells = self.exprs(&row.content, &scope)?;
            cells
                .iter()
                .zip(&row.content)
                .try_for_each(|(cell, source)| require_row_level(cell, source, "VALUES"))?;
            rows.push(cells);
        }
        let types: Vec<Vec<_>> = rows
            .iter()
            .map(|row| row.iter().map(|cell| cell.get_type(&empty)).try_collect())
            .try_collect()?;
        let types = common_types(&types, "of VALUES", values)?;
        for (cell, to) in rows.iter_mut().flat_map(|row| row.iter_mut().zip(&types)) {
            *cell = self.cell(std::mem::take(cell), to)?;
        }
        let names = (1..=width).map(|position| format!("col{position}")).collect_vec();
        let (plan, columns) = if rows.iter().flatten().all(|cell| cell.as_literal().is_some()) {
            let fields = names
                .iter()
                .zip(types)
                .map(|(name, data_type)| Field::new(self.fresh_column(name).name, data_type, true));
            let schema = DFSchema::from_unqualified_fields(fields.collect(), Default::default())?;
            let columns = schema.columns();
            (LogicalPlan::Values(Values { schema: Arc::new(schema), values: rows }), columns)
        } else {
            let mut inputs = Vec::new();
            for mut row in rows {
                inputs.push((self.settle(one_row()?.plan, row.iter_mut().collect(), Host::Row)?, row));
            }
            self.union(inputs, &names, true)?
        };
        Ok(Bound::new(
            plan,
            names.into_iter().zip(columns).map(|(name, column)| Attribute::new(name, column)).collect(),
        ))
    }

    /// `cell` as a value of type `to`, and as a literal if it can be one.
    fn cell(&self, cell: Expr, to: &DataType) -> Result<Expr> {
        if let Some(value) = cell.as_literal() {
            let zone = skep_functions::Zone::of(self.state.config_options())?;
            return Ok(if value.data_type() == *to {
                cell
            } else {
                lit(skep_functions::cast::cast_value(value, to, zone)?)
            });
        }
        let cell = cast_expr(cell, to, &DFSchema::empty())?;
        Ok(self.constant(cell.clone())?.map_or(cell, lit))
    }
}
