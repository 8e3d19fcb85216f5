//! Statements that declare and assign.

use gridlane_ir::{BinaryOp, Ty, Variable};

use super::index::Index;
use super::{Generator, Held, Name, Spread};

impl Generator<'_> {
    pub(super) fn declare(&mut self) {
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

    pub(super) fn declare_cursor(&mut self) {
        let spread = self.weighted(&[(4, Spread::Any), (1, Spread::Uniform)]);
        let start = self.index(spread, 1).value;
        let cursor = self.b.variable_from(start);
        self.name(Held::Variable(cursor), Spread::Any, None);
    }

    /// Steps an index by the same amount in all units that get here, and loads at it.
    pub(super) fn move_cursor(&mut self) {
        let Some((_, cursor)) =
            self.pick_variable(|name| name.ty == Ty::Usize && name.spread == Spread::Any)
        else {
            return self.declare_cursor();
        };
        let (old, step) = (self.b.get(cursor), self.index(Spread::Uniform, 0).value);
        let new = self.b.binary(BinaryOp::Add, old, step);
        self.b.set(cursor, new);
        self.part(|this| {
            let index = this.by_blocks(Index::wild(new));
            this.observe_input(index.value);
        });
    }

    /// Makes a loop carry values that depend on each other's earlier state.
    pub(super) fn swap(&mut self) {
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

    /// Changes the newest variable that barriers may depend on.
    pub(super) fn assign_steering(&mut self) {
        let steering = |name: &Name| match name.held {
            Held::Variable(variable) if name.steers => Some(variable),
            _ => None,
        };
        if let Some(variable) = self.names.iter().rev().find_map(steering) {
            let (old, op) = (self.b.get(variable), self.arithmetic(variable.ty()));
            let operand = self.value(variable.ty(), Spread::Uniform, 0);
            let new = self.b.binary(op, old, operand);
            self.b.set(variable, new);
        }
    }

    pub(super) fn assign(&mut self) {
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
}
