//! Making arrays, structs and unions from single values.

use arrow::array::{Int8Array, StructArray};
use datafusion::common::{DFSchema, internal_err};
use datafusion::logical_expr::{Expr, lit};
use itertools::Itertools;

use super::element_type;
use super::gather::{NULL_PICK, Pick, copy, gather, list_array};
use crate::scalar::prelude::*;
use crate::types::{list_of, struct_of};

/// What `arrays_zip` becomes: alternating field names and arrays.
const NAMED_ZIP: &str = "named_arrays_zip";

pub fn functions() -> Vec<Function> {
    vec![
        Function::new("array", "An array of the arguments.")
            .takes(&[], Computed(array_type), array)
            .repeating(Item),
        Function::new("array_repeat", "An array of a value repeated a number of times.").takes(
            &[Any, Int],
            Computed(array_type),
            array_repeat,
        ),
        Function::new("arrays_zip", "An array of structs, the nth made of the nth element of each array.")
            .becomes(&[List], name_arrays)
            .repeating(List),
        Function::new(NAMED_ZIP, "").takes(&[], Computed(zipped_type), arrays_zip).repeating(Any),
        Function::new("struct", "A struct of the arguments.")
            .takes(&[], Computed(numbered_type), |call| record(call, 0, 1))
            .repeating(Any),
        Function::new("named_struct", "A struct of alternating names and values.")
            .takes(&[], Computed(named_type), |call| record(call, 1, 2))
            .repeating(Any),
        Function::new(
            "create_union",
            "A union that holds the value at a tag, counted from 0, of those that follow.",
        )
        .takes(&[Int, Any], Computed(union_type), create_union)
        .repeating(Any),
        Function::new(
            "extract_union",
            "A union as a struct of tag_0, tag_1 and so on, or the member with a tag.",
        )
        .takes(&[Struct], Computed(members_type), members)
        .takes(&[Struct, Int], Computed(member_type), member),
    ]
}

fn array_type(arguments: &Arguments) -> Result<DataType> {
    Ok(list_of(arguments.types.first().cloned().unwrap_or(DataType::Null)))
}

fn array(call: &Call) -> Result<ArrayRef> {
    let items = (0..call.arity()).map(|index| call.any(index)).collect::<Result<Vec<_>>>()?;
    let gathered = gather(call, &mut |row, picks| {
        picks.extend(
            items
                .iter()
                .enumerate()
                .map(|(source, item)| item.position(row).map_or(NULL_PICK, |at| (source, at))),
        );
        Some(())
    })?;
    gathered.lists(&items.iter().map(|item| item.array()).collect_vec())
}

fn array_repeat(call: &Call) -> Result<ArrayRef> {
    let (items, counts) = (call.any(0)?, call.ints(1)?);
    let gathered = gather(call, &mut |row, picks| {
        let total = picks.len() + counts.get(row)?.max(0) as usize;
        call.allow_elements(total)
            .map(|()| picks.resize(total, items.position(row).map_or(NULL_PICK, |at| (0, at))))
    })?;
    gathered.lists(&[items.array()])
}

/// A field is named after the column or field that it comes from, and otherwise by its number.
fn name_arrays(arrays: Vec<Expr>, _: &DFSchema) -> Result<Expr> {
    let named = arrays.into_iter().enumerate().flat_map(|(index, array)| {
        let name = match &array {
            Expr::Column(column) => lit(&column.name),
            Expr::ScalarFunction(call) if call.name() == "get_field" => {
                call.args[call.args.len() - 1].clone()
            }
            _ => lit(index.to_string()),
        };
        [name, array]
    });
    Ok(crate::registry::scalar(NAMED_ZIP)?.call(named.collect()))
}

fn zipped_type(arguments: &Arguments) -> Result<DataType> {
    let names = (0..arguments.types.len()).step_by(2);
    let fields =
        names.map(|name| Ok((arguments.text(name)?, element_type(arguments.data_type(name + 1)?)?.clone())));
    Ok(list_of(struct_of(fields.collect::<Result<Vec<_>>>()?)))
}

fn arrays_zip(call: &Call) -> Result<ArrayRef> {
    let lists = (1..call.arity()).step_by(2).map(|index| call.lists(index)).collect::<Result<Vec<_>>>()?;
    // Here a pick is a row and a place in it, which each array then looks up for itself.
    let zipped = gather(call, &mut |row, picks| {
        let longest = lists.iter().try_fold(0, |longest, list| Some(list.range(row)?.len().max(longest)))?;
        picks.extend((0..longest).map(|place| (row, place)));
        Some(())
    })?;
    let columns = lists.iter().map(|list| {
        let pick = |&(row, place): &Pick| {
            list.range(row).and_then(|mut range| range.nth(place)).map_or(NULL_PICK, |at| (0, at))
        };
        copy(&[list.array().values()], &zipped.picks.iter().map(pick).collect_vec())
    });
    let records = struct_array(
        element_type(call.return_type())?,
        columns.collect::<Result<_>>()?,
        zipped.picks.len(),
        None,
    )?;
    list_array(zipped.shape, records)
}

pub fn struct_array(
    data_type: &DataType,
    columns: Vec<ArrayRef>,
    rows: usize,
    nulls: Option<&arrow::buffer::NullBuffer>,
) -> Result<ArrayRef> {
    let DataType::Struct(fields) = data_type else { return internal_err!("{data_type} is not a struct") };
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls.cloned(), rows)?))
}

fn numbered_type(arguments: &Arguments) -> Result<DataType> {
    Ok(struct_of(
        arguments
            .types
            .iter()
            .zip(1..)
            .map(|(data_type, number)| (format!("col{number}"), data_type.clone())),
    ))
}

fn named_type(arguments: &Arguments) -> Result<DataType> {
    if !arguments.types.len().is_multiple_of(2) {
        return plan_err!("names and values must come in pairs");
    }
    let names = (0..arguments.types.len()).step_by(2);
    let fields = names.map(|name| Ok((arguments.text(name)?, arguments.data_type(name + 1)?.clone())));
    Ok(struct_of(fields.collect::<Result<Vec<_>>>()?))
}

fn record(call: &Call, first: usize, step: usize) -> Result<ArrayRef> {
    let columns = (first..call.arity()).step_by(step).map(|index| call.array(index));
    struct_array(call.return_type(), columns.collect::<Result<_>>()?, call.rows(), None)
}

fn union_type(arguments: &Arguments) -> Result<DataType> {
    let members = arguments.types.iter().skip(1).map(crate::types::from_arrow);
    Ok(crate::types::to_arrow(&skep_sql::HiveType::Union(members.collect())))
}

fn create_union(call: &Call) -> Result<ArrayRef> {
    let (tags, count) = (call.ints(0)?, call.arity() - 1);
    let tag = |row| match tags.get(row)? {
        tag @ 0..128 if (tag as usize) < count => Some(tag as i8),
        tag => call.fail(format_args!("there is no member with the tag {tag}")),
    };
    let tags: Int8Array = (0..call.rows()).map(tag).collect();
    let mut columns: Vec<ArrayRef> = vec![Arc::new(tags.clone())];
    for member in 0..count {
        let chosen = |(row, tag)| if tag == Some(member as i8) { (0, row) } else { NULL_PICK };
        columns.push(copy(&[&call.array(member + 1)?], &tags.iter().enumerate().map(chosen).collect_vec())?);
    }
    struct_array(call.return_type(), columns, call.rows(), tags.nulls())
}

fn member_types<'a>(arguments: &Arguments<'a>) -> Result<impl Iterator<Item = &'a DataType>> {
    match arguments.data_type(0)? {
        DataType::Struct(fields) if fields.first().is_some_and(|field| field.name() == "tag") => {
            Ok(fields.iter().skip(1).map(|field| field.data_type()))
        }
        _ => plan_err!("the first argument must be a UNIONTYPE"),
    }
}

fn members_type(arguments: &Arguments) -> Result<DataType> {
    Ok(struct_of(
        member_types(arguments)?.enumerate().map(|(tag, member)| (format!("tag_{tag}"), member.clone())),
    ))
}

fn member_type(arguments: &Arguments) -> Result<DataType> {
    let tag = arguments.integer(1)?.unwrap_or(-1);
    member_types(arguments)?
        .nth(tag as usize)
        .map_or_else(|| plan_err!("there is no member with the tag {tag}"), |member| Ok(member.clone()))
}

fn members(call: &Call) -> Result<ArrayRef> {
    let unions = call.array(0)?;
    let columns = unions.as_struct().columns().iter().skip(1).cloned();
    struct_array(call.return_type(), columns.collect(), call.rows(), unions.nulls())
}

fn member(call: &Call) -> Result<ArrayRef> {
    let (unions, tag) = (call.array(0)?, call.ints(1)?.constant().unwrap_or(0));
    let present = |row| if unions.is_valid(row) { (0, row) } else { NULL_PICK };
    copy(&[unions.as_struct().column(tag as usize + 1)], &(0..call.rows()).map(present).collect_vec())
}
