//! Branches, loops and blocks. Each takes its body as a closure, so that they always nest.

use gridlane_ir::{self as ir, BinaryOp, CompareOp, UnaryOp};

use super::{Builder, Label, Named, State, Value};
use crate::trace::Flow;

/// An open branch, loop or block.
#[derive(Default)]
pub(super) struct Region {
    /// Tells it from the others that have been at its depth.
    pub(super) number: usize,
    /// Whether some code leaves it, or a region around it.
    is_left: bool,
}

/// Control flow. Each closure is called once, now, to build the code inside.
impl Builder {
    /// Runs the code of `then` in the units where the `bool` is true.
    #[track_caller]
    pub fn if_then(&self, condition: Value, then: impl FnOnce()) {
        self.if_else(condition, then, || {});
    }

    /// Runs the code of `then` in the units where the `bool` is true, and that of `otherwise` in
    /// the rest.
    #[track_caller]
    pub fn if_else(&self, condition: Value, then: impl FnOnce(), otherwise: impl FnOnce()) {
        self.nest(
            |state| {
                let condition = state.condition(condition)?;
                state.tracer.ir.begin_if(condition);
                Ok(((), ()))
            },
            |()| then(),
            |_, ()| Ok(()),
        );
        self.nest(
            |state| {
                state.tracer.ir.begin_else();
                Ok(((), ()))
            },
            |()| otherwise(),
            |state, ()| {
                state.tracer.ir.end_if();
                Ok(())
            },
        );
    }

    /// Runs the code of `body` for each integer from `start` up to, but not including, `end`. It is
    /// given that integer and the loop's label.
    #[track_caller]
    pub fn for_range(&self, start: Value, end: Value, body: impl FnOnce(Value, Label)) {
        self.nest(
            |state| {
                let name = format_args!("for_range");
                let ([start, end], _) = state.operands(&name, [start, end], ir::Ty::is_int)?;
                let ir = &mut state.tracer.ir;
                let (counter, label) = (ir.variable_from(start), ir.begin_loop());
                let index = ir.get(counter);
                let inside = ir.compare(CompareOp::Lt, index, end);
                let outside = ir.unary(UnaryOp::Not, inside);
                ir.break_if(outside, label);
                let given = (Value(state.add_number(index)), state.label(label));
                Ok((given, (counter, index)))
            },
            |(index, label)| body(index, label),
            |state, (counter, index)| {
                let next = state.tracer.offset(BinaryOp::Add, index, 1);
                state.tracer.ir.set(counter, next);
                state.tracer.ir.end_loop();
                Ok(())
            },
        );
    }

    /// Runs the code of `body` again and again, until it [leaves](Self::leave). A loop that has no
    /// `leave` to get out by is refused.
    #[track_caller]
    pub fn repeat(&self, body: impl FnOnce(Label)) {
        self.nest(
            |state| {
                let label = state.tracer.ir.begin_loop();
                Ok((state.label(label), ()))
            },
            body,
            |state, ()| {
                if !state.regions.last().is_some_and(|region| region.is_left) {
                    return state.refuse("nothing leaves this loop; call `leave` inside it");
                }
                state.tracer.ir.end_loop();
                Ok(())
            },
        );
    }

    /// Runs the code of `body` once, or until it [leaves](Self::leave). Leaving a block around a
    /// loop's body is Rust's `continue`, and leaving one around the kernel is `return`.
    #[track_caller]
    pub fn block(&self, body: impl FnOnce(Label)) {
        self.nest(
            |state| {
                let label = state.tracer.ir.begin_scope();
                Ok((state.label(label), ()))
            },
            body,
            |state, ()| {
                state.tracer.ir.end_scope();
                Ok(())
            },
        );
    }

    /// Jumps to the end of the enclosing loop or block that has this label, as Rust's `break` does.
    #[track_caller]
    pub fn leave(&self, label: Label) {
        self.attempt(|state| {
            let Named::Label(label, depth) = state.look_up(label.0, "label")? else {
                return state.tracer.mismatched();
            };
            (state.regions[depth..].iter_mut()).for_each(|region| region.is_left = true);
            state.tracer.ir.break_to(label);
            Ok(())
        });
    }

    /// Waits for every unit of the cube, and makes what each has written visible to the others. The
    /// kernel is refused if only some units could get here.
    #[track_caller]
    pub fn sync_cube(&self) {
        self.attempt(|state| {
            state.tracer.ir.barrier();
            Ok(())
        });
    }

    /// Faults with this message unless the `bool` is true.
    #[track_caller]
    pub fn assert(&self, condition: Value, message: &str) {
        self.attempt(|state| {
            let condition = state.condition(condition)?;
            state.tracer.assert(condition, message);
            Ok(())
        });
    }

    /// Builds one region. `begin` gives something for `body` and something for `end`, and both run
    /// while the region is open.
    #[track_caller]
    fn nest<Given, Kept>(
        &self,
        begin: impl FnOnce(&mut State) -> Flow<(Given, Kept)>,
        body: impl FnOnce(Given),
        end: impl FnOnce(&mut State, Kept) -> Flow<()>,
    ) {
        let begun = self.attempt(|state| {
            state.regions_opened += 1;
            state.regions.push(Region {
                number: state.regions_opened,
                is_left: false,
            });
            Ok((
                begin(state)?,
                state.regions.len(),
                state.tracer.ir.location(),
            ))
        });
        let Some(((given, kept), open, location)) = begun else {
            return;
        };
        body(given);
        self.attempt(|state| {
            state.tracer.ir.set_location(location);
            state.check_open_regions(open)?;
            end(state, kept)?;
            state.regions.pop();
            Ok(())
        });
    }
}

impl State {
    fn label(&mut self, label: ir::Label) -> Label {
        Label(self.add(Named::Label(label, self.regions.len() - 1)))
    }

    /// Only a panic can skip the end of a region.
    pub(super) fn check_open_regions(&mut self, expected: usize) -> Flow<()> {
        if self.regions.len() == expected {
            return Ok(());
        }
        self.refuse("a branch, loop or block in here was never ended, because its closure panicked")
    }
}
