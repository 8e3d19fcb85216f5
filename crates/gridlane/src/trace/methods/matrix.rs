//! Fragments, and asynchronous copies.

use gridlane_ir::{
    BinaryOp, Builtin, CompareOp, CopyOp, FragmentOp, FragmentType, MAX_COPY_BYTES, Memory, Space,
    Tile,
};

use crate::language::fragment::OVERLAP;
use crate::trace::control::Counter;
use crate::trace::place::{Leaf, Place};
use crate::trace::value::Value;
use crate::trace::{Flow, Id, Tracer};

/// A longer stride reaches past any slice. Up to this one, the end of a tile cannot wrap.
const LONGEST_STRIDE: u64 = 1 << 56;
/// The most groups of copies that may be left under way.
const MOST_GROUPS: u64 = 32;

impl Place {
    pub(in crate::trace) fn is_fragment(&self) -> bool {
        match self {
            Self::Fragment(_) => true,
            Self::Value(value) => matches!(**value, Value::Fragment(_)),
            Self::Choice(_, both) => both.iter().any(Self::is_fragment),
            Self::Cell(cell) => cell.borrow().data().is_some_and(|it| it.is_fragment()),
            _ => false,
        }
    }
}

impl Tracer {
    /// A new fragment with the same elements.
    pub(in crate::trace) fn copy_of(&mut self, from: Memory) -> Memory {
        let to = self.ir.fragment(self.ir.fragment_type(from));
        self.ir.on_fragments(FragmentOp::Copy { to, from });
        to
    }

    /// What holds the fragment behind any references. It must only be read.
    fn fragment_at(&mut self, place: Place) -> Flow<Memory> {
        match self.base(place)? {
            Place::Fragment(memory) => Ok(memory),
            other => match self.read(&other)? {
                Value::Fragment(memory) => Ok(memory),
                _ => self.mismatched(),
            },
        }
    }

    /// `splat`, `load` and `load_columns`.
    pub(super) fn new_fragment(
        &mut self,
        name: &str,
        of: FragmentType,
        arguments: &[Value],
    ) -> Flow {
        let fragment = self.ir.fragment(of);
        self.step()?;
        match arguments {
            [value] => {
                let value = self.scalar(value.clone())?;
                self.ir.on_fragments(FragmentOp::Fill { fragment, value });
            }
            _ => self.move_fragment(name, fragment, arguments)?,
        }
        Ok(Value::Fragment(fragment))
    }

    pub(super) fn fragment_method(
        &mut self,
        name: &str,
        place: Place,
        arguments: &[Value],
    ) -> Flow {
        let fragment = self.fragment_at(place.clone())?;
        match (name, arguments) {
            ("store" | "store_columns", _) => self.move_fragment(name, fragment, arguments)?,
            ("map" | "for_each", [function]) => {
                let (copy, maps) = (self.copy_of(fragment), name == "map");
                self.visit_elements(copy, function, maps)?;
                if maps {
                    return Ok(Value::Fragment(copy));
                }
            }
            ("multiply_add" | "multiply_add_tf32", [left, right]) => {
                let (left, right) = (
                    self.fragment_at(left.clone().into())?,
                    self.fragment_at(right.clone().into())?,
                );
                let [factor, sum] = [left, fragment].map(|it| self.ir.fragment_type(it).ty);
                if factor.is_float() != sum.is_float() {
                    return self.refuse(format!(
                        "products of `{factor}` cannot be added to `{sum}`; floats are summed in `f32`, and `i8` in `i32`"
                    ));
                }
                let is_variable = matches!(place, Place::Fragment(_));
                let sums = if is_variable {
                    fragment
                } else {
                    self.copy_of(fragment)
                };
                let tf32 = name == "multiply_add_tf32";
                self.ir.on_fragments(FragmentOp::MultiplyAdd {
                    sums,
                    left,
                    right,
                    tf32,
                });
                if !is_variable && !matches!(place, Place::Value(_)) {
                    self.write(&place, Value::Fragment(sums))?;
                }
            }
            _ => return self.no_method(name),
        }
        Ok(Value::unit())
    }

    /// Each unit calls `function` on its own elements, and with `maps` replaces them by what it gives.
    fn visit_elements(&mut self, fragment: Memory, function: &Value, maps: bool) -> Flow<()> {
        let (function, of) = (
            self.callable(function.clone())?,
            self.ir.fragment_type(fragment),
        );
        let (elements, lanes) = (
            self.ir.usize(of.elements().into()),
            self.ir.builtin(Builtin::PlaneDim),
        );
        let counter = Counter {
            start: self.ir.usize(0),
            end: Some((
                CompareOp::Lt,
                self.ir.binary(BinaryOp::Div, elements, lanes),
            )),
            step: self.ir.usize(1),
            last: None,
        };
        let (label, location) = (self.fresh_label(), self.ir.location());
        self.counted_loop(label, counter, &mut |this, nth| {
            let (element, [row, column]) = (
                this.ir.element(fragment, nth),
                this.ir.coordinates(fragment, nth),
            );
            let result =
                this.call_value(&function, [element, row, column].map(Value::Scalar).into())?;
            this.ir.set_location(location);
            if maps {
                let value = this.scalar(result)?;
                this.ir.on_fragments(FragmentOp::Set {
                    fragment,
                    nth,
                    value,
                });
            }
            Ok(())
        })
    }

    /// A load or a store, with its checks.
    fn move_fragment(&mut self, name: &str, fragment: Memory, arguments: &[Value]) -> Flow<()> {
        let [slice, stride] = arguments else {
            return self.mismatched();
        };
        let (stride, of) = (
            self.scalar(stride.clone())?,
            self.ir.fragment_type(fragment),
        );
        let (stores, by_columns) = (name.starts_with("store"), name.ends_with("columns"));
        let (lines, len) = if by_columns {
            (of.columns, of.rows)
        } else {
            (of.rows, of.columns)
        };
        if stores {
            let is_apart = self.is(stride, CompareOp::Ge, len.into());
            self.assert(is_apart, OVERLAP);
        }
        let bounded = self.offset(BinaryOp::Min, stride, LONGEST_STRIDE);
        let last_line = self.offset(BinaryOp::Mul, bounded, u64::from(lines) - 1);
        let last = self.offset(BinaryOp::Add, last_line, u64::from(len) - 1);
        self.at_start_of(slice, last, &mut |this, &Leaf { memory, index, .. }| {
            if !matches!(
                this.ir.space(memory),
                Space::Buffer { .. } | Space::Shared { .. }
            ) {
                return this.refuse(NOT_COMMON);
            }
            let tile = Tile {
                memory,
                index,
                stride,
                by_columns,
            };
            this.ir.on_fragments(match stores {
                true => FragmentOp::Store { fragment, tile },
                false => FragmentOp::Load { fragment, tile },
            });
            Ok(())
        })
    }

    /// Checks that a slice of numbers has the index `last`, and calls `visit` with its first element.
    fn at_start_of(
        &mut self,
        slice: &Value,
        last: Id,
        visit: &mut dyn FnMut(&mut Self, &Leaf) -> Flow<()>,
    ) -> Flow<()> {
        let sequence = self.sequence(slice.clone().into())?;
        match &sequence {
            Place::Choice(condition, both) => {
                let side = &mut |this: &mut Self, then: bool| {
                    let slice = Value::Reference(both[usize::from(!then)].clone());
                    this.at_start_of(&slice, last, visit)
                        .map(|()| Value::unit())
                };
                self.branch(*condition, side).map(drop)
            }
            Place::Array(array) if let Place::Memory(first) = &array.first => {
                self.index(sequence.clone(), Value::Scalar(last))?;
                visit(self, first)
            }
            _ => self.refuse(NOT_COMMON),
        }
    }

    pub(super) fn copy_async(&mut self, to: &Value, from: &Value, len: Id) -> Flow {
        let Some(len) = self.ir.as_const(len) else {
            return self.refuse("the length of an asynchronous copy is known only when the kernel runs; use a constant or a `#[comptime]` parameter");
        };
        let Some(last) = len.checked_sub(1).map(|last| self.ir.usize(last)) else {
            return Ok(Value::unit());
        };
        self.at_start_of(to, last, &mut |this, to| {
            this.at_start_of(from, last, &mut |this, from| {
                let spaces = (this.ir.space(to.memory), this.ir.space(from.memory));
                if !matches!(spaces, (Space::Shared { .. }, Space::Buffer { writable: false, .. })) {
                    return this.refuse("an asynchronous copy goes from a kernel's `&[T]` to shared memory; for others, call `copy_from_slice`");
                }
                if len > u64::from(MAX_COPY_BYTES / to.ty.bytes()) {
                    return this.refuse(format!("an asynchronous copy has at most {MAX_COPY_BYTES} bytes; let each unit copy 16 at a time"));
                }
                this.ir.copy_step(CopyOp::Start {
                    to: to.memory,
                    to_index: to.index,
                    from: from.memory,
                    from_index: from.index,
                    len: len as u32,
                });
                Ok(())
            })
        })?;
        Ok(Value::unit())
    }

    pub(super) fn wait_for_copies(&mut self, newest: Id) -> Flow {
        let Some(newest @ ..=MOST_GROUPS) = self.ir.as_const(newest) else {
            return self.refuse(format!(
                "`wait_for_copies` takes a comptime number, up to {MOST_GROUPS}"
            ));
        };
        self.ir.copy_step(CopyOp::Wait(newest as u32));
        Ok(Value::unit())
    }
}

const NOT_COMMON: &str = "this slice is one unit's own, or a constant; use a buffer or shared memory, or set a fragment's elements with `map`";
