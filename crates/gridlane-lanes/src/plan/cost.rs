//! Estimates the cycles that a cube takes, to choose a layout and to size batches.
//!
//! A plane takes the longer of two times: that to issue its instructions, and that of its longest chain
//! of dependent ones. A wider plane shares its scalar work and its chains among more units. A narrower
//! one needs fewer registers, and waits for fewer lanes in a loop that they leave apart.
//!
//! The costs are round figures for recent x86 cores, from the makers' tables of throughput.

use gridlane_ir::{BinaryOp, Expr, Inst, Kernel, Label, Memory, Op, Region, Space, UnaryOp, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Facts, Layout, Machine, ROW_BYTES, Record, Role, Shape, tested_index};
use crate::{Choice, Remark};

/// How many rounds a loop is taken to run, and how deep loops are believed to be.
const ROUNDS: f64 = 24.0;
const DEEPEST: u32 = 3;
/// Cycles from a float operation's start to its result, and the same for a division.
const LATENCY: f64 = 4.0;
const LONG_LATENCY: f64 = 20.0;
/// The same for a gather from a buffer, which waits for its slowest lane, and that seldom hits the nearest cache.
const GATHER_LATENCY: f64 = 40.0;
/// A core issues about three scalar instructions in a cycle, or between two and three on vectors.
const SCALAR: f64 = 0.3;
const VECTOR: f64 = 0.4;
/// The scalar comparisons that show a likely value to have its pattern, and the branch on them.
const TEST: f64 = 3.0 * SCALAR;
/// A division or a square root of 256 bits. The divider works beside the rest of the core.
const DIVISION: f64 = 6.0;
/// One lane of a gather, without AVX-512 and with it. That of a scatter takes half as long again.
const GATHERED: [f64; 2] = [1.4, 1.12];
/// Starting on a line of a buffer in a loop, where the prefetcher cannot be counted on.
const JUMP: f64 = 3.0;
/// Reading a value from memory for lack of a register, with a share of the store that put it there.
const SPILL: f64 = 0.35;
/// A branch that is mispredicted.
const MISPREDICTION: f64 = 16.0;
/// About how many cycles of work a core looks ahead, which lets one plane's chain overlap the next's.
const LOOK_AHEAD: f64 = 30.0;
/// The share of its work that slows a round even if it seems only to wait for the one before.
const FRICTION: f64 = 0.1;
/// How much more a divergent loop, or a divergent branch in a loop, runs each time that its lanes are doubled.
/// Stragglers do not count.
const WAIT: f64 = 0.04;
/// A plane of four registers, or one across rows, must seem this much faster than one of two, since the estimate is rough.
const WORTH_FOUR: f64 = 1.17;
/// Where a plane of one register seems no faster than this, one of two is the safer: it hides more waiting.
const WORTH_ONE: f64 = 1.05;
/// Compile time grows with the registers in a plane. For a kernel of this many instructions or more, each
/// doubling must gain a tenth.
const LARGE_KERNEL: f64 = 400.0;

#[derive(Default)]
pub(crate) struct Estimate {
    pub(crate) cycles: f64,
    pub(crate) remarks: Vec<Remark>,
    /// The cycles of one round of each loop.
    pub(super) rounds: FxHashMap<Label, f64>,
    /// The loops that lanes leave apart, by what they have loaded.
    pub(super) divergent: Vec<Label>,
}

/// The best of these layouts, of which there must be one. Between equals it is the first.
pub(super) fn cheapest(
    kernel: &Kernel,
    machine: &Machine,
    priced: impl Iterator<Item = (Layout, f64)>,
) -> Layout {
    let doubling = 1.0 + 0.1 * (kernel.values().len() as f64 / LARGE_KERNEL).min(1.0);
    let handicap = |(layout, cycles): &(Layout, f64)| {
        let registers = (32 * layout.width).div_ceil(machine.vector_bits);
        let doubts = [
            (registers > 2, WORTH_FOUR),
            (!layout.along_x, WORTH_FOUR),
            (registers == 1, WORTH_ONE),
        ];
        let doubt: f64 = doubts.iter().filter(|it| it.0).map(|it| it.1).product();
        cycles * doubling.powi(registers.ilog2() as i32) * doubt
    };
    let best = priced.min_by(|a, b| handicap(a).total_cmp(&handicap(b)));
    best.expect("a machine has a width").0
}

pub(super) fn estimate(facts: &Facts<'_>) -> Estimate {
    let mut estimator = Estimator {
        facts,
        lanes: facts.layout.width.into(),
        tested: facts.tested_indices().collect(),
        ready: vec![0.0; facts.kernel.values().len()],
        divider: 0.0,
        found: Estimate::default(),
    };
    let (work, chain) = estimator.region(&facts.kernel.body, 0);
    let spills = estimator.spills(&facts.kernel.body, &mut Live::default(), 0);
    let plane = overlapped((work + spills + 1.0).max(estimator.divider), chain);
    Estimate {
        cycles: plane * f64::from(facts.layout.planes()),
        ..estimator.found
    }
}

/// The vector registers that a value takes.
pub(super) fn registers(facts: &Facts<'_>, value: Value) -> u32 {
    let (machine, ty) = (
        facts.machine,
        facts.narrow(value).unwrap_or(facts.kernel.ty(value)),
    );
    let bits = match ty.bits() {
        1 if machine.mask_registers => return 0,
        1 => 32,
        bits => bits,
    };
    match facts.shape(value) {
        Shape::Varying if facts.run_stride(value).is_none() => {
            (bits * facts.layout.width).div_ceil(machine.vector_bits)
        }
        _ => 0,
    }
}

/// The values that are still to be read, and the registers that they take.
#[derive(Clone, Default)]
struct Live {
    values: FxHashSet<Value>,
    registers: u32,
}

struct Estimator<'a> {
    facts: &'a Facts<'a>,
    lanes: f64,
    /// The indices that a shader tests.
    tested: FxHashSet<Value>,
    /// When each value is done, counted from the start of its loop's round.
    ready: Vec<f64>,
    /// How long the divider has been busy, since the start of this round.
    divider: f64,
    found: Estimate,
}

/// The time of some work with a chain through it, if what comes next is independent of it.
fn overlapped(work: f64, chain: f64) -> f64 {
    work.hypot(chain * work / (work + LOOK_AHEAD))
}

const fn rounds(depth: u32) -> f64 {
    if depth < DEEPEST { ROUNDS } else { 1.0 }
}

impl Estimator<'_> {
    /// The work in a region that is inside so many loops, and the time of its longest chain.
    fn region(&mut self, region: &Region, depth: u32) -> (f64, f64) {
        let (mut work, mut chain) = (0.0, 0.0f64);
        for inst in &region.insts {
            if matches!(inst.op, Op::Loop { .. }) {
                work += self.repeat(inst, depth);
                continue;
            }
            work += self.work(inst, depth > 0);
            let operands = inst.op.operands();
            let mut done = match self.is_foreseen(inst) {
                true => 0.0,
                false => self.latest(&operands) + self.latency(inst),
            };
            let waiting = match inst.op {
                Op::If { cond, .. } if depth > 0 && !self.facts.shape(cond).is_uniform() => {
                    self.waiting()
                }
                _ => 1.0,
            };
            for inner in inst.op.regions() {
                let (more, longest) = self.region(inner, depth);
                (work, chain) = (work + more * waiting, chain.max(longest));
                done = done.max(self.latest(inner.exit.values()));
            }
            inst.results
                .iter()
                .for_each(|it| self.ready[it.index()] = done);
            chain = chain.max(done);
        }
        (work, chain)
    }

    /// Whether it is a lone unit's test of an index, or the widening of that index. The branch is predicted and
    /// fused with its comparison, and the widening takes no instruction.
    fn is_foreseen(&self, inst: &Inst) -> bool {
        self.lanes == 1.0
            && match inst.op {
                Op::If { cond, .. } => {
                    tested_index(self.facts.kernel, &self.facts.definitions, cond).is_some()
                }
                Op::Pure(Expr::Cast(index)) => self.tested.contains(&index),
                _ => false,
            }
    }

    /// How many times as often a plane runs divergent code as one lane would.
    fn waiting(&self) -> f64 {
        (1.0 + WAIT).powf(self.lanes.log2())
    }

    fn latest(&self, values: &[Value]) -> f64 {
        values
            .iter()
            .map(|it| self.ready[it.index()])
            .fold(0.0, f64::max)
    }

    fn repeat(&mut self, inst: &Inst, depth: u32) -> f64 {
        let Op::Loop {
            label,
            params,
            body,
            ..
        } = &inst.op
        else {
            unreachable!("only a loop repeats")
        };
        // What depends on the round before is told apart by starting far later than anything else.
        let start = 1e6 * f64::from(depth + 1);
        params
            .iter()
            .for_each(|param| self.ready[param.index()] = start);
        let before = std::mem::take(&mut self.divider);
        let (work, longest) = self.region(body, depth + 1);
        let mut round = work.max(std::mem::replace(&mut self.divider, before));
        if !self.facts.contents[*label].barrier {
            if self.lanes == 1.0 {
                self.run_ahead(params, body, depth);
            }
            let carried = self.latest(body.exit.values()) - start;
            let alone = if longest >= start {
                longest - start
            } else {
                longest
            };
            round = overlapped(round, alone.min(1e3)).max(carried) + work * FRICTION;
        }
        self.found.rounds.insert(*label, round);
        let mut cycles = round * rounds(depth);
        let parts =
            self.facts.shapes.is_left_apart(*label) || self.facts.contents[*label].loses_lanes;
        if parts && self.leaves_on_data(body) {
            let (loc, choice) = (inst.loc, Choice::DivergentLoop);
            self.found.remarks.push(Remark { loc, choice });
            self.found.divergent.push(*label);
            cycles = cycles * self.waiting() + MISPREDICTION;
        }
        cycles
    }

    /// Times an innermost loop's round again for a lone unit, whose counters run ahead of the work that
    /// they feed. Those of a plane wait for its mask.
    fn run_ahead(&mut self, params: &[Value], body: &Region, depth: u32) {
        if body.walk().any(|it| matches!(it.op, Op::Loop { .. })) {
            return;
        }
        for &param in params {
            if self.facts.definitions.counter(param).is_some() {
                self.ready[param.index()] = 0.0;
            }
        }
        let divider = self.divider;
        self.region(body, depth + 1);
        self.divider = divider;
    }

    fn leaves_on_data(&self, body: &Region) -> bool {
        let leaves = |inst: &Inst| inst.op.regions().any(|arm| !arm.exit.yields());
        (body.walk()).any(|inst| leaves(inst) && self.facts.branches_on_data(inst))
    }

    fn latency(&self, inst: &Inst) -> f64 {
        let is_float = |&value: &Value| self.facts.kernel.ty(value).is_float();
        let is_scalar = |&value: &Value| {
            self.lanes > 1.0
                && (self.facts.shape(value) != Shape::Varying
                    || self.facts.run_stride(value).is_some())
        };
        match inst.op {
            // Scalars run far ahead of the vectors that wait for them.
            _ if inst.results.iter().all(is_scalar) => 0.0,
            Op::Pure(Expr::Binary(BinaryOp::Div, ..) | Expr::Unary(UnaryOp::Sqrt, _)) => {
                LONG_LATENCY
            }
            Op::Pure(Expr::Select(..) | Expr::Bitcast(_)) => 1.0,
            Op::Pure(Expr::Binary(BinaryOp::Mul, ..)) => LATENCY,
            Op::Pure(expr)
                if expr
                    .operands()
                    .chain(inst.results.clone())
                    .any(|it| is_float(&it)) =>
            {
                LATENCY
            }
            Op::Load { memory, index }
                if !is_scalar(&index) && self.facts.shape(index) == Shape::Varying =>
            {
                match self.facts.kernel[memory].space {
                    Space::Buffer { .. } => GATHER_LATENCY,
                    _ => LONG_LATENCY,
                }
            }
            Op::Load { .. } => LATENCY,
            _ => 1.0,
        }
    }

    fn work(&mut self, inst: &Inst, in_loop: bool) -> f64 {
        let (facts, lanes) = (self.facts, self.lanes);
        let values = inst.op.operands().into_iter().chain(inst.results.clone());
        let registers = f64::from(values.map(|it| registers(facts, it)).max().unwrap_or(0));
        // Beside vector work, scalar work is mostly hoisted or runs on ports of its own.
        let plain = (registers * VECTOR).max(SCALAR / lanes.min(3.0));
        let divides = |op| matches!(op, BinaryOp::Div | BinaryOp::Rem);
        match (&inst.op, inst.op.access(), facts.groups.role(inst)) {
            _ if self.is_foreseen(inst) => 0.0,
            (Op::If { cond, .. }, ..) if !facts.shape(*cond).is_uniform() => 1.0 + lanes * 0.06,
            // One unit at a time, a branch on data is a guess for each.
            (Op::If { cond, .. }, ..) if lanes == 1.0 && !facts.uniformity.is_uniform(*cond) => 1.0,
            (Op::Pure(_), ..) if let tests @ 1.. = facts.shapes.tests(inst.results[0]).len() => {
                TEST * tests as f64
            }
            (Op::Atomic { .. } | Op::Print { .. }, ..) => lanes * 2.0,
            (_, Some(_), Some(Role::Follows)) => 0.0,
            (.., Some(Role::Accesses(group))) => self.access(group.memory, &group.record, in_loop),
            (Op::Load { .. }, ..) if facts.has_window(inst) => 2.0 + lanes * 0.3,
            (_, Some((memory, index, how)), _) => {
                let record = Record::single(index, facts.accessed(inst).bytes(), how.writes);
                self.access(memory, &record, in_loop)
            }
            (&Op::Pure(Expr::Binary(op, a, b)), ..)
                if divides(op) && facts.kernel.ty(a).is_int() =>
            {
                match (facts.kernel.as_const(b), registers > 0.0) {
                    (Some(divisor), _) if divisor.is_power_of_two() => plain,
                    // A multiplication by the inverse, and its corrections.
                    (Some(_), _) => 5.0 * plain,
                    (None, true) => lanes * 2.0,
                    (None, false) => 7.0,
                }
            }
            (Op::Pure(Expr::Binary(BinaryOp::Div, ..) | Expr::Unary(UnaryOp::Sqrt, _)), ..) => {
                let bits = facts.kernel.ty(inst.results[0]).bits() * facts.layout.width;
                self.divider +=
                    DIVISION * f64::from(bits.div_ceil(256)).min(2.0 * registers).max(0.6);
                plain
            }
            _ => plain,
        }
    }

    fn access(&self, memory: Memory, record: &Record, in_loop: bool) -> f64 {
        let (facts, lanes, width) = (self.facts, self.lanes, self.facts.layout.width);
        let (shape, space) = (facts.shape(record.index), facts.kernel[memory].space);
        let vectors =
            |bytes: u32| f64::from((8 * bytes * width).div_ceil(facts.machine.vector_bits));
        let jumps = in_loop && matches!(space, Space::Buffer { .. });
        let line = (2.0 * VECTOR * vectors(record.unit)) + if jumps { JUMP } else { 0.0 };
        let lane = GATHERED[usize::from(facts.machine.mask_registers)];
        let each = if record.is_store { 1.5 } else { 1.0 } * lane * lanes;
        if matches!(space, Space::Local { .. }) {
            return if shape.stride() == Some(0) {
                VECTOR * vectors(record.unit)
            } else {
                each
            };
        }
        if let (Some(run), Some(stride)) = (facts.run_len(), facts.run_stride(record.index)) {
            // Each has its address worked out and tested, and is joined to the others.
            let words = if stride.abs() > 1 {
                2 * record.words().len()
            } else {
                1
            };
            return f64::from(width / run) * (TEST + 2.0 * VECTOR * words as f64) + line;
        }
        // The wider the plane, the more often a guess fails, and the more that costs.
        let failures = if shape.is_exact() {
            0.0
        } else {
            lanes * lanes * 0.002
        };
        match shape.stride() {
            Some(0) => return SCALAR + failures,
            _ if facts.is_scaled(record.index) && record.fields.len() == 1 => {
                return line + each / 2.0;
            }
            Some(-1 | 1) if record.fields.len() == 1 => return line + failures,
            _ => {}
        }
        if !record.is_store && facts.near(memory, record, width).is_some() {
            return line + 4.0 * VECTOR * vectors(4);
        }
        let offsets = facts
            .offsets(record, width)
            .filter(|_| !facts.is_scaled(record.index));
        if let Some(offsets) = &offsets
            && let Some(spans) = record.shuffled(facts.machine, offsets)
        {
            // Each register of each word is picked from all that its lanes are spread over.
            let (lo, hi) = super::hull(offsets.iter().map(|&offset| (offset, offset)));
            let spread =
                (lo.abs_diff(hi) as f64 / f64::from(spans[0].bytes) / lanes).clamp(1.0, 4.0);
            return line + spans.len() as f64 * spread * vectors(spans[0].bytes) + failures;
        }
        let pieces = record.pieces(width >= 4).into_iter();
        let piece = |bytes| {
            each + if bytes == ROW_BYTES {
                2.0 * vectors(ROW_BYTES) * VECTOR
            } else {
                0.0
            }
        };
        pieces.map(|it| piece(it.span.bytes)).sum()
    }

    /// The cost of the registers that a region lacks, given what is live after it. That becomes what
    /// is live before it.
    fn spills(&mut self, region: &Region, live: &mut Live, depth: u32) -> f64 {
        let (facts, mut cycles) = (self.facts, 0.0);
        let wake = |live: &mut Live, value: Value| {
            let registers = registers(facts, value);
            if registers > 0 && facts.recomputable(value).is_none() && live.values.insert(value) {
                live.registers += registers;
            }
        };
        let end = |live: &mut Live, value: Value| {
            if live.values.remove(&value) {
                live.registers -= registers(facts, value);
            }
        };
        region.exit.values().iter().for_each(|&it| wake(live, it));
        let mut is_noted = false;
        for inst in region.insts.iter().rev() {
            // The share of the live registers that are in memory, as is that share of what is read here.
            let lacking = live.registers.saturating_sub(facts.machine.registers - 2);
            let share = f64::from(lacking) / f64::from(live.registers.max(1));
            let read: u32 = inst
                .op
                .operands()
                .iter()
                .map(|&it| registers(facts, it))
                .sum();
            cycles += share * f64::from(read) * SPILL;
            if lacking > 0 && read > 0 && !std::mem::replace(&mut is_noted, true) {
                let (loc, choice) = (inst.loc, Choice::Spill);
                self.found.remarks.push(Remark { loc, choice });
            }
            inst.results.iter().for_each(|&it| end(live, it));
            if let Op::Loop { params, body, .. } = &inst.op {
                // What a loop only passes by can wait in memory, and so can what it only reads.
                let mut inside = Live::default();
                cycles += rounds(depth) * self.spills(body, &mut inside, depth + 1);
                params.iter().for_each(|&it| end(&mut inside, it));
                inside.values.into_iter().for_each(|it| wake(live, it));
            } else {
                cycles += (inst.op.regions())
                    .map(|arm| self.spills(arm, live, depth))
                    .sum::<f64>();
            }
            inst.op.operands().into_iter().for_each(|it| wake(live, it));
        }
        cycles
    }
}
