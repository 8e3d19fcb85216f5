//! A kernel's second pipeline, in which the buffers that it only reads are bound for reading.
//!
//! wgpu then puts no barrier between launches that read one page, and the driver may cache more. But it lets no
//! dispatch use a page in two ways, so the first pipeline binds everything for writing, and serves any launch.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use crate::exit::Visit;
use crate::gpu::Gpu;
use crate::pipeline::{Author, Pipeline};
use crate::wgsl::{Binding, Shader};

/// It is compiled when so many launches could have used it, so a kernel that seldom runs is compiled once.
const LAUNCHES_FIRST: u32 = 16;

pub(crate) struct ReadOnly {
    shader: Shader,
    launches: AtomicU32,
    pipeline: Arc<OnceLock<Pipeline>>,
}

impl ReadOnly {
    pub(crate) fn new(shader: Shader) -> Self {
        Self {
            shader,
            launches: AtomicU32::new(0),
            pipeline: Arc::default(),
        }
    }

    /// For a launch whose buffers lie in the pages that `page_of` gives. No launch waits for it.
    pub(crate) fn pipeline(
        &self,
        gpu: &Arc<Gpu>,
        name: &str,
        page_of: impl Fn(u32) -> u64,
    ) -> Option<&Pipeline> {
        let interface = &self.shader.interface;
        let pages = |is_read_only: bool| {
            let alike = interface
                .bindings
                .iter()
                .filter(move |it| interface.read_only.contains(it) == is_read_only);
            alike.filter_map(|binding| match *binding {
                Binding::Buffer(buffer) => Some(page_of(buffer)),
                _ => None,
            })
        };
        if pages(true).any(|read| pages(false).any(|written| written == read)) {
            return None;
        }
        let ready = self.pipeline.get();
        if ready.is_none() && self.launches.fetch_add(1, Ordering::Relaxed) == LAUNCHES_FIRST {
            let (gpu, name, shader, place) = (
                Arc::clone(gpu),
                name.to_owned(),
                self.shader.clone(),
                Arc::clone(&self.pipeline),
            );
            // If any of this fails, the first pipeline goes on serving.
            let _ = std::thread::Builder::new()
                .name("gridlane-wgpu-compile".into())
                .spawn(move || {
                    if let Ok(_visit) = Visit::start_anew()
                        && let Ok(pipeline) = Pipeline::new(&gpu, &name, shader, Author::Gridlane)
                        && (!gpu.target.is_lavapipe || pipeline.dispatch_nothing(&gpu).is_ok())
                    {
                        let _ = place.set(pipeline);
                    }
                });
        }
        ready
    }
}
