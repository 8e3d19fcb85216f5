//! Gathers operations into a group of [parts](Part), which run one after another.
//!
//! `burn-fusion` follows only five runs of operations that it cannot join, and then cuts the last one short.
//! An optimiser has a run for each tensor, so a group takes runs of any shapes, as parts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use burn_fusion::{FuserProperties, FuserStatus, NumOperations, OperationFuser};
use burn_ir::{OperationIr, TensorId, TensorStatus};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::part::{OpenPart, Part};
use crate::Device;

/// Bounds how long work waits before it is queued.
const MOST_PARTS: usize = 32;

/// Operations that `burn-fusion` runs as one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    #[serde(skip)]
    pub(super) device: Device,
    pub(super) parts: Vec<Part>,
}

impl NumOperations for Group {
    fn len(&self) -> usize {
        self.parts.iter().map(|part| part.operations.len()).sum()
    }

    fn name(&self) -> &'static str {
        "gridlane"
    }
}

#[derive(Clone, Default)]
pub(super) struct Fuser {
    device: Device,
    parts: Vec<OpenPart>,
    /// The part that gives each tensor, and the last that gives or reads it.
    makers: FxHashMap<TensorId, usize>,
    users: FxHashMap<TensorId, usize>,
    len: usize,
    is_closed: bool,
    /// Shared by the clones in one search, which then ends as soon as any is closed. It would otherwise wait
    /// for them all, and at a sync `burn-fusion` runs all that has piled up behind a closed one with no fusion.
    is_any_closed: Arc<AtomicBool>,
}

impl Fuser {
    pub(super) fn new(device: Device) -> Self {
        Self {
            device,
            parts: vec![OpenPart::default()],
            ..Self::default()
        }
    }

    /// Adds the operation to a part, if it can, and says which.
    fn place(&mut self, operation: &OperationIr) -> Option<usize> {
        let earliest = operation.inputs().filter_map(|x| match x.status {
            TensorStatus::ReadWrite => self.users.get(&x.id),
            _ => self.makers.get(&x.id),
        });
        let nth = earliest.max().map_or(self.parts.len() - 1, |&nth| nth);
        if self.parts[nth].add(self.len, operation) {
            return Some(nth);
        }
        // If it only goes on from one part, ending the group lets that start.
        let mut makers = operation.inputs().filter_map(|x| self.makers.get(&x.id));
        let goes_on = makers
            .next()
            .is_some_and(|first| makers.all(|other| other == first));
        let mut part = OpenPart::default();
        if goes_on || self.parts.len() == MOST_PARTS || !part.add(self.len, operation) {
            return None;
        }
        self.parts.push(part);
        Some(self.parts.len() - 1)
    }
}

impl OperationFuser<Group> for Fuser {
    fn fuse(&mut self, operation: &OperationIr) {
        let Some(nth) = (!self.is_closed).then(|| self.place(operation)).flatten() else {
            self.is_closed = true;
            self.is_any_closed.store(true, Ordering::Relaxed);
            return;
        };
        self.makers.extend(operation.outputs().map(|x| (x.id, nth)));
        for x in operation.inputs().chain(operation.outputs()) {
            let user = self.users.entry(x.id).or_default();
            *user = nth.max(*user);
        }
        self.len += 1;
    }

    fn finish(&mut self) -> Group {
        Group {
            device: self.device,
            parts: self.parts.iter().map(OpenPart::finish).collect(),
        }
    }

    fn reset(&mut self) {
        *self = Self::new(self.device);
    }

    fn status(&self) -> FuserStatus {
        if self.is_any_closed.load(Ordering::Relaxed) {
            FuserStatus::Closed
        } else {
            FuserStatus::Open
        }
    }

    fn properties(&self) -> FuserProperties {
        let results: usize = self.parts.iter().map(OpenPart::results).sum();
        FuserProperties {
            score: results as u64,
            ready: results > 0,
        }
    }

    fn len(&self) -> usize {
        self.len
    }

    fn clone_dyn(&self) -> Box<dyn OperationFuser<Group>> {
        Box::new(self.clone())
    }
}
