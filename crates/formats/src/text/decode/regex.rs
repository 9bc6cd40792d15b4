//! Rows of RegexSerDe: a group for each column. A line that does not match is a row of NULLs.

use datafusion::arrow::array::ArrayRef;
use fancy_regex::Regex;

use super::scalars::Scalars;
use super::{Projection, RowDecoder};
use crate::error::{Fault, FileResult};
use crate::text::time::TimeForms;

/// A Java pattern that has to match a whole row.
pub(crate) fn compile_row_pattern(pattern: &str, ignore_case: bool) -> Result<Regex, String> {
    let flags = if ignore_case { "is" } else { "s" };
    Regex::new(&format!(r"\A(?{flags}:{pattern})\z")).map_err(|error| error.to_string())
}

pub(super) struct RegexDecoder {
    pattern: Regex,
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
        let scalars =
            Scalars { time, integer_fractions: false, extended_booleans: false, base64_binary: false };
        Ok(Self { pattern, projection, scalars })
    }
}

impl RowDecoder for RegexDecoder {
    fn decode(&self, rows: &[&[u8]]) -> FileResult<Vec<ArrayRef>> {
        if self.projection.wanted.is_empty() {
            return Ok(Vec::new());
        }
        let rows: Vec<_> = rows.iter().map(|row| String::from_utf8_lossy(row)).collect();
        let mut columns = self.projection.empty_cells(rows.len());
        for row in &rows {
            let groups = self.pattern.captures(row).map_err(Fault::content)?;
            for (cells, index) in columns.iter_mut().zip(&self.projection.wanted) {
                cells.push(
                    groups.as_ref().and_then(|groups| Some(groups.get(index + 1)?.as_str().as_bytes())),
                );
            }
        }
        self.projection
            .types
            .iter()
            .zip(&columns)
            .map(|(hive, cells)| self.scalars.column(hive, cells))
            .collect()
    }
}
