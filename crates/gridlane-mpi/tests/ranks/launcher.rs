//! Starts the current test as a job.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use gridlane::Client;
use gridlane_mpi::{Result, World};

const IN_JOB: &str = "GRIDLANE_TEST_IN_JOB";
const PASSED: &str = "every rank has passed";
/// After this, the launcher ends a job that hangs.
const PATIENCE: Duration = Duration::from_secs(240);

/// Open MPI's settings for more ranks than cores, over shared memory and loopback alone. Containers
/// often forbid reading another process's memory. Other libraries ignore all this.
const OPEN_MPI: [(&str, &str); 9] = [
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("OMPI_MCA_plm", "isolated"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
];

pub struct Outcome {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

/// Whether this process is a rank.
pub fn in_job() -> bool {
    std::env::var_os(IN_JOB).is_some()
}

/// Runs the current test on `ranks` ranks. A job that hangs fails the test.
pub fn launch(ranks: usize, variables: &[(&str, &str)]) -> Outcome {
    let thread = std::thread::current();
    let test = thread.name().expect("tests run on named threads");
    // Jobs that start together race to make Open MPI's folder, unless each has its own.
    let folder = std::env::temp_dir()
        .join(format!("gridlane-{}-{:?}", std::process::id(), thread.id()).replace(['(', ')'], ""));
    std::fs::create_dir_all(&folder).unwrap();
    let mut command = Command::new("mpirun");
    command
        .args(["-n", &ranks.to_string()])
        .arg(std::env::current_exe().unwrap())
        .args([
            test,
            "--exact",
            "--nocapture",
            "--quiet",
            "--test-threads=2",
        ])
        .envs(OPEN_MPI.iter().chain(variables).copied())
        .env("OMPI_MCA_orte_tmpdir_base", &folder)
        .env("MPIEXEC_TIMEOUT", PATIENCE.as_secs().to_string())
        .env(IN_JOB, "1")
        .stdin(Stdio::null());
    #[cfg(unix)]
    // SAFETY: the call has no arguments, and cannot fail.
    if unsafe { libc::geteuid() } == 0 {
        command.env("OMPI_ALLOW_RUN_AS_ROOT", "1");
        command.env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    }
    let start = Instant::now();
    let output = command
        .output()
        .expect("cannot start `mpirun`; scripts/test installs it");
    let _ = std::fs::remove_dir_all(folder);
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    // The harness shows this only if the test fails.
    println!(
        "{ranks} ranks, {variables:?}: {}\n{stdout}\n{stderr}",
        output.status
    );
    assert!(start.elapsed() < PATIENCE, "the job hung");
    Outcome {
        succeeded: output.status.success(),
        stdout,
        stderr,
    }
}

/// Ends a rank with nothing more on its standard output.
pub fn exit(code: i32) -> ! {
    std::io::stdout().flush().unwrap();
    std::process::exit(code)
}

/// Runs `body` on each rank of a job of each size.
pub fn on_ranks(sizes: &[usize], body: impl FnOnce(&mut World) -> Result<()>) {
    if in_job() {
        let mut world = World::init().unwrap();
        body(&mut world).unwrap();
        world.barrier().unwrap();
        println!("{PASSED} of {}", world.size());
        return;
    }
    for &ranks in sizes {
        let job = launch(ranks, &[]);
        let passed = job.stdout.matches(&format!("{PASSED} of {ranks}")).count();
        assert!(job.succeeded && passed == ranks);
    }
}

/// This rank's device of a kind, and no stand-in.
pub fn open(world: &World, device: &str) -> Result<Client> {
    let client = world.open(device)?;
    assert!(client.properties().id.starts_with(device), "{client:?}");
    Ok(client)
}
