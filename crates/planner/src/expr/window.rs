//! `f(..) OVER (..)`

use std::sync::Arc;

use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction, WindowFunctionParams};

use datafusion::logical_expr::{
    Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition,
};

use skep_functions::coerce_node;
use sqlparser::ast::{self, NamedWindowDefinition, NamedWindowExpr, Spanned, WindowSpec, WindowType};
use sqlparser::tokenizer::Span;

use super::function::KEEP_ORDER;
use super::{Call, is_window};
use crate::binder::Binder;
use crate::nodes::contains;
use crate::scope::{Scope, same_name};
use crate::{PlanError, Result};

impl Binder<'_> {
    pub(super) fn window_call(&mut self, call: &Call, window: &WindowType, scope: &Scope) -> Result<Expr> {
        let mut fun = self.window_function(call)?;
        let spec = resolve(window, scope.windows)?;
        let mut order_by = self.sort_keys(&spec.order_by, scope)?;
        let window_frame = match &spec.window_frame {
            Some(frame) => self.frame(frame, call.span)?,
            None => WindowFrame::new((!order_by.is_empty()).then_some(false)),
        };
        let follows_rows = matches!(call.name.as_str(), "row_number" | "lag" | "lead")
            || KEEP_ORDER.contains(&call.name.as_str());
        if follows_rows
            && order_by.is_empty()
            && window_frame.units == WindowFrameUnits::Rows
            && !scope.has_group_by
        {
            order_by = scope.ordering.to_vec();
        }
        window_frame.regularize_order_bys(&mut order_by)?;
        let mut partition_by = self.exprs(&spec.partition_by, scope)?;
        partition_by.retain(|key| key.as_literal().is_none());
        // The sort and the window each compute the keys.
        for key in partition_by.iter_mut().chain(order_by.iter_mut().map(|key| &mut key.expr)) {
            self.compute_once(key, scope.schema)?;
        }
        let (mut args, filter) = (self.arguments(call, scope)?, self.call_filter(call, scope)?);
        if !call.order_by.is_empty() {
            // Coercing the call as an aggregate turns the keys of WITHIN GROUP into arguments.
            let WindowFunctionDefinition::AggregateUDF(function) = fun else {
                return Err(call.refuse("WITHIN GROUP"));
            };
            let keys = self.sort_keys(call.order_by, scope)?;
            let grouped = AggregateFunction::new_udf(function, args, call.distinct, None, keys, None);
            let Expr::AggregateFunction(grouped) =
                coerce_node(Expr::AggregateFunction(grouped), scope.schema)?
            else {
                return Err(call.refuse("WITHIN GROUP"));
            };
            (fun, args) = (grouped.func.into(), grouped.params.args);
        }
        let keys = partition_by.iter().chain(order_by.iter().map(|key| &key.expr));
        if keys.chain(&args).any(|part| contains(part, &is_window)) {
            return Err(call.refuse("another window function; compute that in a subquery"));
        }
        let (null_treatment, distinct) = (call.null_treatment, call.distinct);

        let params = WindowFunctionParams {
            args,
            partition_by,
            order_by,
            window_frame,
            filter,
            null_treatment,
            distinct,
        };
        Ok(coerce_node(WindowFunction { fun, params }.into(), scope.schema)?)
    }

    fn window_function(&self, call: &Call) -> Result<WindowFunctionDefinition> {
        if let Some(function) = self.state.window_functions().get(&call.name) {
            return match (call.distinct, call.filter) {
                (false, None) => Ok(Arc::clone(function).into()),
                _ => Err(call.refuse("DISTINCT or FILTER")),
            };
        }
        match self.state.aggregate_functions().get(&call.name) {
            Some(function) => Ok(Arc::clone(function).into()),
            None if self.state.scalar_functions().contains_key(&call.name) => Err(call.refuse("OVER")),
            None => Err(self.unknown_function(&call.name, call.span)),
        }
    }

    fn frame(&mut self, frame: &ast::WindowFrame, span: Span) -> Result<WindowFrame> {
        use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
        let units = WindowFrameUnits::from(frame.units);
        let (start, end) = (&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&CurrentRow));
        if matches!(
            (start, end),
            (Following(None), _) | (_, Preceding(None)) | (Following(_), Preceding(_) | CurrentRow)
        ) || matches!((start, end), (CurrentRow, Preceding(_)))
        {
            return Err(PlanError::invalid("The window's frame ends before it starts", span));
        }
        let mut bound = |bound: &ast::WindowFrameBound| -> Result<_> {
            Ok(match bound {
                CurrentRow => WindowFrameBound::CurrentRow,
                Preceding(offset) => WindowFrameBound::Preceding(self.offset(offset.as_deref(), units)?),
                Following(offset) => WindowFrameBound::Following(self.offset(offset.as_deref(), units)?),
            })
        };
        Ok(WindowFrame::new_bounds(units, bound(start)?, bound(end)?))
    }

    /// NULL if the frame is unbounded; else a count of rows, or a distance from the sort key.
    fn offset(&mut self, offset: Option<&ast::Expr>, units: WindowFrameUnits) -> Result<ScalarValue> {
        let Some(offset) = offset else { return Ok(ScalarValue::UInt64(None)) };
        if units != WindowFrameUnits::Range {
            return Ok(ScalarValue::from(self.count(offset, "ROWS")?.unwrap_or(0) as u64));
        }
        let schema = DFSchema::empty();
        let bound = self.expr(offset, &Scope::empty(&schema))?;
        let is_distance =
            |value: &ScalarValue| ScalarValue::new_zero(&value.data_type()).is_ok_and(|zero| *value >= zero);
        self.constant(bound)?.filter(is_distance).ok_or_else(|| {
            PlanError::invalid(
                "RANGE takes a constant number or interval that is not negative",
                offset.span(),
            )
        })
    }
}

/// The window with what it inherits from those that `WINDOW` defines.
pub(super) fn resolve(window: &WindowType, definitions: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let named = |name: &ast::Ident| WindowSpec {
        window_name: Some(name.clone()),
        partition_by: Vec::new(),
        order_by: Vec::new(),
        window_frame: None,
    };
    let mut spec = match window {
        WindowType::WindowSpec(spec) => spec.clone(),
        WindowType::NamedWindow(name) => named(name),
    };
    let mut unused: Vec<_> = definitions.iter().collect();
    while let Some(name) = spec.window_name.take() {
        let Some(position) = unused.iter().position(|definition| same_name(&definition.0.value, &name.value))
        else {
            return Err(PlanError::invalid(format!("No WINDOW clause defines `{}`", name.value), name.span));
        };
        let base = match &unused.swap_remove(position).1 {
            NamedWindowExpr::WindowSpec(base) => base.clone(),
            NamedWindowExpr::NamedWindow(name) => named(name),
        };
        spec = WindowSpec {
            window_name: base.window_name,
            partition_by: if spec.partition_by.is_empty() { base.partition_by } else { spec.partition_by },
            order_by: if spec.order_by.is_empty() { base.order_by } else { spec.order_by },
            window_frame: spec.window_frame.or(base.window_frame),
        };
    }
    Ok(spec)
}
