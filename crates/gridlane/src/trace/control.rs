//! Blocks, branches, loops and breaks.

use gridlane_ir::{self as ir, BinaryOp, CompareOp, FaultKind, UnaryOp};
use gridlane_syntax::{Binding, Condition, Expr, Label, Pattern, Statement};

use super::place::Place;
use super::value::Value;
use super::{Flow, Id, Stop, Tracer};

/// A loop that the tracer writes itself is unrolled if it has at most this many rounds.
const MAX_EXPANDED_ROUNDS: u64 = 64;

/// A loop is traced again until its variables have every kind of value that they can hold.
const MAX_PASSES: usize = 16;

/// An open block or loop.
pub(super) struct Target {
    label: Label,
    region: ir::Label,
    result: Place,
    /// How many branches and loops were open where it starts.
    run_time_regions: usize,
    breaks: usize,
}

impl Tracer {
    /// A label for code that the tracer writes itself.
    pub(super) fn fresh_label(&mut self) -> Label {
        self.last_label += 1;
        self.last_label
    }

    pub(super) fn block(&mut self, statements: &[Statement], tail: Option<&Expr>) -> Flow {
        for statement in statements {
            match statement {
                Statement::Expr { expr } => drop(self.expr(expr)?),
                Statement::Alias { local, place } => {
                    let place = self.place(place, true)?;
                    self.bind(*local, place);
                }
                Statement::Let {
                    pattern,
                    value: None,
                    ..
                } => self.declare(pattern),
                Statement::Let {
                    pattern,
                    value: Some(value),
                    otherwise,
                } => self.let_statement(pattern, value, otherwise.as_ref())?,
            }
        }
        tail.map_or_else(|| Ok(Value::unit()), |tail| self.expr(tail))
    }

    fn let_statement(
        &mut self,
        pattern: &Pattern,
        value: &Expr,
        otherwise: Option<&Expr>,
    ) -> Flow<()> {
        let place = self.place(value, false)?;
        self.locate(value.at);
        // A large array that was just made needs no second copy.
        if let (
            Pattern::Bind {
                local,
                mode: Binding::Mutable,
                inner: None,
            },
            Place::Value(made),
        ) = (pattern, &place)
            && let Value::Stored(array) = &**made
            && matches!(*value.kind, gridlane_syntax::Kind::Repeat { .. })
        {
            self.bind(*local, Place::Array(array.clone()));
            return Ok(());
        }
        // Only the subject of a `match` can be a whole slice, which cannot be copied.
        if let (
            Pattern::Bind {
                local,
                mode: Binding::Value,
                inner: None,
            },
            Some((_, None)),
        ) = (pattern, place.form())
        {
            self.bind(*local, place);
            return Ok(());
        }
        if let Some(otherwise) = otherwise {
            let matches = self.test(pattern, &place)?;
            let fails = self.ir.unary(UnaryOp::Not, matches);
            self.when(fails, &mut |this| this.expr(otherwise).map(drop))?;
        }
        self.destructure(pattern, &place, false)
    }

    /// Traces `body` in a region that [`leave`](Self::leave) can leave.
    pub(super) fn scope(&mut self, label: Label, body: &mut dyn FnMut(&mut Self) -> Flow) -> Flow {
        let (result, index) = (self.cell(), self.targets.len());
        let region = self.ir.begin_scope();
        self.targets.push(Target {
            label,
            region,
            result: result.clone(),
            run_time_regions: self.run_time_regions,
            breaks: 0,
        });
        let outcome = match body(self) {
            Err(Stop::Leave(target, value)) if target == index => Ok(value),
            other => other,
        };
        let broken = self.targets.pop().is_some_and(|target| target.breaks > 0);
        if !broken {
            // The region vanishes, so its value needs no variable.
            self.ir.end_scope();
            return outcome;
        }
        let written = outcome.and_then(|value| self.write(&result, value));
        self.ir.end_scope();
        reached(written)?;
        self.read(&result)
    }

    /// Traces `body` as the body of a loop that only [`leave`](Self::leave) ends.
    pub(super) fn repeating(
        &mut self,
        label: Label,
        body: &mut dyn FnMut(&mut Self) -> Flow<()>,
    ) -> Flow {
        let (result, location) = (self.cell(), self.ir.location());
        for _ in 0..MAX_PASSES {
            let (number, region) = (self.fresh_label(), self.ir.begin_loop());
            self.targets.push(Target {
                label,
                region,
                result: result.clone(),
                run_time_regions: self.run_time_regions,
                breaks: 0,
            });
            self.loops.push(number);
            self.run_time_regions += 1;
            let outcome = body(self);
            self.run_time_regions -= 1;
            self.loops.pop();
            let broken = self.targets.pop().is_some_and(|target| target.breaks > 0);
            reached(outcome)?;
            if !self.stale.remove(&number) {
                self.ir.end_loop();
                return if broken {
                    self.read(&result)
                } else {
                    Err(Stop::Diverged)
                };
            }
            self.ir.abandon_loop();
            self.ir.set_location(location);
        }
        self.refuse("this loop keeps pointing a variable at something new; keep an index instead, and declare arrays before the loop")
    }

    /// `break 'label value`.
    pub(super) fn leave<T>(&mut self, label: Label, value: Value) -> Flow<T> {
        let Some(index) = self
            .targets
            .iter()
            .rposition(|target| target.label == label)
        else {
            return self.mismatched();
        };
        let inner = &self.targets[index..];
        if inner[0].run_time_regions == self.run_time_regions
            && inner.iter().all(|target| target.breaks == 0)
        {
            return Err(Stop::Leave(index, value));
        }
        let (region, result) = (inner[0].region, inner[0].result.clone());
        self.write(&result, value)?;
        self.targets[index].breaks += 1;
        self.ir.break_to(region);
        Err(Stop::Diverged)
    }

    /// `if condition { break 'label }`.
    pub(super) fn leave_if(&mut self, condition: Id, label: Label) -> Flow<()> {
        self.when(condition, &mut |this| this.leave(label, Value::unit()))
    }

    /// `if condition { body }`.
    pub(super) fn when(
        &mut self,
        condition: Id,
        body: &mut dyn FnMut(&mut Self) -> Flow<()>,
    ) -> Flow<()> {
        match self.ir.as_const(condition) {
            Some(0) => return Ok(()),
            Some(_) => return body(self),
            None => self.ir.begin_if(condition),
        }
        self.run_time_regions += 1;
        let outcome = body(self);
        self.run_time_regions -= 1;
        self.ir.end_if();
        reached(outcome).map(drop)
    }

    /// `if condition { side(true) } else { side(false) }`.
    pub(super) fn branch(
        &mut self,
        condition: Id,
        side: &mut dyn FnMut(&mut Self, bool) -> Flow,
    ) -> Flow {
        if let Some(bits) = self.ir.as_const(condition) {
            return side(self, bits != 0);
        }
        let (result, location) = (self.cell(), self.ir.location());
        self.ir.begin_if(condition);
        self.run_time_regions += 1;
        let mut trace = |this: &mut Self, then| {
            reached(side(this, then).and_then(|value| this.write(&result, value)))
        };
        let then = trace(self, true)?;
        self.ir.set_location(location);
        self.ir.begin_else();
        let otherwise = trace(self, false)?;
        self.run_time_regions -= 1;
        self.ir.end_if();
        self.ir.set_location(location);
        if then || otherwise {
            self.read(&result)
        } else {
            Err(Stop::Diverged)
        }
    }

    /// `left && right()`.
    pub(super) fn and_then(
        &mut self,
        left: Id,
        right: &mut dyn FnMut(&mut Self) -> Flow<Id>,
    ) -> Flow<Id> {
        let both = self.branch(left, &mut |this, then| {
            Ok(Value::Scalar(if then {
                right(this)?
            } else {
                this.ir.bool(false)
            }))
        })?;
        self.scalar(both)
    }

    pub(super) fn if_expression(
        &mut self,
        conditions: &[Condition],
        then: &Expr,
        otherwise: Option<&Expr>,
    ) -> Flow {
        let Some((first, rest)) = conditions.split_first() else {
            return self.expr(then);
        };
        let (holds, binding) = match first {
            Condition::Test { test } => (self.number(test)?, None),
            Condition::Let { pattern, value } => {
                let place = self.place(value, false)?;
                (self.test(pattern, &place)?, Some((pattern, place)))
            }
        };
        let (Condition::Test { test: source } | Condition::Let { value: source, .. }) = first;
        self.locate(source.at);
        let inside = |this: &mut Self| {
            binding
                .iter()
                .try_for_each(|(pattern, place)| this.destructure(pattern, place, false))?;
            this.if_expression(rest, then, None)
        };
        match otherwise {
            Some(otherwise) => self.branch(holds, &mut |this, then| {
                if then {
                    inside(this)
                } else {
                    this.expr(otherwise)
                }
            }),
            None => self
                .when(holds, &mut |this| inside(this).map(drop))
                .map(|()| Value::unit()),
        }
    }

    /// Runs `body` for each index below `count`, in a loop of the tracer's own.
    pub(super) fn count_to(
        &mut self,
        count: Id,
        body: &mut dyn FnMut(&mut Self, Id) -> Flow<()>,
    ) -> Flow<()> {
        if let Some(count) = self
            .ir
            .as_const(count)
            .filter(|&count| count <= MAX_EXPANDED_ROUNDS)
        {
            return (0..count).try_for_each(|index| {
                let index = self.ir.usize(index);
                self.step().and_then(|()| body(self, index))
            });
        }
        let (label, zero, one) = (self.fresh_label(), self.ir.usize(0), self.ir.usize(1));
        self.counted_loop(
            label,
            Counter {
                start: zero,
                end: Some((CompareOp::Lt, count)),
                step: one,
                last: None,
            },
            body,
        )
    }

    /// `loop { if !(i < end) { break } body; i += step }`.
    pub(super) fn counted_loop(
        &mut self,
        label: Label,
        counter: Counter,
        body: &mut dyn FnMut(&mut Self, Id) -> Flow<()>,
    ) -> Flow<()> {
        if let Some((comparison, end)) = counter.end
            && self.ir.as_const(end).is_some()
        {
            // With no rounds the body may mean nothing: an empty array has no item to give it.
            let enters = self.ir.compare(comparison, counter.start, end);
            if self.ir.as_const(enters) == Some(0) {
                return Ok(());
            }
        }
        let (variable, location) = (self.ir.variable_from(counter.start), self.ir.location());
        let round = &mut |this: &mut Self| {
            let index = this.ir.get(variable);
            if let Some((comparison, end)) = counter.end {
                let inside = this.ir.compare(comparison, index, end);
                let outside = this.ir.unary(UnaryOp::Not, inside);
                this.leave_if(outside, label)?;
            }
            body(this, index)?;
            this.ir.set_location(location);
            if let Some(last) = counter.last {
                let would_wrap = this.ir.compare(CompareOp::Gt, index, last);
                this.leave_if(would_wrap, label)?;
            }
            let next = this.ir.binary(BinaryOp::Add, index, counter.step);
            this.ir.set(variable, next);
            Ok(())
        };
        self.repeating(label, round).map(drop)
    }

    /// Faults where Rust would panic.
    pub(super) fn assert(&mut self, condition: Id, message: &str) {
        self.ir
            .require(condition, FaultKind::Assertion(message.into()), None);
    }
}

/// The numbers that a loop runs through.
#[derive(Clone, Copy)]
pub(super) struct Counter {
    pub(super) start: Id,
    pub(super) end: Option<(CompareOp, Id)>,
    pub(super) step: Id,
    /// The greatest number that the step can be added to, if the loop might pass it.
    pub(super) last: Option<Id>,
}

/// Whether control gets to the end of a region's code.
fn reached(outcome: Flow<()>) -> Flow<bool> {
    match outcome {
        Ok(()) => Ok(true),
        Err(Stop::Diverged) => Ok(false),
        Err(stop) => Err(stop),
    }
}
