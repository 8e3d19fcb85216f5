//! The text of operations on fragments, and of asynchronous copies. Memories come first, then values.

use alloc::format;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use crate::{CopyOp, FragmentOp, Memory, Op, Tile, Value};

/// The name of such an operation, and its memories.
pub(super) fn spelling(op: &Op) -> Option<(String, Vec<Memory>)> {
    use FragmentOp::{Column, Copy, Fill, Get, Load, MultiplyAdd, Row, Set, Store};
    let way = |tile: Tile| if tile.by_columns { "columns" } else { "rows" };
    Some(match *op {
        Op::Copy(CopyOp::Start { to, from, len, .. }) => {
            (format!("copy.start_{len}"), vec![to, from])
        }
        Op::Copy(CopyOp::Commit) => ("copy.commit".into(), Vec::new()),
        Op::Copy(CopyOp::Wait(newest)) => (format!("copy.wait_{newest}"), Vec::new()),
        Op::Fragment(op) => {
            let (name, memories) = match op {
                Fill { fragment, .. } => ("fill".into(), vec![fragment]),
                Copy { to, from } => ("copy".into(), vec![to, from]),
                Load { fragment, tile } => {
                    (format!("load_{}", way(tile)), vec![fragment, tile.memory])
                }
                Store { fragment, tile } => {
                    (format!("store_{}", way(tile)), vec![fragment, tile.memory])
                }
                MultiplyAdd {
                    sums,
                    left,
                    right,
                    tf32,
                } => {
                    let name = if tf32 { "multiply_tf32" } else { "multiply" };
                    (name.into(), vec![sums, left, right])
                }
                Get { fragment, .. } => ("get".into(), vec![fragment]),
                Set { fragment, .. } => ("set".into(), vec![fragment]),
                Row { fragment, .. } => ("row".into(), vec![fragment]),
                Column { fragment, .. } => (String::from("column"), vec![fragment]),
            };
            (format!("fragment.{name}"), memories)
        }
        _ => return None,
    })
}

/// The reverse of [`spelling`].
pub(super) fn named(name: &str, memories: &[Memory], values: &[Value]) -> Option<Op> {
    let (family, name) = name.split_once('.')?;
    let (verb, detail) = name.split_once('_').unwrap_or((name, ""));
    if family == "copy" {
        return Some(Op::Copy(match (verb, memories, values) {
            ("start", &[to, from], &[to_index, from_index]) => CopyOp::Start {
                to,
                to_index,
                from,
                from_index,
                len: detail.parse().ok()?,
            },
            ("commit", [], []) if detail.is_empty() => CopyOp::Commit,
            ("wait", [], []) => CopyOp::Wait(detail.parse().ok()?),
            _ => return None,
        }));
    }
    Some(Op::Fragment(match (verb, detail, memories, values) {
        ("fill", "", &[fragment], &[value]) => FragmentOp::Fill { fragment, value },
        ("copy", "", &[to, from], []) => FragmentOp::Copy { to, from },
        ("load" | "store", "rows" | "columns", &[fragment, memory], &[index, stride]) => {
            let tile = Tile {
                memory,
                index,
                stride,
                by_columns: detail == "columns",
            };
            match verb {
                "load" => FragmentOp::Load { fragment, tile },
                _ => FragmentOp::Store { fragment, tile },
            }
        }
        ("multiply", "" | "tf32", &[sums, left, right], []) => FragmentOp::MultiplyAdd {
            sums,
            left,
            right,
            tf32: detail == "tf32",
        },
        ("get", "", &[fragment], &[nth]) => FragmentOp::Get { fragment, nth },
        ("set", "", &[fragment], &[nth, value]) => FragmentOp::Set {
            fragment,
            nth,
            value,
        },
        ("row", "", &[fragment], &[nth]) => FragmentOp::Row { fragment, nth },
        ("column", "", &[fragment], &[nth]) => FragmentOp::Column { fragment, nth },
        _ => return None,
    }))
}
