//! Shaders, their memory and their dispatches, in a form that either runner takes.

use std::error::Error;
use std::time::Duration;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Default)]
pub struct Work {
    pub shaders: Vec<Text>,
    pub memories: Vec<Memory>,
    pub dispatches: Vec<Dispatch>,
    /// The memory that holds the result.
    pub output: usize,
}

pub struct Text {
    pub name: String,
    pub entry: &'static str,
    pub wgsl: String,
    /// Its sampled textures. Like all others here, they are `rgba8unorm`.
    pub textures: &'static [&'static str],
}

pub struct Memory {
    /// What it holds at the start of each run.
    pub bytes: Vec<u8>,
    /// The width and the height, if it is a texture.
    pub size: Option<[u32; 2]>,
}

pub struct Dispatch {
    pub shader: usize,
    pub cubes: Cubes,
    /// The memory at each binding of group 0.
    pub bindings: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cubes {
    Counts([u32; 3]),
    /// The counts are at the start of this memory.
    Indirect(usize),
}

pub struct Outcome {
    pub output: Vec<u8>,
    /// For each dispatch, the time from its submission until it is known to be done.
    pub times: Vec<Duration>,
}

impl Work {
    pub fn buffer(&mut self, words: &[u32]) -> usize {
        let bytes = bytemuck::cast_slice(words).to_vec();
        self.memories.push(Memory { bytes, size: None });
        self.memories.len() - 1
    }
}
