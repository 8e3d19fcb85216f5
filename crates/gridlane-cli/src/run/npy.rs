//! NumPy's `.npy` files.

use gridlane::f16;
use gridlane_ir::Ty;
use npyz::{DType, NpyHeader, Order, WriterBuilder};

/// NumPy's own limit.
const MOST_HEADER_BYTES: usize = 10_000;
/// The header's parser takes twice as long with each level.
const MOST_NESTING: i32 = 8;

fn descriptor(ty: Ty) -> String {
    let kind = if ty.is_float() {
        'f'
    } else if ty.is_signed() {
        'i'
    } else {
        'u'
    };
    format!(
        "{}{kind}{}",
        if ty.bytes() == 1 { '|' } else { '<' },
        ty.bytes()
    )
}

fn check_header(file: &[u8]) -> Result<(), String> {
    let (len, header) = match file.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ref rest @ ..]) => (u32::from_le_bytes([a, b, 0, 0]), rest),
        Some(&[_, _, a, b, c, d, ref rest @ ..]) => (u32::from_le_bytes([a, b, c, d]), rest),
        _ => {
            return Err(
                "it is not a .npy file; to read it as raw bytes, give it another extension"
                    .to_owned(),
            );
        }
    };
    let header = header
        .get(..len as usize)
        .ok_or("it ends inside its header")?;
    // The reader multiplies the sizes with no check.
    let text = String::from_utf8_lossy(header);
    let shape = text
        .rsplit("shape")
        .next()
        .and_then(|rest| rest.split(')').next());
    let mut sizes = shape
        .unwrap_or_default()
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|it| it.parse::<u64>().ok());
    sizes
        .try_fold(1_u64, |all, size| all.checked_mul(size.max(1)))
        .ok_or("its shape has too many elements")?;
    let mut depths = header.iter().scan(0, |depth, byte| {
        *depth += i32::from(b"([{".contains(byte)) - i32::from(b")]}".contains(byte) && *depth > 0);
        Some(*depth)
    });
    match header.len() > MOST_HEADER_BYTES || depths.any(|depth| depth > MOST_NESTING) {
        true => Err(format!(
            "its header has more than {MOST_HEADER_BYTES} bytes or {MOST_NESTING} levels of brackets"
        )),
        false => Ok(()),
    }
}

/// The shape and the data, whose numbers must have the type that is `wanted`.
pub fn read(mut file: &[u8], wanted: Option<Ty>) -> Result<(Vec<u64>, &[u8]), String> {
    check_header(file)?;
    let header = NpyHeader::from_reader(&mut file)
        .map_err(|cause| format!("its header is damaged: {cause}"))?;
    let (dtype, shape) = (header.dtype(), header.shape());
    let own = dtype.descr();
    if header.order() == Order::Fortran && shape.len() > 1 {
        return Err("it is in Fortran's order; save `numpy.ascontiguousarray` of it".to_owned());
    }
    match wanted.map(|ty| (ty, descriptor(ty))) {
        Some((ty, wanted)) if matches!(dtype, DType::Plain(_)) && own != format!("'{wanted}'") => {
            return Err(format!(
                "it holds {own}, but the shader has `{ty}`; convert it with `.astype('{wanted}')`"
            ));
        }
        _ if own.contains("'>") => {
            return Err("it is big-endian; convert it with `.astype`".to_owned());
        }
        _ => {}
    }
    let bytes = dtype.num_bytes().and_then(|each| {
        shape
            .iter()
            .try_fold(each as u64, |all, &len| all.checked_mul(len))
    });
    if bytes != Some(file.len() as u64) {
        return Err(format!(
            "it has {} bytes of data, which is not {shape:?} of {own}",
            file.len()
        ));
    }
    Ok((shape.to_vec(), file))
}

pub fn write(data: &[u8], ty: Ty, shape: &[u64]) -> std::io::Result<Vec<u8>> {
    let mut file = Vec::new();
    macro_rules! write_as {
        ($($name:ident: $type:ty),*) => {
            match ty {
                $(Ty::$name => {
                    let mut writer = npyz::WriteOptions::<$type>::new().default_dtype().shape(shape).writer(&mut file).begin_nd()?;
                    writer.extend(data.as_chunks().0.iter().map(|&bytes| <$type>::from_le_bytes(bytes)))?;
                    writer.finish()?;
                })*
                _ => unreachable!("no buffer of WGSL holds it"),
            }
        };
    }
    write_as!(U8: u8, I8: i8, U16: u16, I16: i16, U32: u32, I32: i32, U64: u64, I64: i64, F16: f16, F32: f32, F64: f64);
    Ok(file)
}
