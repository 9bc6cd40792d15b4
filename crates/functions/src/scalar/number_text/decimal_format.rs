//! `format_number`, by a count of places or a pattern of Java's `DecimalFormat`.

use super::digits::{Digits, Numeral, numerals};
use crate::scalar::math::Rounding;
use crate::scalar::prelude::*;
use crate::udf::{Cache, Compiled};

/// Java shows no more.
const MAX_PLACES: usize = 340;

pub fn function() -> Function {
    Function::new(
        "format_number",
        "A number with commas and some decimal places, or by a pattern such as '#,##0.00'.",
    )
    .takes(&[Number, Int], Utf8View, with_places)
    .takes(&[Number, Text], Utf8View, with_pattern)
}

#[derive(Default)]
struct Pattern {
    /// The prefix and the suffix.
    positive: (String, String),
    negative: Option<(String, String)>,
    least_whole: usize,
    group: Option<usize>,
    least_places: usize,
    most_places: usize,
    always_point: bool,
    /// 2 for a percentage.
    shift: i32,
    exponent_digits: Option<usize>,
}

impl Pattern {
    fn grouped() -> Self {
        Self { least_whole: 1, group: Some(3), ..Self::default() }
    }

    fn compile(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Ok(Self::grouped());
        }
        let (mut pattern, mut rest) = (Self::default(), text);
        let (prefix, number, suffix) =
            (pattern.affix(&mut rest), take_number(&mut rest), pattern.affix(&mut rest));
        pattern.positive = (prefix, suffix);
        if let Some(mut negative) = rest.strip_prefix(';') {
            let (prefix, _, suffix) =
                (pattern.affix(&mut negative), take_number(&mut negative), pattern.affix(&mut negative));
            (pattern.negative, rest) =
                (Some((prefix, suffix)).filter(|affixes| *affixes != pattern.positive), negative);
        }
        let (mantissa, exponent) =
            number.split_once('E').map_or((number, None), |(mantissa, zeros)| (mantissa, Some(zeros)));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let engineering = exponent.is_some() && whole.len() > 1 && whole.contains('#');
        let misordered =
            whole.replace(',', "").contains("0#") || fraction.contains("#0") || fraction.contains(['.', ',']);
        if !rest.is_empty() || whole.ends_with(',') || misordered || engineering || number.len() > MAX_PLACES
        {
            return exec_err!(
                "'{text}' is not a usable pattern; try one like '#,##0.00', '0.0%' or '0.00E0'"
            );
        }
        let zeros = |part: &str| part.matches('0').count();
        pattern.least_whole = zeros(whole).max((zeros(mantissa) == 0 && whole.contains('#')).into());
        pattern.group = whole.rsplit_once(',').map(|(_, last)| last.len());
        pattern.least_places = zeros(fraction).max((whole.is_empty() && !fraction.is_empty()).into());
        (pattern.most_places, pattern.always_point) = (fraction.len(), mantissa.ends_with('.'));
        pattern.exponent_digits = exponent.map(str::len);
        Ok(pattern)
    }

    /// Reads the text before or after the digits.
    fn affix(&mut self, rest: &mut &str) -> String {
        let (mut text, mut quoted) = (String::new(), false);
        while let Some(next) = rest.chars().next().filter(|next| quoted || !"#0,.;".contains(*next)) {
            *rest = &rest[next.len_utf8()..];
            match (next, rest.strip_prefix('\'')) {
                ('\'', Some(after)) => *rest = after,
                ('\'', None) => {
                    quoted = !quoted;
                    continue;
                }
                ('%', _) if !quoted => self.shift = 2,
                ('‰', _) if !quoted => self.shift = 3,
                _ => {}
            }
            text.push(if next == '¤' && !quoted { '$' } else { next });
        }
        text
    }

    fn format(&self, numeral: Numeral, out: &mut String) {
        let negative = match numeral {
            Numeral::Special(value) if value.is_nan() => return out.push_str("NaN"),
            Numeral::Special(value) => value < 0.0,
            Numeral::Finite(digits) => digits.negative,
        };
        out.extend((negative && self.negative.is_none()).then_some('-'));
        let (prefix, suffix) = self.negative.as_ref().filter(|_| negative).unwrap_or(&self.positive);
        out.push_str(prefix);
        match numeral {
            Numeral::Special(_) => out.push('∞'),
            Numeral::Finite(digits) if self.shift == 0 => self.push_digits(digits, out),
            Numeral::Finite(digits) => self.push_digits(digits.shifted(self.shift), out),
        }
        out.push_str(suffix);
    }

    fn push_digits(&self, digits: Digits, out: &mut String) {
        let (digits, exponent) = match self.exponent_digits {
            Some(_) => digits.scientific(self.least_whole as i32, self.most_places, Rounding::HalfEven),
            None => (nearest(digits, self.most_places), 0),
        };
        let places = if self.least_places < self.most_places {
            digits.places().max(self.least_places)
        } else {
            self.most_places
        };
        digits.push(out, self.least_whole.max((places == 0).into()), self.group, places);
        out.extend(self.always_point.then_some('.'));
        if let Some(width) = self.exponent_digits {
            out.push_str(&format!("E{}{:0width$}", if exponent < 0 { "-" } else { "" }, exponent.abs()));
        }
    }
}

fn take_number<'a>(rest: &mut &'a str) -> &'a str {
    let after = rest.trim_start_matches(['#', '0', ',', '.']);
    let after = after.strip_prefix("E0").map_or(after, |zeros| zeros.trim_start_matches('0'));
    let number = &rest[..rest.len() - after.len()];
    *rest = after;
    number
}

/// Rounds half to even. A double that only looks like a half, such as 0.15, goes by its exact value.
fn nearest(digits: Digits, places: usize) -> Digits {
    let rounded = digits.rounded(places, Rounding::HalfEven);
    match digits.double.filter(|_| digits.scale == places as i32 + 1 && digits.magnitude % 10 == 5) {
        Some(double) => {
            let exact = format!("{:.places$}", double.abs()).replace('.', "").parse();
            Digits { magnitude: exact.unwrap_or(rounded.magnitude), ..rounded }
        }
        None => rounded,
    }
}

fn with_places(call: &Call) -> Result<ArrayRef> {
    let (numeral, places, mut pattern) = (numerals(call, 0)?, call.ints(1)?, Pattern::grouped());
    call.text(&mut |row, out| {
        pattern.most_places = usize::try_from(places.get(row)?).ok()?.min(MAX_PLACES);
        pattern.least_places = pattern.most_places;
        numeral(row).map(|numeral| pattern.format(numeral, out))
    })
}

thread_local!(static PATTERNS: Cache<Pattern> = Cache::default());

fn with_pattern(call: &Call) -> Result<ArrayRef> {
    let (numeral, mut patterns) =
        (numerals(call, 0)?, Compiled::new(call, call.texts(1)?, &PATTERNS, Pattern::compile));
    call.text(&mut |row, out| {
        numeral(row).zip(patterns.get(row)).map(|(numeral, pattern)| pattern.format(numeral, out))
    })
}
