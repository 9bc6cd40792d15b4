//! The streams of the stripe being written.

use datafusion::arrow::array::BooleanBufferBuilder;
use datafusion::arrow::buffer::BooleanBuffer;

use crate::error::FileResult;
use crate::orc::compression::{Codec, Compression};
use crate::orc::rle::encode;

/// What a stream holds, which decides the numbers that locate a value in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Bytes,
    Runs,
    Bits,
}

pub(super) struct StreamWriter {
    content: Content,
    compression: Compression,
    stored: Vec<u8>,
    /// What has not filled a chunk yet.
    pub plain: Vec<u8>,
    /// What has not filled a byte yet.
    bits: BooleanBufferBuilder,
}

impl StreamWriter {
    pub fn new(content: Content, compression: Compression) -> Self {
        Self {
            content,
            compression,
            stored: Vec::new(),
            plain: Vec::new(),
            bits: BooleanBufferBuilder::new(0),
        }
    }

    pub fn push_integers(&mut self, values: &[i64], signed: bool) {
        encode::integers(values, signed, &mut self.plain);
    }

    pub fn push_bits(&mut self, bits: &BooleanBuffer) {
        self.bits.append_buffer(bits);
        let all = self.bits.finish();
        let whole = all.len() / 8;
        encode::bytes(
            &all.values()[..whole].iter().map(|byte| byte.reverse_bits()).collect::<Vec<_>>(),
            &mut self.plain,
        );
        self.bits.append_buffer(&all.slice(whole * 8, all.len() % 8));
    }

    /// Appends where the next value will be. Groups start new runs, so the offset in the run is zero.
    pub fn record_position(&self, positions: &mut Vec<u64>) {
        match self.compression.codec {
            Codec::None => positions.push((self.stored.len() + self.plain.len()) as u64),
            _ => positions.extend([self.stored.len() as u64, self.plain.len() as u64]),
        }
        positions.extend((self.content != Content::Bytes).then_some(0));
        positions.extend((self.content == Content::Bits).then_some(self.bits.len() as u64));
    }

    pub fn compress_full_chunks(&mut self) -> FileResult<()> {
        let full = self.plain.len() - self.plain.len() % self.compression.chunk_bytes;
        self.compression.write(&self.plain[..full], &mut self.stored)?;
        self.plain.drain(..full);
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.stored.len() + self.plain.len()
    }

    pub fn finish(mut self) -> FileResult<Vec<u8>> {
        if !self.bits.is_empty() {
            self.push_bits(&BooleanBuffer::new_unset(8 - self.bits.len()));
        }
        self.compression.write(&self.plain, &mut self.stored)?;
        Ok(self.stored)
    }
}
