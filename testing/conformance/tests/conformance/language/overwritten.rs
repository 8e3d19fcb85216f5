//! A load gives what was there, though a store in the same divergent branch then overwrites it.

use std::mem;

use gridlane::prelude::*;
use gridlane::{Element, Result, f16};
use gridlane_conformance::{on_every_device, on_host_devices, reopen};

on_every_device!(a_replaced_element_gives_its_old_value);
on_host_devices!(replaced_elements_of_every_width_give_their_old_values);

const UNITS: usize = 64;

#[kernel]
fn take_from_buffer<T: Numeric>(slots: &mut [T], out: &mut [T], #[comptime] step: usize) {
    let (i, at) = (
        UNIT_POS,
        if step == 1 {
            UNIT_POS
        } else {
            UNIT_POS * step % UNITS
        },
    );
    out[i] = if out[i] == T::ZERO {
        T::ONE
    } else {
        mem::replace(&mut slots[at], T::ZERO)
    };
}

#[kernel]
fn take_from_shared<T: Numeric>(slots: &mut [T], out: &mut [T], #[comptime] step: usize) {
    let (i, at) = (
        UNIT_POS,
        if step == 1 {
            UNIT_POS
        } else {
            UNIT_POS * step % UNITS
        },
    );
    let mut tile = Shared::<T>::new(UNITS);
    tile[i] = slots[i];
    sync_cube();
    out[i] = if out[i] == T::ZERO {
        T::ONE
    } else {
        mem::replace(&mut tile[at], T::ZERO)
    };
    sync_cube();
    slots[i] = tile[i];
}

#[kernel]
fn take_from_local<T: Numeric>(slots: &mut [T], out: &mut [T], #[comptime] step: usize) {
    let (i, at) = (UNIT_POS, UNIT_POS * step % UNITS);
    // An index that is not known until the launch keeps the array in memory.
    let nth = if step == 1 { CUBE_POS } else { UNIT_POS % 3 };
    let mut own = [slots[at]; 3];
    out[i] = if out[i] == T::ZERO {
        T::ONE
    } else {
        mem::replace(&mut own[nth], T::ZERO)
    };
    slots[at] = own[nth];
}

/// The odd units take a slot each: side by side with a `step` of 1, and else scattered.
fn take_slots<T: Numeric + Element>(client: &Client) -> Result<()> {
    let number = |n: usize| (n as u32).cast::<T>();
    for (step, place) in [1, 7]
        .into_iter()
        .flat_map(|step| [0, 1, 2].map(|place| (step, place)))
    {
        let mut left = Vec::from_iter((10..10 + UNITS).map(number));
        let mut slots = client.create(&left)?;
        let mut out = client.create(Vec::from_iter((0..UNITS).map(|i| number(i % 2))))?;
        let grid = Grid::new(1, UNITS);
        match place {
            0 => take_from_buffer::launch::<T>(client, grid, &mut slots, &mut out, step),
            1 => take_from_shared::launch::<T>(client, grid, &mut slots, &mut out, step),
            _ => take_from_local::launch::<T>(client, grid, &mut slots, &mut out, step),
        }?;
        let mut taken = vec![T::ONE; UNITS];
        for i in (1..UNITS).step_by(2) {
            taken[i] = mem::replace(&mut left[i * step % UNITS], T::ZERO);
        }
        let case = (std::any::type_name::<T>(), place, step);
        assert_eq!(client.read(&out)?, taken, "{case:?}");
        assert_eq!(client.read(&slots)?, left, "{case:?}");
    }
    Ok(())
}

fn a_replaced_element_gives_its_old_value(client: &Client) -> Result<()> {
    take_slots::<f32>(client)
}

fn replaced_elements_of_every_width_give_their_old_values(client: &Client) -> Result<()> {
    let mut clients = vec![client.clone()];
    // Each target masks its loads in its own way.
    #[cfg(target_arch = "x86_64")]
    let targets = [
        ("sse2", true),
        ("avx2", is_x86_feature_detected!("avx512f")),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let targets: [(&str, bool); 0] = [];
    if client.properties().id.starts_with("cpu") {
        for (target, _) in targets.into_iter().filter(|&(_, is_older)| is_older) {
            clients.push(reopen(client, |settings| settings.with_cpu_target(target)));
        }
    }
    for client in &clients {
        take_slots::<f16>(client)?;
        take_slots::<f32>(client)?;
        take_slots::<f64>(client)?;
        take_slots::<u8>(client)?;
        take_slots::<i32>(client)?;
        take_slots::<u64>(client)?;
    }
    Ok(())
}
