//! Compiles and runs the Rust examples of the README and of every page under `docs/`.
//!
//! New pages are found by themselves. The rules are rustdoc's: a fence with no language is Rust,
//! and `no_run` only compiles. `cargo test -p gridlane-manual page_language` runs one page.

#![forbid(unsafe_code)]

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
