//! Expressions other than calls, macros and control flow.

use gridlane_syntax::{Expr, Kind, Literal, Operator, Slot, Type};
use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr as Source, Lit, Member, UnOp};

use super::hint::Hint;
use super::{Lowered, Lowerer, node, self_name};
use crate::prepare::is_compound;
use crate::types::{
    bare, bare_mut, between, ends, is_capitalised, is_primitive, last_name, name_of, plain_name,
    plain_type_name,
};

impl Lowerer {
    pub(super) fn expr(&mut self, source: &mut Source) -> Lowered {
        let cast = self.cast.take();
        if let Some(lowered) = self.comptime_expression(source) {
            return lowered;
        }
        let span = start_of(source);
        let at = self.at(span);
        let (kind, hint) = match source {
            Source::Paren(syn::ExprParen { expr, .. })
            | Source::Group(syn::ExprGroup { expr, .. }) => {
                self.cast = cast;
                return self.expr(expr);
            }
            Source::Lit(syn::ExprLit {
                lit: Lit::Str(_) | Lit::ByteStr(_),
                ..
            })
            | Source::Const(_) => {
                return self.constant(source, span);
            }
            Source::Lit(_) => {
                let ty = cast.map(|to| Type::UnderCast { to: Box::new(to) });
                return self.literal(source, ty);
            }
            Source::Path(_) => return self.path(source, span),
            Source::Call(_) => return self.call(source),
            Source::MethodCall(_) => return self.method_call(source),
            Source::Struct(_) => return self.struct_literal(source),
            Source::Macro(_) => return self.macro_call(source),
            Source::Closure(closure) => return self.closure(closure),
            Source::Block(block) => return self.labelled_block(block, cast),
            Source::If(_)
            | Source::Match(_)
            | Source::Loop(_)
            | Source::While(_)
            | Source::ForLoop(_)
            | Source::Break(_)
            | Source::Continue(_)
            | Source::Return(_)
            | Source::Try(_) => {
                return self.control(source, span);
            }
            Source::Assign(assign) => return self.assignment(assign),
            Source::Binary(binary) => self.binary(binary),
            Source::Unary(unary) => self.unary(unary, cast),
            Source::Cast(_) => self.cast(source),
            Source::Reference(reference) => {
                let (place, hint) = match reference.mutability {
                    Some(_) => self.changed(&mut reference.expr),
                    None => self.expr(&mut reference.expr),
                };
                (
                    Kind::Borrow {
                        place,
                        mutable: reference.mutability.is_some(),
                    },
                    Hint::Reference(Box::new(hint)),
                )
            }
            Source::Field(field) => (
                Kind::Field {
                    base: self.expr(&mut field.base).0,
                    name: member_name(&field.member),
                },
                Hint::Unknown,
            ),
            Source::Index(index) => self.index(index),
            Source::Tuple(tuple) => (
                Kind::Tuple {
                    items: self.exprs(&mut tuple.elems),
                },
                Hint::Unknown,
            ),
            Source::Array(array) => {
                let (items, hints): (_, Vec<_>) =
                    array.elems.iter_mut().map(|item| self.expr(item)).unzip();
                (
                    Kind::Array { items },
                    hints.into_iter().next().unwrap_or_default().list(),
                )
            }
            Source::Repeat(repeat) => {
                let (item, hint) = self.expr(&mut repeat.expr);
                (
                    Kind::Repeat {
                        item,
                        length: self.tie(source, span, "array", "length"),
                    },
                    hint.list(),
                )
            }
            Source::Range(range) => {
                let start = range.start.as_mut().map(|start| self.expr(start).0);
                let end = range.end.as_mut().map(|end| self.expr(end).0);
                (
                    Kind::Range {
                        start,
                        end,
                        inclusive: is_inclusive(range),
                    },
                    Hint::Counter,
                )
            }
            Source::Unsafe(block) => {
                let message = "device code has no `unsafe`; remove it, and call `launch_unchecked` to drop the checks";
                return self.refuse(block.unsafe_token, message);
            }
            Source::Async(_) | Source::Await(_) => {
                return self.refuse(
                    source,
                    "device code cannot be `async`; await the results on the host",
                );
            }
            Source::RawAddr(_) => {
                return self.refuse(
                    source,
                    "device code has no raw pointers; write `&` or `&mut`",
                );
            }
            _ => return self.refuse(
                source,
                "device code cannot use this expression; compute it on the host, or in `comptime!`",
            ),
        };
        (node(at, kind), hint)
    }

    pub(super) fn exprs<'a>(
        &mut self,
        sources: impl IntoIterator<Item = &'a mut Source>,
    ) -> Vec<Expr> {
        sources
            .into_iter()
            .map(|source| self.expr(source).0)
            .collect()
    }

    /// A literal, perhaps negated. Without `known` or a suffix, a slot gives its type.
    pub(super) fn literal(&mut self, source: &mut Source, known: Option<Type>) -> Lowered {
        let Some((negated, literal)) = as_literal(source) else {
            return self.refuse(source, "expected a number, a `bool` or a `char`");
        };
        let (span, sign) = (literal.span(), if negated { "-" } else { "" });
        let int = |value: u64| Literal::Int { value };
        let (value, suffix) = match literal {
            Lit::Bool(literal) => (int(literal.value.into()), "bool"),
            Lit::Byte(literal) => (int(literal.value().into()), "u8"),
            Lit::Char(literal) => (int(literal.value().into()), "char"),
            Lit::Float(literal) => (
                Literal::Float {
                    digits: format!("{sign}{}", literal.base10_digits()),
                },
                literal.suffix(),
            ),
            Lit::Int(literal) if literal.suffix().starts_with('f') => (
                Literal::Float {
                    digits: format!("{sign}{}", literal.base10_digits()),
                },
                literal.suffix(),
            ),
            Lit::Int(literal) => match literal.base10_parse::<i128>() {
                Ok(value)
                    if value.unsigned_abs() <= u64::MAX.into()
                        && !literal.suffix().ends_with("128") =>
                {
                    (
                        int(if negated { -value } else { value } as u64),
                        literal.suffix(),
                    )
                }
                _ => return self.refuse(literal, NO_WIDE_INTEGERS),
            },
            _ => {
                return self.refuse(
                    literal,
                    "device code has no strings; use numbers, or compare text in `comptime!`",
                );
            }
        };
        let ty = match known {
            _ if !suffix.is_empty() => Type::Named {
                name: suffix.to_owned(),
            },
            Some(known) => known,
            None => Type::Slot {
                slot: {
                    let (slot, name) = self.number_slot(span);
                    // The tuple keeps a mistaken type from being reported as our function's.
                    *source = Source::Verbatim(between(
                        ends(source),
                        quote_spanned!(span=> __gl::same(#name, #source)),
                    ));
                    slot
                },
            },
        };
        (
            node(self.at(span), Kind::Literal { value, ty }),
            Hint::Number,
        )
    }

    fn path(&mut self, source: &mut Source, span: Span) -> Lowered {
        if let Some(variable) = plain_name(source)
            .cloned()
            .and_then(|name| self.use_variable(&name))
        {
            if variable.name == "self" {
                *source = Source::Verbatim(self_name(span).into_token_stream());
            }
            return (
                node(
                    self.at(span),
                    Kind::Local {
                        local: variable.local,
                    },
                ),
                variable.hint,
            );
        }
        let Source::Path(path) = &*source else {
            return self.constant(source, span);
        };
        match last_name(&path.path) {
            name if name == "None" => self.construct(source, span, name, Vec::new(), None),
            name if name == "Some" => {
                let value = Ident::new("value", Span::mixed_site());
                let closure = quote_spanned!(span=> (|#value| #path(#value)));
                self.rewritten(source, closure)
            }
            name if is_capitalised(&name) => self.constant(source, span),
            _ => self.function_value(source, span),
        }
    }

    fn index(&mut self, index: &mut syn::ExprIndex) -> (Kind, Hint) {
        let name = super::message::indexed_name(&index.expr);
        let (base, list) = self.expr(&mut index.expr);
        let (position, hint) = match as_literal(&index.index) {
            Some(_) => self.literal(
                &mut index.index,
                Some(Type::Named {
                    name: "usize".into(),
                }),
            ),
            None => self.expr(&mut index.index),
        };
        let hint = match (list.referent(), hint) {
            (Hint::List(item), Hint::Number) => (**item).clone(),
            (Hint::List(_), Hint::Counter) => list.referent().clone(),
            _ => Hint::Unknown,
        };
        (
            Kind::Index {
                base,
                index: position,
                name,
            },
            hint,
        )
    }

    fn cast(&mut self, source: &mut Source) -> (Kind, Hint) {
        let Source::Cast(cast) = source else {
            return (Kind::Tuple { items: vec![] }, Hint::Unknown);
        };
        let (span, name) = (cast.ty.span(), plain_type_name(&cast.ty));
        let mut slot_name = None;
        let to = match name {
            Some(name) if is_primitive(&name) => Type::Named { name },
            _ => {
                if name.is_some_and(|name| name == "u128" || name == "i128") {
                    self.refuse(&cast.ty, NO_WIDE_INTEGERS);
                } else if matches!(*cast.ty, syn::Type::Ptr(_)) {
                    self.refuse(
                        &cast.ty,
                        "device code has no raw pointers; use a slice and an index",
                    );
                }
                let (slot, name) = self.number_slot(span);
                slot_name = Some(name);
                Type::Slot { slot }
            }
        };
        self.cast = Some(to.clone());
        let (value, _) = self.expr(&mut cast.expr);
        if let Some(name) = slot_name {
            *source = Source::Verbatim(quote_spanned!(span=> __gl::same(#name, #source)));
        }
        (Kind::Cast { value, to }, Hint::Number)
    }

    fn unary(&mut self, unary: &mut syn::ExprUnary, cast: Option<Type>) -> (Kind, Hint) {
        let span = unary.op.span();
        if matches!(unary.op, UnOp::Deref(_)) {
            let (operand, hint) = self.expr(&mut unary.expr);
            return match hint {
                Hint::Reference(inner) if matches!(*inner, Hint::Number | Hint::List(_)) => (
                    Kind::Deref {
                        operand,
                        slot: None,
                    },
                    *inner,
                ),
                _ => {
                    let (slot, name) =
                        self.slot(span, |name| quote_spanned!(span=> #name.references()));
                    observe(&mut unary.expr, span, "place", &name);
                    (
                        Kind::Deref {
                            operand,
                            slot: Some(slot),
                        },
                        Hint::Unknown,
                    )
                }
            };
        }
        self.cast = cast;
        let negate = matches!(unary.op, UnOp::Neg(_));
        let (operand, hint) = self.expr(&mut unary.expr);
        let overload = (!hint.is_number()).then(|| {
            let (slot, name) = self.overload_slot(span, if negate { "Neg" } else { "Not" });
            observe(&mut unary.expr, span, "both", &name);
            slot
        });
        (
            Kind::Unary {
                negate,
                operand,
                overload,
            },
            Hint::number_if(hint.is_number()),
        )
    }

    fn binary(&mut self, binary: &mut syn::ExprBinary) -> (Kind, Hint) {
        let Some((operator, name)) = operator(&binary.op) else {
            let (left, right) = (
                self.expr(&mut binary.left).0,
                self.expr(&mut binary.right).0,
            );
            return (
                logic(matches!(binary.op, BinOp::And(_)), left, right),
                Hint::Number,
            );
        };
        let shifts = matches!(operator, Operator::Shl | Operator::Shr);
        let ((left, left_hint), (right, right_hint));
        if as_literal(&binary.left).is_some() && as_literal(&binary.right).is_none() && !shifts {
            (right, right_hint) = self.expr(&mut binary.right);
            (left, left_hint) = self.beside(&mut binary.left, &right_hint);
        } else {
            (left, left_hint) = self.expr(&mut binary.left);
            (right, right_hint) = self.beside(&mut binary.right, &left_hint);
            // A generic integer can shift by several types, and rustc would choose only at the end.
            if shifts
                && matches!(
                    *right.kind,
                    Kind::Literal {
                        ty: Type::Adopted,
                        ..
                    }
                )
            {
                *binary.right = Source::Verbatim(quote_spanned!(binary.op.span()=> 0i32));
            }
        }
        let (numbers, compound) = (
            left_hint.is_number() && right_hint.is_number(),
            is_compound(&binary.op),
        );
        // Which side of `+=` is evaluated first depends on whether the types are primitive.
        let order_matters = compound && (has_effects(&left) || has_effects(&right));
        let overload = (!numbers || order_matters).then(|| {
            let span = binary.op.span();
            let name = if compound {
                format!("{name}Assign")
            } else {
                name.to_owned()
            };
            let (slot, name) = self.overload_slot(span, &name);
            observe(&mut binary.left, span, "left", &name);
            observe(&mut binary.right, span, "right", &name);
            slot
        });
        if compound {
            return (
                Kind::Compound {
                    operator,
                    place: left,
                    value: right,
                    overload,
                },
                Hint::Unknown,
            );
        }
        (
            Kind::Binary {
                operator,
                left,
                right,
                overload,
            },
            Hint::number_if(numbers || operator.compares()),
        )
    }

    /// An operand. A literal takes the other's type, if that is a number's.
    fn beside(&mut self, source: &mut Source, other: &Hint) -> Lowered {
        if other.is_number() && as_literal(source).is_some() {
            return self.literal(source, Some(Type::Adopted));
        }
        self.expr(source)
    }

    fn number_slot(&mut self, span: Span) -> (Slot, Ident) {
        // An error about the slot points at the braces, which have the user's span.
        self.slot(
            span,
            |name| quote_spanned!(span=> ::gridlane::rules::number({ #name })),
        )
    }

    pub(super) fn overload_slot(&mut self, span: Span, operator: &str) -> (Slot, Ident) {
        let operator = Ident::new(operator, span);
        self.slot(
            span,
            |name| quote_spanned!(span=> (&#name.with(__gl::operators::#operator)).overload()),
        )
    }
}

const NO_WIDE_INTEGERS: &str =
    "integers in device code are at most 64 bits wide; use `u64` or `i64`";

/// Ties the type of `source` to a slot, and leaves it a place of that type.
pub(super) fn observe(source: &mut Source, span: Span, side: &str, slot: &Ident) {
    let (side, inner) = (Ident::new(side, span), bare_mut(source));
    *inner = Source::Verbatim(quote_spanned!(span=> (*__gl::#side(#slot, &(#inner)))));
}

/// The token that an error about the expression should point at. `Spanned` would print it whole.
fn start_of(source: &Source) -> Span {
    match source {
        Source::Binary(binary) => binary.op.span(),
        Source::Index(index) => start_of(&index.expr),
        Source::Field(field) => start_of(&field.base),
        Source::MethodCall(call) => call.method.span(),
        Source::Call(call) => start_of(&call.func),
        Source::Assign(assign) => assign.eq_token.span,
        Source::Cast(cast) => cast.as_token.span,
        Source::Paren(paren) => paren.paren_token.span.open(),
        Source::Group(group) => start_of(&group.expr),
        Source::Block(block) => block.block.brace_token.span.open(),
        Source::If(branch) => branch.if_token.span,
        Source::Match(choice) => choice.match_token.span,
        Source::Loop(repeat) => repeat.loop_token.span,
        Source::While(repeat) => repeat.while_token.span,
        Source::ForLoop(repeat) => repeat.for_token.span,
        other => other.span(),
    }
}

pub(super) fn as_literal(source: &Source) -> Option<(bool, &Lit)> {
    match bare(source) {
        Source::Lit(literal) if !matches!(literal.lit, Lit::Str(_) | Lit::ByteStr(_)) => {
            Some((false, &literal.lit))
        }
        Source::Unary(syn::ExprUnary {
            op: UnOp::Neg(_),
            expr,
            ..
        }) => match bare(expr) {
            Source::Lit(literal) if !literal.lit.to_token_stream().to_string().starts_with('-') => {
                Some((true, &literal.lit))
            }
            _ => None,
        },
        _ => None,
    }
}

pub(super) fn is_inclusive(range: &syn::ExprRange) -> bool {
    matches!(range.limits, syn::RangeLimits::Closed(_))
}

pub(super) fn member_name(member: &Member) -> String {
    match member {
        Member::Named(name) => name_of(name),
        Member::Unnamed(index) => index.index.to_string(),
    }
}

pub(super) fn logic(and: bool, left: Expr, right: Expr) -> Kind {
    Kind::Logic {
        and,
        eager: is_harmless(&right),
        left,
        right,
    }
}

/// Whether evaluating it when Rust would not can neither fault nor be noticed.
pub(super) fn is_harmless(expr: &Expr) -> bool {
    match &*expr.kind {
        Kind::Literal { .. } | Kind::Local { .. } | Kind::Host { .. } => true,
        Kind::Cast { value, .. }
        | Kind::Unary {
            operand: value,
            overload: None,
            ..
        } => is_harmless(value),
        Kind::Binary {
            operator: Operator::Div | Operator::Rem,
            ..
        } => false,
        Kind::Binary {
            left,
            right,
            overload: None,
            ..
        }
        | Kind::Logic { left, right, .. } => is_harmless(left) && is_harmless(right),
        _ => false,
    }
}

/// Whether evaluating it might change a variable or memory.
fn has_effects(expr: &Expr) -> bool {
    match &*expr.kind {
        Kind::Literal { .. } | Kind::Local { .. } | Kind::Host { .. } => false,
        Kind::Cast { value, .. }
        | Kind::Unary { operand: value, .. }
        | Kind::Deref { operand: value, .. }
        | Kind::Field { base: value, .. } => has_effects(value),
        Kind::Binary { left, right, .. }
        | Kind::Index {
            base: left,
            index: right,
            ..
        } => has_effects(left) || has_effects(right),
        _ => true,
    }
}

/// The operator and its trait; `None` for `&&` and `||`.
fn operator(operator: &BinOp) -> Option<(Operator, &'static str)> {
    use BinOp::*;
    Some(match operator {
        Add(_) | AddAssign(_) => (Operator::Add, "Add"),
        Sub(_) | SubAssign(_) => (Operator::Sub, "Sub"),
        Mul(_) | MulAssign(_) => (Operator::Mul, "Mul"),
        Div(_) | DivAssign(_) => (Operator::Div, "Div"),
        Rem(_) | RemAssign(_) => (Operator::Rem, "Rem"),
        BitAnd(_) | BitAndAssign(_) => (Operator::And, "BitAnd"),
        BitOr(_) | BitOrAssign(_) => (Operator::Or, "BitOr"),
        BitXor(_) | BitXorAssign(_) => (Operator::Xor, "BitXor"),
        Shl(_) | ShlAssign(_) => (Operator::Shl, "Shl"),
        Shr(_) | ShrAssign(_) => (Operator::Shr, "Shr"),
        Eq(_) => (Operator::Eq, "PartialEq"),
        Ne(_) => (Operator::Ne, "PartialEq"),
        Lt(_) => (Operator::Lt, "PartialOrd"),
        Le(_) => (Operator::Le, "PartialOrd"),
        Gt(_) => (Operator::Gt, "PartialOrd"),
        Ge(_) => (Operator::Ge, "PartialOrd"),
        _ => return None,
    })
}
