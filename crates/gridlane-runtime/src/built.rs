//! Kernels that are built at run time.
//!
//! Each is an entry of the device's table, as a `#[kernel]` is, and is compiled and launched by the
//! same code. Only its key differs: it has no type to be known by, so it is known by its contents.

use std::hash::Hash;
use std::sync::{Arc, Weak};

use gridlane_ir::{Builder, Options};

use crate::buffer::View;
use crate::device::recording;
use crate::device::{Device, Entry, Executable};
use crate::digest::Digest;
use crate::launch::Launch;
use crate::process::room;
use crate::{Buffer, Client, Error, Extent, Grid, Result, TensorBuffer};

/// A digest of a kernel's code, and of all that its faults and prints can say.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Contents(u128);

/// A kernel of one device. It stays usable when the device's table has dropped it.
#[derive(Clone)]
pub struct Built {
    entry: Arc<Entry>,
    device: Weak<Device>,
    name: Arc<str>,
    options: Options,
}

impl Built {
    /// Builds a kernel, and compiles it unless the device has it or only launches are being noted.
    /// Beside the kernel, `build` gives something that differs whenever the text of its prints does.
    pub fn compile<Texts: Hash>(
        client: &Client,
        name: &str,
        units: impl Extent,
        build: impl FnOnce(Builder) -> (Builder, Texts),
    ) -> Result<Self> {
        let (device, _busy) = (client.device(), recording::busy());
        let options = Launch::new(client, Grid::new(1, units), true).options()?;
        let (builder, texts) = build(Builder::new(name, options));
        // It matters only to a refusal that would be remembered, and the builder's are not.
        room::take_shortage();
        if let Some(error) = builder.error() {
            return Err(error.clone().into());
        }
        let mut digest = Digest::default();
        builder.hash_with_locations(&mut digest);
        texts.hash(&mut digest);

        let entry = device.kernels.entry(&Contents(digest.value()), options);
        let mut builder = Some(builder);
        entry.prepare(device, name, &mut |empty| builder.take().unwrap_or(empty))?;
        if !recording::only_traces()
            && let Executable::Variants(variants) = &entry.finish(device)?.executable
        {
            variants.any(device)?;
        }
        Ok(Self {
            entry,
            device: Arc::downgrade(device),
            name: name.into(),
            options,
        })
    }

    /// The kernel's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Queues `launch`, unless `checked` holds what is wrong with its arguments.
    ///
    /// # Safety
    ///
    /// If `checked` is `Ok`, the kernel touches nothing outside its buffers and arrays with these
    /// arguments, and each buffer has the alignment that the kernel declares for it.
    pub unsafe fn submit(&self, launch: &Launch, checked: Result<()>) -> Result<()> {
        checked
            .and_then(|()| self.check_device_and_cube(launch))
            // The entry has been traced, so it asks for no body.
            .and_then(|()| launch.submit_entry(&self.name, &self.entry, |empty| empty))
            .inspect_err(|cause| launch.refuse(cause))
    }

    fn check_device_and_cube(&self, launch: &Launch) -> Result<()> {
        let name = &self.name;
        if self.device.as_ptr() != Arc::as_ptr(launch.client.device()) {
            return Err(Error::Invalid(format!(
                "kernel `{name}` was compiled for another device; compile it with this client"
            )));
        }
        let (given, own) = (launch.options()?.cube_dim, self.options.cube_dim);
        if given != own {
            return Err(Error::Invalid(format!(
                "kernel `{name}` was compiled for cubes of {own:?} units, but the grid's have \
                 {given:?}; change the grid, or compile it for that size"
            )));
        }
        Ok(())
    }
}

/// A borrowed buffer, without its element type.
#[derive(Clone, Copy)]
pub struct Untyped<'a>(&'a View);

impl<'a> Untyped<'a> {
    /// Forgets the type of `buffer`.
    pub fn of<T>(buffer: &'a Buffer<T>) -> Self {
        Self(&buffer.view)
    }

    /// Where it starts in its allocation, and how many bytes it has. An empty one starts at 0.
    pub fn extent(self) -> (u64, u64) {
        let region = self.0.region();
        region.map_or((0, 0), |it| (it.bytes.start, it.bytes.len()))
    }

    /// Checks that a tensor lies inside it, if it has `len` elements.
    pub fn check_tensor(self, len: usize, shape: &[usize], strides: &[usize]) -> Result<()> {
        TensorBuffer::<()>::new(Buffer::new(self.0.clone(), len), shape, strides).map(drop)
    }

    /// Adds it to a launch.
    pub fn bind(self, launch: &mut Launch<'a>, mutable: bool) {
        launch.view(self.0, mutable);
    }
}
