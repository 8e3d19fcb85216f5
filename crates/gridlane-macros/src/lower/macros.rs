//! The macros that device code can use.

use gridlane_syntax::{Kind, Piece};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Expr as Source, Lit, LitStr, Token};

use super::hint::Hint;
use super::{Lowered, Lowerer, node, unit};
use crate::types::{bare, last_name, plain_name};

impl Lowerer {
    pub(super) fn macro_call(&mut self, source: &mut Source) -> Lowered {
        let Source::Macro(syn::ExprMacro { mac: call, .. }) = source.clone() else {
            return self.expr(source);
        };
        let lowered = self.known_macro(source, &call);
        // The name is ambiguous here if a `macro_rules` of the user's has taken it.
        if let Some(name) = call
            .path
            .get_ident()
            .filter(|name| *name != "comptime" && *name != "cfg")
        {
            self.hoisted
                .push(quote_spanned!(name.span()=> { use ::std::#name; use #name as _; };));
        }
        lowered.unwrap_or_else(|error| self.fail(error))
    }

    /// Lowers `tokens` in place of `source`.
    pub(super) fn rewritten(&mut self, source: &mut Source, tokens: TokenStream) -> Lowered {
        match syn::parse2(tokens) {
            Ok(replacement) => *source = replacement,
            Err(error) => return self.fail(error),
        }
        self.expr(source)
    }

    fn known_macro(&mut self, source: &mut Source, call: &syn::Macro) -> syn::Result<Lowered> {
        let (name, span) = (last_name(&call.path), call.path.span());
        let at = self.at(span);
        let (kind, copy) = match name.as_str() {
            "comptime" => return Ok(self.comptime(source, span, call.tokens.clone())),
            "cfg" | "line" | "column" => return Ok(self.constant(source, span)),
            "matches" => {
                let (value, arm) = call.parse_body_with(|input: ParseStream| {
                    let (value, _, pattern) = (
                        input.parse::<Source>()?,
                        input.parse::<Token![,]>()?,
                        syn::Pat::parse_multi_with_leading_vert(input)?,
                    );
                    let guard = input
                        .parse::<Option<Token![if]>>()?
                        .map(|_| input.parse::<Source>())
                        .transpose()?;
                    input.parse::<Option<Token![,]>>()?;
                    let guard = guard.map(|guard| quote!(if #guard));
                    Ok((value, quote!(#pattern #guard)))
                })?;
                return Ok(self.rewritten(
                    source,
                    quote_spanned!(span=> (match (#value) { #arm => true, _ => false })),
                ));
            }
            // Device code means what it does in a release build.
            "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => (*unit(at).kind, quote!(())),
            "assert" | "assert_eq" | "assert_ne" => {
                let arguments = arguments(call)?;
                let (mut condition, rest) = match (name.as_str(), arguments.as_slice()) {
                    ("assert", [condition, rest @ ..]) => (condition.clone(), rest),
                    ("assert_eq", [left, right, rest @ ..]) => (
                        syn::parse2(quote_spanned!(span=> (#left) == (#right)))?,
                        rest,
                    ),
                    ("assert_ne", [left, right, rest @ ..]) => (
                        syn::parse2(quote_spanned!(span=> (#left) != (#right)))?,
                        rest,
                    ),
                    _ => {
                        return Err(syn::Error::new_spanned(
                            call,
                            "this assertion has nothing to test; give it a condition",
                        ));
                    }
                };
                let written = condition.clone();
                let lowered = self.expr(&mut condition).0;
                let usual = || format!("{name}!({})", call.tokens);
                let (message, copy) = self.message(rest, Some(&written), usual);
                (
                    Kind::Assert {
                        condition: lowered,
                        compares: name != "assert",
                        message,
                    },
                    quote!(({ let _: bool = #condition; #copy })),
                )
            }
            "panic" | "unreachable" | "todo" | "unimplemented" => {
                let (message, copy) =
                    self.message(&arguments(call)?, None, || format!("{name}!()"));
                (Kind::Panic { message }, quote!((loop { #copy })))
            }
            "println" | "print" => {
                let (mut pieces, mut arguments) = format_pieces(&arguments(call)?)?;
                if pieces.iter().any(|piece| matches!(piece, Piece::Argument { spec, .. } if spec.contains(['$', '*']))) {
                    return Err(syn::Error::new_spanned(
                        self::arguments(call)?.first(),
                        "a kernel prints with a fixed width and precision; write them as numbers",
                    ));
                }
                if name == "println" {
                    pieces.push(Piece::Text { text: "\n".into() });
                }
                let lowered = self.exprs(&mut arguments);
                let (types, slots): (_, Vec<_>) = arguments
                    .iter()
                    .map(|_| self.slot(span, |slot| quote!(#slot.type_name())))
                    .unzip();
                let kind = Kind::Print {
                    pieces,
                    arguments: lowered,
                    types,
                };
                (kind, quote!(({ #(__gl::place(#slots, &(#arguments));)* })))
            }
            _ => {
                let remedy = match name.as_str() {
                    "vec" => "use an array such as `[0.0; 16]`, or `Shared`",
                    "format" | "eprintln" | "eprint" | "dbg" | "write" | "writeln" => {
                        "use `println!`"
                    }
                    _ => "use a `#[device]` function, or have the macro make the whole function",
                };
                return Err(syn::Error::new_spanned(
                    &call.path,
                    format!("device code cannot use `{name}!`; {remedy}"),
                ));
            }
        };
        *source = Source::Verbatim(copy);
        Ok((node(at, kind), Hint::Unknown))
    }
}

fn arguments(call: &syn::Macro) -> syn::Result<Vec<Source>> {
    let mut arguments = call.parse_body_with(Punctuated::<Source, Token![,]>::parse_terminated)?;
    arguments
        .iter_mut()
        .for_each(|argument| crate::prepare::Rewrite.visit_expr_mut(argument));
    Ok(arguments.into_iter().collect())
}

fn as_text(source: &Source) -> Option<&LitStr> {
    match bare(source) {
        Source::Lit(syn::ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Some(text),
        _ => None,
    }
}

/// The format string that `arguments` start with, its holes left as they are written.
pub(super) fn plain_text(arguments: &[Source]) -> Option<String> {
    let format = arguments.first().and_then(as_text)?.value();
    let parts = split(&format).into_iter().map(|part| match part {
        Ok(text) => text,
        Err((argument, "")) => format!("{{{argument}}}"),
        Err((argument, spec)) => format!("{{{argument}:{spec}}}"),
    });
    Some(parts.collect())
}

/// A format string as text and holes; a hole is its argument and its spec.
fn split(format: &str) -> Vec<Result<String, (&str, &str)>> {
    let (mut parts, mut text, mut rest) = (Vec::new(), String::new(), format);
    while let Some(next) = rest.chars().next() {
        if rest.starts_with("{{") || rest.starts_with("}}") {
            text.push(next);
            rest = &rest[2..];
        } else if let Some((hole, after)) =
            rest.strip_prefix('{').and_then(|open| open.split_once('}'))
        {
            parts.extend([
                Ok(std::mem::take(&mut text)),
                Err(hole.split_once(':').unwrap_or((hole, ""))),
            ]);
            rest = after;
        } else {
            text.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    parts.push(Ok(text));
    parts
}

fn identifier(name: &str, span: Span) -> Option<Ident> {
    let valid = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name
            .chars()
            .all(|next| next.is_alphanumeric() || next == '_');
    let mut ident = valid.then(|| {
        syn::parse::Parser::parse_str(<Ident as syn::ext::IdentExt>::parse_any, name).ok()
    })??;
    ident.set_span(span);
    Some(ident)
}

/// The variables that a format string names.
pub(super) fn inline_names(format: &LitStr) -> Vec<Ident> {
    split(&format.value())
        .into_iter()
        .filter_map(|part| identifier(part.err()?.0, format.span()))
        .collect()
}

/// The pieces of the format string that `given` starts with, and the values for its holes.
pub(super) fn format_pieces(given: &[Source]) -> syn::Result<(Vec<Piece>, Vec<Source>)> {
    let Some((first, given)) = given.split_first() else {
        return Ok(Default::default());
    };
    let format = as_text(first)
        .ok_or_else(|| syn::Error::new_spanned(first, "write the format string out here"))?;
    let (mut names, mut values): (Vec<_>, Vec<_>) = given
        .iter()
        .map(|argument| match argument {
            Source::Assign(named) => (plain_name(&named.left).cloned(), (*named.right).clone()),
            other => (None, other.clone()),
        })
        .unzip();
    let (text, mut pieces, mut positions) = (format.value(), Vec::new(), 0..);
    for part in split(&text) {
        let (argument, spec) = match part {
            Ok(text) => {
                pieces.push(Piece::Text { text });
                continue;
            }
            Err(hole) => hole,
        };
        if spec.contains(".*") {
            positions.next();
        }
        let index = match identifier(argument.trim(), format.span()) {
            Some(name) => names
                .iter()
                .position(|known| known.as_ref() == Some(&name))
                .or_else(|| {
                    values.push(Source::Path(syn::ExprPath {
                        attrs: vec![],
                        qself: None,
                        path: name.clone().into(),
                    }));
                    names.push(Some(name));
                    Some(values.len() - 1)
                }),
            None => argument.trim().parse().ok().or_else(|| positions.next()),
        };
        let index = index.filter(|&index| index < values.len());
        let index = index.ok_or_else(|| {
            syn::Error::new_spanned(format, "a `{}` here has no argument; add one")
        })?;
        pieces.push(Piece::Argument {
            index: index as u32,
            spec: spec.to_owned(),
        });
    }
    Ok((pieces, values))
}
