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

/// Opens the device that `--device` has named, or else that of the settings.
pub fn open(settings: gridlane::Settings, id: Option<&str>) -> gridlane::Result<gridlane::Client> {
    match id {
        // The error for a wrong id in the settings would blame the variable.
        Some(id) => {
            gridlane::Client::open_with(&settings.with_device(id)).map_err(|error| match error {
                gridlane::Error::Setting {
                    variable: "GRIDLANE_DEVICE",
                    expected,
                    ..
                } => gridlane::Error::unavailable(
                    id,
                    format!("there is no such id; the ids are {expected}"),
                ),
                error => error,
            })
        }
        None => gridlane::Client::open_with(&settings),
    }
}
