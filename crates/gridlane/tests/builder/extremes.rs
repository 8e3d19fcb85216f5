//! Kernels that are odd, but right.

use gridlane::build::{Argument, BinaryOp, Builder, CompareOp, Place, Type};
use gridlane::prelude::*;
use gridlane::{Error, Result};

use crate::open;

/// What one unit leaves in a word that starts as 5.
fn run(body: impl FnOnce(&Builder, Place) + Send) -> Result<u32> {
    let client = open("interpreter");
    let program = client.compile("extreme", 1, |b| {
        body(
            b,
            b.index(b.buffer_mut("x", &Type::U32), b.constant(0usize)),
        );
    })?;
    let mut x = client.create(&[5u32])?;
    program.launch(&client, Grid::new(1, 1), [Argument::buffer_mut(&mut x)])?;
    Ok(client.read(&x)?[0])
}

#[test]
fn branches_nest_as_deep_as_the_limit() -> Result<()> {
    fn nest(b: &Builder, word: Place, depth: u32) {
        let value = b.load(word);
        b.store(word, b.binary(BinaryOp::Add, value, b.constant(1u32)));
        if depth > 0 {
            let goes_on = b.compare(CompareOp::Ne, value, b.constant(0u32));
            b.if_then(goes_on, || nest(b, word, depth - 1));
        }
    }
    assert_eq!(run(|b, word| nest(b, word, 1024))?, 5 + 1025);
    Ok(())
}

#[test]
fn a_closure_that_never_returns_is_a_fault() {
    let outcome = run(|b, word| {
        let never = device_fn!(|x: u32| -> [u32; 2] { panic!("got {x}") });
        b.store(word, b.extract(b.call(never, &[b.load(word)]), 1));
    });
    let says_why = matches!(&outcome, Err(Error::Fault(it)) if it.to_string().contains("got 5"));
    assert!(says_why, "{outcome:?}");
}

#[test]
fn a_struct_may_hold_nothing_but_padding() -> Result<()> {
    let padding = Type::structure_at(&[], 8)?;
    let mixed = Type::structure(&[Type::array(&padding, 2)?, Type::of::<()>()?, Type::U32])?;
    let doubled = run(|b, word| {
        let nothing = b.compose(&padding, &[]);
        let pair = b.load(b.local("pair", nothing, 2));
        let copy = b.variable(b.compose(&mixed, &[pair, nothing, b.load(word)]));
        let slot = b.index(b.shared("slot", &mixed, 3), b.constant(2usize));
        b.store(slot, b.load(copy));
        let number = b.extract(b.load(slot), 2);
        b.store(word, b.binary(BinaryOp::Add, number, number));
    })?;
    assert_eq!(doubled, 10);
    Ok(())
}

#[test]
fn a_kernel_can_be_compiled_while_another_is_built() -> Result<()> {
    let outer = run(|b, word| {
        let inner = run(|b, word| b.store(word, b.constant(7u32)));
        b.store(word, b.constant(inner.unwrap()));
    })?;
    assert_eq!(outer, 7);
    Ok(())
}
