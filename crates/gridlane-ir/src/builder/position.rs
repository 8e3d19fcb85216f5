//! The position built-ins of the language, from the few that a device provides.

use super::Builder;
use crate::{Axis, BinaryOp, Builtin, Expr, Ty, Value};

/// A family of position built-ins. Each has a value along every axis and one for the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    /// The unit in its cube; as a whole, its number, `X` fastest.
    UnitPos,
    /// The cube in the grid; as a whole, its number, `X` fastest.
    CubePos,
    /// Units in a cube; as a whole, their product. A constant.
    CubeDim,
    /// Cubes in the grid; as a whole, their product.
    CubeCount,
    /// The unit in the grid; as a whole, its number among all units, `X` fastest.
    AbsolutePos,
}

impl Builder {
    /// A built-in that the device provides.
    pub fn builtin(&mut self, builtin: Builtin) -> Value {
        let dims = self.options().cube_dim;
        let builtin = match builtin {
            Builtin::UnitPos(axis) if dims[axis as usize] == 1 => return self.usize(0),
            Builtin::UnitIndex if dims[1..] == [1, 1] => {
                return self.builtin(Builtin::UnitPos(Axis::X));
            }
            other => other,
        };
        self.define_everywhere(Expr::Builtin(builtin), Ty::Usize)
    }

    /// A position along one axis or, with none, as a whole. Unlike a [`Builtin`], it may be
    /// computed here, and so be visible only in the innermost region.
    pub fn position(&mut self, position: Position, axis: Option<Axis>) -> Value {
        let Some(axis) = axis else {
            return self.whole_position(position);
        };
        match position {
            Position::UnitPos => self.builtin(Builtin::UnitPos(axis)),
            Position::CubePos => self.builtin(Builtin::CubePos(axis)),
            Position::CubeCount => self.builtin(Builtin::CubeCount(axis)),
            Position::CubeDim => self.usize(self.options().cube_dim[axis as usize].into()),
            Position::AbsolutePos => {
                let [cube, dim, unit] = [Position::CubePos, Position::CubeDim, Position::UnitPos]
                    .map(|part| self.position(part, Some(axis)));
                self.multiply_add(cube, dim, unit)
            }
        }
    }

    fn whole_position(&mut self, position: Position) -> Value {
        if position == Position::UnitPos {
            return self.builtin(Builtin::UnitIndex);
        }
        let [x, y, z] = Axis::ALL.map(|axis| self.position(position, Some(axis)));
        if matches!(position, Position::CubeDim | Position::CubeCount) {
            let area = self.binary(BinaryOp::Mul, x, y);
            return self.binary(BinaryOp::Mul, area, z);
        }
        let [width, height] = [Axis::X, Axis::Y].map(|axis| {
            let cubes = self.builtin(Builtin::CubeCount(axis));
            let scale = match position {
                Position::AbsolutePos => self.position(Position::CubeDim, Some(axis)),
                _ => self.usize(1),
            };
            self.binary(BinaryOp::Mul, cubes, scale)
        });
        let row = self.multiply_add(z, height, y);
        self.multiply_add(row, width, x)
    }

    fn multiply_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        let product = self.binary(BinaryOp::Mul, a, b);
        self.binary(BinaryOp::Add, product, c)
    }
}
