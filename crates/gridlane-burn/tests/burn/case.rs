//! Seeded operands, and the comparison of what two back ends make of them.

use std::ops::Range;

use burn_backend::tensor::{BoolTensor, FloatTensor, IntTensor};
use burn_backend::{
    Backend, BoolDType, DType, FloatDType, IntDType, Shape, Slice, TensorData, TensorMetadata,
};
use burn_flex::{Flex, FlexDevice};
use gridlane_burn::{Device, Fused, Gridlane};
use pollster::block_on;

pub const BOOL: BoolDType = BoolDType::Native;

/// `BURN_TEST_EFFORT` multiplies the seeds.
pub fn effort() -> u64 {
    std::env::var("BURN_TEST_EFFORT").map_or(1, |effort| effort.parse().unwrap())
}

pub struct Case<B: Backend> {
    pub device: B::Device,
    pub rng: fastrand::Rng,
    pub float: FloatDType,
    pub int: IntDType,
    /// Whether floats include NaN and the infinities.
    pub has_specials: bool,
    results: Vec<(String, TensorData)>,
}

/// Makes a tensor of one kind from `$data`, as a view with random strides.
macro_rules! strided {
    ($case:ident, $shape:ident, $data:expr, $from_data:ident, $swap_dims:ident, $slice:ident, $expand:ident) => {{
        let (axis, last, way) = ($case.axis($shape), $shape.len() - 1, $case.rng.u8(0..6));
        let mut stored = $shape.to_vec();
        match way {
            0 => stored.swap(axis, last),
            1 => stored[axis] = 2 * stored[axis] + 1,
            2 => stored[axis] = 1,
            _ => {}
        }
        let x = B::$from_data($data(&mut *$case, &stored), &$case.device);
        let mut slices = vec![Slice::full(); $shape.len()];
        slices[axis] = Slice::new(1, None, 2);
        match way {
            0 => B::$swap_dims(x, axis, last),
            1 => B::$slice(x, &slices),
            2 => B::$expand(x, shape_of($shape)),
            _ => x,
        }
    }};
}

pub fn shape_of(sizes: &[usize]) -> Shape {
    sizes.to_vec().into()
}

pub fn resized(shape: &[usize], axis: usize, size: usize) -> Vec<usize> {
    [&shape[..axis], &[size], &shape[axis + 1..]].concat()
}

impl<B: Backend> Case<B> {
    fn new(device: B::Device, seed: u64) -> Self {
        use FloatDType::{BF16, F16, F32, F64};
        use IntDType::{I8, I16, I32, I64, U8, U16, U32, U64};
        Self {
            device,
            rng: fastrand::Rng::with_seed(seed),
            float: [F32, F16, F64, BF16][seed as usize % 4],
            int: [I32, U8, I64, U32, I8, U64, I16, U16][seed as usize % 8],
            has_specials: false,
            results: Vec::new(),
        }
    }

    pub fn pick<T: Copy>(&mut self, from: &[T]) -> T {
        from[self.rng.usize(..from.len())]
    }

    pub fn sizes<const N: usize>(&mut self, range: Range<usize>) -> [usize; N] {
        [(); N].map(|()| self.rng.usize(range.clone()))
    }

    pub fn shape(&mut self) -> Vec<usize> {
        let mut shape: Vec<usize> = (0..self.rng.usize(1..=4))
            .map(|_| self.rng.usize(1..=4))
            .collect();
        let axis = self.axis(&shape);
        shape[axis] = self.pick(&[2, 7, 16, 33, 70]);
        shape
    }

    /// One that broadcasts to this.
    pub fn smaller(&mut self, shape: &[usize]) -> Vec<usize> {
        shape
            .iter()
            .map(|&size| self.pick(&[size, size, 1]))
            .collect()
    }

    pub fn axis(&mut self, shape: &[usize]) -> usize {
        self.rng.usize(..shape.len())
    }

    /// Multiples of 1/16, which every type of float holds.
    pub fn floats_in(&mut self, shape: &[usize], range: Range<f64>) -> FloatTensor<B> {
        let data = |case: &mut Self, shape: &[usize]| {
            let one = |_| match case.rng.u8(..40) {
                nth @ 0..3 if case.has_specials => {
                    [f64::NAN, f64::INFINITY, f64::NEG_INFINITY][usize::from(nth)]
                }
                _ => {
                    f64::from(
                        case.rng
                            .i32((range.start * 16.0) as i32..(range.end * 16.0) as i32),
                    ) / 16.0
                }
            };
            let values = (0..shape.iter().product()).map(one).collect();
            TensorData::new::<f64, _>(values, shape_of(shape)).convert_dtype(case.float.into())
        };
        strided!(
            self,
            shape,
            data,
            float_from_data,
            float_swap_dims,
            float_slice,
            float_expand
        )
    }

    pub fn floats(&mut self, shape: &[usize]) -> FloatTensor<B> {
        self.floats_in(shape, -2.0..2.0)
    }

    /// The part of the range that the type has.
    pub fn ints_in(&mut self, shape: &[usize], range: Range<i64>) -> IntTensor<B> {
        let data = |case: &mut Self, shape: &[usize]| {
            let least = if DType::from(case.int).is_uint() {
                range.start.max(0)
            } else {
                range.start
            };
            let values = (0..shape.iter().product())
                .map(|_| case.rng.i64(least..range.end))
                .collect();
            TensorData::new::<i64, _>(values, shape_of(shape)).convert_dtype(case.int.into())
        };
        strided!(
            self,
            shape,
            data,
            int_from_data,
            int_swap_dims,
            int_slice,
            int_expand
        )
    }

    pub fn ints(&mut self, shape: &[usize]) -> IntTensor<B> {
        self.ints_in(shape, -9..10)
    }

    pub fn bools(&mut self, shape: &[usize]) -> BoolTensor<B> {
        let data = |case: &mut Self, shape: &[usize]| {
            let values = (0..shape.iter().product())
                .map(|_| case.rng.u8(..4) == 0)
                .collect();
            TensorData::new::<bool, _>(values, shape_of(shape))
        };
        strided!(
            self,
            shape,
            data,
            bool_from_data,
            bool_swap_dims,
            bool_slice,
            bool_expand
        )
    }

    pub fn note(
        &mut self,
        name: &str,
        shape: Shape,
        data: Result<TensorData, burn_backend::ExecutionError>,
    ) {
        let data = data.unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(*data.shape(), shape, "{name}");
        self.results.push((name.into(), data));
    }

    pub fn float_result(&mut self, name: &str, x: FloatTensor<B>) {
        self.note(name, x.shape(), block_on(B::float_into_data(x)));
    }

    pub fn int_result(&mut self, name: &str, x: IntTensor<B>) {
        self.note(name, x.shape(), block_on(B::int_into_data(x)));
    }

    pub fn bool_result(&mut self, name: &str, x: BoolTensor<B>) {
        self.note(name, x.shape(), block_on(B::bool_into_data(x)));
    }
}

/// How `got` differs, if it does by more than rounding would make it.
fn difference(got: &TensorData, wanted: &TensorData, coarsest: FloatDType) -> Option<String> {
    if (got.shape(), got.dtype()) != (wanted.shape(), wanted.dtype()) {
        let describe = |data: &TensorData| format!("{:?} {:?}", data.dtype(), data.shape());
        return Some(format!("{} for {}", describe(got), describe(wanted)));
    }
    if !wanted.dtype().is_float() {
        return (got.as_bytes() != wanted.as_bytes()).then(|| format!("{got} for {wanted}"));
    }
    let share = |dtype| match dtype {
        DType::F64 => 1e-10,
        DType::F16 => 1e-2,
        DType::BF16 => 8e-2,
        _ => 2e-5,
    };
    let finite = wanted.iter::<f64>().filter(|it| it.is_finite());
    let typical =
        (finite.map(|it| it.abs().min(1e3)).sum::<f64>() / wanted.num_elements() as f64).max(1.0);
    let share = f64::max(share(wanted.dtype()), share(coarsest.into()));
    let agree = |(a, b): &(f64, f64)| {
        a == b || a.is_nan() && b.is_nan() || (a - b).abs() < share * (b.abs() + typical)
    };
    let (at, (a, b)) = got
        .iter()
        .zip(wanted.iter())
        .enumerate()
        .find(|(_, pair)| !agree(pair))?;
    Some(format!("{a} for {b} at {at} of {:?}", got.shape()))
}

pub fn compare(
    device: Device,
    seeds: Range<u64>,
    on_flex: fn(&mut Case<Flex>),
    alone: fn(&mut Case<Gridlane>),
    fused: fn(&mut Case<Fused>),
) {
    fn run<B: Backend>(device: B::Device, seed: u64, test: fn(&mut Case<B>)) -> Case<B> {
        let mut case = Case::new(device, seed);
        test(&mut case);
        B::sync(&case.device).unwrap();
        case
    }
    let mut faults = Vec::new();
    for seed in seeds {
        let Case {
            results: wanted,
            float,
            int,
            ..
        } = run(FlexDevice, seed, on_flex);
        assert!(!wanted.is_empty());
        for (way, got) in [
            ("alone", run(device, seed, alone).results),
            ("fused", run(device, seed, fused).results),
        ] {
            assert_eq!(got.len(), wanted.len());
            for ((name, got), (_, wanted)) in got.iter().zip(&wanted) {
                let fault = difference(got, wanted, float);
                faults.extend(fault.map(|it| {
                    format!("seed {seed}, {float:?}, {int:?}, {way}: {name} gives {it:.300}")
                }));
            }
        }
    }
    assert!(
        faults.is_empty(),
        "{} results differ:\n{}",
        faults.len(),
        faults.join("\n")
    );
}
