//! Operations on `[batch, channels, ..]`, with one to three spatial axes after those.

mod convolve;
mod direct;
mod max_pool;
mod panels;
mod resample;
mod taps;
mod unfold;

use gridlane::{Error, Result};

pub use convolve::{conv, conv_input_gradient, conv_then, conv_transpose, conv_weight_gradient};
pub use max_pool::{max_pool, max_pool_gradient, max_pool_with_indices};
pub use resample::{
    Interpolation, average_pool, average_pool_gradient, interpolate, interpolate_gradient,
};

/// The most elements on a spatial axis, with its padding. Kernels count them in 32 bits.
const LONGEST_AXIS: usize = 1 << 30;
/// The most elements in a window that one unit visits.
const MOST_TAPS: usize = 1 << 14;

/// How a window slides over `D` spatial axes, for convolution and pooling. Start from
/// `Window::default()`, which has a stride and a dilation of 1, and no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window<const D: usize> {
    /// The elements from one window to the next.
    pub stride: [usize; D],
    /// The elements that are added before and after each axis.
    pub padding: [[usize; 2]; D],
    /// The elements from one of a window's taps to the next.
    pub dilation: [usize; D],
}

impl<const D: usize> Default for Window<D> {
    fn default() -> Self {
        Self {
            stride: [1; D],
            padding: [[0; 2]; D],
            dilation: [1; D],
        }
    }
}

/// A window's way along one axis of `len` elements.
#[derive(Clone, Copy, gridlane::DeviceType)]
struct Slide {
    len: usize,
    taps: usize,
    stride: usize,
    before: usize,
    dilation: usize,
    /// The places that the window takes.
    count: usize,
}

impl Slide {
    /// For an axis that a tensor lacks.
    const NONE: Self = Self {
        len: 1,
        taps: 1,
        stride: 1,
        before: 0,
        dilation: 1,
        count: 1,
    };
}

/// The sizes of the spatial axes.
fn spatial<const D: usize>(what: &str, shape: &[usize]) -> Result<[usize; D]> {
    const { assert!(D >= 1 && D <= 3, "there are one to three spatial axes") };
    let sizes = shape.get(2..).and_then(|sizes| sizes.try_into().ok());
    sizes.ok_or_else(|| {
        Error::Invalid(format!(
            "{what} needs {} axes, but has the shape {shape:?}",
            D + 2
        ))
    })
}

impl<const D: usize> Window<D> {
    /// The same with this stride on every axis.
    #[must_use]
    pub fn with_stride(self, stride: usize) -> Self {
        Self {
            stride: [stride; D],
            ..self
        }
    }

    /// The same with this padding on both sides of every axis.
    #[must_use]
    pub fn with_padding(self, padding: usize) -> Self {
        Self {
            padding: [[padding; 2]; D],
            ..self
        }
    }

    /// The same with this dilation on every axis.
    #[must_use]
    pub fn with_dilation(self, dilation: usize) -> Self {
        Self {
            dilation: [dilation; D],
            ..self
        }
    }

    fn slides(&self, lens: [usize; D], taps: [usize; D]) -> Result<[Slide; D]> {
        let refuse = |why: String| {
            Err(Error::Invalid(format!(
                "a window of size {taps:?} cannot slide over {lens:?} as {self:?}: {why}"
            )))
        };
        let mut slides = [Slide::NONE; D];
        for (axis, slide) in slides.iter_mut().enumerate() {
            let (len, taps, [before, after]) = (lens[axis], taps[axis], self.padding[axis]);
            let (stride, dilation) = (self.stride[axis], self.dilation[axis]);
            let padded = len.saturating_add(before).saturating_add(after);
            if taps == 0 || stride == 0 || dilation == 0 {
                return refuse("its size, stride and dilation must be at least 1".into());
            }
            if padded.max(stride).max(dilation) > LONGEST_AXIS {
                return refuse(format!("an axis has up to {LONGEST_AXIS} elements"));
            }
            let Some(spare) =
                padded.checked_sub((taps - 1).saturating_mul(dilation).saturating_add(1))
            else {
                return refuse("it is larger than the padded input".into());
            };
            *slide = Slide {
                len,
                taps,
                stride,
                before,
                dilation,
                count: spare / stride + 1,
            };
        }
        Ok(slides)
    }
}

/// Refuses a gradient that has not the shape of the result.
fn check_gradient(gradient: &[usize], wanted: &[usize]) -> Result<()> {
    if gradient != wanted {
        let message =
            format!("the result has the shape {wanted:?}, but its gradient has {gradient:?}");
        return Err(Error::Invalid(message));
    }
    Ok(())
}

/// The values of one to three spatial axes, after `absent` for each axis that is lacking.
fn on_three_axes<V: Copy>(own: &[V], absent: V) -> [V; 3] {
    let mut all = [absent; 3];
    all[3 - own.len()..].copy_from_slice(own);
    all
}
