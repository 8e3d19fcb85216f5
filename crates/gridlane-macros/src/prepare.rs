//! The few changes made to the function that the user wrote.

use proc_macro2::{Ident, Span};
use quote::quote;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, BinOp, Block, Expr, FnArg, Signature, parse_quote};

use crate::types::{bare, mentions, plain_name};

pub(crate) fn has_attribute(attributes: &[Attribute], name: &str) -> bool {
    attributes
        .iter()
        .any(|attribute| attribute.path().is_ident(name))
}

/// Rewrites `tile[a] += tile[b]` to read its right side first. Rust does that anyway for concrete
/// numbers, and refuses the statement for generic ones.
///
/// Also puts real parentheses around a `macro_rules` fragment, because rustc ignores the invisible
/// ones in what a procedural macro returns.
pub(crate) struct Rewrite;

impl VisitMut for Rewrite {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        if let Expr::Group(group) = expr
            && matches!(
                *group.expr,
                Expr::Binary(_)
                    | Expr::Cast(_)
                    | Expr::Unary(_)
                    | Expr::Reference(_)
                    | Expr::Range(_)
                    | Expr::Closure(_)
                    | Expr::If(_)
                    | Expr::Match(_)
            )
        {
            let inner = std::mem::replace(&mut group.expr, Box::new(Expr::PLACEHOLDER));
            *expr = Expr::Paren(syn::ExprParen {
                attrs: vec![],
                paren_token: Default::default(),
                expr: inner,
            });
        }
        if let Expr::Binary(binary) = expr
            && is_compound(&binary.op)
            && indexed_root(&binary.left, false)
                .is_some_and(|root| mentions(&binary.right, &root.to_string()))
        {
            let value = Ident::new("value", Span::mixed_site());
            let (left, operator, right) = (&binary.left, &binary.op, bare(&binary.right));
            if let Ok(block) = syn::parse2(quote!({ let #value = #right; #left #operator #value; }))
            {
                *expr = block;
            }
        }
    }
}

pub(crate) fn rewrite(body: &mut Block) {
    Rewrite.visit_block_mut(body);
}

/// The variable at the root of a place that is reached through an index.
fn indexed_root(place: &Expr, indexed: bool) -> Option<&Ident> {
    match bare(place) {
        Expr::Index(index) => indexed_root(&index.expr, true),
        Expr::Field(field) => indexed_root(&field.base, indexed),
        other => plain_name(other).filter(|_| indexed),
    }
}

pub(crate) fn is_compound(operator: &BinOp) -> bool {
    use BinOp::*;
    matches!(
        operator,
        AddAssign(_)
            | SubAssign(_)
            | MulAssign(_)
            | DivAssign(_)
            | RemAssign(_)
            | BitAndAssign(_)
            | BitOrAssign(_)
            | BitXorAssign(_)
            | ShlAssign(_)
            | ShrAssign(_)
    )
}

/// Takes out the attributes that rustc does not know.
pub(crate) fn strip(
    attributes: &mut Vec<Attribute>,
    signature: &mut Signature,
    body: Option<&mut Block>,
) {
    for input in &mut signature.inputs {
        let (FnArg::Typed(syn::PatType { attrs, .. })
        | FnArg::Receiver(syn::Receiver { attrs, .. })) = input;
        attrs.retain(|attribute| !attribute.path().is_ident("comptime"));
    }
    if let Some(body) = body {
        StripUnroll.visit_block_mut(body);
        // `erf` is a method of ours that the standard library may gain.
        attributes.push(parse_quote!(#[allow(unstable_name_collisions)]));
    }
}

pub(crate) struct StripUnroll;

impl VisitMut for StripUnroll {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        attributes.retain(|attribute| !attribute.path().is_ident("unroll"));
    }
}
