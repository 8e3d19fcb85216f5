//! A machine with no CUDA. This is a binary of its own, since the driver reads its variables once.

use gridlane::prelude::*;

#[kernel]
fn double(x: &mut [u32]) {
    x[ABSOLUTE_POS] *= 2;
}

#[test]
fn asking_for_cuda_is_an_error_and_the_cpu_then_works() -> gridlane::Result<()> {
    // SAFETY: no other thread is at work. This hides the GPUs of a machine that has some.
    unsafe { std::env::set_var("CUDA_VISIBLE_DEVICES", "-1") };
    for id in ["cuda", "cuda:1"] {
        let error = Client::open(id).unwrap_err();
        assert!(matches!(error, gridlane::Error::Unavailable { .. }));
        let message = error.to_string();
        assert!(
            message.contains("libcuda.so.1") || message.contains("nvidia-smi"),
            "{message}"
        );
    }
    let listed = gridlane::devices()?;
    assert!(listed.iter().all(|device| !device.id.starts_with("cuda")));

    let client = Client::open("cpu")?;
    let mut x = client.create(&[1, 2])?;
    double::launch(&client, Grid::new(1, 2), &mut x)?;
    assert_eq!(client.read(&x)?, [2, 4]);
    Ok(())
}
