//! Particular promises, each on the [`Rig`] or the [`Simulator`].

use super::rig::{Rig, Setup};
use crate::memory::bins::{CLASSES, class_of};
use crate::memory::ladder::{Request, Step};
use crate::memory::*;

const MIB: u64 = 1 << 20;

fn simulator(budget: Option<u64>) -> Simulator {
    Simulator::new(
        StorageLimits::new(u64::MAX),
        Config {
            budget,
            ..Config::default()
        },
    )
}

fn spilling(budget: u64, limit: u64) -> Rig {
    let mut setup = Setup::new(budget);
    setup.config.spill_limit = Some(limit);
    Rig::new(setup, 0)
}

/// Fills the budget with buffers of 16 bytes, and frees every other one.
fn checkerboard(setup: Setup) -> (Rig, Vec<Slot>) {
    let rig = Rig::new(setup, 0);
    let all: Vec<_> = (0..setup.config.budget.unwrap() / 16)
        .map(|_| rig.create(16))
        .collect();
    all.iter()
        .skip(1)
        .step_by(2)
        .for_each(|&slot| rig.free(slot));
    (rig, all.into_iter().step_by(2).collect())
}

#[test]
fn size_classes_rise_with_size_and_cover_64_bits() {
    let around_powers = (1..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
    let mut sizes: Vec<u64> = (0..5000).chain(around_powers).chain([u64::MAX]).collect();
    sizes.sort_unstable();
    assert!(sizes.iter().map(|&size| class_of(size)).is_sorted());
    assert_eq!(class_of(u64::MAX), CLASSES - 1);
    assert_ne!(class_of(1 << 40), class_of((1 << 40) + (1 << 35)));
}

#[test]
fn the_checkerboard_succeeds_on_every_kind_of_queue() {
    for within in [
        WithinPage::Refused,
        WithinPage::Disjoint,
        WithinPage::Overlapping,
    ] {
        for (max_page, request) in [
            (u64::MAX, 1024),
            (u64::MAX, 2048),
            (1024, 1024),
            (1536, 1500),
        ] {
            let mut setup = Setup {
                within,
                ..Setup::new(4096)
            };
            setup.limits.max_page = max_page;
            let (rig, _) = checkerboard(setup);
            assert_eq!(rig.usage().moved_bytes, 0);
            rig.create(request);
            let usage = rig.usage();
            assert!(
                usage.moved_bytes > 0 && usage.moved_bytes <= request,
                "{usage:?}"
            );
            assert_eq!((usage.relocations, usage.total_spilled_bytes), (1, 0));
            rig.finish();
        }
    }
}

#[test]
fn the_checkerboard_succeeds_with_a_hundred_thousand_buffers() {
    let mut pool = simulator(Some(100_000 * MIB));
    let slots: Vec<_> = (0..100_000).map(|_| pool.allocate(MIB).unwrap()).collect();
    slots
        .into_iter()
        .step_by(2)
        .for_each(|slot| pool.free(slot));
    pool.allocate(25_000 * MIB).unwrap();
    pool.verify().unwrap();
    assert!(
        pool.usage().moved_bytes <= 13_000 * MIB,
        "{:?}",
        pool.usage()
    );
}

#[test]
fn pinned_buffers_stay_put_and_are_named_when_they_are_in_the_way() {
    let (rig, kept) = checkerboard(Setup::new(1024));
    let pinned = [kept[8], kept[16], kept[24]];
    pinned.iter().for_each(|&slot| rig.pin(slot).unwrap());
    let small = rig.create(200);
    rig.free(small);
    let error = rig.allocate(400, 0).unwrap_err();
    assert!(
        matches!(error, MemoryError::OutOfMemory { pinned: 48, .. }),
        "{error:?}"
    );
    assert!(error.to_string().contains("48 bytes are pinned"), "{error}");
    pinned.iter().for_each(|&slot| rig.unpin(slot));
    rig.create(400);
    rig.finish();
}

#[test]
fn a_loop_on_one_stream_neither_grows_nor_waits_however_far_the_device_lags() {
    let mut pool = Pool::new(StorageLimits::new(u64::MAX), Config::default());
    pool.add_page(Page::new(1, 2 * MIB), 2 * MIB);
    for tick in 1..100_000 {
        let allocation = pool.try_allocate(MIB + tick % 977 * 512, 0).unwrap();
        assert_eq!(allocation.after.is_empty(), tick == 1);
        assert!(
            allocation
                .after
                .iter()
                .all(|before| before.tick == tick - 1)
        );
        pool.free(allocation.slot, &[Use { stream: 0, tick }]);
    }
    assert_eq!(pool.heap.block_count(), 1);
    pool.advance(Use {
        stream: 0,
        tick: 100_000,
    });
    assert!(pool.try_allocate(2 * MIB, 1).unwrap().after.is_empty());
}

#[test]
fn a_stream_gets_another_streams_busy_bytes_only_when_there_is_no_other_room() {
    let mut setup = Setup::new(1024);
    setup.limits.max_page = 512;
    let rig = Rig::new(setup, 0);
    // Work on stream 0 that cannot run yet, since the rig runs only a few kernels a call.
    let busy = rig.allocate(300, 0).unwrap();
    (0..50).for_each(|_| rig.launch(&[busy], 0).unwrap());
    rig.free(busy);
    for bytes in [200, 500] {
        assert!(rig.last_uses(rig.allocate(bytes, 1).unwrap()).is_empty());
    }
    let shared = rig.allocate(300, 1).unwrap();
    assert_eq!(
        rig.last_uses(shared)[..],
        [Use {
            stream: 0,
            tick: 50
        }]
    );
    assert_eq!((rig.world().waits, rig.usage().moved_bytes), (0, 0));
    rig.finish();
}

#[test]
fn cleanup_packs_the_survivors_and_gives_the_rest_back() {
    for within in [WithinPage::Refused, WithinPage::Overlapping] {
        let (rig, _) = checkerboard(Setup {
            within,
            ..Setup::new(4096)
        });
        rig.manager.cleanup(&rig).unwrap();
        let packed = rig.usage();
        assert_eq!((packed.live_bytes, packed.reserved_bytes), (2048, 2048));
        rig.manager.cleanup(&rig).unwrap();
        assert_eq!(rig.usage(), packed);
        rig.finish();
    }
}

#[test]
fn small_survivors_do_not_block_a_large_buffer() {
    let mut pool = simulator(Some(100 * MIB));
    let large = pool.allocate(80 * MIB).unwrap();
    pool.free(large);
    for _ in 0..10 {
        pool.allocate(MIB).unwrap();
    }
    pool.allocate(80 * MIB).unwrap();
}

#[test]
fn pages_follow_the_workload_and_not_the_budget() {
    for budget in [None, Some(6 << 30)] {
        let mut pool = simulator(budget);
        pool.allocate(1000).unwrap();
        assert_eq!(pool.usage().reserved_bytes, 2 * MIB);
        for _ in 0..32 {
            let slot = pool.allocate(64 * MIB).unwrap();
            pool.free(slot);
        }
        assert_eq!(
            (pool.usage().reserved_bytes, pool.usage().page_allocations),
            (66 * MIB, 2)
        );
    }
}

#[test]
fn a_device_with_less_than_its_budget_is_used_to_the_full() {
    let mut setup = Setup {
        capacity: 2048,
        ..Setup::new(1 << 30)
    };
    setup.limits.max_page = 512;
    let rig = Rig::new(setup, 0);
    let slots: Vec<_> = (0..128).map(|_| rig.create(16)).collect();
    let error = rig.allocate(1, 0).unwrap_err();
    assert!(
        error.to_string().contains("the device refuses more"),
        "{error}"
    );
    slots.into_iter().step_by(2).for_each(|slot| rig.free(slot));
    rig.create(512);
    rig.create(512);
    rig.finish();
}

#[test]
fn the_buffers_idle_longest_spill_first_and_come_back_when_used() {
    let rig = spilling(400, u64::MAX);
    let [a, b, c, d] = [100; 4].map(|bytes| rig.create(bytes));
    rig.launch(&[a], 0).unwrap();
    assert!(rig.world().warnings.is_empty());
    rig.create(100);
    let on_host = |slot| rig.pool().bytes_on_host(slot).is_some();
    assert_eq!([a, b, c, d].map(on_host), [false, true, false, false]);
    rig.launch(&[c, b], 0).unwrap();
    assert_eq!([a, b, c, d].map(on_host), [false, false, false, true]);
    let usage = rig.usage();
    assert_eq!(
        (usage.live_bytes, usage.spilled_bytes, usage.spilled_buffers),
        (500, 100, 1)
    );
    assert_eq!(
        (usage.total_spilled_bytes, usage.total_restored_bytes),
        (200, 100)
    );
    assert_eq!(rig.world().warnings.len(), 1);
    rig.finish();
}

#[test]
fn spill_stops_at_its_limit_and_can_still_swap() {
    let rig = spilling(400, 200);
    let slots = [100; 6].map(|bytes| rig.create(bytes));
    let error = rig.allocate(100, 0).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("200 bytes are spilled, of at most 200 bytes"),
        "{error}"
    );
    rig.launch(&slots[..4], 0).unwrap();
    assert_eq!(rig.usage().spilled_bytes, 200);
    let before = rig.usage();
    let error = rig.launch(&slots[..5], 0).unwrap_err();
    assert!(
        matches!(error, MemoryError::OutOfMemory { requested: 500, .. }),
        "{error:?}"
    );
    assert_eq!(rig.usage(), before);
    rig.finish();
}

#[test]
fn a_spilled_buffer_comes_back_even_if_the_swap_passes_the_limit() {
    let rig = spilling(400, 100);
    let [small, ..] = [100, 200, 200].map(|bytes| rig.create(bytes));
    rig.launch(&[small], 0).unwrap();
    assert_eq!(rig.usage().spilled_bytes, 200);
    assert!(rig.allocate(1, 0).is_err());
    rig.finish();
}

#[test]
fn the_dedicated_strategy_gives_each_buffer_an_exact_allocation_until_its_work_ends() {
    let mut setup = Setup::new(1000);
    setup.config.strategy = Strategy::Dedicated;
    let rig = Rig::new(setup, 0);
    let slots = [13, 0, 100].map(|bytes| rig.create(bytes));
    let sizes = || rig.world().pages.values().map(Vec::len).collect::<Vec<_>>();
    rig.free(slots[2]);
    assert_eq!(sizes(), [13, 1, 100]);
    rig.world().run_kernels(usize::MAX);
    rig.poll();
    rig.manager.collect(&rig);
    assert_eq!(sizes(), [13, 1]);
    rig.finish();
}

#[test]
fn requests_that_can_never_fit_fail_at_once_and_harm_nothing() {
    let mut limits = StorageLimits::new(1 << 30);
    limits.max_page = 128 * MIB;
    let config = Config {
        budget: Some(100 * MIB),
        spill_limit: Some(u64::MAX),
        ..Config::default()
    };
    let mut pool = Simulator::new(limits, config);
    pool.allocate(MIB).unwrap();
    let before = pool.usage();
    for bytes in [128 * MIB + 1, 1 << 63, u64::MAX] {
        let error = MemoryError::TooLarge {
            requested: bytes,
            limit: 128 * MIB,
        };
        assert_eq!(pool.allocate(bytes), Err(error));
    }
    let message = pool.allocate(101 * MIB).unwrap_err().to_string();
    assert!(
        message.contains("101.0 MiB") && message.contains("100.0 MiB"),
        "{message}"
    );
    assert_eq!(pool.usage(), before);
    assert!(simulator(Some(0)).allocate(0).is_err());
    assert!(simulator(None).allocate(u64::MAX).is_err());
}

#[test]
fn sizes_are_64_bits_wide() {
    let mut pool = simulator(Some(1 << 50));
    let slots = [1 << 48; 4].map(|bytes| pool.allocate(bytes).unwrap());
    pool.free(slots[0]);
    pool.free(slots[2]);
    pool.allocate(1 << 49).unwrap();
    pool.verify().unwrap();
    assert_eq!(pool.usage().live_bytes, 1 << 50);
}

#[test]
fn shutdown_frees_everything_unless_the_device_may_still_be_using_it() {
    let rig = spilling(400, u64::MAX);
    let slots = [100; 6].map(|bytes| rig.create(bytes));
    let next_call = rig.world().calls + 1;
    rig.world().fail_at = vec![next_call];
    let held = || {
        let world = rig.world();
        (world.pages.len(), world.host.len())
    };
    rig.manager.shutdown(&rig);
    assert_eq!(held(), (1, 2));
    rig.manager.shutdown(&rig);
    assert_eq!(held(), (0, 0));
    assert!(rig.launch(&slots[..1], 0).is_err() && rig.allocate(1, 0).is_err());
    slots.into_iter().for_each(|slot| rig.free(slot));
    rig.pool().verify().unwrap();
}

#[test]
fn a_large_pool_under_pressure_keeps_every_byte_and_moves_little() {
    let mut rng = fastrand::Rng::with_seed(5);
    let sizes: Vec<_> = (0..6000).map(|_| 4 * rng.u64(1..40)).collect();
    let rig = Rig::new(Setup::new(sizes.iter().sum::<u64>() / 100 * 101), 0);
    let mut slots: Vec<_> = sizes
        .iter()
        .map(|&bytes| (rig.create(bytes), bytes))
        .collect();
    for _ in 0..300 {
        // Two buffers that lie apart give way to one of their joint size.
        let pair = [(); 2].map(|()| slots.swap_remove(rng.usize(..slots.len())));
        pair.iter().for_each(|&(slot, _)| rig.free(slot));
        let bytes = pair[0].1 + pair[1].1;
        slots.push((rig.create(bytes), bytes));
    }
    rig.pool().verify().unwrap();
    let usage = rig.usage();
    assert!(
        usage.relocations > 50 && usage.moved_bytes < 400 * usage.relocations,
        "{usage:?}"
    );
    rig.finish();
}

#[test]
fn the_pool_doubles_to_overlap_with_an_open_stream_but_not_with_one_that_has_ended() {
    for (open, reserved) in [(true, 128 * MIB), (false, 64 * MIB)] {
        let mut pool = Pool::new(StorageLimits::new(u64::MAX), Config::default());
        pool.add_page(Page::new(0, 64 * MIB), 64 * MIB);
        let busy = pool.try_allocate(64 * MIB, 0).unwrap().slot;
        pool.free(busy, &[Use { stream: 0, tick: 1 }]);
        pool.set_open(0, open);
        let added = match pool.next_step(&mut Request::allocate(64 * MIB, 1)) {
            Step::Grow(bytes) => bytes,
            Step::Fits(..) => 0,
            _ => panic!("there is room to grow, and a block that fits"),
        };
        assert_eq!(pool.usage().reserved_bytes + added, reserved);
    }
}
