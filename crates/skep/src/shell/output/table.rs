//! Rows in aligned columns.

use std::io::{self, Write};

use arrow::datatypes::Schema;
use unicode_width::UnicodeWidthStr;

use super::{Layout, PAGE_ROWS, printable, printable_bytes};

/// A page of long values ends before it has `PAGE_ROWS`.
const PAGE_BYTES: usize = 16 << 20;

pub(super) struct Table {
    columns: Vec<Column>,
    header: Option<Vec<String>>,
    null: &'static [u8],
    page: Vec<Vec<String>>,
    page_bytes: usize,
    has_begun: bool,
    has_rows: bool,
}

struct Column {
    width: usize,
    is_number: bool,
}

impl Layout for Table {
    fn row(&mut self, out: &mut dyn Write, values: &[Option<&[u8]>]) -> io::Result<()> {
        let cells: Vec<_> = values.iter().map(|value| printable_bytes(value.unwrap_or(self.null))).collect();
        for (column, cell) in self.columns.iter_mut().zip(&cells) {
            column.width = column.width.max(width(cell));
        }
        self.page_bytes += cells.iter().map(String::len).sum::<usize>();
        self.page.push(cells);
        self.has_rows = true;
        if self.page.len() >= PAGE_ROWS || self.page_bytes >= PAGE_BYTES {
            self.write_page(out)
        } else {
            Ok(())
        }
    }

    fn end(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.write_page(out)?;
        if self.has_rows { self.write_rule(out) } else { Ok(()) }
    }
}

impl Table {
    pub(super) fn new(schema: &Schema, has_header: bool, null: &'static [u8]) -> Self {
        let names: Vec<_> = schema.fields().iter().map(|field| printable(field.name().clone())).collect();
        let columns = std::iter::zip(&names, schema.fields()).map(|(name, field)| Column {
            width: if has_header { width(name) } else { 0 },
            is_number: field.data_type().is_numeric(),
        });
        let columns = columns.collect();
        Self {
            columns,
            header: has_header.then_some(names),
            null,
            page: Vec::new(),
            page_bytes: 0,
            has_begun: false,
            has_rows: false,
        }
    }

    fn write_page(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.write_rule(out)?;
            if let Some(header) = &self.header {
                self.write_row(out, header)?;
                self.write_rule(out)?;
            }
        }
        self.page_bytes = 0;
        std::mem::take(&mut self.page).iter().try_for_each(|row| self.write_row(out, row))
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
