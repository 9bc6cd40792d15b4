//! Base-128 integers and zigzag signs, which ORC and Avro share.

use crate::error::{Fault, FileResult};

/// Splits `length` bytes off the front of `data`.
#[inline]
pub(crate) fn take<'a>(data: &mut &'a [u8], length: usize) -> FileResult<&'a [u8]> {
    data.split_off(..length).ok_or_else(Fault::truncated)
}

#[inline]
pub(crate) fn take_array<const N: usize>(data: &mut &[u8]) -> FileResult<[u8; N]> {
    let (bytes, rest) = data.split_first_chunk().ok_or_else(Fault::truncated)?;
    *data = rest;
    Ok(*bytes)
}

#[inline]
pub(crate) fn read(data: &mut &[u8]) -> FileResult<u64> {
    let mut value = 0;
    for (index, byte) in data.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            *data = &data[index + 1..];
            return Ok(value);
        }
    }
    Err(Fault::truncated())
}

#[inline]
pub(crate) fn read_signed(data: &mut &[u8]) -> FileResult<i64> {
    read(data).map(unzigzag)
}

#[inline]
pub(crate) fn push(output: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        output.push(value as u8 | 0x80);
        value >>= 7;
    }
    output.push(value as u8);
}

#[inline]
pub(crate) fn push_signed(output: &mut Vec<u8>, value: i64) {
    push(output, zigzag(value));
}

#[inline]
pub(crate) fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)).cast_unsigned()
}

#[inline]
pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1).cast_signed() ^ -(value & 1).cast_signed()
}

/// A signed integer of up to 128 bits.
#[inline]
pub(crate) fn read_signed_wide(data: &mut &[u8]) -> FileResult<i128> {
    // Nearly all fit in eight bytes, and those are gathered without a loop.
    if let Some(word) = data.first_chunk().map(|word| u64::from_le_bytes(*word))
        && let ends @ 1.. = !word & 0x8080_8080_8080_8080
    {
        let word = word & (ends ^ (ends - 1)) & 0x7f7f_7f7f_7f7f_7f7f;
        let word = (word & 0x007f_007f_007f_007f) | (word & 0x7f00_7f00_7f00_7f00) >> 1;
        let word = (word & 0x0000_3fff_0000_3fff) | (word & 0x3fff_0000_3fff_0000) >> 2;
        let word = (word & 0x0000_0000_0fff_ffff) | (word & 0x0fff_ffff_0000_0000) >> 4;
        *data = &data[ends.trailing_zeros() as usize / 8 + 1..];
        return Ok(unzigzag(word).into());
    }
    let length = data.iter().take(19).position(|byte| *byte < 0x80).ok_or_else(Fault::truncated)? + 1;
    let value =
        take(data, length)?.iter().rev().fold(0u128, |value, byte| value << 7 | u128::from(byte & 0x7f));
    Ok((value >> 1).cast_signed() ^ -(value & 1).cast_signed())
}

#[inline]
pub(crate) fn push_signed_wide(output: &mut Vec<u8>, value: i128) {
    let mut value = ((value << 1) ^ (value >> 127)).cast_unsigned();
    while value > u128::from(u64::MAX) {
        output.push(value as u8 | 0x80);
        value >>= 7;
    }
    push(output, value as u64);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_integers_of_every_length_come_back() {
        let values: Vec<i128> = (0..127).flat_map(|bits| [(1 << bits) - 1, -(1 << bits)]).collect();
        let mut data = Vec::new();
        values.iter().for_each(|value| push_signed_wide(&mut data, *value));
        let mut rest = &data[..];
        assert!(values.iter().all(|value| read_signed_wide(&mut rest).unwrap() == *value) && rest.is_empty());
    }
}
