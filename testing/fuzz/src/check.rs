//! Runs one case on engines directly, with no client, so that stray writes and dirty scratch can be arranged and seen.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{fs, io};

use gridlane_ir::{Expr, FaultKind, Kernel, MathFn2};
use gridlane_lower::expand::maths;
use gridlane_runtime::host::{Call, Engine, Program};
use gridlane_runtime::{Error, Settings};

use crate::guarded::Guarded;
use crate::{Case, Data, Sample, Strain};

/// What is compared with the interpreter's run of the kernel as built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The interpreter on the finished kernel, which tests the passes.
    Passes,
    /// The sanitizer on the finished kernel, which must raise no alarm.
    Sanitizer,
    /// The launch proof, whose claims the interpreter asserts.
    Proof,
    /// The CPU device.
    Cpu,
}

/// The buffers after a launch, or its fault.
pub type Outcome = Result<Vec<Data>, Error>;

/// Says how a subject differs from the interpreter on this case, if one does. A refusal is such a difference.
pub fn check(case: &Case, subjects: &[Subject]) -> Result<(), String> {
    let finished = Arc::new(
        case.generate()
            .builder
            .finish()
            .map_err(|error| format!("the kernel is refused: {error}"))?,
    );
    if subjects.is_empty() {
        return Ok(());
    }
    let (samples, expected) = reference(case)?;
    if subjects.contains(&Subject::Cpu) {
        crate::choices::check_owners(&finished, &samples[0])
            .map_err(|why| format!("Cpu: {why}"))?;
    }
    for &subject in subjects {
        let settings = settings(&samples[0])?.with_sanitize(subject == Subject::Sanitizer);
        let outcomes = match subject {
            Subject::Proof => {
                let kernel = with_maths_expanded(Kernel::clone(&finished))?;
                crate::proof::check(&kernel, &samples).map_err(|why| format!("Proof: {why}"))?;
                continue;
            }
            #[cfg(not(target_family = "wasm"))]
            Subject::Cpu if case.seed % 5 == 3 && settings.cpu_target.is_none() => run(
                gridlane_cpu::rehearsal(&settings, ["avx512", "neon"][case.seed as usize % 2]),
                &finished,
                &samples,
                case.seed,
            ),
            #[cfg(not(target_family = "wasm"))]
            Subject::Cpu => run(
                gridlane_cpu::engine(&with_target_for(case.seed, settings)),
                &finished,
                &samples,
                case.seed,
            ),
            _ => run(
                gridlane_interpreter::engine(&settings),
                &with_maths_expanded(Kernel::clone(&finished))?,
                &samples,
                case.seed,
            ),
        };
        outcomes
            .and_then(|outcomes| compare_all(&samples[0].strains, &expected, &outcomes))
            .map_err(|difference| format!("{subject:?}: {difference}"))?;
    }
    Ok(())
}

/// The launch as generated and then under each strain, and what the interpreter makes of each.
pub(crate) fn reference(case: &Case) -> Result<(Vec<Sample>, Vec<Outcome>), String> {
    let (built, sample) = (case.generate().builder.finish_as_built(), case.generate());
    let kernel =
        with_maths_expanded(built.map_err(|error| format!("the generator is wrong: {error}"))?)?;
    let strained = (sample.strains.clone().into_iter()).map(|it| it.apply(case.generate()));
    let samples = Vec::from_iter([sample].into_iter().chain(strained));
    let engine = gridlane_interpreter::engine(&settings(&samples[0])?);
    let outcomes = run(engine, &kernel, &samples, 0)?;
    let is_foreseen = |error: &&Error| matches!(error, Error::Fault(_)) && kernel.options.checked;
    let mut errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    match errors.find(|error| !is_foreseen(error)) {
        Some(error) => Err(format!("the generator is wrong: {error}")),
        None => Ok((samples, outcomes)),
    }
}

fn compare_all(
    strains: &[Strain],
    expected: &[Outcome],
    outcomes: &[Outcome],
) -> Result<(), String> {
    compare(&expected[0], &outcomes[0])?;
    for (strain, pair) in strains.iter().zip(expected.iter().zip(outcomes).skip(1)) {
        match pair {
            (Err(Error::Fault(right)), Err(Error::Fault(found)))
                if expected[0].is_ok()
                    && strain.has_one_fault()
                    && right.details != found.details =>
            {
                Err(format!("{found}, not {:?}", right.details))
            }
            (expected, outcome) => compare(expected, outcome),
        }
        .map_err(|difference| format!("with {strain:?}: {difference}"))?;
    }
    Ok(())
}

pub(crate) fn settings(sample: &Sample) -> Result<Settings, String> {
    let mut settings = Settings::from_env().map_err(|error| error.to_string())?;
    settings.cache = None;
    (settings.plane_dim, settings.fuse, settings.sanitize) = (sample.plane_dim, false, false);
    Ok(settings)
}

/// Unless the environment names a target, seeds take turns among those that this processor can run.
#[cfg(not(target_family = "wasm"))]
fn with_target_for(seed: u64, mut settings: Settings) -> Settings {
    #[cfg(target_arch = "x86_64")]
    let avx2 = if is_x86_feature_detected!("avx512f") {
        "avx2"
    } else {
        "native"
    };
    #[cfg(target_arch = "x86_64")]
    let targets = ["native", avx2, avx2, "native", "sse2"];
    #[cfg(not(target_arch = "x86_64"))]
    let targets = ["native"];
    settings
        .cpu_target
        .get_or_insert_with(|| targets[(seed % targets.len() as u64) as usize].to_owned());
    settings
}

/// Gives the interpreter the CPU's own approximations, so that the two agree to the bit. The remainder is exact anyway.
fn with_maths_expanded(kernel: Kernel) -> Result<Arc<Kernel>, String> {
    let expanded = kernel.expand(|builder, expr, ty| match expr {
        Expr::Math2(MathFn2::Rem, ..) => None,
        _ => maths::expand(builder, expr, ty),
    });
    expanded
        .map(Arc::new)
        .map_err(|error| format!("expanding maths: {error}"))
}

/// Says how an outcome differs from the expected one, if it does.
pub fn compare(expected: &Outcome, outcome: &Outcome) -> Result<(), String> {
    match (expected, outcome) {
        (Ok(expected), Ok(buffers)) => {
            expected
                .iter()
                .zip(buffers)
                .enumerate()
                .try_for_each(|(binding, (expected, data))| {
                    let pairs = expected.elements.iter().zip(&data.elements).enumerate();
                    let wrong: Vec<_> = pairs.filter(|&(_, (&a, &b))| !data.same(a, b)).collect();
                    let shown: Vec<_> = wrong
                        .iter()
                        .take(4)
                        .map(|(at, (a, b))| format!("[{at}] is {b:#x}, not {a:#x}"))
                        .collect();
                    match wrong.len() {
                        0 => Ok(()),
                        count => Err(format!(
                            "{count} of the {} {}s in buffer {binding} differ: {}",
                            data.elements.len(),
                            data.ty,
                            shown.join("; ")
                        )),
                    }
                })
        }
        // Several units may fault, and a device may report any of them.
        (Err(_), Err(Error::Fault(fault)))
            if fault.kind == FaultKind::IndexOutOfRange && fault.details[0] < fault.details[1] =>
        {
            Err(format!("impossible details: {fault}"))
        }
        (Err(_), Err(Error::Fault(_))) => Ok(()),
        (Err(fault), Ok(_)) => Err(format!("missed a fault: {fault}")),
        (_, Err(error)) => Err(format!("unexpected error: {error}")),
    }
}

fn dump(folder: &Path, listings: Vec<(&str, String)>) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    (listings.into_iter())
        .try_for_each(|(kind, text)| fs::write(folder.join("random").with_extension(kind), text))
}

/// `seed` decides the buffers' alignment, what the scratch holds, and how the cubes are cut into runs.
pub(crate) fn run(
    engine: Result<impl Engine, Error>,
    kernel: &Arc<Kernel>,
    samples: &[Sample],
    seed: u64,
) -> Result<Vec<Outcome>, String> {
    let program = engine
        .and_then(|engine| engine.compile(kernel))
        .map_err(|error| error.to_string())?;
    if let Some(folder) = settings(&samples[0])?.dump {
        dump(&folder, program.listings()).map_err(|error| format!("GRIDLANE_DUMP: {error}"))?;
    }
    let mut rng = fastrand::Rng::with_seed(seed);
    (samples
        .iter()
        .map(|sample| launch(&*program, kernel, sample, rng.fork())))
    .collect()
}

fn launch(
    program: &dyn Program,
    kernel: &Kernel,
    sample: &Sample,
    mut rng: fastrand::Rng,
) -> Result<Outcome, String> {
    let place = |data: &Data| Guarded::new(&data.to_bytes(), data.ty.bytes() as usize, &mut rng);
    let mut buffers: Vec<_> = sample.buffers.iter().map(place).collect();
    let mut scratch = Guarded::new(&vec![rng.u8(..); program.scratch_bytes()], 64, &mut rng);
    let slices: Vec<_> = buffers.iter_mut().map(Guarded::slice).collect();
    let faulted = AtomicBool::new(false);
    let mut call = Call::new(&slices, &sample.scalars, sample.cube_count, &faulted);
    if rng.usize(..3) > 0 {
        // SAFETY: the arguments are the kernel's, and ours alone.
        call.proved = unsafe { program.prove(&call, u64::MAX) };
    }
    let cubes = sample.cube_count.iter().product::<u32>().into();
    let cut = if program.splits() && rng.usize(..3) > 0 {
        rng.u64(..cubes)
    } else {
        0
    };
    let outcome = [cut..cubes, 0..cut]
        .into_iter()
        .filter(|run| !run.is_empty())
        .try_for_each(|run| {
            // SAFETY: the arguments are the kernel's, aligned and ours alone. An unchecked kernel is given to another engine
            // only once the interpreter, which makes every check, has run it with no fault.
            unsafe { program.run(&call, run, scratch.slice().ptr) }
        });
    scratch.contents().ok_or("wrote outside the scratch")?;
    let mut after = Vec::new();
    for (binding, ((_, info), (before, buffer))) in kernel
        .buffers()
        .zip(sample.buffers.iter().zip(&buffers))
        .enumerate()
    {
        let data = before.with_bytes(
            buffer
                .contents()
                .ok_or(format!("wrote outside buffer {binding}"))?,
        );
        if !info.access.writes && data.elements != before.elements {
            return Err(format!(
                "changed buffer {binding}, which the kernel does not write"
            ));
        }
        after.push(data);
    }
    Ok(outcome.map(|()| after))
}
