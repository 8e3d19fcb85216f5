use burn_backend::ops::PadMode;
use burn_backend::quantization::{QuantScheme, QuantStore, QuantValue, ScaleDtype};
use burn_backend::tensor::IndexingUpdateOp::{Add, Assign, Max, Min, Mul};
use burn_backend::{Backend, FloatDType, IntDType, Slice, TensorMetadata};
use pollster::block_on;

use crate::case::{Case, resized, shape_of};

crate::against_flex!(moves: 4, indices: 8, quantised: 8);

fn moves<B: Backend>(case: &mut Case<B>) {
    let shape = case.shape();
    let (axis, other, len) = (case.axis(&shape), case.axis(&shape), shape.iter().product());
    let mut axes: Vec<usize> = (0..shape.len()).collect();
    case.rng.shuffle(&mut axes);
    let slice = |&size: &usize| {
        let start = case.rng.usize(..size) as isize;
        Slice::new(
            start,
            Some(case.rng.isize(start + 1..=size as isize)),
            case.pick(&[1, 1, 2, -1, -3]),
        )
    };
    let slices: Vec<Slice> = shape.iter().map(slice).collect();
    let part: Vec<usize> = slices
        .iter()
        .zip(&shape)
        .map(|(slice, &size)| slice.output_size(size))
        .collect();
    let window = case.rng.usize(1..=shape[axis]);
    macro_rules! kind {
        ($make:ident, $result:ident: $reshape:ident $permute:ident $swap:ident $flip:ident $expand:ident
            $unfold:ident $slice:ident $assign:ident $cat:ident $repeat:ident) => {
            let (x, value, more) = (
                case.$make(&shape),
                case.$make(&part),
                case.$make(&resized(&shape, axis, 3)),
            );
            case.$result(
                stringify!($reshape),
                B::$reshape(x.clone(), shape_of(&[1, len])),
            );
            case.$result(stringify!($permute), B::$permute(x.clone(), &axes));
            case.$result(stringify!($swap), B::$swap(x.clone(), axis, other));
            case.$result(
                stringify!($flip),
                B::$flip(x.clone(), &axes[..axes.len().div_ceil(2)]),
            );
            case.$result(
                stringify!($expand),
                B::$expand(x.clone(), shape_of(&[&[2], &shape[..]].concat())),
            );
            case.$result(stringify!($unfold), B::$unfold(x.clone(), axis, window, 2));
            case.$result(stringify!($slice), B::$slice(x.clone(), &slices));
            case.$result(
                stringify!($assign),
                B::$assign(x.clone(), &slices, value.clone()),
            );
            case.$result(
                stringify!($cat),
                B::$cat(vec![x.clone(), more, x.clone()], axis),
            );
            case.$result(stringify!($repeat), B::$repeat(x.clone(), axis, 3));
            case.$result("assigning in place", B::$assign(x, &slices, value));
        };
    }
    kind!(floats, float_result: float_reshape float_permute float_swap_dims float_flip float_expand
        float_unfold float_slice float_slice_assign float_cat float_repeat_dim);
    kind!(ints, int_result: int_reshape int_permute int_swap_dims int_flip int_expand
        int_unfold int_slice int_slice_assign int_cat int_repeat_dim);
    kind!(bools, bool_result: bool_reshape bool_permute bool_swap_dims bool_flip bool_expand
        bool_unfold bool_slice bool_slice_assign bool_cat bool_repeat_dim);
    let (x, mode) = (
        case.floats(&[2, 4, 5]),
        case.pick(&[PadMode::Constant(0.5), PadMode::Reflect, PadMode::Edge]),
    );
    case.float_result("pad", B::float_pad(x, &[(0, 0), (1, 2), (3, 0)], mode));
}

fn indices<B: Backend>(case: &mut Case<B>) {
    let shape = case.shape();
    let (axis, count) = (case.axis(&shape), case.rng.usize(1..6));
    let (some, range) = (resized(&shape, axis, count), 0..shape[axis] as i64);
    let (each, along) = (
        case.ints_in(&some, range.clone()),
        case.ints_in(&[count], range),
    );
    let (x, values, update) = (
        case.floats(&shape),
        case.floats(&some),
        case.pick(&[Add, Add, Assign, Mul, Min, Max]),
    );
    case.float_result("gather", B::float_gather(axis, x.clone(), each.clone()));
    case.float_result("select", B::float_select(x.clone(), axis, along.clone()));
    case.float_result(
        "scatter",
        B::float_scatter(axis, x.clone(), each.clone(), values.clone(), update),
    );
    case.float_result(
        "select_assign",
        B::float_select_assign(x.clone(), axis, along.clone(), values, update),
    );

    let named = case.rng.usize(1..=shape.len());
    let tuples = case.ints_in(
        &[2, count, named],
        0..*shape[..named].iter().min().unwrap() as i64,
    );
    let values = case.floats(&[&[2, count], &shape[named..]].concat());
    case.float_result("gather_nd", B::float_gather_nd(x.clone(), tuples.clone()));
    let update_nd = if update == Mul { Add } else { update };
    case.float_result(
        "scatter_nd",
        B::float_scatter_nd(x.clone(), tuples.clone(), values, update_nd),
    );
    let mask = case.bools(&shape);
    case.float_result(
        "mask_select",
        block_on(B::float_mask_select(x, mask.clone())),
    );
    case.int_result(
        "argwhere",
        block_on(B::bool_argwhere(mask.clone(), IntDType::I32)),
    );

    let (x, values) = (case.ints(&shape), case.ints_in(&some, -1..2));
    case.int_result("int_gather", B::int_gather(axis, x.clone(), each.clone()));
    case.int_result("int_gather_nd", B::int_gather_nd(x.clone(), tuples));
    case.int_result(
        "int_scatter",
        B::int_scatter(axis, x.clone(), each.clone(), values.clone(), update),
    );
    case.int_result(
        "int_select_assign",
        B::int_select_assign(x, axis, along.clone(), values, update),
    );
    let values = case.bools(&some);
    // Flex calls these `u8`s.
    let picked = B::bool_select(mask.clone(), axis, along.clone());
    case.int_result("bool_select", B::bool_into_int(picked, case.int));
    case.bool_result(
        "scatter_or",
        B::bool_scatter_or(axis, mask.clone(), each, values.clone()),
    );
    case.bool_result("select_or", B::bool_select_or(mask, axis, along, values));

    let (table, ids, gradient) = (
        case.floats(&[9, 20]),
        case.ints_in(&[2, 6], 0..9),
        case.floats(&[2, 6, 20]),
    );
    case.float_result("embedding", B::embedding(table.clone(), ids.clone()));
    case.float_result(
        "embedding_backward",
        B::embedding_backward(table, gradient, ids),
    );
}

fn quantised<B: Backend>(case: &mut Case<B>) {
    use ScaleDtype::{BF16, F16, F32, UE4M3, UE8M0};
    case.float = FloatDType::F32;
    let value = case.pick(&[
        QuantValue::Q8S,
        QuantValue::Q8F,
        QuantValue::Q4S,
        QuantValue::Q2F,
    ]);
    let (scheme, scale) = (
        QuantScheme::default()
            .with_store(QuantStore::Native)
            .with_value(value),
        case.pick(&[F32, F16, BF16, UE8M0]),
    );
    let schemes = [
        scheme.per_tensor(scale),
        scheme.per_block([8], scale),
        scheme.per_block([2, 4], scale),
        scheme.per_block([4], UE4M3).per_tensor(F32),
    ];
    let scheme = case.pick(&schemes);
    let x = case.floats(&[4, 16]);
    let q = B::quantize_dynamic(x, &scheme);
    let data = block_on(B::q_into_data(q.clone()));
    let again = B::q_from_data(data.clone().unwrap(), &case.device);
    case.note("quantize", q.shape(), data);
    let rows = case.ints_in(&[2], 0..4);
    for (name, q) in [
        ("from_data", again),
        ("swap_dims", B::q_swap_dims(q.clone(), 0, 1)),
        ("reshape", B::q_reshape(q.clone(), shape_of(&[8, 8]))),
        ("flip", B::q_flip(q.clone(), &[1])),
        (
            "slice",
            B::q_slice(q.clone(), &[Slice::new(2, None, 1), Slice::full()]),
        ),
        ("select", B::q_select(q, 0, rows)),
    ] {
        // Flex quantises a transposed tensor's blocks anew, which moves their values a little.
        if name != "swap_dims" || scheme.block_size().is_none() {
            case.float_result(name, B::dequantize(q, FloatDType::F32));
        }
    }
}
