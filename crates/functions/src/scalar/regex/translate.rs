//! Rewrites a Java pattern in the syntax of the `regex` and `fancy-regex` crates.
//!
//! The syntaxes look alike but differ in meaning: Java's `\w`, `\d` and `\s` are ASCII, its `.` stops
//! at five line terminators, and its `$` also matches before a last one.

use std::iter::Peekable;
use std::str::Chars;

const TERMINATORS: &str = r"\n\r\x{85}\x{2028}\x{2029}";
const VERTICAL_SPACE: &str = r"\n\x0B\f\r\x{85}\x{2028}\x{2029}";
const HORIZONTAL_SPACE: &str = r" \t\x{A0}\x{1680}\x{180E}\x{2000}-\x{200A}\x{202F}\x{205F}\x{3000}";
/// As deep as the crates parse.
const MAX_DEPTH: usize = 60;

#[derive(Default)]
pub struct Translation {
    pub pattern: String,
    /// Whether it has look-around, back-references or possessive parts.
    pub backtracks: bool,
    /// Whether it has an anchor that is simplified unless `exact_anchors` is asked for.
    pub has_line_anchors: bool,
    pub group_count: usize,
    pub names: Vec<(String, usize)>,
}

/// Without `exact_anchors` the result needs no look-ahead for `^` and `$`, but is right only for text
/// that is not empty and does not end in a line terminator.
pub fn translate(java: &str, exact_anchors: bool) -> Result<Translation, String> {
    let mut translator = Translator {
        rest: java.chars().peekable(),
        out: Translation::default(),
        flags: Flags::default(),
        enclosing: Vec::new(),
        exact_anchors,
    };
    translator.run()?;
    Ok(translator.out)
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    unicode_case: bool,
    unicode_classes: bool,
    multiline: bool,
    dot_all: bool,
    unix_lines: bool,
    comments: bool,
}

/// What a backslash starts, other than an anchor or a back-reference.
enum Escape {
    Character(char),
    Class(String),
    Quoted(String),
}

struct Translator<'a> {
    rest: Peekable<Chars<'a>>,
    out: Translation,
    flags: Flags,
    /// The flags outside each open group, and where the group starts in the output.
    enclosing: Vec<(Flags, usize)>,
    exact_anchors: bool,
}

impl Translator<'_> {
    fn run(&mut self) -> Result<(), String> {
        // Where the last thing that may be repeated starts in the output.
        let mut atom = None;
        while let Some(character) = self.next() {
            let mut start = Some(self.out.pattern.len());
            match character {
                '*' | '+' | '?' | '{' => {
                    self.repetition(
                        character,
                        atom.ok_or(format!("nothing precedes {character}; escape it"))?,
                    )?;
                    start = None;
                }
                '(' => start = self.open_group().map(|()| None)?,
                ')' => (self.flags, start) = self.close_group()?,
                '|' => {
                    self.push("|");
                    start = None;
                }
                '[' => self.class(0)?,
                '.' if self.flags.dot_all => self.push("(?s:.)"),
                '.' => self.push(&format!("[^{}]", self.terminators())),
                '^' => self.line_start(),
                '$' => self.line_end(self.flags.multiline),
                '\\' => self.backslash()?,
                other => self.literal(other),
            }
            atom = start;
        }
        if self.enclosing.is_empty() { Ok(()) } else { Err("a ( is not closed".into()) }
    }

    fn next(&mut self) -> Option<char> {
        loop {
            match self.rest.next()? {
                '#' if self.flags.comments => drop(self.until('\n')),
                space if self.flags.comments && space.is_ascii_whitespace() => {}
                other => return Some(other),
            }
        }
    }

    fn accept(&mut self, character: char) -> bool {
        self.rest.next_if_eq(&character).is_some()
    }

    /// The text before `end`, which is consumed too.
    fn until(&mut self, end: char) -> Result<String, String> {
        let text = std::iter::from_fn(|| self.rest.next_if(|next| *next != end)).collect();
        self.rest.next().map(|_| text).ok_or(format!("a {end} is missing"))
    }

    fn push(&mut self, text: &str) {
        self.out.pattern.push_str(text);
    }

    fn terminators(&self) -> &'static str {
        if self.flags.unix_lines { r"\n" } else { TERMINATORS }
    }

    fn literal(&mut self, character: char) {
        match character {
            _ if character.is_ascii_alphanumeric() => self.out.pattern.push(character),
            _ if self.flags.ignore_case && !self.flags.unicode_case => {
                self.push(&format!("(?-i:{})", code(character)))
            }
            _ => self.push(&code(character)),
        }
    }

    fn repetition(&mut self, symbol: char, atom: usize) -> Result<(), String> {
        self.out.pattern.push(symbol);
        if symbol == '{' {
            let counts = self.until('}')?;
            let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
            let (least, most) = counts.split_once(',').unwrap_or((&counts, ""));
            if least.is_empty() || !digits(least) || !digits(most) {
                return Err("a { starts no count; escape it".into());
            }
            self.push(&format!("{counts}}}"));
        }
        if self.accept('?') {
            self.push("?");
        } else if self.accept('+') {
            self.out.pattern.insert_str(atom, "(?>");
            self.push(")");
            self.out.backtracks = true;
        }
        Ok(())
    }

    fn open_group(&mut self) -> Result<(), String> {
        let (outer, start) = (self.flags, self.out.pattern.len());
        let special = self.accept('?');
        let behind = special && self.accept('<');
        if let Some(kind) = self.rest.next_if(|next| special && "=!>".contains(*next)) {
            self.push(&format!("(?{}{kind}", if behind { "<" } else { "" }));
            self.out.backtracks = true;
        } else if behind || !special {
            self.out.group_count += 1;
            if behind {
                let name = self.until('>')?;
                self.out.names.push((name, self.out.group_count));
            }
            self.push("(");
        } else {
            let is_group = self.read_flags()?;
            self.push(if self.flags.ignore_case { "(?i" } else { "(?-i" });
            self.push(if is_group { ":" } else { ")" });
            if !is_group {
                return Ok(());
            }
        }
        self.enclosing.push((outer, start));
        if self.enclosing.len() > MAX_DEPTH { Err("groups nest too deeply".into()) } else { Ok(()) }
    }

    fn close_group(&mut self) -> Result<(Flags, Option<usize>), String> {
        self.push(")");
        self.enclosing
            .pop()
            .map(|(flags, start)| (flags, Some(start)))
            .ok_or("a ) closes nothing; escape it".into())
    }

    /// Reads `i-s)` or `i-s:`, and tells whether it was the second.
    fn read_flags(&mut self) -> Result<bool, String> {
        let mut on = true;
        loop {
            match self.rest.next() {
                Some(end @ (')' | ':')) => return Ok(end == ':'),
                Some('-') => on = false,
                Some('i') => self.flags.ignore_case = on,
                Some('u') => self.flags.unicode_case = on,
                Some('U') => (self.flags.unicode_classes, self.flags.unicode_case) = (on, on),
                Some('m') => self.flags.multiline = on,
                Some('s') => self.flags.dot_all = on,
                Some('d') => self.flags.unix_lines = on,
                Some('x') => self.flags.comments = on,
                _ => return Err("(? starts no known kind of group".into()),
            }
        }
    }

    fn line_start(&mut self) {
        self.out.has_line_anchors |= self.flags.multiline;
        match (self.flags.multiline, self.exact_anchors || self.out.backtracks) {
            (false, _) => self.push(r"\A"),
            (true, _) if self.flags.unix_lines => self.push("(?m:^)"),
            (true, false) => self.push("(?mR:^)"),
            (true, true) => self.push(r"(?:(?:\A|(?<=\n)|(?<=\r)(?!\n))(?!\z))"),
        }
    }

    fn line_end(&mut self, multiline: bool) {
        self.out.has_line_anchors = true;
        match (multiline, self.exact_anchors || self.out.backtracks, self.flags.unix_lines) {
            (true, _, true) => self.push("(?m:$)"),
            (true, false, _) => self.push("(?mR:$)"),
            (true, true, _) => self.push(r"(?:\z|(?=\r)|(?<!\r)(?=\n))"),
            (false, false, _) => self.push(r"\z"),
            (false, true, true) => self.push(r"(?:(?=\n?\z))"),
            (false, true, false) => self.push(&format!(r"(?:(?=\r\n\z|[{TERMINATORS}]?\z)(?!(?<=\r)\n))")),
        }
    }

    fn backslash(&mut self) -> Result<(), String> {
        match self.rest.next_if(|next| "AzbBZRGk123456789".contains(*next)) {
            Some(anchor @ ('A' | 'z' | 'b' | 'B')) => self.push(&format!(r"\{anchor}")),
            Some('Z') => self.line_end(false),
            Some('R') => self.push(&format!(r"(?:\r\n|[{VERTICAL_SPACE}])")),
            Some('G') => return Err(r"\G is not supported".into()),
            Some('k') => {
                let name = self.until('>')?;
                let group = self.out.names.iter().find(|(known, _)| name.strip_prefix('<') == Some(known));
                self.back_reference(group.ok_or(r"\k names no group")?.1);
            }
            Some(digit) => {
                // A further digit belongs to the number only if there is such a group.
                let (mut group, groups) = (digit as usize - '0' as usize, self.out.group_count);
                let extended =
                    |group: usize, next: &char| next.to_digit(10).map(|digit| group * 10 + digit as usize);
                while let Some(longer) =
                    self.rest.peek().and_then(|next| extended(group, next)).filter(|n| *n <= groups)
                {
                    group = longer;
                    self.rest.next();
                }
                self.back_reference(group);
            }
            None => match self.escape()? {
                Escape::Character(character) => self.literal(character),
                Escape::Class(class) => self.push(&class),
                Escape::Quoted(text) => text.chars().for_each(|character| self.literal(character)),
            },
        }
        Ok(())
    }

    fn back_reference(&mut self, group: usize) {
        self.push(&format!(r"(?:\{group})"));
        self.out.backtracks = true;
    }

    fn escape(&mut self) -> Result<Escape, String> {
        let letter = self.rest.next().ok_or("it ends in a backslash")?;
        let class = |members: &str| {
            Ok(Escape::Class(format!("[{}{members}]", if letter.is_ascii_uppercase() { "^" } else { "" })))
        };
        let code = match letter {
            'd' | 'D' | 'w' | 'W' | 's' | 'S' if self.flags.unicode_classes => {
                return class(&format!(r"\{}", letter.to_ascii_lowercase()));
            }
            'd' | 'D' => return class("0-9"),
            'w' | 'W' => return class("0-9A-Za-z_"),
            's' | 'S' => return class(r" \t-\r"),
            'h' | 'H' => return class(HORIZONTAL_SPACE),
            'v' | 'V' => return class(VERTICAL_SPACE),
            'p' | 'P' => {
                let name =
                    if self.accept('{') { self.until('}')? } else { self.rest.next().into_iter().collect() };
                return class(&super::property::members(&name));
            }
            'Q' => {
                let mut text = String::new();
                while let Some(next) = self.rest.next().filter(|next| *next != '\\' || !self.accept('E')) {
                    text.push(next);
                }
                return Ok(Escape::Quoted(text));
            }
            't' => Some(9),
            'n' => Some(10),
            'f' => Some(12),
            'r' => Some(13),
            'a' => Some(7),
            'e' => Some(27),
            'c' => self.rest.next().map(|control| u32::from(control) ^ 64),
            '0' => {
                let most = if self.rest.peek().is_some_and(|first| *first <= '3') { 3 } else { 2 };
                self.number(8, 1, most)
            }
            'x' if self.accept('{') => u32::from_str_radix(&self.until('}')?, 16).ok(),
            'x' => self.number(16, 2, 2),
            'u' => self.utf16(),
            _ if letter.is_ascii_alphanumeric() => None,
            _ => Some(letter.into()),
        };
        match code {
            // Half of a surrogate pair, as in [\ud800-\udfff], stands for the characters made of such pairs.
            Some(0xd800..0xdfff) => Ok(Escape::Character('\u{10000}')),
            Some(0xdfff) => Ok(Escape::Character(char::MAX)),
            _ => code
                .and_then(char::from_u32)
                .map(Escape::Character)
                .ok_or(format!(r"\{letter} is not a valid escape here")),
        }
    }

    fn number(&mut self, radix: u32, fewest: usize, most: usize) -> Option<u32> {
        let digits: String =
            std::iter::from_fn(|| self.rest.next_if(|next| next.is_digit(radix))).take(most).collect();
        u32::from_str_radix(&digits, radix).ok().filter(|_| digits.len() >= fewest)
    }

    fn utf16(&mut self) -> Option<u32> {
        let (high, before) = (self.number(16, 4, 4)?, self.rest.clone());
        if (0xd800..0xdc00).contains(&high)
            && self.accept('\\')
            && self.accept('u')
            && let Some(low @ 0xdc00..0xe000) = self.number(16, 4, 4)
        {
            return Some(0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00));
        }
        self.rest = before;
        Some(high)
    }

    fn class(&mut self, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err("classes nest too deeply".into());
        }
        let opening = if self.accept('^') { "[^" } else { "[" };
        self.push(opening);
        for count in 0.. {
            let member = match self.next().ok_or("a [ is not closed; escape it")? {
                ']' if count > 0 => break,
                '[' => Escape::Class(self.class(depth + 1).map(|()| String::new())?),
                '&' if self.accept('&') => Escape::Class("&&".into()),
                '\\' => self.escape()?,
                other => Escape::Character(other),
            };
            match member {
                Escape::Class(class) => self.push(&class),
                Escape::Quoted(text) => {
                    text.chars().for_each(|character| self.push(&class_member(character)))
                }
                Escape::Character(first) => {
                    let range = self.range_end()?.map(|last| format!("[{}-{}]", code(first), code(last)));
                    self.push(&range.unwrap_or_else(|| class_member(first)));
                }
            }
        }
        self.push("]");
        Ok(())
    }

    fn range_end(&mut self) -> Result<Option<char>, String> {
        let mut ahead = self.rest.clone();
        if ahead.next() != Some('-') || matches!(ahead.next(), None | Some(']' | '[')) {
            return Ok(None);
        }
        match self.rest.nth(1) {
            Some('\\') => match self.escape()? {
                Escape::Character(last) => Ok(Some(last)),
                _ => Err("a range ends in a class".into()),
            },
            last => Ok(last),
        }
    }
}

fn code(character: char) -> String {
    format!(r"\x{{{:X}}}", u32::from(character))
}

/// `fancy-regex` hands these three on unescaped, and doubled they are operators.
fn class_member(character: char) -> String {
    if "-&~".contains(character) { format!("[{character}]") } else { code(character) }
}
