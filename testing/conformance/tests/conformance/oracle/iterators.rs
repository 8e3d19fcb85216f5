//! Ranges, the iterators of slices, and their adaptors.

use gridlane::prelude::*;

use super::harness::{digest, mix, noted};

on_small_numbers!(ranges_count_as_in_rust: ranges, slices_and_adaptors: adaptors);

/// A length or an index from 0 to 7.
#[device]
fn small(x: i32) -> usize {
    (x & 7) as usize
}

#[device]
fn seen(items: impl Iterator<Item = i32>) -> i32 {
    let mut result = 0;
    for item in items {
        result = mix(result, item);
    }
    result
}

mod ranges {
    use super::*;

    functions! {
        fn(a, b, c: i32) -> i32;

        exclusive { seen(a % 9..b % 9) }
        inclusive { seen(a % 9..=b % 9) }
        reversed { mix(seen((a % 9..b % 9).rev()), seen((a % 9..=c % 9).rev())) }
        stepped { seen((a % 9..b % 20).step_by(small(c))) }
        stepped_inclusive { seen((a % 9..=b % 20).step_by(3)) }
        reversed_then_stepped { seen((a % 9..=b % 20).rev().step_by(small(c) + 1)) }
        stepped_then_reversed { seen((a % 9..b % 20).step_by(small(c) + 1).rev()) }
        reversed_twice { seen((a % 9..b % 9).rev().rev()) }
        up_to_the_greatest { seen(a.max(i32::MAX - 3)..=i32::MAX) }
        down_to_the_least { seen((i32::MIN..=a.min(i32::MIN + 3)).rev()) }
        step_past_the_greatest { seen((i32::MAX - 5..a.max(b)).step_by(4)) }
        step_across_the_whole_type { seen((a..=b).step_by(1 << 30)) + seen((a..b).rev().step_by(3 << 30)) }
        every_byte { seen((a as u8..=255).map(|x| x as i32)) }
        bytes_with_a_long_step { seen((a as i8..=b as i8).step_by(200).map(|x| x as i32)) + seen((a as u8..b as u8).step_by(300).map(|x| x as i32)) }
        bytes_with_a_short_step { seen((a as u8..=b as u8).step_by(100).map(|x| x as i32)) + seen((a as i8..b as i8).step_by(small(c) + 60).map(|x| x as i32)) }
        wide_numbers { seen((a as i64 * 4..b as i64 * 4).take(3).map(|x| (x >> 1) as i32)) }
        unsigned_with_any_step { seen((a as u32..b as u16 as u32).step_by(c as u32 as usize | 4096).map(|x| x as i32)) + { let mut n = 0; for i in (small(a)..small(b)).step_by(c as u32 as usize | 1) { n += i + 1; } n as i32 } }
        letters { seen(('a'..='e').rev().skip(small(a)).map(|letter| letter as i32)) }
        endless { let mut sum = 0; for i in a % 9.. { if i > 10 { break; } sum = mix(sum, i); } sum }
        endless_adapted { seen((a % 9..).step_by(3).skip(1).take(small(b))) }
        counter_is_a_copy { let mut sum = 0; for mut i in 0..a & 7 { i *= 2; sum = mix(sum, i); } sum }
        bound_is_read_once { let (mut end, mut sum) = (a & 7, 0); for i in 0..end { end -= 1; sum = mix(sum, i + end); } sum }
        range_in_a_variable { let mut range = a % 9..b % 9; range.start += 1; mix(seen(range.clone()), range.end) }
        contains { (a..b).contains(&c) as i32 + 2 * (a..=b).contains(&c) as i32 + 4 * (..b).contains(&c) as i32 + 8 * (a..).contains(&c) as i32 }
        skip_and_take { mix(seen((0..9).skip(small(a)).take(small(b)).rev()), seen((0..9).take(small(b)).skip(small(a)))) }
        enumerate_then_reverse { seen((a % 5..b % 9).enumerate().rev().map(|(i, x)| i as i32 * 100 + x)) }
        reverse_then_enumerate { seen((a % 5..b % 9).rev().enumerate().skip(1).map(|(i, x)| i as i32 * 100 + x)) }
        zip_of_unequal_lengths { seen((0..a & 7).zip(10..10 + (b & 7)).rev().map(|(x, y)| x * y)) }
        chain { seen((0..a & 3).chain([b, c]).chain((0..2).rev())) }
        exits_from_a_chain { let mut sum = 0; for x in (0..3).chain(4..8) { if x == a { break; } if x == b { continue; } sum = mix(sum, x); } sum }
        triangle { let mut sum = 0; for i in 0..a & 7 { for j in (i..=b & 7).rev() { sum = mix(sum, i * j); } } sum }
    }
}

mod adaptors {
    use super::*;

    #[device]
    fn data(a: i32, b: i32, c: i32) -> [i32; 7] {
        [a, 3, b, -4, c, 3, 9]
    }

    #[device]
    fn weigh(items: &[i32]) -> i32 {
        items.len() as i32 * 100 + items[0]
    }

    functions! {
        fn(a, b, c: i32) -> i32;

        iter { seen(data(a, b, c)[..small(a)].iter().copied()) }
        iter_reversed { seen(data(a, b, c)[small(b)..].iter().rev().cloned()) }
        enumerate { let mut sum = 0; for (i, x) in data(a, b, c).iter().enumerate().step_by(2) { sum = mix(sum, x << i); } sum }
        iter_mut { let mut all = data(a, b, c); for (i, x) in all.iter_mut().enumerate().skip(small(a)) { *x += i as i32; } for x in &mut all { *x *= 2; } digest(&all) }
        by_value_is_a_copy { let (mut all, mut sum) = ([a, b, c], 0); for x in all { all[2] += 1; sum = mix(sum, x); } mix(sum, all[2]) }
        into_iter_is_a_copy { let mut all = [a, b, c]; let items = all.into_iter(); all[1] = 0; seen(items) + all[1] }
        nothing_to_iterate { let none: [i32; 0] = []; let mut sum = a; for x in none { sum += x; } sum + digest(&none) + none.iter().sum::<i32>() + none.first().map_or(1, |x| *x) }
        index_into_nothing { let none: [i32; 0] = []; if a > 3 { none[small(b)] + 1 } else { c } }
        zip_to_write { let mut all = [1; 4]; for (to, from) in all.iter_mut().zip(&data(a, b, c)[small(a)..]) { *to += from; } digest(&all) }
        zip_as_a_function { seen(std::iter::zip([a, b], [c, 1, 2]).map(|(x, y)| x - y)) }
        chunks { seen(data(a, b, c).chunks(small(a)).map(weigh)) }
        chunks_reversed { seen(data(a, b, c)[..small(b)].chunks(3).rev().map(weigh)) }
        chunks_exact { seen(data(a, b, c).chunks_exact(small(a) + 1).rev().map(weigh)) }
        chunks_mut { let mut all = data(a, b, c); for chunk in all.chunks_mut(small(a) + 1) { chunk.reverse(); } for pair in all.chunks_exact_mut(2) { pair[0] -= pair[1]; } digest(&all) }
        windows { seen(data(a, b, c).windows(small(a) + 1).map(digest)) }
        rows { let mut sum = 0; for row in &[[a, b], [c, 1], [2, 3]] { for &x in row.iter().rev() { sum = mix(sum, x); } } sum }
        filter { seen(data(a, b, c).into_iter().filter(|x| x % 2 != 0).enumerate().map(|(i, x)| x + i as i32)) }
        take_while { seen(data(a, b, c).into_iter().take_while(|&x| x != b).chain([c])) }
        take_while_across_a_chain { seen((0..3).chain(0..9).take_while(|&x| x != a)) }
        sum_and_product { data(a, b, c).iter().sum::<i32>() + (1..=a & 7).product::<i32>() }
        count { data(a, b, c).iter().filter(|&&x| x > a).count() as i32 }
        fold { let (low, high) = data(a, b, c).iter().fold((0, 0), |(low, high), &x| (x.min(low), x.max(high))); mix(low, high) }
        reduce { data(a, b, c).into_iter().take(small(a)).reduce(mix).unwrap_or(b) }
        for_each { let mut sum = 0; data(a, b, c).iter().rev().for_each(|x| sum = mix(sum, *x)); sum }
        any_and_all { let all = &data(a, b, c)[..small(c)]; all.iter().any(|&x| x < 0) as i32 + 2 * all.iter().all(|&x| x > 0) as i32 }
        searches_stop_early { let mut log = 0; let found = (1..6).any(|i| noted(&mut log, i, i == a)); mix(log, found as i32) }
        position { data(a, b, c).iter().rev().position(|&x| x == a).map_or(-1, |at| at as i32) }
        find { data(a, b, c).iter().find(|&&x| x < b).map_or(-1, |x| *x) }
        min_and_max { let all = &data(a, b, c)[..small(b)]; mix(all.iter().copied().min().unwrap_or(1), *all.iter().max().unwrap_or(&2)) }
        max_of_pairs { data(a, b, c).into_iter().zip(0..).max().map_or(0, |(x, at)| mix(x, at)) }
        max_is_the_last_of_equals { let mut all = [a, b, c]; if let Some(x) = all.iter_mut().max() { *x = 1; } if let Some(x) = all.iter_mut().min() { *x = 2; } digest(&all) }
        closures_interleave { let mut log = 0; let sum: i32 = (1..5).map(|i| noted(&mut log, i, i)).take(small(a)).filter(|i| *i != b).sum(); mix(sum, log) }
        mapped_then_reversed { let mut count = 0; seen((0..a & 7).map(|x| { count += 1; x * count }).rev()) }
        mapped_then_zipped { let mut log = 0; let sum = seen([1, 2, 3, 4].into_iter().zip((0..a & 7).map(|x| noted(&mut log, x, x))).map(|(x, y)| x * y)); sum }
        zip_draws_once_more_from_its_left { let mut log = 0; let count = (1..6).map(|x| noted(&mut log, x, x)).zip(0..a & 3).count(); mix(log, count as i32) }
        zip_in_a_loop_draws_once_more { let mut log = 0; for _ in (1..6).map(|x| noted(&mut log, x, x)).zip(0..a & 3) {} log }
        reversed_zip_of_a_map { let mut sum = 0; for (x, y) in (0..a & 7).zip([a, b, c]).rev().map(|(x, y)| (x + 1, y)) { sum = mix(sum, x * y); } sum }
        nested_searches { let all = data(a, b, c); all.iter().filter(|&&x| all.iter().any(|&y| y == x + 1)).count() as i32 }
        unrolled_chain { let mut sum = 0; #[unroll] for x in [a, b].into_iter().chain(0..2).filter(|&x| x != c) { if x == 7 { break; } sum = mix(sum, x); } sum }
        sum_of_bytes_wraps { [a, b, c].iter().map(|&x| x as u8).sum::<u8>() as i32 }
        find_in_a_range { (1..9).map(|x| x * x).find(|&x| x > a).unwrap_or(b) }
        items_of_a_temporary { let mut sum = 0; for x in data(a, b, c).iter().skip(small(a)) { sum = mix(sum, *x); } sum + *data(a, b, c).iter().max().unwrap() }
        unused_adaptors_run_nothing { let mut count = a; let _ = (0..3).map(|_| count += 1); count }
    }
}
