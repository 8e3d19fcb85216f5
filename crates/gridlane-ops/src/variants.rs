//! The choice among kernels by size, which `Client::warm` must see all of.

use gridlane::{Client, Result};

/// Runs the way that the sizes have `chosen`. While the client is warming it runs `all` of them as well,
/// so that no other size compiles. Nothing runs then, so a way need only not fail on the host.
pub(crate) fn each<V: Copy + PartialEq, R>(
    client: &Client,
    chosen: V,
    all: &[V],
    mut run: impl FnMut(V) -> Result<R>,
) -> Result<R> {
    if client.is_warming() {
        let mut others = all.iter().filter(|&&other| other != chosen);
        others.try_for_each(|&other| run(other).map(drop))?;
    }
    run(chosen)
}

/// As [`each`], for two ways.
pub(crate) fn either<R>(
    client: &Client,
    chosen: bool,
    run: impl FnMut(bool) -> Result<R>,
) -> Result<R> {
    each(client, chosen, &[false, true], run)
}
