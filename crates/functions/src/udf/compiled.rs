//! Patterns, paths and formats, compiled once and then found again by their text.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::thread::LocalKey;

use datafusion::common::Result;

use super::{Call, Texts};

/// A cache is emptied when it has this many entries, or their sources this many bytes.
const CAPACITY: usize = 64;
const CAPACITY_BYTES: usize = 1 << 20;

/// What one thread has compiled. Functions are shared by all statements and so keep no state of their
/// own; a cache for each thread also spares the lock.
pub struct Cache<T>(RefCell<HashMap<Box<str>, Rc<T>>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T> Cache<T> {
    pub fn get(&self, source: &str, compile: fn(&str) -> Result<T>) -> Result<Rc<T>> {
        if let Some(found) = self.0.borrow().get(source) {
            return Ok(Rc::clone(found));
        }
        let compiled = Rc::new(compile(source)?);
        let mut entries = self.0.borrow_mut();
        if entries.len() == CAPACITY
            || entries.keys().map(|source| source.len()).sum::<usize>() > CAPACITY_BYTES
        {
            entries.clear();
        }
        entries.insert(source.into(), Rc::clone(&compiled));
        Ok(compiled)
    }
}

/// A string argument read in its compiled form.
pub struct Compiled<'a, T: 'static> {
    call: &'a Call,
    sources: Texts<'a>,
    cache: &'static LocalKey<Cache<T>>,
    compile: fn(&str) -> Result<T>,
    last: Option<(&'a str, Rc<T>)>,
}

impl<'a, T> Compiled<'a, T> {
    pub fn new(
        call: &'a Call,
        sources: Texts<'a>,
        cache: &'static LocalKey<Cache<T>>,
        compile: fn(&str) -> Result<T>,
    ) -> Self {
        Self { call, sources, cache, compile, last: None }
    }

    /// `None` for NULL. Text that does not compile fails the call.
    #[inline]
    pub fn get(&mut self, row: usize) -> Option<&T> {
        if !self.sources.is_constant() || self.last.is_none() {
            self.load(row)?;
        }
        self.last.as_ref().map(|(_, compiled)| &**compiled)
    }

    fn load(&mut self, row: usize) -> Option<()> {
        let source = self.sources.get(row)?;
        if self.last.as_ref().is_none_or(|(last, _)| *last != source) {
            let compiled = self.cache.with(|cache| cache.get(source, self.compile));
            self.last = Some((source, self.call.check(compiled)?));
        }
        Some(())
    }
}
