//! Write a kernel once, in Rust, and run it on SIMD lanes and every core.
