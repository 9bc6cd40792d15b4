//! The columns of a CSV or JSON file, inferred from all its rows by Spark's rules.

use std::borrow::Cow;

use serde_json::Value;
use skep_functions::Zone;
use skep_functions::cast::parse;
use skep_sql::{HiveType, StructField};

use crate::error::{Fault, FileResult, FormatError};
use crate::format::{Csv, CsvDialect, Delimited, Json, Rows, TextFormat};
use crate::scan::FilePart;
use crate::text::{CsvSplitter, RawRows, TimeForms};

pub(super) async fn columns(
    format: &TextFormat,
    name: &'static str,
    part: &FilePart,
) -> FileResult<Vec<(String, HiveType)>> {
    let members = match &format.rows {
        Rows::Csv(csv @ Csv { dialect: CsvDialect::Spark { infer_types, .. }, .. }) => {
            csv_columns(format, csv, *infer_types, part).await?
        }
        Rows::Json(Json { spark: true, .. }) => json_columns(format, part).await?,
        Rows::Delimited(Delimited { null: None, .. }) => vec![member("value", HiveType::String)],
        _ => return Err(FormatError::NoSchema(name).into()),
    };
    if members.is_empty() {
        return Err(Fault::content("it has no row to take the columns from"));
    }
    Ok(members.into_iter().map(|member| (member.name, settle(member.data_type))).collect())
}

/// Visits rows until `visit` returns false.
async fn each_row(
    format: &TextFormat,
    part: &FilePart,
    mut visit: impl FnMut(&[u8]) -> bool,
) -> FileResult<()> {
    let (mut source, charset) =
        (RawRows::open(&TextFormat { header_lines: 0, ..format.clone() }, part).await?, format.charset()?);
    loop {
        let rows = source.next_batch(8192).await?;
        let visit_decoded = |row: &&[u8]| match charset {
            Some(charset) => visit(charset.decode(row).as_bytes()),
            None => visit(row),
        };
        if rows.is_empty() || !rows.iter().all(visit_decoded) {
            return Ok(());
        }
    }
}

async fn csv_columns(
    format: &TextFormat,
    csv: &Csv,
    infer_types: bool,
    part: &FilePart,
) -> FileResult<Vec<StructField>> {
    let (splitter, time) =
        (CsvSplitter::new(csv), TimeForms::new(format, Zone::UTC).map_err(Fault::content)?);
    let (has_header, mut columns) = (format.header_lines > 0, Vec::new());
    let visit = |row: &[u8]| {
        if splitter.skips(row) {
            return true;
        }
        let first = columns.is_empty();
        if first {
            let column = |(position, text): (usize, Option<Cow<[u8]>>)| {
                let name =
                    text.filter(|_| has_header).map(|text| String::from_utf8_lossy(&text).into_owned());
                member(&name.unwrap_or_else(|| format!("_c{position}")), HiveType::Void)
            };
            columns.extend(splitter.fields(row).enumerate().map(column));
        }
        if infer_types && !(first && has_header) {
            for (column, text) in columns.iter_mut().zip(splitter.fields(row)) {
                if let Some(text) = text.filter(|_| column.data_type != HiveType::String) {
                    widen(&mut column.data_type, type_of_text(&text, &time));
                }
            }
        }
        infer_types
    };
    each_row(format, part, visit).await?;
    Ok(columns)
}

fn type_of_text(text: &[u8], time: &TimeForms) -> HiveType {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    match parse::integer(text).filter(|_| !text.contains(&b'.') && text.trim_ascii() == text) {
        Some(integer) if i32::try_from(integer).is_ok() => HiveType::Int,
        Some(_) => HiveType::BigInt,
        None if (19..=38).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit) => {
            HiveType::Decimal { precision: digits.len() as u8, scale: 0 }
        }
        None if parse::double(text).is_some() => HiveType::Double,
        None if time.date(text).is_some() && !text.contains(&b':') && !text.contains(&b' ') => HiveType::Date,
        None if time.timestamp(text).is_some() => HiveType::Timestamp,
        None if text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false") => {
            HiveType::Boolean
        }
        None => HiveType::String,
    }
}

async fn json_columns(format: &TextFormat, part: &FilePart) -> FileResult<Vec<StructField>> {
    let mut row_type = HiveType::Void;
    let visit = |row: &[u8]| {
        if let Ok(object @ Value::Object(_)) = serde_json::from_slice(row) {
            widen(&mut row_type, type_of_json(&object));
        }
        true
    };
    each_row(format, part, visit).await?;
    Ok(if let HiveType::Struct(members) = row_type { members } else { Vec::new() })
}

fn type_of_json(value: &Value) -> HiveType {
    match value {
        Value::Null => HiveType::Void,
        Value::Bool(_) => HiveType::Boolean,
        Value::Number(number) if number.is_i64() => HiveType::BigInt,
        Value::Number(number) if number.is_u64() => HiveType::Decimal { precision: 20, scale: 0 },
        Value::Number(_) => HiveType::Double,
        Value::String(_) => HiveType::String,
        Value::Array(items) => {
            let mut element = HiveType::Void;
            items.iter().for_each(|item| widen(&mut element, type_of_json(item)));
            HiveType::Array(Box::new(element))
        }
        Value::Object(object) => {
            let mut members: Vec<_> =
                object.iter().map(|(key, value)| member(key, type_of_json(value))).collect();
            members.sort_by(|left, right| left.name.cmp(&right.name));
            HiveType::Struct(members)
        }
    }
}

/// Makes `known` a type that also holds values of `seen`. STRING holds anything.
fn widen(known: &mut HiveType, seen: HiveType) {
    use HiveType::*;
    let digits = |hive: &HiveType| match hive {
        Int => Some(10),
        BigInt => Some(20),
        Decimal { precision, .. } => Some(*precision),
        _ => None,
    };
    match (&mut *known, seen) {
        (_, Void) | (BigInt, Int) | (Timestamp, Date) | (Double, Int | BigInt | Decimal { .. }) => {}
        (Void, seen)
        | (Int, seen @ BigInt)
        | (Date, seen @ Timestamp)
        | (Int | BigInt | Decimal { .. }, seen @ Double) => *known = seen,
        (Array(element), Array(seen)) => widen(element, *seen),
        (Struct(members), Struct(seen)) => {
            for new in seen {
                match members.binary_search_by(|member| member.name.cmp(&new.name)) {
                    Ok(position) => widen(&mut members[position].data_type, new.data_type),
                    Err(position) => members.insert(position, new),
                }
            }
        }
        (same, seen) if *same == seen => {}
        (_, seen) => {
            *known = digits(known)
                .zip(digits(&seen))
                .map_or(String, |(ours, theirs)| Decimal { precision: ours.max(theirs), scale: 0 });
        }
    }
}

/// What never had a value is a STRING.
fn settle(hive: HiveType) -> HiveType {
    match hive {
        HiveType::Array(element) => HiveType::Array(Box::new(settle(*element))),
        HiveType::Struct(members) if !members.is_empty() => HiveType::Struct(
            members.into_iter().map(|old| member(&old.name, settle(old.data_type))).collect(),
        ),
        HiveType::Void | HiveType::Struct(_) => HiveType::String,
        other => other,
    }
}

fn member(name: &str, data_type: HiveType) -> StructField {
    StructField { name: name.to_owned(), data_type }
}
