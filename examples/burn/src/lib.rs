//! The models of the example programs. They are plain Burn, and name no back end.

pub mod cnn;
pub mod mini_lm;
pub mod shapes;

#[cfg(all(doctest, feature = "remote"))]
#[doc = include_str!("../../../docs/burn.md")]
mod manual {}
