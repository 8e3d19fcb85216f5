//! What every subcommand prints with: results on standard output, progress on a terminal.

use std::io::{self, IsTerminal, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Why a subcommand stopped. Any error converts to `Failed`.
#[derive(Debug)]
pub enum Failure {
    /// Exit status 1.
    Failed(String),
    /// Exit status 2.
    Usage(String),
}

impl Failure {
    /// Says which part of the work failed.
    pub fn within(self, part: &str) -> Self {
        match self {
            Self::Failed(message) => Self::Failed(format!("{part}: {message}")),
            usage @ Self::Usage(_) => usage,
        }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Standard output, in the form that the user asked for.
pub struct Output {
    json: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json }
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    /// Prints a result in one of its two forms.
    pub fn report(&self, json: &serde_json::Value, for_people: &str) -> Result<(), Failure> {
        if self.json {
            self.text(&json.to_string())
        } else {
            self.text(for_people)
        }
    }

    /// Prints lines of text. A reader that has seen enough and closed the pipe is no failure.
    pub fn text(&self, text: &str) -> Result<(), Failure> {
        let mut stdout = io::stdout().lock();
        match writeln!(stdout, "{}", text.trim_end()).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::Failed(
                format!("cannot write to standard output: {error}"),
            )),
            _ => Ok(()),
        }
    }
}

/// Advice for someone at a terminal.
pub fn note(text: &str) {
    if io::stderr().is_terminal() {
        let _ = writeln!(io::stderr(), "note: {text}");
    }
}

/// A bar of `steps` steps on standard error. It shows only on a terminal, and goes when dropped.
pub fn progress(steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(steps)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}

/// Lines up `rows`. The first `text_columns` columns go to the left, and the rest to the right.
pub fn table<const N: usize>(rows: &[[String; N]], text_columns: usize) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        let lengths = rows.iter().map(|row| row[column].chars().count());
        lengths.max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate();
        let cells = cells.map(|(column, (cell, width))| {
            if column < text_columns {
                format!("{cell:<width$}")
            } else {
                format!("{cell:>width$}")
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Text from a file, fit for one cell of a terminal's table.
pub fn plain(text: &str) -> String {
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    text.chars().map(printable).take(120).collect()
}
