//! What an expression gives, and arithmetic on all the numbers of that at once.

use std::rc::Rc;

use gridlane_ir::{BinaryOp, Builder, CompareOp, Ty, Value};

use crate::function::{Flow, Translator};
use crate::memory::Pointer;
use crate::shape::{Form, Shape};
use crate::texture::Texture;

/// The most numbers in one value. A variable may have more.
const MAX_NUMBERS: u64 = 1 << 16;
/// A value of more numbers than this is kept in memory, since so many instructions would compile slowly.
pub(crate) const MOST_HELD: u64 = 256;
/// Among more numbers than this, an index picks through memory.
const MOST_SELECTS: usize = 8;

#[derive(Clone)]
pub(crate) enum Term {
    Number(Value),
    /// A vector, an array, a struct, or the columns of a matrix.
    Parts(Rc<[Term]>),
    /// One of more than [`MOST_HELD`] numbers, in a read-only buffer or in arrays of its own.
    Stored(Pointer),
    Pointer(Pointer),
    Texture(Texture),
}

impl FromIterator<Self> for Term {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        Self::Parts(parts.into_iter().collect())
    }
}

impl FromIterator<Value> for Term {
    fn from_iter<I: IntoIterator<Item = Value>>(numbers: I) -> Self {
        numbers.into_iter().map(Self::Number).collect()
    }
}

/// naga has checked every type, so none of these can fail.
impl Term {
    pub(crate) fn number(&self) -> Value {
        match self {
            Self::Number(value) => *value,
            _ => unreachable!("a number was validated"),
        }
    }

    pub(crate) fn pointer(&self) -> &Pointer {
        match self {
            Self::Pointer(pointer) => pointer,
            _ => unreachable!("a pointer was validated"),
        }
    }

    /// A number counts as its own only part.
    pub(crate) fn parts(&self) -> &[Self] {
        match self {
            Self::Parts(parts) => parts,
            lone => std::slice::from_ref(lone),
        }
    }

    /// Those of a vector, or the one that it is.
    pub(crate) fn numbers(&self) -> Vec<Value> {
        self.parts().iter().map(Self::number).collect()
    }

    pub(crate) fn is_matrix(&self) -> bool {
        matches!(self.parts()[0], Self::Parts(_))
    }

    /// The same with `change` of each value that it rests on.
    pub(crate) fn map(&self, change: &mut impl FnMut(Value) -> Value) -> Self {
        match self {
            Self::Number(value) => Self::Number(change(*value)),
            Self::Parts(parts) => parts.iter().map(|part| part.map(change)).collect(),
            Self::Stored(pointer) => Self::Stored(pointer.map(change)),
            Self::Pointer(pointer) => Self::Pointer(pointer.map(change)),
            Self::Texture(_) => self.clone(),
        }
    }
}

/// `function` of the numbers at each place. A lone number goes with every place of the others.
pub(crate) fn zip<const N: usize>(
    b: &mut Builder,
    terms: [&Term; N],
    function: &impl Fn(&mut Builder, [Value; N]) -> Value,
) -> Term {
    let Some(Term::Parts(first)) = terms.into_iter().find(|it| matches!(it, Term::Parts(_))) else {
        return Term::Number(function(b, terms.map(Term::number)));
    };
    let place = |nth: usize| {
        zip(
            b,
            terms.map(|it| it.parts().get(nth).unwrap_or(it)),
            function,
        )
    };
    (0..first.len()).map(place).collect()
}

pub(crate) fn binary(b: &mut Builder, op: BinaryOp, left: &Term, right: &Term) -> Term {
    zip(b, [left, right], &|b, [x, y]| b.binary(op, x, y))
}

/// A number of the same type as `value`.
pub(crate) fn like(b: &mut Builder, value: Value, number: f64) -> Value {
    match b.ty(value) {
        ty if ty.is_float() => b.float(ty, number),
        ty => b.constant(ty, number as i64 as u64),
    }
}

/// `value op number`.
pub(crate) fn by(b: &mut Builder, op: BinaryOp, value: Value, number: impl Into<f64>) -> Value {
    let number = like(b, value, number.into());
    b.binary(op, value, number)
}

pub(crate) fn is(b: &mut Builder, value: Value, op: CompareOp, number: impl Into<f64>) -> Value {
    let number = like(b, value, number.into());
    b.compare(op, value, number)
}

/// An index as a `Usize`. A negative one becomes too large for any array.
pub(crate) fn as_index(b: &mut Builder, index: Value) -> Value {
    let index = if b.ty(index) == Ty::I32 {
        b.cast(index, Ty::U32)
    } else {
        index
    };
    b.cast(index, Ty::Usize)
}

impl Translator<'_> {
    pub(crate) fn check_value(&mut self, shape: &Shape) -> Flow<()> {
        if shape.count > MAX_NUMBERS {
            return self.refuse(format!(
                "this value has more than {MAX_NUMBERS} numbers; reach its parts through a pointer"
            ));
        }
        self.step(shape.count)
    }

    /// What it points to now.
    pub(crate) fn value_at(&mut self, pointer: &Pointer) -> Flow<Term> {
        if pointer.shape.count <= MOST_HELD {
            return self.load(pointer);
        } else if self.is_constant(pointer) {
            return Ok(Term::Stored(pointer.clone()));
        }
        let copy = self.room_for(&pointer.shape)?;
        self.copy(&copy, pointer)?;
        Ok(Term::Stored(copy))
    }

    /// A part of a stored value.
    pub(crate) fn stored(&mut self, part: Pointer) -> Flow<Term> {
        match part.shape.count {
            ..=MOST_HELD => self.load(&part),
            _ => Ok(Term::Stored(part)),
        }
    }

    pub(crate) fn zero(&mut self, shape: &Shape) -> Term {
        match &shape.form {
            Form::Number { ty, .. } => Term::Number(self.b.constant(*ty, 0)),
            Form::Items { item, len, .. } => {
                std::iter::repeat_n(self.zero(item), len.unwrap_or(0) as usize).collect()
            }
            Form::Fields(fields) => fields.iter().map(|(_, field)| self.zero(field)).collect(),
        }
    }

    /// The item at a `Usize` that is in range.
    pub(crate) fn pick(&mut self, items: &[&Term], index: Value) -> Flow<Term> {
        self.step(items.len() as u64)?;
        if let Some(&item) = self
            .b
            .as_const(index)
            .and_then(|nth| items.get(nth as usize))
        {
            return Ok(item.clone());
        }
        if items.iter().any(|it| matches!(it, Term::Stored(_))) {
            let loaded = items.iter().map(|&item| match item {
                Term::Stored(pointer) => self.load(pointer),
                held => Ok(held.clone()),
            });
            let loaded = loaded.collect::<Flow<Vec<_>>>()?;
            return self.pick(&Vec::from_iter(&loaded), index);
        }
        if let Term::Parts(first) = items[0] {
            let part = |nth: usize| {
                self.pick(
                    &Vec::from_iter(items.iter().map(|it| &it.parts()[nth])),
                    index,
                )
            };
            return (0..first.len()).map(part).collect();
        }
        let (b, numbers) = (
            &mut self.b,
            Vec::from_iter(items.iter().map(|it| it.number())),
        );
        let ty = b.ty(numbers[0]);
        if numbers.len() <= MOST_SELECTS {
            let choose = |rest, (&number, nth): (&Value, u32)| {
                let is_own = is(b, index, CompareOp::Eq, nth);
                b.select(is_own, number, rest)
            };
            return Ok(Term::Number(
                numbers[1..].iter().zip(1..).fold(numbers[0], choose),
            ));
        }
        let memory = match numbers
            .iter()
            .map(|&it| b.as_const(it))
            .collect::<Option<Vec<_>>>()
        {
            Some(bits) => *self
                .tables
                .entry((ty, bits))
                .or_insert_with_key(|(_, bits)| b.table("table", ty, bits)),
            None => {
                let memory = b.local("array", ty, numbers.len() as u64);
                for (nth, number) in (0..).zip(numbers) {
                    let nth = b.usize(nth);
                    b.store(memory, nth, number);
                }
                memory
            }
        };
        Ok(Term::Number(b.load(memory, index, ty)))
    }
}
