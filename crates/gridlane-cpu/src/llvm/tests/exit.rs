//! A process that ends while LLVM is in use.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use gridlane_runtime::process::exit;

use super::{build, host, in_child, llvm, scale_by};
use crate::guard;

// SAFETY: this is the C standard's signature, and any such function may be passed.
unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
}

#[test]
fn the_process_may_exit_during_a_compile() {
    if !in_child("exit::the_process_may_exit_during_a_compile", 5) {
        return;
    }
    let (started, wait) = std::sync::mpsc::channel();
    for _ in 0..2 {
        let started = started.clone();
        std::thread::spawn(move || {
            loop {
                build(&scale_by(3), host());
                let _ = started.send(());
            }
        });
    }
    wait.recv().unwrap();
    std::process::exit(0);
}

static IS_WORKING: AtomicBool = AtomicBool::new(false);

/// Does as LLVM does on the first use of a table.
fn add_a_destructor() {
    extern "C" fn destroy() {
        assert!(!IS_WORKING.load(SeqCst), "destroyed while in use");
    }
    atexit(destroy);
}

fn exit_during_work_that_begins_with(begin: fn()) -> ! {
    let (started, wait) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        guard::isolated(0, move || {
            begin();
            IS_WORKING.store(true, SeqCst);
            started.send(()).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(200));
            IS_WORKING.store(false, SeqCst);
            Ok(())
        })
    });
    wait.recv().unwrap();
    std::process::exit(0)
}

#[test]
fn exit_waits_before_destructors_of_the_compile_in_progress() {
    if in_child(
        "exit::exit_waits_before_destructors_of_the_compile_in_progress",
        1,
    ) {
        llvm();
        exit_during_work_that_begins_with(add_a_destructor);
    }
}

#[test]
fn exit_from_any_thread_waits_before_earlier_destructors() {
    if in_child(
        "exit::exit_from_any_thread_waits_before_earlier_destructors",
        1,
    ) {
        llvm();
        guard::isolated(0, || {
            add_a_destructor();
            Ok(())
        })
        .unwrap();
        exit_from_an_unwatched_thread();
    }
}

fn exit_from_an_unwatched_thread() {
    let _ = std::thread::spawn(|| exit_during_work_that_begins_with(|| ())).join();
    panic!("the process did not exit");
}

#[test]
fn exit_from_any_thread_waits_before_destructors_of_the_compile_in_progress() {
    if in_child(
        "exit::exit_from_any_thread_waits_before_destructors_of_the_compile_in_progress",
        1,
    ) {
        let (started, wait) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            guard::isolated(0, move || {
                add_a_destructor();
                IS_WORKING.store(true, SeqCst);
                started.send(()).unwrap();
                std::thread::sleep(std::time::Duration::from_millis(200));
                IS_WORKING.store(false, SeqCst);
                Ok(())
            })
        });
        wait.recv().unwrap();
        std::process::exit(0);
    }
}

#[test]
fn short_threads_do_not_use_up_the_renewals() {
    extern "C" fn check() {
        assert!(exit::is_destroying());
    }
    if in_child("exit::short_threads_do_not_use_up_the_renewals", 1) {
        for _ in 0..17_000 {
            std::thread::spawn(exit::watch_this_thread).join().unwrap();
        }
        atexit(check);
        exit::renew();
        std::process::exit(0);
    }
}

#[test]
fn a_compile_after_the_destructors_is_refused_without_a_wait() {
    extern "C" fn compile() {
        let start = Instant::now();
        let refusal = guard::isolated(0, || Ok(())).unwrap_err().to_string();
        assert!(refusal.contains("the process is exiting"), "{refusal}");
        assert!(start.elapsed() < std::time::Duration::from_secs(5));
    }
    if in_child(
        "exit::a_compile_after_the_destructors_is_refused_without_a_wait",
        1,
    ) {
        atexit(compile);
        llvm();
        std::process::exit(0);
    }
}
