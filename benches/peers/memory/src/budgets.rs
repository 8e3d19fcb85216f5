//! The pool alone, over a range of budgets: what it moves, and how often it asks for a page.

use gridlane_runtime::MemoryUsage;
use gridlane_runtime::replay::{Config, Event, Simulator, StorageLimits, Trace};

/// Budgets from 1.02 to 2 times peak live bytes, in thousandths.
const SWEEP: std::ops::RangeInclusive<u32> = 1020..=2000;

const MOVED_TARGET: f64 = 5.0;
const PAGES_TARGET: f64 = 2.0;
const RESERVED_TARGET: f64 = 1.15;

/// `None` if the trace does not fit.
fn replay(trace: &Trace, times_peak: Option<f64>, spill: bool) -> Option<MemoryUsage> {
    let config = Config {
        budget: times_peak.map(|times| (times * trace.peak_live() as f64) as u64),
        spill_limit: spill.then_some(u64::MAX),
        ..Config::default()
    };
    let mut pool = Simulator::new(StorageLimits::new(u64::MAX), config);
    let mut slots = vec![None; trace.peak_buffers()];
    for event in trace.events() {
        match *event {
            Event::Allocate { buffer, bytes } => {
                slots[buffer as usize] = Some(pool.allocate(bytes).ok()?);
            }
            Event::Free { buffer } => pool.consume(slots[buffer as usize].take()?).ok()?,
        }
    }
    Some(pool.usage())
}

/// A share in percent, which is infinite for a trace that did not fit.
fn percent(usage: &Option<MemoryUsage>, share: fn(&MemoryUsage) -> (u64, u64)) -> f64 {
    usage.as_ref().map_or(f64::INFINITY, |usage| {
        let (part, whole) = share(usage);
        100.0 * part as f64 / whole.max(1) as f64
    })
}

/// Prints the table, and says whether every target is met.
pub fn report(traces: &[(String, Trace)]) -> bool {
    let moved = |usage: &_| percent(usage, |it| (it.moved_bytes, it.allocated_bytes));
    let pages = |usage: &_| percent(usage, |it| (it.page_allocations, it.allocations));
    let spilled = |usage: &_| percent(usage, |it| (it.total_spilled_bytes, it.allocated_bytes));
    println!(
        "| Trace | Moved at 1.02 | Most moved, 1.02 to 2 | Most page allocations \
         | Reserved, no budget | Spilled at 0.6 |\n|---|---|---|---|---|---|"
    );
    let (mut met, mut logarithms) = (true, 0.0);
    for (name, trace) in traces {
        let tight = |thousandths| replay(trace, Some(f64::from(thousandths) / 1000.0), false);
        let sweep: Vec<_> = SWEEP.map(tight).collect();
        let unlimited = replay(trace, None, false);
        let most_moved = sweep.iter().map(moved).fold(0.0, f64::max);
        let most_pages = sweep.iter().map(pages).fold(pages(&unlimited), f64::max);
        let reserved = percent(&unlimited, |it| {
            (it.peak_reserved_bytes, it.peak_live_bytes)
        });
        let spilled = spilled(&replay(trace, Some(0.6), true));
        println!(
            "| {name} | {:.2}% | {most_moved:.2}% | {most_pages:.2}% | {:.2} | {spilled:.1}% |",
            moved(&sweep[0]),
            reserved / 100.0,
        );
        met &= most_moved <= MOVED_TARGET && most_pages <= PAGES_TARGET && spilled.is_finite();
        logarithms += (reserved / 100.0).ln();
    }
    let reserved = (logarithms / traces.len() as f64).exp();
    println!(
        "\nTargets: at most {MOVED_TARGET}% of allocated bytes moved, and pages for at most \
         {PAGES_TARGET}% of allocations.\nWith no budget, reserved is {reserved:.3} times peak \
         live in geometric mean (target {RESERVED_TARGET}).\n"
    );
    met && reserved <= RESERVED_TARGET
}
