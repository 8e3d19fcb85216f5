//! Has rustc prove that each method call reaches the method whose twin the kernel runs.
//!
//! A twin is found as its method is, but a plain method has none, so the search for a twin goes
//! past it. No macro can ask which function `x.name()` calls. The audit is one more copy of the
//! body, which never runs and makes the user's own calls, with these checks beside each:
//!
//! 1. *There is a twin.* Stubs are looked up where a fallback always answers, so that the refusal is
//!    ours. It leaves the call's gate without a type, which silences every later error.
//! 2. *A user's method is the one called.* Only lints can tell which method rustc chose. Each
//!    `#[device]` method is deprecated, by the user or else for the future, and the call is expected to raise that lint.
//! 3. *Nothing comes before a built-in one.* rustc tries receiver types in a fixed order. On each
//!    one before the twin's, the audit calls a *rival*: a method of that name that takes it by value.
//!    Any other method there makes the call ambiguous, or changes its result.
//! 4. *Nothing inherent is beside a standard trait's.* That would win for the same receiver, so the
//!    call must use an import of the trait.

use std::collections::{BTreeMap, HashMap};

use gridlane_syntax::Local;
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprMethodCall, Stmt, Token};

use crate::lookup::{mirror_name, stub_name};
use crate::lower::{hygiene, rename_self, self_name};
use crate::types::{bare, between, ends, last_name, name_of, plain_name};

/// The calls that get a gate. Each is a type that is open until the audit gets to it, and rustc
/// revisits those at every step.
const MAX_GATES: usize = 128;

/// As many as `levels` in the support library gives.
const LEVELS: u32 = 12;

/// The methods that the standard library's traits give to a user's type, with how many arguments.
const STANDARD: [(&str, usize, &str); 7] = [
    ("clone", 0, "::core::clone::Clone"),
    ("into", 0, "::core::convert::Into"),
    ("cmp", 1, "::core::cmp::Ord"),
    ("min", 1, "::core::cmp::Ord"),
    ("max", 1, "::core::cmp::Ord"),
    ("clamp", 2, "::core::cmp::Ord"),
    ("partial_cmp", 1, "::core::cmp::PartialOrd"),
];

/// Built-in methods that references have too, whose rivals are therefore given to every type here.
const UNIVERSAL: [&str; 3] = ["clone", "into_iter", "try_into"];

/// A method call that the kernel makes. A macro may repeat it.
struct Call {
    number: usize,
    span: Span,
    audited: bool,
}

/// The method calls of one function.
#[derive(Default)]
pub(crate) struct Audit {
    /// By [`key`].
    calls: HashMap<String, Call>,
    /// The number of the first call of each method on each variable. Later ones are the same.
    on_variables: HashMap<(Local, String), usize>,
    /// The names that are called, by their number of arguments.
    names: BTreeMap<usize, Vec<Ident>>,
    /// A token of the whole item that no macro wrote.
    outside_macros: Option<Span>,
}

fn key(method: &Ident) -> String {
    format!("{method} {:?}", method.span())
}

/// A token among these that no macro wrote.
pub(crate) fn outside_macros(tokens: impl ToTokens) -> Option<Span> {
    tokens
        .into_token_stream()
        .into_iter()
        .find_map(|token| match token {
            TokenTree::Ident(name) if hygiene(&name) == "#0" => Some(name.span()),
            TokenTree::Group(group) => outside_macros(group.stream()),
            _ => None,
        })
}

fn local(name: &str, span: Span) -> Ident {
    Ident::new(name, Span::mixed_site().located_at(span))
}

fn gate(number: usize, span: Span) -> Option<Ident> {
    (number < MAX_GATES).then(|| local(&format!("gate{number}"), span))
}

impl Audit {
    /// Notes a call that the kernel makes, and gives its gate. `variable` is its receiver, if that is
    /// one and the same traits are in scope throughout.
    pub(crate) fn note(&mut self, call: &ExprMethodCall, variable: Option<Local>) -> Option<Ident> {
        let (number, span) = (self.calls.len(), call.method.span());
        let use_of_variable = variable.map(|variable| (variable, name_of(&call.method)));
        if let Some(&first) = use_of_variable
            .as_ref()
            .and_then(|it| self.on_variables.get(it))
        {
            return gate(first, span);
        }
        let names = self.names.entry(call.args.len()).or_default();
        if !names.iter().any(|it| name_of(it) == name_of(&call.method)) {
            names.push(call.method.clone());
        }
        let new = Call {
            number,
            span,
            audited: false,
        };
        let known = self.calls.entry(key(&call.method)).or_insert(new);
        self.on_variables
            .extend(use_of_variable.map(|it| (it, known.number)));
        gate(known.number, span)
    }

    /// The statements that audit `body`. `enclose` gives it its variables and its type.
    pub(crate) fn finish(
        mut self,
        mut body: Expr,
        outside_macros: Option<Span>,
        enclose: impl Fn(&Expr) -> TokenStream,
    ) -> syn::Result<TokenStream> {
        if self.calls.is_empty() {
            return Ok(TokenStream::new());
        }
        self.outside_macros = outside_macros;
        self.visit_expr_mut(&mut body);
        if let Some(missed) = self.calls.values().find(|call| !call.audited) {
            let message =
                "device code cannot call a method here; give its result a name with `let`";
            return Err(syn::Error::new(missed.span, message));
        }
        let here = Span::call_site();
        let gates = (0..self.calls.len()).map_while(|number| gate(number, here));
        let rivals = self.names.keys().map(|&count| self.rivals(count));
        let (imported, body) = (local("imported", here), enclose(&body));
        let [float, numeric] = ["erf", "to_f32"].map(|name| mirror_name(&Ident::new(name, here)));
        let unreachable = syn::Lifetime::new("'unreachable", Span::mixed_site());
        Ok(quote! {
            #(let #gates = __gl::Slot::NEW;)*
            #[deny(unfulfilled_lint_expectations)]
            let () = #unreachable: {
                break #unreachable;
                mod __rivals { #(#rivals)* }
                #[allow(deprecated)]
                let #imported = { use __gl::lookup::Unimported as _; (0f32.#float(), 0f32.#numeric()) };
                { use __gl::{lookup::probes::*, twins::*}; #body; }
            };
        })
    }

    /// The trait of fallbacks and rivals for calls with `count` arguments, and the type that fills unused levels.
    /// rustc prints the trait's whole path unless its name is the only such in the crate.
    fn rival_names(&self, count: usize) -> (Ident, Ident) {
        let first = self.names[&count][0].span();
        let (line, column) = match proc_macro::is_available() {
            true => (first.unwrap().line(), first.unwrap().column()),
            false => (0, count),
        };
        (
            format_ident!("MethodsThatKernelsHave{line}x{column}x{count}"),
            format_ident!("Filler{count}"),
        )
    }

    fn rivals(&self, count: usize) -> TokenStream {
        let ((rivals, filler), names) = (self.rival_names(count), &self.names[&count]);
        let universal = names
            .iter()
            .filter(|name| UNIVERSAL.contains(&name_of(name).as_str()));
        let (stubs, support) = (names.iter().map(stub_name), quote!(::gridlane::rules));
        let parameters = (0..count).map(|_| quote!(_: ()));
        let rest = quote!((self, #(#parameters),*) -> #support::NoOther where Self: ::core::marker::Sized { loop {} });
        quote! {
            pub trait #rivals {
                #(#[doc(hidden)] fn #stubs(&mut self) -> #support::Missing { loop {} })*
                #(fn #universal #rest)*
            }
            impl<T: ?::core::marker::Sized> #rivals for T {}
            pub struct #filler;
            impl #filler { #(pub fn #names #rest)* }
        }
    }

    /// The checks on one call, whose receiver and result are tied to `slot`. `parts` are the ends of
    /// its receiver and its arguments, from which rustc writes its suggestions.
    fn checks(&self, call: &ExprMethodCall, parts: &[[Span; 2]], slot: &Ident) -> TokenStream {
        let (method, count, span) = (&call.method, call.args.len(), call.method.span());
        let [inner, last, other, sound, found, imported] =
            ["inner", "last", "other", "sound", "found", "imported"].map(|name| local(name, span));
        let (stub, mirror, name) = (stub_name(method), mirror_name(method), name_of(method));
        let (rivals, filler) = self.rival_names(count);
        let rule = Ident::new(rule_for(&name), span);
        let arguments = parts[1..].iter().map(|&[first, last]| {
            let (function, end) = (
                quote_spanned!(first=> __gl::never),
                quote_spanned!(last=> ()),
            );
            quote!(#function #end)
        });
        let arguments = quote_spanned!(call.paren_token.span.join()=> (#(#arguments),*));
        let levels = Ident::new("__levels", parts[0][0]);
        let each_level = (0..LEVELS).map(|index| syn::Index {
            index,
            span: parts[0][1],
        });
        let rest = syn::Index {
            index: LEVELS,
            span: parts[0][1],
        };
        let standard = STANDARD.iter().find(|it| (it.0, it.1) == (&name, count));
        let standard = standard.map(|(.., path)| {
            let visible = self.visible(span);
            let path = path.split("::").skip(1).map(|part| Ident::new(part, visible));
            let reason = format!(
                "kernels have the standard `{name}`, but Rust calls the type's own here, which has no `#[device]`; add the attribute, or rename the method"
            );
            let mut call = quote_spanned!(span=> (&&#found).subject().#method #arguments);
            if name == "into" {
                call = quote_spanned!(span=> __gl::lookup::alike((&&#found).subject(), #call).settle());
            }
            quote_spanned!(visible=> {
                #[deny(unused_imports, reason = #reason)]
                use #(::#path)* as _;
                #call;
            })
        });
        let known = &self.calls[&key(method)];
        let gate = gate(known.number, span).map(|gate| quote_spanned!(span=> #found.open(#gate);));
        quote_spanned! {span=> {
            let #found = {
                use {__rivals::#rivals as _, ::gridlane::rules::rivals::*};
                let (#inner, #last, #other) = __gl::lookup::search(#slot).ends().types();
                #[allow(deprecated)]
                let #sound = ::gridlane::rules::#rule(#slot, (#inner.#stub(), #last.#stub(), #other.#stub()));
                let #found = (*__gl::lookup::receiver(#sound, #slot)).#mirror();
                let #levels = #found.walk(#slot, #imported).levels(__rivals::#filler);
                ::gridlane::rules::unhidden((#(#levels.#each_level.#method #arguments),*), #levels.#rest);
                #found
            };
            #gate
            #standard
            #found.gate()
        }}
    }

    fn method_call(&mut self, source: &mut Expr, whole: [Span; 2], parts: &[[Span; 2]]) {
        let Expr::MethodCall(call) = source else {
            return;
        };
        let Some(known) = self.calls.get_mut(&key(&call.method)) else {
            return;
        };
        known.audited = true;
        let span = call.method.span();
        let slot = local("call", span);
        let checks = self.checks(call, parts, &slot);
        // A marked method that is named by its path in here must not meet the expectation.
        let shielded = |part: &Expr| match bare(part) {
            Expr::Lit(_) => part.to_token_stream(),
            _ if plain_name(part).is_some() => part.to_token_stream(),
            _ => quote!(#[allow(deprecated, deprecated_in_future)] (#part)),
        };
        let (receiver, arguments) = (&call.receiver, call.args.iter().map(shielded));
        let (method, generics) = (&call.method, &call.turbofish);
        let reason = format!(
            "kernels have a `#[device]` method `{method}`, but Rust calls another here, which has no `#[device]`; add the attribute to it, or rename one of the two"
        );
        let expectation = quote_spanned!(self.visible(span)=> #[expect(deprecated, deprecated_in_future, reason = #reason)]);
        let audited = quote_spanned! {span=>
            #expectation match __gl::Slot::NEW { #slot => __gl::lookup::passed(
                __gl::lookup::result(
                    #slot,
                    (*__gl::left(#slot, #[allow(deprecated, deprecated_in_future)] &(#receiver))).#method #generics(#(#arguments),*),
                ),
                #checks,
            ) }
        };
        *source = Expr::Verbatim(between(whole, audited));
    }

    /// rustc keeps quiet about lints in code that another crate's macro wrote, so those that the
    /// audit relies on are passed off as the user's own.
    fn visible(&self, span: Span) -> Span {
        self.outside_macros
            .map_or(span, |outside| span.resolved_at(outside))
    }

    /// What rustc checks of a macro, as an expression. Host code is left as it is.
    fn expanded(&mut self, call: &syn::Macro) -> Option<TokenStream> {
        let (name, span) = (last_name(&call.path), call.path.span());
        let mut visited = |tokens| {
            let mut expr = syn::parse2(tokens).ok()?;
            crate::prepare::Rewrite.visit_expr_mut(&mut expr);
            self.visit_expr_mut(&mut expr);
            Some(expr.into_token_stream())
        };
        match name.as_str() {
            "comptime" | "cfg" | "line" | "column" => {
                let (path, code) = (&call.path, rename_self(call.tokens.clone()));
                return Some(quote_spanned!(span=> (#path!(#code))));
            }
            "matches" => return visited(as_match.parse2(call.tokens.clone()).ok()?),
            _ if name.starts_with("debug_") => return Some(quote!(())),
            _ => {}
        }
        let arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        let mut arguments = arguments.ok()?.into_iter().map(|argument| match argument {
            Expr::Assign(named) => named.right.into_token_stream(),
            other => other.into_token_stream(),
        });
        let first = match name.as_str() {
            "assert_eq" | "assert_ne" => {
                let (left, right) = (arguments.next()?, arguments.next()?);
                Some(quote_spanned!(span=> (#left) == (#right)))
            }
            _ => None,
        };
        let parts: Option<Vec<_>> = first.into_iter().chain(arguments).map(visited).collect();
        let (parts, returns) = (
            parts?,
            name.starts_with("assert") || name.starts_with("print"),
        );
        let end = (!returns).then(|| quote!(loop {}));
        Some(quote!(({ #(let _ = &(#parts);)* #end })))
    }
}

/// The arguments of `matches!`, as a `match`.
fn as_match(input: ParseStream) -> syn::Result<TokenStream> {
    let (value, _) = (input.parse::<Expr>()?, input.parse::<Token![,]>()?);
    let pattern = syn::Pat::parse_multi_with_leading_vert(input)?;
    let keyword = input.parse::<Option<Token![if]>>()?;
    let guard = keyword.map(|_| input.parse::<Expr>()).transpose()?;
    input.parse::<Option<Token![,]>>()?;
    Ok(quote!((match (#value) { #pattern #keyword #guard => true, _ => false })))
}

/// The rule that refuses a method of this name if it has no twin.
fn rule_for(name: &str) -> &'static str {
    match name {
        "collect" | "partition" | "unzip" | "to_vec" | "to_owned" | "to_string" | "concat" => {
            "allocating_method"
        }
        "next" | "next_back" | "nth" | "peekable" | "by_ref" => "stepping_method",
        _ => "method",
    }
}

impl VisitMut for Audit {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        if let Stmt::Macro(call) = statement {
            let (attrs, mac) = (Vec::new(), call.mac.clone());
            *statement = Stmt::Expr(Expr::Macro(syn::ExprMacro { attrs, mac }), call.semi_token);
        }
        visit_mut::visit_stmt_mut(self, statement);
    }

    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        visit_mut::visit_block_mut(self, block);
        // A macro with braces needs no semicolon, but what replaces it does.
        for statement in block.stmts.iter_mut().rev().skip(1) {
            if let Stmt::Expr(_, semicolon) = statement {
                semicolon.get_or_insert_default();
            }
        }
    }

    fn visit_expr_mut(&mut self, source: &mut Expr) {
        if let Expr::ForLoop(repeat) = source {
            let is_unroll = |attribute: &mut syn::Attribute| attribute.path().is_ident("unroll");
            let unroll = repeat.attrs.extract_if(.., is_unroll).last();
            if let Some(Ok(condition)) = unroll.map(|attribute| attribute.parse_args::<Expr>())
                && let items = &repeat.expr
                && let Ok(both) = syn::parse2(quote!(({ let _: bool = #condition; #items })))
            {
                repeat.expr = both;
            }
        }
        if let Expr::MethodCall(call) = &*source {
            let parts: Vec<_> = [&*call.receiver]
                .into_iter()
                .chain(&call.args)
                .map(ends)
                .collect();
            let whole = [parts[0][0], call.paren_token.span.close()];
            visit_mut::visit_expr_mut(self, source);
            return self.method_call(source, whole, &parts);
        }
        visit_mut::visit_expr_mut(self, source);
        match source {
            Expr::Path(path) if path.path.is_ident("self") => {
                path.path = self_name(path.span()).into();
            }
            // A closure is borrow-checked on its own, so its body must be unreachable on its own.
            Expr::Closure(closure) => {
                let body = &closure.body;
                let body = Expr::Verbatim(quote!(loop {}; (#body)));
                let block = syn::Block {
                    brace_token: Default::default(),
                    stmts: vec![Stmt::Expr(body, None)],
                };
                let (attrs, label) = (Vec::new(), None);
                *closure.body = Expr::Block(syn::ExprBlock {
                    attrs,
                    label,
                    block,
                });
            }
            Expr::Macro(call) => {
                if let Some(expanded) = self.expanded(&call.mac) {
                    *source = Expr::Verbatim(expanded);
                }
            }
            _ => {}
        }
    }
}
