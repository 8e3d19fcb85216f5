//! Eight kernels from eight further fields, written with no knowledge of the compiler.
//!
//! Each stands as it was before it was first timed. Changing one for speed would spoil the set.

mod adam;
mod dedisperse;
mod dslash;
mod farthest;
mod neutron;
mod roialign;
mod spectral;
mod sturm;

crate::case::set![
    adam, roialign, farthest, dedisperse, dslash, spectral, neutron, sturm
];
