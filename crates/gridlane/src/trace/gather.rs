//! Collecting results that may fail. `collect` would be compiled anew for each closure.

use super::Flow;

pub(super) trait Gather<T>: Iterator<Item = Flow<T>> + Sized {
    /// All the values, or the first reason that one has none.
    fn gather<C: From<Vec<T>>>(mut self) -> Flow<C> {
        all(&mut self)
    }
}

impl<T, I: Iterator<Item = Flow<T>>> Gather<T> for I {}

#[inline(never)]
fn all<T, C: From<Vec<T>>>(items: &mut dyn Iterator<Item = Flow<T>>) -> Flow<C> {
    let mut values = Vec::new();
    for item in items {
        values.push(item?);
    }
    Ok(values.into())
}
