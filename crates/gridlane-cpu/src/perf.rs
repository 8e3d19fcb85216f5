//! Names compiled kernels for Linux's `perf`, which looks for them in `/tmp/perf-PID.map`.

use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Once;

use gridlane_runtime::open_private_log;

use gridlane_lanes::abi::ENTRY;

/// Names the code of an object whose entry has been mapped at `entry`.
pub(crate) fn name(kernel: &str, object: &[u8], entry: usize) {
    let Some(code) = code_range(object, entry as u64).filter(|_| cfg!(target_os = "linux")) else {
        return;
    };
    let name = kernel.replace(char::is_control, " ");
    let (start, bytes) = (code.start, code.end - code.start);
    let line = format!("{start:x} {bytes:x} gridlane::{name}\n");
    let path = PathBuf::from(format!("/tmp/perf-{}.map", std::process::id()));
    let written = open_private_log(&path).and_then(|mut file| file.write_all(line.as_bytes()));
    if let Err(error) = written {
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            let path = path.display();
            gridlane_runtime::warn(&format!(
                "cannot write `{path}`, as GRIDLANE_PERF_MAP asks: {error}"
            ));
        });
    }
}

/// The addresses of the section that holds the entry, in a little-endian 64-bit ELF object.
fn code_range(object: &[u8], entry: u64) -> Option<Range<u64>> {
    const SYMBOL_TABLE: u64 = 2;
    const SECTION_BYTES: u64 = 64;
    const SYMBOL_BYTES: usize = 24;
    let from =
        |base: u64, offset: u64| object.get(usize::try_from(base.checked_add(offset)?).ok()?..);
    let number = |base: u64, offset: u64, bytes: usize| {
        let bytes = from(base, offset)?.get(..bytes)?.iter().rev();
        Some(bytes.fold(0, |number, &byte| number << 8 | u64::from(byte)))
    };
    object.strip_prefix(b"\x7fELF\x02\x01")?;
    let (sections, count) = (number(0, 0x28, 8)?, number(0, 0x3c, 2)?);
    let field =
        |section: u64, at: u64, bytes| number(sections, section * SECTION_BYTES + at, bytes);
    let (start_of, size_of) = (|it| field(it, 0x18, 8), |it| field(it, 0x20, 8));

    let table = (0..count).find(|&section| field(section, 4, 4) == Some(SYMBOL_TABLE))?;
    let (symbols, names) = (start_of(table)?, start_of(field(table, 0x28, 4)?)?);
    let is_entry = |&symbol: &u64| {
        let name = number(symbols, symbol, 4).and_then(|name| from(names, name));
        name.is_some_and(|name| name.starts_with(ENTRY.as_bytes()))
    };
    let table_bytes = size_of(table)?.min(object.len() as u64);
    let symbol = (0..table_bytes).step_by(SYMBOL_BYTES).find(is_entry)?;
    let start = entry.checked_sub(number(symbols, symbol + 8, 8)?)?;
    Some(start..start.checked_add(size_of(number(symbols, symbol + 6, 2)?)?)?)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use gridlane_runtime::Settings;

    use super::*;
    use crate::compiler::Compiler;

    #[test]
    fn the_cpu_code_range_holds_every_function_and_garbage_is_no_panic() {
        let Compiler { llvm, target, .. } = Compiler::new(&Settings::from_env().unwrap()).unwrap();
        let text = format!(
            "define internal i32 @first(i32 %x) noinline {{\n%y = mul i32 %x, %x\nret i32 %y\n}}
             define i32 @{ENTRY}(i32 %x) {{\n%y = call i32 @first(i32 %x)\nret i32 %y\n}}"
        );
        let object = llvm.compile(&text, "", &target).unwrap();
        let range = code_range(&object, 4096).unwrap();
        assert!((4096 - 64..4096).contains(&range.start), "{range:?}");
        assert!((4097..4096 + 64).contains(&range.end), "{range:?}");

        for at in 0..object.len() {
            for byte in [0, 0x7f, 0xff] {
                let mut garbled = object.clone();
                garbled[at] = byte;
                assert!(code_range(&garbled, 4096).is_none_or(|range| range.start <= 4096));
            }
            assert!(code_range(&object[..at], 4096).is_none_or(|cut| cut == range));
        }
    }
}
