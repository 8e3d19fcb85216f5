//! The test on entry that `plan::owned` needs: that no two units of the launch have the same index.

use gridlane_ir::{Axis, Builtin, Expr, Value};

use super::Emitter;
use super::values::Form;
use crate::plan::owned_buffers;
use crate::vector::Elem::{I32, I64};
use crate::vector::{Binary, Compare, FALSE, Reg, TRUE, int64};

/// The positions that tell units apart.
const POSITIONS: [Builtin; 6] = {
    use Builtin::{CubePos, UnitPos};
    let [x, y, z] = Axis::ALL;
    [
        UnitPos(x),
        UnitPos(y),
        UnitPos(z),
        CubePos(x),
        CubePos(y),
        CubePos(z),
    ]
};
/// The usual orders of those, from the one that moves the index least: by the grid's rows, and by cubes.
const ORDERS: [[usize; 6]; 2] = [[0, 3, 1, 4, 2, 5], [0, 1, 2, 3, 4, 5]];

impl Emitter<'_> {
    pub(super) fn test_owners(&mut self) {
        for (memory, index) in owned_buffers(self.facts) {
            let origin = self.at_position(index, None);
            let factors = POSITIONS.map(|position| {
                let moved = self.at_position(index, Some(position));
                let factor = self.code.op(Binary::Sub, moved, origin);
                let factor = self.code.resize(factor, I32, false);
                self.code.resize(factor, I64, false)
            });
            let is_owned = ORDERS.iter().fold(FALSE, |any, order| {
                let is_apart = self.keeps_apart(order.map(|nth| (POSITIONS[nth], factors[nth])));
                self.code.op(Binary::Or, any, is_apart)
            });
            self.owned.insert(memory, is_owned);
        }
    }

    /// Whether each position moves the index farther than all before it can, and all stay within 32 bits.
    fn keeps_apart(&mut self, steps: [(Builtin, Reg); 6]) -> Reg {
        let (mut is_apart, mut reach) = (TRUE, int64(0));
        for (position, factor) in steps {
            let count = match position {
                Builtin::UnitPos(axis) => int64(self.kernel.options.cube_dim[axis as usize].into()),
                Builtin::CubePos(axis) => self.frame.cube_count[axis as usize],
                _ => unreachable!("there are no other positions"),
            };
            let last = self.code.op_const(Binary::Sub, count, 1);
            let is_fixed = self.code.compare(Compare::Eq, last, int64(0));
            let is_farther = self.code.compare(Compare::UGt, factor, reach);
            let is_sound = self.code.op(Binary::Or, is_fixed, is_farther);
            // Both are below 2³², so this cannot wrap while the reach is too.
            let more = self.code.op(Binary::Mul, factor, last);
            reach = self.code.op(Binary::Add, reach, more);
            let fits = self.code.compare(Compare::ULt, reach, int64(1 << 32));
            is_apart = self.all_of([is_apart, is_sound, fits]);
        }
        is_apart
    }

    /// The value for the unit that is 1 in this position, and 0 in the others.
    fn at_position(&mut self, value: Value, one: Option<Builtin>) -> Reg {
        let ty = self.kernel.ty(value);
        let Some(expr) = self.facts.definition(value) else {
            return self.base(value);
        };
        let [x, y, _] = self.kernel.options.cube_dim.map(u64::from);
        match (expr, one) {
            (Expr::Builtin(Builtin::UnitIndex), Some(Builtin::UnitPos(axis))) => {
                int64([1, x, x * y][axis as usize])
            }
            (
                Expr::Builtin(
                    own @ (Builtin::UnitIndex | Builtin::UnitPos(_) | Builtin::CubePos(_)),
                ),
                _,
            ) => int64((one == Some(own)).into()),
            (Expr::Binary(op, a, b), _) => {
                let [a, b] = [a, b].map(|operand| self.at_position(operand, one));
                self.code.binary(op, ty, a, b)
            }
            (Expr::Cast(a), _) => {
                let from = self.at_position(a, one);
                self.code.cast(self.kernel.ty(a), ty, from)
            }
            _ => self.aside(|this| this.compute(value, expr, Form::Base)),
        }
    }
}
