use gridlane::prelude::*;

#[device]
fn mix(a: u32, b: u32) -> u32 {
    a.rotate_left(5) ^ b
}

type Launch = fn(&Client, Grid, &mut Buffer<u32>) -> gridlane::Result<()>;

fn check(launch: Launch, plain: fn(u32) -> u32) {
    let client = Client::open_default().unwrap();
    let mut out = client.empty(8).unwrap();
    launch(&client, Grid::new(1, 8), &mut out).unwrap();
    assert!(client.read(&out).unwrap().into_iter().eq((0..8).map(plain)));
}

fn main() {
    let thread = std::thread::Builder::new().stack_size(2 << 20).spawn(|| {
        check(long_kernel::launch, long);
        check(deep_kernel::launch, deep);
        check(chain_kernel::launch, chain);
    });
    thread.unwrap().join().unwrap();
}
