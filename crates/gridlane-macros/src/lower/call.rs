//! Calls, constructors and closures.

use std::rc::Rc;

use gridlane_syntax::{Closure, Expr, Kind, Slot};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr as Source, ExprPath, PathArguments};

use super::expr::{member_name, observe};
use super::hint::Hint;
use super::{Body, Lowered, Lowerer, labelled, node};
use crate::twin;
use crate::types::{
    bare, bare_mut, between, ends, first_type_argument, is_capitalised, is_primitive, last_name,
    name_of, plain_name,
};

/// Functions of the standard library that have twins in the support library.
const STANDARD: [&str; 12] = [
    "min",
    "max",
    "min_by",
    "max_by",
    "min_by_key",
    "max_by_key",
    "swap",
    "replace",
    "take",
    "drop",
    "from_fn",
    "zip",
];

/// Traits whose twins are in another trait, of the support library.
const TRAITS: [(&str, &str); 7] = [
    ("Clone", "__CloneTwins"),
    ("Default", "__DefaultTwins"),
    ("IntoIterator", "__IntoIteratorTwins"),
    ("Iterator", "__IteratorTwins"),
    ("MinMax", "__MinMaxTwins"),
    ("Ord", "__by_path::OrdTwins"),
    ("PartialOrd", "__PartialOrdTwins"),
];

/// Names that an import would find twice if the user defined them: they are in our prelude, or are
/// well-known crates.
const CROWDED: [&str; 16] = [
    "erf", "select", "device", "kernel", "comptime", "half", "log", "rand", "num", "time", "core",
    "std", "alloc", "image", "hex", "test",
];

/// As many as the support library's `pair` functions take.
const MAX_ARGUMENTS: usize = 32;

impl Lowerer {
    pub(super) fn call(&mut self, source: &mut Source) -> Lowered {
        let Source::Call(call) = source else {
            return self.expr(source);
        };
        let is_variable = plain_name(&call.func).is_some_and(|name| self.variable(name).is_some());
        let (Source::Path(path), false) = (bare(&call.func).clone(), is_variable) else {
            let callee = self.expr(&mut call.func).0;
            let arguments = self.exprs(&mut call.args);
            return (
                node(callee.at, Kind::CallValue { callee, arguments }),
                Hint::Unknown,
            );
        };
        let (name, span) = (last_name(&path.path), last_span(&path));
        let owner = owner(&path);
        if matches!(
            owner.as_deref(),
            Some("Vec" | "Box" | "String" | "Rc" | "Arc")
        ) {
            return self.refuse(
                &path,
                "device code cannot allocate; use an array such as `[0.0; 16]`, or `Shared`",
            );
        }
        if matches!(name.as_str(), "size_of" | "align_of") && call.args.is_empty() {
            return self.constant(source, span);
        }
        let (mut arguments, at) = (self.exprs(&mut call.args), self.at(span));
        if is_capitalised(&name) {
            let fields = arguments
                .into_iter()
                .enumerate()
                .map(|(index, value)| (index.to_string(), value));
            return self.construct(source, span, name, fields.collect(), None);
        }
        if owner.is_some() && name == "from" && arguments.len() == 1 {
            let (overload, slot) = self.overload_slot(span, "From");
            observe(&mut call.args[0], span, "right", &slot);
            self.amend(
                overload,
                &mut call.func,
                span,
                |function, entry| quote!(#function.standard(#entry)),
            );
            observe(source, span, "left", &slot);
            return (
                node(
                    at,
                    Kind::Convert {
                        value: arguments.remove(0),
                        overload,
                        method: None,
                    },
                ),
                Hint::Unknown,
            );
        }
        if arguments.len() > MAX_ARGUMENTS {
            let message = format!(
                "a call in device code has at most {MAX_ARGUMENTS} arguments; group some in a tuple or a struct"
            );
            return self.refuse(&path, message);
        }
        let (slot, slot_name) = self.function_slot(&path, span);
        let (pair, twin) = (
            format_ident!("pair{}", arguments.len(), span = span),
            twin_of(&path),
        );
        let paired = quote_spanned!(span=> __gl::#pair(#slot_name, #path, #twin));
        *call.func = Source::Verbatim(between(ends(&call.func), paired));
        let hint = match (owner.as_deref(), name.as_str()) {
            (Some("Shared"), "new") => {
                let item = path
                    .path
                    .segments
                    .iter()
                    .find_map(|segment| first_type_argument(&segment.arguments));
                item.map(|item| self.hint_of(item))
                    .unwrap_or_default()
                    .list()
            }
            (Some(owner), name)
                if name == "cast_from" || name.strip_prefix("from_").is_some_and(is_primitive) =>
            {
                Hint::number_if(self.is_number_type(owner))
            }
            _ => Hint::Unknown,
        };
        (
            node(
                at,
                Kind::Call {
                    slot,
                    name,
                    method: false,
                    arguments,
                },
            ),
            hint,
        )
    }

    pub(super) fn method_call(&mut self, source: &mut Source) -> Lowered {
        let [first, last] = ends(source);
        let Source::MethodCall(call) = source else {
            return self.expr(source);
        };
        let (name, span) = (name_of(&call.method), call.method.span());
        let (receiver, hint) = self.expr(&mut call.receiver);
        let at = self.at(span);
        let overload = (name == "into" && call.args.is_empty()).then(|| {
            let (overload, slot) = self.overload_slot(span, "From");
            observe(&mut call.receiver, span, "right", &slot);
            (overload, slot)
        });
        // A block with items of its own may bring traits into scope.
        let variable = match *receiver.kind {
            Kind::Local { local } if self.constants.is_some() => Some(local),
            _ => None,
        };
        if let Some(gate) = self.audit.note(call, variable) {
            observe(&mut call.receiver, span, "gated", &gate);
        }
        let others = self.exprs(&mut call.args);
        call.method = twin::method_name(&call.method);
        let (slot, slot_name) = self.slot(span, |name| quote_spanned!(span=> ({ #name }).callee()));
        let (tied, result) = (
            quote_spanned!(first=> __gl::call(#slot_name, #source)),
            quote_spanned!(last=> .0),
        );
        *source = Source::Verbatim(quote!(#tied #result));
        let hint = hint.after(&name);
        if let Some((overload, overload_name)) = overload {
            observe(source, span, "left", &overload_name);
            let kind = Kind::Convert {
                value: receiver,
                overload,
                method: Some(slot),
            };
            return (node(at, kind), Hint::Unknown);
        }
        let arguments = [receiver].into_iter().chain(others).collect();
        (
            node(
                at,
                Kind::Call {
                    slot,
                    name,
                    method: true,
                    arguments,
                },
            ),
            hint,
        )
    }

    /// A slot for a function and its twin, whose entry checks that they belong together.
    fn function_slot(&mut self, path: &ExprPath, span: Span) -> (Slot, Ident) {
        if owner(path).is_some() && last_name(&path.path) == "default" {
            let rule = quote_spanned!(span=> ::gridlane::rules::default);
            return self.slot(
                span,
                |slot| quote_spanned!(span=> #rule(({ #slot }).default_call())),
            );
        }
        let read = Ident::new(owner(path).map_or("free", |_| "associated"), span);
        self.slot(span, |slot| quote_spanned!(span=> #slot.#read()))
    }

    /// A function that is named but not called, as in `.map(square)`.
    pub(super) fn function_value(&mut self, source: &mut Source, span: Span) -> Lowered {
        let Source::Path(path) = &*source else {
            return self.constant(source, span);
        };
        let (name, twin) = (last_name(&path.path), twin_of(path));
        let (slot, slot_name) = self.function_slot(path, span);
        *source = Source::Verbatim(quote_spanned!(span=> __gl::function(#slot_name, #path, #twin)));
        (
            node(self.at(span), Kind::Function { slot, name }),
            Hint::Unknown,
        )
    }

    pub(super) fn struct_literal(&mut self, source: &mut Source) -> Lowered {
        let Source::Struct(literal) = source else {
            return self.expr(source);
        };
        let fields = literal.fields.iter_mut().map(|field| {
            field.colon_token.get_or_insert_default();
            (member_name(&field.member), self.expr(&mut field.expr).0)
        });
        let fields = fields.collect();
        let rest = literal.rest.as_mut().map(|rest| self.expr(rest).0);
        let (span, name) = (literal.path.span(), last_name(&literal.path));
        self.construct(source, span, name, fields, rest)
    }

    pub(super) fn construct(
        &mut self,
        source: &mut Source,
        span: Span,
        variant: String,
        fields: Vec<(String, Expr)>,
        rest: Option<Expr>,
    ) -> Lowered {
        let (slot, name) = self.slot(span, |slot| quote_spanned!(span=> (&#slot).shape()));
        // Only a constructor, and no function with a capitalised name, is also a pattern.
        let pattern = match source {
            Source::Call(call) if variant != "Some" => {
                let path = bare_mut(&mut call.func);
                Some(quote_spanned!(span=> if let #path(..) = #name.never() {}))
            }
            _ => None,
        };
        *source = Source::Verbatim(
            quote_spanned!(span=> ::gridlane::rules::value(#name, #source, { #pattern })),
        );
        (
            node(
                self.at(span),
                Kind::Construct {
                    slot,
                    variant,
                    fields,
                    rest,
                },
            ),
            Hint::Unknown,
        )
    }

    pub(super) fn closure(&mut self, closure: &mut syn::ExprClosure) -> Lowered {
        if let Some(token) = &closure.asyncness {
            return self.refuse(token, "device code cannot be `async`; remove it");
        }
        let outer = std::mem::replace(
            &mut self.body,
            Body {
                first_local: Some(self.locals),
                ..Body::default()
            },
        );
        let open = self.unpacked.last().copied();
        self.end_bundle_unless(open);
        let (parameters, body) = self.scoped(|this| {
            let parameters = closure
                .inputs
                .iter_mut()
                .map(|input| this.irrefutable(input, Hint::Unknown, false));
            (parameters.collect(), this.expr(&mut closure.body).0)
        });
        self.end_bundle_unless(open);
        let Body {
            exit,
            captures,
            assigned,
            ..
        } = std::mem::replace(&mut self.body, outer);
        self.body.assigned.extend(&assigned);
        captures.iter().for_each(|&local| self.capture(local));
        // A closure is borrow-checked on its own, so its body must be unreachable on its own.
        let copy = &closure.body;
        let statements = vec![syn::Stmt::Expr(
            Source::Verbatim(quote!(loop {}; (#copy))),
            None,
        )];
        let block = syn::Block {
            brace_token: Default::default(),
            stmts: statements,
        };
        *closure.body = Source::Block(syn::ExprBlock {
            attrs: vec![],
            label: None,
            block,
        });
        let moves = closure.capture.is_some()
            || (self.host_captures.is_some() && self.body.first_local.is_none());
        if !moves {
            self.lent.extend(&captures);
        }
        let code = Rc::new(Closure {
            moves,
            captures,
            assigned,
            parameters,
            body: labelled(exit, body),
        });
        (
            node(
                self.at(closure.inputs_begin.span),
                Kind::Closure { closure: code },
            ),
            Hint::Unknown,
        )
    }
}

fn last_span(path: &ExprPath) -> Span {
    path.path
        .segments
        .last()
        .map_or_else(Span::call_site, |last| last.ident.span())
}

/// The type or trait that the function belongs to, unless it is a free function.
fn owner(path: &ExprPath) -> Option<String> {
    let before = path
        .path
        .segments
        .iter()
        .rev()
        .nth(1)
        .map(|segment| name_of(&segment.ident));
    match before {
        _ if path.qself.is_some() => Some(String::new()),
        before => before.filter(|name| is_capitalised(name) || is_primitive(name)),
    }
}

/// An expression that names the function's twin.
fn twin_of(path: &ExprPath) -> TokenStream {
    let (owner, span, mut path) = (owner(path), last_span(path), path.clone());
    let Some(last) = path.path.segments.last_mut() else {
        return path.into_token_stream();
    };
    if let Some(owner) = owner {
        let twin = twin::method_name(&last.ident);
        if let Some((_, twins)) = TRAITS.iter().find(|(name, _)| *name == owner) {
            let twins = twins.split("::").map(|part| Ident::new(part, span));
            let arguments = &last.arguments;
            return quote_spanned!(span=> __gl::twins::#(#twins::)*#twin #arguments);
        }
        last.ident = twin;
        return path.into_token_stream();
    }
    let (arguments, twin) = (
        std::mem::replace(&mut last.arguments, PathArguments::None),
        twin::free_name(span),
    );
    let name = name_of(&last.ident);
    if CROWDED.contains(&name.as_str()) || name.starts_with("plane_") || name.starts_with("sync_") {
        return quote!(#path::#twin #arguments);
    }
    // Importing a plain function brings in no type, which leaves the one imported before it.
    let fallback = if STANDARD.contains(&name.as_str()) {
        let name = Ident::new(&name, span);
        quote_spanned!(span=> standard::#name)
    } else {
        quote_spanned!(span=> NoTwin)
    };
    quote_spanned! {span=>
        ({
            use __gl::#fallback as __callee;
            { use #path as __callee; ::gridlane::rules::function(__gl::Named(__callee::#twin #arguments).sorted()) }
        })
    }
}
