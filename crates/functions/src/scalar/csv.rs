//! One line of comma-separated values to and from a struct.

use std::borrow::Cow;
use std::fmt::Write;

use arrow::array::StringViewBuilder;

use super::collection::struct_array;
use super::prelude::*;
use super::serial::{Options, declared_type};
use super::string::append;
use crate::cast::parse;

pub fn functions() -> Vec<Function> {
    vec![
        Function::new(
            "from_csv",
            "A line of CSV as a struct, whose fields are written as 'a INT, b STRING'.",
        )
        .takes(&[Text, Text], Computed(declared_type), from_csv)
        .optional(Map, ScalarValue::Null),
        Function::new("to_csv", "A struct as a line of CSV.")
            .takes(&[Struct], Utf8View, to_csv)
            .optional(Map, ScalarValue::Null),
        Function::new("schema_of_csv", "The type that holds a line of CSV, for from_csv.")
            .takes(&[Text], Utf8View, schema_of_csv)
            .optional(Map, ScalarValue::Null),
    ]
}

struct Dialect<'a> {
    options: Options<'a>,
    separator: &'a str,
    quote: char,
    escape: char,
    null: &'a str,
}

impl<'a> Dialect<'a> {
    fn try_new(call: &'a Call) -> Result<Self> {
        let options = Options::try_new(call, &["sep", "delimiter", "quote", "escape", "nullValue", "mode"])?;
        let character =
            |name, default| options.get(name).map_or(default, |text| text.chars().next().unwrap_or('\0'));
        let (quote, escape, null) =
            (character("quote", '"'), character("escape", '\\'), options.get("nullValue").unwrap_or(""));
        match options.get("sep").or(options.get("delimiter")).unwrap_or(",") {
            "" => exec_err!("the separator is empty"),
            separator => Ok(Self { options, separator, quote, escape, null }),
        }
    }

    fn fields<'t>(&self, line: &'t str) -> impl Iterator<Item = Cow<'t, str>> {
        let mut rest = Some(line);
        std::iter::from_fn(move || {
            let text = rest?;
            let (quoted, after) =
                self.unquote(text).map_or((None, text), |(field, after)| (Some(field), after));
            let (plain, more) =
                after.split_once(self.separator).map_or((after, None), |(field, more)| (field, Some(more)));
            rest = more;
            Some(quoted.map_or(plain.into(), Cow::Owned))
        })
    }

    /// The quoted field at the start of `text` and what follows it, if the quote closes the field.
    fn unquote<'t>(&self, text: &'t str) -> Option<(String, &'t str)> {
        let (mut field, mut rest) = (String::new(), text.strip_prefix(self.quote)?.chars());
        while let Some(character) = rest.next() {
            if character == self.escape && rest.as_str().starts_with([self.quote, self.escape]) {
                field.extend(rest.next());
            } else if character == self.quote {
                return (rest.as_str().is_empty() || rest.as_str().starts_with(self.separator))
                    .then_some((field, rest.as_str()));
            } else {
                field.push(character);
            }
        }
        Some((field, ""))
    }

    fn push(&self, field: &str, out: &mut String) {
        if !field.is_empty() && !field.contains(self.separator) && !field.contains([self.quote, '\n', '\r']) {
            return out.push_str(field);
        }
        out.push(self.quote);
        for character in field.chars() {
            out.extend((character == self.quote || character == self.escape).then_some(self.escape));
            out.push(character);
        }
        out.push(self.quote);
    }
}

fn from_csv(call: &Call) -> Result<ArrayRef> {
    let (lines, dialect) = (call.array(0)?, Dialect::try_new(call)?);
    let fields = match call.return_type() {
        DataType::Struct(fields) if !fields.iter().any(|field| field.data_type().is_nested()) => fields,
        _ => return exec_err!("the type must be a struct of primitive fields"),
    };
    let mut texts: Vec<_> = fields.iter().map(|_| StringViewBuilder::with_capacity(call.rows())).collect();
    let mut fitted = true;
    for line in lines.as_string_view() {
        let mut values = line.into_iter().flat_map(|line| dialect.fields(line));
        for (texts, field) in texts.iter_mut().zip(fields) {
            let value = values.next();
            fitted &= value.is_some() || line.is_none();
            // Unlike CAST, this takes no spaces around an integer and no fraction.
            let is_usable =
                |value: &Cow<str>| !field.data_type().is_integer() || value.parse::<i64>().is_ok();
            let value = value.filter(|value| !value.is_empty() && value != dialect.null);
            fitted &= value.as_ref().is_none_or(is_usable);
            texts.append_option(value.filter(is_usable));
        }
        fitted &= values.next().is_none();
    }
    let mut columns = Vec::new();
    for (texts, field) in texts.iter_mut().map(StringViewBuilder::finish).zip(fields) {
        let (nulls, column) = (texts.null_count(), dialect.options.read(call, texts, field.data_type())?);
        fitted &= column.null_count() == nulls;
        columns.push(column);
    }
    dialect.options.check_fit(fitted)?;
    struct_array(call.return_type(), columns, call.rows(), lines.nulls())
}

fn to_csv(call: &Call) -> Result<ArrayRef> {
    let (records, dialect) = (call.any(0)?, Dialect::try_new(call)?);
    let columns =
        records.array().as_struct().columns().iter().map(|column| dialect.options.write(call, column));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    call.text(&mut |row, out| {
        let row = records.position(row)?;
        for (index, column) in columns.iter().enumerate() {
            append(call, out, if index == 0 { "" } else { dialect.separator })?;
            match column.is_valid(row) {
                true => dialect.push(column.value(row).trim_ascii(), out),
                false => out.push_str(dialect.null),
            }
        }
        Some(())
    })
}

fn schema_of_csv(call: &Call) -> Result<ArrayRef> {
    let (lines, dialect) = (call.texts(0)?, Dialect::try_new(call)?);
    call.text(&mut |row, out| {
        for (index, field) in dialect.fields(lines.get(row)?).enumerate() {
            let name = match &*field {
                text if text.parse::<i32>().is_ok() => "INT",
                text if text.parse::<i64>().is_ok() => "BIGINT",
                text if parse::double(text.as_bytes()).is_some() => "DOUBLE",
                text if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => "BOOLEAN",
                _ => "STRING",
            };
            write!(out, "{}_c{index}: {name}", if index == 0 { "STRUCT<" } else { ", " }).ok()?;
        }
        append(call, out, ">")
    })
}
