//! Cuts a failing case down to one from which no single part can be left out.

use crate::Case;

/// Prunes parts of `case` for as long as it still `fails`.
pub fn shrink(mut case: Case, mut fails: impl FnMut(&Case) -> bool) -> Case {
    loop {
        let before = case.pruned.len();
        let mut next = 0;
        // Pruning a part removes only later ones from the list, so `next` then names the one that follows it.
        while let Some(&part) = case.generate().parts.get(next) {
            let mut smaller = case.clone();
            smaller.pruned.insert(part);
            if fails(&smaller) {
                case = smaller;
            } else {
                next += 1;
            }
        }
        if case.pruned.len() == before {
            return tidy(case);
        }
    }
}

/// Forgets pruned parts that lie inside other pruned parts.
fn tidy(mut case: Case) -> Case {
    let parts = case.generate().parts;
    for part in case.pruned.clone() {
        case.pruned.remove(&part);
        if case.generate().parts != parts {
            case.pruned.insert(part);
        }
    }
    case
}
