//! Gridlane's reference device and sanitizer.
//!
//! Use it through the `gridlane` crate. Nothing here is a stable interface.
//!
//! The interpreter defines what a kernel means, so it is written to be read. Each unit is a sequential program with
//! its own registers. It runs alone until it must meet others, at a barrier or a plane operation. There are no masks,
//! and arithmetic is Rust's own on the type concerned.
//!
//! It makes every check, even in an unchecked launch, and never fuses a multiply and an add.

mod code;
mod cube;
mod matrix;
mod memory;
mod plane;
mod sanitizer;
mod scalar;
#[cfg(test)]
mod tests;
mod traffic;
mod unit;

use std::ops::Range;
use std::sync::Arc;

use gridlane_ir::{Kernel, Loc};
use gridlane_runtime::backend::{DeviceKind, DeviceProperties, Factor, MatrixShape};
use gridlane_runtime::host::{Call, Contents, Engine, Program, processor_name};
use gridlane_runtime::process::Mutex;
use gridlane_runtime::{Result, Settings};

use crate::code::Code;
use crate::memory::Unwatched;
use crate::sanitizer::{Sanitizer, Unwritten};
use crate::traffic::Traffic;

/// That of most GPUs.
const DEFAULT_PLANE_DIM: u32 = 32;
const MAX_SHARED_BYTES: u64 = 1 << 20;
/// Roughly, for each instruction.
const NANOS: u64 = 3;
const SANITIZED_NANOS: u64 = 20;

/// The interpreter, with the plane width of [`Settings::plane_dim`], sanitizing if [`Settings::sanitize`] is set.
pub fn engine(settings: &Settings) -> Result<impl Engine + use<>> {
    settings.validate()?;
    let plane_dim = settings.plane_dim.unwrap_or(DEFAULT_PLANE_DIM);
    Ok(Interpreter {
        plane_dim,
        explains: settings.explain,
        unwritten: settings.sanitize.then(Arc::default),
    })
}

struct Interpreter {
    plane_dim: u32,
    explains: bool,
    /// Present when sanitizing.
    unwritten: Option<Arc<Unwritten>>,
}

impl Engine for Interpreter {
    fn properties(&self) -> DeviceProperties {
        let engine = if self.unwritten.is_some() {
            "sanitizer"
        } else {
            "interpreter"
        };
        let mut properties = DeviceProperties::new("interpreter", processor_name(), engine);
        properties.kind = DeviceKind::Interpreter;
        properties.plane_dim = self.plane_dim;
        properties.max_shared_bytes = MAX_SHARED_BYTES;
        // Those of a recent GPU, so that a library runs here what it would run there.
        let shapes = [
            (Factor::F16, 16),
            (Factor::BF16, 16),
            (Factor::Tf32, 8),
            (Factor::I8, 32),
        ];
        properties.matrix_shapes = shapes
            .map(|(factor, k)| MatrixShape::new(factor, [16, 8, k]))
            .into();
        properties
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Arc<dyn Program>> {
        Ok(Arc::new(Interpreted {
            code: Code::new(kernel, self.plane_dim, self.explains),
            explained: self.explains.then(Mutex::default),
            unwritten: self.unwritten.clone(),
        }))
    }

    fn contents(&self) -> Option<Arc<dyn Contents>> {
        self.unwritten.clone().map(|unwritten| unwritten as _)
    }
}

struct Interpreted {
    code: Code,
    unwritten: Option<Arc<Unwritten>>,
    /// Present when explaining: the places that reports have named, once there has been one.
    explained: Option<Mutex<Option<Vec<Loc>>>>,
}

impl Interpreted {
    /// Shows the report of the first launch, and of any that is slow in a new place.
    fn explain(&self, traffic: &Traffic<'_>) {
        let Some(mut explained) = self.explained.as_ref().map(Mutex::lock) else {
            return;
        };
        let (text, places) = traffic.explain(&self.code.kernel);
        if !explained
            .as_ref()
            .is_some_and(|known| places.iter().all(|it| known.contains(it)))
        {
            explained.get_or_insert_default().extend(places);
            gridlane_runtime::diagnostic::show(&text);
        }
    }
}

// SAFETY: `memory::Buffer` checks the range of every access, the verifier lets only stores and atomics write, and all
// else is safe code over the scratch.
unsafe impl Program for Interpreted {
    fn scratch_bytes(&self) -> usize {
        self.code.scratch_words().saturating_mul(8)
    }

    fn cost_per_cube(&self) -> Option<u64> {
        let each = if self.unwritten.is_some() {
            SANITIZED_NANOS
        } else {
            NANOS
        };
        let steps = self.code.steps.len() as u64 * u64::from(self.code.kernel.units());
        self.code.loops.is_empty().then_some(steps * each)
    }

    /// Races between cubes, and a launch's traffic, show only to one who sees them all.
    fn splits(&self) -> bool {
        self.unwritten.is_none() && self.explained.is_none()
    }

    unsafe fn run(&self, call: &Call<'_>, cubes: Range<u64>, scratch: *mut u8) -> Result<()> {
        // SAFETY: the caller lends `scratch_bytes` aligned, initialised bytes.
        let scratch =
            unsafe { std::slice::from_raw_parts_mut(scratch.cast(), self.code.scratch_words()) };
        // SAFETY: the caller lends the buffers for this call, and `buffers` does not outlive it.
        let buffers: Vec<_> = call
            .buffers
            .iter()
            .map(|&slice| unsafe { memory::Buffer::new(slice) })
            .collect();
        let (code, mut traffic) = (&self.code, Traffic::new(&self.code.requesters));
        match &self.unwritten {
            None => cube::run(
                code,
                call,
                &buffers,
                cubes,
                scratch,
                (&mut Unwatched, &mut traffic),
            )?,
            Some(unwritten) => {
                let mut sanitizer = Sanitizer::new(code, call, unwritten);
                let outcome = cube::run(
                    code,
                    call,
                    &buffers,
                    cubes,
                    scratch,
                    (&mut sanitizer, &mut traffic),
                );
                outcome.map_err(|error| sanitizer.explain(error))?;
            }
        }
        self.explain(&traffic);
        Ok(())
    }
}
