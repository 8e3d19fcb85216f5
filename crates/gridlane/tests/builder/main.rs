//! Misuse and extremes of `gridlane::build`. What ordinary kernels compute is in the conformance suite.

mod extremes;
mod mistakes;
mod random;
mod types;

use gridlane::{Client, Settings};

fn open(device: &str) -> Client {
    let settings = Settings::from_env().unwrap().with_device(device);
    Client::open_with(&settings.without_cache()).unwrap()
}
