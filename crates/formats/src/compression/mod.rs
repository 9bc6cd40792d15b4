//! Hadoop's compression codecs, which wrap whole text files and the blocks of a SequenceFile.

mod compressor;
mod decompressor;

pub(crate) use self::compressor::Compressor;
pub(crate) use self::decompressor::Decompressor;
use crate::error::{Fault, FileResult};

/// The most that one line, record or block may take in memory. Lengths in a file are not trusted.
pub(crate) const MAX_BLOCK_BYTES: usize = 512 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Codec {
    Gzip,
    /// Deflate with a zlib header.
    Deflate,
    Bzip2,
    Snappy,
    Lz4,
    Zstd,
}

/// Each codec's short name, file extension and Java class.
const CODECS: [(Codec, &str, &str, &str); 6] = [
    (Codec::Gzip, "gzip", ".gz", "GzipCodec"),
    (Codec::Deflate, "deflate", ".deflate", "DefaultCodec"),
    (Codec::Bzip2, "bzip2", ".bz2", "BZip2Codec"),
    (Codec::Snappy, "snappy", ".snappy", "SnappyCodec"),
    (Codec::Lz4, "lz4", ".lz4", "Lz4Codec"),
    (Codec::Zstd, "zstd", ".zst", "ZStandardCodec"),
];

impl Codec {
    pub const NAMES: &str = "none, gzip, deflate, bzip2, snappy, lz4, zstd";

    /// The codec with this short name or Java class.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.rsplit('.').next()?;
        let name = if name == "DeflateCodec" { "deflate" } else { name };
        let known =
            CODECS.iter().find(|(_, short, _, class)| short.eq_ignore_ascii_case(name) || *class == name);
        known.map(|entry| entry.0)
    }

    /// The codec of a text file, which Hadoop tells from its extension alone.
    pub fn of_file(name: &str) -> FileResult<Option<Self>> {
        if name.ends_with(".lzo") || name.ends_with(".lzo_deflate") {
            return Err(Fault::content("LZO compression is not supported; recompress it with gzip or zstd"));
        }
        Ok(CODECS.iter().find(|(_, _, extension, _)| name.ends_with(extension)).map(|entry| entry.0))
    }

    pub fn extension(self) -> &'static str {
        CODECS[self as usize].2
    }

    pub fn class(self) -> String {
        format!("org.apache.hadoop.io.compress.{}", CODECS[self as usize].3)
    }

    pub fn compress(self, data: &[u8]) -> FileResult<Vec<u8>> {
        let mut compressor = Compressor::new(Some(self))?;
        compressor.write(data)?;
        compressor.finish()
    }

    /// Appends all that `data` holds to `output`.
    pub fn decompress(self, mut data: &[u8], output: &mut Vec<u8>) -> FileResult<()> {
        let mut decompressor = Decompressor::new(self)?;
        let start = output.len();
        while decompressor.step(&mut data, output)? {
            check_block_size(output.len() - start)?;
        }
        decompressor.finish(data)
    }
}

pub(crate) fn check_block_size(bytes: usize) -> FileResult<usize> {
    if bytes > MAX_BLOCK_BYTES {
        return Err(Fault::content(format!("a row or block is longer than {} MiB", MAX_BLOCK_BYTES >> 20)));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Vec<u8> {
        (0..200_000).flat_map(|row| format!("{row},text\n").into_bytes()).collect()
    }

    #[test]
    fn concatenated_streams_are_read_to_the_end() {
        let data = sample();
        for (codec, ..) in CODECS {
            let packed = [codec.compress(&data).unwrap(), codec.compress(b"tail").unwrap()].concat();
            let mut unpacked = Vec::new();
            codec.decompress(&packed, &mut unpacked).unwrap();
            assert!(unpacked == [&data[..], b"tail"].concat(), "{codec:?}");
        }
    }

    #[test]
    fn a_cut_stream_is_an_error() {
        for (codec, ..) in CODECS {
            let packed = codec.compress(&sample()[..5000]).unwrap();
            assert!(codec.decompress(&packed[..packed.len() - 3], &mut Vec::new()).is_err(), "{codec:?}");
        }
    }

    #[test]
    fn codecs_are_found_by_name_class_and_extension() {
        for (codec, name, ..) in CODECS {
            assert_eq!(Codec::named(name), Some(codec));
            assert_eq!(Codec::named(&codec.class()), Some(codec));
            assert_eq!(Codec::of_file(&format!("a{}", codec.extension())).unwrap(), Some(codec));
        }
    }
}
