//! References, which exist only while a kernel is traced, and the methods that hand them out.

use std::mem;

use gridlane::prelude::*;

use crate::{agree_with_rust, client};

agree_with_rust!(
    swapped_slices,
    rotated_references,
    previous_item,
    shrinking_slice,
    windows_of_two_lengths,
    matched_sub_slice,
    array_in_a_struct,
    borrowed_options,
    option_combinators,
    reductions,
    signed_amounts,
    clones_and_defaults,
    steps_near_the_end,
    a_step_that_elsewhere_ends_a_slice,
    captured_references,
    items_of_temporaries,
    promoted_arrays,
    coerced_results,
);

#[device]
fn swapped_slices(a: u32, b: u32) -> u32 {
    let (mut first, mut second) = ([a, b, 3], [4, 5, 6]);
    let (mut from, mut to) = (&mut first[..], &mut second[..]);
    for round in 0..a % 5 {
        for i in 0..3 {
            to[i] = from[(i + 1) % 3].wrapping_mul(3) ^ round;
        }
        mem::swap(&mut from, &mut to);
    }
    from[0] ^ to[2].rotate_left(7) ^ first[1].rotate_left(13)
}

#[device]
fn rotated_references(mut a: u32, mut b: u32) -> u32 {
    let (mut c, rounds) = (9, b % 7);
    let (mut x, mut y, mut z) = (&mut a, &mut b, &mut c);
    for _ in 0..2 {
        for _ in 0..rounds {
            *x = x.wrapping_mul(5).wrapping_add(*y);
            (x, y, z) = (y, z, x);
        }
        *z ^= 1;
    }
    a ^ b.rotate_left(9) ^ c.rotate_left(18)
}

#[device]
fn previous_item(a: u32, b: u32) -> u32 {
    let (items, mut previous, mut rises) = ([a, 2, b, 50], None, 0);
    for item in &items {
        if previous.is_some_and(|previous: &u32| *previous < *item) {
            rises += 1;
        }
        previous = Some(item);
    }
    rises
}

#[device]
fn shrinking_slice(a: u32, b: u32) -> u32 {
    let items = [a, b, 5, 6, 7];
    let (mut rest, mut hash) = (&items[..], 0u32);
    while let [first, tail @ ..] = rest {
        hash = hash.wrapping_mul(31) ^ first;
        rest = tail;
    }
    hash
}

#[device]
fn windows_of_two_lengths(a: u32, b: u32) -> u32 {
    let items = [a, b, 5];
    let chosen = if a < b { &items[..2] } else { &items[..3] };
    match *chosen {
        [_, last] => last,
        [.., last] => last + 1,
        [] => 0,
    }
}

#[device]
fn matched_sub_slice(a: u32, b: u32) -> u32 {
    match [a, b, 5][..a as usize % 4] {
        [] => 1,
        [only] => only,
        [first, .., last] => first ^ last,
    }
}

#[derive(Clone, Copy, Default, DeviceType)]
struct Table {
    items: [u32; 3],
    bias: u32,
}

#[device]
fn array_in_a_struct(a: u32, b: u32) -> u32 {
    let table = Table {
        items: [a, b, 8],
        bias: 1,
    };
    let item = if a < b {
        &table.items[b as usize % 3]
    } else {
        &table.bias
    };
    *item
}

#[device]
fn borrowed_options(a: u32, b: u32) -> u32 {
    let (mut kept, mut items) = (a.checked_add(b), [a, b]);
    if let Some(sum) = kept.as_mut() {
        *sum ^= 4;
    }
    *items.first_mut().unwrap() ^= 1;
    *items.last_mut().unwrap() ^= 2;
    kept.as_ref().map_or(0, |sum| *sum) ^ items[0] ^ items[1].rotate_left(3)
}

#[device]
fn option_combinators(a: u32, b: u32) -> u32 {
    let either = a.checked_sub(b).or_else(|| b.checked_mul(a + 2));
    let both = a.checked_add(b).and(either);
    both.map_or_else(|| a ^ 5, |value| value ^ b)
}

#[device]
fn reductions(a: u32, b: u32) -> u32 {
    let items = [a, 4, b];
    let folded = (0..a % 4).reduce(|x, y| x * 7 + y + 1).unwrap_or(99);
    let largest = items.iter().reduce(|x, y| if *x > *y { x } else { y });
    folded ^ largest.unwrap() ^ items.iter().min().unwrap().rotate_left(5)
}

#[device]
fn signed_amounts(a: u32, b: u32) -> u32 {
    let amount = b as i32;
    let sums = a.checked_add_signed(amount).unwrap_or(77)
        ^ a.saturating_add_signed(amount).rotate_left(3)
        ^ a.wrapping_add_signed(amount).rotate_left(6);
    sums ^ a.unbounded_shl(b)
        ^ a.unbounded_shr(b).rotate_left(9)
        ^ (a as i32).unbounded_shr(b) as u32
}

#[device]
fn clones_and_defaults(a: u32, b: u32) -> u32 {
    let table = Table {
        bias: a,
        ..Default::default()
    };
    let range = 0..b % 5;
    let tables = [table, Table::default()];
    range.clone().chain(range).sum::<u32>() ^ tables[0].bias ^ tables[0].items[1]
}

#[device]
fn steps_near_the_end(a: u32, b: u32) -> u32 {
    let (items, step) = ([1, 2, 4, 8], usize::MAX - b as usize);
    let huge_step: u32 = (a as usize % 4..items.len())
        .step_by(step)
        .map(|i| items[i])
        .sum();
    let late_start = (usize::MAX - a as usize % 9..usize::MAX).step_by(4).count();
    huge_step + 16 * late_start as u32
}

#[device]
fn captured_references(a: u32, b: u32) -> u32 {
    let items = [a, b, 3, 4];
    let mut rest = &items[..];
    let first = || rest[0];
    rest = &rest[1..];
    let before = first();
    let mut advance = || rest = &rest[1..];
    advance();
    before ^ rest[0]
}

#[device]
fn items_of_temporaries(a: u32, b: u32) -> u32 {
    let (items, maybe) = (&[a, b, 3], Some([b, 9]));
    let item = match &maybe {
        Some(pair) if a < b => &pair[a as usize % 2],
        _ => &items[b as usize % 3],
    };
    *item ^ [a, b].into_iter().fold(1, u32::max) ^ Ord::min(a, Clone::clone(&b))
}

#[device]
fn promoted_arrays(a: u32, b: u32) -> u32 {
    let short: &[u32] = if a > 1 { &[1, 2, 3] } else { &[] };
    let long: &[u32] = if b > 1 { &[5; 300] } else { &[7; 400] };
    short.iter().sum::<u32>() + long[a as usize % 300] + long.len() as u32
}

#[device]
fn items_of(table: &mut Table) -> &mut [u32; 3] {
    &mut table.items
}

#[device]
fn coerced_results(a: u32, b: u32) -> u32 {
    let mut table = Table {
        items: [a, b, 3],
        bias: 0,
    };
    let items: &[u32] = items_of(&mut table);
    let references = [&b, &a];
    let first: &u32 = references.first().unwrap();
    items[b as usize % items.len()] ^ first.rotate_left(1)
}

#[derive(DeviceType)]
struct Tiles {
    from: Shared<u32>,
    to: Shared<u32>,
}

#[kernel]
fn prefix_sums(x: &mut [u32]) {
    let mut tiles = Tiles {
        from: Shared::new(CUBE_DIM),
        to: Shared::new(CUBE_DIM),
    };
    tiles.from[UNIT_POS] = x[UNIT_POS];
    let mut distance = 1;
    while distance < CUBE_DIM {
        sync_cube();
        let before = UNIT_POS.checked_sub(distance).map_or(0, |i| tiles.from[i]);
        tiles.to[UNIT_POS] = tiles.from[UNIT_POS] + before;
        mem::swap(&mut tiles.from, &mut tiles.to);
        distance *= 2;
    }
    x[UNIT_POS] = tiles.from[UNIT_POS];
}

#[test]
fn a_loop_swaps_two_shared_arrays() {
    for client in [client(), Client::open("cpu").unwrap()] {
        let mut x = client.create(&[1; 21]).unwrap();
        prefix_sums::launch(&client, Grid::new(1, 21), &mut x).unwrap();
        assert!(client.read(&x).unwrap().into_iter().eq(1..=21));
    }
}

#[device]
fn a_step_that_elsewhere_ends_a_slice(a: u32, b: u32) -> u32 {
    let (all, step) = ([a, b, 5, 9], (a as i32 as usize).max(1));
    let head = if step < 4 { all[..step].len() } else { 0 };
    let mut total = head as u32;
    for index in (2..all.len()).step_by(step) {
        total = total.rotate_left(5) ^ all[index];
    }
    total
}
