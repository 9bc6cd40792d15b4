//! `collect_list`, `collect_set` and `listagg`. A second stored column is the key of WITHIN GROUP.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewBuilder};
use datafusion::common::Result;

use super::grouped::{Grouped, list_array};
use super::{Collection, Recipe};
use crate::types::{self, STRING, list_of};

pub(in crate::aggregate) const LIST: Collection = Collection {
    kept: &[0, 1],
    result_type: |value, _| Some(list_of(value.clone())),
    starts_empty: true,
    recipe: |_| Ok(Recipe { required: Some(0), compact: None, finish: Box::new(arrays) }),
};

pub(in crate::aggregate) const SET: Collection = Collection {
    kept: &[0, 1],
    result_type: |value, _| types::is_orderable(value).then(|| list_of(value.clone())),
    starts_empty: true,
    recipe: |_| {
        Ok(Recipe { required: Some(0), compact: Some(Box::new(first_of_each)), finish: Box::new(arrays) })
    },
};

pub(in crate::aggregate) const JOINED: Collection = Collection {
    kept: &[0, 2],
    result_type: |_, _| Some(STRING),
    starts_empty: false,
    recipe: |setup| {
        let separator = setup.constant(1, "separator")?.try_as_str().flatten().unwrap_or_default().to_owned();
        Ok(Recipe {
            required: Some(0),
            compact: None,
            finish: Box::new(move |rows| joined(rows, &separator)),
        })
    },
};

fn ordered_values(rows: &Grouped) -> Result<ArrayRef> {
    let ordered = if rows.columns.len() > 1 { &rows.sorted_by(1)? } else { rows };
    Ok(Arc::clone(&ordered.columns[0]))
}

fn first_of_each(rows: &Grouped) -> Result<Grouped> {
    if rows.columns.len() > 1 { rows.sorted_by(1)?.distinct_on(1) } else { rows.distinct_on(1) }
}

fn arrays(rows: &Grouped) -> Result<ArrayRef> {
    list_array(rows.offsets.clone(), ordered_values(rows)?, None)
}

fn joined(rows: &Grouped, separator: &str) -> Result<ArrayRef> {
    let values = ordered_values(rows)?;
    let (strings, mut results) = (values.as_string_view(), StringViewBuilder::with_capacity(rows.groups()));
    for group in rows.ranges() {
        match group.is_empty() {
            true => results.append_null(),
            false => {
                results.try_append_value(itertools::join(group.map(|row| strings.value(row)), separator))?
            }
        }
    }
    Ok(Arc::new(results.finish()))
}
