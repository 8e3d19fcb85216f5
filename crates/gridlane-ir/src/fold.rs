//! Folds an expression whose value is known without running it.

use core::cmp::Ordering;

use crate::{BinaryOp, CompareOp, Expr, Ty, UnaryOp, Value, kernel::ValueTable};

/// An existing value or a constant that equals `expr`, whose type is `ty`.
pub(crate) fn fold(values: &mut ValueTable, expr: Expr, ty: Ty) -> Option<Value> {
    match evaluate(expr, ty, |v| values.ty(v), |v| values.bits(v)) {
        Some(bits) => Some(values.constant(ty, bits)),
        None => identity(values, expr, ty),
    }
}

/// The bits of `expr` if all its operands are known. Maths functions are left to the device, so
/// that a call gives one result whether or not its argument is a constant.
pub fn evaluate(
    expr: Expr,
    ty: Ty,
    ty_of: impl Fn(Value) -> Ty,
    known: impl Fn(Value) -> Option<u64>,
) -> Option<u64> {
    let bits = match expr {
        Expr::Unary(op, a) => unary(op, ty, known(a)?)?,
        Expr::Binary(op, a, b) if ty.is_float() => float_binary(op, ty, known(a)?, known(b)?)?,
        Expr::Binary(op, a, b) => int_binary(op, ty, known(a)?, known(b)?),
        Expr::Compare(op, a, b) => compare(op, ty_of(a), known(a)?, known(b)?).into(),
        Expr::Select(cond, a, b) => known(if known(cond)? != 0 { a } else { b })?,
        Expr::Cast(a) => cast(ty_of(a), ty, known(a)?),
        Expr::Bitcast(a) => known(a)?,
        _ => return None,
    };
    Some(bits & ty.mask())
}

fn widen(ty: Ty, bits: u64) -> i128 {
    if ty.is_signed() {
        ty.sign_extend(bits).into()
    } else {
        bits.into()
    }
}

fn unary(op: UnaryOp, ty: Ty, a: u64) -> Option<u64> {
    let unused = 64 - ty.bits();
    let sign = 1 << (ty.bits() - 1);
    let float = |f: fn(f64) -> f64| {
        ty.is_float()
            .then(|| ty.encode_float(f(ty.decode_float(a))))
    };
    match op {
        UnaryOp::Neg if ty.is_float() => Some(a ^ sign),
        UnaryOp::Abs if ty.is_float() => Some(a & !sign),
        UnaryOp::Neg => Some(a.wrapping_neg()),
        UnaryOp::Abs => Some(widen(ty, a).unsigned_abs() as u64),
        UnaryOp::Not => Some(!a),
        UnaryOp::CountOnes => Some(a.count_ones().into()),
        UnaryOp::LeadingZeros => Some(a.leading_zeros().saturating_sub(unused).into()),
        UnaryOp::TrailingZeros => Some(a.trailing_zeros().min(ty.bits()).into()),
        UnaryOp::ReverseBits => Some(a.reverse_bits() >> unused),
        UnaryOp::Sqrt => float(libm::sqrt),
        UnaryOp::Floor => float(libm::floor),
        UnaryOp::Ceil => float(libm::ceil),
        UnaryOp::Trunc => float(libm::trunc),
        UnaryOp::Round => float(libm::round),
        UnaryOp::RoundEven => float(libm::roundeven),
    }
}

/// `f64` has over twice the digits of `f32`, so rounding through it changes no basic operation.
fn float_binary(op: BinaryOp, ty: Ty, a: u64, b: u64) -> Option<u64> {
    let (x, y) = (ty.decode_float(a), ty.decode_float(b));
    Some(match op {
        BinaryOp::Add => ty.encode_float(x + y),
        BinaryOp::Sub => ty.encode_float(x - y),
        BinaryOp::Mul => ty.encode_float(x * y),
        BinaryOp::Div => ty.encode_float(x / y),
        BinaryOp::Min if y < x || x.is_nan() => b,
        BinaryOp::Max if y > x || x.is_nan() => b,
        BinaryOp::Min | BinaryOp::Max => a,
        _ => return None,
    })
}

fn int_binary(op: BinaryOp, ty: Ty, a: u64, b: u64) -> u64 {
    let (x, y) = (widen(ty, a), widen(ty, b));
    let amount = b % u64::from(ty.bits());
    let wide = match op {
        BinaryOp::Add => x + y,
        BinaryOp::Sub => x - y,
        BinaryOp::Mul => x.wrapping_mul(y),
        BinaryOp::Div => x.checked_div(y).unwrap_or(x),
        BinaryOp::Rem => x.checked_rem(y).unwrap_or(0),
        BinaryOp::And => x & y,
        BinaryOp::Or => x | y,
        BinaryOp::Xor => x ^ y,
        BinaryOp::Shl => x << amount,
        BinaryOp::Shr => x >> amount,
        BinaryOp::Min => x.min(y),
        BinaryOp::Max => x.max(y),
    };
    wide as u64
}

fn compare(op: CompareOp, ty: Ty, a: u64, b: u64) -> bool {
    let order = if ty.is_float() {
        ty.decode_float(a).partial_cmp(&ty.decode_float(b))
    } else {
        Some(widen(ty, a).cmp(&widen(ty, b)))
    };
    holds(op, order)
}

fn holds(op: CompareOp, order: Option<Ordering>) -> bool {
    order.map_or(op == CompareOp::Ne, |order| match op {
        CompareOp::Eq => order.is_eq(),
        CompareOp::Ne => order.is_ne(),
        CompareOp::Lt => order.is_lt(),
        CompareOp::Le => order.is_le(),
        CompareOp::Gt => order.is_gt(),
        CompareOp::Ge => order.is_ge(),
    })
}

fn cast(from: Ty, to: Ty, a: u64) -> u64 {
    match (from.is_float(), to.is_float()) {
        (true, true) => to.encode_float(from.decode_float(a)),
        (true, false) => {
            let most = i128::from(if to.is_signed() {
                to.mask() >> 1
            } else {
                to.mask()
            });
            let least = if to.is_signed() { -most - 1 } else { 0 };
            (from.decode_float(a) as i128).clamp(least, most) as u64
        }
        (false, true) if to == Ty::F64 => (widen(from, a) as f64).to_bits(),
        (false, true) => to.encode_float((widen(from, a) as f32).into()),
        (false, false) => widen(from, a) as u64,
    }
}

/// Rules such as `x + 0 = x`. Floats have none: each has a zero or a NaN that breaks it.
fn identity(values: &mut ValueTable, expr: Expr, ty: Ty) -> Option<Value> {
    use BinaryOp::{Add, And, Div, Max, Min, Mul, Or, Rem, Shl, Shr, Sub, Xor};
    match expr {
        Expr::Cast(a) | Expr::Bitcast(a) => (values.ty(a) == ty).then_some(a),
        Expr::Select(cond, a, b) => match (values.bits(cond), values.bits(a), values.bits(b)) {
            (Some(cond), ..) => Some(if cond != 0 { a } else { b }),
            (_, Some(1), Some(0)) if ty == Ty::Bool => Some(cond),
            _ => (a == b).then_some(a),
        },
        Expr::Compare(op, a, b) if a == b && !values.ty(a).is_float() => {
            Some(values.constant(ty, holds(op, Some(Ordering::Equal)).into()))
        }
        Expr::Unary(UnaryOp::Abs, a) if ty.is_unsigned() => Some(a),
        Expr::Binary(op, a, b) if !ty.is_float() => {
            let commutes = matches!(op, Add | Mul | And | Or | Xor);
            let (a, b) = if commutes && values.bits(a).is_some() {
                (b, a)
            } else {
                (a, b)
            };
            match (op, values.bits(b)) {
                (Add | Sub | Or | Xor | Shl | Shr, Some(0)) | (Mul | Div, Some(1)) => Some(a),
                (Mul | And, Some(0)) | (Rem, Some(1)) => Some(values.constant(ty, 0)),
                (And, Some(ones)) if ones == ty.mask() => Some(a),
                (Or, Some(ones)) if ones == ty.mask() => Some(b),
                (And | Or | Min | Max, _) if a == b => Some(a),
                (Sub | Xor, _) if a == b => Some(values.constant(ty, 0)),
                _ => None,
            }
        }
        _ => None,
    }
}
