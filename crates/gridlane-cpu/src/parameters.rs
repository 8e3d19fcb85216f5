//! Turns integers at fixed places in read-only buffers, such as a shader's uniforms, into scalars. A launch's
//! proofs can then rest on them.

use gridlane_ir::{Expr, Kernel, Op, Space, Ty, Value, with_stack_for};
use gridlane_runtime::host::Call;
use smallvec::SmallVec;

/// Each is read at the start of each run of cubes, and may then take a register.
const MOST_PARAMETERS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Parameter {
    binding: u32,
    /// In numbers of its type.
    index: u32,
    ty: Ty,
}

/// The kernel with its parameters as further scalars, if it has any.
pub(crate) fn lift(kernel: &Kernel) -> Option<(Kernel, Vec<Parameter>)> {
    let parameter = |op: &Op, results: &[Value]| match *op {
        Op::Load { memory, index } => match (kernel[memory].space, kernel.ty(results[0])) {
            (
                Space::Buffer {
                    binding,
                    writable: false,
                    ..
                },
                ty @ (Ty::U32 | Ty::I32 | Ty::U64 | Ty::I64),
            ) => {
                let index = kernel.as_const(index)?.try_into().ok()?;
                Some(Parameter { binding, index, ty })
            }
            _ => None,
        },
        _ => None,
    };
    let mut all = Vec::new();
    for found in kernel
        .body
        .walk()
        .filter_map(|inst| parameter(&inst.op, &inst.results))
    {
        if all.len() < MOST_PARAMETERS && !all.contains(&found) {
            all.push(found);
        }
    }
    let mut lifted =
        (!all.is_empty()).then(|| with_stack_for(kernel.body.depth(), || kernel.clone()))?;
    let scalars = Vec::from_iter(all.iter().map(|it| lifted.new_scalar(it.ty)));
    lifted.body.for_each_region_mut(|region| {
        for inst in &mut region.insts {
            let own = parameter(&inst.op, &inst.results);
            if let Some(nth) = all.iter().position(|&it| Some(it) == own) {
                inst.op = Op::Pure(Expr::Scalar(scalars[nth]));
            }
        }
    });
    lifted.record_accesses();
    Some((lifted, all))
}

/// Does `work` on the call as the lifted kernel takes it. A parameter beyond its buffer is 0, and the kernel's own
/// check keeps that from being used.
///
/// # Safety
/// The buffers of the parameters can be read.
#[inline]
pub(crate) unsafe fn with<T>(
    parameters: &[Parameter],
    call: &Call<'_>,
    work: impl FnOnce(&Call<'_>) -> T,
) -> T {
    let (mut scalars, mut call) = (SmallVec::<[u64; 32]>::new(), *call);
    if !parameters.is_empty() {
        scalars.extend_from_slice(call.scalars);
        scalars.extend(parameters.iter().map(|&Parameter { binding, index, ty }| {
            let buffer = call.buffers[binding as usize];
            // SAFETY: the number lies within a buffer that the caller vouches for.
            unsafe {
                match ty.bytes() {
                    bytes if u64::from(index) >= buffer.bytes / u64::from(bytes) => 0,
                    4 => buffer
                        .ptr
                        .cast::<u32>()
                        .add(index as usize)
                        .read_unaligned()
                        .into(),
                    _ => buffer
                        .ptr
                        .cast::<u64>()
                        .add(index as usize)
                        .read_unaligned(),
                }
            }
        }));
        call.scalars = &scalars;
    }
    work(&call)
}
