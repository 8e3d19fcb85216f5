//! An application that owns a wgpu device runs a kernel on it, and then a pass of its own on the
//! kernel's output, with no copy between the two.
//!
//!     cargo run -p gridlane --features wgpu-31 --example wgpu_interop

use gridlane::Settings;
use gridlane::prelude::*;
use gridlane::wgpu_31::{self, wgpu};

#[kernel]
fn squares(out: &mut [u32]) {
    if ABSOLUTE_POS < out.len() {
        out[ABSOLUTE_POS] = (ABSOLUTE_POS * ABSOLUTE_POS) as u32;
    }
}

const ADD_ONE: &str = "
@group(0) @binding(0) var<storage, read_write> x: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < arrayLength(&x) { x[id.x] += 1u; }
}";

/// The application's own work, in plain wgpu.
fn add_one(device: &wgpu::Device, queue: &wgpu::Queue, x: wgpu::BufferSlice) {
    let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Wgsl(ADD_ONE.into()),
    });
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &module,
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let binding = wgpu::BufferBinding {
        buffer: x.buffer(),
        offset: x.offset(),
        size: wgpu::BufferSize::new(x.size()),
    };
    let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry {
            binding: 0,
            resource: wgpu::BindingResource::Buffer(binding),
        }],
    });
    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &group, &[]);
    pass.dispatch_workgroups((x.size() / 4).div_ceil(64) as u32, 1, 1);
    drop(pass);
    queue.submit([encoder.finish()]);
}

pub(crate) fn main() -> Result<(), Box<dyn std::error::Error>> {
    let instance =
        wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
        required_features: adapter.features() & wgpu_31::USEFUL_FEATURES,
        required_limits: adapter.limits(),
        ..Default::default()
    }))?;

    let client = wgpu_31::open(&device, &queue, &Settings::from_env()?)?;
    let mut numbers = client.empty::<u32>(6)?;
    squares::launch(&client, Grid::cover(6), &mut numbers)?;

    // The guard waits for the kernel, and keeps the buffer in place until the pass is submitted.
    let guard = client.resource(&numbers)?;
    add_one(&device, &queue, wgpu_31::slice(&guard).ok_or("no bytes")?);
    drop(guard);

    let numbers = client.read(&numbers)?;
    assert_eq!(numbers, [1, 2, 5, 10, 17, 26]);
    println!("{numbers:?}, on {}", client.properties().name);
    Ok(())
}
