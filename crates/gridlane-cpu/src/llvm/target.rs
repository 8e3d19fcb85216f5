//! The processor that code is made for.

use std::env::consts::ARCH;

use super::api::{Ref, c_string};
use super::{Llvm, LlvmError, Result, guard};

const SSE2: &str = "+sse,+sse2";
const AVX2: &str = "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt";
const AVX512: &str = "+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl";

/// A processor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub(super) triple: String,
    pub(super) cpu: String,
    /// As LLVM writes them: `+avx2,-avx512f`.
    pub(super) features: String,
    runs_here: bool,
}

impl Target {
    /// Whether it has a feature, by LLVM's name: `avx2`, `avx512f`, `fma`, `neon`.
    pub(crate) fn has(&self, feature: &str) -> bool {
        self.enabled().any(|name| name == feature)
    }

    pub(crate) fn is_x86(&self) -> bool {
        self.triple.starts_with("x86_64")
    }

    /// The width of its widest vector registers.
    pub(crate) fn vector_bits(&self) -> u32 {
        if self.has("avx512f") {
            512
        } else if self.has("avx2") {
            256
        } else {
            128
        }
    }

    /// Whether this machine can execute its code.
    pub(crate) fn runs_here(&self) -> bool {
        self.runs_here
    }

    fn enabled(&self) -> impl Iterator<Item = &str> {
        self.features.split(',').filter_map(|f| f.strip_prefix('+'))
    }
}

impl Llvm {
    /// This machine's own processor, or a baseline by name.
    pub(crate) fn target(&self, name: Option<&str>) -> Result<Target> {
        let _inside = guard::enter()?;
        let host = self.host();
        let name = name.filter(|name| !name.is_empty()).unwrap_or("native");
        let refuse = |reason| LlvmError::Target {
            name: name.to_owned(),
            reason,
        };
        let (arch, cpu, features) = match name {
            "native" => return self.back_end(&host.triple).map(|_| host).map_err(refuse),
            "sse2" | "x86-64" => ("x86_64", "x86-64", SSE2.to_owned()),
            "avx2" | "haswell" => ("x86_64", "haswell", [SSE2, AVX2].join(",")),
            "avx512" => ("x86_64", "x86-64-v4", [SSE2, AVX2, AVX512].join(",")),
            "neon" | "aarch64" => ("aarch64", "generic", "+neon".to_owned()),
            _ => {
                let known = "the targets are native, sse2, avx2, avx512 and neon";
                return Err(refuse(known.to_owned()));
            }
        };
        let triple = if arch == ARCH {
            host.triple.clone()
        } else {
            format!("{arch}-unknown-linux-gnu")
        };
        self.back_end(&triple).map_err(refuse)?;
        let mut target = Target {
            triple,
            cpu: cpu.to_owned(),
            features,
            ..host
        };
        let runs_here = arch == ARCH && target.enabled().all(|feature| host.has(feature));
        target.runs_here = runs_here;
        Ok(target)
    }

    fn host(&self) -> Target {
        let api = &self.api;
        // SAFETY: each call takes nothing and returns a string for the caller to free.
        let [triple, cpu, mut features] = unsafe {
            [
                api.LLVMGetDefaultTargetTriple,
                api.LLVMGetHostCPUName,
                api.LLVMGetHostCPUFeatures,
            ]
            .map(|get| api.take_message(get()))
        };
        // On some systems LLVM lists no features, and leaves them to the processor's name.
        if features.is_empty() && cfg!(target_arch = "aarch64") {
            features.push_str("+neon");
        }
        Target {
            triple,
            cpu,
            features,
            runs_here: true,
        }
    }

    /// The code generator for `triple`, if this LLVM was built with it.
    pub(super) fn back_end(&self, triple: &str) -> Result<Ref, String> {
        let triple = c_string(triple)?;
        let (mut back_end, mut message) = (Ref::NULL, std::ptr::null_mut());
        // SAFETY: the arguments are valid for the call, and any message is ours to free.
        unsafe {
            let failed =
                (self.api.LLVMGetTargetFromTriple)(triple.as_ptr(), &mut back_end, &mut message);
            self.api.status(failed != 0, message).map(|()| back_end)
        }
    }
}
