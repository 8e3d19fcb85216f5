//! The built-in functions that work on bits, and the packing of small numbers into words.

use gridlane_ir::BinaryOp::{Add, And, Div, Max, Min, Mul, Or, Shl, Shr, Sub, Xor};
use gridlane_ir::{Builder, CompareOp, Ty, UnaryOp, Value};
use naga::MathFunction as F;

use crate::maths::clamp;
use crate::value::{Term, by, is, like, zip};

/// How a number is kept in a few bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    Unorm,
    Snorm,
    Uint,
    Sint,
    Float,
}

pub(crate) const fn unsigned(bits: u32) -> Ty {
    match bits {
        8 => Ty::U8,
        16 => Ty::U16,
        32 => Ty::U32,
        _ => Ty::U64,
    }
}

impl Coding {
    /// The code that stands for 1.
    fn scale(self, bits: u32) -> u32 {
        u32::MAX >> (32 - bits + u32::from(self == Self::Snorm))
    }

    /// The number in the `bits` of a `U32` from bit `first` on.
    pub(crate) fn decode(self, b: &mut Builder, word: Value, first: u32, bits: u32) -> Value {
        let top = by(b, Shl, word, 32 - bits - first);
        let top = if matches!(self, Self::Snorm | Self::Sint) {
            b.cast(top, Ty::I32)
        } else {
            top
        };
        let code = by(b, Shr, top, 32 - bits);
        match self {
            Self::Uint | Self::Sint => code,
            Self::Float => {
                let code = b.cast(code, unsigned(bits));
                let float = b.bitcast(code, if bits == 16 { Ty::F16 } else { Ty::F32 });
                b.cast(float, Ty::F32)
            }
            Self::Unorm | Self::Snorm => {
                let code = b.cast(code, Ty::I32);
                let float = b.cast(code, Ty::F32);
                let number = by(b, Div, float, self.scale(bits));
                if self == Self::Snorm {
                    by(b, Max, number, -1)
                } else {
                    number
                }
            }
        }
    }

    /// `word` with the number's code added from bit `first` on. An integer loses its high bits.
    pub(crate) fn encode(
        self,
        b: &mut Builder,
        word: Value,
        number: Value,
        first: u32,
        bits: u32,
    ) -> Value {
        let code = match self {
            Self::Uint | Self::Sint => number,
            Self::Float => {
                let float = b.cast(number, if bits == 16 { Ty::F16 } else { Ty::F32 });
                b.bitcast(float, unsigned(bits))
            }
            Self::Unorm | Self::Snorm => {
                let number = clamp(
                    b,
                    number,
                    [if self == Self::Snorm { -1.0 } else { 0.0 }, 1.0],
                );
                let scaled = by(b, Mul, number, self.scale(bits));
                let raised = by(b, Add, scaled, 0.5);
                let rounded = b.unary(UnaryOp::Floor, raised);
                b.cast(rounded, Ty::I32)
            }
        };
        let code = b.cast(code, Ty::U32);
        let code = by(b, And, code, u32::MAX >> (32 - bits));
        let placed = by(b, Shl, code, first);
        b.binary(Or, word, placed)
    }

    /// The nearest integer that so many bits can hold.
    pub(crate) fn saturate(self, b: &mut Builder, number: Value, bits: u32) -> Value {
        let count = 2_f64.powi(bits as i32);
        match self {
            Self::Uint => by(b, Min, number, count - 1.0),
            Self::Sint => clamp(b, number, [-count / 2.0, count / 2.0 - 1.0]),
            _ => number,
        }
    }
}

pub(crate) fn call(b: &mut Builder, function: F, arguments: &[Term]) -> Option<Term> {
    use Coding::{Float, Sint, Snorm, Uint, Unorm};
    let x = &arguments[0];
    let pack = |b: &mut Builder, coding: Coding, saturates: bool| {
        let bits = 32 / x.parts().len() as u32;
        Term::Number(x.numbers().into_iter().zip(0..).fold(
            b.constant(Ty::U32, 0),
            |word, (number, nth)| {
                let number = if saturates {
                    coding.saturate(b, number, bits)
                } else {
                    number
                };
                coding.encode(b, word, number, nth * bits, bits)
            },
        ))
    };
    let unpack = |b: &mut Builder, coding: Coding, bits: u32| {
        (0..32 / bits)
            .map(|nth| coding.decode(b, x.number(), nth * bits, bits))
            .collect()
    };
    Some(match function {
        F::Pack4x8snorm | F::Pack2x16snorm => pack(b, Snorm, false),
        F::Pack4x8unorm | F::Pack2x16unorm => pack(b, Unorm, false),
        F::Pack2x16float => pack(b, Float, false),
        F::Pack4xI8 | F::Pack4xU8 => pack(b, Uint, false),
        F::Pack4xI8Clamp => pack(b, Sint, true),
        F::Pack4xU8Clamp => pack(b, Uint, true),
        F::Unpack4x8snorm => unpack(b, Snorm, 8),
        F::Unpack4x8unorm => unpack(b, Unorm, 8),
        F::Unpack2x16snorm => unpack(b, Snorm, 16),
        F::Unpack2x16unorm => unpack(b, Unorm, 16),
        F::Unpack2x16float => unpack(b, Float, 16),
        F::Unpack4xI8 => unpack(b, Sint, 8),
        F::Unpack4xU8 => unpack(b, Uint, 8),
        F::Dot4I8Packed | F::Dot4U8Packed => {
            let ty = if function == F::Dot4I8Packed {
                Ty::I32
            } else {
                Ty::U32
            };
            let ([x, y], zero) = (
                [x, &arguments[1]].map(|it| b.cast(it.number(), ty)),
                b.constant(Ty::I32, 0),
            );
            let sum = b.dot(x, y, zero);
            Term::Number(b.cast(sum, ty))
        }
        F::FirstTrailingBit => x.map(&mut |x| {
            let (zeros, is_zero, none) = (
                b.unary(UnaryOp::TrailingZeros, x),
                is(b, x, CompareOp::Eq, 0),
                like(b, x, -1.0),
            );
            b.select(is_zero, none, zeros)
        }),
        F::FirstLeadingBit => x.map(&mut |x| {
            let last = b.ty(x).bits() - 1;
            let signs = if b.ty(x).is_signed() {
                by(b, Shr, x, last)
            } else {
                like(b, x, 0.0)
            };
            let (magnitude, last) = (b.binary(Xor, x, signs), like(b, x, last.into()));
            let zeros = b.unary(UnaryOp::LeadingZeros, magnitude);
            b.binary(Sub, last, zeros)
        }),
        F::ExtractBits => zip(b, [x, &arguments[1], &arguments[2]], &|b,
                                                                      [
            x,
            first,
            count,
        ]| {
            let [first, count, above] = field(b, b.ty(x), first, count);
            let (top, below) = (b.binary(Shl, x, above), b.binary(Add, above, first));
            let (bits, is_empty, zero) = (
                b.binary(Shr, top, below),
                is(b, count, CompareOp::Eq, 0),
                like(b, x, 0.0),
            );
            b.select(is_empty, zero, bits)
        }),
        F::InsertBits => zip(
            b,
            [x, &arguments[1], &arguments[2], &arguments[3]],
            &|b, [x, new, first, count]| {
                let (ty, plain) = (b.ty(x), unsigned(b.ty(x).bits()));
                let ([first, count, above], ones) =
                    (field(b, ty, first, count), b.constant(plain, u64::MAX));
                let (low, high) = (b.binary(Shr, ones, above), b.binary(Shl, ones, first));
                let (mask, new) = (b.binary(And, low, high), b.binary(Shl, new, first));
                let (mask, changes) = (b.cast(mask, ty), b.binary(Xor, x, new));
                let changes = b.binary(And, changes, mask);
                let (changed, is_empty) =
                    (b.binary(Xor, x, changes), is(b, count, CompareOp::Eq, 0));
                b.select(is_empty, x, changed)
            },
        ),
        _ => return None,
    })
}

/// A field's first bit and its size, cut to fit the type, and the bits above it.
fn field(b: &mut Builder, ty: Ty, first: Value, count: Value) -> [Value; 3] {
    let (first, width) = (
        by(b, Min, first, ty.bits()),
        like(b, first, ty.bits().into()),
    );
    let room = b.binary(Sub, width, first);
    let count = b.binary(Min, count, room);
    [first, count, b.binary(Sub, room, count)]
}

/// The same bytes as numbers of another type.
pub(crate) fn reinterpret(b: &mut Builder, numbers: &[Value], to: Ty) -> Vec<Value> {
    let (from, to_bits) = (b.ty(numbers[0]).bits(), unsigned(to.bits()));
    let codes = Vec::from_iter(numbers.iter().map(|&it| b.bitcast(it, unsigned(from))));
    let piece = from.min(to.bits());
    let joined = (0..from * numbers.len() as u32 / to.bits()).map(|nth| {
        let code =
            (0..to.bits())
                .step_by(piece as usize)
                .fold(b.constant(to_bits, 0), |all, own| {
                    let bit = nth * to.bits() + own;
                    let low = by(b, Shr, codes[(bit / from) as usize], bit % from);
                    let low = b.cast(low, to_bits);
                    let placed = by(b, Shl, low, own);
                    b.binary(Or, all, placed)
                });
        b.bitcast(code, to)
    });
    joined.collect()
}

/// The float that `x` is computed in, the integer of its size, the bits of its fraction, and its exponent's bias.
fn layout(b: &Builder, x: Value) -> (Ty, Ty, u32, i32) {
    match b.ty(x) {
        Ty::F64 => (Ty::F64, Ty::I64, 52, 1023),
        _ => (Ty::F32, Ty::I32, 23, 127),
    }
}

/// In three steps, each of whose powers of two is a normal number.
pub(crate) fn ldexp(b: &mut Builder, x: Value, exponent: Value) -> Value {
    let ((float, int, fraction_bits, bias), ty) = (layout(b, x), b.ty(x));
    let (mut x, mut rest) = (b.cast(x, float), b.cast(exponent, int));
    for _ in 0..3 {
        let step = clamp(b, rest, [(1 - bias).into(), bias.into()]);
        let biased = by(b, Add, step, bias);
        let bits = by(b, Shl, biased, fraction_bits);
        let power = b.bitcast(bits, float);
        (x, rest) = (b.binary(Mul, x, power), b.binary(Sub, rest, step));
    }
    b.cast(x, ty)
}

/// The fraction and the exponent.
pub(crate) fn frexp(b: &mut Builder, x: Value) -> [Value; 2] {
    let (float, int, fraction_bits, bias) = layout(b, x);
    let wide = b.cast(x, float);
    let size = b.unary(UnaryOp::Abs, wide);
    let is_tiny = is(b, size, CompareOp::Lt, 2_f64.powi(1 - bias));
    let raised = by(b, Mul, size, 2_f64.powi(fraction_bits as i32));
    let normal = b.select(is_tiny, raised, size);
    let bits = b.bitcast(normal, int);
    let (biased, was_raised) = (by(b, Shr, bits, fraction_bits), b.cast(is_tiny, int));
    let (exponent, raised_by) = (
        by(b, Sub, biased, bias - 1),
        by(b, Mul, was_raised, fraction_bits),
    );
    let (exponent, is_zero, zero) = (
        b.binary(Sub, exponent, raised_by),
        is(b, size, CompareOp::Eq, 0),
        b.constant(int, 0),
    );
    let exponent = b.select(is_zero, zero, exponent);
    let inverse = b.unary(UnaryOp::Neg, exponent);
    [ldexp(b, x, inverse), b.cast(exponent, Ty::I32)]
}
