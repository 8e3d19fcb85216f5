//! A kernel in a device's own language.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::DeviceProperties;
use crate::Error;

/// The language of a [`Source`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// CUDA C++, for `cuda` devices.
    Cuda,
    /// WGSL, for `wgpu` devices, and with the feature `wgsl` for all others too.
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
    pub(crate) file: Option<String>,
    /// Each with the bits of its value.
    pub(crate) overrides: Vec<(String, u64)>,
    pub(crate) formats: Vec<(String, String)>,
}

impl Source {
    fn new(language: Language, text: String, entry: String) -> Self {
        Self {
            language,
            text: text.trim_start_matches('\u{feff}').to_owned(),
            entry,
            cube_dim: [1; 3],
            shared_bytes: 0,
            file: None,
            overrides: Vec::new(),
            formats: Vec::new(),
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

    /// Sets what errors and reports call a WGSL text, such as the path of its file.
    #[must_use]
    pub fn with_file(self, file: impl Into<String>) -> Self {
        Self {
            file: Some(file.into()),
            ..self
        }
    }

    /// Gives a value to one of WGSL's `override` constants, by its name or its `@id`. A `bool` takes 0 or 1.
    #[must_use]
    pub fn with_override(mut self, name: impl Into<String>, value: impl Into<f64>) -> Self {
        self.overrides.push((name.into(), value.into().to_bits()));
        self
    }

    /// Says how the texels of a `texture_2d` are stored, as in `"rgba8unorm"`. Until then, each has four numbers of 32 bits.
    #[must_use]
    pub fn with_texture_format(
        mut self,
        name: impl Into<String>,
        format: impl Into<String>,
    ) -> Self {
        self.formats.push((name.into(), format.into()));
        self
    }

    #[doc(hidden)]
    pub fn overrides(&self) -> Vec<(String, f64)> {
        Vec::from_iter(
            self.overrides
                .iter()
                .map(|(name, bits)| (name.clone(), f64::from_bits(*bits))),
        )
    }

    /// A shader's text fixes the size of its cubes.
    #[doc(hidden)]
    pub fn check_cube_dim(&self, own: [u32; 3]) -> Result<(), String> {
        match [own, [1; 3]].contains(&self.cube_dim) {
            true => Ok(()),
            false => Err(format!(
                "its `@workgroup_size` is {own:?}, not {:?}; leave `with_cube_dim` out",
                self.cube_dim
            )),
        }
    }

    /// What a back end answers if this is not its language.
    #[doc(hidden)]
    pub fn wrong_device(&self, device: &DeviceProperties) -> Error {
        let (language, remedy) = match self.language {
            Language::Cuda => ("CUDA C++", "open a `cuda` device"),
            Language::Wgsl => (
                "WGSL",
                "open a `wgpu` device, or turn on the feature `wgsl`",
            ),
        };
        let reason = format!(
            "it is written in {language}, which `{}` does not run; {remedy}",
            device.id
        );
        Error::unsupported(&self.entry, reason)
    }
}
