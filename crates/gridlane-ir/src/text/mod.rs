//! The text form of a kernel. `Display` prints it, and `FromStr` reads it back.
//!
//! ```text
//! kernel "double", cube 64x1x1, checked, fused
//!   scalar 0: f32
//!   m0 "x": mut buffer 0, size 4, align 4
//! {
//!   %0: usize = unitindex
//!   %1: f32 = scalar 0
//!   %2: f32 = mul %1, 2.0f32   // a number with no type is a `usize`
//!   store m0[%0], %2
//! }
//! ```
//!
//! Each line has one instruction. The text leaves out what decides no code: places in the source, and
//! what prints and assertions make of their values.

#[cfg(feature = "std")]
pub(crate) mod file_tests;
mod line;
mod matrix;
mod names;
mod parse;
mod print;
#[cfg(test)]
mod tests;
