//! Equality and order of elements of any type. As in Spark, NaN equals itself and -0.0 equals 0.0.

use arrow::array::{DynComparator, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::Float32Type;
use arrow::row::{RowConverter, Rows, SortField};

use crate::scalar::prelude::*;

fn normalized(values: &ArrayRef) -> ArrayRef {
    match values.data_type() {
        Float64 => {
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| value + 0.0))
        }
        DataType::Float32 => {
            Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(|value| value + 0.0))
        }
        _ => Arc::clone(values),
    }
}

/// Compares an element of `left` with one of `right`; NULL comes first.
pub fn comparator(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    Ok(make_comparator(&normalized(left), &normalized(right), SortOptions::default())?)
}

/// The elements of arrays of one type as byte strings, which are equal if the elements are.
pub struct Keys(Vec<Rows>);

impl Keys {
    pub fn try_new(sources: &[&ArrayRef]) -> Result<Self> {
        let data_type = sources.first().map_or(DataType::Null, |source| source.data_type().clone());
        let converter = RowConverter::new(vec![SortField::new(data_type)])?;
        let rows = sources.iter().map(|source| converter.convert_columns(&[normalized(source)]));
        Ok(Self(rows.collect::<Result<_, _>>()?))
    }

    #[inline]
    pub fn get(&self, (source, index): (usize, usize)) -> &[u8] {
        self.0[source].row(index).data()
    }
}
