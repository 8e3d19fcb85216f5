//! A loop gives the same sums and the same faults, however its checks are made.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

use super::fault_of;

on_every_device!(
    a_gathering_loop_stops_at_its_first_bad_index,
    a_loop_that_writes_stops_where_it_fails
);

#[kernel]
fn gather_sum(range: &[u32], columns: &[u32], x: &[u32], pairs: &[[u32; 2]], out: &mut [u32]) {
    let mut sum = 0;
    for at in range[0] as usize..range[1] as usize {
        let column = columns[at] as usize;
        sum += x[column] + pairs[column / 2][1] + 1000 / (column as u32 ^ 5);
    }
    out[0] = sum;
}

fn a_gathering_loop_stops_at_its_first_bad_index(client: &Client) -> Result<()> {
    let run = |range: [u32; 2], columns: &[u32], [len, pairs]: [u32; 2]| {
        let x = client.create(Vec::from_iter(0..len))?;
        let (pairs, mut out) = (
            client.create(vec![[0, 1]; pairs as usize])?,
            client.zeros(1)?,
        );
        let (range, columns) = (client.create(&range)?, client.create(columns)?);
        gather_sum::launch(
            client,
            Grid::new(1, 1),
            &range,
            &columns,
            &x,
            &pairs,
            &mut out,
        )?;
        client.read(&out).map(|sums| sums[0])
    };
    let good = Vec::from_iter((0..37).map(|at| 6 + at * 7 % 14));
    for [first, end] in [[0, 37], [3, 20], [9, 9], [30, 2], [90, 80]] {
        let terms = (first..end).map(|at| good[at as usize]);
        assert_eq!(
            run([first, end], &good, [20, 10])?,
            terms.map(|it| it + 1 + 1000 / (it ^ 5)).sum()
        );
    }
    assert_eq!(run([4, 4], &good, [0, 0])?, 0);
    assert_eq!(fault_of(run([0, 38], &good, [20, 10])).details, [37, 37]);
    assert_eq!(
        fault_of(run([0, u32::MAX], &good, [20, 10])).details,
        [37, 37]
    );
    assert_eq!(fault_of(run([0, 37], &good, [0, 10])).details, [6, 0]);
    assert_eq!(fault_of(run([0, 37], &good, [20, 6])).details, [6, 6]);
    for at in [0, 17, 35] {
        let mut bad = good.clone();
        bad[at..at + 2].copy_from_slice(&[20, u32::MAX]);
        assert_eq!(fault_of(run([0, 38], &bad, [20, 99])).details, [20, 20]);
        bad[at] = 5;
        assert!(
            fault_of(run([0, 37], &bad, [20, 10]))
                .to_string()
                .contains("zero")
        );
    }
    Ok(())
}

#[kernel]
fn stripe(range: &[u64], out: &mut [u32]) {
    let step = range[1] as usize;
    for at in 0..range[0] as usize {
        out[at * step + 1] += 1;
    }
}

fn a_loop_that_writes_stops_where_it_fails(client: &Client) -> Result<()> {
    let run = |range: [u64; 2]| {
        let mut out = client.zeros(8)?;
        stripe::launch(client, Grid::new(1, 1), &client.create(&range)?, &mut out)?;
        client.read(&out)
    };
    assert_eq!(run([3, 3])?, [0, 1, 0, 0, 1, 0, 0, 1]);
    assert_eq!(run([0, 99])?, [0; 8]);
    assert_eq!(fault_of(run([5, 3])).details, [10, 8]);
    // The last index wraps round to one that is in range.
    assert_eq!(fault_of(run([3, 1 << 63])).details, [(1 << 63) + 1, 8]);
    Ok(())
}
