//! Percentiles, the mode and histograms. Each stores two columns: values, and how often each occurred.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, StructArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, Float64Type};
use datafusion::common::{Result, ScalarValue, plan_err};

use super::grouped::{Grouped, list_array};
use super::tally::{tally, thin, total, weights};
use super::{Collection, Recipe};
use crate::aggregate::function::Setup;
use crate::types::{self, list_of, struct_of};

/// An approximate percentile keeps about this many values for each unit of its accuracy.
const VALUES_PER_ACCURACY: i64 = 8;

pub(in crate::aggregate) const CONTINUOUS: Collection = Collection {
    kept: &[0, 2],
    result_type: |value, fractions| match fractions? {
        _ if !(value.is_numeric() || value.is_temporal()) => None,
        DataType::List(_) => Some(list_of(value.clone())),
        _ => Some(value.clone()),
    },
    starts_empty: false,
    recipe: |setup| percentiles(setup, i64::MAX, setup.flag(3, "order")?, interpolated),
};

pub(in crate::aggregate) const DISCRETE: Collection = Collection {
    recipe: |setup| percentiles(setup, i64::MAX, setup.flag(3, "order")?, nearest),
    ..CONTINUOUS
};

pub(in crate::aggregate) const APPROXIMATE: Collection = Collection {
    recipe: |setup| match setup.constant(3, "accuracy")? {
        &ScalarValue::Int64(Some(accuracy @ 1..)) => {
            percentiles(setup, accuracy.saturating_mul(VALUES_PER_ACCURACY), false, nearest)
        }
        _ => plan_err!("The accuracy of {} must be positive", setup.name),
    },
    ..CONTINUOUS
};

pub(in crate::aggregate) const MODE: Collection = Collection {
    kept: &[0, 2],
    result_type: |value, _| types::is_orderable(value).then(|| value.clone()),
    starts_empty: false,
    recipe: |setup| {
        let largest_wins = setup.flag(1, "order")?;
        let finish = move |rows: &Grouped| {
            let weight = |row: &usize| weights(rows)[*row];
            rows.pick(
                |group| if largest_wins { group.max_by_key(weight) } else { group.rev().max_by_key(weight) },
            )
        };
        Ok(Recipe { required: Some(0), compact: Some(Box::new(tally)), finish: Box::new(finish) })
    },
};

pub(in crate::aggregate) const HISTOGRAM: Collection = Collection {
    kept: &[3, 2],
    result_type: |value, _| Some(list_of(struct_of([("x", value.clone()), ("y", DataType::Float64)]))),
    starts_empty: false,
    recipe: |setup| {
        let (&ScalarValue::Int32(Some(bins @ 2..)), Some(centre)) =
            (setup.constant(1, "number of bins")?, setup.inputs.first().cloned())
        else {
            return plan_err!("{} needs at least 2 bins", setup.name);
        };
        let compact = move |rows: &Grouped| Ok(merge_bins(rows, bins as usize));
        let finish = move |rows: &Grouped| histograms(rows, &centre);
        Ok(Recipe { required: Some(0), compact: Some(Box::new(compact)), finish: Box::new(finish) })
    },
};

/// One group's tallied values, seen as the sorted list that they stand for.
struct Ranked<'a> {
    rows: Range<usize>,
    weights: &'a [i64],
    descending: bool,
}

impl Ranked<'_> {
    fn len(&self) -> i64 {
        total(&self.weights[self.rows.clone()])
    }

    /// The row of the value with this many before it.
    fn row(&self, rank: i64) -> Option<usize> {
        let mut remaining = if self.descending { self.len() - 1 - rank } else { rank };
        self.rows.clone().find(|row| {
            remaining -= self.weights[*row];
            remaining < 0
        })
    }
}

/// Gives a value of the array for each request, which is a group and a fraction.
type Quantiles = fn(&ArrayRef, &mut dyn Iterator<Item = (Ranked, f64)>) -> Result<ArrayRef>;

fn interpolated(values: &ArrayRef, requests: &mut dyn Iterator<Item = (Ranked, f64)>) -> Result<ArrayRef> {
    let values = values.as_primitive::<Float64Type>();
    let results = requests.map(|(group, fraction)| {
        let position = (group.len() - 1) as f64 * fraction;
        let (below, above) = (position.floor(), position.ceil());
        let (low, high) = (values.value(group.row(below as i64)?), values.value(group.row(above as i64)?));
        Some(if low == high { low } else { (above - position) * low + (position - below) * high })
    });
    Ok(Arc::new(results.collect::<Float64Array>()))
}

fn nearest(values: &ArrayRef, requests: &mut dyn Iterator<Item = (Ranked, f64)>) -> Result<ArrayRef> {
    let rows = requests.map(|(group, fraction)| {
        let rank = (group.len() as f64 * fraction).ceil() as i64 - 1;
        Some(group.row(rank.max(0))? as u32)
    });
    Ok(take(values, &rows.collect::<UInt32Array>(), None)?)
}

fn percentiles(setup: &Setup, limit: i64, descending: bool, quantiles: Quantiles) -> Result<Recipe> {
    let given = setup.constant(1, "fraction")?.to_array()?;
    let list = given.as_list_opt::<i32>().map(|list| list.value(0));
    let is_list = list.is_some();
    let fractions = list.unwrap_or(given);
    let fractions = fractions.as_primitive::<Float64Type>().iter();
    let Some(fractions) =
        fractions.map(|of| of.filter(|of| (0.0..=1.0).contains(of))).collect::<Option<Vec<_>>>()
    else {
        return plan_err!("The fraction of {} must be from 0 to 1", setup.name);
    };
    let finish = move |rows: &Grouped| {
        let weights = weights(rows);
        let mut requests = rows.ranges().flat_map(|group| {
            fractions
                .iter()
                .map(move |fraction| (Ranked { rows: group.clone(), weights, descending }, *fraction))
        });
        let results = quantiles(&rows.columns[0], &mut requests)?;
        let offsets = || OffsetBuffer::from_repeated_length(fractions.len(), rows.groups());
        if is_list { list_array(offsets(), results, Some(rows.nulls_where_empty())) } else { Ok(results) }
    };
    Ok(Recipe {
        required: Some(0),
        compact: Some(Box::new(move |rows| thin(tally(rows)?, limit))),
        finish: Box::new(finish),
    })
}

/// Ben-Haim and Tom-Tov's streaming histogram: each value opens a bin, and the closest two bins merge.
fn merge_bins(rows: &Grouped, most_bins: usize) -> Grouped {
    let (values, weights) = (rows.columns[0].as_primitive::<Float64Type>().values(), weights(rows));
    let (mut all, mut sizes) = (Vec::new(), Vec::new());
    for group in rows.ranges() {
        let mut bins: Vec<(f64, i64)> = Vec::new();
        for row in group {
            match bins.binary_search_by(|(centre, _)| centre.total_cmp(&values[row])) {
                Ok(index) => bins[index].1 += weights[row],
                Err(index) => bins.insert(index, (values[row], weights[row])),
            }
            if bins.len() > most_bins {
                let gap = |index: &usize| bins[*index].0 - bins[*index - 1].0;
                let upper = (1..bins.len()).min_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap_or(1);
                let ((high, high_weight), (low, low_weight)) = (bins.remove(upper), bins[upper - 1]);
                let sum = (low_weight + high_weight) as f64;
                let centre = low * (low_weight as f64 / sum) + high / sum * high_weight as f64;
                bins[upper - 1] = (centre, low_weight + high_weight);
            }
        }
        sizes.push(bins.len());
        all.append(&mut bins);
    }
    let (centres, heights): (Vec<_>, Vec<_>) = all.into_iter().unzip();
    let columns: [ArrayRef; 2] = [Arc::new(Float64Array::from(centres)), Arc::new(Int64Array::from(heights))];
    Grouped { offsets: OffsetBuffer::from_lengths(sizes), columns: columns.into() }
}

fn histograms(rows: &Grouped, centre: &DataType) -> Result<ArrayRef> {
    let fields = vec![Field::new("x", centre.clone(), true), Field::new("y", DataType::Float64, true)];
    let columns = vec![cast(&rows.columns[0], centre)?, cast(&rows.columns[1], &DataType::Float64)?];
    let bins = StructArray::try_new(fields.into(), columns, None)?;
    list_array(rows.offsets.clone(), Arc::new(bins), Some(rows.nulls_where_empty()))
}
