//! Arrays, maps and structs from their text, a column at a time: each level splits its cells into
//! those of the level below.

use std::collections::HashSet;

use datafusion::arrow::array::{ArrayRef, NullBufferBuilder};
use skep_sql::HiveType;

use super::Cell;
use crate::conform::assemble;
use crate::error::FileResult;

/// How one SerDe spells nested values. `level` counts the separators in use around the text.
/// A method that returns false has added nothing, and the value is NULL.
pub(super) trait Syntax {
    fn elements<'a>(&self, text: &'a [u8], level: usize, elements: &mut Vec<Cell<'a>>) -> bool;

    fn entries<'a>(&self, text: &'a [u8], level: usize, entries: &mut Vec<(&'a [u8], Cell<'a>)>) -> bool;

    /// Sets those of `members` that the text has. `record` is a struct or a union.
    fn members<'a>(&self, text: &'a [u8], level: usize, record: &HiveType, members: &mut [Cell<'a>]) -> bool;

    fn scalars(&self, hive: &HiveType, cells: &[Cell]) -> FileResult<ArrayRef>;
}

/// The arrays of a row's fields.
pub(super) fn columns(
    syntax: &dyn Syntax,
    types: &[HiveType],
    cells: &[Vec<Cell>],
) -> FileResult<Vec<ArrayRef>> {
    types.iter().zip(cells).map(|(hive, cells)| column(syntax, hive, cells, 0)).collect()
}

fn column(syntax: &dyn Syntax, hive: &HiveType, cells: &[Cell], level: usize) -> FileResult<ArrayRef> {
    let mut nulls = NullBufferBuilder::new(cells.len());
    let mut lengths = Vec::new();
    match hive {
        HiveType::Array(element) => {
            let mut elements = Vec::new();
            for cell in cells {
                let before = elements.len();
                nulls.append(cell.is_some_and(|text| syntax.elements(text, level, &mut elements)));
                lengths.push(elements.len() - before);
            }
            let elements = column(syntax, element, &elements, level + 1)?;
            assemble::list(assemble::offsets(lengths)?, elements, nulls.finish())
        }
        HiveType::Map(key, value) => {
            let (mut keys, mut values, mut entries) = (Vec::new(), Vec::new(), Vec::new());
            let mut seen = HashSet::new();
            for cell in cells {
                nulls.append(cell.is_some_and(|text| syntax.entries(text, level, &mut entries)));
                let (before, many) = (keys.len(), entries.len() > 16);
                seen.clear();
                // Of a repeated key, Hive keeps the first value.
                for (key, value) in entries.drain(..) {
                    let new = if many { seen.insert(key) } else { !keys[before..].contains(&Some(key)) };
                    if new {
                        keys.push(Some(key));
                        values.push(value);
                    }
                }
                lengths.push(keys.len() - before);
            }
            let keys = column(syntax, key, &keys, level + 2)?;
            let values = column(syntax, value, &values, level + 2)?;
            assemble::map(assemble::offsets(lengths)?, keys, values, nulls.finish())
        }
        HiveType::Struct(_) | HiveType::Union(_) => {
            let fields = assemble::members(hive);
            let mut columns = vec![Vec::with_capacity(cells.len()); fields.len()];
            let mut members = vec![None; fields.len()];
            for cell in cells {
                nulls.append(cell.is_some_and(|text| syntax.members(text, level, hive, &mut members)));
                columns.iter_mut().zip(&mut members).for_each(|(cells, member)| cells.push(member.take()));
            }
            let columns = fields
                .iter()
                .zip(&columns)
                .map(|(field, cells)| column(syntax, &field.data_type, cells, level + 1));
            assemble::record(&fields, columns.collect::<FileResult<_>>()?, nulls.finish(), cells.len())
        }
        _ => syntax.scalars(hive, cells),
    }
}
