//! Avro's object container file: a header, then blocks that each end in the same sync mark.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;

use crate::compression::{Codec, MAX_BLOCK_BYTES, check_block_size};
use crate::error::{Fault, FileResult};
use crate::scan::{FilePart, Input};
use crate::varint::{self, take, take_array};

const MAGIC: &[u8] = b"Obj\x01";
pub(super) const SCHEMA_KEY: &str = "avro.schema";
const CODEC_KEY: &str = "avro.codec";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum BlockCodec {
    Null,
    Deflate,
    Snappy,
    Bzip2,
    Zstandard,
}

impl BlockCodec {
    pub const NAMES: &str = "null, deflate, snappy, bzip2, zstandard";

    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "null" | "none" | "uncompressed" => Self::Null,
            "deflate" => Self::Deflate,
            "snappy" => Self::Snappy,
            "bzip2" => Self::Bzip2,
            "zstandard" | "zstd" => Self::Zstandard,
            _ => return None,
        })
    }

    fn compress(self, data: &[u8]) -> FileResult<Cow<'_, [u8]>> {
        let mut output = Vec::new();
        match self {
            Self::Null => return Ok(Cow::Borrowed(data)),
            Self::Deflate => {
                _ = flate2::bufread::DeflateEncoder::new(data, Default::default()).read_to_end(&mut output)?
            }
            Self::Snappy => {
                output = snap::raw::Encoder::new().compress_vec(data).map_err(Fault::content)?;
                output.extend(crc32fast::hash(data).to_be_bytes());
            }
            Self::Bzip2 => output = Codec::Bzip2.compress(data)?,
            Self::Zstandard => output = Codec::Zstd.compress(data)?,
        }
        Ok(Cow::Owned(output))
    }

    fn decompress(self, data: &[u8], output: &mut Vec<u8>) -> FileResult<()> {
        output.clear();
        match self {
            Self::Null => output.extend_from_slice(data),
            Self::Deflate => {
                let limit = MAX_BLOCK_BYTES as u64 + 1;
                check_block_size(
                    flate2::bufread::DeflateDecoder::new(data).take(limit).read_to_end(output)?,
                )?;
            }
            Self::Snappy => {
                let (data, checksum) = data.split_last_chunk().ok_or_else(Fault::truncated)?;
                output.resize(check_block_size(snap::raw::decompress_len(data).map_err(Fault::content)?)?, 0);
                snap::raw::Decoder::new().decompress(data, output).map_err(Fault::content)?;
                if crc32fast::hash(output).to_be_bytes() != *checksum {
                    return Err(Fault::content("a block does not match its checksum"));
                }
            }
            Self::Bzip2 => Codec::Bzip2.decompress(data, output)?,
            Self::Zstandard => Codec::Zstd.decompress(data, output)?,
        }
        Ok(())
    }
}

pub(super) struct Header {
    pub notes: HashMap<String, String>,
    codec: BlockCodec,
    sync: [u8; 16],
}

impl Header {
    pub fn new(codec: BlockCodec, mut notes: HashMap<String, String>) -> Self {
        notes.insert(CODEC_KEY.to_owned(), format!("{codec:?}").to_lowercase());
        Self { notes, codec, sync: uuid::Uuid::new_v4().into_bytes() }
    }

    pub fn write(&self, output: &mut Vec<u8>) {
        output.extend(MAGIC);
        varint::push_signed(output, self.notes.len() as i64);
        for text in self.notes.iter().flat_map(|(key, value)| [key, value]) {
            push_bytes(output, text.as_bytes());
        }
        output.push(0);
        output.extend(self.sync);
    }

    pub fn write_block(&self, rows: usize, data: &[u8], output: &mut Vec<u8>) -> FileResult<()> {
        varint::push_signed(output, rows as i64);
        push_bytes(output, &self.codec.compress(data)?);
        output.extend(self.sync);
        Ok(())
    }

    /// Reads up to the sync mark that ends the header, and leaves that in `input`.
    pub async fn read(input: &mut Input) -> FileResult<Self> {
        input.grow_to(MAGIC.len()).await?;
        if !input.window().starts_with(MAGIC) {
            return Err(Fault::content("it does not start like an Avro file"));
        }
        input.consume(MAGIC.len());
        loop {
            let mut rest = input.window();
            if let Ok((notes, sync)) = parse_notes(&mut rest) {
                input.consume(input.window().len() - rest.len() - sync.len());
                let name = notes.get(CODEC_KEY).map_or("null", String::as_str);
                let unknown = || Fault::content(format!("its compression {name} is not supported"));
                return Ok(Self { codec: BlockCodec::named(name).ok_or_else(unknown)?, notes, sync });
            }
            if !input.grow().await? {
                return Err(Fault::truncated());
            }
        }
    }
}

fn parse_notes(data: &mut &[u8]) -> FileResult<(HashMap<String, String>, [u8; 16])> {
    let mut notes = HashMap::new();
    each_item(data, |data| {
        let mut text = || read_bytes(data).map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        notes.insert(text()?, text()?);
        Ok(())
    })?;
    Ok((notes, take_array(data)?))
}

/// The blocks whose preceding sync mark starts in a byte range.
pub(super) struct Blocks {
    pub header: Header,
    input: Input,
    end: u64,
}

impl Blocks {
    pub async fn open(part: &FilePart) -> FileResult<Self> {
        let (start, mut end) = (part.range.start, part.range.end);
        let mut input = Input::new(&part.store, &part.file, 0..if start == 0 { end } else { 0 });
        let header = Header::read(&mut input).await?;
        if start > input.position() {
            input = Input::new(&part.store, &part.file, start..end);
            if !input.seek(&header.sync).await? {
                end = 0;
            }
        }
        Ok(Self { header, input, end })
    }

    /// Puts the next block in `data` and returns its number of rows.
    pub async fn next(&mut self, data: &mut Vec<u8>) -> FileResult<Option<usize>> {
        if self.input.position() >= self.end {
            return Ok(None);
        }
        if self.input.peek(self.header.sync.len()).await? != self.header.sync {
            return Err(Fault::content("a sync mark is damaged"));
        }
        self.input.consume(self.header.sync.len());
        self.input.grow_to(20).await?;
        let mut rest = self.input.window();
        if rest.is_empty() {
            self.end = 0;
            return Ok(None);
        }
        let (rows, length) = (read_length(&mut rest)?, read_length(&mut rest)?);
        self.input.consume(self.input.window().len() - rest.len());
        self.header.codec.decompress(self.input.peek(length).await?, data)?;
        self.input.consume(length);
        Ok(Some(rows))
    }
}

#[inline]
pub(super) fn read_length(data: &mut &[u8]) -> FileResult<usize> {
    check_block_size(
        usize::try_from(varint::read_signed(data)?).map_err(|_| Fault::content("a length is negative"))?,
    )
}

#[inline]
pub(super) fn read_bytes<'a>(data: &mut &'a [u8]) -> FileResult<&'a [u8]> {
    let length = read_length(data)?;
    take(data, length)
}

#[inline]
pub(super) fn push_bytes(output: &mut Vec<u8>, bytes: &[u8]) {
    varint::push_signed(output, bytes.len() as i64);
    output.extend_from_slice(bytes);
}

/// Calls `read` for each item of an array or map, and returns how many there were.
pub(super) fn each_item(
    data: &mut &[u8],
    mut read: impl FnMut(&mut &[u8]) -> FileResult<()>,
) -> FileResult<usize> {
    let mut total = 0usize;
    loop {
        let count = varint::read_signed(data)?;
        if count == 0 {
            return Ok(total);
        }
        // A negative count is followed by the items' size in bytes.
        if count < 0 {
            varint::read(data)?;
        }
        total = check_block_size(total.saturating_add(count.unsigned_abs() as usize))?;
        (0..count.unsigned_abs()).try_for_each(|_| read(data))?;
    }
}
