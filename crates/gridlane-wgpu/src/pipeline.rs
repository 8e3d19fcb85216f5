//! A shader that the driver has compiled.

use std::sync::atomic::{AtomicU64, Ordering};

use gridlane_runtime::Result;
use parking_lot::Mutex;
use wgpu::{BufferBindingType, BufferUsages};

use crate::exit::{Guarded, Visit};
use crate::gpu::{Failure, Gpu, Verdicts};
use crate::wgsl::{Binding, Interface, Shader};

pub(crate) struct Pipeline {
    /// Tells it from every other.
    pub number: u64,
    pub raw: Guarded<wgpu::ComputePipeline>,
    pub layout: Guarded<wgpu::BindGroupLayout>,
    pub interface: Interface,
    pub tables: Guarded<Option<wgpu::Buffer>>,
    /// On its compile, until they have been heard; and then why it failed, if it did.
    verdicts: Mutex<Result<Verdicts>>,
}

/// Who wrote a shader.
#[derive(Clone, Copy)]
pub(crate) enum Author<'a> {
    Gridlane,
    /// It gets all that WGSL promises, such as shared memory that starts as zeros.
    #[cfg_attr(target_family = "wasm", expect(dead_code))]
    User {
        entry: &'a str,
        /// Stands for the shader's text.
        module: &'a wgpu::ShaderSource<'a>,
        overrides: &'a [(String, f64)],
    },
}

impl Pipeline {
    pub(crate) fn new(gpu: &Gpu, name: &str, shader: Shader, author: Author) -> Result<Self> {
        let (made, verdicts) = gpu.with_verdicts(|| Self::compile(gpu, name, shader, author));
        made.inspect(|made| *made.verdicts.lock() = Ok(verdicts))
    }

    /// Waits until a browser has compiled it.
    pub(crate) async fn check(&self, name: &str) -> Result<()> {
        let verdicts = self
            .verdicts
            .lock()
            .as_mut()
            .map(std::mem::take)
            .map_err(|it| it.clone())?;
        let outcome = verdicts
            .hear()
            .await
            .map_err(|failure| failure.in_compiling(name));
        outcome.inspect_err(|error| *self.verdicts.lock() = Err(error.clone()))
    }

    fn compile(gpu: &Gpu, name: &str, shader: Shader, author: Author) -> Result<Self> {
        let mut tables = None;
        if !shader.tables.is_empty() {
            let usage = BufferUsages::STORAGE | BufferUsages::COPY_DST;
            tables = Some(gpu.buffer("gridlane tables", shader.tables.len() as u64, usage)?);
        }
        let (source, entry, overrides) = match author {
            Author::Gridlane => (
                wgpu::ShaderSource::Wgsl(shader.text.into()),
                "main",
                &[][..],
            ),
            Author::User {
                entry,
                module,
                overrides,
            } => (module.clone(), entry, overrides),
        };
        let module = gpu
            .shader(name, source)
            .map_err(|failure| failure.in_compiling(name))?;
        let options = wgpu::PipelineCompilationOptions {
            constants: &Vec::from_iter(
                overrides
                    .iter()
                    .map(|(name, value)| (name.as_str(), *value)),
            ),
            zero_initialize_workgroup_memory: matches!(author, Author::User { .. }),
        };
        let built = gpu.attempt(|| {
            tables
                .iter()
                .for_each(|buffer| gpu.queue.write_buffer(buffer, 0, &shader.tables));
            Some(build(
                gpu,
                name,
                &shader.interface,
                (&module, entry),
                options,
            ))
        });
        let (raw, layout) = built.map_err(|failure| failure.in_compiling(name))?;
        // The driver's compiler may have added destructors.
        gridlane_runtime::process::exit::renew();
        static NUMBERED: AtomicU64 = AtomicU64::new(0);
        let number = NUMBERED.fetch_add(1, Ordering::Relaxed);
        Ok(Self {
            number,
            raw: Guarded::new(raw),
            layout: Guarded::new(layout),
            interface: shader.interface,
            tables: Guarded::new(tables),
            verdicts: Mutex::new(Ok(Verdicts::default())),
        })
    }

    /// Dispatches no cubes, and waits for that.
    pub(crate) fn dispatch_nothing(&self, gpu: &Gpu) -> Result<(), Failure> {
        /// More than any binding's least size.
        const BYTES: u64 = 16 << 10;
        let _visit = Visit::start()?;
        let storage = Guarded::new(gpu.buffer("gridlane unused", BYTES, BufferUsages::STORAGE)?);
        let read = Guarded::new(gpu.buffer("gridlane unused", BYTES, BufferUsages::STORAGE)?);
        let uniform = Guarded::new(gpu.buffer("gridlane unused", BYTES, BufferUsages::UNIFORM)?);
        let entry = |(&what, binding)| wgpu::BindGroupEntry {
            binding,
            resource: match what {
                Binding::Params => uniform.as_entire_binding(),
                _ if self.interface.read_only.contains(&what) => read.as_entire_binding(),
                _ => storage.as_entire_binding(),
            },
        };
        let submitted = gpu.attempt(|| {
            let group = gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &self.layout,
                entries: &Vec::from_iter(self.interface.bindings.iter().zip(0..).map(entry)),
            });
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&self.raw);
            if self.has_immediates() {
                pass.set_bind_group(0, &group, &[]);
                pass.set_immediates(0, &vec![0; 4 * self.interface.params.len()]);
            } else {
                pass.set_bind_group(0, &group, &[0]);
            }
            pass.dispatch_workgroups(0, 1, 1);
            drop(pass);
            gpu.queue.submit([encoder.finish()])
        })?;
        gpu.wait(Some(submitted))
    }

    pub(crate) fn has_immediates(&self) -> bool {
        !self.interface.bindings.contains(&Binding::Params)
    }
}

fn build(
    gpu: &Gpu,
    name: &str,
    interface: &Interface,
    (module, entry_point): (&wgpu::ShaderModule, &str),
    compilation_options: wgpu::PipelineCompilationOptions,
) -> (wgpu::ComputePipeline, wgpu::BindGroupLayout) {
    let (device, label, bindings) = (&gpu.device, Some(name), &interface.bindings);
    let entry = |(&what, binding)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: match what {
                Binding::Params => BufferBindingType::Uniform,
                _ => BufferBindingType::Storage {
                    read_only: interface.read_only.contains(&what),
                },
            },
            has_dynamic_offset: what == Binding::Params,
            min_binding_size: None,
        },
        count: None,
    };
    let entries: Vec<_> = bindings.iter().zip(0..).map(entry).collect();
    let group = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label,
        entries: &entries,
    });
    let immediates = if bindings.contains(&Binding::Params) {
        0
    } else {
        interface.params.len()
    };
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&group)],
        immediate_size: 4 * immediates as u32,
    });

    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&layout),
        module,
        entry_point: Some(entry_point),
        compilation_options,
        cache: None,
    });
    (pipeline, group)
}
