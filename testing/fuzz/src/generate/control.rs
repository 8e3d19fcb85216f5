//! Statements: branches, loops, scopes and the ways out of them.

use gridlane_ir::{Axis, BinaryOp, CompareOp, FaultKind, Label, Position, Ty};

use super::modes::Mode;
use super::{Generator, Held, Spread};

const MAX_LOOPS: usize = 3;

type Idiom<G> = fn(&mut G);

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
    Neighbours,
    Store,
    StoreLocal,
    Tally,
    Plane,
    Assert,
    Break,
    Barrier,
    Tree,
    Idiom,
    If,
    Loop,
    Steered,
    FirstUnits,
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
    pub(super) fn statements(&mut self, mut size: usize) {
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
            (3, Statement::Neighbours),
            (2 * u32::from(self.loops > 0), Statement::Swap),
            (9, Statement::Store),
            (2, Statement::StoreLocal),
            (5 * atomics, Statement::Tally),
            (5 * planes, Statement::Plane),
            (faults, Statement::Assert),
            (if self.loops > 0 { 7 } else { 3 }, Statement::Break),
            (12 * collective, Statement::Barrier),
            (collective, Statement::Tree),
            (7, Statement::Idiom),
        ]);
        self.statement(statement, 0);
    }

    /// One of the patterns that statements drawn one by one would hardly ever form.
    pub(super) fn idiom(&mut self) {
        let [collective, planes, atomics] =
            [self.collective, self.features.planes, self.features.atomics].map(u32::from);
        let has_room = u32::from(self.loops == 0 && self.all_units() < 600);
        let choices: [(u32, Idiom<Self>); _] = [
            (6, Self::take_element),
            (8, Self::touch_both_ends),
            (6, Self::compute_at_edges),
            (1 + collective, Self::rotate_variables),
            (2, Self::store_structs),
            (1, Self::report_for_the_cube),
            (2, Self::tick_until_the_end),
            (3 * collective, Self::tick_in_first_units),
            (4 * has_room, Self::walk_rows),
            (6 * atomics, Self::draw_tickets),
            (5 * planes, Self::thin_plane),
            (2 * collective, Self::butterflies),
            (2 * collective, Self::steer_after_parting),
        ];
        self.weighted(&choices)(self);
    }

    fn compound(&mut self, size: usize) {
        let loops = u32::from(self.loops < MAX_LOOPS);
        let choices = [
            (8, Statement::If),
            (9 * loops, Statement::Loop),
            (loops * u32::from(self.collective), Statement::Steered),
            (3 * u32::from(self.collective), Statement::FirstUnits),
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
            Statement::Neighbours => {
                let at = self.index(Spread::Any, 1);
                self.load_neighbours(at);
            }
            Statement::Swap => self.swap(),
            Statement::Store if self.store() => {}
            Statement::Store => self.assign(),
            Statement::StoreLocal => self.store_local(),
            Statement::Tally => self.update_tally(),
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
            Statement::Idiom => self.idiom(),
            Statement::If => self.branches(size),
            Statement::Loop => self.counted_loop(size),
            Statement::FirstUnits => self.first_units(size),
            Statement::Steered => self.steered_loop(size),
            Statement::Scope => self.scope(size, |_| {}),
        }
    }

    /// A barrier, often with a store before it and a load after it.
    fn exchange(&mut self) {
        if self.chance(50) {
            self.part(Self::store);
        }
        self.barrier_and_load();
    }

    fn barrier_and_load(&mut self) {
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
    pub(super) fn nested(&mut self, together: bool, body: impl FnOnce(&mut Self)) {
        let (outer, modes) = (self.collective, self.modes());
        self.collective &= together;
        self.block(body);
        self.restore(&modes);
        self.collective = outer;
    }

    pub(super) fn enter(&mut self, label: Label, together: bool) {
        self.targets.push(Target {
            id: self.rng.u64(..),
            label,
            collective: self.collective && together,
            modes: self.modes(),
        });
    }

    pub(super) fn steering(&mut self) -> Spread {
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
        let nests = outer && self.chance(30);
        let settle = nests || !is_kernel || self.chance(50);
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
            if nests {
                this.part(|this| this.last_barriers(this.targets.len() - 1, 2));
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

    /// A variable changes just before units leave a scope one by one, and then steers a barrier.
    fn steer_after_parting(&mut self) {
        let ty = self.any_type();
        let first = self.value(ty, Spread::Uniform, 0);
        let variable = self.b.variable_from(first);
        self.name(Held::Variable(variable), Spread::Uniform, None);
        let label = self.b.begin_scope();
        self.enter(label, true);
        self.part(|this| this.last_barriers(this.targets.len() - 1, 1));
        self.targets.pop();
        self.nested(false, |this| {
            let unit = this.unit_pos().value;
            this.observe(unit);
        });
        self.b.end_scope();
        let last = self.b.get(variable);
        let cond = self.convert(last, Ty::Bool);
        self.b.begin_if(cond);
        self.nested(true, Self::exchange);
        self.b.end_if();
    }

    /// A branch or scope that holds the last barrier of the targets from `first` on. After it, still inside, units
    /// leave any of those one by one.
    fn last_barriers(&mut self, first: usize, depth: u32) {
        let arm = |this: &mut Self| {
            let (targets, modes) = (this.targets.clone(), this.modes());
            this.block(|this| {
                if this.chance(75) {
                    this.part(Self::exchange);
                }
                this.restore(&modes);
                if this.chance(75) {
                    this.part(Self::assign_steering);
                }
                if depth > 0 && this.chance(50) {
                    this.part(|this| this.last_barriers(first, depth - 1));
                }
                this.collective = false;
                this.targets[first..]
                    .iter_mut()
                    .for_each(|target| target.collective = false);
                for _ in 0..this.rng.usize(1..=2) {
                    this.part(Self::leave);
                    this.part(Self::assign);
                }
            });
            (this.collective, this.targets) = (true, targets);
        };
        if self.chance(50) {
            let label = self.b.begin_scope();
            self.enter(label, true);
            arm(self);
            self.targets.pop();
            self.b.end_scope();
        } else {
            let cond = self.condition(Spread::Uniform);
            self.b.begin_if(cond);
            self.apart(arm);
            self.b.begin_else();
            if self.chance(20) {
                arm(self);
            }
            self.b.end_if();
        }
    }

    /// Work for the first few units, alone between two barriers.
    fn first_units(&mut self, size: usize) {
        let axis = self.one_of(&[None, None, Some(Axis::X)]);
        let count = self.rng.u64(..=self.units() + 1);
        let (unit, zero) = (self.b.position(Position::UnitPos, axis), self.b.usize(0));
        let bound = if self.chance(40) {
            self.index(Spread::Uniform, 1).value
        } else {
            self.with_number(BinaryOp::Add, zero, count)
        };
        let (op, a, b) = self.one_of(&[
            (CompareOp::Lt, unit, bound),
            (CompareOp::Gt, bound, unit),
            (CompareOp::Ge, unit, bound),
            (CompareOp::Le, unit, bound),
        ]);
        self.barrier();
        let cond = self.b.compare(op, a, b);
        self.b.begin_if(cond);
        if op == CompareOp::Ge {
            self.b.begin_else();
        }
        self.nested(false, |this| {
            (0..size.min(2)).for_each(|_| {
                this.part(Self::store);
            })
        });
        self.b.end_if();
        self.barrier_and_load();
    }
}
