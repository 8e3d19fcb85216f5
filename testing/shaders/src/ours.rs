//! Runs work on one of Gridlane's devices.

use std::time::{Duration, Instant};

use gridlane::{Buffer, Client, Shader, Source};

use crate::work::{Cubes, Dispatch, Outcome, Result, Work};

pub struct Ours<'a> {
    client: &'a Client,
    work: &'a Work,
    shaders: Vec<Shader>,
}

impl<'a> Ours<'a> {
    pub fn compile(client: &'a Client, work: &'a Work) -> Result<Self> {
        let shaders = work.shaders.iter().map(|text| {
            let source =
                Source::wgsl(&text.wgsl, text.entry).with_file(format!("{}.wgsl", text.name));
            let with_format =
                |source: Source, name: &&str| source.with_texture_format(*name, "rgba8unorm");
            client.compile_shader(text.textures.iter().fold(source, with_format))
        });
        Ok(Self {
            client,
            work,
            shaders: shaders.collect::<gridlane::Result<_>>()?,
        })
    }

    pub fn run(&self) -> Result<Outcome> {
        let buffers = self
            .work
            .memories
            .iter()
            .map(|it| self.client.create(&it.bytes[..]));
        let buffers = buffers.collect::<gridlane::Result<Vec<_>>>()?;
        let times = self
            .work
            .dispatches
            .iter()
            .map(|it| self.dispatch(it, &buffers));
        let times = times.collect::<gridlane::Result<_>>()?;
        Ok(Outcome {
            output: self.client.read(&buffers[self.work.output])?,
            times,
        })
    }

    fn dispatch(&self, dispatch: &Dispatch, buffers: &[Buffer<u8>]) -> gridlane::Result<Duration> {
        let (client, shader) = (self.client, &self.shaders[dispatch.shader]);
        let mut bound = Vec::from_iter(
            dispatch
                .bindings
                .iter()
                .map(|&it| (buffers[it].clone(), self.work.memories[it].size)),
        );
        client.sync()?;
        let start = Instant::now();
        let mut launch = match dispatch.cubes {
            Cubes::Counts([x, y, z]) => shader.launch(client, (x as usize, y as usize, z as usize)),
            Cubes::Indirect(memory) => {
                shader.launch_from_buffer(client, &buffers[memory].cast::<u32>()?.slice(..3)?)
            }
        };
        for (binding, (buffer, size)) in (0..).zip(&mut bound) {
            launch = match size {
                Some(size) => launch.texture_mut((0, binding), buffer, size.map(|it| it as usize)),
                None => launch.buffer_mut((0, binding), buffer),
            };
        }
        launch.submit()?;
        client.sync()?;
        Ok(start.elapsed())
    }
}
