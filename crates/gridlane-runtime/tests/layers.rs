//! No module of the runtime imports from a layer above its own.

use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up.
const LAYERS: [&str; 7] = [
    "backend bare bundle cache call_site diagnostic digest element error host intern json link maps memory process server settings size sort sync",
    "buffer device grid",
    "client",
    "launch",
    "tensor",
    "built graph profile shader source",
    "open tune",
];

fn layer(module: &str) -> Option<usize> {
    (LAYERS.iter()).position(|modules| modules.split(' ').any(|it| it == module))
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|it| files(it.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|it| !it.is_empty())
}

/// The first word of each path that starts with `crate::`, outside comments.
fn imports(source: &str) -> Vec<String> {
    let code =
        Vec::from_iter(source.lines().map(|line| line.split("//").next().unwrap())).join(" ");
    let firsts = code.split("crate::").skip(1).flat_map(|rest| {
        let list = rest
            .strip_prefix('{')
            .map_or(rest.split(',').next(), |it| it.split('}').next());
        list.unwrap()
            .split(',')
            .filter_map(|path| words(path).next())
    });
    firsts.map(String::from).collect()
}

#[test]
fn imports_go_only_down() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(root.join("lib.rs")).unwrap();
    let exports = Vec::from_iter(
        lib.split("pub use ")
            .skip(1)
            .map(|it| it.split(';').next().unwrap()),
    );
    let home = |name: &str| {
        let export = exports.iter().find(|it| words(it).any(|word| word == name));
        layer(name).or_else(|| layer(words(export?).next()?))
    };
    assert_eq!((home("Error"), home("Tuner")), (Some(0), Some(6)));
    let mut wrong = Vec::new();
    for file in files(root.clone())
        .iter()
        .filter(|it| !it.ends_with("lib.rs"))
    {
        let path = file.strip_prefix(&root).unwrap().to_str().unwrap();
        let own =
            layer(words(path).next().unwrap()).unwrap_or_else(|| panic!("{path} has no layer"));
        for name in imports(&fs::read_to_string(file).unwrap()) {
            if home(&name).is_some_and(|other| other > own) {
                wrong.push(format!("{path} imports {name}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
