//! What the shell shows of one statement: its rows on standard output, the rest on standard error.

mod progress;
mod records;
mod table;

use std::io::{self, BufWriter, Write};
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use skep_functions::text::{Formatter, Style};
use skep_sql::{Set, Statement};

use self::progress::Bar;
use self::records::{Json, Separated, Vertical};
use self::table::Table;
use super::options::{Format, Options};
use super::{ShellError, words};

/// So many rows are held back to find a table's widths. Later pages can only widen them.
pub(super) const PAGE_ROWS: usize = 1000;

/// Hears of a statement as it runs.
pub(super) trait Sink {
    /// The operation's log from its start.
    fn log(&mut self, _log: &[String]) {}

    fn progress(&mut self, _fraction: Option<f64>, _summary: &str) {}

    fn columns(&mut self, _schema: &Schema) {}

    fn rows(&mut self, rows: &RecordBatch) -> Result<(), ShellError>;
}

/// One of the formats of `--outputformat`.
trait Layout {
    /// A value is its text, which is UTF-8 unless it is BINARY, or `None` for NULL.
    fn row(&mut self, out: &mut dyn Write, values: &[Option<&[u8]>]) -> io::Result<()>;

    fn end(&mut self, out: &mut dyn Write) -> io::Result<()>;
}

pub(super) struct Output<'a> {
    options: &'a Options,
    /// Hive answers an assignment with no rows, and scripts that save their output rely on that.
    is_assignment: bool,
    layout: Option<Box<dyn Layout>>,
    rows: u64,
    log_lines_shown: usize,
    started: Instant,
    bar: Bar,
}

impl<'a> Output<'a> {
    pub(super) fn new(options: &'a Options, sql: &str) -> Self {
        let is_assignment = words::begins_with(sql, &["set"])
            && matches!(skep_sql::parse(sql), Ok(Statement::Set(Set::Assign { .. } | Set::TimeZone(_))));
        let (started, bar) = (Instant::now(), Bar::new(!options.silent));
        Self { options, is_assignment, layout: None, rows: 0, log_lines_shown: 0, started, bar }
    }

    pub(super) fn finish(mut self, modified_rows: Option<u64>) -> Result<(), ShellError> {
        self.bar.end();
        let count = |rows: u64| format!("{rows} row{}", if rows == 1 { "" } else { "s" });
        let summary = match (&mut self.layout, modified_rows) {
            (Some(layout), _) => {
                to_stdout(|out| layout.end(out))?;
                count(self.rows)
            }
            (None, Some(rows)) => format!("{} written", count(rows)),
            (None, None) => "OK".to_owned(),
        };
        if !self.options.silent {
            tell(format!("{summary} ({:.3} s)", self.started.elapsed().as_secs_f64()));
        }
        Ok(())
    }
}

impl Sink for Output<'_> {
    fn log(&mut self, log: &[String]) {
        for line in log.iter().skip(self.log_lines_shown) {
            if line.starts_with("WARN") || !self.options.silent {
                self.bar.print(line);
            }
            self.log_lines_shown += 1;
        }
    }

    fn progress(&mut self, fraction: Option<f64>, summary: &str) {
        self.bar.show(fraction, summary);
    }

    fn columns(&mut self, schema: &Schema) {
        self.bar.end();
        if schema.fields().is_empty() || self.is_assignment {
            return;
        }
        let options = self.options;
        self.layout = Some(match options.outputformat {
            Format::Table => Box::new(Table::new(schema, options.show_header, null_text(options))),
            Format::Vertical => Box::new(Vertical::new(schema, options)),
            Format::Csv2 => Box::new(Separated::new(schema, ',', options)),
            Format::Tsv2 => Box::new(Separated::new(schema, '\t', options)),
            Format::Dsv => Box::new(Separated::new(schema, options.delimiter, options)),
            Format::Json => Box::new(Json::new(schema, true)),
            Format::Jsonfile => Box::new(Json::new(schema, false)),
        });
    }

    fn rows(&mut self, rows: &RecordBatch) -> Result<(), ShellError> {
        let Some(layout) = &mut self.layout else { return Ok(()) };
        let formatters = rows.columns().iter().map(|column| Formatter::try_new(column, Style::Wire));
        let formatters = formatters.collect::<Result<Vec<_>, _>>().map_err(skep_engine::Error::from)?;
        let mut texts = vec![Vec::new(); formatters.len()];
        self.rows += rows.num_rows() as u64;
        to_stdout(|out| {
            for row in 0..rows.num_rows() {
                let values = formatters.iter().zip(&mut texts).map(|(formatter, text)| {
                    text.clear();
                    formatter.push(row, text);
                    (!formatter.is_null(row)).then_some(text.as_slice())
                });
                layout.row(out, &values.collect::<Vec<_>>())?;
            }
            Ok(())
        })
    }
}

fn null_text(options: &Options) -> &'static [u8] {
    if options.nullemptystring { b"" } else { b"NULL" }
}

fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), ShellError> {
    let mut out = BufWriter::new(io::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).map_err(ShellError::Output)
}

/// Writes a line to standard error. A script goes on even if nobody reads that any more.
pub(super) fn tell(line: impl Into<String>) {
    let _ = writeln!(io::stderr(), "{}", printable(line.into()));
}

fn printable_bytes(text: &[u8]) -> String {
    printable(String::from_utf8_lossy(text).into_owned())
}

/// Spells out control characters, by which a value could move the cursor or command the terminal.
pub(super) fn printable(text: String) -> String {
    let is_hidden = |character: char| character.is_control() && character != '\n';
    if !text.contains(is_hidden) {
        return text;
    }
    text.chars()
        .map(|one| if is_hidden(one) { one.escape_default().collect() } else { String::from(one) })
        .collect()
}
