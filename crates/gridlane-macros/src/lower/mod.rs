//! Splits a function's body into a syntax tree and a copy for rustc to type-check.
//!
//! Each method edits a piece of the copy in place and returns that piece's tree. The copy differs
//! from the original only in wrappers that leave types as they are and tie one to a slot, and in
//! calling twins. It sits after a `break`, so it is neither borrow-checked nor compiled.

mod call;
mod comptime;
mod control;
mod expr;
mod hint;
mod macros;
mod message;
mod pattern;
mod slots;

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use gridlane_syntax::{At, Expr, Function, Kind, Label, Local, Pattern, Receiver, Slot, Statement};
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::visit::Visit;

use crate::audit::Audit;
use crate::types::{mentions, name_of};
pub(crate) use comptime::rename_self;
use hint::Hint;
pub(crate) use hint::number_parameters;

/// A tree, and what the spelling tells of its type.
type Lowered = (Expr, Hint);

#[derive(Clone)]
struct Variable {
    name: Ident,
    local: Local,
    hint: Hint,
    /// Whether it holds a value that host code can look into while the kernel is traced.
    comptime: bool,
}

/// A loop or labelled block that `break` can leave.
struct Target {
    name: Option<String>,
    exit: Label,
    /// A loop's body, which `continue` leaves, and whether one does.
    body: Option<(Label, bool)>,
}

/// The function or closure being lowered.
#[derive(Default)]
struct Body {
    targets: Vec<Target>,
    /// Set by the first `return`.
    exit: Option<Label>,
    /// For a closure: its own locals start here, and earlier ones that it uses are captures.
    first_local: Option<Local>,
    captures: Vec<Local>,
    assigned: Vec<Local>,
}

#[derive(Default)]
pub(crate) struct Lowerer {
    /// Type parameters that are bound to be numbers.
    numbers: Vec<String>,
    scope: Vec<Variable>,
    /// For each name, where its variables are in the scope.
    positions: HashMap<String, Vec<usize>>,
    locals: Local,
    labels: Label,
    body: Body,
    /// The variables that a closure without `move` has captured.
    lent: HashSet<Local>,
    /// For each slot, the expression that gives its entry.
    entries: Vec<TokenStream>,
    /// The bundles whose slots have names here.
    unpacked: Vec<Slot>,
    /// Constants that already have a slot, by their spelling. `None` once a block has items of its
    /// own, since one spelling may then mean two things.
    constants: Option<HashMap<String, Slot>>,
    /// Statements of the copy that go before the one being lowered.
    hoisted: Vec<TokenStream>,
    /// The type that the next expression is being cast to.
    cast: Option<gridlane_syntax::Type>,
    /// In `device_fn!`: the host's variables that the closure has used.
    host_captures: Option<Vec<Variable>>,
    audit: Audit,
    /// Whether the function is spelled as returning a `Result`.
    returns_result: bool,
    files: Vec<String>,
    names: Vec<(Local, String)>,
    error: Option<syn::Error>,
}

/// Variables for the host's captures are numbered from here, clear of the closure's own.
const FIRST_HOST_CAPTURE: Local = 1 << 24;

impl Lowerer {
    pub(crate) fn new<'a>(generics: impl IntoIterator<Item = &'a syn::Generics>) -> Self {
        let numbers = generics.into_iter().flat_map(number_parameters).collect();
        Self {
            numbers,
            constants: Some(HashMap::new()),
            ..Self::default()
        }
    }

    /// Records an error at `tokens`, and gives a stand-in so that later errors are found too.
    pub(crate) fn refuse(&mut self, tokens: impl ToTokens, message: impl Display) -> Lowered {
        self.fail(syn::Error::new_spanned(tokens, message))
    }

    fn fail(&mut self, error: syn::Error) -> Lowered {
        match &mut self.error {
            Some(first) => first.combine(error),
            None => self.error = Some(error),
        }
        (unit(At::default()), Hint::Unknown)
    }

    /// Lowers the body of a function that returns `result`.
    pub(crate) fn function_body(
        &mut self,
        mut block: syn::Block,
        result: &TokenStream,
    ) -> (TokenStream, Expr) {
        self.returns_result = mentions(result, "Result") && !mentions(result, "Option");
        Conditional(self).visit_block(&block);
        let (body, _) = self.block(&mut block, None);
        let label = function_label();
        (
            quote!(let _: #result = #label: #block;),
            labelled(self.body.exit, body),
        )
    }

    /// Lowers the closure in `device_fn!`, and gives the host's variables that it uses.
    pub(crate) fn host_closure(
        &mut self,
        closure: &mut syn::Expr,
    ) -> (Expr, Vec<(Ident, Pattern)>) {
        Conditional(self).visit_expr(closure);
        self.host_captures = Some(Vec::new());
        let (body, _) = self.expr(closure);
        let hoisted = std::mem::take(&mut self.hoisted);
        *closure = syn::Expr::Verbatim(quote!({ #(#hoisted)* #closure }));
        let captures = self.host_captures.take().into_iter().flatten();
        (
            body,
            captures
                .map(|variable| (variable.name, pattern::binding(variable.local)))
                .collect(),
        )
    }

    /// The statements that check the method calls of `original`, which has been lowered.
    pub(crate) fn audit(
        &mut self,
        original: syn::Expr,
        outside_macros: Option<Span>,
        enclose: impl Fn(&syn::Expr) -> TokenStream,
    ) -> TokenStream {
        if self.error.is_some() {
            return TokenStream::new();
        }
        let audit = std::mem::take(&mut self.audit).finish(original, outside_macros, enclose);
        audit.unwrap_or_else(|error| {
            self.fail(error);
            TokenStream::new()
        })
    }

    /// The expression whose type describes the function.
    pub(crate) fn finish(
        self,
        name: String,
        receiver: Receiver,
        parameters: Vec<Pattern>,
        body: Expr,
        [audit, copy]: [TokenStream; 2],
    ) -> syn::Result<TokenStream> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let function = Function {
            name,
            files: self.files,
            names: self.names,
            receiver,
            parameters,
            body,
        };
        let (syntax, entries) = (Literal::byte_string(&function.encode()), &self.entries);
        let (declare, unpack) = slots::declarations(entries.len() as Slot);
        let unreachable = syn::Lifetime::new("'unreachable", Span::mixed_site());
        Ok(quote! {
            ::gridlane::__private::Describe::new(move || {
                use ::gridlane::__private as __gl;
                #audit
                {
                    use __gl::{probes::*, twins::*};
                    #declare
                    #unreachable: { break #unreachable; #copy }
                    #unpack
                    __gl::Description::new(#syntax, &[#(#entries),*])
                }
            })
        })
    }

    fn at(&mut self, span: Span) -> At {
        // This crate's own tests run outside the compiler.
        if !proc_macro::is_available() {
            return At::default();
        }
        let span = span.unwrap();
        let name = span.file();
        let file = self
            .files
            .iter()
            .position(|known| *known == name)
            .unwrap_or_else(|| {
                self.files.push(name);
                self.files.len() - 1
            });
        At {
            file: file as u32,
            line: span.line() as u32,
            column: span.column() as u32,
        }
    }

    fn label(&mut self) -> Label {
        self.labels += 1;
        self.labels
    }

    fn temporary(&mut self) -> Local {
        self.locals += 1;
        self.locals - 1
    }

    fn declare(&mut self, name: &Ident, hint: Hint, comptime: bool) -> Local {
        let local = self.temporary();
        if !hint.is_number() {
            self.names.push((local, name_of(name)));
        }
        let positions = self.positions.entry(name_of(name)).or_default();
        positions.push(self.scope.len());
        self.scope.push(Variable {
            name: name.clone(),
            local,
            hint,
            comptime,
        });
        local
    }

    /// The variable that `name` means here.
    fn variable(&self, name: &Ident) -> Option<&Variable> {
        let text = name_of(name);
        let captured = self.host_captures.iter().flatten();
        let positions = self.positions.get(&text).into_iter().flatten();
        let mut candidates = positions
            .rev()
            .map(|&position| &self.scope[position])
            .chain(captured.filter(|variable| name_of(&variable.name) == text));
        let nearest = candidates.next()?;
        let wanted = hygiene(name);
        let same = |variable: &&Variable| hygiene(&variable.name) == wanted;
        Some(
            Some(nearest)
                .filter(same)
                .or_else(|| candidates.find(same))
                .unwrap_or(nearest),
        )
    }

    /// Like [`variable`](Self::variable), and notes the use for the enclosing closure.
    fn use_variable(&mut self, name: &Ident) -> Option<Variable> {
        if self.variable(name).is_none()
            && !crate::types::is_capitalised(&name_of(name))
            && let Some(captures) = &mut self.host_captures
        {
            let local = FIRST_HOST_CAPTURE + captures.len() as Local;
            captures.push(Variable {
                name: name.clone(),
                local,
                hint: Hint::Unknown,
                comptime: false,
            });
        }
        let variable = self.variable(name)?.clone();
        self.capture(variable.local);
        Some(variable)
    }

    fn capture(&mut self, local: Local) {
        let outside = self
            .body
            .first_local
            .is_some_and(|first| !(first..FIRST_HOST_CAPTURE).contains(&local));
        if outside && !self.body.captures.contains(&local) {
            self.body.captures.push(local);
        }
    }

    /// Lowers a place that is about to change, and notes that for the enclosing closure.
    fn changed(&mut self, source: &mut syn::Expr) -> Lowered {
        let lowered = self.expr(source);
        if let Kind::Local { local } = *lowered.0.kind {
            self.body.assigned.push(local);
        }
        lowered
    }

    /// Lowers the left side of `=`. A closure may have moved out of it, unless it is `Copy`.
    fn assigned(&mut self, source: &mut syn::Expr, span: Span) -> (Expr, Option<Slot>) {
        let (place, _) = self.changed(source);
        let lent = place.variable().filter(|local| self.lent.contains(local));
        let copies = lent.map(|_| {
            let (slot, name) = self.slot(span, |name| quote!((&#name).copies()));
            expr::observe(source, span, "place", &name);
            slot
        });
        (place, copies)
    }

    fn scoped<R>(&mut self, lower: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.scope.len();
        let result = lower(self);
        self.end_scope(outer);
        result
    }

    /// Forgets all but the first `outer` variables.
    fn end_scope(&mut self, outer: usize) {
        for variable in self.scope.drain(outer..) {
            self.positions
                .get_mut(&name_of(&variable.name))
                .and_then(Vec::pop);
        }
    }
}

/// Tells apart two variables of one name, one of them from inside a `macro_rules`. Only a span's
/// debug form, such as `#4 bytes(1..2)`, shows this; were that to change, the nearest would win.
pub(crate) fn hygiene(name: &Ident) -> String {
    let text = format!("{:?}", name.span());
    text.split(' ')
        .next()
        .filter(|word| word.starts_with('#'))
        .unwrap_or_default()
        .to_owned()
}

/// Stands for `self`, which the copy cannot name.
pub(crate) fn self_name(span: Span) -> Ident {
    Ident::new("__self", Span::mixed_site().located_at(span))
}

/// The block that `return` leaves in the copy.
fn function_label() -> syn::Lifetime {
    syn::Lifetime::new("'function", Span::mixed_site())
}

fn node(at: At, kind: Kind) -> Expr {
    Expr {
        at,
        kind: Box::new(kind),
    }
}

fn unit(at: At) -> Expr {
    node(at, Kind::Tuple { items: Vec::new() })
}

fn sequence(at: At, label: Option<Label>, statements: Vec<Statement>, tail: Option<Expr>) -> Expr {
    node(
        at,
        Kind::Block {
            label,
            statements,
            tail,
        },
    )
}

fn labelled(label: Option<Label>, body: Expr) -> Expr {
    match label {
        Some(_) => sequence(body.at, label, Vec::new(), Some(body)),
        None => body,
    }
}

/// Refuses `#[cfg]`, which rustc applies only after the macro has read the body.
struct Conditional<'a>(&'a mut Lowerer);

impl Visit<'_> for Conditional<'_> {
    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_attribute(&mut self, attribute: &syn::Attribute) {
        if attribute.path().is_ident("cfg") {
            self.0.refuse(
                attribute,
                "`#[cfg]` cannot be used inside device code; write `if cfg!(..)`",
            );
        }
    }
}
