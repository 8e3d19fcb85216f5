//! Runs the suite in a browser, for `scripts/test-browser`.
//!
//! The tests block, which nothing may do there. So each runs under JavaScript's promise integration, which suspends it
//! while the event loop goes on. Only a test's own calls do that: the runtime waits for nothing.

#![expect(
    deprecated,
    reason = "so wasm-bindgen marks its promise integration as new"
)]

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

use gridlane::Client;
use gridlane_runtime::Settings;
use gridlane_wgpu::{Demands, WgpuBackend};
pub use inventory::submit;
use js_sys::futures::{future_to_promise, jspi_block_on_promise};
use wasm_bindgen::prelude::*;

/// A test on one device.
pub struct Test {
    /// Its module.
    pub path: &'static str,
    /// The device.
    pub device: &'static str,
    /// Gives the text of its error.
    pub run: fn(&Client) -> Option<String>,
}

inventory::collect!(Test);

/// Whether the running test's devices have WebGPU's default limits and no features.
static IS_BARE: AtomicBool = AtomicBool::new(false);

impl Test {
    fn name(&self) -> String {
        let (_, path) = self.path.split_once("::").unwrap_or_default();
        format!("{path}::{}", self.device)
    }
}

/// The names of all tests.
#[wasm_bindgen]
pub fn names() -> Vec<String> {
    inventory::iter::<Test>().map(Test::name).collect()
}

/// Gives the test's error. A panic leaves its message in the global `panic`, and ends the module.
#[wasm_bindgen(jspi)]
pub fn run(name: String) -> Option<String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        std::panic::set_hook(Box::new(|panic| {
            let _ = js_sys::Reflect::set(
                &js_sys::global(),
                &"panic".into(),
                &panic.to_string().into(),
            );
        }))
    });
    let test = inventory::iter::<Test>()
        .find(|it| it.name() == name)
        .expect("there is such a test");
    let bare = test.device.strip_suffix("_bare");
    IS_BARE.store(bare.is_some(), Relaxed);
    (test.run)(&crate::open(bare.unwrap_or(test.device)))
}

/// Suspends the test until a future is ready.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = std::pin::pin!(future);
    loop {
        let (wake, mut woken) = futures_channel::mpsc::unbounded();
        let waker = waker_fn::waker_fn(move || _ = wake.unbounded_send(()));
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        let promise = future_to_promise(async move { Ok(woken.recv().await.is_ok().into()) });
        jspi_block_on_promise(&promise).expect("it is never rejected");
    }
}

#[wasm_bindgen(inline_js = "
    export function traps(call) { try { call(); return false; } catch { return true; } }
    export function logged(call) {
        const [log, lines] = [console.log, []];
        console.log = (line) => lines.push(line);
        try { call(); } finally { console.log = log; }
        return lines;
    }
    export function text_at(path) { return fetch(`${location.origin}/${path}`).then((it) => it.text()); }
")]
extern "C" {
    fn traps(call: &mut dyn FnMut()) -> bool;
    /// The entries that `call` adds to the console. It must not suspend.
    pub fn logged(call: &mut dyn FnMut()) -> Vec<String>;
    fn text_at(path: &str) -> js_sys::Promise;
}

/// A panic cannot unwind here, so what `call` holds then is leaked.
pub fn unless_it_panics<R>(call: impl FnOnce() -> R) -> Option<R> {
    let (mut call, mut result) = (Some(call), None);
    traps(&mut || result = call.take().map(|call| call()));
    result
}

/// The text of one of the suite's own files, by its path in the checkout.
///
/// # Panics
///
/// If it is not served.
pub fn source_of(file: &str) -> String {
    let text = jspi_block_on_promise(&text_at(file));
    text.ok()
        .and_then(|it| it.as_string())
        .expect("it is served")
}

pub(crate) fn open(settings: &Settings) -> gridlane::Result<Client> {
    let suspend = |poll: &dyn Fn(&Waker) -> Poll<()>| {
        block_on(std::future::poll_fn(|context| poll(context.waker())))
    };
    let open = |demands| block_on(WgpuBackend::open_in_browser(demands, settings));
    let backend = match IS_BARE.load(Relaxed) {
        true => open(Demands::Least)?.without_specialising(),
        false => open(Demands::Most)?,
    };
    Client::from_backend(backend.suspending(suspend), settings)
}
