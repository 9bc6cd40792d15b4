//! Character sets other than UTF-8, for `serialization.encoding`.

use std::borrow::Cow;

use encoding_rs::{Encoding, mem};

use crate::error::{Fault, FileResult};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Charset {
    /// The web's tables read this name as windows-1252, and Java's do not.
    Latin1,
    Other(&'static Encoding),
}

impl Charset {
    /// The character set with a Java name, or `None` for UTF-8 and its subset ASCII.
    pub fn named(name: &str) -> Result<Option<Self>, &'static str> {
        let name = name.trim().to_ascii_lowercase().replace('_', "-");
        let label = match name.as_str() {
            "utf-8" | "utf8" | "us-ascii" | "ascii" => return Ok(None),
            "iso-8859-1" | "iso8859-1" | "latin1" => return Ok(Some(Self::Latin1)),
            "cp936" | "ms936" => "gbk",
            "cp932" => "shift_jis",
            "cp949" | "ms949" => "euc-kr",
            "cp950" | "ms950" => "big5",
            other => other,
        };
        match Encoding::for_label(label.as_bytes()) {
            Some(encoding) if encoding.is_ascii_compatible() => Ok(Some(Self::Other(encoding))),
            Some(_) => Err("lines cannot be found in this encoding; convert the files to UTF-8"),
            None => Err("there is no such character set"),
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        match self {
            Self::Latin1 => mem::decode_latin1(bytes),
            Self::Other(encoding) => encoding.decode_without_bom_handling(bytes).0,
        }
    }

    /// Refuses a character that the set lacks, where Hive would write a question mark.
    pub fn encode(self, utf8: &[u8]) -> FileResult<Vec<u8>> {
        let text = String::from_utf8_lossy(utf8);
        self.try_encode(&text).ok_or_else(|| {
            let lacking = text.chars().find(|c| self.try_encode(c.encode_utf8(&mut [0; 4])).is_none());
            let lacking = lacking.unwrap_or(char::REPLACEMENT_CHARACTER);
            Fault::content(format!("the table's serialization.encoding has no character '{lacking}'"))
        })
    }

    fn try_encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Latin1 => mem::is_str_latin1(text).then(|| mem::encode_latin1_lossy(text).into_owned()),
            Self::Other(encoding) => {
                let (bytes, _, replaced) = encoding.encode(text);
                (!replaced).then(|| bytes.into_owned())
            }
        }
    }
}
