//! Statements: branches, loops, scopes and the ways out of them.

use gridlane_ir::{Axis, BinaryOp, CompareOp, FaultKind, Label, Position, Ty, Value, Variable};

use super::modes::Mode;
use super::{Generator, Held, Name, Spread};

const MAX_LOOPS: usize = 3;

/// A loop or scope that a break may leave.
#[derive(Clone)]
pub(super) struct Target {
    id: u64,
    label: Label,
    /// Whether a barrier may still come inside it, so that only the whole cube may leave.
    collective: bool,
    /// The modes of the areas where the break lands.
    modes: Vec<Mode>,
}

#[derive(Clone, Copy)]
enum Statement {
    Let,
    Assign,
    Cursor,
    Swap,
    Store,
    StoreLocal,
    Tally,
    Tickets,
    Plane,
    Assert,
    Break,
    Barrier,
    Tree,
    If,
    Loop,
    Steered,
    Scope,
}

impl Generator<'_> {
    /// Runs `body` with its own names, and observes those before they go.
    fn block(&mut self, body: impl FnOnce(&mut Self)) {
        let (names, locals) = (self.names.len(), self.locals.len());
        body(self);
        for name in self.names.split_off(names) {
            self.with_seed(name.id, |this| {
                if name.max.is_none() && this.chance(85) {
                    this.part(|this| {
                        let value = this.read(name);
                        this.observe(value);
                    });
                }
            });
        }
        for local in self.locals.split_off(locals) {
            self.observe_local(local);
        }
    }

    /// Statements whose sizes add up to `size`.
    fn statements(&mut self, mut size: usize) {
        while size > 0 {
            let share = if self.chance(45) {
                self.rng.usize(size.div_ceil(2)..=size)
            } else {
                1
            };
            self.part(|this| {
                if share > 1 {
                    this.compound(share - 1)
                } else {
                    this.simple()
                }
            });
            size -= share;
        }
    }

    fn simple(&mut self) {
        let [collective, planes, atomics, faults] = [
            self.collective,
            self.features.planes,
            self.features.atomics,
            self.features.faults,
        ]
        .map(u32::from);
        let statement = self.weighted(&[
            (6, Statement::Let),
            (8, Statement::Assign),
            (3, Statement::Cursor),
            (2 * u32::from(self.loops > 0), Statement::Swap),
            (9, Statement::Store),
            (2, Statement::StoreLocal),
            (5 * atomics, Statement::Tally),
            (atomics, Statement::Tickets),
            (5 * planes, Statement::Plane),
            (faults, Statement::Assert),
            (if self.loops > 0 { 7 } else { 3 }, Statement::Break),
            (12 * collective, Statement::Barrier),
            (collective, Statement::Tree),
        ]);
        self.statement(statement, 0);
    }

    fn compound(&mut self, size: usize) {
        let loops = u32::from(self.loops < MAX_LOOPS);
        let choices = [
            (8, Statement::If),
            (9 * loops, Statement::Loop),
            (loops * u32::from(self.collective), Statement::Steered),
            (2, Statement::Scope),
        ];
        let statement = self.weighted(&choices);
        self.statement(statement, size);
    }

    fn statement(&mut self, statement: Statement, size: usize) {
        match statement {
            Statement::Let => self.declare(),
            Statement::Assign => self.assign(),
            Statement::Cursor => self.move_cursor(),
            Statement::Swap => self.swap(),
            Statement::Store if self.store() => {}
            Statement::Store => self.assign(),
            Statement::StoreLocal => self.store_local(),
            Statement::Tally => self.update_tally(),
            Statement::Tickets => self.draw_tickets(),
            Statement::Plane => {
                let ty = self.any_type();
                let value = self.plane(ty, 1);
                self.name(Held::Value(value), Spread::Any, None);
            }
            Statement::Assert => {
                let (a, b) = (self.condition(Spread::Any), self.condition(Spread::Any));
                let holds = self.b.binary(BinaryOp::Or, a, b);
                self.b
                    .require(holds, FaultKind::Assertion("assertion failed".into()), None);
            }
            Statement::Break => self.leave(),
            Statement::Barrier => self.exchange(),
            Statement::Tree => {
                let total = self.reduce_in_a_tree();
                self.name(Held::Value(total), Spread::Uniform, None);
            }
            Statement::If => self.branches(size),
            Statement::Loop => self.counted_loop(size),
            Statement::Steered => self.steered_loop(size),
            Statement::Scope => self.scope(size, |_| {}),
        }
    }

    fn declare(&mut self) {
        if self.chance(20) {
            let index = self.index(Spread::Any, 2).value;
            return self.name(Held::Value(index), Spread::Any, None);
        }
        let (ty, spread) = (self.any_type(), self.some_spread());
        let depth = self.rng.u32(..=2);
        // A variable that starts uniform and then diverges tries the analyses harder.
        let first = if self.chance(25) {
            Spread::Uniform
        } else {
            spread
        };
        let value = self.value(ty, first, depth);
        let held = if self.chance(70) {
            Held::Variable(self.b.variable_from(value))
        } else {
            Held::Value(value)
        };
        self.name(held, spread, None);
    }

    /// A variable that may be assigned here.
    fn pick_variable(&mut self, fits: impl Fn(&Name) -> bool) -> Option<(Name, Variable)> {
        let collective = self.collective;
        let name = self.pick_name(Spread::Any, |name| {
            matches!(name.held, Held::Variable(_)) && (collective || !name.steers) && fits(name)
        })?;
        let Held::Variable(variable) = name.held else {
            return None;
        };
        Some((name, variable))
    }

    fn declare_cursor(&mut self) {
        let spread = self.weighted(&[(4, Spread::Any), (1, Spread::Uniform)]);
        let start = self.index(spread, 1).value;
        let cursor = self.b.variable_from(start);
        self.name(Held::Variable(cursor), Spread::Any, None);
    }

    /// Steps an index by the same amount in all units that get here, and loads at it.
    fn move_cursor(&mut self) {
        let Some((_, cursor)) =
            self.pick_variable(|name| name.ty == Ty::Usize && name.spread == Spread::Any)
        else {
            return self.declare_cursor();
        };
        let (old, step) = (self.b.get(cursor), self.index(Spread::Uniform, 0).value);
        let new = self.b.binary(BinaryOp::Add, old, step);
        self.b.set(cursor, new);
        self.part(|this| this.observe_input(new));
    }

    /// Makes a loop carry values that depend on each other's earlier state.
    fn swap(&mut self) {
        let Some((first, a)) = self.pick_variable(|_| true) else {
            return self.assign();
        };
        let other = self.pick_variable(|name| {
            name.id != first.id && name.spread == first.spread && name.steers == first.steers
        });
        let Some((_, b)) = other else {
            return self.assign();
        };
        let (old_a, old_b) = (self.b.get(a), self.b.get(b));
        let (new_a, new_b) = (self.convert(old_b, a.ty()), self.convert(old_a, b.ty()));
        self.b.set(a, new_a);
        self.b.set(b, new_b);
    }

    fn assign(&mut self) {
        let Some((name, variable)) = self.pick_variable(|_| true) else {
            let ty = self.any_type();
            let value = self.value(ty, Spread::Any, 2);
            return self.observe(value);
        };
        let spread = if self.chance(30) {
            Spread::Uniform
        } else {
            name.spread
        };
        let depth = self.rng.u32(1..=2);
        let mut value = self.value(name.ty, spread, depth);
        if self.chance(60) {
            let (old, op) = (self.b.get(variable), self.arithmetic(name.ty));
            value = self.b.binary(op, old, value);
        }
        self.b.set(variable, value);
    }

    /// A barrier, often with a store before it and a load after it.
    fn exchange(&mut self) {
        if self.chance(50) {
            self.part(Self::store);
        }
        self.barrier();
        if self.chance(60) {
            self.part(|this| {
                let (ty, spread) = (this.number_type(), this.some_spread());
                let value = this.load(ty, spread, 1);
                this.name(Held::Value(value), spread, None);
            });
        }
    }

    /// A conditional break, `continue` or return.
    fn leave(&mut self) {
        let (wish, collective) = (self.some_spread(), self.collective);
        let open = self
            .targets
            .iter()
            .filter(|target| collective || !target.collective);
        let innermost = open.clone().next_back().cloned();
        let any = Self::pick(
            self.rng.u64(..),
            open.map(|target| (target.id, target.clone())),
        );
        let Some(target) = (if self.chance(40) { innermost } else { any }) else {
            return self.assign();
        };
        let (modes, cond) = (
            self.modes(),
            self.condition(if collective { Spread::Uniform } else { wish }),
        );
        self.b.begin_if(cond);
        if self.chance(35) {
            self.part(|this| this.block(Self::assign));
        }
        self.restore(&target.modes);
        self.b.break_to(target.label);
        self.b.end_if();
        self.assume(&modes);
    }

    /// Generates code that is collective only if `together` and the code around it are.
    fn nested(&mut self, together: bool, body: impl FnOnce(&mut Self)) {
        let (outer, modes) = (self.collective, self.modes());
        self.collective &= together;
        self.block(body);
        self.restore(&modes);
        self.collective = outer;
    }

    fn enter(&mut self, label: Label, together: bool) {
        self.targets.push(Target {
            id: self.rng.u64(..),
            label,
            collective: self.collective && together,
            modes: self.modes(),
        });
    }

    fn steering(&mut self) -> Spread {
        if self.collective && self.chance(40) {
            Spread::Uniform
        } else {
            self.some_spread()
        }
    }

    fn branches(&mut self, size: usize) {
        let spread = self.steering();
        let (cond, otherwise) = (
            self.condition(spread),
            if self.chance(45) {
                self.rng.usize(..=size / 2)
            } else {
                0
            },
        );
        self.b.begin_if(cond);
        self.nested(spread == Spread::Uniform, |this| {
            this.statements(size - otherwise)
        });
        self.b.begin_else();
        self.nested(spread == Spread::Uniform, |this| this.statements(otherwise));
        self.b.end_if();
    }

    /// A function's body or a labelled block. After its last barrier, units may leave it one by one.
    pub(super) fn scope(&mut self, size: usize, last: impl FnOnce(&mut Self)) {
        let (label, modes) = (self.b.begin_scope(), self.modes());
        let (outer, is_kernel) = (self.collective, self.targets.is_empty());
        let tail = if outer {
            self.rng.usize(..=size / 2)
        } else {
            size
        };
        // Nothing that can race follows the kernel's own scope, unless it is in these modes.
        let settle = !is_kernel || self.chance(50);
        self.enter(label, true);
        self.block(|this| {
            for _ in 0..if is_kernel { 2 } else { 0 } {
                this.part(Self::declare);
            }
            if is_kernel && this.chance(40) {
                this.part(Self::declare_cursor);
            }
            this.statements(size - tail);
            if settle {
                this.restore(&modes);
            }
            this.collective = false;
            this.targets.pop();
            this.enter(label, false);
            this.statements(tail);
            this.apart(last);
        });
        self.targets.pop();
        self.b.end_scope();
        self.collective = outer;
        if self.modes() != modes {
            // Some path left in other modes, so no area may be touched again.
            self.areas.clear();
        }
    }

    fn loop_body(&mut self, size: usize, together: bool, counter: Option<(Value, Spread, u64)>) {
        self.loops += 1;
        self.nested(together, |this| {
            counter
                .into_iter()
                .for_each(|(value, spread, max)| this.name(Held::Value(value), spread, Some(max)));
            if this.chance(30) {
                this.scope(size, |_| {})
            } else {
                this.statements(size)
            }
        });
        self.loops -= 1;
    }

    fn counted_loop(&mut self, size: usize) {
        let (spread, form) = (
            self.steering(),
            self.weighted(&[(8, 0), (3, 1), (2, 2), (2, 3)]),
        );
        let together = spread == Spread::Uniform && self.chance(85);
        let other = self.int_type();
        let ty = if form == 1 {
            self.one_of(&[Ty::Usize, Ty::Usize, Ty::U32, Ty::I32])
        } else {
            self.weighted(&[(3, Ty::Usize), (2, other)])
        };
        let most = if self.loops == 0 && self.all_units() < 300 {
            self.one_of(&[3, 4, 7, 9])
        } else {
            3
        };
        let (zero, mut counter_spread) = (self.b.usize(0), spread);
        // The counter runs from `start` while `test(counter, end)`, and is at most `max` inside.
        let (start, test, end, step, max) = match form {
            0 => {
                let from =
                    self.weighted(&[(6, None), (1, Some(Spread::Uniform)), (1, Some(spread))]);
                counter_spread = from.unwrap_or(Spread::Uniform);
                let start = from.map_or(zero, |from| self.small(from, 3));
                let end = if self.chance(35) {
                    self.b.usize(self.rng.u64(1..=most))
                } else {
                    self.small(spread, most)
                };
                (
                    start,
                    self.one_of(&[CompareOp::Lt, CompareOp::Lt, CompareOp::Le]),
                    end,
                    (BinaryOp::Add, self.one_of(&[1, 1, 1, 2])),
                    most,
                )
            }
            1 => {
                let (start, stride) = match (spread, self.chance(60)) {
                    (Spread::Uniform, _) => (zero, self.units()),
                    (Spread::Any, true) => (self.unit_pos().value, self.units()),
                    (Spread::Any, false) => (self.absolute_pos().value, self.all_units()),
                };
                let end = self.rng.u64(..=3 * stride);
                // Adding the count of cubes hides the end from the compiler.
                let (known, cubes) = (
                    self.b.usize(end),
                    self.b.position(Position::CubeCount, Some(Axis::X)),
                );
                let unknown = self.b.binary(BinaryOp::Add, known, cubes);
                (
                    start,
                    CompareOp::Lt,
                    self.one_of(&[known, unknown]),
                    (BinaryOp::Add, stride),
                    end + u64::from(self.cube_count[0]),
                )
            }
            2 => (
                self.small(spread, most),
                self.one_of(&[CompareOp::Gt, CompareOp::Ne]),
                zero,
                (BinaryOp::Sub, 1),
                most,
            ),
            _ => (
                self.small(spread, 15),
                CompareOp::Gt,
                zero,
                self.one_of(&[(BinaryOp::Div, 2), (BinaryOp::Shr, 1)]),
                15,
            ),
        };
        let (start, end) = (self.b.cast(start, ty), self.b.cast(end, ty));
        let counter = self.b.variable_from(start);
        let label = self.b.begin_loop();
        self.enter(label, together);
        let test_first = form != 0 || self.chance(80);
        let exit_unless = |this: &mut Self, value| {
            let goes_on = this.b.compare(test, value, end);
            this.b.begin_if(goes_on);
            this.b.begin_else();
            this.b.break_to(label);
            this.b.end_if();
        };
        let value = self.b.get(counter);
        if test_first {
            exit_unless(self, value);
        }
        self.loop_body(size, together, Some((value, counter_spread, max)));
        let next = self.with_constant(step.0, value, step.1);
        self.b.set(counter, next);
        if !test_first {
            exit_unless(self, next);
        }
        self.targets.pop();
        self.b.end_loop();
        if self.chance(35) {
            // Each unit keeps the count at which it left.
            let last = self.b.get(counter);
            self.name(
                Held::Value(last),
                if together && self.collective {
                    Spread::Uniform
                } else {
                    Spread::Any
                },
                None,
            );
        }
    }

    /// `while flag[0] != 0 { .. }`, where one unit counts the flag down.
    fn steered_loop(&mut self, size: usize) {
        let (flag, first) = (self.b.shared("flag", Ty::Usize, 1), self.b.usize(0));
        let rounds = self.small(Spread::Any, 3);
        self.b.barrier();
        self.by_unit_0(|this| this.b.store(flag, first, rounds));
        self.b.barrier();
        let label = self.b.begin_loop();
        self.enter(label, true);
        let left = self.b.load(flag, first, Ty::Usize);
        let done = self.compare_constant(CompareOp::Eq, left, 0);
        self.b.break_if(done, label);
        self.loop_body(size, true, Some((left, Spread::Uniform, 3)));
        let fewer = self.with_constant(BinaryOp::Sub, left, 1);
        self.b.barrier();
        self.by_unit_0(|this| this.b.store(flag, first, fewer));
        self.b.barrier();
        self.targets.pop();
        self.b.end_loop();
    }
}
