//! Names for the `&'static str` fields of errors and source locations. Each is kept once, for good.

use std::collections::BTreeSet;

use crate::process::Mutex;

/// The bytes that names made at run time may take in one process.
const BUDGET: usize = 4 << 20;
/// About what the allocator and the set add to each name.
const OVERHEAD: usize = 48;
const NOT_KEPT: &str = "<name not kept>";

static NAMES: Mutex<Names> = Mutex::new(Names::new(BUDGET));

struct Names {
    kept: BTreeSet<&'static str>,
    room: usize,
}

impl Default for Names {
    fn default() -> Self {
        Self::new(BUDGET)
    }
}

impl Names {
    const fn new(room: usize) -> Self {
        let kept = BTreeSet::new();
        Self { kept, room }
    }

    fn for_good(&mut self, name: &str) -> &'static str {
        self.kept.get(name).copied().unwrap_or_else(|| {
            let copy = &*String::from(name).leak();
            self.kept.insert(copy);
            copy
        })
    }

    fn within_budget(&mut self, name: &str) -> &'static str {
        if !self.kept.contains(name) {
            let Some(rest) = self.room.checked_sub(name.len() + OVERHEAD) else {
                return NOT_KEPT;
            };
            self.room = rest;
        }
        self.for_good(name)
    }
}

/// Keeps a name from the program's own text, of which there are only so many.
pub fn for_good(name: &str) -> &'static str {
    NAMES.lock().for_good(name)
}

/// Keeps a name that may have been made at run time, or gives a placeholder once the budget is spent.
pub fn within_budget(name: &str) -> &'static str {
    NAMES.lock().within_budget(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_budget_turns_away_only_new_run_time_names() {
        let mut names = Names::new(2 * (1 + OVERHEAD));
        let kept = ["a", "a", "b", "c", "a"].map(|name| names.within_budget(name));
        assert_eq!(kept, ["a", "a", "b", NOT_KEPT, "a"]);
        assert!(std::ptr::eq(kept[0], kept[4]));
        assert_eq!(names.for_good("main.rs"), "main.rs");
    }
}
