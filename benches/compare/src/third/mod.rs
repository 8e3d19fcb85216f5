//! Eight kernels from further fields, written with no regard to the compiler.
//!
//! Each stands as it was before it was first timed. Changing one for speed would spoil the set.

mod collide;
mod join;
mod motion;
mod mriq;
mod neuron;
mod pfac;
mod tpacf;
mod viterbi;

crate::case::set![collide, motion, viterbi, mriq, join, tpacf, pfac, neuron];
