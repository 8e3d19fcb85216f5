//! A process that ends while LLVM is in use.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use gridlane_runtime::ExitHandler;

use super::{build, host, in_child, llvm, scale_by};
use crate::llvm::guard;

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
                build(&scale_by(3), &host());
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
        guard::isolated(move || {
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
        guard::isolated(|| {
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
fn exit_waits_before_destructors_added_while_another_back_end_closes() {
    static OTHER: ExitHandler = ExitHandler::new(add_a_destructor);
    if in_child(
        "exit::exit_waits_before_destructors_added_while_another_back_end_closes",
        1,
    ) {
        OTHER.renew();
        llvm();
        OTHER.renew();
        exit_from_an_unwatched_thread();
    }
}

#[test]
fn short_threads_do_not_use_up_the_renewals() {
    if in_child("exit::short_threads_do_not_use_up_the_renewals", 1) {
        llvm();
        for _ in 0..17_000 {
            std::thread::spawn(ExitHandler::watch_this_thread)
                .join()
                .unwrap();
        }
        add_a_destructor();
        guard::AT_EXIT.renew();
        exit_from_an_unwatched_thread();
    }
}

#[test]
fn a_compile_in_an_exit_handler_is_refused_without_a_wait() {
    extern "C" fn compile() {
        let start = Instant::now();
        let refusal = guard::isolated(|| Ok(())).unwrap_err().to_string();
        assert!(refusal.contains("the process is exiting"), "{refusal}");
        assert!(start.elapsed() < guard::EXIT_PATIENCE);
    }
    if in_child(
        "exit::a_compile_in_an_exit_handler_is_refused_without_a_wait",
        1,
    ) {
        llvm();
        atexit(compile);
        std::process::exit(0);
    }
}
