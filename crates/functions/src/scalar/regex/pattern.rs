//! A compiled Java regular expression, run by the simplest engine that is enough for it.

use std::cell::RefCell;
use std::ops::{ControlFlow, Range};

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use memchr::memmem::Finder;

use super::margins;
use super::translate::{Translation, translate};

const MAX_PATTERN_BYTES: usize = 1 << 18;
/// How far the backtracking engine goes in one search before it gives up.
const BACKTRACK_LIMIT: usize = 10_000_000;

/// Where the whole match and then each group are in the text.
pub type Groups = [Option<Range<usize>>];

/// A pattern in the syntax of `java.util.regex`. It keeps scratch space, so each thread needs its own.
pub struct JavaRegex {
    engine: Engine,
    /// For the rare text on which `engine`'s anchors would be wrong.
    exact: Option<Engine>,
    names: Vec<(String, usize)>,
    groups: RefCell<Vec<Option<Range<usize>>>>,
    group_count: usize,
}

enum Engine {
    Literal(Box<Finder<'static>>),
    Linear(regex::Regex, RefCell<regex::CaptureLocations>),
    /// With the bytes of a match before and after its one group.
    Framed(regex::Regex, (usize, usize)),
    Backtracking(Box<fancy_regex::Regex>),
}

impl JavaRegex {
    pub fn compile(pattern: &str) -> Result<Self> {
        Self::build(pattern).map_err(|reason| {
            let reason = reason.lines().last().unwrap_or_default().trim_start_matches("error: ");
            exec_datafusion_err!("'{pattern:.200}' is not a usable regular expression: {reason}")
        })
    }

    fn build(pattern: &str) -> Result<Self, String> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(format!("it is longer than {MAX_PATTERN_BYTES} bytes"));
        }
        let quick = translate(pattern, false)?;
        let exact = || Engine::new(&Translation { backtracks: true, ..translate(pattern, true)? });
        let (engine, exact) = match literal(pattern) {
            Some(text) => (Engine::Literal(Box::new(Finder::new(&text).into_owned())), None),
            None if quick.backtracks => (exact()?, None),
            None => (Engine::new(&quick)?, quick.has_line_anchors.then(exact).transpose()?),
        };
        let groups = RefCell::new(vec![None; quick.group_count + 1]);
        Ok(Self { engine, exact, names: quick.names, groups, group_count: quick.group_count })
    }

    /// Not counting the whole match.
    pub fn group_count(&self) -> usize {
        self.group_count
    }

    pub(super) fn group_named(&self, name: &str) -> Option<usize> {
        self.names.iter().find(|(known, _)| known == name).map(|(_, group)| *group)
    }

    #[inline]
    fn engine_for(&self, text: &str) -> &Engine {
        match &self.exact {
            Some(exact)
                if text.is_empty() || text.ends_with(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']) =>
            {
                exact
            }
            _ => &self.engine,
        }
    }

    /// Whether the pattern matches anywhere in `text`.
    pub fn is_match(&self, text: &str) -> Result<bool> {
        match self.engine_for(text) {
            Engine::Literal(finder) => Ok(finder.find(text.as_bytes()).is_some()),
            Engine::Linear(regex, _) | Engine::Framed(regex, _) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => regex.is_match(text).map_err(gave_up),
        }
    }

    /// Visits the matches as Java's `find` does. Only the whole match is filled in unless `with_groups`.
    #[inline]
    pub fn each_match(
        &self,
        text: &str,
        with_groups: bool,
        mut visit: impl FnMut(Range<usize>, &Groups) -> ControlFlow<()>,
    ) -> Result<()> {
        let (engine, mut groups, mut from) = (self.engine_for(text), self.groups.borrow_mut(), 0);
        while let Some(found) = engine.find(text, from, with_groups && self.group_count > 0, &mut groups)? {
            from = found.end;
            groups[0] = Some(found.clone());
            if visit(found.clone(), &groups).is_break() {
                break;
            }
            if found.is_empty() {
                let Some(next) = text[from..].chars().next() else { break };
                from += next.len_utf8();
            }
        }
        Ok(())
    }
}

impl Engine {
    fn new(translation: &Translation) -> Result<Self, String> {
        if translation.backtracks {
            let regex =
                fancy_regex::RegexBuilder::new(&translation.pattern).backtrack_limit(BACKTRACK_LIMIT).build();
            return regex.map(|regex| Self::Backtracking(Box::new(regex))).map_err(|error| error.to_string());
        }
        let regex = regex::Regex::new(&translation.pattern).map_err(|error| error.to_string())?;
        // A group that is repeated no times still has its number, but is gone from the parsed pattern.
        if let Some(margins) =
            margins::of_only_group(&translation.pattern).filter(|_| translation.group_count == 1)
        {
            return Ok(Self::Framed(regex, margins));
        }
        let locations = RefCell::new(regex.capture_locations());
        Ok(Self::Linear(regex, locations))
    }

    #[inline]
    fn find(
        &self,
        text: &str,
        from: usize,
        with_groups: bool,
        groups: &mut Groups,
    ) -> Result<Option<Range<usize>>> {
        Ok(match self {
            Self::Literal(finder) => {
                finder.find(&text.as_bytes()[from..]).map(|at| from + at..from + at + finder.needle().len())
            }
            Self::Framed(regex, (before, after)) => regex.find_at(text, from).map(|found| {
                groups[1..].fill(Some(found.start() + before..found.end() - after));
                found.range()
            }),
            Self::Linear(regex, _) if !with_groups => regex.find_at(text, from).map(|found| found.range()),
            Self::Linear(regex, locations) => {
                let mut locations = locations.borrow_mut();
                let found = regex.captures_read_at(&mut locations, text, from);
                for (number, group) in groups.iter_mut().enumerate() {
                    *group = locations.get(number).map(|(start, end)| start..end);
                }
                found.map(|found| found.range())
            }
            Self::Backtracking(regex) => {
                regex.captures_from_pos(text, from).map_err(gave_up)?.and_then(|found| {
                    for (number, group) in groups.iter_mut().enumerate() {
                        *group = found.get(number).map(|group| group.range());
                    }
                    found.get(0).map(|whole| whole.range())
                })
            }
        })
    }
}

fn gave_up(_: fancy_regex::Error) -> DataFusionError {
    exec_datafusion_err!(
        "the regular expression backtracks too much; simplify its look-around or back-references"
    )
}

/// The one text that a pattern without operators matches.
fn literal(pattern: &str) -> Option<String> {
    let (mut text, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        text.push(match character {
            '\\' => characters.next().filter(|escaped| !escaped.is_ascii_alphanumeric())?,
            _ if ".$|()[{^?*+".contains(character) => return None,
            _ => character,
        });
    }
    (!text.is_empty()).then_some(text)
}
