//! Row-by-row reading of an argument that is either a column or a constant.

use std::ops::Range;

use arrow::array::{ArrayAccessor, ListArray, MapArray, StringViewArray};
use arrow::buffer::NullBuffer;

/// An argument's values. A constant is stored once and read for every row.
#[derive(Clone, Copy)]
pub struct Column<'a, A> {
    array: A,
    nulls: Option<&'a NullBuffer>,
    /// Zero for a constant and all ones for a column, so that finding a row's value takes no branch.
    mask: usize,
}

pub type Texts<'a> = Column<'a, &'a StringViewArray>;

impl<'a, A: Copy> Column<'a, A> {
    pub(super) fn new(array: A, nulls: Option<&'a NullBuffer>, constant: bool) -> Self {
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        Self { array, nulls, mask: if constant { 0 } else { usize::MAX } }
    }

    pub fn array(&self) -> A {
        self.array
    }

    pub fn is_constant(&self) -> bool {
        self.mask == 0
    }

    /// Where in [`Self::array`] the row's value is, unless it is NULL.
    #[inline]
    pub fn position(&self, row: usize) -> Option<usize> {
        let index = row & self.mask;
        self.nulls.is_none_or(|nulls| nulls.is_valid(index)).then_some(index)
    }
}

impl<A: ArrayAccessor + Copy> Column<'_, A> {
    #[inline]
    pub fn get(&self, row: usize) -> Option<A::Item> {
        self.position(row).map(|index| self.array.value(index))
    }

    /// The value of every row, if the argument is a constant other than NULL.
    pub fn constant(&self) -> Option<A::Item> {
        if self.is_constant() { self.get(0) } else { None }
    }
}

impl Column<'_, &ListArray> {
    /// Where the row's elements are among the array's values.
    #[inline]
    pub fn range(&self, row: usize) -> Option<Range<usize>> {
        span(self.array.value_offsets(), self.position(row)?)
    }
}

impl Column<'_, &MapArray> {
    /// Where the row's entries are among the array's keys and values.
    #[inline]
    pub fn range(&self, row: usize) -> Option<Range<usize>> {
        span(self.array.value_offsets(), self.position(row)?)
    }
}

#[inline]
fn span(offsets: &[i32], index: usize) -> Option<Range<usize>> {
    Some(*offsets.get(index)? as usize..*offsets.get(index + 1)? as usize)
}
