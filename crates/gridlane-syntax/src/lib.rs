//! The form in which Gridlane's macros hand a function to its tracer. Not for direct use.
//!
//! A macro sees no types, so it splits a function in two. Its structure becomes a [`Function`],
//! stored in the program as one byte string. What only rustc knows (a literal's type, a constant's
//! value, the function that a call reaches) goes in a table of numbered *slots*, which rustc fills
//! in by type-checking a copy of the body that never runs.
//!
//! The tree is smaller than Rust. Names are resolved to numbered locals. `while`, `match`, `?`,
//! `return`, `continue` and destructuring assignment are written with [`Kind::If`],
//! [`Kind::Block`], [`Kind::Loop`] and [`Kind::Break`].
//!
//! The bytes never outlive the build that made them, so they carry no version.

#![forbid(unsafe_code)]
#![allow(
    missing_docs,
    reason = "the fields of a syntax tree are named for Rust's own grammar"
)]

mod wire;

use std::rc::Rc;

use wire::{Wire, choice, record};

/// An entry in the function's table.
pub type Slot = u32;
/// A variable, numbered within its function.
pub type Local = u32;
/// A block or loop that can be left, numbered within its function.
pub type Label = u32;

record! {
    /// A place in the source. `file` indexes [`Function::files`].
    #[derive(Copy, Default)]
    At { file: u32, line: u32, column: u32, }
}

record! {
    /// A kernel or a device function.
    Function {
        name: String,
        files: Vec<String>,
        /// Those of the variables that may be arrays, by rising number.
        names: Vec<(Local, String)>,
        receiver: Receiver,
        parameters: Vec<Pattern>,
        body: Expr,
    }
}

choice! {
    /// How a method call passes its receiver.
    #[derive(Copy, Eq)]
    Receiver { Value, Shared, Mutable, }
}

record! {
    /// A closure's code. With `moves`, it holds copies of its captures.
    Closure {
        moves: bool,
        captures: Vec<Local>,
        /// The variables that it assigns, or borrows mutably, as a whole.
        assigned: Vec<Local>,
        parameters: Vec<Pattern>,
        body: Expr,
    }
}

record! {
    Expr { at: At, kind: Box<Kind>, }
}

choice! {
    /// What an expression does.
    Kind {
        Literal { value: Literal, ty: Type },
        Local { local: Local },
        /// Host code, run while tracing: a constant's path, or `comptime!`.
        Host { slot: Slot, inputs: Vec<(String, Expr)> },
        /// A device function named as a value.
        Function { slot: Slot, name: String },
        Closure { closure: Rc<Closure> },
        Tuple { items: Vec<Expr> },
        Array { items: Vec<Expr> },
        Repeat { item: Expr, length: Slot },
        Range { start: Option<Expr>, end: Option<Expr>, inclusive: bool },
        Construct { slot: Slot, variant: String, fields: Vec<(String, Expr)>, rest: Option<Expr> },
        Field { base: Expr, name: String },
        /// `name` is the variable or constant that `base` starts with, if it does.
        Index { base: Expr, index: Expr, name: String },
        Borrow { place: Expr, mutable: bool },
        /// The slot says how many references the operand's type starts with; without one, one.
        Deref { operand: Expr, slot: Option<Slot> },
        /// Without `overload`, the operands of these four are known to be numbers.
        Unary { negate: bool, operand: Expr, overload: Option<Slot> },
        Binary { operator: Operator, left: Expr, right: Expr, overload: Option<Slot> },
        Compound { operator: Operator, place: Expr, value: Expr, overload: Option<Slot> },
        /// `From::from` or `Into::into`, unless `method` finds a device method named `into`.
        Convert { value: Expr, overload: Slot, method: Option<Slot> },
        /// `&&` or `||`. With `eager`, evaluating the right side has no effect.
        Logic { and: bool, eager: bool, left: Expr, right: Expr },
        Cast { value: Expr, to: Type },
        /// If a closure has captured the place's variable, `copies` says whether the place is `Copy`.
        Assign { place: Expr, value: Expr, copies: Option<Slot> },
        /// With `method`, the first argument is a receiver, borrowed or dereferenced as needed.
        Call { slot: Slot, name: String, method: bool, arguments: Vec<Expr> },
        CallValue { callee: Expr, arguments: Vec<Expr> },
        Block { label: Option<Label>, statements: Vec<Statement>, tail: Option<Expr> },
        /// There is exactly one condition if there is an `otherwise`.
        If { conditions: Vec<Condition>, then: Expr, otherwise: Option<Expr> },
        Loop { label: Label, body: Expr },
        For { label: Label, pattern: Pattern, items: Expr, unroll: Option<Expr>, body: Expr },
        Break { label: Label, value: Option<Expr> },
        /// With `compares`, the message also shows the two sides of the condition.
        Assert { condition: Expr, compares: bool, message: Message },
        Panic { message: Message },
        /// Each of `types` names an argument's type.
        Print { pieces: Vec<Piece>, arguments: Vec<Expr>, types: Vec<Slot> },
    }
}

choice! {
    Statement {
        Let { pattern: Pattern, value: Option<Expr>, otherwise: Option<Expr> },
        /// Makes `local` another name for a place, without reading it.
        Alias { local: Local, place: Expr },
        Expr { expr: Expr },
    }
}

choice! {
    Condition {
        Test { test: Expr },
        Let { pattern: Pattern, value: Expr },
    }
}

choice! {
    Pattern {
        Wild,
        Bind { local: Local, mode: Binding, inner: Option<Box<Pattern>> },
        Equal { value: Expr },
        Range { start: Option<Expr>, end: Option<Expr>, inclusive: bool },
        /// Alternatives that bind nothing.
        Or { cases: Vec<Pattern> },
        Reference { inner: Box<Pattern> },
        /// A tuple, array, slice or tuple struct; `variant` is set for the last.
        Sequence {
            variant: Option<String>,
            before: Vec<Pattern>,
            rest: Option<Box<Pattern>>,
            after: Vec<Pattern>,
        },
        Struct { variant: String, fields: Vec<(String, Pattern)> },
    }
}

choice! {
    Binding {
        Value,
        Mutable,
        Reference,
        MutableReference,
        /// A `#[comptime]` parameter.
        Comptime { name: String },
    }
}

choice! {
    Literal {
        Int { value: u64 },
        /// The digits, so that they are rounded once, to whichever type they turn out to have.
        Float { digits: String },
    }
}

choice! {
    /// Where a literal or a cast gets its type.
    Type {
        Named { name: String },
        Slot { slot: Slot },
        /// From the other operand, or the value being matched.
        Adopted,
        /// From the cast around the literal if that suits it, or else `i32` or `f64`.
        UnderCast { to: Box<Type> },
    }
}

choice! {
    #[derive(Copy, Eq)]
    Operator { Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr, Eq, Ne, Lt, Le, Gt, Ge, }
}

choice! {
    /// A part of a format string. `spec` is what follows the colon.
    Piece {
        Text { text: String },
        Argument { index: u32, spec: String },
    }
}

record! {
    /// What an assertion or a panic says.
    Message {
        /// With its holes as they are written.
        plain: String,
        /// Empty if it has no holes to fill.
        pieces: Vec<Piece>,
        /// Each with the text that stands in for it if it cannot be shown.
        arguments: Vec<(String, Option<Expr>)>,
    }
}

impl From<String> for Message {
    fn from(plain: String) -> Self {
        let (pieces, arguments) = Default::default();
        Self {
            plain,
            pieces,
            arguments,
        }
    }
}

impl Operator {
    /// Whether the result is a `bool`, whatever the operands.
    pub fn compares(self) -> bool {
        matches!(
            self,
            Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge
        )
    }
}

impl Expr {
    /// The variable that this is, or is a field of.
    pub fn variable(&self) -> Option<Local> {
        match &*self.kind {
            Kind::Local { local } => Some(*local),
            Kind::Field { base, .. } => base.variable(),
            _ => None,
        }
    }
}

impl Function {
    /// The bytes that [`decode`](Self::decode) reads.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.put(&mut bytes);
        bytes
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        Self::take(&mut bytes).filter(|_| bytes.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Function {
        let expr = |kind| Expr {
            at: At {
                file: 0,
                line: 300,
                column: 9,
            },
            kind: Box::new(kind),
        };
        let left = expr(Kind::Literal {
            value: Literal::Int { value: u64::MAX },
            ty: Type::Adopted,
        });
        let right = expr(Kind::Tuple {
            items: vec![expr(Kind::Local { local: 0 })],
        });
        Function {
            name: "größe".into(),
            files: vec!["src/lib.rs".into()],
            names: vec![(0, "x".into())],
            receiver: Receiver::Mutable,
            parameters: vec![Pattern::Bind {
                local: 0,
                mode: Binding::Mutable,
                inner: None,
            }],
            body: expr(Kind::Binary {
                operator: Operator::Ge,
                left,
                right,
                overload: Some(128),
            }),
        }
    }

    #[test]
    fn a_function_survives_encoding_and_a_cut_one_is_refused() {
        let bytes = sample().encode();
        assert_eq!(Function::decode(&bytes), Some(sample()));
        for len in 0..bytes.len() {
            assert_eq!(Function::decode(&bytes[..len]), None);
        }
    }

    #[test]
    fn damaged_bytes_are_refused_or_give_a_sound_tree() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut bytes = sample().encode();
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
            if let Some(function) = Function::decode(&bytes) {
                assert_eq!(Function::decode(&function.encode()), Some(function));
            }
        }
    }
}
