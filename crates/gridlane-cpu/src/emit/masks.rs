//! Vectors of truth values.
//!
//! On x86 without mask registers, LLVM packs a vector of `i1` into bytes for each operation on it,
//! and unpacks it for each use. There, masks are combined as 32-bit lanes behind a fence that keeps
//! LLVM from narrowing them again, and the `i1` form is only ever their sign.

use super::text::{Elem, I1, I32, Reg, Text};

/// The lanes of 32 bits in an AVX2 register.
const NATIVE_LANES: u32 = 8;

impl Text {
    fn widens(&self, mask: Reg) -> bool {
        self.wide_masks && mask.ty.elem == I1 && mask.ty.lanes >= NATIVE_LANES
    }

    /// The element of a mask that is kept for later.
    pub(crate) const fn mask_elem(&self) -> Elem {
        if self.wide_masks { I32 } else { I1 }
    }

    /// A mask in lanes of [`Self::mask_elem`].
    pub(crate) fn widen(&mut self, mask: Reg) -> Reg {
        if let Some(&wide) = self.widened.get(&mask.name) {
            return wide;
        }
        if let Some(bits) = mask.bits() {
            let ty = self.mask_elem().times(mask.ty.lanes);
            return ty.constant(bits.wrapping_neg());
        }
        let wide = self.resize(mask, self.mask_elem(), true);
        self.fence(wide)
    }

    /// Hides from LLVM where a wide mask came from.
    pub(crate) fn fence(&mut self, wide: Reg) -> Reg {
        if !self.wide_masks || wide.ty.lanes < NATIVE_LANES {
            return wide;
        }
        let floats = self.convert("bitcast", wide, Elem::Float);
        let fenced = self.call("arithmetic.fence", &[floats]);
        self.convert("bitcast", fenced, I32)
    }

    /// The same mask, which LLVM cannot take for a constant.
    pub(crate) fn disguise(&mut self, mask: Reg) -> Reg {
        let ones = self.hidden_ones.unwrap_or_else(|| {
            // Among the cells, at the function's start, it comes before every use.
            std::mem::swap(&mut self.body, &mut self.cells);
            let hidden = self.call(
                "arithmetic.fence",
                &[Elem::Double.scalar().constant(u64::MAX)],
            );
            let ty = I1.times(64);
            let ones = self.define(ty, format_args!("bitcast {hidden} to {ty}"));
            std::mem::swap(&mut self.body, &mut self.cells);
            ones
        });
        self.hidden_ones = Some(ones);
        let ones = self.shuffle(ones, ones, (0..mask.ty.lanes).map(|lane| lane % 64));
        self.op("and", mask, ones)
    }

    /// Undoes [`Self::widen`].
    pub(crate) fn narrow(&mut self, wide: Reg) -> Reg {
        if wide.ty.elem == I1 {
            return wide;
        }
        let mask = self.compare("slt", wide, wide.like(0));
        self.widened.insert(mask.name, wide);
        mask
    }

    /// `a name b`, if they are masks that are better combined wide.
    pub(super) fn combine_wide(&mut self, name: &str, a: Reg, b: Reg) -> Option<Reg> {
        let folds_into_comparison = [(a, b), (b, a)].iter().any(|(constant, other)| {
            constant.bits().is_some() && !self.widened.contains_key(&other.name)
        });
        let bitwise = matches!(name, "and" | "or" | "xor");
        (self.widens(a) && bitwise && !folds_into_comparison).then(|| {
            let [a, b] = [a, b].map(|mask| self.widen(mask));
            let wide = self.op(name, a, b);
            self.narrow(wide)
        })
    }

    /// A mask as an integer with one bit for each lane.
    pub(crate) fn mask_bits(&mut self, mask: Reg) -> Reg {
        let ty = Elem::Int(mask.ty.lanes).scalar();
        self.define(ty, format_args!("bitcast {mask} to {ty}"))
    }

    /// The bits of a mask whose registers are first combined into one.
    fn folded_bits(&mut self, name: &str, mask: Reg) -> Reg {
        if !self.widens(mask) {
            return self.mask_bits(mask);
        }
        let mut wide = self.widen(mask);
        while wide.ty.lanes > NATIVE_LANES {
            let half = wide.ty.lanes / 2;
            let [low, high] = [0, half].map(|first| self.shuffle(wide, wide, first..first + half));
            wide = self.op(name, low, high);
        }
        let mask = self.narrow(wide);
        self.mask_bits(mask)
    }

    pub(crate) fn any(&mut self, mask: Reg) -> Reg {
        let bits = self.folded_bits("or", mask);
        self.compare("ne", bits, bits.like(0))
    }

    pub(crate) fn all(&mut self, mask: Reg) -> Reg {
        let bits = self.folded_bits("and", mask);
        self.compare("eq", bits, bits.like(u64::MAX))
    }
}
