//! Buffers, views and tensors, and the arguments that are refused.

use std::sync::Arc;

use gridlane::{Buffer, Client, Error, Grid, Pending, Resource, Result, Settings, TensorBuffer};
use gridlane_conformance::{on_every_device, on_host_devices, reopen};

use super::kernels::{mix, mix_on};
use super::{assert_fails, shuffled};

on_every_device!(
    an_empty_buffer_is_like_any_other,
    odd_sizes_keep_their_exact_bytes,
    neighbours_halves_and_repeated_inputs_can_be_bound,
    the_same_bytes_cannot_be_bound_twice_mutably,
    data_can_be_borrowed_or_owned,
    wrong_ranges_and_lengths_are_refused,
    a_buffer_from_another_device_is_refused,
    impossible_sizes_are_refused_and_the_client_goes_on,
    an_element_cannot_be_better_aligned_than_its_buffer,
    can_mut_counts_handles_and_not_work,
    a_grid_in_a_buffer_is_read_when_the_launch_starts,
    tensors_read_back_dense_from_any_strides,
);
on_host_devices!(a_guard_lends_memory_that_stays_put);

const _: fn() = || {
    fn shareable<T: Clone + Send + Sync>() {}
    fn sendable<T: Send + Sync>() {}
    shareable::<(Client, Buffer<f32>, TensorBuffer<f32>, Grid, Error)>();
    sendable::<(Pending<Vec<f32>>, Resource<f32>)>();
};

fn an_empty_buffer_is_like_any_other(client: &Client) -> Result<()> {
    let (empty, mut other) = (client.create::<u32>(&[])?, client.zeros::<u32>(0)?);
    assert_eq!(
        (
            empty.len(),
            empty.is_empty(),
            client.memory_usage().live_bytes
        ),
        (0, true, 0)
    );
    client.copy(&empty, &mut other)?;
    client.write(&mut other, Vec::new())?;
    mix_on(client, Grid::new(1, 32), [&empty, &empty], &mut other)?;
    assert_eq!(client.read_many([&empty, &other])?, [[], []]);
    assert_eq!(
        client
            .resource(&empty)?
            .as_ptr()
            .map(|elements| elements.len()),
        Some(0)
    );

    // A kernel sees the length 0 in the right place among its other buffers.
    let (full, mut out) = (client.create(&[1])?, client.zeros(1)?);
    mix(client, [&full, &full.slice(1..)?], &mut out)?;
    assert_fails(client.read(&out), &["index 0", "length 0"]);
    Ok(())
}

fn odd_sizes_keep_their_exact_bytes(client: &Client) -> Result<()> {
    let mut expected = [1, 2, 3, 5, 31, 257, 1025, 4099].map(|len| vec![0xFF_u8; len]);
    let mut buffers = expected
        .each_ref()
        .map(|bytes| client.create(bytes).unwrap());
    for index in 0..buffers.len() {
        let bytes: Vec<u8> = (0..expected[index].len())
            .map(|at| (at + index) as u8)
            .collect();
        client.write(&mut buffers[index], &bytes)?;
        expected[index] = bytes;
        if let Ok(mut middle) = buffers[index].slice(1..4) {
            client.write(&mut middle, &[7, 8, 9])?;
            expected[index][1..4].copy_from_slice(&[7, 8, 9]);
        }
        assert_eq!(client.read_many(buffers.each_ref())?, expected);
    }
    Ok(())
}

fn neighbours_halves_and_repeated_inputs_can_be_bound(client: &Client) -> Result<()> {
    let (x, y, mut out) = (
        client.create(&[1, 2])?,
        client.create(&[10, 20])?,
        client.empty(2)?,
    );
    mix(client, [&x, &y], &mut out)?;
    assert_eq!(client.read(&out)?, [13, 26]);

    let whole = client.create(&[1, 2, 3, 0, 0, 0])?;
    let front = whole.slice(..3)?;
    mix(client, [&front, &front], &mut whole.slice(3..)?)?;
    assert_eq!(client.read(&whole)?, [1, 2, 3, 4, 8, 12]);
    Ok(())
}

fn the_same_bytes_cannot_be_bound_twice_mutably(client: &Client) -> Result<()> {
    let (whole, other) = (client.create(&[1, 2, 3])?, client.zeros(2)?);
    let (front, mut back) = (whole.slice(..2)?, whole.slice(1..)?);
    assert_fails(
        mix(client, [&other, &front], &mut back),
        &["`mix`", "twice", "1 and 2"],
    );
    assert_fails(client.copy(&front, &mut back), &["`copy`", "twice"]);
    assert_eq!(client.read(&whole)?, [1, 2, 3]);
    client.sync()
}

fn data_can_be_borrowed_or_owned(client: &Client) -> Result<()> {
    for len in [3, 3000] {
        let data: Vec<[u16; 3]> = (0..len).map(|at| [at, !at, 7]).collect();
        let made = [
            client.create(&data)?,
            client.create(&data[..])?,
            client.create(data.clone())?,
            client.create(Box::<[_]>::from(&data[..]))?,
            client.create(Arc::<[_]>::from(&data[..]))?,
        ];
        assert!(
            client
                .read_many(made.each_ref())?
                .iter()
                .all(|read| *read == data)
        );
    }
    let pairs = client
        .create(&[1u32, 2, 3, 4, 5])?
        .slice(1..)?
        .cast::<[u32; 2]>()?;
    assert_eq!(client.read(&pairs)?, [[2, 3], [4, 5]]);
    Ok(())
}

fn wrong_ranges_and_lengths_are_refused(client: &Client) -> Result<()> {
    let mut buffer = client.create(&[1u8, 2, 3, 4, 5])?;
    let (two, three) = (2, 3);
    assert_fails(buffer.slice(2..6), &["2..6", "5 elements"]);
    assert_fails(buffer.slice(three..two), &["3..2"]);
    assert_fails(buffer.slice(..=usize::MAX), &["5 elements"]);
    assert_fails(buffer.slice(1..)?.slice(..5), &["4 elements"]);
    assert_fails(buffer.cast::<u32>(), &["5 bytes", "u32"]);
    assert_fails(buffer.slice(1..)?.cast::<u32>(), &["offset 1"]);
    assert_fails(buffer.cast::<[u8; 0]>(), &["5 bytes"]);
    assert_fails(client.write(&mut buffer, &[0; 4]), &["4 elements", "of 5"]);
    assert_fails(
        client.copy(&client.zeros(6)?, &mut buffer),
        &["6 elements", "of 5"],
    );
    assert_eq!(client.read(&buffer)?, [1, 2, 3, 4, 5]);
    Ok(())
}

fn a_buffer_from_another_device_is_refused(client: &Client) -> Result<()> {
    let other = reopen(client, |settings| settings);
    let (mut foreign, mut own) = (other.create(&[1, 1, 1])?, client.create(&[2, 2, 2])?);
    let refusals = [
        client.read(&foreign).map(drop),
        client.write(&mut foreign, &[0; 3]),
        client.write_zeros(&mut foreign),
        client.copy(&own, &mut foreign),
        client.copy(&foreign, &mut own),
        client.resource(&foreign).map(drop),
        mix(client, [&foreign, &foreign], &mut own),
        mix(client, [&own, &own], &mut foreign),
        mix_on(
            client,
            Grid::from_buffer(&foreign, 1),
            [&own, &own],
            &mut client.empty(3)?,
        ),
    ];
    refusals
        .into_iter()
        .for_each(|refusal| assert_fails(refusal, &["another device"]));
    assert_eq!(
        (other.read(&foreign)?, client.read(&own)?),
        (vec![1; 3], vec![2; 3])
    );
    Ok(())
}

fn impossible_sizes_are_refused_and_the_client_goes_on(client: &Client) -> Result<()> {
    let properties = client.properties();
    let too_many = properties.max_buffer_bytes.min(properties.memory_bytes) + 1;
    assert_fails(
        client.empty::<u8>(too_many as usize),
        &[&too_many.to_string()],
    );
    assert_fails(
        client.zeros::<u64>(usize::MAX),
        &["too large", "147573952589676412920 bytes"],
    );

    let (x, mut out) = (client.create(&[1; 256])?, client.empty(256)?);
    let most = properties.max_cube_units as usize;
    let cubes = [
        Grid::new(1, most + 1),
        Grid::new(1, (most, 2)),
        Grid::new(1, 0),
    ];
    for grid in cubes.into_iter().chain([Grid::new(0, [usize::MAX; 3])]) {
        assert_fails(
            mix_on(client, grid, [&x, &x], &mut out),
            &["cube", &most.to_string()],
        );
    }
    for grid in [
        Grid::new(usize::MAX, 1),
        Grid::new([u32::MAX as usize; 3], 1),
    ] {
        assert_fails(
            mix_on(client, grid, [&x, &x], &mut out),
            &["grid", "too large"],
        );
    }
    mix_on(client, Grid::new((4, 0), 64), [&x, &x], &mut out)?;
    mix_on(client, Grid::cover(256), [&x, &x], &mut out)?;
    assert_eq!(client.read(&out)?, [4; 256]);
    client.sync()
}

fn an_element_cannot_be_better_aligned_than_its_buffer(client: &Client) -> Result<()> {
    #[derive(Clone, Copy, gridlane::Element)]
    #[repr(C, align(256))]
    struct Widest([u32; 64]);
    #[derive(Clone, Copy, gridlane::Element)]
    #[repr(C, align(512))]
    struct TooWide([u32; 128]);

    let (_before, widest) = (client.zeros::<u8>(1)?, client.zeros::<Widest>(2)?);
    let guard = client.resource(&widest)?;
    let aligned = |elements: std::ptr::NonNull<[Widest]>| elements.cast::<Widest>().is_aligned();
    assert!(guard.as_ptr().is_none_or(aligned));
    assert_fails(client.empty::<TooWide>(1), &["TooWide", "512", "256"]);
    assert_fails(widest.cast::<TooWide>(), &["TooWide", "512", "256"]);
    Ok(())
}

fn can_mut_counts_handles_and_not_work(client: &Client) -> Result<()> {
    let (x, mut out) = (client.create(&[1; 4])?, client.empty(4)?);
    mix(client, [&x, &x], &mut out)?;
    let pending = client.read_async(&out);
    assert!(x.can_mut() && out.can_mut());
    let handles: [&dyn Fn() -> Box<dyn Send>; 3] = [
        &|| Box::new(x.clone()),
        &|| Box::new(x.slice(..0).unwrap()),
        &|| Box::new(client.resource(&x).unwrap()),
    ];
    for handle in handles {
        let handle = handle();
        assert!(!x.can_mut());
        drop(handle);
        assert!(x.can_mut());
    }
    assert_eq!(pending.wait()?, [4; 4]);
    Ok(())
}

fn a_grid_in_a_buffer_is_read_when_the_launch_starts(client: &Client) -> Result<()> {
    let (ones, mut out, mut counts) = (client.create(&[1; 8])?, client.zeros(8)?, client.zeros(3)?);
    let grid = Grid::from_buffer(&counts, 2);
    mix_on(client, grid, [&ones, &ones], &mut out)?;
    assert_eq!(client.read(&out)?, [0; 8]);

    mix(
        &client.stream(),
        [&client.create(&[1, 0, 0])?, &client.create(&[0, 1, 1])?],
        &mut counts,
    )?;
    assert_fails(
        mix_on(client, grid, [&ones, &ones], &mut counts),
        &["binds mutably"],
    );
    mix_on(client, grid, [&ones, &ones], &mut out)?;
    drop(counts);
    assert_eq!(client.read(&out)?, [4, 4, 4, 4, 4, 4, 0, 0]);

    let _reuse = client.zeros::<u32>(3)?;
    assert_fails(
        mix_on(client, grid, [&ones, &ones], &mut out),
        &["was dropped"],
    );
    let grid = Grid::from_buffer(&ones, 2);
    assert_fails(
        mix_on(client, grid, [&ones, &ones], &mut out),
        &["8 elements", "takes 3"],
    );
    Ok(())
}

fn tensors_read_back_dense_from_any_strides(client: &Client) -> Result<()> {
    let tensor = client.create_tensor(&[2, 3], &[1, 2, 3, 4, 5, 6])?;
    let (transposed, columns) = (tensor.permute(&[1, 0])?, tensor.slice(1, 1..)?);
    assert_eq!(
        (transposed.shape(), transposed.is_dense(), tensor.can_mut()),
        (&[3, 2][..], false, false)
    );
    assert_eq!(client.read_tensor(&tensor)?, [1, 2, 3, 4, 5, 6]);
    assert_eq!(
        client.read_tensor_async(&transposed).wait()?,
        [1, 4, 2, 5, 3, 6]
    );
    let repeated = TensorBuffer::new(client.create(&[7.0, 8.0])?, &[2, 2], &[0, 1])?;
    let read = client.read_many((&columns, &repeated, &tensor.slice(0, 2..)?))?;
    assert_eq!(read, (vec![2, 3, 5, 6], vec![7.0, 8.0, 7.0, 8.0], vec![]));
    assert_eq!(
        client.read_tensor(&client.create_tensor(&[], &[9u8])?)?,
        [9]
    );

    assert_fails(
        client.create_tensor(&[2, 2], &[1, 2, 3]),
        &["4 elements", "3 were given"],
    );
    assert_fails(client.empty_tensor::<u8>(&[usize::MAX, 2]), &["too large"]);
    assert_fails(
        TensorBuffer::new(client.zeros::<u8>(4)?, &[2, 2], &[3, 1]),
        &["needs 5"],
    );
    assert_fails(tensor.permute(&[0, 0]), &["each axis"]);
    assert_fails(tensor.slice(2, ..), &["no axis 2"]);
    let vast = TensorBuffer::new(client.zeros::<u64>(1)?, &[usize::MAX / 2], &[0])?;
    assert_fails(client.read_tensor(&vast), &["out of host memory"]);
    Ok(())
}

#[test]
fn rows_are_padded_on_a_device_that_gains_by_it() -> Result<()> {
    let (client, _) = shuffled::open_as(&Settings::default(), |device| device.row_alignment = 128);
    let data: Vec<u32> = (0..90).collect();
    let tensor = client.create_tensor(&[3, 30], &data)?;
    assert_eq!(tensor.strides(), [32, 1]);
    assert_eq!(client.empty_tensor::<u32>(&[3, 30])?.strides(), [32, 1]);
    assert_eq!(client.read(tensor.buffer())?[29..33], [29, 0, 0, 30]);
    assert_eq!(client.read_tensor(&tensor)?, data);
    Ok(())
}

fn a_guard_lends_memory_that_stays_put(client: &Client) -> Result<()> {
    let (gap, x) = (client.zeros::<u8>(1 << 20)?, client.create(&[1, 2, 3])?);
    let mut out = client.empty(3)?;
    mix(&client.stream(), [&x, &x], &mut out)?;
    let guard = client.resource(&out)?;
    drop((gap, x));
    client.memory_cleanup()?;
    assert_eq!(client.memory_usage().pinned_buffers, 1);

    // SAFETY: the guard is alive, and no work is queued on the buffer.
    let elements = unsafe { guard.as_ptr().unwrap().as_mut() };
    assert_eq!(elements, [4, 8, 12]);
    elements[1] = 99;
    drop(guard);
    assert_eq!(client.read(&out)?, [4, 99, 12]);
    assert_eq!(client.memory_usage().pinned_buffers, 0);
    Ok(())
}
