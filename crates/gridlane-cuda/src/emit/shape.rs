//! What the emitter must know about a kernel before it starts.

use gridlane_ir::analysis::{Definitions, Uniformity};
use gridlane_ir::{Expr, Kernel, Label, Op, UnaryOp, Value};
use gridlane_lower::{Contents, Inside, watched_loops};

pub(super) struct Shape {
    pub(super) has_planes: bool,
    pub(super) has_fragments: bool,
    /// Known only for a kernel with plane operations.
    uniformity: Option<Uniformity>,
    contents: Contents,
    /// By label.
    watched: Vec<bool>,
    /// By value, whether some user could tell one NaN from another.
    bits_matter: Vec<bool>,
}

impl Shape {
    pub(super) fn of(kernel: &Kernel, definitions: &Definitions) -> Self {
        let mut bits_matter = vec![false; kernel.values().len()];
        for inst in kernel.body.walk().filter(|inst| !is_arithmetic(&inst.op)) {
            let exits = inst.op.regions().flat_map(|region| region.exit.values());
            for value in inst.op.operands().iter().chain(exits) {
                bits_matter[value.index()] = true;
            }
        }
        let has_planes = (kernel.body.walk()).any(|inst| matches!(inst.op, Op::Plane(_)));
        Self {
            has_planes,
            has_fragments: kernel.has_fragments(),
            uniformity: has_planes.then(|| Uniformity::of(kernel)),
            contents: Contents::of(kernel),
            watched: watched_loops(kernel, definitions),
            bits_matter,
        }
    }

    pub(super) fn construct(&self, label: Label) -> Inside {
        self.contents[label]
    }

    pub(super) fn is_watched(&self, label: Label) -> bool {
        self.watched[label.index()]
    }

    pub(super) fn has_watched_loops(&self) -> bool {
        self.watched.contains(&true)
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
