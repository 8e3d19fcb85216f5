//! Eight more well-known kernels, written with no regard to the compiler.
//!
//! Each stands as it was before it was first timed. Changing one for speed would spoil the set.

mod adpcm;
mod aes;
mod binomial;
mod hotspot;
mod skin;
mod sobel;
mod thomas;
mod volume;

crate::case::set![sobel, adpcm, hotspot, volume, skin, aes, binomial, thomas];
