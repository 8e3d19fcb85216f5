//! Checks, and what their faults tell.

use alloc::sync::Arc;
use alloc::vec::Vec;

use super::{Builder, Depth};
use crate::{Expr, FaultKind, FaultValues, Format, Inst, Op, Site, Space, UnaryOp, Value, Values};

/// A point to which [`Builder::take_back`] can return.
pub struct Attempt {
    frames: usize,
    insts: usize,
    values: usize,
    had_failed: bool,
}

impl Builder {
    fn site(&mut self, kind: FaultKind) -> Site {
        self.kernel.new_site_at(kind, self.loc)
    }

    /// Faults unless `index < len`.
    pub fn check_index(&mut self, index: Value, len: Value) {
        if !matches!((self.as_const(index), self.as_const(len)), (Some(i), Some(n)) if i < n) {
            let site = self.site(FaultKind::IndexOutOfRange);
            self.effect(Op::CheckIndex { site, index, len });
        }
    }

    /// Faults unless `cond` is true, reporting the `Usize` details if there are any.
    pub fn require(&mut self, cond: Value, kind: FaultKind, details: Option<[Value; 2]>) {
        self.require_with(cond, kind, details, Values::new());
    }

    fn require_with(
        &mut self,
        cond: Value,
        kind: FaultKind,
        details: Option<[Value; 2]>,
        values: Values,
    ) -> Option<Site> {
        (self.as_const(cond) != Some(1)).then(|| {
            let details = details.unwrap_or_else(|| [self.usize(0); 2]);
            let (site, values) = (self.site(kind), FaultValues(values));
            self.effect(Op::Require {
                site,
                cond,
                details,
                values,
            });
            site
        })
    }

    /// How many checks have been made.
    pub fn check_count(&self) -> usize {
        self.kernel.notes.len()
    }

    /// Says what the checks from number `first` on are about.
    pub fn name_indexed(&mut self, first: usize, name: &Arc<str>) {
        for notes in self.kernel.notes.iter_mut().skip(first) {
            notes.indexed = Some(name.clone());
        }
    }

    /// Starts the code that computes the values in the message of an assertion of `cond`. It counts
    /// as run only where `cond` is false.
    pub fn begin_assertion(&mut self, cond: Value) {
        let failed = self.unary(UnaryOp::Not, cond);
        self.begin_if(failed);
    }

    /// Ends that code, and faults unless `cond` is true. The message is what `format` makes of the bits
    /// of `values`, or `plain` on a device that does not report them.
    ///
    /// The check stays outside the branch, where range analysis can drop it or learn from it.
    pub fn end_assertion(&mut self, cond: Value, plain: &str, format: Format, values: &[Value]) {
        let outer = Depth(self.frames.len().saturating_sub(2));
        let insts = &self.frames[self.frames.len() - 1].region.insts;
        let values = if self.frames.len() > 1 && insts.iter().all(|inst| self.is_free(inst)) {
            let insts = self
                .frames
                .pop()
                .into_iter()
                .flat_map(|frame| frame.region.insts);
            insts.for_each(|inst| self.push_at(outer.0, inst));
            Values::from_slice(values)
        } else {
            let keep = |&value: &Value| {
                let variable = self.variable_at(outer, self.ty(value));
                self.set(variable, value);
                variable
            };
            let variables: Vec<_> = values.iter().map(keep).collect();
            self.end_if();
            variables
                .into_iter()
                .map(|variable| self.get(variable))
                .collect()
        };
        let message = Some((format, values.len()));
        if let Some(site) =
            self.require_with(cond, FaultKind::Assertion(plain.into()), None, values)
        {
            self.kernel.notes[site.index()].message = message;
        }
    }

    /// Whether it needs no branch, since a compiler moves it to where its result is used.
    fn is_free(&self, inst: &Inst) -> bool {
        match inst.op {
            Op::Pure(expr) => !matches!(expr, Expr::Math(..) | Expr::Math2(..)),
            Op::Load { memory, index } => {
                matches!((self.space(memory), self.as_const(index)), (Space::Local { len, .. }, Some(at)) if at < len.into())
            }
            _ => false,
        }
    }

    /// Marks a point inside a branch, loop or scope that stays open.
    pub fn attempt(&self) -> Attempt {
        Attempt {
            frames: self.frames.len(),
            insts: self.frames[self.frames.len() - 1].region.insts.len(),
            values: self.kernel.values().len(),
            had_failed: self.has_failed(),
        }
    }

    /// Drops the code that was built since then, and any error that it caused.
    pub fn take_back(&mut self, attempt: Attempt) {
        self.frames.truncate(attempt.frames);
        if let Some(frame) = self.frames.last_mut() {
            frame.region.insts.truncate(attempt.insts);
        }
        // After an error, these were given out but not defined.
        self.everywhere
            .retain(|_, value| value.index() < attempt.values);
        if !attempt.had_failed {
            self.error = None;
        }
    }
}
