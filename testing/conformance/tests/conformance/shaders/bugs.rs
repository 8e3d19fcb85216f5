//! The sanitizer finds each planted bug, and quotes the lines that are marked.

use gridlane::Source;
use gridlane_conformance::open;

use super::{run, wrapped};

const DECLARATIONS: &str = "
var<workgroup> tile: array<u32, 8>;
var<workgroup> total: u32;
struct Cell { v: vec2u, n: atomic<u32> }
var<workgroup> cells: array<Cell, 4>;
fn put(at: u32, value: u32) {
    tile[at] = value; // in put
}";

const RACE: &str = "data race";
const RANGE: &str = "out of range";

const BUGS: [(&str, &str); 10] = [
    (
        RACE,
        "tile[i] = i; // here\nout[id.x] = tile[7 - i]; // here",
    ),
    (
        RACE,
        "tile[i] = i;\nworkgroupBarrier();\nfor (var gap = 4u; gap > 0; gap /= 2) {\nif i < gap {\ntile[i] += tile[i + gap]; // here\n}\n}\n\
         workgroupBarrier();\nout[id.x] = tile[0];",
    ),
    (
        RACE,
        "for (var n = 0u; n < 2; n++) {\ntile[i] = n; // here\nworkgroupBarrier();\nout[id.x] += tile[7 - i]; // here\n}",
    ),
    (
        RACE,
        "total += i; // here\nworkgroupBarrier();\nout[id.x] = total;",
    ),
    (RACE, "if i == 0 {\nout[0] += 1; // here\n}"),
    (
        RACE,
        "out[id.x] = 1; // here\nstorageBarrier();\nif id.x == 8 {\nout[8] = out[0]; // here\n}",
    ),
    (
        RACE,
        "put(i / 2, i);\nworkgroupBarrier();\nout[id.x] = tile[i];",
    ),
    (
        RANGE,
        "if id.x <= arrayLength(&out) {\nout[id.x + 1] = 1; // here\n}",
    ),
    (
        RANGE,
        "workgroupBarrier();\nout[id.x] = tile[i - 1]; // here",
    ),
    (
        RANGE,
        "out[id.x] = atomicAdd(&cells[i / 2].n, 1);\nif i % 2 == 0 {\ncells[i / 2].v[i / 2] = 1; // here\n}",
    ),
];

#[test]
fn each_bug_is_reported_at_its_lines_however_the_file_was_saved() {
    let client = open("sanitizer");
    for (kind, body) in BUGS {
        let text = wrapped(DECLARATIONS, 8, body);
        let mark = if body.contains("put(") {
            "// in put"
        } else {
            "// here"
        };
        let marked = Vec::from_iter(
            (1..)
                .zip(text.lines())
                .filter(|(_, line)| line.ends_with(mark)),
        );
        for saved in [
            text.clone(),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
        ] {
            let report = run(
                &client,
                Source::wgsl(saved, "main").with_file("bug.wgsl"),
                2,
                16,
            )
            .expect_err(body)
            .to_string();
            let is_quoted = |(number, line): &(i32, &str)| {
                report.contains(&format!("bug.wgsl:{number}:")) && report.contains(line.trim())
            };
            assert!(
                report.contains(kind) && !marked.is_empty() && marked.iter().all(is_quoted),
                "{body}\n{report}"
            );
        }
    }
}
