//! Host code inside device code: constants, `comptime!`, and uses of comptime variables.
//!
//! Each becomes a closure in the copy that captures nothing, so that the tracer can call it
//! knowing only its type. The tracer hands it the variables that it reads.

use gridlane_syntax::Kind;
use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse::Parser;
use syn::visit::{self, Visit};
use syn::{BinOp, Expr as Source, Pat};

use super::hint::Hint;
use super::macros::inline_names;
use super::pattern::bound_names;
use super::{Lowered, Lowerer, node, self_name};
use crate::types::{bare, is_camel_case, last_name, name_of, plain_name};

/// Whether the name is a built-in's, and if so whether all the units of every launch agree on it.
fn built_in(name: &str) -> Option<bool> {
    let stem = ["_X", "_Y", "_Z"]
        .iter()
        .find_map(|axis| name.strip_suffix(axis))
        .unwrap_or(name);
    match stem {
        "CUBE_DIM" | "PLANE_DIM" => Some(true),
        "UNIT_POS" | "CUBE_POS" | "CUBE_COUNT" | "ABSOLUTE_POS" | "PLANE_POS"
        | "UNIT_POS_PLANE" => Some(false),
        _ => None,
    }
}

impl Lowerer {
    /// A constant's path, or another expression that reads no variable.
    pub(super) fn constant(&mut self, source: &mut Source, span: Span) -> Lowered {
        let (mut spelling, mut hint) = (None, Hint::Unknown);
        if let Source::Path(syn::ExprPath {
            qself: None, path, ..
        }) = &*source
        {
            let names: Vec<_> = path
                .segments
                .iter()
                .map(|segment| name_of(&segment.ident))
                .collect();
            let (of_number, name) = (
                names.len() == 2 && self.is_number_type(&names[0]),
                last_name(path),
            );
            let usual = [
                "ZERO",
                "ONE",
                "MIN",
                "MAX",
                "INFINITY",
                "NEG_INFINITY",
                "EPSILON",
                "BITS",
            ];
            hint = Hint::number_if(
                built_in(&name).is_some() || (of_number && usual.contains(&name.as_str())),
            );
            // Any other path could have generic arguments that are inferred anew at each use.
            spelling = (of_number || (names.len() == 1 && !is_camel_case(&name)))
                .then(|| names.join("::"));
        }
        let known = self
            .constants
            .as_ref()
            .zip(spelling.as_ref())
            .and_then(|(known, spelling)| known.get(spelling));
        let kind = match known {
            Some(&slot) => Kind::Host {
                slot,
                inputs: Vec::new(),
            },
            None => self.host_code(source, span, source.to_token_stream(), Vec::new()),
        };
        if let (Some(known), Some(spelling), Kind::Host { slot, .. }) =
            (&mut self.constants, spelling, &kind)
        {
            known.insert(spelling, *slot);
        }
        (node(self.at(span), kind), hint)
    }

    /// Replaces `source` by the statements `code`, run on the host.
    pub(super) fn comptime(
        &mut self,
        source: &mut Source,
        span: Span,
        code: TokenStream,
    ) -> Lowered {
        let statements = match syn::Block::parse_within.parse2(code.clone()) {
            Ok(statements) => statements,
            Err(error) => return self.fail(error),
        };
        let mut free = FreeNames::default();
        statements
            .iter()
            .for_each(|statement| free.visit_stmt(statement));
        if let Some(name) = free.qualified.first() {
            return self.refuse(
                name,
                format!(
                    "`comptime!` cannot read a built-in by its path; import it, and write `{name}`"
                ),
            );
        }
        let mut inputs = Vec::new();
        for name in free.found {
            match built_in(&name_of(&name)) {
                Some(false) => {
                    self.refuse(&name, format!("`{name}` is known only when the kernel runs; use it outside `comptime!`"));
                }
                Some(true) => inputs.push(name),
                None if self.variable(&name).is_some() => inputs.push(name),
                None => {}
            }
        }
        let code = rename(code, renamed);
        (
            node(
                self.at(span),
                self.host_code(source, span, quote_spanned!(span=> { #code }), inputs),
            ),
            Hint::Unknown,
        )
    }

    fn host_code(
        &mut self,
        source: &mut Source,
        span: Span,
        code: TokenStream,
        names: Vec<Ident>,
    ) -> Kind {
        let io = Ident::new("io", Span::mixed_site().located_at(span));
        // With the user's own span, so that an error about its type points there.
        let value = Ident::new("__value", span);
        let (mut inputs, mut witnesses, mut reads) = (Vec::new(), Vec::new(), Vec::new());
        for name in names {
            let mut copy = Source::Path(syn::ExprPath {
                attrs: vec![],
                qself: None,
                path: name.clone().into(),
            });
            inputs.push((name_of(&name), self.expr(&mut copy).0));
            let name = renamed(&name);
            witnesses.push(quote_spanned!(name.span()=> let #name = __gl::Slot::of(&#copy);));
            reads.push(quote_spanned!(name.span()=> let mut #name = (&&&#name).input(#io)?; let #name = #name.get()?;));
        }
        let (slot, slot_name) = self.slot(span, |slot| quote_spanned!(span=> #slot.host()));
        *source = Source::Verbatim(quote_spanned! {span=>
            ({
                #(#witnesses)*
                __gl::host(#slot_name, move |#io| {
                    #(#reads)*
                    let #value = &(#code);
                    (&__gl::Slot::of(#value)).output(#value, #io)
                })
            })
        });
        Kind::Host { slot, inputs }
    }

    /// Whether it is `comptime!(..)`, a comptime variable or a field of one.
    pub(super) fn is_comptime(&self, source: &Source) -> bool {
        match bare(source) {
            Source::Macro(call) => last_name(&call.mac.path) == "comptime",
            Source::Field(syn::ExprField { base: inner, .. })
            | Source::Reference(syn::ExprReference {
                expr: inner,
                mutability: None,
                ..
            })
            | Source::Unary(syn::ExprUnary {
                op: syn::UnOp::Deref(_),
                expr: inner,
                ..
            }) => self.is_comptime(inner),
            other => plain_name(other)
                .and_then(|name| self.variable(name))
                .is_some_and(|variable| variable.comptime && !variable.hint.is_number()),
        }
    }

    /// Has the host look into a comptime value, whose type may mean nothing to a device: takes a
    /// field of it, compares it, or matches on it.
    pub(super) fn comptime_expression(&mut self, source: &mut Source) -> Option<Lowered> {
        let is_fixed = |side: &Source| match bare(side) {
            Source::Path(path) if is_camel_case(&last_name(&path.path)) => true,
            Source::Path(path) if path.path.segments.len() > 1 => {
                built_in(&last_name(&path.path)).is_none()
            }
            Source::Lit(literal) => matches!(literal.lit, syn::Lit::Str(_)),
            other => self.is_comptime(other),
        };
        let span = match &*source {
            Source::Field(field) if self.is_comptime(&field.base) => {
                // The field is only borrowed, so it need not be `Copy`.
                let (span, code) = (field.dot_token.span, source.to_token_stream());
                return Some(self.comptime(
                    source,
                    span,
                    quote_spanned!(span=> ::core::clone::Clone::clone(&#code)),
                ));
            }
            Source::Binary(syn::ExprBinary {
                op: op @ (BinOp::Eq(_) | BinOp::Ne(_)),
                left,
                right,
                ..
            }) if (self.is_comptime(left) && is_fixed(right))
                || (is_fixed(left) && self.is_comptime(right)) =>
            {
                syn::spanned::Spanned::span(op)
            }
            Source::Match(choice) if self.is_comptime(&choice.expr) => {
                let arms = choice.arms.iter().map(|arm| {
                    let (pattern, guard) = match &arm.pat {
                        Pat::Guard(guarded) => (&*guarded.pat, Some(&guarded.guard)),
                        pattern => (pattern, None),
                    };
                    let ((test, lets), body) = (host_match(&choice.expr, pattern), &arm.body);
                    let guard = guard.map(|guard| quote!(&& { #lets #guard }));
                    quote!(_ if #test #guard => { #lets (#body) })
                });
                let choice = quote_spanned!(choice.match_token.span=> match () { #(#arms)* _ => unreachable!() });
                return Some(self.rewritten(source, choice));
            }
            Source::If(branch) => match &*branch.cond {
                Source::Let(condition) if self.is_comptime(&condition.expr) => {
                    let ((test, lets), then) = (
                        host_match(&condition.expr, &condition.pat),
                        &branch.then_branch,
                    );
                    let otherwise = branch
                        .else_branch
                        .as_ref()
                        .map(|(token, otherwise)| quote!(#token #otherwise));
                    let branch =
                        quote_spanned!(branch.if_token.span=> if #test { #lets #then } #otherwise);
                    return Some(self.rewritten(source, branch));
                }
                _ => return None,
            },
            _ => return None,
        };
        let code = source.to_token_stream();
        Some((self.comptime(source, span, code).0, Hint::Number))
    }
}

/// The test of `pattern` against a comptime value, and the `let`s for what it binds.
fn host_match(value: &Source, pattern: &Pat) -> (TokenStream, TokenStream) {
    let lets = bound_names([pattern])
        .into_iter()
        .map(|syn::PatIdent { ident, .. }| quote!(#ident));
    let names: Vec<_> = bound_names([pattern])
        .into_iter()
        .map(|name| {
            let (mutable, ident) = (
                name.mutability.filter(|_| name.by_ref.is_none()),
                &name.ident,
            );
            quote!(#mutable #ident)
        })
        .collect();
    // A binding may hide the value's own name, so all are taken before any is named.
    let temporaries: Vec<_> = (0..names.len())
        .map(|index| format_ident!("bound{index}", span = Span::mixed_site()))
        .collect();
    let lets = quote! {
        #(let #temporaries = comptime!(match #value { #pattern => #lets, _ => unreachable!() });)*
        #(let #names = comptime!(#temporaries);)*
    };
    (
        quote!(comptime!(match #value { #pattern => true, _ => false })),
        lets,
    )
}

/// What an input is called inside host code, where neither `self` nor a static can be rebound.
fn renamed(name: &Ident) -> Ident {
    match name_of(name) {
        text if text == "self" => self_name(name.span()),
        text if built_in(&text).is_some() => format_ident!("__{text}", span = name.span()),
        _ => name.clone(),
    }
}

/// Host code as the audit has it.
pub(crate) fn rename_self(code: TokenStream) -> TokenStream {
    rename(code, |name| {
        if name == "self" {
            renamed(name)
        } else {
            name.clone()
        }
    })
}

fn rename(code: TokenStream, renamed: fn(&Ident) -> Ident) -> TokenStream {
    let tokens: Vec<_> = code.into_iter().collect();
    let is_colon = |index: Option<usize>| matches!(index.and_then(|index| tokens.get(index)), Some(TokenTree::Punct(mark)) if mark.as_char() == ':');
    let each = tokens.iter().enumerate().map(|(index, token)| match token {
        TokenTree::Ident(name) if !(is_colon(Some(index + 1)) && is_colon(Some(index + 2))) => {
            renamed(name).into()
        }
        TokenTree::Group(group) => {
            let mut inner = Group::new(group.delimiter(), rename(group.stream(), renamed));
            inner.set_span(group.span());
            inner.into()
        }
        other => other.clone(),
    });
    each.collect()
}

/// The names that host code uses without defining them.
#[derive(Default)]
struct FreeNames {
    bound: Vec<Ident>,
    found: Vec<Ident>,
    /// Built-ins named by a path, which cannot be rebound.
    qualified: Vec<Ident>,
}

impl FreeNames {
    fn note(&mut self, name: &Ident) {
        if !self.bound.contains(name) && !self.found.contains(name) {
            self.found.push(name.clone());
        }
    }

    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let outer = self.bound.len();
        visit(self);
        self.bound.truncate(outer);
    }

    fn scan(&mut self, tokens: TokenStream) {
        let mut after_dot = false;
        let mut joined = false;
        for token in tokens {
            match &token {
                TokenTree::Ident(name) if !after_dot => self.note(name),
                TokenTree::Group(group) => self.scan(group.stream()),
                TokenTree::Literal(literal) => {
                    if let syn::Lit::Str(text) = syn::Lit::new(literal.clone()) {
                        inline_names(&text).iter().for_each(|name| self.note(name));
                    }
                }
                _ => {}
            }
            let is_dot = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == '.');
            (after_dot, joined) = (is_dot && !joined, is_dot);
        }
    }
}

impl Visit<'_> for FreeNames {
    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.scan(call.tokens.clone());
    }

    fn visit_pat_ident(&mut self, name: &syn::PatIdent) {
        self.bound.push(name.ident.clone());
        visit::visit_pat_ident(self, name);
    }

    fn visit_local(&mut self, local: &syn::Local) {
        local
            .init
            .iter()
            .for_each(|init| self.visit_local_init(init));
        self.visit_pat(&local.pat);
    }

    fn visit_block(&mut self, block: &syn::Block) {
        self.scoped(|this| visit::visit_block(this, block));
    }

    fn visit_arm(&mut self, arm: &syn::Arm) {
        self.scoped(|this| visit::visit_arm(this, arm));
    }

    fn visit_expr(&mut self, source: &Source) {
        match source {
            Source::Path(path) => match (plain_name(source), path.path.segments.last()) {
                (Some(name), _) => self.note(name),
                (None, Some(last)) if built_in(&name_of(&last.ident)).is_some() => {
                    self.qualified.push(last.ident.clone())
                }
                _ => {}
            },
            Source::Let(test) => {
                self.visit_expr(&test.expr);
                self.visit_pat(&test.pat);
            }
            Source::ForLoop(repeat) => self.scoped(|this| {
                this.visit_expr(&repeat.expr);
                this.visit_pat(&repeat.pat);
                this.visit_block(&repeat.body);
            }),
            Source::If(branch) => {
                self.scoped(|this| {
                    this.visit_expr(&branch.cond);
                    this.visit_block(&branch.then_branch);
                });
                branch
                    .else_branch
                    .iter()
                    .for_each(|(_, otherwise)| self.visit_expr(otherwise));
            }
            Source::Closure(_) | Source::While(_) => {
                self.scoped(|this| visit::visit_expr(this, source))
            }
            _ => visit::visit_expr(self, source),
        }
    }
}
