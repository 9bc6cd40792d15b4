//! Fields for LazySimpleSerDe and MultiDelimitSerDe.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::Int8Type;
use memchr::memmem::Finder;
use skep_functions::text::push_integer;
use skep_sql::HiveType;

use super::{Plain, Printer, Rules, Splitter, or_null, separated, span};
use crate::conform::assemble;
use crate::error::FileResult;
use crate::format::Delimited;

pub(super) fn field(
    format: &Delimited,
    rules: &Rules,
    hive: &HiveType,
    array: &ArrayRef,
    last: bool,
) -> FileResult<Printer> {
    let ends_field = !(last && format.last_column_takes_rest);
    let enclosing = if ends_field && format.field.len() == 1 { &format.field[..] } else { &[] };
    let print = Printers { format, rules }.value(hive, array, 0, enclosing)?;

    let delimiter = if last { Vec::new() } else { format.field.clone() };
    let long = (ends_field && format.field.len() > 1 && rules.refuse_splits)
        .then(|| Finder::new(&format.field).into_owned());
    Ok(Box::new(move |row, output| {
        let start = output.len();
        print(row, output)?;
        let length = output.len() - start;
        match delimiter[..] {
            [byte] => output.push(byte),
            _ => output.extend_from_slice(&delimiter),
        }
        // With its delimiter, since `a:` before `::` is as bad as `a::b`.
        match long.as_ref().and_then(|long| long.find(&output[start..])) {
            Some(found) if found < length => Err(Splitter::FieldDelimiter),
            _ => Ok(()),
        }
    }))
}

struct Printers<'a> {
    format: &'a Delimited,
    rules: &'a Rules,
}

impl Printers<'_> {
    /// `enclosing` are the separators at which a reader would cut this value.
    fn value(
        &self,
        hive: &HiveType,
        array: &ArrayRef,
        level: usize,
        enclosing: &[u8],
    ) -> FileResult<Printer> {
        let separator_at = |level: usize| self.format.nested.get(level).copied().unwrap_or_default();
        let separator = separator_at(level);
        let inside = [enclosing, &[separator]].concat();
        let print: Printer = match hive {
            HiveType::Array(element) => {
                let list = array.as_list::<i32>();
                let (offsets, element) =
                    (list.offsets().clone(), self.value(element, list.values(), level + 1, &inside)?);
                Box::new(move |row, output| separated(output, separator, span(&offsets, row), &element))
            }
            HiveType::Map(key, value) => {
                let (map, colon) = (array.as_map(), separator_at(level + 1));
                let key = self.value(key, map.keys(), level + 2, &[&inside[..], &[colon]].concat())?;
                let (offsets, value) =
                    (map.offsets().clone(), self.value(value, map.values(), level + 2, &inside)?);
                Box::new(move |row, output| {
                    separated(output, separator, span(&offsets, row), |entry, output| {
                        key(entry, output)?;
                        output.push(colon);
                        value(entry, output)
                    })
                })
            }
            HiveType::Struct(_) | HiveType::Union(_) => {
                let (members, columns) = (assemble::members(hive), array.as_struct().columns());
                let members = members.iter().zip(columns);
                let members =
                    members.map(|(member, column)| self.value(&member.data_type, column, level + 1, &inside));
                let members = members.collect::<FileResult<Vec<_>>>()?;
                match hive {
                    HiveType::Union(_) => union(&columns[0], separator, members),
                    _ => Box::new(move |row, output| {
                        separated(output, separator, 0..members.len(), |member, output| {
                            members[member](row, output)
                        })
                    }),
                }
            }
            _ => self.scalar(hive, array, enclosing)?,
        };
        Ok(or_null(array, self.format.null.as_deref().unwrap_or_default(), print))
    }

    fn scalar(&self, hive: &HiveType, array: &ArrayRef, enclosing: &[u8]) -> FileResult<Printer> {
        let plain = Plain::new(hive, array, &self.rules.time, self.format.base64_binary)?;
        // Readers undo escapes only in strings.
        let is_string = matches!(hive, HiveType::String | HiveType::Varchar(_) | HiveType::Char(_));
        let escape = self.format.escape.filter(|_| is_string);

        let mut treatments = [Treatment::Keep; 256];
        let refuse =
            |splitter| if self.rules.refuse_splits { Treatment::Refuse(splitter) } else { Treatment::Keep };
        for &byte in enclosing.iter().chain(&escape) {
            treatments[usize::from(byte)] =
                escape.map_or(refuse(Splitter::Separator(byte)), |_| Treatment::Escape(byte));
        }
        for (byte, letter) in [(b'\n', b'n'), (b'\r', b'r')] {
            if escape.is_some() && self.format.escape_line_breaks {
                treatments[usize::from(byte)] = Treatment::Escape(letter);
            } else if self.rules.lines {
                treatments[usize::from(byte)] = refuse(Splitter::LineBreak);
            }
        }
        let special = treatments.map(|treatment| !matches!(treatment, Treatment::Keep));
        let could_print = |byte: u8| byte.is_ascii_alphanumeric() || b" +-.:/=".contains(&byte);
        let checked = is_string || *hive == HiveType::Binary || enclosing.iter().copied().any(could_print);

        Ok(Box::new(move |row, output| {
            let start = output.len();
            plain.push(row, output);
            // No early exit, which keeps the loop free of branches.
            if !checked || !output[start..].iter().fold(false, |any, byte| any | special[usize::from(*byte)])
            {
                return Ok(());
            }
            for byte in output.split_off(start) {
                match treatments[usize::from(byte)] {
                    Treatment::Keep => output.push(byte),
                    Treatment::Escape(letter) => output.extend(escape.into_iter().chain([letter])),
                    Treatment::Refuse(splitter) => return Err(splitter),
                }
            }
            Ok(())
        }))
    }
}

#[derive(Clone, Copy)]
enum Treatment {
    Keep,
    /// Write the escape character and then this byte.
    Escape(u8),
    Refuse(Splitter),
}

fn union(tags: &ArrayRef, separator: u8, members: Vec<Printer>) -> Printer {
    let tags = tags.as_primitive::<Int8Type>().clone();
    Box::new(move |row, output| {
        push_integer(output, tags.value(row).into());
        output.push(separator);
        members
            .get(usize::from(tags.value(row).cast_unsigned()) + 1)
            .map_or(Ok(()), |chosen| chosen(row, output))
    })
}
