//! Loads, stores and atomics. No access touches a page that its active lanes do not.

use cranelift_codegen::ir::{
    AtomicRmwOp, InstBuilder, MemFlagsData, StackSlot, StackSlotData, StackSlotKind, Value, types,
};
use gridlane_lanes::vector::{Binary, Compare, Elem, Type};

use super::function::Printer;
use super::pack::{PART_BYTES, Pack, integer, lane_type, part_count, part_type, vector_type};

const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();
/// No system's pages are smaller.
const PAGE: u64 = 4096;

/// The offset and the element of each piece of a part that has only so many bytes.
fn pieces(bytes: u32) -> impl Iterator<Item = (u32, Elem)> {
    let sizes = [8, 4, 2, 1]
        .into_iter()
        .filter(move |size| bytes & size != 0);
    sizes.map(move |size| (bytes & !(2 * size - 1), integer(8 * size)))
}

/// Where one part of a value starts, and its bytes if it is not whole.
fn extent(ty: Type, nth: usize) -> (u32, Option<u32>) {
    let start = nth as u32 * PART_BYTES;
    let rest = ty.lanes * ty.elem.bytes() - start;
    (start, (1..PART_BYTES).contains(&rest).then_some(rest))
}

impl Printer<'_> {
    pub(super) fn new_slot(&mut self, bytes: u32) -> StackSlot {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, PART_BYTES.ilog2() as u8);
        self.out.create_sized_stack_slot(data)
    }

    /// The address of stack memory for so many parts. Each use ends within one instruction of the vector IR.
    fn slot(&mut self, parts: usize) -> Value {
        let bytes = parts as u32 * PART_BYTES;
        let known = self.slots.iter().find(|it| it.0 == bytes);
        let slot = known.map(|it| it.1).unwrap_or_else(|| {
            let slot = self.new_slot(bytes);
            self.slots.push((bytes, slot));
            slot
        });
        self.out.ins().stack_addr(types::I64, slot, 0)
    }

    /// Puts a vector on the stack, and gives its address.
    pub(super) fn spill(&mut self, pack: Pack) -> Value {
        let start = self.slot(part_count(pack.ty));
        for nth in 0..part_count(pack.ty) {
            let (part, offset) = (self.part(pack, nth), extent(pack.ty, nth).0);
            self.out.ins().store(FLAGS, part, start, offset as i32);
        }
        start
    }

    pub(super) fn element(&mut self, start: Value, index: Value, step: Elem) -> Value {
        let level = self.number(Elem::I64, step.bytes().ilog2().into());
        let offset = self.out.ins().ishl(index, level);
        self.out.ins().iadd(start, offset)
    }

    pub(super) fn load(&mut self, ty: Type, address: Value) -> Pack {
        self.pack(ty, |this, nth| {
            let (start, short) = extent(ty, nth);
            let Some(bytes) = short else {
                return this
                    .out
                    .ins()
                    .load(part_type(ty), FLAGS, address, start as i32);
            };
            let part = pieces(bytes).fold(None, |part, (offset, elem)| {
                let at = (start + offset) as i32;
                let piece = this.out.ins().load(lane_type(elem), FLAGS, address, at);
                let Some(part) = part else {
                    return Some(this.start_part(elem, piece));
                };
                let part = this.bitcast(part, vector_type(elem));
                Some(
                    this.out
                        .ins()
                        .insertlane(part, piece, (offset / elem.bytes()) as u8),
                )
            });
            this.bitcast(part.expect("a part has a byte"), part_type(ty))
        })
    }

    pub(super) fn store(&mut self, value: Pack, address: Value) {
        for nth in 0..part_count(value.ty) {
            let (part, (start, short)) = (self.part(value, nth), extent(value.ty, nth));
            if short.is_none() {
                self.out.ins().store(FLAGS, part, address, start as i32);
            }
            for (offset, elem) in pieces(short.unwrap_or(0)) {
                let part = self.bitcast(part, vector_type(elem));
                let piece = self
                    .out
                    .ins()
                    .extractlane(part, (offset / elem.bytes()) as u8);
                self.out
                    .ins()
                    .store(FLAGS, piece, address, (start + offset) as i32);
            }
        }
    }

    /// Reads all the lanes if they lie in one page with an active one. Otherwise the active ones are first
    /// copied to the stack.
    pub(super) fn masked_load(&mut self, ty: Type, address: Value, mask: Pack) -> Pack {
        if mask.is_full() {
            return self.load(ty, address);
        }
        let (bits, place) = (
            self.mask_bits(mask),
            self.splat(address, Elem::I64.scalar()),
        );
        let in_page = self.op_const(Binary::And, place, PAGE - 1);
        let fits = self.compare_const(
            Compare::ULe,
            in_page,
            PAGE - u64::from(ty.lanes * ty.elem.bytes()),
        );
        let [bits, fits] = [bits, fits].map(|it| self.part(it, 0));
        let [fitting, copying, copy, end] = [(); 4].map(|()| self.out.create_block());
        let source = self.out.append_block_param(end, types::I64);
        let pending = self.out.append_block_param(copying, types::I64);
        let spare = self.slot(part_count(ty));
        self.out
            .ins()
            .brif(fits, fitting, &[], copying, &[bits.into()]);

        self.out.switch_to_block(fitting);
        let safe = self.out.ins().select(bits, address, spare);
        self.out.ins().jump(end, &[safe.into()]);

        self.out.switch_to_block(copying);
        self.out
            .ins()
            .brif(pending, copy, &[], end, &[spare.into()]);

        self.out.switch_to_block(copy);
        let (lane, one) = (self.out.ins().ctz(pending), self.number(Elem::I64, 1));
        let [from, to] = [address, spare].map(|start| self.element(start, lane, ty.elem));
        let value = self.load(ty.elem.scalar(), from);
        self.store(value, to);
        let less = self.out.ins().isub(pending, one);
        let rest = self.out.ins().band(pending, less);
        self.out.ins().jump(copying, &[rest.into()]);

        [copying, copy]
            .into_iter()
            .for_each(|it| self.out.set_cold_block(it));
        [fitting, copying, copy, end]
            .into_iter()
            .for_each(|it| self.out.seal_block(it));
        self.out.switch_to_block(end);
        let (lanes, zeros) = (self.load(ty, source), self.constant(ty, 0));
        self.select(mask, lanes, zeros)
    }

    pub(super) fn atomic_load(&mut self, ty: Type, address: Value) -> Pack {
        let elem = integer(ty.elem.bits());
        let bits = self.pack(elem.scalar(), |this, _| {
            this.out.ins().atomic_load(lane_type(elem), FLAGS, address)
        });
        self.recast(bits, ty.elem)
    }

    pub(super) fn atomic_update(
        &mut self,
        op: Option<Binary>,
        address: Value,
        value: Pack,
    ) -> Pack {
        let op = match op {
            None => AtomicRmwOp::Xchg,
            Some(Binary::Add) => AtomicRmwOp::Add,
            Some(Binary::Sub) => AtomicRmwOp::Sub,
            Some(Binary::And) => AtomicRmwOp::And,
            Some(Binary::Or) => AtomicRmwOp::Or,
            Some(Binary::Xor) => AtomicRmwOp::Xor,
            Some(Binary::SMin) => AtomicRmwOp::Smin,
            Some(Binary::SMax) => AtomicRmwOp::Smax,
            Some(Binary::UMin) => AtomicRmwOp::Umin,
            Some(Binary::UMax) => AtomicRmwOp::Umax,
            Some(op) => unreachable!("{op:?} is not atomic"),
        };
        self.zip([value], value.ty.elem, |this, [part]| {
            (this.out.ins()).atomic_rmw(part_type(value.ty), FLAGS, op, address, part)
        })
    }

    pub(super) fn compare_exchange(&mut self, address: Value, expected: Pack, new: Pack) -> Pack {
        self.zip([expected, new], new.ty.elem, |this, [expected, new]| {
            this.out.ins().atomic_cas(FLAGS, address, expected, new)
        })
    }
}
