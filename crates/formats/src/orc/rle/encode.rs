//! Each function appends whole runs, so a reader can start wherever a call did.

use super::{DELTA, DIRECT, SHORT_REPEAT, WIDTHS};
use crate::varint::{self, zigzag};

const MAX_RUN: usize = 512;
/// Shorter progressions cost more as runs of their own than packed with their neighbours.
const LEAST_PROGRESSION: usize = 10;

pub(crate) fn bytes(mut values: &[u8], output: &mut Vec<u8>) {
    while let Some(&first) = values.first() {
        let mut count = values.iter().take(130).take_while(|value| **value == first).count();
        if count >= 3 {
            output.extend([count as u8 - 3, first]);
        } else {
            let repeat =
                values.windows(3).take(128).position(|three| three[0] == three[1] && three[1] == three[2]);
            count = repeat.unwrap_or(values.len().min(128));
            output.push((256 - count) as u8);
            output.extend_from_slice(&values[..count]);
        }
        values = &values[count..];
    }
}

/// Version 2 of the encoding for integers.
pub(crate) fn integers(values: &[i64], signed: bool, output: &mut Vec<u8>) {
    let mut writer = RunWriter { signed, output };
    // `values[written..start]` wait to be packed, and a progression may begin at `start`.
    let (mut written, mut start) = (0, 0);
    while start + LEAST_PROGRESSION <= values.len() {
        let rest = &values[start..values.len().min(start + MAX_RUN)];
        let step = rest[1].checked_sub(rest[0]);
        let count = 1 + rest
            .windows(2)
            .take_while(|pair| step.is_some() && pair[1].checked_sub(pair[0]) == step)
            .count();
        if let Some(step) = step.filter(|_| count >= LEAST_PROGRESSION) {
            values[written..start].chunks(MAX_RUN).for_each(|run| writer.packed(run));
            writer.delta_header(0, count, rest[0], step);
            written = start + count;
        }
        start = written.max(start + (count - 1).max(1));
    }
    values[written..].chunks(MAX_RUN).for_each(|run| writer.packed(run));
}

struct RunWriter<'a> {
    signed: bool,
    output: &'a mut Vec<u8>,
}

impl RunWriter<'_> {
    fn bits(&self, value: i64) -> u64 {
        if self.signed { zigzag(value) } else { value.cast_unsigned() }
    }

    fn header(&mut self, kind: u8, width_code: usize, count: usize) {
        self.output
            .extend([kind << 6 | (width_code as u8) << 1 | ((count - 1) >> 8) as u8, (count - 1) as u8]);
    }

    fn delta_header(&mut self, width_code: usize, count: usize, first: i64, step: i64) {
        self.header(DELTA, width_code, count);
        let first = self.bits(first);
        varint::push(self.output, first);
        varint::push_signed(self.output, step);
    }

    fn packed(&mut self, run: &[i64]) {
        let all_bits = run.iter().fold(0, |all, value| all | self.bits(*value));
        if (3..=10).contains(&run.len()) && run.iter().all(|value| *value == run[0]) {
            let length = (all_bits | 1).ilog2() as usize / 8 + 1;
            self.output.push(SHORT_REPEAT << 6 | (length as u8 - 1) << 3 | (run.len() as u8 - 3));
            return self.output.extend(&all_bits.to_be_bytes()[8 - length..]);
        }
        if run.len() > 2 && run.is_sorted() && run[run.len() - 1].checked_sub(run[0]).is_some() {
            let deltas = || run[1..].windows(2).map(|pair| (pair[1] - pair[0]).cast_unsigned());
            // The code for one bit means "no deltas" here.
            let code = width_code(deltas().fold(2, |all, delta| all | delta));
            self.delta_header(code, run.len(), run[0], run[1] - run[0]);
            return pack(deltas(), WIDTHS[code], self.output);
        }
        let (code, signed) = (width_code(all_bits), self.signed);
        self.header(DIRECT, code, run.len());
        pack(
            run.iter().map(|value| if signed { zigzag(*value) } else { value.cast_unsigned() }),
            WIDTHS[code],
            self.output,
        );
    }
}

/// Widths that divide a byte or are whole bytes, which compress better and unpack faster.
fn width_code(all_bits: u64) -> usize {
    let needed = 64 - all_bits.leading_zeros();
    WIDTHS
        .iter()
        .position(|width| *width >= needed && (width.is_power_of_two() || width % 8 == 0))
        .unwrap_or(31)
}

fn pack(values: impl Iterator<Item = u64>, width: u32, output: &mut Vec<u8>) {
    let (mut pending, mut bits) = (0u128, 0);
    for value in values {
        (pending, bits) = (pending << width | u128::from(value), bits + width);
        if bits >= 64 {
            bits -= 64;
            output.extend(((pending >> bits) as u64).to_be_bytes());
        }
    }
    output.extend(&((pending << (64 - bits)) as u64).to_be_bytes()[..bits.div_ceil(8) as usize]);
}
