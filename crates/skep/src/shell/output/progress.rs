//! The progress bar, which only a terminal gets.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::{printable, tell};

/// A statement that ends sooner draws nothing.
const DELAY: Duration = Duration::from_millis(300);
const STEPS: u64 = 1000;
const WITH_FRACTION: &str = "[{bar:30}] {percent:>3}% {elapsed} {wide_msg}";
const WITHOUT_FRACTION: &str = "{spinner} {elapsed} {wide_msg}";

pub(super) struct Bar {
    /// Absent if there is to be no bar, or no more.
    started: Option<Instant>,
    drawn: Option<ProgressBar>,
}

impl Bar {
    pub(super) fn new(is_wanted: bool) -> Self {
        Self { started: is_wanted.then(Instant::now), drawn: None }
    }

    pub(super) fn show(&mut self, fraction: Option<f64>, summary: &str) {
        let Some(elapsed) = self.started.map(|it| it.elapsed()).filter(|elapsed| *elapsed >= DELAY) else {
            return;
        };
        let bar = self.drawn.get_or_insert_with(|| ProgressBar::new(STEPS).with_elapsed(elapsed));
        let template = if fraction.is_some() { WITH_FRACTION } else { WITHOUT_FRACTION };
        if let Ok(style) = ProgressStyle::with_template(template) {
            bar.set_style(style.progress_chars("=> "));
        }
        bar.set_message(printable(summary.to_owned()));
        bar.set_position((fraction.unwrap_or_default() * STEPS as f64) as u64);
        bar.tick();
    }

    /// Writes a line to standard error, above the bar.
    pub(super) fn print(&self, line: &str) {
        match &self.drawn {
            Some(bar) => bar.suspend(|| tell(line)),
            None => tell(line),
        }
    }

    pub(super) fn end(&mut self) {
        self.started = None;
        if let Some(bar) = self.drawn.take() {
            bar.finish_and_clear();
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.end();
    }
}
