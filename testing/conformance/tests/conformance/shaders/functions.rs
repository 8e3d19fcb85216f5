//! Every operator and built-in function, against a driver's own translation of the same text.

use gridlane::{Client, Result, Source};
use gridlane_conformance::{on_every_device, open};

on_every_device!(built_in_functions_agree_with_the_interpreter);

const UNITS: usize = 32;

/// `x`, `y` and `z` are `vec4f` within ±2, `m` is a `mat4x4f`, `u` and `v` are `vec4u`, and `s` and `t` are `vec4i`.
const FLOATS: &str = "abs(x); min(x, y); max(x, y); clamp(x, vec4(-1.0), abs(y)); saturate(x); cos(x); cosh(x); sin(x); sinh(x); \
    tan(x / 2); tanh(x); acos(x / 2); asin(x / 2); atan(x); atan2(x, y); asinh(x); acosh(abs(x) + 1.5); atanh(x / 3); radians(x); \
    degrees(x); ceil(x); floor(x); round(floor(x * 4) / 2); fract(x); trunc(x); modf(x).fract; modf(x).whole; frexp(x).fract; \
    vec4f(frexp(x * 100).exp); ldexp(x, s % 20); exp(x); exp2(x); log(abs(x)); log2(abs(x)); pow(abs(x), y); \
    vec4(dot(x, y), length(x), distance(x, y), length(x.x)); cross(x.xyz, y.xyz).xyzz; normalize(x); faceForward(x, y, z); \
    reflect(x, y); refract(normalize(x), normalize(y), z.x); sign(trunc(x)); fma(x, y, z); mix(x, y, z); mix(x, y, z.x); step(x, y); \
    smoothstep(x, x + abs(y) + 0.1, z); sqrt(abs(x)); inverseSqrt(abs(x)); transpose(m)[1]; quantizeToF16(x); \
    vec4(determinant(m), determinant(mat3x3(x.xyz, y.xyz, z.xyz)), determinant(mat2x2(x.xy, y.xy)), 0); m * x; x * m; (m * m)[2]; \
    (m * z.x - m)[u.x % 4]; (mat2x4(x, y) * mat3x2(z.xy, z.zw, x.yz))[2]; x.xyz * mat4x3(x.xyz, y.xyz, z.xyz, x.yzw); x % y; -x / y; \
    unpack4x8snorm(u.x); unpack4x8unorm(u.x); vec4(unpack2x16snorm(u.x), unpack2x16unorm(u.y)); \
    unpack2x16float(u.x & 0xbbffbbff).xyxy; vec4f(s); vec4f(u); vec4f(x < y); select(x, y, x > z); select(x, y, z.x > 0); \
    vec4f(vec4h(x) * vec4h(y) + abs(vec4h(z))); vec4f(sqrt(abs(vec4h(x)))); vec4f(exp(vec4h(x)))";

const INTEGERS: &str = "abs(s); min(s, t); max(u, v); clamp(s, vec4(-9), abs(t)); sign(s); -s; ~u; u + v; s * t; s / (t % 3); \
    s % (t % 3); u / (v % 3); u % (v % 3); u << (v % 32); s >> (v % 32); u >> (v % 32); u & v | ~u ^ v; \
    countTrailingZeros(u << (v % 32) << vec4(4)); countLeadingZeros(u >> (v % 32) >> vec4(4)); countOneBits(s); reverseBits(u); \
    firstLeadingBit(u >> (v % 32) >> vec4(4)); firstLeadingBit(s >> (v % 32)); firstTrailingBit(s << (v % 32) << vec4(4)); \
    extractBits(u, v.x % 40, v.y % 40); extractBits(s, v.x % 20, v.y % 4); insertBits(u, v, v.x % 40, v.y % 40); \
    insertBits(s, t, v.x % 2, 32); vec4(dot(s, t), dot4I8Packed(u.x, v.x), i32(dot4U8Packed(u.x, v.x)), 0); \
    vec4(pack4x8snorm(x), pack4x8unorm(x), pack2x16snorm(x.xy), pack2x16unorm(x.xy)); \
    vec4(pack4xI8(s), pack4xU8(u), pack4xI8Clamp(s % 300), pack4xU8Clamp(u % 400)); \
    vec4(pack2x16float(floor(x.xy * 64))); unpack4xI8(u.x); unpack4xU8(u.x); vec4i(x * 2e9); vec4u(x * 3e9); vec4i(x * 9); \
    bitcast<vec4u>(x); bitcast<vec2u>(vec4h(floor(x * 64))).xyxy; vec4(all(x < y), any(x < y), x.x < 0 && y.x < 0, x.x < 0 || y.x < 0); \
    s < t; u >= v; !(u % 2 == v % 2); vec4<bool>(u % 2); vec4(u[v.x % 4]); \
    vec4(array(3u, 1, 4, 1, 5, 9, 2, 6, 5, 3)[v.x % 10]); vec4(array(u.x, u.y, u.z, u.w, v.x, v.y, v.z, v.w, 7)[v.x % 9])";

fn expressions() -> impl Iterator<Item = (&'static str, bool)> {
    let each = |all: &'static str, is_float| all.split("; ").map(move |it| (it, is_float));
    each(FLOATS, true).chain(each(INTEGERS, false))
}

/// `has_halves` says whether to keep those that use `f16`.
fn results(client: &Client, has_halves: bool, is_native: bool) -> Result<Vec<u32>> {
    let lines =
        String::from_iter(expressions().enumerate().map(
            |(nth, (text, is_float))| match is_float {
                _ if !has_halves && text.contains("vec4h") => String::new(),
                true => format!("out[{nth} * {UNITS} + i] = bitcast<vec4u>({text});\n"),
                false => format!("out[{nth} * {UNITS} + i] = vec4u({text});\n"),
            },
        ));
    let text = format!(
        "{}
        @group(0) @binding(0) var<storage, read> bits: array<array<vec4u, 5>>;
        @group(0) @binding(1) var<storage, read_write> out: array<vec4u>;
        fn small(bits: vec4u) -> vec4f {{ return (vec4f(bits % 4001) - 2000.3) / 1001; }}
        @compute @workgroup_size({UNITS})
        fn main(@builtin(local_invocation_index) i: u32) {{
            let u = bits[i][0]; let v = bits[i][1]; let s = vec4i(u); let t = vec4i(v);
            let x = small(bits[i][2]); let y = small(bits[i][3]); let z = small(bits[i][4]);
            let m = mat4x4(x, y, z, x.yzwx);
            {lines}
        }}",
        if has_halves { "enable f16;" } else { "" }
    );
    let mut random = fastrand::Rng::with_seed(7);
    let bits = client.create(Vec::from_iter((0..20 * UNITS).map(|_| random.u32(..))))?;
    let (source, mut out) = (
        Source::wgsl(text, "main"),
        client.zeros(4 * UNITS * expressions().count())?,
    );
    if is_native {
        // SAFETY: the buffers have the shader's types, and it stays inside them.
        unsafe {
            client
                .compile_source(source)?
                .launch(client, 1)
                .buffer(&bits)
                .buffer_mut(&mut out)
                .submit()?
        };
    } else {
        client
            .compile_shader(source)?
            .launch(client, 1)
            .buffer("bits", &bits)
            .buffer_mut("out", &mut out)
            .submit()?;
    }
    client.read(&out)
}

fn assert_agree(got: &[u32], wanted: &[u32]) {
    let mut wrong = Vec::new();
    for ((text, is_float), (got, wanted)) in
        expressions().zip(got.chunks(4 * UNITS).zip(wanted.chunks(4 * UNITS)))
    {
        let differs = |&(&got, &wanted): &(&u32, &u32)| {
            let [a, b] = [got, wanted].map(f32::from_bits);
            got != wanted && !(is_float && (a - b).abs() <= 1e-3 * b.abs().max(1.0))
        };
        wrong.extend(
            got.iter()
                .zip(wanted)
                .find(differs)
                .map(|(got, wanted)| format!("{text} is {got:#x}, not {wanted:#x}")),
        );
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn built_in_functions_agree_with_the_interpreter(client: &Client) -> Result<()> {
    let (got, wanted) = (
        results(client, true, false)?,
        results(&open("interpreter"), true, false)?,
    );
    assert_agree(&got, &wanted);
    assert!(
        got.chunks(4 * UNITS)
            .all(|own| own.iter().any(|&it| it != 0))
    );
    Ok(())
}

#[cfg(feature = "wgpu")]
#[test]
fn wgpu_compiles_the_same_text_to_the_same_results() -> Result<()> {
    assert_agree(
        &results(&open("interpreter"), false, false)?,
        &results(&open("wgpu"), false, true)?,
    );
    Ok(())
}
