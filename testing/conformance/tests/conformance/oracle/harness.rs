//! Turns a list of functions into one kernel, and compares its results with plain Rust's.

use std::cell::Cell;
use std::fmt::Debug;
use std::panic;
use std::sync::Once;

use gridlane::prelude::*;
use gridlane::{Error, Result};
use gridlane_conformance::has_loose_floats;

/// Declares functions that share a signature, and `group()`, which lists them.
macro_rules! functions {
    (fn $(<$generic:ident: $bound:ident>)?($a:ident, $b:ident, $c:ident: $input:ty) -> $output:ty; $($name:ident $body:tt)*) => {
        functions!(@all [$($generic: $bound + Element)?] [$a $b $c $input, $output] $($name $body)*);
    };
    (@one [$($generics:tt)*] [$a:ident $b:ident $c:ident $input:ty, $output:ty] $name:ident $body:tt) => {
        #[device]
        fn $name<$($generics)*>($a: $input, $b: $input, $c: $input) -> $output $body
    };
    (@all $generics:tt $signature:tt $($name:ident $body:tt)*) => {
        $(functions!(@one $generics $signature $name $body);)*
        functions!(@kernel $generics $signature $($name)*);
    };
    (@kernel [$($generics:tt)*] [$a:ident $b:ident $c:ident $input:ty, $output:ty] $($name:ident)*) => {
        #[kernel]
        fn sweep<$($generics)*>(
            inputs: &[[$input; 3]],
            wanted: &[u32],
            out: &mut [$output],
            #[comptime] chosen: u128,
            #[comptime] folded: bool,
            #[comptime] x: $input,
            #[comptime] y: $input,
            #[comptime] z: $input,
        ) {
            if ABSOLUTE_POS >= inputs.len() {
                return;
            }
            let [a, b, c] = inputs[ABSOLUTE_POS];
            let (a, b, c) = if folded { (x, y, z) } else { (a, b, c) };
            let chosen: [u64; 2] = comptime!([chosen as u64, (chosen >> 64) as u64]);
            let at = (0, ABSOLUTE_POS);
            $(
                if crate::oracle::harness::is_due(&chosen, wanted, at) {
                    out[at.1] = $name(a, b, c);
                }
                let at = crate::oracle::harness::next(at, inputs.len());
            )*
        }

        pub fn group<$($generics)*>() -> crate::oracle::harness::Group<$input, $output> {
            crate::oracle::harness::Group {
                functions: vec![$((stringify!($name), $name)),*],
                launch: sweep::launch,
                is_unspecified: |_, _| false,
                is_tolerable: |_, _, _, _| false,
            }
        }
    };
}

/// `at` is a function's number, and the cell for its result in this unit.
#[device]
pub fn is_due(chosen: &[u64; 2], wanted: &[u32], at: (usize, usize)) -> bool {
    chosen[at.0 / 64] >> (at.0 % 64) & 1 == 1 && wanted[at.1] != 0
}

#[device]
pub fn next(at: (usize, usize), inputs: usize) -> (usize, usize) {
    (at.0 + 1, at.1 + inputs)
}

pub type Function<T, R> = fn(T, T, T) -> R;
type Launcher<T, R> = fn(
    &Client,
    Grid,
    &Buffer<[T; 3]>,
    &Buffer<u32>,
    &mut Buffer<R>,
    u128,
    bool,
    T,
    T,
    T,
) -> Result<()>;

pub struct Group<T: Element, R: Element> {
    pub functions: Vec<(&'static str, Function<T, R>)>,
    pub launch: Launcher<T, R>,
    /// Whether the device promises nothing for the named function on this input.
    pub is_unspecified: fn(&str, [T; 3]) -> bool,
    /// Whether a device with loose floats may give this result, which is not Rust's.
    pub is_tolerable: fn(&str, Function<T, R>, [T; 3], R) -> bool,
}

/// What the compilers can know of the arguments. Each takes its own path through them.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Arguments {
    Varying,
    Uniform,
    Constant,
}

const ALL: u128 = u128::MAX;

impl<T: Numeric + Element, R: Outcome> Group<T, R> {
    /// Compares every function on every input, with floats at most `ulps` apart.
    pub fn check(&self, client: &Client, inputs: &[[T; 3]], ulps: u64) {
        assert!(self.functions.len() <= 128);
        let sample = |count: usize| -> Vec<[T; 3]> {
            let mut random = fastrand::Rng::with_seed(1);
            (0..count)
                .map(|_| inputs[random.usize(..inputs.len())])
                .collect()
        };
        let expected = self.in_plain_rust(inputs);
        let mut failures = self.compare(client, inputs, &expected, Arguments::Varying, ulps);
        if failures.is_empty() {
            failures = self.missing_faults(client, inputs, &expected);
        }
        // Folding is the same for every device, and only the CPU has other code for uniform values.
        // That code is costly to compile, and is tried at one width.
        let (arguments, batches) = match client.properties().engine.as_str() {
            "interpreter" => (
                Arguments::Constant,
                sample(4).into_iter().map(|one| vec![one]).collect(),
            ),
            _ if client.properties().id == "cpu" && size_of::<T>() == 4 => {
                (Arguments::Uniform, vec![inputs.to_vec()])
            }
            _ => (Arguments::Varying, vec![]),
        };
        for inputs in batches {
            let expected = self.in_plain_rust(&inputs);
            failures.extend(self.compare(client, &inputs, &expected, arguments, ulps));
        }
        let input = std::any::type_name::<T>();
        assert!(failures.is_empty(), "on {input}:\n{}", failures.join("\n"));
    }

    /// Each function's result for each input, or `None` where it panics.
    fn in_plain_rust(&self, inputs: &[[T; 3]]) -> Vec<Option<R>> {
        let each = |&(_, function): &(_, Function<T, R>)| {
            inputs
                .iter()
                .map(move |&[a, b, c]| unless_it_panics(|| function(a, b, c)))
        };
        self.functions.iter().flat_map(each).collect()
    }

    fn run(
        &self,
        client: &Client,
        inputs: &[[T; 3]],
        wanted: &[u32],
        chosen: u128,
        arguments: Arguments,
    ) -> Result<Vec<R>> {
        let units = if arguments == Arguments::Varying {
            64
        } else {
            1
        };
        let grid = Grid::new(inputs.len().div_ceil(units), units);
        let folded = arguments == Arguments::Constant;
        let [x, y, z] = if folded { inputs[0] } else { [T::ZERO; 3] };
        let mut out = client.zeros(wanted.len())?;
        let (inputs, wanted) = (client.create(inputs)?, client.create(wanted)?);
        (self.launch)(
            client, grid, &inputs, &wanted, &mut out, chosen, folded, x, y, z,
        )?;
        client.sync()?;
        client.read(&out)
    }

    fn compare(
        &self,
        client: &Client,
        inputs: &[[T; 3]],
        expected: &[Option<R>],
        arguments: Arguments,
        ulps: u64,
    ) -> Vec<String> {
        let wanted: Vec<u32> = expected
            .iter()
            .map(|result| result.is_some().into())
            .collect();
        let together = self.run(client, inputs, &wanted, ALL, arguments);
        if let Err(error @ Error::Unsupported { .. }) = &together {
            return vec![error.to_string()];
        }
        let (mut failures, is_loose) = (Vec::new(), has_loose_floats(client));
        for (number, &(name, function)) in self.functions.iter().enumerate() {
            // One function that is refused must not hide the others' results.
            let alone = together
                .is_err()
                .then(|| self.run(client, inputs, &wanted, 1 << number, arguments));
            let found = match alone.as_ref().unwrap_or(&together) {
                Ok(found) => &found[number * inputs.len()..],
                Err(error) => {
                    failures.push(format!("{name}, {arguments:?}: {error}"));
                    continue;
                }
            };
            let rows = inputs
                .iter()
                .zip(found)
                .zip(&expected[number * inputs.len()..]);
            let rows = rows.filter(|((input, _), _)| !(self.is_unspecified)(name, **input));
            let mut wrong = rows.filter_map(|((input, found), expected)| {
                let expected = expected.filter(|&expected| !found.agrees(expected, ulps))?;
                if is_loose && (self.is_tolerable)(name, function, *input, *found) {
                    return None;
                }
                Some(format!(
                    "{name}{input:?}, {arguments:?}: {found:?}, but Rust gives {expected:?}"
                ))
            });
            failures.extend(
                wrong
                    .next()
                    .map(|first| format!("{first} ({} more)", wrong.count())),
            );
        }
        if let (Err(error), true) = (together, failures.is_empty()) {
            failures.push(format!("all together, {arguments:?}: {error}"));
        }
        failures
    }

    /// Tries the first and the last input on which each function panics.
    fn missing_faults(
        &self,
        client: &Client,
        inputs: &[[T; 3]],
        expected: &[Option<R>],
    ) -> Vec<String> {
        let mut failures = Vec::new();
        for (number, results) in expected.chunks(inputs.len()).enumerate() {
            let name = self.functions[number].0;
            assert!(
                results.iter().any(Option::is_some),
                "`{name}` always panics"
            );
            let mut panics = inputs
                .iter()
                .zip(results)
                .filter(|(_, result)| result.is_none());
            for (&input, _) in [panics.next(), panics.next_back()].into_iter().flatten() {
                let wanted = Vec::from_iter(
                    (0..self.functions.len()).map(|other| u32::from(other == number)),
                );
                let found = self.run(client, &[input], &wanted, ALL, Arguments::Varying);
                if !matches!(found, Err(Error::Fault(_))) {
                    let found = found.map(|found| found[number]);
                    failures.push(format!("{name}{input:?}: {found:?}, but Rust panics"));
                }
            }
        }
        failures
    }
}

#[cfg(target_family = "wasm")]
use gridlane_conformance::browser::unless_it_panics;

#[cfg(not(target_family = "wasm"))]
fn unless_it_panics<R>(call: impl FnOnce() -> R) -> Option<R> {
    thread_local!(static EXPECTED: Cell<bool> = const { Cell::new(false) });
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !EXPECTED.get() {
                usual(panic);
            }
        }));
    });
    EXPECTED.set(true);
    let result = panic::catch_unwind(panic::AssertUnwindSafe(call));
    EXPECTED.set(false);
    result.ok()
}

/// Every pair of `edges`, each with a third of them.
pub fn pairs<T: Copy>(edges: &[T]) -> Vec<[T; 3]> {
    let mut random = fastrand::Rng::with_seed(2);
    let pairs = edges
        .iter()
        .flat_map(|&a| edges.iter().map(move |&b| (a, b)));
    pairs
        .map(|(a, b)| [a, b, edges[random.usize(..edges.len())]])
        .collect()
}

/// Makes a test on every device of each module of functions on `i32`.
macro_rules! on_small_numbers {
    ($($test:ident: $module:ident),* $(,)?) => {
        gridlane_conformance::on_every_device!($($test),*);
        $(fn $test(client: &Client) {
            let edges = [0, 1, 2, 3, 4, 5, 7, 10, 100, -1, -2, -7, i32::MAX, i32::MIN];
            $module::group().check(client, &crate::oracle::harness::pairs(&edges), 0);
        })*
    };
}

/// A result that can be compared with Rust's.
pub trait Outcome: Element + Debug {
    fn agrees(self, expected: Self, ulps: u64) -> bool;
}

macro_rules! outcomes {
    ($($int:ty)*; $($float:ty)*) => {
        $(impl Outcome for $int {
            fn agrees(self, expected: Self, _: u64) -> bool {
                self == expected
            }
        })*
        $(impl Outcome for $float {
            /// All NaNs are alike, and the two zeros are not.
            fn agrees(self, expected: Self, ulps: u64) -> bool {
                if self.is_nan() || expected.is_nan() {
                    return self.is_nan() == expected.is_nan();
                }
                u64::from(self.to_bits().abs_diff(expected.to_bits())) <= ulps
            }
        })*
    };
}

outcomes!(u8 u16 u32 u64 i8 i16 i32 i64; f16 bf16 f32 f64);

impl<R: Outcome, const N: usize> Outcome for [R; N] {
    fn agrees(self, expected: Self, ulps: u64) -> bool {
        self.into_iter()
            .zip(expected)
            .all(|(found, expected)| found.agrees(expected, ulps))
    }
}

/// Folds a number into a running result, so that both the items and their order count.
#[device]
pub fn mix(so_far: i32, item: i32) -> i32 {
    so_far * 31 + item + 1
}

#[device]
pub fn digest(items: &[i32]) -> i32 {
    let mut result = 0;
    for &item in items {
        result = mix(result, item);
    }
    result
}

/// Notes in `log` that an operand was evaluated.
#[device]
pub fn noted<T>(log: &mut i32, step: i32, value: T) -> T {
    *log = *log * 10 + step;
    value
}
