//! Records launches, as many dispatches as the device's limits make them.

use std::any::Any;
use std::num::NonZeroU64;

use gridlane_lower::split_grid;
use gridlane_runtime::backend::{Cubes, Dispatch, Span};
use gridlane_runtime::{Error, Result};
use smallvec::SmallVec;

use super::finish::Completion;
use super::record::{PLACEHOLDER_BYTES, PLACEHOLDERS, Recorder};
use super::transfer::part;
use crate::gpu::CELL_BYTES;
use crate::pages::BindingKey;
use crate::pipeline::Pipeline;
use crate::program::Program;
use crate::promise::no_memory;
use crate::tasks::IS_BROWSER;
use crate::wgsl::{Binding, Param};

/// The size of the library's `Report`, and how many a submission may have.
pub(super) const REPORT_BYTES: u64 = 48 + 8 * gridlane_ir::MAX_FAULT_VALUES as u64;
pub(super) const MAX_REPORTS: usize = 256;
/// Room for the parameters of a submission's dispatches, where they are not immediates.
pub(super) const PARAMS_BYTES: usize = 128 << 10;

/// What a page that is made for one launch counts as at least, and how much of those there may be at once.
const LEAST_ASIDE: u64 = 64 << 10;
const MOST_ASIDE: u64 = 4 << 20;

type Params = SmallVec<[[u8; 4]; 32]>;

/// What is set in a pass, so that it is not set again.
#[derive(Default)]
pub(super) struct Bound {
    key: Option<BindingKey>,
    params: Params,
}

pub(super) struct Arguments<'a> {
    pub cubes: [u32; 3],
    pub buffers: &'a [Span],
    pub scalars: &'a [u64],
    /// The page in which the spans of the gathered buffers lie.
    pub gathered: Option<Span>,
}

impl Recorder {
    pub(super) async fn launch(&mut self, launch: &Dispatch<'_>) -> Result<()> {
        let program = &**launch.program as &dyn Any;
        let traced = program.downcast_ref::<Program>();
        let cubes = match launch.cubes {
            Cubes::Direct(cubes) => Ok(cubes),
            Cubes::Indirect(counts) => self.read_counts(counts).await,
        };
        if traced.is_none_or(|program| program.needs_good_input) {
            self.await_faults().await;
        }
        if self.batch.has_failed_input(self.command) {
            return Ok(());
        }
        let cubes = cubes?;
        if cubes.contains(&0) {
            return Ok(());
        }
        let arguments = Arguments {
            cubes,
            buffers: launch.buffers,
            scalars: launch.scalars,
            gathered: None,
        };
        #[cfg(not(target_family = "wasm"))]
        if let Some(program) = program.downcast_ref() {
            return self.launch_source(program, arguments).await;
        }
        let Some(program) = traced else {
            return Err(Error::Device(
                "the kernel was compiled for another device".to_owned(),
            ));
        };
        let pipeline = &program.pipeline;
        if IS_BROWSER {
            pipeline.check(program.name()).await?;
        }
        let aliases = self.aliases(&pipeline.interface, launch.buffers);
        if pipeline.interface.gathered.is_empty() && aliases.is_empty() {
            let page_of = |buffer: u32| match launch.buffers[buffer as usize] {
                Span { bytes: 0, .. } => self.placeholder.page.handle(),
                span => span.page.handle(),
            };
            return self.dispatch(program.pipeline_for(page_of), &arguments);
        }
        let moved = pipeline
            .interface
            .gathered
            .iter()
            .chain(&aliases)
            .map(|&buffer| (buffer as usize, program.writes(buffer)));
        self.dispatch_on_copies(
            program.name(),
            pipeline,
            arguments,
            &moved.collect::<Vec<_>>(),
        )
        .await
    }

    /// Takes the counts by way of the host. wgpu's own indirect dispatch does nothing, and says
    /// nothing, if a count is beyond the device's limit.
    async fn read_counts(&mut self, counts: Span) -> Result<[u32; 3]> {
        let mut cubes = [0_u32; 3];
        self.read(
            part(counts, 0, size_of_val(&cubes) as u64),
            cubes.as_mut_ptr().cast(),
        )?;
        if !self.flush_and_wait().await {
            return Err(Error::Device(
                "the launch's cube counts could not be read".to_owned(),
            ));
        }
        self.properties.check_cube_count(cubes.map(u64::from))
    }

    /// Runs a launch with some of its buffers copied into one new page. Each comes with whether it
    /// must be copied back.
    pub(super) async fn dispatch_on_copies(
        &mut self,
        name: &str,
        pipeline: &Pipeline,
        arguments: Arguments<'_>,
        moved: &[(usize, bool)],
    ) -> Result<()> {
        let originals = arguments.buffers;
        let moved = || {
            moved
                .iter()
                .copied()
                .filter(|&(buffer, _)| originals[buffer].bytes > 0)
        };
        let alignment = self.gpu.binding_alignment();
        let room = |buffer: usize| originals[buffer].bytes.next_multiple_of(alignment);
        let (bytes, limit) = (
            moved().map(|(buffer, _)| room(buffer)).sum::<u64>(),
            self.gpu.max_buffer_bytes(),
        );
        if bytes > limit {
            let reason = format!(
                "{} of its buffers must be copied into one binding, and their {bytes} bytes are more \
                 than the {limit} that one can hold; pass fewer buffers, or the large ones first",
                moved().count()
            );
            return Err(Error::unsupported(name, reason));
        }
        // The headroom takes a small one, for which a browser's answer is not worth the wait.
        let page = if IS_BROWSER && bytes > MOST_ASIDE {
            // Freed pages are destroyed by then.
            self.flush_and_wait().await;
            (self.pages.add_confirmed(bytes).await?).ok_or_else(no_memory)?
        } else {
            self.pages.add(bytes.max(CELL_BYTES))?
        };
        let (mut copies, mut start) = (originals.to_vec(), 0);
        for (buffer, _) in moved() {
            copies[buffer] = part(page, start, originals[buffer].bytes);
            start += room(buffer);
        }
        // They come first, and their binding must not cover the others.
        let gathered = pipeline
            .interface
            .gathered
            .iter()
            .map(|&buffer| room(buffer as usize));
        let arguments = Arguments {
            buffers: &copies,
            gathered: Some(part(page, 0, gathered.sum())),
            ..arguments
        };
        let mut written = moved().filter_map(|(buffer, is_written)| is_written.then_some(buffer));
        let outcome = moved()
            .try_for_each(|(buffer, _)| self.copy(originals[buffer], copies[buffer]))
            .and_then(|()| self.dispatch(pipeline, &arguments))
            .and_then(|()| {
                written.try_for_each(|buffer| self.copy(copies[buffer], originals[buffer]))
            });
        if IS_BROWSER {
            self.open
                .garbage
                .push(self.pages.buffer(page.page.handle()));
        }
        self.pages.remove(page.page);
        self.set_aside += bytes.max(LEAST_ASIDE);
        if self.set_aside >= MOST_ASIDE {
            self.flush_and_wait().await;
        }
        outcome
    }

    /// The page, offset and size of the least binding that holds a span in whole cells.
    pub(super) fn view(&self, span: Span, cell_bytes: u64) -> [u64; 3] {
        let skipped = span.offset % self.gpu.binding_alignment();
        [
            span.page.handle(),
            span.offset - skipped,
            (skipped + span.bytes).next_multiple_of(cell_bytes),
        ]
    }

    pub(super) fn dispatch(&mut self, pipeline: &Pipeline, arguments: &Arguments) -> Result<()> {
        let spans = pipeline
            .interface
            .bindings
            .iter()
            .filter_map(|binding| match *binding {
                Binding::Buffer(buffer) => Some(arguments.buffers[buffer as usize]),
                Binding::Gathered => arguments.gathered,
                Binding::Tables | Binding::Reports | Binding::Params => None,
            });
        let cell_bytes = if pipeline.interface.binds_exact_sizes {
            4
        } else {
            CELL_BYTES
        };
        let views = spans.zip(0..).map(|(span, nth)| match span.bytes {
            0 => self.view(
                part(
                    self.placeholder,
                    nth % PLACEHOLDERS * PLACEHOLDER_BYTES,
                    PLACEHOLDER_BYTES,
                ),
                cell_bytes,
            ),
            _ => self.view(span, cell_bytes),
        });
        let key = (pipeline.number, views.collect());
        for (first, [x, y, z]) in split_grid(arguments.cubes, self.gpu.max_grid()) {
            self.prepare(pipeline, &key, arguments, first)?;
            self.pass().0.dispatch_workgroups(x, y, z);
        }
        Ok(())
    }

    /// Sets all that the dispatch of the cubes from `first` needs.
    fn prepare(
        &mut self,
        pipeline: &Pipeline,
        key: &BindingKey,
        arguments: &Arguments,
        first: [u32; 3],
    ) -> Result<()> {
        let uniform_bytes = if pipeline.has_immediates() {
            0
        } else {
            uniform_bytes(pipeline)
        };
        let uniform_alignment = self.gpu.limits.min_uniform_buffer_offset_alignment as usize;
        let has_room = self.open_params.len() + uniform_alignment + uniform_bytes <= PARAMS_BYTES;
        if !has_room || !self.has_room_for_pass() || self.open.launches.len() == MAX_REPORTS {
            self.flush(Completion::Nothing);
        }
        if pipeline.interface.bindings.contains(&Binding::Reports)
            && self.open.launches.last() != Some(&self.command)
        {
            self.download(0)?;
            self.open.launches.push(self.command);
            self.doubtful = self.batch.fence().tick;
        }
        let words = pipeline
            .interface
            .params
            .iter()
            .map(|&param| self.param(pipeline, param, arguments, first));
        let params: Params = words.map(u32::to_le_bytes).collect();

        let bound = &self.pass().1;
        let same_pipeline = bound.key.as_ref().is_some_and(|bound| bound.0 == key.0);
        let (same_group, same_params) = (
            bound.key.as_ref() == Some(key),
            same_pipeline && bound.params == params,
        );
        if same_group && same_params {
            return Ok(());
        }
        let mut offset = None;
        if !pipeline.has_immediates() {
            let start = self.open_params.len().next_multiple_of(uniform_alignment);
            self.open_params.resize(start + uniform_bytes, 0);
            self.open_params[start..][..4 * params.len()].copy_from_slice(params.as_flattened());
            offset = Some(start as u32);
        }
        let group = (!same_group || offset.is_some())
            .then(|| self.bind_group(pipeline, key))
            .transpose()?;
        let (pass, bound) = self.pass();
        if !same_pipeline {
            pass.set_pipeline(&pipeline.raw);
        }
        if let Some(group) = group {
            pass.set_bind_group(0, &group, offset.as_slice());
        }
        if !same_params && offset.is_none() && !params.is_empty() {
            pass.set_immediates(0, params.as_flattened());
        }
        *bound = Bound {
            key: Some(key.clone()),
            params,
        };
        Ok(())
    }

    fn param(
        &self,
        pipeline: &Pipeline,
        param: Param,
        arguments: &Arguments,
        first: [u32; 3],
    ) -> u32 {
        let span = |buffer: u32| arguments.buffers[buffer as usize];
        match param {
            Param::Zero => 0,
            Param::Report => self.open.launches.len() as u32 - 1,
            Param::FirstCube(axis) => first[axis as usize],
            Param::CubeCount(axis) => arguments.cubes[axis as usize],
            Param::Start { buffer, .. } if span(buffer).bytes == 0 => 0,
            Param::Start { buffer, unit } if pipeline.interface.gathered.contains(&buffer) => {
                span(buffer).offset as u32 / unit
            }
            Param::Start { buffer, unit } => {
                (span(buffer).offset % self.gpu.binding_alignment()) as u32 / unit
            }
            Param::Len {
                buffer,
                element_bytes,
            } => span(buffer).bytes as u32 / element_bytes,
            Param::Scalar { number, is_high } => {
                (arguments.scalars[number as usize] >> (32 * u32::from(is_high))) as u32
            }
        }
    }

    fn bind_group(&self, pipeline: &Pipeline, key: &BindingKey) -> Result<wgpu::BindGroup> {
        let create = || {
            let mut views = key.1.iter();
            let place = |binding: &Binding| match binding {
                Binding::Buffer(_) | Binding::Gathered => views
                    .next()
                    .map(|&[page, offset, size]| (self.pages.buffer(page), offset, size)),
                Binding::Tables => pipeline
                    .tables
                    .as_ref()
                    .map(|tables| (tables.clone(), 0, 0)),
                Binding::Reports => Some((self.reports.clone(), 0, 0)),
                Binding::Params => Some((self.params.clone(), 0, uniform_bytes(pipeline) as u64)),
            };
            let places: Vec<_> = pipeline
                .interface
                .bindings
                .iter()
                .filter_map(place)
                .collect();
            let mut entries = Vec::new();
            for (&(ref buffer, offset, size), binding) in places.iter().zip(0..) {
                let range = wgpu::BufferBinding {
                    buffer,
                    offset,
                    size: NonZeroU64::new(size),
                };
                entries.push(wgpu::BindGroupEntry {
                    binding,
                    resource: wgpu::BindingResource::Buffer(range),
                });
            }
            let description = wgpu::BindGroupDescriptor {
                label: None,
                layout: &pipeline.layout,
                entries: &entries,
            };
            self.gpu
                .attempt(|| Some(self.gpu.device.create_bind_group(&description)))
        };
        Ok(self.pages.bind_group(key, create)?)
    }
}

fn uniform_bytes(pipeline: &Pipeline) -> usize {
    (4 * pipeline.interface.params.len()).next_multiple_of(16)
}
