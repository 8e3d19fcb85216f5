//! Expressions of every type.

use gridlane_ir::{BinaryOp, CompareOp, MathFn, MathFn2, PlaneOp, Reduction, Ty, UnaryOp, Value};

use super::{FLOATS, Generator, INTS, Spread};

const COMPARISONS: [CompareOp; 8] = [
    CompareOp::Lt,
    CompareOp::Lt,
    CompareOp::Lt,
    CompareOp::Le,
    CompareOp::Gt,
    CompareOp::Ge,
    CompareOp::Eq,
    CompareOp::Ne,
];

type Arm<'a, G> = Box<dyn FnOnce(&mut G) -> Value + 'a>;

#[derive(Clone, Copy)]
enum Form {
    Leaf,
    Load,
    Unary,
    Binary,
    Division,
    Select,
    Branch,
    Cast,
    Bitcast,
    Plane,
    Maths,
    Replace,
    Edge,
    Dot,
}

impl Generator<'_> {
    pub(super) fn number_type(&mut self) -> Ty {
        let (usual, rare) = (
            self.rng.usize(..self.types.len()),
            [self.one_of(&INTS), self.one_of(&FLOATS)],
        );
        self.weighted(&[(18, self.types[usual]), (1, rare[0]), (1, rare[1])])
    }

    pub(super) fn int_type(&mut self) -> Ty {
        Some(self.number_type())
            .filter(|ty| ty.is_int())
            .unwrap_or(self.types[0])
    }

    pub(super) fn any_type(&mut self) -> Ty {
        let number = self.number_type();
        self.weighted(&[(8, number), (1, Ty::Bool)])
    }

    /// Mostly small numbers, and often ones at an edge.
    pub(super) fn bits(&mut self, ty: Ty) -> u64 {
        let (noise, sign) = (self.rng.u64(..), 1 << (ty.bits() - 1));
        let bits = if ty.is_float() {
            let (plain, small) = (
                (self.rng.f64() - 0.5) * 20.0,
                f64::from(self.rng.i32(-8..=8)) / 2.0,
            );
            let limit = 2f64.powi(self.one_of(&[7, 8, 15, 16, 31, 32, 63, 64]));
            let edge = self.one_of(&[
                -0.0,
                f64::INFINITY,
                f64::NEG_INFINITY,
                f64::NAN,
                255.5,
                65504.0,
                2e9,
                -3e9,
                4.3e9,
                1e19,
                1e-40,
                0.49999997,
                limit,
                -limit,
            ]);
            self.weighted(&[
                (10, ty.encode_float(plain)),
                (6, ty.encode_float(small)),
                (2, ty.encode_float(edge)),
                (1, noise),
            ])
        } else {
            let power = 1u64 << (noise % u64::from(ty.bits()));
            let edge = self.one_of(&[
                0,
                u64::MAX,
                sign,
                sign - 1,
                power,
                power - 1,
                power.wrapping_neg(),
            ]);
            self.weighted(&[
                (5, noise % 8),
                (3, noise % 100),
                (1, (noise % 8).wrapping_neg()),
                (3, edge),
                (3, noise),
            ])
        };
        bits & ty.mask()
    }

    pub(super) fn constant(&mut self, ty: Ty) -> Value {
        let bits = self.bits(ty);
        self.b.constant(ty, bits)
    }

    /// An integer with the bits of `value`, or 0 for a NaN, whose bits are unspecified.
    pub(super) fn bits_of(&mut self, value: Value) -> Value {
        let int = match self.b.ty(value) {
            Ty::F16 | Ty::BF16 => Ty::U16,
            Ty::F32 => Ty::U32,
            Ty::F64 => Ty::U64,
            _ => return value,
        };
        let (is_number, bits, zero) = (
            self.b.compare(CompareOp::Eq, value, value),
            self.b.bitcast(value, int),
            self.b.constant(int, 0),
        );
        self.b.select(is_number, bits, zero)
    }

    pub(super) fn convert(&mut self, value: Value, ty: Ty) -> Value {
        match ty {
            Ty::Bool if self.b.ty(value) != ty => {
                let pivot = self.constant(self.b.ty(value));
                self.compare(value, pivot)
            }
            _ => self.b.cast(value, ty),
        }
    }

    fn compare(&mut self, a: Value, b: Value) -> Value {
        let op = self.one_of(&COMPARISONS);
        self.b.compare(op, a, b)
    }

    pub(super) fn value(&mut self, ty: Ty, spread: Spread, depth: u32) -> Value {
        let made = self.part(|this| {
            if ty == Ty::Bool {
                this.truth(spread, depth)
            } else {
                this.number(ty, spread, depth)
            }
        });
        made.unwrap_or_else(|| {
            if ty.is_float() {
                self.b.float(ty, 1.0)
            } else {
                self.b.constant(ty, 1)
            }
        })
    }

    pub(super) fn condition(&mut self, spread: Spread) -> Value {
        self.value(Ty::Bool, spread, 1)
    }

    /// A condition on which the units of a plane mostly do differ.
    pub(super) fn parting_condition(&mut self) -> Value {
        let number = match self.rng.u32(..5) {
            0 => return self.condition(Spread::Any),
            1 | 2 => self.unit_pos().value,
            _ => {
                let (smalls, at) = (self.inputs[0], self.absolute_pos().value);
                self.checked_load(smalls.memory, at, smalls.ty)
            }
        };
        let (period, op) = (
            self.one_of(&[2, 3, 5]),
            self.one_of(&[CompareOp::Eq, CompareOp::Ne]),
        );
        let phase = self.with_constant(BinaryOp::Rem, number, period);
        self.compare_constant(op, phase, 0)
    }

    /// An operand: now and then uniform though it need not be.
    fn operand(&mut self, ty: Ty, spread: Spread, depth: u32) -> Value {
        let spread = if self.chance(20) {
            Spread::Uniform
        } else {
            spread
        };
        let depth = depth.saturating_sub(self.rng.u32(1..=2));
        self.value(ty, spread, depth)
    }

    fn leaf(&mut self, ty: Ty, spread: Spread) -> Value {
        let exact = self.pick_name(spread, |name| name.ty == ty);
        let other = self.pick_name(spread, |name| name.spread == spread);
        let value = match self.weighted(&[(6, exact.or(other)), (2, other), (4, None)]) {
            Some(name) => self.read(name),
            None if self.chance(40) => self.constant(ty),
            None => self.index(spread, 0).value,
        };
        self.convert(value, ty)
    }

    fn truth(&mut self, spread: Spread, depth: u32) -> Value {
        let deep = u32::from(depth > 0);
        let planes = u32::from(self.features.planes && spread == Spread::Any);
        match self.weighted(&[
            (9, 0),
            (6, 1),
            (3 * deep, 2),
            (deep, 3),
            (deep, 4),
            (2, 5),
            (deep * planes, 6),
            (deep, 7),
        ]) {
            0 => self.guard(spread),
            1 => {
                let ty = self.any_type();
                let (a, b) = (
                    self.operand(ty, spread, depth + 1),
                    self.operand(ty, spread, depth),
                );
                self.compare(a, b)
            }
            2 => {
                let (a, b) = (
                    self.operand(Ty::Bool, spread, depth),
                    self.operand(Ty::Bool, spread, depth),
                );
                let op = self.one_of(&[BinaryOp::And, BinaryOp::And, BinaryOp::Or, BinaryOp::Xor]);
                self.b.binary(op, a, b)
            }
            3 => {
                let a = self.operand(Ty::Bool, spread, depth);
                self.b.unary(UnaryOp::Not, a)
            }
            4 => self.branch(Ty::Bool, spread, depth),
            5 => self.leaf(Ty::Bool, spread),
            6 => self.plane(Ty::Bool, depth),
            _ => self.load(Ty::Bool, spread, depth),
        }
    }

    /// A condition on a position, such as `UNIT_POS < k`, `UNIT_POS == 0` or `i % 2 == 0`.
    fn guard(&mut self, spread: Spread) -> Value {
        let depth = self.weighted(&[(3, 0), (1, 1)]);
        let index = self.index(spread, depth);
        let (op, reach) = (
            self.one_of(&COMPARISONS),
            index.max.min(self.all_units() * 2),
        );
        let (op, limit) = match self.rng.u32(..10) {
            0 | 1 => (
                self.one_of(&[CompareOp::Eq, CompareOp::Eq, CompareOp::Ne, CompareOp::Gt]),
                self.b.usize(0),
            ),
            2..=4 => (op, self.index(Spread::Uniform, depth).value),
            5 => (op, self.index(spread, 0).value),
            _ => (op, self.b.usize(self.rng.u64(..=reach + 1))),
        };
        let other = self.one_of(&INTS);
        let ty = self.weighted(&[(6, Ty::Usize), (1, Ty::U32), (1, Ty::I32), (1, other)]);
        let (a, b) = (self.b.cast(index.value, ty), self.b.cast(limit, ty));
        if self.chance(15) {
            self.b.compare(op, b, a)
        } else {
            self.b.compare(op, a, b)
        }
    }

    /// A chain of dot products, some of whose bytes are known to be small.
    fn dots(&mut self, spread: Spread, depth: u32) -> Value {
        let first = self.operand(Ty::I32, spread, depth);
        (0..self.rng.u32(1..5)).fold(first, |sum, _| {
            let [a, b] = [(); 2].map(|()| {
                let ty = self.one_of(&[Ty::U32, Ty::I32]);
                let (word, factor) = (self.operand(ty, spread, 1), self.rng.u32(..));
                // Most numbers here are small, and would leave three bytes empty.
                let word = self.with_constant(BinaryOp::Mul, word, factor.into());
                let mask = self.one_of(&[0xff, 0xff, 0x7f, 0x3f, 0x0f, 0x80]);
                self.with_constant(BinaryOp::And, word, mask * 0x0101_0101)
            });
            self.b.dot(a, b, sum)
        })
    }

    fn number(&mut self, ty: Ty, spread: Spread, depth: u32) -> Value {
        let planes = u32::from(self.features.planes && spread == Spread::Any);
        let maths = u32::from(self.features.maths && matches!(ty, Ty::F32 | Ty::F64));
        let forms = [
            (8, Form::Leaf),
            (6, Form::Load),
            (3, Form::Unary),
            (14, Form::Binary),
            (2, Form::Division),
            (2, Form::Select),
            (1, Form::Branch),
            (3, Form::Cast),
            (1, Form::Bitcast),
            (8 * planes, Form::Plane),
            (5 * maths, Form::Maths),
            (3 * u32::from(spread == Spread::Any), Form::Replace),
            (u32::from(ty.is_int()), Form::Edge),
            (8 * u32::from(self.features.dots && ty.is_int()), Form::Dot),
        ];
        match self.weighted(
            &forms[..if depth == 0 {
                1 + usize::from(spread == Spread::Any)
            } else {
                forms.len()
            }],
        ) {
            Form::Leaf => self.leaf(ty, spread),
            Form::Dot => {
                let sum = self.dots(spread, depth);
                self.b.cast(sum, ty)
            }
            Form::Load => self.load(ty, spread, depth),
            Form::Unary => {
                use UnaryOp::*;
                let ops: &[_] = match ty.is_float() {
                    true => &[Neg, Abs, Sqrt, Floor, Ceil, Trunc, Round, RoundEven],
                    false => &[
                        Neg,
                        Abs,
                        Not,
                        CountOnes,
                        LeadingZeros,
                        TrailingZeros,
                        ReverseBits,
                    ],
                };
                let (op, a) = (self.one_of(ops), self.value(ty, spread, depth - 1));
                self.b.unary(op, a)
            }
            Form::Binary => {
                let (op, a) = (self.arithmetic(ty), self.value(ty, spread, depth - 1));
                let b = self.operand(ty, spread, depth);
                if self.chance(30) {
                    self.b.binary(op, b, a)
                } else {
                    self.b.binary(op, a, b)
                }
            }
            Form::Division if ty.is_float() => {
                let [a, b, c] = [(); 3].map(|()| self.operand(ty, spread, depth));
                self.b.fma(a, b, c)
            }
            Form::Division => self.division(ty, spread, depth),
            Form::Select => {
                let [cond, a, b] = [Ty::Bool, ty, ty].map(|ty| self.operand(ty, spread, depth));
                self.b.select(cond, a, b)
            }
            Form::Branch => self.branch(ty, spread, depth),
            Form::Cast => {
                let from = self.any_type();
                let a = self.value(from, spread, depth - 1);
                self.b.cast(a, ty)
            }
            Form::Bitcast => {
                let alike: Vec<Ty> = INTS
                    .into_iter()
                    .chain(FLOATS)
                    .filter(|other| other.bits() == ty.bits() && *other != ty)
                    .collect();
                let from = self.one_of(&alike);
                let a = self.value(from, spread, depth - 1);
                let bits = self.bits_of(a);
                self.b.bitcast(bits, ty)
            }
            Form::Plane => self.plane(ty, depth),
            Form::Maths => self.maths(ty, spread, depth),
            Form::Replace => self.replace_any(ty),
            Form::Edge => self.near_an_edge(ty, spread),
        }
    }

    pub(super) fn arithmetic(&mut self, ty: Ty) -> BinaryOp {
        use BinaryOp::*;
        self.one_of(match ty {
            Ty::Bool => &[And, Or, Xor],
            _ if ty.is_float() => &[Add, Add, Sub, Mul, Mul, Div, Min, Max],
            _ => &[
                Add, Add, Add, Sub, Sub, Mul, Mul, And, Or, Xor, Xor, Shl, Shr, Shr, Min, Max,
            ],
        })
    }

    fn division(&mut self, ty: Ty, spread: Spread, depth: u32) -> Value {
        let (op, a) = (
            self.one_of(&[BinaryOp::Div, BinaryOp::Rem]),
            self.value(ty, spread, depth - 1),
        );
        let b = self.operand(ty, spread, depth);
        match self.rng.u32(..10) {
            0..=2 if self.features.faults => self.b.checked_binary(op, a, b),
            // The IR defines division by zero, though the language never lets it happen.
            0 | 3 => self.b.binary(op, a, b),
            4..=6 => {
                let divisor = self.one_of(&[
                    2,
                    3,
                    4,
                    7,
                    10,
                    16,
                    100,
                    3u64.wrapping_neg(),
                    4u64.wrapping_neg(),
                ]);
                self.with_constant(op, a, divisor)
            }
            // The units that skip the division hold the divisors that would trap.
            _ => {
                let positive = self.compare_constant(CompareOp::Gt, b, 0);
                self.if_else(ty, positive, |this| this.b.checked_binary(op, a, b), |_| a)
            }
        }
    }

    fn branch(&mut self, ty: Ty, spread: Spread, depth: u32) -> Value {
        let cond = self.operand(Ty::Bool, spread, depth);
        self.if_else(
            ty,
            cond,
            |this| this.value(ty, spread, depth - 1),
            |this| this.value(ty, spread, 0),
        )
    }

    pub(super) fn if_else(
        &mut self,
        ty: Ty,
        cond: Value,
        then: impl FnOnce(&mut Self) -> Value,
        otherwise: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let result = self.b.variable(ty);
        let mut arms: [Arm<'_, Self>; 2] = [Box::new(then), Box::new(otherwise)];
        // The second arm's value is merged with the first's, so the two are not compiled alike.
        let cond = if self.chance(50) {
            arms.reverse();
            self.b.unary(UnaryOp::Not, cond)
        } else {
            cond
        };
        let [first, second] = arms;
        self.b.begin_if(cond);
        let value = first(self);
        self.b.set(result, value);
        self.b.begin_else();
        let value = second(self);
        self.b.set(result, value);
        self.b.end_if();
        self.b.get(result)
    }

    pub(super) fn plane(&mut self, ty: Ty, depth: u32) -> Value {
        let how = self.one_of(&[
            Reduction::Sum,
            Reduction::Sum,
            Reduction::Product,
            Reduction::Min,
            Reduction::Max,
        ]);
        let form = self.rng.u32(if ty == Ty::Bool { 4 } else { 0 }..8);
        let offered = if form >= 6 { Ty::Bool } else { ty };
        let value = self.operand(offered, Spread::Any, depth + u32::from(depth > 1));
        let op = match form {
            0 | 1 => PlaneOp::Reduce(how, value),
            2 => PlaneOp::InclusiveScan(how, value),
            3 => PlaneOp::ExclusiveScan(how, value),
            4 | 5 => PlaneOp::Shuffle {
                value,
                lane: self.lane(),
            },
            _ => PlaneOp::Ballot(value),
        };
        let result = self.b.plane(op);
        match op {
            PlaneOp::Ballot(_) if ty == Ty::Bool => self.compare_constant(CompareOp::Ne, result, 0),
            _ => self.b.cast(result, ty),
        }
    }

    fn maths(&mut self, ty: Ty, spread: Spread, depth: u32) -> Value {
        use MathFn::*;
        let a = self.value(ty, spread, depth - 1);
        if self.chance(30) {
            let function = self.one_of(&[
                MathFn2::Rem,
                MathFn2::Rem,
                MathFn2::Powf,
                MathFn2::Atan2,
                MathFn2::Hypot,
            ]);
            let b = self.value(ty, spread, 0);
            return self.b.math2(function, a, b);
        }
        let all = [
            Exp, Exp2, ExpM1, Ln, Ln1p, Log2, Log10, Cbrt, Sin, Cos, Tan, Asin, Acos, Atan, Sinh,
            Cosh, Tanh, Asinh, Acosh, Atanh, Erf,
        ];
        let function = self.one_of(&all);
        self.b.math(function, a)
    }
}
