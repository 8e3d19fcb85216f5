//! Where the queue's two tasks run: each on a thread of its own or, in a browser, on the event loop.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// If so, nothing may block, and wgpu answers by way of promises.
pub(crate) const IS_BROWSER: bool = cfg!(target_family = "wasm");

/// Dropping it waits for the task, if that is on a thread.
pub(crate) struct Task(Option<std::thread::JoinHandle<()>>);

/// A `stack` of `None` is of the usual size.
#[cfg(not(target_family = "wasm"))]
pub(crate) fn spawn<F: Future<Output = ()>>(
    name: &str,
    stack: Option<usize>,
    task: impl FnOnce() -> F + Send + 'static,
) -> std::io::Result<Task> {
    let mut thread = std::thread::Builder::new().name(name.into());
    if let Some(bytes) = stack {
        thread = thread.stack_size(bytes);
    }
    let (tell, has_started) = std::sync::mpsc::channel();
    let running = thread.spawn(move || {
        pollster::block_on(async {
            let task = Box::pin(task());
            let _ = tell.send(());
            task.await;
        });
    })?;
    // A thread's first allocation reserves a heap, which must not come out of the room that a full pool has left.
    let _ = has_started.recv();
    Ok(Task(Some(running)))
}

#[cfg(target_family = "wasm")]
pub(crate) fn spawn<F: Future<Output = ()> + 'static>(
    _: &str,
    _: Option<usize>,
    task: impl FnOnce() -> F,
) -> std::io::Result<Task> {
    wasm_bindgen_futures::spawn_local(task());
    Ok(Task(None))
}

impl Drop for Task {
    fn drop(&mut self) {
        let _ = self.0.take().map(std::thread::JoinHandle::join);
    }
}

/// The output of a future, if it is there already. Outside a browser, wgpu's always are.
pub(crate) fn at_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

/// Gives a panic of `future` as an error.
pub(crate) fn caught<F: Future>(
    mut future: Pin<&mut F>,
) -> impl Future<Output = std::thread::Result<F::Output>> {
    std::future::poll_fn(move |context| {
        match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(context))) {
            Ok(poll) => poll.map(Ok),
            Err(panic) => Poll::Ready(Err(panic)),
        }
    })
}
