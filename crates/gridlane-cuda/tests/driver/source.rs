//! Users' own CUDA C++.

use gridlane::prelude::*;
use gridlane::{Result, Source};

use crate::{add_to, assert_fails, open};

const SCALE: &str = r#"
extern "C" __global__ void scale(const unsigned* x, unsigned* y, unsigned factor, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * factor;
}"#;

fn scale() -> Source {
    Source::cuda(SCALE, "scale").with_cube_dim(3)
}

#[test]
fn it_is_ordered_with_kernels_on_other_streams() -> Result<()> {
    let (gpu, client) = open();
    let (other, kernel) = (client.stream(), client.compile_source(scale())?);
    let (start, mut x) = (client.create(&[1, 2, 3, 4])?, client.zeros(4)?);
    let (mut y, cubes) = (client.empty::<u32>(4)?, client.create(&[2, 1, 1])?);
    gpu.hold(true);
    add_to(&client, &start, &mut x)?;
    for is_indirect in [false, true] {
        let launch = match is_indirect {
            false => kernel.launch(&other, 2),
            true => kernel.launch_from_buffer(&other, &cubes),
        };
        let launch = launch.buffer(&x).buffer_mut(&mut y);
        // SAFETY: both buffers have the 4 elements that the kernel is told of.
        unsafe { launch.scalar(10u32).scalar(4u32).submit()? };
        add_to(&client, &y, &mut x)?;
    }
    gpu.hold(false);
    assert_eq!(client.read(&x)?, [121, 242, 363, 484]);
    Ok(())
}

#[test]
fn bad_source_is_refused_with_the_reason() {
    let (_, client) = open();
    let refused = |source, parts: &[&str]| assert_fails(client.compile_source(source), parts);
    refused(
        Source::cuda("int x = no_such_name;", "k"),
        &["no_such_name"],
    );
    refused(Source::cuda("\0", "k"), &["zero byte"]);
    refused(Source::cuda(SCALE, "scal"), &["`scal`", "extern \"C\""]);
    refused(scale().with_cube_dim(2000), &["1024"]);
    refused(scale().with_cube_dim((1, 1, 65)), &["64"]);
    refused(scale().with_shared_bytes(1 << 20), &["1048576 bytes"]);
    let host = Client::open("interpreter").unwrap();
    assert_fails(host.compile_source(scale()), &["CUDA C++", "`cuda`"]);
}

#[test]
fn wrong_arguments_are_refused_and_spoil_the_output() -> Result<()> {
    let ((gpu, client), (_, elsewhere)) = (open(), open());
    let kernel = client.compile_source(scale())?;
    let (x, mut y) = (client.zeros::<u32>(4)?, client.empty::<u32>(4)?);
    // SAFETY: none of these runs.
    unsafe {
        let too_few = kernel
            .launch(&client, 1)
            .buffer(&x)
            .buffer_mut(&mut y)
            .scalar(1u32);
        assert_fails(too_few.submit(), &["4 parameters"]);
        assert_fails(client.read(&y), &["4 parameters"]);
        let not_a_pointer = kernel
            .launch(&client, 1)
            .buffer(&x)
            .buffer(&x)
            .buffer(&x)
            .scalar(0u32);
        assert_fails(not_a_pointer.submit(), &["parameter 2", "no pointer"]);
        assert_fails(kernel.launch(&elsewhere, 1).submit(), &["another device"]);

        let mut y = client.zeros::<u32>(4)?;
        let too_tall = kernel
            .launch(&client, (1, 65_536))
            .buffer(&x)
            .buffer_mut(&mut y);
        let queued = too_tall.scalar(1u32).scalar(0u32).submit();
        assert_fails(queued.and_then(|()| client.read(&y)), &["65535"]);
    }
    assert_eq!(gpu.calls("cuLaunchKernel"), 0);
    Ok(())
}

#[test]
fn a_process_may_exit_while_it_compiles() {
    const CHILD: &str = "GRIDLANE_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        // The thread that exits has compiled, but has not opened the device.
        let (_, client) = std::thread::spawn(open).join().unwrap();
        client.compile_source(Source::cuda(SCALE, "scale")).unwrap();
        std::thread::spawn(move || {
            for version in 0..1000 {
                let text = format!("{SCALE} // {version}");
                let _ = client.compile_source(Source::cuda(text, "scale"));
            }
        });
        std::thread::sleep(std::time::Duration::from_millis(30));
        std::process::exit(42);
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child
        .arg("a_process_may_exit_while_it_compiles")
        .env(CHILD, "1");
    let output = child.output().unwrap();
    assert_eq!(output.status.code(), Some(42), "{output:?}");
}
