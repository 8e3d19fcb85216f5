//! The functions that compiled code calls where a processor lacks an instruction. We supply them
//! ourselves, since a static or stripped program may export none.

use gridlane_lanes::kernel_abi;
use half::{bf16, f16};

/// One of the functions, by its place in the table. That is the same on every system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Helper(pub(super) u32);

impl Helper {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let place = all().iter().position(|it| it.0 == name)?;
        Some(Self(place as u32))
    }

    pub(super) fn address(self) -> Option<u64> {
        (all().get(self.0 as usize)).map(|it| it.1.expose_provenance() as u64)
    }
}

/// A table entry for a function that compiled code can call.
macro_rules! helper {
    ($name:expr, |$($argument:ident: $type:ty),*| -> $result:ty $body:block) => {{
        kernel_abi! {
            #[allow(improper_ctypes_definitions, reason = "System V passes a vector in a register")]
            unsafe fn helper($($argument: $type),*) -> $result $body
        }
        ($name, helper as *const ())
    }};
}

/// Entries for the `double` and `float` forms of C library functions.
macro_rules! both_widths {
    ($($name:literal: |$($argument:ident),*| $body:expr;)*) => {
        [$(
            helper!($name, |$($argument: f64),*| -> f64 { $body }),
            helper!(concat!($name, "f"), |$($argument: f32),*| -> f32 { $body }),
        )*]
    };
}

fn all() -> Vec<(&'static str, *const ())> {
    let copy = helper!("memmove", |to: *mut u8,
                                   from: *const u8,
                                   bytes: usize|
     -> *mut u8 {
        // SAFETY: the calling code may read and write these bytes.
        unsafe { to.copy_from(from, bytes) };
        to
    });
    let fill = helper!("memset", |to: *mut u8,
                                  byte: i32,
                                  bytes: usize|
     -> *mut u8 {
        // SAFETY: the calling code may write these bytes.
        unsafe { to.write_bytes(byte as u8, bytes) };
        to
    });
    let mut table = vec![copy, ("memcpy", copy.1), fill];
    table.extend(both_widths! {
        "fma": |a, b, c| a.mul_add(b, c);
        "fmod": |a, b| a % b;
        "fmin": |a, b| a.min(b);
        "fmax": |a, b| a.max(b);
        "sqrt": |x| x.sqrt();
        "floor": |x| x.floor();
        "ceil": |x| x.ceil();
        "trunc": |x| x.trunc();
        "round": |x| x.round();
        "roundeven": |x| x.round_ties_even();
        "rint": |x| x.round_ties_even();
        "nearbyint": |x| x.round_ties_even();
    });
    table.extend([
        helper!("__extendhfsf2", |x: f32| -> f32 { unpack(x).to_f32() }),
        helper!("__extendhfdf2", |x: f32| -> f64 { unpack(x).to_f64() }),
        helper!("__truncsfhf2", |x: f32| -> f32 {
            pack(f16::from_f32(x).to_bits())
        }),
        helper!("__truncdfhf2", |x: f64| -> f32 {
            pack(f16::from_f32(round_to_odd(x)).to_bits())
        }),
        helper!("__gnu_h2f_ieee", |x: u16| -> f32 {
            f16::from_bits(x).to_f32()
        }),
        helper!("__gnu_f2h_ieee", |x: f32| -> u16 {
            f16::from_f32(x).to_bits()
        }),
        helper!("__truncsfbf2", |x: f32| -> f32 {
            pack(bf16::from_f32(x).to_bits())
        }),
        helper!("__truncdfbf2", |x: f64| -> f32 {
            pack(bf16::from_f32(round_to_odd(x)).to_bits())
        }),
    ]);
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::__m128i as Vector;
        use std::mem::transmute;
        table.push(helper!("pshufb", |from: Vector, picks: Vector| -> Vector {
            // SAFETY: both types are any 16 bytes.
            let [from, picks] = unsafe { transmute::<[Vector; 2], [[i8; 16]; 2]>([from, picks]) };
            let picked = picks.map(|it| if it < 0 { 0 } else { from[it as usize % 16] });
            // SAFETY: as above.
            unsafe { transmute::<[i8; 16], Vector>(picked) }
        }));
    }
    table
}

/// A 16-bit float travels in the low bits of a vector register.
fn pack(bits: u16) -> f32 {
    f32::from_bits(bits.into())
}

fn unpack(register: f32) -> f16 {
    f16::from_bits(register.to_bits() as u16)
}

/// Narrows so that a second narrowing rounds as a single one would.
fn round_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    if f64::from(nearest) == x || x.is_nan() {
        return nearest;
    }
    let overshot = f64::from(nearest).abs() > x.abs();
    f32::from_bits((nearest.to_bits() - u32::from(overshot)) | 1)
}
