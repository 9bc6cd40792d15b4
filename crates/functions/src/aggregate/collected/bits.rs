//! `bit_and`, `bit_or` and `bit_xor`.

use arrow::array::Int64Array;
use arrow::buffer::OffsetBuffer;

use super::grouped::Grouped;
use super::{Collection, Recipe};
use crate::operators::{counts, from_counts};

pub(in crate::aggregate) const AND: Collection = Collection {
    kept: &[0],
    result_type: |value, _| Some(value.clone()),
    starts_empty: false,
    recipe: |_| Ok(folded(|a, b| a & b)),
};
pub(in crate::aggregate) const OR: Collection = Collection { recipe: |_| Ok(folded(|a, b| a | b)), ..AND };
pub(in crate::aggregate) const XOR: Collection = Collection { recipe: |_| Ok(folded(|a, b| a ^ b)), ..AND };

fn folded(combine: fn(i64, i64) -> i64) -> Recipe {
    let compact = move |rows: &Grouped| {
        let values = counts(&rows.columns[0])?;
        let results =
            rows.ranges().filter_map(|group| values.values()[group].iter().copied().reduce(combine));
        let column = from_counts(Int64Array::from_iter_values(results), rows.columns[0].data_type())?;
        let offsets = OffsetBuffer::from_lengths(rows.offsets.lengths().map(|rows| rows.min(1)));
        Ok(Grouped { offsets, columns: vec![column] })
    };
    Recipe::keeping_one(Some(0), Box::new(compact))
}
