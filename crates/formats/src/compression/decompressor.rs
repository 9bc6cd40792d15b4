//! Decompression in bounded steps, of input that arrives in pieces.

use zstd::stream::raw::{InBuffer, Operation, OutBuffer};

use super::{Codec, check_block_size};
use crate::error::{Fault, FileResult};

const STEP_BYTES: usize = 256 << 10;

pub(crate) struct Decompressor {
    state: State,
    /// Inside a stream or block. A file may hold several, one after another.
    unfinished: bool,
}

enum State {
    Flate {
        stream: flate2::Decompress,
        gzip: bool,
    },
    Bzip2(bzip2::Decompress),
    Zstd(zstd::stream::raw::Decoder<'static>),
    /// Hadoop's framing: a block's plain length, then chunks that each have a compressed length.
    Blocks {
        codec: Codec,
        missing: usize,
    },
}

impl Decompressor {
    pub fn new(codec: Codec) -> FileResult<Self> {
        let state = match codec {
            Codec::Gzip | Codec::Deflate => {
                let gzip = codec == Codec::Gzip;
                State::Flate { stream: flate_stream(gzip), gzip }
            }
            Codec::Bzip2 => State::Bzip2(bzip2::Decompress::new(false)),
            Codec::Zstd => State::Zstd(zstd::stream::raw::Decoder::new()?),
            Codec::Snappy | Codec::Lz4 => State::Blocks { codec, missing: 0 },
        };
        Ok(Self { state, unfinished: false })
    }

    /// Takes from the front of `input` and appends to `output`. False if it needs more input first.
    pub fn step(&mut self, input: &mut &[u8], output: &mut Vec<u8>) -> FileResult<bool> {
        if input.is_empty() && !self.unfinished {
            return Ok(false);
        }
        let start = output.len();
        let (taken, ended) = self.state.step(input, output)?;
        *input = input.get(taken..).unwrap_or_default();
        self.unfinished = !ended;
        Ok(taken > 0 || output.len() > start)
    }

    /// Checks that the input ended where a stream does. `rest` is what no step would take.
    pub fn finish(&self, rest: &[u8]) -> FileResult<()> {
        if self.unfinished || !rest.is_empty() { Err(Fault::truncated()) } else { Ok(()) }
    }
}

impl State {
    /// The number of bytes taken, and whether they ended a stream.
    fn step(&mut self, input: &[u8], output: &mut Vec<u8>) -> FileResult<(usize, bool)> {
        let start = output.len();
        if let Self::Blocks { codec, missing } = self {
            let taken = read_block_part(*codec, missing, input, output)?;
            return Ok((taken, taken > 0 && *missing == 0));
        }
        // Small inputs are common (a SequenceFile's records), and the space has to be zeroed.
        output.resize(start + (input.len() * 8).clamp(4096, STEP_BYTES), 0);
        let space = &mut output[start..];
        let (taken, given, ended) = match self {
            Self::Flate { stream, gzip } => {
                let before = (stream.total_in(), stream.total_out());
                let status =
                    stream.decompress(input, space, flate2::FlushDecompress::None).map_err(Fault::content)?;
                let (taken, given) = (stream.total_in() - before.0, stream.total_out() - before.1);
                let ended = status == flate2::Status::StreamEnd;
                if ended {
                    *stream = flate_stream(*gzip);
                }
                (taken as usize, given as usize, ended)
            }
            Self::Bzip2(stream) => {
                let before = (stream.total_in(), stream.total_out());
                let ended =
                    stream.decompress(input, space).map_err(Fault::content)? == bzip2::Status::StreamEnd;
                let (taken, given) = (stream.total_in() - before.0, stream.total_out() - before.1);
                if ended {
                    *stream = bzip2::Decompress::new(false);
                }
                (taken as usize, given as usize, ended)
            }
            Self::Zstd(stream) => {
                let (mut input, mut space) = (InBuffer::around(input), OutBuffer::around(space));
                let wanted = stream.run(&mut input, &mut space)?;
                (input.pos(), space.pos(), wanted == 0)
            }
            Self::Blocks { .. } => (0, 0, false),
        };
        output.truncate(start + given);
        Ok((taken, ended))
    }
}

fn flate_stream(gzip: bool) -> flate2::Decompress {
    if gzip { flate2::Decompress::new_gzip(15) } else { flate2::Decompress::new(true) }
}

/// Reads a block's length or one of its chunks, if `input` holds all of it.
fn read_block_part(
    codec: Codec,
    missing: &mut usize,
    input: &[u8],
    output: &mut Vec<u8>,
) -> FileResult<usize> {
    let Some((length, rest)) = input.split_first_chunk() else { return Ok(0) };
    let length = check_block_size(u32::from_be_bytes(*length) as usize)
        .map_err(|_| Fault::content(format!("it is not in Hadoop's {codec:?} framing")))?;
    if *missing == 0 {
        *missing = length;
        return Ok(4);
    }
    let Some(chunk) = rest.get(..length) else { return Ok(0) };
    let start = output.len();
    output.resize(start + *missing, 0);
    let given = match codec {
        Codec::Snappy => {
            snap::raw::Decoder::new().decompress(chunk, &mut output[start..]).map_err(Fault::content)?
        }
        _ => lz4_flex::block::decompress_into(chunk, &mut output[start..]).map_err(Fault::content)?,
    };
    output.truncate(start + given);
    *missing -= given;
    Ok(4 + length)
}
