//! Aggregates that give the value of one row: `first`, `last`, `min_by` and `max_by`.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::make_comparator;
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::common::Result;

use super::grouped::Grouped;
use super::{Collection, Recipe};
use crate::aggregate::function::Setup;
use crate::types;

pub(in crate::aggregate) const FIRST: Collection = Collection {
    kept: &[0],
    result_type: |value, _| Some(value.clone()),
    starts_empty: false,
    recipe: |setup| by_position(setup, |mut rows| rows.next()),
};

pub(in crate::aggregate) const LAST: Collection =
    Collection { recipe: |setup| by_position(setup, |mut rows| rows.next_back()), ..FIRST };

pub(in crate::aggregate) const MIN_BY: Collection = Collection {
    kept: &[0, 1],
    result_type: keyed,
    starts_empty: false,
    recipe: |_| Ok(by_key(Ordering::Less)),
};

pub(in crate::aggregate) const MAX_BY: Collection =
    Collection { recipe: |_| Ok(by_key(Ordering::Greater)), ..MIN_BY };

fn keyed(value: &DataType, key: Option<&DataType>) -> Option<DataType> {
    types::is_orderable(key?).then(|| value.clone())
}

fn by_position(setup: &Setup, choose: fn(Range<usize>) -> Option<usize>) -> Result<Recipe> {
    let compact =
        move |rows: &Grouped| rows.select(|group, chosen| chosen.extend(choose(group).map(|row| row as u32)));
    Ok(Recipe::keeping_one(setup.flag(1, "second argument")?.then_some(0), Box::new(compact)))
}

/// Of rows with equal keys the later wins, as in Spark.
fn by_key(wanted: Ordering) -> Recipe {
    let compact = move |rows: &Grouped| {
        let keys = &rows.columns[1];
        if keys.is_empty() {
            return Ok(rows.clone());
        }
        let order = make_comparator(keys, keys, SortOptions::default())?;
        rows.select(|group, chosen| {
            let best = group.reduce(|best, row| if order(best, row) == wanted { best } else { row });
            chosen.extend(best.map(|row| row as u32));
        })
    };
    Recipe::keeping_one(Some(1), Box::new(compact))
}
