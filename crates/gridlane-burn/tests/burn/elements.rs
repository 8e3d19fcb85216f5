use burn_backend::tensor::{BoolTensor as Bo, FloatTensor as F, IntTensor as I};
use burn_backend::{Backend, BoolDType, DType, FloatDType, IntDType, Scalar};

use crate::case::{BOOL, Case, shape_of};
use crate::named;

crate::against_flex!(floats: 4, integers: 8, booleans: 2);

fn floats<B: Backend>(case: &mut Case<B>) {
    let shape = case.shape();
    let small = case.smaller(&shape);
    let number = Scalar::Float(case.pick(&[-1.5, 0.25, 0.75]));
    case.has_specials = true;
    let (x, y, mask) = (case.floats(&shape), case.floats(&small), case.bools(&shape));
    for (name, f) in named!(
        float_neg, float_abs, float_sign, float_recip, float_sqrt, float_round, float_floor, float_ceil,
        float_trunc, float_exp, float_log, float_log1p, float_erf, float_sin, float_cos, float_tan, float_sinh,
        float_cosh, float_tanh, float_asin, float_acos, float_atan, float_asinh, float_acosh, float_atanh, relu,
        gelu; fn(F<B>) -> F<B>
    ) {
        case.float_result(name, f(x.clone()));
    }
    for (name, f) in named!(
        float_add, float_sub, float_mul, float_div, float_remainder, float_powf, float_atan2, float_hypot;
        fn(F<B>, F<B>) -> F<B>
    ) {
        case.float_result(name, f(x.clone(), y.clone()));
    }
    for (name, f) in named!(
        float_add_scalar, float_sub_scalar, float_mul_scalar, float_div_scalar, float_remainder_scalar,
        float_powf_scalar, float_clamp_min, float_clamp_max, leaky_relu; fn(F<B>, Scalar) -> F<B>
    ) {
        case.float_result(name, f(x.clone(), number));
    }
    for (name, f) in named!(
        float_equal, float_not_equal, float_greater, float_greater_equal, float_lower, float_lower_equal;
        fn(F<B>, F<B>, BoolDType) -> Bo<B>
    ) {
        case.bool_result(name, f(x.clone(), y.clone(), BOOL));
    }
    for (name, f) in named!(
        float_equal_elem, float_not_equal_elem, float_greater_elem, float_greater_equal_elem, float_lower_elem,
        float_lower_equal_elem; fn(F<B>, Scalar, BoolDType) -> Bo<B>
    ) {
        case.bool_result(name, f(x.clone(), number, BOOL));
    }
    case.bool_result("is_nan", B::float_is_nan(x.clone(), BOOL));
    case.bool_result("is_inf", B::float_is_inf(x.clone(), BoolDType::U8));
    case.float_result("clamp", B::float_clamp(x.clone(), number, 1.0.into()));
    case.float_result(
        "mask_fill",
        B::float_mask_fill(x.clone(), mask.clone(), number),
    );
    case.float_result("mask_where", B::float_mask_where(x.clone(), mask, y));
    case.float_result("powi_scalar", B::float_powi_scalar(x.clone(), 3.into()));
    let to = case.pick(&[
        FloatDType::F16,
        FloatDType::BF16,
        FloatDType::F32,
        FloatDType::F64,
    ]);
    case.float_result("cast", B::float_cast(x.clone(), to));
    case.int_result("into_int", B::float_into_int(x, case.int));

    // Burn's own compositions of these differ from Flex's where a value is not finite.
    case.has_specials = false;
    let (x, y, exponents) = (
        case.floats(&shape),
        case.floats(&shape),
        case.ints_in(&shape, -2..4),
    );
    for (name, f) in named!(sigmoid, log_sigmoid; fn(F<B>) -> F<B>) {
        case.float_result(name, f(x.clone()));
    }
    for (name, f) in
        named!(prelu, relu_backward, sigmoid_backward, log_sigmoid_backward; fn(F<B>, F<B>) -> F<B>)
    {
        case.float_result(name, f(x.clone(), y.clone()));
    }
    case.float_result(
        "hard_sigmoid",
        B::hard_sigmoid(x.clone(), number, 0.5.into()),
    );
    case.float_result("powi", B::float_powi(x, exponents));
    let (device, dtype) = (case.device.clone(), case.float);
    let tenths = B::float_full(shape_of(&shape), 0.1.into(), &device, dtype);
    case.bool_result(
        "a rounded scalar",
        B::float_equal_elem(tenths, 0.1.into(), BOOL),
    );
    case.float_result("zeros", B::float_zeros(shape_of(&shape), &device, dtype));
    case.float_result("ones", B::float_ones(shape_of(&shape), &device, dtype));
    case.float_result(
        "full",
        B::float_full(shape_of(&shape), number, &device, dtype),
    );
}

fn integers<B: Backend>(case: &mut Case<B>) {
    let shape = case.shape();
    let small = case.smaller(&shape);
    let is_signed = DType::from(case.int).is_int();
    let (x, y, mask) = (
        case.ints_in(&shape, -100..100),
        case.ints_in(&small, 1..7),
        case.bools(&shape),
    );
    let number = Scalar::Int(case.rng.i64(1..7));
    // Each type costs a compile of each kernel, so a seed takes a part of them.
    let mut rng = case.rng.fork();
    let mut is_taken = move || rng.bool();
    for (name, f) in named!(int_abs, int_sign, int_square, bitwise_not; fn(I<B>) -> I<B>) {
        case.int_result(name, f(x.clone()));
    }
    for (name, f) in named!(
        int_add, int_sub, int_mul, int_div, int_remainder, int_powi, bitwise_and, bitwise_or, bitwise_xor,
        bitwise_left_shift, bitwise_right_shift; fn(I<B>, I<B>) -> I<B>
    ) {
        if is_taken() {
            case.int_result(name, f(x.clone(), y.clone()));
        }
    }
    for (name, f) in named!(
        int_add_scalar, int_sub_scalar, int_mul_scalar, int_div_scalar, int_remainder_scalar, int_powi_scalar,
        int_clamp_min, int_clamp_max, bitwise_and_scalar, bitwise_or_scalar, bitwise_xor_scalar,
        bitwise_left_shift_scalar, bitwise_right_shift_scalar; fn(I<B>, Scalar) -> I<B>
    ) {
        if is_taken() {
            case.int_result(name, f(x.clone(), number));
        }
    }
    for (name, f) in named!(
        int_equal, int_not_equal, int_greater, int_greater_equal, int_lower, int_lower_equal;
        fn(I<B>, I<B>, BoolDType) -> Bo<B>
    ) {
        if is_taken() {
            case.bool_result(name, f(x.clone(), y.clone(), BOOL));
        }
    }
    for (name, f) in named!(
        int_equal_elem, int_not_equal_elem, int_greater_elem, int_greater_equal_elem, int_lower_elem,
        int_lower_equal_elem; fn(I<B>, Scalar, BoolDType) -> Bo<B>
    ) {
        if is_taken() {
            let number = case.pick(&[number, Scalar::Int(260)]);
            case.bool_result(name, f(x.clone(), number, BOOL));
        }
    }
    case.int_result(
        "a far bound",
        B::int_clamp_max(x.clone(), Scalar::Int((1 << 40) + 1)),
    );
    if is_signed {
        case.int_result("neg", B::int_neg(x.clone()));
        case.int_result(
            "remainder by less than 0",
            B::int_remainder_scalar(x.clone(), (-3).into()),
        );
    }
    case.int_result("clamp", B::int_clamp(x.clone(), number, 9.into()));
    case.int_result(
        "mask_fill",
        B::int_mask_fill(x.clone(), mask.clone(), number),
    );
    case.int_result("mask_where", B::int_mask_where(x.clone(), mask, y));
    let to = case.pick(&[IntDType::I8, IntDType::U16, IntDType::I32, IntDType::U64]);
    case.int_result("cast", B::int_cast(x.clone(), to));
    case.float_result("into_float", B::int_into_float(x, case.float));
    let (device, dtype) = (case.device.clone(), case.int);
    case.int_result(
        "full",
        B::int_full(shape_of(&shape), number, &device, dtype),
    );
    case.int_result("arange", B::int_arange_step(3..90, 4, &device, dtype));
}

fn booleans<B: Backend>(case: &mut Case<B>) {
    let shape = case.shape();
    let small = case.smaller(&shape);
    let (x, y, mask) = (case.bools(&shape), case.bools(&small), case.bools(&shape));
    for (name, f) in
        named!(bool_and, bool_or, bool_xor, bool_equal, bool_not_equal; fn(Bo<B>, Bo<B>) -> Bo<B>)
    {
        case.bool_result(name, f(x.clone(), y.clone()));
    }
    case.bool_result("not", B::bool_not(x.clone()));
    case.bool_result("equal_elem", B::bool_equal_elem(x.clone(), false.into()));
    case.bool_result(
        "mask_fill",
        B::bool_mask_fill(x.clone(), mask.clone(), true.into()),
    );
    case.bool_result("mask_where", B::bool_mask_where(x.clone(), mask, y));
    case.int_result("into_int", B::bool_into_int(x.clone(), case.int));
    case.float_result("into_float", B::bool_into_float(x, case.float));
    case.bool_result(
        "ones",
        B::bool_ones(shape_of(&shape), &case.device.clone(), BOOL),
    );
}
