//! The WGSL that shaders draw on. A shader gets only the items that it names.
//!
//! Blank lines part the items of a file. `float.wgsl` serves both float types.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

type Items = FxHashMap<String, String>;

static COMMON: LazyLock<Items> = LazyLock::new(|| {
    let float = include_str!("library/float.wgsl");
    index(&[
        include_str!("library/faults.wgsl"),
        include_str!("library/formats.wgsl"),
        include_str!("library/integer.wgsl"),
        include_str!("library/maths.wgsl"),
        &float.replace("FLOAT", "f32"),
        &float.replace("FLOAT", "f64"),
    ])
});
static NATIVE_LONGS: LazyLock<Items> =
    LazyLock::new(|| index(&[include_str!("library/long_native.wgsl")]));
static PAIRED_LONGS: LazyLock<Items> =
    LazyLock::new(|| index(&[include_str!("library/long_pairs.wgsl")]));

/// The identifiers and numbers in some WGSL, comments aside.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().filter_map(|line| line.split("//").next());
    code.flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
        .filter(|word| !word.is_empty())
}

fn index(files: &[&str]) -> Items {
    let mut items = Items::default();
    for file in files {
        for item in file.replace('\r', "").split("\n\n").map(str::trim_end) {
            let name = words(item)
                .skip(1)
                .find(|word| !matches!(*word, "private" | "workgroup"));
            items.extend(name.map(|name| (name.to_owned(), item.to_owned())));
        }
    }
    items
}

#[cfg(test)]
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    COMMON.keys().map(String::as_str)
}

pub(super) fn has(name: &str) -> bool {
    COMMON.contains_key(name)
}

/// The items that `code` needs, directly or not.
pub(super) fn needed_by(code: &str, int64: bool) -> String {
    let longs: &'static Items = if int64 { &NATIVE_LONGS } else { &PAIRED_LONGS };
    let (mut seen, mut pending, mut text) = (BTreeSet::new(), vec![code], String::new());
    while let Some(code) = pending.pop() {
        for word in words(code) {
            if let Some(item) = COMMON.get(word).or_else(|| longs.get(word))
                && seen.insert(word)
            {
                text.extend(["\n", item, "\n"]);
                pending.push(item);
            }
        }
    }
    text
}
