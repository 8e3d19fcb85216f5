//! Eight kernels from eight fields, written with no knowledge of the compiler.
//!
//! Each stands as it was before it was first timed. Changing one for speed would spoil the set.

mod boris;
mod cholesky;
mod embedding;
mod fdtd;
mod ising;
mod kepler;
mod nms;
mod splat;

crate::case::set![embedding, fdtd, kepler, ising, boris, cholesky, nms, splat];
