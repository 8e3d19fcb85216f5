//! The code that `#[kernel]` writes around the runtime's launch.

use allocation_counter::measure;
use gridlane::prelude::*;

use crate::client;

#[kernel]
fn everything<F: Float, const N: usize>(
    x: &Tensor<F>,
    out: &mut [F],
    (client, grid): (Option<u32>, [F; N]),
    #[comptime] scale: F,
    function: impl Fn(F) -> F,
) {
    out[0] = function(x[[1, 0]]) * scale + grid[client.unwrap_or(0) as usize];
}

/// With no cubes, a launch binds its arguments, finds its kernel and queues nothing. The runtime's
/// own tests cover the queue.
#[test]
fn binding_every_kind_of_argument_allocates_nothing() {
    let client = client();
    let x = client.create_tensor(&[2, 1], &[1.0f32, 2.0]).unwrap();
    let mut out = client.empty(1).unwrap();
    let mut launch = |cubes: usize, shift: f32| {
        let function = device_fn!(|x| x + shift);
        let pair = (Some(1), [100.0, 200.0]);
        everything::launch(
            &client,
            Grid::new(cubes, 1),
            &x,
            &mut out,
            pair,
            10.0,
            function,
        )
        .unwrap();
    };
    assert!(measure(|| launch(1, 3.0)).count_total > 0);
    assert_eq!(measure(|| launch(0, 4.0)).count_total, 0);
    assert_eq!(client.read(&out).unwrap(), [250.0]);
}
