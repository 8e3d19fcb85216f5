//! What each integer of a kernel is made from.

use std::ops::{BitOr, Index};

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{BinaryOp, Builtin, Exit, Expr, Inst, Kernel, Op, Region, UnaryOp, Value};

#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    /// It depends on the unit's place in its cube.
    pub(crate) unit: bool,
    /// It depends on the cube's place in the grid.
    pub(crate) cube: bool,
    /// It goes up and down across the grid, as a remainder does.
    pub(crate) repeats: bool,
    /// It depends on something that the host does not know.
    data: bool,
}

impl Origin {
    const DATA: Self = Self {
        unit: false,
        cube: false,
        repeats: false,
        data: true,
    };

    /// Whether the sizes of a launch bound it.
    pub(crate) const fn is_plain(self) -> bool {
        !self.data
    }
}

impl BitOr for Origin {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self {
            unit: self.unit || other.unit,
            cube: self.cube || other.cube,
            repeats: self.repeats || other.repeats,
            data: self.data || other.data,
        }
    }
}

pub(crate) struct Origins(Vec<Origin>);

impl Index<Value> for Origins {
    type Output = Origin;
    fn index(&self, value: Value) -> &Origin {
        &self.0[value.index()]
    }
}

impl Origins {
    pub(crate) fn of(kernel: &Kernel, definitions: &Definitions) -> Self {
        let start = |value| {
            kernel
                .as_const(value)
                .map_or(Origin::DATA, |_| Origin::default())
        };
        let mut origins = Self(kernel.values().map(start).collect());
        for inst in kernel.body.walk() {
            origins.note(kernel, inst);
            if let Op::Loop { params, body, .. } = &inst.op {
                origins.enter(kernel, definitions, params, body);
            }
        }
        origins
    }

    fn note(&mut self, kernel: &Kernel, inst: &Inst) {
        use BinaryOp::{And, Or, Rem, Xor};
        let Op::Pure(expr) = inst.op else { return };
        let (result, mut own) = (inst.results[0], Origin::default());
        let operands = expr
            .operands()
            .fold(own, |all, operand| all | self[operand]);
        match expr {
            _ if kernel.ty(result).is_float()
                || expr.operands().any(|it| kernel.ty(it).is_float()) =>
            {
                own.data = true
            }
            Expr::Builtin(Builtin::CubePos(_)) => own.cube = true,
            Expr::Builtin(Builtin::CubeCount(_) | Builtin::PlaneDim) => {}
            Expr::Builtin(_) => own.unit = true,
            Expr::Binary(And | Or | Xor | Rem, ..) => {
                own.repeats = operands.cube && kernel.ty(result).is_int()
            }
            Expr::Unary(op, _) => {
                own.repeats =
                    operands.cube && !matches!(op, UnaryOp::Neg | UnaryOp::Not | UnaryOp::Abs)
            }
            _ => {}
        }
        self.0[result.index()] = own | operands;
    }

    /// A counter is plain if it starts and moves so, and a plain comparison of it ends the loop.
    fn enter(
        &mut self,
        kernel: &Kernel,
        definitions: &Definitions,
        params: &[Value],
        body: &Region,
    ) {
        let leaves = |inst: &Inst| {
            inst.op
                .regions()
                .any(|arm| matches!(arm.exit, Exit::Break(..)))
        };
        for &param in params {
            let Some(counter) = definitions.counter(param) else {
                continue;
            };
            self.0[param.index()] = self[counter.init] | self[counter.step];
            body.insts.iter().for_each(|inst| self.note(kernel, inst));
            let bounds = |inst: &Inst| match inst.op {
                Op::If { cond, .. } if leaves(inst) && self[cond].is_plain() => definitions
                    .expr(cond)
                    .is_some_and(|it| it.operands().any(|it| it == param)),
                _ => false,
            };
            if !body.insts.iter().any(bounds) {
                self.0[param.index()] = Origin::DATA;
            }
        }
    }
}
