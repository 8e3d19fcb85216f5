use std::fs;
use std::path::Path;

use crate::{SUITE, finish, gridlane, json};

const SHADER: &str = "struct Params { scale: f32, shift: vec2i }
override TIMES = 1.0;
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(1) @binding(0) var<uniform> params: Params;
@group(1) @binding(1) var picture: texture_storage_2d<rgba8unorm, write>;

@compute @workgroup_size(2)
fn scale(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = x[id.x] * params.scale * TIMES + f32(params.shift.y);
    textureStore(picture, id.xy, vec4(1.0));
}

@compute @workgroup_size(4)
fn rotate(@builtin(local_invocation_index) i: u32) {
    let next = y[(i + 1) % 4];
    y[i] = next;
}";

fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16 + 1).to_le_bytes()[..],
        header.as_bytes(),
        b"\n",
        data,
    ]
    .concat()
}

fn header(descr: &str, shape: &str) -> String {
    format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}")
}

fn bytes(numbers: [f32; 4]) -> Vec<u8> {
    numbers.map(f32::to_le_bytes).concat()
}

fn run(folder: &Path, arguments: &str, status: i32) -> String {
    fs::write(
        folder.join("s.wgsl"),
        format!("\u{feff}{}", SHADER.replace('\n', "\r\n")),
    )
    .unwrap();
    let (printed, error) = finish(
        gridlane(&format!("run s.wgsl --device cpu {arguments}")).current_dir(folder),
        status,
    );
    printed + &error
}

#[test]
fn variables_come_from_files_and_go_to_them() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, read) = (folder.path(), |name: &str| {
        fs::read(folder.path().join(name)).unwrap()
    });
    fs::write(
        folder.join("x.npy"),
        npy(&header("'<f4'", "(2, 2)"), &bytes([1.0, 2.0, 3.0, 4.0])),
    )
    .unwrap();
    let usual = "--entry scale --cubes 2 --value params=0.5,9,-1 --override TIMES=4";
    let printed = run(
        folder,
        &format!("{usual} --in x=x.npy --out y=y.npy --out 0:1=y.bin --out picture=p.npy"),
        0,
    );
    assert!(
        printed.contains("1.0, 3.0, 5.0, 7.0") && printed.contains("`scale` ran in"),
        "{printed}"
    );
    assert_eq!(read("y.bin"), bytes([1.0, 3.0, 5.0, 7.0]));
    assert!(
        String::from_utf8_lossy(&read("p.npy"))
            .replace(' ', "")
            .contains("(1,4,4")
            && read("p.npy").ends_with(&[255; 16])
    );
    for file in ["y.npy", "y.bin"] {
        let printed = run(folder, &format!("{usual} --in 0:0={file} --zeros y=3"), 0);
        assert!(printed.contains("1.0, 5.0, 9.0  "), "{printed}");
    }
}

#[test]
fn a_race_is_shown_with_both_its_lines() {
    let report = run(
        tempfile::tempdir().unwrap().path(),
        "--entry rotate --sanitize",
        1,
    );
    let parts = [
        "data race",
        "s.wgsl:16:16",
        "let next = y[(i + 1) % 4];",
        "s.wgsl:17:5",
        "y[i] = next;",
    ];
    assert!(parts.iter().all(|part| report.contains(part)), "{report}");
}

#[test]
fn bad_files_and_options_name_their_cause() {
    let (folder, good) = (tempfile::tempdir().unwrap(), header("'<f4'", "(4,)"));
    for (file, cause) in [
        (b"1, 2, 3".to_vec(), "not a .npy file"),
        (npy(&good, &[])[..20].to_vec(), "ends inside its header"),
        (npy("{'descr'", &[]), "header is damaged"),
        (npy(&"[".repeat(5000), &[]), "levels of brackets"),
        (npy(&good, &[0; 15]), "15 bytes of data"),
        (
            npy(&header("'<f4'", "(99999999999, 99999999999)"), &[0; 16]),
            "too many elements",
        ),
        (npy(&header("'<f8'", "(2,)"), &[0; 16]), ".astype('<f4')"),
        (npy(&header("'>f4'", "(4,)"), &[0; 16]), ".astype('<f4')"),
        (
            npy(
                &header("'<f4'", "(2, 2)").replace("False", "True"),
                &[0; 16],
            ),
            "Fortran",
        ),
    ] {
        fs::write(folder.path().join("x.npy"), file).unwrap();
        let error = run(folder.path(), "--entry scale --in x=x.npy", 1);
        assert!(error.contains(cause), "{cause}: {error}");
    }
    for (arguments, status, cause) in [
        ("", 1, "name one of `scale`, `rotate`"),
        ("--entry scale --in x=absent", 1, "cannot read absent"),
        ("--entry scale --zeros z=1", 2, "no variable named `z`"),
        ("--entry scale --zeros x=1 --zeros 0:0=1", 2, "given twice"),
        ("--entry scale --value params=1,2.5", 2, "takes a `i32`"),
        ("--entry scale --value params=1,2,3,4", 2, "fewer numbers"),
        ("--entry rotate --out x=x.bin", 2, "does not use `x`"),
        ("--cubes 1,2,3,4", 2, "one to three"),
    ] {
        let error = run(folder.path(), arguments, status);
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn the_suite_is_right_as_wgsl_on_the_cpu() {
    let report = json("bench --small --wgsl --device cpu");
    assert!(
        SUITE
            .iter()
            .all(|name| report["kernels"][name]["min"].is_f64()),
        "{report}"
    );
}
