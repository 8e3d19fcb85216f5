//! Structs, traits, operators, generics, constants and comptime values.

use std::ops::{Add, AddAssign, Mul, Neg};

use gridlane::prelude::*;
use gridlane_conformance::elsewhere::{self, Complex, Norm};

use super::harness::{digest, mix};

on_small_numbers!(structs_and_traits: structs, generics_and_comptime: generics);

#[derive(Clone, Copy, Default, DeviceType, DeviceEq)]
struct Point {
    x: i32,
    y: i32,
}

#[device]
impl Point {
    const UNIT: Self = Self { x: 1, y: 1 };

    fn new(x: i32, y: i32) -> Self {
        Self { x, y }
    }

    fn show(&self) -> i32 {
        mix(self.x, self.y)
    }

    fn shift(&mut self, by: i32) -> &mut Self {
        self.x += by;
        self
    }

    fn flipped(mut self) -> Self {
        (self.x, self.y) = (self.y, self.x);
        self
    }

    /// Has the name of a method of numbers.
    fn max(self, _: i32) -> i32 {
        self.y
    }
}

mod structs {
    use super::*;

    #[derive(Clone, Copy, DeviceType)]
    struct Path {
        corners: [Point; 4],
        closed: bool,
    }

    #[derive(Clone, Copy, DeviceType)]
    struct Nothing;

    /// Equal if the last digits are.
    #[derive(Clone, Copy, DeviceType)]
    struct Digit(i32);

    #[device]
    impl PartialEq for Digit {
        fn eq(&self, other: &Self) -> bool {
            self.0 % 10 == other.0 % 10
        }
    }

    #[device]
    impl Add for Point {
        type Output = Self;
        fn add(self, other: Self) -> Self {
            Self::new(self.x + other.x, self.y - other.y)
        }
    }

    #[device]
    impl AddAssign<i32> for Point {
        fn add_assign(&mut self, more: i32) {
            self.y += more;
        }
    }

    #[device]
    impl Mul<Point> for i32 {
        type Output = Point;
        fn mul(self, point: Point) -> Point {
            Point::new(self * point.x, point.y)
        }
    }

    #[device]
    impl Neg for Point {
        type Output = i32;
        fn neg(self) -> i32 {
            -self.x
        }
    }

    #[device]
    impl From<Digit> for i32 {
        fn from(digit: Digit) -> i32 {
            digit.0 % 10
        }
    }

    #[device]
    trait Area {
        const SIDES: i32;
        fn area(&self) -> i32;
        fn cost(&self) -> i32 {
            self.area() * 2 + Self::SIDES
        }
    }

    #[device]
    impl Area for Point {
        const SIDES: i32 = 4;
        fn area(&self) -> i32 {
            self.x * self.y
        }
    }

    #[device]
    impl Area for i32 {
        const SIDES: i32 = 1;
        fn area(&self) -> i32 {
            *self
        }
        fn cost(&self) -> i32 {
            -self.area()
        }
    }

    #[device]
    impl<T: Area> Area for [T; 2] {
        const SIDES: i32 = 2 * T::SIDES;
        fn area(&self) -> i32 {
            self[0].area() + self[1].cost()
        }
    }

    #[device]
    trait Reducer {
        type State;
        fn start() -> Self::State;
        fn step(state: &mut Self::State, item: i32);
    }

    #[device]
    impl Reducer for Nothing {
        type State = (i32, i32);
        fn start() -> (i32, i32) {
            (0, i32::MIN)
        }
        fn step((count, top): &mut (i32, i32), item: i32) {
            *count += 1;
            *top = item.max(*top);
        }
    }

    #[device]
    fn reduce<R: Reducer>(items: &[i32]) -> R::State {
        let mut state = R::start();
        for &item in items {
            R::step(&mut state, item);
        }
        state
    }

    #[device]
    fn total_cost(first: &impl Area, second: impl Area) -> i32 {
        first.cost() + second.cost()
    }

    functions! {
        fn(a, b, c: i32) -> i32;

        fields { let mut p = Point { y: a, x: b }; p.x += p.y; p.y = c; p.show() }
        assignment_copies { let mut p = Point::new(a, b); let q = p; p.x = c; mix(p.show(), q.show()) }
        update_syntax { Point { x: a, ..Point::UNIT }.show() + Point { y: b, ..Default::default() }.show() }
        mutable_self { let mut p = Point::new(a, b); p.shift(c).shift(1); p.show() }
        self_by_value_is_a_copy { let p = Point::new(a, b); mix(p.flipped().show(), (&p).flipped().flipped().show()) }
        method_on_a_temporary { Point::new(a, b).shift(c).show() }
        method_by_its_path { let mut p = Point::new(a, b); Point::shift(&mut p, c); Point::show(&p) }
        method_named_like_a_built_in { Point::new(a, b).max(c) + a.max(c) }
        built_from_itself { let mut p = Point::new(a, b); for _ in 0..c & 3 { p = Point { x: p.y, y: p.x + p.y }; } p.show() }
        nested { let mut path = Path { corners: [Point::UNIT; 4], closed: a > 0 }; path.corners[(a & 3) as usize].shift(b); let copy = path; path.corners[1].y = c; copy.corners[1].show() + path.closed as i32 }
        array_of_nested { let mut all = [Path { corners: [Point::new(a, b); 4], closed: false }; 2]; all[(a & 1) as usize].corners[(b & 3) as usize].x = c; all[1].corners[2].show() }
        without_fields { let all = [(Nothing, a, ()), (Nothing, b, ())]; all[(c & 1) as usize].1 }
        derived_equality { (Point::new(a, b) == Point::new(b, a)) as i32 + 2 * ([Point::new(a, 1)] != [Point::UNIT]) as i32 }
        own_equality { (Digit(a) == Digit(b)) as i32 + 2 * (Digit(a) != Digit(c)) as i32 }
        own_operators { let mut p = Point::new(a, b) + 2 * Point::new(c, 1); p += a; p += 3; p.show() + -p }
        own_conversion { let x: i32 = Digit(a).into(); x + i32::from(Digit(b)) }
        provided_method { Point::new(a, b).cost() }
        overridden_method { a.cost() + Area::cost(&b) + <i32 as Area>::area(&c) }
        generic_impl { [Point::new(a, b), Point::UNIT].cost() + [[a, b], [c, 1]].cost() }
        impl_trait_parameters { total_cost(&a, Point::new(b, c)) }
        associated_type { let (count, top) = reduce::<Nothing>(&[a, b, c][..(a & 3) as usize]); mix(count, top) }
        helper_in_another_crate { elsewhere::lerp(a, b, c) }
        type_in_another_crate { let z = Complex { re: a, im: b } * Complex::real(c); mix(z.re, z.norm()) }
    }
}

mod generics {
    use super::*;

    const SIZE: usize = 3;
    const DERIVED: i32 = fibonacci(SIZE as u32 + 7);

    const fn fibonacci(n: u32) -> i32 {
        if n < 2 {
            n as i32
        } else {
            fibonacci(n - 1) + fibonacci(n - 2)
        }
    }

    #[derive(Clone, Copy, DeviceType)]
    struct Ring<T, const N: usize> {
        items: [T; N],
        next: usize,
    }

    #[device]
    impl<T: Numeric, const N: usize> Ring<T, N> {
        fn new() -> Self {
            Self {
                items: [T::ZERO; N],
                next: 0,
            }
        }

        fn push(&mut self, item: T) {
            self.items[self.next] = item;
            self.next = (self.next + 1) % N;
        }
    }

    #[device]
    fn dot<T: Numeric, const N: usize>(x: [T; N], y: [T; N]) -> T {
        let mut sum = T::ZERO;
        for i in 0..N {
            sum += x[i] * y[i];
        }
        sum
    }

    #[device]
    fn scaled<const BY: i32, const NEGATE: bool>(x: i32) -> i32 {
        if NEGATE { -x * BY } else { x * BY }
    }

    #[device]
    fn either<T>(first: bool, x: T, y: T) -> T {
        if first { x } else { y }
    }

    #[device]
    fn power(x: i32, #[comptime] exponent: u32) -> i32 {
        if exponent == 0 {
            1
        } else {
            x * power(x, exponent - 1)
        }
    }

    #[derive(Clone, Copy, PartialEq)]
    enum Mode {
        Plain,
        Offset(i32),
    }

    #[device]
    fn adjust(x: i32, #[comptime] mode: Mode) -> i32 {
        match mode {
            Mode::Plain => x,
            Mode::Offset(by) => x + by,
        }
    }

    macro_rules! with_its_own_x {
        ($name:ident, $x:ident, $value:expr) => {
            #[device]
            fn $name($x: i32) -> i32 {
                let x = 1000;
                $value * 2 + x
            }
        };
    }
    with_its_own_x!(hygienic, x, x + 1);

    functions! {
        fn(a, b, c: i32) -> i32;

        const_items { [a; SIZE][SIZE - 1] + DERIVED }
        const_items_in_blocks { const K: i32 = 2; let inner = { const K: i32 = 30; K * a }; inner + K * b + const { fibonacci(6) } }
        item_in_a_block_hides_a_constant { let outer = SIZE as i32; { const SIZE: usize = 10; outer + SIZE as i32 * a } }
        helper_in_a_block { #[device] fn inner(x: i32) -> i32 { x + 1 } inner(a) }
        one_function_at_two_types { dot([a, b], [c, 2]) + dot([a as u8; 3], [b as u8; 3]) as i32 + dot([0.5f32], [(c & 7) as f32]) as i32 }
        const_arguments { scaled::<3, false>(a) + scaled::<-5, true>(b) + scaled::<{ DERIVED + 1 }, false>(c) }
        unbounded_parameter { either(a > 0, Point::new(a, b), Point::UNIT).show() + *either(b > 0, &a, &c) + either(c > 0, None, Some(a)).unwrap_or(0) }
        generic_struct { let (mut short, mut long) = (Ring::<u8, 2>::new(), Ring::<i32, SIZE>::new()); for i in 0..a & 7 { short.push((b + i) as u8); long.push(c + i); } digest(&long.items) + short.items[0] as i32 }
        comptime_recursion { power(a, 5) + power(b, 0) }
        comptime_enum { adjust(a, comptime!(Mode::Plain)) + adjust(b, comptime!(Mode::Offset(4))) }
        comptime_block { let table = comptime! { let mut all = [0; 4]; all.iter_mut().zip(5..).for_each(|(x, n)| *x = fibonacci(n)); all }; table[(a & 3) as usize] }
        comptime_reads_variables { let (width, name) = (2 * 4, "lane"); a + comptime!(format!("{name}{width}").len() as i32 + width) }
        comptime_reads_an_unrolled_counter { let mut sum = 0; #[unroll] for i in 0..4u32 { sum = mix(sum, a * comptime!(fibonacci(i + 3))); } sum }
        macro_hygiene { hygienic(a) }
        raw_names { let r#loop = a; let r#x = b; r#loop - x }
    }
}
