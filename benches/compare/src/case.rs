//! The cases, and the sets that list them.

use anyhow::{Result, ensure};

use crate::trial::Trial;

/// What the file of a case needs.
pub mod prelude {
    pub use anyhow::Result;
    pub use bytemuck::{Pod, Zeroable};
    pub use gridlane::prelude::*;
    pub use rayon::prelude::*;

    pub use crate::check::Tolerance;
    pub use crate::contestant::Contestant::{Gridlane, Peer, Rayon};
    pub(crate) use crate::contestant::launch;
    pub use crate::inputs::{centred, hash, unit};
    pub use crate::trial::Trial;
}

pub struct Case {
    pub name: &'static str,
    pub opencl: &'static str,
    pub run: fn(&Trial) -> Result<()>,
}

pub struct Set {
    pub module: &'static str,
    pub cases: &'static [Case],
}

inventory::collect!(Set);

impl Set {
    pub fn name(&self) -> &'static str {
        self.module
            .rsplit_once("::")
            .map_or(self.module, |(_, name)| name)
    }
}

/// Makes the calling module a set. It leaves out the `mod` lines, which rustfmt could not follow.
macro_rules! set {
    ($($name:ident),+ $(,)?) => {
        inventory::submit!($crate::case::Set {
            module: module_path!(),
            cases: &[$($crate::case::Case {
                name: stringify!($name),
                opencl: include_str!(concat!(stringify!($name), ".cl")),
                run: $name::run,
            }),+],
        });
    };
}
pub(crate) use set;

pub fn sets() -> Vec<&'static Set> {
    let mut sets: Vec<_> = inventory::iter::<Set>().collect();
    sets.sort_by_key(|set| set.name());
    sets
}

/// The cases that are named or whose sets are, or all if there are no names.
pub fn select(names: &[String]) -> Result<Vec<&'static Case>> {
    let all = || {
        sets()
            .into_iter()
            .flat_map(|set| set.cases.iter().map(move |case| (set, case)))
    };
    let picks = |name: &str, (set, case): (&Set, &Case)| name == set.name() || name == case.name;
    for name in names {
        ensure!(
            all().any(|each| picks(name, each)),
            "no set or kernel is called `{name}`; try --list"
        );
    }
    let chosen =
        all().filter(|&each| names.is_empty() || names.iter().any(|name| picks(name, each)));
    Ok(chosen.map(|(_, case)| case).collect())
}
