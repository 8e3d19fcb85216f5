//! What a trace is replayed on: a storage that only counts, or a device.

use gridlane::{Buffer, Client, Error, MemoryUsage, Settings};
use gridlane_runtime::replay::{Config, MemoryError, Simulator, Slot, StorageLimits};

/// Bytes written or read at once, so that a large buffer needs no twin on the host.
const CHUNK: usize = 1 << 20;

/// Why a replay ended early.
pub enum Stop {
    Full(String),
    Broken(String),
}

impl From<MemoryError> for Stop {
    fn from(error: MemoryError) -> Self {
        Error::from(error).into()
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::OutOfMemory {
                requested,
                live,
                budget,
                ..
            } => {
                let rounding = if live.saturating_add(requested) <= budget {
                    ", since buffers are padded and memory is taken in whole pages"
                } else {
                    ""
                };
                Self::Full(format!(
                    "out of memory for {requested} bytes, with {live} live and a budget of \
                     {budget}{rounding}; raise --budget"
                ))
            }
            Error::BufferSize { .. } => Self::Full(error.to_string()),
            _ => Self::Broken(error.to_string()),
        }
    }
}

pub trait Target {
    type Buffer;

    fn allocate(&mut self, bytes: u64) -> Result<Self::Buffer, Stop>;

    /// Frees a buffer after a last use, for which it comes back if it was spilled.
    fn consume(&mut self, buffer: Self::Buffer) -> Result<(), Stop>;

    /// Frees a buffer that the trace has left.
    fn check_and_free(&mut self, buffer: Self::Buffer) -> Result<(), Stop> {
        self.consume(buffer)
    }

    fn usage(&self) -> MemoryUsage;
}

pub struct Counting(Simulator);

impl Counting {
    pub fn new(budget: Option<u64>, spill: bool) -> Self {
        let config = Config {
            budget,
            spill_limit: spill.then_some(u64::MAX),
            ..Config::default()
        };
        Self(Simulator::new(StorageLimits::new(u64::MAX), config))
    }
}

impl Target for Counting {
    type Buffer = Slot;

    #[inline]
    fn allocate(&mut self, bytes: u64) -> Result<Slot, Stop> {
        Ok(self.0.allocate(bytes)?)
    }

    #[inline]
    fn consume(&mut self, slot: Slot) -> Result<(), Stop> {
        Ok(self.0.consume(slot)?)
    }

    fn check_and_free(&mut self, slot: Slot) -> Result<(), Stop> {
        self.0.free(slot);
        Ok(())
    }

    fn usage(&self) -> MemoryUsage {
        self.0.usage()
    }
}

pub struct Real {
    client: Client,
    allocations: u64,
    expected: Vec<u8>,
}

pub struct Filled {
    buffer: Buffer<u8>,
    /// Which allocation of the trace this is, from 1.
    number: u64,
}

impl Real {
    pub fn open(id: &str, budget: Option<u64>, spill: bool) -> gridlane::Result<Self> {
        let mut settings = Settings::from_env()?.with_device(id).with_spill(spill);
        settings.memory_budget = budget;
        // The variable may still name the file that is being replayed.
        settings.memory_trace = None;
        Ok(Self {
            client: Client::open_with(&settings)?,
            allocations: 0,
            expected: Vec::new(),
        })
    }
}

impl Target for Real {
    type Buffer = Filled;

    fn allocate(&mut self, bytes: u64) -> Result<Filled, Stop> {
        let len = usize::try_from(bytes).unwrap_or(usize::MAX);
        let buffer = self.client.empty::<u8>(len)?;
        self.allocations += 1;
        for start in (0..len).step_by(CHUNK) {
            let mut part = buffer.slice(start..len.min(start + CHUNK))?;
            let mut data = vec![0; part.len()];
            pattern(self.allocations, start, &mut data);
            self.client.write(&mut part, data)?;
        }
        Ok(Filled {
            buffer,
            number: self.allocations,
        })
    }

    fn consume(&mut self, Filled { buffer, number }: Filled) -> Result<(), Stop> {
        for start in (0..buffer.len()).step_by(CHUNK) {
            let found = self
                .client
                .read(&buffer.slice(start..buffer.len().min(start + CHUNK))?)?;
            self.expected.resize(found.len(), 0);
            pattern(number, start, &mut self.expected);
            if found != self.expected {
                let same = found
                    .iter()
                    .zip(&self.expected)
                    .take_while(|(a, b)| a == b)
                    .count();
                return Err(Stop::Broken(format!(
                    "allocation {number} of the trace lost its contents at byte {} of {}; this is \
                     a fault in Gridlane or in the device",
                    start + same,
                    buffer.len(),
                )));
            }
        }
        Ok(())
    }

    fn usage(&self) -> MemoryUsage {
        self.client.memory_usage()
    }
}

/// Fills `bytes` with what allocation `number` holds from `start`, a multiple of 8. Words differ
/// within a buffer and between buffers, so a shift or a mix-up shows.
fn pattern(number: u64, start: usize, bytes: &mut [u8]) {
    const STEP: u64 = 0x9E37_79B9_7F4A_7C15;
    let mut word = (number << 40 | number)
        .wrapping_add(start as u64 / 8)
        .wrapping_mul(STEP);
    let (words, tail) = bytes.as_chunks_mut();
    for bytes in words {
        *bytes = word.to_le_bytes();
        word = word.wrapping_add(STEP);
    }
    tail.copy_from_slice(&word.to_le_bytes()[..tail.len()]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_byte_is_found() {
        let mut real = Real::open("interpreter", None, false).unwrap();
        let len = CHUNK as u64 + 13;
        let [Ok(good), Ok(bad)] = [len; 2].map(|len| real.allocate(len)) else {
            panic!("no room")
        };
        let mut byte = bad.buffer.slice(CHUNK + 11..CHUNK + 12).unwrap();
        let flipped = !real.client.read(&byte).unwrap()[0];
        real.client.write(&mut byte, vec![flipped]).unwrap();
        assert!(real.consume(good).is_ok());
        let Err(Stop::Broken(why)) = real.consume(bad) else {
            panic!("not found")
        };
        assert!(
            why.contains("allocation 2") && why.contains("byte 1048587"),
            "{why}"
        );
    }
}
