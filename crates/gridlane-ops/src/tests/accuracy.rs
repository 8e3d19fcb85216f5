//! Long lines against `f64`.
//!
//! A line is one value and then two that alternate, so the right results have closed forms. Equal
//! terms round alike, and small ones vanish behind a large one, which is the worst for a long chain.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::{on_every_device, open, reopen};

use super::Host;
use super::Layout::Dense;
use super::products::METHODS;
use crate::matmul::Method;
use crate::team::is_cpu;
use crate::{self as ops, Real};

/// The devices that get through millions of elements in a moment.
macro_rules! on_fast_devices {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            gridlane_conformance::device_test!($test, cpu);
            #[cfg(feature = "wgpu")]
            gridlane_conformance::device_test!($test, wgpu);
        }
    )*};
}

on_fast_devices!(
    long_sums_and_scans_are_accurate,
    long_products_are_accurate,
    long_softmaxes_are_accurate,
    layer_norm_is_right_when_the_mean_dwarfs_the_spread,
    deep_matrix_products_are_accurate,
);
on_every_device!(float_products_round_and_overflow_once);

const TOLERANCE: f64 = 1e-5;
/// Just too small to change a sum of 1 in `f32`.
const VANISHING: f64 = 5.9e-8;

/// The first element of a line, those at odd places, and the other even ones.
type Line = [f64; 3];

/// The length of the lines, their number, and their axis.
type Shape = (usize, usize, usize);

/// Every kind of team, with lines that one team takes and lines that it cannot.
fn shapes(client: &Client) -> Vec<Shape> {
    let mut shapes = vec![(768, 3, 1), (8191, 33, 0), (70_001, 33, 0)];
    if is_cpu(client) {
        let busy = 4 * client.properties().compute_units as usize;
        shapes.extend([
            (8191, 131, 0),
            (8193, 131, 0),
            (130_001, busy, 1),
            (1 << 24, 1, 1),
        ]);
    } else {
        shapes.push(((1 << 21) + 3, 1, 1));
    }
    shapes
}

#[kernel]
fn fill<T: Real>(out: &mut Tensor<T>, line: [T; 3], axis: usize) {
    let (row, column) = (CUBE_POS_Y, ABSOLUTE_POS_X);
    if column < out.shape(1) {
        let at = if axis == 0 { row } else { column };
        let later = if at % 2 == 1 { line[1] } else { line[2] };
        out[[row, column]] = if at == 0 { line[0] } else { later };
    }
}

/// The tensor, and the line as `T` has rounded it.
fn upload<T: Real>(client: &Client, line: Line, shape: Shape) -> Result<(TensorBuffer<T>, Line)> {
    let ((len, lines, axis), line) = (shape, line.map(T::from_f64));
    let [rows, columns] = [[len, lines], [lines, len]][axis];
    let mut x = ops::empty(client, &[rows, columns])?;
    let grid = Grid::new((columns.div_ceil(64), rows), 64);
    fill::launch(client, grid, &mut x, line, axis)?;
    Ok((x, line.map(T::to_f64)))
}

fn element(line: Line, at: usize) -> f64 {
    line[if at == 0 { 0 } else { 2 - at % 2 }]
}

/// The sum of the first `len` elements.
fn total(line: Line, len: usize) -> f64 {
    let counts = [len.min(1), len / 2, len.saturating_sub(1) / 2];
    (0..3).map(|nth| line[nth] * counts[nth] as f64).sum()
}

/// `T`'s own rounding is allowed for once, and `f64` is held to as many roundings as `f32`.
#[track_caller]
fn assert_close<T: Real>(got: T, wanted: f64, least_scale: f64, case: impl std::fmt::Debug) {
    let (epsilon, scale) = (T::EPSILON.to_f64(), wanted.abs().max(least_scale));
    let allowed = match size_of::<T>() {
        2 => (TOLERANCE + epsilon / 2.0) * scale.max(T::MIN_POSITIVE.to_f64()),
        _ => TOLERANCE * epsilon / f64::from(f32::EPSILON) * scale,
    };
    let got = got.to_f64();
    assert!(
        (got - wanted).abs() <= allowed,
        "{case:?}: {got:e} is not {wanted:e}"
    );
}

#[track_caller]
fn check_all<T: Real>(
    client: &Client,
    got: &TensorBuffer<T>,
    wanted: f64,
    case: impl std::fmt::Debug,
) -> Result<()> {
    for got in client.read_tensor(got)? {
        assert_close(got, wanted, 0.0, &case);
    }
    Ok(())
}

/// Checks both ends of every line, and places between them.
#[track_caller]
fn check_lines<T: Real>(
    client: &Client,
    got: &TensorBuffer<T>,
    (axis, least_scale): (usize, f64),
    wanted: impl Fn(usize) -> f64,
    case: impl std::fmt::Debug,
) -> Result<()> {
    let (len, mut rng) = (got.shape()[axis], fastrand::Rng::with_seed(1));
    let mut places = vec![0, 1, 2, len as u32 - 2, len as u32 - 1];
    places.extend((0..20).map(|_| rng.u32(..len as u32)));
    let indices = client.create_tensor(&[places.len()], &places)?;
    let picked = ops::gather(client, &got.permute(&[1 - axis, axis])?, 1, &indices)?;
    for (got, &at) in client
        .read_tensor(&picked)?
        .into_iter()
        .zip(places.iter().cycle())
    {
        assert_close(got, wanted(at as usize), least_scale, (&case, at));
    }
    Ok(())
}

fn check_sums<T: Real>(client: &Client, line: Line, shape: Shape) -> Result<()> {
    let ((x, line), (len, _, axis)) = (upload::<T>(client, line, shape)?, shape);
    let case = |name| (name, line, shape);
    let sum = total(line, len);
    check_all(client, &ops::sum(client, &x, axis)?, sum, case("sum"))?;
    check_all(
        client,
        &ops::mean(client, &x, axis)?,
        sum / len as f64,
        case("mean"),
    )?;
    let (got, wanted) = (ops::prefix_sum(client, &x, axis)?, |at| total(line, at + 1));
    check_lines(client, &got, (axis, 0.0), wanted, case("prefix_sum"))
}

fn long_sums_and_scans_are_accurate(client: &Client) -> Result<()> {
    for shape @ (len, _, axis) in shapes(client) {
        check_sums::<f32>(client, [1.0, VANISHING, VANISHING], shape)?;
        if is_cpu(client) {
            check_sums::<f32>(client, [0.1; 3], shape)?;
            let (x, line) = upload::<f32>(client, [1.0, VANISHING, VANISHING], shape)?;
            let got = ops::reduce(client, &x, axis, 0.0, device_fn!(|a: f32, b: f32| a + b))?;
            check_all(client, &got, total(line, len), ("reduce", shape))?;
            let got = ops::exclusive_prefix_sum(client, &x, axis)?;
            check_lines(
                client,
                &got,
                (axis, 0.0),
                |at| total(line, at),
                ("exclusive", shape),
            )?;
        }
    }
    Ok(())
}

fn check_product<T: Real>(client: &Client, line: Line, shape: Shape) -> Result<()> {
    let ((x, line), (len, _, axis)) = (upload::<T>(client, line, shape)?, shape);
    let pairs = (line[1] * line[2]).powf(((len - 1) / 2) as f64);
    let wanted = line[0] * pairs * if len % 2 == 0 { line[1] } else { 1.0 };
    check_all(
        client,
        &ops::product(client, &x, axis)?,
        wanted,
        (line, shape),
    )
}

fn long_products_are_accurate(client: &Client) -> Result<()> {
    // Some units meet only the large factors, and others only the small.
    let line = [3.0, 1024.001, 1.0 / 1024.0];
    let shapes = shapes(client).into_iter();
    for shape in shapes.filter(|shape| is_cpu(client) || shape.0 != 70_001) {
        check_product::<f32>(client, line, shape)?;
    }
    Ok(())
}

fn float_products_round_and_overflow_once(client: &Client) -> Result<()> {
    let (infinity, least) = (f32::INFINITY, f32::from_bits(1));
    let mut factors = vec![
        [1e30, 1e30, 1e-30],
        [1e-30, -1e-30, 1e30],
        [f32::MAX, 1.0, -1.0],
        [f32::MAX, 1.000_000_1, 1.0],
        [f32::MAX, f32::MAX, 0.0],
        [least, least, -infinity],
        [least, 0.5, 1.0],
        [least, 0.75, 1.0],
        [least, 1.5, 1.0],
        [-0.0, 2.0, 3.0],
        [0.0, infinity, 1.0],
        [f32::NAN, 0.0, 1.0],
    ];
    let mut rng = fastrand::Rng::with_seed(2);
    // With a power of two as the third, the product is exact in `f64`.
    let mut any = |mask: u32| f32::from_bits(rng.u32(..) & mask);
    factors.extend((0..300).map(|_| [any(!0), any(!0), any(0xff80_0000)]));
    let host = Host::new(&[factors.len(), 3], factors.concat());
    let got = client.read_tensor(&ops::product(client, &host.upload(client, Dense)?, 1)?)?;
    for (got, factors) in got.into_iter().zip(factors) {
        let wanted = factors.map(f64::from).iter().product::<f64>() as f32;
        let is_same = got.to_bits() == wanted.to_bits() || got.is_nan() && wanted.is_nan();
        assert!(is_same, "{factors:?} give {got:e}, not {wanted:e}");
    }
    Ok(())
}

fn check_softmax<T: Real>(client: &Client, line: Line, shape: Shape) -> Result<()> {
    let ((x, line), (len, _, axis)) = (upload::<T>(client, line, shape)?, shape);
    let powers = line.map(|x| (x - line[0]).exp());
    let wanted = |at| element(powers, at) / total(powers, len);
    check_lines(
        client,
        &ops::softmax(client, &x, axis)?,
        (axis, 0.0),
        wanted,
        (line, shape),
    )
}

fn long_softmaxes_are_accurate(client: &Client) -> Result<()> {
    for shape in shapes(client).into_iter().chain([(50_257, 32, 0)]) {
        check_softmax::<f32>(client, [17.0, 0.01, -0.02], shape)?;
    }
    // The greatest is in a late piece, and the pieces before it hold nothing but -∞.
    let mut host = Host::new(&[8200, 33], vec![f32::NEG_INFINITY; 8200 * 33]);
    host.data[8199 * 33..].fill(1000.0);
    let got = ops::softmax(client, &client.create_tensor(&host.shape, &host.data)?, 0)?;
    check_lines(client, &got, (0, 0.0), |at| f64::from(at == 8199), "masked")
}

fn check_layer_norm<T: Real>(
    client: &Client,
    line: Line,
    shape: Shape,
    epsilon: f64,
) -> Result<()> {
    let ((x, line), (len, _, axis)) = (upload::<T>(client, line, shape)?, shape);
    let parameter = |line| -> Result<_> {
        let (row, line) = upload::<T>(client, line, (len, 1, 1))?;
        Ok((ops::reshape(&row, &[len])?, line))
    };
    let ((weight, gains), (bias, shifts)) =
        (parameter([2.0, 1.0, -1.0])?, parameter([0.0, 0.0, 0.5])?);
    let offsets = line.map(|x| x - line[1]);
    let centred = offsets.map(|x| x - total(offsets, len) / len as f64);
    let deviation = (total(centred.map(|x| x * x), len) / len as f64 + epsilon).sqrt();
    let wanted = |at| element(centred, at) / deviation * element(gains, at) + element(shifts, at);
    let got = ops::layer_norm(
        client,
        &x.permute(&[1 - axis, axis])?,
        &weight,
        &bias,
        epsilon,
    )?;
    check_lines(client, &got, (1, 1.0), wanted, (line, shape))
}

fn layer_norm_is_right_when_the_mean_dwarfs_the_spread(client: &Client) -> Result<()> {
    let hard = [
        ([1234.567; 3], 1e-5),
        ([3e38; 3], 1e-5),
        // Neighbouring floats, between which the mean falls.
        ([1e7, 1e7, 1e7 + 1.0], 1e-5),
        ([1e7 + 1.0, 1e7, 1e7], 0.0),
        ([0.0, 1234.567, 1234.568], 1e-5),
        // The squares are beyond `f32`.
        ([1e30, 1.000_01e30, 0.999_98e30], 1e-5),
        ([1e-25, 2e-25, 4e-25], 0.0),
    ];
    for shape in shapes(client) {
        let is_quick = shape.0 * shape.1 < if is_cpu(client) { 1 << 23 } else { 1 << 19 };
        for (line, epsilon) in &hard[if is_quick { 0..hard.len() } else { 2..3 }] {
            check_layer_norm::<f32>(client, *line, shape, *epsilon)?;
        }
    }
    Ok(())
}

/// Rows that are `line`, times a matrix of 0.75s.
fn check_methods<T: Real>(
    client: &Client,
    line: Line,
    [batch, m, k, n]: [usize; 4],
    methods: &[Method],
) -> Result<()> {
    let (row, line) = upload::<T>(client, line, (k, 1, 1))?;
    let a = ops::broadcast(&row, &[batch, m, k])?;
    let factors = client.create(vec![T::from_f32(0.75); batch])?;
    let b = TensorBuffer::new(factors, &[batch, k, n], &[1, 0, 0])?;
    for &method in methods {
        let out = ops::empty::<T>(client, &[batch, n, m])?.permute(&[0, 2, 1])?;
        super::products::multiply_by(client, method, (&a, &b), &out)?;
        check_all(client, &out, total(line, k) * 0.75, (line, k, method))?;
    }
    Ok(())
}

fn deep_matrix_products_are_accurate(client: &Client) -> Result<()> {
    // Times 0.75, the small terms are just too small to change the sum.
    let spike = [4.0 / 3.0, VANISHING * 4.0 / 3.0, VANISHING * 4.0 / 3.0];
    for k in [1024, 4096, 70_001] {
        check_methods::<f32>(client, spike, [1, 9, k, 9], &METHODS)?;
    }
    // Enough products to keep every core busy without cutting them.
    let busy = 8 * client.properties().compute_units as usize;
    check_methods::<f32>(client, spike, [busy, 1, 270_001, 1], &METHODS[..2])?;
    if is_cpu(client) {
        let others = [Method::Blocks];
        check_methods::<f32>(client, spike, [2, 9, 20_001, 9], &others)?;
        check_methods::<f32>(client, [0.1; 3], [1, 1, 8191, 131], &METHODS)?;
        check_methods::<f32>(client, [0.1; 3], [1, 1, 1 << 24, 1], &METHODS[..2])?;
        check_methods::<f32>(client, [0.1; 3], [1, 1, 1 << 20, 1], &METHODS[2..3])?;
    }
    Ok(())
}

fn check_everything<T: Real>(client: &Client, shape: Shape) -> Result<()> {
    check_sums::<T>(client, [0.1; 3], shape)?;
    check_product::<T>(client, [3.0, 4.0, -0.25], shape)?;
    check_softmax::<T>(client, [9.0, 0.01, -0.02], shape)?;
    check_layer_norm::<T>(client, [1024.0, 1024.0, 1032.0], shape, 1e-5)?;
    check_methods::<T>(client, [0.1; 3], [1, 2, shape.0, 2], &METHODS[..3])
}

#[test]
fn the_other_floats_are_accurate_on_the_cpu() -> Result<()> {
    let (client, shape) = (&open("cpu"), (16_001, 33, 0));
    check_everything::<f64>(client, shape)?;
    check_everything::<f16>(client, shape)?;
    check_sums::<bf16>(client, [0.1; 3], shape)?;
    check_layer_norm::<bf16>(client, [1024.0, 1024.0, 1032.0], (768, 3, 1), 1e-5)?;
    check_methods::<f16>(client, [0.1; 3], [1, 2, 9000, 2], &METHODS[3..])
}

/// A cube's units then meet only in shared memory.
#[test]
fn planes_of_one_unit_are_summed_accurately() -> Result<()> {
    let client = reopen(&open("interpreter"), |settings| settings.with_plane_dim(1));
    let (x, line) = upload::<f32>(
        &client,
        [1.0, VANISHING / 4.0, VANISHING / 4.0],
        (1024, 1, 1),
    )?;
    check_all(&client, &ops::sum(&client, &x, 1)?, total(line, 1024), line)
}

/// With planes of one unit, even two lines get a unit each.
#[test]
fn lines_in_pieces_pass_the_sanitizer() -> Result<()> {
    let client = reopen(&open("sanitizer"), |settings| settings.with_plane_dim(1));
    let shape = (8200, 2, 0);
    check_softmax::<f32>(&client, [9.0, 0.01, -0.02], shape)?;
    check_layer_norm::<f32>(&client, [1024.0, 1024.0, 1032.0], shape, 1e-5)
}
