//! Decides which operations make up one kernel.
//!
//! Such a *part* may start with a product. Its other results are *whole*, with an element for each of one space's,
//! or *reduced*, with one for each line along one axis of that space. The shapes here are Burn's relative
//! ones, which say only which sizes are equal, and which are 1.

use burn_backend::Shape;
use burn_ir::{OperationIr, TensorId, TensorIr, TensorStatus};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::meaning::{Meaning, meaning};

/// Bounds a kernel's size.
const MOST_OPERATIONS: usize = 128;
/// Bounds a kernel's tensors, of which a GPU takes only so many. A part with a third of them starts no new run.
const MOST_TENSORS: usize = 42;
/// The relative size that stands for 1.
const ONE: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Role {
    Whole,
    Reduced,
    /// It needs nothing of the part's, and runs alone before the kernel.
    Before,
    Drop,
}

/// The lines that a part reduces.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Lines {
    Along(usize),
    /// One line of all the elements.
    All,
}

/// Operations that run as one kernel.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Part {
    /// Each with its place in the group.
    pub(super) operations: Vec<(usize, OperationIr, Role)>,
    /// A tensor that has the space's shape.
    pub(super) space: Option<TensorIr>,
    pub(super) lines: Option<Lines>,
    /// The results that something after the part may read.
    pub(super) kept: Vec<(TensorId, Role)>,
}

/// A part that may still grow.
#[derive(Clone, Default)]
pub(super) struct OpenPart {
    part: Part,
    roles: FxHashMap<TensorId, Role>,
    /// Those that whole results have. Each is a reshape of the others.
    shapes: Vec<Shape>,
    /// The tensors that it reads and does not give.
    given: FxHashSet<TensorId>,
    has_product: bool,
    /// Whether one of those is broadcast to the space. With another shape for the space, it would be copied.
    broadcasts: bool,
}

impl OpenPart {
    fn is_reduced_shape(&self, shape: &Shape) -> bool {
        match (self.part.lines, &self.part.space) {
            (Some(Lines::Along(axis)), Some(space)) => {
                **shape == *crate::tensor::resized(&space.shape, axis, ONE)
            }
            (lines, _) => lines.is_some() && **shape == [ONE],
        }
    }

    fn start(&mut self, x: &TensorIr) {
        if self.part.space.is_none() {
            self.part.space = Some(x.clone());
            self.shapes.push(x.shape.clone());
        }
    }

    fn is_broadcast(&self, x: &TensorIr, out: &TensorIr) -> bool {
        !self.roles.contains_key(&x.id)
            && x.shape != out.shape
            && x.shape.iter().any(|&size| size != ONE)
    }

    fn map(&mut self, operation: &OperationIr, out: &TensorIr) -> Option<Role> {
        self.start(out);
        let roles = &self.roles;
        let with = |role| {
            operation
                .inputs()
                .filter(move |x| roles.get(&x.id) == Some(&role))
        };
        let (reads_whole, reads_reduced) = (
            with(Role::Whole).count() > 0,
            with(Role::Reduced).count() > 0,
        );
        let space = &self.part.space.as_ref()?.shape;
        let fits = match self.part.lines {
            Some(Lines::Along(_)) if reads_reduced => out.shape == *space,
            _ => self.shapes.contains(&out.shape),
        };
        if fits && with(Role::Whole).all(|x| x.shape == out.shape) {
            let broadcasts = operation.inputs().any(|x| self.is_broadcast(x, out));
            if broadcasts && (out.shape != *space || self.part.lines == Some(Lines::All)) {
                return None;
            }
            self.broadcasts |= broadcasts;
            return Some(Role::Whole);
        }
        if reads_whole {
            return None;
        }
        if self.is_reduced_shape(&out.shape) {
            return Some(Role::Reduced);
        }
        // Such as a step on a norm's parameters, which would otherwise part the norm from its product.
        let mut sizes = out.shape.iter().zip(space.iter());
        let is_smaller =
            out.shape.len() == space.len() && sizes.all(|(&own, &size)| own == size || own == ONE);
        (self.has_product && is_smaller && !reads_reduced).then_some(Role::Before)
    }

    fn reduce(&mut self, x: &TensorIr, lines: Lines) -> Option<Role> {
        self.start(x);
        let fits = match self.part.lines {
            None | Some(Lines::All) => self.shapes.contains(&x.shape),
            Some(Lines::Along(_)) => self.part.space.as_ref()?.shape == x.shape,
        };
        let reshapes = lines == Lines::All || self.part.space.as_ref()?.shape != x.shape;
        if !fits
            || reshapes && self.broadcasts
            || self.roles.get(&x.id) == Some(&Role::Reduced)
            || *self.part.lines.get_or_insert(lines) != lines
        {
            return None;
        }
        self.part.space = Some(x.clone());
        Some(Role::Reduced)
    }

    /// The operation's role, if it can join.
    fn admit(&mut self, operation: &OperationIr) -> Option<Role> {
        let is_given = |x: &TensorIr| !self.roles.contains_key(&x.id);
        let is_apart = operation.inputs().all(is_given);
        let out = operation.outputs().next();
        match meaning(operation, &Into::into) {
            Meaning::Map(..) => self.map(operation, out?),
            Meaning::Reduce(_, x, axis) => self.reduce(x, axis.map_or(Lines::All, Lines::Along)),
            Meaning::BatchNorm(_, parameters, _) if parameters.into_iter().all(is_given) => {
                self.map(operation, out?)
            }
            Meaning::Normalise(_, x, axis, parameters)
                if parameters.into_iter().flatten().all(is_given) =>
            {
                self.reduce(x, Lines::Along(axis)).and(Some(Role::Whole))
            }
            Meaning::Reshape(x) if self.roles.get(&x.id) == Some(&Role::Whole) => {
                self.shapes.push(out?.shape.clone());
                Some(Role::Whole)
            }
            product @ (Meaning::Matmul(..) | Meaning::Convolve(..))
                if self.part.space.is_none() =>
            {
                self.start(out?);
                self.broadcasts = matches!(product, Meaning::Matmul(_, Some(_)));
                self.has_product = true;
                Some(Role::Whole)
            }
            Meaning::Reshape(_) | Meaning::View if is_apart => Some(Role::Before),
            Meaning::Drop => Some(Role::Drop),
            _ => None,
        }
    }

    /// Adds the group's `nth` operation, if it can.
    pub(super) fn add(&mut self, nth: usize, operation: &OperationIr) -> bool {
        let is_known = |x: &TensorIr| self.roles.contains_key(&x.id) || self.given.contains(&x.id);
        let most = if operation.inputs().any(is_known) {
            MOST_TENSORS
        } else {
            MOST_TENSORS / 3
        };
        let has_room = self.part.operations.len() < MOST_OPERATIONS
            && self.given.len() + self.part.kept.len() < most;
        let Some(role) = has_room.then(|| self.admit(operation)).flatten() else {
            return false;
        };
        for x in operation
            .inputs()
            .filter(|x| x.status == TensorStatus::ReadWrite)
        {
            self.part.kept.retain(|&(id, _)| id != x.id);
        }
        for out in operation
            .outputs()
            .filter(|_| matches!(role, Role::Whole | Role::Reduced))
        {
            self.roles.insert(out.id, role);
            self.part.kept.push((out.id, role));
        }
        if matches!(role, Role::Whole | Role::Reduced) {
            let given = operation.inputs().map(|x| x.id);
            self.given
                .extend(given.filter(|id| !self.roles.contains_key(id)));
        }
        self.part.operations.push((nth, operation.clone(), role));
        true
    }

    pub(super) fn results(&self) -> usize {
        self.roles.len()
    }

    pub(super) fn finish(&self) -> Part {
        self.part.clone()
    }
}
