//! Has the interpreter judge the launch proof, by asserting all that the proof claims.

use std::sync::Arc;

use gridlane_ir::{CompareOp, Expr, FaultKind, Inst, Kernel, Loc, Op, Ty, Value, Values};
use gridlane_lower::{Capabilities, Proof, Risks, Sizes, is_long};
use gridlane_runtime::Error;

use crate::Sample;
use crate::check::{run, settings};

const FALSE_CLAIM: &str = "the proof is wrong";

/// What must be true, and the value that it is about.
type Claim = (Expr, Value);

/// Says which claim about which of these launches does not hold, if one does not.
pub(crate) fn check(kernel: &Kernel, samples: &[Sample]) -> Result<(), String> {
    let mut settings = settings(&samples[0])?;
    let plane_dim = *settings.plane_dim.get_or_insert(8);
    let target = Capabilities {
        plane_dim,
        narrows_every_long: true,
        ..Capabilities::COMPLETE
    };
    let proof = Proof::derive(kernel.clone(), &target);
    samples.chunks(1).try_for_each(|launch| {
        let extent = |data: &crate::Data| (0, data.to_bytes().len() as u64);
        let risks = proof.risks(Sizes {
            cubes: Some(launch[0].cube_count),
            buffers: &Vec::from_iter(launch[0].buffers.iter().map(extent)),
            scalars: &launch[0].scalars,
        });
        let asserted = Arc::new(with_claims(kernel.clone(), &risks));
        match run(
            gridlane_interpreter::engine(&settings),
            &asserted,
            launch,
            0,
        )?
        .remove(0)
        {
            Err(Error::Fault(fault)) if fault.kind == FaultKind::Assertion(FALSE_CLAIM.into()) => {
                Err(format!("{FALSE_CLAIM} about value {}", fault.details[0]))
            }
            _ => Ok(()),
        }
    })
}

fn with_claims(mut kernel: Kernel, risks: &Risks) -> Kernel {
    let mut body = std::mem::take(&mut kernel.body);
    body.for_each_region_mut(|region| {
        for mut inst in std::mem::take(&mut region.insts) {
            let is_proved = |site| kernel.enforces(site) && !risks.may_fail(site);
            let (loc, results) = (inst.loc, inst.results.clone());
            let before = match inst.op {
                Op::CheckIndex { site, index, len } if is_proved(site) => {
                    Some((Expr::Compare(CompareOp::Lt, index, len), index))
                }
                Op::Require { site, cond, .. } if is_proved(site) => {
                    Some((Expr::Bitcast(cond), cond))
                }
                _ => None,
            };
            region
                .insts
                .extend(assertions(&mut kernel, Vec::from_iter(before), loc));
            if let Op::Loop { params, body, .. } = &mut inst.op {
                let claims = narrow(&mut kernel, risks, params);
                body.insts
                    .splice(0..0, assertions(&mut kernel, claims, loc));
            }
            region.insts.push(inst);
            let claims = narrow(&mut kernel, risks, &results);
            region.insts.extend(assertions(&mut kernel, claims, loc));
        }
    });
    kernel.body = body;
    kernel
}

/// The claims that those of these values fit in 32 bits which are said to.
fn narrow(kernel: &mut Kernel, risks: &Risks, values: &[Value]) -> Vec<Claim> {
    let mut claims = Vec::new();
    for &value in values {
        let ty = kernel.ty(value);
        if is_long(ty) && !risks.may_have_high_bits(value) {
            let [least, most] = [0, u32::MAX.into()].map(|bits| kernel.constant(ty, bits));
            let bounds = [(least, value), (value, most)];
            claims.extend(bounds.map(|(a, b)| (Expr::Compare(CompareOp::Le, a, b), value)));
        }
    }
    claims
}

fn assertions(kernel: &mut Kernel, claims: Vec<Claim>, loc: Loc) -> Vec<Inst> {
    let mut insts = Vec::new();
    for (claim, about) in claims {
        let cond = kernel.new_value(Ty::Bool);
        let require = Op::Require {
            site: kernel.new_site_at(FaultKind::Assertion(FALSE_CLAIM.into()), loc),
            cond,
            details: [kernel.constant(Ty::Usize, about.index() as u64); 2],
            values: Default::default(),
        };
        let ops = [
            (Op::Pure(claim), Values::from_slice(&[cond])),
            (require, Values::new()),
        ];
        insts.extend(ops.map(|(op, results)| Inst { op, results, loc }));
    }
    insts
}
