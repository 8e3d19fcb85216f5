//! Turns rustdoc's JSON into lines that a person can read, and that private changes leave alone.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use rustdoc_types::{Crate, Id, ItemEnum};

use crate::Result;

/// Traits that the compiler implements, and that nobody should count on.
const UNPROMISED: [&str; 6] = [
    "Freeze",
    "RefUnwindSafe",
    "StructuralPartialEq",
    "Unpin",
    "UnsafeUnpin",
    "UnwindSafe",
];

/// An item, or the traits that one type implements under the same bounds.
struct Line {
    before: String,
    traits: Vec<String>,
    after: String,
}

pub(crate) fn of(json: &Path, library: &str) -> Result<String> {
    let api = public_api::Builder::from_rustdoc_json(json)
        .omit_blanket_impls(true)
        .include_function_parameter_names(true)
        .build()?;
    let (mut lines, mut trait_impls) = (Vec::<Line>::new(), HashSet::new());
    let (mut modules, mut members) = (HashSet::new(), HashSet::new());
    let provided = provided_methods(json)?;
    for item in api.items() {
        let mut text = shorten(&item.to_string(), library);
        if provided.contains(&item.id()) {
            text += " { .. }";
        }
        if library == "gridlane_runtime" && text.starts_with("pub use") {
            return Err(format!("`{text}` comes from a hidden module, so it is not listed").into());
        }
        let Some((before, name, after)) = split_trait_impl(&text) else {
            // A trait's own lines say what its methods are.
            let in_impl = item.parent_id().is_some_and(|id| trait_impls.contains(&id));
            // A member of a type that has two paths comes twice.
            let is_repeat = item.parent_id().is_some_and(|id| !modules.contains(&id))
                && !members.insert(item.id());
            if text.starts_with("pub mod") {
                modules.insert(item.id());
            }
            if !is_repeat && (!in_impl || text.starts_with("pub type")) {
                lines.push(Line {
                    before: text,
                    traits: Vec::new(),
                    after: String::new(),
                });
            }
            continue;
        };
        trait_impls.insert(item.id());
        if UNPROMISED.contains(&name.trim_start_matches('!')) {
            continue;
        }
        match (lines.iter_mut()).find(|line| line.before == before && line.after == after) {
            Some(line) if line.traits.iter().any(|known| known == name) => {}
            Some(line) => line.traits.push(name.into()),
            None => lines.push(Line {
                before: before.into(),
                traits: vec![name.into()],
                after: after.into(),
            }),
        }
    }
    let mut seen = HashSet::new();
    let lines = lines.into_iter().map(|mut line| {
        line.traits.sort();
        format!("{}{}{}\n", line.before, line.traits.join(", "), line.after)
    });
    Ok(lines.filter(|line| seen.insert(line.clone())).collect())
}

/// The methods that a trait gives a body. To take one away would break those who implement it.
fn provided_methods(json: &Path) -> Result<HashSet<Id>> {
    let Crate { index, .. } = serde_json::from_slice(&fs::read(json)?)?;
    let members = index.values().flat_map(|item| match &item.inner {
        ItemEnum::Trait(it) => &it.items[..],
        _ => &[],
    });
    let has_body = |id: &Id| {
        let member = index.get(id).map(|item| &item.inner);
        matches!(member, Some(ItemEnum::Function(function)) if function.has_body)
    };
    Ok(members.copied().filter(has_body).collect())
}

/// Cuts `impl<T> Trait for Type<T>` before and after the trait.
fn split_trait_impl(text: &str) -> Option<(&str, &str, &str)> {
    text.strip_prefix("impl")?;
    let mut depth = 0;
    let text_without_arrows = text.replace("->", "--");
    let start = text_without_arrows.find(|mark| {
        depth += i32::from(mark == '<') - i32::from(mark == '>');
        mark == ' ' && depth == 0
    })? + 1;
    let end = start + text[start..].find(" for ")?;
    Some((&text[..start], &text[start..end], &text[end..]))
}

/// Drops this crate's name from paths, and the modules of other crates, which may be private.
fn shorten(text: &str, library: &str) -> String {
    let in_path = |mark: char| mark.is_alphanumeric() || mark == '_' || mark == ':';
    let (mut short, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(in_path) {
        short += &rest[..start];
        rest = &rest[start..];
        let (path, tail) = rest.split_at(rest.find(|mark| !in_path(mark)).unwrap_or(rest.len()));
        let parts: Vec<_> = path.split("::").collect();
        let named = parts
            .iter()
            .position(|it| it.starts_with(char::is_uppercase));
        let item = parts[named.unwrap_or(parts.len() - 1)..].join("::");
        short += &match parts[..] {
            [first, "prelude", _, _, ..] if first == library => parts[2..].join("::"),
            [first, .., "Sealed"] if first == library => item,
            [first, _, ..] if first == library => parts[1..].join("::"),
            // `gridlane` re-exports these under the same names.
            ["gridlane" | "gridlane_runtime" | "half", _, ..] => {
                let item_starts =
                    |it: &&str| it.starts_with(char::is_uppercase) || matches!(*it, "f16" | "bf16");
                parts[parts.iter().position(item_starts).unwrap_or(1)..].join("::")
            }
            ["core" | "alloc" | "std", _, ..] => item,
            [first, _, ..] if first.starts_with(char::is_lowercase) => format!("{first}::{item}"),
            _ => path.into(),
        };
        rest = tail;
    }
    short + rest
}
