//! The parts of a URL, exactly as written, and form encoding.
//!
//! The `url` crate follows browsers, which repair and normalize; Hive and Spark follow `java.net.URI`,
//! for which a URL with a stray character has no parts.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::prelude::*;

pub fn functions() -> Vec<Function> {
    vec![
        Function::new(
            "parse_url",
            "A URL's HOST, PATH, QUERY (or one key of it), REF, PROTOCOL, FILE, AUTHORITY or USERINFO.",
        )
        .alias("try_parse_url")
        .takes(&[Text, Text], Utf8View, parse_url)
        .takes(&[Text, Text, Text], Utf8View, query_value),
        Function::new("url_encode", "A string encoded as in an HTML form.").takes(&[Text], Utf8View, encode),
        Function::new("url_decode", "A string decoded from the encoding of HTML forms.").takes(
            &[Text],
            Utf8View,
            |call| {
                decode(call, &|| {
                    call.fail("a % is not followed by two hexadecimal digits; try_url_decode gives NULL")
                })
            },
        ),
        Function::new("try_url_decode", "Like url_decode, but NULL for a malformed string.").takes(
            &[Text],
            Utf8View,
            |call| decode(call, &|| None),
        ),
    ]
}

#[derive(Default)]
struct Url<'a> {
    scheme: Option<&'a str>,
    authority: Option<&'a str>,
    /// The path and the query. A URL such as `mailto:a@b` has none.
    file: Option<&'a str>,
    fragment: Option<&'a str>,
}

fn cut(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

fn has_whole_escapes(text: &str) -> bool {
    let is_whole = |at: usize| {
        text.as_bytes().get(at + 1..at + 3).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit))
    };
    memchr::memchr_iter(b'%', text.as_bytes()).all(is_whole)
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let is_stray =
            |byte| matches!(byte, 0..=b' ' | b'"' | b'<' | b'>' | b'\\' | b'^' | b'`' | b'{'..=b'}' | 0x7f);
        let has_stray = text.bytes().fold(false, |found, byte| found | is_stray(byte))
            || (!text.is_ascii()
                && text.chars().any(|character| character.is_whitespace() || character.is_control()));
        let (mut rest, fragment) = cut(text, '#');
        if has_stray || !has_whole_escapes(text) || fragment.is_some_and(|fragment| fragment.contains('#')) {
            return None;
        }
        let mut url = Self { fragment, ..Self::default() };
        if let Some(colon) = rest.find([':', '/', '?']).filter(|at| rest[*at..].starts_with(':')) {
            let scheme = &rest[..colon];
            rest = &rest[colon + 1..];
            let is_scheme = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
                && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
            url.scheme = Some((is_scheme && !rest.is_empty()).then_some(scheme)?);
            if !rest.starts_with('/') {
                return Some(url);
            }
        }
        if let Some(located) = rest.strip_prefix("//") {
            let authority;
            (authority, rest) = located.split_at(located.find(['/', '?']).unwrap_or(located.len()));
            url.authority = Some(authority).filter(|authority| !authority.is_empty());
            url.authority.or(fragment).or(rest.get(..1))?;
        }
        url.file = Some(rest);
        (!cut(rest, '?').0.contains(['[', ']'])).then_some(url)
    }

    fn query(&self) -> Option<&'a str> {
        cut(self.file?, '?').1
    }

    /// The user and the host, if the authority names a server.
    fn server(&self) -> Option<(Option<&'a str>, &'a str)> {
        let authority = self.authority?;
        let (user, address) =
            authority.split_once('@').map_or((None, authority), |(user, rest)| (Some(user), rest));
        let bracketed = address.starts_with('[');
        let (host, port) =
            address.split_at(if bracketed { address.find(']')? + 1 } else { cut(address, ':').0.len() });
        let is_port = port.is_empty() || port.strip_prefix(':')?.bytes().all(|byte| byte.is_ascii_digit());
        (is_port && (bracketed || is_host_name(host))).then_some((user, host))
    }
}

fn is_host_name(host: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let name = host.strip_suffix('.').unwrap_or(host);
    match name.rsplit_once('.') {
        Some((_, top)) if top.starts_with(|first: char| first.is_ascii_digit()) => {
            host.split('.').count() == 4 && host.split('.').all(|number| number.parse::<u8>().is_ok())
        }
        _ => name.split('.').all(is_label),
    }
}

fn parse_url(call: &Call) -> Result<ArrayRef> {
    let parts = call.texts(1)?;
    call.slices(call.texts(0)?, |row, text| {
        let url = Url::parse(text)?;
        match parts.get(row)? {
            "HOST" => Some(url.server()?.1),
            "PATH" => Some(cut(url.file?, '?').0),
            "QUERY" => url.query(),
            "REF" => url.fragment,
            "PROTOCOL" => url.scheme,
            "FILE" => url.file,
            "AUTHORITY" => url.authority,
            "USERINFO" => url.server()?.0,
            _ => None,
        }
    })
}

fn query_value(call: &Call) -> Result<ArrayRef> {
    let (parts, keys) = (call.texts(1)?, call.texts(2)?);
    call.slices(call.texts(0)?, |row, text| {
        let key = keys.get(row).filter(|_| parts.get(row) == Some("QUERY"))?;
        Url::parse(text)?.query()?.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    })
}

fn encode(call: &Call) -> Result<ArrayRef> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'*').remove(b'-').remove(b'.').remove(b'_');
    let texts = call.texts(0)?;
    call.text(&mut |row, out| {
        out.extend(
            utf8_percent_encode(texts.get(row)?, ESCAPED)
                .map(|piece| if piece == "%20" { "+" } else { piece }),
        );
        call.allow_bytes(out.len())
    })
}

fn decode(call: &Call, malformed: &dyn Fn() -> Option<()>) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    call.utf8(&mut |row, out| {
        let text = texts.get(row)?;
        has_whole_escapes(text).then_some(()).or_else(malformed)?;
        for (index, word) in text.split('+').enumerate() {
            out.extend((index > 0).then_some(b' ').into_iter().chain(percent_decode_str(word)));
        }
        Some(())
    })
}
