//! Runs work through wgpu itself, with real textures, and with none of Gridlane in between.

use std::time::{Duration, Instant};

use gridlane_wgpu::wgpu::util::{DeviceExt, TextureDataOrder};
use gridlane_wgpu::wgpu::{self, BindingResource, BufferUsages, TextureUsages};
use gridlane_wgpu::{Demands, request_device};

use crate::work::{Cubes, Dispatch, Memory, Outcome, Result, Text, Work};

pub struct Native<'a> {
    device: wgpu::Device,
    queue: wgpu::Queue,
    work: &'a Work,
    /// Each with the bindings that it uses.
    pipelines: Vec<(wgpu::ComputePipeline, Vec<u32>)>,
}

enum Resource {
    Buffer(wgpu::Buffer),
    Texture(wgpu::TextureView),
}

impl<'a> Native<'a> {
    /// On wgpu's first adapter.
    pub fn compile(work: &'a Work) -> Result<Self> {
        let (device, queue) = request_device(0, Demands::Most)?;
        let pipeline = |text: &Text| {
            let source = wgpu::ShaderSource::Wgsl(text.wgsl.as_str().into());
            let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
                label: Some(&text.name),
                source,
            });
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(&text.name),
                layout: None,
                module: &module,
                entry_point: Some(text.entry),
                compilation_options: Default::default(),
                cache: None,
            });
            let parsed = gridlane_wgsl::Shader::parse(&text.wgsl, "", text.entry, &[])?;
            let used = parsed.resources().iter().filter(|it| it.is_used);
            Ok((pipeline, used.filter_map(|it| Some(it.place?.1)).collect()))
        };
        let pipelines = work.shaders.iter().map(pipeline).collect::<Result<_>>()?;
        Ok(Self {
            device,
            queue,
            work,
            pipelines,
        })
    }

    pub fn adapter(&self) -> String {
        let info = self.device.adapter_info();
        format!("{}, {}", info.name, info.driver_info)
    }

    pub fn run(&self) -> Result<Outcome> {
        let resources = Vec::from_iter(self.work.memories.iter().map(|it| self.upload(it)));
        self.submit(|_| ())?;
        let times = self
            .work
            .dispatches
            .iter()
            .map(|it| self.dispatch(it, &resources));
        let times = times.collect::<Result<_>>()?;
        Ok(Outcome {
            output: self.read(&resources[self.work.output])?,
            times,
        })
    }

    fn upload(&self, memory: &Memory) -> Resource {
        let Some([width, height]) = memory.size else {
            return Resource::Buffer(self.device.create_buffer_init(
                &wgpu::util::BufferInitDescriptor {
                    label: None,
                    contents: &memory.bytes,
                    usage: BufferUsages::STORAGE
                        | BufferUsages::UNIFORM
                        | BufferUsages::INDIRECT
                        | BufferUsages::COPY_SRC,
                },
            ));
        };
        let description = wgpu::TextureDescriptor {
            label: None,
            size: wgpu::Extent3d {
                width,
                height,
                depth_or_array_layers: 1,
            },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: wgpu::TextureFormat::Rgba8Unorm,
            usage: TextureUsages::STORAGE_BINDING
                | TextureUsages::TEXTURE_BINDING
                | TextureUsages::COPY_SRC,
            view_formats: &[],
            texture_binding_view_dimension: None,
        };
        let texture = self.device.create_texture_with_data(
            &self.queue,
            &description,
            TextureDataOrder::LayerMajor,
            &memory.bytes,
        );
        Resource::Texture(texture.create_view(&Default::default()))
    }

    fn submit(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<Duration> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        record(&mut encoder);
        let (commands, start) = (encoder.finish(), Instant::now());
        self.queue.submit([commands]);
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        Ok(start.elapsed())
    }

    fn dispatch(&self, dispatch: &Dispatch, resources: &[Resource]) -> Result<Duration> {
        let (pipeline, used) = &self.pipelines[dispatch.shader];
        let entry = |&binding: &u32| wgpu::BindGroupEntry {
            binding,
            resource: match &resources[dispatch.bindings[binding as usize]] {
                Resource::Buffer(buffer) => buffer.as_entire_binding(),
                Resource::Texture(view) => BindingResource::TextureView(view),
            },
        };
        let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &Vec::from_iter(used.iter().map(entry)),
        });
        self.submit(|encoder| {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, &group, &[]);
            match dispatch.cubes {
                Cubes::Counts([x, y, z]) => pass.dispatch_workgroups(x, y, z),
                Cubes::Indirect(memory) => match &resources[memory] {
                    Resource::Buffer(counts) => pass.dispatch_workgroups_indirect(counts, 0),
                    Resource::Texture(_) => unreachable!("counts are in a buffer"),
                },
            }
        })
    }

    /// A texture's width must be a multiple of 64.
    fn read(&self, resource: &Resource) -> Result<Vec<u8>> {
        let size = self.work.memories[self.work.output].bytes.len() as u64;
        let buffer = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage: BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        self.submit(|encoder| {
            match resource {
                Resource::Buffer(source) => {
                    encoder.copy_buffer_to_buffer(source, 0, &buffer, 0, size)
                }
                Resource::Texture(view) => {
                    let texture = view.texture();
                    let layout = wgpu::TexelCopyBufferLayout {
                        bytes_per_row: Some(4 * texture.width()),
                        ..Default::default()
                    };
                    let target = wgpu::TexelCopyBufferInfo {
                        buffer: &buffer,
                        layout,
                    };
                    encoder.copy_texture_to_buffer(texture.as_image_copy(), target, texture.size());
                }
            }
            encoder.map_buffer_on_submit(&buffer, wgpu::MapMode::Read, .., drop);
        })?;
        Ok(buffer.get_mapped_range(..)?.to_vec())
    }
}
