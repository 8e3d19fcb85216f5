//! Works out where the lanes of an access go, from the shape of its index.

use gridlane_ir::{BinaryOp, Expr, Memory, Value};

use super::Emitter;
use super::control::Regs;
use super::frame::MARGIN;
use super::runs::Runs;
use super::values::Form;
use crate::Choice;
use crate::plan::{Bounds, Home, Place, ROW_BYTES, Record, hull};
use crate::vector::Elem::{I8, I32, I64};
use crate::vector::{Binary, Compare, Elem, Reg, TRUE, int64};

/// The most bytes between records that an index is scaled by here, and not in its lanes.
const LONGEST_RECORD: u64 = 1 << 16;

/// Where the lanes of an access go. The address in each is that of lane 0.
#[derive(Clone)]
pub(super) enum Address {
    /// The elements from one lane to the next are 1, -1 or 0.
    Line(Reg, i64),
    /// Each lane's offset in bytes. A load may read for inactive lanes too.
    Known(Reg, Vec<i64>),
    /// The address that 32-bit offsets count from, and their bounds in each register of lanes.
    Near(Reg, Reg, Vec<Bounds>),
    /// A line's lowest address, and the bits by which each lane's place in it differs from its number.
    Crossed(Reg, Reg),
    /// The address of the first lane of each run, and the elements from one lane to the next in it. A load
    /// may read for inactive lanes too, and a store has a mask only if its runs are lines.
    Runs(Vec<Reg>, i64),
    Scattered(Indexed),
}

/// Lane `l` is at `start + indices[l] * scale`, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Indexed {
    pub(super) start: Reg,
    /// Of 32 or 64 bits.
    pub(super) indices: Reg,
    pub(super) is_signed: bool,
    /// No active lane's index is farther from zero.
    pub(super) most: u64,
    pub(super) scale: u64,
    /// Set if the indices are this scalar times the lanes' numbers.
    pub(super) slope: Option<Reg>,
    pub(super) are_constant: bool,
    /// Whether short code matters more than fast code.
    pub(super) is_rare: bool,
}

/// How the lanes lie if nothing unlikely happens.
enum Usual {
    Line(i64),
    Known(Vec<i64>),
    /// The same, if only the active lanes are to be touched.
    Gathered(Vec<i64>),
    Near(Vec<Bounds>),
}

impl Emitter<'_> {
    /// Writes `access` for each way that the lanes may lie, and merges what it gives.
    pub(super) fn addressed(
        &mut self,
        memory: Memory,
        record: &Record,
        access: impl Fn(&mut Self, Address) -> Regs,
    ) -> Regs {
        let (index, elem) = (record.index, Elem::int(record.unit * 8));
        if matches!(self.places[memory.index()], Place::Local { .. }) {
            return self.in_local(memory, index, elem, access);
        }
        if let Some(runs) = self.runs(index) {
            return self.by_runs(memory, record, &runs, access);
        }
        let usual = self.usual(memory, record);
        let is_rare = usual.is_some() && !self.facts.is_scaled(index);
        let otherwise = |this: &mut Self| {
            let address = this.off_line(memory, record, is_rare);
            access(this, address)
        };
        let Some(usual) = usual else {
            return otherwise(self);
        };
        if is_rare && self.facts.rests_on_a_divisor(index) {
            self.remark(Choice::UnknownDivisor);
        }
        let (start, has_base) = (self.frame.memories[memory.index()], self.has_pattern(index));
        let mut holds = self.holds(index);
        let reads_all = !record.is_store && self.mask.is_some() && !self.has_margin(memory, record);
        let reach = match &usual {
            Usual::Near(bounds) => Some(hull(bounds.iter().copied())),
            Usual::Known(_) if reads_all => Some(self.reach(index)),
            Usual::Line(-1 | 1) if reads_all && !self.machine.masks(record.unit) => {
                Some(self.reach(index))
            }
            _ => None,
        };
        if let Some(reach) = reach {
            let inside = self.is_inside(memory, record, reach);
            holds = self.code.op(Binary::And, holds, inside);
        }
        let usually = |this: &mut Self| {
            let base = if has_base { this.base(index) } else { int64(0) };
            let first = this.code.element(elem, start, base);
            match &usual {
                Usual::Line(1) => {
                    this.prefetch(memory, record, first, record.unit * this.plane.width)
                }
                Usual::Known(offsets) => {
                    // As far as the next plane is likely to start.
                    let bytes = offsets[offsets.len() - 1] * 9 / 8;
                    if let Ok(bytes @ 1..=2304) = u32::try_from(bytes) {
                        this.prefetch(memory, record, first, bytes);
                    }
                }
                _ => {}
            }
            if reach.is_some() || !record.is_store && this.has_margin(memory, record) {
                this.mask = None;
            }
            let address = match usual {
                Usual::Line(stride) => Address::Line(first, stride),
                Usual::Known(offsets) => Address::Known(first, offsets),
                Usual::Gathered(offsets) => Address::Scattered(this.listed(first, &offsets)),
                Usual::Near(bounds) => {
                    let offsets = match has_base {
                        true => this.get(index, Form::Offsets),
                        false => this.resized(index, I32),
                    };
                    Address::Near(first, this.code.resize(offsets, I32, true), bounds)
                }
            };
            access(this, address)
        };
        let mask = self.mask;
        let results = self.either_of(holds, usually, otherwise);
        self.mask = mask;
        results
    }

    fn by_runs(
        &mut self,
        memory: Memory,
        record: &Record,
        runs: &Runs,
        access: impl Fn(&mut Self, Address) -> Regs,
    ) -> Regs {
        let is_line = runs.stride == 1 && record.fields.len() == 1;
        let keeps_mask = record.is_store && is_line;
        let holds = match self.mask {
            Some(mask) if record.is_store && !is_line => {
                let all = self.code.all(mask);
                self.code.op(Binary::And, runs.holds, all)
            }
            Some(_) if !record.is_store => {
                let len = self.length(memory, record.unit);
                self.are_inside(runs, record.around(runs.reach), len)
            }
            _ => runs.holds,
        };
        let (start, elem, mask) = (
            self.frame.memories[memory.index()],
            Elem::int(record.unit * 8),
            self.mask,
        );
        let usually = |this: &mut Self| {
            this.remark(Choice::AccessByRuns);
            this.mask = mask.filter(|_| keeps_mask);
            let firsts = runs
                .firsts
                .iter()
                .map(|&first| this.code.element(elem, start, first));
            let address = Address::Runs(firsts.collect(), runs.stride);
            access(this, address)
        };
        let results = self.either_of(holds, usually, |this| {
            let address = this.off_line(memory, record, true);
            access(this, address)
        });
        self.mask = mask;
        results
    }

    fn usual(&self, memory: Memory, record: &Record) -> Option<Usual> {
        let (width, is_single) = (self.plane.width, record.fields.len() == 1);
        let near = (self.facts.near(memory, record, width)).filter(|_| !record.is_store);
        match self.facts.shape(record.index).stride() {
            Some(stride @ -1..=1) if is_single => return Some(Usual::Line(stride)),
            _ if !is_single && self.facts.is_scaled(record.index) => return None,
            _ if near.is_some() => return near.map(Usual::Near),
            _ => {}
        }
        let offsets = self.facts.offsets(record, width)?;
        let has_rows = || (record.pieces(width >= 4).iter()).any(|it| it.span.bytes == ROW_BYTES);
        let is_known = self.mask.is_none()
            || record.is_store
            || record.shuffled(self.machine, &offsets).is_some()
            || has_rows();
        Some(if is_known {
            Usual::Known(offsets)
        } else {
            Usual::Gathered(offsets)
        })
    }

    /// Whether only this thread can see the memory, and it has room for all lanes around an active one.
    pub(super) fn has_margin(&self, memory: Memory, record: &Record) -> bool {
        let (lo, hi) = self.reach(record.index);
        let bytes = lo.abs_diff(hi) * u64::from(record.unit) + u64::from(record.room.bytes);
        match self.places[memory.index()] {
            Place::Shared { .. } | Place::Tally { .. } => !self.may_idle && bytes <= MARGIN,
            Place::Local { .. } => true,
            _ => false,
        }
    }

    /// Whether the records at these offsets from the index's base are all in range.
    pub(super) fn is_inside(&mut self, memory: Memory, record: &Record, reach: Bounds) -> Reg {
        let (lo, hi) = record.around(reach);
        let base = match self.has_pattern(record.index) {
            true => self.base(record.index),
            false => int64(0),
        };
        let least = self.code.op_const(Binary::Add, base, lo as u64);
        let len = self.length(memory, record.unit);
        self.reaches(least, int64(lo.abs_diff(hi)), len)
    }

    /// How many elements of this size a memory holds.
    pub(super) fn length(&mut self, memory: Memory, unit: u32) -> Reg {
        use gridlane_ir::Space::{Buffer, Fragment, Local, Shared, Table};
        match (self.kernel[memory].space, self.places[memory.index()]) {
            (_, Place::Tally { len, .. })
            | (Shared { len, .. } | Local { len, .. } | Table { len, .. }, _) => int64(len.into()),
            (Fragment(_), _) => unreachable!("the lowering leaves no fragment"),
            (Buffer { .. }, _) => {
                let bytes = self.frame.buffers[memory.index()][1];
                self.code.op_const(Binary::UDiv, bytes, unit.into())
            }
        }
    }

    /// Whether `span` elements after `least` are all below `len`.
    pub(super) fn reaches(&mut self, least: Reg, span: Reg, len: Reg) -> Reg {
        let limit = match span.bits() {
            Some(0) => len,
            _ => self.code.op(Binary::USubSaturating, len, span),
        };
        self.code.compare(Compare::ULt, least, limit)
    }

    /// Element `i` of a local array is a line, with an element for each lane.
    fn in_local(
        &mut self,
        memory: Memory,
        index: Value,
        elem: Elem,
        access: impl Fn(&mut Self, Address) -> Regs,
    ) -> Regs {
        let mut start = self.frame.memories[memory.index()];
        let (width, plane) = match self.straggler {
            Some(it) => {
                start = self.code.element(elem, start, it.lane);
                (u64::from(it.width), it.plane)
            }
            None => (self.facts.layout.width.into(), self.plane.index),
        };
        if let Place::Local {
            len,
            each_plane: true,
            ..
        } = self.places[memory.index()]
        {
            let before = (self.code).op_const(Binary::Mul, plane, u64::from(len) * width);
            start = self.code.element(elem, start, before);
        }
        let is_rare = self.facts.shape(index).stride() == Some(0);
        let scattered = |this: &mut Self| {
            let lanes = this.index_lanes(memory, index);
            let lines = this.code.op_const(Binary::Mul, lanes, width);
            let indices = this.code.op(Binary::Add, lines, lines.ty.ramp(1));
            let at = Indexed::small(start, indices, elem.bytes().into(), is_rare);
            if !is_rare {
                this.remark(Choice::IndexedLocal);
            }
            // It is no gather of the user's making.
            let loc = this.loc.take();
            let results = access(this, Address::Scattered(at));
            this.loc = loc;
            results
        };
        if !is_rare {
            return scattered(self);
        }
        let line = |this: &mut Self| {
            let base = this.base(index);
            let first = this.code.op_const(Binary::Mul, base, width);
            let first = this.code.element(elem, start, first);
            access(this, Address::Line(first, 1))
        };
        let holds = self.holds(index);
        self.either_of(holds, line, scattered)
    }

    /// The lanes of an index, in 32 bits if that is enough for those that are in range.
    pub(super) fn index_lanes(&mut self, memory: Memory, index: Value) -> Reg {
        let is_small = self.is_small(memory, index);
        self.lanes_off_line(index, if is_small { I32 } else { I64 })
    }

    fn is_small(&self, memory: Memory, index: Value) -> bool {
        self.places[memory.index()] != Place::Buffer || self.facts.most(index) < 1 << 31
    }

    /// The address of lanes that have no pattern, or have been found not to follow theirs.
    fn off_line(&mut self, memory: Memory, record: &Record, is_rare: bool) -> Address {
        let (index, elem) = (record.index, Elem::int(record.unit * 8));
        let (start, unit) = (self.frame.memories[memory.index()], record.unit.into());
        if let Some(slope) = self.slope(index).filter(|_| self.holds(index) != TRUE) {
            let first = self.base(index);
            return Address::Scattered(Indexed {
                start: self.code.element(elem, start, first),
                indices: self.steps(slope),
                is_signed: true,
                most: u64::MAX,
                scale: unit,
                slope: Some(slope),
                are_constant: false,
                is_rare,
            });
        }
        if let Some(bits) = self.crossing(index)
            && record.fields.len() == 1
            && (self.mask.is_none()
                || self.machine.masks(record.unit)
                || self.has_margin(memory, record))
        {
            let first = self.base(index);
            let least = self.code.op(Binary::Sub, first, bits);
            return Address::Crossed(self.code.element(elem, start, least), bits);
        }
        if self.is_small(memory, index) {
            let indices = self.index_lanes(memory, index);
            let most = self.facts.most(index).min(i32::MAX as u64);
            let at = Indexed::small(start, indices, unit, is_rare);
            return Address::Scattered(Indexed { most, ..at });
        }
        Address::Scattered(self.factored(start, index, unit, is_rare))
    }

    /// Leaves to scalars what the lanes have in common, so that their own part may fit in 32 bits.
    fn factored(
        &mut self,
        mut start: Reg,
        mut root: Value,
        mut scale: u64,
        is_rare: bool,
    ) -> Indexed {
        // The operands of a value from another segment may not have come with it.
        let parts = |this: &Self, value: Value| {
            (this.facts.definition(value))
                .filter(|_| this.homes[value.index()] != Some(Home::Saved))
        };
        while let Some(Expr::Binary(op, a, b)) = parts(self, root) {
            let (a, b) = match op {
                BinaryOp::Add if self.is_uniform(a) => (b, a),
                _ => (a, b),
            };
            match (op, self.kernel.as_const(b)) {
                (BinaryOp::Mul, Some(by @ 1..)) if by <= LONGEST_RECORD / scale => scale *= by,
                (BinaryOp::Add | BinaryOp::Sub, _) if self.is_uniform(b) => {
                    let (common, sign) = (self.base(b), if op == BinaryOp::Add { 1 } else { -1 });
                    let bytes =
                        (self.code).op_const(Binary::Mul, common, (scale as i64 * sign) as u64);
                    start = self.code.element(I8, start, bytes);
                }
                _ => break,
            }
            root = a;
        }
        let (mut most, mut is_signed) = (self.facts.most(root), false);
        if let Some(Expr::Cast(narrow)) = parts(self, root)
            && let ty = self.kernel.ty(narrow)
            && ty.is_signed()
            && ty.bits() <= 32
        {
            (root, most, is_signed) = (narrow, most.min(1 << (ty.bits() - 1)), true);
        }
        let to = if most <= u32::MAX.into() { I32 } else { I64 };
        Indexed {
            start,
            indices: self.lanes_off_line(root, to),
            is_signed: is_signed || most < 1 << 31 || to == I64,
            most,
            scale,
            slope: None,
            are_constant: false,
            is_rare,
        }
    }

    /// The lanes at these offsets in bytes from `first`.
    pub(super) fn listed(&mut self, first: Reg, offsets: &[i64]) -> Indexed {
        let most = offsets
            .iter()
            .map(|it| it.unsigned_abs())
            .max()
            .unwrap_or(0);
        let elem = if most < 1 << 31 { I32 } else { I64 };
        let indices = self
            .code
            .constants(elem, offsets.iter().map(|&it| it as u64));
        Indexed {
            most,
            are_constant: true,
            ..Indexed::small(first, indices, 1, false)
        }
    }
}

impl Indexed {
    /// For indices below 2³¹.
    const fn small(start: Reg, indices: Reg, scale: u64, is_rare: bool) -> Self {
        Self {
            start,
            indices,
            is_signed: true,
            most: i32::MAX as u64,
            scale,
            slope: None,
            are_constant: false,
            is_rare,
        }
    }
}
