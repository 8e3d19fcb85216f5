//! Twelve well-known GPU benchmarks, written with no regard to the compiler.
//!
//! In ISPC a unit is a program instance, a task is a cube or a band of rows, and a barrier is the
//! end of a `foreach`. The rayon versions are what a Rust user would write.

mod attention;
mod bfs;
mod bvh;
mod fft;
mod floyd;
mod lbm;
mod lj;
mod montecarlo;
mod nw;
mod q4dot;
mod sha256;
mod warp;

crate::case::set![
    floyd, lbm, bvh, bfs, nw, fft, sha256, warp, montecarlo, lj, attention, q4dot
];
