//! What a fault says of the user's code: an assertion's message, and the name of what is indexed.
//!
//! A message may use any Rust, since the function is also plain Rust. So only those of its arguments
//! are lowered that are sure to be device code; the others are shown as they are written.

use gridlane_syntax::Message;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::Expr as Source;
use syn::visit::{self, Visit};

use super::Lowerer;
use super::macros::{format_pieces, plain_text};
use crate::types::{bare, is_capitalised, last_name, name_of, plain_name};

/// Methods that kernels have, and that messages often call.
const USUAL_METHODS: &str = "abs abs_diff cast ceil count_ones floor is_empty is_finite is_nan is_none is_some \
    len load max min pow powi rank round saturating_add saturating_sub shape sqrt stride to_bits to_f32 to_f64 \
    to_i32 to_i64 to_u32 to_u64 wrapping_add wrapping_mul wrapping_sub";

/// The functions of number types that they often call.
const CONVERSIONS: [&str; 5] = ["from", "from_bits", "from_f32", "from_f64", "cast_from"];

impl Lowerer {
    /// The message with this format string and arguments, or else `usual`, and statements for the copy.
    pub(super) fn message(
        &mut self,
        given: &[Source],
        condition: Option<&Source>,
        usual: impl FnOnce() -> String,
    ) -> (Message, TokenStream) {
        let mut message = Message::from(plain_text(given).unwrap_or_else(usual));
        let (mut copy, mut called) = (TokenStream::new(), Called::default());
        condition.inspect(|condition| called.visit_expr(condition));
        // rustc reports a bad format string, in the function itself.
        let (pieces, arguments) = format_pieces(given).unwrap_or_default();
        if !arguments.is_empty() {
            message.pieces = pieces;
        }
        for mut argument in arguments {
            let written = format!("{{{}}}", argument.to_token_stream());
            let lowered = self.is_device_code(&argument, &called.0).then(|| {
                let lowered = self.expr(&mut argument).0;
                copy.extend(quote!(let _ = &(#argument);));
                lowered
            });
            message.arguments.push((written, lowered));
        }
        (message, copy)
    }

    /// `called` are the functions and methods that the condition calls.
    fn is_device_code(&self, source: &Source, called: &[String]) -> bool {
        let is = |inner: &Source| self.is_device_code(inner, called);
        match bare(source) {
            Source::Lit(literal) => !literal.lit.suffix().ends_with("128"),
            Source::Path(path) => {
                is_capitalised(&last_name(&path.path))
                    || plain_name(source).is_some_and(|name| self.variable(name).is_some())
            }
            Source::Field(field) => is(&field.base),
            Source::Unary(unary) => is(&unary.expr),
            Source::Reference(reference) => reference.mutability.is_none() && is(&reference.expr),
            Source::Cast(cast) => {
                !cast.ty.to_token_stream().to_string().ends_with("128")
                    && !matches!(*cast.ty, syn::Type::Ptr(_))
                    && is(&cast.expr)
            }
            Source::Binary(binary) => is(&binary.left) && is(&binary.right),
            Source::Index(index) => is(&index.expr) && is(&index.index),
            Source::Range(range) => range.start.iter().chain(&range.end).all(|end| is(end)),
            Source::Tuple(tuple) => tuple.elems.iter().all(is),
            Source::Array(array) => array.elems.iter().all(is),
            Source::Macro(call) => {
                ["comptime", "line", "column"].contains(&last_name(&call.mac.path).as_str())
            }
            Source::Call(call) => {
                let is_known = called.contains(&call.func.to_token_stream().to_string())
                    || matches!(bare(&call.func), Source::Path(path) if path.path.segments.len() == 2
                        && self.is_number_type(&name_of(&path.path.segments[0].ident))
                        && CONVERSIONS.contains(&last_name(&path.path).as_str()));
                is_known && call.args.iter().all(is)
            }
            Source::MethodCall(call) => {
                let name = name_of(&call.method);
                let is_usual = USUAL_METHODS.split_whitespace().any(|usual| usual == name)
                    && !self.is_comptime(&call.receiver);
                (is_usual || called.contains(&name))
                    && is(&call.receiver)
                    && call.args.iter().all(is)
            }
            _ => false,
        }
    }
}

#[derive(Default)]
struct Called(Vec<String>);

impl Visit<'_> for Called {
    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        self.0.push(call.func.to_token_stream().to_string());
        visit::visit_expr_call(self, call);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        self.0.push(name_of(&call.method));
        visit::visit_expr_method_call(self, call);
    }
}

/// The variable, constant or field that an indexed expression starts with, or nothing.
pub(super) fn indexed_name(source: &Source) -> String {
    match bare(source) {
        Source::Path(path) => last_name(&path.path),
        Source::Field(field) => match indexed_name(&field.base) {
            base if base.is_empty() => base,
            base => format!("{base}.{}", field.member.to_token_stream()),
        },
        Source::Index(syn::ExprIndex { expr, .. })
        | Source::Reference(syn::ExprReference { expr, .. })
        | Source::Unary(syn::ExprUnary { expr, .. }) => indexed_name(expr),
        _ => String::new(),
    }
}
