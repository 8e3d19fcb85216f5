//! How WGSL spells the IR's values and their arithmetic.
//!
//! | Type | Held as |
//! |---|---|
//! | 8- and 16-bit integers | `i32` or `u32`, within the narrow type's range |
//! | 64-bit integers, signed or not | the library's `U64` |
//! | 16-bit floats | their bits in a `u32` |
//!
//! Drivers simplify floats as if they were real numbers, and wgpu cannot tell them not to. Three
//! rules leave them nothing to simplify, whatever they inline, unroll or find to be equal:
//!
//! 1. Every constant and every result passes through [`exact`], so no operation can be merged with
//!    those that made its operands. The one exception is a sum that an `fma` carries on.
//! 2. What is subtracted or divided by is hidden in a second way, so it never equals what it meets.
//! 3. Comparisons, negation and absolute values work on the bits.

use gridlane_ir::{BinaryOp, CompareOp, Ty, UnaryOp};
use gridlane_lower::is_long;

pub(super) fn type_name(ty: Ty) -> &'static str {
    match ty {
        Ty::Bool => "bool",
        Ty::I8 | Ty::I16 | Ty::I32 => "i32",
        Ty::U8 | Ty::U16 | Ty::U32 | Ty::F16 | Ty::BF16 => "u32",
        Ty::I64 | Ty::U64 | Ty::Isize | Ty::Usize => "U64",
        Ty::F32 => "f32",
        Ty::F64 => "f64",
    }
}

/// The expression, in brackets unless it can stand beside any operator.
pub(super) fn tight(text: &str) -> String {
    let mut depth = 0;
    let is_loose = |c: char| {
        depth += i32::from(matches!(c, '(' | '[')) - i32::from(matches!(c, ')' | ']'));
        depth == 0 && c == ' '
    };
    match text.starts_with(['-', '!', '~']) || text.chars().any(is_loose) {
        true => format!("({text})"),
        false => text.to_owned(),
    }
}

fn infix(a: &str, operator: &str, b: &str) -> String {
    format!("{} {operator} {}", tight(a), tight(b))
}

/// Hides where a float came from, so that the driver cannot rearrange the arithmetic around it.
pub(super) fn exact(ty: Ty, x: &str) -> String {
    format!("exact_{ty}({x})")
}

/// Brings a 32-bit result back into the range of `ty`.
pub(super) fn wrap(ty: Ty, x: &str) -> String {
    match ty {
        Ty::I8 | Ty::I16 => format!("wrap_{ty}({x})"),
        Ty::U8 | Ty::U16 => infix(x, "&", &format!("{:#x}u", ty.mask())),
        _ => x.to_owned(),
    }
}

/// The bits of a value: a `U64`, or a `u32` with zeros above the type's width.
pub(super) fn to_bits(ty: Ty, x: &str) -> String {
    match ty {
        Ty::Bool | Ty::I32 => format!("u32({x})"),
        Ty::I8 | Ty::I16 => format!("u32({x}) & {:#x}u", ty.mask()),
        Ty::F32 => format!("bitcast<u32>({x})"),
        Ty::F64 => format!("bitcast<u64>({x})"),
        _ => x.to_owned(),
    }
}

/// The reverse of [`to_bits`].
pub(super) fn from_bits(ty: Ty, bits: &str) -> String {
    match ty {
        Ty::Bool => infix(bits, "!=", "0u"),
        Ty::I8 | Ty::I16 | Ty::I32 => wrap(ty, &format!("i32({bits})")),
        Ty::F32 | Ty::F64 => format!("bitcast<{ty}>({bits})"),
        _ => bits.to_owned(),
    }
}

/// A value of any type from its low and high words.
pub(super) fn from_words(ty: Ty, low: &str, high: &str) -> String {
    match ty.bytes() {
        8 => from_bits(ty, &format!("from_words({low}, {high})")),
        _ => from_bits(ty, low),
    }
}

/// The bits of a value of any type, as a `vec2<u32>`.
pub(super) fn to_words(ty: Ty, x: &str) -> String {
    match ty.bytes() {
        8 => format!("words({})", to_bits(ty, x)),
        _ => format!("vec2({}, 0u)", to_bits(ty, x)),
    }
}

/// Rust's `as`.
pub(super) fn cast(from: Ty, to: Ty, x: &str) -> String {
    let long_name = |ty: Ty| if ty.is_signed() { "i64" } else { "u64" };
    let held = type_name(to);
    match (from.is_float(), to.is_float()) {
        _ if from == to || (is_long(from) && is_long(to)) => x.to_owned(),
        _ if from.is_half() || to.is_half() => format!("{from}_to_{to}({x})"),
        (false, true) if is_long(from) => exact(to, &format!("{}_to_{to}({x})", long_name(from))),
        _ if crate::tasks::IS_BROWSER && (from, to) == (Ty::U32, Ty::F32) => {
            exact(to, &format!("u32_to_f32({x})"))
        }
        (_, true) => exact(to, &format!("{to}({x})")),
        (true, false) if is_long(to) => format!("{from}_to_{}({x})", long_name(to)),
        (true, false) => match to {
            Ty::I8 | Ty::I16 => {
                let most = to.mask() >> 1;
                format!("clamp({from}_to_i32({x}), -{}, {most})", most + 1)
            }
            Ty::U8 | Ty::U16 => format!("min({from}_to_u32({x}), {}u)", to.mask()),
            _ => format!("{from}_to_{to}({x})"),
        },
        _ if is_long(to) && from.is_signed() => format!("sign_extend({x})"),
        _ if is_long(to) => format!("from_words({}, 0u)", cast(from, Ty::U32, x)),
        _ if is_long(from) => cast(Ty::U32, to, &format!("low({x})")),
        _ if type_name(from) == held => wrap(to, x),
        _ => wrap(to, &format!("{held}({x})")),
    }
}

/// The operations whose spelling depends on the device.
#[derive(Clone, Copy)]
pub(super) struct Arithmetic {
    pub int64: bool,
}

impl Arithmetic {
    pub(super) fn literal(self, ty: Ty, bits: u64) -> String {
        let single = f32::from_bits(bits as u32);
        let double = f64::from_bits(bits);
        match ty {
            Ty::Bool => (bits != 0).to_string(),
            Ty::I32 if bits == 1 << 31 => "i32(-2147483648)".to_owned(),
            Ty::I8 | Ty::I16 | Ty::I32 => format!("{}i", ty.sign_extend(bits)),
            Ty::U8 | Ty::U16 | Ty::U32 => format!("{bits}u"),
            Ty::F16 | Ty::BF16 => format!("{bits:#06x}u"),
            // WGSL has no infinite literals, and may flush subnormal ones.
            Ty::F32 if !single.is_normal() => format!("f32_of({bits:#x}u)"),
            Ty::F64 if !double.is_normal() => format!("f64_of({bits:#x}lu)"),
            // Its shortest form is a little too large for a browser.
            Ty::F32 if single.abs() == f32::MAX => exact(ty, &format!("{:?}f", f64::from(single))),
            Ty::F32 => exact(ty, &format!("{single:?}f")),
            Ty::F64 => exact(ty, &format!("{double:?}lf")),
            _ if self.int64 => format!("{bits}lu"),
            _ => format!("U64({}u, {}u)", bits as u32, bits >> 32),
        }
    }

    pub(super) fn unary(self, op: UnaryOp, ty: Ty, a: &str) -> String {
        if ty.is_float() {
            return Self::float_unary(op, ty, a);
        }
        let count = |name: &str| format!("from_words({name}_u64({a}), 0u)");
        let unused = 32_u32.saturating_sub(ty.bits());
        let on_bits = |text: String| cast(Ty::U32, ty, &text);
        let bits = tight(&to_bits(ty, a));
        match op {
            UnaryOp::Not if ty == Ty::Bool => format!("!{}", tight(a)),
            UnaryOp::Not => wrap(ty, &format!("~{}", tight(a))),
            UnaryOp::Neg => self.binary(BinaryOp::Sub, ty, &self.literal(ty, 0), a),
            UnaryOp::Abs if ty.is_unsigned() => a.to_owned(),
            UnaryOp::Abs if is_long(ty) => format!("abs_i64({a})"),
            UnaryOp::Abs => wrap(ty, &format!("abs({a})")),
            UnaryOp::CountOnes if is_long(ty) => count("count_ones"),
            UnaryOp::LeadingZeros if is_long(ty) => count("leading_zeros"),
            UnaryOp::TrailingZeros if is_long(ty) => count("trailing_zeros"),
            _ if is_long(ty) => format!("reverse_bits_u64({a})"),
            UnaryOp::CountOnes => on_bits(format!("countOneBits({bits})")),
            UnaryOp::LeadingZeros => on_bits(format!("countLeadingZeros({bits}) - {unused}u")),
            UnaryOp::TrailingZeros => {
                on_bits(format!("min(countTrailingZeros({bits}), {}u)", ty.bits()))
            }
            _ => on_bits(format!("reverseBits({bits}) >> {unused}u")),
        }
    }

    fn float_unary(op: UnaryOp, ty: Ty, a: &str) -> String {
        let name = match op {
            UnaryOp::Neg if ty.is_half() => return infix(a, "^", "0x8000u"),
            UnaryOp::Abs if ty.is_half() => return infix(a, "&", "0x7fffu"),
            _ if ty.is_half() => {
                return cast(
                    Ty::F32,
                    ty,
                    &Self::float_unary(op, Ty::F32, &cast(ty, Ty::F32, a)),
                );
            }
            UnaryOp::Neg => return format!("neg_{ty}({a})"),
            UnaryOp::Abs => return format!("abs_{ty}({a})"),
            UnaryOp::Round => &format!("round_{ty}"),
            UnaryOp::Floor if ty == Ty::F64 => "floor_f64",
            UnaryOp::Ceil if ty == Ty::F64 => "ceil_f64",
            UnaryOp::Trunc if ty == Ty::F64 => "trunc_f64",
            UnaryOp::RoundEven if ty == Ty::F64 => "round_even_f64",
            UnaryOp::Sqrt => "sqrt",
            UnaryOp::Floor => "floor",
            UnaryOp::Ceil => "ceil",
            UnaryOp::Trunc => "trunc",
            _ => "round",
        };
        exact(ty, &format!("{name}({a})"))
    }

    /// Any binary operation but a shift.
    pub(super) fn binary(self, op: BinaryOp, ty: Ty, a: &str, b: &str) -> String {
        let (operator, name) = match op {
            BinaryOp::Add => ("+", "add"),
            BinaryOp::Sub => ("-", "sub"),
            BinaryOp::Mul => ("*", "mul"),
            BinaryOp::Div => ("/", "div"),
            BinaryOp::Rem => ("%", "rem"),
            BinaryOp::And => return infix(a, "&", b),
            BinaryOp::Or => return infix(a, "|", b),
            BinaryOp::Xor => return infix(a, if ty == Ty::Bool { "!=" } else { "^" }, b),
            BinaryOp::Min => ("", "min"),
            _ => ("", "max"),
        };
        let divides = matches!(op, BinaryOp::Div | BinaryOp::Rem);
        match op {
            _ if ty.is_half() => {
                let [a, b] = [a, b].map(|x| cast(ty, Ty::F32, x));
                cast(Ty::F32, ty, &self.binary(op, Ty::F32, &a, &b))
            }
            BinaryOp::Min | BinaryOp::Max if ty.is_float() => format!("{name}_{ty}({a}, {b})"),
            BinaryOp::Min | BinaryOp::Max if is_long(ty) => {
                let order = if op == BinaryOp::Min {
                    CompareOp::Lt
                } else {
                    CompareOp::Gt
                };
                format!("select({a}, {b}, {})", self.compare(order, ty, b, a))
            }
            BinaryOp::Min | BinaryOp::Max => format!("{name}({a}, {b})"),
            BinaryOp::Div if ty == Ty::F32 => format!("div_f32({a}, {b})"),
            BinaryOp::Sub | BinaryOp::Div if ty.is_float() => {
                exact(ty, &infix(a, operator, &format!("apart_{ty}({b})")))
            }
            _ if ty.is_float() => exact(ty, &infix(a, operator, b)),
            // WGSL refuses a literal zero here, and otherwise has the IR's results.
            BinaryOp::Div if b == self.literal(ty, 0) => a.to_owned(),
            BinaryOp::Rem if b == self.literal(ty, 0) => b.to_owned(),
            _ if is_long(ty) && divides && ty.is_signed() => format!("{name}_i64({a}, {b})"),
            _ if is_long(ty) && !self.int64 => format!("{name}_u64({a}, {b})"),
            _ => wrap(ty, &infix(a, operator, b)),
        }
    }

    /// `amount` is a `u32` below the type's width.
    pub(super) fn shift(self, op: BinaryOp, ty: Ty, a: &str, amount: &str) -> String {
        let (operator, name) = if op == BinaryOp::Shl {
            ("<<", "shl")
        } else {
            (">>", "shr")
        };
        match op {
            BinaryOp::Shr if is_long(ty) && ty.is_signed() => format!("shr_i64({a}, {amount})"),
            _ if is_long(ty) && !self.int64 => format!("{name}_u64({a}, {amount})"),
            BinaryOp::Shr => infix(a, operator, amount),
            _ => wrap(ty, &infix(a, operator, amount)),
        }
    }

    pub(super) fn compare(self, op: CompareOp, ty: Ty, a: &str, b: &str) -> String {
        let not = |op, a, b| format!("!{}", tight(&self.compare(op, ty, a, b)));
        let is_plain_long = self.int64 && ty.is_unsigned();
        match op {
            _ if ty.is_half() => {
                self.compare(op, Ty::F32, &cast(ty, Ty::F32, a), &cast(ty, Ty::F32, b))
            }
            CompareOp::Ne if ty.is_float() && a == b => format!("is_nan_{ty}({a})"),
            _ if ty.is_float() => match op {
                CompareOp::Eq => format!("eq_{ty}({a}, {b})"),
                CompareOp::Ne => not(CompareOp::Eq, a, b),
                CompareOp::Lt => format!("lt_{ty}({a}, {b})"),
                CompareOp::Le => format!("le_{ty}({a}, {b})"),
                CompareOp::Gt => self.compare(CompareOp::Lt, ty, b, a),
                CompareOp::Ge => self.compare(CompareOp::Le, ty, b, a),
            },
            _ if ty == Ty::Bool && !matches!(op, CompareOp::Eq | CompareOp::Ne) => {
                self.compare(op, Ty::U32, &to_bits(ty, a), &to_bits(ty, b))
            }
            _ if is_long(ty) && !is_plain_long => match op {
                CompareOp::Eq => format!("eq_u64({a}, {b})"),
                CompareOp::Lt if ty.is_signed() => format!("lt_i64({a}, {b})"),
                CompareOp::Lt => format!("lt_u64({a}, {b})"),
                CompareOp::Gt => self.compare(CompareOp::Lt, ty, b, a),
                CompareOp::Ne => not(CompareOp::Eq, a, b),
                CompareOp::Le => not(CompareOp::Lt, b, a),
                CompareOp::Ge => not(CompareOp::Lt, a, b),
            },
            CompareOp::Eq => infix(a, "==", b),
            CompareOp::Ne => infix(a, "!=", b),
            CompareOp::Lt => infix(a, "<", b),
            CompareOp::Le => infix(a, "<=", b),
            CompareOp::Gt => infix(a, ">", b),
            CompareOp::Ge => infix(a, ">=", b),
        }
    }
}
