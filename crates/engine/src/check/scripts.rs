//! Judging a script, statement by statement, in a session of its own.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use regex::{Captures, Regex};
use skep_catalog::{CatalogError, Change, Database};
use skep_sql::StretchKind;

use super::{Checker, Finding, Verdict, regex};
use crate::commands::ddl::TemporaryTables;
use crate::{Error, ErrorClass, Request, Result, Session, Settings};

/// A rehearsed write has no rows, and a store that fails is not worth waiting for.
const OVERLAY: [(&str, &str); 2] = [("hive.error.on.empty.partition", "false"), ("skep.retries", "0")];

/// The names that statements would have defined, had they run.
pub(super) struct Undefined {
    /// Finds the name without a parser, which may be what refused the statement.
    definition: Regex,
    /// The file and line of each name's statement.
    places: HashMap<String, String>,
}

impl Undefined {
    pub(super) fn new() -> Result<Self> {
        let create = r"create\b.*?\b(?:table|view|function|macro|database|schema)(?:\s+if\s+not\s+exists)?";
        let definition =
            regex(&format!(r#"(?is)^(?:{create}|alter\b.*\brename\s+to)\s+(?:[\w`"]+\.)?[`"]?(\w+)"#))?;
        Ok(Self { definition, places: HashMap::new() })
    }
}

/// One script that is being judged. Later scripts see the tables that it leaves.
pub struct Script<'a> {
    checker: &'a mut Checker,
    session: Arc<Session>,
    name: &'a str,
    text: &'a str,
    /// The offset and line of the last statement taken.
    reached: (usize, u64),
    /// The place of a USE that failed, after which unqualified names are looked for in the wrong database.
    failed_use: Option<String>,
}

impl Checker {
    /// `settings` have keys as SET takes them.
    pub async fn script<'a>(
        &'a mut self,
        name: &'a str,
        text: &'a str,
        settings: Vec<(String, String)>,
    ) -> Result<Script<'a>> {
        let session = self.session(settings).await?;
        Ok(Script { checker: self, session, name, text, reached: (0, 1), failed_use: None })
    }
}

impl Script<'_> {
    /// Moves on to a later offset in the text, and gives its line.
    pub fn advance_to(&mut self, offset: usize) -> u64 {
        let passed = self.text.get(self.reached.0..offset).unwrap_or_default();
        self.reached = (offset, self.reached.1 + passed.matches('\n').count() as u64);
        self.reached.1
    }

    /// The finding for the statement that has been reached, with the line that it concerns.
    pub async fn judge(&mut self, sql: &str) -> (u64, Finding) {
        let line = self.reached.1;
        let unset = Unset::first_in(sql, &self.session.settings());
        let outcome = self.run(sql).await;
        let mut finding = match (&outcome, unset) {
            (outcome, Some(unset)) if unset.decides(outcome) => unset.finding(),
            (Ok(()), _) => Finding::RUNS,
            (Err(error), _) => self.excuse(error).unwrap_or_else(|| self.checker.wording.finding(error)),
        };
        self.remember(sql, outcome.is_ok(), line);
        let line = match outcome {
            Err(error) if finding.verdict == Verdict::WillNotRun => {
                self.locate(sql, &error, &mut finding).await
            }
            _ => line,
        };
        (line, finding)
    }

    pub async fn end(self) {
        TemporaryTables::drop_all(Arc::clone(&self.session)).await;
        self.session.close();
    }

    /// Without a real catalog, any database that a script names is taken to exist.
    async fn run(&self, sql: &str) -> Result<()> {
        let engine = &self.checker.engine;
        let mut assumed = Vec::new();
        loop {
            let Err(error) = submit(&self.session, sql).await else { return Ok(()) };
            let name = match root(&error) {
                Error::Catalog(CatalogError::DatabaseNotFound(name)) => name.to_lowercase(),
                _ => return Err(error),
            };
            if self.checker.has_catalog || assumed.contains(&name) {
                return Err(error);
            }
            let location = engine.warehouse().location().join(&format!("{name}.db"))?.to_string();
            let database = Database { name: name.clone(), location, ..Database::default() };
            engine.catalog().apply(&[Change::CreateDatabase(database)]).await?;
            assumed.push(name);
        }
    }

    /// For a name that is missing through no fault of this statement.
    fn excuse(&self, error: &Error) -> Option<Finding> {
        let (name, is_table) = match root(error) {
            Error::Catalog(CatalogError::TableNotFound(id)) => (id.name.clone(), true),
            Error::Catalog(CatalogError::FunctionNotFound(id)) => (id.name.clone(), false),
            Error::Catalog(CatalogError::DatabaseNotFound(name)) => (name.to_lowercase(), false),
            // DESCRIBE spells the name as it was written, at the end of its first sentence.
            Error::Classified(ErrorClass { name: "TABLE_OR_VIEW_NOT_FOUND", .. }, text) => {
                (text.split(". ").next()?.rsplit([' ', '.']).next()?.trim_matches('`').to_lowercase(), true)
            }
            _ if error.class() == ErrorClass::UNRESOLVED_ROUTINE => {
                (error.to_string().split('`').nth(1)?.rsplit('.').next()?.to_lowercase(), false)
            }
            _ => return None,
        };
        match self.checker.undefined.places.get(&name).or(self.failed_use.as_ref().filter(|_| is_table)) {
            Some(place) => {
                let reason = format!("It needs {name}, which depends on the statement at {place}");
                Some(Finding::not_judged("an earlier statement did not run", reason))
            }
            None if is_table && !self.checker.has_catalog => {
                let reason = format!("It parses, but no earlier statement creates {name}. Give --catalog");
                Some(Finding::not_judged("a table that no script creates", reason))
            }
            None => None,
        }
    }

    fn remember(&mut self, sql: &str, has_run: bool, line: u64) {
        let place = (!has_run).then(|| format!("{}:{line}", self.name));
        let Undefined { definition, places } = &mut self.checker.undefined;
        if sql.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("use")) {
            self.failed_use = place;
        } else if let Some(name) = definition.captures(sql).and_then(|found| found.get(1)) {
            let name = name.as_str().to_lowercase();
            match place {
                Some(place) => places.insert(name, place),
                None => places.remove(&name),
            };
        }
    }

    /// Turns a position in the statement into one in the file, and gives its line.
    async fn locate(&self, sql: &str, error: &Error, finding: &mut Finding) -> u64 {
        let ((offset, first_line), position) = (self.reached, &self.checker.wording.position);
        if !position.is_match(&finding.reason) {
            return first_line;
        }
        // A position that stays when the statement moves is in some other text.
        let moved = submit(&self.session, &format!("\n{sql}")).await.err();
        if moved.is_none_or(|moved| moved.to_string() == error.to_string()) {
            finding.reason += " (the position is in a view or function that the statement uses)";
            return first_line;
        }
        let indent = self.text[..offset].chars().rev().take_while(|c| *c != '\n').count() as u64;
        let mut line = first_line;
        let reason = position.replace(&finding.reason, |found: &Captures| {
            let [down, right] = [1, 2].map(|group| found[group].parse::<u64>().unwrap_or(1));
            line = first_line.saturating_add(down.saturating_sub(1));
            format!("line {line}, column {}", if down == 1 { right.saturating_add(indent) } else { right })
        });
        finding.reason = reason.into_owned();
        line
    }
}

async fn submit(session: &Arc<Session>, sql: &str) -> Result<()> {
    let overlay = OVERLAY.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    let operation = session.submit(Request { overlay, ..Request::new(sql) })?;
    let outcome = operation.outcome().await;
    operation.close();
    outcome.map(drop)
}

fn root(error: &Error) -> &Error {
    match error {
        Error::Shared(error) => root(error),
        error => error,
    }
}

/// A `${name}` without a value, which the scheduler that runs the script presumably gives it.
struct Unset {
    name: String,
    /// In a string it rarely makes a difference to the plan.
    is_quoted: bool,
}

impl Unset {
    /// One outside a string, if there is any.
    fn first_in(sql: &str, settings: &Settings) -> Option<Self> {
        let names = RefCell::new(Vec::new());
        let lookup = |name: &str| {
            let value = settings.variable(name).map(str::to_owned);
            names.borrow_mut().extend(value.is_none().then(|| name.to_owned()));
            value
        };
        let text = skep_sql::substitute(sql, lookup).ok().filter(|_| settings.substitutes_variables())?;
        let code = skep_sql::stretches(&text)
            .filter(|stretch| matches!(stretch.kind, StretchKind::Code | StretchKind::QuotedName));
        let bare: String = code.map(|stretch| stretch.text).collect();
        let unset = |name: String| Self { is_quoted: !bare.contains(&format!("${{{name}}}")), name };
        names.into_inner().into_iter().map(unset).min_by_key(|unset| (unset.is_quoted, !unset.is_hives_own()))
    }

    /// Hive fills these in by itself, and skep leaves them as they are.
    fn is_hives_own(&self) -> bool {
        self.name.starts_with("env:") || self.name.starts_with("system:")
    }

    /// Whether the outcome says nothing until the variable has a value.
    fn decides(&self, outcome: &Result<()>) -> bool {
        match outcome {
            Ok(()) => self.is_hives_own(),
            Err(error) if error.class() == ErrorClass::UNSUPPORTED_FEATURE => false,
            Err(error) => !self.is_quoted || error.to_string().contains("${"),
        }
    }

    fn finding(&self) -> Finding {
        let name = &self.name;
        let advice = match name.strip_prefix("hiveconf:") {
            _ if self.is_hives_own() => "skep does not fill it in. Use a hivevar instead".to_owned(),
            Some(key) => format!("Give --hiveconf {key}=VALUE"),
            None => format!("Give --hivevar {}=VALUE", name.trim_start_matches("hivevar:")),
        };
        Finding::not_judged("a variable has no value", format!("${{{name}}} has no value. {advice}"))
    }
}
