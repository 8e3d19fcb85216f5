//! CubeCL's wgpu runtime, with its default options and its WGSL compiler.

use bytemuck::Pod;
use cubecl::prelude::{BufferArg, Client, CubeCount, CubeDim};
use cubecl::server::Handle;
use cubecl::wgpu::{AutoGraphicsApi, WgpuDevice, init_setup};

use crate::Outcome;

pub struct Cube {
    pub client: Client,
    pub adapter: String,
}

/// A buffer of 32-bit elements.
#[derive(Clone)]
pub struct Array(Handle, usize);

impl Array {
    pub fn arg(&self) -> BufferArg {
        // SAFETY: the buffer was made of that many elements.
        unsafe { BufferArg::from_raw_parts(self.0.clone(), self.1) }
    }
}

impl Cube {
    pub fn open() -> Self {
        let device = WgpuDevice::default();
        let setup = init_setup::<AutoGraphicsApi>(&device, Default::default());
        Self {
            client: cubecl::Device::Wgpu(device).client(),
            adapter: setup.adapter.get_info().name,
        }
    }

    pub fn create<T: Pod>(&self, data: &[T]) -> Array {
        let handle = self.client.create_from_slice(bytemuck::cast_slice(data));
        Array(handle, data.len())
    }

    pub fn read<T: Pod>(&self, array: &Array) -> Outcome<Vec<T>> {
        let bytes = self.client.read_one(array.0.clone())?;
        Ok(bytemuck::cast_slice(&bytes).to_vec())
    }

    pub fn sync(&self) -> Outcome {
        Ok(pollster::block_on(self.client.sync())?)
    }
}

/// The same cubes, in two rows if they are too many for one.
pub fn grid(cubes: [usize; 2], units: [usize; 2]) -> (CubeCount, CubeDim) {
    let [x, y] = match cubes.map(|count| count as u32) {
        [x, 1] if x > 65_535 => [x / 2, 2],
        counts => counts,
    };
    let units = CubeDim::new_2d(units[0] as u32, units[1] as u32);
    (CubeCount::Static(x, y, 1), units)
}
