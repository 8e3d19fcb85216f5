//! Vectors of truth values.
//!
//! On x86 without mask registers, LLVM packs a vector of `i1` into bytes for each operation on it,
//! and unpacks it for each use. There, masks are combined as 32-bit lanes behind a fence that keeps
//! LLVM from narrowing them again, and the `i1` form is only ever their sign.

use gridlane_lanes::vector::{Elem, Reg, Type};

use super::Printer;
use super::text::{Bare, Ll};

/// The lanes of 32 bits in an AVX2 register.
const NATIVE_LANES: u32 = 8;

impl Printer<'_> {
    fn widens(&self, mask: Reg) -> bool {
        self.dialect.wide_masks && mask.ty.elem == Elem::Bool && mask.ty.lanes >= NATIVE_LANES
    }

    /// The type of a mask that is kept for later.
    pub(super) const fn kept_mask(&self, lanes: u32) -> Type {
        let elem = if self.dialect.wide_masks {
            Elem::I32
        } else {
            Elem::Bool
        };
        elem.times(lanes)
    }

    /// A mask as it is kept.
    pub(super) fn widen(&mut self, mask: Reg) -> Reg {
        if !self.dialect.wide_masks {
            return mask;
        }
        if let Some(&wide) = self.widened.get(&mask.name) {
            return wide;
        }
        if let Some(bits) = mask.bits() {
            return self.kept_mask(mask.ty.lanes).constant(bits.wrapping_neg());
        }
        let wide = self.text.convert("sext", mask, Elem::I32);
        self.hide_origin(wide)
    }

    /// Hides from LLVM where a kept mask came from.
    pub(super) fn hide_origin(&mut self, wide: Reg) -> Reg {
        if !self.dialect.wide_masks || wide.ty.lanes < NATIVE_LANES {
            return wide;
        }
        let floats = self.text.convert("bitcast", wide, Elem::F32);
        let fenced = self.text.fence(floats);
        self.text.convert("bitcast", fenced, Elem::I32)
    }

    /// Undoes [`Self::widen`].
    pub(super) fn narrow(&mut self, wide: Reg) -> Reg {
        if wide.ty.elem == Elem::Bool {
            return wide;
        }
        let mask = self.text.compare("icmp slt", wide, wide.like(0));
        self.widened.insert(mask.name, wide);
        mask
    }

    /// `a name b`, for an operation that works bit by bit.
    pub(super) fn bitwise(&mut self, name: &str, a: Reg, b: Reg) -> Reg {
        let folds_into_comparison = [(a, b), (b, a)].iter().any(|(constant, other)| {
            constant.bits().is_some() && !self.widened.contains_key(&other.name)
        });
        if !self.widens(a) || folds_into_comparison {
            return self.text.op(name, a, b);
        }
        let [a, b] = [a, b].map(|mask| self.widen(mask));
        let wide = self.text.op(name, a, b);
        self.narrow(wide)
    }

    /// A mask as an integer of one bit for each lane: its type, and its name.
    fn packed(&mut self, mask: Reg) -> String {
        let lanes = mask.ty.lanes;
        let bits = (self.text).define(mask.ty, format_args!("bitcast {} to i{lanes}", Ll(mask)));
        format!("i{lanes} {}", Bare(bits))
    }

    pub(super) fn mask_bits(&mut self, mask: Reg) -> Reg {
        let how = if mask.ty.lanes < 64 {
            "zext"
        } else {
            "bitcast"
        };
        let bits = self.packed(mask);
        (self.text).define(Elem::I64.scalar(), format_args!("{how} {bits} to i64"))
    }

    /// Whether every lane is true, or else whether any is. The registers are first combined into one.
    pub(super) fn vote(&mut self, mut mask: Reg, every: bool) -> Reg {
        let (name, how, against) = if every {
            ("and", "eq", -1)
        } else {
            ("or", "ne", 0)
        };
        if self.widens(mask) {
            let mut wide = self.widen(mask);
            while wide.ty.lanes > NATIVE_LANES {
                let half = wide.ty.lanes / 2;
                let [low, high] =
                    [0, half].map(|first| self.text.shuffle(wide, wide, first..first + half));
                wide = self.text.op(name, low, high);
            }
            mask = self.narrow(wide);
        }
        let bits = self.packed(mask);
        (self.text).define(
            Elem::Bool.scalar(),
            format_args!("icmp {how} {bits}, {against}"),
        )
    }
}
