//! A kernel, and the shaders that have been made of it.
//!
//! The sizes of a launch often prove that no check can fail and that every `usize` fits 32 bits.
//! Each launch runs the first shader that allows for all that could not be ruled out for it.

use std::sync::Arc;

use gridlane_ir::analysis::Steering;
use gridlane_ir::{FaultKind, Kernel, MAX_FAULT_VALUES, Op, Site, SourceLoc, with_stack_for};
use gridlane_runtime::backend::{Compiled, Dispatch, Span};
use gridlane_runtime::{Error, Result};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::gpu::Gpu;
use crate::lower::{Risks, Sizes, assess};
use crate::pipeline::{Author, Pipeline};
use crate::wgsl::{self, Target};

/// After this many shaders, the next allows for any launch.
const MAX_SPECIAL_SHADERS: usize = 3;
/// So many sets of sizes are remembered. A kernel that has more is analysed again only for launches
/// of at least [`LARGE_LAUNCH`] units, which take far longer than the analysis.
const MAX_REMEMBERED: usize = 256;
const LARGE_LAUNCH: u64 = 1 << 16;

pub(crate) struct Program {
    kernel: Kernel,
    cut_short: Site,
    /// The risks of any launch.
    general: Risks,
    listing: String,
    specialises: bool,
    pub needs_good_input: bool,
    shaders: Mutex<Shaders>,
}

#[derive(Default)]
struct Shaders {
    /// Each allows for all that those before it do.
    made: Vec<(Risks, Result<Arc<Pipeline>>)>,
    /// Places in `made`, by cube counts, buffer sizes, integer arguments and any offset.
    chosen: FxHashMap<Box<[u64]>, usize>,
}

impl Program {
    /// Refuses what the target cannot run. The driver sees nothing before the first launch.
    pub(crate) fn new(kernel: &Kernel, target: &Target, specialises: bool) -> Result<Self> {
        let needs_good_input = Steering::of(kernel).needs_good_input();
        let mut kernel = wgsl::prepare(kernel)?;
        let first_loop = kernel
            .body
            .walk()
            .find(|inst| matches!(inst.op, Op::Loop { .. }));
        let cut_short = match first_loop.or(kernel.body.insts.last()).map(|it| it.loc) {
            Some(loc) => kernel.new_site_at(FaultKind::LoopCutShort, loc),
            None => kernel.new_site(FaultKind::LoopCutShort, SourceLoc::UNKNOWN),
        };
        let general = with_stack_for(kernel.body.depth(), || {
            assess(&kernel, target.plane_dim, None)
        });
        let listing = wgsl::translate(&kernel, &general, target)?.text;
        Ok(Self {
            kernel,
            cut_short,
            general,
            listing,
            specialises,
            needs_good_input,
            shaders: Mutex::default(),
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.kernel.name
    }

    pub(crate) fn writes(&self, buffer: u32) -> bool {
        self.kernel
            .buffers()
            .nth(buffer as usize)
            .is_some_and(|(_, info)| info.access.writes)
    }

    /// The pipeline for a launch, which is compiled now if it is the first to need it.
    pub(crate) fn pipeline(
        &self,
        gpu: &Gpu,
        launch: &Dispatch,
        cubes: [u32; 3],
    ) -> Result<Arc<Pipeline>> {
        let mut key: SmallVec<[u64; 16]> = cubes.iter().map(|&count| count.into()).collect();
        key.extend(launch.buffers.iter().map(|span| span.bytes));
        let scalars = launch.scalars.iter().zip(self.kernel.scalars());
        key.extend(scalars.map(|(&bits, ty)| if ty.is_float() { 0 } else { bits }));
        let is_offset = |span: &Span| !span.offset.is_multiple_of(gpu.binding_alignment());
        let has_offsets = launch.buffers.iter().any(is_offset);
        key.push(has_offsets.into());

        let mut shaders = self.shaders.lock();
        if let Some(&place) = shaders.chosen.get(&*key) {
            return shaders.made[place].1.clone();
        }
        let units = key[..3]
            .iter()
            .fold(self.kernel.units().into(), |units: u64, &n| {
                units.saturating_mul(n)
            });
        let has_room = shaders.chosen.len() < MAX_REMEMBERED;
        let special = (self.specialises && (has_room || units >= LARGE_LAUNCH)).then(|| {
            let (buffer_bytes, scalars) = key[3..].split_at(launch.buffers.len());
            let sizes = Sizes {
                cubes,
                buffer_bytes,
                scalars,
                has_offsets,
            };
            with_stack_for(self.kernel.body.depth(), || {
                assess(&self.kernel, gpu.target.plane_dim, Some(sizes))
            })
        });
        let place =
            self.shader_for(gpu, &mut shaders, special.as_ref().unwrap_or(&self.general))?;
        if has_room {
            shaders.chosen.insert(key.as_slice().into(), place);
        }
        shaders.made[place].1.clone()
    }

    fn shader_for(&self, gpu: &Gpu, shaders: &mut Shaders, risks: &Risks) -> Result<usize> {
        let made = &mut shaders.made;
        // The general shader is right for a launch even if the analysis of that one did less well.
        let suits =
            |(allowed, _): &(Risks, _)| allowed.includes(risks) || allowed.includes(&self.general);
        made.iter().position(suits).map(Ok).unwrap_or_else(|| {
            let mut risks = risks.clone();
            // It changes nothing in a GPU's shader, so it must not call for another.
            risks.long_loops |= !gpu.target.is_software;
            made.last().inspect(|(allowed, _)| risks.include(allowed));
            if made.len() >= MAX_SPECIAL_SHADERS {
                risks.include(&self.general);
            }
            let pipeline = wgsl::translate(&self.kernel, &risks, &gpu.target)
                .and_then(|shader| Pipeline::new(gpu, self.name(), shader, Author::Gridlane));
            // Only an error that follows from the shader's code is sure to come again.
            let pipeline = match pipeline {
                Err(error @ (Error::Device(_) | Error::DeviceLost(_))) => return Err(error),
                lasting => lasting,
            };
            made.push((risks, pipeline.map(Arc::new)));
            Ok(made.len() - 1)
        })
    }

    /// The fault in a launch's report, which has the layout of the library's `Report`.
    pub(crate) fn fault(&self, report: &[u8]) -> Option<Error> {
        let word = |nth: usize| {
            report[4 * nth..][..4]
                .iter()
                .rev()
                .fold(0, |word, &byte| word << 8 | u64::from(byte))
        };
        // Whatever else went wrong may have come of the cut.
        if word(7) != 0 {
            return Some(self.kernel.fault(self.cut_short, [0; 2]).into());
        }
        let site = self.kernel.site((word(4) as usize).checked_sub(1)?)?;
        let long = |low: usize| word(low) | word(low + 1) << 32;
        let [x, y, z, unit] = [8, 9, 10, 11].map(|nth| word(nth) as u32);
        let values: [_; MAX_FAULT_VALUES] = std::array::from_fn(|nth| long(12 + 2 * nth));
        Some(
            self.kernel
                .fault_in(site, [0, 2].map(long), &values, unit, [x, y, z])
                .into(),
        )
    }
}

impl Compiled for Program {
    fn listings(&self) -> Vec<(&'static str, String)> {
        vec![("wgsl", self.listing.clone())]
    }
}
