//! Small matrices that a plane multiplies as one, on tensor cores where a device has them.
//!
//! A [`Fragment`] is held by the units of a plane between them, so all of them must reach each of its
//! methods together, and with the same arguments. A launch is refused if they might not.
//!
//! ```
//! use gridlane::matrix::{Left, Right, Sums};
//! use gridlane::prelude::*;
//!
//! #[kernel]
//! fn square(x: &[f16], out: &mut [f32]) {
//!     let mut sums = Sums::<f32, 16, 16>::splat(0.0);
//!     sums.multiply_add(&Left::<f16, 16, 16>::load(x, 16), &Right::load(x, 16));
//!     sums.store(out, 16);
//! }
//!
//! let client = Client::open_default()?;
//! let (x, mut out) = (client.create(&[f16::ONE; 256])?, client.empty(256)?);
//! square::launch(&client, Grid::new(1, client.properties().plane_dim as usize), &x, &mut out)?;
//! assert_eq!(client.read(&out)?, [16.0; 256]);
//! # Ok::<(), gridlane::Error>(())
//! ```

pub use gridlane_runtime::backend::{Factor, MatrixShape};

pub use crate::language::copies::{commit_copies, copy_async, wait_for_copies};
pub use crate::language::fragment::{Fragment, Left, Right, Sums, role};
