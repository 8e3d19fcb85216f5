//! The kernels that the runtime's tests launch, each with its meaning on the host.

use gridlane::{Buffer, Client, Grid, Result};
use gridlane_ir::{BinaryOp, Builder, CompareOp, Memory, Position, Ty, Value};
use gridlane_runtime::launch::Launch;

fn load(b: &mut Builder, memory: Memory, index: Value) -> Value {
    let len = b.len(memory);
    b.check_index(index, len);
    b.load(memory, index, Ty::U32)
}

fn store(b: &mut Builder, memory: Memory, index: Value, value: Value) {
    let len = b.len(memory);
    b.check_index(index, len);
    b.store(memory, index, value);
}

/// Emits `body` for the units whose position is below the length of `out`.
fn for_each_element(b: &mut Builder, out: Memory, body: impl FnOnce(&mut Builder, Value)) {
    let (index, len) = (b.position(Position::AbsolutePos, None), b.len(out));
    let inside = b.compare(CompareOp::Lt, index, len);
    b.begin_if(inside);
    body(b, index);
    b.end_if();
}

pub fn mixed(x: u32, y: u32) -> u32 {
    x.wrapping_mul(3).wrapping_add(y)
}

/// `out[i] = mixed(x[i], y[i])`. It faults if an input is shorter than `out`.
pub fn mix_on(
    client: &Client,
    grid: Grid,
    [x, y]: [&Buffer<u32>; 2],
    out: &mut Buffer<u32>,
) -> Result<()> {
    let trace = |(): &(), mut b: Builder, _: &_| {
        let [x, y] = ["x", "y"].map(|name| b.buffer_arg(name, 4, 4, false));
        let out = b.buffer_arg("out", 4, 4, true);
        for_each_element(&mut b, out, |b, index| {
            let (x, y, three) = (load(b, x, index), load(b, y, index), b.constant(Ty::U32, 3));
            let scaled = b.binary(BinaryOp::Mul, x, three);
            let sum = b.binary(BinaryOp::Add, scaled, y);
            store(b, out, index, sum);
        });
        b
    };
    let mut launch = Launch::new(client, grid, true);
    // SAFETY: the key's type is this kernel's alone, and the kernel checks every index.
    unsafe {
        launch
            .buffer(x)
            .buffer(y)
            .buffer_mut(out)
            .submit("mix", (), trace)
    }
}

pub fn mix(client: &Client, inputs: [&Buffer<u32>; 2], out: &mut Buffer<u32>) -> Result<()> {
    mix_on(client, Grid::new(out.len().div_ceil(32), 32), inputs, out)
}

/// Faults on `out`, which is not empty, with the index `out.len() - 1` and that same length.
pub fn fault(client: &Client, out: &mut Buffer<u32>) -> Result<()> {
    let short = client.zeros(out.len() - 1)?;
    mix(client, [&short, &short], out)
}

pub fn hashed(value: u32, rounds: u32) -> u32 {
    (0..rounds).fold(value, |value, round| {
        (value ^ round).wrapping_mul(747_796_405)
    })
}

/// `out[i] = hashed(x[i], rounds)`, or in place with no `x`. It takes as long as `rounds` says.
pub fn hash(
    client: &Client,
    x: Option<&Buffer<u32>>,
    out: &mut Buffer<u32>,
    rounds: u32,
) -> Result<()> {
    let trace = |&in_place: &bool, mut b: Builder, _: &_| {
        let x = (!in_place).then(|| b.buffer_arg("x", 4, 4, false));
        let (out, rounds) = (b.buffer_arg("out", 4, 4, true), b.scalar_arg(Ty::U32));
        for_each_element(&mut b, out, |b, index| {
            let [zero, one, factor] = [0, 1, 747_796_405].map(|bits| b.constant(Ty::U32, bits));
            let first = load(b, x.unwrap_or(out), index);
            let (value, round) = (b.variable_from(first), b.variable_from(zero));
            let label = b.begin_loop();
            let (old, now) = (b.get(value), b.get(round));
            let done = b.compare(CompareOp::Ge, now, rounds);
            b.break_if(done, label);
            let stirred = b.binary(BinaryOp::Xor, old, now);
            let new = b.binary(BinaryOp::Mul, stirred, factor);
            let next = b.binary(BinaryOp::Add, now, one);
            b.set(value, new);
            b.set(round, next);
            b.end_loop();
            let last = b.get(value);
            store(b, out, index, last);
        });
        b
    };
    let mut launch = Launch::new(client, Grid::new(out.len(), 1), true);
    if let Some(x) = x {
        launch.buffer(x);
    }
    // SAFETY: the key decides the kernel, which checks every index.
    unsafe {
        launch
            .buffer_mut(out)
            .scalar(rounds.into())
            .submit("hash", x.is_none(), trace)
    }
}

/// Sets `out[0]` to `value`, which is compiled in, by way of `shared` words of shared memory.
/// `on_trace` is called whenever the kernel is traced.
pub fn constant(
    client: &Client,
    out: &mut Buffer<u32>,
    (value, shared): (u32, u64),
    on_trace: impl FnOnce(),
) -> Result<()> {
    let trace = |&(value, shared): &(u32, u64), mut b: Builder, _: &_| {
        on_trace();
        let (out, tile) = (
            b.buffer_arg("out", 4, 4, true),
            b.shared("tile", Ty::U32, shared),
        );
        let (index, value) = (
            b.position(Position::CubePos, None),
            b.constant(Ty::U32, value.into()),
        );
        store(&mut b, tile, index, value);
        b.barrier();
        let value = load(&mut b, tile, index);
        store(&mut b, out, index, value);
        b
    };
    let mut launch = Launch::new(client, Grid::new(1, 1), true);
    // SAFETY: the key decides the kernel, which checks every index.
    unsafe {
        launch
            .buffer_mut(out)
            .submit("constant", (value, shared), trace)
    }
}

/// Launches a kernel that needs more shared memory than the device has.
pub fn refused(client: &Client, out: &mut Buffer<u32>, on_trace: impl FnOnce()) -> Result<()> {
    constant(
        client,
        out,
        (1, client.properties().max_shared_bytes / 4 + 1),
        on_trace,
    )
}
