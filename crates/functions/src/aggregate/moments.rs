//! Statistics of one or two columns of doubles, kept as running central moments.
//!
//! Updating the mean and the deviations from it avoids the cancellation that sums of squares suffer.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

use super::function::{Groups, Setup};

/// The number of rows, then what the [`Kind`] keeps.
type State = [f64; 6];

#[derive(Debug, Clone, Copy)]
enum Kind {
    /// The mean, and the sums of the deviations from it to the second, third and fourth power.
    Univariate,
    /// The means of y and x, the sums of their squared deviations, and the sum of the products of those.
    Bivariate,
    /// The least value, NaN being the greatest.
    Min,
    Max,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Statistic {
    kind: Kind,
    /// Called only if there were rows.
    finish: fn(State) -> Option<f64>,
}

const fn one(finish: fn(State) -> Option<f64>) -> Statistic {
    Statistic { kind: Kind::Univariate, finish }
}

const fn two(finish: fn(State) -> Option<f64>) -> Statistic {
    Statistic { kind: Kind::Bivariate, finish }
}

fn ratio(dividend: f64, divisor: f64) -> Option<f64> {
    (divisor != 0.0).then(|| dividend / divisor)
}

pub(super) const MIN: Statistic = Statistic { kind: Kind::Min, finish: |[_, least, ..]| Some(least) };
pub(super) const MAX: Statistic = Statistic { kind: Kind::Max, finish: |[_, greatest, ..]| Some(greatest) };
pub(super) const VAR_POP: Statistic = one(|[n, _, m2, ..]| ratio(m2, n));
pub(super) const VAR_SAMP: Statistic = one(|[n, _, m2, ..]| ratio(m2, n - 1.0));
pub(super) const STDDEV_POP: Statistic = one(|[n, _, m2, ..]| ratio(m2, n).map(f64::sqrt));
pub(super) const STDDEV_SAMP: Statistic = one(|[n, _, m2, ..]| ratio(m2, n - 1.0).map(f64::sqrt));
pub(super) const SKEWNESS: Statistic = one(|[n, _, m2, m3, ..]| ratio(n.sqrt() * m3, (m2 * m2 * m2).sqrt()));
pub(super) const KURTOSIS: Statistic = one(|[n, _, m2, _, m4, _]| Some(ratio(n * m4, m2 * m2)? - 3.0));
pub(super) const COVAR_POP: Statistic = two(|[n, .., xy]| ratio(xy, n));
pub(super) const COVAR_SAMP: Statistic = two(|[n, .., xy]| ratio(xy, n - 1.0));
pub(super) const CORR: Statistic = two(|[.., yy, xx, xy]| ratio(xy, (xx * yy).sqrt()));
pub(super) const REGR_AVGY: Statistic = two(|[_, y, ..]| Some(y));
pub(super) const REGR_AVGX: Statistic = two(|[_, _, x, ..]| Some(x));
pub(super) const REGR_SYY: Statistic = two(|[.., yy, _, _]| Some(yy));
pub(super) const REGR_SXX: Statistic = two(|[.., xx, _]| Some(xx));
pub(super) const REGR_SXY: Statistic = two(|[.., xy]| Some(xy));
pub(super) const REGR_SLOPE: Statistic = two(|[.., xx, xy]| ratio(xy, xx));
pub(super) const REGR_INTERCEPT: Statistic = two(|[_, y, x, _, xx, xy]| Some(y - ratio(xy, xx)? * x));
pub(super) const REGR_R2: Statistic =
    two(|[.., yy, xx, xy]| (xx != 0.0).then(|| ratio(xy * xy, xx * yy).unwrap_or(1.0)));

impl Statistic {
    pub fn state_types() -> Vec<DataType> {
        State::default().map(|_| DataType::Float64).into()
    }

    pub fn groups(self, setup: &Setup) -> Groups {
        Box::new(Moments { statistic: self, result: setup.result.clone(), states: Vec::new() })
    }
}

impl Kind {
    /// Adds a row. `x` counts only for a bivariate statistic.
    #[inline]
    fn add(self, state: &mut State, y: f64, x: f64) {
        let n = state[0] + 1.0;
        match self {
            Self::Univariate => {
                let [_, mean, m2, m3, m4, _] = *state;
                let delta = y - mean;
                let step = delta / n;
                let m2 = m2 + delta * (delta - step);
                let m3 = m3 - 3.0 * step * m2 + delta * (delta * delta - step * step);
                let m4 = m4 - 4.0 * step * m3 - 6.0 * (step * step) * m2
                    + delta * (delta * (delta * delta) - step * (step * step));
                *state = [n, mean + step, m2, m3, m4, 0.0];
            }
            Self::Bivariate => {
                let [_, mean_y, mean_x, yy, xx, xy] = *state;
                let (dy, dx) = (y - mean_y, x - mean_x);
                let (mean_y, mean_x) = (mean_y + dy / n, mean_x + dx / n);
                *state = [
                    n,
                    mean_y,
                    mean_x,
                    yy + dy * (y - mean_y),
                    xx + dx * (x - mean_x),
                    xy + dy * (x - mean_x),
                ];
            }
            Self::Min | Self::Max => {
                let best = state[1];
                let is_better = match self {
                    Self::Min => y < best || best.is_nan(),
                    _ => y > best || y.is_nan(),
                };
                (state[0], state[1]) = (n, if is_better || n == 1.0 { y } else { best });
            }
        }
    }

    fn merge(self, state: &mut State, other: State) {
        let (a, b) = (state[0], other[0]);
        let n = a + b;
        match self {
            _ if b == 0.0 => {}
            _ if a == 0.0 => *state = other,
            Self::Univariate => {
                let ([_, mean, a2, a3, a4, _], [_, other_mean, b2, b3, b4, _]) = (*state, other);
                let delta = other_mean - mean;
                let step = delta / n;
                let spread = delta * step * a * b;
                let m3 = a3 + b3 + spread * step * (a - b) + 3.0 * step * (a * b2 - b * a2);
                let m4 = a4
                    + b4
                    + spread * step * step * (a * a - a * b + b * b)
                    + 6.0 * step * step * (a * a * b2 + b * b * a2)
                    + 4.0 * step * (a * b3 - b * a3);
                *state = [n, mean + step * b, a2 + b2 + spread, m3, m4, 0.0];
            }
            Self::Bivariate => {
                let ([_, y, x, yy, xx, xy], [_, other_y, other_x, other_yy, other_xx, other_xy]) =
                    (*state, other);
                let (dy, dx, weight) = (other_y - y, other_x - x, a * b / n);
                let (yy, xx) = (yy + other_yy + dy * dy * weight, xx + other_xx + dx * dx * weight);
                *state = [n, y + dy / n * b, x + dx / n * b, yy, xx, xy + other_xy + dx * dy * weight];
            }
            Self::Min | Self::Max => self.add(state, other[1], 0.0),
        }
    }
}

struct Moments {
    statistic: Statistic,
    result: DataType,
    states: Vec<State>,
}

impl Moments {
    fn add_rows(
        kind: Kind,
        states: &mut [State],
        values: &[ArrayRef],
        groups: impl Iterator<Item = usize>,
        filter: Option<&BooleanArray>,
    ) -> Result<()> {
        let (Some(ys), Some(xs)) = (values.first(), values.last()) else {
            return internal_err!("A statistic has no arguments");
        };
        let (ys, xs) = (cast(ys, &DataType::Float64)?, cast(xs, &DataType::Float64)?);
        let (ys, xs) = (ys.as_primitive::<Float64Type>(), xs.as_primitive::<Float64Type>());
        for (row, group) in groups.enumerate() {
            let passes = filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
            if passes && ys.is_valid(row) && xs.is_valid(row) {
                kind.add(&mut states[group], ys.value(row), xs.value(row));
            }
        }
        Ok(())
    }
}

fn state_arrays(states: &[State]) -> Vec<ArrayRef> {
    let column = |index: usize| Float64Array::from_iter_values(states.iter().map(|state| state[index]));
    (0..State::default().len()).map(|index| Arc::new(column(index)) as ArrayRef).collect()
}

impl GroupsAccumulator for Moments {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total_groups: usize,
    ) -> Result<()> {
        self.states.resize(total_groups, State::default());
        Self::add_rows(self.statistic.kind, &mut self.states, values, groups.iter().copied(), filter)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total_groups: usize) -> Result<()> {
        self.states.resize(total_groups, State::default());
        let columns: Vec<_> =
            states.iter().map(|state| state.as_primitive::<Float64Type>().values()).collect();
        for (row, group) in groups.iter().enumerate() {
            self.statistic
                .kind
                .merge(&mut self.states[*group], std::array::from_fn(|index| columns[index][row]));
        }
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let finish = |state: State| {
            let result = (state[0] > 0.0).then(|| (self.statistic.finish)(state))??;
            Some(if result.is_nan() { f64::NAN } else { result })
        };
        let results: Float64Array = emit_to.take_needed(&mut self.states).into_iter().map(finish).collect();
        Ok(cast(&results, &self.result)?)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(state_arrays(&emit_to.take_needed(&mut self.states)))
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let rows = values.first().map_or(0, Array::len);
        let mut states = vec![State::default(); rows];
        Self::add_rows(self.statistic.kind, &mut states, values, 0..rows, filter)?;
        Ok(state_arrays(&states))
    }

    fn size(&self) -> usize {
        self.states.capacity() * size_of::<State>()
    }
}
