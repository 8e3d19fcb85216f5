//! Buffers that the host can map: a few, of one size, used again and again.

use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use wgpu::{BufferUsages, MapMode};

use super::clock::{MAX_STAMPS, STAMP_BYTES};
use super::confirm::MARKS_BYTES;
use super::launch::{MAX_REPORTS, REPORT_BYTES};
use crate::gpu::{Failure, Gpu};
use crate::tasks::IS_BROWSER;

pub(super) const CHUNK_BYTES: u64 = 4 << 20;
/// A download chunk starts with room for fault reports, then for timestamps and marks, then has data.
pub(super) const STAMPS_START: u64 = MAX_REPORTS as u64 * REPORT_BYTES;
pub(super) const MARKS_START: u64 = STAMPS_START + MAX_STAMPS as u64 * STAMP_BYTES;
pub(super) const DATA_START: u64 = MARKS_START + MARKS_BYTES;
/// In each direction. With all of them in flight, the recorder waits: in a browser, after the piece that it is at.
const MAX_CHUNKS: usize = 4;

/// A staging buffer on loan, which goes back when it is dropped.
pub(super) struct Chunk {
    pub buffer: wgpu::Buffer,
    /// Bytes from its start that are spoken for.
    pub used: u64,
    /// Whether it is as its next user expects: mapped if it is for uploads, else unmapped.
    pub is_ready: bool,
    home: UnboundedSender<Option<wgpu::Buffer>>,
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let _ = self
            .home
            .unbounded_send(self.is_ready.then(|| self.buffer.clone()));
    }
}

pub(super) struct Staging {
    mode: MapMode,
    existing: usize,
    home: UnboundedSender<Option<wgpu::Buffer>>,
    /// `None` stands for a chunk that a failure has spoiled.
    returned: UnboundedReceiver<Option<wgpu::Buffer>>,
}

impl Staging {
    pub(super) fn new(mode: MapMode) -> Self {
        let (home, returned) = unbounded();
        Self {
            mode,
            existing: 0,
            home,
            returned,
        }
    }

    /// Waits for the chunks that were made beyond the limit, and frees them.
    pub(super) async fn shrink(&mut self) {
        while self.existing > MAX_CHUNKS {
            self.existing -= 1;
            if let Ok(Some(buffer)) = self.returned.recv().await {
                buffer.destroy();
            }
        }
    }

    /// Every chunk that is on loan must be with the finisher.
    pub(super) fn take(&mut self, gpu: &Gpu) -> Result<Chunk, Failure> {
        let returned = match self.existing {
            MAX_CHUNKS if !IS_BROWSER => pollster::block_on(self.returned.recv()).ok(),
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
            buffer = pollster::block_on(self.returned.recv())
                .ok()
                .flatten()
                .map_or_else(create, Ok);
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
