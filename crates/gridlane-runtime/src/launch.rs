//! What the code that `#[kernel]` writes calls. Launching a cached kernel allocates nothing, unless
//! it has more than 16 buffers or 32 scalars.

use std::hash::Hash;
use std::panic::Location;
use std::sync::Arc;

use gridlane_ir::{Builder, Kernel, Options};
use gridlane_lower::Sizes;
use smallvec::SmallVec;

use crate::backend::{Batch, Compiled, Cubes, DeviceProperties, Span};
use crate::buffer::{Hold, View};
use crate::device::recording::{self, Purpose, Traced};
use crate::device::{self, Entry, Executable, Program};
use crate::grid::Count;
use crate::server::{Access, Action, Confined, Effect, Region, Spans, Step, Work};
use crate::{Buffer, CallSite, Client, Element, Error, Grid, Result};

#[derive(Clone, Copy)]
struct Binding<'a> {
    view: &'a View,
    mutable: bool,
}

/// One launch, while its arguments are being added in the order of the kernel's parameters.
pub struct Launch<'a> {
    pub(crate) client: &'a Client,
    grid: Grid,
    checked: bool,
    caller: &'static Location<'static>,
    bindings: SmallVec<[Binding<'a>; 16]>,
    scalars: SmallVec<[u64; 32]>,
}

impl<'a> Launch<'a> {
    /// Starts a launch with no arguments. A fault names the caller's line.
    #[inline]
    #[track_caller]
    pub fn new(client: &'a Client, grid: Grid, checked: bool) -> Self {
        Self {
            client,
            grid,
            checked,
            caller: CallSite::current(),
            bindings: SmallVec::new(),
            scalars: SmallVec::new(),
        }
    }

    /// Adds a buffer that the kernel does not write.
    #[inline]
    pub fn buffer<T: Element>(&mut self, buffer: &'a Buffer<T>) -> &mut Self {
        self.bindings.push(Binding {
            view: &buffer.view,
            mutable: false,
        });
        self
    }

    /// Adds a buffer that the kernel may write.
    #[inline]
    pub fn buffer_mut<T: Element>(&mut self, buffer: &'a Buffer<T>) -> &mut Self {
        self.bindings.push(Binding {
            view: &buffer.view,
            mutable: true,
        });
        self
    }

    pub(crate) fn view(&mut self, view: &'a View, mutable: bool) {
        self.bindings.push(Binding { view, mutable });
    }

    /// Adds the bits of a scalar.
    #[inline]
    pub fn scalar(&mut self, bits: u64) -> &mut Self {
        self.scalars.push(bits);
        self
    }

    /// Queues the launch. `trace` runs only if the device has no kernel for this type and value of
    /// `key`, this cube size and this checking. If it panics, that is an error.
    ///
    /// # Safety
    ///
    /// `trace` builds the same kernel whenever the key and the builder's options are the same. With
    /// these arguments, that kernel touches nothing outside its buffers and arrays, and each buffer
    /// has the alignment that the kernel declares for it.
    #[inline]
    pub unsafe fn submit<K>(
        &self,
        name: &'static str,
        key: K,
        trace: impl FnOnce(&K, Builder, &DeviceProperties) -> Builder,
    ) -> Result<()>
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
    {
        let device = self.client.device();
        let outcome = self.options().and_then(|options| {
            let entry = device.kernels.entry(&key, options);
            let mut trace = Some(trace);
            self.submit_entry(name, &entry, |builder| match trace.take() {
                Some(trace) => trace(&key, builder, &device.properties),
                None => builder,
            })
        });
        outcome.inspect_err(|cause| self.refuse(cause))
    }

    /// Queues the kernel of `entry`, which `body` builds unless it has been traced.
    #[inline(always)]
    pub(crate) fn submit_entry(
        &self,
        name: &str,
        entry: &Arc<Entry>,
        mut body: impl FnMut(Builder) -> Builder,
    ) -> Result<()> {
        match entry.outcome().filter(|_| !recording::only_traces()) {
            Some(program) => self.enqueue(name, program?),
            None => self.first_launch(name, entry, &mut body),
        }
    }

    #[cold]
    fn first_launch(
        &self,
        name: &str,
        entry: &Arc<Entry>,
        body: &mut dyn FnMut(Builder) -> Builder,
    ) -> Result<()> {
        let (device, _busy) = (self.client.device(), recording::busy());
        let code = entry.prepare(device, name, body)?;
        if !recording::only_traces() {
            return self.enqueue(name, entry.finish(device)?);
        }
        self.note_traced(code, Some(entry))
    }

    /// Shows the kernel to a recording that runs nothing.
    fn note_traced(&self, code: u128, entry: Option<&Arc<Entry>>) -> Result<()> {
        if recording::purpose() == Some(Purpose::Warm) {
            self.refuse(&Error::Invalid(
                "nothing has written this buffer: `warm` compiles kernels, and runs none".into(),
            ));
        }
        recording::with(self.client.device(), |recording| {
            recording.codes.push(code);
            recording.kernels.extend(entry.map(|entry| Traced {
                entry: Arc::clone(entry),
                cubes: self.cubes(),
                buffers: self.extents().to_vec(),
                scalars: self.scalars.to_vec(),
            }));
        })
    }

    /// Counts beyond a device's limits are refused later.
    fn cubes(&self) -> Option<[u32; 3]> {
        match self.grid.cubes {
            Count::Known(cubes) => Some(cubes.map(|it| u32::try_from(it).unwrap_or(u32::MAX))),
            Count::InBuffer(..) => None,
        }
    }

    /// Where each buffer starts in its allocation, and its bytes.
    fn extents(&self) -> SmallVec<[(u64, u64); 16]> {
        let regions = self.bindings.iter().map(|binding| binding.view.region());
        regions
            .map(|region| region.map_or((0, 0), |it| (it.bytes.start, it.bytes.len())))
            .collect()
    }

    /// The code for this launch, whose arguments have been checked.
    #[inline]
    fn pick<'p>(&self, program: &'p Program) -> Result<&'p Arc<dyn Compiled>> {
        match &program.executable {
            Executable::Only(compiled) => Ok(compiled),
            Executable::Variants(variants) => {
                let sizes = Sizes {
                    cubes: self.cubes(),
                    buffers: &self.extents(),
                    scalars: &self.scalars,
                };
                variants.pick(self.client.device(), sizes)
            }
        }
    }

    #[cold]
    fn record(
        &self,
        (program, compiled): (&Program, &Arc<dyn Compiled>),
        (cubes, counts): (Option<Cubes>, Option<Hold>),
        (accesses, confined): (&[Access], Vec<Confined>),
        nanos: u64,
    ) -> Result<()> {
        if recording::only_traces() {
            return self.note_traced(program.code, None);
        }
        let is_empty = |&index: &usize| self.bindings[index].view.region().is_none();
        let is_fixed =
            |index| cubes.is_some() && program.has_fixed_writes.get(index) == Some(&true);
        let bound = (0..self.bindings.len()).filter(|index| !is_empty(index));
        let action = Action::Launch {
            kernel: Arc::clone(&program.name),
            code: program.code,
            program: Arc::clone(compiled),
            caller: self.caller,
            cubes,
            empty: (0..self.bindings.len()).filter(is_empty).collect(),
            scalars: self.scalars[..].into(),
            confined: confined.into(),
            has_fixed_writes: bound.map(is_fixed).collect(),
        };
        let step = Step {
            action,
            accesses: accesses.into(),
            nanos,
        };
        let holds = self.bindings.iter().map(|binding| binding.view.hold());
        recording::add(
            self.client.device(),
            step,
            holds.chain(counts.map(Arc::new)),
        )
    }

    #[inline]
    pub(crate) fn options(&self) -> Result<Options> {
        let device = self.client.device();
        let cube_dim = device.properties.check_cube_dim(self.grid.units)?;
        Ok(Options {
            cube_dim,
            checked: self.checked,
            fuse: device.settings.fuse,
        })
    }

    pub(crate) fn enqueue(&self, name: &str, program: &Program) -> Result<()> {
        let device = self.client.device();
        let mut accesses = SmallVec::<[Access; 16]>::new();
        let mut confined = Vec::new();
        self.collect_accesses(name, program, &mut accesses, &mut confined)?;
        let has_empty_buffers = accesses.len() < self.bindings.len();
        let compiled = self.pick(program)?;

        let (mut known, mut nanos, mut counts) = (None, u64::MAX, None);
        match self.grid.cubes {
            Count::Known(cubes) if cubes.contains(&0) => return Ok(()),
            Count::Known(cubes) => {
                known = Some(Cubes::Direct(device.properties.check_cube_count(cubes)?));
                if let Some(each) = compiled.cost_per_cube() {
                    nanos = each.saturating_mul(cubes.iter().product());
                }
            }
            Count::InBuffer(region, len) => {
                let (region, hold) = self.hold_counts(name, region, len)?;
                accesses.push(region.read());
                counts = Some(hold);
            }
        }

        if program.scratch.is_some() && !recording::only_traces() {
            return self.enqueue_with_scratch(name, program, known, &accesses);
        }
        if recording::is_recording() {
            return self.record(
                (program, compiled),
                (known, counts),
                (&accesses, confined),
                nanos,
            );
        }

        let _span = tracing::trace_span!("launch", kernel = name).entered();
        let push = |batch: &mut Batch, spans: &mut Spans| {
            let cubes = known.unwrap_or_else(|| Cubes::Indirect(spans.remove(spans.len() - 1)));
            if has_empty_buffers {
                let empty = |(_, binding): &(usize, &Binding)| binding.view.region().is_none();
                for (index, _) in self.bindings.iter().enumerate().filter(empty) {
                    spans.insert(index, Span::empty());
                }
            }
            batch.push_launch(compiled, cubes, spans, &self.scalars, self.caller);
        };
        let (stream, effect) = (self.client.stream_id(), Effect::Compute);
        device.enqueue(
            Work {
                stream,
                accesses: &accesses,
                confined: &confined,
                effect,
                nanos,
                receipt: None,
                kernel: Some(&program.name),
            },
            push,
        )
    }

    /// Queues a launch that has been checked, with its scratch memory as one more buffer.
    #[cold]
    fn enqueue_with_scratch(
        &self,
        name: &str,
        program: &Program,
        cubes: Option<Cubes>,
        accesses: &[Access],
    ) -> Result<()> {
        let (client, device, mut program) = (self.client, self.client.device(), program.clone());
        let need = program.scratch.take().expect("the caller has seen one");
        program.buffers.push(gridlane_ir::Access {
            writes: true,
            ..Default::default()
        });
        let cubes = match cubes {
            Some(Cubes::Direct(count)) => count.map(u64::from).iter().product(),
            _ => u64::MAX,
        };
        // No thread is held back while it has a loan.
        device.watches.admit(device, client.stream_id(), accesses);
        client.with_scratch(name, need, cubes, |scratch| {
            let mut launch = Launch::new(client, self.grid, self.checked);
            launch.caller = self.caller;
            launch.bindings.extend_from_slice(&self.bindings);
            launch.scalars.extend_from_slice(&self.scalars);
            launch.buffer_mut(scratch).enqueue(name, &program)
        })
    }

    /// Checks the arguments, and lists what the kernel does to the buffers that are not empty.
    #[inline]
    fn collect_accesses(
        &self,
        name: &str,
        program: &Program,
        accesses: &mut SmallVec<[Access; 16]>,
        confined: &mut Vec<Confined>,
    ) -> Result<()> {
        let given = (self.bindings.len(), self.scalars.len());
        let taken = (program.buffers.len(), program.scalars);
        if given != taken {
            return Err(Error::Invalid(format!(
                "kernel `{name}` takes {} buffers and {} scalars, but was given {} and {}",
                taken.0, taken.1, given.0, given.1
            )));
        }
        for (second, (binding, how)) in self.bindings.iter().zip(&program.buffers).enumerate() {
            if how.writes && !binding.mutable {
                return Err(Error::Invalid(format!(
                    "kernel `{name}` writes its buffer {second}, which was not given mutably"
                )));
            }
            let Some(region) = binding.view.region_on(self.client.device())? else {
                continue;
            };
            let clashes = |earlier: &Binding| {
                (earlier.mutable || binding.mutable)
                    && earlier
                        .view
                        .region()
                        .is_some_and(|earlier| earlier.overlaps(region))
            };
            if let Some(first) = self.bindings[..second].iter().position(clashes) {
                return Err(Error::Aliased {
                    operation: crate::intern::within_budget(name),
                    first,
                    second,
                });
            }
            if let Some(confinement) = binding.view.confined(accesses.len()) {
                confined.push(confinement);
            }
            accesses.push(Access {
                region,
                reads: how.reads,
                writes: how.writes,
                replaces: false,
            });
        }
        Ok(())
    }

    /// Checks the buffer that holds the grid, and keeps it alive until the launch is recorded.
    #[cold]
    fn hold_counts(
        &self,
        name: &str,
        region: Option<Region>,
        len: usize,
    ) -> Result<(Region, Hold)> {
        let invalid = |why: &str| Error::Invalid(format!("the grid of kernel `{name}` {why}"));
        let Some(region) = region.filter(|_| len == 3) else {
            return Err(invalid(&format!(
                "is in a buffer of {len} elements; it takes 3, the cubes on each axis"
            )));
        };
        let overwrites = |binding: &Binding| {
            binding.mutable
                && binding
                    .view
                    .region()
                    .is_some_and(|bound| bound.overlaps(region))
        };
        if self.bindings.iter().any(overwrites) {
            return Err(invalid(
                "is in bytes that the launch also binds mutably; copy it first",
            ));
        }
        let device = self.client.device();
        if !device.channel.call(|server| server.hold(region.buffer)) {
            return Err(invalid(
                "is in a buffer that was dropped, or is on another device",
            ));
        }
        Ok((region, Hold::new(device, Some(region.buffer))))
    }

    /// Sees to it that an output which now stays unwritten cannot be read as if it were a result.
    #[cold]
    pub(crate) fn refuse(&self, cause: &Error) {
        for Binding { view, .. } in self.bindings.iter().filter(|binding| binding.mutable) {
            if let Some(region) = view.region() {
                view.device()
                    .channel
                    .call(|server| server.refuse(region.buffer, cause));
            }
        }
    }
}

/// Builds a kernel's IR as [`Launch::submit`] would, with no device.
pub fn trace(
    name: &'static str,
    options: Options,
    trace: impl FnOnce(Builder) -> Builder,
) -> Result<Kernel> {
    device::trace(name, options, trace)
}
