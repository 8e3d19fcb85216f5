//! Shaders go through naga's writers for Metal and DirectX 12, as they would on those systems.
//! Neither Apple's compiler nor Microsoft's sees the result.

use std::collections::BTreeSet;

use gridlane_fuzz::Case;
use gridlane_ir::{BinaryOp, Builder, CompareOp, Options, Ty};
use gridlane_lower::Lowered;
use naga::back::{hlsl, msl};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

use super::{Target, library, translate};

const SEEDS: u64 = 40;

const METAL: Target = Target {
    int64_atomics: false,
    float64: false,
    float_atomics: true,
    plane_dim: 4,
    plane_is_subgroup: false,
    shared_bytes: 32 << 10,
    storage_bindings: 28,
    ..Target::TYPICAL
};
const DXC: Target = Target {
    float64: false,
    shared_bytes: 32 << 10,
    ..Target::TYPICAL
};
/// DirectX 12 with the system's old compiler.
const FXC: Target = Target {
    int16: false,
    int64: false,
    int64_atomics: false,
    plane_dim: 1,
    plane_is_subgroup: false,
    ..DXC
};

type Written = Result<(), Box<dyn std::error::Error>>;

fn checked(text: &str, capabilities: Capabilities) -> Result<(naga::Module, ModuleInfo), String> {
    let module = naga::front::wgsl::parse_str(text).map_err(|it| it.emit_to_string(text))?;
    let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
    Ok((module, info.map_err(|it| it.emit_to_string(text))?))
}

fn to_metal(text: &str) -> Written {
    let (module, info) = checked(text, msl::supported_capabilities())?;
    let options = msl::Options {
        lang_version: (3, 0),
        bounds_check_policies: BoundsCheckPolicies {
            index: BoundsCheckPolicy::Restrict,
            buffer: BoundsCheckPolicy::Restrict,
            ..Default::default()
        },
        zero_initialize_workgroup_memory: false,
        ..Default::default()
    };
    let (_, written) = msl::write_string(&module, &info, &options, &Default::default())?;
    written.entry_point_names[0].clone()?;
    Ok(())
}

fn to_hlsl(text: &str, shader_model: hlsl::ShaderModel, capabilities: Capabilities) -> Written {
    let (module, info) = checked(text, capabilities)?;
    let options = hlsl::Options {
        shader_model,
        immediates_target: Some(Default::default()),
        zero_initialize_workgroup_memory: false,
        ..Default::default()
    };
    let (mut out, pipeline) = (String::new(), Default::default());
    let written = hlsl::Writer::new(&mut out, &options, &pipeline).write(&module, &info, None)?;
    written.entry_point_names[0].clone()?;
    Ok(())
}

/// Writes random kernels, and all of the library that the target can have.
fn check(target: &Target, write: impl Fn(&str) -> Written) {
    let mut count = 0;
    for seed in 0.. {
        let kernel = Case::new(seed).generate().builder.finish().unwrap();
        let lowered = Lowered::new(&kernel, &target.capabilities()).unwrap();
        match translate(&lowered.general(), target) {
            Ok(shader) => {
                let reading = shader.reading(&kernel).filter(|_| seed % 2 == 0);
                write(&reading.unwrap_or(shader).text)
                    .unwrap_or_else(|it| panic!("seed {seed}: {it}"));
            }
            Err(error) => {
                assert!(error.to_string().contains("lacks wgpu's"), "{error}");
                continue;
            }
        }
        count += 1;
        if count == SEEDS {
            break;
        }
    }

    let names: BTreeSet<_> = library::names().filter(|it| !it.contains("f64")).collect();
    let items = library::needed_by(&Vec::from_iter(names).join(" "), target.int64);
    let text = format!(
        "struct Params {{ zero: u32, report: u32 }}
        var<immediate> params: Params;
        @group(0) @binding(0) var<storage, read_write> reports: array<Report>;
        @compute @workgroup_size(1) fn main() {{}}
        {items}"
    );
    write(&text).unwrap_or_else(|error| panic!("the library: {error}"));
}

#[test]
fn shaders_become_metal() {
    check(&METAL, to_metal);
}

#[test]
fn shaders_become_hlsl() {
    let capabilities = hlsl::supported_capabilities() - Capabilities::FLOAT64;
    check(&DXC, |it| {
        to_hlsl(it, hlsl::ShaderModel::V6_6, capabilities)
    });
}

#[test]
fn shaders_become_hlsl_for_the_old_compiler() {
    let capabilities = Capabilities::IMMEDIATES;
    check(&FXC, |it| {
        to_hlsl(it, hlsl::ShaderModel::V5_1, capabilities)
    });
}

/// Metal's fast maths lets its compiler answer any comparison of floats as if there were no NaNs.
#[test]
fn no_comparison_of_floats_is_left_to_the_driver() {
    use CompareOp::{Eq, Ge, Gt, Le, Lt, Ne};
    use naga::BinaryOperator::{Equal, Greater, GreaterEqual, Less, LessEqual, NotEqual};

    let options = Options {
        cube_dim: [1; 3],
        checked: true,
        fuse: true,
    };
    let mut b = Builder::new("compare", options);
    let (out, mut results) = (b.buffer_arg("out", 4, 4, true), Vec::new());
    for ty in [Ty::F16, Ty::BF16, Ty::F32, Ty::F64] {
        let [x, y] = [(); 2].map(|()| b.scalar_arg(ty));
        results.extend([Eq, Ne, Lt, Le, Gt, Ge].map(|op| b.compare(op, x, y)));
        results.extend([BinaryOp::Min, BinaryOp::Max].map(|op| b.binary(op, x, y)));
        results.extend([Ty::I32, Ty::I64, Ty::U64].map(|to| b.cast(x, to)));
    }
    for (at, result) in (0..).zip(results) {
        let (at, word) = (b.usize(at), b.cast(result, Ty::U32));
        b.store(out, at, word);
    }
    let text = crate::emit(&b.finish().unwrap()).unwrap();
    let (module, info) = checked(&text, Capabilities::all()).unwrap();

    let helpers = module.functions.iter().map(|(at, it)| (it, &info[at]));
    let main = (&module.entry_points[0].function, info.get_entry_point(0));
    let mut kinds = Vec::new();
    for (function, info) in helpers.chain([main]) {
        for (_, expression) in function.expressions.iter() {
            if let naga::Expression::Binary { op, left, .. } = *expression
                && [Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual].contains(&op)
            {
                kinds.extend(info[left].ty.inner_with(&module.types).scalar_kind());
            }
        }
    }
    assert!(kinds.contains(&naga::ScalarKind::Sint), "{text}");
    assert!(!kinds.contains(&naga::ScalarKind::Float), "{text}");
}
