//! Branches, loops and breaks.

use alloc::boxed::Box;
use core::mem;

use super::Builder;
use crate::{Exit, Inst, Label, Loc, MAX_DEPTH, Op, Region, Value, Values};

/// A region that is still open, so that a variable can be declared in it from further inside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Depth(pub(super) usize);

enum Kind {
    Root,
    Then(Value),
    Else(Value, Region),
    Loop,
    Scope,
}

pub(super) struct Frame {
    kind: Kind,
    label: Label,
    loc: Loc,
    /// Whether control can get here at all.
    entered: bool,
    /// Whether a reachable break names this frame.
    broken: bool,
    /// Its exit is a `Yield` for as long as control can reach its end.
    pub(super) region: Region,
}

impl Frame {
    pub(super) fn root() -> Self {
        Self::new(Kind::Root, Label(u32::MAX), Loc::UNKNOWN, true)
    }

    fn new(kind: Kind, label: Label, loc: Loc, entered: bool) -> Self {
        Self {
            kind,
            label,
            loc,
            entered,
            broken: false,
            region: Region::default(),
        }
    }
}

impl Builder {
    /// The innermost open region.
    pub fn depth(&self) -> Depth {
        Depth(self.frames.len() - 1)
    }

    /// Whether control can get to the next instruction.
    pub(crate) fn is_reachable(&self) -> bool {
        self.frames
            .last()
            .is_some_and(|frame| frame.entered && frame.region.exit.yields())
    }

    fn open(&mut self, kind: Kind) -> Label {
        if self.frames.len() > MAX_DEPTH {
            let what = "levels of nested branches, loops and calls";
            self.too_large(what, MAX_DEPTH as u64, "flatten it, or end the recursion");
        }
        let label = self.kernel.new_label();
        self.frames
            .push(Frame::new(kind, label, self.loc, self.is_reachable()));
        label
    }

    fn close(&mut self, expected: fn(&Kind) -> bool) -> Option<Frame> {
        let frame = self.frames.pop_if(|frame| expected(&frame.kind));
        if frame.is_none() {
            self.malformed("an end does not match the innermost open region");
        }
        frame
    }

    fn append(&mut self, op: Op, loc: Loc, falls_through: bool) {
        self.push_at(
            self.frames.len() - 1,
            Inst {
                op,
                results: Values::new(),
                loc,
            },
        );
        if !falls_through {
            self.leave(Exit::Unreachable);
        }
    }

    fn leave(&mut self, exit: Exit) {
        if let Some(frame) = self
            .frames
            .last_mut()
            .filter(|frame| frame.region.exit.yields())
        {
            frame.region.exit = exit;
        }
    }

    /// Starts the code that runs if `cond` is true.
    pub fn begin_if(&mut self, cond: Value) {
        self.open(Kind::Then(cond));
    }

    /// Starts the code that runs otherwise. Optional.
    pub fn begin_else(&mut self) {
        match self.frames.last_mut() {
            Some(Frame { kind, region, .. }) if matches!(kind, Kind::Then(_)) => {
                if let Kind::Then(cond) = *kind {
                    *kind = Kind::Else(cond, mem::take(region));
                }
            }
            _ => self.malformed("an `else` has no `if`"),
        }
    }

    /// Ends the innermost `if`.
    pub fn end_if(&mut self) {
        let Some(frame) = self.close(|kind| matches!(kind, Kind::Then(_) | Kind::Else(..))) else {
            return;
        };
        let (cond, then, otherwise) = match frame.kind {
            Kind::Then(cond) => (cond, frame.region, Region::default()),
            Kind::Else(cond, then) => (cond, then, frame.region),
            _ => return,
        };
        let falls_through = then.exit.yields() || otherwise.exit.yields();
        let (then, otherwise) = (Box::new(then), Box::new(otherwise));
        self.append(
            Op::If {
                label: frame.label,
                cond,
                then,
                otherwise,
            },
            frame.loc,
            falls_through,
        );
    }

    /// Starts code that repeats until a break leaves it. For `continue`, wrap the body in a scope
    /// and break out of that.
    pub fn begin_loop(&mut self) -> Label {
        self.open(Kind::Loop)
    }

    /// Ends the innermost loop.
    pub fn end_loop(&mut self) {
        if let Some(frame) = self.close(|kind| matches!(kind, Kind::Loop)) {
            let (params, inits, body) = (Values::new(), Values::new(), Box::new(frame.region));
            let op = Op::Loop {
                label: frame.label,
                params,
                inits,
                body,
            };
            self.append(op, frame.loc, frame.broken);
        }
    }

    /// Drops the innermost loop with all that was built in it, so that it can be built again.
    pub fn abandon_loop(&mut self) {
        self.close(|kind| matches!(kind, Kind::Loop));
    }

    /// Starts code that a break can leave early: a labelled block, or a function's body.
    pub fn begin_scope(&mut self) -> Label {
        self.open(Kind::Scope)
    }

    /// Ends the innermost scope, and says whether any break names it. If none does, the scope
    /// vanishes, and the values and variables made in it stay visible.
    pub fn end_scope(&mut self) -> bool {
        let Some(frame) = self.close(|kind| matches!(kind, Kind::Scope)) else {
            return false;
        };
        if frame.broken {
            let op = Op::Scope {
                label: frame.label,
                body: Box::new(frame.region),
            };
            self.append(op, frame.loc, true);
        } else if let Some(outer) = self.frames.last_mut().filter(|f| f.region.exit.yields()) {
            outer.region.insts.extend(frame.region.insts);
            outer.region.exit = frame.region.exit;
        }
        frame.broken
    }

    /// Leaves the enclosing loop or scope with this label.
    pub fn break_to(&mut self, label: Label) {
        let reachable = self.is_reachable();
        match self
            .frames
            .iter_mut()
            .rev()
            .find(|frame| frame.label == label)
        {
            Some(frame) => frame.broken |= reachable,
            None => self.malformed("a break names no enclosing loop or scope"),
        }
        self.leave(Exit::Break(label, Values::new()));
    }

    /// Leaves the enclosing loop or scope with this label if `cond` is true.
    pub fn break_if(&mut self, cond: Value, label: Label) {
        self.begin_if(cond);
        self.break_to(label);
        self.end_if();
    }

    /// Waits for every unit of the cube.
    pub fn barrier(&mut self) {
        self.effect(Op::Barrier);
    }
}
