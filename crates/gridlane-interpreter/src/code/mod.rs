//! A kernel's tree of regions, laid out as one list of steps with jumps, in the order of the source.

mod matrix;
mod requests;

use std::collections::HashSet;
use std::sync::Arc;

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{
    AtomicOp, Builtin, Exit, Expr, FormatId, Inst, Kernel, Label, Loc, Memory, Op, PlaneOp, Region,
    Site, Space, Ty, Value, with_stack_for,
};

use crate::matrix::{Collective, OnElement};
use crate::plane::{Combine, Exchange};
use crate::scalar;
use crate::traffic::Requester;

/// A word of a unit's frame. Each value has its own.
pub(crate) type Slot = u32;

/// Where a memory is. An element of an array takes a whole word.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Buffer {
        binding: usize,
    },
    Shared {
        start: usize,
        len: usize,
    },
    Local {
        start: usize,
        len: usize,
    },
    Table,
    /// Among the shared words, for one plane after another.
    Fragment {
        start: usize,
    },
}

/// One element of a memory.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    pub(crate) memory: Memory,
    pub(crate) index: Slot,
    pub(crate) ty: Ty,
    pub(crate) loc: Loc,
}

#[derive(Clone, Copy)]
pub(crate) enum Atomic {
    Load,
    Store(Slot),
    Update(scalar::Binary, Slot),
    CompareExchange { expected: Slot, new: Slot },
}

pub(crate) enum Step {
    Unary {
        to: Slot,
        f: scalar::Unary,
        a: Slot,
    },
    Binary {
        to: Slot,
        f: scalar::Binary,
        a: Slot,
        b: Slot,
    },
    Ternary {
        to: Slot,
        f: scalar::Ternary,
        a: Slot,
        b: Slot,
        c: Slot,
    },
    Move {
        to: Slot,
        from: Slot,
    },
    Builtin {
        to: Slot,
        builtin: Builtin,
    },
    Scalar {
        to: Slot,
        number: usize,
        mask: u64,
    },
    BufferLen {
        to: Slot,
        binding: usize,
        element_bytes: u64,
    },
    Load {
        to: Slot,
        from: Element,
    },
    Store {
        to: Element,
        from: Slot,
    },
    Atomic {
        to: Slot,
        at: Element,
        op: Atomic,
    },
    CheckIndex {
        site: Site,
        index: Slot,
        len: Slot,
    },
    Require {
        site: Site,
        cond: Slot,
        details: [Slot; 2],
        values: Box<[Slot]>,
    },
    Print {
        format: FormatId,
        args: Box<[Slot]>,
    },
    Jump {
        target: usize,
    },
    JumpUnless {
        cond: Slot,
        target: usize,
    },
    /// Starts a loop's count of rounds.
    Enter {
        rounds: Slot,
    },
    /// Counts a round and starts the next.
    Repeat {
        rounds: Slot,
        target: usize,
    },
    Barrier {
        loc: Loc,
    },
    CubeLoad {
        to: Slot,
        from: Element,
        atomic: bool,
    },
    Plane {
        meeting: Box<Meeting>,
        inside: Option<usize>,
    },
    OnElement {
        what: OnElement,
        fragment: Memory,
        nth: Slot,
        value: Slot,
    },
    /// To the first from the second.
    StartCopy {
        ends: Box<[Element; 2]>,
        len: u32,
    },
    CommitCopies,
    WaitForCopies(u32),
    End,
    Unreachable,
}

/// What the units of a plane meet for.
pub(crate) enum Meeting {
    /// With the slot of its result.
    Exchange(Slot, Exchange),
    Collective(Collective),
    /// Counts the access that follows.
    Request {
        requester: usize,
        index: Slot,
        stride: Slot,
    },
}

pub(crate) struct Loop {
    /// Where its `Enter` is.
    pub(crate) start: usize,
    pub(crate) rounds: Slot,
    /// The loop around it.
    pub(crate) inside: Option<usize>,
}

pub(crate) struct Code {
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) plane_dim: usize,
    pub(crate) steps: Vec<Step>,
    pub(crate) loops: Vec<Loop>,
    pub(crate) requesters: Vec<Requester>,
    pub(crate) constants: Vec<(Slot, u64)>,
    /// By [`Memory::index`].
    pub(crate) places: Vec<Place>,
    pub(crate) slots: usize,
    pub(crate) local_words: usize,
    pub(crate) shared_words: usize,
    /// The most units that can be under way at once.
    frames: usize,
}

impl Code {
    pub(crate) fn new(kernel: &Arc<Kernel>, plane_dim: u32, counts_traffic: bool) -> Code {
        let (mut shared_words, mut local_words) = (0, 0);
        let places = kernel.memories().map(|(_, info)| {
            let reserve = |words: &mut usize, len: u32| {
                let (start, len) = (
                    *words,
                    if info.access.is_used() {
                        len as usize
                    } else {
                        0
                    },
                );
                *words = start.saturating_add(len);
                (start, len)
            };
            match info.space {
                Space::Buffer { binding, .. } => Place::Buffer {
                    binding: binding as usize,
                },
                Space::Table { .. } => Place::Table,
                Space::Fragment(of) => {
                    let planes = kernel.units().div_ceil(plane_dim);
                    let (start, _) =
                        reserve(&mut shared_words, of.elements().saturating_mul(planes));
                    Place::Fragment { start }
                }
                Space::Shared { len, .. } => {
                    let (start, len) = reserve(&mut shared_words, len);
                    Place::Shared { start, len }
                }
                Space::Local { len, .. } => {
                    let (start, len) = reserve(&mut local_words, len);
                    Place::Local { start, len }
                }
            }
        });
        let places = places.collect();
        let code = Code {
            kernel: Arc::clone(kernel),
            plane_dim: plane_dim as usize,
            steps: Vec::new(),
            loops: Vec::new(),
            requesters: Vec::new(),
            constants: Vec::new(),
            places,
            slots: 0,
            local_words,
            shared_words,
            frames: 1,
        };
        let mut layout = Layout {
            kernel,
            code,
            slots: vec![None; kernel.values().len()],
            open: Vec::new(),
            inside: None,
            definitions: counts_traffic.then(|| Definitions::of(kernel)),
        };
        with_stack_for(kernel.body.depth(), || layout.region(&kernel.body));
        layout.code.steps.push(Step::End);
        let may_pause = |step: &Step| {
            use Step::{Barrier, CubeLoad, Plane, Repeat};
            matches!(
                step,
                Barrier { .. } | CubeLoad { .. } | Plane { .. } | Repeat { .. }
            )
        };
        if layout.code.steps.iter().any(may_pause) {
            layout.code.frames = kernel.units() as usize;
        }
        layout.code
    }

    /// A unit's slots, then its local arrays.
    pub(crate) fn frame_words(&self) -> usize {
        self.slots.saturating_add(self.local_words).max(1)
    }

    /// The shared arrays, then the frames.
    pub(crate) fn scratch_words(&self) -> usize {
        self.frame_words()
            .saturating_mul(self.frames)
            .saturating_add(self.shared_words)
    }
}

/// A loop or scope that is being laid out.
struct Open<'a> {
    label: Label,
    results: &'a [Value],
    /// The jumps that leave it.
    breaks: Vec<usize>,
}

struct Layout<'a> {
    kernel: &'a Kernel,
    code: Code,
    slots: Vec<Option<Slot>>,
    open: Vec<Open<'a>>,
    /// The innermost loop.
    inside: Option<usize>,
    /// Present if traffic is counted.
    definitions: Option<Definitions>,
}

impl<'a> Layout<'a> {
    fn new_slot(&mut self) -> Slot {
        self.code.slots += 1;
        self.code.slots as Slot - 1
    }

    fn slot(&mut self, value: Value) -> Slot {
        self.slots[value.index()].unwrap_or_else(|| {
            let slot = self.new_slot();
            self.code
                .constants
                .extend(self.kernel.as_const(value).map(|bits| (slot, bits)));
            *self.slots[value.index()].insert(slot)
        })
    }

    fn slots(&mut self, values: &[Value]) -> Vec<Slot> {
        values.iter().map(|&value| self.slot(value)).collect()
    }

    fn push(&mut self, step: Step) -> usize {
        self.code.steps.push(step);
        self.code.steps.len() - 1
    }

    fn meet(&mut self, meeting: Meeting) {
        let (meeting, inside) = (Box::new(meeting), self.inside);
        self.push(Step::Plane { meeting, inside });
    }

    /// Makes a jump land on the next step to be pushed.
    fn land(&mut self, jump: usize) {
        let here = self.code.steps.len();
        if let Step::Jump { target } | Step::JumpUnless { target, .. } = &mut self.code.steps[jump]
        {
            *target = here;
        }
    }

    /// Assigns all the values at once, as `(a, b) = (b, a)` does.
    fn assign(&mut self, targets: &[Value], values: &[Value]) {
        let (targets, mut sources) = (self.slots(targets), self.slots(values));
        let overwritten: HashSet<Slot> = targets.iter().copied().collect();
        for source in sources
            .iter_mut()
            .filter(|source| overwritten.contains(source))
        {
            let saved = self.new_slot();
            self.push(Step::Move {
                to: saved,
                from: std::mem::replace(source, saved),
            });
        }
        for (to, from) in targets.into_iter().zip(sources) {
            self.push(Step::Move { to, from });
        }
    }

    /// Lays out a region, and gives the values that it yields if control can reach its end.
    fn region(&mut self, region: &'a Region) -> Option<&'a [Value]> {
        let packs = self.packs(region);
        for (at, inst) in region.insts.iter().enumerate() {
            if let Some(packs) = &packs {
                self.count_requests(inst, at, packs);
            }
            self.inst(inst);
        }
        match &region.exit {
            Exit::Yield(values) => return Some(values),
            Exit::Break(label, values) => {
                let at = self
                    .open
                    .iter()
                    .rposition(|open| open.label == *label)
                    .expect("the verifier checks labels");
                self.assign(self.open[at].results, values);
                let jump = self.push(Step::Jump { target: 0 });
                self.open[at].breaks.push(jump);
            }
            Exit::Unreachable => drop(self.push(Step::Unreachable)),
        }
        None
    }

    fn region_into(&mut self, region: &'a Region, targets: &[Value]) {
        if let Some(values) = self.region(region) {
            self.assign(targets, values);
        }
    }

    fn close(&mut self) {
        for jump in self.open.pop().into_iter().flat_map(|open| open.breaks) {
            self.land(jump);
        }
    }

    fn inst(&mut self, inst: &'a Inst) {
        let results = &inst.results[..];
        match &inst.op {
            Op::If {
                cond,
                then,
                otherwise,
                ..
            } => {
                let cond = self.slot(*cond);
                let skip_then = self.push(Step::JumpUnless { cond, target: 0 });
                self.region_into(then, results);
                let skip_otherwise = self.push(Step::Jump { target: 0 });
                self.land(skip_then);
                self.region_into(otherwise, results);
                self.land(skip_otherwise);
            }
            Op::Loop {
                label,
                params,
                inits,
                body,
            } => {
                self.assign(params, inits);
                let (rounds, inside) = (self.new_slot(), self.inside);
                let start = self.push(Step::Enter { rounds });
                self.inside = Some(self.code.loops.len());
                self.code.loops.push(Loop {
                    start,
                    rounds,
                    inside,
                });
                self.open.push(Open {
                    label: *label,
                    results,
                    breaks: Vec::new(),
                });
                self.region_into(body, params);
                self.push(Step::Repeat {
                    rounds,
                    target: start + 1,
                });
                self.close();
                self.inside = inside;
            }
            Op::Scope { label, body } => {
                self.open.push(Open {
                    label: *label,
                    results,
                    breaks: Vec::new(),
                });
                self.region_into(body, results);
                self.close();
            }
            Op::Declare(_) => {}
            Op::Fragment(op) => self.on_fragments(*op, inst),
            Op::Copy(op) => self.copy(*op, inst.loc),
            _ => {
                let step = self.simple(inst);
                self.push(step);
            }
        }
    }

    fn simple(&mut self, inst: &Inst) -> Step {
        // What has no result has the type of its last operand, and stores.
        let typed = inst
            .results
            .first()
            .copied()
            .or_else(|| inst.op.operands().last().copied());
        let (to, ty) = typed.map_or((0, Ty::Bool), |value| {
            (self.slot(value), self.kernel.ty(value))
        });
        let element = inst.op.access().map(|(memory, index, _)| Element {
            memory,
            index: self.slot(index),
            ty,
            loc: inst.loc,
        });
        match (&inst.op, element) {
            (&Op::Pure(expr), _) => self.expr(expr, to, ty),
            (Op::Load { .. }, Some(from)) => Step::Load { to, from },
            (&Op::CubeLoad { atomic, .. }, Some(from)) => Step::CubeLoad { to, from, atomic },
            (&Op::Store { value, .. }, Some(to)) => Step::Store {
                to,
                from: self.slot(value),
            },
            (&Op::Atomic { op, .. }, Some(at)) => Step::Atomic {
                to,
                at,
                op: self.atomic(op, ty),
            },
            (&Op::CheckIndex { site, index, len }, _) => Step::CheckIndex {
                site,
                index: self.slot(index),
                len: self.slot(len),
            },
            (
                &Op::Require {
                    site,
                    cond,
                    details,
                    ref values,
                },
                _,
            ) => Step::Require {
                site,
                cond: self.slot(cond),
                details: details.map(|value| self.slot(value)),
                values: self.slots(values).into(),
            },
            (Op::Barrier, _) => Step::Barrier { loc: inst.loc },
            (&Op::Plane(op), _) => Step::Plane {
                meeting: Box::new(Meeting::Exchange(to, self.exchange(op, ty))),
                inside: self.inside,
            },
            (Op::Print { format, args }, _) => Step::Print {
                format: *format,
                args: self.slots(args).into(),
            },
            (op, _) => unreachable!("`inst` lays out {op:?}"),
        }
    }

    fn atomic(&mut self, op: AtomicOp, ty: Ty) -> Atomic {
        match op {
            AtomicOp::Load => Atomic::Load,
            AtomicOp::Store(value) => Atomic::Store(self.slot(value)),
            AtomicOp::Swap(value) => Atomic::Update(|_, new| new, self.slot(value)),
            AtomicOp::Update(op, value) => Atomic::Update(scalar::binary(op, ty), self.slot(value)),
            AtomicOp::CompareExchange { expected, new } => Atomic::CompareExchange {
                expected: self.slot(expected),
                new: self.slot(new),
            },
        }
    }

    fn exchange(&mut self, op: PlaneOp, ty: Ty) -> Exchange {
        match op {
            PlaneOp::Reduce(how, value) => {
                Exchange::Reduce(Combine::new(how, ty), self.slot(value))
            }
            PlaneOp::InclusiveScan(how, value) => {
                Exchange::InclusiveScan(Combine::new(how, ty), self.slot(value))
            }
            PlaneOp::ExclusiveScan(how, value) => {
                Exchange::ExclusiveScan(Combine::new(how, ty), self.slot(value))
            }
            PlaneOp::Ballot(value) => Exchange::Ballot(self.slot(value)),
            PlaneOp::Shuffle { value, lane } => Exchange::Shuffle {
                value: self.slot(value),
                lane: self.slot(lane),
            },
        }
    }

    fn expr(&mut self, expr: Expr, to: Slot, ty: Ty) -> Step {
        let kernel = self.kernel;
        match expr {
            Expr::Builtin(builtin) => Step::Builtin { to, builtin },
            Expr::Scalar(number) => Step::Scalar {
                to,
                number: number as usize,
                mask: ty.mask(),
            },
            Expr::BufferLen(memory) => match kernel[memory].space {
                Space::Buffer {
                    binding,
                    element_bytes,
                    ..
                } => Step::BufferLen {
                    to,
                    binding: binding as usize,
                    element_bytes: element_bytes.into(),
                },
                _ => unreachable!("the verifier checks that this is a buffer"),
            },
            Expr::Unary(op, a) => Step::Unary {
                to,
                f: scalar::unary(op, ty),
                a: self.slot(a),
            },
            Expr::Cast(a) => Step::Unary {
                to,
                f: scalar::cast(kernel.ty(a), ty),
                a: self.slot(a),
            },
            Expr::Bitcast(a) => Step::Move {
                to,
                from: self.slot(a),
            },
            Expr::Binary(op, a, b) => Step::Binary {
                to,
                f: scalar::binary(op, ty),
                a: self.slot(a),
                b: self.slot(b),
            },
            Expr::Compare(op, a, b) => Step::Binary {
                to,
                f: scalar::compare(op, kernel.ty(a)),
                a: self.slot(a),
                b: self.slot(b),
            },
            Expr::Select(a, b, c) => Step::Ternary {
                to,
                f: scalar::select,
                a: self.slot(a),
                b: self.slot(b),
                c: self.slot(c),
            },
            Expr::Fma(a, b, c) => Step::Ternary {
                to,
                f: scalar::fma(ty),
                a: self.slot(a),
                b: self.slot(b),
                c: self.slot(c),
            },
            Expr::Dot(a, b, c) => Step::Ternary {
                to,
                f: scalar::dot(kernel.ty(a), kernel.ty(b)),
                a: self.slot(a),
                b: self.slot(b),
                c: self.slot(c),
            },
            Expr::Math(function, a) => {
                let a = self.widened(a);
                self.push(Step::Unary {
                    to,
                    f: scalar::math(function),
                    a,
                });
                Step::Unary {
                    to,
                    f: scalar::cast(Ty::F64, ty),
                    a: to,
                }
            }
            Expr::Math2(function, a, b) => {
                let (a, b) = (self.widened(a), self.widened(b));
                self.push(Step::Binary {
                    to,
                    f: scalar::math2(function),
                    a,
                    b,
                });
                Step::Unary {
                    to,
                    f: scalar::cast(Ty::F64, ty),
                    a: to,
                }
            }
        }
    }

    /// Maths is done in `f64`, so that narrower results are as good as they can be.
    fn widened(&mut self, value: Value) -> Slot {
        let (a, to) = (self.slot(value), self.new_slot());
        self.push(Step::Unary {
            to,
            f: scalar::cast(self.kernel.ty(value), Ty::F64),
            a,
        });
        to
    }
}
