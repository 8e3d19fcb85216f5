use super::line::constant;
use crate::{Kernel, MAX_DEPTH, Ty};

const EVERY_INSTRUCTION: &str = include_str!("every_instruction.ir");

fn reprinted(text: &str) -> String {
    text.parse::<Kernel>().unwrap().to_string()
}

#[test]
fn every_instruction_reads_back() {
    assert_eq!(
        reprinted(EVERY_INSTRUCTION),
        EVERY_INSTRUCTION.replace('\r', "")
    );
}

#[test]
fn text_as_people_save_it_reads_as_clean_text() {
    let lines = EVERY_INSTRUCTION
        .lines()
        .map(|line| format!("\t{line}  // why\r\n \r\n"));
    let saved = format!("\u{feff}{}", lines.collect::<String>().trim_end());
    assert_eq!(reprinted(&saved), reprinted(EVERY_INSTRUCTION));
}

#[test]
fn constants_must_fit_their_types() {
    assert_eq!(constant("-1i16"), Some((Ty::I16, 0xffff)));
    assert_eq!(constant("1.0bf16"), Some((Ty::BF16, 0x3f80)));
    for wrong in [
        "256u8",
        "128i8",
        "-1",
        "1.5u32",
        "nan(0x10000)f16",
        "1bool",
        "u8",
    ] {
        assert_eq!(constant(wrong), None, "{wrong}");
    }
}

#[test]
fn an_error_names_its_line_and_its_cause() {
    for (from, to, message) in [
        (
            "8x4x2",
            "8x0x2",
            "1:1: expected three sizes, such as `8x8x1`, but found `8x0x2`",
        ),
        ("buffer 1", "buffer 2", "5:1: expected `1`, but found `2`"),
        (
            "len m0",
            "len m99",
            "19:1: expected a memory that has been declared, but found `m99`",
        ),
        (
            "%1: usize",
            "%0: usize",
            "16:1: expected a new name that starts with `%`, but found `%0`",
        ),
        (
            "ln1p %8",
            "ln1p %8, %8",
            "25:1: there is no instruction `ln1p` with these operands",
        ),
        ("store m3[2]", "store m0[2]", "36:1: `x` is not writable"),
        (
            "unreachable\n",
            "unreachable\nbarrier\n",
            "68:1: expected `}` after the region's exit",
        ),
        (
            "%1, 16\n}",
            "%1, 16",
            "84:1: the text ends before the kernel's last `}`",
        ),
    ] {
        let text = EVERY_INSTRUCTION.replace('\r', "").replace(from, to);
        let error = text.parse::<Kernel>().unwrap_err().to_string();
        assert!(error.starts_with(&format!("<text>:{message}")), "{error}");
    }
}

#[test]
fn nesting_is_limited() {
    let nested = |depth: usize| {
        let (opening, closing) = ("if true {\n".repeat(depth), "}\n".repeat(depth));
        format!("kernel \"k\", cube 1x1x1, checked, fused\n{{\n{opening}{closing}}}")
            .parse::<Kernel>()
    };
    assert_eq!(nested(MAX_DEPTH).unwrap().body.depth(), MAX_DEPTH);
    assert!(
        nested(1 << 20)
            .unwrap_err()
            .to_string()
            .contains("at most 1024 levels")
    );
}

#[test]
fn mutated_text_is_refused_or_reads_back() {
    let rounds = 3000;
    let pieces: Vec<_> =
        (EVERY_INSTRUCTION.split_inclusive(|c: char| !c.is_alphanumeric())).collect();
    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(13), 0);
    for _ in 0..rounds {
        let mut mutated = pieces.clone();
        for _ in 0..rng.usize(1..3) {
            let (at, other) = (
                rng.usize(..mutated.len()),
                pieces[rng.usize(..pieces.len())],
            );
            match rng.u8(..4) {
                0 => drop(mutated.drain(at..(at + rng.usize(1..30)).min(mutated.len()))),
                1 => mutated.insert(at, other),
                2 => mutated.insert(at, ["\u{2003}", "\\", "é", "9", "#", "\n"][rng.usize(..6)]),
                _ => mutated[at] = other,
            }
        }
        if let Ok(kernel) = mutated.concat().parse::<Kernel>() {
            assert_eq!(reprinted(&kernel.to_string()), kernel.to_string());
            accepted += 1;
        }
    }
    assert!(accepted > rounds / 100, "only {accepted} were read");
}
