//! `gridlane devices`.

use gridlane::DeviceProperties;
use serde_json::{Value, json};

use crate::output::{self, Failure, Output};

pub fn run(output: &Output) -> Result<(), Failure> {
    let devices = gridlane::devices()?;
    let mut rows = vec![["id", "name", "engine", "cores", "plane", "memory"].map(String::from)];
    rows.extend(devices.iter().map(|device| {
        [
            device.id.clone(),
            device.name.clone(),
            device.engine.clone(),
            device.compute_units.to_string(),
            device.plane_dim.to_string(),
            indicatif::BinaryBytes(device.memory_bytes).to_string(),
        ]
    }));
    output.report(
        &devices.iter().map(json).collect(),
        &output::table(&rows, 3),
    )
}

pub fn json(device: &DeviceProperties) -> Value {
    json!({
        "id": device.id,
        "name": device.name,
        "engine": device.engine,
        "compute_units": device.compute_units,
        "plane_dim": device.plane_dim,
        "memory_bytes": device.memory_bytes,
    })
}
