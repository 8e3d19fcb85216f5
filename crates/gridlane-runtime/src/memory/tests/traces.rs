//! What the pool must reach on recorded and on synthetic traces.

use super::workloads::{FAMILIES, generate};
use crate::memory::*;

fn recorded() -> Vec<(String, Trace)> {
    let read = |name: &str| {
        let text = std::fs::read(super::trace_path(name)).unwrap();
        (name.to_owned(), Trace::read(&text[..]).unwrap())
    };
    [
        "gpt2-decode",
        "bert-finetune",
        "resnet50-train",
        "opt-serving",
    ]
    .map(read)
    .into()
}

fn synthetic() -> Vec<(String, Trace)> {
    let seeded =
        |seed| FAMILIES.map(|(name, family)| (format!("{name} {seed}"), generate(family, seed)));
    (100..103).flat_map(seeded).collect()
}

fn replay(trace: &Trace, times_peak: Option<f64>, spill: bool, max_page: u64) -> MemoryUsage {
    let budget = times_peak.map(|times| (times * trace.peak_live() as f64) as u64);
    let config = Config {
        budget,
        spill_limit: spill.then_some(u64::MAX),
        ..Config::default()
    };
    let mut pool = Simulator::new(
        StorageLimits {
            max_page,
            ..StorageLimits::new(u64::MAX)
        },
        config,
    );
    let mut slots = vec![None; trace.peak_buffers()];
    for event in trace.events() {
        match *event {
            Event::Allocate { buffer, bytes } => {
                slots[buffer as usize] = Some(pool.allocate(bytes).unwrap())
            }
            Event::Free { buffer } => {
                let slot = slots[buffer as usize].take().unwrap();
                pool.consume(slot).unwrap();
            }
        }
    }
    pool.verify().unwrap();
    let usage = pool.usage();
    assert_eq!(
        (usage.peak_live_bytes, usage.allocated_bytes),
        (trace.peak_live(), trace.allocated())
    );
    assert!(usage.peak_reserved_bytes <= budget.unwrap_or(u64::MAX));
    usage
}

fn completes_cheaply(traces: &[(String, Trace)], budgets: &[f64], max_page: u64) {
    for (name, trace) in traces {
        for &budget in budgets {
            // Spill is on for every other budget, and must then stay unused.
            let usage = replay(
                trace,
                Some(budget),
                (budget * 1000.0) as u64 % 2 == 1,
                max_page,
            );
            assert!(
                usage.moved_bytes * 20 <= usage.allocated_bytes,
                "{name}, {budget}: {usage:?}"
            );
            assert!(
                usage.page_allocations * 50 <= usage.allocations,
                "{name}, {budget}: {usage:?}"
            );
            assert_eq!(usage.total_spilled_bytes, 0, "{name}, {budget}");
        }
    }
}

#[test]
fn recorded_traces_complete_from_1_02_of_peak_live_moving_at_most_5_percent() {
    let budgets: Vec<_> = (0..20)
        .map(|step| 1.02 + f64::from(step * step) * 0.001)
        .collect();
    completes_cheaply(&recorded(), &budgets, u64::MAX);
}

#[test]
fn so_do_they_in_pages_of_at_most_256_mib() {
    completes_cheaply(&recorded(), &[1.02, 1.03, 1.05, 1.1], 256 << 20);
}

#[test]
fn so_do_synthetic_traces() {
    completes_cheaply(&synthetic(), &[1.02, 1.035, 1.06, 1.12], u64::MAX);
}

#[test]
fn with_no_budget_nothing_moves_and_peak_reserved_is_within_1_15_of_peak_live() {
    for traces in [recorded(), synthetic()] {
        let mut logarithms = 0.0;
        for (name, trace) in &traces {
            let usage = replay(trace, None, false, u64::MAX);
            assert_eq!(usage.moved_bytes, 0, "{name}");
            assert!(
                usage.page_allocations * 50 <= usage.allocations,
                "{name}: {usage:?}"
            );
            logarithms += (usage.peak_reserved_bytes as f64 / trace.peak_live() as f64).ln();
        }
        let mean = (logarithms / traces.len() as f64).exp();
        assert!(mean <= 1.15, "{mean}");
    }
}

#[test]
fn with_spill_recorded_traces_complete_at_0_6() {
    for (name, trace) in recorded() {
        let usage = replay(&trace, Some(0.6), true, u64::MAX);
        assert!(
            usage.total_spilled_bytes >= trace.peak_live() / 10 * 4,
            "{name}: {usage:?}"
        );
    }
}
