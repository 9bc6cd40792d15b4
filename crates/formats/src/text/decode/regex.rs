//! Rows of RegexSerDe: a group for each column. A line that does not match is a row of NULLs.

use std::ops::ControlFlow;

use datafusion::arrow::array::ArrayRef;
use skep_functions::JavaRegex;

use super::scalars::Scalars;
use super::{Projection, RowDecoder};
use crate::error::{Fault, FileResult};
use crate::text::time::TimeForms;

/// A Java pattern that has to match a whole row.
pub(crate) fn compile_row_pattern(pattern: &str, ignore_case: bool) -> Result<JavaRegex, String> {
    let flags = if ignore_case { "is" } else { "s" };
    JavaRegex::compile(&format!(r"\A(?{flags}:{pattern})\z")).map_err(|error| error.message().into_owned())
}

pub(super) struct RegexDecoder {
    pattern: JavaRegex,
    projection: Projection,
    scalars: Scalars,
}

impl RegexDecoder {
    pub fn new(
        pattern: &str,
        ignore_case: bool,
        projection: Projection,
        time: TimeForms,
    ) -> FileResult<Self> {
        let pattern = compile_row_pattern(pattern, ignore_case).map_err(Fault::content)?;
        Ok(Self { pattern, projection, scalars: Scalars::strict(time) })
    }
}

impl RowDecoder for RegexDecoder {
    fn decode(&self, rows: &[&[u8]]) -> FileResult<Vec<ArrayRef>> {
        if self.projection.wanted.is_empty() {
            return Ok(Vec::new());
        }
        let rows: Vec<_> = rows.iter().map(|row| String::from_utf8_lossy(row)).collect();
        let mut columns = self.projection.empty_cells(rows.len());
        for (number, row) in rows.iter().enumerate() {
            columns.iter_mut().for_each(|cells| cells.push(None));
            self.pattern.each_match(row, true, |_, groups| {
                for (cells, index) in columns.iter_mut().zip(&self.projection.wanted) {
                    cells[number] =
                        groups.get(index + 1).cloned().flatten().map(|group| &row.as_bytes()[group]);
                }
                ControlFlow::Break(())
            })?;
        }
        self.projection
            .types
            .iter()
            .zip(&columns)
            .map(|(hive, cells)| self.scalars.column(hive, cells))
            .collect()
    }
}
