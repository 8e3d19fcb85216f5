//! Moves bytes, at any offset and of any length, though wgpu copies only whole words, and only
//! between two buffers.

use std::sync::Arc;

use gridlane_runtime::Result;
use gridlane_runtime::backend::Span;

use super::finish::{Completion, Delivery};
use super::launch::Arguments;
use super::record::Recorder;
use super::staging::{CHUNK_BYTES, Chunk, DATA_START};
use crate::pipeline::{Author, Pipeline};
use crate::wgsl::{Binding, Interface, Param, Shader};

const WORD: u64 = 4;
const SCRATCH_BYTES: u64 = 2 << 20;
/// The bytes that one cube of the copying shader writes.
const COPIER_CUBE_BYTES: u64 = 256 * WORD;

/// Part of a span.
pub(super) fn part(span: Span, start: u64, bytes: u64) -> Span {
    Span {
        offset: span.offset + start,
        bytes,
        ..span
    }
}

/// The starts and lengths of the pieces, of at most `most` bytes, that make up `bytes`.
pub(super) fn pieces(bytes: u64, most: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..bytes)
        .step_by(most as usize)
        .map(move |start| (start, most.min(bytes - start)))
}

/// The start and length of a span's whole words, and of the bytes that are left at its ends.
fn split(span: Span) -> (Option<(u64, u64)>, impl Iterator<Item = (u64, u64)>) {
    let head = (span.offset.wrapping_neg() % WORD).min(span.bytes);
    let words = (span.bytes - head) / WORD * WORD;
    let ends = [(0, head), (head + words, span.bytes - head - words)];
    (
        (words > 0).then_some((head, words)),
        ends.into_iter().filter(|end| end.1 > 0),
    )
}

impl Recorder {
    fn buffer(&self, span: Span) -> wgpu::Buffer {
        self.pages.buffer(span.page.handle())
    }

    fn scratch(&mut self) -> Result<Span> {
        let scratch = self
            .scratch
            .map_or_else(|| self.pages.add(SCRATCH_BYTES), Ok)?;
        Ok(*self.scratch.insert(scratch))
    }

    pub(super) fn write(&mut self, from: &[u8], to: Span) -> Result<()> {
        let (words, ends) = split(to);
        if let Some((start, bytes)) = words {
            self.write_words(
                &from[start as usize..][..bytes as usize],
                part(to, start, bytes),
            )?;
        }
        for (start, bytes) in ends {
            self.write_end(
                &from[start as usize..][..bytes as usize],
                part(to, start, bytes),
            )?;
        }
        Ok(())
    }

    pub(super) fn zero(&mut self, span: Span) -> Result<()> {
        let (words, mut ends) = split(span);
        if let Some((start, bytes)) = words {
            let buffer = self.buffer(span);
            self.encoder()
                .clear_buffer(&buffer, span.offset + start, Some(bytes));
        }
        ends.try_for_each(|(start, bytes)| {
            self.write_end(&[0; 3][..bytes as usize], part(span, start, bytes))
        })
    }

    fn write_end(&mut self, from: &[u8], to: Span) -> Result<()> {
        let (scratch, mut word) = (self.scratch()?, [0; WORD as usize]);
        word[..from.len()].copy_from_slice(from);
        self.write_words(&word, part(scratch, 0, WORD))?;
        self.copy_by_shader(part(scratch, 0, to.bytes), to)
    }

    /// A recorded copy, since `write_buffer` would overtake the commands recorded before it.
    fn write_words(&mut self, from: &[u8], to: Span) -> Result<()> {
        let target = self.buffer(to);
        for (start, bytes) in pieces(to.bytes, CHUNK_BYTES) {
            if self
                .open
                .upload
                .as_ref()
                .is_some_and(|chunk| chunk.used + bytes > CHUNK_BYTES)
            {
                self.flush(Completion::Nothing);
            }
            let chunk = self
                .open
                .upload
                .take()
                .map_or_else(|| self.uploads.take(&self.gpu), Ok)?;
            let chunk = self.open.upload.insert(chunk);
            let (source, place) = (chunk.buffer.clone(), chunk.used);
            chunk.used = (place + bytes).next_multiple_of(wgpu::MAP_ALIGNMENT);
            match source.get_mapped_range_mut(place..place + bytes) {
                Ok(mut view) => view.copy_from_slice(&from[start as usize..][..bytes as usize]),
                Err(_) => self.gpu.attempt(|| None)?,
            }
            self.encoder()
                .copy_buffer_to_buffer(&source, place, &target, to.offset + start, bytes);
        }
        Ok(())
    }

    /// The open submission's download chunk, with room for `bytes` more.
    pub(super) fn download(&mut self, bytes: u64) -> Result<&mut Chunk> {
        if self
            .open
            .download
            .as_ref()
            .is_some_and(|chunk| chunk.used + bytes > CHUNK_BYTES)
        {
            self.flush(Completion::Nothing);
        }
        let chunk = self
            .open
            .download
            .take()
            .map_or_else(|| self.downloads.take(&self.gpu), Ok)?;
        let chunk = self.open.download.insert(chunk);
        chunk.used = chunk.used.max(DATA_START);
        Ok(chunk)
    }

    /// The bytes reach `to` when the finisher comes to the submission.
    pub(super) fn read(&mut self, from: Span, to: *mut u8) -> Result<()> {
        let source = self.buffer(from);
        for (start, bytes) in pieces(from.bytes, CHUNK_BYTES - DATA_START - WORD) {
            let skipped = (from.offset + start) % WORD;
            let copied = (skipped + bytes).next_multiple_of(WORD);
            let chunk = self.download(copied)?;
            let (target, place) = (chunk.buffer.clone(), chunk.used);
            chunk.used += copied;
            self.encoder().copy_buffer_to_buffer(
                &source,
                from.offset + start - skipped,
                &target,
                place,
                copied,
            );
            let first = (place + skipped) as usize;
            let to = to.wrapping_add(start as usize);
            self.open.deliveries.push(Delivery {
                from: first..first + bytes as usize,
                to,
            });
        }
        Ok(())
    }

    pub(super) fn copy(&mut self, from: Span, to: Span) -> Result<()> {
        if from.offset % WORD != to.offset % WORD {
            return self.copy_by_shader(from, to);
        }
        let (words, mut ends) = split(to);
        if let Some((start, bytes)) = words {
            self.copy_words(part(from, start, bytes), part(to, start, bytes))?;
        }
        ends.try_for_each(|(start, bytes)| {
            self.copy_by_shader(part(from, start, bytes), part(to, start, bytes))
        })
    }

    fn copy_words(&mut self, from: Span, to: Span) -> Result<()> {
        if from.page != to.page {
            let (source, target) = (self.buffer(from), self.buffer(to));
            self.encoder().copy_buffer_to_buffer(
                &source,
                from.offset,
                &target,
                to.offset,
                to.bytes,
            );
            return Ok(());
        }
        let scratch = self.scratch()?;
        pieces(to.bytes, SCRATCH_BYTES).try_for_each(|(start, bytes)| {
            self.copy_words(part(from, start, bytes), part(scratch, 0, bytes))?;
            self.copy_words(part(scratch, 0, bytes), part(to, start, bytes))
        })
    }

    fn copy_by_shader(&mut self, from: Span, to: Span) -> Result<()> {
        if self.would_alias([from, to]) {
            let scratch = self.scratch()?;
            return pieces(to.bytes, SCRATCH_BYTES - 2 * WORD).try_for_each(|(start, bytes)| {
                let (offset, skipped) = (from.offset + start, (from.offset + start) % WORD);
                let words = Span {
                    offset: offset - skipped,
                    bytes: (skipped + bytes).next_multiple_of(WORD),
                    ..from
                };
                self.copy_words(words, part(scratch, 0, words.bytes))?;
                self.copy_by_shader(part(scratch, skipped, bytes), part(to, start, bytes))
            });
        }
        let compile = || Pipeline::new(&self.gpu, "copy", copier(), Author::Gridlane).map(Arc::new);
        let copier = self.copier.clone().map_or_else(compile, Ok)?;
        self.copier = Some(Arc::clone(&copier));
        let cubes = (to.offset % WORD + to.bytes).div_ceil(COPIER_CUBE_BYTES) as u32;
        self.dispatch(
            &copier,
            &Arguments {
                cubes: [cubes, 1, 1],
                buffers: &[from, to],
                scalars: &[],
                gathered: None,
            },
        )
    }
}

fn copier() -> Shader {
    let interface = Interface {
        bindings: vec![Binding::Buffer(0), Binding::Buffer(1), Binding::Params],
        params: vec![
            Param::FirstCube(gridlane_ir::Axis::X),
            Param::Start { buffer: 0, unit: 1 },
            Param::Start { buffer: 1, unit: 1 },
            Param::Len {
                buffer: 1,
                element_bytes: 1,
            },
        ],
        ..Interface::default()
    };
    Shader {
        text: include_str!("copy.wgsl").to_owned(),
        interface,
        tables: Vec::new(),
    }
}
