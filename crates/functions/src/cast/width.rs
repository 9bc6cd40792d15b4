//! The lengths of CHAR and VARCHAR, which bind a value only when it is stored.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewBuilder, make_array};
use datafusion::common::{Result, exec_err};
use skep_sql::HiveType;

use super::kernel::Mode;
use crate::options::SessionOptions;

/// Whether the type is, or holds, a CHAR or VARCHAR.
pub(super) fn is_limited(declared: &HiveType) -> bool {
    match declared {
        HiveType::Char(_) | HiveType::Varchar(_) => true,
        HiveType::Array(element) => is_limited(element),
        HiveType::Map(key, value) => is_limited(key) || is_limited(value),
        HiveType::Struct(fields) => fields.iter().any(|field| is_limited(&field.data_type)),
        _ => false,
    }
}

/// Pads and cuts the strings in an array of the canonical type of `declared`.
pub(super) fn enforce(array: &ArrayRef, declared: &HiveType, mode: Mode) -> Result<ArrayRef> {
    let children = match declared {
        _ if !is_limited(declared) => return Ok(Arc::clone(array)),
        HiveType::Char(length) | HiveType::Varchar(length) => {
            return fit(array, declared, *length as usize, mode);
        }
        HiveType::Array(element) => vec![enforce(array.as_list::<i32>().values(), element, mode)?],
        HiveType::Map(key, value) => {
            let entries: ArrayRef = Arc::new(array.as_map().entries().clone());
            vec![with_children(&entries, members(&entries, [&**key, &**value].into_iter(), mode)?)?]
        }
        HiveType::Struct(fields) => members(array, fields.iter().map(|field| &field.data_type), mode)?,
        _ => return Ok(Arc::clone(array)),
    };
    with_children(array, children)
}

fn members<'a>(
    record: &ArrayRef,
    types: impl Iterator<Item = &'a HiveType>,
    mode: Mode,
) -> Result<Vec<ArrayRef>> {
    record.as_struct().columns().iter().zip(types).map(|(column, of)| enforce(column, of, mode)).collect()
}

fn with_children(array: &ArrayRef, children: Vec<ArrayRef>) -> Result<ArrayRef> {
    let children = children.iter().map(|child| child.to_data()).collect();
    Ok(make_array(array.to_data().into_builder().child_data(children).build()?))
}

fn fit(array: &ArrayRef, declared: &HiveType, length: usize, mode: Mode) -> Result<ArrayRef> {
    let (strings, padded) = (array.as_string_view(), matches!(declared, HiveType::Char(_)));
    if !padded && strings.lengths().all(|bytes| bytes as usize <= length) {
        return Ok(Arc::clone(array));
    }
    let mut fitted = StringViewBuilder::with_capacity(strings.len());
    let mut buffer = String::new();
    for text in strings {
        let Some(text) = text else {
            fitted.append_null();
            continue;
        };
        let (kept, cut) = text.split_at(text.char_indices().nth(length).map_or(text.len(), |(end, _)| end));
        if let Mode::Store { column } = mode
            && cut.bytes().any(|byte| byte != b' ')
        {
            return exec_err!(
                "[EXCEED_LIMIT_LENGTH] A string of {} characters does not fit column `{column}` of type {}; \
                 widen the column, or SET {}=false to cut it short",
                text.chars().count(),
                declared.to_string().to_uppercase(),
                SessionOptions::STRICT_INSERT
            );
        }
        buffer.clear();
        buffer.push_str(kept);
        buffer.extend(std::iter::repeat_n(' ', if padded { length - kept.chars().count() } else { 0 }));
        fitted.append_value(&buffer);
    }
    Ok(Arc::new(fitted.finish()))
}
