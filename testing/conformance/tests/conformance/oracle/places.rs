//! Arrays, sub-slices and references: what is a copy and what is not.

use std::mem;

use gridlane::prelude::*;
use gridlane_conformance::on_host_devices;

use super::harness::{digest, mix, pairs};

on_small_numbers!(arrays_and_slices: arrays, references_point_where_they_should: references);

on_host_devices!(large_arrays_are_copied_too);

/// An index from 0 to 3.
#[device]
fn two_bits(x: i32) -> usize {
    (x & 3) as usize
}

/// An index that is often out of range, on a device with a narrow `usize` too.
#[device]
fn index(x: i32) -> usize {
    x as u32 as usize >> (x < 0) as u32
}

mod arrays {
    use super::*;

    const PRIMES: [i32; 5] = [2, 3, 5, 7, 11];
    const GRID: [[(u8, i32); 2]; 2] = [[(1, -2), (3, -4)], [(5, -6), (7, -8)]];
    const WORD: &[u8] = b"lane";
    static SQUARES: [i32; 4] = [0, 1, 4, 9];

    #[device]
    fn spoil(mut all: [i32; 3]) -> [i32; 3] {
        all[0] = 99;
        all
    }

    functions! {
        fn(a, b, c: i32) -> i32;

        literal { [a, b, c, 4][index(a)] }
        store { let mut all = [0; 4]; all[index(a)] = b; all[two_bits(c)] += 1; digest(&all) }
        store_then_load_at_other_indices { let mut all = [1, 2, 3, 4]; all[0] = a; all[two_bits(b)] = c; all[0] }
        nested { let mut all = [[0; 3]; 4]; all[two_bits(a)][index(b)] = c; all[1] = all[2]; mix(digest(&all[1]), digest(&all[3])) }
        three_deep { let mut all = [[[a, b]; 2]; 2]; all[two_bits(a) / 2][1][two_bits(b) % 2] = c; digest(&all[1][1]) + digest(&all[0][1]) }
        of_tuples { let mut all = [(0u8, 0.5f32, false); 4]; all[two_bits(a)] = (b as u8, 2.0, true); all[two_bits(b)].0 += 1; let (x, y, z) = all[two_bits(c)]; x as i32 + y as i32 + z as i32 }
        in_a_tuple { let mut pair = (a, [b, c, 0, 1]); let before = pair; pair.1[two_bits(a)] = 9; mix(digest(&before.1), digest(&pair.1)) }
        constant_tables { PRIMES[index(a)] + GRID[two_bits(b) / 2][two_bits(c) % 2].1 + WORD[two_bits(b)] as i32 + SQUARES[two_bits(c)] }
        copy_of_a_constant { let mut all = PRIMES; all[two_bits(a)] = b; all[two_bits(c)] + PRIMES[two_bits(a)] }
        assignment_copies { let mut first = [a, b, c]; let second = first; first[two_bits(a) / 2] = 0; mix(digest(&first), digest(&second)) }
        passing_copies { let all = [a, b, c]; mix(digest(&spoil(all)), digest(&all)) }
        built_from_itself { let mut all = [a, b, c]; for _ in 0..a & 3 { all = [all[1], all[2], all[0] + 1]; } digest(&all) }
        fresh_in_each_round { let mut sum = 0; for i in 0..4 { let mut all = [1; 4]; all[two_bits(a + i)] += i; sum = mix(sum, all[two_bits(b)]); } sum }
        kept_from_an_earlier_round { let mut kept = [0; 2]; for i in 0..4 { let now = [i, b]; if i == a { kept = now; } } digest(&kept) }
        chosen_by_a_branch { let (x, y) = ([a, b], [c, 1]); let mut z = if a > b { x } else { y }; z[0] += 1; z[two_bits(c) % 2] + x[0] }
        temporary_indexed_in_both_branches { let r = &[a, b, c, 4]; if a > 0 { r[two_bits(b)] } else { r[two_bits(c)] + 1 } }
        constant_borrowed_mutably { let r = &mut { PRIMES }; r[two_bits(a)] = b; r[1] + PRIMES[1] }
        of_bools { let mut all = [false; 4]; all[two_bits(a)] = true; all[two_bits(b)] ^= c > 0; all.iter().filter(|&&x| x).count() as i32 }
        temporary_item_out_of_a_branch { let all = (a, [b, c, 1, 2]); let r = if a > 0 { &all.1[two_bits(b)] } else { &all.0 }; *r }
        slices_ordered { let all = [a, b, c]; ([a, b][..] < all[1..]) as i32 }
        from_fn { let all: [i32; 4] = std::array::from_fn(|i| a * i as i32 + b); all[two_bits(c)] }
        map { let mut sum = 0; digest(&[a, b, c].map(|x| { sum += x; sum })) }
        compare { ([a, b] == [b, a]) as i32 + 2 * ([a, b, c] < [a, c, b]) as i32 + 4 * ([a, b, c][..two_bits(a)] == [a, b][..]) as i32 }
        sub_slice { digest(&[a, b, c, 4, 5][index(a)..index(b)]) }
        inclusive_sub_slice { digest(&[a, b, c, 4, 5][index(a)..=index(b)]) }
        open_sub_slices { let all = [a, b, c, 4, 5]; mix(digest(&all[index(a)..]), digest(&all[..index(b)])) + digest(&all[..=1]) }
        sub_slice_of_a_sub_slice { let all = [a, b, c, 4, 5, 6]; all[1..5][two_bits(a)..][index(b)] }
        write_through_a_sub_slice { let mut all = [0; 6]; let part = &mut all[two_bits(a)..][..3]; part[index(b)] = c; digest(&all) }
        ends { let part = &[a, b, c][..two_bits(a)]; digest(&[part.len() as i32, part.is_empty() as i32, *part.first().unwrap_or(&7), *part.last().unwrap_or(&8), part.contains(&c) as i32]) }
        change_the_ends { let mut all = [a, b, c]; let part = &mut all[..two_bits(a)]; if let Some(x) = part.first_mut() { *x += 1; } if let Some(x) = part.last_mut() { *x *= 2; } digest(all.as_slice()) }
        split { let mut all = [a, b, c, 4]; let (low, high) = all.split_at_mut(index(a)); low.fill(b); high.reverse(); let (x, y) = all.split_at(1); mix(x[0], digest(y)) }
        copy_from_slice { let mut all = [0; 4]; all[..two_bits(a)].copy_from_slice(&[a, b, c][..two_bits(b)]); digest(&all) }
        swap { let mut all = [a, b, c, 4]; all.swap(index(a), two_bits(b)); digest(&all) }
        insertion_sort { let mut all = [a, 5, b, -3, c]; for i in 1..all.len() { let mut j = i; while j > 0 && all[j - 1] > all[j] { all.swap(j - 1, j); j -= 1; } } digest(&all) }
        unused_index_still_faults { let all = [a, b]; let _ = &all[index(c)]; a }
    }
}

/// The tracer copies these by a loop. Software Vulkan drivers take long to compile them.
fn large_arrays_are_copied_too(client: &Client) {
    large::group().check(client, &pairs(&[0, 1, 3, 255, -2]), 0);
}

mod large {
    use super::*;

    functions! {
        fn(a, b, c: i32) -> i32;

        assigned { let mut all = [b; 260]; all[a as u8 as usize] = 1; let copy = all; all[3] = c; copy[3] + copy[255] + all[3] }
        kept_across_rounds { let mut kept = [0; 260]; for i in 0..a & 3 { let now = [i + b; 260]; if i == 0 { kept = now; } } kept[c as u8 as usize] }
    }
}

mod references {
    use super::*;

    #[derive(Clone, Copy, DeviceType)]
    struct Point {
        x: i32,
        y: i32,
    }

    #[derive(DeviceType)]
    struct Cursor<'a> {
        items: &'a mut [i32],
        at: usize,
    }

    #[device]
    impl Cursor<'_> {
        fn push(&mut self, item: i32) {
            self.items[self.at] = item;
            self.at += 1;
        }
    }

    #[derive(DeviceType)]
    struct View<'a> {
        item: &'a i32,
    }

    #[device]
    impl<'a> View<'a> {
        fn item(&self) -> &'a i32 {
            let Self { item } = self;
            item
        }
    }

    #[device]
    fn add_to(total: &mut i32, more: &i32) {
        *total += *more;
    }

    #[device]
    fn larger<'a>(x: &'a mut i32, y: &'a mut i32) -> &'a mut i32 {
        if *x > *y { x } else { y }
    }

    #[device]
    fn same(items: &[i32]) -> &[i32] {
        items
    }

    #[device]
    fn advance(items: &mut &[i32]) -> i32 {
        let first = items[0];
        *items = &items[1..];
        first
    }

    functions! {
        fn(a, b, c: i32) -> i32;

        mutable_parameter { let mut x = a; add_to(&mut x, &b); add_to(&mut x, &5); x }
        field_and_item_as_parameters { let (mut p, mut all) = (Point { x: a, y: b }, [c; 4]); add_to(&mut p.x, &p.y); add_to(&mut all[two_bits(a)], &p.x); digest(&all) }
        chosen_variable { let (mut x, mut y) = (a, b); let r = if c > 0 { &mut x } else { &mut y }; *r += 10; mix(x, y) }
        returned { let (mut x, mut y) = (a, b); *larger(&mut x, &mut y) = c; mix(x, y) }
        chosen_struct { let (mut p, mut q) = (Point { x: a, y: b }, Point { x: c, y: 0 }); let r = if a > b { &mut p } else { &mut q }; r.y = r.x + 1; mix(p.y, q.y) }
        chosen_array { let (mut x, mut y) = ([a; 2], [b; 4]); let r: &mut [i32] = if c > 0 { &mut x } else { &mut y }; r[two_bits(a)] = 1; mix(digest(&x), digest(&y)) }
        index_is_fixed_when_borrowed { let (mut all, mut i) = ([0; 4], two_bits(a)); let r = &mut all[i]; i = two_bits(b); *r = 5; all[i] }
        condition_is_fixed_when_borrowed { let (x, y, mut which) = (a, b, c > 0); let r = if which { &x } else { &y }; which = !which; *r + which as i32 }
        pointed_elsewhere { let (mut x, mut y) = (a, b); let mut r = &mut x; *r += 1; if c > 0 { r = &mut y; } *r *= 2; mix(x, y) }
        moved_along_in_a_loop { let all = [a, b, c, 4]; let mut best = &all[0]; for x in &all { if x > best { best = x; } } *best }
        copy_of_a_reference_stays { let mut r = &a; let kept = r; r = &b; mix(*kept, *r) }
        coerced_argument_stays { let all = [a, b, c]; let mut rest = &all[..]; let kept = same(&rest); rest = &rest[1..]; mix(digest(kept), digest(rest)) }
        coerced_copy_of_a_reference_stays { let mut r = &a; let kept: &i32 = &r; r = &b; mix(*kept, *r) }
        reference_to_a_reference { let mut x = a; let mut r = &mut x; let rr = &mut r; **rr += b; *r += 1; x }
        redirected_through_a_reference { let mut r = &a; let rr = &mut r; if c > 0 { *rr = &b; } *r }
        slice_advanced_by_a_helper { let all = [a, b, c, 4]; let (mut rest, mut sum) = (&all[..], 0); for _ in 0..a & 3 { sum = mix(sum, advance(&mut rest)); } mix(sum, digest(rest)) }
        mutable_slice_narrowed_in_a_loop { let mut all = [a, b, c, 4]; let mut rest = &mut all[..]; for i in 0..a & 3 { rest[0] += i; rest = &mut rest[1..]; } digest(&all) }
        two_arrays_take_turns { let (mut x, mut y) = ([a, b], [c, 0]); let (mut from, mut to) = (&mut x, &mut y); for _ in 0..a & 3 { to[0] = from[0] + from[1]; mem::swap(&mut from, &mut to); } mix(from[0], to[0]) }
        closure_keeps_the_old_target { let mut r = &a; let get = move || *r; r = &b; mix(get(), *r) }
        method_result_keeps_the_old_target { let all = [a, b, c]; let mut rest = &all[..]; let (first, items) = (rest.first(), rest.iter()); rest = &rest[1..]; *first.unwrap() + items.sum::<i32>() + rest[0] }
        field_holds_the_old_target { let mut pair = (&a, &b); let kept = pair; pair.0 = &c; let inner = &*pair.1; pair.1 = &a; digest(&[*kept.0, *pair.0, *inner, *pair.1]) }
        ref_binding_keeps_the_old_target { let mut pair = (&a, 0); let (ref r, _) = pair; let kept: &i32 = r; pair.0 = &b; mix(*kept, *pair.0) }
        item_keeps_the_old_target { let mut all = [&a, &b]; let item = all.first().unwrap(); let kept: &i32 = item; all[0] = &c; mix(*kept, *all[0]) }
        getter_keeps_the_old_target { let mut view = View { item: &a }; let kept = view.item(); view.item = &b; mix(*kept, *view.item) }
        three_arrays_in_nested_loops { let (x, y, z) = ([a, 1], [b, 2], [c, 3]); let (mut p, mut q, mut r, mut sum) = (&x, &y, &z, 0); for _ in 0..a & 3 { for _ in 0..b & 3 { sum = mix(sum, p[0]); (p, q) = (q, p); } (q, r) = (r, q); } sum + r[1] }
        optional_reference_in_a_loop { let (mut all, mut sum) = ([a, b, c], 0); let mut last: Option<&mut i32> = None; for x in &mut all { if let Some(before) = last { *before += *x; sum += 1; } last = Some(x); } digest(&all) + sum }
        slices_of_two_lengths_compared { let all = [a, b, c]; let part = if a > 0 { &all[..2] } else { &all[..] }; (part == &all[..2]) as i32 }
        reborrow { let mut all = [a, b]; let r = &mut all; let first = &mut r[0]; *first += 1; r[1] += r[0]; digest(&*r) }
        value_read_before_a_write { let mut x = a; let r = &mut x; let before = *r; *r = b; mix(before, x) }
        temporaries { let r = &mut (a + 1); *r *= 2; let pair = &mut (b, [c, 0]); pair.1[1] = *r; digest(&pair.1) }
        borrowed_block_is_a_copy { let x = a; let mut y = b; add_to(&mut { y }, &x); y += 1; y }
        operators_on_references { let (x, y) = (&a, &b); let mut z = x + y * &c - -x + !y; z += x; z + (x < y) as i32 + (&x == &y) as i32 + x.pow(2) }
        array_of_references { let (mut x, mut y) = (a, b); for r in [&mut x, &mut y] { *r += 1; } *[&x, &y, &c, &0][two_bits(c)] }
        tuple_of_references { let (mut x, mut y) = (a, b); let (p, q) = if c > 0 { (&mut x, &mut y) } else { (&mut y, &mut x) }; *p += *q; *q = 0; mix(x, y) }
        struct_that_borrows { let mut all = [0; 4]; let mut cursor = Cursor { items: &mut all, at: 0 }; for x in [a, b, c] { if x > 0 { cursor.push(x); } } let at = cursor.at; digest(&all[..at]) }
        mem_swap { let (mut x, mut y, mut p, mut q) = (a, b, [a, 1], [c, 2]); if a < b { mem::swap(&mut x, &mut y); mem::swap(&mut p, &mut q); } digest(&[x, y, p[0], q[1]]) }
        mem_swap_of_references { let (mut x, mut y) = (a, b); let (mut p, mut q) = (&mut x, &mut y); if c > 0 { mem::swap(&mut p, &mut q); } *p = 0; mix(x, y) }
        mem_replace { let mut all = [a, b, c, 0]; let old = mem::replace(&mut all[two_bits(a)], 9); mix(old, digest(&all)) }
        cmp_min_and_max { let (low, high) = (std::cmp::min((a, b), (b, c)), std::cmp::max(&a, &b)); digest(&[low.0, low.1, *high]) }
        clone { let mut p = Point { x: a, y: b }; let q = (&p).clone(); p.x = c; q.x + p.x }
    }
}
