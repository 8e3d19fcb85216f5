//! Variables, and pointers into them.
//!
//! A buffer keeps WGSL's layout. Any other variable is one array for each of its fields, since nothing can see how
//! it lies. An index out of range reads zeros from a buffer, and writes nothing to one. In other variables it
//! stands for the last element.

use std::rc::Rc;
use std::sync::Arc;

use gridlane_ir::{AtomicOp, BinaryOp, Builder, Builtin, CompareOp, Memory, Space, Ty, Value};

use crate::function::{Flow, Translator};
use crate::shape::{Form, Shape};
use crate::value::{MOST_HELD, Term, as_index, by};

/// An array with more numbers than this for each unit is cleared and copied in a loop.
pub(crate) const MOST_UNROLLED: u64 = 64;

#[derive(Clone)]
pub(crate) struct Pointer {
    pub(crate) shape: Arc<Shape>,
    name: Rc<str>,
    place: Place,
    /// For the sanitizer, each computed index on the way here, with its length. Only an access is a fault.
    ranges: Vec<[Value; 2]>,
}

#[derive(Clone)]
enum Place {
    Buffer {
        memory: Memory,
        /// Each index on the way here.
        steps: Vec<Step>,
        offset: u32,
    },
    /// `index` counts among all that the arrays on the way here hold.
    Own { arrays: Arrays, index: Value },
}

/// Its numbers are `U32`s, which vectors compare twice as fast as `Usize`s.
#[derive(Clone, Copy)]
struct Step {
    index: Value,
    len: Value,
    stride: u32,
}

#[derive(Clone)]
enum Arrays {
    One(Memory),
    /// For each field of a struct.
    Fields(Rc<[Arrays]>),
    /// For each component of a vector.
    Components(Rc<[Arrays]>),
}

/// Who can see a variable that is no buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Unit,
    /// The same, for a value that a loop's `continuing` may name.
    Round,
    /// Vectors can be split if no index that picks a component is computed.
    Cube {
        splits_vectors: bool,
    },
}

impl Pointer {
    pub(crate) fn to_buffer(name: &str, shape: Arc<Shape>, memory: Memory) -> Self {
        Self {
            shape,
            name: name.into(),
            place: Place::Buffer {
                memory,
                steps: Vec::new(),
                offset: 0,
            },
            ranges: Vec::new(),
        }
    }

    pub(crate) fn map(&self, change: &mut impl FnMut(Value) -> Value) -> Self {
        let mut changed = self.clone();
        changed
            .ranges
            .iter_mut()
            .flatten()
            .for_each(|it| *it = change(*it));
        match &mut changed.place {
            Place::Own { index, .. } => *index = change(*index),
            Place::Buffer { steps, .. } => {
                steps
                    .iter_mut()
                    .for_each(|it| (it.index, it.len) = (change(it.index), change(it.len)));
            }
        }
        changed
    }
}

fn all_in_range(b: &mut Builder, steps: &[Step]) -> Value {
    steps.iter().fold(b.bool(true), |all, step| {
        let is_inside = b.compare(CompareOp::Lt, step.index, step.len);
        b.binary(BinaryOp::And, all, is_inside)
    })
}

pub(crate) fn clamp_index(b: &mut Builder, index: Value, len: Value) -> Value {
    let last = by(b, BinaryOp::Sub, len, 1);
    b.binary(BinaryOp::Min, index, last)
}

/// The place in a buffer, counted in numbers of this type.
fn position(b: &mut Builder, steps: &[Step], offset: u32, ty: Ty) -> Value {
    let sum = steps.iter().fold(b.usize(0), |sum, step| {
        let index = b.cast(step.index, Ty::Usize);
        let term = by(b, BinaryOp::Mul, index, step.stride / ty.bytes());
        b.binary(BinaryOp::Add, sum, term)
    });
    by(b, BinaryOp::Add, sum, offset / ty.bytes())
}

impl Translator<'_> {
    /// A new variable of zeros. One of the cube needs a barrier before it is used.
    pub(crate) fn declare(&mut self, name: &str, shape: Arc<Shape>, scope: Scope) -> Flow<Pointer> {
        let pointer = self.unwritten(name, shape, scope)?;
        self.clear_arrays(&pointer, scope)?;
        Ok(pointer)
    }

    /// Whether nothing can change what it points to.
    pub(crate) fn is_constant(&self, pointer: &Pointer) -> bool {
        matches!(pointer.place, Place::Buffer { memory, .. } if matches!(self.b.space(memory), Space::Buffer { writable: false, .. }))
    }

    /// For a [stored](Term::Stored) value.
    pub(crate) fn room_for(&mut self, shape: &Arc<Shape>) -> Flow<Pointer> {
        self.check_value(shape)?;
        self.unwritten("value", Arc::clone(shape), Scope::Round)
    }

    fn unwritten(&mut self, name: &str, shape: Arc<Shape>, scope: Scope) -> Flow<Pointer> {
        let place = Place::Own {
            arrays: self.arrays(name, &shape, 1, scope)?,
            index: self.b.usize(0),
        };
        Ok(Pointer {
            shape,
            name: name.into(),
            place,
            ranges: Vec::new(),
        })
    }

    fn arrays(&mut self, name: &str, shape: &Shape, count: u64, scope: Scope) -> Flow<Arrays> {
        self.step(1)?;
        Ok(match &shape.form {
            Form::Number { ty, .. } if scope == Scope::Unit => {
                Arrays::One(self.b.local(name, *ty, count))
            }
            Form::Number { ty, .. } if scope == Scope::Round => {
                Arrays::One(self.b.local_at(self.round, name, *ty, count))
            }
            Form::Number { ty, .. } => Arrays::One(self.b.shared(name, *ty, count)),
            Form::Items {
                item,
                len,
                is_vector: true,
                ..
            } if scope
                == (Scope::Cube {
                    splits_vectors: true,
                }) =>
            {
                let components =
                    (0..len.unwrap_or(0)).map(|_| self.arrays(name, item, count, scope));
                Arrays::Components(components.collect::<Flow<_>>()?)
            }
            Form::Items { item, len, .. } => self.arrays(
                name,
                item,
                count.saturating_mul(len.unwrap_or(0).into()),
                scope,
            )?,
            Form::Fields(fields) => {
                let fields = fields
                    .iter()
                    .map(|(_, field)| self.arrays(name, field, count, scope));
                Arrays::Fields(fields.collect::<Flow<_>>()?)
            }
        })
    }

    /// For a whole variable that is no buffer.
    pub(crate) fn clear_arrays(&mut self, pointer: &Pointer, scope: Scope) -> Flow<()> {
        let Place::Own { arrays, .. } = &pointer.place else {
            unreachable!("only variables of the shader's own are cleared");
        };
        let mut left = vec![(arrays, &*pointer.shape)];
        while let Some((arrays, mut shape)) = left.pop() {
            self.step(1)?;
            while let Form::Items { item, .. } = &shape.form {
                shape = item;
            }
            match (arrays, &shape.form) {
                (&Arrays::One(memory), &Form::Number { ty, is_atomic }) => {
                    self.clear(memory, ty, is_atomic, scope)?
                }
                (Arrays::Fields(parts), Form::Fields(fields)) => {
                    left.extend(parts.iter().zip(fields.iter().map(|it| &*it.1)))
                }
                (Arrays::Components(parts), _) => {
                    left.extend(parts.iter().map(|part| (part, shape)))
                }
                _ => unreachable!("the arrays were made for this shape"),
            }
        }
        Ok(())
    }

    fn clear(&mut self, memory: Memory, ty: Ty, is_atomic: bool, scope: Scope) -> Flow<()> {
        let b = &mut self.b;
        let (len, zero) = (b.len(memory), b.constant(ty, 0));
        let (first, step) = match scope {
            Scope::Unit | Scope::Round => (b.usize(0), 1),
            Scope::Cube { .. } => (
                b.builtin(Builtin::UnitIndex),
                b.options().cube_dim.iter().product(),
            ),
        };
        let write = |b: &mut Builder, start: Value| {
            let index = b.binary(BinaryOp::Add, start, first);
            let is_inside = b.compare(CompareOp::Lt, index, len);
            b.begin_if(is_inside);
            match is_atomic {
                true => _ = b.atomic(memory, index, ty, AtomicOp::Store(zero)),
                false => b.store(memory, index, zero),
            }
            b.end_if();
        };
        let count = b.as_const(len).unwrap_or(0);
        if count.div_ceil(step.into()) <= MOST_UNROLLED {
            for start in (0..count).step_by(step as usize) {
                let start = b.usize(start);
                write(b, start);
            }
            return Ok(());
        }
        self.count_to(count, step, |this, start| {
            write(&mut this.b, start);
            Ok(())
        })
    }

    /// Writes a loop from 0 up to `end`.
    fn count_to(
        &mut self,
        end: u64,
        step: u32,
        round: impl FnOnce(&mut Self, Value) -> Flow<()>,
    ) -> Flow<()> {
        let [first, end] = [0, end].map(|it| self.b.usize(it));
        let (counter, label) = (self.b.variable_from(first), self.b.begin_loop());
        let now = self.b.get(counter);
        let is_done = self.b.compare(CompareOp::Ge, now, end);
        self.b.break_if(is_done, label);
        round(self, now)?;
        let next = by(&mut self.b, BinaryOp::Add, now, step);
        self.b.set(counter, next);
        self.b.end_loop();
        Ok(())
    }

    /// The elements of the array that it points to, as a `U32`. No index reaches beyond as many as that can count.
    pub(crate) fn length(&mut self, pointer: &Pointer) -> Value {
        match (&pointer.shape.form, &pointer.place) {
            (
                &Form::Items {
                    len: None, stride, ..
                },
                &Place::Buffer { memory, offset, .. },
            ) => {
                let b = &mut self.b;
                let Space::Buffer {
                    element_bytes: unit,
                    ..
                } = b.space(memory)
                else {
                    unreachable!("it was declared as a buffer");
                };
                let all = b.len(memory);
                let rest = by(b, BinaryOp::Sub, all, offset / unit);
                let len = by(b, BinaryOp::Div, rest, stride / unit);
                let len = by(b, BinaryOp::Min, len, u32::MAX);
                b.cast(len, Ty::U32)
            }
            _ => self
                .b
                .constant(Ty::U32, pointer.shape.parts().unwrap_or(0).into()),
        }
    }

    /// On the sanitizer, faults unless `index < len`.
    pub(crate) fn report_range(&mut self, name: &str, index: Value, len: Value) {
        if self.choices.reports_range {
            let first = self.b.check_count();
            self.b.check_index(index, len);
            self.b.name_indexed(first, &name.into());
        }
    }

    fn report_ranges(&mut self, pointer: &Pointer) {
        for &[index, len] in &pointer.ranges {
            self.report_range(&pointer.name, index, len);
        }
    }

    pub(crate) fn item(&mut self, pointer: &Pointer, index: Value) -> Pointer {
        let Form::Items {
            item,
            stride,
            len: count,
            ..
        } = &pointer.shape.form
        else {
            unreachable!("an array was validated");
        };
        let index = match self.b.ty(index).bits() {
            64 => {
                let wide = as_index(&mut self.b, index);
                by(&mut self.b, BinaryOp::Min, wide, u32::MAX)
            }
            _ => index,
        };
        let short = [self.b.cast(index, Ty::U32), self.length(pointer)];
        let [index, len] = short.map(|it| as_index(&mut self.b, it));
        let (b, mut place) = (&mut self.b, pointer.place.clone());
        let fixed = b
            .as_const(index)
            .filter(|&nth| nth < count.unwrap_or(1).into());
        let mut ranges = pointer.ranges.clone();
        ranges.extend((self.choices.reports_range && fixed.is_none()).then_some([index, len]));
        match (&mut place, fixed) {
            (Place::Buffer { offset, .. }, Some(nth)) => *offset += nth as u32 * stride,
            (Place::Buffer { steps, .. }, None) => steps.push(Step {
                index: short[0],
                len: short[1],
                stride: *stride,
            }),
            (
                Place::Own {
                    arrays,
                    index: outer,
                },
                _,
            ) => match (&*arrays, &item.form) {
                (Arrays::Components(parts), Form::Number { .. }) => {
                    *arrays = parts[fixed.unwrap_or(0) as usize].clone()
                }
                _ => {
                    let (first, index) = (
                        b.binary(BinaryOp::Mul, *outer, len),
                        clamp_index(b, index, len),
                    );
                    *outer = b.binary(BinaryOp::Add, first, index);
                }
            },
        }
        Pointer {
            shape: Arc::clone(item),
            name: Rc::clone(&pointer.name),
            place,
            ranges,
        }
    }

    /// A field or an item.
    pub(crate) fn part(&mut self, pointer: &Pointer, nth: u32) -> Pointer {
        let Form::Fields(fields) = &pointer.shape.form else {
            let nth = self.b.usize(nth.into());
            return self.item(pointer, nth);
        };
        let ((start, shape), mut place) = (fields[nth as usize].clone(), pointer.place.clone());
        match &mut place {
            Place::Buffer { offset, .. } => *offset += start,
            Place::Own { arrays, .. } => {
                if let Arrays::Fields(parts) = arrays {
                    *arrays = parts[nth as usize].clone();
                }
            }
        }
        Pointer {
            shape,
            name: Rc::clone(&pointer.name),
            place,
            ranges: pointer.ranges.clone(),
        }
    }

    pub(crate) fn load(&mut self, pointer: &Pointer) -> Flow<Term> {
        self.check_value(&pointer.shape)?;
        if !matches!(&pointer.place, Place::Buffer { steps, .. } if !steps.is_empty()) {
            self.report_ranges(pointer);
            return Ok(self.load_parts(pointer));
        }
        let mut variables = Vec::new();
        let zeros = self.zero(&pointer.shape).map(&mut |zero| {
            variables.push(self.b.variable_from(zero));
            zero
        });
        self.if_in_range(pointer, |this| {
            let mut variables = variables.iter();
            this.load_parts(pointer).map(&mut |value| {
                variables.next().inspect(|&&it| this.b.set(it, value));
                value
            });
        });
        let mut variables = variables.into_iter();
        Ok(zeros.map(&mut |zero| variables.next().map_or(zero, |it| self.b.get(it))))
    }

    fn load_parts(&mut self, pointer: &Pointer) -> Term {
        let Form::Number { ty, is_atomic } = pointer.shape.form else {
            let each = |nth| {
                let part = self.part(pointer, nth);
                self.load_parts(&part)
            };
            return (0..pointer.shape.parts().unwrap_or(0)).map(each).collect();
        };
        let (memory, index) = self.address(pointer, ty);
        Term::Number(match is_atomic {
            true => self.b.atomic(memory, index, ty, AtomicOp::Load),
            false => self.b.load(memory, index, ty),
        })
    }

    pub(crate) fn store(&mut self, pointer: &Pointer, value: &Term) -> Flow<()> {
        self.check_value(&pointer.shape)?;
        match value {
            Term::Stored(source) => self.copy(pointer, source)?,
            // Some of them may be stored.
            Term::Parts(parts) if pointer.shape.count > MOST_HELD => {
                for (nth, value) in (0..).zip(parts.iter()) {
                    let part = self.part(pointer, nth);
                    self.store(&part, value)?;
                }
            }
            _ => self.if_in_range(pointer, |this| this.store_parts(pointer, value)),
        }
        Ok(())
    }

    fn store_parts(&mut self, pointer: &Pointer, value: &Term) {
        let Form::Number { ty, is_atomic } = pointer.shape.form else {
            for (nth, value) in (0..).zip(value.parts()) {
                let part = self.part(pointer, nth);
                self.store_parts(&part, value);
            }
            return;
        };
        let (memory, index) = self.address(pointer, ty);
        match is_atomic {
            true => {
                _ = self
                    .b
                    .atomic(memory, index, ty, AtomicOp::Store(value.number()))
            }
            false => self.b.store(memory, index, value.number()),
        }
    }

    /// The two have one type, so they are the same memory or share none.
    pub(crate) fn copy(&mut self, to: &Pointer, from: &Pointer) -> Flow<()> {
        match to.shape.form {
            Form::Items { len: Some(len), .. } if to.shape.count > MOST_UNROLLED => {
                self.count_to(len.into(), 1, |this, nth| {
                    let [to, from] = [to, from].map(|whole| this.item(whole, nth));
                    this.copy(&to, &from)
                })
            }
            Form::Fields(ref fields) => (0..fields.len() as u32).try_for_each(|nth| {
                let [to, from] = [to, from].map(|whole| self.part(whole, nth));
                self.copy(&to, &from)
            }),
            _ => {
                let value = self.load(from)?;
                self.store(to, &value)
            }
        }
    }

    /// Gives what was there.
    pub(crate) fn update(&mut self, pointer: &Pointer, op: AtomicOp) -> Value {
        let ty = pointer.shape.number.expect("an atomic was validated");
        let zero = self.b.constant(ty, 0);
        let old = self.b.variable_from(zero);
        self.if_in_range(pointer, |this| {
            let (memory, index) = this.address(pointer, ty);
            let value = this.b.atomic(memory, index, ty, op);
            this.b.set(old, value);
        });
        self.b.get(old)
    }

    fn if_in_range(&mut self, pointer: &Pointer, access: impl FnOnce(&mut Self)) {
        self.report_ranges(pointer);
        match &pointer.place {
            Place::Buffer { steps, .. } if !steps.is_empty() => {
                let is_inside = all_in_range(&mut self.b, steps);
                self.b.begin_if(is_inside);
                access(self);
                self.b.end_if();
            }
            _ => access(self),
        }
    }

    /// For a number that is known to be in range.
    fn address(&mut self, pointer: &Pointer, ty: Ty) -> (Memory, Value) {
        match pointer.place {
            Place::Own {
                arrays: Arrays::One(memory),
                index,
            } => (memory, index),
            Place::Own { .. } => unreachable!("a number has one array"),
            Place::Buffer {
                memory,
                ref steps,
                offset,
            } => (memory, position(&mut self.b, steps, offset, ty)),
        }
    }
}
