//! Values that pass between the tracer and host code, and choices that depend on a type's traits.

use std::any::Any;
use std::rc::Rc;

use super::Ty;
use crate::DeviceType;
use crate::language::position::{BuiltIn, built_in_at};

/// A comptime value on its way to host code.
pub(crate) enum Constant {
    Bits(u64),
    Group(Vec<Constant>),
    Host(Rc<dyn Any>),
    /// A field of a variant that the enum does not hold.
    Absent,
}

/// What host code gave.
pub(crate) enum Output {
    Data(Ty, Vec<u64>),
    /// A value that only other host code can look into.
    Host(Rc<dyn Any>),
    BuiltIn(BuiltIn),
}

impl Output {
    pub(crate) fn of<T: DeviceType>(value: &T) -> Self {
        // An empty value may have any address.
        if let Some(built_in) =
            built_in_at(std::ptr::from_ref(value).cast()).filter(|_| size_of::<T>() > 0)
        {
            return Self::BuiltIn(built_in);
        }
        let mut bits = Vec::new();
        value.__flatten(&mut |next| bits.push(next));
        Self::Data(T::__type(), bits)
    }
}

/// The inputs and the result of one run of host code.
#[derive(Default)]
pub struct Io {
    pub(crate) inputs: std::vec::IntoIter<Constant>,
    pub(crate) output: Option<Output>,
}

impl Io {
    fn data<T: DeviceType>(&mut self) -> Option<T> {
        let mut bits = Vec::new();
        T::__type().flatten(&self.inputs.next()?, &mut bits)?;
        T::__rebuild(&mut bits.into_iter())
    }

    pub(crate) fn host(&mut self) -> Option<Rc<dyn Any>> {
        match self.inputs.next()? {
            Constant::Host(value) => Some(value),
            _ => None,
        }
    }
}

/// Two values of an enum, to try its own comparisons on.
pub struct Pair<'a, T>(pub &'a T, pub &'a T);

/// Each pair of traits here has one method. A call through enough references reaches the first
/// trait whose bounds hold where the call is written.
pub mod probes {
    use std::any::{Any, type_name};
    use std::borrow::Borrow;
    use std::cmp::Ordering;

    use super::{Io, Output, Pair};
    use crate::DeviceType;
    pub use crate::rules::OnTheHost as _;
    use crate::rules::Shaped;
    use crate::support::{Callee, DefaultCall, Entry, Item, Named, Overload, Slot};

    /// A function named `default` that is not the trait's.
    pub trait __OtherDefault {
        fn default_call(self) -> DefaultCall<()>;
    }

    impl<F, T, C: Callee> __OtherDefault for Slot<(F, T, C)> {
        fn default_call(self) -> DefaultCall<()> {
            DefaultCall::new::<F, T>(Some(C::entry()))
        }
    }

    pub struct __Owned<T>(pub(crate) Option<T>);

    impl<T> __Owned<T> {
        pub fn get(&mut self) -> Option<T> {
            self.0.take()
        }
    }

    pub struct __Lent<T: ?Sized>(Box<T>);

    impl<T: ?Sized> __Lent<T> {
        pub fn get(&mut self) -> Option<&T> {
            Some(&self.0)
        }
    }

    /// What a reference to `T` was given: such a reference, or what it owns.
    fn lend<T: ?Sized + ToOwned + 'static>(value: &dyn Any) -> Option<T::Owned> {
        let owned = value.downcast_ref::<T::Owned>().map(Borrow::borrow);
        owned
            .or_else(|| value.downcast_ref::<&T>().copied())
            .map(T::to_owned)
    }

    pub trait __LentData<T: ?Sized> {
        fn input(self, io: &mut Io) -> Option<__Lent<T>>;
    }

    impl<T: DeviceType> __LentData<T> for &&&Slot<&T> {
        fn input(self, io: &mut Io) -> Option<__Lent<T>> {
            io.data().map(|value| __Lent(Box::new(value)))
        }
    }

    pub trait __LentList<T: ?Sized> {
        fn input(self, io: &mut Io) -> Option<__Lent<T>>;
    }

    impl<T: DeviceType> __LentList<[T]> for &&&Slot<&[T]> {
        fn input(self, io: &mut Io) -> Option<__Lent<[T]>> {
            io.data::<Vec<T>>().map(|items| __Lent(items.into()))
        }
    }

    pub trait __LentHost<T: ?Sized> {
        fn input(self, io: &mut Io) -> Option<__Lent<T>>;
    }

    impl<T: ?Sized + ToOwned<Owned: Into<Box<T>>> + 'static> __LentHost<T> for &&Slot<&T> {
        fn input(self, io: &mut Io) -> Option<__Lent<T>> {
            lend::<T>(&*io.host()?).map(|value| __Lent(value.into()))
        }
    }

    pub trait __Data<T> {
        fn input(self, io: &mut Io) -> Option<__Owned<T>>;
        fn output(self, value: &T, io: &mut Io) -> Option<Slot<T>>;
    }

    impl<T: DeviceType> __Data<T> for &Slot<T> {
        fn input(self, io: &mut Io) -> Option<__Owned<T>> {
            Some(__Owned(io.data()))
        }

        fn output(self, value: &T, io: &mut Io) -> Option<Slot<T>> {
            io.output = Some(Output::of(value));
            Some(*self)
        }
    }

    pub trait __Twinned: Sized {
        fn sorted(self) -> Self {
            self
        }
    }

    impl<F> __Twinned for Named<F> {}

    pub trait __FullShape {
        fn shape(self) -> Entry;
    }

    impl<T: Shaped + DeviceType> __FullShape for &Slot<T> {
        fn shape(self) -> Entry {
            Entry(Item::Shape(T::SHAPE, Some(T::__type)))
        }
    }

    pub trait __BareShape<T>: Sized {
        fn shape(self) -> Entry
        where
            T: Shaped,
        {
            Entry(Item::Shape(T::SHAPE, None))
        }
    }

    impl<T> __BareShape<T> for Slot<T> {}

    pub trait __Overloaded {
        fn overload(self) -> Entry;
    }

    impl<Operator, A: Overload<Operator, B> + ?Sized, B: ?Sized> __Overloaded
        for &Slot<(Operator, Slot<A>, Slot<B>)>
    {
        fn overload(self) -> Entry {
            A::entry()
        }
    }

    pub trait __Plain {
        fn overload(self) -> Entry;
    }

    impl<Operator, A: ?Sized, B: ?Sized> __Plain for Slot<(Operator, Slot<A>, Slot<B>)> {
        fn overload(self) -> Entry {
            Entry(Item::Plain(type_name::<A>(), type_name::<B>()))
        }
    }

    pub trait __Copies {
        fn copies(self) -> Entry;
    }

    impl<T: Copy> __Copies for &Slot<T> {
        fn copies(self) -> Entry {
            Entry(Item::Copies(true))
        }
    }

    pub trait __Otherwise: Sized {
        fn copies(self) -> Entry {
            Entry(Item::Copies(false))
        }
    }

    impl<T> __Otherwise for Slot<T> {}

    /// Hidden by the constant of the same name that a slot has for what is `Copy`.
    pub trait __NotCopy {
        const IS_COPY: bool = false;
    }

    impl<T> __NotCopy for Slot<T> {}

    pub trait __Equal {
        fn equal(self) -> Option<bool>;
    }

    impl<T: PartialEq> __Equal for &Pair<'_, T> {
        fn equal(self) -> Option<bool> {
            Some(self.0 == self.1).filter(|&equal| equal != (self.0 != self.1))
        }
    }

    pub trait __Ordered {
        fn order(self) -> Option<Ordering>;
    }

    impl<T: PartialOrd> __Ordered for &Pair<'_, T> {
        fn order(self) -> Option<Ordering> {
            // An `impl` may give each operator a meaning of its own.
            let Pair(a, b) = *self;
            let operators = [a < b, a <= b, a > b, a >= b];
            let order = a.partial_cmp(b)?;
            (operators == [order.is_lt(), order.is_le(), order.is_gt(), order.is_ge()])
                .then_some(order)
        }
    }

    pub trait __TotallyOrdered {
        fn total(self) -> Option<Ordering>;
    }

    impl<T: Ord> __TotallyOrdered for &Pair<'_, T> {
        fn total(self) -> Option<Ordering> {
            Some(self.0.cmp(self.1))
        }
    }

    pub trait __Incomparable: Sized {
        fn equal(self) -> Option<bool> {
            None
        }

        fn order(self) -> Option<Ordering> {
            None
        }

        fn total(self) -> Option<Ordering> {
            None
        }
    }

    impl<T> __Incomparable for &&Pair<'_, T> {}
}
