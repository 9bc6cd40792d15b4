//! JSON text indexed in one pass, without copying or allocating for each value.
//!
//! It accepts what Spark's reader accepts beyond the standard: single quotes, control characters in
//! strings and anything after the first value.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memchr2;

const MAX_DEPTH: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Integer,
    Float,
    String { escaped: bool },
    Array,
    Object,
}

/// One value or member name. A container's contents follow it.
struct Node {
    kind: Kind,
    /// Its text; a string's is without the quotes.
    start: u32,
    end: u32,
    /// How many nodes it spans, itself included.
    size: u32,
}

/// The index of one or more documents.
#[derive(Default)]
pub struct Tape {
    nodes: Vec<Node>,
    /// Whether NaN and Infinity are numbers.
    pub allows_non_finite: bool,
    /// How many bytes of the last malformed document are known to be sound.
    pub sound_bytes: usize,
}

/// A value within a document.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    text: &'a str,
    /// Its own node, and then those of its contents.
    node: &'a Node,
    contents: &'a [Node],
}

impl Tape {
    /// Indexes a document in place of those before it. `None` if it is malformed.
    pub fn parse<'a>(&'a mut self, text: &'a str) -> Option<Value<'a>> {
        self.nodes.clear();
        let root = self.append(text)?;
        self.root(text, root)
    }

    /// Indexes one more document, for [`Self::root`] to find.
    pub fn append(&mut self, text: &str) -> Option<usize> {
        let root = self.nodes.len();
        if self.value(text.as_bytes(), 0, 0).is_none() {
            let last = self.nodes.drain(root..).next_back();
            self.sound_bytes = last.map_or(0, |node| node.end.max(node.start + 1) as usize);
            return None;
        }
        Some(root)
    }

    pub fn root<'a>(&'a self, text: &'a str, root: usize) -> Option<Value<'a>> {
        Value::first(text, &mut self.nodes.get(root..)?)
    }

    /// Reads the value at `at`, and tells where it ends.
    #[inline(always)]
    fn value(&mut self, text: &[u8], at: usize, depth: usize) -> Option<usize> {
        let start = skip_space(text, at);
        let word =
            |word: &[u8], kind| text.get(start..)?.starts_with(word).then_some((kind, start + word.len()));
        let (kind, end) = match text.get(start)? {
            b'"' | b'\'' => return self.string(text, start),
            b'{' if depth < MAX_DEPTH => return self.container(text, start, Kind::Object, depth),
            b'[' if depth < MAX_DEPTH => return self.container(text, start, Kind::Array, depth),
            b't' => word(b"true", Kind::Boolean)?,
            b'f' => word(b"false", Kind::Boolean)?,
            b'n' => word(b"null", Kind::Null)?,
            _ => number(text, start).or_else(|| {
                let words = ["NaN", "Infinity", "-Infinity"].iter().filter(|_| self.allows_non_finite);
                words.filter_map(|name| word(name.as_bytes(), Kind::Float)).next()
            })?,
        };
        self.nodes.push(Node { kind, start: start as u32, end: end as u32, size: 1 });
        // At the top, where no comma or bracket must follow, `1x` and `nullx` are still not values.
        (depth > 0 || text.get(end).is_none_or(u8::is_ascii_whitespace)).then_some(end)
    }

    fn container(&mut self, text: &[u8], start: usize, kind: Kind, depth: usize) -> Option<usize> {
        let (index, close) = (self.nodes.len(), if kind == Kind::Object { b'}' } else { b']' });
        self.nodes.push(Node { kind, start: start as u32, end: 0, size: 0 });
        let mut at = skip_space(text, start + 1);
        while *text.get(at)? != close {
            if self.nodes.len() > index + 1 {
                at = after(b',', text, at)?;
            }
            if kind == Kind::Object {
                at = after(b':', text, skip_space(text, self.string(text, at)?))?;
            }
            at = skip_space(text, self.value(text, at, depth + 1)?);
        }
        let size = (self.nodes.len() - index) as u32;
        *self.nodes.get_mut(index)? = Node { kind, start: start as u32, end: at as u32 + 1, size };
        Some(at + 1)
    }

    #[inline(always)]
    fn string(&mut self, text: &[u8], start: usize) -> Option<usize> {
        let quote = text.get(start).copied().filter(|quote| matches!(quote, b'"' | b'\''))?;
        let (mut at, mut escaped) = (start + 1, false);
        loop {
            at += quote_or_escape(quote, text.get(at..)?)?;
            match text.get(at..)? {
                [found, ..] if *found == quote => break,
                [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => at += 6,
                [b'\\', letter, ..] if b"\"'\\/bfnrt".contains(letter) => at += 2,
                _ => return None,
            }
            escaped = true;
        }
        self.nodes.push(Node {
            kind: Kind::String { escaped },
            start: start as u32 + 1,
            end: at as u32,
            size: 1,
        });
        Some(at + 1)
    }
}

/// Most strings end before a call to memchr would have begun, so the first bytes are tried eight at a time.
#[inline(always)]
fn quote_or_escape(quote: u8, text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    // The lowest bit that this sets is in the first byte that is `wanted`.
    let marks = |word: u64, wanted: u8| {
        let difference = word ^ (ONES * u64::from(wanted));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };
    let mut at = 0;
    for word in text.as_chunks::<8>().0.iter().take(8).map(|bytes| u64::from_le_bytes(*bytes)) {
        let found = marks(word, quote) | marks(word, b'\\');
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    let found = match &text[at..] {
        rest if rest.len() < 8 => rest.iter().position(|byte| *byte == quote || *byte == b'\\'),
        rest => memchr2(quote, b'\\', rest),
    };
    Some(at + found?)
}

#[inline(always)]
fn skip_space(text: &[u8], mut at: usize) -> usize {
    while text.get(at).is_some_and(|byte| *byte <= b' ' && matches!(byte, b' ' | b'\t' | b'\n' | b'\r')) {
        at += 1;
    }
    at
}

#[inline]
fn after(mark: u8, text: &[u8], at: usize) -> Option<usize> {
    (*text.get(at)? == mark).then(|| skip_space(text, at + 1))
}

#[inline(always)]
fn number(text: &[u8], start: usize) -> Option<(Kind, usize)> {
    let digits = |from: usize| {
        let count = text.get(from..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(from + count)
    };
    let first = start + usize::from(text.get(start) == Some(&b'-'));
    let whole = digits(first).filter(|end| *end == first + 1 || text.get(first) != Some(&b'0'))?;
    let mut end = if text.get(whole) == Some(&b'.') { digits(whole + 1)? } else { whole };
    if let Some(b'e' | b'E') = text.get(end) {
        end = digits(end + 1 + usize::from(matches!(text.get(end + 1), Some(b'+' | b'-'))))?;
    }
    Some((if end == whole { Kind::Integer } else { Kind::Float }, end))
}

impl<'a> Value<'a> {
    /// Takes the first value off `nodes`.
    #[inline]
    fn first(text: &'a str, nodes: &mut &'a [Node]) -> Option<Self> {
        let (node, contents) = nodes.split_off(..nodes.first()?.size as usize)?.split_first()?;
        Some(Self { text, node, contents })
    }

    #[inline]
    pub fn kind(self) -> Kind {
        self.node.kind
    }

    /// The text as it was written; a string's is without its quotes.
    #[inline]
    pub fn raw(self) -> &'a str {
        self.text.get(self.node.start as usize..self.node.end as usize).unwrap_or_default()
    }

    /// Where it is in its document, with the quotes of a string.
    #[inline]
    pub fn span(self) -> Range<usize> {
        let quotes = usize::from(matches!(self.kind(), Kind::String { .. }));
        self.node.start as usize - quotes..self.node.end as usize + quotes
    }

    /// Whether it is this string.
    #[inline(always)]
    pub fn is(self, text: &str) -> bool {
        match self.kind() {
            Kind::String { escaped: false } => {
                // Names are short, and differ sooner than a call to memcmp would start.
                let own = self.text.as_bytes().get(self.node.start as usize..self.node.end as usize);
                own.is_some_and(|own| {
                    own.len() == text.len() && own.iter().zip(text.bytes()).all(|(a, b)| *a == b)
                })
            }
            _ => self.string().is_some_and(|own| own == text),
        }
    }

    #[inline]
    pub fn string(self) -> Option<Cow<'a, str>> {
        match self.kind() {
            Kind::String { escaped: false } => Some(self.raw().into()),
            Kind::String { escaped: true } => Some(unescape(self.raw()).into()),
            _ => None,
        }
    }

    #[inline]
    fn children(self, of: Kind) -> impl Iterator<Item = Self> {
        let mut rest = if self.kind() == of { self.contents } else { &[] };
        std::iter::from_fn(move || Self::first(self.text, &mut rest))
    }

    /// Nothing unless this is an array.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        self.children(Kind::Array)
    }

    /// Each name with its value. Nothing unless this is an object.
    #[inline]
    pub fn pairs(self) -> impl Iterator<Item = (Self, Self)> {
        let mut children = self.children(Kind::Object);
        std::iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    /// The same, with the names as text.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        self.pairs().filter_map(|(name, value)| Some((name.string()?, value)))
    }

    /// The last member of that name, unless it is null.
    pub fn member(self, name: &str) -> Option<Self> {
        Some(self.pairs().filter(|(key, _)| key.is(name)).last()?.1)
            .filter(|value| value.kind() != Kind::Null)
    }
}

/// What the inside of a well-formed string stands for.
pub fn unescape(mut rest: &str) -> String {
    let (mut text, mut units) = (String::with_capacity(rest.len()), Vec::new());
    while let Some((plain, escape)) = rest.split_once('\\') {
        text.push_str(plain);
        let (letter, length) = match escape.as_bytes().first() {
            Some(b'u') => (escape.get(1..5).and_then(|hex| u16::from_str_radix(hex, 16).ok()), 5),
            Some(b'b') => (Some(8), 1),
            Some(b't') => (Some(9), 1),
            Some(b'n') => (Some(10), 1),
            Some(b'f') => (Some(12), 1),
            Some(b'r') => (Some(13), 1),
            other => (other.map(|byte| (*byte).into()), 1),
        };
        units.extend(letter);
        rest = escape.get(length..).unwrap_or_default();
        // Neighbouring escapes are decoded together, since two may be a surrogate pair.
        if !rest.starts_with('\\') {
            text.extend(char::decode_utf16(units.drain(..)).map(|character| character.unwrap_or('?')));
        }
    }
    text + rest
}
