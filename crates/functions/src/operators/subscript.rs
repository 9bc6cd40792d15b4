//! `array[index]`, `map[key]` and `value.field`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, Scalar, UInt32Array, make_comparator};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::{SortOptions, is_null, nullif, take};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{DFSchema, Result, ScalarValue, internal_err, plan_datafusion_err, plan_err};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use itertools::Itertools;

use crate::cast::{cast_expr, is_castable};
use crate::registry;
use crate::types::{self, list_of, map_parts};
use crate::udf::Param::Any;
use crate::udf::{Arguments, Call, Function, Returns, arguments};

const NAME: &str = "subscript";

pub(super) fn function() -> Function {
    Function::new(
        NAME,
        "An array's element, counted from 0, a map's value or a struct's field: x[i] and x.f.",
    )
    .takes(&[Any, Any], Returns::Computed(result_type), evaluate)
    .with_rewrite(plan)
}

fn plan(args: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
    let [value, key] = arguments(args)?;
    let (value_type, key_type) = (value.get_type(schema)?, key.get_type(schema)?);
    let name = key.as_literal().and_then(ScalarValue::try_as_str).flatten();
    let key = match (&value_type, name, map_parts(&value_type)) {
        // DataFusion's own function lets a scan read just this field.
        (DataType::Struct(fields), Some(name), _) => {
            return Ok(get_field(value, find(fields, name)?.1.name().as_str()));
        }
        (DataType::List(_), Some(name), _) if innermost_fields(&value_type).is_some() => lit(name),
        (DataType::List(_), ..) if key_type.is_integer() || key_type.is_null() => {
            cast_expr(key, &DataType::Int64, schema)?
        }
        (_, _, Some((keys, _))) if is_castable(&key_type, keys) => cast_expr(key, keys, schema)?,
        (DataType::Null, ..) => return Ok(lit(ScalarValue::Null)),
        _ => {
            return plan_err!(
                "[DATATYPE_MISMATCH] Cannot look up {} in {}; an array takes an integer, a map its key \
                 and a struct the name of a field",
                name.map_or_else(|| types::sql_name(&key_type), |name| format!("`{name}`")),
                types::sql_name(&value_type)
            );
        }
    };
    Ok(registry::scalar(NAME)?.call(vec![value, key]))
}

/// The fields of the structs inside any depth of arrays.
fn innermost_fields(data_type: &DataType) -> Option<&Fields> {
    match data_type {
        DataType::Struct(fields) => Some(fields),
        DataType::List(element) => innermost_fields(element.data_type()),
        _ => None,
    }
}

fn find<'a>(fields: &'a Fields, name: &str) -> Result<(usize, &'a Field)> {
    let named = || fields.iter().map(AsRef::as_ref).enumerate();
    let found = named().find(|(_, field): &(_, &Field)| field.name() == name);
    found
        .or_else(|| named().find(|(_, field)| field.name().to_lowercase() == name.to_lowercase()))
        .ok_or_else(|| {
            let names = fields.iter().map(|field| field.name()).join(", ");
            plan_datafusion_err!("[FIELD_NOT_FOUND] The struct has no field `{name}`; it has {names}")
        })
}

fn result_type(arguments: &Arguments) -> Result<DataType> {
    match (arguments.data_type(0)?, arguments.data_type(1)?) {
        (DataType::List(element), DataType::Int64) => Ok(element.data_type().clone()),
        (other, _) => match map_parts(other) {
            Some((_, values)) => Ok(values.clone()),
            None => field_type(other, arguments.text(1)?),
        },
    }
}

fn field_type(of: &DataType, name: &str) -> Result<DataType> {
    match of {
        DataType::List(element) => field_type(element.data_type(), name).map(list_of),
        DataType::Struct(fields) => Ok(find(fields, name)?.1.data_type().clone()),
        other => internal_err!("{other} has no fields"),
    }
}

fn evaluate(call: &Call) -> Result<ArrayRef> {
    match (call.data_type(0)?, call.data_type(1)?) {
        (DataType::Map(..), _) => map_values(call),
        (_, DataType::Int64) => elements(call),
        _ => field_of(&call.array(0)?, call.texts(1)?.constant().unwrap_or_default()),
    }
}

fn elements(call: &Call) -> Result<ArrayRef> {
    let (lists, indices) = (call.lists(0)?, call.longs(1)?);
    let offsets = lists.array().value_offsets();
    let position = |row| {
        let (list, index) = (lists.position(row)?, i32::try_from(indices.get(row)?).ok()?);
        (0..offsets[list + 1] - offsets[list]).contains(&index).then(|| (offsets[list] + index) as u32)
    };
    Ok(take(lists.array().values(), &(0..call.rows()).map(position).collect::<UInt32Array>(), None)?)
}

/// The value in each row's map (argument 0) for that row's key (argument 1), which has the type of its keys.
pub(crate) fn map_values(call: &Call) -> Result<ArrayRef> {
    let (maps, wanted) = (call.maps(0)?, call.any(1)?);
    let (keys, offsets) = (maps.array().keys(), maps.array().value_offsets());
    if keys.data_type().is_null() {
        return Ok(arrow::array::new_null_array(call.return_type(), call.rows()));
    }
    let matches: Box<dyn Fn(usize, usize) -> bool> = if wanted.is_constant() && !keys.data_type().is_nested()
    {
        let equal = eq(keys, &Scalar::new(wanted.array()))?;
        Box::new(move |entry, _| equal.value(entry))
    } else {
        let order = make_comparator(keys, wanted.array(), SortOptions::default())?;
        Box::new(move |entry, key| order(entry, key).is_eq())
    };
    let position = |row| {
        let (map, key) = (maps.position(row)?, wanted.position(row)?);
        (offsets[map] as u32..offsets[map + 1] as u32).find(|entry| matches(*entry as usize, key))
    };
    Ok(take(maps.array().values(), &(0..call.rows()).map(position).collect::<UInt32Array>(), None)?)
}

fn field_of(values: &ArrayRef, name: &str) -> Result<ArrayRef> {
    if let Some(lists) = values.as_list_opt::<i32>() {
        let fields = field_of(lists.values(), name)?;
        let element = Arc::new(Field::new_list_field(fields.data_type().clone(), true));
        return Ok(Arc::new(ListArray::try_new(
            element,
            lists.offsets().clone(),
            fields,
            lists.nulls().cloned(),
        )?));
    }
    let Some(records) = values.as_struct_opt() else {
        return internal_err!("{} has no fields", values.data_type());
    };
    let column = records.column(find(records.fields(), name)?.0);
    let inherits_nulls = records.null_count() > 0 && !column.data_type().is_null();
    Ok(if inherits_nulls { nullif(column, &is_null(records)?)? } else { Arc::clone(column) })
}
