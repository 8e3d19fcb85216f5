//! Fragments and asynchronous copies.

use super::Builder;
use crate::{CopyOp, FragmentOp, FragmentType, Memory, Op, Space, Ty, Value};

impl Builder {
    /// Declares a fragment for each plane, visible everywhere.
    pub fn fragment(&mut self, of: FragmentType) -> Memory {
        if let Some(objection) = of.objection() {
            self.refuse(objection);
        }
        self.kernel.new_memory("fragment", Space::Fragment(of))
    }

    /// The type of a memory that is a fragment.
    pub fn fragment_type(&self, fragment: Memory) -> FragmentType {
        self.kernel.fragment_type(fragment)
    }

    /// An operation on fragments that has no result. Makes no check.
    pub fn on_fragments(&mut self, op: FragmentOp) {
        self.effect(Op::Fragment(op));
    }

    /// This unit's `nth` element of a fragment.
    pub fn element(&mut self, fragment: Memory, nth: Value) -> Value {
        let op = FragmentOp::Get { fragment, nth };
        self.define(Op::Fragment(op), self.fragment_type(fragment).ty)
    }

    /// The row and the column of that element.
    pub fn coordinates(&mut self, fragment: Memory, nth: Value) -> [Value; 2] {
        [
            FragmentOp::Row { fragment, nth },
            FragmentOp::Column { fragment, nth },
        ]
        .map(|op| self.define(Op::Fragment(op), Ty::Usize))
    }

    /// A step of the unit's asynchronous copies. Makes no check.
    pub fn copy_step(&mut self, op: CopyOp) {
        self.effect(Op::Copy(op));
    }
}
