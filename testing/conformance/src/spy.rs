//! Counts what a browser's WebGPU is asked for, and plays a device with little memory.

use wasm_bindgen::prelude::*;

#[wasm_bindgen(inline_js = r#"
export class Watch {
    most_in_pages = 0;
    refusals = 0;
    submissions = 0;
    #live = new Set();
    #room = Infinity;
    #originals = [];

    constructor() {
        let is_refused = false;
        this.#wrap(GPUDevice, "createBuffer", (call) => {
            const buffer = call();
            if (buffer.size > this.#room) {
                // Like one that was refused, a destroyed buffer fails the work that uses it.
                buffer.destroy();
                this.refusals += 1;
                is_refused = true;
                return buffer;
            }
            this.#room -= buffer.size;
            const pages = [...this.#live.add(buffer)].filter((it) => it.label === "gridlane page");
            this.most_in_pages = Math.max(this.most_in_pages, pages.reduce((sum, it) => sum + it.size, 0));
            return buffer;
        });
        this.#wrap(GPUDevice, "popErrorScope", (call) => {
            const verdict = call();
            if (!is_refused) return verdict;
            is_refused = false;
            return verdict.then(() => new GPUOutOfMemoryError("rationed"));
        });
        this.#wrap(GPUBuffer, "destroy", (call, buffer) => {
            if (this.#live.delete(buffer)) this.#room += buffer.size;
            call();
        });
        this.#wrap(GPUQueue, "submit", (call) => {
            this.submissions += 1;
            call();
        });
    }

    #wrap({prototype}, name, around) {
        const original = prototype[name];
        this.#originals.push([prototype, name, original]);
        prototype[name] = function (...args) {
            return around(() => original.apply(this, args), this);
        };
    }

    leave(bytes) {
        this.#room = bytes;
    }

    end() {
        for (const [prototype, name, original] of this.#originals) prototype[name] = original;
    }
}
"#)]
extern "C" {
    /// What a [`Spy`] has seen.
    pub type Watch;
    #[wasm_bindgen(constructor)]
    fn new() -> Watch;
    /// The most bytes that pages have had at one time.
    #[wasm_bindgen(method, getter)]
    pub fn most_in_pages(this: &Watch) -> usize;
    /// Of buffers.
    #[wasm_bindgen(method, getter)]
    pub fn refusals(this: &Watch) -> usize;
    /// To any queue.
    #[wasm_bindgen(method, getter)]
    pub fn submissions(this: &Watch) -> usize;
    /// From now on, buffers are refused beyond so many more bytes.
    #[wasm_bindgen(method)]
    pub fn leave(this: &Watch, bytes: usize);
    #[wasm_bindgen(method)]
    fn end(this: &Watch);
}

/// Stands between the page and WebGPU while it lives.
pub struct Spy(Watch);

impl Default for Spy {
    fn default() -> Self {
        Self(Watch::new())
    }
}

impl std::ops::Deref for Spy {
    type Target = Watch;

    fn deref(&self) -> &Watch {
        &self.0
    }
}

impl Drop for Spy {
    fn drop(&mut self) {
        self.0.end();
    }
}
