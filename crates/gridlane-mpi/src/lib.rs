//! MPI collectives on Gridlane's device buffers, for jobs that `mpirun` or Slurm starts.
//!
//! ```no_run
//! use gridlane_mpi::{Op, World};
//!
//! let world = World::init()?;
//! let client = world.open_default()?;
//! let mut ones = client.create(&[1.0f32; 4])?;
//! world.all_reduce_in_place(&client, &mut ones, Op::Sum)?;
//! assert_eq!(client.read(&ones)?, [world.size() as f32; 4]);
//! # Ok::<(), gridlane_mpi::Error>(())
//! ```
//!
//! Each call waits for the work queued on its buffers and blocks until this rank's part is done, so
//! work that is queued afterwards sees the result. Before any data moves, the ranks compare their
//! calls: if they differ, or one rank cannot go on, each gets an [`Error`] and no buffer changes.

mod collectives;
mod cycles;
mod ends;
mod error;
mod handshake;
mod messages;
mod placement;
mod reduction;
mod world;

pub use error::{Error, Result};
pub use reduction::{Op, Reducible};
pub use world::World;
