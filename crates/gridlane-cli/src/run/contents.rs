//! What a variable of a shader holds, and how that comes from the command line and goes to a file.

use std::path::Path;

use gridlane::{Buffer, Client};
use gridlane_ir::Ty;
use gridlane_wgsl::Resource;

use super::{failed_on, npy};
use crate::output::Failure;

/// The numbers of each variable that are printed.
const SHOWN: usize = 8;

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    File(&'a Path),
    Numbers(&'a str),
    Zeros(&'a str),
}

pub struct Contents {
    pub bytes: Buffer<u8>,
    /// Of a texture.
    pub size: Option<[usize; 2]>,
    pub from: String,
    /// That of the `.npy` file that it came from.
    shape: Option<Vec<u64>>,
}

fn is_npy(path: &Path) -> bool {
    path.extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("npy"))
}

/// The type of all its numbers, if they have one.
fn number_type(variable: &Resource) -> Option<Ty> {
    variable
        .kind
        .format()
        .map_or(variable.number, |format| Some(format.channels()?.1))
}

/// The offset and the type of each of its first numbers, even beyond its end.
fn numbers(variable: &Resource) -> Box<dyn Iterator<Item = (usize, Ty)> + '_> {
    if variable.kind.format().is_some() {
        let ty = number_type(variable).unwrap_or(Ty::U32);
        return Box::new((0..).map(move |nth| (nth * ty.bytes() as usize, ty)));
    }
    Box::new(variable.numbers().map(|(offset, ty)| (offset as usize, ty)))
}

impl Contents {
    /// `units` has those of the whole grid.
    pub fn new(
        client: &Client,
        variable: &Resource,
        origin: Option<Origin>,
        units: [usize; 3],
    ) -> Result<Self, Failure> {
        let is_texture = variable.kind.format().is_some();
        let (bytes, from, shape) = match origin {
            Some(Origin::File(path)) => {
                let (bytes, shape) = read(path, variable, client.properties().max_buffer_bytes)
                    .map_err(|cause| failed_on(path, "read", cause))?;
                (bytes, path.display().to_string(), shape)
            }
            Some(Origin::Numbers(text)) if !is_texture => (
                parse(text, variable).map_err(Failure::Usage)?,
                "--value".to_owned(),
                None,
            ),
            Some(Origin::Zeros(text)) => {
                let counts: Result<Vec<usize>, _> =
                    text.split('x').map(|it| it.trim().parse()).collect();
                return match (counts.as_deref(), is_texture) {
                    (Ok(&[count]), false) => Self::zeros(client, variable, [count, 1]),
                    (Ok(&[width, height]), true) => Self::zeros(client, variable, [width, height]),
                    _ => Err(Failure::Usage(format!(
                        "--zeros takes a count for an array and WIDTHxHEIGHT for a texture, not `{text}`"
                    ))),
                };
            }
            Some(Origin::Numbers(_)) => {
                return Err(Failure::Usage(
                    "--value is not for textures; use --in or --zeros".into(),
                ));
            }
            None => {
                return Self::zeros(
                    client,
                    variable,
                    [units[0], units[1].saturating_mul(units[2])].map(|it| it.max(1)),
                );
            }
        };
        let size = match shape.as_deref() {
            _ if !is_texture => None,
            Some(&[height, width] | &[height, width, _]) => Some([width as usize, height as usize]),
            _ => return Err(Failure::Failed("a texture needs a .npy file whose shape is (height, width) or (height, width, channels)".into())),
        };
        Ok(Self {
            bytes: client.create(bytes)?,
            size,
            from,
            shape,
        })
    }

    fn zeros(client: &Client, variable: &Resource, size: [usize; 2]) -> Result<Self, Failure> {
        let (count, least, format) = (
            size[0].saturating_mul(size[1]),
            variable.least_bytes as usize,
            variable.kind.format(),
        );
        let len = match (format, variable.stride.map(|it| it as usize)) {
            (Some(format), _) => count.saturating_mul(format.bytes() as usize),
            (_, Some(stride)) => count
                .saturating_mul(stride)
                .saturating_add(least.saturating_sub(stride)),
            _ => least,
        };
        Ok(Self {
            bytes: client.zeros(len)?,
            size: format.map(|_| size),
            from: "zeros".to_owned(),
            shape: None,
        })
    }

    pub fn save(&self, client: &Client, variable: &Resource, path: &Path) -> Result<(), Failure> {
        let mut bytes = client.read(&self.bytes)?;
        if is_npy(path) {
            let ty = number_type(variable)
                .filter(|it| bytes.len().is_multiple_of(it.bytes() as usize))
                .unwrap_or(Ty::U8);
            let len = bytes.len() as u64 / u64::from(ty.bytes());
            let texels = self.size.map(|[width, height]| {
                vec![height as u64, width as u64, len / (width * height) as u64]
            });
            let shape = self
                .shape
                .clone()
                .filter(|it| it.iter().product::<u64>() == len)
                .or(texels);
            bytes = npy::write(&bytes, ty, &shape.unwrap_or(vec![len]))?;
        }
        std::fs::write(path, bytes).map_err(|cause| failed_on(path, "write", cause))
    }

    pub fn first_numbers(
        &self,
        client: &Client,
        variable: &Resource,
    ) -> Result<Vec<String>, Failure> {
        let end = |&(offset, ty): &(usize, Ty)| offset + ty.bytes() as usize;
        let places = Vec::from_iter(
            numbers(variable)
                .take(SHOWN)
                .filter(|it| end(it) <= self.bytes.len()),
        );
        let bytes = client.read(&self.bytes.slice(..places.last().map_or(0, end))?)?;
        let shown = |place: &(usize, Ty)| {
            let bits = bytes[place.0..end(place)]
                .iter()
                .rev()
                .fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            match place.1 {
                Ty::F64 => format!("{:?}", f64::from_bits(bits)),
                ty if ty.is_float() => format!("{:?}", ty.decode_float(bits) as f32),
                ty if ty.is_signed() => ty.sign_extend(bits).to_string(),
                _ => bits.to_string(),
            }
        };
        Ok(places.iter().map(shown).collect())
    }
}

/// The bytes of a file, and its shape if it is `.npy`.
fn read(
    path: &Path,
    variable: &Resource,
    most_bytes: u64,
) -> Result<(Vec<u8>, Option<Vec<u64>>), String> {
    match std::fs::metadata(path).map_err(|cause| cause.to_string())? {
        file if !file.is_file() => return Err("it is not a plain file".to_owned()),
        file if file.len() > most_bytes => {
            return Err(format!(
                "it has more than the {most_bytes} bytes that a buffer can"
            ));
        }
        _ => {}
    }
    let bytes = std::fs::read(path).map_err(|cause| cause.to_string())?;
    if !is_npy(path) {
        return Ok((bytes, None));
    }
    let (shape, data) = npy::read(&bytes, number_type(variable))?;
    let (row, stride) = (
        data.len()
            .checked_div(shape.first().map_or(0, |&rows| rows as usize)),
        variable.stride.unwrap_or(1) as usize,
    );
    match row.filter(|&row| row < stride && !stride.is_multiple_of(row.max(1))) {
        Some(row) => Err(format!(
            "its rows have {row} bytes, but the shader's elements lie {stride} apart; pad them"
        )),
        None => Ok((data.to_vec(), Some(shape))),
    }
}

fn parse(text: &str, variable: &Resource) -> Result<Vec<u8>, String> {
    let (mut bytes, mut places) = (Vec::new(), numbers(variable));
    for word in text.split(',').map(str::trim) {
        let (offset, ty) = places.next().ok_or(format!(
            "`{}` has fewer numbers than are given",
            variable.name
        ))?;
        let fits = |&bits: &u64| bits <= ty.mask();
        let bits = match ty {
            _ if ty.is_float() => word.parse().ok().map(|it| ty.encode_float(it)),
            _ if ty.is_signed() => word
                .parse()
                .ok()
                .filter(|&it: &i64| ty.sign_extend(it as u64 & ty.mask()) == it)
                .map(|it| it as u64),
            _ => word.parse().ok().filter(fits),
        };
        let bits = bits.ok_or(format!(
            "`{}` takes a `{ty}` where `{word}` is given",
            variable.name
        ))?;
        bytes.resize(offset, 0);
        bytes.extend(&bits.to_le_bytes()[..ty.bytes() as usize]);
    }
    let (least, stride) = (
        variable.least_bytes as usize,
        variable.stride.unwrap_or(1) as usize,
    );
    bytes.resize(
        least + bytes.len().saturating_sub(least).next_multiple_of(stride),
        0,
    );
    Ok(bytes)
}
