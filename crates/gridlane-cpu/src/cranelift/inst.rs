//! Each instruction of the vector IR, in Cranelift's terms.

use cranelift_codegen::ir::InstBuilder;
use gridlane_lanes::vector::{Binary, Compare, Elem, Inst, Op, Reg, Type};

use super::function::Printer;
use super::pack::{Pack, kept};

impl Printer<'_> {
    pub(super) fn inst(&mut self, inst: &Inst) {
        match inst.result {
            Some(result) => {
                let pack = self.value(&inst.op, result.ty);
                self.bind(result, pack);
            }
            None => self.effect(&inst.op),
        }
    }

    /// Two operands of one type. If they are masks, they get one width.
    fn pair(&mut self, a: Reg, b: Reg) -> [Pack; 2] {
        let (a, b) = (self.operand(a), self.operand(b));
        let elem = if a.bits.is_some() {
            b.ty.elem
        } else {
            a.ty.elem
        };
        [self.fit_mask(a, elem), self.fit_mask(b, elem)]
    }

    fn value(&mut self, op: &Op, ty: Type) -> Pack {
        match *op {
            Op::Unary(op, a) => {
                let a = self.operand(a);
                self.unary(op, a)
            }
            Op::Binary(op, a, b) => {
                let [a, b] = self.pair(a, b);
                self.op(op, a, b)
            }
            Op::Fma(args) => {
                let args = args.map(|it| self.operand(it));
                self.zip(args, ty.elem, |this, [a, b, c]| this.out.ins().fma(a, b, c))
            }
            Op::Compare(how, a, b) => {
                use Compare::{SGe, SGt, SLe, SLt};
                let [x, y] = self.pair(a, b);
                // As a signed number, a true scalar is -1.
                match a.ty == Elem::Bool.scalar() && matches!(how, SGe | SGt | SLe | SLt) {
                    true => self.compare(how, y, x),
                    false => self.compare(how, x, y),
                }
            }
            Op::Select {
                cond,
                then,
                otherwise,
            } => {
                let (cond, [a, b]) = (self.operand(cond), self.pair(then, otherwise));
                self.select(cond, a, b)
            }
            Op::Convert(how, a) => {
                let pack = self.operand(a);
                self.convert(how, pack, a.ty.elem, ty.elem)
            }
            Op::Recast(a) => {
                let a = self.operand(a);
                self.recast(a, ty.elem)
            }
            Op::Constants(ref lanes) => self.constants(ty, |lane| lanes[lane as usize]),
            Op::Any(mask) | Op::All(mask) => {
                let mask = self.operand(mask);
                self.vote(mask, matches!(op, Op::All(_)))
            }
            Op::MaskBits(mask) => {
                let mask = self.operand(mask);
                self.mask_bits(mask)
            }
            Op::Get(cell) => self.get(cell),
            Op::Element {
                elem,
                address,
                index,
            } => {
                let (address, index) = (self.operand(address), self.operand(index));
                let offset = self.op_const(Binary::Shl, index, elem.bytes().ilog2().into());
                self.op(Binary::Add, address, offset)
            }
            Op::Call(number, ref args) => self.call(number, args),
            _ => self.movement(op, ty),
        }
    }

    fn movement(&mut self, op: &Op, ty: Type) -> Pack {
        let is_mask = ty.elem == Elem::Bool;
        match *op {
            Op::Splat(a) if is_mask => {
                let truth = self.operand(a);
                self.spread(truth, kept(ty))
            }
            Op::Splat(a) => {
                let scalar = self.scalar(a);
                self.splat(scalar, ty)
            }
            Op::Extract { vector, lane } => {
                let (vector, lane) = (self.operand(vector), self.operand(lane));
                let value = self.extract(vector, lane);
                if is_mask { self.low_bit(value) } else { value }
            }
            Op::Insert {
                vector,
                value,
                lane,
            } => {
                let [vector, mut value, lane] = [vector, value, lane].map(|it| self.operand(it));
                if is_mask {
                    value = self.spread(value, vector.ty.elem.scalar());
                }
                self.insert(vector, value, lane)
            }
            Op::Shuffle([a, b], ref picks) => {
                let sources = self.pair(a, b);
                self.shuffle(sources, picks)
            }
            Op::Permute { vector, sources } => {
                let (vector, sources) = (self.operand(vector), self.operand(sources));
                self.permute(vector, sources)
            }
            Op::Butterfly { vector, bits } => {
                let (vector, bits) = (self.operand(vector), self.operand(bits));
                self.butterfly(vector, bits)
            }
            _ => self.read(op, ty),
        }
    }

    fn read(&mut self, op: &Op, ty: Type) -> Pack {
        let (operands, held) = (op.operands(), kept(ty));
        let address = self.scalar(operands[0]);
        match *op {
            Op::Load { .. } => self.load(held, address),
            Op::Poll { .. } | Op::AtomicLoad { .. } => self.atomic_load(held, address),
            Op::MaskedLoad { mask, .. } => {
                let mask = self.operand(mask);
                self.masked_load(held, address, mask)
            }
            Op::AtomicUpdate { op, value, .. } => {
                let value = self.operand(value);
                self.atomic_update(op, address, value)
            }
            Op::CompareExchange { expected, new, .. } => {
                let [expected, new] = self.pair(expected, new);
                let found = self.compare_exchange(address, expected, new);
                match ty.elem {
                    Elem::Bool => self.compare(Compare::Eq, found, expected),
                    _ => found,
                }
            }
            _ => unreachable!("{op:?} is not made for 128-bit vectors"),
        }
    }

    fn effect(&mut self, op: &Op) {
        match *op {
            Op::Set(cell, value) => self.set(cell, value),
            // An aligned store is one access on both architectures, and Cranelift's own would order others.
            Op::Store { address, value }
            | Op::Spill { address, value }
            | Op::AtomicStore { address, value } => {
                let (address, value) = (self.scalar(address), self.operand(value));
                self.store(value, address);
            }
            // Cranelift has no such instruction.
            Op::Prefetch { .. } => {}
            Op::BlendedStore {
                address,
                value,
                mask,
            } => {
                let (address, value) = (self.scalar(address), self.operand(value));
                let (old, mask) = (self.load(value.ty, address), self.operand(mask));
                let blended = self.select(mask, value, old);
                self.store(blended, address);
            }
            Op::CallHost(function, ref args) => self.call_host(function, args),
            _ => unreachable!("{op:?} is not made for 128-bit vectors"),
        }
    }
}
