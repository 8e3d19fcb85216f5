//! Calls from a built kernel into device code that is written in Rust.

use std::rc::Rc;

use super::places::Located;
use super::{Builder, Named, Place, State, Type, Value};
use crate::support::Code;
use crate::trace::place::{Array, Place as TracedPlace};
use crate::trace::ty::{Kind, Ty};
use crate::trace::value::Value as Traced;
use crate::trace::{Flow, Id, Stop, panic_in};
use crate::{DeviceFn, DeviceType};

/// The signature of a closure that [`Builder::call`] takes: `fn(A, B, ..) -> R`, with up to six
/// parameters. Each is a [`DeviceType`], `&[T]` or `&mut [T]`, and the result is a `DeviceType`.
pub trait Signature: sealed::Signature {}

mod sealed {
    use super::Ty;

    pub trait Signature {
        /// Each parameter's type and whether it is `&mut`, and the result's type.
        fn types() -> (Vec<(Ty, bool)>, Ty);
    }

    #[diagnostic::on_unimplemented(
        message = "a built kernel cannot pass a `{Self}` to a closure",
        note = "it passes numbers, arrays, structs, `&[T]` and `&mut [T]`"
    )]
    pub trait Parameter {
        fn passing() -> (Ty, bool);
    }
}

#[diagnostic::do_not_recommend]
impl<T: DeviceType> sealed::Parameter for T {
    fn passing() -> (Ty, bool) {
        (T::__type(), false)
    }
}

impl<T: DeviceType> sealed::Parameter for &mut [T] {
    fn passing() -> (Ty, bool) {
        (<&[T]>::__type(), true)
    }
}

macro_rules! signatures {
    ($(($($parameter:ident),*))*) => {$(
        impl<R: DeviceType, $($parameter: sealed::Parameter),*> Signature for fn($($parameter),*) -> R {}

        impl<R: DeviceType, $($parameter: sealed::Parameter),*> sealed::Signature for fn($($parameter),*) -> R {
            fn types() -> (Vec<(Ty, bool)>, Ty) {
                (vec![$($parameter::passing()),*], R::__type())
            }
        }
    )*};
}

signatures! { () (A) (A, B) (A, B, C) (A, B, C, D) (A, B, C, D, E) (A, B, C, D, E, F) }

/// A closure and the numbers that it was given. A constant among them may show only in a message.
#[derive(Hash)]
pub(crate) struct Call(Code, Vec<u64>, Vec<Id>);

/// Calls.
impl Builder {
    /// Inlines a [`device_fn!`](crate::device_fn) closure, and gives its result. To call a
    /// `#[device]` function `f`, pass `device_fn!(|x: f32| f(x))`.
    ///
    /// What the closure has captured becomes constants of the kernel. Pass a number that changes
    /// between launches as an argument.
    #[track_caller]
    pub fn call<S: Signature>(&self, function: DeviceFn<S>, arguments: &[Value]) -> Value {
        Value(self.make(|state| {
            let (parameters, result) = S::types();
            let result = state.value_type(Type::from_traced(&result))?;
            let (code, captured) = (function.__code(), function.captured());
            let (arguments, numbers) = state.arguments(arguments, &parameters)?;
            (state.declared.calls).push(Call(code, captured.into(), numbers));
            let mut value = Err(Stop::Failed);
            // A panic must not reach the caller, who could catch it with the callee half built.
            if let Some(message) = panic_in(|| value = state.inline(&code, captured, arguments)) {
                return state.refuse(format!("comptime code panicked: {message}"));
            }
            let value = state.regrouped(value?, &result.traced())?;
            Ok(state.add(Named::Value(value, result)))
        }))
    }

    /// A buffer or an array, or a tensor's buffer, as the argument for a `&[T]`, `&mut [T]` or
    /// `&[Atomic<T>]` parameter of a [`call`](Self::call). It has no other use.
    pub fn borrow(&self, place: Place) -> Value {
        Value(place.0)
    }
}

impl State {
    /// The arguments as Rust's types, and the numbers and lengths in them.
    fn arguments(
        &mut self,
        given: &[Value],
        parameters: &[(Ty, bool)],
    ) -> Flow<(Vec<Traced>, Vec<Id>)> {
        if given.len() != parameters.len() {
            let (taken, given) = (parameters.len(), given.len());
            return self.refuse(format!(
                "this closure takes {taken} arguments, but was given {given}"
            ));
        }
        let (mut arguments, mut numbers) = (Vec::new(), Vec::new());
        let mut borrowed = Vec::<(Located, bool)>::new();
        for (position, (&value, (ty, mutable))) in given.iter().zip(parameters).enumerate() {
            let role = format!("argument {position}");
            if let Kind::Reference(referent) = &ty.kind
                && let Kind::List(item) = &referent.kind
            {
                let (whole, slice) = self.slice(Place(value.0), item, *mutable, &role)?;
                let clashes = |(earlier, was_mutable): &(Located, bool)| {
                    (*mutable || *was_mutable) && earlier.shares_whole_with(&whole)
                };
                if borrowed.iter().any(clashes) {
                    return self.refuse(format!(
                        "{role} borrows the same array as an earlier one, and one of them is \
                         `&mut`; pass it once"
                    ));
                }
                borrowed.push((whole, *mutable));
                numbers.push(self.tracer.length(&slice)?);
                arguments.push(Traced::Reference(slice));
                continue;
            }
            let wanted = self.made(Type::from_traced(ty))?;
            let value = self.value_of(value, &wanted, &role)?;
            (self.tracer).map_numbers(&value, &mut |_, number| *numbers.push_mut(number))?;
            arguments.push(self.regrouped(value, ty)?);
        }
        Ok((arguments, numbers))
    }

    fn slice(
        &mut self,
        place: Place,
        item: &Ty,
        mutable: bool,
        role: &str,
    ) -> Flow<(Located, TracedPlace)> {
        let (whole, held) = self.sequence(place)?;
        let wanted = self.made(Type::from_traced(item))?;
        if !held.is_like(&wanted) {
            return self.refuse(format!(
                "the items of {role} must be `{wanted}`, but are `{held}`"
            ));
        }
        if mutable {
            self.check_writable(&whole)?;
        }
        let sequence = self.tracer.sequence(whole.place.clone())?;
        // The length in this type is not looked at.
        Ok((
            whole,
            regrouped_place(&sequence, &Ty::array(item.clone(), 0)),
        ))
    }

    fn inline(&mut self, code: &Code, captured: &[u64], arguments: Vec<Traced>) -> Flow {
        let captures = (code.captures)();
        if captures.has_list() {
            return self.refuse("a closure cannot capture a list; put it in a buffer");
        }
        let captures = self.constant(&captures, captured)?;
        let closure = self.tracer.host_closure(code, captures)?;
        // The tracer notes a call only inside another, but always leaves it.
        self.tracer.ir.enter_call();
        match self.tracer.call_value(&closure.into(), arguments) {
            // It never returns, so any result will do.
            Err(Stop::Diverged) => Ok(Traced::Absent),
            outcome => outcome,
        }
    }
}

/// The same numbers in memory, grouped as `ty` says.
fn regrouped_place(place: &TracedPlace, ty: &Ty) -> TracedPlace {
    match (place, &ty.kind) {
        (TracedPlace::Group(_, parts), Kind::Record(form, types)) => {
            let parts = (parts.iter().zip(types)).map(|(part, (_, ty))| regrouped_place(part, ty));
            TracedPlace::Group(form.clone(), parts.collect())
        }
        (TracedPlace::Array(array), Kind::Array(form, item, _)) => {
            TracedPlace::Array(Rc::new(Array {
                form: form.clone(),
                first: regrouped_place(&array.first, item),
                ..**array
            }))
        }
        _ => place.clone(),
    }
}
