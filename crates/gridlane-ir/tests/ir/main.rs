//! The builder, the verifier, the passes and the uniformity analysis, through their public API.

mod barriers;
mod faults;
mod passes;
mod verifier;

use gridlane_ir::{Builder, CompareOp, Memory, Options, Position, SourceLoc, Ty, Value};

/// A kernel of 64 units with one writable `u32` buffer.
fn start() -> (Builder, Memory) {
    let mut b = Builder::new(
        "test",
        Options {
            cube_dim: [64, 1, 1],
            checked: true,
            fuse: false,
        },
    );
    let out = b.buffer_arg("out", 4, 4, true);
    (b, out)
}

fn at_line(b: &mut Builder, line: u32) {
    b.set_location(SourceLoc {
        file: "kernel.rs",
        line,
        column: 1,
    });
}

fn unit(b: &mut Builder) -> Value {
    b.position(Position::UnitPos, None)
}

fn below(b: &mut Builder, value: Value, bound: u64) -> Value {
    let bound = b.constant(b.ty(value), bound);
    b.compare(CompareOp::Lt, value, bound)
}

fn checked_store(b: &mut Builder, memory: Memory, index: Value, value: Value) {
    let (len, value) = (b.len(memory), b.cast(value, Ty::U32));
    b.check_index(index, len);
    b.store(memory, index, value);
}
