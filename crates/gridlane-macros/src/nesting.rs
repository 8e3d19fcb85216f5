//! Refuses code that nests too deeply for the compiler's stack, which a macro runs on.

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};

const MAX_BRACKETS: usize = 256;
/// Each `else if`, operator or method of a chain is one level.
const MAX_EXPRESSIONS: usize = 512;

/// Parses `tokens`, and has `visit` walk the result to measure it.
pub(crate) fn parse<T: syn::parse::Parse>(
    tokens: TokenStream,
    visit: fn(&mut Depth, &T),
) -> syn::Result<T> {
    check_brackets(tokens.clone())?;
    let (parsed, mut depth) = (syn::parse2(tokens)?, Depth::default());
    visit(&mut depth, &parsed);
    depth.error.map_or(Ok(parsed), Err)
}

fn check_brackets(tokens: TokenStream) -> syn::Result<()> {
    let mut open = vec![tokens.into_iter()];
    while let Some(innermost) = open.last_mut() {
        match innermost.next() {
            Some(TokenTree::Group(group)) if open.len() > MAX_BRACKETS => {
                let message = format!(
                    "device code nests at most {MAX_BRACKETS} brackets deep; move this into a `#[device]` function"
                );
                return Err(syn::Error::new(group.span_open(), message));
            }
            Some(TokenTree::Group(group)) => open.push(group.stream().into_iter()),
            Some(_) => {}
            None => drop(open.pop()),
        }
    }
    Ok(())
}

#[derive(Default)]
pub(crate) struct Depth {
    levels: usize,
    error: Option<syn::Error>,
}

impl Visit<'_> for Depth {
    fn visit_expr(&mut self, expr: &syn::Expr) {
        // Asking any other for its span would walk it.
        let token = match expr {
            syn::Expr::Binary(binary) => Some(syn::spanned::Spanned::span(&binary.op)),
            syn::Expr::If(branch) => Some(branch.if_token.span),
            syn::Expr::MethodCall(call) => Some(call.method.span()),
            _ => None,
        };
        if self.levels == MAX_EXPRESSIONS {
            let message = format!(
                "device code nests at most {MAX_EXPRESSIONS} expressions deep; split this into statements, or write a `match`"
            );
            let span = token.unwrap_or_else(proc_macro2::Span::call_site);
            self.error.get_or_insert(syn::Error::new(span, message));
            return;
        }
        self.levels += 1;
        visit::visit_expr(self, expr);
        self.levels -= 1;
    }
}
