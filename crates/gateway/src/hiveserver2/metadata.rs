//! The metadata calls, whose rows are laid out as `java.sql.DatabaseMetaData` prescribes.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringViewArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, Boolean, Int8, Int16, Int32, Utf8View};
use skep_engine::{ColumnInfo, Pattern, Result, Session, TableFilter, TableInfo};
use skep_functions::types;
use skep_sql::HiveType;
use skep_thrift::hiveserver2::{ListRequest, TablesRequest};

use crate::jdbc::{self, precision, size};

const NULLABLE: i32 = 1;
const SEARCHABLE: i32 = 3;

pub(super) fn catalogs() -> Result<RecordBatch> {
    Listing::empty().nulls(&["TABLE_CAT"], Utf8View).finish()
}

pub(super) async fn schemas(session: Arc<Session>, request: &ListRequest) -> Result<RecordBatch> {
    let databases = session.databases(pattern(request.schema.as_deref())).await?;
    Listing::of(&databases).text("TABLE_SCHEM", |name| name).text("TABLE_CATALOG", |_| "").finish()
}

pub(super) fn table_types() -> Result<RecordBatch> {
    Listing::of(&["TABLE", "VIEW"]).text("TABLE_TYPE", |name| name).finish()
}

pub(super) async fn tables(session: Arc<Session>, request: &TablesRequest) -> Result<RecordBatch> {
    let (database, table) = (pattern(request.schema.as_deref()), pattern(request.name.as_deref()));
    let mut tables = session.tables(TableFilter { database, table, with_columns: false }).await?;
    if let Some(wanted) = request.table_types.as_ref().filter(|wanted| !wanted.is_empty()) {
        tables.retain(|table| wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(table.table_type)));
    }
    Listing::of(&tables)
        .text("TABLE_CAT", |_| "")
        .text("TABLE_SCHEM", |table| &table.database)
        .text("TABLE_NAME", |table| &table.name)
        .text("TABLE_TYPE", |table| table.table_type)
        .text("REMARKS", |table| table.comment.as_deref().unwrap_or_default())
        .nulls(
            &["TYPE_CAT", "TYPE_SCHEM", "TYPE_NAME", "SELF_REFERENCING_COL_NAME", "REF_GENERATION"],
            Utf8View,
        )
        .finish()
}

pub(super) async fn columns(session: Arc<Session>, request: &ListRequest) -> Result<RecordBatch> {
    let (database, table) = (pattern(request.schema.as_deref()), pattern(request.name.as_deref()));
    let tables = session.tables(TableFilter { database, table, with_columns: true }).await?;
    let wanted = Pattern::like(pattern(request.column.as_deref()));
    let columns: Vec<(&TableInfo, &ColumnInfo, i32)> = tables
        .iter()
        .flat_map(|table| {
            table.columns.iter().zip(1..).map(move |(column, position)| (table, column, position))
        })
        .filter(|(_, column, _)| wanted.matches(&column.name))
        .collect();
    Listing::of(&columns)
        .nulls(&["TABLE_CAT"], Utf8View)
        .text("TABLE_SCHEM", |(table, ..)| &table.database)
        .text("TABLE_NAME", |(table, ..)| &table.name)
        .text("COLUMN_NAME", |(_, column, _)| &column.name)
        .number("DATA_TYPE", Int32, |(_, column, _)| Some(jdbc::code(&column.data_type)))
        .text("TYPE_NAME", |(_, column, _)| type_name(&column.data_type))
        .number("COLUMN_SIZE", Int32, |(_, column, _)| size(&column.data_type))
        .nulls(&["BUFFER_LENGTH"], Int8)
        .number("DECIMAL_DIGITS", Int32, |(_, column, _)| fraction_digits(&column.data_type))
        .number("NUM_PREC_RADIX", Int32, |(_, column, _)| precision(&column.data_type).map(|_| 10))
        .number("NULLABLE", Int32, |_| Some(NULLABLE))
        .text("REMARKS", |(_, column, _)| column.comment.as_deref().unwrap_or_default())
        .nulls(&["COLUMN_DEF"], Utf8View)
        .nulls(&["SQL_DATA_TYPE", "SQL_DATETIME_SUB", "CHAR_OCTET_LENGTH"], Int32)
        .number("ORDINAL_POSITION", Int32, |&(.., position)| Some(position))
        .text("IS_NULLABLE", |_| "YES")
        .nulls(&["SCOPE_CATALOG", "SCOPE_SCHEMA", "SCOPE_TABLE"], Utf8View)
        .nulls(&["SOURCE_DATA_TYPE"], Int16)
        .text("IS_AUTO_INCREMENT", |_| "NO")
        .finish()
}

pub(super) async fn functions(session: Arc<Session>, request: &ListRequest) -> Result<RecordBatch> {
    const RESULT_UNKNOWN: i32 = 0;
    Listing::of(&session.functions(pattern(request.name.as_deref())))
        .nulls(&["FUNCTION_CAT", "FUNCTION_SCHEM"], Utf8View)
        .text("FUNCTION_NAME", |function| &function.name)
        .text("REMARKS", |function| &function.description)
        .number("FUNCTION_TYPE", Int32, |_| Some(RESULT_UNKNOWN))
        .text("SPECIFIC_NAME", |function| &function.name)
        .finish()
}

pub(super) fn type_info() -> Result<RecordBatch> {
    use HiveType as T;
    Listing::of(&jdbc::types())
        .text("TYPE_NAME", |(name, _)| name)
        .number("DATA_TYPE", Int32, |(_, of)| Some(jdbc::code(of)))
        .number("PRECISION", Int32, |(_, of)| precision(of))
        .nulls(&["LITERAL_PREFIX", "LITERAL_SUFFIX", "CREATE_PARAMS"], Utf8View)
        .number("NULLABLE", Int16, |_| Some(NULLABLE))
        .flag("CASE_SENSITIVE", |(_, of)| matches!(of, T::String | T::Char(_) | T::Varchar(_)))
        .number("SEARCHABLE", Int16, |(_, of)| Some(if of.is_nested() { 0 } else { SEARCHABLE }))
        .flag("UNSIGNED_ATTRIBUTE", |(_, of)| precision(of).is_none())
        .flag("FIXED_PREC_SCALE", |_| false)
        .flag("AUTO_INCREMENT", |_| false)
        .nulls(&["LOCAL_TYPE_NAME"], Utf8View)
        .number("MINIMUM_SCALE", Int16, |_| Some(0))
        .number(
            "MAXIMUM_SCALE",
            Int16,
            |(_, of)| if let T::Decimal { .. } = of { precision(of) } else { Some(0) },
        )
        .nulls(&["SQL_DATA_TYPE", "SQL_DATETIME_SUB"], Int32)
        .number("NUM_PREC_RADIX", Int32, |(_, of)| precision(of).map(|_| 10))
        .finish()
}

/// Tables have no keys. `KEQ_SEQ` is how Hive spells it.
pub(super) fn primary_keys() -> Result<RecordBatch> {
    Listing::empty()
        .nulls(&["TABLE_CAT", "TABLE_SCHEM", "TABLE_NAME", "COLUMN_NAME"], Utf8View)
        .nulls(&["KEQ_SEQ"], Int32)
        .nulls(&["PK_NAME"], Utf8View)
        .finish()
}

pub(super) fn foreign_keys() -> Result<RecordBatch> {
    Listing::empty()
        .nulls(&["PKTABLE_CAT", "PKTABLE_SCHEM", "PKTABLE_NAME", "PKCOLUMN_NAME"], Utf8View)
        .nulls(&["FKTABLE_CAT", "FKTABLE_SCHEM", "FKTABLE_NAME", "FKCOLUMN_NAME"], Utf8View)
        .nulls(&["KEQ_SEQ", "UPDATE_RULE", "DELETE_RULE"], Int32)
        .nulls(&["FK_NAME", "PK_NAME"], Utf8View)
        .nulls(&["DEFERRABILITY"], Int32)
        .finish()
}

/// Tools written for Hive also ask for everything with an empty pattern, `*` or `.*`.
fn pattern(pattern: Option<&str>) -> Option<&str> {
    pattern.filter(|pattern| !matches!(*pattern, "" | "*" | ".*"))
}

fn type_name(hive_type: &HiveType) -> String {
    match hive_type {
        // The names of a struct's members keep their case.
        nested if nested.is_nested() => types::sql_name(&types::to_arrow(nested)),
        simple => simple.to_string().to_uppercase(),
    }
}

fn fraction_digits(hive_type: &HiveType) -> Option<i32> {
    match *hive_type {
        HiveType::Decimal { scale, .. } => Some(scale.into()),
        HiveType::Float | HiveType::Double => precision(hive_type),
        HiveType::Timestamp => Some(6),
        _ => precision(hive_type).map(|_| 0),
    }
}

/// A batch with a row for each item, built a column at a time.
struct Listing<'a, T> {
    items: &'a [T],
    columns: Vec<(&'static str, ArrayRef, DataType)>,
}

impl Listing<'static, ()> {
    fn empty() -> Self {
        Self::of(&[])
    }
}

impl<'a, T> Listing<'a, T> {
    fn of(items: &'a [T]) -> Self {
        Self { items, columns: Vec::new() }
    }

    fn text<S: AsRef<str>>(mut self, name: &'static str, value: impl Fn(&'a T) -> S) -> Self {
        let values = StringViewArray::from_iter_values(self.items.iter().map(value));
        self.columns.push((name, Arc::new(values), Utf8View));
        self
    }

    fn number(mut self, name: &'static str, data_type: DataType, value: impl Fn(&T) -> Option<i32>) -> Self {
        self.columns.push((name, Arc::new(self.items.iter().map(value).collect::<Int32Array>()), data_type));
        self
    }

    fn flag(self, name: &'static str, value: impl Fn(&T) -> bool) -> Self {
        self.number(name, Boolean, |item| Some(value(item).into()))
    }

    fn nulls(mut self, names: &[&'static str], data_type: DataType) -> Self {
        let nulls = new_null_array(&data_type, self.items.len());
        self.columns.extend(names.iter().map(|&name| (name, Arc::clone(&nulls), data_type.clone())));
        self
    }

    fn finish(self) -> Result<RecordBatch> {
        let columns =
            self.columns.iter().map(|(name, values, data_type)| Ok((name, cast(values, data_type)?)));
        Ok(RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?)
    }
}
