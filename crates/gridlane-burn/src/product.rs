//! Matrix products, the cross product and attention.

use burn_backend::DType;
use burn_backend::ops::AttentionModuleOptions;
use burn_backend::ops::attention::attention_fallback;
use gridlane_ops::{self as ops, Attention};

use crate::formula::map;
use crate::function::Function;
use crate::tensor::{Axes, by_float, by_type, by_wide_float, common_shape};
use crate::{Gridlane, Tensor};

/// The widest head that the library's attention takes.
const WIDEST_HEAD: usize = 512;

pub(crate) fn product_shape(a: &[usize], b: &[usize]) -> Axes {
    let mut shape = common_shape(&a[..a.len() - 2], &b[..b.len() - 2]);
    shape.extend([a[a.len() - 2], b[b.len() - 1]]);
    shape
}

impl Tensor {
    pub(crate) fn matmul(self, other: Self) -> Self {
        let (shape, dtype) = (product_shape(&self.shape, &other.shape), self.dtype);
        if dtype.is_float() {
            let other = other.cast(dtype);
            return self.derive(&shape, |client| {
                by_float!(self, T => ops::matmul(client, &self.typed::<T>()?, &other.typed()?))
            });
        }
        // Integers wrap, so their bits do not depend on their sign.
        let a = self.widened();
        let b = other.cast(a.dtype);
        let product = a.derive(&shape, |client| {
            by_type!(a.dtype.size(), { 8 => u64, _ => u32 }, T => ops::matmul(client, &a.typed::<T>()?, &b.typed()?))
        });
        product.cast(dtype)
    }

    pub(crate) fn cross(self, other: Self, axis: usize) -> Self {
        let component = |nth: usize| {
            let at = |x: &Self, step: usize| x.clone().narrow(axis, (nth + step) % 3, 1);
            let factors = [at(&self, 1), at(&other, 2), at(&self, 2), at(&other, 1)];
            map(factors, self.dtype, |[a, b, c, d]| a * b - c * d)
        };
        Self::concatenate((0..3).map(component).collect(), axis)
    }
}

/// `hidden` is true for a key that a query must not see.
pub(crate) fn attention(
    [q, k, v]: [Tensor; 3],
    hidden: Option<Tensor>,
    bias: Option<Tensor>,
    options: AttentionModuleOptions,
) -> Tensor {
    let is_usual = (1..=WIDEST_HEAD).contains(&q.shape[3]) && v.shape[3] <= WIDEST_HEAD;
    if options.softcap.is_some() || !is_usual {
        // Burn's own way needs a head of keys for each head of queries.
        let [k, v] = [k, v].map(|x| {
            let [batch, groups, keys, depth] = [0, 1, 2, 3].map(|axis| x.shape[axis]);
            let x = x.reshape(&[batch, groups, 1, keys, depth]);
            (x.repeat(2, q.shape[1] / groups.max(1))).reshape(&[batch, q.shape[1], keys, depth])
        });
        return attention_fallback::<Gridlane>(q, k, v, hidden, bias, options);
    }
    let (dtype, q) = (q.dtype, q.widened());
    let [k, v] = [k, v].map(|x| x.cast(q.dtype));
    let mut mask = bias.map(|bias| bias.cast(q.dtype));
    if let Some(hidden) = hidden {
        let bias = mask.unwrap_or_else(|| q.filled_like(&[1], 0.0));
        let hiding = [
            hidden.into(),
            burn_backend::Scalar::Float(f64::NEG_INFINITY).into(),
        ];
        mask = Some(Function::Unless.apply(bias, hiding, None::<DType>));
    }
    let shape = [q.shape[0], q.shape[1], q.shape[2], v.shape[3]];
    let mixed = q.derive(&shape, |client| {
        by_wide_float!(q, T => {
            let mut how = if options.is_causal { Attention::causal() } else { Attention::default() };
            if let Some(scale) = options.scale {
                how = how.with_scale(scale);
            }
            if let Some(mask) = &mask {
                how = how.with_mask(&mask.typed::<T>()?);
            }
            ops::attention::<T, T>(client, &q.typed()?, &k.typed()?, &v.typed()?, &how)
        })
    });
    mixed.cast(dtype)
}
