//! One compiled sort for the whole crate. Each use of the standard ones is compiled anew, and
//! together they were a tenth of its build time.

use alloc::vec::Vec;

/// A stable sort that computes each key once.
pub(crate) fn sort_by_number<T, K: Into<u128>>(items: &mut [T], mut key: impl FnMut(&T) -> K) {
    let keyed = items.iter().map(|item| key(item).into()).zip(0..);
    for (position, &(_, from)) in swaps(keyed.collect()).iter().enumerate() {
        items.swap(position, from);
    }
}

/// Two numbers as one that sorts as their pair does.
pub(crate) fn pair(major: u64, minor: u64) -> u128 {
    u128::from(major) << 64 | u128::from(minor)
}

/// For each position in turn, where its item is after the swaps before it.
#[inline(never)]
fn swaps(mut keyed: Vec<(u128, usize)>) -> Vec<(u128, usize)> {
    keyed.sort_unstable();
    for position in 0..keyed.len() {
        let mut from = keyed[position].1;
        while from < position {
            from = keyed[from].1;
        }
        keyed[position].1 = from;
    }
    keyed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_standard_stable_sort() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in 0..200 {
            let mut ours: Vec<_> = (0..len)
                .map(|at| (rng.u64(..9), rng.u64(..3), at))
                .collect();
            let mut wanted = ours.clone();
            wanted.sort_by_key(|item| (item.0, item.1));
            sort_by_number(&mut ours, |item| pair(item.0, item.1));
            assert_eq!(ours, wanted);
        }
    }
}
