//! A process that ends while another thread opens a device, compiles on it or uses it.
//!
//! `GRIDLANE_TEST_EXITS` sets how many processes each test starts.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use gridlane::{Client, Result};
use gridlane_conformance::open;

use super::kernels::{constant, hash};
use super::stopping::spin;
use gridlane_conformance::process::{is_child, run_child};

const SEED: &str = "GRIDLANE_TEST_SEED";
const STATUS: i32 = 42;
/// The steps of [`work`] that the exit may follow.
const STEPS: u64 = 5;

/// Compiles and runs new kernels, on one device after another, for ever.
fn work(device: &str, step: impl Fn()) -> Result<()> {
    let mut values = 0..;
    loop {
        step();
        let client = open(device);
        for value in values.by_ref().take(3) {
            step();
            let mut out = client.empty(1)?;
            constant(&client, &mut out, (value, 4), || ())?;
            assert_eq!(client.read(&out)?, [value]);
            hash(&client, None, &mut out, 50)?;
        }
    }
}

/// Writes to the C library's buffer, which only an orderly exit empties.
extern "C" fn say_goodbye() {
    // SAFETY: the format is a C string that takes no arguments.
    unsafe { libc::printf(c"goodbye".as_ptr()) };
}

fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler is a plain function that lives as long as the process.
    unsafe { libc::atexit(handler) };
}

/// Even seeds return from `main`, and odd ones exit from a thread that has not used Gridlane.
fn exit_under_a_worker(device: &'static str) {
    let Ok(seed) = std::env::var(SEED) else {
        let runs = std::env::var("GRIDLANE_TEST_EXITS").map_or(STEPS * 2, |it| it.parse().unwrap());
        return (0..runs).for_each(run_with_seed);
    };
    let seed: u64 = seed.parse().unwrap();
    at_exit(say_goodbye);
    let (tell, steps) = mpsc::channel();
    thread::spawn(move || work(device, || tell.send(()).unwrap_or(())).unwrap());
    (0..=seed / 2 % STEPS).for_each(|_| steps.recv().unwrap());
    // From 0.1 to 100 ms, since the steps differ that much in length.
    let micros = 100.0 * 1000f64.powf(fastrand::Rng::with_seed(seed).f64());
    thread::sleep(Duration::from_micros(micros as u64));
    if seed % 2 == 1 {
        std::process::exit(STATUS);
    }
}

fn run_with_seed(seed: u64) {
    let output = Command::new(std::env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
        .arg("--test-threads=2")
        .env(SEED, seed.to_string())
        .output()
        .unwrap();
    let status = if seed % 2 == 1 { STATUS } else { 0 };
    assert!(
        output.status.code() == Some(status)
            && output.stdout.ends_with(b"goodbye")
            && output.stderr.is_empty(),
        "seed {seed}: {output:?}"
    );
}

/// The handler is older than the libraries' destructors, so the worker cannot be let back in.
fn join_a_worker_in_an_exit_handler(device: &'static str) {
    static WORKER: Mutex<Option<JoinHandle<Result<()>>>> = Mutex::new(None);
    static GOES_ON: AtomicBool = AtomicBool::new(true);
    extern "C" fn join() {
        GOES_ON.store(false, SeqCst);
        let worker = WORKER.lock().unwrap().take().unwrap();
        let refusal = worker.join().unwrap().unwrap_err().to_string();
        assert!(refusal.contains("the process is exiting"), "{refusal}");
        eprint!("joined");
    }
    if !is_child() {
        return assert_eq!(run_child(&[]), "joined");
    }
    at_exit(join);
    let (tell, opened) = mpsc::channel();
    *WORKER.lock().unwrap() = Some(thread::spawn(move || {
        let client = open(device);
        let mut out = client.zeros(1)?;
        tell.send(()).unwrap();
        while GOES_ON.load(SeqCst) {
            thread::sleep(Duration::from_millis(1));
        }
        constant(&client, &mut out, (1, 4), || ())?;
        client.sync()
    }));
    opened.recv().unwrap();
}

mod a_process_may_exit_under_a_worker_that_opened_its_own_device {
    #[test]
    fn cpu() {
        super::exit_under_a_worker("cpu");
    }

    #[cfg(feature = "wgpu")]
    #[test]
    fn wgpu() {
        super::exit_under_a_worker("wgpu");
    }
}

mod an_exit_handler_may_join_a_worker {
    #[test]
    fn cpu() {
        super::join_a_worker_in_an_exit_handler("cpu");
    }

    #[cfg(feature = "wgpu")]
    #[test]
    fn wgpu() {
        super::join_a_worker_in_an_exit_handler("wgpu");
    }
}

gridlane_conformance::on_host_devices!(a_process_may_exit_under_a_kernel_that_never_ends);

fn a_process_may_exit_under_a_kernel_that_never_ends(client: &Client) -> Result<()> {
    thread_local!(static KEPT: Mutex<Option<Client>> = const { Mutex::new(None) });
    if !is_child() {
        assert_eq!(run_child(&[]), "");
        return Ok(());
    }
    let private = gridlane_conformance::reopen(client, |settings| settings);
    for client in [client, &private] {
        spin(client, 4)?;
    }
    // The exit itself drops the last handle on this one.
    KEPT.with(|kept| *kept.lock().unwrap() = Some(private));
    std::process::exit(0)
}
