//! `format_string`, with the conversions of Java's `Formatter` for strings and numbers.

use std::fmt::Write;
use std::sync::LazyLock;

use arrow::array::StringViewArray;
use datafusion::common::exec_datafusion_err;
use regex::Regex;

use super::digits::{Digits, Numeral, numerals};
use crate::scalar::math::Rounding;
use crate::scalar::prelude::*;
use crate::scalar::string::{append, split_at_char};
use crate::types::sql_name;
use crate::udf::{Cache, Compiled};

pub fn function() -> Function {
    Function::new("format_string", "The arguments put into a format such as '%s has %,d at %.2f'.")
        .alias("printf")
        .takes(&[Text], Utf8View, format_string)
        .repeating(Any)
}

enum Piece {
    Text(String),
    Value(Specifier),
}

struct Specifier {
    argument: usize,
    flags: String,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

fn compile(format: &str) -> Result<Vec<Piece>> {
    // Six digits bound what a width or precision allocates.
    static SPECIFIER: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(
            r"\A(?:([1-9][0-9]{0,5})\$)?([-#+ 0,(<]*)([0-9]{0,6})(?:\.([0-9]{1,6}))?([sSbBcCdoxXfeEgG%n])",
        )
    });
    let (mut pieces, mut rest, mut next, mut previous) = (Vec::new(), format, 0.., 0);
    while let Some((text, after)) = rest.split_once('%') {
        let found =
            SPECIFIER.as_ref().ok().and_then(|specifier| specifier.captures(after)).ok_or_else(|| {
                exec_datafusion_err!(
                    "'%{}' is not a conversion; use s, b, c, d, o, x, f, e or g, or %% for %",
                    split_at_char(after, 8).0
                )
            })?;
        let number = |group| found.get(group).and_then(|digits| digits.as_str().parse::<usize>().ok());
        pieces.push(Piece::Text(text.to_owned()));
        pieces.push(match found[5].chars().next().unwrap_or('%') {
            '%' => Piece::Text("%".to_owned()),
            'n' => Piece::Text("\n".to_owned()),
            conversion => {
                if !found[2].contains('<') {
                    previous = number(1).map(|number| number - 1).or_else(|| next.next()).unwrap_or(0);
                }
                let (flags, width) = (found[2].to_owned(), number(3).unwrap_or(0));
                Piece::Value(Specifier { argument: previous, flags, width, precision: number(4), conversion })
            }
        });
        rest = &after[found[0].len()..];
    }
    pieces.push(Piece::Text(rest.to_owned()));
    Ok(pieces)
}

struct Argument<'a> {
    data_type: &'a DataType,
    texts: StringViewArray,
    numerals: Option<Box<dyn Fn(usize) -> Option<Numeral>>>,
}

thread_local!(static FORMATS: Cache<Vec<Piece>> = Cache::default());

fn format_string(call: &Call) -> Result<ArrayRef> {
    let mut formats = Compiled::new(call, call.texts(0)?, &FORMATS, compile);
    let mut arguments = Vec::new();
    for index in 1..call.arity() {
        let (data_type, texts) = (call.data_type(index)?, call.cast(&call.array(index)?, &Utf8View)?);
        let numerals = data_type.is_numeric().then(|| numerals(call, index)).transpose()?;
        arguments.push(Argument { data_type, texts: texts.as_string_view().clone(), numerals });
    }
    let mut field = String::new();
    call.text(&mut |row, out| {
        formats.get(row)?.iter().try_for_each(|piece| match piece {
            Piece::Text(text) => append(call, out, text),
            Piece::Value(specifier) => {
                let Some(argument) = arguments.get(specifier.argument) else {
                    return call.fail("the format has more conversions than there are arguments");
                };
                field.clear();
                if specifier.convert(argument, row, &mut field).is_none() {
                    return call.fail(format_args!(
                        "%{} cannot show this {}",
                        specifier.conversion,
                        sql_name(argument.data_type)
                    ));
                }
                if specifier.conversion.is_ascii_uppercase() {
                    field = field.to_uppercase();
                }
                let padding = specifier.width.saturating_sub(field.chars().count());
                let after = if specifier.has('-') { padding } else { 0 };
                out.extend(std::iter::repeat_n(' ', padding - after));
                append(call, out, &field).map(|()| out.extend(std::iter::repeat_n(' ', after)))
            }
        })
    })
}

impl Specifier {
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    /// `None` if the conversion does not take the argument's type.
    fn convert(&self, argument: &Argument, row: usize, out: &mut String) -> Option<()> {
        let text = argument.texts.is_valid(row).then(|| argument.texts.value(row));
        let text = match (self.conversion.to_ascii_lowercase(), text) {
            ('b', Some(text)) if *argument.data_type == Boolean => text,
            ('b', _) => {
                if text.is_some() {
                    "true"
                } else {
                    "false"
                }
            }
            (_, None) => "null",
            ('s', Some(text)) => text,
            (conversion, _) => {
                return self.number(conversion, argument, argument.numerals.as_ref()?(row)?, out);
            }
        };
        out.push_str(split_at_char(text, self.precision.unwrap_or(usize::MAX)).0);
        Some(())
    }

    fn number(
        &self,
        conversion: char,
        argument: &Argument,
        numeral: Numeral,
        out: &mut String,
    ) -> Option<()> {
        if argument.data_type.is_integer() != "cdox".contains(conversion) {
            return None;
        }
        let digits = match numeral {
            Numeral::Finite(digits) => digits,
            Numeral::Special(value) if value.is_nan() => return out.write_str("NaN").ok(),
            Numeral::Special(value) => {
                return out.write_str(if value < 0.0 { "-Infinity" } else { "Infinity" }).ok();
            }
        };
        let (prefix, suffix) = match conversion {
            'x' if self.has('#') => ("0x", ""),
            'o' if self.has('#') => ("0", ""),
            'c' | 'x' | 'o' => ("", ""),
            _ if digits.negative && self.has('(') => ("(", ")"),
            _ if digits.negative => ("-", ""),
            _ if self.has('+') => ("+", ""),
            _ if self.has(' ') => (" ", ""),
            _ => ("", ""),
        };
        out.push_str(prefix);
        let (precision, group) = (self.precision.unwrap_or(6), self.has(',').then_some(3));
        let bits = || {
            let modulus = 1i128 << (8 * argument.data_type.primitive_width().unwrap_or(8));
            if digits.negative { modulus - digits.magnitude } else { digits.magnitude }
        };
        let fixed =
            |out: &mut String, places| digits.rounded(places, Rounding::HalfUp).push(out, 1, group, places);
        match conversion {
            'c' => out.push(char::from_u32(bits().try_into().ok()?)?),
            'x' => write!(out, "{:x}", bits()).ok()?,
            'o' => write!(out, "{:o}", bits()).ok()?,
            'd' => fixed(out, 0),
            'f' => fixed(out, precision),
            'e' => push_scientific(out, digits, precision)?,
            _ => match (precision.max(1) - 1, digits.scientific(1, precision.max(1) - 1, Rounding::HalfUp).1)
            {
                (places, exponent @ -4..) if exponent <= places as i32 => {
                    fixed(out, (places as i32 - exponent) as usize)
                }
                (places, _) => push_scientific(out, digits, places)?,
            },
        }
        out.push_str(suffix);
        if self.has('0') {
            out.insert_str(prefix.len(), &"0".repeat(self.width.saturating_sub(out.len())));
        }
        Some(())
    }
}

fn push_scientific(out: &mut String, digits: Digits, places: usize) -> Option<()> {
    let (mantissa, exponent) = digits.scientific(1, places, Rounding::HalfUp);
    mantissa.push(out, 1, None, places);
    write!(out, "e{exponent:+03}").ok()
}
