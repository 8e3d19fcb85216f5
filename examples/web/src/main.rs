//! A fluid in a web page, which `examples/web/serve` builds and serves. Run natively, it times the same kernels.

mod fluid;
#[cfg(target_family = "wasm")]
mod page;
#[cfg(target_family = "wasm")]
mod painter;

#[cfg(not(target_family = "wasm"))]
fn main() -> gridlane::Result<()> {
    const STEPS: u32 = 200;
    let client = gridlane::Client::open_default()?;
    let mut fluid = fluid::Fluid::new(&client)?;
    fluid.stir([128.0, 128.0], [3.0, 1.0], 0.0)?;
    let ((), profile) = client.profile(|| (0..STEPS).try_for_each(|_| fluid.step()))?;
    let dyed = client
        .read(&fluid.dye)?
        .iter()
        .filter(|it| it[0] > 0.01)
        .count();
    println!(
        "{}: {:.2?} a step; the dye has reached {dyed} cells",
        client.properties().name,
        profile.duration / STEPS
    );
    Ok(())
}

/// The page calls [`page::show`].
#[cfg(target_family = "wasm")]
fn main() {}
