#![deny(warnings)]

use gridlane::prelude::*;
use helpers::{Mode, Rectangle, Shape, offset as renamed};

#[derive(Clone, Copy, DeviceType)]
struct Square(f32);

#[device]
impl Shape<f32> for Square {
    fn area(&self) -> f32 {
        self.0 * self.0
    }
}

#[kernel]
fn measure(shapes: &[Rectangle<f32>], extra: Square, out: &mut [f32]) {
    let joined = shapes[UNIT_POS] + Rectangle::new(1.0, 0.0);
    out[UNIT_POS] = joined.area() + extra.doubled() + (renamed() + helpers::offset()) as f32;
}

fn main() -> gridlane::Result<()> {
    let client = Client::open_default()?;
    let shapes = client.create(&[Rectangle::new(1.0, 2.0), Rectangle::new(2.0, 3.0)])?;
    let mut out = client.empty(2)?;
    measure::launch(&client, Grid::new(1, 2), &shapes, Square(10.0), &mut out)?;
    assert_eq!(client.read(&out)?, [224.0, 249.0]);

    let shift = 200.0;
    helpers::apply::launch(&client, Grid::cover(2), &mut out, Mode::Replace, device_fn!(|x| x - shift))?;
    helpers::double(&client, &mut out)?;
    assert_eq!(client.read(&out)?, [48.0, 98.0]);
    Ok(())
}
