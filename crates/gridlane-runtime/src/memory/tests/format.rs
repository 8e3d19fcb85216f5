//! The trace reader and the recorder.

use std::collections::HashMap;

use super::rig::{Rig, Setup};
use crate::memory::*;

fn read(text: &str) -> Result<Trace, TraceError> {
    Trace::read(text.as_bytes())
}

#[test]
fn the_recorder_writes_the_fixture_and_the_reader_reads_it() {
    let file = std::env::temp_dir().join(format!("gridlane-{}.trace", std::process::id()));
    let mut setup = Setup::new(8 << 20);
    setup.config.record = true;
    let mut rig = Rig::new(setup, 0);
    rig.manager = Manager::new(Some(&file)).unwrap();
    let slots = [1000, 0, 3 << 20].map(|bytes| rig.allocate(bytes, 0).unwrap());
    rig.free(slots[0]);
    rig.allocate(17, 0).unwrap();
    rig.free(slots[2]);
    let written = std::fs::read_to_string(&file).unwrap();
    std::fs::remove_file(file).unwrap();
    assert_eq!(
        written,
        std::fs::read_to_string(super::trace_path("version-1")).unwrap()
    );

    let trace = read(&written).unwrap();
    let allocate = |buffer, bytes| Event::Allocate { buffer, bytes };
    let free = |buffer| Event::Free { buffer };
    let events = [
        allocate(0, 1000),
        allocate(1, 0),
        allocate(2, 3 << 20),
        free(0),
        allocate(0, 17),
        free(2),
    ];
    assert_eq!(trace.events(), events);
    assert_eq!(
        (trace.peak_buffers(), trace.peak_live()),
        (3, (3 << 20) + 1000)
    );
    assert_eq!(trace.allocated(), (3 << 20) + 1017);
}

#[test]
fn the_reader_takes_untidy_text() {
    let tidy = read("a 0 10\na 1 20\nf 0\n").unwrap();
    let untidy = "\u{feff}# é\r\n\r\n  a\t18446744073709551615   10 \r\n\t\na 7 020 # b\r\nf 18446744073709551615";
    assert_eq!(read(untidy), Ok(tidy.clone()));
    for end in ["\r\n", "\r"] {
        let text = "\u{feff}# gridlane-trace 1\na 5 10 # c\na 6 20\nf 5\n".replace('\n', end);
        assert_eq!(read(&text), Ok(tidy.clone()), "{end:?}");
    }
    assert_eq!(read(""), Ok(Trace::default()));
}

#[test]
fn a_bad_line_gets_its_number() {
    let long = format!("a 1 2\n#{}", "x".repeat(70_000));
    let cases = [
        ("a 1 2\n\n# c\nb 1", 4, "expected `a ID BYTES`"),
        ("a 1", 1, "expected"),
        ("a 1 2 3", 1, "expected"),
        ("a 1 2\nf 1 2", 2, "expected"),
        ("a 1 -2", 1, "\"-2\" is not a size"),
        ("a 1 2.5", 1, "is not a size"),
        ("a x 2", 1, "\"x\" is not an id"),
        ("a 1 18446744073709551616", 1, "is not a size"),
        ("a 1 1152921504606846976\na 2 1", 2, "more than 2^60"),
        ("a 1 1\na 2 18446744073709551615", 2, "more than 2^60"),
        ("a 1 2\nf 1\nf 1", 3, "double free of id 1, freed on line 2"),
        ("a 1 2\r\nf 9", 2, "unknown id 9"),
        ("# c\r\ra 1 2\r\n\nf 9", 5, "unknown id 9"),
        ("a 1 2\na 1 2", 2, "still live from line 1"),
        ("# c\n#gridlane-trace 2", 2, "version 2"),
        ("\u{1b}[2J", 1, "\\u{1b}[2J"),
        (&long, 2, "longer than 65536 bytes"),
    ];
    for (text, line, problem) in cases {
        let error = read(text).unwrap_err();
        assert!(
            error.line == line && error.problem.contains(problem),
            "{text:?}: {error}"
        );
    }
    assert!(
        Trace::read(&b"\xff\xfea\0"[..])
            .unwrap_err()
            .problem
            .contains("UTF-16")
    );
    let endless = std::io::BufReader::new(std::io::repeat(0));
    assert_eq!(Trace::read(endless).unwrap_err().line, 1);
}

#[test]
fn mutated_traces_are_refused_at_a_real_line_or_replay_soundly() {
    let original =
        b"# gridlane-trace 1\na 0 1000\n# c\na 1 70000\r\nf 0\na 2 3145728\na 0 9\nf 2\nf 1\n";
    let mut rng = fastrand::Rng::with_seed(3);
    let mut accepted = 0;
    for _ in 0..10_000 {
        let mut text = original.to_vec();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..text.len());
            match rng.u8(..5) {
                0 => drop(text.remove(at)),
                1 => text[at] = rng.u8(..),
                2 => drop(text.splice(at..at, vec![b'9'; rng.usize(..20)])),
                _ => text.insert(at, *rng.choice(b"af# \t\r\n0129").unwrap()),
            }
        }
        let trace = match Trace::read(&text[..]) {
            Ok(trace) => trace,
            Err(error) => {
                let text = String::from_utf8_lossy(&text).replace("\r\n", "\n");
                assert!((1..=text.split(['\r', '\n']).count()).contains(&(error.line as usize)));
                continue;
            }
        };
        accepted += 1;
        let mut pool = Simulator::new(StorageLimits::new(u64::MAX), Config::default());
        let mut slots = HashMap::new();
        for event in trace.events() {
            match *event {
                Event::Allocate { buffer, bytes } => {
                    assert!((buffer as usize) < trace.peak_buffers());
                    assert!(
                        slots
                            .insert(buffer, pool.allocate(bytes).unwrap())
                            .is_none()
                    );
                }
                Event::Free { buffer } => pool.free(slots.remove(&buffer).unwrap()),
            }
        }
        assert_eq!(pool.usage().peak_live_bytes, trace.peak_live());
    }
    assert!(accepted > 500);
}
