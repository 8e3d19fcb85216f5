//! The page's loop: the pointer stirs, the fluid takes a step, and the painter draws it.

use std::cell::Cell;
use std::error::Error;
use std::rc::Rc;

use gridlane::Settings;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Element, HtmlCanvasElement, PointerEvent};

use crate::fluid::{Fluid, SIDE};
use crate::painter::Painter;

/// In cells a step.
const FASTEST: f32 = 6.0;

/// Runs until something fails, and then says what in `status`.
#[wasm_bindgen]
pub async fn show(canvas: HtmlCanvasElement, status: Element) {
    let Err(error) = animate(canvas, &status).await;
    let text = match error.downcast_ref() {
        Some(gridlane::Error::DeviceLost(_)) => {
            "The GPU was lost. Reload the page to start again.".to_owned()
        }
        _ => error.to_string(),
    };
    status.set_text_content(Some(&text));
}

/// Where the pointer is while it is pressed, in cells.
fn follow_pointer(canvas: &HtmlCanvasElement) -> Rc<Cell<Option<[f32; 2]>>> {
    let place = Rc::new(Cell::new(None));
    let (own, element) = (Rc::clone(&place), canvas.clone());
    let listener = Closure::<dyn Fn(PointerEvent)>::new(move |event: PointerEvent| {
        let scale = SIDE as f32 / element.client_width() as f32;
        let at = [event.offset_x(), event.offset_y()].map(|it| it as f32 * scale);
        own.set((event.buttons() != 0 && event.type_() != "pointerleave").then_some(at));
    });
    let listener = listener.into_js_value();
    for event in ["pointerdown", "pointermove", "pointerup", "pointerleave"] {
        let _ = canvas.add_event_listener_with_callback(event, listener.unchecked_ref());
    }
    place
}

/// Waits for the browser's next frame, and gives its time in milliseconds.
async fn next_frame() -> f64 {
    let mut request =
        |resolve, _| _ = web_sys::window().map(|it| it.request_animation_frame(&resolve));
    let time = JsFuture::from(js_sys::Promise::new(&mut request)).await;
    time.ok().and_then(|it| it.as_f64()).unwrap_or(0.0)
}

async fn animate(
    canvas: HtmlCanvasElement,
    status: &Element,
) -> Result<std::convert::Infallible, Box<dyn Error>> {
    let pointer = follow_pointer(&canvas);
    let painter = Painter::open(canvas).await?;
    let client = gridlane::wgpu_31::open(&painter.device, &painter.queue, &Settings::default())?;
    let mut fluid = Fluid::new(&client)?;
    let (mut last_place, mut last_time, mut frame_time) =
        (None::<[f32; 2]>, next_frame().await, 16.0);
    loop {
        let (time, place) = (next_frame().await, pointer.get());
        if let Some((to, from)) = place.zip(last_place) {
            let push = [0, 1].map(|axis| (to[axis] - from[axis]).clamp(-FASTEST, FASTEST));
            fluid.stir(to, push, time as f32 / 300.0)?;
        }
        fluid.step()?;
        let dye = client.resource_async(&fluid.dye).await?;
        painter.paint(gridlane::wgpu_31::slice(&dye).ok_or("The dye is not on this device.")?)?;
        frame_time += 0.1 * (time - last_time - frame_time);
        status.set_text_content(Some(&format!(
            "{}: {frame_time:.1} ms a frame",
            client.properties().name
        )));
        (last_place, last_time) = (place, time);
    }
}
