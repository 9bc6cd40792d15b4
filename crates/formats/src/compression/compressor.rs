//! Compression of a stream whose output is taken away as it grows.

use std::io::Write;

use super::Codec;
use crate::error::{Fault, FileResult};

/// Hadoop's readers have a 256 KiB buffer, which a block must fit even if it grows.
const BLOCK_BYTES: usize = 192 << 10;

pub(crate) enum Compressor {
    Plain(Vec<u8>),
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
    Deflate(flate2::write::ZlibEncoder<Vec<u8>>),
    Bzip2(bzip2::write::BzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Blocks(Codec, Vec<u8>),
}

impl Compressor {
    pub fn new(codec: Option<Codec>) -> FileResult<Self> {
        let output = Vec::new();
        Ok(match codec {
            None => Self::Plain(output),
            Some(Codec::Gzip) => Self::Gzip(flate2::write::GzEncoder::new(output, Default::default())),
            Some(Codec::Deflate) => {
                Self::Deflate(flate2::write::ZlibEncoder::new(output, Default::default()))
            }
            Some(Codec::Bzip2) => Self::Bzip2(bzip2::write::BzEncoder::new(output, Default::default())),
            Some(Codec::Zstd) => Self::Zstd(zstd::Encoder::new(output, 0)?),
            Some(codec @ (Codec::Snappy | Codec::Lz4)) => Self::Blocks(codec, output),
        })
    }

    pub fn write(&mut self, data: &[u8]) -> FileResult<()> {
        match self {
            Self::Plain(output) => output.extend_from_slice(data),
            Self::Gzip(stream) => stream.write_all(data)?,
            Self::Deflate(stream) => stream.write_all(data)?,
            Self::Bzip2(stream) => stream.write_all(data)?,
            Self::Zstd(stream) => stream.write_all(data)?,
            Self::Blocks(codec, output) => {
                for block in data.chunks(BLOCK_BYTES) {
                    let chunk = match codec {
                        Codec::Snappy => {
                            snap::raw::Encoder::new().compress_vec(block).map_err(Fault::content)?
                        }
                        _ => lz4_flex::block::compress(block),
                    };
                    output.extend((block.len() as u32).to_be_bytes());
                    output.extend((chunk.len() as u32).to_be_bytes());
                    output.extend(chunk);
                }
            }
        }
        Ok(())
    }

    /// The compressed bytes that are ready.
    pub fn output(&mut self) -> &mut Vec<u8> {
        match self {
            Self::Plain(output) | Self::Blocks(_, output) => output,
            Self::Gzip(stream) => stream.get_mut(),
            Self::Deflate(stream) => stream.get_mut(),
            Self::Bzip2(stream) => stream.get_mut(),
            Self::Zstd(stream) => stream.get_mut(),
        }
    }

    /// Ends the stream and returns what has not been taken from [`Self::output`].
    pub fn finish(self) -> FileResult<Vec<u8>> {
        Ok(match self {
            Self::Plain(output) | Self::Blocks(_, output) => output,
            Self::Gzip(stream) => stream.finish()?,
            Self::Deflate(stream) => stream.finish()?,
            Self::Bzip2(stream) => stream.finish()?,
            Self::Zstd(stream) => stream.finish()?,
        })
    }
}
