//! Each mistake is an error that names its cause and its line.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use gridlane::build::{
    BinaryOp, Builder, CompareOp, MathFn, Place, Reduction, Type, UnaryOp, Value,
};
use gridlane::prelude::*;
use gridlane::{Error, KernelError};

use crate::open;

#[track_caller]
fn refused(words: &str, build: impl FnOnce(&Builder) + Send) {
    let outcome = open("interpreter").compile("mistake", 4, build);
    let message = outcome.expect_err(words).to_string();
    assert!(message.contains(words), "`{words}` is not in: {message}");
    assert!(
        message.contains(file!()) && !message.contains("a bug"),
        "{message}"
    );
}

fn varying(b: &Builder) -> Value {
    b.compare(CompareOp::Eq, b.built_in(&UNIT_POS), b.constant(0usize))
}

fn first(b: &Builder, place: Place) -> Place {
    b.index(place, b.constant(0usize))
}

#[test]
fn the_first_mistake_is_reported_at_its_line() {
    let mut line = 0;
    let outcome = open("interpreter").compile("mistake", 1, |b| {
        let (wrong, here) = (b.unary(UnaryOp::Sqrt, b.constant(1u8)), line!());
        b.if_then(wrong, || unreachable!("the kernel has an error"));
        b.refuse("another mistake");
        line = here;
    });
    let Err(Error::Kernel(error)) = outcome else {
        panic!("{outcome:?}");
    };
    let KernelError::Refused {
        location, message, ..
    } = &*error
    else {
        panic!("{error}");
    };
    assert_eq!(
        (location.line, &**message),
        (line, "`Sqrt` does not take `u8`")
    );
}

#[test]
fn handles_of_another_builder_are_refused() {
    let mut kept = None;
    let donor = open("interpreter").compile("donor", 1, |b| {
        b.block(|label| kept = Some((b.constant(1u8), b.buffer("x", &Type::U8), label)));
    });
    let ((value, place, label), _) = (kept.unwrap(), donor.unwrap());
    refused("value belongs to another builder", |b| {
        _ = b.variable(value)
    });
    refused("place belongs to another builder", |b| _ = b.len(place));
    refused("label belongs to another builder", |b| {
        b.block(|_| b.leave(label))
    });
}

#[test]
fn handles_do_not_outlive_their_region() {
    refused("value is out of scope", |b| {
        let inner = std::cell::Cell::new(None);
        b.if_else(
            varying(b),
            || inner.set(Some(varying(b))),
            || _ = b.variable(inner.get().unwrap()),
        );
    });
    // Its check ran only inside the branch.
    refused("place is out of scope", |b| {
        let (x, mut item) = (b.buffer("x", &Type::U8), None);
        b.if_then(varying(b), || item = Some(first(b, x)));
        b.load(item.unwrap());
    });
    refused("label is out of scope", |b| {
        let mut ended = None;
        b.block(|label| ended = Some(label));
        b.block(|_| b.leave(ended.unwrap()));
    });
}

#[test]
fn types_must_match() {
    let (int, float) = (
        |b: &Builder| b.constant(1u32),
        |b: &Builder| b.constant(1f32),
    );
    refused("given `u32` and `f32`", |b| {
        _ = b.binary(BinaryOp::Add, int(b), float(b))
    });
    refused("`Shl` does not take `f32`", |b| {
        _ = b.binary(BinaryOp::Shl, int(b), float(b))
    });
    refused("`Exp` does not take `u32`", |b| {
        _ = b.math(MathFn::Exp, int(b))
    });
    refused("`Sum` does not take `bool`", |b| {
        _ = b.plane_reduce(Reduction::Sum, varying(b))
    });
    refused("`for_range` does not take", |b| {
        b.for_range(float(b), float(b), |_, _| {})
    });
    refused("a condition must be `bool`", |b| b.if_then(int(b), || {}));
    refused("cannot cast `u32` to `bool`", |b| {
        _ = b.cast(int(b), &Type::BOOL)
    });
    refused("same width", |b| _ = b.bitcast(int(b), &Type::U8));
    refused("must be `u32`, but is `f32`", |b| {
        b.store(b.variable(int(b)), float(b))
    });
    refused("an index must be `usize`", |b| {
        _ = b.index(b.local("a", int(b), 2), int(b))
    });
    refused("has no part 2", |b| _ = b.extract(b.constant([1u8, 2]), 2));
    refused("has no field 0", |b| _ = b.field(b.variable(int(b)), 0));
    refused("not made of 1 parts", |b| {
        _ = b.compose(&Type::U32, &[int(b)])
    });
    refused("not a built-in", |b| _ = b.built_in(&3));
}

#[test]
fn places_are_used_as_they_were_declared() {
    let input = |b: &Builder| b.buffer("x", &Type::U32);
    let matrix = |b: &Builder| b.tensor("m", &Type::U32, 2);
    refused("`x` is read-only", |b| {
        b.store(first(b, input(b)), b.constant(1u32))
    });
    refused("`x` is read-only", |b| {
        _ = b.atomic_load(first(b, input(b)))
    });
    refused("`x` is a whole buffer", |b| _ = b.load(input(b)));
    refused("not a tensor", |b| _ = b.shape(input(b), 0));
    refused("no axis 2", |b| _ = b.stride(matrix(b), 2));
    refused("indexed by 0 coordinates", |b| {
        _ = b.element(matrix(b), &[])
    });
    refused("cannot be an element", |b| {
        _ = b.buffer("flags", &Type::BOOL)
    });
    refused("in shared memory", |b| {
        _ = b.atomic_load(b.variable(b.constant(1u32)))
    });
    refused("no atomic `Xor` on `f32`", |b| {
        let sum = first(b, b.shared("sum", &Type::F32, 1));
        b.atomic_update(BinaryOp::Xor, sum, b.constant(1f32));
    });
}

#[test]
fn calls_are_checked_against_the_closure() {
    let double = device_fn!(|x: f32| x * 2.0);
    let input = |b: &Builder| b.borrow(b.buffer("x", &Type::U32));
    refused("takes 1 arguments, but was given 0", |b| {
        _ = b.call(double, &[])
    });
    refused("argument 0 must be `f32`", |b| {
        _ = b.call(double, &[varying(b)])
    });
    refused("only be an argument of `call`", |b| {
        _ = b.variable(input(b))
    });
    refused("a slice is needed", |b| {
        _ = b.call(device_fn!(|x: &[u32]| x[0]), &[varying(b)])
    });
    refused("must be `u8`, but are `u32`", |b| {
        _ = b.call(device_fn!(|x: &[u8]| x[0]), &[input(b)])
    });
    refused("`x` is read-only", |b| {
        _ = b.call(device_fn!(|x: &mut [u32]| x[0] = 1), &[input(b)])
    });
    refused("read-only buffer", |b| {
        b.call(device_fn!(|x: &[Atomic<u32>]| x[0].store(1)), &[input(b)]);
    });
    refused("borrows the same array", |b| {
        let x = b.borrow(b.buffer_mut("x", &Type::U32));
        b.call(
            device_fn!(|to: &mut [u32], from: &[u32]| to[0] = from[1]),
            &[x, x],
        );
    });
    refused("comptime code panicked: no such number", |b| {
        let broken = device_fn!(|| comptime!("".parse::<u32>().expect("no such number")));
        _ = catch_unwind(AssertUnwindSafe(|| b.call(broken, &[])));
    });
    refused("is an enum", |b| _ = b.call(device_fn!(|| Some(1u8)), &[]));
}

#[test]
fn control_flow_must_be_sound() {
    refused("divergent barrier", |b| {
        b.if_then(varying(b), || b.sync_cube())
    });
    refused("nothing leaves this loop", |b| {
        b.repeat(|_| b.block(|inner| b.leave(inner)))
    });
    let give_up = || resume_unwind(Box::new("gave up"));
    refused("builds the kernel panicked: gave up", |b| {
        b.block(|_| give_up())
    });
    refused("never ended", |b| {
        _ = catch_unwind(AssertUnwindSafe(|| b.block(|_| give_up())))
    });
}

#[test]
fn huge_kernels_meet_a_stated_limit() {
    fn nest(b: &Builder) {
        b.block(|_| nest(b));
    }
    refused("more than 1024 levels", nest);
    refused("at most 1024 parameters", |b| {
        (0..2000).for_each(|_| _ = b.scalar("n", &Type::U8))
    });
    refused("at most 1024 bytes", |b| {
        _ = b.scalar(&"n".repeat(1025), &Type::U8)
    });
    refused("at most 32 axes", |b| {
        _ = b.tensor("t", &Type::U8, usize::MAX)
    });
    refused("at most 4294967295 bytes", |b| {
        _ = b.shared("a", &Type::U8, usize::MAX)
    });
    refused("bytes of local arrays", |b| {
        _ = b.local("a", b.constant(0u8), 1 << 30)
    });
    refused("at most 256 numbers", |b| {
        _ = b.load(b.shared("a", &Type::U8, 257))
    });
    let greedy = open("interpreter").compile("greedy", 1, |b| {
        b.store(first(b, b.shared("a", &Type::U8, 1 << 30)), b.constant(0u8));
        b.load(first(b, b.shared("b", &Type::U8, 1)));
    });
    assert!(
        matches!(greedy, Err(Error::Unsupported { .. })),
        "{greedy:?}"
    );
}
