//! One variant of a kernel, ready to launch.

use std::sync::{Arc, Once};

use gridlane_ir::{FaultKind, Kernel, MAX_FAULT_VALUES, Op, Site, SourceLoc};
use gridlane_lower::Variant;
use gridlane_runtime::backend::Compiled;
use gridlane_runtime::{Error, Result};

use crate::gpu::Gpu;
use crate::pipeline::{Author, Pipeline};
use crate::read_only::ReadOnly;
use crate::wgsl;

pub(crate) struct Program {
    gpu: Arc<Gpu>,
    primed: Once,
    kernel: Kernel,
    cut_short: Site,
    pub pipeline: Pipeline,
    read_only: Option<ReadOnly>,
    pub needs_good_input: bool,
    /// Kept only if the settings ask for a dump.
    listing: Option<String>,
}

impl Program {
    pub(crate) fn new(gpu: &Arc<Gpu>, variant: Variant, keeps_listing: bool) -> Result<Self> {
        let shader = wgsl::translate(&variant, &gpu.target)?;
        let mut kernel = Arc::unwrap_or_clone(variant.kernel);
        let first_loop = kernel
            .body
            .walk()
            .find(|inst| matches!(inst.op, Op::Loop { .. }));
        let cut_short = match first_loop.or(kernel.body.insts.last()).map(|it| it.loc) {
            Some(loc) => kernel.new_site_at(FaultKind::LoopCutShort, loc),
            None => kernel.new_site(FaultKind::LoopCutShort, SourceLoc::UNKNOWN),
        };
        Ok(Self {
            gpu: Arc::clone(gpu),
            primed: Once::new(),
            listing: keeps_listing.then(|| shader.text.clone()),
            read_only: shader.reading(&kernel).map(ReadOnly::new),
            pipeline: Pipeline::new(gpu, &kernel.name, shader, Author::Gridlane)?,
            kernel,
            cut_short,
            needs_good_input: variant.needs_good_input,
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.kernel.name
    }

    /// The best that is ready for a launch whose buffers lie in the pages that `page_of` gives.
    pub(crate) fn pipeline_for(&self, page_of: impl Fn(u32) -> u64) -> &Pipeline {
        let reading = self
            .read_only
            .as_ref()
            .and_then(|it| it.pipeline(&self.gpu, self.name(), page_of));
        reading.unwrap_or(&self.pipeline)
    }

    pub(crate) fn writes(&self, buffer: u32) -> bool {
        self.kernel
            .buffers()
            .nth(buffer as usize)
            .is_some_and(|(_, info)| info.access.writes)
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
    /// lavapipe makes a pipeline's machine code only at its first dispatch.
    fn prime(&self) {
        if self.gpu.target.is_lavapipe {
            // A launch would meet the same failure, and report it.
            (self.primed).call_once(|| _ = self.pipeline.dispatch_nothing(&self.gpu));
        }
    }

    fn listings(&self) -> Vec<(&'static str, String)> {
        Vec::from_iter(self.listing.clone().map(|text| ("wgsl", text)))
    }
}
