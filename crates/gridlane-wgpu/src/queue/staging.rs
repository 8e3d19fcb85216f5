//! Buffers that the host can map: a few, of one size, used again and again.

use std::sync::mpsc::{Receiver, Sender, channel};

use wgpu::{BufferUsages, MapMode};

use super::clock::{MAX_STAMPS, STAMP_BYTES};
use super::confirm::MARKS_BYTES;
use super::launch::{MAX_REPORTS, REPORT_BYTES};
use crate::gpu::{Failure, Gpu};

pub(super) const CHUNK_BYTES: u64 = 4 << 20;
/// A download chunk starts with room for fault reports, then for timestamps and marks, then has data.
pub(super) const STAMPS_START: u64 = MAX_REPORTS as u64 * REPORT_BYTES;
pub(super) const MARKS_START: u64 = STAMPS_START + MAX_STAMPS as u64 * STAMP_BYTES;
pub(super) const DATA_START: u64 = MARKS_START + MARKS_BYTES;
/// In each direction. With all of them in flight, the recorder waits.
const MAX_CHUNKS: usize = 4;

/// A staging buffer on loan, which goes back when it is dropped.
pub(super) struct Chunk {
    pub buffer: wgpu::Buffer,
    /// Bytes from its start that are spoken for.
    pub used: u64,
    /// Whether it is as its next user expects: mapped if it is for uploads, else unmapped.
    pub is_ready: bool,
    home: Sender<Option<wgpu::Buffer>>,
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let _ = self.home.send(self.is_ready.then(|| self.buffer.clone()));
    }
}

pub(super) struct Staging {
    mode: MapMode,
    existing: usize,
    home: Sender<Option<wgpu::Buffer>>,
    /// `None` stands for a chunk that a failure has spoiled.
    returned: Receiver<Option<wgpu::Buffer>>,
}

impl Staging {
    pub(super) fn new(mode: MapMode) -> Self {
        let (home, returned) = channel();
        Self {
            mode,
            existing: 0,
            home,
            returned,
        }
    }

    /// Every chunk that is on loan must be with the finisher.
    pub(super) fn take(&mut self, gpu: &Gpu) -> Result<Chunk, Failure> {
        let returned = match self.existing {
            MAX_CHUNKS => self.returned.recv().ok(),
            _ => self.returned.try_recv().ok(),
        };
        self.existing -= usize::from(returned.is_some());
        let usage = match self.mode {
            MapMode::Read => BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            MapMode::Write => BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
        };
        let create = || gpu.buffer("gridlane staging", CHUNK_BYTES, usage);
        let mut buffer = returned.flatten().map_or_else(create, Ok);
        // With no memory for one more, one that is on loan will do.
        while matches!(buffer, Err(Failure::OutOfMemory)) && self.existing > 0 {
            self.existing -= 1;
            buffer = self.returned.recv().ok().flatten().map_or_else(create, Ok);
        }
        let buffer = buffer?;
        self.existing += 1;
        Ok(Chunk {
            buffer,
            used: 0,
            is_ready: false,
            home: self.home.clone(),
        })
    }
}
