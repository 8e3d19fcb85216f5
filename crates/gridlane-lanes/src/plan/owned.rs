//! Proves that each unit of a launch can write only an element of its own in a buffer.
//!
//! A masked store is slow on some processors. Reading the line, blending and writing it all back is
//! fast, but it would undo what another thread wrote meanwhile to an inactive lane's element. That
//! cannot happen if every store to the buffer is at one index, which is a different number for each
//! unit. Such an index is a sum of the unit's positions, each times a factor that the launch fixes. The
//! proof is that each factor moves the index farther than all the smaller ones together can.

use gridlane_ir::analysis::{Definitions, evaluate};
use gridlane_ir::{BinaryOp, Builtin, Expr, Kernel, Memory, Op, Space, Value};
use gridlane_lower::Sizes;
use rustc_hash::FxHashMap;

/// The most operations in such an index, counting those that are shared each time.
pub(super) const MOST_STEPS: u32 = 64;

/// The buffers whose stores are all at one such index.
pub(super) struct Owners {
    definitions: Definitions,
    indices: Vec<(Memory, Value)>,
}

/// An integer in one launch.
#[derive(Clone, Copy)]
enum Number {
    Fixed(u64),
    /// What the unit's place in its cube adds, and then the cube's in the grid, along each axis. It is
    /// right modulo 2³², which casts between 32 and 64 bits all keep.
    Sum([u32; 6]),
}

impl Number {
    const fn factors(self) -> [u32; 6] {
        match self {
            Self::Fixed(_) => [0; 6],
            Self::Sum(factors) => factors,
        }
    }

    fn times(self, by: u64) -> Self {
        Self::Sum(self.factors().map(|factor| factor.wrapping_mul(by as u32)))
    }
}

impl Owners {
    /// Those that have a store in a branch, since no other needs a mask.
    pub(super) fn of(kernel: &Kernel) -> Self {
        let mut owners = Self {
            definitions: Definitions::of(kernel),
            indices: Vec::new(),
        };
        let mut stores = FxHashMap::<Memory, Option<(Value, u32)>>::default();
        for inst in kernel.body.walk() {
            let Some((memory, ..)) = inst.op.access().filter(|(.., how)| how.writes) else {
                continue;
            };
            let this = match inst.op {
                Op::Store { index, value, .. } => Some((index, kernel.ty(value).bytes())),
                _ => None,
            };
            let first = stores.entry(memory).or_insert(this);
            *first = first.zip(this).and_then(|(first, this)| {
                let are_alike = owners.are_alike(kernel, [first.0, this.0], &mut { MOST_STEPS });
                (are_alike && first.1 == this.1).then_some(first)
            });
        }
        let (buffers, scalars) = (
            vec![(0, 0); kernel.buffers().count()],
            vec![0; kernel.scalars().len()],
        );
        let any_launch = Sizes {
            cubes: Some([1; 3]),
            buffers: &buffers,
            scalars: &scalars,
        };
        let branches = kernel
            .body
            .walk()
            .filter(|inst| matches!(inst.op, Op::If { .. }));
        for inst in branches
            .flat_map(|inst| inst.op.regions())
            .flat_map(|arm| &arm.insts)
        {
            if let Op::Store { memory, .. } = inst.op
                && matches!(kernel[memory].space, Space::Buffer { .. })
                && let Some(Some((index, _))) = stores.remove(&memory)
                && (owners.number(kernel, any_launch, index, &mut { MOST_STEPS })).is_some()
            {
                owners.indices.push((memory, index));
            }
        }
        owners
    }

    pub(super) fn memories(&self) -> impl ExactSizeIterator<Item = Memory> {
        self.indices.iter().map(|&(memory, _)| memory)
    }

    /// Those of the [`memories`](Self::memories) in which no two units of this launch share an element.
    pub(super) fn owned(&self, kernel: &Kernel, sizes: Sizes<'_>) -> impl Iterator<Item = Memory> {
        let is_owned = move |index| {
            let factors = self
                .number(kernel, sizes, index, &mut { MOST_STEPS })?
                .factors();
            let counts = [kernel.options.cube_dim, sizes.cubes?];
            let mut steps: [_; 6] =
                std::array::from_fn(|nth| (factors[nth], counts[nth / 3][nth % 3]));
            steps.sort_unstable();
            let mut moving = steps.into_iter().filter(|&(_, count)| count > 1);
            moving.try_fold(0u32, |reach, (factor, count)| {
                factor
                    .checked_mul(count - 1)?
                    .checked_add(reach)
                    .filter(|_| factor > reach)
            })
        };
        (self.indices.iter()).filter_map(move |&(memory, index)| is_owned(index).map(|_| memory))
    }

    /// Whether two values are computed in the same way from the same values.
    fn are_alike(&self, kernel: &Kernel, [a, b]: [Value; 2], steps: &mut u32) -> bool {
        *steps = steps.saturating_sub(1);
        let (Some(x), Some(y), 1..) = (self.definitions.expr(a), self.definitions.expr(b), *steps)
        else {
            return a == b;
        };
        kernel.ty(a) == kernel.ty(b)
            && x.map(|_| a) == y.map(|_| a)
            && (x.operands().zip(y.operands()))
                .all(|pair| self.are_alike(kernel, pair.into(), steps))
    }

    /// `None` for any other kind of value, whatever the launch.
    fn number(
        &self,
        kernel: &Kernel,
        sizes: Sizes<'_>,
        value: Value,
        steps: &mut u32,
    ) -> Option<Number> {
        use BinaryOp::{Add, Mul, Shl, Sub};
        use Number::{Fixed, Sum};
        *steps = steps.checked_sub(1)?;
        let ty = Some(kernel.ty(value)).filter(|ty| ty.is_int() && ty.bits() >= 32)?;
        if let Some(bits) = kernel.as_const(value) {
            return Some(Fixed(bits));
        }
        let (expr, [x, y, _]) = (self.definitions.expr(value)?, kernel.options.cube_dim);
        let one_at = |place: usize| Sum(std::array::from_fn(|nth| (nth == place).into()));
        let mut number = |operand| self.number(kernel, sizes, operand, steps);
        let fixed = |bits: &dyn Fn(Value) -> u64| {
            evaluate(expr, ty, |it| kernel.ty(it), |it| Some(bits(it)))
        };
        Some(match expr {
            Expr::Builtin(Builtin::UnitIndex) => Sum([1, x, x * y, 0, 0, 0]),
            Expr::Builtin(Builtin::UnitPos(axis)) => one_at(axis as usize),
            Expr::Builtin(Builtin::CubePos(axis)) => one_at(3 + axis as usize),
            Expr::Builtin(Builtin::CubeCount(axis)) => Fixed(sizes.cubes?[axis as usize].into()),
            Expr::Scalar(nth) => Fixed(sizes.scalars[nth as usize] & ty.mask()),
            Expr::Cast(a) => match number(a)? {
                Fixed(bits) => Fixed(fixed(&|_| bits)?),
                sum => sum,
            },
            Expr::Binary(op, a, b) => match (op, number(a)?, number(b)?) {
                (_, Fixed(x), Fixed(y)) => Fixed(fixed(&|it| if it == a { x } else { y })?),
                (Mul, sum, Fixed(by)) | (Mul, Fixed(by), sum) => sum.times(by),
                (Shl, sum, Fixed(by)) => sum.times(1 << (by % u64::from(ty.bits()))),
                (Add | Sub, x, y) => {
                    let y = y.times(if op == Add { 1 } else { u64::MAX }).factors();
                    Sum(std::array::from_fn(|nth| {
                        x.factors()[nth].wrapping_add(y[nth])
                    }))
                }
                _ => return None,
            },
            _ => return None,
        })
    }
}
