//! The list of aggregate functions, and how each call is brought into the form that is computed.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};

use datafusion::functions_aggregate::bool_and_or::{bool_and_udaf, bool_or_udaf};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{AggregateUDF, lit, when};

use super::collected::{bits, distribution, lists, ngrams, picks, sketch};
use super::function::{Aggregate, Body};
use super::moments::{self, Statistic};
use super::totals::Total;
use super::{Declaration, Invocation, Prepare, keys};
use crate::cast::cast_expr;
use crate::coercion::{condition, with_one_zero};
use crate::types::{self, list_of};
use crate::udf::Param::{self, Any, Bool, Double, Int, Integral, Long, Number, Text};

fn declare(udf: Arc<AggregateUDF>, usage: &'static str, description: &'static str) -> Declaration {
    Declaration { udf, usage, description, params: None, optional: 0, prepare: None }
}

fn own(
    name: &'static str,
    body: impl Into<Body>,
    usage: &'static str,
    description: &'static str,
) -> Declaration {
    declare(Arc::new(Aggregate::new(name, body.into()).into()), usage, description)
}

impl Declaration {
    fn takes(self, params: &'static [Param]) -> Self {
        Self { params: Some(params), ..self }
    }

    fn optional(self, optional: usize) -> Self {
        Self { optional, ..self }
    }

    fn prepared(self, prepare: Prepare) -> Self {
        Self { prepare: Some(prepare), ..self }
    }

    fn alias(self, alias: &'static str) -> Self {
        let udf = match self.udf.inner().downcast_ref::<Aggregate>() {
            Some(ours) => ours.clone().with_alias(alias).into(),
            None => AggregateUDF::clone(&self.udf).with_aliases([alias]),
        };
        Self { udf: Arc::new(udf), ..self }
    }
}

pub(super) fn all() -> Vec<Declaration> {
    [counts(), sums(), extremes(), statistics(), collections(), distributions()]
        .into_iter()
        .flatten()
        .collect()
}

fn counts() -> Vec<Declaration> {
    vec![
        declare(
            count_udaf(),
            "* or [DISTINCT] value, ...",
            "The number of rows in which no argument is NULL.",
        )
        .prepared(count),
        own("count_if", Body::Redirected, "BOOLEAN", "The number of rows in which the condition is true.")
            .prepared(|call, schema| {
                let [test] = call.args.as_slice() else { return plan_err!("count_if takes one condition") };
                call.args = vec![when(condition(test.clone(), "count_if", schema)?, lit(true)).end()?];
                call.redirect("count")
            }),
        own(
            "approx_count_distinct",
            Body::Redirected,
            "value[, error]",
            "The number of distinct values: exact under 10,000, and beyond that within about 1%.",
        )
        .prepared(|call, schema| {
            call.default(1, sketch::USUAL_ERROR);
            let (Some(error), 1) = (call.args.pop(), call.args.len()) else {
                return plan_err!("approx_count_distinct takes a value, and optionally an error");
            };
            call.distinct = true;
            count(call, schema)?;
            // A window wants a result for each row, which a set gives at once and a sketch does not.
            if call.over_window {
                return call.redirect("count");
            }
            let hash = keys::distinct_hash(call.args.remove(0), schema)?;
            (call.args, call.distinct) = (vec![hash, error], false);
            call.redirect("count_by_hashes")
        }),
        own("count_by_hashes", sketch::DISTINCT_COUNT, "hash, error", "").takes(&[Long, Double]),
        own("regr_count", Body::Redirected, "y, x", "The number of rows in which neither is NULL.")
            .prepared(|call, schema| call.redirect("count").and_then(|()| count(call, schema))),
    ]
}

fn count(call: &mut Invocation, schema: &DFSchema) -> Result<()> {
    let given = call.types(schema)?;
    // DataFusion counts the distinct values of one flat column, and takes -0.0 for a value of its own.
    let needs_key = given.len() > 1 || given.iter().any(|of| of.is_nested() || of.is_floating());
    if given.is_empty() {
        return plan_err!("count needs an argument; use count(*) to count rows");
    } else if given.contains(&DataType::Null) {
        call.args = vec![lit(ScalarValue::Int32(None))];
    } else if call.distinct && needs_key {
        call.args = vec![keys::distinct_key(std::mem::take(&mut call.args), schema)?];
    }
    Ok(())
}

fn sums() -> Vec<Declaration> {
    let total = |name, average, lenient, description| {
        own(name, Total { average, lenient }, "number or INTERVAL", description)
            .takes(&[Any])
            .prepared(addend)
    };
    let bitwise = |name, body, description| own(name, body, "integer", description).takes(&[Integral]);
    vec![
        total("sum", false, false, "The sum."),
        total("avg", true, false, "The mean.").alias("mean"),
        total("try_sum", false, true, "The sum, or NULL if it overflows."),
        total("try_avg", true, true, "The mean, or NULL if it overflows."),
        bitwise("bit_and", bits::AND, "The bits that are set in every value."),
        bitwise("bit_or", bits::OR, "The bits that are set in any value."),
        bitwise("bit_xor", bits::XOR, "The bits that are set in an odd number of values."),
        declare(bool_and_udaf(), "BOOLEAN", "Whether every value is true.")
            .takes(&[Bool])
            .prepared(|call, _| over_window(call, "min"))
            .alias("every"),
        declare(bool_or_udaf(), "BOOLEAN", "Whether any value is true.")
            .takes(&[Bool])
            .prepared(|call, _| over_window(call, "max"))
            .alias("any")
            .alias("some"),
    ]
}

/// DataFusion's `bool_and` and `bool_or` cannot slide, but false is less than true.
fn over_window(call: &mut Invocation, extreme: &str) -> Result<()> {
    if call.over_window { call.redirect(extreme) } else { Ok(()) }
}

fn addend(call: &mut Invocation, schema: &DFSchema) -> Result<()> {
    use DataType::*;
    match call.types(schema)?.first() {
        Some(Null | Float32 | Utf8View | Timestamp(..)) => cast_argument(call, 0, &Float64, schema),
        _ => Ok(()),
    }
}

fn cast_argument(call: &mut Invocation, position: usize, to: &DataType, schema: &DFSchema) -> Result<()> {
    if let Some(arg) = call.args.get_mut(position) {
        *arg = cast_expr(std::mem::take(arg), to, schema)?;
    }
    Ok(())
}

fn extremes() -> Vec<Declaration> {
    let positional = |name, body, description| {
        own(name, body, "value[, ignore_nulls]", description).takes(&[Any, Bool]).prepared(by_position)
    };
    vec![
        declare(min_udaf(), "value", "The smallest value.").takes(&[Any]).prepared(extreme),
        declare(max_udaf(), "value", "The largest value.").takes(&[Any]).prepared(extreme),
        own("min_float", moments::MIN, "number", "").takes(&[Any]),
        own("max_float", moments::MAX, "number", "").takes(&[Any]),
        own("min_by", picks::MIN_BY, "value, key", "The value in the row with the smallest key.")
            .takes(&[Any, Any]),
        own("max_by", picks::MAX_BY, "value, key", "The value in the row with the largest key.")
            .takes(&[Any, Any]),
        positional("first", picks::FIRST, "The value in the first row.")
            .alias("first_value")
            .alias("any_value"),
        positional("last", picks::LAST, "The value in the last row.").alias("last_value"),
    ]
}

fn by_position(call: &mut Invocation, schema: &DFSchema) -> Result<()> {
    if call.null_treatment.take() == Some(NullTreatment::IgnoreNulls) {
        call.args.truncate(1);
        call.default(1, true);
    }
    call.default(1, false);
    let ([value, ignore_nulls], false) = (call.args.as_slice(), call.order_by.is_empty()) else {
        return Ok(());
    };
    // In a given order, the first row is the one with the smallest key.
    let key = keys::sort_key(std::mem::take(&mut call.order_by), schema)?;
    let counts = (!condition(ignore_nulls.clone(), "ignore_nulls", schema)?).or(value.clone().is_not_null());
    call.args = vec![value.clone(), when(counts, key).end()?];
    call.redirect(if call.func.name() == "first" { "min_by" } else { "max_by" })
}

/// DataFusion's grouped minimum and maximum have no place for NaN, nor for NULL inside a nested value.
fn extreme(call: &mut Invocation, schema: &DFSchema) -> Result<()> {
    let name = call.func.name().to_owned();
    call.distinct = false;
    match call.types(schema)?.as_slice() {
        [number] if number.is_floating() && !call.over_window => call.redirect(&format!("{name}_float")),
        [other] if other.is_nested() || other.is_null() => {
            call.args.extend_from_within(..);
            call.redirect(&format!("{name}_by"))
        }
        _ => Ok(()),
    }
}

fn statistics() -> Vec<Declaration> {
    let one = |name, statistic: Statistic, description| {
        own(name, statistic, "number", description).takes(&[Double])
    };
    let two = |name, statistic: Statistic, description| {
        own(name, statistic, "y, x", description).takes(&[Double, Double])
    };
    vec![
        one("var_pop", moments::VAR_POP, "The variance of a population."),
        one("var_samp", moments::VAR_SAMP, "The variance of a sample.").alias("variance"),
        one("stddev_pop", moments::STDDEV_POP, "The standard deviation of a population."),
        one("stddev_samp", moments::STDDEV_SAMP, "The standard deviation of a sample.")
            .alias("stddev")
            .alias("std"),
        one("skewness", moments::SKEWNESS, "The skewness."),
        one("kurtosis", moments::KURTOSIS, "The excess kurtosis."),
        two("covar_pop", moments::COVAR_POP, "The covariance of a population."),
        two("covar_samp", moments::COVAR_SAMP, "The covariance of a sample."),
        two("corr", moments::CORR, "Pearson's correlation coefficient."),
        two("regr_avgx", moments::REGR_AVGX, "The mean of x where neither is NULL."),
        two("regr_avgy", moments::REGR_AVGY, "The mean of y where neither is NULL."),
        two("regr_sxx", moments::REGR_SXX, "The sum of squares of the deviations of x."),
        two("regr_syy", moments::REGR_SYY, "The sum of squares of the deviations of y."),
        two("regr_sxy", moments::REGR_SXY, "The sum of products of the deviations of x and y."),
        two("regr_slope", moments::REGR_SLOPE, "The slope of the least-squares line."),
        two("regr_intercept", moments::REGR_INTERCEPT, "The intercept of the least-squares line."),
        two("regr_r2", moments::REGR_R2, "The coefficient of determination of the least-squares line."),
    ]
}

fn collections() -> Vec<Declaration> {
    vec![
        own("collect_list", lists::LIST, "value", "An array of the values that are not NULL.")
            .takes(&[Any, Param::Bytes])
            .optional(1)
            .prepared(append_sort_key)
            .alias("array_agg"),
        own("collect_set", lists::SET, "value", "An array of the distinct values that are not NULL.")
            .takes(&[Any, Param::Bytes])
            .optional(1)
            .prepared(append_sort_key),
        own(
            "listagg",
            lists::JOINED,
            "STRING[, separator]",
            "The strings joined, in the order of WITHIN GROUP.",
        )
        .takes(&[Text, Text, Param::Bytes])
        .optional(1)
        .prepared(|call, schema| {
            call.default(1, "");
            append_sort_key(call, schema)
        })
        .alias("string_agg"),
        own(
            "ngrams",
            ngrams::NGRAMS,
            "sentences, length, results[, precision]",
            "The most frequent runs of words.",
        )
        .takes(&[Any, Int, Int, Int])
        .optional(1),
        own(
            "context_ngrams",
            ngrams::IN_CONTEXT,
            "sentences, ARRAY<STRING>, results[, precision]",
            "The words that most often fill the NULLs of a phrase.",
        )
        .takes(&[Any, Param::TextList, Int, Int])
        .optional(1),
    ]
}

fn append_sort_key(call: &mut Invocation, schema: &DFSchema) -> Result<()> {
    call.null_treatment.take_if(|treatment| *treatment == NullTreatment::IgnoreNulls);
    let order = std::mem::take(&mut call.order_by);
    if call.distinct && order.iter().any(|key| call.args.first() != Some(&key.expr)) {
        return plan_err!("With DISTINCT, {} can be ordered only by its own argument", call.func.name());
    }
    if !order.is_empty() {
        call.args.push(keys::sort_key(order, schema)?);
    }
    Ok(())
}

/// These all take a value, a parameter and the value's weight, in that order.
fn distributions() -> Vec<Declaration> {
    use distribution::{APPROXIMATE, CONTINUOUS, DISCRETE, HISTOGRAM, MODE};
    const ORDERED: &str = "fraction) WITHIN GROUP (ORDER BY number";
    let percentile = |name, body, usage, description| {
        own(name, body, usage, description).takes(&[Double, Any, Long, Bool]).prepared(|call, schema| {
            let descending = take_ordered_value(call)?;
            call.default(2, 1i64);
            call.default(3, descending);
            fractions(call, schema)
        })
    };
    vec![
        percentile(
            "percentile",
            CONTINUOUS,
            "number, fraction or ARRAY[, frequency]",
            "The exact percentile.",
        ),
        percentile(
            "percentile_cont",
            CONTINUOUS,
            ORDERED,
            "The percentile, interpolated between two values.",
        ),
        percentile("percentile_disc", DISCRETE, ORDERED, "The first value at or above the percentile."),
        own("median", Body::Redirected, "number", "The median.").prepared(|call, _| {
            if call.args.len() == 1 {
                call.args.extend([lit(0.5), lit(1i64), lit(false)]);
            }
            call.redirect("percentile")
        }),
        own(
            "percentile_approx",
            APPROXIMATE,
            "value, fraction or ARRAY[, accuracy]",
            "A value near the percentile.",
        )
        .takes(&[Any, Any, Long, Long])
        .prepared(|call, schema| {
            call.default(2, 10_000i64);
            if call.args.len() == 3 {
                call.args.insert(2, lit(1i64));
            }
            if matches!(call.types(schema)?.first(), Some(DataType::Null | &types::STRING)) {
                cast_argument(call, 0, &DataType::Float64, schema)?;
            }
            fractions(call, schema)
        })
        .alias("approx_percentile"),
        own("mode", MODE, "value", "The most frequent value; the smallest of them if several tie.")
            .takes(&[Any, Bool, Long])
            .prepared(|call, schema| {
                if call.args.len() < 3 {
                    let descending = take_ordered_value(call)?;
                    let value = call.args.drain(..).next().map(|value| with_one_zero(value, schema));
                    call.args.extend(value.transpose()?);
                    call.args.extend([lit(descending), lit(1i64)]);
                }
                Ok(())
            }),
        own(
            "histogram_numeric",
            HISTOGRAM,
            "number, bins",
            "A histogram: the centre x and height y of each bin.",
        )
        .takes(&[Number, Int, Long, Double])
        .prepared(|call, _| {
            if let [value, _] = call.args.as_slice() {
                call.args.extend([lit(1i64), value.clone()]);
            }
            Ok(())
        }),
    ]
}

/// Makes the key of WITHIN GROUP the first argument, and says whether it descends.
fn take_ordered_value(call: &mut Invocation) -> Result<bool> {
    let Some(key) = call.order_by.pop() else { return Ok(false) };
    if !call.order_by.is_empty() {
        return plan_err!("{} takes one key in WITHIN GROUP", call.func.name());
    }
    call.args.insert(0, key.expr);
    Ok(!key.asc)
}

fn fractions(call: &mut Invocation, schema: &DFSchema) -> Result<()> {
    let is_list = matches!(call.types(schema)?.get(1), Some(DataType::List(_)));
    cast_argument(call, 1, &if is_list { list_of(DataType::Float64) } else { DataType::Float64 }, schema)
}
