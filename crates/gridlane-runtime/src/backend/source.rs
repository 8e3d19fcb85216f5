//! A kernel in a device's own language.

use super::DeviceProperties;
use crate::Error;

/// The language of a [`Source`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// CUDA C++, for `cuda` devices.
    Cuda,
    /// WGSL, for `wgpu` devices.
    Wgsl,
}

/// A kernel in a device's own language.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Source {
    /// What it is written in.
    pub language: Language,
    /// The whole program.
    pub text: String,
    /// The name of the kernel in it.
    pub entry: String,
    /// The units on each axis of a cube. One unit, until it is set.
    pub cube_dim: [u32; 3],
    /// CUDA's dynamic shared memory for each cube.
    pub shared_bytes: u32,
}

impl Source {
    fn new(language: Language, text: String, entry: String) -> Self {
        Self {
            language,
            text,
            entry,
            cube_dim: [1; 3],
            shared_bytes: 0,
        }
    }

    /// An `extern "C" __global__` function. It takes a pointer for each buffer, and then the scalars.
    pub fn cuda(text: impl Into<String>, entry: impl Into<String>) -> Self {
        Self::new(Language::Cuda, text.into(), entry.into())
    }

    /// A `@compute` entry point.
    pub fn wgsl(text: impl Into<String>, entry: impl Into<String>) -> Self {
        Self::new(Language::Wgsl, text.into(), entry.into())
    }

    /// Sets [`shared_bytes`](Self::shared_bytes).
    #[must_use]
    pub fn with_shared_bytes(self, shared_bytes: u32) -> Self {
        Self {
            shared_bytes,
            ..self
        }
    }

    /// What a back end answers if this is not its language.
    #[doc(hidden)]
    pub fn wrong_device(&self, device: &DeviceProperties) -> Error {
        let (language, family) = match self.language {
            Language::Cuda => ("CUDA C++", "cuda"),
            Language::Wgsl => ("WGSL", "wgpu"),
        };
        let reason = format!(
            "it is written in {language}, which `{}` does not run; open a `{family}` device",
            device.id
        );
        Error::unsupported(&self.entry, reason)
    }
}
