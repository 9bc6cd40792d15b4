//! Each function splits one run off its input and appends the run's values.

use std::iter::repeat_n;

use super::{DIRECT, PATCHED_BASE, SHORT_REPEAT, WIDTHS};
use crate::error::{Fault, FileResult};
use crate::varint::{self, take, take_array, unzigzag};

pub(crate) fn byte_run(data: &mut &[u8], output: &mut Vec<u8>) -> FileResult<()> {
    match take_array(data)? {
        [header @ 0..0x80] => output.extend(repeat_n(take_array::<1>(data)?[0], usize::from(header) + 3)),
        [header] => output.extend_from_slice(take(data, 256 - usize::from(header))?),
    }
    Ok(())
}

pub(crate) fn integer_run_v1(data: &mut &[u8], signed: bool, output: &mut Vec<i64>) -> FileResult<()> {
    match take_array(data)? {
        [header @ 0..0x80] => {
            let step = take_array::<1>(data)?[0].cast_signed().into();
            progression(read_value(data, signed)?, step, usize::from(header) + 3, output);
        }
        [header] => {
            for _ in usize::from(header)..256 {
                output.push(read_value(data, signed)?);
            }
        }
    }
    Ok(())
}

pub(crate) fn integer_run_v2(data: &mut &[u8], signed: bool, output: &mut Vec<i64>) -> FileResult<()> {
    let [header] = take_array(data)?;
    if header >> 6 == SHORT_REPEAT {
        let value = big_endian(take(data, usize::from(header >> 3) + 1)?);
        output.extend(repeat_n(
            if signed { unzigzag(value) } else { value.cast_signed() },
            usize::from(header & 7) + 3,
        ));
        return Ok(());
    }
    let width_code = usize::from(header >> 1 & 31);
    let count = (usize::from(header & 1) << 8 | usize::from(take_array::<1>(data)?[0])) + 1;
    let start = output.len();
    match header >> 6 {
        DIRECT => {
            unpack(data, WIDTHS[width_code], count, output)?;
            if signed {
                output[start..].iter_mut().for_each(|value| *value = unzigzag(value.cast_unsigned()));
            }
        }
        PATCHED_BASE => patched_base(data, WIDTHS[width_code], count, output)?,
        _ => {
            let (first, step) = (read_value(data, signed)?, varint::read_signed(data)?);
            if width_code == 0 {
                progression(first, step, count, output);
                return Ok(());
            }
            let mut value = first.wrapping_add(step);
            output.extend([first, value]);
            unpack(data, WIDTHS[width_code], count.saturating_sub(2), output)?;
            for delta in &mut output[start + 2..] {
                value = if step < 0 { value.wrapping_sub(*delta) } else { value.wrapping_add(*delta) };
                *delta = value;
            }
        }
    }
    Ok(())
}

/// Offsets from a base, where a few that are too wide have their high bits in a list of patches.
fn patched_base(data: &mut &[u8], width: u32, count: usize, output: &mut Vec<i64>) -> FileResult<()> {
    let damaged = || Fault::content("a run of integers is damaged");
    let [third, fourth] = take_array(data)?;
    let (base_bytes, patch_width) = (usize::from(third >> 5) + 1, WIDTHS[usize::from(third & 31)]);
    let (gap_width, patch_count) = (u32::from(fourth >> 5) + 1, usize::from(fourth & 31));
    let (base, sign) = (big_endian(take(data, base_bytes)?), 1 << (base_bytes * 8 - 1));
    let base = if base & sign == 0 { base.cast_signed() } else { -(base & !sign).cast_signed() };

    let (start, mut patches) = (output.len(), Vec::new());
    unpack(data, width, count, output)?;
    let entry_width =
        WIDTHS.into_iter().find(|entry| *entry >= gap_width + patch_width).ok_or_else(damaged)?;
    unpack(data, entry_width, patch_count, &mut patches)?;
    let mut position = start;
    for entry in patches.into_iter().map(i64::cast_unsigned) {
        position += (entry >> patch_width) as usize;
        let patch = entry & ((1 << patch_width) - 1);
        *output.get_mut(position).ok_or_else(damaged)? |= patch.unbounded_shl(width).cast_signed();
    }
    output[start..].iter_mut().for_each(|value| *value = value.wrapping_add(base));
    Ok(())
}

/// Values of `width` bits, most significant bit first.
fn unpack(data: &mut &[u8], width: u32, count: usize, output: &mut Vec<i64>) -> FileResult<()> {
    // The bytes after the run stay in view, so that nearly every value is one load of eight bytes.
    let source = *data;
    take(data, (count * width as usize).div_ceil(8))?;
    output.extend((0..count).map(|index| {
        let bit = index * width as usize;
        let bytes = &source[bit / 8..];
        let word = bytes
            .first_chunk()
            .map_or_else(|| big_endian(bytes) << (64 - 8 * bytes.len()), |word| u64::from_be_bytes(*word));
        (word << (bit % 8) >> (64 - width)).cast_signed()
    }));
    Ok(())
}

fn progression(first: i64, step: i64, count: usize, output: &mut Vec<i64>) {
    output.extend((0..count as i64).map(|index| first.wrapping_add(step.wrapping_mul(index))));
}

fn read_value(data: &mut &[u8], signed: bool) -> FileResult<i64> {
    varint::read(data).map(|value| if signed { unzigzag(value) } else { value.cast_signed() })
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |value, byte| value << 8 | u64::from(*byte))
}
