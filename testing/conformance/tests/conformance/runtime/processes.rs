//! What can be seen only of a whole process: its exit, its CPU time and its memory.

use std::cell::RefCell;
use std::thread;

use gridlane::{Buffer, Client, Result};
use gridlane_conformance::process::{is_child, run_child};
use gridlane_conformance::{on_every_device, reopen};

use super::kernels::{hash, mix};

on_every_device!(a_process_may_exit_at_any_moment);

fn a_process_may_exit_at_any_moment(client: &Client) -> Result<()> {
    thread_local!(static KEPT: RefCell<Option<Buffer<u32>>> = const { RefCell::new(None) });
    if !is_child() {
        (0..50).for_each(|_| assert_eq!(run_child(&[]), ""));
        return Ok(());
    }
    let busy = |client: &Client| -> Result<Buffer<u32>> {
        let mut word = client.zeros(1)?;
        hash(client, None, &mut word, 2000)?;
        Ok(word)
    };
    // Each buffer is the last handle on a device with work queued. Two are dropped as their threads
    // end, and one by `exit` itself.
    let [own, others @ ..] = [(); 3].map(|()| busy(&reopen(client, |settings| settings)));
    KEPT.set(Some(own?));
    for (index, buffer) in others.into_iter().enumerate() {
        thread::spawn(move || {
            if index == 0 {
                KEPT.set(buffer.ok())
            } else {
                drop(buffer)
            }
        });
    }
    thread::sleep(std::time::Duration::from_micros(fastrand::u64(..200)));
    std::process::exit(0)
}

#[cfg(unix)]
mod usage {
    use std::time::{Duration, Instant};

    use super::super::kernels::hashed;
    use super::super::threads::keep_busy;
    use super::*;

    on_every_device!(
        an_exit_handler_may_launch_a_loaded_kernel,
        memory_levels_off,
        an_idle_device_uses_no_cpu_and_a_waiting_caller_adds_none
    );

    fn an_exit_handler_may_launch_a_loaded_kernel(client: &Client) -> Result<()> {
        static CLIENT: std::sync::OnceLock<Client> = std::sync::OnceLock::new();
        fn launch(client: &Client) -> Result<()> {
            let mut word = client.create(&[7])?;
            hash(client, None, &mut word, 20)?;
            assert_eq!(client.read(&word)?, [hashed(7, 20)]);
            Ok(())
        }
        extern "C" fn launch_again() {
            launch(CLIENT.get().unwrap()).unwrap();
            eprint!("launched");
        }
        if !is_child() {
            assert_eq!(run_child(&[]), "launched");
            return Ok(());
        }
        launch(CLIENT.get_or_init(|| client.clone()))?;
        // SAFETY: the handler is a plain function that lives as long as the process.
        unsafe { libc::atexit(launch_again) };
        std::process::exit(0)
    }

    fn usage() -> libc::rusage {
        // SAFETY: zeros are a `rusage`, which the call then fills in.
        unsafe {
            let mut usage = std::mem::zeroed();
            assert_eq!(libc::getrusage(libc::RUSAGE_SELF, &mut usage), 0);
            usage
        }
    }

    /// The cores that this process keeps busy during `work`, on average.
    fn cores_during(work: impl FnOnce()) -> f64 {
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 * 1e-6;
        let cpu = || seconds(usage().ru_utime) + seconds(usage().ru_stime);
        let (before, start) = (cpu(), Instant::now());
        work();
        (cpu() - before) / start.elapsed().as_secs_f64()
    }

    fn an_idle_device_uses_no_cpu_and_a_waiting_caller_adds_none(client: &Client) -> Result<()> {
        if !is_child() {
            run_child(&[]);
            return Ok(());
        }
        keep_busy(client, Duration::from_millis(300))?;
        let waiting = cores_during(|| client.sync().unwrap());
        let idle = cores_during(|| thread::sleep(Duration::from_secs(2)));
        assert!(
            waiting < 1.2 && idle < 0.01,
            "{waiting} cores waiting, {idle} idle"
        );
        Ok(())
    }

    fn memory_levels_off(client: &Client) -> Result<()> {
        if !is_child() {
            run_child(&[]);
            return Ok(());
        }
        let x = client.create(&[1])?;
        let rounds = |count: usize| -> Result<_> {
            for _ in 0..count {
                mix(client, [&x, &x], &mut client.empty(256)?.slice(..1)?)?;
            }
            let unit = if cfg!(target_vendor = "apple") {
                1
            } else {
                1024
            };
            Ok((
                usage().ru_maxrss * unit,
                client.memory_usage().reserved_bytes,
            ))
        };
        // The backlog of commands is bounded, but when it peaks is up to the scheduler.
        let (early, late) = (rounds(20_000)?, rounds(80_000)?);
        assert!(
            late.0 - early.0 < 12 << 20,
            "the host's memory grew from {early:?} to {late:?}"
        );
        assert_eq!(late.1, early.1);
        client.sync()
    }
}
