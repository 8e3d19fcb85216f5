//! Stack room for the passes, which recurse once for each level of nesting.

#[cfg(feature = "std")]
const SHALLOW: usize = 24;
#[cfg(feature = "std")]
const BYTES_A_LEVEL: usize = 48 << 10;

/// Runs `work`, which recurses through `depth` levels of regions, where the stack has room for it:
/// on this thread if the kernel is shallow or no thread can be had, else on a new one.
#[cfg(feature = "std")]
pub fn with_stack_for<T: Send>(depth: usize, work: impl FnOnce() -> T + Send) -> T {
    let mut work = Some(work);
    if depth > SHALLOW {
        let finished = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size((2 << 20) + depth * BYTES_A_LEVEL);
            let running = thread
                .spawn_scoped(scope, || work.take().map(|work| work()))
                .ok()?;
            running
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        if let Some(result) = finished {
            return result;
        }
    }
    work.expect("no thread took the work")()
}

/// Runs `work`. The stack must have room for it.
#[cfg(not(feature = "std"))]
pub fn with_stack_for<T: Send>(_depth: usize, work: impl FnOnce() -> T + Send) -> T {
    work()
}
