//! Work that is done one lane at a time.

use super::Emitter;
use crate::vector::Elem::I8;
use crate::vector::{Binary, Compare, Elem, FALSE, Odds, Op, Reg, Unary, int64};

impl Emitter<'_> {
    pub(super) fn spare(&mut self, bytes: u32) -> Reg {
        let offset = self.frame.reserve(bytes.into());
        self.code.element(I8, self.frame.spare, int64(offset))
    }

    /// Puts lanes in memory, from where single ones are cheaper to have than from a register.
    pub(super) fn spill(&mut self, lanes: Reg) -> Reg {
        let address = self.spare(lanes.ty.elem.bytes() * lanes.ty.lanes);
        self.code.effect(Op::Spill {
            address,
            value: lanes,
        });
        address
    }

    pub(super) fn unspill(&mut self, elem: Elem, spilled: Reg, lane: Reg) -> Reg {
        let address = self.code.element(elem, spilled, lane);
        self.code.load(elem.scalar(), address)
    }

    /// Writes `body` for each active lane in order, with that lane's element of each vector in
    /// `inputs`. Gives the lanes of what it returns, if `output` is their type.
    pub(super) fn each_lane(
        &mut self,
        inputs: &[Reg],
        output: Option<Elem>,
        unrolled: bool,
        body: impl Fn(&mut Self, &[Reg]) -> Reg,
    ) -> Reg {
        let width = self.plane.width;
        let unrolled = unrolled && self.mask.is_none() && width <= 32;
        // A load of a lane would have to wait for the addresses of the stores that `body` has made.
        let spill = |&input: &Reg| (input.ty.lanes > 0 && !unrolled).then(|| self.spill(input));
        let spilled: Vec<Option<Reg>> = inputs.iter().map(spill).collect();
        let output = output.map(|elem| (elem, self.spare(elem.bytes() * width)));
        let one_lane = |this: &mut Self, lane: Reg| {
            let element = |(&input, spilled): (&Reg, &Option<Reg>)| match *spilled {
                Some(start) => this.unspill(input.ty.elem, start, lane),
                None if input.ty.lanes > 0 => this.code.extract(input, lane),
                None => input,
            };
            let elements: Vec<Reg> = inputs.iter().zip(&spilled).map(element).collect();
            let result = body(this, &elements);
            if let Some((elem, start)) = output {
                let address = this.code.element(elem, start, lane);
                this.code.store(result, address);
            }
        };
        if unrolled {
            (0..width).for_each(|lane| one_lane(self, int64(lane.into())));
        } else {
            let bits = self.code.mask_bits(self.active());
            let (pending, head, end) = (
                self.code.cell_from(bits),
                self.code.label(),
                self.code.label(),
            );
            self.code.fall_into(head);
            let bits = self.code.get(pending);
            let any = self.code.compare(Compare::Ne, bits, int64(0));
            self.code.proceed_if(any, end, Odds::Even);
            let (lane, less) = (
                self.code.apply(Unary::LowestSetBit, bits),
                self.code.op_const(Binary::Sub, bits, 1),
            );
            let rest = self.code.op(Binary::And, bits, less);
            self.code.set(pending, rest);
            one_lane(self, lane);
            self.code.jump(head);
            self.code.start(end);
        }
        output.map_or(FALSE, |(elem, start)| {
            self.code.load(elem.times(width), start)
        })
    }
}
