//! Indices as sums, to tell which accesses are a constant distance apart.

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{BinaryOp, Expr, Kernel, Value};
use smallvec::SmallVec;

/// How many sums of two variables, one inside the other, are taken apart.
const LEVELS: u32 = 3;
/// The most operations that are looked through, with those on constants.
const MOST_STEPS: u32 = 48;
/// The most that is taken out of a 32-bit sum, or added to it once it is widened.
pub(crate) const MOST_WIDENED: u64 = 1 << 20;

/// A variable part of a [`Sum`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Term {
    Value(Value),
    /// A sum of 32-bit integers, signed or not, less its constant, and widened.
    Widened(bool, Vec<(Self, u64)>),
}

/// Each term times its factor, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Terms(SmallVec<[(Term, u64); 2]>);

/// `terms + offset`, wrapping.
pub(super) struct Sum {
    pub(super) terms: Terms,
    pub(super) offset: i64,
    /// The part of the offset that was taken out of a `u32`. Two sums that differ in it are as far apart
    /// as their offsets only if both are in range, of a memory too short for a `u32` to wrap in. An `i32`
    /// that has wrapped is never in range.
    pub(super) widened: i64,
}

struct Parser<'a> {
    kernel: &'a Kernel,
    definitions: &'a Definitions,
    steps: u32,
}

impl Sum {
    /// The address in bytes of an index that counts in `bytes`.
    pub(super) fn of(kernel: &Kernel, definitions: &Definitions, index: Value, bytes: u32) -> Self {
        let mut parser = Parser {
            kernel,
            definitions,
            steps: MOST_STEPS,
        };
        let mut sum = parser.parse(index, bytes.into());
        if let [(Term::Value(only), factor @ 1..=MOST_WIDENED)] = sum.terms.0[..]
            && let Some(Expr::Cast(narrow)) = definitions.expr(only)
            && kernel.ty(narrow).is_int()
            && kernel.ty(narrow).bits() == 32
            && sum.offset.unsigned_abs() <= MOST_WIDENED
            && let inner = parser.parse(narrow, 1)
            && let offset = i64::from(inner.offset as i32)
            && offset.unsigned_abs() <= MOST_WIDENED
        {
            sum.terms.0[0].0 =
                Term::Widened(kernel.ty(narrow).is_signed(), inner.terms.0.into_vec());
            sum.offset += offset * factor as i64;
            sum.widened = if kernel.ty(narrow).is_signed() {
                0
            } else {
                offset
            };
        }
        sum
    }

    /// Where in an element of so many bytes the address is, if that is a constant.
    pub(super) fn place_in(&self, element_bytes: u32) -> Option<u32> {
        let is_whole = |(_, factor): &(Term, u64)| *factor as i64 % i64::from(element_bytes) == 0;
        let place = self.offset.rem_euclid(element_bytes.into()) as u32;
        // A part that has wrapped would have another remainder.
        let parts = self
            .terms
            .0
            .iter()
            .map(|it| it.1 as i64)
            .chain([self.offset]);
        let is_small = parts.map(i64::unsigned_abs).all(|it| it < 1 << 40);
        (is_small && self.terms.0.iter().all(is_whole)).then_some(place)
    }
}

impl Parser<'_> {
    fn parse(&mut self, value: Value, factor: u64) -> Sum {
        let mut sum = Sum {
            terms: Terms::default(),
            offset: 0,
            widened: 0,
        };
        self.add(&mut sum, value, factor, LEVELS);
        sum.terms.0.sort();
        sum
    }

    fn add(&mut self, sum: &mut Sum, value: Value, factor: u64, levels: u32) {
        let constant = |value| self.kernel.as_const(value);
        if let Some(bits) = constant(value) {
            sum.offset = sum.offset.wrapping_add(bits.wrapping_mul(factor) as i64);
            return;
        }
        self.steps = self.steps.saturating_sub(1);
        let expr = self.definitions.expr(value).filter(|_| self.steps > 0);
        if let Some(Expr::Bitcast(same)) = expr
            && self.kernel.ty(same).is_int()
        {
            return self.add(sum, same, factor, levels);
        }
        let Some(Expr::Binary(op, a, b)) = expr else {
            return sum.terms.0.push((Term::Value(value), factor));
        };
        match (op, constant(b)) {
            (BinaryOp::Mul, Some(by)) => self.add(sum, a, factor.wrapping_mul(by), levels),
            (BinaryOp::Shl, Some(by @ 0..32)) => self.add(sum, a, factor << by, levels),
            (BinaryOp::Add | BinaryOp::Sub, by) if by.is_some() || levels > 0 => {
                let levels = levels - u32::from(by.is_none());
                let sign = if op == BinaryOp::Add { 1 } else { u64::MAX };
                self.add(sum, a, factor, levels);
                self.add(sum, b, factor.wrapping_mul(sign), levels);
            }
            _ => sum.terms.0.push((Term::Value(value), factor)),
        }
    }
}
