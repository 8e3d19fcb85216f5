//! Turns a formula into steps in postfix order, so that nothing after the parser recurses.
//!
//! ```text
//! sum     = product (("+" | "-") product)*
//! product = signed (("*" | "/" | "%") signed)*
//! signed  = ("-" | "+") signed | atom ("^" signed)?
//! atom    = number | "x" | "pi" | function "(" sum ("," sum)? ")" | "(" sum ")"
//! ```

use std::fmt;

use gridlane::build::{BinaryOp, MathFn, MathFn2, UnaryOp};

/// How deep brackets, calls, signs and powers may nest.
pub const MAX_NESTING: usize = 64;
/// Keeps the compile short.
pub const MAX_CHARACTERS: usize = 4096;

/// Takes its operands from the top of a stack, and leaves its result there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    X,
    Number(f32),
    Unary(UnaryOp),
    Binary(BinaryOp),
    Math(MathFn),
    Math2(MathFn2),
    Sigmoid,
}

impl Operation {
    pub fn operands(self) -> usize {
        match self {
            Self::X | Self::Number(_) => 0,
            Self::Unary(_) | Self::Math(_) | Self::Sigmoid => 1,
            Self::Binary(_) | Self::Math2(_) => 2,
        }
    }
}

const NAMES: [(&str, Operation); 19] = [
    ("x", Operation::X),
    ("pi", Operation::Number(std::f32::consts::PI)),
    ("abs", Operation::Unary(UnaryOp::Abs)),
    ("sqrt", Operation::Unary(UnaryOp::Sqrt)),
    ("floor", Operation::Unary(UnaryOp::Floor)),
    ("ceil", Operation::Unary(UnaryOp::Ceil)),
    ("round", Operation::Unary(UnaryOp::Round)),
    ("exp", Operation::Math(MathFn::Exp)),
    ("ln", Operation::Math(MathFn::Ln)),
    ("log2", Operation::Math(MathFn::Log2)),
    ("sin", Operation::Math(MathFn::Sin)),
    ("cos", Operation::Math(MathFn::Cos)),
    ("tan", Operation::Math(MathFn::Tan)),
    ("tanh", Operation::Math(MathFn::Tanh)),
    ("sigmoid", Operation::Sigmoid),
    ("min", Operation::Binary(BinaryOp::Min)),
    ("max", Operation::Binary(BinaryOp::Max)),
    ("pow", Operation::Math2(MathFn2::Powf)),
    ("atan2", Operation::Math2(MathFn2::Atan2)),
];

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub operation: Operation,
    /// In characters, from 1.
    pub column: u32,
}

#[derive(Debug)]
pub struct Mistake {
    pub column: u32,
    pub message: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "column {}: {}", self.column, self.message)
    }
}

/// The steps leave exactly one value on the stack.
pub fn parse(text: &str) -> Result<Vec<Step>, Mistake> {
    let mut parser = Parser {
        text: text.chars().collect(),
        at: 0,
        nesting: 0,
        steps: Vec::new(),
    };
    if parser.text.len() > MAX_CHARACTERS {
        let message = format!("a formula has at most {MAX_CHARACTERS} characters");
        return Err(mistake(MAX_CHARACTERS, message));
    }
    parser.sum()?;
    match parser.peek() {
        None => Ok(parser.steps),
        Some(_) => Err(parser.expected("an operator")),
    }
}

fn mistake(at: usize, message: String) -> Mistake {
    let column = at as u32 + 1;
    Mistake { column, message }
}

struct Parser {
    text: Vec<char>,
    at: usize,
    nesting: usize,
    steps: Vec<Step>,
}

type Parsed = Result<(), Mistake>;

impl Parser {
    fn sum(&mut self) -> Parsed {
        self.chain(&[('+', BinaryOp::Add), ('-', BinaryOp::Sub)], Self::product)
    }

    fn product(&mut self) -> Parsed {
        use BinaryOp::{Div, Mul, Rem};
        self.chain(&[('*', Mul), ('/', Div), ('%', Rem)], Self::signed)
    }

    /// Operands with any of these operators between them, grouped from the left.
    fn chain(
        &mut self,
        operators: &[(char, BinaryOp)],
        operand: fn(&mut Self) -> Parsed,
    ) -> Parsed {
        operand(self)?;
        while let Some(&(_, op)) = operators.iter().find(|(sign, _)| self.take(*sign)) {
            let at = self.at - 1;
            operand(self)?;
            self.push(at, Operation::Binary(op));
        }
        Ok(())
    }

    /// Every recursion passes through here.
    fn signed(&mut self) -> Parsed {
        if self.nesting > MAX_NESTING {
            let message = format!("a formula nests at most {MAX_NESTING} deep");
            return Err(mistake(self.at, message));
        }
        self.nesting += 1;
        if self.take('+') {
            self.signed()?;
        } else if self.take('-') {
            self.finish(Operation::Unary(UnaryOp::Neg))?;
        } else {
            self.atom()?;
            if self.take('^') {
                self.finish(Operation::Math2(MathFn2::Powf))?;
            }
        }
        self.nesting -= 1;
        Ok(())
    }

    /// Parses the last operand of the operator that was just taken.
    fn finish(&mut self, operation: Operation) -> Parsed {
        let at = self.at - 1;
        self.signed()?;
        self.push(at, operation);
        Ok(())
    }

    fn atom(&mut self) -> Parsed {
        match self.peek() {
            Some('0'..='9' | '.') => self.number(),
            Some(letter) if letter.is_alphabetic() => self.name(),
            Some('(') => self.bracketed(1),
            _ => Err(self.expected("a number, `x`, a function or `(`")),
        }
    }

    fn number(&mut self) -> Parsed {
        let start = self.at;
        let text = self.word(|before, next| {
            next.is_alphanumeric()
                || next == '.'
                || matches!((before, next), ('e' | 'E', '+' | '-'))
        });
        let message = match text.parse::<f32>() {
            Ok(number) if number.is_finite() => {
                self.push(start, Operation::Number(number));
                return Ok(());
            }
            Ok(_) => format!("`{text}` is too large for an f32"),
            Err(_) => format!("`{text}` is not a number"),
        };
        Err(mistake(start, message))
    }

    fn name(&mut self) -> Parsed {
        let start = self.at;
        let name = self.word(|_, next| next.is_alphanumeric() || next == '_');
        let Some(&(_, operation)) = NAMES.iter().find(|(known, _)| *known == name) else {
            let known = NAMES.map(|(known, _)| known).join(", ");
            let message = format!("`{name}` is unknown; the names are {known}");
            return Err(mistake(start, message));
        };
        if operation.operands() > 0 {
            self.bracketed(operation.operands())?;
        }
        self.push(start, operation);
        Ok(())
    }

    /// So many sums, with commas between them and brackets around them.
    fn bracketed(&mut self, count: usize) -> Parsed {
        for position in 0..count {
            self.require(if position == 0 { '(' } else { ',' })?;
            self.sum()?;
        }
        self.require(')')
    }

    /// Takes one character, and then each for which `continues` holds, given the one before it.
    fn word(&mut self, continues: fn(char, char) -> bool) -> String {
        let rest = &self.text[self.at..];
        let pairs = rest.windows(2);
        let length = 1 + pairs.take_while(|it| continues(it[0], it[1])).count();
        self.at += length;
        rest[..length].iter().collect()
    }

    /// The next character that is not a space.
    fn peek(&mut self) -> Option<char> {
        while self.text.get(self.at)?.is_whitespace() {
            self.at += 1;
        }
        Some(self.text[self.at])
    }

    fn take(&mut self, wanted: char) -> bool {
        let found = self.peek() == Some(wanted);
        self.at += usize::from(found);
        found
    }

    fn require(&mut self, wanted: char) -> Parsed {
        if self.take(wanted) {
            return Ok(());
        }
        Err(self.expected(&format!("`{wanted}`")))
    }

    fn expected(&mut self, what: &str) -> Mistake {
        let message = match self.peek() {
            Some(found) => format!("expected {what}, but found `{}`", found.escape_debug()),
            None => format!("expected {what}, but the formula ends"),
        };
        mistake(self.at, message)
    }

    fn push(&mut self, at: usize, operation: Operation) {
        let column = at as u32 + 1;
        self.steps.push(Step { operation, column });
    }
}
