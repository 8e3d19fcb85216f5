//! Decides which values are computed at all, and which 64-bit integers need more than one word.
//!
//! One word is enough for a value that stays below 2³², and for one whose users read only its low
//! half, as an index does.

use gridlane_ir::{BinaryOp, Exit, Expr, Inst, Kernel, Op, PlaneOp, Region, Ty, UnaryOp, Value};

use crate::Risks;

/// Whether this is one of the 64-bit integer types.
pub fn is_long(ty: Ty) -> bool {
    ty.is_int() && ty.bytes() == 8
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Nothing,
    LowWord,
    Whole,
}

/// How much of an operand is needed, once something of its user is.
#[derive(Clone, Copy)]
enum Demand {
    /// Its whole if the user takes two words, else its low word.
    AsUser,
    Fixed(Need),
}

/// How much of each value a target with 32-bit words must compute.
pub struct Widths<'a> {
    kernel: &'a Kernel,
    risks: &'a Risks,
    needs: Vec<Need>,
}

impl<'a> Widths<'a> {
    /// `outputs` are needed besides what the kernel's effects need.
    pub fn of(kernel: &'a Kernel, risks: &'a Risks, outputs: &[Value]) -> Self {
        let needs = vec![Need::Nothing; kernel.values().len()];
        let mut widths = Self {
            kernel,
            risks,
            needs,
        };
        let mut uses = Uses {
            widths: &widths,
            operands: vec![Vec::new(); kernel.values().len()],
            results: vec![&[]; kernel.label_count()],
            pending: outputs.iter().map(|&value| (value, Need::Whole)).collect(),
        };
        uses.region(&kernel.body, &[]);
        let Uses {
            operands,
            mut pending,
            ..
        } = uses;
        while let Some((value, need)) = pending.pop() {
            if need <= widths.needs[value.index()] {
                continue;
            }
            widths.needs[value.index()] = need;
            let as_user = if is_long(widths.ty(value)) {
                Need::Whole
            } else {
                Need::LowWord
            };
            pending.extend(
                operands[value.index()]
                    .iter()
                    .map(|&(operand, demand)| match demand {
                        Demand::AsUser => (operand, as_user),
                        Demand::Fixed(need) => (operand, need),
                    }),
            );
        }
        widths
    }

    /// Whether anything needs the value.
    pub fn is_used(&self, value: Value) -> bool {
        self.needs[value.index()] != Need::Nothing
    }

    /// Whether this is a 64-bit integer that stays below 2³².
    pub fn fits_a_word(&self, value: Value) -> bool {
        is_long(self.kernel.ty(value))
            && match self.kernel.as_const(value) {
                Some(bits) => bits <= u32::MAX.into(),
                None => !self.risks.may_have_high_bits(value),
            }
    }

    /// The type in which the value is held: its own, or `U32` for the low word of a 64-bit integer.
    pub fn ty(&self, value: Value) -> Ty {
        let ty = self.kernel.ty(value);
        let is_cut = self.needs[value.index()] != Need::Whole || self.fits_a_word(value);
        if is_long(ty) && is_cut { Ty::U32 } else { ty }
    }

    /// Whether the low word of the result follows from the low words of the operands.
    fn keeps_to_low_words(&self, expr: Expr, result: Value) -> bool {
        use BinaryOp::{Add, And, Mul, Or, Shl, Sub, Xor};
        match expr {
            Expr::Unary(UnaryOp::Neg | UnaryOp::Not, _)
            | Expr::Binary(Add | Sub | Mul | And | Or | Xor, ..)
            | Expr::Select(..) => true,
            Expr::Binary(Shl, ..) => !self.risks.may_shift_far(result),
            Expr::Cast(_) | Expr::Bitcast(_) => self.kernel.ty(result).is_int(),
            _ => false,
        }
    }

    /// The type in which `expr` must take `operand`, which is not the condition of a `Select`.
    pub fn working_ty(&self, expr: Expr, result: Value, operand: Value) -> Ty {
        let ty = self.kernel.ty(operand);
        let all_fit = || expr.operands().all(|operand| self.fits_a_word(operand));
        let in_one_word = match expr {
            _ if !is_long(ty) => false,
            _ if self.keeps_to_low_words(expr, result) => !is_long(self.ty(result)),
            Expr::Binary(BinaryOp::Shl | BinaryOp::Shr, ..) => {
                all_fit() && !self.risks.may_shift_far(result)
            }
            Expr::Binary(..) | Expr::Compare(..) | Expr::Cast(_) => all_fit(),
            _ => false,
        };
        if in_one_word { Ty::U32 } else { ty }
    }
}

struct Uses<'a> {
    widths: &'a Widths<'a>,
    /// What each value is made from.
    operands: Vec<Vec<(Value, Demand)>>,
    /// The results of each label's construct.
    results: Vec<&'a [Value]>,
    pending: Vec<(Value, Need)>,
}

impl<'a> Uses<'a> {
    fn pass(&mut self, to: &[Value], from: &[Value]) {
        for (to, &from) in to.iter().zip(from) {
            self.operands[to.index()].push((from, Demand::AsUser));
        }
    }

    fn region(&mut self, region: &'a Region, yields: &[Value]) {
        region.insts.iter().for_each(|inst| self.inst(inst));
        match &region.exit {
            Exit::Break(label, values) => self.pass(self.results[label.index()], values),
            exit => self.pass(yields, exit.values()),
        }
    }

    fn inst(&mut self, inst: &'a Inst) {
        if let Some(label) = inst.op.label() {
            self.results[label.index()] = &inst.results;
        }
        let mut made_from = |operand, demand| {
            self.operands[inst.results[0].index()].push((operand, demand));
        };
        match inst.op {
            Op::Pure(expr) => {
                let demand = match self.widths.keeps_to_low_words(expr, inst.results[0]) {
                    true => Demand::AsUser,
                    false => Demand::Fixed(Need::Whole),
                };
                expr.operands()
                    .for_each(|operand| made_from(operand, demand));
            }
            Op::Load { index, .. } => made_from(index, Demand::Fixed(Need::LowWord)),
            Op::Plane(PlaneOp::Ballot(value)) => made_from(value, Demand::AsUser),
            Op::Print { .. } => {}
            Op::Loop {
                ref params,
                ref inits,
                ref body,
                ..
            } => {
                self.pass(params, inits);
                self.region(body, params);
            }
            _ => {
                // An access's index is its first operand.
                let indices = usize::from(inst.op.access().is_some());
                for (nth, operand) in inst.op.operands().into_iter().enumerate() {
                    let need = if nth < indices {
                        Need::LowWord
                    } else {
                        Need::Whole
                    };
                    self.pending.push((operand, need));
                }
                inst.op
                    .regions()
                    .for_each(|region| self.region(region, &inst.results));
            }
        }
    }
}
