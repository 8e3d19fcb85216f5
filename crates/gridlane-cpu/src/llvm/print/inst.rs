//! Each instruction of the vector IR, in LLVM's terms.

use gridlane_lanes::vector::{
    Binary, Cell, CellKind, Compare, Convert, Elem, Inst, Op, Reg, Type, Unary,
};

use super::Printer;
use super::text::{Bare, Ll, list};

const fn int64(number: u64) -> Reg {
    Elem::I64.scalar().constant(number)
}

/// An alignment, as the masked intrinsics take it.
const UNALIGNED: Reg = Elem::I32.scalar().constant(1);

impl Printer<'_> {
    pub(super) fn inst(&mut self, inst: &Inst) {
        let mut operands = inst.op.operands();
        operands
            .iter_mut()
            .for_each(|reg| *reg = self.operand(*reg));
        match inst.result {
            Some(result) => {
                let printed = self.value(&inst.op, &operands, result.ty);
                self.bind(result, printed);
            }
            None => self.effect(&inst.op, &operands),
        }
    }

    /// `args` stands for the operands of `op`, in order.
    fn value(&mut self, op: &Op, args: &[Reg], ty: Type) -> Reg {
        match (op, args) {
            (&Op::Unary(op, _), &[a]) => self.unary(op, a),
            (&Op::Binary(op, ..), &[a, b]) => self.binary(op, a, b),
            (Op::Fma(_), _) => self.text.call("fma", args),
            (&Op::Dot(how, _), &[a, b, sum]) => self.dot(how, [a, b, sum]),
            (&Op::Compare(how, ..), &[a, b]) => self.text.compare(predicate(how), a, b),
            (Op::Select { .. }, &[cond, a, b]) => {
                let cond = self.disguise(op, cond);
                self.text.select(cond, a, b)
            }
            (&Op::Convert(how, _), &[a]) => self.convert(how, a, ty),
            (Op::Recast(_), &[a]) => self.recast(a, ty.elem),
            (Op::Constants(lanes), _) => {
                let (ty_name, lanes) = (
                    Ll(ty),
                    list(lanes.iter().map(|&it| Ll(ty.elem.scalar().constant(it)))),
                );
                (self.text).define(ty, format_args!("bitcast {ty_name} <{lanes}> to {ty_name}"))
            }
            (Op::Splat(_), &[a]) => {
                let first = Elem::I32.scalar().constant(0);
                let one = Ll(self.text.insert(ty.constant(0), a, first));
                let picks = Ll(Elem::I32.times(ty.lanes).constant(0));
                (self.text).define(ty, format_args!("shufflevector {one}, {one}, {picks}"))
            }
            (Op::Extract { .. }, &[vector, lane]) => self.text.extract(vector, lane),
            (Op::Insert { .. }, &[vector, value, lane]) => self.text.insert(vector, value, lane),
            (Op::Shuffle(_, picks), &[a, b]) => self.text.shuffle(a, b, picks.iter().copied()),
            // LLVM makes one permutation of this wherever the processor has one.
            (Op::Permute { .. }, &[vector, sources]) => (0..ty.lanes).fold(vector, |taken, nth| {
                let from = self.text.extract(sources, int64(nth.into()));
                let value = self.text.extract(vector, from);
                self.text.insert(taken, value, int64(nth.into()))
            }),
            (Op::Butterfly { .. }, &[mask, bits]) if ty.elem == Elem::Bool => {
                let wide = self.widen(mask);
                let crossed = self.butterfly(wide, bits);
                self.narrow(crossed)
            }
            (Op::Butterfly { .. }, &[vector, bits]) => self.butterfly(vector, bits),
            (Op::Any(_), &[mask]) => self.vote(mask, false),
            (Op::All(_), &[mask]) => self.vote(mask, true),
            (Op::MaskBits(_), &[mask]) => self.mask_bits(mask),
            (&Op::Get(cell), _) => self.get(cell),
            (&Op::Element { elem, .. }, &[address, index]) => {
                self.text.element(elem, address, index)
            }
            (&Op::Call(number, _), _) => {
                let name = &self.module.functions[number as usize].name;
                let args = list(args.iter().copied().map(Ll));
                (self.text).define(ty, format_args!("call {} @{name}({args})", Ll(ty)))
            }
            _ => self.read(op, args, ty),
        }
    }

    fn read(&mut self, op: &Op, args: &[Reg], ty: Type) -> Reg {
        match (op, args) {
            (Op::Load { .. }, &[address]) => self.text.load("", ty, address),
            // Not atomic, which would keep LLVM from moving other loads out of a loop.
            (Op::Poll { .. }, &[address]) => self.text.load("volatile ", ty, address),
            (&Op::MaskedLoad { is_constant, .. }, &[address, mask]) => {
                self.masked_load("masked.load", ty, [address, mask], is_constant)
            }
            (
                &Op::Gather {
                    step, is_constant, ..
                },
                &[address, indices, mask],
            ) => {
                let addresses = self.addresses(step, address, indices);
                self.masked_load("masked.gather", ty, [addresses, mask], is_constant)
            }
            (Op::AtomicLoad { .. }, &[address]) => {
                let (held, address, align) = (Ll(ty), Ll(address), ty.elem.bytes());
                let load = format_args!("load atomic {held}, {address} monotonic, align {align}");
                self.text.define(ty, load)
            }
            (&Op::AtomicUpdate { op, .. }, &[address, value]) => {
                let name = match op {
                    None => "xchg",
                    Some(Binary::SMin) => "min",
                    Some(Binary::SMax) => "max",
                    Some(op) => mnemonic(op),
                };
                let (address, value) = (Ll(address), Ll(value));
                (self.text).define(
                    ty,
                    format_args!("atomicrmw {name} {address}, {value} monotonic"),
                )
            }
            (Op::CompareExchange { .. }, &[.., new]) => {
                let args = list(args.iter().copied().map(Ll));
                let pair =
                    (self.text).define(ty, format_args!("cmpxchg {args} monotonic monotonic"));
                let (held, pair, part) = (Ll(new.ty), Bare(pair), u8::from(ty.elem == Elem::Bool));
                (self.text).define(
                    ty,
                    format_args!("extractvalue {{ {held}, i1 }} {pair}, {part}"),
                )
            }
            _ => unreachable!("{op:?} has no result"),
        }
    }

    fn effect(&mut self, op: &Op, args: &[Reg]) {
        match (op, args) {
            (&Op::Set(cell, _), &[value]) => {
                let (value, address) = match self.cells[cell.number as usize] {
                    (CellKind::Mask(_), address) => (self.widen(value), address),
                    (_, address) => (value, address),
                };
                (self.text).effect(format_args!("store {}, {}", Ll(value), Ll(address)));
            }
            (Op::Store { .. }, &[address, value]) => self.store(value, address),
            (Op::Spill { .. }, &[address, value]) => self.spill(value, address),
            (Op::Prefetch { .. }, &[address]) => {
                // For reading, into the nearest cache, and as data.
                let [a, b, c] = [0, 3, 1].map(|it| Elem::I32.scalar().constant(it));
                let call =
                    (self.text).intrinsic("prefetch", &[address.ty], None, &[address, a, b, c]);
                self.text.effect(format_args!("{call}"));
            }
            (Op::BlendedStore { .. }, &[address, value, mask]) => {
                self.blended_store(value, address, mask)
            }
            (Op::MaskedStore { .. }, &[address, value, mask]) => {
                let mask = self.disguise(op, mask);
                self.masked_store("masked.store", value, address, mask);
            }
            (&Op::Scatter { step, .. }, &[address, indices, value, mask]) => {
                let addresses = self.addresses(step, address, indices);
                self.masked_store("masked.scatter", value, addresses, mask);
            }
            (Op::AtomicStore { .. }, &[address, value]) => {
                let (align, value, address) = (value.ty.elem.bytes(), Ll(value), Ll(address));
                let store =
                    format_args!("store atomic {value}, {address} monotonic, align {align}");
                self.text.effect(store);
            }
            (Op::CallHost(..), [function, args @ ..]) => {
                let args = list(args.iter().copied().map(Ll));
                (self.text).effect(format_args!("call void {}({args})", Bare(*function)));
            }
            _ => unreachable!("{op:?} has a result"),
        }
    }

    fn get(&mut self, cell: Cell) -> Reg {
        let (kind, address) = self.cells[cell.number as usize];
        let load = |this: &mut Self, ty| {
            (this.text).define(ty, format_args!("load {}, {}", Ll(ty), Ll(address)))
        };
        match kind {
            CellKind::Value(ty) => load(self, ty),
            CellKind::Mask(lanes) => {
                let ty = self.kept_mask(lanes);
                let wide = load(self, ty);
                let wide = self.hide_origin(wide);
                self.narrow(wide)
            }
            CellKind::Array(..) => address,
        }
    }

    fn unary(&mut self, op: Unary, a: Reg) -> Reg {
        let may_be_poison = |truth| Elem::Bool.scalar().constant(truth);
        let intrinsic = match op {
            Unary::Freeze => return self.text.freeze(a),
            Unary::FNeg => return self.text.define(a.ty, format_args!("fneg {}", Ll(a))),
            Unary::SAbs => return self.text.call("abs", &[a, may_be_poison(0)]),
            Unary::LeadingZeros => return self.text.call("ctlz", &[a, may_be_poison(0)]),
            Unary::TrailingZeros => return self.text.call("cttz", &[a, may_be_poison(0)]),
            Unary::LowestSetBit => return self.text.call("cttz", &[a, may_be_poison(1)]),
            Unary::CountOnes => "ctpop",
            Unary::ReverseBits => "bitreverse",
            Unary::FAbs => "fabs",
            Unary::Sqrt => "sqrt",
            Unary::Floor => "floor",
            Unary::Ceil => "ceil",
            Unary::Trunc => "trunc",
            Unary::Round => "round",
            Unary::RoundEven => "rint",
        };
        self.text.call(intrinsic, &[a])
    }

    fn binary(&mut self, op: Binary, a: Reg, b: Reg) -> Reg {
        use Binary::{FGreater, FLesser, FMax, FMin, SMax, SMin, UMax, UMin, USubSaturating};
        match op {
            FMin | FMax | FLesser | FGreater => self.min_or_max(op, a, b),
            SMin | SMax | UMin | UMax | USubSaturating => self.text.call(mnemonic(op), &[a, b]),
            Binary::UDiv | Binary::URem if a.ty.lanes == 0 && b.bits().is_none() => {
                let quotient = self.text.op(mnemonic(op), a, b);
                self.hide_quotient(quotient)
            }
            _ if op.is_bitwise() => self.bitwise(mnemonic(op), a, b),
            _ => self.text.op(mnemonic(op), a, b),
        }
    }

    fn convert(&mut self, how: Convert, a: Reg, to: Type) -> Reg {
        let mut through_half = |first: &str, second: &str| {
            let half = match to.lanes {
                0 => "half".to_owned(),
                lanes => format!("<{lanes} x half>"),
            };
            let held = Bare((self.text).define(to, format_args!("{first} {} to {half}", Ll(a))));
            (self.text).define(to, format_args!("{second} {half} {held} to {}", Ll(to)))
        };
        let name = match how {
            Convert::FromHalf => return through_half("bitcast", "fpext"),
            Convert::ToHalf => return through_half("fptrunc", "bitcast"),
            Convert::Bitcast => "bitcast",
            Convert::Address => "ptrtoint",
            Convert::Truncate => "trunc",
            Convert::ZeroExtend => "zext",
            Convert::SignExtend => "sext",
            Convert::Promote => "fpext",
            Convert::Demote => "fptrunc",
            Convert::FromSigned => "sitofp",
            Convert::FromUnsigned => "uitofp",
            Convert::ToSigned => "fptosi",
            Convert::ToUnsigned => "fptoui",
        };
        self.text.convert(name, a, to.elem)
    }

    /// One swap for each bit.
    fn butterfly(&mut self, vector: Reg, bits: Reg) -> Reg {
        let width = vector.ty.lanes;
        (0..width.ilog2()).fold(vector, |lanes, level| {
            let shifted = self.text.op("lshr", bits, int64(level.into()));
            let wanted = self.text.convert("trunc", shifted, Elem::Bool);
            let picks = (0..width).map(|lane| lane ^ (1 << level));
            let swapped = self.text.shuffle(lanes, lanes, picks);
            self.text.select(wanted, swapped, lanes)
        })
    }

    fn masked_load(
        &mut self,
        name: &str,
        ty: Type,
        [at, mask]: [Reg; 2],
        is_constant: bool,
    ) -> Reg {
        let args = [at, UNALIGNED, mask, ty.constant(0)];
        let call = self.text.intrinsic(name, &[ty, at.ty], Some(ty), &args);
        let lanes = self.text.define(ty, format_args!("{call}"));
        self.pin_masked_load(lanes, is_constant)
    }

    fn masked_store(&mut self, name: &str, value: Reg, at: Reg, mask: Reg) {
        let args = [value, at, UNALIGNED, mask];
        let call = self.text.intrinsic(name, &[value.ty, at.ty], None, &args);
        self.text.effect(format_args!("{call}"));
    }
}

/// The name of its instruction or intrinsic.
const fn mnemonic(op: Binary) -> &'static str {
    match op {
        Binary::Add => "add",
        Binary::UAddExact => "add nuw",
        Binary::Sub => "sub",
        Binary::USubSaturating => "usub.sat",
        Binary::Mul => "mul",
        Binary::SDiv => "sdiv",
        Binary::UDiv => "udiv",
        Binary::SRem => "srem",
        Binary::URem => "urem",
        Binary::And => "and",
        Binary::Or => "or",
        Binary::Xor => "xor",
        Binary::Shl => "shl",
        Binary::SShr => "ashr",
        Binary::UShr => "lshr",
        Binary::SMin => "smin",
        Binary::UMin => "umin",
        Binary::SMax => "smax",
        Binary::UMax => "umax",
        Binary::FAdd => "fadd",
        Binary::FSub => "fsub",
        Binary::FMul => "fmul",
        Binary::FDiv => "fdiv",
        Binary::FMin | Binary::FMax | Binary::FLesser | Binary::FGreater => {
            panic!("it takes several instructions")
        }
    }
}

const fn predicate(how: Compare) -> &'static str {
    match how {
        Compare::Eq => "icmp eq",
        Compare::Ne => "icmp ne",
        Compare::SLt => "icmp slt",
        Compare::SLe => "icmp sle",
        Compare::SGt => "icmp sgt",
        Compare::SGe => "icmp sge",
        Compare::ULt => "icmp ult",
        Compare::ULe => "icmp ule",
        Compare::UGt => "icmp ugt",
        Compare::UGe => "icmp uge",
        Compare::FEq => "fcmp oeq",
        Compare::FNe => "fcmp une",
        Compare::FLt => "fcmp olt",
        Compare::FLe => "fcmp ole",
        Compare::FGt => "fcmp ogt",
        Compare::FGe => "fcmp oge",
        Compare::Unordered => "fcmp uno",
    }
}
