//! Finds which of the standard library's traits a type derives.
//!
//! A derive is not shown the others in its own attribute, and the type system cannot tell a derived
//! `impl` from one written by hand. So they are read from the source file. What cannot be read is
//! not known to be derived, and kernels then refuse to rely on it.

use syn::DeriveInput;

use crate::types::mentions;

/// The derives in the attributes of the type that is being derived for.
#[derive(Default)]
pub(crate) struct Derived {
    /// Whether the source could be read.
    pub(crate) known: bool,
    paths: Vec<String>,
}

impl Derived {
    pub(crate) fn of(input: &DeriveInput) -> Self {
        let mut derived = Self::in_source().unwrap_or_default();
        // Those in later attributes are still there.
        for attribute in input.attrs.iter().filter(|it| it.path().is_ident("derive")) {
            if let Ok(list) = attribute.meta.require_list() {
                derived.add(&list.tokens.to_string());
            }
        }
        // Another crate's derive of the same name may skip fields, which it is told by an attribute.
        let helpers = ["partial_eq", "partial_ord", "eq", "ord"];
        let is_helper = |it: &syn::Attribute| helpers.iter().any(|name| mentions(it.path(), name));
        let mut attributes = Attributes(Vec::new());
        syn::visit::Visit::visit_derive_input(&mut attributes, input);
        if attributes.0.into_iter().any(is_helper) {
            derived.paths.retain(|path| path.ends_with("Clone"));
        }
        derived
    }

    fn in_source() -> Option<Self> {
        let span = proc_macro::is_available().then(proc_macro::Span::call_site)?;
        let text = std::fs::read_to_string(span.local_file()?).ok()?;
        let lines = text.split_inclusive('\n').take(span.line().checked_sub(1)?);
        let line: usize = lines.map(str::len).sum();
        let (column, _) = text[line..]
            .char_indices()
            .nth(span.column().checked_sub(1)?)?;
        let (before, after) = text.split_at(line + column);
        after.starts_with(&span.source_text()?).then_some(())?;
        Self::around(before, after)
    }

    /// Reads the list that is open at the end of `before`, and the attributes before that.
    fn around(before: &str, after: &str) -> Option<Self> {
        let (before, head) = before.rsplit_once("derive(")?;
        let list = uncommented(&format!("{head}{}", after.split_once(')')?.0));
        let mut derived = Self {
            known: true,
            paths: Vec::new(),
        };
        derived.add(&list).then_some(())?;
        let mut rest = before.rsplit_once("#[")?.0.to_owned();
        rest = uncommented(&rest);
        while let Some((earlier, attribute)) = last_attribute(&rest) {
            if let Some(list) = attribute.strip_prefix("derive(") {
                derived.add(list.trim_end_matches(')'));
            }
            rest.truncate(earlier);
        }
        Some(derived)
    }

    /// Adds a list of paths, if that is all that the text is.
    fn add(&mut self, list: &str) -> bool {
        let is_list = list
            .chars()
            .all(|it| it.is_alphanumeric() || it.is_whitespace() || "_:,".contains(it));
        let paths = list.split(',').filter(|_| is_list);
        self.paths
            .extend(paths.map(|path| path.split_whitespace().collect::<String>()));
        is_list
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.paths.iter().any(|path| match path.rsplit_once("::") {
            Some((module, last)) => {
                let root = module.trim_start_matches("::").split("::").next();
                last == name && matches!(root, Some("core" | "std"))
            }
            None => path == name,
        })
    }
}

fn uncommented(text: &str) -> String {
    let lines = text
        .lines()
        .map(|line| line.split("//").next().unwrap_or(line));
    lines.collect::<Vec<_>>().join("\n")
}

/// Where the attribute that ends `text` starts, and what is inside it.
fn last_attribute(text: &str) -> Option<(usize, &str)> {
    let (earlier, inside) = text.trim_end().strip_suffix(']')?.rsplit_once("#[")?;
    (!inside.contains(']')).then_some((earlier.len(), inside))
}

struct Attributes<'a>(Vec<&'a syn::Attribute>);

impl<'a> syn::visit::Visit<'a> for Attributes<'a> {
    fn visit_attribute(&mut self, attribute: &'a syn::Attribute) {
        self.0.push(attribute);
    }
}

#[cfg(test)]
mod tests {
    use super::Derived;

    fn derives_ord(source: &str) -> bool {
        let (before, after) = source.split_at(source.rfind("DeviceType").unwrap());
        Derived::around(before, after).is_some_and(|derived| derived.has("Ord"))
    }

    #[test]
    fn only_the_types_own_unconditional_derives_count() {
        for source in [
            "#[derive(Ord, DeviceType)]",
            "#[derive(\n    DeviceType, // why\n    ::core::cmp::Ord,\n)]",
            "#[derive(Ord)]\n/// Text.\n#[repr(C)] #[derive(gridlane::DeviceType)]",
            "#[derive(Ord)]\n#[cfg_attr(unix, derive(DeviceType))]",
        ] {
            assert!(derives_ord(source), "{source}");
        }
        for source in [
            "#[derive(PartialOrd, DeviceType)]",
            "#[derive(other::Ord, DeviceType)]",
            "#[derive(\n    // Ord,\n    DeviceType)]",
            "#[derive(/* Eq, Ord, */ DeviceType)]",
            "// #[derive(Ord)]\n#[derive(DeviceType)]",
            "/* #[derive(Ord)] */ #[derive(DeviceType)]",
            "#[doc = \"#[derive(Ord)]\"] #[derive(DeviceType)]",
            "#[cfg_attr(unix, derive(Ord))] #[derive(DeviceType)]",
            "#[derive(Ord)] struct A;\n#[derive(DeviceType)]",
        ] {
            assert!(!derives_ord(source), "{source}");
        }
    }
}
