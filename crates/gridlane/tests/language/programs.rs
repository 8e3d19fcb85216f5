//! Whole crates, as users write them: those that build and run, and those that rustc must refuse.

use std::fmt::Write;
use std::fs;

use crate::rustc::Project;

const CHECK: &str = "--edition 2024 --crate-type lib --emit metadata";

/// Parts of names that only generated code should know.
const PRIVATE: [&str; 7] = [
    "__",
    "needs_the",
    "NEEDS_THE",
    "_in_kernels",
    "twin",
    "Slot",
    "support",
];

/// What is wrong with the errors that rustc gives for a case of `refused.txt`.
fn misreport(project: &Project, case: &str) -> Option<String> {
    let source = format!("#![allow(unused)] use gridlane::prelude::*; // {case}");
    let (line, marker) = source
        .lines()
        .enumerate()
        .find(|(_, text)| text.starts_with("//") && text.contains('^'))
        .unwrap();
    let (indent, words) = marker.split_once('^').unwrap();
    let (place, words) = (
        format!("case.rs:{line}:{}\n", indent.len() + 1),
        words.trim(),
    );
    let messages = String::from_utf8(project.compile("case", &source, CHECK).stderr).unwrap();
    let starts = |word| messages.lines().filter(move |text| text.starts_with(word));
    // rustc ends with a line that counts them.
    let is_one = starts("error").count() == 2 && starts("warning").count() == 0;
    let points_there = messages
        .split_inclusive('\n')
        .find(|text| text.contains("-->"))
        .is_some_and(|text| text.ends_with(&place));
    // The case's own marker is shown if rustc quotes the lines around it.
    let said: String = messages
        .lines()
        .filter(|text| !text.contains(marker))
        .collect();
    let is_public = !PRIVATE.iter().any(|name| said.contains(name));
    (!(is_one && points_there && is_public && said.contains(words))).then(|| {
        format!(
            "{}: expected one error with `{words}` and no private name at {place}{messages}",
            case.lines().next().unwrap()
        )
    })
}

#[test]
fn a_refusal_is_one_error_at_the_users_token_with_the_remedy() {
    let project = Project::new("refused");
    let cases: Vec<_> = include_str!("crates/refused.txt")
        .split("\n## ")
        .skip(1)
        .collect();
    assert!(cases.len() >= 25);
    let wrong: Vec<_> = cases
        .iter()
        .filter_map(|case| misreport(&project, case))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn a_hidden_method_is_refused_in_code_that_another_crates_macro_wrote() {
    let project = Project::new("foreign-macro");
    let maker = "#[macro_export] macro_rules! make {
        (parameter $type:ty) => { #[gridlane::device] pub fn f(p: $type) -> u32 { p.get() } };
        (name $name:ident) => { #[gridlane::device] pub fn $name(p: P) -> u32 { p.get() } };
        (receiver $type:ty) => { #[gridlane::device] impl $type { pub fn f(&self) -> u32 { self.get() } } };
    }";
    project.build("maker", maker, "--edition 2024 --crate-type lib");
    let options = format!("{CHECK} --extern maker");
    for given in ["parameter P", "name f", "receiver P"] {
        let user = format!(
            "#[derive(gridlane::DeviceType)] pub struct P(u32);
            #[gridlane::device] pub trait T {{ fn get(&self) -> u32 {{ 2 }} }}
            #[gridlane::device] impl T for P {{}}
            maker::make!({given});"
        );
        project.build("user", &user, &options);
        let hiding = format!("{user} impl P {{ pub fn get(&self) -> u32 {{ 1 }} }}");
        let output = project.compile("user", &hiding, &options);
        let messages = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && messages.contains("Rust calls another"),
            "{given}: {messages}"
        );
    }
}

#[test]
fn helpers_live_in_another_crate_and_kernels_are_dumped() {
    let project = Project::new("two-crates");
    project.build(
        "helpers",
        include_str!("crates/helpers.rs"),
        "--edition 2021 --crate-type lib",
    );
    project.build(
        "user",
        include_str!("crates/user.rs"),
        "--edition 2024 --extern helpers",
    );
    let dump = project.path("dump");
    project.run("user", &[("GRIDLANE_DUMP", &dump)]);

    let files: Vec<_> = fs::read_dir(dump)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    let listing = |ending: &str| {
        let file = files.iter().find(|file| {
            let name = file.file_name().unwrap().to_string_lossy();
            name.starts_with("measure-") && name.ends_with(ending)
        });
        fs::read_to_string(file.unwrap_or_else(|| panic!("no {ending} in {files:?}"))).unwrap()
    };
    assert!(listing(".ir").starts_with("kernel \"measure\""));
    if cfg!(feature = "cpu") {
        assert!(listing(".ll").contains("define "));
    }
}

#[test]
#[cfg(feature = "cpu")]
fn a_rebuilt_program_does_not_get_its_old_kernel() {
    let project = Project::new("rebuilt");
    let cache = project.path("cache");
    for factor in [3, 5] {
        let source = include_str!("crates/rebuilt.rs").replace("FACTOR", &factor.to_string());
        project.build("rebuilt", &source, "--edition 2024");
        for loaded in [0, 1] {
            let output = project.run("rebuilt", &[("GRIDLANE_CACHE", &cache)]);
            assert_eq!(output, format!("[{}], {loaded} loaded\n", 7 * factor));
        }
    }
}

/// `#[kernel] fn name(out, seed)` around `statements`, which change `x`.
fn kernel_of(name: &str, statements: &str) -> String {
    format!(
        "#[device] fn {name}(seed: u32) -> u32 {{ let mut x = seed; {statements} x }}
        #[kernel] fn {name}_kernel(out: &mut [u32]) {{ out[UNIT_POS] = {name}(UNIT_POS as u32); }}\n"
    )
}

fn nested(depth: usize) -> String {
    let open: String = (0..depth)
        .map(|level| format!("if (x ^ {level}) % 61 != 0 {{ x += {level};\n"))
        .collect();
    open + &"} ".repeat(depth)
}

fn chained(length: usize) -> String {
    let arms: String = (0..length)
        .map(|arm| format!("if x == {arm} {{ x += {arm}; }} else "))
        .collect();
    arms + "{ x = 1; }"
}

#[test]
fn long_and_deep_kernels_build_and_run_on_a_small_stack() {
    let mut long = String::new();
    for step in 0..500 {
        writeln!(
            long,
            "let v{step} = x.wrapping_mul({step}) ^ seed; x = mix(x, v{step});"
        )
        .unwrap();
        writeln!(
            long,
            "if x & 1 == 0 {{ x = x.wrapping_add({step}); }} x ^= x >> 3;"
        )
        .unwrap();
    }
    let kernels = [
        ("long", long),
        ("deep", nested(250)),
        ("chain", chained(500)),
    ];
    let mut source = include_str!("crates/large.rs").to_owned();
    source.extend(
        kernels
            .iter()
            .map(|(name, statements)| kernel_of(name, statements)),
    );
    let project = Project::new("large");
    project.build("large", &source, "--edition 2024 -g");
    project.run("large", &[]);
}

#[test]
fn any_brackets_can_nest_up_to_the_limit() {
    let project = Project::new("brackets");
    for (open, close) in [
        ("(1 ^ ", ")"),
        ("x.min(", ")"),
        ("match x { 0 => 1, _ => ", " }"),
    ] {
        let statement = format!("x = {}seed{};", open.repeat(250), close.repeat(250));
        let source = format!(
            "#![allow(unused)] use gridlane::prelude::*; {}",
            kernel_of("deep", &statement)
        );
        project.build("deep", &source, CHECK);
    }
}

#[test]
fn code_that_nests_beyond_the_limits_is_refused() {
    let project = Project::new("too-deep");
    let sum = format!("x = x{};", " + seed".repeat(600));
    for (statements, limit) in [
        (nested(300), "256 brackets"),
        (chained(600), "512 expressions"),
        (sum, "512 expressions"),
    ] {
        let source = format!(
            "use gridlane::prelude::*; {}",
            kernel_of("deep", &statements)
        );
        let messages = project.compile("deep", &source, CHECK).stderr;
        let messages = String::from_utf8_lossy(&messages);
        assert!(
            messages.lines().next().unwrap().contains(limit),
            "{messages}"
        );
    }
}
