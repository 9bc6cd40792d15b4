//! A column of strings cut from another, without copying the long ones.

use std::sync::Arc;

use arrow::array::{ArrayRef, ByteView, StringViewBuilder};

use super::Texts;

/// Strings up to this length live inside their view.
const INLINE_BYTES: usize = 12;

pub struct Slices<'a> {
    input: Texts<'a>,
    builder: StringViewBuilder,
    /// The number in `builder` of the input's first buffer. The buffers are shared only once a long
    /// string needs them, so that a column of short ones does not keep them alive.
    first_block: Option<u32>,
    len: usize,
}

impl<'a> Slices<'a> {
    pub fn new(input: Texts<'a>, capacity: usize) -> Self {
        Self { input, builder: StringViewBuilder::with_capacity(capacity), first_block: None, len: 0 }
    }

    /// Appends `part`, which is copied unless it lies within the input's string in `row`.
    #[inline]
    pub fn push(&mut self, row: usize, part: Option<&str>) {
        self.len += 1;
        match part {
            None => self.builder.append_null(),
            Some(part) if part.len() > INLINE_BYTES && self.share(row, part).is_some() => {}
            Some(part) => self.builder.append_value(part),
        }
    }

    fn share(&mut self, row: usize, part: &str) -> Option<()> {
        let array = self.input.array();
        let index = ByteView::from(*array.views().get(self.input.position(row)?)?).buffer_index;
        let buffer = array.data_buffers().get(index as usize)?;
        let offset = u32::try_from(part.as_ptr().addr().checked_sub(buffer.as_ptr().addr())?).ok()?;
        if self.first_block.is_none() {
            let blocks = array.data_buffers().iter().map(|buffer| self.builder.append_block(buffer.clone()));
            self.first_block = blocks.min();
        }
        self.builder.try_append_view(self.first_block? + index, offset, u32::try_from(part.len()).ok()?).ok()
    }

    /// How many strings have been appended.
    pub fn count(&self) -> usize {
        self.len
    }

    pub fn finish(mut self) -> ArrayRef {
        Arc::new(self.builder.finish())
    }
}
