//! The CPU as an engine of the host back end.

use std::io::Write;
use std::mem::offset_of;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gridlane_ir::{Format, Kernel};
use gridlane_lanes::abi::{Context, Entry, FaultRecord, Slice};
use gridlane_lanes::{Machine, kernel_abi};
use gridlane_runtime::Result;
use gridlane_runtime::backend::{DeviceKind, DeviceProperties};
use gridlane_runtime::host::{Call, Engine, HostSlice, Program, Proved, processor_name};

use crate::compiler::Compiler;
use crate::generator::Choice;
use crate::image::Code;
use crate::parameters::{self, Parameter};
use crate::perf;
use crate::proving::Proving;

/// It lives in a core's own cache, which holds about this much.
const MAX_SHARED_BYTES: u64 = 1 << 20;
const CYCLES_A_NANOSECOND: f64 = 3.0;
/// The most cubes between two looks at whether the launch has been stopped.
const CUBES_AT_ONCE: u64 = 1 << 14;

// The runtime's buffers go to compiled code as they are.
const _: () = assert!(
    size_of::<HostSlice>() == size_of::<Slice>()
        && offset_of!(HostSlice, ptr) == offset_of!(Slice, ptr)
        && offset_of!(HostSlice, bytes) == offset_of!(Slice, bytes)
);

impl Engine for Compiler {
    fn properties(&self) -> DeviceProperties {
        let mut properties = DeviceProperties::new(
            "cpu",
            processor_name(),
            self.choice().map_or("bundle".into(), Choice::name),
        );
        properties.kind = DeviceKind::Cpu;
        properties.plane_dim = self.planes.dim;
        properties.max_shared_bytes = MAX_SHARED_BYTES;
        properties
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Arc<dyn Program>> {
        let (object, prover) = self.object(kernel)?;
        let code = (object.image.map()).map_err(|error| error.in_compiling(&kernel.name))?;
        if self.settings.explain {
            gridlane_runtime::diagnostic::show(&self.explain(kernel, object.kind, object.set)?);
        }
        if self.settings.perf_map {
            perf::name(&kernel.name, code.addresses());
        }
        let (lifted, parameters) = parameters::lift(kernel).unzip();
        Ok(Arc::new(CpuProgram {
            code,
            kernel: kernel.clone(),
            lifted: lifted.map_or_else(|| kernel.clone(), Arc::new),
            parameters: parameters.unwrap_or_default(),
            compiler: self.clone(),
            machine: self.machine(object.kind, object.set.into()),
            scratch_bytes: object.scratch_bytes as usize,
            cost_per_cube: object
                .cycles_per_cube
                .map(|cycles| (cycles / CYCLES_A_NANOSECOND).ceil() as u64),
            was_cached: prover.is_none(),
            proving: Proving::new(prover),
        }))
    }
}

struct CpuProgram {
    code: Code,
    kernel: Arc<Kernel>,
    /// The same with its parameters as scalars, which is what the code runs.
    lifted: Arc<Kernel>,
    parameters: Vec<Parameter>,
    compiler: Compiler,
    /// What the code is laid out for, and so what its proofs must be.
    machine: Machine,
    scratch_bytes: usize,
    cost_per_cube: Option<u64>,
    was_cached: bool,
    proving: Proving,
}

// SAFETY: the code accesses memory only where the kernel does, after the same checks or a proof of
// them, and in the scratch memory that the emitter counted. It stores only initialised values.
unsafe impl Program for CpuProgram {
    fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    fn cost_per_cube(&self) -> Option<u64> {
        self.cost_per_cube
    }

    fn was_cached(&self) -> bool {
        self.was_cached
    }

    fn listings(&self) -> Vec<(&'static str, String)> {
        (self.compiler.listings(&self.kernel)).map_or_else(|_| Vec::new(), Vec::from)
    }

    unsafe fn prove(&self, call: &Call<'_>, nanos: u64) -> Proved {
        let prove =
            |call: &Call<'_>| (self.proving).prove(&self.lifted, &self.machine, call, nanos);
        // SAFETY: the caller vouches for the buffers.
        unsafe { parameters::with(&self.parameters, call, prove) }
    }

    unsafe fn run(&self, call: &Call<'_>, cubes: Range<u64>, scratch: *mut u8) -> Result<()> {
        // SAFETY: the caller's promises are passed on, with the scalars that the code takes.
        unsafe {
            parameters::with(&self.parameters, call, |call| {
                self.run_lifted(call, cubes, scratch)
            })
        }
    }
}

impl CpuProgram {
    /// # Safety
    /// As for [`Program::run`], with the scalars of the lifted kernel.
    unsafe fn run_lifted(
        &self,
        call: &Call<'_>,
        cubes: Range<u64>,
        scratch: *mut u8,
    ) -> Result<()> {
        let mut context = Context {
            buffers: call.buffers.as_ptr().cast(),
            scalars: call.scalars.as_ptr(),
            scratch,
            faulted: call.faulted,
            formats: self.kernel.formats().as_ptr(),
            print,
            cube_count: call.cube_count.map(u64::from),
            unproved: call.proved.unproved,
            is_interior: false,
            fault: FaultRecord::default(),
        };
        // SAFETY: the emitter gave the entry this signature and `self.code` keeps it mapped. The
        // caller vouches for the buffers, the scalars, the cubes and the scratch memory.
        let faulted = unsafe {
            let entry = std::mem::transmute::<*const (), Entry>(self.code.entry());
            let mut first = cubes.start;
            loop {
                let part;
                (part, context.is_interior) =
                    (self.proving).part(call, first..cubes.end.min(first + CUBES_AT_ONCE));
                let faulted = !part.is_empty() && entry(&raw mut context, part.start, part.end);
                if faulted || part.end >= cubes.end || call.faulted.load(Relaxed) {
                    break faulted;
                }
                first = part.end;
            }
        };
        match faulted.then(|| context.fault.fault(&self.kernel)).flatten() {
            Some(fault) => Err(fault.into()),
            None => Ok(()),
        }
    }
}

kernel_abi! {
    /// Prints one unit's line.
    ///
    /// # Safety
    /// `formats` has an entry `format`, and `args` points to `count` values.
    unsafe fn print(formats: *const Format, format: u64, args: *const u64, count: u64) {
        // SAFETY: the caller promises both.
        let (format, args) = unsafe {
            (
                &*formats.add(format as usize),
                std::slice::from_raw_parts(args, count as usize),
            )
        };
        // Nothing may unwind into compiled code, and a closed pipe is not the kernel's fault.
        let _ = catch_unwind(AssertUnwindSafe(|| {
            std::io::stdout().write_all(format(args).as_bytes())
        }));
    }
}
