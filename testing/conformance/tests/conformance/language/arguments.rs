//! What crosses from the host to a kernel: scalars, structs, closures and comptime values.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

on_every_device!(
    scalars_of_every_type_arrive_whole,
    structs_are_arguments_and_elements,
    narrow_elements_leave_their_neighbours_alone,
    each_comptime_value_gets_its_own_kernel,
    comptime_code_sees_the_device,
    a_closure_brings_its_captures_to_each_launch,
    a_value_read_from_memory_is_a_copy,
);

#[kernel]
fn scalars(
    out: &mut [i64],
    ints: (u8, i8, u16, i16, u32, i32),
    wide: i64,
    size: usize,
    flag: bool,
    floats: (f16, bf16, f32, f64),
) {
    let (a, b, c, d, e, f) = ints;
    out[..9].copy_from_slice(&[
        a.into(),
        b.into(),
        c.into(),
        d.into(),
        e.into(),
        f.into(),
        wide,
        size as i64,
        flag.into(),
    ]);
    out[9] = (floats.0.to_f64() + floats.1.to_f64() + f64::from(floats.2) + floats.3) as i64;
}

fn scalars_of_every_type_arrive_whole(client: &Client) -> Result<()> {
    let mut out = client.empty(10)?;
    let ints = (u8::MAX, i8::MIN, u16::MAX, i16::MIN, u32::MAX, i32::MIN);
    let floats = (f16::from_f32(-1.0), bf16::from_f32(20.0), 300.0, 4e15);
    scalars::launch(
        client,
        Grid::new(1, 1),
        &mut out,
        ints,
        i64::MIN,
        1 << 40,
        true,
        floats,
    )?;
    let expected = [
        255,
        -128,
        65_535,
        -32_768,
        (1 << 32) - 1,
        -(1 << 31),
        i64::MIN,
        1 << 40,
        1,
        4_000_000_000_000_319,
    ];
    assert_eq!(client.read(&out)?, expected);
    Ok(())
}

/// rustc is free to reorder these fields.
#[derive(Clone, Copy, Debug, PartialEq, DeviceType, Element)]
struct Particle {
    kind: u8,
    position: [f32; 2],
    bounces: u16,
    id: u32,
    charge: i8,
}

#[derive(Clone, Copy, DeviceType)]
enum Edge {
    Bounce,
    Wrap,
}

#[derive(Clone, Copy, DeviceType)]
struct World {
    edge: Edge,
    width: f32,
    wind: Option<f32>,
}

#[device]
impl Particle {
    fn advance(&mut self, world: &World) {
        self.position[0] += f32::from(self.charge) + world.wind.unwrap_or(0.0);
        if self.position[0] > world.width {
            match world.edge {
                Edge::Bounce => self.bounces += u16::from(self.kind),
                Edge::Wrap => self.position = [0.0, self.position[0]],
            }
        }
    }
}

#[kernel]
fn advance(particles: &mut [Particle], world: World) {
    let mut tile = Shared::<Particle>::new(CUBE_DIM);
    particles[UNIT_POS].advance(&world);
    tile[UNIT_POS] = particles[UNIT_POS];
    sync_cube();
    particles[UNIT_POS] = Particle {
        id: particles[UNIT_POS].id,
        ..tile[CUBE_DIM - 1 - UNIT_POS]
    };
}

fn structs_are_arguments_and_elements(client: &Client) -> Result<()> {
    let particle = |id: u8| Particle {
        kind: id,
        position: [id.into(), 0.5],
        bounces: 300,
        id: id.into(),
        charge: 3 - id as i8 % 7,
    };
    let mut expected: Vec<_> = (0..21).map(particle).collect();
    let mut particles = client.create(&expected)?;
    for (edge, wind) in [(Edge::Bounce, None), (Edge::Wrap, Some(2.5))] {
        let world = World {
            edge,
            width: 10.0,
            wind,
        };
        advance::launch(client, Grid::new(1, 21), &mut particles, world)?;
        expected.reverse();
        for (id, particle) in (0..).zip(&mut expected) {
            particle.advance(&world);
            particle.id = id;
        }
        assert_eq!(client.read(&particles)?, expected);
    }
    Ok(())
}

#[kernel]
fn bump_some<T: Numeric + Element>(data: &mut [T]) {
    if ABSOLUTE_POS < data.len() && ABSOLUTE_POS % 3 != 0 {
        data[ABSOLUTE_POS] += T::ONE;
    }
}

fn narrow_elements_leave_their_neighbours_alone(client: &Client) -> Result<()> {
    fn check<T: Numeric + Element>(client: &Client) -> Result<()> {
        let whole = client.create((0..100).map(T::from_usize).collect::<Vec<_>>())?;
        bump_some::launch(client, Grid::new(20, 5), &mut whole.slice(1..99)?)?;
        let expected = (0..100)
            .map(|at| T::from_usize(at + usize::from((1..99).contains(&at) && at % 3 != 1)));
        assert_eq!(client.read(&whole)?, Vec::from_iter(expected));
        Ok(())
    }
    [check::<u8>, check::<i16>, check::<f16>, check::<bf16>]
        .iter()
        .try_for_each(|check| check(client))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Recipe {
    name: String,
    steps: Vec<u32>,
}

#[kernel]
fn specialised<const N: usize>(
    out: &mut [f32],
    #[comptime] scale: f32,
    #[comptime] recipe: Recipe,
) {
    let mut sum = comptime!(recipe.name.len()) as u32;
    #[unroll]
    for step in 0..N {
        sum = sum * 10 + comptime!(recipe.steps[step]);
    }
    out[0] = sum as f32 / scale;
}

fn each_comptime_value_gets_its_own_kernel(client: &Client) -> Result<()> {
    let (mut out, grid) = (client.empty(1)?, Grid::new(1, 1));
    let recipe = |name: &str| Recipe {
        name: name.into(),
        steps: vec![4, 5, 6],
    };
    for (scale, name, expected) in [
        (1.0, "a", 145.0),
        (1.0, "ab", 245.0),
        (0.0, "a", f32::INFINITY),
        (-0.0, "a", f32::NEG_INFINITY),
    ] {
        specialised::launch::<2>(client, grid, &mut out, scale, recipe(name))?;
        assert_eq!(client.read(&out)?, [expected]);
    }
    specialised::launch::<3>(client, grid, &mut out, 1.0, recipe("a"))?;
    assert_eq!(client.read(&out)?, [1456.0]);
    let error = specialised::launch::<4>(client, grid, &mut out, 1.0, recipe("a")).unwrap_err();
    super::assert_mentions(&error, &["index out of bounds"]);
    Ok(())
}

#[kernel]
fn count_planes(out: &mut [u32]) {
    let planes = comptime!(CUBE_DIM.div_ceil(device_properties().plane_dim as usize));
    let mut sizes = Shared::<u32>::new(planes);
    let size = plane_sum(1u32);
    if plane_elect() {
        sizes[PLANE_POS] = size;
    }
    sync_cube();
    if UNIT_POS == 0 {
        out[0] = sizes.len() as u32;
        out[1] = sizes.iter().sum();
    }
}

fn comptime_code_sees_the_device(client: &Client) -> Result<()> {
    let mut out = client.empty(2)?;
    for units in [1, 100] {
        count_planes::launch(client, Grid::new(1, units as usize), &mut out)?;
        assert_eq!(
            client.read(&out)?,
            [u32::div_ceil(units, client.properties().plane_dim), units]
        );
    }
    Ok(())
}

#[kernel]
fn apply(data: &mut [i32], function: impl Fn(i32) -> i32) {
    data[UNIT_POS] = function(data[UNIT_POS]);
}

fn a_closure_brings_its_captures_to_each_launch(client: &Client) -> Result<()> {
    let (mut data, grid) = (client.create(&[1, 2])?, Grid::new(1, 2));
    for factor in [2i32, 3] {
        apply::launch(client, grid, &mut data, device_fn!(|x: i32| x * factor))?;
    }
    apply::launch(client, grid, &mut data, device_fn!(|x: i32| x - 1))?;
    assert_eq!(client.read(&data)?, [5, 11]);
    Ok(())
}

/// Plain Rust can run this too, as the only unit there is.
#[kernel]
fn copies(rows: &mut [[u32; 2]], flat: &mut [u32]) {
    let (row, word) = (rows[0], flat[0]);
    rows[0] = [rows[0][1], rows[0][0]];
    flat[0] = 50;
    rows[1] = row;
    flat[1] += word + {
        flat[1] = 7;
        1
    };
    (flat[2], flat[3]) = (flat[3], flat[2]);
    let cell = &mut flat[flat[4] as usize];
    *cell = 5;
    *cell += 1;
    let mut tile = Shared::<[u32; 2]>::new(2);
    tile.copy_from_slice(&rows[..2]);
    let [first, _] = tile[0];
    tile.swap(0, 1);
    rows[2] = [first, tile[0][0]];
}

fn a_value_read_from_memory_is_a_copy(client: &Client) -> Result<()> {
    let (mut rows, mut flat) = ([[1, 2], [3, 4], [5, 6]], [10, 20, 30, 40, 4, 0, 0]);
    let (mut on_rows, mut on_flat) = (client.create(&rows)?, client.create(&flat)?);
    copies::launch(client, Grid::new(1, 1), &mut on_rows, &mut on_flat)?;
    copies(&mut rows, &mut flat);
    assert_eq!(
        client.read_many((&on_rows, &on_flat))?,
        (rows.to_vec(), flat.to_vec())
    );
    Ok(())
}
