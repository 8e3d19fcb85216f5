//! Gridlane's CPU device: kernels compiled to SIMD lanes.
