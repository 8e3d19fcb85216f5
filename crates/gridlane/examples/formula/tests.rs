use fastrand::Rng;

use super::parse::{MAX_CHARACTERS, MAX_NESTING, parse};
use super::*;

fn value_of(text: &str, x: f32) -> f32 {
    let steps = parse(text).unwrap_or_else(|mistake| panic!("`{text}`: {mistake}"));
    evaluate(&Client::open("interpreter").unwrap(), &steps, &[x]).unwrap()[0]
}

#[test]
fn operators_bind_as_in_arithmetic() {
    for (text, expected) in [
        ("sqrt(x * x + 9) - 1", 4.0),
        ("10 - x - 1", 5.0),
        ("32 / x / 2", 4.0),
        ("1 + 2 * x % 3", 3.0),
        ("-x^2", -16.0),
        ("2^3^2", 512.0),
        ("x^-1", 0.25),
        ("max(1e1, +x) - .5E-0", 9.5),
        (" sigmoid ( x - x ) ", 0.5),
    ] {
        assert_eq!(value_of(text, 4.0), expected, "{text}");
    }
}

#[test]
fn a_mistake_gives_its_column_and_cause() {
    for (text, expected) in [
        ("", "column 1: expected a number"),
        ("x +", "column 4: expected a number"),
        ("(x", "column 3: expected `)`, but the formula ends"),
        ("x)", "column 2: expected an operator, but found `)`"),
        ("sqrt x", "column 6: expected `(`"),
        ("min(x)", "column 6: expected `,`"),
        ("abs(x, 1)", "column 6: expected `)`"),
        ("1 + é", "column 5: `é` is unknown"),
        ("2x", "column 1: `2x` is not a number"),
        ("1e99", "column 1: `1e99` is too large"),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.starts_with(expected), "`{text}` gave: {message}");
    }
    let arguments = |all: &[&str]| Vec::from_iter(all.iter().map(ToString::to_string));
    let mistake = |all| parse_arguments(&arguments(all)).unwrap_err();
    assert!(mistake(&["x"]).contains("usage"));
    assert_eq!(mistake(&["x", "four"]), "`four` is not a number");
}

#[test]
fn nesting_and_length_have_their_stated_limits() {
    assert!(USAGE.contains(&format!("at most {MAX_NESTING} deep")));
    for (before, after) in [("(", ")"), ("abs(", ")"), ("-", ""), ("1^", "")] {
        let nested = |depth| format!("{}x{}", before.repeat(depth), after.repeat(depth));
        assert_eq!(value_of(&nested(MAX_NESTING), 1.0), 1.0);
        let mistake = parse(&nested(MAX_NESTING + 1)).unwrap_err();
        assert!(mistake.message.contains("at most 64 deep"), "{mistake}");
    }
    let longest = format!(" x{}", "+x".repeat(MAX_CHARACTERS / 2 - 1));
    assert_eq!(value_of(&longest, 1.0), (MAX_CHARACTERS / 2) as f32);
    let mistake = parse(&(longest + " ")).unwrap_err();
    assert!(mistake.message.contains("4096 characters"), "{mistake}");
}

/// A formula whose every operation is exactly rounded, and its value.
fn random_formula(rng: &mut Rng, depth: u32, x: f32) -> (String, f32) {
    if depth == 0 {
        let number = f32::from(rng.u8(1..)) / 8.0;
        return [("x".into(), x), (number.to_string(), number)][rng.usize(..2)].clone();
    }
    let ((a, left), (b, right)) = (
        random_formula(rng, depth - 1, x),
        random_formula(rng, (depth - 1) / 2, x),
    );
    match rng.u8(..6) {
        0 => (format!("({a} + {b})"), left + right),
        1 => (format!("({a}-{b})"), left - right),
        2 => (format!("({a} * {b})"), left * right),
        3 => (format!("({a}/{b})"), left / right),
        4 => (format!("-{a}"), -left),
        _ => (format!("sqrt(abs({a}))"), left.abs().sqrt()),
    }
}

#[test]
fn random_formulas_agree_with_rust() {
    let settings = gridlane::Settings::default().with_device("interpreter");
    let client = Client::open_with(&settings.with_fuse(false)).unwrap();
    let mut rng = Rng::with_seed(1);
    for _ in 0..200 {
        let (depth, x) = (rng.u32(..6), rng.f32() * 10.0 - 5.0);
        let (text, expected) = random_formula(&mut rng, depth, x);
        let got = evaluate(&client, &parse(&text).unwrap(), &[x]).unwrap()[0];
        let agrees = got == expected || (got.is_nan() && expected.is_nan());
        assert!(agrees, "`{text}` at {x} is {got}, not {expected}");
    }
}

#[test]
fn random_text_is_refused_or_gives_one_value() {
    let pieces =
        Vec::from_iter("x x 1 2.5 e . + - * / ^ % ( ( ) ) , min( sin( pi é \0 \n".split(' '));
    let (mut rng, mut accepted) = (Rng::with_seed(2), 0);
    for _ in 0..30_000 {
        let text: String = (0..rng.usize(..9))
            .map(|_| pieces[rng.usize(..pieces.len())])
            .collect();
        match parse(&text) {
            Ok(steps) => {
                let height = steps.iter().try_fold(0usize, |height, step| {
                    Some(height.checked_sub(step.operation.operands())? + 1)
                });
                assert_eq!(height, Some(1), "{text:?}");
                accepted += 1;
            }
            Err(mistake) => {
                let columns = 1..=text.chars().count() as u32 + 1;
                assert!(columns.contains(&mistake.column), "{text:?}: {mistake}");
            }
        }
    }
    assert!(accepted > 500, "only {accepted} were formulas");
}
