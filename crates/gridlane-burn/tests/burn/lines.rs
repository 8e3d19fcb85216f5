use burn_backend::ops::AttentionModuleOptions;
use burn_backend::tensor::{BoolTensor as Bo, FloatTensor as F, IntTensor as I};
use burn_backend::{Backend, BoolDType, DType, FloatDType, IntDType};

use crate::case::{BOOL, Case, resized};
use crate::named;

crate::against_flex!(reductions: 4, long_lines: 2, orders: 4, products: 4);

fn reductions<B: Backend>(case: &mut Case<B>) {
    let shape = case.shape();
    let axis = case.axis(&shape);
    let (x, near_one) = (case.floats(&shape), case.floats_in(&shape, 0.9375..1.125));
    for (name, f) in named!(float_sum, float_mean, float_max_abs; fn(F<B>) -> F<B>) {
        case.float_result(name, f(x.clone()));
    }
    for (name, f) in named!(
        float_sum_dim, float_mean_dim, float_max_abs_dim, float_cumsum, softmax, log_softmax, softmin;
        fn(F<B>, usize) -> F<B>
    ) {
        case.float_result(name, f(x.clone(), axis));
    }
    for (name, f) in named!(float_prod_dim, float_cumprod; fn(F<B>, usize) -> F<B>) {
        case.float_result(name, f(near_one.clone(), axis));
    }
    let few = case.floats(&[2, 3]);
    case.float_result("prod", B::float_prod(few));
    case.float_result(
        "sum_dims",
        B::float_sum_dims(x.clone(), &[0, shape.len() - 1][..shape.len().min(2)]),
    );
    let (weight, bias) = (
        case.floats(&shape[shape.len() - 1..]),
        case.floats(&shape[shape.len() - 1..]),
    );
    case.float_result(
        "layer_norm",
        B::layer_norm(x.clone(), weight, Some(bias), 1e-2),
    );
    for (name, f) in named!(float_any_dim, float_all_dim; fn(F<B>, usize, BoolDType) -> Bo<B>) {
        case.bool_result(name, f(x.clone(), axis, BOOL));
    }

    let x = case.ints_in(&shape, -1..2);
    for (name, f) in named!(int_sum_dim, int_prod_dim, int_mean_dim, int_cumsum, int_cumprod; fn(I<B>, usize) -> I<B>)
    {
        case.int_result(name, f(x.clone(), axis));
    }
    let few = case.ints_in(&[2, 3], -2..3);
    for (name, f) in named!(int_sum, int_prod, int_max_abs; fn(I<B>) -> I<B>) {
        case.int_result(name, f(few.clone()));
    }
    if DType::from(case.int).is_int() {
        case.int_result("int_mean", B::int_mean(few));
    }
    case.bool_result("int_any", B::int_any(x.clone(), BOOL));
    case.bool_result("int_all_dim", B::int_all_dim(x, axis, BOOL));
    let x = case.bools(&shape);
    case.bool_result("bool_all", B::bool_all(x.clone()));
    case.bool_result("bool_any_dim", B::bool_any_dim(x, axis));
}

/// Lines that take several launches, side by side and apart.
fn long_lines<B: Backend>(case: &mut Case<B>) {
    case.float = FloatDType::F32;
    for (shape, axis) in [
        ([2, case.rng.usize(9000..20_000)], 1),
        ([case.rng.usize(200..400), 40], 0),
    ] {
        let x = case.floats_in(&shape, 0.0..2.0);
        for (name, f) in named!(float_mean_dim, float_max_dim, log_softmax, float_cummax; fn(F<B>, usize) -> F<B>)
        {
            case.float_result(name, f(x.clone(), axis));
        }
        case.int_result("argmin", B::float_argmin(x.clone(), axis, IntDType::I32));
        let doubled = B::float_add(x.clone(), x);
        let centred = B::float_sub(doubled.clone(), B::float_mean_dim(doubled.clone(), axis));
        let spread = B::float_sqrt(B::float_mean_dim(
            B::float_mul(centred.clone(), centred.clone()),
            axis,
        ));
        case.float_result("normalised", B::float_div(centred, spread.clone()));
        case.float_result("spread", spread);
        case.float_result("doubled", doubled);
    }
}

fn orders<B: Backend>(case: &mut Case<B>) {
    let shape = case.shape();
    let (axis, is_descending) = (case.axis(&shape), case.rng.bool());
    let k = case.rng.usize(1..=shape[axis]);
    case.has_specials = true;
    let x = case.floats(&shape);
    for (name, f) in named!(float_min, float_max; fn(F<B>) -> F<B>) {
        case.float_result(name, f(x.clone()));
    }
    for (name, f) in
        named!(float_min_dim, float_max_dim, float_cummin, float_cummax; fn(F<B>, usize) -> F<B>)
    {
        case.float_result(name, f(x.clone(), axis));
    }
    for (name, f) in named!(float_argmin, float_argmax; fn(F<B>, usize, IntDType) -> I<B>) {
        case.int_result(name, f(x.clone(), axis, IntDType::I64));
    }
    let (values, places) = B::float_max_dim_with_indices(x.clone(), axis, IntDType::I32);
    case.float_result("max_dim_with_indices", values);
    case.int_result("its indices", places);
    case.float_result("sort", B::float_sort(x.clone(), axis, is_descending));
    case.float_result("topk", B::float_topk(x.clone(), axis, k));
    // Flex puts equal elements in any order, so their places are compared by what they name.
    let places = B::float_argsort(x.clone(), axis, is_descending, IntDType::I32);
    case.float_result("argsort", B::float_gather(axis, x.clone(), places));
    let places = B::float_argtopk(x.clone(), axis, k, IntDType::I32);
    case.float_result("argtopk", B::float_gather(axis, x, places));

    let x = case.ints(&shape);
    for (name, f) in
        named!(int_min_dim, int_max_dim, int_cummin, int_cummax; fn(I<B>, usize) -> I<B>)
    {
        case.int_result(name, f(x.clone(), axis));
    }
    for (name, f) in named!(int_argmin, int_argmax; fn(I<B>, usize) -> I<B>) {
        case.int_result(name, f(x.clone(), axis));
    }
    case.int_result("int_sort", B::int_sort(x.clone(), axis, is_descending));
    case.int_result("int_topk", B::int_topk(x, axis, k));

    // Places that a byte cannot hold.
    let parts = vec![case.ints_in(&[300], 0..9), case.ints_in(&[1], 99..100)];
    let x = B::int_cat(parts, 0);
    let (most, place) = B::int_max_dim_with_indices(x.clone(), 0);
    case.int_result("a far maximum", most);
    case.int_result("its place", place);
    case.int_result("its place by a sort", B::int_argtopk(x, 0, 1));
}

fn products<B: Backend>(case: &mut Case<B>) {
    let ([batch, heads], [m, k, n]) = (case.sizes(1..4), case.sizes(1..40));
    let shared = case.pick(&[1, batch]);
    let (a, b, bias) = (
        case.floats(&[batch, m, k]),
        case.floats(&[shared, k, n]),
        case.floats(&[n]),
    );
    case.float_result("matmul", B::float_matmul(a.clone(), b));
    let weights = case.floats(&[k, n]);
    case.float_result("linear", B::linear(a, weights, Some(bias)));
    if matches!(case.int, IntDType::I32 | IntDType::I64) {
        let (a, b) = (case.ints(&[batch, m, k]), case.ints(&[shared, k, n]));
        case.int_result("int_matmul", B::int_matmul(a, b));
    }
    let shape = case.shape();
    let axis = case.axis(&shape);
    let [a, b] = [(); 2].map(|()| case.floats(&resized(&shape, axis, 3)));
    case.float_result("cross", B::float_cross(a, b, axis));

    let [q, keys, v] =
        [[m, 8], [n, 8], [n, 5]].map(|[len, depth]| case.floats(&[batch, heads, len, depth]));
    let (mask, bias) = (
        case.bools(&[batch, heads, m, n]),
        case.floats(&[batch, heads, m, n]),
    );
    let options = AttentionModuleOptions {
        scale: case.pick(&[None, Some(0.25)]),
        softcap: case.pick(&[None, None, Some(3.0)]),
        is_causal: case.rng.bool(),
    };
    let (mask, bias) = (
        case.rng.bool().then_some(mask),
        case.rng.bool().then_some(bias),
    );
    case.float_result("attention", B::attention(q, keys, v, mask, bias, options));
}
