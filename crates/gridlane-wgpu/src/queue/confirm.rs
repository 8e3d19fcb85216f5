//! Has the GPU itself show that it ran a submission to the end.
//!
//! On Metal, wgpu signals the fence of a command buffer that the system has killed as if it had
//! succeeded (<https://github.com/gfx-rs/wgpu/issues/9545>). Each pass, and each run of copies between
//! passes, is a command buffer of its own there, and those after a killed one still run. So each ends
//! with a mark. A pass adds one to a *tally*, which starts at a new number in each submission, and a
//! run of copies saves the tally. The last run then copies what was saved to the host.

use gridlane_runtime::Result;
use wgpu::{BufferUsages, CommandEncoder, ComputePass};

use super::record::MAX_PASSES;
use crate::gpu::Gpu;
use crate::pipeline::{Author, Pipeline};
use crate::wgsl::{Binding, Interface, Shader};

const MARK_BYTES: u64 = 4;
/// There is a run of copies before each pass, and one after the last.
pub(super) const MARKS_BYTES: u64 = ((MAX_PASSES as u64 + 1) * MARK_BYTES).next_multiple_of(8);

const SHADER: &str = "@group(0) @binding(0) var<storage, read_write> tally: u32;
@compute @workgroup_size(1) fn main() { tally += 1u; }";

pub(super) struct Marks {
    pipeline: Pipeline,
    group: wgpu::BindGroup,
    tally: wgpu::Buffer,
    saved: wgpu::Buffer,
    /// What the tally starts at in the open submission.
    first: u32,
}

/// The marks that a submission has saved if all of it has run.
pub(super) struct Expected {
    first: u32,
    count: usize,
}

impl Marks {
    pub(super) fn new(gpu: &Gpu) -> Result<Self> {
        let shader = Shader {
            text: SHADER.to_owned(),
            interface: Interface {
                bindings: vec![Binding::Buffer(0)],
                ..Interface::default()
            },
            ..Shader::default()
        };
        let pipeline = Pipeline::new(gpu, "confirm", shader, Author::Gridlane)?;
        let copied = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let tally = gpu.buffer("gridlane tally", MARK_BYTES, copied | BufferUsages::STORAGE)?;
        let description = wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.layout,
            entries: &[wgpu::BindGroupEntry {
                binding: 0,
                resource: tally.as_entire_binding(),
            }],
        };
        Ok(Self {
            group: gpu.attempt(|| Some(gpu.device.create_bind_group(&description)))?,
            saved: gpu.buffer("gridlane marks", MARKS_BYTES, copied)?,
            pipeline,
            tally,
            first: 1,
        })
    }

    pub(super) fn end_pass(&self, pass: &mut ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline.raw);
        pass.set_bind_group(0, &self.group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
    }

    /// Ends the run of copies that follows so many passes.
    pub(super) fn end_copies(&self, encoder: &mut CommandEncoder, passes: usize) {
        let place = passes as u64 * MARK_BYTES;
        encoder.copy_buffer_to_buffer(&self.tally, 0, &self.saved, place, MARK_BYTES);
    }

    /// Ends a submission of so many passes, and copies its marks to an offset in a buffer.
    pub(super) fn collect(
        &mut self,
        gpu: &Gpu,
        encoder: &mut CommandEncoder,
        passes: usize,
        (target, offset): (&wgpu::Buffer, u64),
    ) -> Expected {
        let (first, count) = (self.first, passes + 1);
        // This goes before the submission's commands, with its parameters, so it vouches for those.
        gpu.queue.write_buffer(&self.tally, 0, &first.to_le_bytes());
        self.end_copies(encoder, passes);
        encoder.copy_buffer_to_buffer(&self.saved, 0, target, offset, count as u64 * MARK_BYTES);
        self.first = first.wrapping_add(count as u32);
        Expected { first, count }
    }
}

impl Expected {
    /// Whether `bytes` start with these marks.
    pub(super) fn is_in(&self, bytes: &[u8]) -> bool {
        let marks = bytes.as_chunks().0[..self.count].iter();
        (marks.zip(0..))
            .all(|(&mark, nth)| u32::from_le_bytes(mark) == self.first.wrapping_add(nth))
    }
}
