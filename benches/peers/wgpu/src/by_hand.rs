//! The launch benchmark in plain wgpu, at its cheapest: one pipeline and one bind group that are set
//! once for each pass.

use pollster::block_on;
use wgpu::BufferUsages;

use crate::Outcome;

const BUMP: &str = "
@group(0) @binding(0) var<storage, read_write> x: array<u32>;

@compute @workgroup_size(32)
fn main(@builtin(global_invocation_id) id: vec3<u32>) { x[id.x] += 1u; }";
const BYTES: u64 = 32 * 4;

pub struct ByHand {
    pub adapter: String,
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipeline: wgpu::ComputePipeline,
    counters: wgpu::Buffer,
    group: wgpu::BindGroup,
}

fn buffer(device: &wgpu::Device, usage: BufferUsages) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: BYTES,
        usage,
        mapped_at_creation: false,
    })
}

impl ByHand {
    pub fn open() -> Outcome<Self> {
        let mut description = wgpu::InstanceDescriptor::new_without_display_handle();
        description.flags = wgpu::InstanceFlags::empty();
        let instance = wgpu::Instance::new(description);
        let adapter = block_on(instance.request_adapter(&wgpu::RequestAdapterOptions {
            power_preference: wgpu::PowerPreference::HighPerformance,
            ..Default::default()
        }))?;
        let (device, queue) = block_on(adapter.request_device(&Default::default()))?;
        let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(BUMP.into()),
        });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let counters = buffer(&device, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry {
                binding: 0,
                resource: counters.as_entire_binding(),
            }],
        });
        Ok(Self {
            adapter: adapter.get_info().name,
            device,
            queue,
            pipeline,
            counters,
            group,
        })
    }

    /// Launches, and waits.
    pub fn chain(&self, launches: u32, per_submission: u32) -> Outcome {
        for _ in 0..launches / per_submission {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&self.pipeline);
            pass.set_bind_group(0, &self.group, &[]);
            (0..per_submission).for_each(|_| pass.dispatch_workgroups(1, 1, 1));
            drop(pass);
            self.queue.submit([encoder.finish()]);
        }
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        Ok(())
    }

    pub fn counters(&self) -> Outcome<Vec<u32>> {
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let staging = buffer(&self.device, usage);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(&self.counters, 0, &staging, 0, BYTES);
        self.queue.submit([encoder.finish()]);
        staging.map_async(wgpu::MapMode::Read, .., drop);
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        Ok(bytemuck::cast_slice(&staging.get_mapped_range(..)?).to_vec())
    }
}
