//! Inlines calls of functions, methods and closures.

use std::rc::Rc;

use gridlane_runtime::intern;
use gridlane_syntax::{At, Closure, Expr, Function, Kind, Local, Pattern, Receiver, Slot};
use rustc_hash::FxHashMap;

use super::place::Place;
use super::value::{Code, Fixed, Form, Value};
use super::{Flow, Frame, Tracer, Unit};
use crate::support::{Description, Item};

/// Calls that can be open at once. Recursion that comptime values end stays within this.
const MAX_CALL_DEPTH: usize = 256;

const OUTDATED: &str = "a variable that is not `Copy` is assigned between the making of a closure that uses it and a call; write `move` on the closure, or make it after the assignment";

impl Tracer {
    fn unit(&mut self, describe: fn() -> Description) -> Flow<Rc<Unit>> {
        if let Some(unit) = self.units.get(&(describe as usize)) {
            return Ok(unit.clone());
        }
        let Description { syntax, entries } = describe();
        let Some(function) = Function::decode(syntax) else {
            return self.mismatched();
        };
        let files = function
            .files
            .iter()
            .map(|file| intern::for_good(file))
            .collect();
        let unit = Rc::new(Unit {
            function,
            entries,
            files,
            constants: Default::default(),
        });
        self.units.insert(describe as usize, unit.clone());
        Ok(unit)
    }

    pub(super) fn call_expression(
        &mut self,
        at: At,
        slot: Slot,
        name: &str,
        method: bool,
        arguments: &[Expr],
    ) -> Flow {
        let (callee, mut values) = (self.item(slot)?, Vec::new());
        if method {
            values.push(self.receiver(callee, name, &arguments[0])?);
        }
        values.extend(self.exprs(&arguments[values.len()..])?);
        self.locate(at);
        self.call(callee, name, values)
    }

    /// Borrows or dereferences a method's receiver, as rustc does.
    fn receiver(&mut self, callee: Item, name: &str, receiver: &Expr) -> Flow {
        let describe = match callee {
            Item::Device(describe) => describe,
            Item::Standard(_) => return self.expr(receiver),
            _ => return self.builtin_receiver(name, receiver),
        };
        let passing = self.unit(describe)?.function.receiver;
        let place = self.place(receiver, passing == Receiver::Mutable)?;
        let place = self.base(place)?;
        if passing == Receiver::Shared {
            return self.frozen(&place).map(Value::Reference);
        }
        if passing != Receiver::Value || matches!(place.form(), Some((_, None))) {
            return Ok(Value::Reference(place));
        }
        self.read(&place)
    }

    pub(super) fn call(&mut self, callee: Item, name: &str, arguments: Vec<Value>) -> Flow {
        match callee {
            Item::Device(describe) => {
                let unit = self.unit(describe)?;
                let frame = Frame {
                    unit: unit.clone(),
                    locals: FxHashMap::default(),
                    lent: FxHashMap::default(),
                };
                self.inline(
                    frame,
                    &unit.function.parameters,
                    arguments,
                    &unit.function.body,
                )
            }
            Item::Method(ty) => self.method(name, ty.map(|ty| ty()), arguments),
            Item::Named(name) => self.function(name, arguments),
            Item::Standard(length) => self.standard_function(name, length, arguments),
            Item::Take(default) => self.take(default, arguments),
            Item::ToArray { length, borrowed } => self.as_array(length, borrowed, arguments),
            Item::Host(code) => self.run_host(&code, Vec::new()),
            _ => self.mismatched(),
        }
    }

    fn inline(
        &mut self,
        frame: Frame,
        parameters: &[Pattern],
        arguments: Vec<Value>,
        body: &Expr,
    ) -> Flow {
        if self.frames.len() >= MAX_CALL_DEPTH {
            return self.refuse(format!(
                "calls nest more than {MAX_CALL_DEPTH} deep in `{}`: every call is inlined, so recursion must end on a comptime value; write a loop",
                frame.unit.function.name
            ));
        }
        let caller = self.ir.location();
        if !self.frames.is_empty() {
            self.ir.enter_call();
        }
        self.frames.push(frame);
        let bound = parameters
            .iter()
            .zip(arguments)
            .try_for_each(|(pattern, value)| self.destructure(pattern, &value.into(), false));
        let result = bound.and_then(|()| self.expr(body));
        self.frames.pop();
        self.ir.leave_call();
        self.ir.set_location(caller);
        result
    }

    pub(super) fn closure(&mut self, closure: &Rc<Closure>) -> Flow {
        let (mut captures, mut changes) = (Vec::new(), Vec::new());
        for &local in &closure.captures {
            let place = self.local(local)?;
            changes.push(closure.moves && !matches!(place, Place::Value(_)));
            captures.push(if closure.moves {
                self.read(&place)?
            } else if closure.assigned.contains(&local) || self.follow(&place)?.is_none() {
                Value::Reference(place)
            } else {
                // Rust captures what the variable points to, and lets the variable change.
                Value::Reference(self.frozen(&place)?)
            });
        }
        let Some(frame) = self.frames.last_mut() else {
            return self.mismatched();
        };
        let code = Rc::new(Code {
            closure: closure.clone(),
            unit: frame.unit.clone(),
            changes,
            loops: self.loops.len(),
            called_in: Default::default(),
            outdated: Default::default(),
        });
        for &local in closure.captures.iter().filter(|_| !closure.moves) {
            frame.lent.entry(local).or_default().push(code.clone());
        }
        Ok(Value::Group(Form::Closure(code), captures.into()))
    }

    /// A closure without `move` borrows its captures here, even those that Rust moves into it. That
    /// shows only if one is assigned before a call, which is therefore refused.
    pub(super) fn note_assignment(
        &mut self,
        place: &Expr,
        value: &Value,
        copies: Option<Slot>,
    ) -> Flow<()> {
        let is_lent = |local: &Local| {
            self.frames
                .last()
                .is_some_and(|frame| frame.lent.contains_key(local))
        };
        let Some(local) = place.variable().filter(is_lent) else {
            return Ok(());
        };
        if let Some(Item::Copies(true)) = copies.map(|slot| self.item(slot)).transpose()? {
            return Ok(());
        }
        // Nothing can be moved from behind a reference.
        let variable = self.local(local)?;
        if matches!(*place.kind, Kind::Field { .. }) && self.follow(&variable)?.is_some() {
            return Ok(());
        }
        // A closure has its own copy of each reference that it does not assign.
        let is_reference = matches!(value, Value::Reference(_) | Value::Shared(_));
        let is_affected =
            |code: &mut Rc<Code>| !is_reference || code.closure.assigned.contains(&local);
        let closures = self
            .frames
            .last_mut()
            .and_then(|frame| frame.lent.get_mut(&local));
        let mut is_called_next_round = false;
        for code in closures
            .into_iter()
            .flat_map(|all| all.extract_if(.., is_affected))
        {
            code.outdated.set(true);
            is_called_next_round |= code
                .called_in
                .get()
                .is_some_and(|it| self.loops.contains(&it));
        }
        if is_called_next_round {
            return self.refuse(OUTDATED);
        }
        Ok(())
    }

    /// A place for a closure that is about to be called many times, so that it keeps its state.
    pub(super) fn callable(&mut self, callee: Value) -> Flow<Place> {
        if matches!(callee, Value::Group(..)) {
            self.own(callee)
        } else {
            Ok(callee.into())
        }
    }

    /// Calls the closure or function that `callee` holds or refers to.
    pub(super) fn call_value(&mut self, callee: &Place, arguments: Vec<Value>) -> Flow {
        let mut callee = self.base(callee.clone())?;
        let Some((Form::Closure(code), _)) = callee.form() else {
            let Value::Fixed(fixed) = self.read(&callee)? else {
                return self.unsupported("call this");
            };
            return match &*fixed {
                Fixed::Function(item, name) => self.call(*item, name, arguments),
                Fixed::Built(closure) => self.call_built(closure, arguments),
                Fixed::Host(_) => self.refuse("device code cannot call this; write a closure, and from the host pass `device_fn!(|x| ..)` to an `impl Fn` parameter"),
            };
        };
        if let Place::Choice(condition, both) = &callee {
            return self.branch(*condition, &mut |this, then| {
                this.call_value(&both[usize::from(!then)], arguments.clone())
            });
        }
        if code.outdated.get() {
            return self.refuse(OUTDATED);
        }
        code.called_in.set(self.loops.get(code.loops).copied());
        if let Place::Value(value) = &callee {
            callee = self.own((**value).clone())?;
        }
        let mut locals = FxHashMap::default();
        for (index, &local) in code.closure.captures.iter().enumerate() {
            let held = self.part(&callee, index)?;
            let place = if code.closure.moves {
                Some(held)
            } else {
                self.follow(&held)?
            };
            locals.extend(place.map(|place| (local, place)));
        }
        self.inline(
            Frame {
                unit: code.unit.clone(),
                locals,
                lent: FxHashMap::default(),
            },
            &code.closure.parameters,
            arguments,
            &code.closure.body,
        )
    }
}
