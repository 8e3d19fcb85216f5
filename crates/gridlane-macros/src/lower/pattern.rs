//! Patterns, parameters and the left side of an assignment.

use gridlane_syntax::{Binding, Expr, Kind, Local, Pattern, Statement, Type};
use proc_macro2::Ident;
use quote::quote;
use syn::visit::Visit;
use syn::{Expr as Source, Pat};

use super::expr::{as_literal, is_inclusive, member_name};
use super::hint::Hint;
use super::{Lowered, Lowerer, node, self_name, sequence};
use crate::prepare::has_attribute;
use crate::types::{bare, bare_mut, is_camel_case, is_capitalised, last_name, name_of};

/// How the names in a pattern are read.
#[derive(Clone, Copy)]
struct Reading {
    /// Whether a capitalised name is a constant or a variant, rather than a new variable.
    refutable: bool,
    /// Where this pattern's variables start in the scope. Alternatives share them.
    first: usize,
}

impl Lowerer {
    pub(crate) fn receiver(&mut self, receiver: &syn::Receiver) -> (Ident, Pattern) {
        let span = receiver.self_token.span;
        let local = self.declare(&Ident::new("self", span), Hint::Unknown, false);
        let mode = if receiver.mutability.is_some() {
            Binding::Mutable
        } else {
            Binding::Value
        };
        (
            self_name(span),
            Pattern::Bind {
                local,
                mode,
                inner: None,
            },
        )
    }

    pub(crate) fn parameter(
        &mut self,
        source: &mut Pat,
        ty: &syn::Type,
        attributes: &[syn::Attribute],
    ) -> Pattern {
        if let Some(attribute) = crate::twin::conditions(attributes).next() {
            self.refuse(
                attribute,
                "`#[cfg]` cannot be used on a parameter here; put it on the whole function",
            );
        }
        let comptime = has_attribute(attributes, "comptime");
        let mut pattern = self.irrefutable(source, self.hint_of(ty), comptime);
        match (&mut pattern, &*source) {
            (
                Pattern::Bind {
                    mode: mode @ Binding::Value,
                    ..
                },
                Pat::Ident(name),
            ) if comptime => {
                *mode = Binding::Comptime {
                    name: name_of(&name.ident),
                };
            }
            (Pattern::Bind { .. }, _) if comptime => {
                self.refuse(
                    source,
                    "a `#[comptime]` parameter cannot change; copy it with `let mut`",
                );
            }
            _ => {}
        }
        pattern
    }

    /// The pattern of a `let`, a `for` or a parameter, for a value of which `hint` is known.
    pub(super) fn irrefutable(&mut self, source: &mut Pat, hint: Hint, comptime: bool) -> Pattern {
        if let Pat::Type(typed) = source {
            let declared = self.hint_of(&typed.ty);
            // The annotation may coerce a reference, but leaves a number what it is.
            let hint = if declared == Hint::Unknown && hint == Hint::Number {
                hint
            } else {
                declared
            };
            return self.irrefutable(&mut typed.pat, hint, comptime);
        }
        let first = self.scope.len();
        let pattern = self.pattern(
            source,
            Reading {
                refutable: false,
                first,
            },
        );
        if let Pattern::Bind {
            mode: mode @ (Binding::Value | Binding::Mutable),
            inner: None,
            ..
        } = &pattern
        {
            self.scope[first].hint = hint;
            self.scope[first].comptime = comptime && *mode == Binding::Value;
        }
        pattern
    }

    pub(super) fn refutable(&mut self, source: &mut Pat) -> Pattern {
        self.pattern(
            source,
            Reading {
                refutable: true,
                first: self.scope.len(),
            },
        )
    }

    /// An arm's pattern. Alternatives that bind come apart, to be tried as arms of their own.
    pub(super) fn alternatives(&mut self, source: &mut Pat) -> Vec<Pattern> {
        let reading = Reading {
            refutable: true,
            first: self.scope.len(),
        };
        let Pat::Or(or) = source else {
            return vec![self.pattern(source, reading)];
        };
        let cases = or
            .cases
            .iter_mut()
            .map(|case| self.pattern(case, reading))
            .collect();
        if self.scope.len() == reading.first {
            vec![Pattern::Or { cases }]
        } else {
            cases
        }
    }

    fn pattern(&mut self, source: &mut Pat, reading: Reading) -> Pattern {
        match source {
            Pat::Wild(_) | Pat::Rest(_) => Pattern::Wild,
            Pat::Paren(paren) => self.pattern(&mut paren.pat, reading),
            Pat::Type(typed) => self.pattern(&mut typed.pat, reading),
            Pat::Ident(name) if reading.refutable && names_a_constant(name) => {
                self.named(syn::ExprPath {
                    attrs: vec![],
                    qself: None,
                    path: name.ident.clone().into(),
                })
            }
            Pat::Ident(name) => self.bind(name, reading),
            Pat::Path(path) => self.named(path.clone()),
            Pat::Lit(literal) => Pattern::Equal {
                value: self.limit(&Source::Lit(literal.clone())),
            },
            Pat::Range(range) => Pattern::Range {
                start: range.start.as_ref().map(|start| self.limit(start)),
                end: range.end.as_ref().map(|end| self.limit(end)),
                inclusive: is_inclusive(range),
            },
            Pat::Or(or) => {
                if bound_names(or.cases.iter()).is_empty() {
                    return Pattern::Or {
                        cases: or
                            .cases
                            .iter_mut()
                            .map(|case| self.pattern(case, reading))
                            .collect(),
                    };
                }
                self.refuse(or, "alternatives that bind variables must make up a whole arm of a `match`; write them as `A(x) | B(x) => ..`");
                Pattern::Wild
            }
            Pat::Reference(reference) => Pattern::Reference {
                inner: Box::new(self.pattern(&mut reference.pat, reading)),
            },
            Pat::Tuple(syn::PatTuple { elems, .. }) | Pat::Slice(syn::PatSlice { elems, .. }) => {
                items(
                    None,
                    elems
                        .iter_mut()
                        .map(|item| (is_rest(item), self.pattern(item, reading))),
                )
            }
            Pat::TupleStruct(tuple) => {
                let variant = Some(last_name(&tuple.path));
                items(
                    variant,
                    tuple
                        .elems
                        .iter_mut()
                        .map(|item| (is_rest(item), self.pattern(item, reading))),
                )
            }
            Pat::Struct(record) => {
                let fields = record.fields.iter_mut().map(|field| {
                    let reading = Reading {
                        refutable: reading.refutable && field.colon_token.is_some(),
                        ..reading
                    };
                    (
                        member_name(&field.member),
                        self.pattern(&mut field.pat, reading),
                    )
                });
                Pattern::Struct {
                    fields: fields.collect(),
                    variant: last_name(&record.path),
                }
            }
            _ => {
                self.refuse(
                    source,
                    "device code cannot use this pattern; write it out, or use a guard",
                );
                Pattern::Wild
            }
        }
    }

    fn bind(&mut self, name: &mut syn::PatIdent, reading: Reading) -> Pattern {
        let earlier = self.scope[reading.first..].iter().find(|variable| {
            variable.name == name.ident
                && super::hygiene(&variable.name) == super::hygiene(&name.ident)
        });
        let local = earlier
            .map(|variable| variable.local)
            .unwrap_or_else(|| self.declare(&name.ident, Hint::Unknown, false));
        let mode = match (name.by_ref, name.mutability) {
            (Some(_), None) => Binding::Reference,
            (Some(_), Some(_)) => Binding::MutableReference,
            (None, Some(_)) => Binding::Mutable,
            (None, None) => Binding::Value,
        };
        let inner = name
            .subpat
            .as_mut()
            .map(|(_, inner)| Box::new(self.pattern(inner, reading)));
        if reading.refutable && inner.is_none() {
            // rustc refuses `name @ _` if the name is really a constant's.
            name.subpat = Some((Default::default(), Box::new(Pat::Verbatim(quote!(_)))));
        }
        Pattern::Bind { local, mode, inner }
    }

    /// A variant without fields, or a constant.
    fn named(&mut self, path: syn::ExprPath) -> Pattern {
        match last_name(&path.path) {
            variant if is_camel_case(&variant) => items(Some(variant), std::iter::empty()),
            _ => Pattern::Equal {
                value: self.limit(&Source::Path(path)),
            },
        }
    }

    /// A literal or a constant in a pattern.
    fn limit(&mut self, source: &Source) -> Expr {
        let mut copy = source.clone();
        if as_literal(source).is_some() || matches!(source, Source::Lit(_)) {
            return self.literal(&mut copy, Some(Type::Adopted)).0;
        }
        let value = self
            .constant(&mut copy, syn::spanned::Spanned::span(source))
            .0;
        self.hoisted.push(quote!(let _ = #copy;));
        value
    }

    pub(super) fn assignment(&mut self, assign: &mut syn::ExprAssign) -> Lowered {
        let (at, value) = (
            self.at(assign.eq_token.span),
            self.expr(&mut assign.right).0,
        );
        if !destructures(&assign.left) {
            let (place, copies) = self.assigned(&mut assign.left, assign.eq_token.span);
            return (
                node(
                    at,
                    Kind::Assign {
                        place,
                        value,
                        copies,
                    },
                ),
                Hint::Unknown,
            );
        }
        // As rustc does: bind every part to a temporary, then assign those from left to right.
        let mut stores = Vec::new();
        let pattern = self.assignee(&mut assign.left, &mut stores);
        stores.insert(
            0,
            Statement::Let {
                pattern,
                value: Some(value),
                otherwise: None,
            },
        );
        (sequence(at, None, stores, None), Hint::Unknown)
    }

    fn assignee(&mut self, source: &mut Source, stores: &mut Vec<Statement>) -> Pattern {
        let mut part = |this: &mut Self, item: &mut Source| {
            if matches!(item, Source::Range(_)) {
                (true, Pattern::Wild)
            } else {
                (false, this.assignee(item, stores))
            }
        };
        match bare_mut(source) {
            Source::Infer(_) => Pattern::Wild,
            Source::Tuple(syn::ExprTuple { elems, .. })
            | Source::Array(syn::ExprArray { elems, .. }) => {
                items(None, elems.iter_mut().map(|item| part(self, item)))
            }
            Source::Call(call) => {
                let variant = if let Source::Path(path) = bare(&call.func) {
                    last_name(&path.path)
                } else {
                    String::new()
                };
                items(
                    Some(variant),
                    call.args.iter_mut().map(|item| part(self, item)),
                )
            }
            Source::Struct(record) => {
                let fields = record
                    .fields
                    .iter_mut()
                    .map(|field| (member_name(&field.member), part(self, &mut field.expr).1));
                Pattern::Struct {
                    fields: fields.collect(),
                    variant: last_name(&record.path),
                }
            }
            place => {
                let span = syn::spanned::Spanned::span(place);
                let ((place, copies), local) = (self.assigned(place, span), self.temporary());
                let value = node(place.at, Kind::Local { local });
                stores.push(Statement::Expr {
                    expr: node(
                        place.at,
                        Kind::Assign {
                            place,
                            value,
                            copies,
                        },
                    ),
                });
                binding(local)
            }
        }
    }
}

pub(super) fn binding(local: Local) -> Pattern {
    Pattern::Bind {
        local,
        mode: Binding::Value,
        inner: None,
    }
}

fn destructures(source: &Source) -> bool {
    matches!(
        bare(source),
        Source::Infer(_)
            | Source::Tuple(_)
            | Source::Array(_)
            | Source::Call(_)
            | Source::Struct(_)
    )
}

fn names_a_constant(name: &syn::PatIdent) -> bool {
    name.by_ref.is_none()
        && name.mutability.is_none()
        && name.subpat.is_none()
        && is_capitalised(&name_of(&name.ident))
}

fn is_rest(source: &Pat) -> bool {
    match source {
        Pat::Ident(name) => name
            .subpat
            .as_ref()
            .is_some_and(|(_, inner)| is_rest(inner)),
        other => matches!(other, Pat::Rest(_)),
    }
}

/// A sequence of patterns, each marked with whether it is the `..`.
fn items(variant: Option<String>, patterns: impl Iterator<Item = (bool, Pattern)>) -> Pattern {
    let (mut before, mut rest, mut after) = (Vec::new(), None, Vec::new());
    for (is_rest, pattern) in patterns {
        match (is_rest, &rest) {
            (true, _) => rest = Some(Box::new(pattern)),
            (false, None) => before.push(pattern),
            (false, Some(_)) => after.push(pattern),
        }
    }
    Pattern::Sequence {
        variant,
        before,
        rest,
        after,
    }
}

/// The variables that refutable patterns bind, each once.
pub(super) fn bound_names<'a>(
    patterns: impl IntoIterator<Item = &'a Pat>,
) -> Vec<&'a syn::PatIdent> {
    struct Names<'a>(Vec<&'a syn::PatIdent>);
    impl<'a> Visit<'a> for Names<'a> {
        fn visit_expr(&mut self, _: &'a Source) {}

        fn visit_pat_ident(&mut self, name: &'a syn::PatIdent) {
            if !names_a_constant(name) && self.0.iter().all(|known| known.ident != name.ident) {
                self.0.push(name);
            }
            syn::visit::visit_pat_ident(self, name);
        }
    }
    let mut names = Names(Vec::new());
    patterns
        .into_iter()
        .for_each(|pattern| names.visit_pat(pattern));
    names.0
}

pub(super) fn binds_by_reference(pattern: &Pat) -> bool {
    bound_names([pattern])
        .iter()
        .any(|name| name.by_ref.is_some())
}
