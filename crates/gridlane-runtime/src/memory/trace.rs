//! Allocation traces: the order and size of a program's allocations, one event a line.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Write as _;
use std::io::{self, BufRead, Write};
use std::iter::Peekable;
use std::path::Path;

use super::Event;
use crate::process::TraceFile;

/// With the version after it, a comment that readers of plain traces skip.
const HEADER: &str = "gridlane-trace";
const VERSION: u64 = 1;
/// Bytes in a line, comments included.
const MAX_LINE: usize = 64 << 10;
const MAX_EVENTS: usize = 1 << 28;
/// Bytes allocated by all events together.
const MAX_ALLOCATED: u64 = 1 << 60;

/// What is wrong with a trace, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
#[non_exhaustive]
pub struct TraceError {
    /// Counts from 1.
    pub line: u64,
    /// The cause and the remedy.
    pub problem: String,
}

/// A trace in which every free follows its allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    events: Vec<Event>,
    peak_buffers: usize,
    peak_live: u64,
    allocated: u64,
}

impl Trace {
    /// Reads and checks a whole trace.
    pub fn read(input: impl BufRead) -> Result<Self, TraceError> {
        let mut input = input.bytes().peekable();
        let mut reader = Reader::default();
        let mut text = Vec::new();
        for line in 1.. {
            let fail = |problem| TraceError { line, problem };
            if input.peek().is_none() {
                break;
            }
            read_line(&mut input, &mut text)
                .map_err(|error| fail(format!("cannot be read: {error}")))?;
            if line == 1 && (text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff")) {
                return Err(fail("the file is UTF-16; save it as UTF-8".into()));
            }
            if text.len() > MAX_LINE {
                return Err(fail(format!(
                    "longer than {MAX_LINE} bytes; is this a trace?"
                )));
            }
            let text = text
                .strip_prefix(b"\xef\xbb\xbf")
                .filter(|_| line == 1)
                .unwrap_or(&text);
            reader.line(text, line).map_err(fail)?;
        }
        Ok(reader.trace)
    }

    /// The events in order.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The most buffers that exist at once.
    pub fn peak_buffers(&self) -> usize {
        self.peak_buffers
    }

    /// The most bytes that are live at once.
    pub fn peak_live(&self) -> u64 {
        self.peak_live
    }

    /// The bytes of all allocations together.
    pub fn allocated(&self) -> u64 {
        self.allocated
    }
}

/// Reads up to LF, CRLF or a lone CR, or until the line is too long. A CR that did not end a line
/// would let a comment at the top swallow the whole trace.
fn read_line(input: &mut Peekable<io::Bytes<impl BufRead>>, text: &mut Vec<u8>) -> io::Result<()> {
    text.clear();
    while text.len() <= MAX_LINE {
        match input.next().transpose()? {
            None | Some(b'\n') => break,
            Some(b'\r') => {
                input.next_if(|next| matches!(next, Ok(b'\n')));
                break;
            }
            Some(byte) => text.push(byte),
        }
    }
    Ok(())
}

/// What last happened to an id.
enum Seen {
    Live { line: u64, buffer: u32, bytes: u64 },
    Freed { line: u64 },
}

#[derive(Default)]
struct Reader {
    trace: Trace,
    ids: HashMap<u64, Seen>,
    unused: Vec<u32>,
    live: u64,
}

impl Reader {
    fn line(&mut self, text: &[u8], line: u64) -> Result<(), String> {
        let (code, comment) = text.split_at(
            text.iter()
                .position(|&byte| byte == b'#')
                .unwrap_or(text.len()),
        );
        if code.trim_ascii().is_empty() {
            return check_version(comment.get(1..).unwrap_or_default());
        }
        let mut words = words(code);
        match [words.next(), words.next(), words.next(), words.next()] {
            [Some(b"a"), Some(id), Some(bytes), None] => self.allocate(
                number(id, "an id")?,
                number(bytes, "a size in bytes")?,
                line,
            ),
            [Some(b"f"), Some(id), None, _] => self.free(number(id, "an id")?, line),
            _ => Err(format!(
                "expected `a ID BYTES`, `f ID` or a `#` comment, not {}",
                quote(code)
            )),
        }
    }

    fn allocate(&mut self, id: u64, bytes: u64, line: u64) -> Result<(), String> {
        let trace = &mut self.trace;
        trace.allocated = (trace.allocated.checked_add(bytes))
            .filter(|&total| total <= MAX_ALLOCATED)
            .ok_or("the allocations add up to more than 2^60 bytes; check this size")?;
        let buffer = self.unused.pop().unwrap_or_else(|| {
            trace.peak_buffers += 1;
            trace.peak_buffers as u32 - 1
        });
        if let Some(Seen::Live { line, .. }) = self.ids.insert(
            id,
            Seen::Live {
                line,
                buffer,
                bytes,
            },
        ) {
            return Err(format!(
                "id {id} is still live from line {line}; free it, or use another"
            ));
        }
        self.live += bytes;
        trace.peak_live = trace.peak_live.max(self.live);
        self.push(Event::Allocate { buffer, bytes })
    }

    fn free(&mut self, id: u64, line: u64) -> Result<(), String> {
        let Entry::Occupied(mut seen) = self.ids.entry(id) else {
            return Err(format!("unknown id {id}: no earlier line allocates it"));
        };
        match seen.insert(Seen::Freed { line }) {
            Seen::Freed { line } => Err(format!("double free of id {id}, freed on line {line}")),
            Seen::Live { buffer, bytes, .. } => {
                self.live -= bytes;
                self.unused.push(buffer);
                self.push(Event::Free { buffer })
            }
        }
    }

    fn push(&mut self, event: Event) -> Result<(), String> {
        if self.trace.events.len() == MAX_EVENTS {
            return Err(format!(
                "more than {MAX_EVENTS} events; record a shorter run"
            ));
        }
        self.trace.events.push(event);
        Ok(())
    }
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
}

fn check_version(comment: &[u8]) -> Result<(), String> {
    let mut words = words(comment);
    if words.next() != Some(HEADER.as_bytes()) {
        return Ok(());
    }
    match words.next().map(|word| number(word, "a version")) {
        Some(Ok(version)) if version != VERSION => Err(format!(
            "the trace is of version {version}, and this Gridlane reads version {VERSION}; \
             use the Gridlane that recorded it"
        )),
        _ => Ok(()),
    }
}

fn number(word: &[u8], what: &str) -> Result<u64, String> {
    let digit = |value: u64, byte: &u8| {
        value
            .checked_mul(10)?
            .checked_add(char::from(*byte).to_digit(10)?.into())
    };
    word.iter().try_fold(0, digit).ok_or_else(|| {
        format!(
            "{} is not {what}; write a decimal number from 0 to 2^64 - 1",
            quote(word)
        )
    })
}

/// The start of a bad line, safe to print on a terminal.
fn quote(text: &[u8]) -> String {
    let text = text.trim_ascii();
    let shown = String::from_utf8_lossy(&text[..text.len().min(40)]);
    format!("{shown:?}{}", if text.len() > 40 { "..." } else { "" })
}

/// Writes events as they come, unbuffered, so that the file is whole however the program ends.
#[derive(Default)]
pub(super) struct Recorder {
    output: TraceFile,
    /// The id in the file of each buffer, by its number.
    ids: Vec<u64>,
    next_id: u64,
}

impl Recorder {
    /// Empties the file, unless this process has recorded to it: a program that closes its device
    /// and opens another gets one trace of both.
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut output = TraceFile::open(path, true)?;
        if let Some(file) = output.file() {
            file.write_all(format!("# {HEADER} {VERSION}\n").as_bytes())?;
        }
        Ok(Self {
            output,
            ids: Vec::new(),
            next_id: 0,
        })
    }

    /// Fails at most once, with a warning for the user.
    pub fn write(&mut self, events: &[Event]) -> Result<(), String> {
        let Some(file) = self.output.file() else {
            return Ok(());
        };
        let mut text = String::new();
        for event in events {
            let _ = match *event {
                Event::Allocate { buffer, bytes } => {
                    let (index, id) = (buffer as usize, self.next_id);
                    self.ids.resize(self.ids.len().max(index + 1), 0);
                    self.ids[index] = id;
                    self.next_id += 1;
                    writeln!(text, "a {id} {bytes}")
                }
                Event::Free { buffer } => writeln!(text, "f {}", self.ids[buffer as usize]),
            };
        }
        file.write_all(text.as_bytes()).map_err(|error| {
            self.output.give_up();
            format!(
                "the memory trace {} ends early: {error}",
                self.output.path().display()
            )
        })
    }
}
