//! Hadoop's SequenceFile, as Hive uses it: the keys are ignored and each value is a row of text.
//!
//! Records between two sync marks belong to the byte range that holds the first mark.

use std::ops::Range;

use crate::compression::{Codec, check_block_size};
use crate::error::{Fault, FileResult};
use crate::scan::{FilePart, Input};
use crate::varint::{take, take_array};

const MAGIC: &[u8] = b"SEQ\x06";
const TEXT: &str = "org.apache.hadoop.io.Text";
const BYTES: &str = "org.apache.hadoop.io.BytesWritable";
/// In place of a record's length, this announces a sync mark.
const SYNC_ESCAPE: [u8; 4] = [0xff; 4];
const HEADER_BYTES: usize = 64 << 10;
const BATCH_BYTES: usize = 16 << 20;

struct Header {
    /// Values are `Text` and not `BytesWritable`.
    text_values: bool,
    codec: Option<Codec>,
    /// Records are compressed in blocks, and not one by one.
    blocks: bool,
    /// With its escape.
    sync: Vec<u8>,
}

impl Header {
    fn parse(data: &mut &[u8]) -> FileResult<Self> {
        if take(data, MAGIC.len()).ok() != Some(MAGIC) {
            return Err(Fault::content("it does not start like a SequenceFile"));
        }
        let name = |data: &mut &[u8]| Ok::<_, Fault>(String::from_utf8_lossy(read_text(data)?).into_owned());
        let (_key_class, value_class) = (name(data)?, name(data)?);
        if value_class != TEXT && value_class != BYTES {
            return Err(Fault::content(format!("its values are {value_class}, not text")));
        }
        let [compressed, blocks] = take_array(data)?;
        let class = (compressed != 0).then(|| name(data)).transpose()?;
        let codec = class.map(|class| {
            Codec::named(&class)
                .ok_or_else(|| Fault::content(format!("its compression {class} is not supported")))
        });
        for _ in 0..u64::from(u32::from_be_bytes(take_array(data)?)) * 2 {
            read_text(data)?;
        }
        let sync = [&SYNC_ESCAPE, take(data, 16)?].concat();
        Ok(Self { text_values: value_class == TEXT, codec: codec.transpose()?, blocks: blocks != 0, sync })
    }

    /// Splits one value off `data` and returns its row.
    fn row<'a>(&self, data: &mut &'a [u8]) -> FileResult<&'a [u8]> {
        if self.text_values {
            return read_text(data);
        }
        let length = u32::from_be_bytes(take_array(data)?);
        take(data, length as usize)
    }
}

pub(crate) struct SequenceReader {
    header: Header,
    input: Input,
    end: u64,
    finished: bool,
    /// The values of the batch in hand, one after another.
    values: Vec<u8>,
}

impl SequenceReader {
    pub async fn open(part: &FilePart) -> FileResult<Self> {
        let Range { start, end } = part.range;
        let mut input = Input::new(&part.store, &part.file, 0..if start == 0 { end } else { 0 });
        input.grow_to(HEADER_BYTES).await?;
        let mut rest = input.window();
        let header = Header::parse(&mut rest)?;
        input.consume(input.window().len() - rest.len());

        let mut finished = false;
        if start > 0 {
            input = Input::new(&part.store, &part.file, start.max(input.position())..end);
            finished = !input.seek(&header.sync).await?;
        }
        Ok(Self { header, input, end, finished, values: Vec::new() })
    }

    pub async fn next_batch(&mut self, limit: usize) -> FileResult<Vec<&[u8]>> {
        self.values.clear();
        let mut count = 0;
        while !self.finished && count < limit && self.values.len() < BATCH_BYTES {
            if !self.input.grow_to(1).await? {
                self.finished = true;
            } else if self.input.peek(4).await? == SYNC_ESCAPE {
                count += self.read_sync().await?;
            } else if self.header.blocks {
                return Err(Fault::content("a block does not start with a sync mark"));
            } else {
                self.read_record().await?;
                count += 1;
            }
        }
        let mut values = &self.values[..];
        (0..count).map(|_| self.header.row(&mut values)).collect()
    }

    /// Passes a sync mark, and returns the number of records in the block behind it, if any.
    async fn read_sync(&mut self) -> FileResult<usize> {
        self.finished = self.input.position() >= self.end;
        if self.finished {
            return Ok(0);
        }
        if self.input.peek(self.header.sync.len()).await? != self.header.sync {
            return Err(Fault::content("a sync mark is damaged"));
        }
        self.input.consume(self.header.sync.len());
        let Some(codec) = self.header.codec.filter(|_| self.header.blocks) else { return Ok(0) };
        if !self.input.grow_to(1).await? {
            return Ok(0);
        }
        let count = self.next_length().await?;
        // The lengths of the keys, the keys, and the lengths of the values, which repeat their own.
        for _ in 0..3 {
            let length = self.next_length().await?;
            self.input.peek(length).await?;
            self.input.consume(length);
        }
        let length = self.next_length().await?;
        codec.decompress(self.input.peek(length).await?, &mut self.values)?;
        self.input.consume(length);
        Ok(count)
    }

    async fn next_length(&mut self) -> FileResult<usize> {
        self.input.grow_to(9).await?;
        let mut rest = self.input.window();
        let length = read_length(&mut rest)?;
        self.input.consume(self.input.window().len() - rest.len());
        Ok(length)
    }

    async fn read_record(&mut self) -> FileResult<()> {
        let mut lengths = self.input.peek(8).await?;
        let mut next = || take_array(&mut lengths).map(|bytes| u32::from_be_bytes(bytes) as usize);
        let (record, key) = (8 + next()?, 8 + next()?);
        let value = self.input.peek(record).await?.get(key..).ok_or_else(Fault::truncated)?;
        match self.header.codec {
            Some(codec) => codec.decompress(value, &mut self.values)?,
            None => self.values.extend_from_slice(value),
        }
        self.input.consume(record);
        Ok(())
    }
}

pub(super) struct SequenceWriter {
    codec: Option<Codec>,
    sync: Vec<u8>,
    pub output: Vec<u8>,
}

impl SequenceWriter {
    pub fn new(codec: Option<Codec>) -> Self {
        let mark = uuid::Uuid::new_v4().into_bytes();
        let mut output = MAGIC.to_vec();
        push_text(&mut output, BYTES.as_bytes());
        push_text(&mut output, TEXT.as_bytes());
        output.extend([u8::from(codec.is_some()); 2]);
        if let Some(codec) = codec {
            push_text(&mut output, codec.class().as_bytes());
        }
        output.extend([0; 4]);
        output.extend(mark);
        Self { codec, sync: [&SYNC_ESCAPE[..], &mark].concat(), output }
    }

    /// Writes a sync mark and `rows`, as one block if they are compressed.
    pub fn write(&mut self, rows: &[&[u8]]) -> FileResult<()> {
        const EMPTY_KEY: [u8; 4] = [0; 4];
        self.output.extend(&self.sync);
        let (mut value_lengths, mut values) = (Vec::new(), Vec::new());
        for row in rows {
            let start = values.len();
            push_text(&mut values, row);
            if self.codec.is_some() {
                push_length(&mut value_lengths, values.len() - start);
                continue;
            }
            self.output.extend(((EMPTY_KEY.len() + values.len()) as u32).to_be_bytes());
            self.output.extend((EMPTY_KEY.len() as u32).to_be_bytes());
            self.output.extend(EMPTY_KEY);
            self.output.append(&mut values);
        }
        if let Some(codec) = self.codec {
            push_length(&mut self.output, rows.len());
            for section in
                [vec![EMPTY_KEY.len() as u8; rows.len()], EMPTY_KEY.repeat(rows.len()), value_lengths, values]
            {
                push_text(&mut self.output, &codec.compress(&section)?);
            }
        }
        Ok(())
    }
}

/// Hadoop's variable-length integer: one byte up to 127, or else a byte that counts those to follow.
fn read_length(data: &mut &[u8]) -> FileResult<usize> {
    match take_array(data)? {
        [small @ 0..=0x7f] => Ok(small.into()),
        [count @ 0x88..=0x8f] => {
            let bytes = take(data, usize::from(0x90 - count))?;
            check_block_size(bytes.iter().fold(0, |length, byte| length << 8 | usize::from(*byte)))
        }
        _ => Err(Fault::content("a length is negative")),
    }
}

fn push_length(output: &mut Vec<u8>, length: usize) {
    if length <= 0x7f {
        return output.push(length as u8);
    }
    let bytes = &(length as u64).to_be_bytes()[(length as u64).leading_zeros() as usize / 8..];
    output.push(0x90 - bytes.len() as u8);
    output.extend(bytes);
}

fn read_text<'a>(data: &mut &'a [u8]) -> FileResult<&'a [u8]> {
    let length = read_length(data)?;
    take(data, length)
}

fn push_text(output: &mut Vec<u8>, text: &[u8]) {
    push_length(output, text.len());
    output.extend_from_slice(text);
}
