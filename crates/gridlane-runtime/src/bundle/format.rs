//! A bundle's bytes. Numbers are little-endian, and a *field* is a 32-bit length and so many bytes.
//!
//! The header is [`MAGIC`], the version, the body's length in 64 bits, and its 128-bit XXH3. The body is a
//! field with the release, and then the entries. Bytes after it are what a killed writer left.

use std::ops::Range;

use crate::digest::checksum;

const MAGIC: &[u8; 16] = b"gridlane-bundle\n";
const VERSION: u32 = 1;
pub(super) const HEADER_BYTES: usize = MAGIC.len() + 4 + 8 + 16;
pub(super) const MAX_BYTES: u64 = 1 << 30;
pub(super) const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Why some bytes are not used as a bundle.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    /// They do not start as one does.
    #[error("it is not a bundle of kernels")]
    Foreign,
    /// They are cut short, or do not match their checksum.
    #[error("it is damaged")]
    Damaged,
    /// They are too many.
    #[error("it is larger than the limit of {} GiB", MAX_BYTES >> 30)]
    TooLarge,
    /// The text says which.
    #[error("it was made by another release of Gridlane ({0})")]
    OtherRelease(String),
}

/// What a bundle says of one binary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    /// The kernel's name.
    pub kernel: String,
    /// What runs it, such as `avx2` or `sm_90`.
    pub target: String,
    /// What made it, such as `llvm 22`.
    pub compiler: String,
    /// The plane that its device had, or 0 if the settings chose that.
    pub plane_dim: u32,
    /// Stands for the source of the back end that made it.
    pub build: u128,
    /// Stands for all that the compiler was given.
    pub key: u128,
}

/// What a bundle's bytes hold.
#[derive(Debug, Default)]
pub struct Contents {
    /// In the order of their writing, each with the place of its binary.
    pub entries: Vec<(Label, Range<usize>)>,
    /// Where the body ends, or 0 if there are no bytes.
    pub(super) end: usize,
}

struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Reader<'_> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let array = *self.bytes[self.at..].first_chunk()?;
        self.at += N;
        Some(array)
    }

    fn field(&mut self) -> Option<Range<usize>> {
        let len = u32::from_le_bytes(self.array()?) as usize;
        let start = self.at;
        self.at += self.bytes[start..].get(..len)?.len();
        Some(start..self.at)
    }

    fn text(&mut self) -> Option<String> {
        let field = self.field()?;
        str::from_utf8(&self.bytes[field]).ok().map(String::from)
    }

    fn entry(&mut self) -> Option<(Label, Range<usize>)> {
        let label = Label {
            kernel: self.text()?,
            target: self.text()?,
            compiler: self.text()?,
            plane_dim: u32::from_le_bytes(self.array()?),
            build: u128::from_le_bytes(self.array()?),
            key: u128::from_le_bytes(self.array()?),
        };
        Some((label, self.field()?))
    }

    /// Checks the body, and leaves out what follows it.
    fn body(&mut self) -> Option<()> {
        let len = usize::try_from(u64::from_le_bytes(self.array()?)).ok()?;
        let sum = u128::from_le_bytes(self.array()?);
        self.bytes = self.bytes.get(..self.at.checked_add(len)?)?;
        (checksum(&self.bytes[self.at..]) == sum).then_some(())
    }
}

impl Contents {
    /// No bytes at all are an empty bundle.
    pub fn read(bytes: &[u8]) -> Result<Self, Flaw> {
        let mut reader = Reader { bytes, at: 0 };
        if bytes.is_empty() {
            return Ok(Self::default());
        } else if bytes.len() as u64 > MAX_BYTES {
            return Err(Flaw::TooLarge);
        } else if reader.array() != Some(*MAGIC) {
            return Err(Flaw::Foreign);
        }
        match u32::from_le_bytes(reader.array().ok_or(Flaw::Damaged)?) {
            VERSION => reader.body().ok_or(Flaw::Damaged)?,
            other => return Err(Flaw::OtherRelease(format!("format {other}"))),
        }
        let release = reader.text().ok_or(Flaw::Damaged)?;
        if release != RELEASE {
            return Err(Flaw::OtherRelease(release.escape_debug().to_string()));
        }
        let (mut entries, end) = (Vec::new(), reader.bytes.len());
        while reader.at < end {
            entries.push(reader.entry().ok_or(Flaw::Damaged)?);
        }
        Ok(Self { entries, end })
    }
}

fn put_field(bytes: &mut Vec<u8>, field: &[u8]) {
    bytes.extend((field.len() as u32).to_le_bytes());
    bytes.extend(field);
}

/// A bundle with no entries.
pub(super) fn empty() -> Vec<u8> {
    let mut bytes = vec![0; HEADER_BYTES];
    put_field(&mut bytes, RELEASE.as_bytes());
    seal(&mut bytes);
    bytes
}

/// Adds an entry to the bytes of a bundle.
pub(super) fn append(bytes: &mut Vec<u8>, label: &Label, binary: &[u8]) {
    for text in [&label.kernel, &label.target, &label.compiler] {
        put_field(bytes, text.as_bytes());
    }
    bytes.extend(label.plane_dim.to_le_bytes());
    bytes.extend(label.build.to_le_bytes());
    bytes.extend(label.key.to_le_bytes());
    put_field(bytes, binary);
    seal(bytes);
}

pub(super) fn seal(bytes: &mut [u8]) {
    let (header, body) = bytes.split_at_mut(HEADER_BYTES);
    let (len, sum) = (body.len() as u64, checksum(body));
    let parts = [
        &MAGIC[..],
        &VERSION.to_le_bytes(),
        &len.to_le_bytes(),
        &sum.to_le_bytes(),
    ];
    header.copy_from_slice(&parts.concat());
}
