//! A column's streams, decompressed and decoded only as far as they are read.

use bytes::Bytes;
use datafusion::arrow::array::BooleanBufferBuilder;
use datafusion::arrow::buffer::BooleanBuffer;

use crate::compression::check_block_size;
use crate::error::{Fault, FileResult};
use crate::orc::compression::{Codec, Compression};
use crate::orc::rle::{MAX_RUN_BYTES, decode};
use crate::varint::take;

/// The numbers of a row index entry, which each stream of its column takes in turn.
pub(super) struct Positions<'a>(pub std::slice::Iter<'a, u64>);

impl Positions<'_> {
    fn next(&mut self) -> FileResult<usize> {
        self.0
            .next()
            .map(|position| *position as usize)
            .ok_or_else(|| Fault::content("a row index is damaged"))
    }
}

pub(super) struct ByteStream {
    stored: Bytes,
    compression: Compression,
    /// Where in `stored` the next chunk starts.
    next_chunk: usize,
    window: Vec<u8>,
    consumed: usize,
}

impl ByteStream {
    pub fn new(stored: Bytes, compression: Compression) -> Self {
        Self { stored, compression, next_chunk: 0, window: Vec::new(), consumed: 0 }
    }

    /// Calls `read` on at least `bytes` bytes, or all that are left, and consumes what it splits off.
    #[inline]
    pub fn with<T>(&mut self, bytes: usize, read: impl FnOnce(&mut &[u8]) -> FileResult<T>) -> FileResult<T> {
        if self.window.len() - self.consumed < bytes {
            self.fill(bytes)?;
        }
        let mut rest = &self.window[self.consumed..];
        let result = read(&mut rest);
        self.consumed = self.window.len() - rest.len();
        result
    }

    fn fill(&mut self, bytes: usize) -> FileResult<()> {
        let mut rest = self.stored.get(self.next_chunk..).ok_or_else(Fault::truncated)?;
        if !rest.is_empty() {
            self.window.drain(..std::mem::take(&mut self.consumed));
        }
        while self.window.len() < bytes && !rest.is_empty() {
            self.compression.read_chunk(&mut rest, &mut self.window)?;
        }
        self.next_chunk = self.stored.len() - rest.len();
        Ok(())
    }

    pub fn read(&mut self, bytes: usize) -> FileResult<Vec<u8>> {
        self.with(bytes, |data| Ok(take(data, bytes)?.to_vec()))
    }

    pub fn seek(&mut self, positions: &mut Positions) -> FileResult<()> {
        (self.next_chunk, self.consumed) = (positions.next()?, 0);
        self.window.clear();
        let within = if self.compression.codec == Codec::None { 0 } else { positions.next()? };
        self.with(within, |data| take(data, within).map(drop))
    }
}

/// Values that come in runs. Those left over from a run wait for the next read.
pub(super) struct RunStream<T> {
    bytes: ByteStream,
    decode_run: fn(&mut &[u8], &mut Vec<T>) -> FileResult<()>,
    pending: Vec<T>,
}

pub(super) type IntegerStream = RunStream<i64>;

impl RunStream<u8> {
    pub fn of_bytes(bytes: ByteStream) -> Self {
        Self { bytes, decode_run: decode::byte_run, pending: Vec::new() }
    }
}

impl IntegerStream {
    pub fn of_integers(bytes: ByteStream, version_2: bool, signed: bool) -> Self {
        let decode_run: fn(&mut &[u8], &mut Vec<i64>) -> _ = match (version_2, signed) {
            (true, true) => |data, output| decode::integer_run_v2(data, true, output),
            (true, false) => |data, output| decode::integer_run_v2(data, false, output),
            (false, true) => |data, output| decode::integer_run_v1(data, true, output),
            (false, false) => |data, output| decode::integer_run_v1(data, false, output),
        };
        Self { bytes, decode_run, pending: Vec::new() }
    }
}

impl<T> RunStream<T> {
    pub fn read(&mut self, count: usize) -> FileResult<Vec<T>> {
        let mut values = std::mem::take(&mut self.pending);
        values.reserve(check_block_size(count)?.min(1 << 16) + 512);
        while values.len() < count {
            self.bytes.with(MAX_RUN_BYTES, |data| (self.decode_run)(data, &mut values))?;
        }
        self.pending = values.drain(count..).collect();
        Ok(values)
    }

    pub fn seek(&mut self, positions: &mut Positions) -> FileResult<()> {
        self.bytes.seek(positions)?;
        self.pending.clear();
        self.read(positions.next()?).map(drop)
    }
}

pub(super) struct BitStream {
    bytes: RunStream<u8>,
    /// The last byte read, in Arrow's bit order, and how many of its bits are used.
    last: (u8, usize),
}

impl BitStream {
    pub fn new(bytes: ByteStream) -> Self {
        Self { bytes: RunStream::of_bytes(bytes), last: (0, 8) }
    }

    pub fn read(&mut self, count: usize) -> FileResult<BooleanBuffer> {
        let (last, used) = self.last;
        let mut bytes = vec![last];
        bytes.extend(self.bytes.read((used + count).div_ceil(8) - 1)?.into_iter().map(u8::reverse_bits));
        self.last = (bytes[bytes.len() - 1], used + count - (bytes.len() - 1) * 8);
        let mut bits = BooleanBufferBuilder::new(count);
        bits.append_packed_range(used..used + count, &bytes);
        Ok(bits.finish())
    }

    pub fn seek(&mut self, positions: &mut Positions) -> FileResult<()> {
        self.bytes.seek(positions)?;
        self.last = (0, 8);
        self.read(positions.next()?.min(8)).map(drop)
    }
}
