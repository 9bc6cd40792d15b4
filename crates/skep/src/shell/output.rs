//! What the shell shows of one statement: an aligned table on standard output, the rest on standard error.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use skep_functions::text::{Formatter, Style};
use unicode_width::UnicodeWidthStr;

use super::ShellError;

/// So many rows are held back to find the columns' widths. Later pages can only widen them.
pub(super) const PAGE_ROWS: usize = 1000;

#[derive(Default)]
pub(super) struct Output {
    table: Option<Table>,
    log_lines_shown: usize,
}

impl Output {
    /// Shows the lines of the operation's whole `log` that are new.
    pub(super) fn log(&mut self, log: &[String]) {
        for line in log.iter().skip(self.log_lines_shown) {
            eprintln!("{line}");
            self.log_lines_shown += 1;
        }
    }

    pub(super) fn columns(&mut self, schema: &Schema) {
        self.table = (!schema.fields().is_empty()).then(|| Table::new(schema));
    }

    pub(super) fn rows(&mut self, rows: &RecordBatch) -> Result<(), ShellError> {
        let Some(table) = &mut self.table else { return Ok(()) };
        table.add(rows)?;
        if table.page.len() >= PAGE_ROWS {
            to_stdout(|out| table.write_page(out))?;
        }
        Ok(())
    }

    pub(super) fn finish(self, modified_rows: Option<u64>, elapsed: Duration) -> Result<(), ShellError> {
        let count = |rows: u64| format!("{rows} row{}", if rows == 1 { "" } else { "s" });
        let summary = match (self.table, modified_rows) {
            (Some(mut table), _) => {
                to_stdout(|out| table.write_end(out))?;
                count(table.rows)
            }
            (None, Some(rows)) => format!("{} written", count(rows)),
            (None, None) => "OK".to_owned(),
        };
        eprintln!("{summary} ({:.3} s)", elapsed.as_secs_f64());
        Ok(())
    }
}

fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), ShellError> {
    let mut out = BufWriter::new(io::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).map_err(ShellError::Output)
}

struct Table {
    columns: Vec<Column>,
    /// Until it is written.
    header: Option<Vec<String>>,
    page: Vec<Vec<String>>,
    rows: u64,
}

struct Column {
    width: usize,
    is_number: bool,
}

impl Table {
    fn new(schema: &Schema) -> Self {
        let header: Vec<_> = schema.fields().iter().map(|field| printable(field.name().clone())).collect();
        let columns = std::iter::zip(&header, schema.fields())
            .map(|(name, field)| Column { width: width(name), is_number: field.data_type().is_numeric() });
        Self { columns: columns.collect(), header: Some(header), page: Vec::new(), rows: 0 }
    }

    fn add(&mut self, rows: &RecordBatch) -> Result<(), skep_engine::Error> {
        let formatters = rows.columns().iter().map(|column| Formatter::try_new(column, Style::Wire));
        let formatters = formatters.collect::<Result<Vec<_>, _>>()?;
        for row in 0..rows.num_rows() {
            let cells: Vec<_> = formatters.iter().map(|formatter| printable(formatter.string(row))).collect();
            for (column, cell) in self.columns.iter_mut().zip(&cells) {
                column.width = column.width.max(width(cell));
            }
            self.page.push(cells);
            self.rows += 1;
        }
        Ok(())
    }

    fn write_page(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if let Some(header) = self.header.take() {
            self.write_rule(out)?;
            self.write_row(out, &header)?;
            self.write_rule(out)?;
        }
        std::mem::take(&mut self.page).iter().try_for_each(|row| self.write_row(out, row))
    }

    fn write_end(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.write_page(out)?;
        if self.rows > 0 { self.write_rule(out) } else { Ok(()) }
    }

    fn write_rule(&self, out: &mut dyn Write) -> io::Result<()> {
        self.columns.iter().try_for_each(|column| write!(out, "+-{}-", "-".repeat(column.width)))?;
        writeln!(out, "+")
    }

    /// A row is as tall as its tallest cell, so that a plan or a CREATE TABLE stays readable.
    fn write_row(&self, out: &mut dyn Write, cells: &[String]) -> io::Result<()> {
        let height = cells.iter().map(|cell| cell.lines().count()).fold(1, usize::max);
        let mut cells: Vec<_> = cells.iter().map(|cell| cell.lines()).collect();
        for _ in 0..height {
            for (column, lines) in self.columns.iter().zip(&mut cells) {
                let line = lines.next().unwrap_or_default();
                let padding = " ".repeat(column.width.saturating_sub(line.width()));
                let (left, right) = if column.is_number { (&*padding, line) } else { (line, &*padding) };
                write!(out, "| {left}{right} ")?;
            }
            writeln!(out, "|")?;
        }
        Ok(())
    }
}

fn width(cell: &str) -> usize {
    cell.lines().map(UnicodeWidthStr::width).max().unwrap_or_default()
}

/// Spells out control characters, by which a value could move the cursor or command the terminal.
fn printable(text: String) -> String {
    let is_hidden = |character: char| character.is_control() && character != '\n';
    if !text.contains(is_hidden) {
        return text;
    }
    text.chars()
        .map(|one| if is_hidden(one) { one.escape_default().collect() } else { String::from(one) })
        .collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int32Array, StringArray};

    use super::*;

    #[test]
    fn columns_line_up_whatever_they_hold() {
        let numbers: ArrayRef = Arc::new(Int32Array::from(vec![Some(7), None, Some(-100)]));
        let texts: ArrayRef = Arc::new(StringArray::from(vec!["蜂巢", "a\tb", "two\nlines"]));
        let rows = RecordBatch::try_from_iter([("n", numbers), ("text", texts)]).unwrap();
        let (mut table, mut out) = (Table::new(rows.schema_ref()), Vec::new());
        table.add(&rows).unwrap();
        table.write_end(&mut out).unwrap();
        let expected = [
            "+------+-------+",
            "|    n | text  |",
            "+------+-------+",
            "|    7 | 蜂巢  |",
            r"| NULL | a\tb  |",
            "| -100 | two   |",
            "|      | lines |",
            "+------+-------+",
        ];
        assert_eq!(String::from_utf8(out).unwrap().lines().collect::<Vec<_>>(), expected);
    }
}
