//! Reads of thin and sparse views.

use gridlane::{Client, Element, Result, TensorBuffer};
use gridlane_conformance::{on_every_device, reopen};
use tinyjson::JsonValue;

use super::kernels::fault;
use super::{assert_fails, scratch_path};

on_every_device!(
    a_thin_view_copies_little_in_few_commands,
    sparse_views_of_any_element_read_back,
    only_a_failure_in_its_elements_fails_a_view,
    a_sparse_view_is_read_from_a_full_device,
);

/// A shape and its strides.
type View = (&'static [usize], &'static [usize]);

/// Where each element is, in dense order.
fn places((shape, strides): View) -> Vec<usize> {
    let mut places = vec![0];
    for (&size, &stride) in shape.iter().zip(strides) {
        let along = |&place: &usize| (0..size).map(move |at| place + at * stride);
        places = places.iter().flat_map(along).collect();
    }
    places
}

fn a_thin_view_copies_little_in_few_commands(client: &Client) -> Result<()> {
    let path = scratch_path();
    let client = reopen(client, |settings| settings.with_profile(&path));
    let mut buffer = client.zeros::<u32>(1 << 22)?;
    let numbers: Vec<u32> = (0..1 << 16).collect();
    client.write(&mut buffer.slice(..1 << 16)?, numbers)?;
    client.write(&mut buffer.slice(1 << 21..(1 << 21) + 1)?, &[7])?;
    let value = |place: usize| {
        if place < 1 << 16 {
            place as u32
        } else {
            7 * u32::from(place == 1 << 21)
        }
    };
    // The bytes of each read so far.
    let reads = || -> Vec<f64> {
        let trace: JsonValue = std::fs::read_to_string(&path).unwrap().parse().unwrap();
        let events = trace["traceEvents"].get::<Vec<JsonValue>>().unwrap().iter();
        let reads = events.filter(|event| event["name"] == JsonValue::String("read".into()));
        reads
            .map(|read| *read["args"]["bytes"].get::<f64>().unwrap())
            .collect()
    };
    // With the most commands that each may take. The sanitizer runs no kernel to pack elements.
    let packed = if client.properties().tracks_contents {
        4096
    } else {
        1
    };
    let views: [(View, usize); 6] = [
        ((&[3, 3], &[1 << 20, 1 << 13]), 9),
        ((&[100, 5, 4], &[1, 0, 1 << 20]), 4),
        ((&[4096], &[1024]), packed),
        ((&[2, 3, 32, 64], &[1, 0, 1 << 10, 1 << 16]), packed),
        ((&[500, 30], &[32, 1]), 1),
        ((&[100, 200], &[1, 100]), 1),
    ];
    for (view, commands) in views {
        let (before, places) = (reads().len(), places(view));
        let read = client.read_tensor_async(&TensorBuffer::new(buffer.clone(), view.0, view.1)?);
        assert!(
            read.wait()?
                .into_iter()
                .eq(places.iter().map(|&place| value(place))),
            "{view:?}"
        );
        let copies = &reads()[before..];
        assert!(
            (1..=commands).contains(&copies.len()),
            "{view:?}: {copies:?}"
        );
        assert!(
            copies.iter().sum::<f64>() <= 4.4 * places.len() as f64,
            "{view:?}: {copies:?}"
        );
    }

    // A read sees nothing that is queued after it.
    let column = TensorBuffer::new(buffer.clone(), &[4096], &[1024])?;
    let read = client.read_many_async((&column, &column.slice(0, 1..3)?));
    client.stream().write_zeros(&mut buffer)?;
    let (all, two) = read.wait()?;
    assert_eq!((all[2048], two), (7, vec![1024, 2048]));
    Ok(())
}

fn sparse_views_of_any_element_read_back(client: &Client) -> Result<()> {
    fn check<const N: usize>(client: &Client, bytes: &[u8], skipped: usize) -> Result<()>
    where
        [u8; N]: Element,
    {
        let view: View = (&[20, 2, 15], &[401, 0, 8101]);
        let len = (bytes.len() - skipped) / N * N;
        let buffer = client.create(bytes)?.slice(skipped..skipped + len)?;
        let tensor = TensorBuffer::new(buffer.cast::<[u8; N]>()?, view.0, view.1)?;
        let wanted = places(view)
            .into_iter()
            .map(|at| &bytes[skipped + at * N..][..N]);
        assert!(
            client.read_tensor(&tensor)?.iter().eq(wanted),
            "{N} bytes from {skipped}"
        );
        Ok(())
    }
    let mut bytes = vec![0; 1_500_000];
    fastrand::Rng::with_seed(4).fill(&mut bytes);
    check::<1>(client, &bytes, 1)?;
    check::<2>(client, &bytes, 2)?;
    check::<4>(client, &bytes, 3)?;
    check::<12>(client, &bytes, 4)
}

fn only_a_failure_in_its_elements_fails_a_view(client: &Client) -> Result<()> {
    // One copy with gaps, several copies, and packing.
    let views: [View; 3] = [
        (&[9, 3], &[5, 1]),
        (&[3, 3], &[1 << 16, 1]),
        (&[600, 3], &[500, 1]),
    ];
    for view @ (shape, strides) in views {
        let buffer = client.zeros::<u32>(300_000)?;
        let tensor = TensorBuffer::new(buffer.clone(), shape, strides)?;
        fault(client, &mut buffer.slice(strides[0] + 3..2 * strides[0])?)?;
        assert_eq!(
            client.read_tensor(&tensor)?,
            vec![0; tensor.len()],
            "{view:?}"
        );
        fault(
            client,
            &mut buffer.slice(2 * strides[0] + 2..2 * strides[0] + 4)?,
        )?;
        assert_fails(client.read_tensor(&tensor), &["`mix`", "out of range"]);
    }
    Ok(())
}

fn a_sparse_view_is_read_from_a_full_device(client: &Client) -> Result<()> {
    const BUDGET: usize = 16 << 20;
    // With room for some of the packed elements at a time, and for none.
    for (spare, spill) in [(256 << 10, false), (256 << 10, true), (0, false)] {
        let client = reopen(client, |settings| {
            settings.with_memory_budget(BUDGET as u64).with_spill(spill)
        });
        let buffer = client.zeros::<[u32; 4]>((BUDGET - spare) / 16)?;
        let view: View = (&[70_001], &[3]);
        let marks = [0, 4374, 4375, 70_000];
        for mark in marks {
            client.write(
                &mut buffer.slice(3 * mark..=3 * mark)?,
                &[[mark as u32 + 1; 4]],
            )?;
        }
        let tensor = TensorBuffer::new(buffer, view.0, view.1)?;
        let (read, summary) = client.profile_kernels(|| client.read_tensor(&tensor))?;
        let packs = spare > 0 && !client.properties().tracks_contents;
        let launches = summary.kernels.iter().map(|kernel| kernel.launches);
        assert!(
            launches.eq(packs.then_some(17)),
            "{spare}, {spill}: {summary}"
        );
        let wanted = |at| {
            [if marks.contains(&at) {
                at as u32 + 1
            } else {
                0
            }; 4]
        };
        assert!(read.into_iter().eq((0..view.0[0]).map(wanted)));
    }
    Ok(())
}
