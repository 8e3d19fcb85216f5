//! What a program can print about its kernels, seen from outside its process.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::{on_every_device, on_host_devices};

use gridlane_conformance::process::{child_output, is_child};

on_host_devices!(println_writes_what_rust_would);
on_every_device!(the_dump_variable_writes_the_ir_and_the_target_code);

#[device]
fn describe(unit: usize, x: f32) {
    let (negative, wide) = (-(unit as i8), u64::MAX - unit as u64);
    println!(
        "> unit {unit}: {} {x:?} {x:8.3} {:e} {}",
        x,
        x as f64,
        f16::from_f32(x)
    );
    if unit % 2 == 1 {
        println!(
            "> {negative:+04} {wide:#x} {0:>5} {{{0}}} %d \"{1:?}\"",
            unit > 1,
            (unit, Some(x))
        );
    }
}

#[kernel]
fn chatter(x: &[f32]) {
    if UNIT_POS < x.len() {
        describe(UNIT_POS, x[UNIT_POS]);
    }
}

fn println_writes_what_rust_would(client: &Client) -> Result<()> {
    let x = [1.0, -0.1, f32::NAN, 1e10];
    if is_child() {
        println!();
        x.iter()
            .enumerate()
            .for_each(|(unit, &x)| describe(unit, x));
        println!("and on the device");
        chatter::launch(client, Grid::new(1, 7), &client.create(&x)?)?;
        return client.sync();
    }
    let [stdout, _] = child_output(&[]);
    let (plain, device) = stdout.split_once("and on the device").unwrap();
    let [plain, device] = [plain, device].map(|text| {
        let mut lines: Vec<_> = text.lines().filter(|line| line.starts_with("> ")).collect();
        lines.sort_unstable();
        lines
    });
    assert_eq!(plain.len(), 6);
    assert_eq!(device, plain);
    Ok(())
}

fn the_dump_variable_writes_the_ir_and_the_target_code(client: &Client) -> Result<()> {
    if is_child() {
        super::double::launch(
            client,
            Grid::cover(1),
            &client.zeros(1)?,
            &mut client.zeros(1)?,
        )?;
        return client.sync();
    }
    let folder = crate::runtime::scratch_path();
    child_output(&[("GRIDLANE_DUMP", folder.to_str().unwrap())]);
    let files: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    let (ir, code): (Vec<_>, Vec<_>) = files
        .iter()
        .partition(|file| file.extension().unwrap() == "ir");
    assert_eq!(ir.len(), 1, "{files:?}");
    assert!(std::fs::read_to_string(ir[0]).unwrap().contains("double"));
    assert_eq!(
        code.is_empty(),
        client.properties().id == "interpreter",
        "{files:?}"
    );
    assert!(code.iter().all(|file| file.file_stem() == ir[0].file_stem() && file.metadata().unwrap().len() > 0));
    Ok(())
}
