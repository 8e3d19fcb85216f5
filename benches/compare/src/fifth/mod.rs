//! Eight kernels of a like spread to the fourth set's, held out from work on the compiler.
//!
//! Each stands as it was before it was first timed. Changing one for speed would spoil the set.

mod backproject;
mod bilateral;
mod closest;
mod dct;
mod fmindex;
mod layernorm;
mod nv12;
mod triangles;

crate::case::set![
    bilateral,
    nv12,
    dct,
    triangles,
    closest,
    fmindex,
    layernorm,
    backproject
];
