//! A device that an application owns.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gridlane::prelude::*;
use gridlane::wgpu_31::{self, wgpu};
use gridlane::{Error, Result, Settings, Source};
use gridlane_conformance::open;
use gridlane_wgpu::{Demands, request_device};

use super::{add, assert_works};

fn share(settings: Settings) -> Result<(wgpu::Device, wgpu::Queue, Client)> {
    let (device, queue) = request_device(0, Demands::Least)?;
    let client = wgpu_31::open(&device, &queue, &settings)?;
    Ok((device, queue, client))
}

#[test]
fn own_passes_see_kernels_and_survive_relocation() -> Result<()> {
    const LEN: usize = 16 << 10;
    let (device, queue, client) = share(Settings::default().with_memory_budget(2 << 20))?;
    let buffers = (0..32).map(|nth| client.create(vec![nth; LEN]));
    let buffers = buffers.collect::<Result<Vec<Buffer<u32>>>>()?;
    let mut kept: Vec<_> = buffers.into_iter().skip(1).step_by(2).collect();
    let staging = device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: 4,
        usage: wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST,
        mapped_at_creation: false,
    });
    for buffer in &mut kept {
        add::launch(&client, Grid::new(1, 1), buffer, 100)?;
        let guard = client.resource(buffer)?;
        let lent = wgpu_31::slice(&guard).unwrap();
        assert_eq!(lent.size(), 4 * LEN as u64);
        let mut encoder = device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(lent.buffer(), lent.offset(), &staging, 0, 4);
        encoder.copy_buffer_to_buffer(&staging, 0, lent.buffer(), lent.offset() + 4, 4);
        queue.submit([encoder.finish()]);
    }
    client.zeros::<u32>(14 * LEN)?;
    assert!(client.memory_usage().moved_bytes > 0);
    for (buffer, nth) in kept.iter().zip((1..).step_by(2)) {
        assert_eq!(
            client.read(&buffer.slice(..3)?)?,
            [nth + 100, nth + 100, nth]
        );
    }
    Ok(())
}

#[test]
fn only_a_wgpu_buffer_with_bytes_has_a_slice() -> Result<()> {
    for (id, len, has_slice) in [
        ("wgpu", 1, true),
        ("wgpu", 0, false),
        ("interpreter", 1, false),
    ] {
        let client = open(id);
        let guard = client.resource(&client.zeros::<u32>(len)?)?;
        assert_eq!(wgpu_31::slice(&guard).is_some(), has_slice, "{id} {len}");
    }
    Ok(())
}

#[test]
fn the_applications_error_handler_hears_only_its_own_errors() -> Result<()> {
    let (device, _, client) = share(Settings::default())?;
    let heard = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&heard);
    device.on_uncaptured_error(Arc::new(move |_| {
        count.fetch_add(1, Ordering::SeqCst);
    }));
    assert!(client.compile_source(Source::wgsl("fn (", "main")).is_err());
    assert_eq!(heard.load(Ordering::SeqCst), 0);
    drop(device.create_shader_module(wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Wgsl("fn (".into()),
    }));
    assert_eq!(heard.load(Ordering::SeqCst), 1);
    assert_works(&client);
    Ok(())
}

#[test]
fn a_lost_device_is_an_error_and_another_can_be_opened() -> Result<()> {
    for launches_before in [0, 1, 300] {
        let (device, _, client) = share(Settings::default())?;
        let mut x = client.zeros(1 << 12)?;
        for _ in 0..launches_before {
            add::launch(&client, Grid::cover(1 << 12), &mut x, 1)?;
        }
        client.flush();
        device.destroy();
        let outcomes = [
            add::launch(&client, Grid::cover(1), &mut x, 1).and_then(|()| client.sync()),
            client.read(&x).map(drop),
            client.zeros::<u8>(100 << 20).and_then(|_| client.sync()),
        ];
        for outcome in outcomes {
            assert!(matches!(outcome, Err(Error::DeviceLost(_))), "{outcome:?}");
        }
    }
    assert_works(&open("wgpu"));
    Ok(())
}

#[test]
fn the_example_is_right() {
    super::example::main().unwrap();
}
