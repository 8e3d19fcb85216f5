//! A bad shader or a bad launch is an error that names its cause.

use gridlane::{Result, Source};
use gridlane_conformance::open;

use super::{assert_fails, run, wrapped};

#[test]
fn what_cannot_run_is_refused_at_its_line() {
    let client = open("cpu");
    let textures = "@group(1) @binding(0) var flat: texture_2d<f32>; @group(1) @binding(1) var solid: texture_3d<f32>; \
                    @group(1) @binding(2) var smooth_: sampler;";
    for (body, cause) in [
        ("out[0] = 1.5;", "u32"),
        ("out[0] = nothing;", "nothing"),
        ("out[0] = (1;", "expected"),
        ("if i == 0 { workgroupBarrier(); }", "divergent barrier"),
        (
            "out[0] = textureDimensions(solid).x;",
            "`solid` is not supported",
        ),
        (
            "out[0] = u32(textureSampleLevel(flat, smooth_, vec2(0.5), 0).x);",
            "samplers",
        ),
    ] {
        let source = Source::wgsl(wrapped(textures, 2, body), "main").with_file("bad.wgsl");
        assert_fails(client.compile_shader(source), &[cause, "bad.wgsl:5:", body]);
    }
    let source = |entry| {
        Source::wgsl(
            wrapped("@compute @workgroup_size(1) fn other() {}", 1, ""),
            entry,
        )
    };
    assert_fails(
        client.compile_shader(source("")),
        &["name one of `other`, `main`"],
    );
    assert_fails(
        client.compile_shader(source("absent")),
        &["it has `other`, `main`"],
    );
    assert_fails(
        client.compile_shader(source("main").with_override("N", 1)),
        &["'N' not found"],
    );
    assert_fails(
        client.compile_shader(source("main").with_texture_format("out", "r8unorm")),
        &["no `texture_2d`"],
    );
    assert_fails(
        client.compile_shader(Source::wgsl("", "")),
        &["no `@compute` function"],
    );
}

#[test]
fn huge_and_deep_shaders_are_refused() {
    let client = open("interpreter");
    let chain =
        |count: usize, link: fn(usize) -> String| String::from_iter((1..count).rev().map(link));
    for (declarations, body, cause) in [
        (
            chain(40, |n| format!("const c{n} = array(c{0}, c{0});", n - 1)) + "const c0 = 1;",
            String::new(),
            "written out",
        ),
        (" ".repeat(17 << 20), String::new(), "bytes of text"),
        (
            String::new(),
            format!("out[0] = {}i;", "(".repeat(100_000)),
            "limit",
        ),
        (
            String::new(),
            format!("out[0] = i{};", " + i".repeat(100_000)),
            "operators",
        ),
        (
            chain(60_000, |n| format!("const c{n} = 1;")),
            String::new(),
            "declarations",
        ),
        (
            chain(9_000, |n| format!("fn f{n}() {{ f{}(); }}", n - 1)) + "fn f0() {}",
            "f8999();".into(),
            "nested",
        ),
        (
            chain(60, |n| format!("fn f{n}() {{ f{0}(); f{0}(); }}", n - 1)) + "fn f0() {}",
            "f59();".into(),
            "inlined",
        ),
        (
            chain(99, |n| format!("struct S{n} {{ a: S{} }}", n - 1)) + "alias S0 = u32;",
            "var s: S98; s = s;".into(),
            "nested",
        ),
        (
            "var<private> a: array<u32, 99999999>;".into(),
            "out[0] = a[i];".into(),
            "local",
        ),
        (
            "var<workgroup> a: array<u32, 99999999>;".into(),
            "out[0] = a[i];".into(),
            "shared",
        ),
        (
            String::new(),
            "let a = array<u32, 99999999>(); out[0] = a[i];".into(),
            "numbers",
        ),
    ] {
        assert_fails(
            run(
                &client,
                Source::wgsl(wrapped(&declarations, 1, &body), "main"),
                1,
                1,
            ),
            &[cause],
        );
    }
}

#[test]
fn a_damaged_text_is_never_a_panic() {
    let (client, mut random) = (open("interpreter"), fastrand::Rng::with_seed(3));
    let text = wrapped(
        "enable f16, subgroups; /* é /* */ */ override N = 2u; var<workgroup> a: array<vec2u, N>;",
        2,
        "var m = mat2x2f(); for (var n = 0u; n < N; n++) { a[n][i] = u32(m[i].y); continue; } out[0] = subgroupAdd(a[0].x);",
    );
    let words = Vec::from_iter(text.split_inclusive(|c: char| !c.is_alphanumeric()));
    let accepted = (0..1500).filter(|_| {
        let (mut words, mut place) = (words.clone(), || random.usize(..words.len()));
        let from = place();
        words[place()] = if from % 2 == 0 { words[from] } else { "" };
        let outcome = client.compile_shader(Source::wgsl(words.concat(), "main"));
        outcome
            .inspect_err(|error| assert!(!error.to_string().contains("bug in Gridlane"), "{error}"))
            .is_ok()
    });
    assert!((100..1400).contains(&accepted.count()));
}

#[test]
fn a_launch_checks_each_binding() -> Result<()> {
    let client = &open("interpreter");
    let declarations = "@group(0) @binding(1) var<storage> points: array<vec3f>; @group(0) @binding(2) var<uniform> sizes: vec2u;
        @group(0) @binding(3) var image: texture_2d<u32>;";
    let body = "out[0] = u32(points[0].x) + sizes.y + textureLoad(image, vec2(0), 0).x;";
    let shader = client.compile_shader(Source::wgsl(wrapped(declarations, 1, body), "main"))?;
    let (words, triples) = (client.create(&[1_u32; 4])?, client.zeros::<[f32; 3]>(4)?);
    let (mut out, askew) = (client.empty::<u32>(1)?, client.zeros::<u8>(17)?.slice(1..)?);
    macro_rules! refuses {
        ($cause:literal, $($method:ident $arguments:tt),*) => {
            assert_fails(shader.launch(client, 1).buffer_mut("out", &mut out)$(.$method $arguments)*.submit(), &[$cause])
        };
    }
    refuses!("uses `points`, which was not given",);
    assert_fails(client.read(&out), &["`points`"]);
    refuses!(
        "no variable named `point`; it uses `out`, `points`",
        buffer("point", &words)
    );
    refuses!(
        "no variable at `@group(1) @binding(0)`",
        buffer((1, 0), &words)
    );
    refuses!("`out` twice", buffer((0, 0), &words));
    refuses!("lie 16 bytes apart", buffer("points", &triples));
    refuses!("must start on a multiple of 4", buffer("points", &askew));
    refuses!("which is a buffer", texture("points", &words, [1, 1]));
    refuses!(
        "4 bytes for `sizes`, which needs at least 8",
        buffer("points", &words),
        value("sizes", 1_u32)
    );
    refuses!(
        "give it with `texture`",
        buffer("points", &words),
        buffer("sizes", &words),
        buffer("image", &words)
    );
    refuses!(
        "2 x 1 texels",
        buffer("points", &words),
        buffer("sizes", &words),
        texture("image", &words, [2, 1])
    );
    let rest = || {
        shader
            .launch(client, 1)
            .buffer("points", &words)
            .value("sizes", [0_u32, 5])
            .texture("image", &words, [1, 1])
    };
    assert_fails(
        rest().buffer("out", &out).submit(),
        &["give it with `buffer_mut`"],
    );
    assert_fails(
        rest().buffer_mut("out", &mut words.clone()).submit(),
        &["the same bytes twice"],
    );
    rest().buffer_mut("out", &mut out).submit()?;
    assert_eq!(client.read(&out)?, [6]);
    Ok(())
}
