//! What is inside each `If`, `Loop` and `Scope`.

use std::ops::Index;

use gridlane_ir::{Exit, Inst, Kernel, Label, Op, Region, Space};

/// A summary of one construct, at any depth inside it.
#[derive(Clone, Copy, Default)]
pub struct Inside {
    /// It has a barrier.
    pub barrier: bool,
    /// It has a plane operation.
    pub planes: bool,
    /// It has a break to a construct around it.
    pub escapes: bool,
    /// It has such a break to a construct that units leave apart.
    pub loses_lanes: bool,
    /// It accesses a buffer atomically, so it may be waiting for another cube.
    pub polls: bool,
    /// It has an access that is faster without a mask.
    pub contiguous: bool,
    /// Its instructions.
    pub size: usize,
}

/// The summary of each construct, by its label.
pub struct Contents(Vec<Inside>);

/// The depths of the outermost targets of any break, and of a break that lanes take apart.
type Reach = [usize; 2];

struct Scanner<'a> {
    kernel: &'a Kernel,
    left_apart: &'a dyn Fn(Label) -> bool,
    contiguous: &'a dyn Fn(&Inst) -> bool,
    depths: Vec<usize>,
    found: Vec<Inside>,
}

impl Contents {
    /// Without `loses_lanes` and `contiguous`, which depend on how units lie on lanes.
    pub fn of(kernel: &Kernel) -> Self {
        Self::with_lanes(kernel, &|_| false, &|_| false)
    }

    /// Given which constructs units leave apart, and which accesses are faster without a mask.
    pub fn with_lanes(
        kernel: &Kernel,
        left_apart: &dyn Fn(Label) -> bool,
        contiguous: &dyn Fn(&Inst) -> bool,
    ) -> Self {
        let (depths, found) = (
            vec![0; kernel.label_count()],
            vec![Inside::default(); kernel.label_count()],
        );
        let mut scanner = Scanner {
            kernel,
            left_apart,
            contiguous,
            depths,
            found,
        };
        scanner.region(
            &kernel.body,
            0,
            &mut Inside::default(),
            &mut [usize::MAX; 2],
        );
        Self(scanner.found)
    }
}

impl Index<Label> for Contents {
    type Output = Inside;
    fn index(&self, label: Label) -> &Inside {
        &self.0[label.index()]
    }
}

impl Scanner<'_> {
    fn region(&mut self, region: &Region, depth: usize, total: &mut Inside, reach: &mut Reach) {
        for inst in &region.insts {
            let own = match inst.op.label() {
                Some(label) => self.construct(inst, label, depth, reach),
                None => self.simple(inst),
            };
            total.barrier |= own.barrier;
            total.planes |= own.planes;
            total.polls |= own.polls;
            total.contiguous |= own.contiguous;
            total.size += own.size + 1;
        }
        if let Exit::Break(label, _) = region.exit {
            let kinds = if (self.left_apart)(label) { 2 } else { 1 };
            for outermost in &mut reach[..kinds] {
                *outermost = self.depths[label.index()].min(*outermost);
            }
        }
    }

    fn construct(&mut self, inst: &Inst, label: Label, depth: usize, outer: &mut Reach) -> Inside {
        self.depths[label.index()] = depth;
        let (mut inside, mut reach) = (Inside::default(), [usize::MAX; 2]);
        for region in inst.op.regions() {
            self.region(region, depth + 1, &mut inside, &mut reach);
        }
        [inside.escapes, inside.loses_lanes] = reach.map(|outermost| outermost < depth);
        *outer = [outer[0].min(reach[0]), outer[1].min(reach[1])];
        self.found[label.index()] = inside;
        inside
    }

    fn simple(&self, inst: &Inst) -> Inside {
        let polls = match inst.op {
            Op::Atomic { memory, .. } | Op::CubeLoad { memory, .. } => {
                matches!(self.kernel[memory].space, Space::Buffer { .. })
            }
            _ => false,
        };
        let (barrier, contiguous) = (inst.op.is_barrier(), (self.contiguous)(inst));
        Inside {
            barrier,
            planes: matches!(inst.op, Op::Plane(_)),
            polls,
            contiguous,
            ..Inside::default()
        }
    }
}
