//! Reads a safetensors file one tensor at a time, so that the host never holds the whole model.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use safetensors::Dtype;
use safetensors::tensor::Metadata;

use crate::{Error, Format, Result, Stored};

/// The limit of the format.
const LONGEST_HEADER: u64 = 100_000_000;

/// An open file.
pub struct Safetensors {
    path: PathBuf,
    file: File,
    index: Metadata,
    data_start: u64,
}

/// The file's index, and where its data starts.
fn read_header(file: &mut File) -> io::Result<(Metadata, u64)> {
    let (file_len, mut prefix) = (file.metadata()?.len(), [0; 8]);
    let header_len = file
        .read_exact(&mut prefix)
        .map(|()| u64::from_le_bytes(prefix));
    let Some(header_len) = header_len
        .ok()
        .filter(|&len| len <= LONGEST_HEADER.min(file_len.saturating_sub(8)))
    else {
        return Err(io::Error::other(
            "it does not start with a safetensors header",
        ));
    };
    let mut header = vec![0; header_len as usize];
    file.read_exact(&mut header)?;
    let index: Metadata = serde_json::from_slice(&header)
        .map_err(|cause| io::Error::other(format!("its safetensors header is damaged: {cause}")))?;
    let (promised, present) = (index.data_len() as u64, file_len - 8 - header_len);
    if promised != present {
        return Err(io::Error::other(format!(
            "its header describes {promised} bytes of data, but it holds {present}; download it again"
        )));
    }
    Ok((index, 8 + header_len))
}

impl Safetensors {
    /// Opens a file, and checks that it is whole.
    pub fn open(path: &Path) -> Result<Self> {
        let unusable = |cause| Error::in_file(path, cause);
        let mut file = File::open(path).map_err(unusable)?;
        let (index, data_start) = read_header(&mut file).map_err(unusable)?;
        Ok(Self {
            path: path.into(),
            file,
            index,
            data_start,
        })
    }

    /// The bytes of all its tensors.
    pub fn data_len(&self) -> u64 {
        self.index.data_len() as u64
    }

    /// Whether it has a tensor of this name.
    pub fn has(&self, name: &str) -> bool {
        self.index.info(name).is_some()
    }

    /// An error about this file.
    pub fn refusal(&self, why: impl std::fmt::Display) -> Error {
        Error::in_file(&self.path, why)
    }

    /// A range of the first axis of the tensor that has this name and shape.
    pub fn read(&self, name: &str, shape: &[usize], rows: Range<usize>) -> Result<Stored> {
        let refuse = |why: String| self.refusal(format!("its tensor `{name}` {why}"));
        let info = self
            .index
            .info(name)
            .ok_or_else(|| refuse("is missing".into()))?;
        if info.shape != shape {
            return Err(refuse(format!(
                "has shape {:?}, but config.json calls for {shape:?}",
                info.shape
            )));
        }
        let format = match info.dtype {
            Dtype::F32 => Format::F32,
            Dtype::F16 => Format::F16,
            Dtype::BF16 => Format::BF16,
            other => return Err(refuse(format!("is {other:?}, not F32, F16 or BF16"))),
        };
        let row_bytes = (info.data_offsets.1 - info.data_offsets.0) / shape[0];
        let offset = self.data_start + (info.data_offsets.0 + rows.start * row_bytes) as u64;
        let (mut file, mut bytes, len) = (&self.file, Vec::new(), rows.len() * row_bytes);
        (bytes.try_reserve_exact(len)).map_err(|_| refuse("does not fit in memory".into()))?;
        bytes.resize(len, 0);
        let read = file
            .seek(SeekFrom::Start(offset))
            .and_then(|_| file.read_exact(&mut bytes));
        read.map_err(|cause| self.refusal(cause))?;
        Ok(Stored { format, bytes })
    }
}
