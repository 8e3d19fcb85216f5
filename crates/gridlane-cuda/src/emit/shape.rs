//! What the emitter must know about a kernel's control flow before it starts.

use gridlane_ir::analysis::{Domain, Flow, Split, Uniformity};
use gridlane_ir::{Exit, Expr, Inst, Kernel, Label, Op, Region, UnaryOp, Value};

use crate::definitions::Definitions;

/// About one `If`, `Loop` or `Scope`.
#[derive(Clone, Copy, Default)]
pub(super) struct Construct {
    /// There is a plane operation inside.
    pub(super) has_planes: bool,
    /// A break inside names a construct outside.
    pub(super) escapes: bool,
    /// A loop that does not plainly end by itself, whatever other units do.
    pub(super) is_watched: bool,
}

pub(super) struct Shape {
    pub(super) has_planes: bool,
    /// Known only for a kernel with plane operations.
    uniformity: Option<Uniformity>,
    constructs: Vec<Construct>,
    /// By value, whether some user could tell one NaN from another.
    bits_matter: Vec<bool>,
}

impl Shape {
    pub(super) fn of(kernel: &Kernel, definitions: &Definitions) -> Self {
        let mut scan = Scan {
            kernel,
            definitions,
            exposure: Flow::new(kernel, &mut Exposure(kernel), false),
            depths: vec![0; kernel.label_count()],
            constructs: vec![Construct::default(); kernel.label_count()],
            bits_matter: vec![false; kernel.values().len()],
        };
        let (has_planes, _) = scan.region(&kernel.body, 0);
        Self {
            has_planes,
            uniformity: has_planes.then(|| Uniformity::of(kernel)),
            constructs: scan.constructs,
            bits_matter: scan.bits_matter,
        }
    }

    pub(super) fn construct(&self, label: Label) -> Construct {
        self.constructs[label.index()]
    }

    pub(super) fn has_watched_loops(&self) -> bool {
        self.constructs.iter().any(|construct| construct.is_watched)
    }

    pub(super) fn parts_units(&self, cond: Value) -> bool {
        self.uniformity
            .as_ref()
            .is_some_and(|known| !known.is_uniform(cond))
    }

    pub(super) fn loses_units(&self, label: Label) -> bool {
        self.uniformity
            .as_ref()
            .is_some_and(|known| known.loses_units(label))
    }

    pub(super) fn bits_matter(&self, value: Value) -> bool {
        self.bits_matter[value.index()]
    }
}

/// Which values another unit's fault could change.
struct Exposure<'a>(&'a Kernel);

impl Domain for Exposure<'_> {
    type Fact = bool;

    fn constant(&self, _: Value) -> bool {
        false
    }

    fn join(a: bool, b: bool) -> bool {
        a || b
    }

    fn parts(cond: bool) -> Option<bool> {
        cond.then_some(true)
    }

    fn inst(&mut self, inst: &Inst, fact: &dyn Fn(Value) -> bool, _: Option<Split<bool>>) -> bool {
        let written = inst
            .op
            .access()
            .is_some_and(|(memory, ..)| self.0[memory].access.writes);
        written || matches!(inst.op, Op::Plane(_)) || inst.op.operands().into_iter().any(fact)
    }
}

struct Scan<'a> {
    kernel: &'a Kernel,
    definitions: &'a Definitions,
    exposure: Flow<bool>,
    depths: Vec<usize>,
    constructs: Vec<Construct>,
    bits_matter: Vec<bool>,
}

impl Scan<'_> {
    /// Whether the region has plane operations, and the least depth that a break in it names.
    fn region(&mut self, region: &Region, depth: usize) -> (bool, usize) {
        let (mut has_planes, mut outermost) = (false, usize::MAX);
        for inst in &region.insts {
            has_planes |= matches!(inst.op, Op::Plane(_));
            if !is_arithmetic(&inst.op) {
                self.show_bits(&inst.op.operands());
            }
            let Some(label) = inst.op.label() else {
                continue;
            };
            self.depths[label.index()] = depth;
            let mut construct = Construct {
                is_watched: self.is_watched(&inst.op),
                ..Construct::default()
            };
            for inner in inst.op.regions() {
                let (planes, target) = self.region(inner, depth + 1);
                construct.has_planes |= planes;
                construct.escapes |= target < depth;
                outermost = outermost.min(target);
            }
            has_planes |= construct.has_planes;
            self.constructs[label.index()] = construct;
        }
        self.show_bits(region.exit.values());
        if let Exit::Break(label, _) = region.exit {
            outermost = outermost.min(self.depths[label.index()]);
        }
        (has_planes, outermost)
    }

    fn show_bits(&mut self, values: &[Value]) {
        values
            .iter()
            .for_each(|value| self.bits_matter[value.index()] = true);
    }

    fn is_watched(&self, op: &Op) -> bool {
        let Op::Loop {
            label,
            params,
            body,
            ..
        } = op
        else {
            return false;
        };
        let counts =
            |value: Value| params.contains(&value) && self.definitions.counter(value).is_some();
        let is_counted = body.insts.iter().any(|inst| match inst.op {
            Op::Pure(Expr::Compare(_, a, b)) => {
                self.kernel.ty(a).is_int() && (counts(a) || counts(b))
            }
            _ => false,
        });
        !is_counted || self.exposure.is_left_apart(*label) || self.exposure.loses_units(*label)
    }
}

/// Whether it treats all NaNs alike.
const fn is_arithmetic(op: &Op) -> bool {
    match op {
        Op::Pure(
            Expr::Select(..) | Expr::Bitcast(_) | Expr::Unary(UnaryOp::Neg | UnaryOp::Abs, _),
        ) => false,
        Op::Pure(_) => true,
        _ => false,
    }
}
