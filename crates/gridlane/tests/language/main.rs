//! The language's front end, on the interpreter. Each device's own tests are in the conformance suite.

mod suite;

use gridlane::prelude::*;

fn client() -> Client {
    Client::open("interpreter").unwrap()
}
