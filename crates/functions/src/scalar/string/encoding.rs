//! Between characters, bytes and their printable spellings.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use encoding_rs::Encoding;

use crate::scalar::prelude::*;
use crate::udf::{Cache, Compiled};

pub fn functions() -> Vec<Function> {
    let to_binary = |name, description, kernel| {
        Function::new(name, description).takes(&[Text], Binary, kernel).optional(Text, "hex")
    };
    vec![
        Function::new("ascii", "The code point of the first character, or 0.").takes(&[Text], Int32, ascii),
        Function::new("chr", "The Latin-1 character with a code, taken modulo 256.").alias("char").takes(
            &[Long],
            Utf8View,
            chr,
        ),
        Function::new("hex", "An integer, or the bytes of a string or binary value, in hexadecimal.")
            .takes(&[Long], Utf8View, hex_integer)
            .takes(&[Text], Utf8View, |call| {
                let texts = call.texts(0)?;
                call.text(&mut |row, out| hex_bytes(call, out, texts.get(row)?.as_bytes()))
            })
            .takes(&[Bytes], Utf8View, |call| {
                let values = call.bytes(0)?;
                call.text(&mut |row, out| hex_bytes(call, out, values.get(row)?))
            }),
        Function::new("unhex", "The bytes that hexadecimal digits spell.").takes(&[Text], Binary, unhex),
        Function::new("base64", "Bytes in Base64, in lines of 76 characters.").takes(
            &[Bytes],
            Utf8View,
            base64,
        ),
        Function::new("unbase64", "The bytes that Base64 spells; other characters are skipped.").takes(
            &[Text],
            Binary,
            unbase64,
        ),
        to_binary("to_binary", "The bytes of a string read as 'hex', 'base64' or 'utf-8'.", |call| {
            convert(call, &|text| call.fail(format_args!("'{text}' is malformed; try_to_binary gives NULL")))
        }),
        to_binary("try_to_binary", "Like to_binary, but NULL for a malformed string.", |call| {
            convert(call, &|_| None)
        }),
        Function::new("encode", "A string's bytes in a character set.").takes(&[Text, Text], Binary, encode),
        Function::new("decode", "Bytes read in a character set; or the result paired with the first match.")
            .takes(&[Bytes, Text], Utf8View, decode)
            .takes(&[Any, Any, Any], Computed(super::choice::result_type), super::choice::choose)
            .repeating(Any),
        Function::new("is_valid_utf8", "Whether bytes are UTF-8.").takes(&[Bytes], Boolean, |call| {
            let values = call.bytes(0)?;
            call.boolean(|row| Some(str::from_utf8(values.get(row)?).is_ok()))
        }),
        Function::new("make_valid_utf8", "Bytes as a string, with U+FFFD for what is not UTF-8.").takes(
            &[Bytes],
            Utf8View,
            |call| {
                let values = call.bytes(0)?;
                call.utf8(&mut |row, out| values.get(row).map(|bytes| out.extend_from_slice(bytes)))
            },
        ),
    ]
}

fn ascii(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    call.primitive::<Int32Type>(|row| Some(texts.get(row)?.chars().next().map_or(0, |first| first as i32)))
}

fn chr(call: &Call) -> Result<ArrayRef> {
    let codes = call.longs(0)?;
    call.text(&mut |row, out| {
        codes.get(row).map(|code| out.extend((code >= 0).then_some(char::from(code as u8))))
    })
}

const UPPER_HEX: &[u8; 16] = b"0123456789ABCDEF";
pub(in crate::scalar) const LOWER_HEX: &[u8; 16] = b"0123456789abcdef";

#[inline]
pub(in crate::scalar) fn push_hex(out: &mut String, bytes: &[u8], digits: &[u8; 16]) {
    for byte in bytes {
        out.extend([byte >> 4, byte & 15].map(|nibble| char::from(digits[usize::from(nibble)] & 0x7f)));
    }
}

fn hex_bytes(call: &Call, out: &mut String, bytes: &[u8]) -> Option<()> {
    call.allow_bytes(bytes.len() * 2).map(|()| push_hex(out, bytes, UPPER_HEX))
}

fn hex_integer(call: &Call) -> Result<ArrayRef> {
    let values = call.longs(0)?;
    call.text(&mut |row, out| {
        values.get(row).map(|value| crate::scalar::math::push_radix(out, value as u64, 16))
    })
}

fn read_hex(text: &str, out: &mut Vec<u8>) -> Option<()> {
    // With an odd number of digits, the first stands alone.
    for pair in text.as_bytes().rchunks(2).rev() {
        out.push(
            pair.iter()
                .try_fold(0, |byte, digit| Some(byte << 4 | char::from(*digit).to_digit(16)? as u8))?,
        );
    }
    Some(())
}

fn unhex(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    call.binary(&mut |row, out| read_hex(texts.get(row)?, out))
}

fn base64(call: &Call) -> Result<ArrayRef> {
    const BYTES_PER_LINE: usize = 57;
    let values = call.bytes(0)?;
    call.text(&mut |row, out| {
        for line in values.get(row)?.chunks(BYTES_PER_LINE) {
            out.push_str(if out.is_empty() { "" } else { "\r\n" });
            STANDARD.encode_string(line, out);
        }
        call.allow_bytes(out.len())
    })
}

/// Decodes Base64 after dropping the bytes that `keep` rejects.
fn read_base64(text: &str, out: &mut Vec<u8>, keep: fn(&u8) -> bool) -> Option<()> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new()
            .with_decode_allow_trailing_bits(true)
            .with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    if LENIENT.decode_vec(text, out).is_ok() {
        return Some(());
    }
    out.clear();
    LENIENT.decode_vec(text.bytes().filter(keep).collect::<Vec<_>>(), out).ok()
}

fn unbase64(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    call.binary(&mut |row, out| {
        read_base64(texts.get(row)?, out, |byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte))
            .or_else(|| call.fail("the string is not Base64; try_to_binary(.., 'base64') gives NULL"))
    })
}

fn convert(call: &Call, malformed: &dyn Fn(&str) -> Option<()>) -> Result<ArrayRef> {
    let (texts, formats) = (call.texts(0)?, call.texts(1)?);
    call.binary(&mut |row, out| {
        let (text, format) = (texts.get(row)?, formats.get(row)?);
        let is = |name| format.eq_ignore_ascii_case(name);
        if is("hex") {
            read_hex(text, out).or_else(|| malformed(text))
        } else if is("base64") {
            read_base64(text, out, |byte| !byte.is_ascii_whitespace()).or_else(|| malformed(text))
        } else if is("utf-8") || is("utf8") {
            out.extend_from_slice(text.as_bytes());
            Some(())
        } else {
            call.fail(format_args!("'{format}' is not a format; use 'hex', 'base64' or 'utf-8'"))
        }
    })
}

/// The sets whose Java meaning differs from the web's are spelled out; `encoding_rs` has the rest.
enum Charset {
    /// One byte for each code point up to this one.
    Narrow(char),
    Utf16 {
        big_endian: bool,
        marked: bool,
    },
    Utf32,
    Other(&'static Encoding),
}

thread_local!(static CHARSETS: Cache<Charset> = Cache::default());

impl Charset {
    fn named(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_uppercase().as_str() {
            "US-ASCII" | "ASCII" => Self::Narrow('\x7f'),
            "ISO-8859-1" | "LATIN1" => Self::Narrow('\u{ff}'),
            "UTF-16" => Self::Utf16 { big_endian: true, marked: true },
            "UTF-16BE" => Self::Utf16 { big_endian: true, marked: false },
            "UTF-16LE" => Self::Utf16 { big_endian: false, marked: false },
            "UTF-32" => Self::Utf32,
            _ => match Encoding::for_label_no_replacement(name.as_bytes()) {
                Some(encoding) if encoding.output_encoding() == encoding => Self::Other(encoding),
                _ => return exec_err!("'{name}' is not a character set; try UTF-8, UTF-16 or ISO-8859-1"),
            },
        })
    }

    fn encode(&self, text: &str, out: &mut Vec<u8>) -> Option<()> {
        match *self {
            Self::Narrow(last) => {
                return text
                    .chars()
                    .try_for_each(|character| (character <= last).then(|| out.push(character as u8)));
            }
            Self::Utf16 { big_endian, marked } => {
                let units =
                    (marked && !text.is_empty()).then_some(0xfeff).into_iter().chain(text.encode_utf16());
                out.extend(units.flat_map(if big_endian { u16::to_be_bytes } else { u16::to_le_bytes }));
            }
            Self::Utf32 => out.extend(text.chars().flat_map(|character| u32::from(character).to_be_bytes())),
            Self::Other(encoding) => {
                let (bytes, _, lossy) = encoding.encode(text);
                return (!lossy).then(|| out.extend_from_slice(&bytes));
            }
        }
        Some(())
    }

    fn decode(&self, bytes: &[u8], out: &mut String) -> Option<()> {
        let (encoding, bytes) = match (self, bytes) {
            (Self::Narrow(last), _) => {
                let mut characters = bytes.iter().map(|byte| char::from(*byte));
                return characters
                    .try_for_each(|character| (character <= *last).then(|| out.push(character)));
            }
            (Self::Utf32, _) => {
                let character = |unit: &[u8]| char::from_u32(u32::from_be_bytes(unit.try_into().ok()?));
                return bytes
                    .chunks(4)
                    .try_for_each(|unit| character(unit).map(|character| out.push(character)));
            }
            (Self::Utf16 { marked: true, .. }, [0xfe, 0xff, rest @ ..]) => (encoding_rs::UTF_16BE, rest),
            (Self::Utf16 { marked: true, .. }, [0xff, 0xfe, rest @ ..]) => (encoding_rs::UTF_16LE, rest),
            (Self::Utf16 { big_endian: true, .. }, _) => (encoding_rs::UTF_16BE, bytes),
            (Self::Utf16 { .. }, _) => (encoding_rs::UTF_16LE, bytes),
            (Self::Other(encoding), _) => (*encoding, bytes),
        };
        encoding.decode_without_bom_handling_and_without_replacement(bytes).map(|text| out.push_str(&text))
    }
}

fn encode(call: &Call) -> Result<ArrayRef> {
    let (texts, mut charsets) =
        (call.texts(0)?, Compiled::new(call, call.texts(1)?, &CHARSETS, Charset::named));
    call.binary(&mut |row, out| {
        let encoded = charsets.get(row)?.encode(texts.get(row)?, out);
        encoded.or_else(|| call.fail("the string has a character that the character set lacks"))?;
        call.allow_bytes(out.len())
    })
}

fn decode(call: &Call) -> Result<ArrayRef> {
    let (values, mut charsets) =
        (call.bytes(0)?, Compiled::new(call, call.texts(1)?, &CHARSETS, Charset::named));
    call.text(&mut |row, out| {
        let decoded = charsets.get(row)?.decode(values.get(row)?, out);
        decoded.or_else(|| call.fail("the bytes are not text in that character set"))
    })
}
