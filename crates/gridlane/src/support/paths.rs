//! Reads the paths that `type_name` gives.
//!
//! A function's type can be told from another's only by its name, so this is how a function is
//! matched with its twin. Rust does not promise the text; the tests below pin what is relied on.

/// The crates whose functions the tracer implements itself.
const LIBRARIES: [&str; 4] = ["core", "std", "half", "gridlane"];
/// How the macros end the name of a method's twin,
const METHOD_TWIN: &str = "_needs_the_device_attribute";
/// and the path of a free function's.
const FREE_TWIN: &str = "::__twin";

/// The name of a function's type: `a::f<T>`, `a::Type<T>::f` or `<Type as a::Trait>::f`.
#[derive(Clone, Copy)]
pub(super) struct Path<'a>(pub(super) &'a str);

impl<'a> Path<'a> {
    /// The crate that declares the function. For a trait's method, that is the trait's.
    pub(super) fn declaring_crate(self) -> &'a str {
        let path = self.trait_onwards().unwrap_or(self.0);
        path.split("::").next().unwrap_or(path)
    }

    pub(super) fn is_built_in(self) -> bool {
        LIBRARIES.contains(&self.declaring_crate())
    }

    /// The name of a free function, without its modules and generic arguments.
    pub(super) fn last_name(self) -> Option<&'a str> {
        self.0.split('<').next()?.rsplit("::").next()
    }

    /// Whether this is `other`, with or without generic arguments.
    pub(super) fn is(self, other: Path) -> bool {
        let rest = self.0.strip_prefix(other.0);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('<'))
    }

    /// The methods that this could be the twin of. Its generic arguments may name twins too.
    pub(super) fn twinned_methods(self) -> impl Iterator<Item = Self> {
        self.before_each(METHOD_TWIN)
    }

    /// The free functions that this could be the twin of.
    pub(super) fn twinned_functions(self) -> impl Iterator<Item = Self> {
        self.before_each(FREE_TWIN)
    }

    fn before_each(self, mark: &'static str) -> impl Iterator<Item = Self> {
        (self.0.match_indices(mark)).map(move |(end, _)| Self(&self.0[..end]))
    }

    /// What follows the `as` of `<Type as Trait>::f`, and not one inside `Type`.
    fn trait_onwards(self) -> Option<&'a str> {
        let (text, mut depth) = (self.0.strip_prefix('<')?, 0usize);
        for (at, character) in text.char_indices() {
            match (character, text[at..].strip_prefix(" as ")) {
                ('<', _) => depth += 1,
                ('>', _) if !text[..at].ends_with('-') => depth = depth.checked_sub(1)?,
                (_, Some(rest)) if depth == 0 => return Some(rest),
                _ => {}
            }
        }
        None
    }
}

/// How many references the type with this name starts with.
pub(super) fn leading_references(name: &str) -> usize {
    let (mut rest, mut count) = (name, 0);
    while let Some(after) = rest.strip_prefix('&') {
        (rest, count) = (after.strip_prefix("mut ").unwrap_or(after), count + 1);
    }
    count
}

#[cfg(test)]
mod tests {
    use std::any::{type_name, type_name_of_val};

    use super::*;

    fn path_of<F>(function: F) -> Path<'static> {
        Path(type_name_of_val(&function))
    }

    #[test]
    fn a_method_belongs_to_the_crate_of_its_trait() {
        type Awkward = Option<fn(u8) -> Vec<u8>>;
        assert_eq!(path_of(u32::count_ones).declaring_crate(), "core");
        assert_eq!(path_of(Awkward::clone).declaring_crate(), "core");
        assert_eq!(path_of(half::f16::to_f32).declaring_crate(), "half");
        for users in [
            "<core::ops::Range<u8> as app::Trait>::f",
            "app::f<<u8 as core::ops::Add>::add>",
            "<app::P<<u8 as core::ops::Add>::add> as app::Trait>::f",
            "core_of_mine::f",
        ] {
            assert!(!Path(users).is_built_in(), "{users}");
        }
    }

    #[test]
    fn a_twin_leads_to_its_own_function_only() {
        fn get<T>() {}
        fn get_more() {}
        fn get_needs_the_device_attribute<T>() {}
        let twin = path_of(get_needs_the_device_attribute::<u8>);
        let owns = |function: Path| twin.twinned_methods().any(|it| function.is(it));
        assert!(owns(path_of(get::<u8>)) && !owns(path_of(get_more)));
        assert_eq!(path_of(get::<Option<u8>>).last_name(), Some("get"));
    }

    #[test]
    fn only_references_at_the_start_count() {
        assert_eq!(leading_references(type_name::<&&mut &[&u8]>()), 3);
        assert_eq!(leading_references(type_name::<Option<&u8>>()), 0);
    }
}
