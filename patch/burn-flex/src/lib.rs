//! Gridlane's back end, under the names that Burn knows for its own.

/// The back end that `Device::flex()` gets.
pub type Flex = gridlane_burn::Fused;

/// Its devices.
pub type FlexDevice = gridlane_burn::Device;

/// The real `FlexDevice` is a unit struct, so Burn also uses its name as a value.
#[allow(non_upper_case_globals)]
pub const FlexDevice: FlexDevice = FlexDevice::DEFAULT;

/// What `burn-signal` calls.
pub mod ops {
    /// One function serves each type of float.
    pub mod fft {
        pub use gridlane_burn::{
            irfft as irfft_bf16, irfft as irfft_f16, irfft as irfft_f32, irfft as irfft_f64,
        };
        pub use gridlane_burn::{
            rfft as rfft_bf16, rfft as rfft_f16, rfft as rfft_f32, rfft as rfft_f64,
        };
    }
}
