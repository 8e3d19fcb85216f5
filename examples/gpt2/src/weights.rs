//! GPT-2's tensors in `model.safetensors`.

use std::ops::Range;
use std::path::Path;

use examples_common::Safetensors;
use gridlane::prelude::*;

use crate::Result;

pub(crate) struct Tensors<'a> {
    client: &'a Client,
    file: Safetensors,
    loaded: u64,
    progress: &'a dyn Fn(u64, u64),
}

impl<'a> Tensors<'a> {
    pub(crate) fn open(
        client: &'a Client,
        path: &Path,
        progress: &'a dyn Fn(u64, u64),
    ) -> Result<Self> {
        Ok(Self {
            client,
            file: Safetensors::open(path)?,
            loaded: 0,
            progress,
        })
    }

    fn full_name(&self, name: &str) -> String {
        let longer = format!("transformer.{name}");
        if self.file.has(&longer) {
            longer
        } else {
            name.into()
        }
    }

    /// Refuses a file with more blocks than were loaded, which would give wrong text.
    pub(crate) fn check_blocks(&self, loaded: usize) -> Result<()> {
        if self
            .file
            .has(&self.full_name(&format!("h.{loaded}.ln_1.weight")))
        {
            return Err(self.file.refusal(format!(
                "it has more blocks than the {loaded} of config.json"
            )));
        }
        Ok(())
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
        let own_shape = [&[rows.len()], &shape[1..]].concat();
        let stored = self.file.read(&self.full_name(name), shape, rows)?;
        self.loaded += stored.bytes.len() as u64;
        (self.progress)(self.loaded, self.file.data_len());
        stored.tensor(self.client, &own_shape)
    }
}
