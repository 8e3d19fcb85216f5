//! Slices that become arrays, and values that are taken or cloned.

use std::mem;

use gridlane::prelude::*;

use super::harness::{digest, mix};

on_small_numbers!(slices_become_arrays_and_values_are_taken: conversions);

#[derive(Clone, DeviceType)]
struct Account {
    balance: i32,
    history: [i32; 2],
}

impl Default for Account {
    fn default() -> Self {
        Self {
            balance: 50,
            history: [1, 2],
        }
    }
}

#[device]
fn bytes(a: i32, b: i32) -> [u8; 9] {
    std::array::from_fn(|index| (a >> index) as u8 ^ (b as u8).wrapping_mul(index as u8))
}

#[device]
fn small(x: i32) -> usize {
    (x & 7) as usize
}

mod conversions {
    use super::*;

    functions! {
        fn(a, b, c: i32) -> i32;

        at_a_constant_offset { u32::from_le_bytes(bytes(a, b)[4..8].try_into().unwrap()) as i32 }
        at_any_offset { let (all, at) = (bytes(a, b), small(c)); i32::from_be_bytes(all[at..at + 4].try_into().expect("four bytes")) }
        of_any_length { let all = bytes(a, b); let array: Result<[u8; 2], _> = all[small(c)..].try_into(); array.ok().map_or(-1, |it| it[1] as i32) }
        of_the_wrong_length { let all = [a, b, c]; mix(<[i32; 2]>::try_from(&all[..]).is_err() as i32, <&[i32; 4]>::try_from(all.as_slice()).is_ok() as i32) }
        unwrapping_the_wrong_length { u16::from_le_bytes(bytes(a, b)[..small(c)].try_into().unwrap()) as i32 }
        from_chunks { bytes(a, b).chunks_exact(2).map(|pair| i16::from_le_bytes(pair.try_into().unwrap()) as i32).fold(c, mix) }
        an_array_is_a_copy { let mut all = [a, b, c, 4]; let pair = <[i32; 2]>::try_from(&mut all[1..3]).unwrap(); all[1] = 0; mix(digest(&pair), all[1]) }
        a_reference { let all = [a, b, c, 4, 5, 6, 7, 8, 9]; match <&[i32; 3]>::try_from(&all[small(a)..]) { Ok(&[x, _, z]) => x - z, Err(_) => -1 } }
        a_mutable_reference { let mut all = [a, b, c, 4, 5]; let at = small(c) % 4; let pair: &mut [i32; 2] = (&mut all[at..at + 2]).try_into().unwrap(); *pair = [pair[1], 7]; digest(&all) }
        take_a_number { let mut all = [a, b, c]; let old = mem::take(&mut all[small(a) % 3]); mix(digest(&all), old) }
        take_an_option { let mut held = a.checked_add(b); let old = std::mem::take(&mut held); mix(old.unwrap_or(c), held.is_none() as i32) }
        take_leaves_the_types_default { let mut account = Account { balance: a, history: [b, c] }; let old = mem::take(&mut account); mix(digest(&old.history), account.balance + account.history[1]) }
        a_derived_clone { let account = Account { balance: a, history: [b, c] }; let mut copy = account.clone(); copy.history[0] = 0; mix(digest(&account.history), digest(&copy.history)) }
    }
}
