//! From Arrow's arrays to the literals of an INSERT, or the fields of a COPY. A value that the database would
//! round is an error.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute;
use datafusion::arrow::datatypes::{DataType, TimestampMicrosecondType};
use datafusion::common::DataFusionError;
use skep_functions::text::{Formatter, Style};
use skep_sql::HiveType;

use crate::columns::{Binding, Kind, fraction_digits, is_exact};
use crate::dialect::Dialect;
use crate::{JdbcError, Result, Source};

/// One column of one batch.
pub(crate) struct Encoder<'a> {
    dialect: Dialect,
    column: &'a Binding,
    values: Formatter,
    text: Vec<u8>,
}

impl<'a> Encoder<'a> {
    pub fn new(source: &Source, column: &'a Binding, values: &ArrayRef) -> Result<Self, DataFusionError> {
        let values: ArrayRef = match values.as_primitive_opt::<TimestampMicrosecondType>() {
            Some(clocks) if column.remote.kind == Kind::Instant => {
                Arc::new(clocks.unary::<_, TimestampMicrosecondType>(|clock| source.zone.to_utc(clock)))
            }
            // Both databases take 1 and 0, for a boolean and for a number.
            _ if column.declared == HiveType::Boolean => compute::cast(values, &DataType::Int8)?,
            _ => Arc::clone(values),
        };
        let values = Formatter::try_new(&values, Style::Cast)?;
        Ok(Self { dialect: source.dialect(), column, values, text: Vec::new() })
    }

    pub fn push_literal(&mut self, row: usize, sql: &mut String) -> Result<()> {
        let (dialect, declared) = (self.dialect, &self.column.declared);
        match (self.text(row)?, dialect) {
            (None, _) => sql.push_str("NULL"),
            (Some(digits), Dialect::MySql) if *declared == HiveType::Binary => {
                sql.extend(["X'", digits, "'"])
            }
            // In quotes, a number would be stored in a BIT as characters.
            (Some(number), Dialect::MySql) if is_exact(declared) => sql.push_str(number),
            (Some(text), _) => dialect.push_literal(sql, text),
        }
        Ok(())
    }

    pub fn push_field(&mut self, row: usize, line: &mut String) -> Result<()> {
        let Some(text) = self.text(row)? else {
            line.push_str(r"\N");
            return Ok(());
        };
        for c in text.chars() {
            match c {
                '\\' => line.push_str(r"\\"),
                '\t' => line.push_str(r"\t"),
                '\n' => line.push_str(r"\n"),
                '\r' => line.push_str(r"\r"),
                _ => line.push(c),
            }
        }
        Ok(())
    }

    fn text(&mut self, row: usize) -> Result<Option<&str>> {
        if self.values.is_null(row) {
            return Ok(None);
        }
        self.text.clear();
        self.values.push(row, &mut self.text);
        let Binding { name, declared, remote } = self.column;
        if *declared == HiveType::Binary {
            let prefix = if self.dialect == Dialect::Postgres { r"\x" } else { "" };
            self.text = [prefix, &hex::encode(&self.text)].concat().into_bytes();
        }
        let refusal = |what: &str| {
            let stored = &remote.type_name;
            JdbcError::Value(format!(
                "The column {name}, which is {stored} in the database, cannot hold {what}"
            ))
        };
        if let Some(kept) = remote.fraction.filter(|kept| fraction_digits(&self.text) > *kept) {
            return Err(refusal(&format!("more than {kept} digits after the point. Round the values first")));
        }
        if self.dialect == Dialect::Postgres && self.text.contains(&0) {
            return Err(refusal("the character NUL"));
        }
        str::from_utf8(&self.text).map(Some).map_err(|_| refusal("text that is not UTF-8"))
    }
}
