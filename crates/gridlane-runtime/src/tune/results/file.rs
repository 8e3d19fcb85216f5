//! A file of results as text, however an editor or a shell has saved it.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use crate::json::{self, Event};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Windows PowerShell writes UTF-16 when it joins files.
#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16 { big_endian: bool },
}

impl Encoding {
    /// By the mark at the start of a file that has just been opened.
    fn of(file: &File) -> io::Result<Self> {
        let mut mark = Vec::new();
        file.take(2).read_to_end(&mut mark)?;
        Ok(match mark[..] {
            [0xff, 0xfe] => Self::Utf16 { big_endian: false },
            [0xfe, 0xff] => Self::Utf16 { big_endian: true },
            _ => Self::Utf8,
        })
    }

    fn decode(self, bytes: &[u8]) -> String {
        let unit = match self {
            Self::Utf8 => return String::from_utf8_lossy(bytes).into_owned(),
            Self::Utf16 { big_endian: true } => u16::from_be_bytes,
            Self::Utf16 { big_endian: false } => u16::from_le_bytes,
        };
        let units = bytes.as_chunks().0.iter().copied().map(unit);
        String::from_utf16_lossy(&units.collect::<Vec<_>>())
    }

    fn encode(self, text: &str) -> Vec<u8> {
        let bytes = match self {
            Self::Utf8 => return text.into(),
            Self::Utf16 { big_endian: true } => u16::to_be_bytes,
            Self::Utf16 { big_endian: false } => u16::to_le_bytes,
        };
        text.encode_utf16().flat_map(bytes).collect()
    }
}

/// The whole lines in about the last `most` bytes of a file.
pub(super) fn read_end(path: &Path, most: u64) -> io::Result<String> {
    // Opening a pipe would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let encoding = Encoding::of(&file)?;
    let skipped = (file.metadata()?.len().saturating_sub(most)).next_multiple_of(2);
    file.seek(SeekFrom::Start(skipped))?;
    file.take(most).read_to_end(&mut bytes)?;
    let mut text = encoding.decode(&bytes);
    if skipped > 0 {
        text.drain(..text.find('\n').unwrap_or(text.len()));
    }
    Ok(text)
}

/// Adds a line with one write, and gives the file's length.
pub(super) fn append(mut options: OpenOptions, path: &Path, line: &str) -> io::Result<u64> {
    let mut file = options.read(true).append(true).create(true).open(path)?;
    let (length, mut encoding, mut gap) = (file.seek(SeekFrom::End(0))?, Encoding::Utf8, "");
    if length > 0 {
        file.rewind()?;
        encoding = Encoding::of(&file)?;
        let (newline, mut last) = (encoding.encode("\n"), Vec::new());
        file.seek(SeekFrom::Start(length.saturating_sub(newline.len() as u64)))?;
        (&file).take(newline.len() as u64).read_to_end(&mut last)?;
        // An editor may leave the last line open, and a writer that was killed half a line.
        gap = if last == newline { "" } else { "\n" };
    }
    let bytes = encoding.encode(&format!("{gap}{line}"));
    file.write_all(&bytes)?;
    Ok(length + bytes.len() as u64)
}

fn is_blank(character: char) -> bool {
    character.is_whitespace() || character == BYTE_ORDER_MARK
}

/// The JSON values of a line, and `None` for anything else. A line has several if `cat` has joined
/// files whose last lines were open.
pub(super) fn values(mut line: &str) -> impl Iterator<Item = Option<Vec<Event<'_>>>> {
    std::iter::from_fn(move || {
        let rest = std::mem::take(&mut line).trim_start_matches(is_blank);
        (!rest.is_empty()).then(|| {
            let value;
            (value, line) = json::read(rest)?;
            Some(value)
        })
    })
}
