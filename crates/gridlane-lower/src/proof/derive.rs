//! Walks a kernel, writing down how to bound each integer and what is worth proving.

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{
    Axis, BinaryOp, Builtin, CompareOp, Exit, Expr, Inst, Kernel, Label, Op, Region, Space, Ty,
    Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Facts, Goal, Node, NodeId, Rule};
use crate::ranges::Range;
use crate::risks::Risk;
use crate::{Capabilities, is_long};

/// How far below a check its operands are worked out afresh, to gain from the branches passed.
const REWORKED_LEVELS: u32 = 5;
/// How far a condition is taken apart at `&&`, `||` and `!`.
const CONDITION_LEVELS: u32 = 8;
/// Of the bounds that hold for one value, so many of the oldest and of the newest are used.
const BOUNDS_USED: usize = 4;
/// Beyond this nothing more is bounded, so that a proof stays cheap beside its kernel.
const MAX_NODES: usize = 1 << 14;
/// What stays below this in the typical launch is taken to be a position, and not data or a hash.
const PLAUSIBLE: u64 = 1 << 30;
/// The elements in a buffer of the typical launch.
const TYPICAL_LEN: u64 = 1 << 20;

/// A small launch on long buffers. It only guesses which goals are likely to hold, and a wrong guess
/// costs only speed.
struct Typical<'a>(&'a Kernel);

impl Facts for Typical<'_> {
    fn cubes(&self, _: Axis) -> Range {
        Range::exactly(4)
    }

    fn scalar(&self, _: u32, ty: Ty) -> Range {
        Range::exactly(64 & ty.mask())
    }

    fn bytes(&self, binding: u32) -> Range {
        match self.0.buffers().nth(binding as usize).map(|it| it.1.space) {
            Some(Space::Buffer { element_bytes, .. }) => {
                Range::exactly(TYPICAL_LEN * u64::from(element_bytes))
            }
            _ => Range::exactly(0),
        }
    }
}

/// The nodes, and each goal with whether it is likely to hold.
pub(super) fn walk(kernel: &Kernel, target: &Capabilities) -> (Vec<Node>, Vec<(Goal, bool)>) {
    let values = kernel.values().len();
    let mut walk = Walk {
        kernel,
        target,
        definitions: &Definitions::of(kernel),
        nodes: Vec::new(),
        known: FxHashMap::default(),
        typical: Vec::new(),
        guesses: Vec::new(),
        defined: vec![None; values],
        bounds: vec![Vec::new(); values],
        bounded: Vec::new(),
        results: FxHashMap::default(),
        rounds: NodeId(0),
        goals: Vec::new(),
    };
    walk.rounds = walk.constant(0);
    walk.region(&kernel.body, &[], &[]);
    // A driver that masks lanes gives a round even to a loop that no unit enters.
    let is_loop = |inst: &&Inst| matches!(inst.op, Op::Loop { .. } | Op::Scope { .. });
    let loops = kernel.body.walk().filter(is_loop).count() as u64;
    if let Some(most) = target.max_rounds.and_then(|most| most.checked_div(loops)) {
        let most = walk.constant(most);
        walk.want([walk.rounds, most], Risk::LongLoops);
    }
    (walk.nodes, walk.goals)
}

/// What makes the goals about a node likely or not.
#[derive(Clone, Copy)]
struct Guess {
    typical: Range,
    /// It rests on subtracting a position, which spare units often wrap.
    may_wrap: bool,
    /// It rests on the width of a loaded number, which says little about a buffer that it indexes.
    is_data: bool,
}

/// Something that is known about a value from a comparison that it has passed.
#[derive(Clone, Copy)]
struct Bound {
    rule: Rule,
    by: NodeId,
}

struct Walk<'a> {
    kernel: &'a Kernel,
    target: &'a Capabilities,
    definitions: &'a Definitions,
    nodes: Vec<Node>,
    known: FxHashMap<Node, NodeId>,
    /// By node, its range in the typical launch, and all that is guessed of it.
    typical: Vec<Range>,
    guesses: Vec<Guess>,
    /// By value, its range where it is defined.
    defined: Vec<Option<NodeId>>,
    /// By value, the bounds that hold here.
    bounds: Vec<Vec<Bound>>,
    /// The values that have been given a bound, in order, so that it can be taken back.
    bounded: Vec<Value>,
    results: FxHashMap<Label, &'a [Value]>,
    /// The most rounds that the loops so far have, in one round of the loop around them.
    rounds: NodeId,
    goals: Vec<(Goal, bool)>,
}

impl<'a> Walk<'a> {
    fn node(&mut self, rule: Rule, ty: Ty, operands: &[NodeId]) -> NodeId {
        let node = Node {
            rule,
            ty,
            operands: operands.into(),
        };
        if let Some(&id) = self.known.get(&node) {
            return id;
        }
        let guess = self.guess(&node);
        if !operands.is_empty() && operands.iter().all(|&operand| self.is_fixed(operand)) {
            let (range, is_data) = (guess.typical, guess.is_data);
            return self.node(Rule::Fixed { range, is_data }, ty, &[]);
        }
        if !operands.is_empty() && self.nodes.len() >= MAX_NODES {
            let counts = matches!(rule, Rule::Rounds(_));
            return self.unknown(if counts { Ty::U64 } else { ty });
        }
        let id = NodeId(self.nodes.len() as u32);
        self.typical.push(guess.typical);
        self.guesses.push(guess);
        self.nodes.push(node.clone());
        self.known.insert(node, id);
        id
    }

    fn guess(&self, node: &Node) -> Guess {
        use BinaryOp::{Add, Mul, Sub};
        let mut operands = node.operands.iter().map(|id| self.guesses[id.index()]);
        let typical = |at: usize| self.typical[node.operands[at].index()];
        Guess {
            typical: node.evaluate(self.kernel, &Typical(self.kernel), &self.typical),
            may_wrap: match node.rule {
                Rule::Apply(Expr::Binary(Sub, ..)) if typical(1).single().is_none() => true,
                Rule::Apply(_) | Rule::Either => operands.clone().any(|it| it.may_wrap),
                _ => operands.clone().take(1).any(|it| it.may_wrap),
            },
            is_data: match node.rule {
                Rule::Fixed { is_data, .. } => is_data,
                Rule::Apply(Expr::Cast(from)) if typical(0) == Range::all(self.kernel.ty(from)) => {
                    self.kernel.ty(from) != Ty::Bool
                }
                Rule::Apply(Expr::Cast(_) | Expr::Binary(Add | Mul, ..)) | Rule::Either => {
                    operands.any(|it| it.is_data)
                }
                _ => false,
            },
        }
    }

    fn is_fixed(&self, id: NodeId) -> bool {
        matches!(self.nodes[id.index()].rule, Rule::Fixed { .. })
    }

    fn fixed(&mut self, range: Range, ty: Ty) -> NodeId {
        let is_data = false;
        self.node(Rule::Fixed { range, is_data }, ty, &[])
    }

    fn constant(&mut self, number: u64) -> NodeId {
        self.fixed(Range::exactly(number), Ty::U64)
    }

    fn unknown(&mut self, ty: Ty) -> NodeId {
        self.fixed(Range::all(ty), ty)
    }

    /// The range of a value here.
    fn range(&mut self, value: Value, levels: u32) -> NodeId {
        let ty = self.kernel.ty(value);
        if let Some(bits) = self.kernel.as_const(value) {
            return self.fixed(Range::exactly(bits), ty);
        }
        let mut id = match (self.definitions.expr(value), self.defined[value.index()]) {
            (Some(expr), _) if levels > 0 => self.expr(expr, ty, levels - 1),
            (_, Some(id)) => id,
            _ => self.unknown(ty),
        };
        let count = self.bounds[value.index()].len();
        let oldest = count.min(BOUNDS_USED);
        for at in (0..oldest).chain(oldest.max(count - oldest)..count) {
            let bound = self.bounds[value.index()][at];
            id = self.node(bound.rule, ty, &[id, bound.by]);
        }
        id
    }

    fn expr(&mut self, expr: Expr, ty: Ty, levels: u32) -> NodeId {
        let kernel = self.kernel;
        if ty.is_float() || expr.operands().any(|operand| kernel.ty(operand).is_float()) {
            return self.unknown(ty);
        }
        let (units, plane) = (u64::from(kernel.units()), u64::from(self.target.plane_dim));
        let fixed = |range| Rule::Fixed {
            range,
            is_data: false,
        };
        let below = |count: u64| fixed(Range::below(count));
        let operands: SmallVec<[_; 3]> = expr
            .operands()
            .map(|operand| self.range(operand, levels))
            .collect();
        let rule = match expr {
            Expr::Builtin(Builtin::CubePos(axis)) => Rule::CubePos(axis),
            Expr::Builtin(Builtin::CubeCount(axis)) => Rule::CubeCount(axis),
            Expr::Builtin(Builtin::UnitIndex) => below(units),
            Expr::Builtin(Builtin::UnitPos(axis)) => {
                below(kernel.options.cube_dim[axis as usize].into())
            }
            Expr::Builtin(Builtin::PlaneDim) => fixed(Range::exactly(plane)),
            Expr::Builtin(Builtin::PlanePos) => below(units.div_ceil(plane)),
            Expr::Builtin(Builtin::Lane) => below(units.min(plane)),
            Expr::Scalar(number) => Rule::Scalar(number),
            Expr::BufferLen(memory) => match kernel[memory].space {
                Space::Buffer {
                    binding,
                    element_bytes,
                    ..
                } => Rule::Len {
                    binding,
                    element_bytes,
                },
                _ => return self.unknown(ty),
            },
            _ => Rule::Apply(expr),
        };
        self.node(rule, ty, &operands)
    }

    fn bound(&mut self, value: Value, rule: Rule, by: NodeId) {
        if self.kernel.as_const(value).is_none() {
            self.bounds[value.index()].push(Bound { rule, by });
            self.bounded.push(value);
        }
    }

    /// Takes `cond` to be `truth` for the rest of the region. Every round of the loop that has
    /// these `params` gets here before it starts another.
    fn assume(&mut self, cond: Value, truth: bool, params: &[Value]) {
        let kernel = self.kernel;
        let parts = (self.definitions).implied(kernel, cond, truth, CONDITION_LEVELS);
        for (op, a, b) in parts.into_iter().filter_map(|part| part.holds) {
            match op {
                CompareOp::Lt => self.assume_below(a, b, 1, params),
                CompareOp::Le => self.assume_below(a, b, 0, params),
                CompareOp::Eq => {
                    self.assume_below(b, a, 0, &[]);
                    self.assume_below(a, b, 0, &[]);
                }
                _ if kernel.ty(a).is_unsigned() && kernel.as_const(b) == Some(0) => {
                    self.assume_below(b, a, 1, params);
                }
                _ => {}
            }
        }
    }

    /// Takes `a` to be at least `gap` below `b`.
    fn assume_below(&mut self, a: Value, b: Value, gap: u64, params: &[Value]) {
        let (definitions, ty) = (self.definitions, self.kernel.ty(a));
        let counter = |value| {
            definitions
                .counter(value)
                .filter(|_| params.contains(&value))
        };
        let (low, high) = (
            self.range(a, REWORKED_LEVELS),
            self.range(b, REWORKED_LEVELS),
        );
        self.bound(b, Rule::Above { gap }, low);
        match counter(a) {
            Some(counter) if counter.op == BinaryOp::Add => {
                let (init, step) = (
                    self.range(counter.init, 0),
                    self.range(counter.step, REWORKED_LEVELS),
                );
                let rising = self.node(Rule::Rising { gap }, ty, &[init, step, high]);
                self.bound(a, Rule::Both, rising);
            }
            _ => self.bound(a, Rule::Below { gap }, high),
        }
        // An unsigned number that is above another is not zero, so counting it down cannot wrap.
        if let Some(counter) = counter(b)
            && counter.op == BinaryOp::Sub
            && ty.is_unsigned()
            && self.kernel.as_const(counter.step) == Some(gap)
        {
            let init = self.range(counter.init, 0);
            self.bound(b, Rule::Below { gap: 0 }, init);
        }
    }

    /// What it yields joins `results`. If it is the body of a loop, that has these `params`, and
    /// this gives how often that loop can start.
    fn region(&mut self, region: &'a Region, results: &[Value], params: &[Value]) -> NodeId {
        let (mark, mut rounds) = (self.bounded.len(), self.constant(1));
        for inst in &region.insts {
            self.inst(inst, params);
        }
        match &region.exit {
            Exit::Yield(values) => {
                self.arrive(results, values);
                for (&param, &next) in params.iter().zip(values) {
                    self.want_narrow(next, param);
                }
                rounds = self.rounds_of(params);
            }
            Exit::Break(label, values) => self.arrive(self.results[label], values),
            Exit::Unreachable => {}
        }
        self.forget_since(mark);
        rounds
    }

    /// How often a loop can start, at the end of a round that is not its last.
    fn rounds_of(&mut self, params: &[Value]) -> NodeId {
        let mut fewest = self.constant(u64::MAX);
        for &param in params.iter().filter(|_| self.target.max_rounds.is_some()) {
            if let Some(counter) = self.definitions.counter(param) {
                let moves = [param, counter.step].map(|value| self.range(value, 0));
                let rounds = self.node(Rule::Rounds(counter.op), self.kernel.ty(param), &moves);
                fewest = self.node(Rule::Fewer, Ty::U64, &[fewest, rounds]);
            }
        }
        fewest
    }

    /// Counts the rounds of a loop or a scope, and those of the loops in it.
    fn nest(&mut self, body: &'a Region, results: &[Value], params: Option<&[Value]>) {
        let none = self.constant(0);
        let before = std::mem::replace(&mut self.rounds, none);
        let own = self.region(body, results, params.unwrap_or(&[]));
        let own = params.map_or(self.constant(1), |_| own);
        self.rounds = self.node(Rule::Nested, Ty::U64, &[own, self.rounds, before]);
    }

    fn forget_since(&mut self, mark: usize) {
        for value in self.bounded.drain(mark..) {
            self.bounds[value.index()].pop();
        }
    }

    fn arrive(&mut self, results: &[Value], values: &[Value]) {
        for (&result, &value) in results.iter().zip(values) {
            let (ty, range) = (self.kernel.ty(result), self.range(value, 0));
            let either = self.defined[result.index()]
                .map(|other| self.node(Rule::Either, ty, &[other, range]));
            self.defined[result.index()] = Some(either.unwrap_or(range));
        }
    }

    fn inst(&mut self, inst: &'a Inst, params: &[Value]) {
        if let Some(label) = inst.op.label() {
            self.results.insert(label, &inst.results);
        }
        match inst.op {
            Op::Pure(expr) => {
                let result = inst.results[0];
                // Often only a branch keeps a difference from wrapping, as in `if x > 0 { i - 1 }`.
                let levels = match expr {
                    Expr::Binary(BinaryOp::Sub, ..) => REWORKED_LEVELS,
                    _ => 0,
                };
                self.defined[result.index()] =
                    Some(self.expr(expr, self.kernel.ty(result), levels));
                if let Expr::Binary(BinaryOp::Shl | BinaryOp::Shr, _, amount) = expr
                    && is_long(self.kernel.ty(result))
                {
                    let amount = self.if_narrowed(amount);
                    let word = self.constant(32);
                    self.want([amount, word], Risk::FarShift(result));
                }
            }
            Op::CheckIndex { site, index, len } if self.kernel.enforces(site) => {
                let (at, end) = (
                    self.range(index, REWORKED_LEVELS),
                    self.range(len, REWORKED_LEVELS),
                );
                // The typical buffers are all of one length, which real ones need not be.
                let plausible = !self.is_fixed(end)
                    && self.typical[end.index()].lo >= TYPICAL_LEN
                    && self.typical[at.index()].hi < PLAUSIBLE;
                let is_likely =
                    (plausible || self.is_typical([at, end])) && !self.guesses[at.index()].is_data;
                self.add_goal([at, end], Risk::Failure(site), is_likely);
                // A unit gets further only if it holds, whether that is checked or proved.
                self.bound(index, Rule::Below { gap: 1 }, end);
            }
            Op::Require { site, cond, .. } if self.kernel.enforces(site) => {
                let less = [self.constant(0), self.range(cond, REWORKED_LEVELS)];
                self.want(less, Risk::Failure(site));
                self.assume(cond, true, &[]);
            }
            Op::If {
                cond,
                ref then,
                ref otherwise,
                ..
            } => {
                for (arm, truth) in [(then, true), (otherwise, false)] {
                    let mark = self.bounded.len();
                    self.assume(cond, truth, &[]);
                    self.region(arm, &inst.results, &[]);
                    self.forget_since(mark);
                }
                if then.exit.yields() != otherwise.exit.yields() {
                    self.assume(cond, then.exit.yields(), params);
                }
            }
            Op::Loop {
                ref params,
                ref inits,
                ref body,
                ..
            } => {
                for (&param, &init) in params.iter().zip(inits) {
                    self.enter(param, init);
                }
                self.nest(body, &[], Some(params));
            }
            Op::Scope { ref body, .. } => self.nest(body, &inst.results, None),
            _ => {}
        }
        for &result in &inst.results {
            self.want_narrow(result, result);
        }
    }

    fn enter(&mut self, param: Value, init: Value) {
        let ty = self.kernel.ty(param);
        self.want_narrow(init, param);
        let falls = |op| op == BinaryOp::Shr || (op == BinaryOp::Div && ty.is_unsigned());
        if self
            .definitions
            .counter(param)
            .is_some_and(|counter| falls(counter.op))
        {
            let init = self.range(init, 0);
            self.defined[param.index()] = Some(self.node(Rule::Falling, ty, &[init]));
        }
    }

    /// The range of a 64-bit integer here, or any if the target gains nothing by knowing it.
    fn if_narrowed(&mut self, value: Value) -> NodeId {
        match self.kernel.ty(value) {
            ty if ty == Ty::Usize || self.target.narrows_every_long => self.range(value, 0),
            ty => self.unknown(ty),
        }
    }

    /// Makes it a goal that `value`, which `holder` is or takes, fits in 32 bits here.
    fn want_narrow(&mut self, value: Value, holder: Value) {
        if is_long(self.kernel.ty(value)) {
            let less = [self.if_narrowed(value), self.constant(1 << 32)];
            let guess = self.guesses[less[0].index()];
            let is_likely = guess.typical.hi < PLAUSIBLE && !guess.may_wrap;
            self.add_goal(less, Risk::HighBits(holder), is_likely);
        }
    }

    fn is_typical(&self, [a, b]: [NodeId; 2]) -> bool {
        self.typical[a.index()].hi < self.typical[b.index()].lo
    }

    fn want(&mut self, less: [NodeId; 2], otherwise: Risk) {
        self.add_goal(less, otherwise, self.is_typical(less));
    }

    fn add_goal(&mut self, less: [NodeId; 2], otherwise: Risk, is_likely: bool) {
        self.goals.push((Goal { less, otherwise }, is_likely));
    }
}
