//! Structs with fields of mixed sizes, read and written whole or in part.

use gridlane_ir::{BinaryOp, CompareOp, Memory, Ty, Value};

use super::memory::{Area, Reach};
use super::{Generator, Spread};
use crate::Data;

/// A buffer of structs.
struct Structs {
    memory: Memory,
    bytes: u64,
    /// The type and the byte offset of each.
    fields: Vec<(Ty, u64)>,
}

impl Generator<'_> {
    fn structs(&mut self, len: u64, writable: bool) -> Structs {
        use Ty::{F16, F32, F64, I8, I16, I32, U8, U16, U32, U64};
        let palette: &[Ty] = self.one_of(&[
            &[F32][..],
            &[U8],
            &[I16],
            &[F64, U64],
            &[F32, U32, I32],
            &[U8, I8, U16, F16],
            &[U8, I16, F32, U32, F64],
        ]);
        let (mut bytes, mut fields) = (0u64, Vec::new());
        for _ in 0..self.one_of(&[2, 2, 3, 3, 4, 4, 5, 6, 8, 9, 16, 17]) {
            let ty = self.one_of(palette);
            let offset = bytes.next_multiple_of(ty.bytes().into());
            fields.push((ty, offset));
            bytes = offset + u64::from(ty.bytes());
        }
        let align = fields.iter().map(|(ty, _)| ty.bytes()).max().unwrap_or(1);
        let (ty, bytes) = (
            [U8, U16, U32, U64][align.ilog2() as usize],
            bytes.next_multiple_of(align.into()),
        );
        let each = bytes / u64::from(align);
        let elements = self.apart(|this| {
            (0..len * each)
                .map(|_| this.rng.u64(..) & ty.mask())
                .collect()
        });
        self.buffers.push(Data {
            ty,
            writable,
            elements,
        });
        self.strain_last_buffer((len - 1) * each, false);
        Structs {
            memory: self.b.buffer_arg("structs", bytes as u32, align, writable),
            bytes,
            fields,
        }
    }

    /// Checks an element, and gives the types and indices of all its fields or of some, in any order.
    fn fields_at(&mut self, structs: &Structs, element: Value) -> Vec<(Ty, Value)> {
        let (len, mut fields) = (self.b.len(structs.memory), structs.fields.clone());
        self.b.check_index(element, len);
        let percent = self.one_of(&[100, 100, 80, 50]);
        fields.retain(|_| self.rng.u32(..100) < percent);
        if self.chance(30) {
            self.rng.shuffle(&mut fields);
        }
        let index = |(ty, offset): (Ty, u64)| {
            let size = u64::from(ty.bytes());
            let offset = self.b.usize(offset / size);
            (ty, self.multiply_add(element, structs.bytes / size, offset))
        };
        fields.into_iter().map(index).collect()
    }

    /// An index whose lanes are regular, scattered or nearly either.
    fn element_below(&mut self, len: u64) -> Value {
        let index = match self.rng.u32(..5) {
            0 => self.absolute_pos().value,
            1 => self.gathered(Spread::Any, 0).value,
            2 => self.index(Spread::Any, 1).value,
            3 => {
                let (unit, pitch) = (self.unit_pos().value, self.one_of(&[1, 2, 3]));
                let pitch = self.argument(Ty::Usize, pitch);
                self.b.binary(BinaryOp::Mul, unit, pitch)
            }
            _ => self.patterned_index(),
        };
        match self.rng.u32(..3) {
            0 => self.with_constant(BinaryOp::Min, index, len - 1),
            1 => self.with_number(BinaryOp::Rem, index, len),
            _ => index,
        }
    }

    fn if_below(&mut self, index: Value, len: u64, body: impl FnOnce(&mut Self)) {
        let inside = self.compare_constant(CompareOp::Lt, index, len);
        self.b.begin_if(inside);
        body(self);
        self.b.end_if();
    }

    /// Reads a struct, and perhaps the next.
    pub(super) fn load_records(&mut self) {
        let len = self.one_of(&[self.all_units(), 3 * self.units(), 7]);
        let extra = self.one_of(&[0, 0, 1]);
        let structs = self.structs(len + extra, false);
        let element = self.element_below(len);
        self.maybe_if(|this| {
            this.if_below(element, len, |this| {
                for step in 0..=extra {
                    let element = this.with_constant(BinaryOp::Add, element, step);
                    for (ty, index) in this.fields_at(&structs, element) {
                        let field = this.b.load(structs.memory, index, ty);
                        this.observe(field);
                    }
                }
            });
        });
    }

    /// Writes a struct of the unit's own, and perhaps reads parts of it on the way.
    pub(super) fn store_records(&mut self) {
        let (structs, reach) = (
            self.structs(self.all_units(), true),
            Reach::Grid { short: false },
        );
        let area = Area {
            id: 0,
            memory: structs.memory,
            ty: Ty::U8,
            reach,
            slots: 1,
            mode: self.own_mode(reach),
        };
        let (zero, seed) = (self.b.usize(0), self.value(Ty::U32, Spread::Any, 1));
        let (element, reads) = (self.own_element(area, zero), self.one_of(&[0, 0, 20, 60]));
        self.maybe_if(|this| {
            for (ty, index) in this.fields_at(&structs, element) {
                if this.chance(reads) {
                    let old = this.b.load(structs.memory, index, ty);
                    this.observe(old);
                }
                let salt = this.rng.u64(..);
                let number = this.with_constant(BinaryOp::Xor, seed, salt);
                let field = this.convert(number, ty);
                this.b.store(structs.memory, index, field);
            }
        });
    }

    /// Neighbouring elements of a plain array, at indices that are computed in 32 bits or 64.
    pub(super) fn access_neighbours(&mut self) {
        let (ty, each) = (self.number_type(), self.one_of(&[2, 3, 3, 4, 4, 6, 8]));
        let (len, counted_in) = (
            self.all_units(),
            self.one_of(&[Ty::U32, Ty::I32, Ty::Usize]),
        );
        let input = self.buffer("rows", ty, len * each, false, |this| this.bits(ty));
        self.strain_last_buffer(len * each - 1, false);
        let output = self.output("copies", ty, len * each);
        let (from, to) = (self.element_below(len), self.absolute_pos().value);
        let index = |this: &mut Self, element: Value, nth: u64| {
            let (element, nth) = (
                this.b.cast(element, counted_in),
                this.b.constant(counted_in, nth),
            );
            let index = this.multiply_add(element, each, nth);
            this.b.cast(index, Ty::Usize)
        };
        self.maybe_if(|this| {
            this.if_below(from, len, |this| {
                for nth in (0..each).filter(|nth| nth + 1 < each || each < 4) {
                    let (from, to) = (index(this, from, nth), index(this, to, each - 1 - nth));
                    let value = this.checked_load(input, from, ty);
                    this.checked_store(output, to, value);
                }
            });
        });
    }
}
