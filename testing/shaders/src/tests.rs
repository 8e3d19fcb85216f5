use gridlane::{Client, Settings};
use vello::AaConfig;

use crate::native::Native;
use crate::ours::Ours;
use crate::sort::{Lampshade, random_words};
use crate::work::{Result, Work};
use crate::{check, open_unfused, picture};

fn on_both(work: &Work) -> [Vec<u8>; 2] {
    let client = open_unfused("cpu").unwrap();
    let ours = Ours::compile(&client, work).unwrap().run().unwrap();
    let native = Native::compile(work).unwrap().run().unwrap();
    [ours.output, native.output]
}

#[test]
fn vello_draws_what_it_does_on_wgpu() {
    let work = picture::work(256, 400, AaConfig::Area);
    let [ours, native] = on_both(&work);
    assert!(ours.iter().zip(&native).all(|(a, b)| a.abs_diff(*b) <= 1));
    check(&work, &ours, &native).unwrap();
    check(&work, &ours, &vec![255; ours.len()]).unwrap_err();
    let white = ours.chunks(4).filter(|it| *it == [255; 4]).count();
    assert!((256..256 * 200).contains(&white), "{white}");
}

#[test]
fn lampshade_sorts_and_sums_as_it_does_on_wgpu() {
    let (lampshade, words) = (Lampshade::find().unwrap(), random_words(10_002));
    let (mut keys, mut pairs) = (words.clone(), words.as_chunks::<2>().0.to_vec());
    keys.sort();
    pairs.sort_by_key(|[key, _]| *key);
    let sums = words.iter().scan(0u32, |sum, &word| {
        *sum = sum.wrapping_add(word);
        Some(*sum)
    });
    for (work, wanted) in [
        (lampshade.sort(&words, false), keys),
        (lampshade.sort(&words, true), pairs.concat()),
        (lampshade.prefix_sum(&words), sums.collect()),
    ] {
        for output in on_both(&work.unwrap()) {
            assert!(output == bytemuck::cast_slice::<u32, u8>(&wanted));
        }
    }
}

#[test]
fn the_sanitizer_raises_no_alarm() {
    let sanitizer = Client::open_with(&Settings::default().with_sanitize(true)).unwrap();
    let (lampshade, words) = (Lampshade::find().unwrap(), random_words(2_100));
    let first_pass = |work: Result<Work>| {
        let mut work = work.unwrap();
        work.dispatches.truncate(3);
        work
    };
    for work in [
        picture::work(64, 32, AaConfig::Area),
        picture::work(32, 32, AaConfig::Msaa16),
        first_pass(lampshade.sort(&words, false)),
        first_pass(lampshade.sort(&words, true)),
        first_pass(lampshade.prefix_sum(&words)),
    ] {
        Ours::compile(&sanitizer, &work).unwrap().run().unwrap();
    }
}
