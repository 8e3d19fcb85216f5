//! Fills and reads the windows that `plan::window` finds.

use gridlane_ir::{self as ir, Memory, Value};

use super::Emitter;
use super::text::{Cell, Elem, I64, Odds, Reg, Type, int64};
use crate::plan::Window;

/// The rounds that one filling serves.
const DEPTH: u64 = 16;
/// The lanes and the rounds that are transposed at a time.
const BLOCK: (u32, u32) = (8, 4);

/// A window of a loop that is being written.
#[derive(Clone, Copy)]
pub(super) struct Pane<'a> {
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
            let pane = Pane {
                window,
                first: self.text.cell_from(zero),
                filled: self.text.cell_from(zero),
                rounds: self.spare(window.ty.bytes() * width * DEPTH as u32),
            };
            self.panes.push(pane);
        }
    }

    pub(super) fn close_windows(&mut self, owner: ir::Label) {
        self.panes.retain(|pane| pane.window.owner != owner);
    }

    pub(super) fn pane(&self, memory: Memory, index: Value, bytes: u32) -> Option<Pane<'a>> {
        let serves = |Pane { window, .. }: &Pane<'_>| {
            (window.memory, window.index, window.ty.bytes()) == (memory, index, bytes)
        };
        self.panes.iter().copied().find(serves)
    }

    fn position(&mut self, pane: Pane<'_>) -> Reg {
        let zero = pane.first.ty.constant(0);
        pane.window.terms.iter().fold(zero, |sum, &term| {
            let term = self.base(term);
            self.text.op("add", sum, term)
        })
    }

    fn round_in(&mut self, pane: Pane<'_>) -> Reg {
        let (now, first) = (self.position(pane), self.text.get(pane.first));
        self.text.op("sub", now, first)
    }

    /// Whether the window holds this round's lanes, which are then all in range.
    pub(super) fn serves(&mut self, pane: Pane<'_>) -> Reg {
        let (round, filled) = (self.round_in(pane), self.text.get(pane.filled));
        self.text.compare("ult", round, filled)
    }

    /// `direct` reads the lanes where a window would reach past the buffer's end.
    pub(super) fn read_through(
        &mut self,
        pane: Pane<'_>,
        ty: Type,
        direct: impl FnOnce(&mut Self) -> Reg,
    ) -> Reg {
        let [ready, missing, too_near, end] = [(); 4].map(|()| self.text.label());
        let (result, serves) = (self.text.cell(ty), self.serves(pane));
        self.text.branch(serves, ready, missing, Odds::Likely);
        self.text.start(missing);
        self.aside(|this| {
            let indices = this.lanes(pane.window.index);
            let bytes = this.frame.buffers[pane.window.memory.index()][1];
            let mut len = this.text.op_const("udiv", bytes, ty.elem.bytes().into());
            if pane.first.ty.elem != I64 {
                // Below this, a narrow sum cannot wrap within the window.
                len = this.text.call("umin", &[len, int64(1 << 31)]);
            }
            let limit = this.text.call("usub.sat", &[len, int64(DEPTH - 1)]);
            let limit = this.spread(limit, 0);
            let inside = this.text.compare("ult", indices, limit);
            let fits = this.text.all(inside);
            this.text.proceed_if(fits, too_near, Odds::Likely);
            this.fill_window(pane, ty.elem, indices);
        });
        self.text.fall_into(ready);
        let round = self.round_in(pane);
        let offset = self.text.op_const("mul", round, ty.lanes.into());
        let address = self.address_of(ty.elem, pane.rounds, offset);
        let lanes = self.text.load(ty, address);
        self.text.set(result, lanes);
        self.text.jump(end);
        self.text.start(too_near);
        let lanes = self.aside(direct);
        self.text.set(result, lanes);
        self.text.fall_into(end);
        self.text.get(result)
    }

    fn fill_window(&mut self, pane: Pane<'_>, elem: Elem, indices: Reg) {
        let now = self.position(pane);
        self.text.set(pane.first, now);
        self.text.set(pane.filled, now.like(DEPTH));
        let (spilled, width) = (self.spill(indices), self.plane.width);
        let start = self.frame.memories[pane.window.memory.index()];
        self.count_to(int64((width / BLOCK.0).into()), |this, group| {
            let lane = this.text.op_const("mul", group, BLOCK.0.into());
            let rows: [Reg; BLOCK.0 as usize] = std::array::from_fn(|nth| {
                let lane = this.text.op_const("add", lane, nth as u64);
                let index = this.unspill(I64, spilled, lane);
                this.text.element(elem, start, index)
            });
            let target = this.text.element(elem, pane.rounds, lane);
            this.count_to(int64(DEPTH / u64::from(BLOCK.1)), |this, step| {
                let round = this.text.op_const("mul", step, BLOCK.1.into());
                let rows = rows.map(|row| {
                    let address = this.text.element(elem, row, round);
                    this.text.load(elem.times(BLOCK.1), address)
                });
                for (nth, lanes) in (0..).zip(this.transpose(rows)) {
                    let round = this.text.op_const("add", round, nth);
                    let offset = this.text.op_const("mul", round, width.into());
                    let address = this.text.element(elem, target, offset);
                    this.text.store(lanes, address);
                }
            });
        });
    }

    /// Eight rows of four as four rows of eight, with no shuffle across the halves of a register.
    fn transpose(&mut self, rows: [Reg; 8]) -> [Reg; 4] {
        let [a, b, c, d] =
            [0, 1, 2, 3].map(|nth| self.text.shuffle(rows[nth], rows[nth + 4], 0..8));
        let mut mix = |x, y, picks: [u32; 4], skip: u32| {
            let picks = (0..8).map(|at| picks[at % 4] + skip + at as u32 / 4 * 4);
            self.text.shuffle(x, y, picks)
        };
        let [ab, cd] =
            [(a, b), (c, d)].map(|(x, y)| [0, 2].map(|skip| mix(x, y, [0, 8, 1, 9], skip)));
        [(0, 0), (0, 2), (1, 0), (1, 2)]
            .map(|(half, skip)| mix(ab[half], cd[half], [0, 1, 8, 9], skip))
    }
}
