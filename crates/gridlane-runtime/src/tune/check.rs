//! Compares what candidates leave in the buffers that the user has asked to have checked.

use super::table::Rank;
use super::trial::{Setback, Track, blame_inputs, is_lack_of_memory};
use super::{Field, Work};
use crate::buffer::View;
use crate::device::recording::{self, Purpose};
use crate::graph::compile_together;
use crate::{Buffer, Element, Error, Result};

/// Finds the first element on which two outputs disagree.
type Compare<'a> = dyn Fn(&[u8], &[u8]) -> Option<usize> + 'a;

pub(super) struct Check<'a> {
    pub(super) output: View,
    compare: Box<Compare<'a>>,
}

impl<'a> Check<'a> {
    pub(super) fn new<T: Element>(output: &Buffer<T>, agree: impl Fn(T, T) -> bool + 'a) -> Self {
        // SAFETY: each chunk has the size of an element, and any bytes are one.
        let element = |bytes: &[u8]| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() };
        let size = size_of::<T>().max(1);
        let compare = move |a: &[u8], b: &[u8]| {
            let mut pairs = a.chunks_exact(size).zip(b.chunks_exact(size));
            pairs.position(|(a, b)| !agree(element(a), element(b)))
        };
        Self {
            output: output.view.clone(),
            compare: Box::new(compare),
        }
    }
}

/// The candidates that have run on one input, each compared with the first.
#[derive(Default)]
pub(super) struct Agreement {
    candidates: Vec<usize>,
    expected: Vec<Vec<u8>>,
}

impl Agreement {
    /// Adds a candidate that has left these bytes in each checked buffer.
    pub(super) fn add(
        &mut self,
        field: &Field<'_>,
        index: usize,
        found: Vec<Vec<u8>>,
    ) -> Result<()> {
        self.candidates.push(index);
        if self.candidates.len() == 1 {
            self.expected = found;
            return Ok(());
        }
        let checks = field.checks.iter().zip(self.expected.iter().zip(&found));
        for (number, (check, (expected, found))) in checks.enumerate() {
            if let Some(element) = (check.compare)(expected, found) {
                let [first, second] = [self.candidates[0], index].map(field.candidate_name);
                return Err(Error::Invalid(format!(
                    "candidates `{first}` and `{second}` of tuner `{}` disagree on element \
                     {element} of checked buffer {number}; one is wrong, or the check too strict",
                    field.name
                )));
            }
        }
        Ok(())
    }

    /// Whether a candidate has agreed with another.
    pub(super) fn vouches_for(&self, index: usize) -> bool {
        self.candidates.len() > 1 && self.candidates.contains(&index)
    }
}

impl Field<'_> {
    /// Compares all the candidates that take this input, because one that has never been compared is
    /// about to run. Gives, by index, why each of the others may not.
    pub(super) fn check_now(
        &self,
        order: &[Rank],
        work: &mut Work<'_>,
    ) -> Result<Vec<Option<Error>>> {
        let _busy = recording::busy();
        let (mut refusals, mut kernels, mut willing) = (vec![None; self.count], vec![], vec![]);
        for index in (0..self.count).filter(|&index| order.iter().any(|it| it.index == index)) {
            let (outcome, mut recording) = self.record(Purpose::Survey, index, false, work);
            recording.discard();
            kernels.append(&mut recording.kernels);
            match outcome {
                Ok(()) => willing.push(index),
                Err(cause) => refusals[index] = Some(cause),
            }
        }
        self.was_alone()?;
        let mut agreement = Agreement::default();
        if willing.len() > 1 {
            // A kernel that does not compile is its candidate's refusal.
            let _ = compile_together(self.client.device(), kernels, Purpose::Survey);
            let track = Track::open(self, &willing, work)?;
            for index in willing {
                match track.check(index, work) {
                    Ok(trial) => agreement.add(self, index, trial.outputs)?,
                    Err(Setback::Fatal(cause)) => return Err(cause),
                    Err(Setback::Failed(cause)) => {
                        refusals[index] = Some(blame_inputs(self, cause))
                    }
                    Err(Setback::Refused(cause) | Setback::NoRoom(cause)) => {
                        refusals[index] = Some(cause)
                    }
                }
            }
        }
        if agreement.candidates.len() > 1 {
            let agreed = order.iter().filter(|it| agreement.vouches_for(it.index));
            agreed.for_each(Rank::note_agreement);
            return Ok(refusals);
        }
        // One that alone takes the input has no rival to differ from, but memory must not decide that.
        let lacks_memory = |it: &Option<Error>| it.as_ref().is_some_and(is_lack_of_memory);
        let Some(index) = refusals.iter().position(lacks_memory) else {
            return Ok(refusals);
        };
        let cause = refusals.swap_remove(index).expect("it has a refusal");
        Err(cause.explained(format_args!(
            "tuner `{}` cannot check its candidates, since there is no memory to run `{}`",
            self.name,
            (self.candidate_name)(index)
        )))
    }
}
