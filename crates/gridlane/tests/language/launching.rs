//! The code that `#[kernel]` writes around the runtime's launch.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use gridlane::prelude::*;

use crate::client;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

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
        let (before, function) = (ALLOCATIONS.get(), device_fn!(|x| x + shift));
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
        ALLOCATIONS.get() - before
    };
    assert!(launch(1, 3.0) > 0);
    assert_eq!(launch(0, 4.0), 0);
    assert_eq!(client.read(&out).unwrap(), [250.0]);
}
