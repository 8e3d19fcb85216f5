//! Draws the dye on a canvas, straight from Gridlane's buffer.

use std::error::Error;

use gridlane::wgpu_31::wgpu;
use web_sys::HtmlCanvasElement;

use crate::fluid::SIDE;

const SHADER: &str = "
override SIDE: u32;
@group(0) @binding(0) var<storage> dye: array<vec4f>;

@vertex fn corner(@builtin(vertex_index) nth: u32) -> @builtin(position) vec4f {
    return vec4f(vec2f(vec2(nth & 1, nth >> 1)) * 4 - 1, 0, 1);
}

@fragment fn pixel(@builtin(position) at: vec4f) -> @location(0) vec4f {
    return vec4f(sqrt(dye[u32(at.y) * SIDE + u32(at.x)].rgb), 1);
}";

pub struct Painter {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    surface: wgpu::Surface<'static>,
    pipeline: wgpu::RenderPipeline,
}

impl Painter {
    pub async fn open(canvas: HtmlCanvasElement) -> Result<Self, Box<dyn Error>> {
        const MISSING: &str =
            "This browser offers no WebGPU here. Try a recent Chrome, Edge, Firefox or Safari.";
        if !wgpu::util::is_browser_webgpu_supported().await {
            return Err(MISSING.into());
        }
        let instance = wgpu::Instance::default();
        let adapter = instance
            .request_adapter(&Default::default())
            .await
            .map_err(|_| MISSING)?;
        let (device, queue) = adapter.request_device(&Default::default()).await?;
        let surface = instance.create_surface(wgpu::SurfaceTarget::Canvas(canvas))?;
        let config = surface
            .get_default_config(&adapter, SIDE as u32, SIDE as u32)
            .ok_or(MISSING)?;
        surface.configure(&device, &config);
        let module = &device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(SHADER.into()),
        });
        let compilation_options = wgpu::PipelineCompilationOptions {
            constants: &[("SIDE", SIDE as f64)],
            ..Default::default()
        };
        let pipeline = device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: None,
            layout: None,
            vertex: wgpu::VertexState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                buffers: &[],
            },
            fragment: Some(wgpu::FragmentState {
                module,
                entry_point: None,
                compilation_options,
                targets: &[Some(config.format.into())],
            }),
            primitive: Default::default(),
            depth_stencil: None,
            multisample: Default::default(),
            multiview_mask: None,
            cache: None,
        });
        Ok(Self {
            device,
            queue,
            surface,
            pipeline,
        })
    }

    pub fn paint(&self, dye: wgpu::BufferSlice) -> Result<(), Box<dyn Error>> {
        let wgpu::CurrentSurfaceTexture::Success(frame) = self.surface.get_current_texture() else {
            return Err("The canvas cannot be drawn on.".into());
        };
        let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry {
                binding: 0,
                resource: dye.try_into().map_err(|_| "There is no dye.")?,
            }],
        });
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            color_attachments: &[Some(wgpu::RenderPassColorAttachment {
                view: &frame.texture.create_view(&Default::default()),
                depth_slice: None,
                resolve_target: None,
                ops: Default::default(),
            })],
            ..Default::default()
        });
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.draw(0..3, 0..1);
        drop(pass);
        self.queue.submit([encoder.finish()]);
        self.queue.present(frame);
        Ok(())
    }
}
