//! Sorting arrays by their elements, or by fields of them.

use super::array::rearrange;
use super::compare::comparator;
use super::gather::Pick;
use crate::scalar::prelude::*;

pub fn functions() -> Vec<Function> {
    vec![
        Function::new(
            "sort_array",
            "An array in ascending order with NULLs first, or in the reverse if false.",
        )
        .takes(&[List], Like(0), sort_array)
        .optional(Bool, true),
        Function::new(
            "sort_array_by",
            "An array of structs sorted by the named fields, then 'ASC' or 'DESC'.",
        )
        .takes(&[List, Text], Like(0), sort_array_by)
        .repeating(Text),
    ]
}

fn sort_by(call: &Call, columns: &[&ArrayRef], ascending: bool) -> Result<ArrayRef> {
    let comparators = columns.iter().map(|column| comparator(column, column)).collect::<Result<Vec<_>>>()?;
    let compare = |left: &Pick, right: &Pick| {
        let order = comparators.iter().map(|compare| compare(left.1, right.1)).find(|order| order.is_ne());
        order.map_or(std::cmp::Ordering::Equal, |order| if ascending { order } else { order.reverse() })
    };
    rearrange(call, &mut |picks| picks.sort_by(compare))
}

fn sort_array(call: &Call) -> Result<ArrayRef> {
    match call.bools(1)?.constant() {
        Some(ascending) => sort_by(call, &[call.lists(0)?.array().values()], ascending),
        None => exec_err!("the direction must be the constant true or false"),
    }
}

fn sort_array_by(call: &Call) -> Result<ArrayRef> {
    let Some(records) = call.lists(0)?.array().values().as_struct_opt() else {
        return exec_err!("the first argument must be an array of structs");
    };
    let (mut columns, mut ascending) = (Vec::new(), true);
    for index in 1..call.arity() {
        let name = call.texts(index)?.constant().unwrap_or_default();
        let is_direction = index > 1 && index == call.arity() - 1;
        match records.fields().iter().position(|field| field.name().eq_ignore_ascii_case(name)) {
            _ if is_direction && name.eq_ignore_ascii_case("asc") => {}
            _ if is_direction && name.eq_ignore_ascii_case("desc") => ascending = false,
            Some(field) => columns.push(records.column(field)),
            None => {
                return exec_err!(
                    "argument {} must be a constant that names a field of the structs",
                    index + 1
                );
            }
        }
    }
    sort_by(call, &columns, ascending)
}
