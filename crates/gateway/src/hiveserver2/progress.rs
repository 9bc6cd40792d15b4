//! What a client is told of a statement that takes a while: its log, and the table that beeline draws in place.
//!
//! Beeline draws nothing until it has printed a line of the log, so a slow statement's log begins with one.

use std::time::{Duration, UNIX_EPOCH};

use skep_engine::{Operation, Progress, StageProgress, State};
use skep_thrift::hiveserver2::{ProgressState, ProgressTable};

/// A statement that ends sooner adds nothing to its log.
const SLOW: Duration = Duration::from_millis(400);
const FIRST_LINE_AFTER: Duration = Duration::from_secs(2);
/// Beeline's layout needs exactly nine.
const HEADINGS: [&str; 9] = ["STAGE", "PLACE", "STATUS", "TASKS", "ROWS OUT", "READ", "CPU", "SPILL", "TRY"];
/// Beeline can redraw only what fits on the screen.
const SHOWN_STAGES: usize = 16;

#[derive(Default)]
pub(super) struct Reporter {
    lines: Vec<String>,
    /// How many of them are the engine's.
    copied: usize,
    /// Between the opening line and the closing one: the statement's age at the next line of progress.
    next_line: Option<Duration>,
    has_table: bool,
}

impl Reporter {
    /// The whole log so far. A client that draws no table gets its progress here, ever more seldom.
    pub(super) fn log(&mut self, operation: &Operation) -> &[String] {
        let is_running = matches!(operation.state(), State::Running);
        let news = operation.log(self.copied);
        self.copied += news.len();
        if !is_running && self.next_line.is_none() {
            self.lines.extend(news);
            return &self.lines;
        }
        let progress = operation.progress();
        if self.next_line.is_none() && progress.elapsed >= SLOW {
            self.lines.push(format!("Statement {} was submitted", operation.id()));
            self.next_line = Some(FIRST_LINE_AFTER);
        }
        self.lines.extend(news);
        if !is_running {
            self.lines.push(line(&progress));
            self.next_line = None;
        } else if !self.has_table && self.next_line.is_some_and(|due| progress.elapsed >= due) {
            self.lines.push(line(&progress));
            self.next_line = Some(progress.elapsed.mul_f64(1.1) + FIRST_LINE_AFTER);
        }
        &self.lines
    }

    /// Absent until a plan runs, which lets beeline print the log meanwhile. The last table is sent once, since
    /// driver 2.3 asks again before every row.
    pub(super) fn table(&mut self, operation: &Operation, state: &State) -> Option<ProgressTable> {
        let is_running = matches!(state, State::Running);
        if !is_running && !std::mem::take(&mut self.has_table) {
            return None;
        }
        let progress = operation.progress();
        if progress.stages.is_empty() {
            return None;
        }
        self.has_table = is_running;
        let hidden = progress.stages.len().saturating_sub(SHOWN_STAGES);
        let stages = progress.stages.iter().zip(1..).skip(hidden);
        let rows =
            stages.map(|(stage, number)| row(number, stage, state, progress.attempts).map(Into::into).into());
        let started = progress.submitted.duration_since(UNIX_EPOCH).unwrap_or_default();
        Some(ProgressTable {
            headings: HEADINGS.map(Into::into).into(),
            rows: rows.collect(),
            fraction: if matches!(state, State::Finished) { 1.0 } else { progress.fraction.unwrap_or(0.0) },
            state: if is_running { ProgressState::UNDER_WAY } else { ProgressState::COMPLETE },
            footer: format!("STAGES: {}", progress.stages.len()).into(),
            started_millis: i64::try_from(started.as_millis()).unwrap_or_default(),
        })
    }
}

fn line(progress: &Progress) -> String {
    let share = progress.fraction.map(|fraction| format!(", {}", percent(fraction))).unwrap_or_default();
    format!("{:.1} s{share}: {}", progress.elapsed.as_secs_f64(), progress.summary())
}

fn row(number: usize, stage: &StageProgress, state: &State, attempts: u32) -> [String; 9] {
    let status = match state {
        State::Running | State::Finished if stage.has_ended => "DONE",
        State::Running | State::Finished => "RUNNING",
        _ => "STOPPED",
    };
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    [
        // The heading of this column alone is set to the right.
        format!("{number:>16}"),
        if stage.is_on_executors { "executors" } else { "server" }.to_owned(),
        status.to_owned(),
        stage.tasks.to_string(),
        or_dash(stage.rows.map(short)),
        or_dash(stage.share_read().map(percent)),
        format!("{:.1}s", stage.compute.as_secs_f64()),
        short(stage.spilled_bytes),
        attempts.to_string(),
    ]
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 100.0).floor())
}

/// In at most six characters.
fn short(number: u64) -> String {
    let units = [(1e12, 'T'), (1e9, 'G'), (1e6, 'M'), (1e3, 'K')];
    match units.into_iter().find(|(size, _)| number as f64 >= *size) {
        Some((size, unit)) => format!("{:.1}{unit}", (number as f64 / size * 10.0).floor() / 10.0),
        None => number.to_string(),
    }
}
