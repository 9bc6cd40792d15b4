//! Fields for OpenCSVSerde, which quotes them all, and for Spark's `csv`, which quotes as needed.

use datafusion::arrow::array::ArrayRef;
use memchr::memmem::Finder;
use skep_sql::HiveType;

use super::{Plain, Printer, Rules, Splitter, has_line_break, or_null};
use crate::error::FileResult;
use crate::format::{Csv, CsvDialect};

pub(super) fn field(
    format: &Csv,
    rules: &Rules,
    hive: &HiveType,
    array: &ArrayRef,
    last: bool,
) -> FileResult<Printer> {
    let plain = Plain::new(hive, array, &rules.time, false)?;
    let Csv { quote, escape, .. } = *format;
    let (null, always_quoted, before_quote, comment) = match &format.dialect {
        // Doubling is what other programs expect of a quote, and OpenCSVSerde reads both forms.
        CsvDialect::OpenCsv => {
            (&[][..], true, if escape == Some(b'\\') { quote } else { escape.or(quote) }, None)
        }
        CsvDialect::Spark { null, quote_all, comment, .. } => {
            (&null[..], *quote_all, escape.or(quote), *comment)
        }
    };
    let separator = Finder::new(&format.separator).into_owned();
    let (refuse_splits, lines) = (rules.refuse_splits, rules.lines);
    let mut special = [false; 256];
    for byte in [quote, escape, comment, format.separator.first().copied(), Some(b'\n'), Some(b'\r')]
        .into_iter()
        .flatten()
    {
        special[usize::from(byte)] = true;
    }

    let value: Printer = Box::new(move |row, output| {
        let opening = output.len();
        output.extend(quote.filter(|_| always_quoted));
        let start = output.len();
        plain.push(row, output);
        if output.len() > start
            && !output[start..].iter().fold(false, |any, byte| any | special[usize::from(*byte)])
        {
            output.extend(quote.filter(|_| always_quoted));
            return Ok(());
        }
        let text = output.split_off(start);
        output.truncate(opening);
        if refuse_splits && lines && has_line_break(&text) {
            return Err(Splitter::LineBreak);
        }
        if refuse_splits && quote.is_none() && separator.find(&text).is_some() {
            return Err(Splitter::FieldDelimiter);
        }
        output.extend(quote);
        for byte in text {
            if Some(byte) == quote {
                output.extend(before_quote);
            } else if Some(byte) == escape && quote.is_some() {
                output.push(byte);
            }
            output.push(byte);
        }
        output.extend(quote);
        Ok(())
    });
    let (value, separator) =
        (or_null(array, null, value), if last { Vec::new() } else { format.separator.clone() });
    Ok(Box::new(move |row, output| {
        value(row, output)?;
        output.extend_from_slice(&separator);
        Ok(())
    }))
}
