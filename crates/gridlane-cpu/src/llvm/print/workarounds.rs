//! The instructions that are written otherwise than plainly, because some release of LLVM gets the plain
//! form wrong. Their tests are `miscompiles.rs` and `overwritten.rs` in the conformance suite, `llvm.rs` in
//! the tests of `gridlane`, and the random kernels.

use gridlane_lanes::vector::{Binary, Elem, Op, Reg};

use super::text::Ll;
use super::{Dialect, Printer};

impl Dialect {
    /// Whether the instruction takes a mask that must be [disguised](Printer::disguise).
    pub(super) fn needs_disguise(self, op: &Op) -> bool {
        match op {
            // LLVM 22 folds a narrowing into the store. If it then finds that one lane is set, it
            // stores that lane at its full width.
            Op::MaskedStore { value, .. } => {
                self.mask_registers && matches!(value.ty.elem, Elem::I8 | Elem::I16 | Elem::I32)
            }
            // If it finds that the first lane alone is kept and the rest are zero, LLVM 15 asks for a
            // move that most processors lack: "Cannot select: VZEXT_MOVL v8i16".
            Op::Select { cond, then, .. } => {
                self.version < 19 && cond.ty.lanes > 1 && then.ty.elem == Elem::I16
            }
            _ => false,
        }
    }
}

impl Printer<'_> {
    /// Makes the mask that [`disguise`](Self::disguise) needs: 64 lanes, all set.
    pub(super) fn hide_ones(&mut self) -> Reg {
        let hidden = self.text.fence(Elem::F64.scalar().constant(u64::MAX));
        let ty = Elem::Bool.times(64);
        (self.text).define(ty, format_args!("bitcast {} to {}", Ll(hidden), Ll(ty)))
    }

    /// The mask of `op`, such that LLVM cannot take it for a constant where that would do harm.
    pub(super) fn disguise(&mut self, op: &Op, mask: Reg) -> Reg {
        let Some(ones) = self.hidden_ones.filter(|_| self.dialect.needs_disguise(op)) else {
            return mask;
        };
        let ones = (self.text).shuffle(ones, ones, (0..mask.ty.lanes).map(|lane| lane % 64));
        self.bitwise("and", mask, ones)
    }

    /// LLVM 22 merges a masked load with a select on the same mask, and puts it where the select was,
    /// even past a store. It does not look through a `freeze`, which costs nothing.
    /// <https://github.com/llvm/llvm-project/issues/215453>
    pub(super) fn pin_masked_load(&mut self, lanes: Reg, is_constant: bool) -> Reg {
        if is_constant {
            lanes
        } else {
            self.text.freeze(lanes)
        }
    }

    /// LLVM 22 hands a vector that fits a scalar register whole to a load that widens its first lane.
    pub(super) fn store(&mut self, value: Reg, address: Reg) {
        let short = value.ty.lanes > 1 && value.ty.lanes * value.ty.elem.bits() <= 64;
        self.text.store(short, value, address);
    }

    /// In pieces of 256 bits, which must be volatile to stay apart. Intel's cores cannot pass the upper half
    /// of a wider store straight on to a load.
    pub(super) fn spill(&mut self, value: Reg, address: Reg) {
        let (ty, each) = (value.ty, 256 / value.ty.elem.bits());
        if !self.dialect.mask_registers || ty.lanes <= each {
            return self.store(value, address);
        }
        for first in (0..ty.lanes).step_by(each as usize) {
            let piece = (self.text).shuffle(value, value, first..ty.lanes.min(first + each));
            let address =
                (self.text).element(ty.elem, address, Elem::I64.scalar().constant(first.into()));
            self.text.store(true, piece, address);
        }
    }

    /// The addresses of a gather or a scatter. If LLVM sees how `start` was computed, it may move part of that
    /// into the lanes, which then need 64 bits.
    pub(super) fn addresses(&mut self, step: Elem, start: Reg, indices: Reg) -> Reg {
        let start = self.text.call("strip.invariant.group", &[start]);
        self.text.element(step, start, indices)
    }

    /// When it reduces the strength of a loop's addresses, LLVM 22 repeats in every round a division by a
    /// run-time number that they depend on. This hides the division until that pass is over.
    pub(super) fn hide_quotient(&mut self, quotient: Reg) -> Reg {
        let pointer = self.text.convert("inttoptr", quotient, Elem::Ptr);
        let hidden = self.text.call("strip.invariant.group", &[pointer]);
        self.text.convert("ptrtoint", hidden, quotient.ty.elem)
    }

    /// Volatile, or LLVM makes a masked store of it after all.
    pub(super) fn blended_store(&mut self, value: Reg, address: Reg, mask: Reg) {
        let old = self.text.load("", value.ty, address);
        let blended = self.text.select(mask, value, old);
        self.text.store(true, blended, address);
    }

    /// Where it knows an operand to be a zero, LLVM 15 to 23 turns this compare and select into an
    /// instruction that may give the other zero. It does not if it cannot see that they have one operand.
    pub(super) fn min_or_max(&mut self, op: Binary, a: Reg, b: Reg) -> Reg {
        let sign = 1 << (a.ty.elem.bits() - 1);
        let may_be_zero = |reg: Reg| reg.bits().is_none_or(|bits| bits & !sign == 0);
        let [x, y] = match self.module.orders_zeros && may_be_zero(a) && may_be_zero(b) {
            true => [a, b].map(|operand| self.text.fence(operand)),
            false => [a, b],
        };
        let how = if matches!(op, Binary::FMin | Binary::FLesser) {
            "fcmp olt"
        } else {
            "fcmp ogt"
        };
        let better = self.text.compare(how, y, x);
        let chosen = self.text.select(better, b, a);
        if matches!(op, Binary::FLesser | Binary::FGreater) {
            return chosen;
        }
        let nan = self.text.compare("fcmp uno", a, a);
        self.text.select(nan, b, chosen)
    }
}
