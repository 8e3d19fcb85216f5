//! Fills and reads the windows that `plan::window` finds.

use gridlane_ir::{self as ir, Memory, Value};

use super::Emitter;
use crate::Choice;
use crate::plan::Window;
use crate::vector::Elem::I64;
use crate::vector::{Binary, Cell, Compare, Elem, Odds, Op, Reg, Type, int64};

/// The rounds that one filling serves.
const DEPTH: u64 = 16;
/// Each row is fetched so many fillings ahead, since there are more rows than a core follows by itself.
const FILLS_AHEAD: u64 = 3;
/// The lanes and the rounds that are transposed at a time.
const BLOCK: (u32, u32) = (8, 4);

/// A window of a loop that is being written.
#[derive(Clone, Copy)]
pub(super) struct OpenWindow<'a> {
    window: &'a Window,
    /// The sum of the terms when it was filled.
    first: Cell,
    /// [`DEPTH`] once it is filled, and 0 before.
    filled: Cell,
    /// Each round's lanes.
    rounds: Reg,
}

impl<'a> Emitter<'a> {
    pub(super) fn open_windows(&mut self, owner: ir::Label) {
        let (width, windows) = (self.plane.width, self.facts.windows.iter());
        for window in windows.filter(|window| window.owner == owner && width >= BLOCK.0) {
            let zero = Elem::of(self.kernel.ty(window.terms[0]))
                .scalar()
                .constant(0);
            let open = OpenWindow {
                window,
                first: self.code.cell_from(zero),
                filled: self.code.cell_from(zero),
                rounds: self.spare(window.ty.bytes() * width * DEPTH as u32),
            };
            self.windows.push(open);
        }
    }

    pub(super) fn close_windows(&mut self, owner: ir::Label) {
        self.windows.retain(|open| open.window.owner != owner);
    }

    pub(super) fn window_for(
        &self,
        memory: Memory,
        index: Value,
        bytes: u32,
    ) -> Option<OpenWindow<'a>> {
        let serves = |OpenWindow { window, .. }: &OpenWindow<'_>| {
            (window.memory, window.index, window.ty.bytes()) == (memory, index, bytes)
        };
        self.windows.iter().copied().find(serves)
    }

    fn position(&mut self, open: OpenWindow<'_>) -> Reg {
        let zero = open.first.ty.constant(0);
        open.window.terms.iter().fold(zero, |sum, &term| {
            let term = self.base(term);
            self.code.op(Binary::Add, sum, term)
        })
    }

    fn round_in(&mut self, open: OpenWindow<'_>) -> Reg {
        let (now, first) = (self.position(open), self.code.get(open.first));
        self.code.op(Binary::Sub, now, first)
    }

    /// Whether the window holds this round's lanes, which are then all in range.
    pub(super) fn serves(&mut self, open: OpenWindow<'_>) -> Reg {
        let (round, filled) = (self.round_in(open), self.code.get(open.filled));
        self.code.compare(Compare::ULt, round, filled)
    }

    /// `direct` reads the lanes where a window would reach past the buffer's end.
    pub(super) fn read_through(
        &mut self,
        open: OpenWindow<'_>,
        ty: Type,
        direct: impl FnOnce(&mut Self) -> Reg,
    ) -> Reg {
        self.remark(Choice::WindowLoad);
        let [ready, missing, too_near, end] = [(); 4].map(|()| self.code.label());
        let (result, serves) = (self.code.cell(ty), self.serves(open));
        self.code.branch(serves, ready, missing, Odds::Likely);
        self.code.start(missing);
        self.aside(|this| {
            let indices = this.lanes(open.window.index);
            let bytes = this.frame.buffers[open.window.memory.index()][1];
            let mut len = this
                .code
                .op_const(Binary::UDiv, bytes, ty.elem.bytes().into());
            if open.first.ty.elem != I64 {
                // Below this, a narrow sum cannot wrap within the window.
                len = this.code.op(Binary::UMin, len, int64(1 << 31));
            }
            let limit = this.code.op(Binary::USubSaturating, len, int64(DEPTH - 1));
            let limit = this.spread(limit, 0);
            let inside = this.code.compare(Compare::ULt, indices, limit);
            let fits = this.code.all(inside);
            this.code.proceed_if(fits, too_near, Odds::Likely);
            this.fill_window(open, ty.elem, indices);
        });
        self.code.fall_into(ready);
        let round = self.round_in(open);
        let offset = self.code.op_const(Binary::Mul, round, ty.lanes.into());
        let address = self.address_of(ty.elem, open.rounds, offset);
        let lanes = self.code.load(ty, address);
        self.code.set(result, lanes);
        self.code.jump(end);
        self.code.start(too_near);
        let was_spare = std::mem::replace(&mut self.is_spare, true);
        let lanes = self.aside(direct);
        self.is_spare = was_spare;
        let lanes = self.code.fit(lanes, ty.elem);
        self.code.set(result, lanes);
        self.code.fall_into(end);
        self.code.get(result)
    }

    fn fill_window(&mut self, open: OpenWindow<'_>, elem: Elem, indices: Reg) {
        let now = self.position(open);
        self.code.set(open.first, now);
        self.code.set(open.filled, now.like(DEPTH));
        let (spilled, width) = (self.spill(indices), self.plane.width);
        let start = self.frame.memories[open.window.memory.index()];
        self.count_to(int64((width / BLOCK.0).into()), |this, group| {
            let lane = this.code.op_const(Binary::Mul, group, BLOCK.0.into());
            let rows: [Reg; BLOCK.0 as usize] = std::array::from_fn(|nth| {
                let lane = this.code.op_const(Binary::Add, lane, nth as u64);
                let index = this.unspill(I64, spilled, lane);
                this.code.element(elem, start, index)
            });
            for row in rows {
                let address = this.code.element(elem, row, int64(FILLS_AHEAD * DEPTH));
                this.code.effect(Op::Prefetch { address });
            }
            let target = this.code.element(elem, open.rounds, lane);
            this.count_to(int64(DEPTH / u64::from(BLOCK.1)), |this, step| {
                let round = this.code.op_const(Binary::Mul, step, BLOCK.1.into());
                let rows = rows.map(|row| {
                    let address = this.code.element(elem, row, round);
                    this.code.load(elem.times(BLOCK.1), address)
                });
                let vectors = [0, 1, 2, 3].map(|nth| this.code.join(&[rows[nth], rows[nth + 4]]));
                for (nth, lanes) in (0..).zip(this.code.transpose(&vectors)) {
                    let round = this.code.op_const(Binary::Add, round, nth);
                    let offset = this.code.op_const(Binary::Mul, round, width.into());
                    let address = this.code.element(elem, target, offset);
                    this.code.store(lanes, address);
                }
            });
        });
    }
}
