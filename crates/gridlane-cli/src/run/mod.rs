//! `gridlane run`.

mod contents;
mod npy;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use gridlane::{Buffer, Settings, Slot, Source};
use gridlane_wgsl::Resource;
use serde_json::json;

use crate::output::{self, Failure, Output};
use contents::{Contents, Origin};

/// More than any shader may have, so that an endless file is refused.
const MOST_READ: u64 = 17 << 20;

#[derive(clap::Args)]
#[command(
    after_help = "VAR is a variable's name, or GROUP:BINDING. One that is not given starts as zeros, with an element for each unit."
)]
pub struct Arguments {
    /// A file of WGSL
    shader: PathBuf,
    /// The `@compute` function, if there are several
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// The workgroups on each axis
    #[arg(long, value_name = "X[,Y[,Z]]", default_value = "1", value_parser = cubes)]
    cubes: [usize; 3],
    /// Give a value to an `override` constant
    #[arg(long = "override", value_name = "NAME=VALUE", value_parser = pair)]
    overrides: Vec<(String, String)>,
    /// Fill a variable from a .npy file, or from any other as raw bytes
    #[arg(long = "in", value_name = "VAR=FILE", value_parser = pair)]
    inputs: Vec<(String, String)>,
    /// Fill a variable with numbers, in the order of its fields
    #[arg(long = "value", value_name = "VAR=N,N..", value_parser = pair)]
    values: Vec<(String, String)>,
    /// Give an array so many elements of zeros, or a texture WIDTHxHEIGHT
    #[arg(long, value_name = "VAR=COUNT", value_parser = pair)]
    zeros: Vec<(String, String)>,
    /// Say how the texels of a `texture_2d` are stored, as in rgba8unorm
    #[arg(long = "format", value_name = "NAME=FORMAT", value_parser = pair)]
    formats: Vec<(String, String)>,
    /// Save a variable afterwards, as .npy or as raw bytes
    #[arg(long = "out", value_name = "VAR=FILE", value_parser = pair)]
    outputs: Vec<(String, String)>,
    /// Look for races and for indices out of range, on the interpreter
    #[arg(long)]
    sanitize: bool,
    /// An id from `gridlane devices` [default: GRIDLANE_DEVICE, or the best device]
    #[arg(long, value_name = "ID")]
    device: Option<String>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it needs a `=`")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

fn cubes(text: &str) -> Result<[usize; 3], &'static str> {
    let counts: Result<Vec<usize>, _> = text.split(',').map(|it| it.trim().parse()).collect();
    let counts = counts
        .ok()
        .filter(|it| it.len() <= 3)
        .ok_or("it takes one to three whole numbers")?;
    Ok(std::array::from_fn(|axis| {
        counts.get(axis).copied().unwrap_or(1)
    }))
}

fn failed_on(path: &Path, verb: &str, cause: impl std::fmt::Display) -> Failure {
    Failure::Failed(format!("cannot {verb} {}: {cause}", path.display()))
}

impl Arguments {
    fn source(&self) -> Result<Source, Failure> {
        let (path, mut text) = (&self.shader, String::new());
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(MOST_READ).read_to_string(&mut text));
        read.map_err(|cause| failed_on(path, "read", cause))?;
        let mut source = Source::wgsl(text, self.entry.clone().unwrap_or_default())
            .with_file(path.to_string_lossy());
        for (name, value) in &self.overrides {
            let number = value
                .parse::<f64>()
                .or_else(|_| value.parse::<bool>().map(f64::from));
            let number = number.map_err(|_| {
                Failure::Usage(format!(
                    "the override `{name}` takes a number, not `{value}`"
                ))
            })?;
            source = source.with_override(name, number);
        }
        Ok(self.formats.iter().fold(source, |source, (name, format)| {
            source.with_texture_format(name, format)
        }))
    }

    /// For each variable.
    fn origins(&self, variables: &[Resource]) -> Result<Vec<Option<Origin<'_>>>, Failure> {
        let given = (self
            .inputs
            .iter()
            .map(|(name, path)| (name, Origin::File(Path::new(path)))))
        .chain(
            self.values
                .iter()
                .map(|(name, numbers)| (name, Origin::Numbers(numbers))),
        )
        .chain(
            self.zeros
                .iter()
                .map(|(name, count)| (name, Origin::Zeros(count))),
        );
        let mut origins = vec![None; variables.len()];
        for (name, origin) in given {
            if origins[find(variables, name)?].replace(origin).is_some() {
                return Err(Failure::Usage(format!("`{name}` is given twice")));
            }
        }
        Ok(origins)
    }
}

fn find(variables: &[Resource], name: &str) -> Result<usize, Failure> {
    let place = name
        .split_once(':')
        .and_then(|(group, binding)| Some(Slot::Place(group.parse().ok()?, binding.parse().ok()?)));
    place
        .unwrap_or(Slot::Name(name))
        .find(variables)
        .map_err(|mistake| Failure::Usage(format!("the shader {mistake}")))
}

pub fn run(arguments: &Arguments, output: &Output) -> Result<(), Failure> {
    let (source, mut settings) = (arguments.source()?, Settings::from_env()?);
    settings.sanitize |= arguments.sanitize;
    let client = crate::devices::open(settings, arguments.device.as_deref())?;
    let start = Instant::now();
    let shader = client.compile_shader(source)?;
    let (compile_ms, variables) = (start.elapsed().as_secs_f64() * 1e3, shader.resources());

    let mut saved = Vec::new();
    for (name, path) in &arguments.outputs {
        match &variables[find(variables, name)?] {
            variable if variable.is_used => saved.push((&variable.name, Path::new(path))),
            _ => {
                return Err(Failure::Usage(format!(
                    "`{}` does not use `{name}`, so it cannot be saved",
                    shader.entry()
                )));
            }
        }
    }
    let units = [0, 1, 2].map(|axis| arguments.cubes[axis].saturating_mul(shader.units()[axis]));
    let mut bound = Vec::<(&Resource, Contents)>::new();
    for (variable, origin) in variables
        .iter()
        .zip(arguments.origins(variables)?)
        .filter(|it| it.0.is_used)
    {
        let contents = Contents::new(&client, variable, origin, units);
        bound.push((
            variable,
            contents.map_err(|failure| failure.within(&format!("`{}`", variable.name)))?,
        ));
    }
    let launch = || {
        let mut buffers: Vec<Buffer<u8>> = bound.iter().map(|it| it.1.bytes.clone()).collect();
        let given = bound.iter().zip(&mut buffers);
        let launch = given.fold(
            shader.launch(&client, arguments.cubes),
            |launch, ((variable, contents), bytes)| match contents.size {
                Some(size) => launch.texture_mut(&*variable.name, bytes, size),
                None => launch.buffer_mut(&*variable.name, bytes),
            },
        );
        launch.submit()
    };
    client.warm(launch)?;
    client.sync()?;
    let start = Instant::now();
    launch()?;
    client.sync()?;
    let run_ms = start.elapsed().as_secs_f64() * 1e3;

    let (mut rows, mut listed) = (
        vec![["variable", "from", "starts with", "bytes"].map(String::from)],
        Vec::new(),
    );
    for (variable, contents) in &bound {
        for (_, path) in saved.iter().filter(|it| *it.0 == variable.name) {
            contents.save(&client, variable, path)?;
        }
        let (first, bytes) = (
            contents.first_numbers(&client, variable)?,
            contents.bytes.len(),
        );
        let shown = Vec::from_iter(first.iter().map(String::as_str)).join(", ");
        rows.push([
            output::plain(&variable.name),
            output::plain(&contents.from),
            shown,
            bytes.to_string(),
        ]);
        listed.push(
            json!({"name": variable.name, "from": contents.from, "bytes": bytes, "first": first}),
        );
    }
    let (device, entry) = (client.properties(), shader.entry());
    let verdict = if client.settings().sanitize {
        " The sanitizer found nothing."
    } else {
        ""
    };
    output.report(
        &json!({"device": crate::devices::json(device), "entry": entry, "compile_ms": compile_ms, "run_ms": run_ms, "variables": listed}),
        &format!("{}\n`{entry}` ran in {run_ms:.3} ms on {}, after {compile_ms:.0} ms of compiling.{verdict}", output::table(&rows, 3), device.id),
    )
}
