use super::link::{Fixup, Linker};
use super::*;

/// An image whose entry is `floor`.
fn floor() -> Image {
    let mut linker = Linker::default();
    linker.place(&[0; 5], 1);
    let stub = linker.stub(
        Helper::named("floor").unwrap(),
        cfg!(target_arch = "x86_64"),
    );
    linker.finish(stub)
}

fn call(code: &Code) -> f64 {
    gridlane_lanes::kernel_abi! { type Floor = fn(f64) -> f64; }
    // SAFETY: only code from `floor` is passed here.
    unsafe { std::mem::transmute::<*const (), Floor>(code.entry())(-2.5) }
}

#[test]
fn an_image_comes_back_from_its_bytes_and_a_cut_one_does_not() {
    let mut bytes = Vec::new();
    floor().encode(&mut bytes);
    assert_eq!(call(&Image::decode(&bytes).unwrap().map().unwrap()), -3.0);
    assert!((0..bytes.len()).all(|len| Image::decode(&bytes[..len]).is_none()));
}

#[cfg(target_os = "linux")]
#[test]
fn mapped_code_cannot_be_written() {
    let code = floor().map().unwrap();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let holds_it = |line: &&str| {
        let mut ends = line
            .split(['-', ' '])
            .map(|it| usize::from_str_radix(it, 16).unwrap());
        (ends.next().unwrap()..ends.next().unwrap()).contains(&code.entry().addr())
    };
    let line = maps.lines().find(holds_it).unwrap();
    assert!(line.contains(" r-xp "), "{line}");
}

#[test]
fn arm_instructions_get_their_addresses() {
    let fixed = |word: u32, at: usize, fixup, to| {
        let mut linker = Linker::default();
        linker.place(&vec![0; at], 1);
        linker.place(&word.to_le_bytes(), 1);
        linker.fix(at, fixup, to)?;
        Ok::<_, String>(u32::from_le_bytes(
            *linker.finish(0).bytes.last_chunk().unwrap(),
        ))
    };
    // `bl .-8`, `adrp x1, .+5 pages`, `adrp x1, .-1 page` and `ldr q0, [x1, 48]`.
    assert_eq!(fixed(0x9400_0000, 8, Fixup::Branch26, 0), Ok(0x97ff_fffe));
    assert_eq!(
        fixed(0x9000_0001, 4092, Fixup::Page21, 0x5010),
        Ok(0xb000_0021)
    );
    assert_eq!(
        fixed(0x9000_0001, 4096, Fixup::Page21, 4095),
        Ok(0xf0ff_ffe1)
    );
    assert_eq!(
        fixed(0x3dc0_0020, 0, Fixup::Low12(4), 0x1030),
        Ok(0x3dc0_0c20)
    );
    assert!(fixed(0x3dc0_0020, 0, Fixup::Low12(4), 0x1038).is_err());
    assert!(fixed(0x9400_0000, 0, Fixup::Branch26, 1 << 27).is_err());
}

#[test]
fn too_many_live_images_are_refused_until_one_is_dropped() {
    if !crate::in_child(
        "image::tests::too_many_live_images_are_refused_until_one_is_dropped",
        1,
    ) {
        return;
    }
    let (most, image) = (most_live().min(20_000), floor());
    MOST_LIVE.store(most, Relaxed);
    let mut live: Vec<_> = (0..most).map(|_| image.map().unwrap()).collect();
    let refusal = image.map().err().unwrap().to_string();
    assert!(refusal.contains(&format!("{most} compiled")), "{refusal}");
    live.pop();
    live.push(image.map().unwrap());
    assert!(live.iter().all(|code| call(code) == -3.0));
}
