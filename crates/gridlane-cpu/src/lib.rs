//! Gridlane's CPU device: kernels compiled to SIMD lanes.

#[allow(dead_code, unused_imports)]
mod llvm;
