//! A fault tells how the code got there, which unit it was, what it indexed and an assertion's values.

use gridlane::prelude::*;
use gridlane::{CallSite, Fault, FaultKind, Result};
use gridlane_conformance::on_every_device;

use super::{assert_mentions, fault_of, text_at};

on_every_device!(
    a_fault_has_the_calls_that_led_to_it,
    a_fault_names_its_unit_and_cube,
    a_fault_names_what_was_indexed,
    an_assertion_shows_its_values,
    a_message_may_hold_what_a_kernel_cannot_show,
);

#[device]
fn pick(items: &[u32], at: usize) -> u32 {
    items[at]
}

#[device]
fn pick_twice(items: &[u32], first: usize, second: usize) -> u32 {
    let one = pick(items, first);
    let other = pick(items, second);
    one + other
}

#[kernel]
fn calls(x: &[u32], out: &mut [u32], at: [usize; 4], f: impl Fn(usize) -> usize) {
    let direct = pick_twice(x, at[0], at[1]);
    let closure = |at| pick(x, at);
    let through = closure(at[2]);
    out[f(at[3])] = direct + through;
}

fn a_fault_has_the_calls_that_led_to_it(client: &Client) -> Result<()> {
    let x = client.create(&[1, 2])?;
    let launch = |out: &mut Buffer<u32>, at| {
        let f = device_fn!(|at: usize| 7 % (9 - at));
        calls::launch(client, Grid::new(1, 1), &x, out, at, f)
    };
    let chains: [&[&str]; 4] = [
        &["items[at]", "let one =", "let direct ="],
        &["items[at]", "let other =", "let direct ="],
        &["items[at]", "let closure =", "let through ="],
        &["let f = device_fn!", "out[f(at[3])] ="],
    ];
    for (bad, chain) in chains.into_iter().enumerate() {
        let (mut out, mut at) = (client.zeros(8)?, [0; 4]);
        at[bad] = 9;
        launch(&mut out, at)?;
        let fault = fault_of(client.sync());
        let places = [
            &[fault.location][..],
            &fault.callers,
            &[fault.launch.unwrap()],
        ]
        .concat();
        let starts = [chain, &["calls::launch("]].concat();
        assert_eq!(places.len(), starts.len(), "{fault}");
        for (place, start) in places.into_iter().zip(starts) {
            assert!(text_at(place).starts_with(start), "{fault}");
            assert_mentions(&fault, &[&place.to_string()]);
        }
    }

    let mut out = client.zeros(8)?;
    let graph = client.record(|| (0..3).try_for_each(|at| launch(&mut out, [at; 4])))?;
    client.replay(&graph)?;
    let fault = fault_of(client.sync());
    assert!(text_at(fault.launch.unwrap()).starts_with("calls::launch("));
    assert_eq!((fault.callers.len(), fault.unit), (2, Some([0; 3])));
    Ok(())
}

/// Launches from a closure, `depth` calls further in.
#[track_caller]
fn library(client: &Client, depth: u32) -> Result<()> {
    let _call = CallSite::enter();
    if depth > 0 {
        drop(CallSite::enter());
        return Some(depth - 1).map_or(Ok(()), |depth| library(client, depth));
    }
    let (x, mut out) = (client.zeros(1)?, client.zeros(2)?);
    (0..1)
        .try_for_each(|way| one_unit_faults::launch(client, Grid::new(1, 2), &x, &mut out, 0, way))
}

#[test]
fn a_fault_in_a_library_names_the_line_that_called_it() -> Result<()> {
    let client = gridlane_conformance::open("interpreter");
    let launch = || text_at(fault_of(client.sync()).launch.unwrap());
    library(&client, 2)?;
    assert_eq!(launch(), "library(&client, 2)?;");
    library(&client, 0)?;
    assert_eq!(launch(), "library(&client, 0)?;");
    Ok(())
}

/// Each way takes another path to the check on the CPU.
#[kernel]
fn one_unit_faults(x: &[u32], out: &mut [u32], culprit: usize, way: u32) {
    let me = CUBE_POS * CUBE_DIM + UNIT_POS;
    match way {
        0 => out[me] = x[me],
        1 => out[me] = x[usize::from(me == culprit) * culprit],
        2 if me == culprit => out[me] = x[culprit],
        3 => assert!(me != culprit),
        _ => {}
    }
}

fn a_fault_names_its_unit_and_cube(client: &Client) -> Result<()> {
    for (cubes, units) in [((3, 1, 1), (70, 1, 1)), ((2, 3, 2), (5, 3, 2))] {
        let count = |(x, y, z): (usize, usize, usize)| x * y * z;
        let place = |at: usize, (x, y, _): (usize, usize, usize)| {
            Some([at % x, at / x % y, at / x / y].map(|at| at as u32))
        };
        let all = count(cubes) * count(units);
        for (way, culprit) in [(0, all - 1), (1, 83), (2, 107), (2, all - 13), (3, all - 9)] {
            let (x, mut out) = (client.zeros(culprit)?, client.zeros(all)?);
            one_unit_faults::launch(client, Grid::new(cubes, units), &x, &mut out, culprit, way)?;
            let fault = fault_of(client.sync());
            assert_eq!(fault.unit, place(culprit % count(units), units), "{fault}");
            assert_eq!(fault.cube, place(culprit / count(units), cubes), "{fault}");
            if (culprit, cubes.1) == (83, 1) {
                assert_mentions(&fault, &["unit 13 of cube 1"]);
            }
        }
    }
    Ok(())
}

const PRIMES: [u32; 3] = [2, 3, 5];

#[kernel]
fn indexes(words: &[u32], matrix: &Tensor<u32>, out: &mut [u32], which: u32, at: usize) {
    let mut tile = Shared::<u32>::new(4);
    let mut counts = [which; 5];
    let pairs = [[which; 2]; 2];
    tile[UNIT_POS] = 1;
    counts[UNIT_POS] += 1;
    out[0] = match which {
        0 => pick(&words[1..], at),
        1 => words[..at][0],
        2 => matrix[[0, at]],
        3 => pick(&tile, at),
        4 => pick(&counts, at),
        5 => pairs[1][at],
        6 => PRIMES[at],
        _ => words.split_at(at).0[0],
    };
}

fn a_fault_names_what_was_indexed(client: &Client) -> Result<()> {
    let words = client.zeros(4)?;
    let matrix = TensorBuffer::new(client.zeros(4)?, &[2, 2], &[2, 1])?;
    let names = [
        "words", "words", "matrix", "tile", "counts", "pairs", "PRIMES", "words",
    ];
    for (which, name) in (0..).zip(names) {
        let mut out = client.zeros(1)?;
        indexes::launch(client, Grid::new(1, 1), &words, &matrix, &mut out, which, 9)?;
        let fault = fault_of(client.sync());
        assert_eq!(fault.indexed.as_deref(), Some(name), "{fault}");
        assert_mentions(&fault, &[&format!("`{name}`")]);
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, DeviceEq, DeviceType)]
struct Point {
    x: f32,
    y: i8,
}

#[device]
fn twice(x: u32) -> u32 {
    2 * x
}

#[kernel]
fn asserts(x: &[u32], out: &mut [u32], which: u32, #[comptime] name: &str) {
    let i = UNIT_POS;
    let case = if i == 5 { which } else { 0 };
    let (mine, far) = (x[i], u64::MAX - i as u64);
    let point = Point {
        x: mine as f32 / 4.0,
        y: -(i as i8),
    };
    assert!(
        case != 1,
        "{mine} at {}, of {len} in {name}",
        i,
        len = x.len()
    );
    assert!(
        case != 2,
        "{far:#x} {0:>6.2} {1:+} {0:e} {2}",
        point.x,
        point.y,
        case == 2
    );
    // Only the unit that fails may read this: it is out of range for those below.
    assert!(case != 3, "{} then {}", x[i - 5], x[i] + 1);
    assert_eq!(mine + u32::from(case == 4), x[i]);
    assert_ne!(case, 5, "unit {i}");
    assert_eq!(Some(point), if case == 6 { None } else { Some(point) });
    assert_eq!([mine, case], [mine, if case == 7 { 0 } else { case }]);
    assert!(
        twice(case) != 16,
        "{} {:?}",
        twice(case),
        f16::from_f32(point.x)
    );
    match case {
        9 => panic!("{{{mine:03}}} {:?}", (i, [far, 1])),
        10 => unreachable!("{point:?}"),
        11 => out[i] = x.get(99).copied().expect(name),
        12 => out[i] = (if mine < 15 { Ok(mine) } else { Err(point.y) }).unwrap(),
        _ => out[i] = mine,
    }
}

#[track_caller]
fn message(fault: Fault) -> String {
    match fault.kind {
        FaultKind::Assertion(message) => message.to_string(),
        _ => panic!("{fault}"),
    }
}

fn an_assertion_shows_its_values(client: &Client) -> Result<()> {
    let x = client.create(Vec::from_iter(10..20))?;
    let launch =
        |out: &mut _, which| asserts::launch(client, Grid::new(1, 10), &x, out, which, "ten");
    let endings = [
        "assertion failed: 15 at 5, of 10 in ten",
        "0xfffffffffffffffa   3.75 -5 3.75e0 true",
        "10 then 16",
        "x[i]) (left: 16, right: 15)",
        "assertion failed: unit 5 (left: 5, right: 5)",
        "(left: Some(Point { x: 3.75, y: -5 }), right: None)",
        "(left: [15, 7], right: [15, 0])",
        "16 3.75",
        "panicked: {015} (5, [18446744073709551610, 1])",
        "Point { x: 3.75, y: -5 }",
        "ten",
        "`Result`: -5",
    ];
    for (which, ending) in (1..).zip(endings) {
        launch(&mut client.zeros(10)?, which)?;
        let message = message(fault_of(client.sync()));
        assert!(message.ends_with(ending), "{message}");
    }
    let mut out = client.zeros(10)?;
    launch(&mut out, 0)?;
    assert_eq!(client.read(&out)?, client.read(&x)?);
    Ok(())
}

fn on_the_host(x: u32) -> String {
    x.to_string()
}

#[kernel]
#[allow(clippy::to_string_in_format_args, reason = "it stands for host code")]
fn awkward(x: &[u32], which: u32) {
    let (first, width) = (x[0], 4);
    let many: [u32; 17] = std::array::from_fn(|at| x[at]);
    assert!(
        which != 0,
        "{} {first} {}",
        on_the_host(first),
        first.to_string()
    );
    assert!(which != 1, "{x:?} {many:?} {first:width$} {:.*}", 2, first);
    assert_eq!(x[..which as usize], x[1..3]);
}

fn a_message_may_hold_what_a_kernel_cannot_show(client: &Client) -> Result<()> {
    let x = client.create(Vec::from_iter(7..24))?;
    for (which, parts) in (0..).zip([
        ["{on_the_host", "} 7 {first"],
        ["{x} {many}", " 7 7"],
        ["(left: ..", "right: [8, 9])"],
    ]) {
        awkward::launch(client, Grid::new(1, 1), &x, which)?;
        assert_mentions(&message(fault_of(client.sync())), &parts);
    }
    Ok(())
}
