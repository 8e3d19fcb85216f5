use gridlane::prelude::*;

#[device]
fn helper(x: u32) -> u32 {
    x * FACTOR
}

#[kernel]
fn apply(x: &mut [u32]) {
    x[0] = helper(x[0]);
}

fn main() -> gridlane::Result<()> {
    let client = Client::open_default()?;
    let mut x = client.create(&[7])?;
    apply::launch(&client, Grid::new(1, 1), &mut x)?;
    println!("{:?}, {} loaded", client.read(&x)?, client.cache_stats().kernels_loaded);
    Ok(())
}
