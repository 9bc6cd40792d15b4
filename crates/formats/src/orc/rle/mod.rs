//! ORC's run-length encodings, for bytes and for integers.

pub(super) mod decode;
pub(super) mod encode;

/// The longest that one run can be: 512 values of 64 bits, with a header and patches.
pub(super) const MAX_RUN_BYTES: usize = 4608;

/// The bit widths that version 2 can name, by their five-bit codes.
const WIDTHS: [u32; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32,
    40, 48, 56, 64,
];

/// The top two bits of a run's header in version 2.
const SHORT_REPEAT: u8 = 0;
const DIRECT: u8 = 1;
const PATCHED_BASE: u8 = 2;
const DELTA: u8 = 3;

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(mut data: &[u8], signed: bool) -> Vec<i64> {
        let mut values = Vec::new();
        while !data.is_empty() {
            decode::integer_run_v2(&mut data, signed, &mut values).unwrap();
        }
        values
    }

    #[test]
    fn integers_survive_every_kind_of_run() {
        let mut state = 1u64;
        let mut random = move || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            state.cast_signed()
        };
        let mut values = vec![i64::MIN, i64::MAX, i64::MIN, i64::MIN, i64::MIN, 0];
        for shift in 0..64 {
            values.extend((0..700).map(|_| random() >> shift));
            values.extend(std::iter::repeat_n(random() >> shift, shift * 11));
            values.extend((0..shift as i64 * 11).map(|step| 1000 - 7 * step));
            values.extend((0..600).scan(0, |sum, _| {
                *sum += random() & 0xff;
                Some(*sum)
            }));
        }
        for signed in [true, false] {
            let mut data = Vec::new();
            encode::integers(&values, signed, &mut data);
            assert!(decoded(&data, signed) == values);
        }
    }

    #[test]
    fn bytes_survive_runs_and_literals() {
        let bytes: Vec<u8> =
            (0..300usize).flat_map(|run| std::iter::repeat_n(run as u8, run % 140)).chain(0..=255).collect();
        let (mut data, mut decoded) = (Vec::new(), Vec::new());
        encode::bytes(&bytes, &mut data);
        let mut rest = &data[..];
        while !rest.is_empty() {
            decode::byte_run(&mut rest, &mut decoded).unwrap();
        }
        assert_eq!(decoded, bytes);
    }
}
