//! Arrays of evenly spaced integers, dates or timestamps.

use arrow::array::{DurationMicrosecondArray, Int64Array, IntervalYearMonthArray};
use arrow::datatypes::TimestampMicrosecondType;

use super::gather::{Lengths, list_array};
use crate::scalar::datetime::add_months_to_timestamp;
use crate::scalar::prelude::*;
use crate::types::{MICROS_PER_DAY, TIMESTAMP, YEAR_MONTH, list_of, sql_name};

pub fn functions() -> Vec<Function> {
    vec![
        Function::new(
            "sequence",
            "The integers, dates or timestamps from a start to an end, by a step or by one.",
        )
        .takes(&[Item, Item], Computed(sequence_type), sequence)
        .takes(&[Item, Item, Interval], Computed(sequence_type), sequence)
        .takes(&[Item, Item, Item], Computed(sequence_type), sequence),
    ]
}

fn sequence_type(arguments: &Arguments) -> Result<DataType> {
    let (bound, step) = (arguments.data_type(0)?, arguments.types.get(2));
    let fits = match bound {
        Date32 | &TIMESTAMP => step.is_none_or(|step| step != bound),
        _ => bound.is_integer() && step.is_none_or(DataType::is_integer),
    };
    if !fits {
        return plan_err!("give integers, or dates or timestamps and an interval, not {}", sql_name(bound));
    }
    Ok(list_of(bound.clone()))
}

fn sequence(call: &Call) -> Result<ArrayRef> {
    let element = call.data_type(0)?;
    let temporal = element.is_temporal();
    let numbers = |index| -> Result<Int64Array> {
        let values = call.cast(&call.array(index)?, if temporal { &TIMESTAMP } else { &Int64 })?;
        Ok(match values.as_primitive_opt::<TimestampMicrosecondType>() {
            Some(times) => times.reinterpret_cast(),
            None => values.as_primitive().clone(),
        })
    };
    let by_months = call.data_type(2).is_ok_and(|step| *step == YEAR_MONTH);
    let step: Box<dyn Fn(usize, bool) -> Option<i64>> = if call.arity() == 2 {
        Box::new(|_, rising| Some(if temporal { MICROS_PER_DAY } else { 1 } * if rising { 1 } else { -1 }))
    } else if by_months {
        let months = call.column::<IntervalYearMonthArray>(2)?;
        Box::new(move |row, _| months.get(row).map(i64::from))
    } else if temporal {
        let micros = call.column::<DurationMicrosecondArray>(2)?;
        Box::new(move |row, _| micros.get(row))
    } else {
        let steps = numbers(2)?;
        Box::new(move |row, _| steps.is_valid(row).then(|| steps.value(row)))
    };

    let (mut lengths, mut values) = (Lengths::new(call.rows()), Vec::new());
    for (row, (start, end)) in numbers(0)?.iter().zip(&numbers(1)?).enumerate() {
        let filled = start.zip(end).and_then(|(start, end)| {
            fill(call, &mut values, (start, end), step(row, start <= end)?, by_months)
        });
        lengths.end_row(values.len(), filled.is_some())?;
    }
    let values = Int64Array::from(values);
    let values: ArrayRef = if temporal {
        Arc::new(values.reinterpret_cast::<TimestampMicrosecondType>())
    } else {
        Arc::new(values)
    };
    list_array(lengths.finish(), call.cast(&values, element)?)
}

fn fill(
    call: &Call,
    values: &mut Vec<i64>,
    (start, end): (i64, i64),
    step: i64,
    by_months: bool,
) -> Option<()> {
    if start != end && (step == 0 || (step > 0) != (start < end)) {
        return call.fail("the step must lead from the start towards the end");
    }
    let shortest_step =
        step.unsigned_abs().max(1).saturating_mul(if by_months { 28 * MICROS_PER_DAY as u64 } else { 1 });
    let most_steps = start.abs_diff(end) / shortest_step;
    call.allow_elements(values.len().saturating_add(most_steps as usize))?;
    let offsets = (0..=most_steps as i64).map(|count| count.wrapping_mul(step));
    if by_months {
        let within = |time: &i64| (start.min(end)..=start.max(end)).contains(time);
        values.extend(offsets.map_while(|months| add_months_to_timestamp(start, months).filter(within)));
    } else {
        values.extend(offsets.map(|offset| start.wrapping_add(offset)));
    }
    Some(())
}
