//! Kernels that are made at run time, with `gridlane::build`.

mod arguments;
mod closures;
mod code;
mod services;

use std::fmt::Debug;

use gridlane::build::{Argument, BinaryOp, Builder, CompareOp, Place, Program, Type, Value};
use gridlane::prelude::*;
use gridlane::{Error, Fault, Result};

const UNITS: usize = 64;

fn over(len: usize) -> Grid {
    Grid::new(len.div_ceil(UNITS), UNITS)
}

/// Has a unit for each item of `place` run `body`, with that item's index.
fn for_each(b: &Builder, place: Place, body: impl FnOnce(Value)) {
    let at = b.built_in(&ABSOLUTE_POS);
    b.if_then(b.compare(CompareOp::Lt, at, b.len(place)), || body(at));
}

fn add_into(b: &Builder, place: Place, amount: Value) {
    b.store(place, b.binary(BinaryOp::Add, b.load(place), amount));
}

/// `x[i] += amount`, for a buffer of `u32`.
fn add_constant(client: &Client, amount: u32) -> Result<Program> {
    client.compile(&format!("add {amount}"), UNITS, |b| {
        let x = b.buffer_mut("x", &Type::U32);
        for_each(b, x, |at| add_into(b, b.index(x, at), b.constant(amount)));
    })
}

fn run_on<T: Element + DeviceType>(
    client: &Client,
    program: &Program,
    x: &mut Buffer<T>,
) -> Result<()> {
    program.launch(client, over(x.len()), [Argument::buffer_mut(x)])
}

#[track_caller]
fn fault_of<T: Debug>(result: Result<T>) -> Fault {
    match result {
        Err(Error::Fault(fault)) => Fault::clone(&fault),
        other => panic!("expected a fault, but got {other:?}"),
    }
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "`{words}` is not in: {message}");
}
