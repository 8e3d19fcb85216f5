//! Lays out a finding as rustc lays out an error.

use std::collections::VecDeque;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use gridlane_ir::SourceLoc;

use crate::process::Mutex;

/// The newest sources that may be in no file, each with its name.
static TEXTS: Mutex<VecDeque<(&'static str, String)>> = Mutex::new(VecDeque::new());
/// A longer line is not quoted.
const LONGEST_LINE: usize = 1000;

/// Has places in `file` quote this text, until 32 MiB of others have come after it.
#[cfg(feature = "wgsl")]
pub(crate) fn keep_text(file: &'static str, text: &str) {
    let (mut texts, mut bytes) = (TEXTS.lock(), 0);
    texts.retain(|(name, text)| {
        bytes += text.len();
        *name != file && bytes <= 32 << 20
    });
    texts.push_front((file, text.to_owned()));
}

/// The line at this place if its text is kept, to follow a message.
pub(crate) fn quote_kept(place: SourceLoc) -> String {
    if TEXTS.lock().iter().all(|(name, _)| *name != place.file) {
        return String::new();
    }
    render(
        "",
        &[Note {
            place,
            callers: Vec::new(),
            text: String::new(),
        }],
        "",
    )
}

/// What happened at one place.
pub struct Note {
    /// Where.
    pub place: SourceLoc,
    /// The calls that led there, innermost first.
    pub callers: Vec<SourceLoc>,
    /// What.
    pub text: String,
}

/// `notes` says what happened at each place; the last is the one that the finding is about.
pub fn render(title: &str, notes: &[Note], help: &str) -> String {
    render_with(title, notes, help, source_line)
}

/// Writes one line of warning to standard error.
pub fn warn(message: &str) {
    show(&format!("gridlane: warning: {message}"));
}

/// Writes some text and a newline to standard error, or to a browser's console.
pub fn show(text: &str) {
    #[cfg(target_family = "wasm")]
    web_sys::console::warn_1(&text.into());
    // Test harnesses capture only `eprintln!`, which panics if nobody is reading.
    let _ = std::panic::catch_unwind(|| eprintln!("{text}"));
}

/// Writes what a kernel prints to standard output, or to a browser's console.
pub fn print(text: &str) {
    #[cfg(target_family = "wasm")]
    web_sys::console::log_1(&text.trim_end_matches('\n').into());
    // A closed pipe is no fault of the kernel's.
    let _ = std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes());
}

fn render_with(
    title: &str,
    notes: &[Note],
    help: &str,
    line_of: impl Fn(SourceLoc) -> Option<String>,
) -> String {
    let width = notes
        .iter()
        .map(|note| note.place.line.to_string().len())
        .max()
        .unwrap_or(1);
    let gutter = " ".repeat(width);
    let mut text = title.to_owned();
    for (
        at,
        Note {
            place,
            callers,
            text: note,
        },
    ) in notes.iter().rev().enumerate()
    {
        let (arrow, underline) = if at == 0 { ("-->", "^") } else { (":::", "-") };
        let _ = write!(text, "\n{gutter}{arrow} {place}\n{gutter} |\n");
        let _ = match line_of(*place).filter(|line| line.len() <= LONGEST_LINE) {
            Some(line) => {
                let column = line
                    .char_indices()
                    .nth((place.column as usize).saturating_sub(1));
                let (before, rest) = line.split_at(column.map_or(0, |(byte, _)| byte));
                let indent = " ".repeat(printable(before).chars().count());
                let (number, underline) = (place.line, underline.repeat(expression_len(rest)));
                write!(
                    text,
                    "{number:>width$} | {}\n{gutter} | {indent}{underline} {note}",
                    printable(&line)
                )
            }
            None => write!(text, "{gutter} | {note}"),
        };
        for caller in callers {
            let _ = write!(text, "\n{gutter} | called from {caller}");
        }
        let _ = write!(text, "\n{gutter} |");
    }
    if !help.is_empty() {
        let _ = write!(text, "\n{gutter} = help: {help}");
    }
    text
}

/// With tabs as spaces, so that underlines line up, and nothing that a terminal would obey.
fn printable(text: &str) -> String {
    text.trim_end_matches('\r')
        .replace('\t', "    ")
        .replace(char::is_control, "\u{fffd}")
}

/// The characters of the path, field accesses, indices and calls that `code` starts with; at least 1.
fn expression_len(code: &str) -> usize {
    let mut depth = 0;
    let continues = |c: &char| match c {
        '[' | '(' => {
            depth += 1;
            true
        }
        ']' | ')' => {
            depth -= 1;
            depth >= 0
        }
        _ => depth > 0 || c.is_alphanumeric() || matches!(c, '_' | '.' | ':'),
    };
    code.chars().take_while(continues).count().max(1)
}

/// `file!()` is relative to the root of the workspace, which is usually above the package, the binary or both.
fn source_line(place: SourceLoc) -> Option<String> {
    let line = (place.line as usize).checked_sub(1)?;
    if let Some((_, text)) = TEXTS.lock().iter().find(|(name, _)| *name == place.file) {
        return text.lines().nth(line).map(str::to_owned);
    }
    let starts = [
        std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from),
        std::env::current_exe().ok(),
        std::env::current_dir().ok(),
    ];
    let mut paths = starts
        .iter()
        .flatten()
        .flat_map(|start| start.ancestors())
        .map(|root| root.join(Path::new(place.file)));
    let source = std::fs::read(paths.find(|path| path.is_file())?).ok()?;
    String::from_utf8_lossy(&source)
        .lines()
        .nth(line)
        .map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(line: u32, column: u32) -> SourceLoc {
        SourceLoc {
            file: "src/k.rs",
            line,
            column,
        }
    }

    fn note(place: SourceLoc, callers: &[SourceLoc], text: &str) -> Note {
        let (callers, text) = (callers.to_vec(), text.to_owned());
        Note {
            place,
            callers,
            text,
        }
    }

    #[test]
    fn underlines_the_expression_past_tabs_and_wide_bytes() {
        let notes = [
            note(place(9, 2), &[place(20, 5), place(31, 9)], "first"),
            note(place(10, 10), &[], "second"),
        ];
        let line_of = |place: SourceLoc| {
            Some(
                if place.line == 9 {
                    "\ta[b[i] + 1] = 0;"
                } else {
                    "let é = (a[i]);\x1b"
                }
                .to_owned(),
            )
        };
        let expected = "\
title
  --> src/k.rs:10:10
   |
10 | let é = (a[i]);\u{fffd}
   |          ^^^^ second
   |
  ::: src/k.rs:9:2
   |
 9 |     a[b[i] + 1] = 0;
   |     ----------- first
   | called from src/k.rs:20:5
   | called from src/k.rs:31:9
   |
   = help: mend it";
        assert_eq!(render_with("title", &notes, "mend it", line_of), expected);
    }

    #[test]
    fn a_missing_or_changed_file_still_gives_the_place() {
        let notes = [note(place(3, 400), &[], "here")];
        assert_eq!(
            render_with("t", &notes, "h", |_| None),
            "t\n --> src/k.rs:3:400\n  |\n  | here\n  |\n  = help: h"
        );
        assert!(render_with("t", &notes, "h", |_| Some(String::new())).contains("^ here"));
        assert_eq!(source_line(SourceLoc::UNKNOWN), None);
        let this = SourceLoc {
            file: file!(),
            line: line!(),
            column: 1,
        };
        assert!(source_line(this).unwrap().contains("line!()"));
    }
}
