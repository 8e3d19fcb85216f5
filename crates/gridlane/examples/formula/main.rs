//! Builds a kernel from a formula in `x`, and prints its value for each number given.
//!
//! ```sh
//! cargo run -p gridlane --example formula -- "sqrt(x * x + 9) - 1" 4
//! ```

mod parse;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::process::ExitCode;

use gridlane::Result;
use gridlane::build::{Argument, Builder, CompareOp, Type, Value};
use gridlane::prelude::*;

use parse::{Operation, Step};

const USAGE: &str = "usage: formula FORMULA X...

A formula has numbers, x, pi, + - * / % ^, brackets and functions such as sqrt(x) or max(x, 0).
It is computed in f32, and nests at most 64 deep.";

/// Ordinary device code, which a built kernel can call.
#[device]
fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

/// Builds the code that computes the formula for one `x`.
fn formula(b: &Builder, steps: &[Step], x: Value) -> Value {
    let mut stack = Vec::new();
    for step in steps {
        b.set_location("formula", 1, step.column);
        let operands = stack.split_off(stack.len() - step.operation.operands());
        stack.push(match step.operation {
            Operation::X => x,
            Operation::Number(number) => b.constant(number),
            Operation::Unary(op) => b.unary(op, operands[0]),
            Operation::Binary(op) => b.binary(op, operands[0], operands[1]),
            Operation::Math(function) => b.math(function, operands[0]),
            Operation::Math2(function) => b.math2(function, operands[0], operands[1]),
            Operation::Sigmoid => b.call(device_fn!(|x: f32| sigmoid(x)), &operands),
        });
    }
    stack[0]
}

fn evaluate(client: &Client, steps: &[Step], inputs: &[f32]) -> Result<Vec<f32>> {
    let grid = Grid::cover(inputs.len());
    let program = client.compile("formula", grid.units(), |b| {
        let (values, at) = (b.buffer_mut("x", &Type::F32), b.built_in(&ABSOLUTE_POS));
        b.if_then(b.compare(CompareOp::Lt, at, b.len(values)), || {
            let place = b.index(values, at);
            b.store(place, formula(b, steps, b.load(place)));
        });
    })?;
    let mut values = client.create(inputs)?;
    program.launch(client, grid, [Argument::buffer_mut(&mut values)])?;
    client.read(&values)
}

fn parse_arguments(arguments: &[String]) -> Result<(Vec<Step>, Vec<f32>), String> {
    let Some((text, numbers @ [_, ..])) = arguments.split_first() else {
        return Err(format!("give a formula and at least one number\n{USAGE}"));
    };
    let steps = parse::parse(text).map_err(|error| error.to_string())?;
    let number = |text: &String| {
        text.parse()
            .map_err(|_| format!("`{text}` is not a number"))
    };
    Ok((steps, numbers.iter().map(number).collect::<Result<_, _>>()?))
}

fn run(steps: &[Step], inputs: &[f32]) -> Result<(), Box<dyn std::error::Error>> {
    let mut out = std::io::stdout().lock();
    for value in evaluate(&Client::open_default()?, steps, inputs)? {
        writeln!(out, "{value}")?;
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments = std::env::args_os().skip(1);
    let arguments = Vec::from_iter(arguments.map(|it| it.to_string_lossy().into_owned()));
    let (status, message) = match parse_arguments(&arguments) {
        Err(mistake) => (2, mistake),
        Ok((steps, inputs)) => match run(&steps, &inputs) {
            Ok(()) => return ExitCode::SUCCESS,
            Err(failure) => (1, failure.to_string()),
        },
    };
    eprintln!("formula: {message}");
    ExitCode::from(status)
}
