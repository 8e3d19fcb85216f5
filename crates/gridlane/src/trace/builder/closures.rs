//! Closures that are built at run time, for a kernel's `impl Fn(..)` parameter.

use std::any::TypeId;
use std::cell::RefCell;

use gridlane_ir as ir;

use super::{Builder, Named, Signature, State, Type, Value};
use crate::trace::ty::Ty;
use crate::trace::value::Value as Traced;
use crate::trace::{Flow, Tracer, panic_in};
use crate::{DeviceFn, DeviceType};

/// Those of the parameters and of the result.
type Types = (Vec<(Ty, bool)>, Ty);

/// The Rust function that writes a closure's code.
#[derive(Clone, Copy)]
pub(crate) struct Writer {
    write: &'static (dyn Fn(&Builder, &[Value], Value) -> Value + Sync),
    /// Writers of no size share an address, so their types tell them apart.
    id: fn() -> TypeId,
    signature: fn() -> Types,
}

impl Writer {
    pub(crate) fn identity(&self) -> [usize; 3] {
        let address = std::ptr::from_ref(self.write).addr();
        [address, self.id as usize, self.signature as usize]
    }
}

/// Such a closure inside a kernel.
pub(in crate::trace) struct Built {
    pub(in crate::trace) writer: Writer,
    pub(in crate::trace) captured: (Traced, Ty),
}

impl<S: Signature> DeviceFn<S> {
    /// A closure whose code `write` adds with a [`Builder`], wherever a kernel calls it. `write` gets the
    /// arguments and `captured`, and gives the result. The signature cannot have slices.
    ///
    /// A kernel is compiled once for each address of `write`, so keep that and use it again. `captured`
    /// has up to 32 numbers, which are passed at each launch.
    pub fn built<F, C>(write: &'static F, captured: C) -> Self
    where
        F: Fn(&Builder, &[Value], Value) -> Value + Sync,
        C: DeviceType,
    {
        let (id, signature) = (TypeId::of::<F>, S::types);
        Self::written_by(
            Writer {
                write,
                id,
                signature,
            },
            &captured,
        )
    }
}

impl Tracer {
    /// Lends itself to a builder while the closure's code is written.
    pub(in crate::trace) fn call_built(&mut self, closure: &Built, arguments: Vec<Traced>) -> Flow {
        let caller = self.ir.location();
        if !self.frames.is_empty() {
            self.ir.enter_call();
        }
        let stand_in = Self::new(ir::Builder::new("", self.ir.options()), 0);
        let mut state = State::new(std::mem::replace(self, stand_in));
        state.is_closure = true;
        let builder = Builder(RefCell::new(state));
        let result = builder.write_closure(closure, arguments);
        *self = builder.0.into_inner().tracer;
        self.ir.leave_call();
        self.ir.set_location(caller);
        result
    }
}

impl Builder {
    fn write_closure(&self, closure: &Built, arguments: Vec<Traced>) -> Flow {
        let (parameters, result) = (closure.writer.signature)();
        let types = parameters.into_iter().map(|(ty, _)| ty);
        let name = |(value, ty): (Traced, Ty)| -> Flow<Value> {
            let state = &mut *self.0.borrow_mut();
            let ty = state.value_type(Type::from_traced(&ty))?;
            let value = state.regrouped(value, &ty.traced())?;
            Ok(Value(state.add(Named::Value(value, ty))))
        };
        let arguments = arguments
            .into_iter()
            .zip(types)
            .map(name)
            .collect::<Flow<Vec<_>>>()?;
        let (captured, mut given) = (name(closure.captured.clone())?, None);
        let panic = panic_in(|| given = Some((closure.writer.write)(self, &arguments, captured)));
        let state = &mut *self.0.borrow_mut();
        let Some(given) = given else {
            let message = panic.unwrap_or_default();
            return state.refuse(format!(
                "the code that builds a closure panicked: {message}"
            ));
        };
        state.check_open_regions(1)?;
        let wanted = state.value_type(Type::from_traced(&result))?;
        let value = state.value_of(given, &wanted, "the closure's result")?;
        state.regrouped(value, &result)
    }
}
