//! A key column as lanes of integers, and back. Two keys are equal if all their lanes are.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, new_null_array};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::{DataType, Decimal128Type};
use datafusion::common::Result;
use datafusion::common::utils::normalize_float_zero;

use super::texts::Texts;
use crate::integers::{high_half, narrow, widen};

/// A number for each row.
pub(super) enum Lane {
    Same(i64),
    Each(ScalarBuffer<i64>),
}

impl Lane {
    pub fn of(values: impl Iterator<Item = i64>) -> Self {
        Self::Each(values.collect::<Vec<_>>().into())
    }

    /// One value stands for all rows if they are the same.
    pub fn values(&self) -> &[i64] {
        match self {
            Self::Same(value) => std::slice::from_ref(value),
            Self::Each(values) => values,
        }
    }

    fn at(&self, row: usize) -> i64 {
        match self {
            Self::Same(value) => *value,
            Self::Each(values) => values[row],
        }
    }

    fn to_vec(&self, rows: usize) -> Vec<i64> {
        match self {
            Self::Same(value) => vec![*value; rows],
            Self::Each(values) => values.to_vec(),
        }
    }

    /// With `filler` in the rows that are `absent`.
    fn filled(self, absent: &BooleanBuffer, filler: i64) -> Self {
        if matches!(self, Self::Same(value) if value == filler) {
            return self;
        }
        let mut values = self.to_vec(absent.len());
        absent.set_indices().for_each(|row| values[row] = filler);
        Self::Each(values.into())
    }
}

/// Whether it is NULL, and the two halves of its value.
pub(super) const LANES: usize = 3;

pub(crate) struct KeyColumn {
    data_type: DataType,
    /// What a NULL has in the lanes of the value. It is a real value if possible, to keep their ranges narrow.
    filler: Option<[i64; 2]>,
    texts: Texts,
}

impl KeyColumn {
    pub fn supports(data_type: &DataType) -> bool {
        matches!(data_type, DataType::Boolean | DataType::Utf8View | DataType::Decimal128(..))
            || matches!(data_type.primitive_width(), Some(1 | 2 | 4 | 8))
    }

    pub fn new(data_type: &DataType) -> Self {
        Self { data_type: data_type.clone(), filler: None, texts: Texts::default() }
    }

    pub(super) fn lanes(&mut self, array: &ArrayRef) -> Result<[Lane; LANES]> {
        if array.null_count() == array.len() {
            let [low, high] = *self.filler.get_or_insert_default();
            return Ok([1, low, high].map(Lane::Same));
        }
        let [low, high] = match self.data_type {
            DataType::Boolean => [Lane::of(array.as_boolean().values().iter().map(i64::from)), Lane::Same(0)],
            DataType::Utf8View => self.texts.halves(array.as_string_view()),
            DataType::Decimal128(..) => {
                let values = array.as_primitive::<Decimal128Type>().values();
                [
                    Lane::of(values.iter().map(|value| *value as i64)),
                    unless_zero(values, |value| high_half(*value)),
                ]
            }
            _ => [Lane::Each(widen(&normalize_float_zero(array))?), Lane::Same(0)],
        };
        let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
            return Ok([Lane::Same(0), low, high]);
        };
        let (real, absent) = (nulls.valid_indices().next().unwrap_or(0), !nulls.inner());
        let filler = *self.filler.get_or_insert([low.at(real), high.at(real)]);
        Ok([
            Lane::Same(0).filled(&absent, 1),
            low.filled(&absent, filler[0]),
            high.filled(&absent, filler[1]),
        ])
    }

    pub(super) fn array(&self, [absent, low, high]: [Lane; LANES], rows: usize) -> Result<ArrayRef> {
        let nulls = match absent {
            Lane::Same(0) => None,
            Lane::Same(_) => return Ok(new_null_array(&self.data_type, rows)),
            Lane::Each(absent) => {
                Some(NullBuffer::new(BooleanBuffer::collect_bool(rows, |row| absent[row] == 0)))
            }
        };
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let halves = (0..rows).map(|row| (low.at(row), high.at(row)));
        Ok(match self.data_type {
            DataType::Boolean => {
                Arc::new(BooleanArray::new(halves.map(|(bit, _)| bit != 0).collect(), nulls))
            }
            DataType::Utf8View => self.texts.array(halves, nulls)?,
            DataType::Decimal128(..) => {
                let values: Vec<_> =
                    halves.map(|(low, high)| (i128::from(high) << 64).wrapping_add(low.into())).collect();
                Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(self.data_type.clone()))
            }
            _ => narrow(low.to_vec(rows), nulls, &self.data_type)?,
        })
    }

    pub(super) fn close(&mut self, groups: usize) {
        self.texts.close(groups);
    }

    pub fn size(&self) -> usize {
        self.texts.size()
    }
}

pub(super) fn unless_zero<T>(values: &[T], half: impl Fn(&T) -> i64) -> Lane {
    let is_used = values.iter().fold(0, |any, value| any | half(value)) != 0;
    if is_used { Lane::of(values.iter().map(half)) } else { Lane::Same(0) }
}
