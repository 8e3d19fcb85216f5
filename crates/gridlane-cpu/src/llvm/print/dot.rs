//! The instructions for dot products, whose intrinsics take one register at a time.

use gridlane_lanes::vector::{Dot, Elem, Reg};

use super::Printer;
use super::text::Ll;

impl Printer<'_> {
    pub(super) fn dot(&mut self, how: Dot, args: [Reg; 3]) -> Reg {
        let lanes = args[0].ty.lanes;
        if lanes * 32 <= self.dialect.vector_bits {
            return self.dot_of_registers(how, args);
        }
        let [low, high] = [0..lanes / 2, lanes / 2..lanes].map(|half| {
            let args = args.map(|arg| self.text.shuffle(arg, arg, half.clone()));
            self.dot(how, args)
        });
        self.text.shuffle(low, high, 0..lanes)
    }

    fn dot_of_registers(&mut self, how: Dot, [a, b, sum]: [Reg; 3]) -> Reg {
        let bits = 32 * sum.ty.lanes;
        let width = (bits / 256) as usize;
        let (name, factors, result) = match how {
            Dot::BytePairs => {
                let names = [
                    "ssse3.pmadd.ub.sw.128",
                    "avx2.pmadd.ub.sw",
                    "avx512.pmaddubs.w.512",
                ];
                (format!("x86.{}", names[width]), Elem::I8, Elem::I16)
            }
            Dot::ShortPairs => {
                let names = ["sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"];
                (format!("x86.{}", names[width]), Elem::I16, Elem::I32)
            }
            // From release 22 it takes bytes, and LLVM's parser converts this form.
            Dot::Mixed => (format!("x86.avx512.vpdpbusd.{bits}"), Elem::I32, Elem::I32),
            Dot::Signed => ("aarch64.neon.sdot.v4i32.v16i8".into(), Elem::I8, Elem::I32),
            Dot::Unsigned => ("aarch64.neon.udot.v4i32.v16i8".into(), Elem::I8, Elem::I32),
        };
        let [a, b] = [a, b].map(|it| self.recast(it, factors));
        let sum = self.recast(sum, result);
        let adds = !matches!(how, Dot::BytePairs | Dot::ShortPairs);
        let args = &[sum, a, b][usize::from(!adds)..];
        let call = self.text.intrinsic(&name, &[], Some(sum.ty), args);
        let mut total = self.text.define(sum.ty, format_args!("{call}"));
        if !adds {
            total = self.text.op("add", sum, total);
        }
        self.recast(total, Elem::I32)
    }

    /// The same bytes as a vector of other elements.
    pub(super) fn recast(&mut self, a: Reg, to: Elem) -> Reg {
        let ty = to.times(a.ty.lanes * a.ty.elem.bits() / to.bits());
        (self.text).define(ty, format_args!("bitcast {} to {}", Ll(a), Ll(ty)))
    }
}
