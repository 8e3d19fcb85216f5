use std::fs;

use super::*;

const FAMILY: Family = Family {
    owns: |target| CPU_TARGETS.contains(&target),
    build: 7,
};

fn label(key: u128, target: &str) -> Label {
    Label {
        kernel: format!("kernel \"{key}\"\n"),
        target: target.into(),
        compiler: "llvm 22".into(),
        plane_dim: 16,
        build: 7,
        key,
    }
}

fn sample() -> Vec<u8> {
    let mut bytes = format::empty();
    format::append(&mut bytes, &label(1, "avx2"), b"first");
    format::append(&mut bytes, &label(1, "sm_90"), b"");
    bytes
}

fn fresh_file(name: &str) -> Settings {
    let path = std::env::temp_dir().join(format!("gridlane-{name}-{}", std::process::id()));
    let _ = fs::remove_file(&path);
    Settings::default().with_bundle(path)
}

fn open(settings: &Settings) -> Bundle {
    Bundle::open(settings, FAMILY).unwrap().unwrap()
}

#[test]
fn every_changed_bit_and_every_cut_is_noticed() {
    let bytes = sample();
    assert_eq!(Contents::read(&bytes).unwrap().entries.len(), 2);
    for at in 0..bytes.len() {
        assert!(at == 0 || Contents::read(&bytes[..at]).is_err(), "{at}");
        for bit in 0..8 {
            let mut changed = bytes.clone();
            changed[at] ^= 1 << bit;
            assert!(Contents::read(&changed).is_err(), "{at}");
        }
    }
}

#[test]
fn a_garbled_body_with_a_right_checksum_is_no_panic() {
    let (mut rng, mut read) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let mut bytes = sample();
        bytes.truncate(bytes.len() - rng.usize(..8) / 6 * rng.usize(..100));
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(format::HEADER_BYTES..bytes.len());
            bytes[at] = [0, 1, 0xff, rng.u8(..)][rng.usize(..4)];
        }
        format::seal(&mut bytes);
        if let Ok(contents) = Contents::read(&bytes) {
            assert!((contents.entries.iter()).all(|(_, it)| it.end <= bytes.len()));
            read += 1;
        }
    }
    assert!((1000..19_000).contains(&read), "{read}");
}

#[test]
fn another_release_or_build_is_named_and_its_file_is_left_alone() {
    let mut older = sample();
    older[format::HEADER_BYTES + 4] = b'9';
    format::seal(&mut older);
    let mut rebuilt = sample();
    let other = Label {
        build: 8,
        ..label(2, "neon")
    };
    format::append(&mut rebuilt, &other, b"");
    let settings = fresh_file("stale-bundle");
    let path = settings.bundle.as_ref().unwrap();
    for (bytes, why) in [
        (&older[..], "another release of Gridlane (9."),
        (&rebuilt, "from other source code"),
        (b"[package]\nname = \"mine\"\n", "not a bundle"),
    ] {
        fs::write(path, bytes).unwrap();
        let strict = Bundle::open(&settings.clone().with_bundle_strict(true), FAMILY);
        let message = strict.err().unwrap().to_string();
        assert!(message.contains(why), "{message}");
        assert!(Bundle::open(&settings, FAMILY).unwrap().is_none());
        assert_eq!(fs::read(path).unwrap(), bytes);
    }
    fs::remove_file(path).unwrap();
}

#[test]
fn writers_take_turns_and_write_each_entry_once() {
    let settings = fresh_file("shared-bundle");
    std::thread::scope(|scope| {
        for first in 0..4 {
            let bundle = open(&settings);
            scope.spawn(move || {
                (first..first + 8).for_each(|it| bundle.add(&label(it, "avx2"), &[it as u8; 999]));
            });
        }
    });
    let bundle = open(&settings);
    assert_eq!(bundle.labels().count(), 11);
    assert!((0..11).all(|key| bundle.find("avx2", key).unwrap().1 == [key as u8; 999]));
    assert!(bundle.find("sse2", 0).is_none());
    fs::remove_file(settings.bundle.unwrap()).unwrap();
}

#[test]
fn what_a_killed_writer_left_is_written_over() {
    let settings = fresh_file("torn-bundle");
    let path = settings.bundle.as_ref().unwrap();
    fs::write(path, [sample(), vec![0xee; 5000]].concat()).unwrap();
    open(&settings).add(&label(2, "avx2"), b"second");
    let mut whole = sample();
    format::append(&mut whole, &label(2, "avx2"), b"second");
    assert_eq!(fs::read(path).unwrap(), whole);
    fs::remove_file(path).unwrap();
}
