//! `GRIDLANE_SANITIZE=1` on a program that knows nothing of it, in a process of its own.

use gridlane::Result;
use gridlane::prelude::*;

use gridlane_conformance::process::{is_child, run_child};

#[kernel]
fn reverse(data: &mut [u32]) {
    let mut tile = Shared::<u32>::new(8);
    tile[UNIT_POS] = data[UNIT_POS];
    data[UNIT_POS] = tile[7 - UNIT_POS];
}

fn program() -> Result<Vec<u32>> {
    let client = Client::open("cpu")?;
    let mut data = client.create(&[1, 2, 3, 4, 5, 6, 7, 8])?;
    reverse::launch(&client, Grid::new(1, 8), &mut data)?;
    client.read(&data)
}

#[test]
fn the_variable_turns_a_silent_run_into_a_report() {
    if is_child() {
        return program().map_or_else(|error| eprintln!("{error}"), drop);
    }
    assert_eq!(run_child(&[("GRIDLANE_SANITIZE", "0")]), "");
    let expected = format!(
        "\
kernel `reverse` reads element 7 of a shared array, which was never written
  --> {}:12:22
   |
12 |     data[UNIT_POS] = tile[7 - UNIT_POS];
   |                      ^^^^^^^^^^^^^^^^^^ unit 0 of cube 0 reads it
   |
   = help: shared memory starts arbitrary in every cube; write it, then `sync_cube()`, before reading it
",
        file!()
    );
    assert_eq!(run_child(&[("GRIDLANE_SANITIZE", "1")]), expected);
}
