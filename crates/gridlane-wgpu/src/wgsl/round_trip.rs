//! Random kernels are written as WGSL and read back, and must then give what they gave before.

use gridlane::{Buffer, Client, Grid, Result, Settings, Source};
use gridlane_fuzz::{Case, Data};
use gridlane_ir::{Expr, Op};
use gridlane_lower::Lowered;
use gridlane_runtime::launch::Launch;

use super::{Binding, Param, Target, translate};

/// The buffers after the kernel as it is.
fn directly(client: &Client, case: &Case) -> Result<Vec<Data>> {
    let sample = case.generate();
    let (options, buffers) = (
        sample.builder.options(),
        upload(client, &sample.buffers, 1)?,
    );
    let [cubes, units] = [sample.cube_count, options.cube_dim].map(|it| it.map(|it| it as usize));
    let mut launch = Launch::new(client, Grid::new(cubes, units), options.checked);
    for (buffer, data) in buffers.iter().zip(&sample.buffers) {
        _ = if data.writable {
            launch.buffer_mut(buffer)
        } else {
            launch.buffer(buffer)
        };
    }
    sample
        .scalars
        .iter()
        .for_each(|&bits| _ = launch.scalar(bits));
    // SAFETY: the seed decides the kernel, which checks every access or has no fault. Whole buffers are aligned.
    unsafe {
        launch.submit("random", case.to_string(), |_, _, _| {
            case.generate().builder
        })
    }?;
    client.sync()?;
    download(client, &buffers, &sample.buffers)
}

/// Each is padded to a multiple of `cell` bytes, and an empty one to one such.
fn upload(client: &Client, all: &[Data], cell: usize) -> Result<Vec<Buffer<u8>>> {
    let padded = |data: &Data| {
        let mut bytes = data.to_bytes();
        bytes.resize(bytes.len().max(cell - 1).next_multiple_of(cell), 0);
        client.create(bytes)
    };
    all.iter().map(padded).collect()
}

fn download(client: &Client, buffers: &[Buffer<u8>], before: &[Data]) -> Result<Vec<Data>> {
    let after = |(buffer, data): (_, &Data)| {
        Ok(data.with_bytes(&client.read::<u8>(buffer)?[..data.to_bytes().len()]))
    };
    buffers.iter().zip(before).map(after).collect()
}

/// The same by way of WGSL, or `None` if it reports a fault.
fn through_wgsl(client: &Client, case: &Case) -> Result<Option<Vec<Data>>> {
    let (sample, target) = (
        case.generate(),
        Target {
            storage_bindings: 64,
            ..Target::TYPICAL
        },
    );
    let shader = translate(
        &Lowered::new(&sample.builder.finish()?, &target.capabilities())?.general(),
        &target,
    )?;
    let words = shader.interface.params.iter().map(|&param| match param {
        Param::Zero | Param::Report | Param::FirstCube(_) | Param::Start { .. } => 0,
        Param::CubeCount(axis) => sample.cube_count[axis as usize],
        Param::Len {
            buffer,
            element_bytes,
        } => sample.buffers[buffer as usize].to_bytes().len() as u32 / element_bytes,
        Param::Scalar { number, is_high } => {
            (sample.scalars[number as usize] >> (32 * u32::from(is_high))) as u32
        }
    });
    let (params, buffers) = (
        client.create(Vec::from_iter(words))?,
        upload(client, &sample.buffers, 16)?,
    );
    let (tables, reports) = (
        client.create([&shader.tables[..], &[0; 4]].concat())?,
        client.zeros::<u8>(256)?,
    );
    let mut bound = Vec::from_iter(shader.interface.bindings.iter().map(
        |binding| match *binding {
            Binding::Buffer(nth) => buffers[nth as usize].clone(),
            Binding::Tables => tables.clone(),
            Binding::Reports => reports.clone(),
            _ => params.cast().unwrap(),
        },
    ));
    let compiled = client.compile_shader(Source::wgsl(shader.text, "main"))?;
    let mut launch = compiled.launch(client, sample.cube_count.map(|it| it as usize));
    if !shader.interface.bindings.contains(&Binding::Params) {
        launch = launch.buffer("params", &params);
    }
    (0..)
        .zip(&mut bound)
        .fold(launch, |launch, (nth, buffer)| {
            launch.buffer_mut((0, nth), buffer)
        })
        .submit()?;
    let has_faulted = client.read(&reports)?.iter().any(|&byte| byte != 0);
    (!has_faulted)
        .then(|| download(client, &buffers, &sample.buffers))
        .transpose()
}

#[test]
fn random_kernels_are_read_back_from_their_wgsl() {
    let settings = Settings::default()
        .with_device("interpreter")
        .with_fuse(false)
        .without_cache();
    let (client, count) = (
        Client::open_with(&settings).unwrap(),
        std::env::var("GRIDLANE_TEST_SEEDS").map_or(40, |it| it.parse().unwrap()),
    );
    // The shaders have their own approximations of the maths functions.
    let is_exact = |case: &Case| {
        let kernel = case.generate().builder.finish().unwrap();
        !kernel
            .body
            .walk()
            .any(|inst| matches!(inst.op, Op::Pure(Expr::Math(..) | Expr::Math2(..))))
    };
    let verdict = |case: Case| match (directly(&client, &case), through_wgsl(&client, &case)) {
        (Err(gridlane::Error::Fault(_)), Ok(None)) => None,
        (wanted, Ok(Some(got))) => gridlane_fuzz::compare(&wanted, &Ok(got))
            .err()
            .map(|it| format!("seed {case}: {it:?}")),
        (wanted, got) => Some(format!(
            "seed {case}: {:?}, and then {:?}",
            wanted.map(drop),
            got.map(|it| it.is_some())
        )),
    };
    let failures = Vec::from_iter(
        (2000..)
            .map(Case::new)
            .filter(is_exact)
            .take(count)
            .filter_map(verdict),
    );
    assert!(failures.is_empty(), "{failures:#?}");
}
