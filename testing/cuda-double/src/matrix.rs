//! `mma` and `ldmatrix`. The layouts are those of NVIDIA's PTX manual, "Matrix Fragments for mma", where
//! a lane's *group* is `lane >> 2` and its *member* is `lane % 4`.

use crate::broken;
use crate::gpu::Outcome;

/// `Instruction` in `host.h`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
#[allow(dead_code, reason = "kernels make them")]
enum Instruction {
    Load,
    LoadTransposed,
    F16M16K8,
    F16M16K16,
    Bf16M16K16,
    Tf32M16K8,
    I8M8K16,
    I8M16K32,
}

/// One lane's registers; `Operands` in `host.h`. The result is in `c`.
#[repr(C)]
pub(crate) struct Operands {
    instruction: Instruction,
    a: [u32; 4],
    b: [u32; 2],
    c: [u32; 4],
    row: *const [u16; 8],
}

/// The row and the column of a lane's element `i`.
type Place = fn(group: usize, member: usize, i: usize) -> (usize, usize);

/// # Safety
/// For a load, each lane's `row` points to 16 readable bytes.
pub(crate) unsafe fn run(warp: &mut [&mut Operands]) -> Outcome {
    use Instruction::{
        Bf16M16K16, F16M16K8, F16M16K16, I8M8K16, I8M16K32, Load, LoadTransposed, Tf32M16K8,
    };
    let instruction = warp[0].instruction;
    if warp.iter().any(|lane| lane.instruction != instruction) {
        return Err(broken(
            "the threads of a warp are at different matrix instructions",
        ));
    }
    let (m, k, bits, a, b): (usize, usize, usize, Place, Place) = match instruction {
        // SAFETY: the caller's promise.
        Load | LoadTransposed => return unsafe { load(warp, instruction == LoadTransposed) },
        F16M16K8 => (
            16,
            8,
            16,
            |g, t, i| (g + 8 * usize::from(i >= 2), t * 2 + (i & 1)),
            |g, t, i| (t * 2 + i, g),
        ),
        F16M16K16 | Bf16M16K16 => (
            16,
            16,
            16,
            |g, t, i| {
                (
                    g + 8 * usize::from(matches!(i, 2 | 3 | 6 | 7)),
                    t * 2 + (i & 1) + 8 * usize::from(i >= 4),
                )
            },
            |g, t, i| (t * 2 + (i & 1) + 8 * usize::from(i >= 2), g),
        ),
        Tf32M16K8 => (
            16,
            8,
            32,
            |g, t, i| (g + 8 * (i & 1), t + 4 * usize::from(i >= 2)),
            |g, t, i| (t + 4 * i, g),
        ),
        I8M8K16 => (8, 16, 8, |g, t, i| (g, t * 4 + i), |g, t, i| (t * 4 + i, g)),
        I8M16K32 => (
            16,
            32,
            8,
            |g, t, i| {
                (
                    g + 8 * usize::from(matches!(i, 4..8 | 12..16)),
                    t * 4 + (i & 3) + 16 * usize::from(i >= 8),
                )
            },
            |g, t, i| (t * 4 + (i & 3) + 16 * usize::from(i >= 4), g),
        ),
    };
    let element = |registers: &[u32], i: usize| {
        let word = registers[i * bits / 32] >> (i * bits % 32);
        match instruction {
            I8M8K16 | I8M16K32 => f64::from(word as i8),
            Bf16M16K16 => half::bf16::from_bits(word as u16).to_f64(),
            Tf32M16K8 => f32::from_bits(word & !0x1fff).into(),
            _ => half::f16::from_bits(word as u16).to_f64(),
        }
    };
    let (mut left, mut right) = ([[0.0; 32]; 16], [[0.0; 8]; 32]);
    for (lane, operands) in warp.iter().enumerate() {
        for i in 0..m * k / 32 {
            let (row, column) = a(lane >> 2, lane % 4, i);
            left[row][column] = element(&operands.a, i);
        }
        for i in 0..k * 8 / 32 {
            let (row, column) = b(lane >> 2, lane % 4, i);
            right[row][column] = element(&operands.b, i);
        }
    }
    for (lane, operands) in warp.iter_mut().enumerate() {
        for (i, sum) in operands.c[..m * 8 / 32].iter_mut().enumerate() {
            let (row, column) = (
                (lane >> 2) + 8 * usize::from(i >= 2),
                lane % 4 * 2 + (i & 1),
            );
            let product: f64 = (0..k)
                .map(|step| left[row][step] * right[step][column])
                .sum();
            *sum = match bits {
                8 => sum.wrapping_add_signed(product as i32),
                _ => ((f64::from(f32::from_bits(*sum)) + product) as f32).to_bits(),
            };
        }
    }
    Ok(())
}

/// Lane `8 * i + r` has the address of row `r` of matrix `i`.
unsafe fn load(warp: &mut [&mut Operands], is_transposed: bool) -> Outcome {
    if warp.iter().any(|lane| !lane.row.addr().is_multiple_of(16)) {
        return Err(broken("a row of `ldmatrix` does not start on 16 bytes"));
    }
    // SAFETY: the caller's promise.
    let rows = Vec::from_iter(warp.iter().map(|lane| unsafe { *lane.row }));
    for (lane, operands) in warp.iter_mut().enumerate() {
        for (register, matrix) in operands.c.iter_mut().zip(rows.chunks(8)) {
            let [low, high] = [0, 1].map(|half| match (lane >> 2, lane % 4 * 2 + half) {
                (group, other) if is_transposed => u32::from(matrix[other][group]),
                (group, other) => u32::from(matrix[group][other]),
            });
            *register = low | high << 16;
        }
    }
    Ok(())
}
