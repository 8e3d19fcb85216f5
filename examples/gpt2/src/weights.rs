//! Reads `model.safetensors` one tensor at a time, so that the host never holds the whole model.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use gridlane::prelude::*;
use gridlane_ops as ops;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::{Error, Result};

/// The limit of the format.
const LONGEST_HEADER: u64 = 100_000_000;

pub(crate) struct Weights<'a> {
    client: &'a Client,
    path: PathBuf,
    file: File,
    index: Metadata,
    data_start: u64,
    loaded: u64,
    progress: &'a dyn Fn(u64, u64),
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

impl<'a> Weights<'a> {
    pub(crate) fn open(
        client: &'a Client,
        folder: &Path,
        progress: &'a dyn Fn(u64, u64),
    ) -> Result<Self> {
        let path = folder.join("model.safetensors");
        let mut file = File::open(&path).map_err(|cause| Error::in_file(&path, cause))?;
        let (index, data_start) =
            read_header(&mut file).map_err(|cause| Error::in_file(&path, cause))?;
        Ok(Self {
            client,
            path,
            file,
            index,
            data_start,
            loaded: 0,
            progress,
        })
    }

    fn find(&self, name: &str) -> Option<&TensorInfo> {
        self.index
            .info(name)
            .or_else(|| self.index.info(&format!("transformer.{name}")))
    }

    /// Refuses a file with more blocks than were loaded, which would give wrong text.
    pub(crate) fn check_blocks(&self, loaded: usize) -> Result<()> {
        match self.find(&format!("h.{loaded}.ln_1.weight")) {
            Some(_) => Err(Error::in_file(
                &self.path,
                format!("it has more blocks than the {loaded} of config.json"),
            )),
            None => Ok(()),
        }
    }

    /// The tensor with this name and shape, as `f32`.
    pub(crate) fn tensor(&mut self, name: &str, shape: &[usize]) -> Result<TensorBuffer<f32>> {
        self.rows(name, shape, 0..shape[0])
    }

    /// As [`tensor`](Self::tensor), for a range of its first axis.
    pub(crate) fn rows(
        &mut self,
        name: &str,
        shape: &[usize],
        rows: Range<usize>,
    ) -> Result<TensorBuffer<f32>> {
        let refuse = |why: String| Error::in_file(&self.path, format!("its tensor `{name}` {why}"));
        let info = self.find(name).ok_or_else(|| refuse("is missing".into()))?;
        if info.shape != shape {
            return Err(refuse(format!(
                "has shape {:?}, but config.json calls for {shape:?}",
                info.shape
            )));
        }
        let row_bytes = (info.data_offsets.1 - info.data_offsets.0) / shape[0];
        let offset = self.data_start + (info.data_offsets.0 + rows.start * row_bytes) as u64;
        let shape = [&[rows.len()], &shape[1..]].concat();
        match info.dtype {
            Dtype::F32 => self.upload::<f32>(offset, &shape),
            Dtype::F16 => self.upload_half::<f16>(offset, &shape),
            Dtype::BF16 => self.upload_half::<bf16>(offset, &shape),
            other => Err(refuse(format!("is {other:?}, not F32, F16 or BF16"))),
        }
    }

    fn upload_half<T: ops::Real>(
        &mut self,
        offset: u64,
        shape: &[usize],
    ) -> Result<TensorBuffer<f32>> {
        let bits = self.upload::<u16>(offset, shape)?;
        let halves = TensorBuffer::new(bits.buffer().cast::<T>()?, shape, bits.strides())?;
        Ok(ops::cast(self.client, &halves)?)
    }

    fn upload<T: Element + bytemuck::Pod>(
        &mut self,
        offset: u64,
        shape: &[usize],
    ) -> Result<TensorBuffer<T>> {
        // The device refuses a tensor that is too large before the host tries to hold it.
        let tensor = ops::empty::<T>(self.client, shape)?;
        let mut data = vec![T::zeroed(); tensor.len()];
        let bytes = bytemuck::cast_slice_mut(&mut data);
        let read = self
            .file
            .seek(SeekFrom::Start(offset))
            .and_then(|_| self.file.read_exact(bytes));
        read.map_err(|cause| Error::in_file(&self.path, cause))?;
        self.loaded += bytes.len() as u64;
        self.client.write(&mut tensor.buffer().clone(), data)?;
        (self.progress)(self.loaded, self.index.data_len() as u64);
        Ok(tensor)
    }
}
