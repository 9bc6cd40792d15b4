//! Calls a costly function once for each distinct value of a batch, where values repeat.
//!
//! Text is compared by its views, which are equal for the rows that come from one entry of a file's dictionary or
//! from one row of a joined table. Other equal text merely counts as distinct.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Date32Type};
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};

const LEAST_ROWS: usize = 256;
/// Longer results are made for each row, so that the checks for room see their full size.
const MOST_BYTES: u32 = 1024;
const MOST_ELEMENTS: usize = 64;
/// No view or date is this.
const NULL: u128 = u128::MAX;

/// What `run` would give for `call`. `None` if there is nothing to save.
pub(crate) fn by_distinct_value(
    call: &ScalarFunctionArgs,
    run: impl FnOnce(ScalarFunctionArgs) -> Result<ColumnarValue>,
) -> Result<Option<ArrayRef>> {
    let mut columns = call.args.iter().enumerate().filter_map(|(place, argument)| match argument {
        ColumnarValue::Array(column) => Some((place, column)),
        ColumnarValue::Scalar(_) => None,
    });
    let (Some((place, column)), None) = (columns.next(), columns.next()) else { return Ok(None) };
    let numbered = match column.data_type() {
        _ if column.len() < LEAST_ROWS => None,
        DataType::Utf8View => number(column, column.as_string_view().views(), |view| view),
        DataType::Date32 => {
            number(column, column.as_primitive::<Date32Type>().values(), |day| (day as u32).into())
        }
        _ => None,
    };
    let Some([firsts, numbers]) = numbered else { return Ok(None) };
    let mut fewer = ScalarFunctionArgs { number_rows: firsts.len(), ..call.clone() };
    fewer.args[place] = ColumnarValue::Array(take(column, &firsts, None)?);
    let results = run(fewer)?.into_array(firsts.len())?;
    Ok(is_modest(&results).then(|| take(&results, &numbers, None)).transpose()?)
}

/// The first row of each distinct value, and for each row its value's place among those. `None` if over half differ.
#[inline]
fn number<T: Copy>(column: &ArrayRef, values: &[T], widen: fn(T) -> u128) -> Option<[UInt32Array; 2]> {
    let nulls = column.nulls();
    let mut slots = vec![0_u32; (2 * values.len()).next_power_of_two()];
    let (mut keys, mut firsts, mut numbers) = (Vec::new(), Vec::new(), Vec::with_capacity(values.len()));
    let mask = slots.len() - 1;
    for (row, value) in values.iter().enumerate() {
        let key = if nulls.is_some_and(|nulls| nulls.is_null(row)) { NULL } else { widen(*value) };
        let product = u128::from(key as u64 ^ 0x243f_6a88_85a3_08d3) * (key >> 64 ^ 0x9e37_79b9_7f4a_7c15);
        let mut at = (product >> 64 ^ product) as usize & mask;
        while slots[at] != 0 && keys[slots[at] as usize - 1] != key {
            at = (at + 1) & mask;
        }
        if slots[at] == 0 {
            if 2 * keys.len() >= values.len() {
                return None;
            }
            keys.push(key);
            firsts.push(row as u32);
            slots[at] = keys.len() as u32;
        }
        numbers.push(slots[at] - 1);
    }
    Some([firsts.into(), numbers.into()])
}

fn is_modest(values: &ArrayRef) -> bool {
    match values.data_type() {
        DataType::Utf8View => values.as_string_view().lengths().all(|length| length <= MOST_BYTES),
        DataType::List(_) => {
            let lists = values.as_list::<i32>();
            lists.offsets().lengths().all(|length| length <= MOST_ELEMENTS) && is_modest(lists.values())
        }
        DataType::Map(..) => {
            let maps = values.as_map();
            maps.offsets().lengths().all(|length| length <= MOST_ELEMENTS)
                && maps.entries().columns().iter().all(is_modest)
        }
        DataType::Struct(_) => values.as_struct().columns().iter().all(is_modest),
        other => other.is_primitive() || *other == DataType::Boolean,
    }
}
