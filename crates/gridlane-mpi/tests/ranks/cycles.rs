//! Ranks that wait for each other in a cycle get an error, and ranks that only wait for long do not.

use std::thread::sleep;
use std::time::Duration;

use gridlane::Client;
use gridlane_mpi::{Error, Result, World};

use crate::launcher::on_ranks;

/// Long enough for the other ranks to look for a cycle twice.
const LATE: Duration = Duration::from_millis(250);

#[test]
fn a_cycle_is_an_error_and_a_slow_rank_is_not() {
    on_ranks(&[3, 5], |world| {
        let client = world.open("interpreter")?;
        each_rank_of_a_cycle_is_told(world, &client)?;
        a_rank_that_waits_on_a_cycle_goes_on(world, &client)?;
        a_slow_ring_is_no_cycle(world, &client)
    });
}

fn each_rank_of_a_cycle_is_told(world: &World, client: &Client) -> Result<()> {
    let (rank, mut buffer) = (world.rank(), client.create(&[7u32])?);
    let next = (rank + 1) % world.size();
    // All send, all receive, and they mix the two with one of them late.
    for (sends, is_late) in [(true, false), (false, false), (rank % 2 == 0, rank == 1)] {
        if is_late {
            sleep(LATE);
        }
        let outcome = match sends {
            true => world.send(client, &buffer, next),
            false => world.receive(client, &mut buffer, next),
        };
        let is_told = matches!(outcome, Err(Error::Cycle { rank, .. }) if rank == next);
        assert!(is_told, "{outcome:?}");
    }
    assert_eq!(client.read(&buffer)?, [7]);
    world.barrier()
}

fn a_rank_that_waits_on_a_cycle_goes_on(world: &World, client: &Client) -> Result<()> {
    let (rank, mut buffer) = (world.rank(), client.create(&[world.rank() as u32])?);
    if rank < 3 {
        let outcome = world.send(client, &buffer, (rank + 1) % 3);
        assert!(matches!(outcome, Err(Error::Cycle { .. })), "{outcome:?}");
        if rank + 3 < world.size() {
            world.send(client, &buffer, rank + 3)?;
        }
    } else {
        world.receive(client, &mut buffer, rank - 3)?;
        assert_eq!(client.read(&buffer)?, [rank as u32 - 3]);
    }
    world.barrier()
}

/// A token goes round twice. Each rank waits for the one before it, but never all at once.
fn a_slow_ring_is_no_cycle(world: &World, client: &Client) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let mut token = client.create(&[rank as u32 + 10])?;
    for lap in 0..2 {
        if rank > 0 {
            world.receive(client, &mut token, rank - 1)?;
        }
        if rank == lap {
            sleep(LATE);
        }
        world.send(client, &token, (rank + 1) % size)?;
        if rank == 0 {
            world.receive(client, &mut token, size - 1)?;
        }
    }
    assert_eq!(client.read(&token)?, [10]);
    Ok(())
}
