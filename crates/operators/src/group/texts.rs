//! Text keys as two lanes of integers. Short text can be its own lanes; other text is given a number.

use std::hash::BuildHasher;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Int64Array, StringViewArray, StringViewBuilder};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::take;
use datafusion::common::hash_utils::RandomState;
use datafusion::common::{Result, internal_datafusion_err};

use super::column::{Lane, unless_zero};
use super::slots::{STRIDE, Slots};
use crate::mix;

/// A view holds up to this much text itself.
const INLINE_BYTES: u32 = 12;
/// Text up to this length takes no more bits than its number would.
const TINY_BYTES: u32 = 2;
/// In place of the length, for text that has a number instead.
const NUMBERED: i64 = 13;
/// Short text is numbered too if the first batch has this many rows for each value.
const ROWS_PER_VALUE: usize = 8;
const RECENT_BITS: u32 = 10;
/// Each batch of keys keeps all of the text that it shares alive.
const MOST_SHARED_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Texts {
    /// Whether short text has numbers too, which makes keys narrow. The first batch decides.
    numbers_all: Option<bool>,
    /// The numbered texts, one after another.
    text: String,
    ends: Vec<usize>,
    slots: Slots,
    /// The numbered texts again, if the keys of many groups are going to point into them.
    shared: Option<StringViewArray>,
}

impl Texts {
    /// Short text is its own halves: its length with its first four bytes, and the other eight.
    pub fn halves(&mut self, array: &StringViewArray) -> [Lane; 2] {
        let views = array.views();
        let longest = views.iter().fold(0, |longest, view| longest.max(*view as u32));
        let is_repetitive = || repeats(array, 0).0.len() * ROWS_PER_VALUE <= array.len();
        let numbers_all = || longest > INLINE_BYTES || longest > TINY_BYTES && is_repetitive();
        if *self.numbers_all.get_or_insert_with(numbers_all) {
            return [Lane::Same(NUMBERED), Lane::Each(self.numbers(array, 0).into())];
        }
        let is_long = |view: &u128| *view as u32 > INLINE_BYTES;
        let low = Lane::of(views.iter().map(|view| {
            if is_long(view) { NUMBERED } else { (*view as u64 >> 32 << 4 | *view as u64 & 15) as i64 }
        }));
        if longest <= INLINE_BYTES {
            return [low, unless_zero(views, |view| (view >> 64) as i64)];
        }
        let numbers = views.iter().zip(self.numbers(array, INLINE_BYTES + 1));
        [
            low,
            Lane::of(numbers.map(|(view, number)| if is_long(view) { number } else { (view >> 64) as i64 })),
        ]
    }

    /// For each row of `least_bytes` or more that is not NULL. The others get any number.
    fn numbers(&mut self, array: &StringViewArray, least_bytes: u32) -> Vec<i64> {
        let ((firsts, mut places), hasher) = (repeats(array, least_bytes), RandomState::with_seed(1));
        let mut numbers = Vec::with_capacity(firsts.len());
        for rows in firsts.chunks(STRIDE) {
            let texts: Vec<_> = rows.iter().map(|row| array.value(*row)).collect();
            let hashes: Vec<_> = texts.iter().map(|text| mix(hasher.hash_one(text.as_bytes()))).collect();
            self.slots.reserve(self.ends.len() + texts.len());
            self.fetch(&hashes);
            numbers.extend(texts.into_iter().zip(hashes).map(|(text, hash)| self.number(text, hash)));
        }
        places
            .iter_mut()
            .for_each(|place| *place = numbers.get(*place as usize).map_or(0, |n| i64::from(*n)));
        places
    }

    /// Reads what look-ups are about to, a step at a time for all, so that they wait for memory side by side.
    fn fetch(&self, hashes: &[u64]) {
        if self.slots.is_large() {
            let likely: Vec<_> = hashes.iter().map(|hash| self.slots.likely(*hash) as usize).collect();
            let ends: Vec<_> =
                likely.iter().map(|number| self.ends.get(*number).map_or(0, |end| *end)).collect();
            let byte = |at: usize| self.text.as_bytes().get(at).map_or(0, |byte| *byte);
            let near = |end: &usize| byte(end.saturating_sub(1)) | byte(end.saturating_sub(32));
            std::hint::black_box(ends.iter().fold(0, |any, end| any | near(end)));
        }
    }

    #[inline]
    fn number(&mut self, text: &str, hash: u64) -> u32 {
        let (new, all) = (self.ends.len() as u32, self.text.as_bytes());
        let is_same = |number: u32| all[span(&self.ends, number as usize)] == *text.as_bytes();
        let number = self.slots.find_or_add(hash, new, is_same);
        if number == new {
            self.text.push_str(text);
            self.ends.push(self.text.len());
        }
        number
    }

    /// Gets ready to give the keys of so many groups, and takes no more.
    pub fn close(&mut self, groups: usize) {
        self.slots = Slots::default();
        let is_repetitive = self.numbers_all == Some(true) && self.ends.len() * ROWS_PER_VALUE <= groups;
        if is_repetitive && self.text.len() <= MOST_SHARED_BYTES {
            let texts = (0..self.ends.len()).map(|number| &self.text[span(&self.ends, number)]);
            self.shared = Some(StringViewArray::from_iter_values(texts));
        }
    }

    pub fn array(
        &self,
        halves: impl ExactSizeIterator<Item = (i64, i64)>,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        if let Some(shared) = &self.shared {
            return Ok(take(
                shared,
                &Int64Array::new(halves.map(|(_, number)| number).collect(), nulls),
                None,
            )?);
        }
        let mut builder = StringViewBuilder::with_capacity(halves.len());
        for (row, (low, high)) in halves.enumerate() {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                builder.append_null();
            } else if low == NUMBERED {
                builder.append_value(&self.text[span(&self.ends, high as usize)]);
            } else {
                let bytes = (u128::from(high as u64) << 32 | (low >> 4) as u128).to_le_bytes();
                let text = str::from_utf8(&bytes[..(low & 15) as usize]);
                builder.append_value(text.map_err(|_| internal_datafusion_err!("a group lost its key"))?);
            }
        }
        Ok(Arc::new(builder.finish()))
    }

    pub fn size(&self) -> usize {
        let shared = self.shared.as_ref().map_or(0, Array::get_array_memory_size);
        self.text.capacity() + size_of::<usize>() * self.ends.capacity() + self.slots.size() + shared
    }
}

/// Rows that come from a dictionary or through a join repeat the same few views. Among the rows of `least_bytes` or
/// more that are not NULL: those whose view was not seen lately, and for each row the place of its like in those.
fn repeats(array: &StringViewArray, least_bytes: u32) -> (Vec<usize>, Vec<i64>) {
    let (mut recent, mut firsts) = (vec![(u128::MAX, 0); 1 << RECENT_BITS], Vec::new());
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    let places = array.views().iter().enumerate().map(|(row, view)| {
        if (*view as u32) < least_bytes || nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return 0;
        }
        let folded = (*view as u64).rotate_left(17) ^ (view >> 64) as u64;
        let known = &mut recent[(mix(folded) >> (64 - RECENT_BITS)) as usize];
        if known.0 != *view {
            *known = (*view, firsts.len() as i64);
            firsts.push(row);
        }
        known.1
    });
    let places = places.collect();
    (firsts, places)
}

#[inline]
fn span(ends: &[usize], number: usize) -> std::ops::Range<usize> {
    number.checked_sub(1).map_or(0, |before| ends[before])..ends[number]
}
