//! The low bits of a base, which decide where a plane lies in a block of a power of two.

use gridlane_ir::analysis::evaluate;
use gridlane_ir::{BinaryOp, Expr, Kernel, Ty, UnaryOp, Value};

/// A product of two numbers that are known only at run time is mostly the start of a row, and rows
/// that are divided into blocks mostly hold whole ones. So it is hoped to end in this many zeros.
const ZEROS_OF_A_ROW: u32 = 7;

/// The lowest `known` bits of a number are those of `bits`, and the lowest `hoped` probably are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Low {
    pub(super) bits: u64,
    pub(super) known: u32,
    pub(super) hoped: u32,
}

/// A mask of so many low bits.
pub(super) const fn ones(count: u32) -> u64 {
    match 1u64.checked_shl(count) {
        Some(power) => power - 1,
        None => u64::MAX,
    }
}

impl Low {
    pub(super) const UNKNOWN: Self = Self::new(0, 0, 0);

    const fn new(bits: u64, known: u32, hoped: u32) -> Self {
        let bits = bits & ones(hoped);
        Self { bits, known, hoped }
    }

    pub(super) const fn exactly(bits: u64, ty: Ty) -> Self {
        Self::new(bits, ty.bits(), ty.bits())
    }

    pub(super) const fn multiple_of(factor: u32) -> Self {
        Self::new(0, factor.trailing_zeros(), factor.trailing_zeros())
    }

    pub(super) fn join(self, other: Self) -> Self {
        let agreed = (self.bits ^ other.bits).trailing_zeros();
        let [known, hoped] = [self.known.min(other.known), self.hoped.min(other.hoped)];
        Self::new(self.bits, known.min(agreed), hoped.min(agreed))
    }

    /// Those of an expression of type `ty`. `is_natural` says that its first operand is not negative.
    pub(super) fn of(
        kernel: &Kernel,
        expr: Expr,
        ty: Ty,
        is_natural: bool,
        low: impl Fn(Value) -> Self,
    ) -> Self {
        if let Expr::Select(_, a, b) = expr {
            return low(a).join(low(b));
        }
        let are_integers = ty.is_int() && expr.operands().all(|it| kernel.ty(it).is_int());
        // Bits that are only hoped for must not make a natural dividend negative.
        let is_split = matches!(expr, Expr::Binary(BinaryOp::Div | BinaryOp::Rem, _, by)
            if is_natural && kernel.as_const(by).is_some_and(u64::is_power_of_two));
        let taken_as = if is_split { Ty::U64 } else { ty };
        let bits = |value| Some(low(value).bits);
        let bits = are_integers.then(|| evaluate(expr, taken_as, |v| kernel.ty(v), bits));
        let Some(bits) = bits.flatten() else {
            return Self::UNKNOWN;
        };
        let count = |of: fn(Self) -> u32| {
            let sure = sure_bits(kernel, expr, is_natural, |v| (low(v).bits, of(low(v))));
            sure.min(ty.bits())
        };
        let (known, hoped) = (count(|it| it.known), count(|it| it.hoped));
        match expr {
            Expr::Binary(BinaryOp::Mul, _, by) if bits == 0 && kernel.as_const(by).is_none() => {
                Self::new(0, known, hoped.max(ZEROS_OF_A_ROW))
            }
            _ => Self::new(bits, known, hoped.max(known)),
        }
    }
}

/// How many low bits of a result are right, given each operand's bits and how many of those are.
fn sure_bits(
    kernel: &Kernel,
    expr: Expr,
    is_natural: bool,
    operand: impl Fn(Value) -> (u64, u32),
) -> u32 {
    use BinaryOp::{Add, And, Div, Mul, Or, Rem, Shl, Shr, Sub, Xor};
    if (expr.operands()).all(|it| operand(it).1 == kernel.ty(it).bits()) {
        return 64;
    }
    let (op, a, b) = match expr {
        Expr::Binary(op, a, b) => (op, a, b),
        Expr::Cast(a) | Expr::Bitcast(a) | Expr::Unary(UnaryOp::Neg | UnaryOp::Not, a) => {
            return operand(a).1;
        }
        _ => return 0,
    };
    let ((x, m), (y, n)) = (operand(a), operand(b));
    let constant = kernel.as_const(b);
    let amount = constant.map(|bits| (bits % u64::from(kernel.ty(a).bits())) as u32);
    let power = constant.filter(|it| it.is_power_of_two() && is_natural);
    match (op, amount, power.map(u64::ilog2)) {
        (Add | Sub | Or | Xor, ..) => m.min(n),
        (Mul, ..) => (m + y.trailing_zeros().min(n)).min(n + x.trailing_zeros().min(m)),
        (And, ..) => (ones(m.min(n)) | !x & ones(m) | !y & ones(n)).trailing_ones(),
        (Shl, Some(amount), _) => m + amount,
        (Shl, None, _) => x.trailing_zeros().min(m),
        (Shr, Some(amount), _) | (Div, _, Some(amount)) => m.saturating_sub(amount),
        (Rem, _, Some(amount)) if m >= amount => 64,
        (Rem, _, Some(_)) => m,
        _ => 0,
    }
}
