//! Accumulators for one group, as a query without GROUP BY and a window need them.

use std::fmt;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, EmitTo};

use super::function::{Groups, Setup};

fn no_rows(inputs: &[DataType]) -> Vec<ArrayRef> {
    inputs.iter().map(new_empty_array).collect()
}

fn rows_of(columns: &[ArrayRef]) -> usize {
    columns.first().map_or(0, Array::len)
}

/// An accumulator for many groups that is given just one.
pub(super) struct Single {
    groups: Groups,
    /// The state that an evaluation used up. A window goes on adding rows, and then it is put back.
    spent: Option<Vec<ArrayRef>>,
}

impl Single {
    pub fn try_new(mut groups: Groups, inputs: &[DataType]) -> Result<Self> {
        groups.update_batch(&no_rows(inputs), &[], None, 1)?;
        Ok(Self { groups, spent: None })
    }

    fn restored(&mut self) -> Result<&mut Groups> {
        if let Some(state) = self.spent.take() {
            self.merge_batch(&state)?;
        }
        Ok(&mut self.groups)
    }
}

impl fmt::Debug for Single {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Single")
    }
}

impl Accumulator for Single {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.restored()?.update_batch(values, &vec![0; rows_of(values)], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.restored()?.merge_batch(states, &vec![0; rows_of(states)], 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.restored()?
            .state(EmitTo::All)?
            .iter()
            .map(|state| ScalarValue::try_from_array(state, 0))
            .collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let state = self.restored()?.state(EmitTo::All)?;
        self.merge_batch(&state)?;
        self.spent = Some(state);
        ScalarValue::try_from_array(&self.groups.evaluate(EmitTo::All)?, 0)
    }

    fn size(&self) -> usize {
        self.groups.size() + self.spent.iter().flatten().map(Array::get_array_memory_size).sum::<usize>()
    }
}

/// A sliding window's aggregate that cannot take rows back exactly, and so is computed anew for each frame.
#[derive(Debug)]
pub(super) struct Recomputed {
    setup: Setup,
    frame: Vec<ArrayRef>,
}

impl Recomputed {
    pub fn new(setup: Setup) -> Self {
        Self { frame: no_rows(&setup.inputs), setup }
    }

    fn accumulated(&self) -> Result<Box<dyn Accumulator>> {
        let mut accumulator = self.setup.single()?;
        accumulator.update_batch(&self.frame)?;
        Ok(accumulator)
    }
}

impl Accumulator for Recomputed {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for (column, added) in self.frame.iter_mut().zip(values) {
            *column = concat(&[column, added])?;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let leaving = rows_of(values).min(rows_of(&self.frame));
        for column in &mut self.frame {
            *column = column.slice(leaving, column.len() - leaving);
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.accumulated()?.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.accumulated()?.state()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        datafusion::common::internal_err!("The frames of a window are never merged")
    }

    fn size(&self) -> usize {
        self.frame.iter().map(Array::get_array_memory_size).sum()
    }
}
