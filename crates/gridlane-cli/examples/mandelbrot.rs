//! Renders the Mandelbrot set: `cargo run --release --example mandelbrot [FILE.png]`.

use std::error::Error;
use std::fs::File;
use std::io::BufWriter;
use std::time::Instant;

use gridlane::prelude::*;

const WIDTH: usize = 1600;
const HEIGHT: usize = 1200;
const MOST_ROUNDS: u32 = 500;
/// Samples along each side of a pixel.
const SAMPLES: usize = 3;

/// How long the orbit of `cx + i cy` takes to escape, smoothed between rounds; 0 if it never does.
#[device]
fn escape_time(cx: f32, cy: f32) -> f32 {
    let (mut x, mut y) = (0.0f32, 0.0f32);
    let mut rounds = 0;
    while rounds < MOST_ROUNDS && x * x + y * y <= 256.0 {
        (x, y) = (x * x - y * y + cx, 2.0 * x * y + cy);
        rounds += 1;
    }
    if rounds == MOST_ROUNDS {
        return 0.0;
    }
    rounds as f32 + 3.0 - (x * x + y * y).ln().log2()
}

/// One channel of a palette that cycles with the escape time.
#[device]
fn shade(time: f32, phase: f32) -> f32 {
    if time > 0.0 {
        0.5 + 0.5 * (0.9 * time.sqrt() + phase).cos()
    } else {
        0.0
    }
}

/// Each unit makes one pixel, with red in its lowest byte.
#[kernel]
pub(crate) fn render(pixels: &mut [u32], width: usize, height: usize) {
    let (column, row) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y);
    if column >= width || row >= height {
        return;
    }
    let step = 3.2 / (width * SAMPLES) as f32;
    let (mut red, mut green, mut blue) = (0.0, 0.0, 0.0);
    for sample in 0..SAMPLES * SAMPLES {
        let x = (column * SAMPLES + sample % SAMPLES) as f32;
        let y = (row * SAMPLES + sample / SAMPLES) as f32 - (height * SAMPLES / 2) as f32;
        let time = escape_time(x * step - 2.3, y * step);
        red += shade(time, 1.6);
        green += shade(time, 2.2);
        blue += shade(time, 2.8);
    }
    let scale = 255.0 / (SAMPLES * SAMPLES) as f32;
    let (red, green, blue) = (
        (red * scale) as u32,
        (green * scale) as u32,
        (blue * scale) as u32,
    );
    pixels[row * width + column] = red | (green << 8) | (blue << 16);
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os()
        .nth(1)
        .unwrap_or("mandelbrot.png".into());
    let client = Client::open_default()?;
    let mut pixels = client.empty::<u32>(WIDTH * HEIGHT)?;

    let start = Instant::now();
    render::launch(
        &client,
        Grid::cover((WIDTH, HEIGHT)),
        &mut pixels,
        WIDTH,
        HEIGHT,
    )?;
    let pixels = client.read(&pixels)?;
    let elapsed = start.elapsed();

    let file = File::create(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    let mut encoder = png::Encoder::new(BufWriter::new(file), WIDTH as u32, HEIGHT as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    let channels = |pixel: &u32| [0, 8, 16].map(|shift| (pixel >> shift) as u8);
    writer.write_image_data(&pixels.iter().flat_map(channels).collect::<Vec<_>>())?;
    writer.finish()?;
    let device = &client.properties().id;
    println!("{}: rendered on {device} in {elapsed:.0?}", path.display());
    Ok(())
}
