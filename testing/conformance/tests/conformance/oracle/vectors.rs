//! `Vector`, of integers and of floats.

use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

use super::harness::{Outcome, pairs};
use super::tolerances::ROOT_ULPS;

on_every_device!(of_integers, of_floats);

fn of_integers(client: &Client) {
    let edges = [0, 1, 2, 3, 33, 200, -1, -7, i32::MAX, i32::MIN];
    integers::group().check(client, &pairs(&edges), 0);
}

fn of_floats(client: &Client) {
    let edges = [0.0, 0.5, 1.0, 2.5, -1.5, -7.0, 1e8, f32::INFINITY, f32::NAN];
    let mut group = floats::group();
    group.is_tolerable = |name, function, [a, b, c], found| {
        name == "square_root" && found.agrees(function(a, b, c), ROOT_ULPS as u64)
    };
    group.check(client, &pairs(&edges), 0);
}

#[device]
fn of<T: Numeric>(x: T, y: T, z: T) -> Vector<T, 3> {
    Vector::new([x, y, z])
}

mod integers {
    use super::*;

    functions! {
        fn(a, b, c: i32) -> [i32; 3];

        arithmetic { (of(a, b, c) * of(b, c, 2) + of(c, 1, a) - Vector::ONE).to_array() }
        divide { (of(a, b, c) / of(b, 3, 5) + of(a, b, c) % 7).to_array() }
        number_on_the_right { (of(a, b, c) * 3 - b).to_array() }
        number_on_the_left { (10 - of(a, b, c) + a * of(1, 2, 3)).to_array() }
        bitwise { (!of(a, b, c) & 0xff0 | of(c, a, b) ^ b).to_array() }
        shifts { ((of(a, b, c) << of(1, b, 31)) + (of(a, b, c) >> 2) + (1 << of(a, b, c))).to_array() }
        negate { (-of(a, b, c)).abs().to_array() }
        assign { let mut v = Vector::splat(a); v += of(a, b, c); v *= 2; v -= v[1]; v ^= c; v >>= 1; v.to_array() }
        component { let mut v = of(a, b, c); v[0] = v[2]; v[(a & 3) as usize] += 5; [v[(b & 1) as usize], v[1], v[2]] }
        component_by_reference { let mut v = of(a, b, c); let before = v; let r = &mut v[(a & 1) as usize]; *r = 9; (v + before).to_array() }
        limits { (of(a, b, c).min(2).max(of(-5, c, 0)) + of(a, b, c).clamp(-3, of(4, 5, 6))).to_array() }
        reductions { let v = of(a, b, c); [v.reduce_sum() + v.reduce_product(), v.reduce_min() ^ v.reduce_max(), v.dot(of(1, 2, 3))] }
        wrapping_and_saturating { of(a, b, c).saturating_add(b).wrapping_mul(of(3, c, 5)).saturating_sub(c).reverse_bits().to_array() }
        narrow { (of(a, b, c).cast::<u8>() + 200).saturating_mul(2).cast::<i32>().to_array() }
        map { of(a, b, c).map(|x| x as i64 * b as i64).map(|x| (x >> 32) as i32).to_array() }
        conversions { let v: Vector<i32, 3> = [a, b, c].into(); <[i32; 3]>::from(v + Vector::from([1, 2, 3]) + Vector::default()) }
        compare { [(of(a, b, c) == of(b, a, c)) as i32, (of(a, b, c) != Vector::ZERO) as i32, 0] }
        in_an_array { let mut all = [of(a, b, c); 4]; all[(a & 3) as usize] *= 2; all[(b & 3) as usize][(c & 1) as usize] = 1; all[1].to_array() }
        across_a_loop { let mut v = of(a, b, c); for i in 0..a & 3 { v = if i == b { v + 1 } else { of(v[1], v[2], v[0]) }; } v.to_array() }
        other_widths { [Vector::new([a]).reduce_sum(), (Vector::<i32, 16>::splat(b) * 3).reduce_sum(), (Vector::new([a, c]) - 1)[1]] }
    }
}

mod floats {
    use super::*;

    functions! {
        fn(a, b, c: f32) -> [f32; 3];

        arithmetic { ((of(a, b, c) + of(b, c, a)) * 0.5 - 2.0 * of(c, c, b)).to_array() }
        sum_from_the_first { [of(a, b, c).reduce_sum(), of(a, 1.0, -a).reduce_sum(), of(a, b, c).dot(of(1.0, 2.0, 4.0))] }
        limits_ignore_nan { [of(a, b, c).reduce_min(), of(a, b, c).reduce_max(), of(a, b, c).max(1.0)[0]] }
        roundings { (of(a, b, c).floor() + of(a, b, c).round() * of(a, b, c).fract().signum()).to_array() }
        mul_add { of(a, b, c).mul_add(2.0, of(c, a, b)).copysign(-1.0).to_array() }
        to_integers { of(a, b, c).cast::<i8>().cast::<f32>().to_array() }
        halves { let v = of(a, b, c).cast::<f16>(); (v * v + f16::ONE).cast::<bf16>().cast::<f32>().to_array() }
        square_root { (of(a, b, c) * of(a, b, c)).sqrt().to_array() }
    }
}
