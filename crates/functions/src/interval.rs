//! The fields of an interval, as in `INTERVAL '1 02' DAY TO HOUR`.
//!
//! They decide its text, its value as a number, and whether adding it to a date gives a date. Arrow's
//! types do not hold them, so they ride in the metadata of literals and of the operators' results.

use std::collections::HashMap;
use std::fmt::{self, Write};

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{DFSchema, Result, ScalarValue, internal_datafusion_err, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use itertools::Itertools;
use skep_sql::query::IntervalUnit::{self, Day, Month, Second, Year};

use crate::coercion::call;
use crate::operators::counts;
use crate::types::{DAY_TIME, MICROS_PER_SECOND, STRING, YEAR_MONTH};
use crate::udf::{Call, Function, Param};

const METADATA_KEY: &str = "skep.interval";

/// An interval's largest and smallest field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fields {
    pub first: IntervalUnit,
    pub last: IntervalUnit,
}

impl Fields {
    /// All the fields of an interval type.
    fn widest(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Interval(_) => Some(Self { first: Year, last: Month }),
            DataType::Duration(_) => Some(Self { first: Day, last: Second }),
            _ => None,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let pairs = Year.through(Second).cartesian_product(Year.through(Second).collect_vec());
        pairs.map(|(first, last)| Self { first, last }).find(|fields| fields.to_string() == text)
    }

    fn recorded(field: &Field) -> Option<Self> {
        Self::widest(field.data_type()).and(Self::parse(field.metadata().get(METADATA_KEY)?))
    }

    fn metadata(self) -> HashMap<String, String> {
        HashMap::from([(METADATA_KEY.to_owned(), self.to_string())])
    }

    /// The fields of `expr`, all of its type's if they are not known; `None` if it is no interval.
    pub(crate) fn of(expr: &Expr, schema: &DFSchema) -> Result<Option<Self>> {
        let (_, field) = expr.to_field(schema)?;
        Ok(Self::recorded(&field).or_else(|| Self::widest(field.data_type())))
    }

    /// The literal of this many months or microseconds, unless that is too many.
    pub fn literal(self, length: i64) -> Option<Expr> {
        let value = match self.first.counts_months() {
            true => ScalarValue::IntervalYearMonth(Some(length.try_into().ok()?)),
            false => ScalarValue::DurationMicrosecond(Some(length)),
        };
        Some(Expr::Literal(value, Some(FieldMetadata::from(self.metadata()))))
    }

    /// `INTERVAL '1 02' DAY TO HOUR`
    pub fn text(self, length: i64) -> String {
        let mut text = format!("INTERVAL '{}", if length < 0 { "-" } else { "" });
        let mut rest = length.unsigned_abs();
        for unit in self.first.through(self.last) {
            text.extend((unit != self.first).then(|| unit.separator()));
            let (size, width) = (unit.length().unsigned_abs(), if unit > Day { 2 } else { 0 });
            // Writing to a string cannot fail.
            let _ = write!(text, "{:0width$}", rest / size);
            rest %= size;
        }
        if self.last == Second && rest > 0 {
            text.push_str(format!(".{rest:06}").trim_end_matches('0'));
        }
        format!("{text}' {self}")
    }

    /// How many of the last field `interval` holds: a BIGINT, or a DECIMAL for seconds.
    pub(crate) fn count(self, interval: Expr, schema: &DFSchema) -> Result<Expr> {
        let unit = self.literal(if self.last == Second { 1 } else { self.last.length() });
        let count = call("div", [interval].into_iter().chain(unit).collect(), schema)?;
        let microsecond = lit(ScalarValue::Decimal128(Some(1), 6, MICROS_PER_SECOND.ilog10() as i8));
        if self.last == Second { call("multiply", vec![count, microsecond], schema) } else { Ok(count) }
    }
}

impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names =
            [self.first, self.last].into_iter().dedup().map(|unit| format!("{unit:?}").to_uppercase());
        f.write_str(&names.format(" TO ").to_string())
    }
}

/// The fields of what an operator makes of these operands, as its result's metadata.
pub(crate) fn result_metadata(operands: &[FieldRef], result: &DataType) -> HashMap<String, String> {
    let all = |wanted: &DataType| operands.iter().all(|operand| operand.data_type() == wanted);
    let fields = if *result != DAY_TIME && *result != YEAR_MONTH {
        None
    } else if all(&DataType::Date32) {
        Some(Fields { first: Day, last: Day })
    } else if all(result) {
        let union = |a: Fields, b: Fields| Fields { first: a.first.min(b.first), last: a.last.max(b.last) };
        operands.iter().map(|operand| Fields::recorded(operand)).reduce(|a, b| Some(union(a?, b?))).flatten()
    } else {
        Fields::widest(result)
    };
    fields.map(Fields::metadata).unwrap_or_default()
}

/// What stands for an interval in a cast to a string or a number. Anything else is left as it is.
pub(crate) fn before_cast(expr: Expr, to: &DataType, schema: &DFSchema) -> Result<Expr> {
    let (_, field) = expr.to_field(schema)?;
    match Fields::recorded(&field) {
        Some(fields) if *to == STRING => call("interval_text", vec![expr, lit(fields.to_string())], schema),
        Some(fields) if to.is_integer() || to.is_decimal() => fields.count(expr, schema),
        None if Fields::widest(field.data_type()).is_some() && to.is_numeric() => plan_err!(
            "[DATATYPE_MISMATCH] The unit of this interval is not known, so it cannot become a number; \
             name one, as in x DIV INTERVAL 1 DAY"
        ),
        _ => Ok(expr),
    }
}

pub(crate) fn text_function() -> Function {
    Function::new("interval_text", "An interval as a literal with the named fields.").takes(
        &[Param::Interval, Param::Text],
        STRING,
        texts,
    )
}

fn texts(call: &Call) -> Result<ArrayRef> {
    let fields = call.texts(1)?.constant().and_then(Fields::parse);
    let fields = fields.ok_or_else(|| internal_datafusion_err!("The interval's fields are not known"))?;
    let lengths = counts(&call.array(0)?)?;
    let mut lengths = lengths.iter();
    call.text(&mut |_, out| lengths.next()?.map(|length| out.push_str(&fields.text(length))))
}
