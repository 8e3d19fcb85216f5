//! Closures and functions as values, in kernels and from the host.

use gridlane::prelude::*;

use crate::{agree_with_rust, client};

agree_with_rust!(
    named_functions,
    many_arguments,
    inferred_generics,
    standard_functions,
    generic_shifts,
    narrowing,
    fields_change_after_capture,
    fields_change_behind_a_reference,
    closures_change_captured_fields,
    fields_change_behind_a_field,
    values_are_replaced_around_closures,
    methods_that_hide_nothing,
);

#[device]
fn flip<I: Int>(x: I) -> I {
    !x
}

#[device]
fn twice<T>(x: T, function: impl Fn(T) -> T) -> T {
    function(function(x))
}

#[device]
fn named_functions(a: u32, b: u32) -> u32 {
    let [x, y] = [a, b].map(flip).map(Some).map(Option::unwrap);
    twice(x, u32::reverse_bits) ^ twice(y, |y| flip(y) / 2) ^ (0..3).fold(a, u32::wrapping_add)
}

#[device]
#[allow(clippy::too_many_arguments)]
fn weigh(a: u32, b: u8, c: &[u32], d: bool, e: f32, f: &mut u32, g: (u32, u32), h: i64) -> u32 {
    *f += 1;
    a ^ u32::from(b) ^ c[1] ^ u32::from(d) ^ e as u32 ^ g.1 ^ h as u32
}

#[device]
fn many_arguments(a: u32, b: u32) -> u32 {
    let mut calls = 0;
    weigh(a, 200, &[0, b], a < b, 2.5, &mut calls, (1, 64), -1) ^ calls
}

#[device]
fn counting<I: Int, const N: usize>() -> [I; N] {
    std::array::from_fn(I::from_usize)
}

#[device]
fn longer<'a, T>(first: &'a [T], second: &'a [T]) -> &'a [T] {
    if first.len() < second.len() {
        second
    } else {
        first
    }
}

#[device]
fn inferred_generics(a: u32, b: u32) -> u32 {
    let (three, five): ([u32; 3], _) = (counting(), counting::<_, 5>());
    let chosen = longer(&three, &five[..a as usize % 6]);
    chosen[b as usize % chosen.len()]
}

/// Not the standard library's, whose name it has.
#[device]
fn replace(x: u32) -> u32 {
    x ^ 1
}

#[device]
fn standard_functions(a: u32, b: u32) -> u32 {
    use std::cmp::{self, min};
    use std::{iter::zip, mem::swap};

    let (mut x, mut y) = (min(a, 9), replace(b));
    swap(&mut x, &mut y);
    let old = std::mem::replace(&mut y, 3);
    let products = zip([x, y], 1..).map(|(item, factor)| item.wrapping_mul(factor));
    products.fold(old, cmp::max)
}

#[device]
fn halve_and_fold<I: Int>(x: I) -> I {
    let mut half = x >> 1;
    half ^= x.swap_bytes();
    half % I::from_u32(100).max(I::ONE)
}

#[device]
fn generic_shifts(a: u32, b: u32) -> u32 {
    halve_and_fold(a) ^ halve_and_fold(b as i16) as u32
}

#[device]
fn narrowing(a: u32, b: u32) -> u32 {
    let signed: Option<i32> = b.try_into().ok();
    let widened = match u64::try_from(b as i8) {
        Ok(value) => value as u32,
        Err(_) => 1000,
    };
    u32::from(u8::try_from(a).unwrap_or(77)) ^ signed.unwrap_or(-5) as u32 ^ widened << 8
}

#[derive(Clone, Copy, DeviceType)]
struct Line {
    slope: f32,
    base: f32,
}

#[kernel]
fn combine<T, Combine>(x: &[T], y: &mut [T], combine: Combine)
where
    T: Numeric,
    Combine: Fn(T, T) -> T,
{
    y[UNIT_POS] = combine(x[UNIT_POS], y[UNIT_POS]);
}

#[test]
fn a_host_closure_passes_its_captures_at_each_launch() {
    let (client, grid) = (client(), Grid::new(1, 2));
    let (x, mut y) = (
        client.create(&[1.0f32, 2.0]).unwrap(),
        client.zeros(2).unwrap(),
    );
    for (slope, negate) in [(10.0, false), (100.0, true)] {
        let line = Line { slope, base: 0.5 };
        let function = device_fn!(|x: f32, y| {
            let value = line.slope * x + line.base;
            if negate { y - value } else { y + value }
        });
        combine::launch(&client, grid, &x, &mut y, function).unwrap();
    }
    assert_eq!(client.read(&y).unwrap(), [-90.0, -180.0]);
    combine::launch(
        &client,
        grid,
        &x,
        &mut y,
        device_fn!(|x, y| twice(x, |x| x * y)),
    )
    .unwrap();
    assert_eq!(client.read(&y).unwrap(), [8100.0, 64800.0]);
}

#[test]
fn a_closure_in_generic_code_is_compiled_for_each_type() {
    fn scaled<T: Numeric + Element>(factor: T) -> T {
        let client = client();
        let (x, mut y) = (
            client.create(&[T::from_u32(3)]).unwrap(),
            client.zeros(1).unwrap(),
        );
        let function = device_fn!(|x: T, _| x * factor + T::ONE);
        combine::launch(&client, Grid::new(1, 1), &x, &mut y, function).unwrap();
        client.read(&y).unwrap()[0]
    }
    assert_eq!((scaled(2u32), scaled(-2i32), scaled(0.5f64)), (7, -5, 2.5));
}

#[derive(Clone, Copy, DeviceType)]
struct Cursor<'a> {
    rest: &'a [u32],
    mark: &'a u32,
}

#[device]
impl Cursor<'_> {
    fn pop(&mut self) -> u32 {
        let (rest, first) = (self.rest, || self.rest[0]);
        self.rest = &rest[1..];
        first()
    }
}

#[device]
fn fields_change_after_capture(a: u32, b: u32) -> u32 {
    let (all, mut total) = ([a, b, 5, 9], 0u32);
    let mut pair = (&all[..], &b);
    for _ in 0..a % 4 {
        let earlier = || pair.0[0] ^ (*pair.1 / 2);
        pair.0 = &pair.0[1..];
        pair.1 = &pair.0[0];
        total = total.rotate_left(7) ^ earlier();
    }
    total ^ *pair.1
}

#[device]
fn fields_change_behind_a_reference(a: u32, b: u32) -> u32 {
    let all = [a, b, 5];
    let mut cursor = Cursor {
        rest: &all,
        mark: &a,
    };
    cursor.pop() ^ cursor.pop().rotate_left(9) ^ cursor.rest[0]
}

#[device]
fn closures_change_captured_fields(a: u32, b: u32) -> u32 {
    let all = [a, b, 5, 9];
    let mut cursor = Cursor {
        rest: &all,
        mark: &a,
    };
    let mut step = || {
        cursor.rest = &cursor.rest[1..];
        cursor.rest[0] ^ (*cursor.mark / 2)
    };
    cursor.mark = &b;
    let total = (0..b % 4).fold(0u32, |total, _| total.rotate_left(7) ^ step());
    total ^ cursor.rest[0].rotate_left(3) ^ *cursor.mark
}

#[derive(DeviceType)]
struct Reader<'a, 'b> {
    cursor: &'a mut Cursor<'b>,
}

#[device]
fn fields_change_behind_a_field(a: u32, b: u32) -> u32 {
    let (all, mut total) = ([a, b, 5, 9, 11], 0u32);
    let mut first = Cursor {
        rest: &all,
        mark: &a,
    };
    let mut second = Cursor {
        rest: &all[1..],
        mark: &b,
    };
    let fixed = Reader { cursor: &mut first };
    let old = || fixed.cursor.rest[0];
    fixed.cursor.rest = &all[2..];
    total ^= old();

    let mut reader = Reader { cursor: &mut first };
    if b % 2 == 1 {
        reader.cursor = &mut second;
    }
    for _ in 0..a % 3 {
        let old = || reader.cursor.rest[0];
        reader.cursor.rest = &reader.cursor.rest[1..];
        total = total.rotate_left(7) ^ old();
    }
    let mut rewind = || reader.cursor.rest = &all[1..];
    if a > b {
        rewind();
    }
    total ^ first.rest[0].rotate_left(3) ^ second.rest[0].rotate_left(11)
}

#[derive(DeviceType)]
struct Token(u32);

#[device]
impl Token {
    fn spend(self) -> u32 {
        self.0
    }
}

#[device]
fn values_are_replaced_around_closures(a: u32, b: u32) -> u32 {
    let (mut purse, mut total) = ((Token(a), 1u32), 0u32);
    for round in 0..b % 4 {
        let peek = || purse.0.0;
        purse.1 = round;
        total = total.rotate_left(5) ^ peek();
        purse.0 = Token(total ^ b);
    }
    let mut token = purse.0;
    let pay = move || token.spend();
    token = Token(7);
    let mut renew = || token = Token(token.0 ^ b);
    renew();
    renew();
    renew();
    total ^ pay().rotate_left(9) ^ token.spend() ^ purse.1
}

#[derive(Clone, Copy, Default, DeviceType)]
struct Boxed<T>(T);

#[device]
trait Weight {
    fn weight(&self) -> u32;
}

#[device]
impl<T: Int> Weight for Boxed<T> {
    fn weight(&self) -> u32 {
        self.0.count_ones()
    }
}

#[device]
impl<T: Int> Boxed<T> {
    fn weight(&self) -> u32 {
        self.0.count_zeros()
    }
}

#[device]
impl Weight for Cursor<'_> {
    fn weight(&self) -> u32 {
        *self.mark
    }
}

#[device]
trait Sign {
    fn signum(self) -> Self;
}

/// Only the signed integers have one already.
#[device]
impl Sign for u32 {
    fn signum(self) -> Self {
        self >> 31
    }
}

#[device]
#[allow(clippy::clone_on_copy)]
fn methods_that_hide_nothing(a: u32, b: u32) -> u32 {
    let (boxed, cursor) = (
        Boxed(a).clone(),
        Cursor {
            rest: &[],
            mark: &b,
        },
    );
    let own = boxed.weight() + (Boxed::weight(&boxed) << 8) + Boxed::<u32>::default().0;
    own ^ Weight::weight(&boxed) << 16 ^ cursor.weight() ^ a.signum() << 24
}
