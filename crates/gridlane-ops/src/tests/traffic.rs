//! What a GPU's memory would make of the library's loops, as the sanitizer counts it.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::process::{is_child, run_child};
use gridlane_conformance::{open, reopen};

use crate::{Attention, Number};

fn zeros<T: Number>(client: &Client, shape: &[usize]) -> Result<TensorBuffer<T>> {
    crate::view(&client.zeros::<T>(shape.iter().product())?, shape)
}

fn products<T: Number, O: Number>(client: &Client, sizes: &[[usize; 3]]) -> Result<()> {
    for &[m, k, n] in sizes {
        let (a, b) = (zeros::<T>(client, &[m, k])?, zeros::<T>(client, &[k, n])?);
        crate::matmul_mixed::<O, T, T>(client, &a, &b)?;
        let (a, b) = (zeros::<T>(client, &[k, m])?, zeros::<T>(client, &[n, k])?);
        crate::matmul_mixed::<O, T, T>(client, &a.permute(&[1, 0])?, &b.permute(&[1, 0])?)?;
    }
    Ok(())
}

#[test]
fn no_main_loop_has_a_bank_conflict_or_an_uncoalesced_access() -> Result<()> {
    if is_child() {
        let client = &reopen(&open("sanitizer"), |settings| settings.with_plane_dim(32));
        products::<f32, f32>(client, &[[128, 32, 128], [64, 32, 64], [1, 256, 128]])?;
        products::<f16, f16>(client, &[[256, 64, 128], [64, 64, 64], [1, 256, 256]])?;
        products::<i8, i32>(client, &[[64, 128, 64]])?;
        let heads = zeros::<f16>(client, &[64, 64])?;
        crate::attention(client, &heads, &heads, &heads, &Attention::causal())?;
        let x = zeros::<f32>(client, &[64, 128])?;
        crate::map2(client, &x, &x, device_fn!(|a: f32, b: f32| a + b))?;
        crate::to_dense(client, &x.permute(&[1, 0])?)?;
        crate::softmax(client, &x, 1)?;
        crate::prefix_sum(client, &x, 1)?;
        for axis in [0, 1] {
            crate::sum(client, &x, axis)?;
        }
        return client.sync();
    }
    let text = run_child(&[("GRIDLANE_EXPLAIN", "1")]);
    for kernel in [
        "multiply_tiles",
        "multiply_fragments",
        "multiply_vectors",
        "attend_on_fragments",
    ] {
        assert!(
            text.contains(&format!("this launch of kernel `{kernel}`")),
            "{kernel} is not in: {text}"
        );
    }
    assert!(!text.contains(" would do"), "{text}");
    Ok(())
}
