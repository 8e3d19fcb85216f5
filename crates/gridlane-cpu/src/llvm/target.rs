//! A target in LLVM's terms.

use super::Llvm;
use super::api::{Ref, c_string};
use crate::target::{InstructionSet, Target};

const SSE2: &str = "+sse,+sse2";
const AVX2: &str = "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt";
const AVX512: &str = "+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl";

impl Llvm {
    /// The processor's name, and its features.
    pub(super) fn processor(&self, target: Target) -> [String; 2] {
        let (cpu, features) = match target.set {
            InstructionSet::Sse2 => ("x86-64", SSE2.to_owned()),
            InstructionSet::Avx2 => ("haswell", [SSE2, AVX2].join(",")),
            InstructionSet::Avx512 => ("x86-64-v4", [SSE2, AVX2, AVX512].join(",")),
            InstructionSet::Neon => ("generic", "+neon".to_owned()),
        };
        let tuning = match target.set {
            InstructionSet::Sse2 => "",
            // Windows and macOS keep this register for themselves.
            InstructionSet::Neon => "+reserve-x18",
            // Where LLVM thinks gathers slow, what it makes of them instead is slower, with a branch a lane.
            _ => "+fast-gather",
        };
        let [cpu, more] = match target.native {
            Some(_) => self.host(),
            None => [cpu.to_owned(), String::new()],
        };
        let mut features = vec![&*features, &more, tuning];
        features.retain(|it| !it.is_empty());
        [cpu, features.join(",")]
    }

    fn host(&self) -> [String; 2] {
        let api = &self.api;
        // SAFETY: each call takes nothing and returns a string for the caller to free.
        unsafe {
            [api.LLVMGetHostCPUName, api.LLVMGetHostCPUFeatures].map(|get| api.take_message(get()))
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
