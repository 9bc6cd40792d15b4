//! `sum` and `avg`.
//!
//! Integers, decimals and intervals are added in 128 bits, so that only the final total can overflow its
//! type and the outcome does not depend on the order of the rows.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, Decimal128Array, Float64Array, Int64Array,
    PrimitiveArray,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{not, nullif, prep_null_mask_filter};
use arrow::datatypes::{ArrowNativeTypeOp, DataType, Decimal128Type, Float64Type, Int32Type, Int64Type};
use datafusion::common::{Result, ScalarValue, exec_err, internal_datafusion_err};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use datafusion::physical_expr::NullState;

use super::function::{Groups, Setup};
use crate::coercion::places;
use crate::decimal::{MAX_PRECISION, divide_half_up, fits, pow10};
use crate::operators::{counts, from_counts};
use crate::types::{self, YEAR_MONTH};

#[derive(Debug, Clone, Copy)]
pub(super) struct Total {
    pub average: bool,
    /// Whether an integer total that overflows is NULL rather than an error.
    pub lenient: bool,
}

impl Total {
    pub fn result_type(self, input: &DataType) -> Option<DataType> {
        Some(match *input {
            DataType::Decimal128(precision, scale) if self.average => {
                DataType::Decimal128((precision + 4).min(MAX_PRECISION), (scale + 4).min(MAX_PRECISION as i8))
            }
            DataType::Decimal128(precision, scale) => {
                DataType::Decimal128((precision + 10).min(MAX_PRECISION), scale)
            }
            DataType::Float64 | DataType::Interval(_) | DataType::Duration(_) => input.clone(),
            _ if !input.is_integer() => return None,
            _ if self.average => DataType::Float64,
            _ => DataType::Int64,
        })
    }

    pub fn state_types(self, inputs: &[DataType]) -> Vec<DataType> {
        let sum = if is_inexact(inputs) { Float64Type::DATA_TYPE } else { Decimal128Type::DATA_TYPE };
        [sum].into_iter().chain(self.average.then_some(DataType::Int64)).collect()
    }

    pub fn groups(self, setup: &Setup) -> Groups {
        match is_inexact(&setup.inputs) {
            true => Box::new(GroupTotals::<Float64Type>::new(Goal::new(self, setup))),
            false => Box::new(GroupTotals::<Decimal128Type>::new(Goal::new(self, setup))),
        }
    }

    pub fn single(self, setup: &Setup) -> Box<dyn Accumulator> {
        let goal = Goal::new(self, setup);
        match is_inexact(&setup.inputs) {
            true => Box::new(OneTotal::<Float64Type> { goal, sum: Some(0.0), count: 0 }),
            false => Box::new(OneTotal::<Decimal128Type> { goal, sum: Some(0), count: 0 }),
        }
    }
}

fn is_inexact(inputs: &[DataType]) -> bool {
    inputs == [DataType::Float64]
}

fn column(arrays: &[ArrayRef], index: usize) -> Result<&ArrayRef> {
    arrays.get(index).ok_or_else(|| internal_datafusion_err!("A total lacks column {index}"))
}

/// What is to be made of the sums.
#[derive(Debug)]
struct Goal {
    total: Total,
    input: DataType,
    result: DataType,
}

impl Goal {
    fn new(total: Total, setup: &Setup) -> Self {
        Self {
            total,
            input: setup.inputs.first().cloned().unwrap_or(DataType::Null),
            result: setup.result.clone(),
        }
    }
}

/// A type in which sums are kept.
trait Sum: ArrowPrimitiveType + Sized + Debug + Send + Sync {
    /// Stands in the state for a sum that has overflowed.
    const OVERFLOWED: Self::Native;

    /// `None` on overflow, and if `value` has overflowed already.
    fn add(sum: Self::Native, value: Self::Native) -> Option<Self::Native>;
    fn widen(values: &ArrayRef) -> Result<PrimitiveArray<Self>>;
    /// `counts` has an entry for each sum if an average is wanted.
    fn finish(goal: &Goal, sums: PrimitiveArray<Self>, counts: &[i64]) -> Result<ArrayRef>;
}

impl Sum for Float64Type {
    const OVERFLOWED: f64 = f64::NAN;

    #[inline]
    fn add(sum: f64, value: f64) -> Option<f64> {
        Some(sum + value)
    }

    fn widen(values: &ArrayRef) -> Result<Float64Array> {
        Ok(values.as_primitive().clone())
    }

    fn finish(_: &Goal, sums: Float64Array, counts: &[i64]) -> Result<ArrayRef> {
        let results = sums.values().iter().enumerate().map(|(group, sum)| {
            if sum.is_nan() { f64::NAN } else { counts.get(group).map_or(*sum, |count| sum / *count as f64) }
        });
        Ok(Arc::new(Float64Array::new(results.collect(), sums.nulls().cloned())))
    }
}

impl Sum for Decimal128Type {
    const OVERFLOWED: i128 = i128::MIN;

    #[inline]
    fn add(sum: i128, value: i128) -> Option<i128> {
        // No decimal comes near the marker, so its upper half identifies it.
        sum.checked_add(value).filter(|_| (value >> 64) as i64 != i64::MIN)
    }

    fn widen(values: &ArrayRef) -> Result<Decimal128Array> {
        Ok(match values.data_type() {
            DataType::Decimal128(..) => values.as_primitive::<Self>().clone().with_data_type(Self::DATA_TYPE),
            DataType::Int32 => values.as_primitive::<Int32Type>().unary(i128::from),
            _ => counts(values)?.unary(i128::from),
        })
    }

    fn finish(goal: &Goal, sums: Decimal128Array, counts: &[i64]) -> Result<ArrayRef> {
        let scale_of = |of| places(of).map_or(0, |(_, scale)| u32::from(scale));
        if goal.result == DataType::Float64 {
            return Float64Type::finish(goal, sums.unary(|sum| sum as f64), counts);
        }
        let factor = pow10(scale_of(&goal.result) - scale_of(&goal.input));
        let results = sums.iter().enumerate().map(|(group, sum)| {
            let sum = sum.filter(|sum| *sum != Self::OVERFLOWED)?;
            counts.get(group).map_or(Some(sum), |count| scaled_mean(sum, (*count).into(), factor))
        });
        if let DataType::Decimal128(precision, _) = goal.result {
            let fitting: Decimal128Array =
                results.map(|result| result.filter(|of| fits(*of, precision))).collect();
            return Ok(Arc::new(fitting.with_data_type(goal.result.clone())));
        }
        let fits = |result: &i64| goal.result != YEAR_MONTH || i32::try_from(*result).is_ok();
        let fitting: Int64Array = results.map(|result| result?.try_into().ok().filter(fits)).collect();
        if fitting.null_count() > sums.null_count() && !goal.total.lenient {
            return exec_err!(
                "[ARITHMETIC_OVERFLOW] The sum overflows {}; cast the values to DECIMAL(38,0), or use try_sum to get NULL",
                types::sql_name(&goal.result)
            );
        }
        from_counts(fitting, &goal.result)
    }
}

/// `sum * factor / count`, even where the product would overflow.
fn scaled_mean(sum: i128, count: i128, factor: i128) -> Option<i128> {
    match sum.checked_mul(factor) {
        Some(scaled) => divide_half_up(scaled, count),
        None => sum
            .checked_div(count)?
            .checked_mul(factor)?
            .checked_add(divide_half_up(sum % count * factor, count)?),
    }
}

struct GroupTotals<T: Sum> {
    goal: Goal,
    sums: Vec<T::Native>,
    /// Kept only for an average.
    counts: Vec<i64>,
    seen: NullState,
    overflowed: BTreeSet<usize>,
}

impl<T: Sum> GroupTotals<T> {
    fn new(goal: Goal) -> Self {
        Self {
            goal,
            sums: Vec::new(),
            counts: Vec::new(),
            seen: NullState::new(),
            overflowed: BTreeSet::new(),
        }
    }

    /// Adds `values` to the sums, and with `COUNT`, one for each to the counts.
    fn add<const COUNT: bool>(
        &mut self,
        values: &PrimitiveArray<T>,
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total_groups: usize,
    ) {
        self.sums.resize(total_groups, T::Native::ZERO);
        self.counts.resize(if self.goal.total.average { total_groups } else { 0 }, 0);
        let (sums, counts, overflowed) =
            (self.sums.as_mut_slice(), self.counts.as_mut_slice(), &mut self.overflowed);
        self.seen.accumulate(groups, values, filter, total_groups, move |group, value| {
            let sum = &mut sums[group];
            match T::add(*sum, value) {
                Some(total) => *sum = total,
                None => note_overflow(overflowed, group),
            }
            if COUNT {
                counts[group] += 1;
            }
        });
    }

    fn emit(&mut self, emit_to: EmitTo) -> (PrimitiveArray<T>, Vec<i64>) {
        let mut sums = emit_to.take_needed(&mut self.sums);
        for group in std::mem::take(&mut self.overflowed) {
            match sums.get_mut(group) {
                Some(sum) => *sum = T::OVERFLOWED,
                None => note_overflow(&mut self.overflowed, group - sums.len()),
            }
        }
        let counts = if self.goal.total.average { emit_to.take_needed(&mut self.counts) } else { Vec::new() };
        (PrimitiveArray::new(sums.into(), self.seen.build(emit_to)), counts)
    }
}

#[cold]
#[inline(never)]
fn note_overflow(overflowed: &mut BTreeSet<usize>, group: usize) {
    overflowed.insert(group);
}

fn state_arrays<T: Sum>(
    goal: &Goal,
    sums: PrimitiveArray<T>,
    counts: impl FnOnce() -> Vec<i64>,
) -> Vec<ArrayRef> {
    let counts = goal.total.average.then(|| Arc::new(Int64Array::from(counts())) as ArrayRef);
    [Arc::new(sums) as ArrayRef].into_iter().chain(counts).collect()
}

impl<T: Sum> GroupsAccumulator for GroupTotals<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total_groups: usize,
    ) -> Result<()> {
        let values = T::widen(column(values, 0)?)?;
        match self.goal.total.average {
            true => self.add::<true>(&values, groups, filter, total_groups),
            false => self.add::<false>(&values, groups, filter, total_groups),
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total_groups: usize) -> Result<()> {
        self.add::<false>(column(states, 0)?.as_primitive(), groups, None, total_groups);
        if let Some(counts) = states.get(1) {
            for (group, count) in groups.iter().zip(counts.as_primitive::<Int64Type>().values()) {
                self.counts[*group] += count;
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let (sums, counts) = self.emit(emit_to);
        T::finish(&self.goal, sums, &counts)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let (sums, counts) = self.emit(emit_to);
        Ok(state_arrays(&self.goal, sums, || counts))
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let mut sums = T::widen(column(values, 0)?)?;
        if let Some(filter) = filter {
            let passed = if filter.null_count() > 0 { prep_null_mask_filter(filter) } else { filter.clone() };
            sums = nullif(&sums, &not(&passed)?)?.as_primitive().clone();
        }
        let counts = || (0..sums.len()).map(|row| sums.is_valid(row).into()).collect();
        Ok(state_arrays(&self.goal, sums.clone(), counts))
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<T::Native>()
            + self.counts.capacity() * size_of::<i64>()
            + self.seen.size()
    }
}

#[derive(Debug)]
struct OneTotal<T: Sum> {
    goal: Goal,
    /// `None` after an overflow.
    sum: Option<T::Native>,
    count: i64,
}

impl<T: Sum> OneTotal<T> {
    /// Returns how many values there were.
    fn add(&mut self, values: &PrimitiveArray<T>) -> i64 {
        let all = values.values();
        self.sum = self.sum.and_then(|sum| match values.nulls() {
            None => all.iter().try_fold(sum, |sum, value| T::add(sum, *value)),
            Some(nulls) => nulls.valid_indices().try_fold(sum, |sum, row| T::add(sum, all[row])),
        });
        (values.len() - values.null_count()) as i64
    }

    fn sums(&self) -> PrimitiveArray<T> {
        let nulls = (self.count == 0).then(|| NullBuffer::new_null(1));
        PrimitiveArray::new(vec![self.sum.unwrap_or(T::OVERFLOWED)].into(), nulls)
    }
}

impl<T: Sum> Accumulator for OneTotal<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.count += self.add(&T::widen(column(values, 0)?)?);
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.count -= self.add(&T::widen(column(values, 0)?)?.unary(ArrowNativeTypeOp::neg_wrapping));
        Ok(())
    }

    /// Neither a rounding error nor an overflow can be taken back, and 28 digits leave room for any frame.
    fn supports_retract_batch(&self) -> bool {
        !matches!(self.goal.input, DataType::Float64 | DataType::Decimal128(29.., _))
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let sums = self.add(column(states, 0)?.as_primitive());
        self.count +=
            states.get(1).map_or(sums, |counts| counts.as_primitive::<Int64Type>().values().iter().sum());
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let states = state_arrays(&self.goal, self.sums(), || vec![self.count]);
        states.iter().map(|state| ScalarValue::try_from_array(state, 0)).collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let count = self.goal.total.average.then_some(self.count);
        ScalarValue::try_from_array(&T::finish(&self.goal, self.sums(), count.as_slice())?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}
