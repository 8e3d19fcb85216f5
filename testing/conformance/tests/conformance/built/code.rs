//! What built code computes.

use gridlane::FaultKind;
use gridlane::build::{MathFn, MathFn2, Reduction, UnaryOp};
use gridlane_conformance::on_every_device;

use super::*;

on_every_device!(
    one_description_serves_every_element_type,
    maths_agrees_with_a_rust_kernel,
    loops_and_blocks_are_left_as_in_rust,
    shared_and_local_arrays_cross_a_barrier,
    atomics_lose_no_update,
    planes_exchange_values,
    structs_have_the_layout_that_was_declared,
    rust_functions_take_values_structs_and_slices,
    each_fault_names_its_place_and_touches_nothing,
    names_may_be_any_text,
);

fn one_description_serves_every_element_type(client: &Client) -> Result<()> {
    fn check<T: Numeric + Element>(
        client: &Client,
        ty: &Type,
        make: fn(u8) -> T,
        three: u64,
    ) -> Result<()> {
        let program = client.compile("scale", UNITS, |b| {
            let (x, factor) = (b.buffer_mut("x", ty), b.scalar("factor", ty));
            for_each(b, x, |at| {
                let scaled = b.binary(BinaryOp::Mul, b.load(b.index(x, at)), factor);
                let one = b.cast(b.constant(1.0f64), ty);
                b.store(b.index(x, at), b.binary(BinaryOp::Add, scaled, one));
            });
        })?;
        let x = client.create(Vec::from_iter((0..37).map(make)))?;
        let mut bytes = x.cast::<u8>()?;
        let arguments = [
            Argument::buffer_mut(&mut bytes).with_type(ty),
            Argument::scalar_bits(ty, three),
        ];
        program.launch(client, over(37), arguments)?;
        let expected = Vec::from_iter((0..37).map(|it| make(it * 3 + 1)));
        assert_eq!(client.read(&x)?, expected, "{ty}");
        Ok(())
    }
    check(client, &Type::U8, u8::from, 3)?;
    check(client, &Type::I16, i16::from, 3)?;
    check(client, &Type::U64, u64::from, 3)?;
    check(
        client,
        &Type::F16,
        f16::from,
        f16::from(3u8).to_bits().into(),
    )?;
    check(
        client,
        &Type::BF16,
        bf16::from,
        bf16::from(3u8).to_bits().into(),
    )?;
    check(client, &Type::F32, f32::from, 3f32.to_bits().into())
}

#[kernel]
fn maths<F: Float>(x: &mut [F]) {
    let v = x[ABSOLUTE_POS];
    let root = v.abs().sqrt();
    x[ABSOLUTE_POS] = root.mul_add(v.tanh(), root.powf(v).floor()).max(-v);
}

fn maths_agrees_with_a_rust_kernel(client: &Client) -> Result<()> {
    fn check<F: Float + Element>(client: &Client, make: fn(f32) -> F) -> Result<()> {
        let ty = Type::of::<F>()?;
        let program = client.compile("maths", UNITS, |b| {
            let item = b.index(b.buffer_mut("x", &ty), b.built_in(&ABSOLUTE_POS));
            let v = b.load(item);
            let root = b.unary(UnaryOp::Sqrt, b.unary(UnaryOp::Abs, v));
            let power = b.unary(UnaryOp::Floor, b.math2(MathFn2::Powf, root, v));
            let sum = b.mul_add(root, b.math(MathFn::Tanh, v), power);
            b.store(item, b.binary(BinaryOp::Max, sum, b.unary(UnaryOp::Neg, v)));
        })?;
        let data = Vec::from_iter((0..UNITS).map(|it| make(it as f32 * 0.13 - 3.0)));
        let (mut built, mut written) = (client.create(&data[..])?, client.create(&data[..])?);
        run_on(client, &program, &mut built)?;
        maths::launch(client, over(UNITS), &mut written)?;
        assert_eq!(client.read(&built)?, client.read(&written)?, "{ty}");
        Ok(())
    }
    check(client, f32::from)?;
    check(client, f16::from_f32)
}

fn loops_and_blocks_are_left_as_in_rust(client: &Client) -> Result<()> {
    fn in_rust(n: u32) -> u32 {
        if n == 5 {
            return n;
        }
        let skipped: u32 = (0..n.min(41)).filter(|step| step % 3 != 0).sum();
        let halvings = if n == 0 { 0 } else { n.ilog2() + 1 };
        skipped + halvings * if n % 2 == 1 { 1000 } else { 2000 }
    }
    let program = client.compile("control", UNITS, |b| {
        let x = b.buffer_mut("x", &Type::U32);
        let number = |it: u32| b.constant(it);
        let leave_if = |value, wanted, label| {
            let equal = b.compare(CompareOp::Eq, value, number(wanted));
            b.if_then(equal, || b.leave(label));
        };
        b.block(|kernel| {
            for_each(b, x, |at| {
                let (n, sum) = (b.load(b.index(x, at)), b.variable(number(0)));
                leave_if(n, 5, kernel);
                b.for_range(number(0), n, |step, all| {
                    leave_if(step, 41, all);
                    b.block(|round| {
                        leave_if(b.binary(BinaryOp::Rem, step, number(3)), 0, round);
                        add_into(b, sum, step);
                    });
                });
                let (rest, low_bit) = (b.variable(n), b.binary(BinaryOp::And, n, number(1)));
                b.repeat(|halving| {
                    leave_if(b.load(rest), 0, halving);
                    b.store(rest, b.binary(BinaryOp::Shr, b.load(rest), b.constant(1u8)));
                    b.if_else(
                        b.compare(CompareOp::Ne, low_bit, number(0)),
                        || add_into(b, sum, number(1000)),
                        || add_into(b, sum, number(2000)),
                    );
                });
                b.store(b.index(x, at), b.load(sum));
            });
        });
    })?;
    let mut x = client.create(Vec::from_iter(0..100u32))?;
    run_on(client, &program, &mut x)?;
    assert_eq!(client.read(&x)?, Vec::from_iter((0..100).map(in_rust)));
    Ok(())
}

fn shared_and_local_arrays_cross_a_barrier(client: &Client) -> Result<()> {
    let pair = Type::structure(&[Type::U32, Type::BOOL])?;
    let program = client.compile("mirror", UNITS, |b| {
        let item = b.index(b.buffer_mut("x", &Type::U32), b.built_in(&ABSOLUTE_POS));
        let (tile, unit) = (b.shared("tile", &pair, UNITS), b.built_in(&UNIT_POS));
        let is_low = b.compare(CompareOp::Lt, unit, b.constant(10usize));
        let own = b.local("own", b.constant(7u32), 100);
        b.store(b.index(own, unit), b.load(item));
        b.store(
            b.index(tile, unit),
            b.compose(&pair, &[b.load(item), is_low]),
        );
        b.sync_cube();
        let opposite = b.binary(BinaryOp::Sub, b.constant(UNITS - 1), unit);
        let other = b.load(b.index(tile, opposite));
        let (written, unwritten) = (b.index(own, unit), b.index(own, opposite));
        let chosen = b.select(b.extract(other, 1), b.load(written), b.load(unwritten));
        b.store(item, b.binary(BinaryOp::Add, b.extract(other, 0), chosen));
    })?;
    let mut x = client.create(Vec::from_iter(0..128u32))?;
    run_on(client, &program, &mut x)?;
    let expected = (0..128).map(|it| (it ^ 63) + if (it ^ 63) % 64 < 10 { it } else { 7 });
    assert_eq!(client.read(&x)?, Vec::from_iter(expected));
    Ok(())
}

fn atomics_lose_no_update(client: &Client) -> Result<()> {
    // Plain and atomic accesses meet in one array, and in one struct, as they cannot in a `#[kernel]`.
    let totals = Type::structure(&[Type::U32, Type::F32, Type::U32, Type::U32, Type::I32])?;
    let program = client.compile("totals", UNITS, |b| {
        let (zero, one) = (b.constant(0usize), b.constant(1u32));
        let totals = b.index(b.buffer_mut("totals", &totals), zero);
        let [count, sum, winners, owner, plain] = [0, 1, 2, 3, 4].map(|at| b.field(totals, at));
        let in_cube = b.index(b.shared("in_cube", &Type::U32, 1), zero);
        let is_first = |built_in| b.compare(CompareOp::Eq, b.built_in(built_in), zero);
        b.if_then(is_first(&UNIT_POS), || b.store(in_cube, b.constant(0u32)));
        b.sync_cube();
        b.atomic_update(BinaryOp::Add, in_cube, one);
        b.atomic_update(BinaryOp::Add, sum, b.constant(0.5f32));
        let old = b.atomic_compare_exchange(owner, b.constant(0u32), b.constant(9u32));
        let won = b.compare(CompareOp::Eq, old, b.constant(0u32));
        b.atomic_update(BinaryOp::Add, winners, b.cast(won, &Type::U32));
        b.sync_cube();
        b.if_then(is_first(&UNIT_POS), || {
            let all = b.load(in_cube);
            b.atomic_store(in_cube, one);
            let was_one = b.atomic_swap(in_cube, all);
            let product = b.binary(BinaryOp::Mul, was_one, b.atomic_load(in_cube));
            b.atomic_update(BinaryOp::Add, count, product);
        });
        b.if_then(is_first(&ABSOLUTE_POS), || {
            b.store(plain, b.constant(-1i32))
        });
    })?;
    let mut words = client.zeros::<u32>(5)?;
    let argument = Argument::buffer_mut(&mut words).with_type(&totals);
    program.launch(client, over(5 * UNITS), [argument])?;
    assert_eq!(
        client.read(&words)?,
        [320, 160f32.to_bits(), 1, 9, u32::MAX]
    );
    Ok(())
}

#[kernel]
fn exchange(out: &mut [[u32; 5]]) {
    let n = UNIT_POS as u32 * 7 % 11;
    out[UNIT_POS] = [
        plane_max(n),
        plane_inclusive_sum(n),
        plane_exclusive_sum(n),
        plane_ballot(n < 4) as u32,
        plane_shuffle(n, 1),
    ];
}

fn planes_exchange_values(client: &Client) -> Result<()> {
    let row = Type::array(&Type::U32, 5)?;
    let program = client.compile("exchange", UNITS, |b| {
        let unit = b.built_in(&UNIT_POS);
        let n = b.call(device_fn!(|unit: usize| unit as u32 * 7 % 11), &[unit]);
        let is_small = b.compare(CompareOp::Lt, n, b.constant(4u32));
        let results = [
            b.plane_reduce(Reduction::Max, n),
            b.plane_inclusive_scan(Reduction::Sum, n),
            b.plane_exclusive_scan(Reduction::Sum, n),
            b.cast(b.plane_ballot(is_small), &Type::U32),
            b.plane_shuffle(n, b.constant(1usize)),
        ];
        let out = b.buffer_mut("out", &row);
        b.store(b.index(out, unit), b.compose(&row, &results));
    })?;
    let (mut built, mut written) = (client.empty::<[u32; 5]>(UNITS)?, client.empty(UNITS)?);
    run_on(client, &program, &mut built)?;
    exchange::launch(client, over(UNITS), &mut written)?;
    assert_eq!(client.read(&built)?, client.read(&written)?);
    Ok(())
}

fn structs_have_the_layout_that_was_declared(client: &Client) -> Result<()> {
    // The fields are out of order, and bytes 2, 3 and 12 to 15 are padding.
    let fields = [(4, Type::array(&Type::F32, 2)?), (0, Type::U16)];
    let padded = Type::structure_at(&fields, 16)?;
    let program = client.compile("padded", UNITS, |b| {
        let x = b.buffer_mut("x", &padded);
        for_each(b, x, |at| {
            let copy = b.variable(b.load(b.index(x, at)));
            let which = b.cast(b.load(b.field(copy, 1)), &Type::USIZE);
            let float = b.index(b.field(copy, 0), which);
            b.store(float, b.bitcast(b.constant(0x4000_0000u32), &Type::F32));
            add_into(b, b.field(copy, 1), b.constant(0x10u16));
            b.store(b.index(x, at), b.load(copy));
        });
    })?;
    let mut words = client.create(&[0xAAAA_0001u32, 0, 0, 0xBB, 0xCCCC_0000, 0, 0, 0xDD])?;
    let argument = Argument::buffer_mut(&mut words).with_type(&padded);
    program.launch(client, over(2), [argument])?;
    let expected = [
        0xAAAA_0011,
        0,
        0x4000_0000,
        0xBB,
        0xCCCC_0010,
        0x4000_0000,
        0,
        0xDD,
    ];
    assert_eq!(client.read(&words)?, expected);
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, DeviceType, Element)]
#[repr(C)]
struct Particle {
    position: [f32; 2],
    mass: f32,
}

#[device]
fn heaviest(all: &[Particle]) -> Particle {
    let mut best = all[0];
    for particle in all {
        if particle.mass > best.mass {
            best = *particle;
        }
    }
    best
}

fn rust_functions_take_values_structs_and_slices(client: &Client) -> Result<()> {
    let (particle, shift) = (Type::of::<Particle>()?, 100.0f32);
    let program = client.compile("calls", 1, |b| {
        let (all, out) = (b.buffer("all", &particle), b.buffer_mut("out", &Type::F32));
        let calls = b.buffer_mut("calls", &Type::U32);
        let best = b.call(
            device_fn!(|all: &[Particle]| heaviest(all)),
            &[b.borrow(all)],
        );
        let moment = device_fn!(|it: Particle| (it.position[1] * it.mass + shift, it.mass));
        let both = b.call(moment, &[best]);
        let fill = device_fn!(|out: &mut [f32], value: f32| out[1..].fill(value));
        b.call(fill, &[b.borrow(out), b.extract(both, 0)]);
        b.store(b.index(out, b.constant(0usize)), b.extract(both, 1));
        let count = device_fn!(|calls: &[Atomic<u32>]| calls[0].fetch_add(3));
        b.call(count, &[b.borrow(calls)]);
    })?;
    let all = [(1.0, 2.0), (3.0, 5.0), (7.0, 4.0)].map(|(y, mass)| Particle {
        position: [0.0, y],
        mass,
    });
    let all = client.create(&all)?;
    let (mut out, mut calls) = (client.zeros::<f32>(3)?, client.zeros::<u32>(1)?);
    let arguments = [
        Argument::buffer(&all),
        Argument::buffer_mut(&mut out),
        Argument::buffer_mut(&mut calls),
    ];
    program.launch(client, Grid::new(1, 1), arguments)?;
    assert_eq!(client.read(&out)?, [5.0, 115.0, 115.0]);
    assert_eq!(client.read(&calls)?, [3]);
    Ok(())
}

fn each_fault_names_its_place_and_touches_nothing(client: &Client) -> Result<()> {
    let file = format!("made at {} time.txt", "run");
    let program = client.compile("faulty", 1, |b| {
        let (x, n) = (b.buffer_mut("x", &Type::U32), b.scalar("n", &Type::USIZE));
        let differs = |it: usize| b.compare(CompareOp::Ne, n, b.constant(it));
        b.set_location(&file, 1, 9);
        b.binary(BinaryOp::Div, n, n);
        b.set_location(&file, 2, 9);
        b.assert(differs(1), "n is one");
        b.set_location(&file, 3, 9);
        b.call(device_fn!(|n: usize| assert!(n != 2, "n is {n}")), &[n]);
        b.set_location(&file, 4, 9);
        b.store(b.index(x, n), b.constant(1u32));
    })?;
    let fault_for = |n: usize| {
        let whole = client.zeros::<u32>(128)?;
        let mut x = whole.slice(..64)?;
        let arguments = [Argument::buffer_mut(&mut x), Argument::scalar(n)];
        program.launch(client, Grid::new(1, 1), arguments)?;
        let fault = fault_of(client.read(&x));
        assert_eq!(client.read(&whole.slice(64..)?)?, [0; 64]);
        assert_eq!(fault.launch.map(|launch| launch.file), Some(file!()));
        Ok::<_, Error>(fault)
    };
    for (n, line, kind) in [
        (0, 1, FaultKind::DivisionByZero),
        (1, 2, FaultKind::Assertion("n is one".into())),
        (64, 4, FaultKind::IndexOutOfRange),
        (1 << (usize::BITS / 2), 4, FaultKind::IndexOutOfRange),
    ] {
        let fault = fault_for(n)?;
        let place = fault.location;
        assert_eq!((place.file, place.line, &fault.kind), (&*file, line, &kind));
        assert_eq!(fault.indexed.as_deref(), (line == 4).then_some("x"));
    }
    let in_rust = fault_for(2)?;
    assert_eq!(in_rust.location.file, file!());
    let callers = Vec::from_iter(in_rust.callers.iter().map(|it| (it.file, it.line)));
    assert_eq!(callers, [(&*file, 3)]);
    Ok(())
}

fn names_may_be_any_text(client: &Client) -> Result<()> {
    for name in ["", "main", "a \"b\"\n*/ \\ é\0/../x", &"n".repeat(1024)] {
        let program = client.compile(name, UNITS, |b| {
            b.set_location(name, 0, u32::MAX);
            let (x, amount) = (b.buffer_mut(name, &Type::U32), b.scalar(name, &Type::U32));
            let own = b.local(name, amount, UNITS);
            b.assert(b.compare(CompareOp::Ne, amount, b.constant(0u32)), name);
            for_each(b, x, |at| {
                add_into(b, b.index(x, at), b.load(b.index(own, at)))
            });
        })?;
        let mut x = client.create(&[1u32, 2])?;
        let arguments = [Argument::buffer_mut(&mut x), Argument::scalar(5u32)];
        program.launch(client, over(2), arguments)?;
        assert_eq!(client.read(&x)?, [6, 7], "{name:?}");
    }
    Ok(())
}
