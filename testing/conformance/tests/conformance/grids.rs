//! Every cube of a grid runs once, however the device shares them out.

use gridlane::Client;
use gridlane_conformance::on_every_device;
use gridlane_ir::{BinaryOp, Builder, Position, Ty};
use gridlane_runtime::launch::Launch;
use gridlane_runtime::{Buffer, Grid, Result};

on_every_device!(each_cube_bumps_its_own_cell, dependent_launches_all_count);

fn bump(client: &Client, cubes: usize, cells: &mut Buffer<u32>) -> Result<()> {
    let trace = |(): &(), mut b: Builder, _: &_| {
        let cells = b.buffer_arg("cells", 4, 4, true);
        let (cube, len, one) = (
            b.position(Position::CubePos, None),
            b.len(cells),
            b.constant(Ty::U32, 1),
        );
        b.check_index(cube, len);
        let old = b.load(cells, cube, Ty::U32);
        let new = b.binary(BinaryOp::Add, old, one);
        b.store(cells, cube, new);
        b
    };
    // SAFETY: the kernel is always the same, and checks its one index.
    unsafe {
        Launch::new(client, Grid::new(cubes, 1), true)
            .buffer_mut(cells)
            .submit("bump", (), trace)
    }
}

fn each_cube_bumps_its_own_cell(client: &Client) -> Result<()> {
    for cubes in [0, 1, 2, 65_535, 65_536, 70_001] {
        let mut cells = client.zeros(cubes + 3)?;
        bump(client, cubes, &mut cells)?;
        let cells = client.read(&cells)?;
        assert!(
            cells[..cubes].iter().all(|&cell| cell == 1),
            "{cubes} cubes"
        );
        assert_eq!(cells[cubes..], [0; 3]);
    }
    Ok(())
}

fn dependent_launches_all_count(client: &Client) -> Result<()> {
    let mut cells = client.zeros(3000)?;
    for launch in 0..2000 {
        bump(client, if launch % 100 == 0 { 3000 } else { 2 }, &mut cells)?;
    }
    let cells = client.read(&cells)?;
    assert_eq!(
        (&cells[..2], &cells[2..]),
        (&[2000; 2][..], &[20; 2998][..])
    );
    Ok(())
}
