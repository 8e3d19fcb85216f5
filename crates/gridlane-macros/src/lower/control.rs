//! Blocks, branches and loops.

use gridlane_syntax::{At, Condition, Expr, Kind, Label, Pattern, Statement, Type};
use proc_macro2::Span;
use quote::{quote, quote_spanned};
use syn::{BinOp, Expr as Source, Pat, Stmt};

use super::expr::{is_harmless, logic};
use super::hint::Hint;
use super::pattern::{binding, binds_by_reference};
use super::{Lowered, Lowerer, Target, function_label, labelled, node, sequence, unit};
use crate::types::bare_mut;

/// Up to this many arms become nested branches. More are tried in turn, so that nesting stays flat.
const MAX_NESTED_ARMS: usize = 4;

impl Lowerer {
    pub(super) fn block(&mut self, block: &mut syn::Block, cast: Option<Type>) -> Lowered {
        let at = self.at(block.brace_token.span.open());
        if block
            .stmts
            .iter()
            .any(|statement| matches!(statement, Stmt::Item(_)))
        {
            self.constants = None;
        }
        let (outer_scope, outer_hoisted) = (self.scope.len(), std::mem::take(&mut self.hoisted));
        let (mut statements, mut tail, mut cast) = (Vec::new(), None, cast);
        let (count, outer_unpacked) = (block.stmts.len(), self.unpacked.len());
        for (index, mut statement) in std::mem::take(&mut block.stmts).into_iter().enumerate() {
            if let Stmt::Macro(call) = statement {
                statement = Stmt::Expr(
                    Source::Macro(syn::ExprMacro {
                        attrs: call.attrs,
                        mac: call.mac,
                    }),
                    call.semi_token,
                );
            }
            match &mut statement {
                Stmt::Local(local) => statements.push(self.local(local)),
                Stmt::Expr(source, None) if index + 1 == count => {
                    self.cast = cast.take();
                    tail = Some(self.expr(source));
                }
                Stmt::Expr(source, semicolon) => {
                    semicolon.get_or_insert_default();
                    statements.push(Statement::Expr {
                        expr: self.expr(source).0,
                    });
                }
                Stmt::Item(_) | Stmt::Macro(_) => {}
            }
            let hoisted = self
                .hoisted
                .drain(..)
                .map(|tokens| Stmt::Expr(Source::Verbatim(tokens), None));
            block.stmts.extend(hoisted.chain([statement]));
        }
        self.end_scope(outer_scope);
        self.unpacked.truncate(outer_unpacked);
        self.hoisted = outer_hoisted;
        let (tail, hint) = tail.unzip();
        (
            sequence(at, None, statements, tail),
            hint.unwrap_or_default(),
        )
    }

    pub(super) fn labelled_block(
        &mut self,
        block: &mut syn::ExprBlock,
        cast: Option<Type>,
    ) -> Lowered {
        let Some(name) = label_name(&block.label) else {
            return self.block(&mut block.block, cast);
        };
        let exit = self.label();
        self.body.targets.push(Target {
            name: Some(name),
            exit,
            body: None,
        });
        let (body, hint) = self.block(&mut block.block, cast);
        self.body.targets.pop();
        (labelled(Some(exit), body), hint)
    }

    fn local(&mut self, local: &mut syn::Local) -> Statement {
        let Some(init) = &mut local.init else {
            return Statement::Let {
                pattern: self.irrefutable(&mut local.pat, Hint::Unknown, false),
                value: None,
                otherwise: None,
            };
        };
        let comptime = self.is_comptime(&init.expr);
        let (value, hint) = self.expr(&mut init.expr);
        let otherwise = init
            .diverge
            .as_mut()
            .map(|(_, otherwise)| self.expr(otherwise).0);
        let pattern = match otherwise {
            Some(_) => self.refutable(&mut local.pat),
            None => self.irrefutable(&mut local.pat, hint, comptime),
        };
        Statement::Let {
            pattern,
            value: Some(value),
            otherwise,
        }
    }

    pub(super) fn control(&mut self, source: &mut Source, span: Span) -> Lowered {
        let at = self.at(span);
        let expr = match source {
            Source::If(branch) => return self.branch(branch, at),
            Source::Match(choice) => return self.choice(choice, at),
            Source::Loop(repeat) => {
                self.refuse_unroll(&repeat.attrs);
                let (label, body) =
                    self.repeated(&repeat.label, |this| this.loop_body(&mut repeat.body));
                node(at, Kind::Loop { label, body })
            }
            Source::While(repeat) => self.while_loop(repeat, at),
            Source::ForLoop(repeat) => self.for_loop(repeat, at),
            Source::Break(leave) => {
                let value = leave.expr.as_mut().map(|value| self.expr(value).0);
                match self.target(&leave.label) {
                    Some(target) => node(
                        at,
                        Kind::Break {
                            label: target.exit,
                            value,
                        },
                    ),
                    None => {
                        self.refuse(leave, "this `break` has no loop to leave; use `return`")
                            .0
                    }
                }
            }
            Source::Continue(next) => match self
                .target(&next.label)
                .and_then(|target| target.body.as_mut())
            {
                Some((label, used)) => {
                    *used = true;
                    node(
                        at,
                        Kind::Break {
                            label: *label,
                            value: None,
                        },
                    )
                }
                None => {
                    self.refuse(
                        next,
                        "this `continue` has no loop to go on with; use `return`",
                    )
                    .0
                }
            },
            Source::Return(leave) => {
                let value = leave.expr.as_mut().map(|value| self.expr(value).0);
                let label = self.body.exit.unwrap_or_else(|| self.label());
                self.body.exit = Some(label);
                if self.body.first_local.is_none() {
                    let (function, value) = (function_label(), &leave.expr);
                    *source = Source::Verbatim(quote_spanned!(span=> (break #function (#value))));
                }
                node(at, Kind::Break { label, value })
            }
            Source::Try(attempt) => {
                let (span, tried) = (attempt.question_token.span, &attempt.expr);
                if self.returns_result && self.body.first_local.is_none() {
                    let message =
                        "in device code `?` takes an `Option`, not a `Result`; write a `match`";
                    return self.refuse(attempt.question_token, message);
                }
                let value = proc_macro2::Ident::new("value", Span::mixed_site());
                let option = quote_spanned!(span=> ::core::option::Option);
                let choice = quote_spanned!(span=> (match #tried { #option::Some(#value) => #value, _ => return #option::None }));
                let lowered = self.rewritten(source, choice);
                if let Source::Match(syn::ExprMatch { expr, arms, .. }) = bare_mut(source) {
                    **expr = Source::Verbatim(
                        quote_spanned!(span=> (::gridlane::rules::question_mark((#expr,).0).0)),
                    );
                    // If that is refused, `None` must not decide what a closure returns.
                    if let Source::Return(syn::ExprReturn {
                        expr: Some(none), ..
                    }) = &mut *arms[1].body
                    {
                        **none = Source::Verbatim(
                            quote_spanned!(span=> __gl::lookup::passed(#none, #value)),
                        );
                        arms[1].pat = Pat::Verbatim(quote!(#value));
                    }
                }
                return lowered;
            }
            _ => unit(at),
        };
        (expr, Hint::Unknown)
    }

    fn branch(&mut self, branch: &mut syn::ExprIf, at: At) -> Lowered {
        let has_else = branch.else_branch.is_some();
        let (conditions, (then, hint)) = self.scoped(|this| {
            (
                this.conditions(&mut branch.cond, has_else),
                this.block(&mut branch.then_branch, None),
            )
        });
        let otherwise = branch
            .else_branch
            .as_mut()
            .map(|(_, otherwise)| self.expr(otherwise).0);
        match otherwise {
            Some(otherwise) if conditions.len() > 1 => {
                let label = self.label();
                (
                    sequence(
                        at,
                        Some(label),
                        vec![leave_if(label, conditions, then)],
                        Some(otherwise),
                    ),
                    hint,
                )
            }
            _ => (
                node(
                    at,
                    Kind::If {
                        conditions,
                        then,
                        otherwise,
                    },
                ),
                hint,
            ),
        }
    }

    /// The parts of a chain of `&&`. Tests are joined where that is free, or all if `join` is set.
    fn conditions(&mut self, source: &mut Source, join: bool) -> Vec<Condition> {
        let mut parts = Vec::new();
        split_chain(source, &mut parts);
        let mut conditions = Vec::new();
        for part in parts {
            if let Source::Let(test) = part {
                let value = self.expr(&mut test.expr).0;
                conditions.push(Condition::Let {
                    pattern: self.refutable(&mut test.pat),
                    value,
                });
                continue;
            }
            let mut test = self.expr(part).0;
            let joins = |last: &mut Condition| {
                matches!(last, Condition::Test { .. }) && (join || is_harmless(&test))
            };
            if let Some(Condition::Test { test: left }) = conditions.pop_if(joins) {
                test = node(test.at, logic(true, left, test));
            }
            conditions.push(Condition::Test { test });
        }
        conditions
    }

    fn choice(&mut self, choice: &mut syn::ExprMatch, at: At) -> Lowered {
        let (scrutinee, local) = (self.expr(&mut choice.expr).0, self.temporary());
        let subject = node(scrutinee.at, Kind::Local { local });
        let mut statements = vec![
            if choice.arms.iter().any(|arm| binds_by_reference(&arm.pat)) {
                Statement::Alias {
                    local,
                    place: scrutinee,
                }
            } else {
                Statement::Let {
                    pattern: binding(local),
                    value: Some(scrutinee),
                    otherwise: None,
                }
            },
        ];
        let (mut arms, mut hint) = (Vec::new(), Hint::Unknown);
        for arm in &mut choice.arms {
            arm.comma.get_or_insert_default();
            let (pattern, guard) = match &mut arm.pat {
                Pat::Guard(guarded) => (&mut *guarded.pat, Some(&mut *guarded.guard)),
                pattern => (pattern, None),
            };
            self.scoped(|this| {
                let mut cases = this.alternatives(pattern);
                let guards = guard
                    .map(|guard| this.conditions(guard, false))
                    .unwrap_or_default();
                // Rust runs a guard once for each alternative that matches.
                let has_effects = |guard: &Condition| !matches!(guard, Condition::Test { test } if is_harmless(test));
                if let [Pattern::Or { cases: alternatives }] = &cases[..]
                    && guards.iter().any(has_effects)
                    && !alternatives.iter().all(|case| matches!(case, Pattern::Equal { .. }))
                {
                    cases = alternatives.clone();
                }
                let (body, arm_hint) = this.expr(&mut arm.body);
                if hint == Hint::Unknown {
                    hint = arm_hint;
                }
                arms.extend(
                    cases
                        .into_iter()
                        .map(|case| (case, guards.clone(), body.clone())),
                );
            });
        }
        // rustc has checked that the arms cover everything, so the last needs no test.
        let (mut tail, test) = (unit(at), |pattern| Condition::Let {
            pattern,
            value: subject.clone(),
        });
        if let Some((pattern, _, body)) = arms.pop_if(|(_, guards, _)| guards.is_empty()) {
            let bind = Statement::Let {
                pattern,
                value: Some(subject.clone()),
                otherwise: None,
            };
            tail = sequence(at, None, vec![bind], Some(body));
        } else if !arms.is_empty() {
            *tail.kind = Kind::Panic {
                message: "no arm matches".to_owned().into(),
            };
        }
        if arms.len() < MAX_NESTED_ARMS && arms.iter().all(|(_, guards, _)| guards.is_empty()) {
            let nested = arms
                .into_iter()
                .rfold(tail, |otherwise, (pattern, _, then)| {
                    node(
                        at,
                        Kind::If {
                            conditions: vec![test(pattern)],
                            then,
                            otherwise: Some(otherwise),
                        },
                    )
                });
            return (sequence(at, None, statements, Some(nested)), hint);
        }
        let label = self.label();
        for (pattern, guards, body) in arms {
            statements.push(leave_if(
                label,
                [test(pattern)].into_iter().chain(guards).collect(),
                body,
            ));
        }
        (sequence(at, Some(label), statements, Some(tail)), hint)
    }

    fn while_loop(&mut self, repeat: &mut syn::ExprWhile, at: At) -> Expr {
        self.refuse_unroll(&repeat.attrs);
        let (label, (conditions, body)) = self.repeated(&repeat.label, |this| {
            this.scoped(|this| {
                (
                    this.conditions(&mut repeat.cond, false),
                    this.loop_body(&mut repeat.body),
                )
            })
        });
        let leave = node(at, Kind::Break { label, value: None });
        let guards = conditions.into_iter().map(|condition| match condition {
            Condition::Test { test } => {
                let test = node(
                    at,
                    Kind::Unary {
                        negate: false,
                        operand: test,
                        overload: None,
                    },
                );
                let conditions = vec![Condition::Test { test }];
                Statement::Expr {
                    expr: node(
                        at,
                        Kind::If {
                            conditions,
                            then: leave.clone(),
                            otherwise: None,
                        },
                    ),
                }
            }
            Condition::Let { pattern, value } => Statement::Let {
                pattern,
                value: Some(value),
                otherwise: Some(leave.clone()),
            },
        });
        node(
            at,
            Kind::Loop {
                label,
                body: sequence(at, None, guards.collect(), Some(body)),
            },
        )
    }

    fn for_loop(&mut self, repeat: &mut syn::ExprForLoop, at: At) -> Expr {
        let unroll = repeat
            .attrs
            .extract_if(.., |attribute| attribute.path().is_ident("unroll"))
            .last();
        let (items, hint) = self.expr(&mut repeat.expr);
        let unroll = unroll.map(|attribute| {
            let condition = match attribute.meta {
                syn::Meta::Path(_) => Ok(syn::parse_quote!(true)),
                _ => attribute.parse_args::<Source>(),
            };
            let Ok(mut condition) = condition else {
                return self
                    .refuse(
                        attribute,
                        "write `#[unroll]`, or `#[unroll(condition)]` with a comptime `bool`",
                    )
                    .0;
            };
            let (lowered, items) = (self.expr(&mut condition).0, &repeat.expr);
            *repeat.expr = Source::Verbatim(quote!(({ let _: bool = #condition; #items })));
            lowered
        });
        let (label, (pattern, body)) = self.repeated(&repeat.label, |this| {
            this.scoped(|this| {
                let pattern = this.irrefutable(
                    &mut repeat.pat,
                    Hint::number_if(hint == Hint::Counter),
                    false,
                );
                (pattern, this.loop_body(&mut repeat.body))
            })
        });
        node(
            at,
            Kind::For {
                label,
                pattern,
                items,
                unroll,
                body,
            },
        )
    }

    fn refuse_unroll(&mut self, attributes: &[syn::Attribute]) {
        if let Some(attribute) = attributes
            .iter()
            .find(|attribute| attribute.path().is_ident("unroll"))
        {
            self.refuse(
                attribute,
                "only a `for` can be unrolled; write one over a comptime range",
            );
        }
    }

    fn repeated<R>(
        &mut self,
        label: &Option<syn::Label>,
        lower: impl FnOnce(&mut Self) -> R,
    ) -> (Label, R) {
        let (exit, body) = (self.label(), Some((self.label(), false)));
        self.body.targets.push(Target {
            name: label_name(label),
            exit,
            body,
        });
        let result = lower(self);
        self.body.targets.pop();
        (exit, result)
    }

    fn loop_body(&mut self, block: &mut syn::Block) -> Expr {
        let body = self.block(block, None).0;
        let next = self.body.targets.last().and_then(|target| target.body);
        labelled(next.and_then(|(label, used)| used.then_some(label)), body)
    }

    fn target(&mut self, label: &Option<syn::Lifetime>) -> Option<&mut Target> {
        let name = label.as_ref().map(|label| label.ident.to_string());
        let mut targets = self.body.targets.iter_mut().rev();
        targets.find(|target| {
            if name.is_some() {
                target.name == name
            } else {
                target.body.is_some()
            }
        })
    }
}

fn label_name(label: &Option<syn::Label>) -> Option<String> {
    label.as_ref().map(|label| label.name.ident.to_string())
}

/// `if conditions { break 'label value }`
fn leave_if(label: Label, conditions: Vec<Condition>, value: Expr) -> Statement {
    let at = value.at;
    let then = node(
        at,
        Kind::Break {
            label,
            value: Some(value),
        },
    );
    Statement::Expr {
        expr: node(
            at,
            Kind::If {
                conditions,
                then,
                otherwise: None,
            },
        ),
    }
}

fn split_chain<'a>(source: &'a mut Source, parts: &mut Vec<&'a mut Source>) {
    if !matches!(
        source,
        Source::Binary(syn::ExprBinary {
            op: BinOp::And(_),
            ..
        })
    ) {
        return parts.push(source);
    }
    if let Source::Binary(chain) = source {
        split_chain(&mut chain.left, parts);
        split_chain(&mut chain.right, parts);
    }
}
