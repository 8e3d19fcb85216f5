//! Closures that are built at run time, for kernels that are written in Rust.

use gridlane_conformance::{on_every_device, open};

use super::*;

on_every_device!(a_built_closure_gets_its_arguments_and_captures);

#[kernel]
fn apply(x: &mut [f32], function: impl Fn(f32, [f32; 2]) -> f32) {
    if ABSOLUTE_POS < x.len() {
        let once = function(x[ABSOLUTE_POS], [1.0, 2.0]);
        x[ABSOLUTE_POS] = function(once, [3.0, 4.0]);
    }
}

fn applied<F>(client: &Client, write: &'static F, captured: f32) -> Result<Vec<f32>>
where
    F: Fn(&Builder, &[Value], Value) -> Value + Sync,
{
    let mut x = client.create(&[-5.0f32, 5.0])?;
    apply::launch(client, over(2), &mut x, DeviceFn::built(write, captured))?;
    client.read(&x)
}

fn a_built_closure_gets_its_arguments_and_captures(client: &Client) -> Result<()> {
    let writer = |op: BinaryOp| -> &'static _ {
        Box::leak(Box::new(move |b: &Builder, arguments: &[Value], factor| {
            let x = b.variable(arguments[0]);
            b.if_then(
                b.compare(CompareOp::Gt, arguments[0], b.constant(0.0f32)),
                || {
                    b.store(x, b.binary(BinaryOp::Mul, arguments[0], factor));
                },
            );
            b.binary(op, b.load(x), b.extract(arguments[1], 1))
        }))
    };
    let [add, subtract] = [BinaryOp::Add, BinaryOp::Sub].map(writer);
    assert_eq!(applied(client, add, 2.0)?, [1.0, 28.0]);
    assert_eq!(applied(client, add, 3.0)?, [1.0, 55.0]);
    assert_eq!(applied(client, subtract, 2.0)?, [-11.0, 12.0]);
    // These have no size, and so may have one address.
    assert_eq!(applied(client, &|_, _, captured| captured, 7.0)?, [7.0; 2]);
    assert_eq!(applied(client, &|_, given, _| given[0], 7.0)?, [-5.0, 5.0]);
    Ok(())
}

#[test]
fn mistakes_in_a_built_closure_are_errors() {
    let client = &open("interpreter");
    assert_refused(
        applied(client, &|b, _, _| b.constant(1u32), 0.0),
        "the closure's result",
    );
    assert_refused(
        applied(client, &|b, _, _| b.scalar("x", &Type::F32), 0.0),
        "cannot declare",
    );
    assert_refused(applied(client, &|_, given, _| given[2], 0.0), "panicked");
}
