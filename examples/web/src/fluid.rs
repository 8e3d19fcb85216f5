//! Jos Stam's stable fluids, on a square that wraps around. It runs on any device.

use gridlane::prelude::*;
use gridlane::{Buffer, Graph, Result};

/// The cells along each side.
pub const SIDE: usize = 256;
const RELAXATIONS: usize = 10;
/// In cells.
const SPOON: f32 = 7.0;

type Pair = [f32; 2];
/// Red, green, blue and one that is unused.
type Colour = [f32; 4];

/// The unit's own cell, or a neighbour.
#[device]
fn cell(dx: i32, dy: i32) -> usize {
    let (x, y) = (ABSOLUTE_POS_X as i32 + dx, ABSOLUTE_POS_Y as i32 + dy);
    y as usize % SIDE * SIDE + x as usize % SIDE
}

#[kernel]
fn stir(at: Pair, push: Pair, colour: Colour, velocity: &mut [Pair], dye: &mut [Colour]) {
    let (dx, dy) = (ABSOLUTE_POS_X as f32 - at[0], ABSOLUTE_POS_Y as f32 - at[1]);
    let (share, own) = ((-(dx * dx + dy * dy) / (SPOON * SPOON)).exp(), cell(0, 0));
    for axis in 0..2 {
        velocity[own][axis] += share * push[axis];
    }
    for channel in 0..3 {
        dye[own][channel] += share * (colour[channel] - dye[own][channel]);
    }
}

/// Each cell takes what was upstream of it.
#[kernel]
fn advect<const N: usize>(velocity: &[Pair], from: &[[f32; N]], to: &mut [[f32; N]]) {
    let own = cell(0, 0);
    let (x, y) = (-velocity[own][0], -velocity[own][1]);
    let (dx, dy, right, down) = (
        x.floor() as i32,
        y.floor() as i32,
        x - x.floor(),
        y - y.floor(),
    );
    for nth in 0..N {
        let row =
            |dy: i32| from[cell(dx, dy)][nth] * (1.0 - right) + from[cell(dx + 1, dy)][nth] * right;
        to[own][nth] = 0.998 * (row(dy) * (1.0 - down) + row(dy + 1) * down);
    }
}

/// One step of Jacobi's method, towards the pressure that leaves no cell filling or emptying.
#[kernel]
fn relax(velocity: &[Pair], from: &[f32], to: &mut [f32]) {
    let outflow = velocity[cell(1, 0)][0] - velocity[cell(-1, 0)][0] + velocity[cell(0, 1)][1]
        - velocity[cell(0, -1)][1];
    let around = from[cell(1, 0)] + from[cell(-1, 0)] + from[cell(0, 1)] + from[cell(0, -1)];
    to[cell(0, 0)] = 0.25 * (around - 0.5 * outflow);
}

#[kernel]
fn project(pressure: &[f32], from: &[Pair], to: &mut [Pair]) {
    let own = cell(0, 0);
    to[own] = [
        from[own][0] - 0.5 * (pressure[cell(1, 0)] - pressure[cell(-1, 0)]),
        from[own][1] - 0.5 * (pressure[cell(0, 1)] - pressure[cell(0, -1)]),
    ];
}

/// A fluid at rest, with no dye in it yet.
pub struct Fluid {
    client: Client,
    velocity: Buffer<Pair>,
    /// The colour of each cell, row after row.
    pub dye: Buffer<Colour>,
    step: Graph<()>,
}

fn grid() -> Grid {
    Grid::new((SIDE / 16, SIDE / 16), (16, 16))
}

impl Fluid {
    /// Records the work of one step.
    pub fn new(client: &Client) -> Result<Self> {
        let cells = SIDE * SIDE;
        let (mut velocity, mut dye, mut pressure) = (
            client.zeros(cells)?,
            client.zeros(cells)?,
            client.zeros(cells)?,
        );
        let step = client.record(|| {
            let (mut moved, mut carried, mut between) = (
                client.empty(cells)?,
                client.empty(cells)?,
                client.empty(cells)?,
            );
            advect::launch::<2>(client, grid(), &velocity, &velocity, &mut moved)?;
            for _ in 0..RELAXATIONS / 2 {
                relax::launch(client, grid(), &moved, &pressure, &mut between)?;
                relax::launch(client, grid(), &moved, &between, &mut pressure)?;
            }
            project::launch(client, grid(), &pressure, &moved, &mut velocity)?;
            advect::launch::<4>(client, grid(), &velocity, &dye, &mut carried)?;
            client.copy(&carried, &mut dye)
        })?;
        Ok(Self {
            client: client.clone(),
            velocity,
            dye,
            step,
        })
    }

    /// Pushes the fluid around a place, and dyes it. Both are in cells, and `hue` is an angle.
    pub fn stir(&mut self, at: Pair, push: Pair, hue: f32) -> Result<()> {
        let colour = [0.0, 2.1, 4.2, 0.0].map(|phase: f32| 0.55 + 0.45 * (hue + phase).cos());
        stir::launch(
            &self.client,
            grid(),
            at,
            push,
            colour,
            &mut self.velocity,
            &mut self.dye,
        )
    }

    /// Queues one step in time.
    pub fn step(&self) -> Result<()> {
        self.client.replay(&self.step)
    }
}

#[test]
fn dye_is_carried_the_way_that_it_was_pushed_on_the_cpu() -> Result<()> {
    let client = &Client::open("cpu")?;
    let mut fluid = Fluid::new(client)?;
    fluid.stir([100.0, 50.0], [3.0, 0.0], 0.0)?;
    (0..20).try_for_each(|_| fluid.step())?;
    let dye = client.read(&fluid.dye)?;
    let moment = |weight: fn(usize) -> usize| {
        (0..)
            .zip(&dye)
            .map(|(at, it)| weight(at) as f32 * it[0])
            .sum::<f32>()
    };
    let [x, y] = [moment(|at| at % SIDE), moment(|at| at / SIDE)].map(|it| it / moment(|_| 1));
    assert!(x > 105.0 && (y - 50.0).abs() < 0.1, "{x}, {y}");
    Ok(())
}
