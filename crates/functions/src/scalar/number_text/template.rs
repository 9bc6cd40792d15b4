//! `to_char` and `to_number`, with templates such as `S$9,990.00`.

use arrow::datatypes::Decimal128Type;

use super::digits::{Digits, Numeral, numerals};
use crate::decimal::{MAX_PRECISION, pow10};
use crate::scalar::datetime::date_format;
use crate::scalar::prelude::*;
use crate::udf::{Cache, Compiled};

pub fn functions() -> Vec<Function> {
    vec![
        Function::new(
            "to_char",
            "A number written by a template such as '$9,990.00', or a time by a Java pattern.",
        )
        .alias("to_varchar")
        .takes(&[Number, Text], Utf8View, to_char)
        .takes(&[Timestamp, Text], Utf8View, date_format),
        Function::new("to_number", "A decimal read by a template such as '$9,990.00'.").takes(
            &[Text, Text],
            Computed(number_type),
            |call| {
                to_number(call, &|text| {
                    call.fail(format_args!("'{text}' does not fit the template; try_to_number gives NULL"))
                })
            },
        ),
        Function::new("try_to_number", "Like to_number, but NULL for text that does not fit.").takes(
            &[Text, Text],
            Computed(number_type),
            |call| to_number(call, &|_| None),
        ),
    ]
}

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// `S`: a plus or a minus.
    Either,
    /// `MI`: a minus or a space.
    Minus,
    /// `PR`: angle brackets around a negative number.
    Brackets,
}

struct Template {
    leading: Option<Sign>,
    dollar: bool,
    /// The runs of 0 and 9 between the commas.
    groups: Vec<String>,
    /// The digits after the point, if there is a point.
    places: Option<usize>,
    trailing: Option<Sign>,
}

const SIGNS: [(&str, Sign); 3] = [("S", Sign::Either), ("MI", Sign::Minus), ("PR", Sign::Brackets)];

impl Template {
    fn compile(source: &str) -> Result<Self> {
        let text = source.to_ascii_uppercase().replace('G', ",").replace('D', ".");
        let leading =
            SIGNS[..2].iter().find_map(|(mark, sign)| Some((text.strip_prefix(mark)?, Some(*sign))));
        let (rest, leading) = leading.unwrap_or((&text, None));
        let trailing = SIGNS.iter().find_map(|(mark, sign)| Some((rest.strip_suffix(mark)?, Some(*sign))));
        let (rest, trailing) = trailing.unwrap_or((rest, None));
        let (rest, dollar) = rest.strip_prefix('$').map_or((rest, false), |rest| (rest, true));
        let (whole, fraction) =
            rest.split_once('.').map_or((rest, None), |(whole, fraction)| (whole, Some(fraction)));
        let groups: Vec<_> = whole.split(',').filter(|_| !whole.is_empty()).map(str::to_owned).collect();
        let is_digits = |run: &str| run.bytes().all(|byte| matches!(byte, b'0' | b'9'));
        let is_valid = groups.iter().all(|group| !group.is_empty() && is_digits(group))
            && fraction.is_none_or(is_digits);
        let template = Self { leading, dollar, groups, places: fraction.map(str::len), trailing };
        if !is_valid || !(1..=MAX_PRECISION.into()).contains(&(template.whole_digits() + template.scale())) {
            return exec_err!(
                "'{source}' is not a number template; use [S|MI][$], up to 38 of 0 and 9 with , and ., [S|MI|PR]"
            );
        }
        Ok(template)
    }

    fn whole_digits(&self) -> usize {
        self.groups.iter().map(String::len).sum()
    }

    fn scale(&self) -> usize {
        self.places.unwrap_or(0)
    }

    /// A number that does not fit, before or after the point, is shown as `#`s.
    fn format(&self, number: Digits, out: &mut String) {
        let (mut digits, mut body) = (String::new(), String::from(if self.dollar { "$" } else { "" }));
        number.push(&mut digits, self.whole_digits(), None, self.scale());
        let fits = number.whole_digits() <= self.whole_digits() && number.places() <= self.scale();
        let mut digits =
            digits.chars().filter(char::is_ascii_digit).map(|digit| if fits { digit } else { '#' });
        // A lone zero stands before the point, unless a sign does.
        let is_signed = self.leading == Some(Sign::Either)
            || (number.negative && (self.leading.is_some() || self.trailing == Some(Sign::Brackets)));
        let has_zero = self.places.is_some() && (self.dollar || !is_signed);
        let mut blanks = self.whole_digits().saturating_sub(number.whole_digits().max(has_zero.into()));
        for (index, group) in self.groups.iter().enumerate() {
            if index > 0 {
                body.push(if body.ends_with(|last: char| last.is_ascii_digit()) { ',' } else { ' ' });
            }
            for digit in digits.by_ref().take(group.len()) {
                body.push(if fits && blanks > 0 && group.starts_with('9') { ' ' } else { digit });
                blanks = blanks.saturating_sub(1);
            }
        }
        body.extend(self.places.map(|places| if places == 0 { ' ' } else { '.' }));
        body.extend(digits.take(self.scale()));
        let mark = |sign| match (sign, number.negative) {
            (Sign::Brackets, true) => ">",
            (Sign::Brackets, false) => "  ",
            (_, true) => "-",
            (Sign::Either, false) => "+",
            (Sign::Minus, false) => " ",
        };
        // A leading sign keeps close to the first digit.
        let shown = body.trim_start();
        let bracket = if number.negative && self.trailing == Some(Sign::Brackets) { "<" } else { "" };
        out.extend([
            &body[..body.len() - shown.len()],
            self.leading.map_or("", mark),
            bracket,
            shown,
            self.trailing.map_or("", mark),
        ]);
    }

    fn parse(&self, text: &str) -> Option<i128> {
        let text: String = text.chars().filter(|character| !character.is_whitespace()).collect();
        let (mut rest, mut negative) = (text.as_str(), false);
        if let Some(inside) = rest.strip_prefix('<').filter(|_| self.trailing == Some(Sign::Brackets)) {
            (rest, negative) = (inside.strip_suffix('>')?, true);
        }
        let allows = |sign, mark| sign == Some(Sign::Either) || (sign == Some(Sign::Minus) && mark == '-');
        if let Some(after) = rest.strip_prefix(|mark| "+-".contains(mark) && allows(self.leading, mark)) {
            (rest, negative) = (after, rest.starts_with('-'));
        }
        if let Some(before) = rest.strip_suffix(|mark| "+-".contains(mark) && allows(self.trailing, mark)) {
            (rest, negative) = (before, negative ^ rest.ends_with('-'));
        }
        let rest = if self.dollar { rest.strip_prefix('$')? } else { rest };
        let (whole, fraction) = rest.split_once('.').filter(|_| self.places.is_some()).unwrap_or((rest, ""));
        let mut given = whole.rsplit(',').filter(|_| !whole.is_empty());
        for group in self.groups.iter().rev() {
            let length = given.next().map_or(0, str::len);
            (length == group.len() || (length < group.len() && group.starts_with('9'))).then_some(())?;
        }
        let missing = self.scale().checked_sub(fraction.len()).filter(|_| given.next().is_none())?;
        let mut digits = whole.chars().filter(|digit| *digit != ',').chain(fraction.chars()).peekable();
        digits.peek()?;
        let value = digits.try_fold(0, |value, digit| Some(value * 10 + i128::from(digit.to_digit(10)?)))?;
        Some(if negative { -value } else { value } * pow10(missing as u32))
    }
}

thread_local!(static TEMPLATES: Cache<Template> = Cache::default());

fn templates(call: &Call) -> Result<Compiled<'_, Template>> {
    Ok(Compiled::new(call, call.texts(1)?, &TEMPLATES, Template::compile))
}

fn to_char(call: &Call) -> Result<ArrayRef> {
    let (numeral, mut templates) = (numerals(call, 0)?, templates(call)?);
    call.text(&mut |row, out| match numeral(row)? {
        Numeral::Finite(number) => templates.get(row).map(|template| template.format(number, out)),
        Numeral::Special(_) => None,
    })
}

fn number_type(arguments: &Arguments) -> Result<DataType> {
    let template = Template::compile(arguments.text(1)?)?;
    Ok(DataType::Decimal128((template.whole_digits() + template.scale()) as u8, template.scale() as i8))
}

fn to_number(call: &Call, misfit: &dyn Fn(&str) -> Option<i128>) -> Result<ArrayRef> {
    let (texts, mut templates) = (call.texts(0)?, templates(call)?);
    call.primitive::<Decimal128Type>(|row| {
        let text = texts.get(row)?;
        templates.get(row)?.parse(text).or_else(|| misfit(text))
    })
}
