//! Checks a range of seeds, and shrinks and prints each kernel that fails.
//!
//! Kernels run in a child process, so that a crash or a hang in compiled code is a failure like any other.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::process::{Child, Command, ExitCode, Stdio};
use std::str::FromStr;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use clap::Parser;
use gridlane_fuzz::{Case, Subject, check, choices, shrink};
use gridlane_lanes::Choice;

/// Compares the CPU device with the interpreter on seeded random kernels.
///
/// `GRIDLANE_LLVM` and `GRIDLANE_DUMP` apply. Unless `GRIDLANE_CPU_TARGET` is set, the seed picks the
/// target: modulo 5, 0 is native, 1 and 2 are avx2, and 4 is sse2; 3 is laid out for avx512 or neon.
#[derive(Parser)]
struct Options {
    /// Seeds to check, as FIRST..END, with another kind of kernel from 1000000 on; or one seed or shrunk case, which is printed too
    cases: Cases,
    /// Also compare the interpreter on the finished kernel
    #[arg(long)]
    passes: bool,
    /// Also run the sanitizer, which must raise no alarm
    #[arg(long)]
    sanitizer: bool,
    /// Also check what the launch proof claims for GPUs
    #[arg(long)]
    proof: bool,
    /// Leave the CPU out; alone, only check that no kernel is refused
    #[arg(long)]
    no_cpu: bool,
    /// Run nothing, but count the kernels in which the CPU's compiler makes each of its choices
    #[arg(long)]
    choices: bool,
    /// Only list the seeds that fail
    #[arg(long)]
    no_shrink: bool,
    /// Stop after this many failures
    #[arg(long, default_value = "1")]
    failures: NonZeroUsize,
    /// Be the child process
    #[arg(long, hide = true)]
    serve: bool,
}

impl Options {
    fn subjects(&self) -> Vec<Subject> {
        let all = [
            self.sanitizer.then_some(Subject::Sanitizer),
            self.passes.then_some(Subject::Passes),
            self.proof.then_some(Subject::Proof),
            (!self.no_cpu).then_some(Subject::Cpu),
        ];
        all.into_iter().flatten().collect()
    }
}

#[derive(Clone)]
enum Cases {
    Seeds(Range<u64>),
    One(Case),
}

impl FromStr for Cases {
    type Err = Box<dyn std::error::Error + Send + Sync>;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((first, end)) = text.split_once("..") else {
            return Ok(Self::One(text.parse()?));
        };
        match first.parse()?..end.parse()? {
            seeds if seeds.is_empty() => Err("the range has no seed in it".into()),
            seeds => Ok(Self::Seeds(seeds)),
        }
    }
}

/// With a plane of 64 forced on narrow registers, LLVM takes over 20 seconds on a few kernels.
const PATIENCE: Duration = Duration::from_secs(120);

/// Answers each line, a case, with a line that is empty if the case passes.
fn serve(subjects: &[Subject]) -> io::Result<()> {
    std::panic::set_hook(Box::new(|panic| {
        println!("{}", panic.to_string().replace('\n', " "))
    }));
    for line in io::stdin().lines() {
        let case = line?.parse().map_err(io::Error::other)?;
        if let Ok(verdict) = std::panic::catch_unwind(|| check(&case, subjects)) {
            println!("{}", verdict.err().unwrap_or_default().replace('\n', "\\n"));
        }
    }
    Ok(())
}

struct Worker {
    child: Child,
    answers: Receiver<String>,
}

impl Worker {
    fn start() -> io::Result<Worker> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(std::env::args_os().skip(1)).arg("--serve");
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (output, (sender, answers)) = (child.stdout.take(), channel());
        let lines = output
            .into_iter()
            .flat_map(|output| BufReader::new(output).lines().map_while(Result::ok));
        std::thread::spawn(move || lines.into_iter().try_for_each(|line| sender.send(line)));
        Ok(Worker { child, answers })
    }

    /// How the case fails, if it does.
    fn failure(&mut self, case: &Case) -> io::Result<Option<String>> {
        self.child
            .stdin
            .iter_mut()
            .try_for_each(|input| writeln!(input, "{case}"))?;
        let failure = match self.answers.recv_timeout(PATIENCE) {
            Ok(answer) if answer.is_empty() => return Ok(None),
            Ok(answer) if !answer.starts_with("panicked") => {
                return Ok(Some(answer.replace("\\n", "\n")));
            }
            Ok(panic) => panic,
            Err(RecvTimeoutError::Timeout) => format!("hung: no answer in {PATIENCE:?}"),
            Err(RecvTimeoutError::Disconnected) => format!("crashed: {}", self.child.wait()?),
        };
        *self = Worker::start()?;
        Ok(Some(failure))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn describe(case: &Case) {
    let sample = case.generate();
    println!(
        "cubes {:?}, plane width {:?}, scalars {:?}",
        sample.cube_count,
        sample.plane_dim,
        Inline(&sample.scalars)
    );
    for (binding, data) in sample.buffers.iter().enumerate() {
        let first = &data.elements[..data.elements.len().min(8)];
        println!(
            "buffer {binding}: {} {}s, from {:?}",
            data.elements.len(),
            data.ty,
            Inline(first)
        );
    }
    // A kernel that is refused is shown as the check on its barriers saw it.
    let refused = |_| {
        let mut kernel = case.generate().builder.finish_as_built()?;
        gridlane_ir::passes::optimise(&mut kernel);
        Ok::<_, gridlane_ir::KernelError>(kernel)
    };
    match sample.builder.finish().or_else(refused) {
        Ok(kernel) => println!("{kernel}"),
        Err(error) => println!("{error}"),
    }
}

/// Bits in hexadecimal, on one line.
struct Inline<'a>(&'a [u64]);

impl std::fmt::Debug for Inline<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "[{}]",
            self.0
                .iter()
                .map(|bits| format!("{bits:#x}"))
                .collect::<Vec<_>>()
                .join(", ")
        )
    }
}

fn report(worker: &mut Worker, case: Case, failure: &str) -> io::Result<()> {
    // Each try at a hang costs the whole wait.
    let deadline = Instant::now() + PATIENCE;
    let kind = |failure: &str| failure.split(':').next().map(str::to_owned);
    let still_fails = |case: &Case| {
        Instant::now() < deadline
            && worker
                .failure(case)
                .is_ok_and(|now| now.is_some_and(|now| kind(&now) == kind(failure)))
    };
    let small = shrink(case, still_fails);
    println!(
        "shrunk to {small}: {}",
        worker.failure(&small)?.unwrap_or_default()
    );
    describe(&small);
    Ok(())
}

fn count_choices(cases: impl Iterator<Item = Case>) -> io::Result<bool> {
    let mut counts: BTreeMap<_, _> = Choice::ALL.iter().map(|&choice| (choice, 0)).collect();
    for case in cases {
        for choice in choices(&case).map_err(io::Error::other)? {
            *counts.entry(choice).or_default() += 1;
        }
    }
    (counts.iter()).for_each(|(choice, count)| println!("{count:>7} {choice:?}"));
    Ok(true)
}

/// Whether every case passed.
fn run(options: Options) -> io::Result<bool> {
    let (mut worker, started) = (Worker::start()?, Instant::now());
    let (mut checked, mut failed) = (0, 0);
    let (one, seeds) = match options.cases.clone() {
        Cases::One(case) => (Some(case), 0..0),
        Cases::Seeds(seeds) => (None, seeds),
    };
    one.iter().for_each(describe);
    let cases = one.into_iter().chain(seeds.map(Case::new));
    if options.choices {
        return count_choices(cases);
    }
    for case in cases {
        checked += 1;
        if let Some(failure) = worker.failure(&case)? {
            println!("case {case}: {failure}");
            if !options.no_shrink && case.pruned.is_empty() {
                report(&mut worker, case, &failure)?;
            }
            failed += 1;
            if failed == options.failures.get() {
                break;
            }
        }
    }
    println!(
        "{checked} checked on {:?}, {failed} failed, in {:.1?}",
        options.subjects(),
        started.elapsed()
    );
    Ok(failed == 0)
}

fn main() -> ExitCode {
    let options = Options::parse();
    match if options.serve {
        serve(&options.subjects()).map(|()| true)
    } else {
        run(options)
    } {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("gridlane-fuzz: {error}");
            ExitCode::FAILURE
        }
    }
}
