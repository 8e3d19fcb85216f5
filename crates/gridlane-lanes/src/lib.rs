//! Lays a kernel's units on SIMD lanes. Nothing here is a stable interface.
//!
//! A kernel goes through `prepare` (rewrites of the IR), `plan` (the layout of units on lanes, the
//! shape of each value, the split at barriers) and `emit`, which gives a [`vector::Module`]. A code
//! generator only has to print that. Nothing here knows which one will.

#![forbid(unsafe_code)]

pub mod abi;
mod emit;
mod interior;
mod plan;
mod prepare;
mod remark;
pub mod vector;

use gridlane_ir::{Kernel, KernelError, with_stack_for};

pub use interior::Cubes;
use interior::Version;
use plan::Facts;
pub use plan::{Dots, Layout, Machine, Prover};
pub use remark::{Choice, Remark};

/// Changes with this crate's source. A cache of what it helped to make is keyed by it.
pub const SOURCE_HASH: &str = env!("GRIDLANE_SOURCE_HASH");

/// Why a kernel was not lowered.
#[derive(Debug)]
pub enum Error {
    /// It is beyond a limit, or a pass has gone wrong.
    Kernel(KernelError),
    /// `has_room` denied this many bytes.
    NoRoom(u64),
}

/// A kernel as vector code for one kind of processor, and its [`prover`]. Before it takes much memory, it asks `has_room`.
///
/// # Errors
/// If the kernel grows too large, or there is no room.
pub fn lower(
    kernel: &Kernel,
    machine: &Machine,
    has_room: fn(u64) -> bool,
) -> Result<(vector::Module, Prover), Error> {
    with_plan(kernel, machine, has_room, |general, version, prover| {
        let facts = version.map(|it| {
            (
                Facts::of(&it.kernel, general.machine, &it.exact_casts),
                it.merged,
            )
        });
        let interior = facts.as_ref().map(|(facts, merged)| (facts, *merged));
        let module = emit::emit(general, interior, &prover, has_room)?;
        if cfg!(debug_assertions)
            && let Err(message) = module.verify()
        {
            panic!("the vector IR of `{}` is malformed: {message}", kernel.name);
        }
        Ok((module, prover))
    })
}

/// What tells which careful code each launch of a [lowered](lower) kernel needs.
///
/// # Errors
/// As for `lower`.
pub fn prover(
    kernel: &Kernel,
    machine: &Machine,
    has_room: fn(u64) -> bool,
) -> Result<Prover, Error> {
    with_plan(kernel, machine, has_room, |_, _, prover| Ok(prover))
}

fn with_plan<T: Send>(
    kernel: &Kernel,
    machine: &Machine,
    has_room: fn(u64) -> bool,
    work: impl FnOnce(&Facts<'_>, Option<&Version>, Prover) -> Result<T, Error> + Send,
) -> Result<T, Error> {
    // Straightening early exits adds some levels of its own.
    with_stack_for(kernel.body.depth() * 2, || {
        let bytes = prepare::room_to_prepare(kernel);
        if !has_room(bytes) {
            return Err(Error::NoRoom(bytes));
        }
        let machine = &Machine {
            is_seen: prepare::sees_planes(kernel),
            ..machine.clone()
        };
        let prepared = prepare::prepare(kernel, machine).map_err(Error::Kernel)?;
        let general = Facts::of(&prepared, machine, &[]);
        let (interior, version) = plan::interior(&general).unzip();
        let claims = interior.zip(version.as_ref().map(|it| it.merged));
        work(
            &general,
            version.as_ref(),
            Prover::new(&prepared, machine, claims),
        )
    })
}
