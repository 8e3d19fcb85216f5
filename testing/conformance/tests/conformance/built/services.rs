//! A built kernel has the caches, graphs, tuners, profiles and sanitizer of a `#[kernel]`.

use gridlane::Tuner;
use gridlane_conformance::{on_every_device, open, reopen};

use super::*;
use crate::runtime::scratch_path;

on_every_device!(
    the_same_kernel_is_compiled_once,
    kernels_that_differ_only_in_their_reports_stay_apart,
    warming_compiles_what_is_launched_and_runs_nothing,
    graphs_tuners_and_profiles_take_built_kernels,
);

fn counts(client: &Client) -> (u64, u64) {
    let stats = client.cache_stats();
    (stats.kernels_compiled, stats.kernels_loaded)
}

fn the_same_kernel_is_compiled_once(client: &Client) -> Result<()> {
    let folder = scratch_path();
    let run = || {
        let client = reopen(client, |settings| settings.with_cache(&folder));
        let mut x = client.zeros::<u32>(3)?;
        for amount in [1, 2, 1, 2] {
            run_on(&client, &add_constant(&client, amount)?, &mut x)?;
        }
        assert_eq!(client.read(&x)?, [6; 3]);
        Ok::<_, Error>(counts(&client))
    };
    let id = &client.properties().id;
    let keeps_kernels = id == "cpu" || id.starts_with("cuda");
    assert_eq!(run()?, (2, 0));
    assert_eq!(run()?, if keeps_kernels { (0, 2) } else { (2, 0) });
    Ok(())
}

fn kernels_that_differ_only_in_their_reports_stay_apart(client: &Client) -> Result<()> {
    let report = |line: u32, name: &str, shown: usize| {
        let program = client.compile("same", UNITS, |b| {
            b.set_location("same.txt", line, 1);
            let (x, numbers) = (
                b.buffer_mut("x", &Type::U32),
                [7u32, 8].map(|it| b.constant(it)),
            );
            let at = b.len(x);
            let check = device_fn!(|at: usize, shown: u32| assert!(at != 2, "shows {shown}"));
            b.call(check, &[at, numbers[shown]]);
            let own = b.local(name, numbers[0], 1);
            b.store(b.index(x, b.constant(0usize)), b.load(b.index(own, at)));
        })?;
        let fault_at = |len| {
            let mut x = client.zeros::<u32>(len)?;
            run_on(client, &program, &mut x)?;
            Ok::<_, Error>(fault_of(client.read(&x)))
        };
        let (indexed, asserted) = (fault_at(1)?, fault_at(2)?.to_string());
        assert_eq!(
            (indexed.location.line, indexed.indexed.as_deref()),
            (line, Some(name))
        );
        assert!(
            asserted.contains(&format!("shows {}", 7 + shown)),
            "{asserted}"
        );
        Ok(())
    };
    [(1, "a", 0), (2, "a", 0), (1, "b", 0), (1, "a", 1)]
        .into_iter()
        .try_for_each(|(line, name, shown)| report(line, name, shown))
}

fn warming_compiles_what_is_launched_and_runs_nothing(client: &Client) -> Result<()> {
    let mut x = client.zeros::<u32>(3)?;
    let all = |x: &mut Buffer<u32>| {
        (1..4).try_for_each(|amount| run_on(client, &add_constant(client, amount)?, x))
    };
    client.warm(|| {
        all(&mut client.empty(0)?)?;
        assert_eq!(counts(client), (0, 0));
        Ok(())
    })?;
    assert_eq!(counts(client), (3, 0));
    all(&mut x)?;
    assert_eq!((client.read(&x)?, counts(client)), (vec![6; 3], (3, 0)));
    Ok(())
}

fn graphs_tuners_and_profiles_take_built_kernels(client: &Client) -> Result<()> {
    let mut x = client.zeros::<u32>(3)?;
    let graph = client.record(|| run_on(client, &add_constant(client, 1)?, &mut x))?;
    client.replay(&graph)?;
    client.replay(&graph)?;
    assert_eq!(client.read(&x)?, [2; 3]);

    Tuner::new("built", &[1u32, 2]).run(client, (), |&launches| {
        let program = add_constant(client, 10 / launches)?;
        (0..launches).try_for_each(|_| run_on(client, &program, &mut x))
    })?;
    assert_eq!(client.read(&x)?, [12; 3]);
    assert_eq!(client.cache_stats().keys_tuned, 1);

    let program = add_constant(client, 7)?;
    let ((), summary) = client.profile_kernels(|| run_on(client, &program, &mut x))?;
    let seen = Vec::from_iter(summary.kernels.iter().map(|it| (&*it.name, it.launches)));
    assert_eq!(seen, [("add 7", 1)]);
    Ok(())
}

#[test]
fn the_sanitizer_gives_both_places_of_a_race() -> Result<()> {
    let client = open("sanitizer");
    let program = client.compile("race", UNITS, |b| {
        let (x, unit) = (b.buffer_mut("x", &Type::U32), b.built_in(&UNIT_POS));
        let tile = b.shared("tile", &Type::U32, UNITS);
        b.store(b.index(tile, unit), b.constant(0u32));
        b.sync_cube();
        b.set_location("race.txt", 3, 1);
        b.store(b.index(tile, unit), b.constant(1u32));
        b.set_location("race.txt", 4, 1);
        let neighbour = b.binary(BinaryOp::Xor, unit, b.constant(1usize));
        b.store(b.index(x, unit), b.load(b.index(tile, neighbour)));
    })?;
    run_on(&client, &program, &mut client.zeros::<u32>(UNITS)?)?;
    let Err(Error::Sanitizer(report)) = client.sync() else {
        panic!("the race was not reported");
    };
    let places = ["race.txt:3", "race.txt:4"];
    assert!(places.iter().all(|it| report.contains(it)), "{report}");
    Ok(())
}
