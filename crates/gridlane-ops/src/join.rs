//! Larger tensors from smaller ones.

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use crate::copy::copy_alike;
use crate::gather;
use crate::view::{broadcast, empty, resized, size_of_axis};

/// The tensors one after another along an axis. There is at least one, and their other axes are equal.
#[track_caller]
pub fn concatenate<T: Element + DeviceType>(
    client: &Client,
    parts: &[impl AsTensor<T>],
    axis: usize,
) -> Result<TensorBuffer<T>> {
    let (_call, parts) = (
        CallSite::enter(),
        Vec::from_iter(parts.iter().map(AsTensor::as_tensor)),
    );
    let nothing = || Error::Invalid("`concatenate` needs at least one tensor".into());
    let (first, mut total) = (parts.first().ok_or_else(nothing)?, 0usize);
    size_of_axis(first, axis)?;
    for part in &parts {
        let size = size_of_axis(part, axis)?;
        if part.shape() != resized(first.shape(), axis, size) {
            return Err(Error::Invalid(format!(
                "cannot concatenate shapes {:?} and {:?} along axis {axis}: the other axes must be equal",
                first.shape(),
                part.shape()
            )));
        }
        total = total.saturating_add(size);
    }
    let (out, mut done) = (empty(client, &resized(first.shape(), axis, total))?, 0);
    for part in parts.iter().filter(|part| !part.is_empty()) {
        let end = done + part.shape()[axis];
        copy_alike(client, part, &out.slice(axis, done..end)?)?;
        done = end;
    }
    Ok(out)
}

/// What lies beyond the edges of a tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Padding<T> {
    /// This value.
    Constant(T),
    /// The nearest element.
    Edge,
    /// The tensor's mirror image, in which the element at the edge does not repeat.
    Reflect,
}

/// `x` with more elements before and after each of its last axes. `widths` has a pair for each of those.
#[track_caller]
pub fn pad<T: Element + DeviceType>(
    client: &Client,
    x: &impl AsTensor<T>,
    widths: &[[usize; 2]],
    padding: Padding<T>,
) -> Result<TensorBuffer<T>> {
    let (_call, x) = (CallSite::enter(), x.as_tensor());
    let refuse = |why: &str| {
        Error::Invalid(format!(
            "cannot pad shape {:?} by {widths:?}: {why}",
            x.shape()
        ))
    };
    let first = x.shape().len().checked_sub(widths.len());
    let first = first.ok_or_else(|| refuse("it has fewer axes than there are pairs"))?;
    let mut shape = x.shape().to_vec();
    for (size, [before, after]) in shape[first..].iter_mut().zip(widths) {
        *size = size.saturating_add(*before).saturating_add(*after);
    }
    let out = empty(client, &shape)?;
    if out.is_empty() {
        return Ok(out);
    }

    // Each is the one before without the borders of one more axis.
    let mut views = vec![out.clone()];
    for (axis, &[before, _]) in (first..).zip(widths) {
        views.push(views[axis - first].slice(axis, before..before + x.shape()[axis])?);
    }
    copy_alike(client, &x, &views[widths.len()])?;
    let constant = match padding {
        Padding::Constant(value) => Some(TensorBuffer::new(client.create(&[value])?, &[], &[])?),
        _ if x.is_empty() => return Err(refuse("it has no element to repeat")),
        _ => None,
    };
    for (nth, &[before, after]) in widths.iter().enumerate().rev() {
        let (axis, size) = (first + nth, x.shape()[first + nth]);
        for border in [0..before, before + size..before + size + after] {
            let to = views[nth].slice(axis, border.clone())?;
            let from = match (&constant, padding) {
                _ if to.is_empty() => continue,
                (Some(constant), _) => constant.clone(),
                (_, Padding::Reflect) if size > 1 => {
                    let period = 2 * (size - 1);
                    let phases = border.map(|at| at.abs_diff(before) % period);
                    let places = phases.map(|phase| u32::try_from(phase.min(period - phase)));
                    let places: std::result::Result<Vec<_>, _> = places.collect();
                    let places =
                        places.map_err(|_| refuse("an axis to reflect has under 2³² elements"))?;
                    gather(client, &views[nth + 1], axis, &client.create(places)?)?
                }
                _ if border.start < before => views[nth + 1].slice(axis, ..1)?,
                _ => views[nth + 1].slice(axis, size - 1..)?,
            };
            // A kernel cannot read and write one buffer through two arguments.
            let from = match from.buffer().overlaps(to.buffer()) {
                true => crate::to_dense(client, &from)?,
                false => from,
            };
            copy_alike(client, &broadcast(&from, to.shape())?, &to)?;
        }
    }
    Ok(out)
}
